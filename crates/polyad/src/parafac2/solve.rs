//! Least squares on compressed slices (Kiers, ten Berge and Bro, 1999): an orthogonal Procrustes step
//! for each slice, then a PARAFAC step on the projected slices. Steps are extrapolated.

use std::ops::Range;

use polyad_kernel::batch::{LANES, Real, dot};
use polyad_kernel::simd::vectorized;
use polyad_kernel::{Linalg, Matrix};

use super::procrustes::{Procrustes, Slices};
use crate::algebra::{balance, gram_product, grams, nearest_orthonormal};
use crate::constraint::Rule;
use crate::optim::normal::Grams;
use crate::optim::observer::Monitor;

/// The amounts `A`, the shapes `B` and the spectra `C`. Slice `k` is `Pₖ B diag(Aₖ) Cᵀ`.
pub(super) type Factors = Vec<Matrix<f64>>;
/// For each factor, its constraint, or nothing if it is known.
pub(super) type Rules<'a> = [Option<&'a Rule<f64>>; 3];

/// This share of the data's energy is lost to rounding in a cost.
pub(super) const UNRESOLVED: f64 = 1e-15;
/// Convergence is judged over this many steps, since momentum makes single gains uneven.
const WINDOW: usize = 8;

/// `B diag(Aₖ)`.
pub(super) fn scaled_shapes(factors: &[Matrix<f64>], slice: usize) -> Matrix<f64> {
    let mut shapes = factors[1].clone();
    shapes.scale_columns(factors[0].row(slice));
    shapes
}

/// The best `Pₖ` for a slice with these `scores`, `Xₖ C`.
pub(super) fn projection(scores: &Matrix<f64>, shapes: &Matrix<f64>) -> Matrix<f64> {
    let cross = scores.times(&shapes.transpose());
    nearest_orthonormal(&cross).unwrap_or_else(|| f64::orthonormal(&cross))
}

/// Some rows of a matrix.
pub(super) fn rows_of(matrix: &Matrix<f64>, rows: &Range<usize>) -> Matrix<f64> {
    let width = matrix.columns();
    Matrix::from_vec(
        rows.len(),
        width,
        matrix.values()[rows.start * width..rows.end * width].to_vec(),
    )
}

/// Slices on a basis of their shared mode, each cut to as few rows as keep its cross-product.
pub(super) struct Compressed {
    batches: Vec<Slices>,
    pub basis: Matrix<f64>,
    /// The stacked slices on the basis, with all their rows.
    pub scores: Matrix<f64>,
    /// The sum of squares before compression.
    pub energy: f64,
}

impl Compressed {
    /// From the `scores` of the stacked slices on a `basis`.
    pub fn new(
        scores: Matrix<f64>,
        runs: &[Range<usize>],
        basis: Matrix<f64>,
        energy: f64,
    ) -> Self {
        let shorten = |run: Range<usize>| {
            let slice = rows_of(&scores, &run);
            f64::orthonormal(&slice).adjoint_times(&slice)
        };
        let batch = |runs: &'_ [Range<usize>]| {
            Slices::new(&runs.iter().cloned().map(shorten).collect::<Vec<_>>())
        };
        Self { batches: runs.chunks(LANES).map(batch).collect(), basis, scores, energy }
    }

    /// The state that steps hand on, for each batch.
    pub fn states(&self, rank: usize) -> Vec<Procrustes<'_>> {
        self.batches.iter().map(|batch| Procrustes::new(batch, rank)).collect()
    }

    /// The stacked slices times `spectra` that the basis spans.
    pub fn scores(&self, spectra: &Matrix<f64>) -> Matrix<f64> {
        self.scores.times(&self.basis.adjoint_times(spectra))
    }

    /// One sweep, and the cost after it. Spectra that are `lowered` are in the basis's coordinates.
    pub fn step(
        &self,
        states: &mut [Procrustes<'_>],
        factors: &mut Factors,
        rules: Rules<'_>,
        lowered: bool,
    ) -> f64 {
        let (rank, width) = (factors[0].columns(), self.basis.columns());
        let spectra =
            if lowered { factors[2].clone() } else { self.basis.adjoint_times(&factors[2]) };
        let mut gram = grams(factors);
        let mut update = |factors: &mut Factors, mode: usize, right: &Matrix<f64>| {
            if let Some(rule) = rules[mode] {
                rule.update(
                    &Grams::Shared(gram_product(&gram, &[mode])),
                    right,
                    &mut factors[mode],
                );
                gram[mode] = factors[mode].gram();
            }
        };
        let mut sums = vec![Real::ZERO; rank * width.max(states.len())];
        let shapes: Vec<_> =
            factors[1].transpose().into_vec().into_iter().map(Real::splat).collect();
        vectorized(
            #[inline(always)]
            || {
                for (number, state) in states.iter_mut().enumerate() {
                    state.load(&factors[0], number);
                    state.score(&spectra);
                    state.decompose(&factors[1]);
                    state.project();
                    for (f, reduced) in state.reduced.chunks_exact(rank).enumerate() {
                        sums[number * rank + f] = dot(reduced, &shapes[f * rank..]);
                    }
                }
            },
        );
        let right = Matrix::from_fn(factors[0].rows(), rank, |k, f| {
            sums[k / LANES * rank + f].0[k % LANES]
        });
        update(factors, 0, &right);

        sums.fill(Real::ZERO);
        for (number, state) in states.iter_mut().enumerate() {
            state.load(&factors[0], number);
            for (at, &reduced) in state.reduced.iter().enumerate() {
                sums[at] += reduced * state.amounts[at / rank];
            }
        }
        update(factors, 1, &Matrix::from_fn(rank, rank, |g, f| sums[f * rank + g].sum()));

        sums.fill(Real::ZERO);
        vectorized(
            #[inline(always)]
            || {
                for state in states.iter_mut() {
                    state.gather(&factors[1], &mut sums[..rank * width]);
                }
            },
        );
        let right = Matrix::from_fn(width, rank, |row, f| sums[f * width + row].sum());
        let right = if lowered { right } else { self.basis.times(&right) };
        update(factors, 2, &right);
        0.5 * (self.energy + gram_product(&gram, &[2]).dot(&gram[2])) - right.dot(&factors[2])
    }

    /// Descends until a step gains under `tolerance` of the cost. Returns the cost, and the steps if
    /// it converged within the `most`.
    pub fn descend(
        &self,
        factors: &mut Factors,
        rules: Rules<'_>,
        (tolerance, most): (f64, usize),
        monitor: &mut Monitor<'_>,
    ) -> (f64, Option<usize>) {
        let lowered = rules[2].is_some_and(Rule::is_free);
        if rules[2].is_some() {
            balance(factors);
        }
        if lowered {
            factors[2] = self.basis.adjoint_times(&factors[2]);
        }
        let (mut before, mut costs) = (factors.clone(), Vec::<f64>::new());
        let (mut cost, mut successes, mut steps) = (f64::INFINITY, 0.0, None);
        let states = &mut self.states(factors[0].columns());
        while costs.len() < most && steps.is_none() {
            let (mut next, momentum) = (factors.clone(), successes / (successes + 3.0));
            for (next, before) in
                next.iter_mut().zip(&before).filter(|(next, before)| next != before)
            {
                next.scale(1.0 + momentum);
                next.add_scaled(-momentum, before);
            }
            let reached = self.step(states, &mut next, rules, lowered);
            if reached < cost {
                (before, cost) = (std::mem::replace(factors, next), reached);
                successes += 1.0;
            } else {
                successes = 0.0;
            }
            costs.push(cost);
            let gain = costs
                .len()
                .checked_sub(WINDOW + 1)
                .map_or(f64::INFINITY, |then| costs[then] - cost);
            if gain <= WINDOW as f64 * tolerance * cost + UNRESOLVED * self.energy {
                steps = Some(costs.len());
            }
            if !monitor.step(None) {
                break;
            }
        }
        if lowered {
            factors[2] = self.basis.times(&factors[2]);
        }
        (cost.max(0.0), steps)
    }
}
