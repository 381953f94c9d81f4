//! Subspace iteration: a solver whose many small steps never touch the data.
//!
//! An iteration projects the data on the span of each factor, its gradient and its last value, as
//! LOBPCG does for eigenvectors (Knyazev, 2001), and fits that core. The core has the data's own
//! gradient, so the minima are the same, and crossing a swamp costs two passes and not dozens. A
//! robust loss projects the model plus the influence of its residuals, which majorises the loss.

use polyad_kernel::{Field, Matrix, Threads};

use super::solve::als::{self, Sweeper, Target};
use super::solve::slope::measure;
use super::solve::{Goal, Objective, Run, gauss_newton};
use super::start::compress::{self, Core};
use crate::algebra::{balance, sum_of_squares};
use crate::constraint::Rules;
use crate::optim::observer::Monitor;
use crate::source::problem::Problem;
use crate::tucker::sketch::basis;
use crate::tuning::{INNER_ITERATIONS, QUICK};
use crate::{Result, StopReason};

/// The data's entries for each of the core's: at least, and to afford the last value in the bases.
const SAVING: [f64; 2] = [8.0, 32.0];
/// The majorant is tight enough while the loss keeps this share of least squares' curvature, and
/// this share of the entries is observed.
const LEAST_STIFFNESS: f64 = 0.8;
const LEAST_DENSITY: f64 = 0.6;
/// A core is fitted until this share of a gain that matters is left, or the second share of the last
/// iteration's gain.
const INEXACT: [f64; 2] = [0.3, 0.01];

/// How many times smaller than the data a core of this width is.
fn saving<T: Field>(problem: &Problem<'_, T>, width: usize) -> f64 {
    problem.entries() as f64 / compress::size(problem, width)
}

/// Whether the core is small, and most entries weigh about the same.
pub(crate) fn suits<T: Field>(
    problem: &Problem<'_, T>,
    objective: &Objective<T>,
    rank: usize,
) -> bool {
    !problem.description.weighted
        && objective.slab_weights.is_empty()
        && problem.reading.slab_weights.is_empty()
        && problem.density() >= LEAST_DENSITY
        && !objective.follows_the_model()
        && objective.stiffness >= LEAST_STIFFNESS
        && saving(problem, 2 * rank) >= SAVING[0]
}

/// The best model of `core` near `run`'s, and what it gains. A gain below `negligible` is left.
fn fit_core<T: Field>(
    core: &Core<T>,
    (objective, rules): (&Objective<T>, &Rules<T>),
    (run, negligible): (&Run<T>, f64),
    threads: Threads,
    monitor: &mut Monitor<'_>,
) -> Result<Run<T>> {
    let squared = Objective { shrinkage: objective.shrinkage, ..Objective::SQUARED };
    let (mut problem, lowered) = (core.problem(threads), core.lower(&run.factors));
    let goal = Goal::new(
        2.0 * negligible / sum_of_squares(&core.residual(&lowered)),
        4 * INNER_ITERATIONS,
    );
    let mut step = Run::new(lowered, run.damping);
    if !rules.is_empty() {
        (problem.bases, step.factors) = (&core.bases, run.factors.clone());
    }
    als::descend(&problem, (&squared, rules), true, &mut step, goal, monitor)?;
    if rules.is_empty() {
        // Sweeps can come to rest in a swamp, along which Gauss-Newton still sees the way.
        let (first_cost, iterations) = (step.first_cost, step.history.len() + QUICK);
        gauss_newton::descend(&problem, &squared, &mut step, Goal { iterations, ..goal }, monitor)?;
        (step.factors, step.first_cost) = (core.lift(&step.factors), first_cost);
    }
    balance(&mut step.factors);
    Ok(step)
}

/// Lowers `objective` from `run`'s model. If a step fails, `run` ends as stalled.
pub(crate) fn descend<T: Field>(
    problem: &Problem<'_, T>,
    (objective, rules): (&Objective<T>, &Rules<T>),
    run: &mut Run<T>,
    goal: Goal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    if !rules.is_empty() || run.earlier_steps > QUICK {
        return iterate(problem, (objective, rules), run, goal, monitor);
    }
    // Outside a swamp, Gauss-Newton is done before the first core would be.
    let iterations = goal.iterations.min(run.history.len() + gauss_newton::FEW_STEPS);
    gauss_newton::descend(problem, objective, run, Goal { iterations, ..goal }, monitor)?;
    if run.end == StopReason::MaxIter {
        let first_cost = run.first_cost;
        iterate(problem, (objective, rules), run, goal, monitor)?;
        (run.first_cost, run.tolerance) = (first_cost, goal.tolerance);
    }
    Ok(())
}

fn iterate<T: Field>(
    problem: &Problem<'_, T>,
    (objective, rules): (&Objective<T>, &Rules<T>),
    run: &mut Run<T>,
    goal: Goal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let is_plain = objective.is_plain(problem);
    let slope = |factors: &[Matrix<T>]| measure(problem, objective, factors, false, Some(goal));
    let known = run.slope.take().filter(|slope| slope.objective == *objective);
    let mut here = known.map_or_else(|| slope(&run.factors), Ok)?;
    (run.first_cost, run.cost, run.last_step) = (here.cost, here.cost, None);
    let remembers = saving(problem, 3 * run.rank()) >= SAVING[1];
    let (mut before, mut last_gain) = (Vec::new(), f64::NAN);
    while run.may_go_on(goal, monitor) {
        let span = |mode: usize| {
            let columns = run.factors[mode].beside(&here.descent[mode]);
            let before = before.get(mode).filter(|_| remembers);
            basis(&before.map(|before| columns.beside(before)).unwrap_or(columns))
        };
        let model = if is_plain { &[][..] } else { &run.factors };
        let bases = Vec::from_fn(run.factors.len(), span);
        let core = Core::project(problem, objective, model, bases, 1.0)?;
        let negligible = goal.negligible(here.cost, objective.ordinary(problem, here.cost));
        let left = (INEXACT[0] * negligible).max(INEXACT[1] * last_gain);
        let mut step = fit_core(&core, (objective, rules), (run, left), problem.threads, monitor)?;
        // Gains shrink geometrically, so their ratio tells how much is still to come.
        let is_last = |gain: f64| {
            let rate = if last_gain.is_nan() { 0.5 } else { (gain / last_gain).clamp(0.2, 0.9) };
            gain * rate / (1.0 - rate) <= negligible
        };
        if is_plain && is_last(step.gain()) && monitor.stop.is_none() {
            (run.cost, run.factors) = (here.cost - step.gain(), step.factors);
            run.record(problem, monitor);
            run.end = StopReason::Converged;
            break;
        }
        if !problem.is_plain() {
            // The core fills gaps with the model, which holds back a row that is mostly gaps.
            let sweeper = Sweeper::new(problem, Target::Data(objective, rules), run.rank());
            sweeper.sweep(&mut step.factors, None)?;
        }
        let there = slope(&step.factors)?;
        let gain = here.cost - there.cost;
        let has_arrived = is_last(gain.max(step.gain())) && monitor.stop.is_none();
        if gain > 0.0 {
            before = std::mem::replace(&mut run.factors, step.factors);
            (run.cost, run.damping, here, last_gain) = (there.cost, step.damping, there, gain);
        }
        run.record(problem, monitor);
        if has_arrived || gain.is_nan() || gain <= 0.0 {
            run.end = if has_arrived { StopReason::Converged } else { StopReason::Stalled };
            break;
        }
    }
    Ok(())
}
