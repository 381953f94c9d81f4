//! The constrained update of one factor. Columns are improved in turn (HALS; Cichocki and Phan,
//! 2009): given the others, a column is the weighted projection of a target on its constraint.

use polyad_kernel::simd::vectorized;
use polyad_kernel::{Field, Matrix};

use super::{Rule, unimodal, vandermonde};
use crate::algebra::nearest_orthonormal;
use crate::optim::normal::{self, Grams};

/// Rounds over the columns end when a round moves this share of what the first did, squared.
const CONVERGED: f64 = 1e-3;
const MOST_ROUNDS: usize = 4;
/// Rounds of an orthogonal update under weights.
const POLAR_ROUNDS: usize = 12;
/// A column that its constraint would wipe out keeps this share of its size, so that the other
/// modes can turn the component to some use.
const SPARK: f64 = 1e-9;
/// A row without data weighs this share of the heaviest.
const FAINT: f64 = 1e-10;

/// Rows that are updated together, in registers.
const LANES: usize = 8;

/// The transpose, with zeros that fill its rows up to whole groups of lanes.
fn in_lanes<T: Field>(matrix: &Matrix<T>) -> Matrix<T> {
    let width = matrix.rows().next_multiple_of(LANES);
    let mut out = Matrix::zeros(matrix.columns(), width);
    for (row, values) in matrix.values().chunks_exact(matrix.columns()).enumerate() {
        out.values_mut().chunks_exact_mut(width).zip(values).for_each(|(to, &from)| to[row] = from);
    }
    out
}

#[inline(always)]
fn lanes<T: Field>(matrix: &Matrix<T>, row: usize, group: usize) -> [T; LANES] {
    let first = row * matrix.columns() + group * LANES;
    matrix.values()[first..first + LANES].try_into().expect("the lengths agree")
}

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
        let (mut columns, right) = (in_lanes(factor), in_lanes(right));
        // Row f × rank + g holds Γ[g, f] of each row, or of all.
        let entries = grams.by_entry(rank);
        let each = matches!(grams, Grams::PerRow(_)).then(|| in_lanes(&entries.transpose()));
        let (width, mut weights) = (columns.columns(), Matrix::zeros(rank, columns.columns()));
        let mut inverses = weights.clone();
        for f in 0..rank {
            let own = entries.row(f * rank + f);
            let least = FAINT * own.iter().map(|weight| weight.re()).fold(1e-280, f64::max);
            let (weights, inverses) = (weights.row_mut(f), inverses.row_mut(f));
            weights.fill(own[0].re().max(least));
            inverses.fill(weights[0].recip());
            for (row, own) in own.iter().enumerate().skip(1) {
                weights[row] = own.re().max(least);
                inverses[row] = weights[row].recip();
            }
        }
        let (mut target, mut first) = (vec![T::ZERO; width], None);
        for _ in 0..MOST_ROUNDS {
            let mut moved = [0.0; LANES];
            vectorized(
                #[inline(always)]
                || {
                    for f in self.known.columns()..rank {
                        let shared = &entries.values()[f * rank..][..rank];
                        for (at, target) in target.as_chunks_mut::<LANES>().0.iter_mut().enumerate()
                        {
                            let mut misfit = lanes(&right, f, at);
                            match &each {
                                None => {
                                    for (g, &own) in shared.iter().enumerate() {
                                        let other = lanes(&columns, g, at);
                                        (0..LANES).for_each(|n| misfit[n] -= other[n] * own);
                                    }
                                }
                                Some(each) => {
                                    for g in 0..rank {
                                        let (other, own) =
                                            (lanes(&columns, g, at), lanes(each, f * rank + g, at));
                                        (0..LANES).for_each(|n| misfit[n] -= other[n] * own[n]);
                                    }
                                }
                            }
                            let (old, inverse) = (lanes(&columns, f, at), lanes(&inverses, f, at));
                            (0..LANES)
                                .for_each(|n| target[n] = old[n] + misfit[n].scale(inverse[n]));
                        }
                        if let Some(threshold) = thresholds.get(f) {
                            for (target, inverse) in target[..rows].iter_mut().zip(inverses.row(f))
                            {
                                *target = target
                                    .scale((1.0 - threshold * inverse / target.abs()).max(0.0));
                            }
                        }
                        self.project(
                            &mut target[..rows],
                            &weights.row(f)[..rows],
                            &columns.row(f)[..rows],
                        );
                        let old = columns.row_mut(f).as_chunks_mut::<LANES>().0;
                        for (at, (old, new)) in
                            old.iter_mut().zip(target.as_chunks::<LANES>().0).enumerate()
                        {
                            let weight = lanes(&weights, f, at);
                            (0..LANES)
                                .for_each(|n| moved[n] += weight[n] * (new[n] - old[n]).abs2());
                            *old = *new;
                        }
                    }
                },
            );
            let moved: f64 = moved.iter().sum();
            if moved <= CONVERGED * *first.get_or_insert(moved) {
                break;
            }
        }
        for (row, loadings) in factor.values_mut().chunks_exact_mut(rank).enumerate() {
            let column = columns.values().chunks_exact(width).map(|column| column[row]);
            loadings.iter_mut().zip(column).for_each(|(loading, new)| *loading = new);
        }
    }

    /// Replaces `target` by the nearest column, under `weights`, that keeps the rule.
    #[inline(always)]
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
    for _ in 0..if shared { 1 } else { POLAR_ROUNDS } {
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
