//! Alternating least squares on a dimension tree. One pass contracts away half of the modes, and
//! its result serves every mode of the other half, so a sweep reads the data twice at any order
//! (Phan, Tichavský and Cichocki, 2013). The extrapolation follows Ang and Gillis (2019).

use std::ops::Range;

use polyad_kernel::{Field, Matrix, Penalty};

use super::{Goal, Objective, Run, add_scaled};
use crate::algebra::{balance, gram_product, grams, inner_product, leaf, lower, squared_change};
use crate::constraint::Rules;
use crate::optim::normal::{self, Grams, pair_products};
use crate::optim::observer::Monitor;
use crate::source::problem::Problem;
use crate::source::{Emit, Pass, Reduction, Sums};
use crate::{Result, StopReason};

/// Below this share of the data's energy, a cost found by expanding the square is too inexact.
const EXPANSION_LIMIT: f64 = 1e-5;
/// Extrapolation begins when a sweep gains this share of the one before, and first goes this far.
const SLOW: f64 = 0.1;
const FIRST_REACH: f64 = 0.5;
/// On a core, a run goes on while this many sweeps like the last would gain something.
const PATIENCE: f64 = 30.0;
/// The relative error of a cost, and the damping at which a run has stalled.
const ROUNDING: f64 = 1e-10;
const MOST_DAMPING: f64 = 1e3;

/// What a sweep fits.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a, T> {
    /// The data, under an objective and constraints.
    Data(&'a Objective<T>, &'a Rules<T>),
    /// By plain least squares, the influence of a fixed model's residuals.
    Influence(&'a Objective<T>, &'a [Matrix<T>]),
}

/// The groups of modes that share a pass. A group's contraction must be small beside the data.
fn groups<T: Field>(problem: &Problem<'_, T>, columns: usize) -> Vec<Range<usize>> {
    let shape = problem.shape();
    let size = |modes: &Range<usize>| {
        shape[modes.clone()].iter().map(|&size| size as f64).product::<f64>()
    };
    let room =
        if problem.description.local { (problem.entries() as f64 / 8.0).max(65536.0) } else { 0.0 };
    let halves = |split: usize| [0..split, split..shape.len()];
    let larger = |split: &usize| halves(*split).iter().map(size).fold(0.0, f64::max);
    let split = (1..shape.len()).rev().min_by(|a, b| larger(a).total_cmp(&larger(b))).unwrap_or(1);
    let divide = |half: Range<usize>| {
        if size(&half) * columns as f64 <= room {
            vec![half]
        } else {
            half.map(|mode| mode..mode + 1).collect()
        }
    };
    halves(split).into_iter().flat_map(divide).collect()
}

/// The state of a sweep.
pub(crate) struct Sweeper<'a, T: Field> {
    problem: &'a Problem<'a, T>,
    target: Target<'a, T>,
    rules: Option<&'a Rules<T>>,
    /// Whether each row has a Gram matrix of its own.
    weighted: bool,
    /// For each pass, the ranges of modes that it keeps: one group, or modes that are tied.
    passes: Vec<Vec<Range<usize>>>,
    /// An update goes `1 / (1 + damping)` of its way.
    damping: f64,
    /// Under penalties, the model whose residuals set the weights.
    held: Option<&'a [Matrix<T>]>,
}

impl<'a, T: Field> Sweeper<'a, T> {
    pub fn new(problem: &'a Problem<'a, T>, target: Target<'a, T>, rank: usize) -> Self {
        let weighted = matches!(target, Target::Data(objective, _) if !objective.is_even(problem));
        let rules = match target {
            Target::Data(_, rules) if !rules.is_empty() => Some(rules),
            _ => None,
        };
        let passes = match rules.filter(|rules| rules.0.iter().any(|rule| rule.leader.is_some())) {
            None => groups(problem, if weighted { rank * (rank + 3) / 2 } else { rank })
                .into_iter()
                .map(|group| vec![group])
                .collect(),
            Some(rules) => {
                let tied = |mode: usize| {
                    [mode]
                        .into_iter()
                        .chain(rules.0[mode].followers.iter().map(|tie| tie.0))
                        .map(|mode| mode..mode + 1)
                        .collect()
                };
                (0..rules.0.len())
                    .filter(|&mode| rules.0[mode].leader.is_none())
                    .map(tied)
                    .collect()
            }
        };
        let mut sweeper =
            Self { problem, target, rules, weighted, passes, damping: 0.0, held: None };
        let is_fixed =
            |mode: usize| rules.is_some_and(|rules| rules.0[mode].known.columns() == rank);
        sweeper.passes.retain(|keep| !keep[0].clone().all(is_fixed));
        sweeper
    }

    /// One of the passes. Its cost is that of `factors` if it is `costed` or weighted.
    /// The factors are in the problem's own coordinates.
    fn read(&self, factors: &[Matrix<T>], number: usize, costed: bool) -> Result<Sums<T>> {
        let keep = &self.passes[number];
        let pairs: Vec<_> = factors.iter().filter(|_| self.weighted).map(pair_products).collect();
        let pass = match self.target {
            Target::Influence(objective, model) => objective.pass(self.problem, model),
            Target::Data(objective, _) if costed || self.weighted => Pass {
                emit: Emit::WeightedData,
                ..objective.pass(self.problem, self.held.unwrap_or(factors))
            },
            Target::Data(objective, _) => objective.pass(self.problem, &[]),
        };
        self.problem.run(&Pass {
            values: Some(Reduction::Contract { factors: factors.into(), keep: keep.clone() }),
            weights: self
                .weighted
                .then(|| Reduction::Contract { factors: pairs.into(), keep: keep.clone() }),
            ..pass
        })
    }

    /// The cost of `factors`, and the first pass of a sweep from them if `prepares`.
    fn cost(
        &self,
        objective: &Objective<T>,
        factors: &[Matrix<T>],
        prepares: bool,
    ) -> Result<(f64, Option<Sums<T>>)> {
        let lowered = lower(self.problem.bases, factors);
        let (inner, outside) = match &lowered[..] {
            [] => (factors, 0.0),
            // The part of the model outside the bases meets no data.
            inner => (inner, inner_product(factors, factors) - inner_product(inner, inner)),
        };
        let sums = match prepares {
            true => self.read(inner, 0, true)?,
            false => self.problem.run(&objective.pass(self.problem, inner))?,
        };
        let cost = sums.cost + 0.5 * outside.max(0.0) + objective.prior(factors);
        Ok((cost, prepares.then_some(sums)))
    }

    /// Updates every factor once, from the `first` pass if it was made already. Returns how much
    /// of the target's energy the model explains, where plain least squares tells that for free.
    pub fn sweep(
        &self,
        factors: &mut [Matrix<T>],
        mut first: Option<Sums<T>>,
    ) -> Result<Option<f64>> {
        let (mut own, mut explained) = (grams(factors), None);
        let bases = self.problem.bases;
        let mut lowered = lower(bases, factors);
        for (number, keep) in self.passes.iter().enumerate() {
            let read =
                || self.read(if bases.is_empty() { factors } else { &lowered }, number, false);
            let sums = first.take().map_or_else(read, Ok)?;
            for mode in keep[0].clone() {
                let inner = if bases.is_empty() { &*factors } else { &lowered };
                let equations = |node: usize, mode: usize| {
                    let (members, at) = (&inner[keep[node].clone()], mode - keep[node].start);
                    let mut grams = match sums.weights.get(node) {
                        Some(node) => Grams::PerRow(leaf(
                            node,
                            &members.iter().map(pair_products).collect::<Vec<_>>(),
                            at,
                        )),
                        None => Grams::Shared(gram_product(&own, &[mode])),
                    };
                    if let Target::Data(Objective { shrinkage: Some(shrinkage), .. }, _) =
                        self.target
                    {
                        grams.add_ridges(&shrinkage.ridges(factors, mode));
                    }
                    if let Some(rules) = self.rules.filter(|_| self.held.is_some()) {
                        grams.add_ridges(&rules.ridges(factors, mode));
                    }
                    let right = leaf(&sums.values[node], members, at);
                    (grams, bases.get(mode).map(|basis| basis.times(&right)).unwrap_or(right))
                };
                let (mut grams, mut right) = equations(0, mode);
                let followers = self.rules.map_or(&[][..], |rules| &rules.0[mode].followers);
                for (node, &(follower, conjugate)) in followers.iter().enumerate() {
                    let (mut theirs, their_right) = equations(node + 1, follower);
                    let turn = |value: T| if conjugate { value.conj() } else { value };
                    grams.numbers().add_scaled(1.0, &theirs.numbers().map(turn));
                    right.add_scaled(1.0, &their_right.map(turn));
                }
                // Tied modes move together, so a full step would overshoot.
                let caution = self.damping + 0.5 * followers.len() as f64;
                if caution > 0.0 {
                    right.add_scaled(caution, &grams.apply(&factors[mode]));
                    grams.numbers().scale(1.0 + caution);
                }
                match self.rules {
                    Some(rules) => {
                        let thresholds = rules.thresholds(factors, mode);
                        rules.0[mode].update_sparsely(
                            &grams,
                            &right,
                            &thresholds,
                            &mut factors[mode],
                        );
                        rules.share(mode, factors);
                    }
                    None => normal::solve(&grams, &right, &mut factors[mode]),
                }
                for mode in followers.iter().map(|tie| tie.0).chain([mode]) {
                    own[mode] = factors[mode].gram();
                    if let Some(basis) = bases.get(mode) {
                        lowered[mode] = basis.adjoint_times(&factors[mode]);
                    }
                }
                let is_last = number + 1 == self.passes.len() && mode + 1 == keep[0].end;
                explained = match &grams {
                    Grams::Shared(_) if caution == 0.0 && is_last => {
                        let energy = gram_product(&own, &[])
                            .values()
                            .iter()
                            .map(|value| value.re())
                            .sum::<f64>();
                        Some(2.0 * factors[mode].dot(&right) - energy)
                    }
                    _ => None,
                };
            }
        }
        if self.problem.original {
            balance(factors);
        }
        Ok(explained)
    }
}

/// Lowers `objective` from `run`'s model. If `extrapolates`, each sweep starts beyond the last model, along
/// its last change. A sweep that fails is undone, and the next goes less far.
pub(crate) fn descend<T: Field>(
    problem: &Problem<'_, T>,
    (objective, rules): (&Objective<T>, &Rules<T>),
    extrapolates: bool,
    run: &mut Run<T>,
    goal: Goal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let mut sweeper = Sweeper::new(problem, Target::Data(objective, rules), run.rank());
    (run.slope, run.last_step) = (None, None);
    let (cost, mut next) = sweeper.cost(objective, &run.factors, true)?;
    (run.first_cost, run.cost) = (cost, cost);
    let (mut last_gain, mut reach, mut most_reach) = (f64::INFINITY, FIRST_REACH, 1.0_f64);
    let mut ahead: Option<Vec<Matrix<T>>> = None;
    while run.may_go_on(goal, monitor) {
        let is_extrapolated = ahead.is_some();
        let mut factors = ahead.take().unwrap_or_else(|| run.factors.clone());
        let expanded = sweeper
            .sweep(&mut factors, next.take())?
            .map(|explained| 0.5 * (problem.energy - explained) + objective.prior(&factors));
        let cost;
        (cost, next) = match expanded.filter(|&cost| cost >= EXPANSION_LIMIT * problem.energy) {
            Some(cost) => (cost, None),
            None => sweeper.cost(objective, &factors, !extrapolates)?,
        };
        let (gain, negligible) =
            (run.cost - cost, goal.negligible(run.cost, objective.ordinary(problem, run.cost)));
        let rounding =
            || ROUNDING * (run.cost + ROUNDING * inner_product(&run.factors, &run.factors));
        if gain.is_nan() || (gain < 0.0 && (is_extrapolated || -gain > negligible.max(rounding())))
        {
            if is_extrapolated {
                (most_reach, reach) = (reach, reach / 1.5);
            } else {
                sweeper.damping = 1.0 + 4.0 * sweeper.damping;
            }
            (last_gain, next) = (f64::INFINITY, None);
            run.record(problem, monitor);
            if sweeper.damping > MOST_DAMPING {
                run.end = StopReason::Stalled;
                break;
            }
            continue;
        }
        if extrapolates && last_gain.is_finite() && gain > SLOW * last_gain || is_extrapolated {
            let mut beyond = factors.clone();
            add_scaled(&mut beyond, reach, &factors);
            add_scaled(&mut beyond, -reach, &run.factors);
            if objective.penalty == Penalty::Poisson {
                // A mean that overshoots to 0 has an endless weight, and takes long to recover.
                for (beyond, factor) in beyond.iter_mut().zip(&factors) {
                    beyond
                        .values_mut()
                        .iter_mut()
                        .zip(factor.values())
                        .for_each(|(far, near)| *far = T::real(far.re().max(0.5 * near.re())));
                }
            }
            (ahead, reach, most_reach) =
                (Some(beyond), (1.1 * reach).min(most_reach), (1.02 * most_reach).min(1.0));
        }
        (run.factors, run.cost) = (factors, cost);
        run.record(problem, monitor);
        // Gains shrink geometrically, so their ratio tells how much is still to come.
        let rate = if last_gain.is_finite() { (gain / last_gain).clamp(0.5, 0.999) } else { 0.999 };
        // They fall fast at first, and after each overshoot. Sweeps of a core are cheap enough to wait.
        let to_come = (rate / (1.0 - rate)).max(if problem.original { 0.0 } else { PATIENCE });
        if gain * (1.0 + sweeper.damping) * to_come <= negligible {
            run.end = StopReason::Converged;
            break;
        }
        (last_gain, sweeper.damping) = (gain, 0.5 * sweeper.damping);
    }
    if !problem.original {
        balance(&mut run.factors);
    }
    Ok(())
}

/// Goes on from `run`'s model under the penalties of `rules`. The entries keep the weights that
/// `objective` gives them now: a robust loss would take the shrinkage for outliers, and let go.
pub(crate) fn penalise<T: Field>(
    problem: &Problem<'_, T>,
    (objective, rules): (&Objective<T>, &Rules<T>),
    run: &mut Run<T>,
    goal: Goal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let (start, target) = (run.factors.clone(), Target::Data(objective, rules));
    let sweeper = Sweeper { held: Some(&start), ..Sweeper::new(problem, target, run.rank()) };
    let rounding = ROUNDING * ROUNDING * inner_product(&start, &start);
    (run.slope, run.last_step, run.is_resting) = (None, None, false);
    while run.may_go_on(goal, monitor) {
        let before = run.factors.clone();
        sweeper.sweep(&mut run.factors, None)?;
        run.cost = objective.cost(problem, &run.factors)?;
        run.record(problem, monitor);
        let negligible = SLOW * SLOW * goal.tolerance * squared_change(&start, &run.factors);
        run.is_resting |= squared_change(&before, &run.factors) <= negligible.max(rounding);
    }
    Ok(())
}
