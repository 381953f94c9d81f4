//! Least squares on compressed slices (Kiers, ten Berge and Bro, 1999): an orthogonal Procrustes step
//! for each slice, then a PARAFAC step on the projected slices. Steps are extrapolated.

use std::ops::Range;

use polyad_kernel::{Linalg, Matrix, Op};

use crate::algebra::{balance, gram_product, grams, nearest_orthonormal};
use crate::constraint::Rule;
use crate::optim::normal::Grams;
use crate::optim::observer::Monitor;

/// The amounts `A`, the shapes `B` and the spectra `C`. Slice `k` is `Pₖ B diag(Aₖ) Cᵀ`.
pub(super) type Factors = Vec<Matrix<f64>>;
/// For each factor, its constraint, or nothing if it is known.
pub(super) type Rules<'a> = [Option<&'a Rule<f64>>; 3];

/// A Gram matrix gives a polar factor accurately while its eigenvalues are within this ratio.
const WELL_CONDITIONED: f64 = 1e-7;
/// This share of the data's energy is lost to rounding in a cost.
pub(super) const UNRESOLVED: f64 = 1e-15;
/// Convergence is judged over this many steps, since momentum makes single gains uneven.
const WINDOW: usize = 8;

/// The nearest matrix with orthonormal columns.
fn polar(matrix: &Matrix<f64>) -> Matrix<f64> {
    match f64::hermitian_eigen(&matrix.gram()) {
        Some((values, vectors)) if values[values.len() - 1] > WELL_CONDITIONED * values[0] => {
            let mut scaled = vectors.clone();
            scaled.scale_columns(
                &values.iter().map(|value| value.sqrt().recip()).collect::<Vec<_>>(),
            );
            matrix.times(&scaled.times(&vectors.transpose()))
        }
        _ => nearest_orthonormal(matrix).unwrap_or_else(|| f64::orthonormal(matrix)),
    }
}

/// `B diag(Aₖ)`.
pub(super) fn scaled_shapes(factors: &[Matrix<f64>], slice: usize) -> Matrix<f64> {
    let mut shapes = factors[1].clone();
    shapes.scale_columns(factors[0].row(slice));
    shapes
}

/// The best `Pₖ` for a slice with these `scores`, `Xₖ C`.
pub(super) fn projection(scores: &Matrix<f64>, shapes: &Matrix<f64>) -> Matrix<f64> {
    polar(&scores.times(&shapes.transpose()))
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
    slices: Vec<Matrix<f64>>,
    basis: Matrix<f64>,
    /// The stacked slices on the basis, with all their rows.
    scores: Matrix<f64>,
    /// The sum of squares before compression.
    pub energy: f64,
}

impl Compressed {
    pub fn new(
        stacked: &Matrix<f64>,
        runs: &[Range<usize>],
        basis: Matrix<f64>,
        energy: f64,
    ) -> Self {
        let scores = stacked.times(&basis);
        let shorten = |run| {
            let slice = rows_of(&scores, run);
            f64::orthonormal(&slice).adjoint_times(&slice)
        };
        Self { slices: runs.iter().map(shorten).collect(), basis, scores, energy }
    }

    /// The stacked slices times `spectra` that the basis spans.
    pub fn scores(&self, spectra: &Matrix<f64>) -> Matrix<f64> {
        self.scores.times(&self.basis.adjoint_times(spectra))
    }

    /// One sweep, and the cost after it. Spectra that are `lowered` are in the basis's coordinates.
    fn step(&self, factors: &mut Factors, rules: Rules<'_>, lowered: bool) -> f64 {
        let rank = factors[0].columns();
        let spectra =
            if lowered { factors[2].clone() } else { self.basis.adjoint_times(&factors[2]) };
        let (mut projected, mut reduced) = (Vec::new(), Vec::new());
        for (k, slice) in self.slices.iter().enumerate() {
            let scores = slice.times(&spectra);
            let projection = projection(&scores, &scaled_shapes(factors, k));
            reduced.push(projection.adjoint_times(&scores));
            projected.push(slice.adjoint_times(&projection));
        }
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
        let right = Matrix::from_fn(reduced.len(), rank, |k, f| {
            (0..rank).map(|row| reduced[k][(row, f)] * factors[1][(row, f)]).sum()
        });
        update(factors, 0, &right);
        let right = Matrix::from_fn(rank, rank, |row, f| {
            reduced.iter().enumerate().map(|(k, small)| small[(row, f)] * factors[0][(k, f)]).sum()
        });
        update(factors, 1, &right);
        let mut right = Matrix::zeros(spectra.rows(), rank);
        for (k, own) in projected.iter().enumerate() {
            f64::multiply(
                &mut right,
                true,
                (own.all(), Op::Plain),
                (scaled_shapes(factors, k).all(), Op::Plain),
            );
        }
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
        while costs.len() < most && steps.is_none() {
            let (mut next, momentum) = (factors.clone(), successes / (successes + 3.0));
            for (next, before) in
                next.iter_mut().zip(&before).filter(|(next, before)| next != before)
            {
                next.scale(1.0 + momentum);
                next.add_scaled(-momentum, before);
            }
            let reached = self.step(&mut next, rules, lowered);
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

    /// Changes the sign of each amount whose slice then fits better, and says whether any did. Most
    /// wrong minima are such errors, which no small step can mend.
    pub fn mend_signs(&self, factors: &mut Factors) -> bool {
        let (spectra, overlap) = (self.basis.adjoint_times(&factors[2]), factors[2].gram());
        let mut has_changed = false;
        for (k, slice) in self.slices.iter().enumerate() {
            let scores = slice.times(&spectra);
            let gain = |factors: &Factors| {
                let shapes = scaled_shapes(factors, k);
                2.0 * projection(&scores, &shapes).times(&shapes).dot(&scores)
                    - shapes.gram().dot(&overlap)
            };
            let mut best = gain(factors);
            for f in 0..factors[0].columns() {
                factors[0][(k, f)] *= -1.0;
                let flipped = gain(factors);
                if flipped > best + UNRESOLVED.sqrt() * best.abs() {
                    (best, has_changed) = (flipped, true);
                } else {
                    factors[0][(k, f)] *= -1.0;
                }
            }
        }
        has_changed
    }
}
