//! Damped Gauss-Newton (Levenberg-Marquardt) for every loss, at one pass an iteration (Sorber, Van
//! Barel and De Lathauwer, 2013), with geodesic acceleration (Transtrum and Sethna, 2012).
//!
//! The pass gives the exact gradient. The curvature is that of weights which are a product over the
//! modes: exact for plain least squares, and close for independent noise. Secant pairs, as in
//! L-BFGS, correct the rest, and a small problem that still crawls gets its exact matrix.

use std::collections::VecDeque;

use polyad_kernel::{Field, Matrix};

use super::last_step::{UnmeasuredStep, share_left};
use super::separable::Separable;
use super::slope::measure;
use super::{Goal, Objective, Run, add_scaled, dense, dot};
use crate::algebra::balance;
use crate::optim::observer::Monitor;
use crate::source::problem::Problem;
use crate::tuning::QUICK;
use crate::{Result, StopReason};

/// Steps in which a run that starts near its minimum converges.
pub(crate) const FEW_STEPS: usize = 3;
/// Secant pairs kept.
const MEMORY: usize = 8;
/// Iterations between measurements of the rows' weights.
const REWEIGH_EVERY: usize = 6;
/// The range of the relative damping. Above it no step can lower the cost any more.
const LEAST_DAMPING: f64 = 1e-14;
const MOST_DAMPING: f64 = 1e10;
/// A good step lowers the damping by at most this factor; by less, once a step has failed.
const RELIEF: f64 = 0.1;
const WARY_RELIEF: f64 = 0.33;
/// A step is too long if bending it changes it by this share.
const MOST_BEND: f64 = 0.4;
/// How far conjugate gradients reduce the squared residual.
const ROUGH_SOLVE: f64 = 1e-3;
const CLOSE_SOLVE: f64 = 1e-6;
/// A run has stalled if an undamped step promises this many times a gain that matters.
const STUCK: f64 = 1e3;
/// A gain below this share of the model's energy is rounding error.
const ROUNDING: f64 = 1e-30;

/// A step, the fall of the descent direction over it, and the step in the damping's metric.
struct Secant<T> {
    step: Vec<Matrix<T>>,
    change: Vec<Matrix<T>>,
    weighed: Vec<Matrix<T>>,
}

/// The L-BFGS two-loop recursion for the damped curvature, around the separable solve.
fn corrected_step<T: Field>(
    curvature: &Separable<T>,
    secants: &VecDeque<Secant<T>>,
    descent: &[Matrix<T>],
    damping: f64,
    reduction: f64,
    monitor: &mut Monitor<'_>,
) -> Vec<Matrix<T>> {
    let mut right = descent.to_vec();
    let mut passed = Vec::with_capacity(secants.len());
    for secant in secants.iter().rev() {
        let along =
            dot(&secant.step, &secant.change) + damping * dot(&secant.step, &secant.weighed);
        let share = dot(&secant.step, &right) / along;
        add_scaled(&mut right, -share, &secant.change);
        add_scaled(&mut right, -share * damping, &secant.weighed);
        passed.push((share, along));
    }
    let mut step = curvature.solve(right, damping, reduction, monitor);
    for (secant, (share, along)) in secants.iter().zip(passed.into_iter().rev()) {
        let back = (dot(&secant.change, &step) + damping * dot(&secant.weighed, &step)) / along;
        add_scaled(&mut step, share - back, &secant.step);
    }
    step
}

/// Whether some component has much more of its size in one mode than in another.
fn is_lopsided<T: Field>(factors: &[Matrix<T>]) -> bool {
    let first = factors[0].column_norms();
    factors[1..].iter().any(|factor| {
        factor
            .column_norms()
            .iter()
            .zip(&first)
            .any(|(a, b)| a.max(*b) > 3.0 * a.min(*b) && a * b > 0.0)
    })
}

/// Lowers `objective` from `run`'s model.
pub(crate) fn descend<T: Field>(
    problem: &Problem<'_, T>,
    objective: &Objective<T>,
    run: &mut Run<T>,
    goal: Goal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let plain = objective.is_plain(problem);
    run.last_step.take_if(|last_step| !plain || !last_step.suffices(goal));
    if run.last_step.is_some() {
        run.end = StopReason::Converged;
        return Ok(());
    }
    let mut here = match run.slope.take().filter(|slope| slope.objective == *objective) {
        Some(slope) if slope.is_exact_enough(goal) => slope,
        known => {
            balance(&mut run.factors);
            measure(problem, objective, &run.factors, true, known.is_none().then_some(goal))?
        }
    };
    (run.first_cost, run.cost) = (here.cost, here.cost);
    // The exact matrix takes over once the cheap steps have cost as much as a few exact ones.
    let patience = dense::relative_cost(problem, run.rank())
        .filter(|_| !objective.is_plain(problem))
        .map(|cost| if objective.stiffness < 0.3 { 0 } else { 8 + (4.0 * cost) as usize });
    // A swamp's long valley shows only late in conjugate gradients. Waiting for it pays when the
    // pass is what costs.
    let is_small = problem.entries() < 2000 * (run.rank() * run.factors.len()) as u64;
    let reduction = if is_small { ROUGH_SOLVE } else { CLOSE_SOLVE };
    let mut entries = None;
    let mut secants = VecDeque::new();
    let (mut small_steps, mut growth, mut caution, mut relief) = (0, 4.0, 0.3, RELIEF);

    for iteration in 0.. {
        if let Some(reason) = monitor.stop {
            run.end = reason;
            break;
        }
        let of_mode = |mode| Some(objective.shrinkage?.ridges(&run.factors, mode));
        let ridges: Vec<_> = (0..run.factors.len()).filter_map(of_mode).collect();
        let curvature = Separable::new(&run.factors, &here.row_weights, &ridges);
        let damping = run.damping * curvature.mean_diagonal();
        if entries.is_none() && patience.is_some_and(|patience| patience <= iteration) {
            entries = Some(problem.all_entries()?);
        }
        let exact = entries.as_ref().and_then(|entries| {
            let normal = dense::normal_matrix(entries, &run.factors, objective, &ridges, caution);
            let mean = normal.diagonal().sum::<f64>() / normal.rows() as f64;
            dense::solve(normal, &here.descent, run.damping.max(1e-12) * mean)
                .map(|step| (step, run.damping * mean))
        });
        let is_exact = exact.is_some();
        let (mut step, damping) = exact.unwrap_or_else(|| {
            (
                corrected_step(&curvature, &secants, &here.descent, damping, reduction, monitor),
                damping,
            )
        });
        let mut weighed = if is_exact { step.clone() } else { curvature.weigh(&step) };
        let (along, held_back) = (dot(&here.descent, &step), damping * dot(&step, &weighed));
        let predicted = 0.5 * (along + held_back);

        let resolution = (ROUNDING * curvature.energy()).max(2.0 * f64::EPSILON * here.cost);
        let is_quick = goal.quick_tolerance > 0.0
            && run.history.len() < FEW_STEPS
            && run.earlier_steps <= QUICK;
        let tolerance = if is_quick { goal.quick_tolerance } else { goal.tolerance };
        run.tolerance = tolerance;
        let is_small = predicted <= tolerance * objective.ordinary(problem, here.cost);
        small_steps = if is_small { small_steps + 1 } else { 0 };
        // A small step proves little while the damping is what keeps it small.
        let free = held_back <= 0.02 * along && run.damping <= 10.0 * Run::<T>::NEAR;
        let is_over = (is_small && (free || small_steps >= 3))
            || predicted <= resolution
            || run.damping > MOST_DAMPING;
        if is_over && monitor.stop.is_none() {
            if run.history.is_empty() {
                run.record(problem, monitor);
            }
            // Only failed steps raise the damping this far, and they hide what is left to gain.
            let hidden = predicted * run.damping;
            let strictest =
                if goal.quick_tolerance > 0.0 { goal.quick_tolerance } else { goal.tolerance };
            let is_stuck =
                run.damping > 1.0 && hidden > STUCK * resolution.max(strictest * here.cost);
            run.end = if is_stuck { StopReason::Stalled } else { StopReason::Converged };
            run.damping = run.damping.min(Run::<T>::NEAR);
            break;
        }
        if !run.may_go_on(goal, monitor) {
            break;
        }

        // Where a step explains nearly all of the cost, the rest is not noise.
        let may_skip_pass = plain
            && free
            && iteration == 0
            && goal.quick_tolerance > 0.0
            && predicted < 0.9 * here.cost;
        let after = here.cost - predicted;
        let left_in_theory = may_skip_pass
            .then(|| share_left(problem, &run.factors, after, predicted) * predicted / after)
            .filter(|&left| left <= goal.quick_tolerance);
        if !is_exact && (iteration >= 2 || run.damping > Run::<T>::NEAR || left_in_theory.is_some())
        {
            // Bending the step along the model's own curve (geodesic acceleration) needs no pass.
            let correction =
                curvature.solve(curvature.bend(&run.factors, &step), damping, ROUGH_SOLVE, monitor);
            let ratio =
                (dot(&correction, &curvature.weigh(&correction)) / dot(&step, &weighed)).sqrt();
            if ratio > MOST_BEND && run.damping < 1.0 {
                run.damping =
                    (3.0 * run.damping).max((0.1 * run.damping * along / held_back).min(1.0));
                (small_steps, relief) = (0, WARY_RELIEF);
                continue;
            }
            add_scaled(&mut step, -1.0, &correction);
            weighed = curvature.weigh(&step);
        }
        let mut trial = run.factors.clone();
        add_scaled(&mut trial, 1.0, &step);
        // When plain least squares converges fast, its last step needs no pass to confirm it.
        let left = predicted * (predicted / here.exact_gain) / here.cost;
        let is_safe = plain && free && left <= 0.1 * tolerance && predicted < 1e-3 * here.cost;
        if is_safe || left_in_theory.is_some() {
            (run.factors, run.cost) = (trial, after);
            run.record(problem, monitor);
            let unconfirmed_gain = left_in_theory.map(|_| predicted);
            run.last_step =
                Some(UnmeasuredStep { left: left_in_theory.unwrap_or(left), unconfirmed_gain });
            run.end = StopReason::Converged;
            return Ok(());
        }
        let rebalanced = is_lopsided(&trial);
        if rebalanced {
            balance(&mut trial);
        }
        let reweigh = (iteration + 1) % REWEIGH_EVERY == 0 || predicted > 0.2 * here.cost;
        let mut there =
            measure(problem, objective, &trial, reweigh, (here.rounding > 0.0).then_some(goal))?;
        let gain = (here.cost - there.cost) / predicted;
        (here.exact_gain, there.exact_gain) =
            (0.0, if (gain - 1.0).abs() < 0.05 { predicted } else { 0.0 });
        if gain > 0.0 && there.descent.iter().all(|part| part.finite().is_some()) {
            run.damping =
                (run.damping * (1.0 - (2.0 * gain - 1.0).powi(3)).max(relief)).max(LEAST_DAMPING);
            caution *= if gain > 0.7 { 0.3 } else { 1.0 };
            growth = 4.0;
            let mut change = std::mem::take(&mut here.descent);
            add_scaled(&mut change, -1.0, &there.descent);
            // Plain least squares needs no correction while its model predicts the cost well.
            if rebalanced || (plain && predicted > 0.01 * here.cost) {
                secants.clear();
            } else if dot(&step, &change) > 1e-3 * along {
                secants.push_back(Secant { step, change, weighed });
                secants.drain(..secants.len().saturating_sub(MEMORY));
            }
            if !reweigh {
                there.row_weights = here.row_weights;
            }
            (here, run.factors) = (there, trial);
            run.cost = here.cost;
        } else {
            if is_exact && caution < 0.3 {
                caution = (caution * 10.0).max(1e-6);
                run.damping *= 2.0;
            } else {
                // Jump to a damping that shortens this step, however small it was before.
                let felt = 0.1 * run.damping * along / held_back;
                run.damping =
                    (run.damping * growth).max(if felt.is_finite() { felt.min(1.0) } else { 0.0 });
                growth *= 2.0;
                relief = WARY_RELIEF;
            }
            secants.clear();
        }
        run.record(problem, monitor);
    }
    run.slope = Some(here);
    Ok(())
}
