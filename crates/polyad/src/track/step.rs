//! One slice's work: its time row, then one recursive step of the other factors.
//!
//! The slice is a matrix whose columns are its last mode, so each pass is two small products. Both
//! solves use the expected curvature, which is a product of Gram matrices and the same for every row.

use polyad_kernel::{Field, Matrix, Op, simd};

use super::state::State;
use crate::algebra::{gram_product, grams, khatri_rao};
use crate::robust::{ROUNDING, regress, spread};

/// The entries from which a slice's median residual is estimated, to about 15%.
const SAMPLE: usize = 48;
/// The first estimate of a row discounts entries beyond this multiple of the model's usual bound.
const CLIP: f64 = 1.5;
/// The expected curvature does not hold if the model's large entries have less than this share of
/// the mean weight.
const LEAST_SIGNAL_WEIGHT: f64 = 0.2;
/// A row that needs more steps than this, or a slice with a smaller share observed, gets the exact
/// curvature instead.
const QUICK_STEPS: usize = 8;
const QUICK_SHARE: f64 = 0.8;
/// A step of the row is the last if its energy for each loading is below this many squared median
/// residuals, which is about half the statistical error.
const SMALL_STEP: f64 = 0.6;
/// A factor's row counts as observed at least this often, which bounds its step.
const LEAST_COVERAGE: f64 = 0.05;
/// The share of a row that is observed is an average over about 20 slices.
const COVERAGE_SMOOTHING: f64 = 0.05;
/// Added to the diagonal of a Gram matrix, so that components that coincide take no wild step.
const RIDGE: f64 = 1e-6;

/// A slice's time row, and what its residuals say.
pub(super) struct Solved<T> {
    pub row: Vec<T>,
    /// Some of the residuals, and their median size.
    pub sample: Vec<T>,
    pub size: f64,
    /// The share of the entries that are observed.
    pub observed: f64,
    /// The noise variance of each loading, over that of an entry.
    pub spreads: Vec<f64>,
    grams: Vec<Matrix<T>>,
    /// The Khatri-Rao product of all factors but the last.
    slow: Matrix<T>,
    /// The weighted residuals, and their product with the last factor.
    pulls: Matrix<T>,
    folded: Matrix<T>,
    mean_weight: f64,
    /// The mean weight where the model is large. Misfit, unlike noise, makes it the smaller.
    signal_weight: f64,
    /// The Gram matrix of the time row's regression.
    gram: Matrix<T>,
}

/// Entries spread over the slice by the golden ratio, which no row length can alias.
fn sample<T: Field>(values: &[T], first: u64) -> Vec<T> {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let place =
        |k: u64| ((u128::from(k.wrapping_mul(GOLDEN)) * values.len() as u128) >> 64) as usize;
    let first = first.wrapping_mul(SAMPLE as u64);
    if values.len() <= 2 * SAMPLE {
        return values.to_vec();
    }
    (0..SAMPLE as u64).map(|k| values[place(first.wrapping_add(k))]).collect()
}

/// As [`sample`], of the entries that are not missing.
pub(super) fn sample_observed<T: Field>(values: &[T], first: u64) -> Vec<T> {
    let quick = sample(values, first);
    if quick.iter().all(|value| value.finite()) {
        return quick;
    }
    sample(&values.iter().copied().filter(|value| value.finite()).collect::<Vec<_>>(), first)
}

/// Multiplies each residual by the `weight` of its square. Returns the mean weight, and the weighted
/// energy of the model, which is `values` less the residuals.
#[inline(always)]
fn weigh<T: Field>(residuals: &mut [T], values: &[T], weight: impl Fn(f64) -> f64) -> (f64, f64) {
    const LANES: usize = simd::MAX_LANES;
    let count = residuals.len() as f64;
    let (weights, energies) = simd::vectorized(
        #[inline(always)]
        || {
            let (mut weights, mut energies) = ([0.0; LANES], [0.0; LANES]);
            let one = |residual: &mut T, value: T| {
                let (s, model) = (residual.abs2(), (value - *residual).abs2());
                let (w, missing) = (weight(s), s.is_nan());
                *residual = if missing { T::ZERO } else { residual.scale(w) };
                (if missing { 0.0 } else { w }, if missing { 0.0 } else { w * model })
            };
            let ((body, tail), (given, rest)) =
                (residuals.as_chunks_mut::<LANES>(), values.as_chunks::<LANES>());
            for (chunk, given) in body.iter_mut().zip(given) {
                for lane in 0..LANES {
                    let (w, energy) = one(&mut chunk[lane], given[lane]);
                    weights[lane] += w;
                    energies[lane] += energy;
                }
            }
            for (residual, &value) in tail.iter_mut().zip(rest) {
                let (w, energy) = one(residual, value);
                weights[0] += w;
                energies[0] += energy;
            }
            (weights, energies)
        },
    );
    (weights.iter().sum::<f64>() / count, energies.iter().sum())
}

/// No entry of the model of this time row is larger, since the other factors have unit columns.
pub(super) fn bound<T: Field>(row: &[T]) -> f64 {
    row.iter().map(|loading| loading.abs2().sqrt()).sum()
}

/// The Khatri-Rao product, which for no factors is a row of ones.
fn product<T: Field>(factors: &[Matrix<T>], rank: usize) -> Matrix<T> {
    match factors {
        [] => Matrix::filled(1, rank, T::ONE),
        [only] => only.clone(),
        _ => khatri_rao(factors),
    }
}

impl<T: Field> State<T> {
    /// The robust time row of a slice.
    pub fn solve_row(&self, values: &[T]) -> Solved<T> {
        let (rank, grams) = (self.strengths.len(), grams(&self.factors));
        let (last, others) = self.factors.split_last().expect("a slice has a mode");
        let (slow, gram) = (product(others, rank), gram_product(&grams, &[]));
        let inverse = gram.semidefinite_inverse();
        let limit = (CLIP * self.ceiling.max(self.level)).powi(2);
        // Most slices have no gap and no large entry, and so need no first weights.
        let plain = simd::vectorized(
            #[inline(always)]
            || values.iter().fold(true, |plain, value| plain & (value.abs2() <= limit)),
        );
        let observed =
            if plain { values.len() } else { values.iter().filter(|value| value.finite()).count() };
        let mut solved = Solved {
            row: vec![T::ZERO; rank],
            sample: Vec::new(),
            size: 0.0,
            observed: observed as f64 / values.len() as f64,
            spreads: inverse.diagonal().map(|spread| spread.max(1.0)).collect(),
            grams,
            pulls: Matrix::from_vec(slow.rows(), last.rows(), values.to_vec()),
            folded: Matrix::zeros(slow.rows(), rank),
            slow,
            mean_weight: 1.0,
            signal_weight: 0.0,
            gram,
        };

        if solved.observed >= QUICK_SHARE {
            if !plain {
                (solved.mean_weight, _) =
                    weigh(solved.pulls.values_mut(), values, |s| (limit / s).min(1.0));
            }
            solved.fold(last);
            solved.advance(&inverse, 1.0);
            for _ in 0..QUICK_STEPS {
                self.weigh_residuals(&mut solved, values);
                if solved.signal_weight <= LEAST_SIGNAL_WEIGHT * solved.mean_weight {
                    break;
                }
                let energy = solved.advance(&inverse, self.stiffness.sqrt());
                if energy <= SMALL_STEP * rank as f64 * solved.size.max(self.level).powi(2) {
                    return solved;
                }
            }
        }
        solved.row = regress(&khatri_rao(&self.factors), values, self.reach, self.level).0;
        self.weigh_residuals(&mut solved, values);
        solved
    }

    fn weigh_residuals(&self, solved: &mut Solved<T>, values: &[T]) {
        let last = &self.factors[self.factors.len() - 1];
        let scaled =
            Matrix::from_fn(last.rows(), last.columns(), |i, f| -last[(i, f)] * solved.row[f]);
        solved.pulls.values_mut().copy_from_slice(values);
        T::multiply(
            &mut solved.pulls,
            true,
            (solved.slow.all(), Op::Plain),
            (scaled.all(), Op::Transpose),
        );
        let residuals = solved.pulls.values_mut();
        solved.sample = sample_observed(residuals, self.updates);
        solved.size = spread(&solved.sample, 0.5).max(ROUNDING);
        let square = (self.reach * solved.size.max(self.level)).powi(2);
        let (mean_weight, weighted) = weigh(residuals, values, |s| square / (square + s));
        let row = &solved.row;
        let term = |f: usize| {
            row[f] * solved.gram.row(f).iter().zip(row).map(|(&g, c)| g * c.conj()).sum::<T>()
        };
        let energy = (0..row.len()).map(term).sum::<T>().re();
        solved.mean_weight = mean_weight;
        solved.signal_weight = (weighted / energy).max(LEAST_SIGNAL_WEIGHT * mean_weight).min(1.0);
        solved.fold(last);
    }

    /// Fades the Gram matrices of the `active` components and adds a slice to them, in units of its
    /// noise. Returns the largest share that the slice has of any diagonal entry.
    pub fn absorb(
        &mut self,
        grams: &[Matrix<T>],
        row: &[T],
        active: &[bool],
        precision: f64,
    ) -> f64 {
        let root = self.forget.sqrt();
        let fading = |f: usize| if active[f] { root } else { 1.0 };
        let mut largest = 0.0_f64;
        for (mode, sum) in self.grams.iter_mut().enumerate() {
            let product;
            let others = if let [first, second] = grams {
                [second, first][mode]
            } else {
                product = gram_product(grams, &[mode]);
                &product
            };
            for f in 0..row.len() {
                for g in 0..row.len() {
                    let weight = if active[f] && active[g] { precision } else { 0.0 };
                    let new = (row[f] * row[g].conj() * others[(f, g)]).scale(weight);
                    sum[(f, g)] = sum[(f, g)].scale(fading(f) * fading(g)) + new;
                    if f == g {
                        largest = largest.max(new.re() / sum[(f, f)].re());
                    }
                }
            }
        }
        largest
    }

    /// One recursive step of every factor. The time row takes the norms of their columns.
    pub fn step_factors(
        &mut self,
        solved: &mut Solved<T>,
        values: &[T],
        active: &[bool],
        scale: f64,
    ) {
        let (modes, rank) = (self.factors.len(), active.len());
        let precision = (self.reach * scale).powi(-2);
        let curvature = precision * self.stiffness * solved.signal_weight / solved.observed;
        let share = self.absorb(&solved.grams, &solved.row, active, curvature);
        // The modes move at once, and each would explain the same residual.
        let rate = precision / (1.0 + (modes - 1) as f64 * share);
        let loadings: Vec<T> =
            (0..rank).map(|f| solved.row[f].conj().scale(rate * f64::from(active[f]))).collect();
        let gradients: Vec<_> =
            (0..modes).map(|mode| solved.gradient(&self.factors, mode)).collect();
        for (mode, mut gradient) in gradients.into_iter().enumerate() {
            self.cover(&mut gradient, mode, values, solved.observed);
            let mut gram = self.grams[mode].clone();
            (0..rank).for_each(|f| gram[(f, f)] = gram[(f, f)].scale(1.0 + RIDGE));
            let mut gain = gram.semidefinite_inverse();
            (0..rank)
                .for_each(|f| gain.row_mut(f).iter_mut().for_each(|value| *value *= loadings[f]));
            let mut factor = self.factors[mode].clone();
            T::multiply(&mut factor, true, (gradient.all(), Op::Plain), (gain.all(), Op::Plain));
            let norms = factor.normalize_columns();
            if norms.iter().all(|norm| norm.is_normal()) {
                self.factors[mode] = factor;
                for f in 0..rank {
                    solved.row[f] = solved.row[f].scale(norms[f]);
                    let entries = self.grams[mode].row_mut(f).iter_mut().zip(&norms);
                    entries.for_each(|(value, norm)| *value = value.scale(norm * norms[f]));
                }
            }
        }
    }

    /// Divides each row of a gradient by the share of its slab that is observed.
    fn cover(&mut self, gradient: &mut Matrix<T>, mode: usize, values: &[T], observed: f64) {
        let coverage = &mut self.coverage[mode];
        if observed == 1.0 {
            return coverage
                .iter_mut()
                .for_each(|share| *share += COVERAGE_SMOOTHING * (1.0 - *share));
        }
        let inner: usize = self.factors[mode + 1..].iter().map(Matrix::rows).product();
        let mut now = vec![0.0; coverage.len()];
        for (run, entries) in values.chunks_exact(inner).enumerate() {
            now[run % coverage.len()] +=
                entries.iter().filter(|value| value.finite()).count() as f64;
        }
        for (now, share) in now.iter_mut().zip(&mut *coverage) {
            *now *= gradient.rows() as f64 / values.len() as f64;
            *share += COVERAGE_SMOOTHING * (*now - *share);
            *now = now.max(*share).max(LEAST_COVERAGE).recip();
        }
        gradient.scale_rows(&now);
    }
}

impl<T: Field> Solved<T> {
    fn fold(&mut self, last: &Matrix<T>) {
        T::multiply(
            &mut self.folded,
            false,
            (self.pulls.all(), Op::Plain),
            (last.all(), Op::Conjugate),
        );
    }

    /// Moves the row along its gradient, and returns the energy of the model's change.
    fn advance(&mut self, inverse: &Matrix<T>, stiffness: f64) -> f64 {
        let rank = self.row.len();
        let mut gradient = vec![T::ZERO; rank];
        for (folded, slow) in
            self.folded.values().chunks_exact(rank).zip(self.slow.values().chunks_exact(rank))
        {
            for ((sum, &pull), &a) in gradient.iter_mut().zip(folded).zip(slow) {
                *sum += pull * a.conj();
            }
        }
        let rate = (self.mean_weight * stiffness).max(ROUNDING).recip();
        let mut energy = 0.0;
        for f in 0..rank {
            let step = inverse
                .row(f)
                .iter()
                .zip(&gradient)
                .map(|(&h, &g)| h.conj() * g)
                .sum::<T>()
                .scale(rate);
            self.row[f] += step;
            energy += rate * (step.conj() * gradient[f]).re();
        }
        energy
    }

    /// The weighted residuals, contracted with the factors of the slice's other modes.
    fn gradient(&self, factors: &[Matrix<T>], mode: usize) -> Matrix<T> {
        let (last, rank) = (factors.len() - 1, self.row.len());
        if mode == last {
            return self.pulls.product(Op::Transpose, &self.slow, Op::Conjugate);
        }
        if last == 1 {
            return self.folded.clone();
        }
        let (before, after) =
            (product(&factors[..mode], rank), product(&factors[mode + 1..last], rank));
        let mut gradient = Matrix::zeros(factors[mode].rows(), rank);
        for (at, pulls) in self.folded.values().chunks_exact(rank).enumerate() {
            let (run, fast) = (at / after.rows(), after.row(at % after.rows()));
            let (slow, slab) = (before.row(run / gradient.rows()), run % gradient.rows());
            for (f, sum) in gradient.row_mut(slab).iter_mut().enumerate() {
                *sum += pulls[f] * (slow[f] * fast[f]).conj();
            }
        }
        gradient
    }
}
