//! Alternating least squares on a dimension tree. One pass contracts away half of the modes, and
//! its result serves every mode of the other half, so a sweep reads the data twice at any order.

use std::ops::Range;

use polyad_kernel::{Field, Matrix};

use super::update::{self, Grams, pair_products};
use super::{Goal, Objective, Run};
use crate::algebra::{balance, gram_product, grams, khatri_rao};
use crate::monitor::Monitor;
use crate::problem::Problem;
use crate::source::{Emit, Pass, Reduction, Sums};
use crate::{Result, StopReason};

/// Below this share of the data's energy, a cost found by expanding the square is too inexact.
const EXPANSION_LIMIT: f64 = 1e-5;

/// What a sweep fits.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a, T> {
    /// The data, under an objective.
    Data(&'a Objective),
    /// By plain least squares, the influence of a fixed model's residuals.
    Influence(&'a Objective, &'a [Matrix<T>]),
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

/// Contracts a node of the tree, which keeps the modes of `factors`, down to one of them.
fn leaf<T: Field>(node: &Matrix<T>, factors: &[Matrix<T>], mode: usize) -> Matrix<T> {
    let columns = node.columns();
    let product = |factors: &[Matrix<T>]| {
        if factors.is_empty() {
            Matrix::filled(1, columns, T::ONE)
        } else {
            khatri_rao(factors).map(T::conj)
        }
    };
    let (slow, fast) = (product(&factors[..mode]), product(&factors[mode + 1..]));
    let mut out = Matrix::zeros(factors[mode].rows(), columns);
    let (mut blocks, mut total) =
        (node.values().chunks_exact(fast.values().len()), vec![T::ZERO; columns]);
    for slow in slow.values().chunks_exact(columns) {
        for (out, block) in out.values_mut().chunks_exact_mut(columns).zip(&mut blocks) {
            let sums = if fast.rows() == 1 && mode + 1 == factors.len() {
                block
            } else {
                total.fill(T::ZERO);
                for (values, fast) in
                    block.chunks_exact(columns).zip(fast.values().chunks_exact(columns))
                {
                    total
                        .iter_mut()
                        .zip(values)
                        .zip(fast)
                        .for_each(|((sum, &value), &fast)| *sum += value * fast);
                }
                &total
            };
            out.iter_mut().zip(sums).zip(slow).for_each(|((out, &sum), &slow)| *out += sum * slow);
        }
    }
    out
}

/// The state of a sweep.
pub(crate) struct Sweeper<'a, T: Field> {
    problem: &'a Problem<'a, T>,
    target: Target<'a, T>,
    /// Whether each row has a Gram matrix of its own.
    weighted: bool,
    groups: Vec<Range<usize>>,
}

impl<'a, T: Field> Sweeper<'a, T> {
    pub fn new(problem: &'a Problem<'a, T>, target: Target<'a, T>, rank: usize) -> Self {
        let weighted = matches!(target, Target::Data(objective) if !objective.is_plain(problem));
        Self {
            problem,
            target,
            weighted,
            groups: groups(problem, if weighted { rank * (rank + 3) / 2 } else { rank }),
        }
    }

    /// The pass of one group. Its cost is that of `factors` if it is `costed` or weighted.
    fn read(&self, factors: &[Matrix<T>], group: usize, costed: bool) -> Result<Sums<T>> {
        let modes = &self.groups[group];
        let pairs: Vec<_> = factors.iter().filter(|_| self.weighted).map(pair_products).collect();
        let pass = match self.target {
            Target::Influence(objective, model) => objective.pass(self.problem, model),
            Target::Data(objective) if costed || self.weighted => {
                Pass { emit: Emit::WeightedData, ..objective.pass(self.problem, factors) }
            }
            Target::Data(objective) => objective.pass(self.problem, &[]),
        };
        self.problem.run(&Pass {
            values: Some(Reduction::keeping(factors, modes.clone())),
            weights: self.weighted.then(|| Reduction::keeping(&pairs, modes.clone())),
            ..pass
        })
    }

    /// Updates every factor once, from the `first` group's pass if it was made already. Returns
    /// how much of the target's energy the model explains, which holds for plain least squares.
    pub fn sweep(&self, factors: &mut [Matrix<T>], mut first: Option<Sums<T>>) -> Result<f64> {
        let (mut own, mut explained) = (grams(factors), 0.0);
        for (group, modes) in self.groups.iter().enumerate() {
            let sums = first.take().map_or_else(|| self.read(factors, group, false), Ok)?;
            for mode in modes.clone() {
                let (members, at) = (&factors[modes.clone()], mode - modes.start);
                let right = leaf(&sums.values[0], members, at);
                let grams = match sums.weights.first() {
                    Some(node) => Grams::PerRow(leaf(
                        node,
                        &members.iter().map(pair_products).collect::<Vec<_>>(),
                        at,
                    )),
                    None => Grams::Shared(gram_product(&own, &[mode])),
                };
                update::solve(&grams, &right, &mut factors[mode]);
                own[mode] = factors[mode].gram();
                if let Grams::Shared(gram) = &grams {
                    explained = 2.0 * factors[mode].dot(&right) - gram.dot(&own[mode].map(T::conj));
                }
            }
        }
        balance(factors);
        Ok(explained)
    }
}

/// Lowers `objective` from `run`'s model.
pub(crate) fn descend<T: Field>(
    problem: &Problem<'_, T>,
    objective: &Objective,
    run: &mut Run<T>,
    goal: Goal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let sweeper = Sweeper::new(problem, Target::Data(objective), run.rank());
    (run.slope, run.leap) = (None, None);
    let mut next = Some(sweeper.read(&run.factors, 0, true)?);
    next.iter().for_each(|sums| (run.cost, run.peak) = (sums.cost, sums.peak));
    let mut last_gain = f64::INFINITY;
    while run.may_go_on(goal, monitor) {
        let before = run.cost;
        run.cost = 0.5 * (problem.energy - sweeper.sweep(&mut run.factors, next.take())?);
        if sweeper.weighted || run.cost < EXPANSION_LIMIT * problem.energy {
            let sums = next.insert(sweeper.read(&run.factors, 0, true)?);
            (run.cost, run.peak) = (sums.cost, sums.peak);
        }
        run.record(problem, monitor);
        // Gains shrink geometrically, so their ratio tells how much is still to come.
        let gain = before - run.cost;
        let rate = if last_gain.is_finite() { (gain / last_gain).clamp(0.5, 0.999) } else { 0.999 };
        if gain * rate / (1.0 - rate) <= goal.tolerance * objective.ordinary(problem, run.cost) {
            run.end = StopReason::Converged;
            break;
        }
        last_gain = gain;
    }
    Ok(())
}
