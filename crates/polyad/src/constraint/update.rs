//! The constrained update of one factor. Columns are improved in turn (HALS): given the others, a
//! column is the weighted projection of a target on its constraint.

use polyad_kernel::simd::vectorized;
use polyad_kernel::{Field, Matrix};

use super::{Rule, unimodal, vandermonde};
use crate::algebra::nearest_orthonormal;
use crate::optim::normal::{self, Grams};

/// Rounds over the columns end when a round moves this share of what the first did, squared.
const SETTLED: f64 = 1e-3;
const MOST_ROUNDS: usize = 12;
/// A column that its constraint would wipe out keeps this share of its size, so that the other
/// modes can turn the component to some use.
const SPARK: f64 = 1e-9;
/// A row without data weighs this share of the heaviest.
const FAINT: f64 = 1e-10;

impl<T: Field> Rule<T> {
    /// Lowers the cost of the normal equations over the factors that keep this rule.
    pub fn update(&self, grams: &Grams<T>, right: &Matrix<T>, factor: &mut Matrix<T>) {
        self.update_sparsely(grams, right, &[], factor);
    }

    /// The same, with a cost of `thresholds[f]` times the size of each loading of component `f`.
    pub fn update_sparsely(
        &self,
        grams: &Grams<T>,
        right: &Matrix<T>,
        thresholds: &[f64],
        factor: &mut Matrix<T>,
    ) {
        if self.is_free() && thresholds.is_empty() {
            return normal::solve(grams, right, factor);
        }
        if self.orthogonal {
            return orthogonal(grams, right, factor);
        }
        let (rows, rank) = (factor.rows(), factor.columns());
        let (mut columns, right) = (factor.transpose(), right.transpose());
        // Row f × rank + g holds Γ[g, f] of each row, or of all.
        let entries = grams.by_entry(rank);
        let mut weights = Matrix::zeros(rank, rows);
        for f in 0..rank {
            let own = entries.row(f * rank + f);
            let least = FAINT * own.iter().map(|weight| weight.re()).fold(1e-280, f64::max);
            weights
                .row_mut(f)
                .iter_mut()
                .zip(own.iter().cycle())
                .for_each(|(weight, own)| *weight = own.re().max(least));
        }
        let inverses = weights.map(f64::recip);
        let (mut target, mut changes) = (vec![T::ZERO; rows], Matrix::zeros(rank, rows));
        let mut first = None;
        for _ in 0..MOST_ROUNDS {
            vectorized(
                #[inline(always)]
                || {
                    for f in self.known.columns()..rank {
                        target.copy_from_slice(right.row(f));
                        for g in 0..rank {
                            let terms = target.iter_mut().zip(columns.row(g));
                            match *entries.row(f * rank + g) {
                                [shared] => {
                                    terms.for_each(|(target, &other)| *target -= other * shared)
                                }
                                ref each => terms
                                    .zip(each)
                                    .for_each(|((target, &other), &own)| *target -= other * own),
                            }
                        }
                        let old = columns.row_mut(f);
                        for ((target, &old), &inverse) in
                            target.iter_mut().zip(&*old).zip(inverses.row(f))
                        {
                            *target = old + target.scale(inverse);
                        }
                        if let Some(threshold) = thresholds.get(f) {
                            for (target, inverse) in target.iter_mut().zip(inverses.row(f)) {
                                *target = target
                                    .scale((1.0 - threshold * inverse / target.abs()).max(0.0));
                            }
                        }
                        self.project(&mut target, weights.row(f), old);
                        for ((change, old), &new) in
                            changes.row_mut(f).iter_mut().zip(old).zip(&target)
                        {
                            *change = (new - std::mem::replace(old, new)).abs2();
                        }
                    }
                },
            );
            let moved = changes.dot(&weights);
            if moved <= SETTLED * *first.get_or_insert(moved) {
                break;
            }
        }
        *factor = columns.transpose();
    }

    /// Replaces `target` by the nearest column, under `weights`, that keeps the rule.
    pub fn project(&self, target: &mut [T], weights: &[f64], old: &[T]) {
        let shape = |values: &mut [f64], weights: &[f64]| {
            if self.unimodal {
                unimodal::project(values, weights);
            } else {
                values.iter_mut().for_each(|value| *value = value.max(0.0));
            }
        };
        if self.vandermonde {
            vandermonde::project(target, weights, old);
        } else if self.nonneg && self.spline.is_none() && !T::COMPLEX {
            shape(T::parts_mut(target), weights);
        } else if self.nonneg {
            let mut values: Vec<f64> = target.iter().map(|value| value.re()).collect();
            match &self.spline {
                Some(spline) => spline.project_shaped(
                    &mut values,
                    weights,
                    &old.iter().map(|value| value.re()).collect::<Vec<_>>(),
                    shape,
                ),
                None => shape(&mut values, weights),
            }
            target.iter_mut().zip(values).for_each(|(target, value)| *target = T::real(value));
        } else if let Some(spline) = &self.spline {
            spline.project(target, weights);
        }
        if target.iter().all(|&value| value == T::ZERO) {
            target.fill(T::real(SPARK * old.iter().map(|value| value.abs()).fold(1e-20, f64::max)));
        }
    }
}

/// With the columns' norms held, a shared Gram matrix adds a constant to the cost, and the best
/// factor is a polar one. Gram matrices that differ by row are bounded by a diagonal one.
fn orthogonal<T: Field>(grams: &Grams<T>, right: &Matrix<T>, factor: &mut Matrix<T>) {
    let (rank, entries) = (factor.columns(), grams.by_entry(factor.columns()));
    let norms: Vec<f64> = factor.column_norms().into_iter().map(|norm| norm.max(1e-30)).collect();
    let sizes: Vec<T> = norms.iter().map(|&norm| T::real(norm)).collect();
    let shared = matches!(grams, Grams::Shared(_));
    let reach = |f: usize, row: usize| {
        (0..rank).map(|g| entries[(f * rank + g, row)].abs() * norms[g] / norms[f]).sum::<f64>()
    };
    let bounds: Vec<f64> = (0..rank)
        .map(|f| (0..entries.columns()).map(|row| reach(f, row)).fold(0.0, f64::max))
        .collect();
    for _ in 0..if shared { 1 } else { MOST_ROUNDS } {
        let mut pull = right.clone();
        if !shared {
            pull.add_scaled(-1.0, &grams.apply(factor));
            pull.add_scaled(
                1.0,
                &Matrix::from_fn(factor.rows(), rank, |row, f| factor[(row, f)].scale(bounds[f])),
            );
        }
        pull.scale_columns(&sizes);
        let Some(nearest) = nearest_orthonormal(&pull) else { return };
        *factor = nearest;
        factor.scale_columns(&sizes);
    }
}
