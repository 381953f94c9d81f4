//! The residuals of a model on the sample, and the histogram of their standardised squares.

use polyad_kernel::{Entries, Field, Grouping, Matrix, Penalty};

use super::{Magnitudes, Objective};
use crate::algebra::{evaluate, free_parameters};
use crate::source::problem::Problem;
use crate::tuning::{LEAST_SAMPLE, TIED_SHARE};

/// Squares are cut here, as in a pass.
const LARGEST_SQUARE: f64 = 1e200;

/// Free parameters over observed numbers.
pub(crate) fn parameter_share<T: Field>(problem: &Problem<'_, T>, rank: usize) -> f64 {
    problem.parameters.unwrap_or_else(|| free_parameters(problem.shape(), rank, false)) as f64
        / problem.observed as f64
}

/// One sampled entry beside a model.
#[derive(Clone, Copy)]
pub(crate) struct Entry<T> {
    pub residual: T,
    /// The sizes of the model and of the datum.
    pub model: f64,
    pub datum: f64,
    /// The given weight over the slabs' levels.
    pub weight: f64,
    /// Whether the datum is the value that many share.
    pub is_common: bool,
}

impl<T: Field> Entry<T> {
    /// Each of `entries` beside the model, which is 0 if it has no factors.
    pub fn all(
        problem: &Problem<'_, T>,
        entries: &Entries<T>,
        model: &[Matrix<T>],
        weights: &Objective<T>,
    ) -> Vec<Self> {
        let fitted = match model {
            [] => vec![T::ZERO; entries.values.len()],
            _ => evaluate(model, &entries.indices),
        };
        let entry = |((index, value, given), fitted): ((&[usize], T, f64), T)| Self {
            residual: value - fitted,
            model: size(fitted),
            datum: size(value),
            weight: weights.weight(index, given),
            is_common: Some(value) == problem.grain.common,
        };
        entries.iter(problem.shape().len()).zip(fitted).map(entry).collect()
    }

    #[inline]
    pub fn square(&self) -> f64 {
        (self.weight * self.residual.abs2()).min(LARGEST_SQUARE)
    }
}

/// The modulus, which may overflow.
#[inline]
pub(super) fn size<T: Field>(value: T) -> f64 {
    if T::COMPLEX { value.abs2().sqrt() } else { value.re().abs() }
}

/// The sample beside a model.
pub(crate) struct Sampled<T> {
    /// Without the zeros that the model predicts exactly, which say nothing about the noise.
    pub entries: Vec<Entry<T>>,
    /// Whether many of them share a value, and enough do not.
    pub is_tied: bool,
    pub floor: f64,
    free_share: f64,
}

impl<T: Field> Sampled<T> {
    pub fn new(problem: &Problem<'_, T>, model: &[Matrix<T>], weights: &Objective<T>) -> Self {
        let mut entries = Entry::all(problem, &problem.sample, model, weights);
        // The bits of numbers that are not negative are in order, and compare in vectors.
        let top =
            entries.iter().map(|entry| (entry.model * entry.model * entry.weight).to_bits()).max();
        let precision = (30.0 * problem.description.number_type.precision()).max(1e-10);
        let floor =
            (precision * f64::from_bits(top.unwrap_or(0)).min(f64::MAX).sqrt()).clamp(1e-60, 1e90);
        entries.retain(|entry| entry.datum > 0.0 || entry.model > floor);
        let common = entries.iter().filter(|entry| entry.is_common).count();
        let share = model.first().map_or(0.0, |factor| parameter_share(problem, factor.columns()));
        Self {
            is_tied: common as f64 > TIED_SHARE * entries.len() as f64
                && entries.len() - common >= LEAST_SAMPLE,
            entries,
            floor,
            free_share: (1.0 - share).max(0.1),
        }
    }

    /// Whether every residual is rounding error.
    pub fn is_rounding(&self) -> bool {
        self.entries.iter().all(|entry| entry.square() <= self.floor * self.floor)
    }

    /// A small, a typical and the largest size of the model.
    pub fn sizes(&self) -> [f64; 3] {
        let sizes = Magnitudes::new(self.entries.iter().map(|entry| entry.model.min(f64::MAX)));
        [0.1, 0.5, 1.0].map(|share| sizes.quantile(share))
    }

    fn histogram<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry<T>>,
        metric: &Objective<T>,
    ) -> Residuals {
        let square = |entry: &Entry<T>| {
            let [inner, _] = metric.standardise(entry.weight, entry.model, entry.datum);
            let square = |part: f64| (part * part * inner).min(LARGEST_SQUARE);
            T::new(square(entry.residual.re()), square(entry.residual.im()))
        };
        let gain = metric.variance.filter(|variance| variance.even).map_or(1.0, |variance| {
            let variances = self.entries.iter().map(|entry| variance.at(entry.model, entry.weight));
            variances.sum::<f64>() / self.entries.len() as f64
        });
        Residuals {
            gain,
            ..Residuals::of_squares(
                &entries.map(square).collect::<Vec<_>>(),
                self.floor,
                self.free_share,
            )
        }
    }

    /// The residuals, standardised by the variance of `metric`.
    pub fn residuals(&self, metric: &Objective<T>) -> Residuals {
        self.histogram(self.entries.iter(), metric)
    }

    /// Those whose quantiles mean something: all but the ties.
    pub fn untied(&self, metric: &Objective<T>) -> Residuals {
        self.histogram(
            self.entries.iter().filter(|entry| !(self.is_tied && entry.is_common)),
            metric,
        )
    }
}

/// Histograms of squared, standardised residuals.
pub(crate) struct Residuals {
    pub of_parts: Magnitudes,
    /// Of the moduli, if the data is complex.
    pub of_entries: Option<Magnitudes>,
    /// Residuals below this size are rounding error.
    pub floor: f64,
    /// The share of the observed numbers that the model's parameters leave free.
    pub free_share: f64,
    /// The mean cost of an entry over its penalty: 1, unless a variance leaves the weights even.
    pub gain: f64,
}

impl Residuals {
    /// From the square of each part.
    pub fn of_squares<T: Field>(squares: &[T], floor: f64, free_share: f64) -> Self {
        Self {
            of_parts: Magnitudes::new(T::parts(squares).iter().copied()),
            of_entries: T::COMPLEX
                .then(|| Magnitudes::new(squares.iter().map(|square| square.re() + square.im()))),
            floor,
            free_share,
            gain: 1.0,
        }
    }

    /// The size below which `share` of the real parts lie.
    pub fn quantile(&self, share: f64) -> f64 {
        self.of_parts.quantile(share).sqrt()
    }

    /// The median of those that the fit has not drawn to zero.
    pub fn median(&self) -> f64 {
        self.quantile(1.0 - 0.5 * self.free_share)
    }

    /// Means over the real parts of the weight, the influence's slope, its square, the slope's
    /// square, and the penalty.
    pub fn moments(&self, penalty: &Penalty, grouping: Grouping) -> [f64; 5] {
        let moduli = self.of_entries.as_ref().filter(|_| grouping == Grouping::Entry);
        let (squares, dimension) = moduli.map_or((&self.of_parts, 1.0), |moduli| (moduli, 2.0));
        let mut sums = [0.0; 5];
        for bin in &squares.bins {
            let ([value, weight, bend], s) = (penalty.evaluate(bin.mean), bin.mean / dimension);
            let slope = weight + 2.0 * s * bend;
            let terms = [weight, slope, weight * weight * s, slope * slope, value / dimension];
            sums.iter_mut()
                .zip(terms)
                .for_each(|(sum, term)| *sum += term * bin.count / squares.count);
        }
        sums
    }
}
