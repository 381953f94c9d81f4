//! Reweighted least squares on plain slices, for the tracker and for models whose structure a
//! general fit cannot express. NaN marks a missing entry throughout, and has weight 0.

use polyad_kernel::{Block, Field, Grouping, Matrix, Op, Penalty, unravel};

use crate::noise::{Magnitudes, likelihood};
use crate::{Error, Result, require, text};

/// The most entries that [`read`] copies: 1 GiB of complex numbers.
pub const MAX_ENTRIES: usize = 1 << 26;
/// In working units, residuals below this are rounding error.
pub const ROUNDING: f64 = 1e-11;
/// In working units, entries are cut here, so that their fourth powers stay finite.
const LARGEST: f64 = 1e60;

/// A copy in C order, over a `unit` that by default is its typical size, and that unit.
///
/// ```
/// let x = polyad::ndarray::array![4e200, -4e200];
/// let (values, unit) = polyad::robust::read::<f64>(&(&x).into(), None)?;
/// assert!(values[0] < 2.0 && values[0] * unit == 4e200);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn read<T: Field>(block: &Block<'_>, unit: Option<f64>) -> Result<(Vec<T>, f64)> {
    let shape = block.shape();
    let entries = shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
    require!(entries > 0, "the data has shape {shape:?}, with an empty mode");
    require!(
        entries <= MAX_ENTRIES,
        "the data has shape {}; the limit is {MAX_ENTRIES} entries, so take it in parts",
        text::shape(shape)
    );
    let complex = block.number_type().is_complex();
    require!(T::COMPLEX || !complex, "the data is complex, but real numbers are needed");
    let mut values: Vec<T> = if complex == T::COMPLEX {
        block.to_vec()
    } else {
        block.to_vec::<f64>().into_iter().map(T::real).collect()
    };
    if T::parts(&values).iter().fold(false, |found, part| found | part.is_infinite()) {
        let place = T::parts(&values).iter().position(|part| part.is_infinite()).unwrap_or(0);
        let mut index = vec![0; shape.len()];
        unravel((place / T::PARTS) as u64, shape, &mut index);
        return Err(Error::Input(format!(
            "entry {index:?} is infinite; write NaN there to leave it out"
        )));
    }
    let unit = match unit {
        Some(unit) => unit,
        None => {
            let sizes = T::parts(&values).iter().map(|part| part.abs()).filter(|&size| size > 0.0);
            let sizes = Magnitudes::new(sizes);
            require!(!sizes.is_empty(), "every entry of the data is zero or missing");
            sizes.quantile(0.75).log2().floor().clamp(-1000.0, 1000.0).exp2()
        }
    };
    let inverse = unit.recip();
    T::parts_mut(&mut values)
        .iter_mut()
        .for_each(|part| *part = (*part * inverse).clamp(-LARGEST, LARGEST));
    if T::COMPLEX {
        values
            .iter_mut()
            .filter(|value| !value.finite())
            .for_each(|gap| *gap = T::new(f64::NAN, f64::NAN));
    }
    Ok((values, unit))
}

/// The value below which `share` of the numbers lie. NaN is skipped, and nothing gives 0.
///
/// ```
/// assert_eq!(polyad::robust::quantile([3.0, f64::NAN, 1.0, 2.0], 0.5), 2.0);
/// ```
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.retain(|value| !value.is_nan());
    place(values.len(), share)
        .map_or(0.0, |at| *values.select_nth_unstable_by(at, f64::total_cmp).1)
}

/// The modulus below which `share` of the values lie.
///
/// ```
/// assert_eq!(polyad::robust::spread(&[-3.0, 1.0, -2.0], 0.5), 2.0);
/// ```
pub fn spread<T: Field>(values: &[T], share: f64) -> f64 {
    // Numbers that are not negative are ordered as their bits are, which compare faster.
    let mut squares: Vec<u64> = values.iter().map(|value| value.abs2().to_bits()).collect();
    squares.retain(|&bits| bits <= f64::INFINITY.to_bits());
    place(squares.len(), share)
        .map_or(0.0, |at| f64::from_bits(*squares.select_nth_unstable(at).1).sqrt())
}

fn place(count: usize, share: f64) -> Option<usize> {
    count.checked_sub(1).map(|last| ((share * count as f64) as usize).min(last))
}

/// `values` less `model`, in the place of `model`.
///
/// ```
/// assert_eq!(polyad::robust::residuals(&[3.0, 1.0], vec![1.0, 1.0]), [2.0, 0.0]);
/// ```
pub fn residuals<T: Field>(values: &[T], mut model: Vec<T>) -> Vec<T> {
    model.iter_mut().zip(values).for_each(|(fitted, &value)| *fitted = value - *fitted);
    model
}

/// A penalty and what it squares: turns residuals into costs and weights.
///
/// ```
/// use polyad::{algebra::Matrix, robust::Weigher};
///
/// let (values, mut mean) = ([1.0, 1.2, 0.8, 1e9, f64::NAN], [0.0]);
/// for _ in 0..10 {
///     let residuals = values.map(|value| value - mean[0]);
///     Weigher::discounting(1.0).improve(&Matrix::filled(5, 1, 1.0), &residuals, &mut mean);
/// }
/// assert!((mean[0] - 1.0_f64).abs() < 1e-6);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weigher {
    penalty: Penalty,
    grouping: Grouping,
}

/// What a [`Weigher`] makes of a set of residuals. Each is a mean over their real parts.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    /// The weight.
    pub weight: f64,
    /// The curvature of the penalty over the weight: 1 for least squares, ½ for Cauchy noise.
    pub stiffness: f64,
    /// The variance of the Gaussian noise under which least squares would be as accurate.
    pub variance: f64,
}

impl Weigher {
    /// Least squares up to `width`, and a constant pull beyond it.
    pub fn clipping(width: f64) -> Self {
        Self { penalty: Penalty::Huber(width.max(ROUNDING)), grouping: Grouping::Entry }
    }

    /// Least squares well within `width`, and a fading pull beyond it.
    pub fn discounting(width: f64) -> Self {
        Self { penalty: Penalty::Logarithmic(width.max(ROUNDING)), grouping: Grouping::Entry }
    }

    /// The likeliest Student-t law, of each part or of the modulus, for the residuals of a model
    /// that leaves `free` of the numbers free.
    pub fn learn<T: Field>(residuals: &[T], free: f64) -> Self {
        let of_parts = student(T::parts(residuals).iter().map(|part| part * part), 1.0, free);
        let of_entries = T::COMPLEX
            .then(|| student(residuals.iter().map(|residual| residual.abs2()), 2.0, free))
            .filter(|of_entries| of_entries.0 > of_parts.0);
        let grouping = if of_entries.is_some() { Grouping::Entry } else { Grouping::Parts };
        Self { grouping, ..Self::discounting(of_entries.unwrap_or(of_parts).1) }
    }

    /// The residual size at which the penalty leaves least squares.
    pub fn width(&self) -> f64 {
        self.penalty.width().unwrap_or(f64::INFINITY)
    }

    /// The sum of the penalties.
    pub fn cost<T: Field>(&self, residuals: &[T]) -> f64 {
        let penalty = |s: f64| if s > 0.0 { self.penalty.evaluate(s)[0] } else { 0.0 };
        match self.grouping {
            Grouping::Entry => residuals.iter().map(|residual| penalty(residual.abs2())).sum(),
            Grouping::Parts => T::parts(residuals).iter().map(|part| penalty(part * part)).sum(),
        }
    }

    /// The weights of the real and the imaginary part.
    #[inline]
    pub fn weights<T: Field>(&self, residual: T) -> [f64; 2] {
        let weight = |s: f64| match self.penalty {
            _ if s.is_nan() => 0.0,
            // Spares the logarithm that the penalty's value would take.
            Penalty::Logarithmic(c) => c * c / (c * c + s),
            _ => self.penalty.evaluate(s)[1],
        };
        if T::COMPLEX && self.grouping == Grouping::Parts {
            [weight(residual.re().powi(2)), weight(residual.im().powi(2))]
        } else {
            [weight(residual.abs2()); 2]
        }
    }

    /// One weight for both parts, which keeps normal equations complex-linear, and the weighted
    /// residual.
    #[inline]
    pub fn weigh<T: Field>(&self, residual: T) -> (f64, T) {
        let [re, im] = self.weights(residual);
        let pull = if re > 0.0 { T::new(re * residual.re(), im * residual.im()) } else { T::ZERO };
        (re.max(im), pull)
    }

    /// The moments of the residuals of a model that leaves `free` of the numbers free.
    pub fn moments<T: Field>(&self, residuals: &[T], free: f64) -> Moments {
        let group = if self.grouping == Grouping::Entry { T::PARTS } else { 1 };
        let squares = T::parts(residuals)
            .chunks_exact(group)
            .map(|parts| parts.iter().map(|part| part * part).sum::<f64>());
        let squares = Magnitudes::new(squares.filter(|s| !s.is_nan()));
        let mean = |term: fn(f64, f64, f64) -> f64| {
            let at = |s: f64| {
                let [_, weight, bend] = self.penalty.evaluate(s);
                term(s / group as f64, weight, bend)
            };
            squares.sum(at) / squares.count.max(1.0)
        };
        let weight = mean(|_, weight, _| weight).max(1e-100);
        let stiffness = (mean(|s, weight, bend| weight + 2.0 * s * bend) / weight).clamp(0.1, 1.0);
        let pull = mean(|s, weight, _| weight * weight * s);
        Moments { weight, stiffness, variance: pull / free / (stiffness * weight).powi(2) }
    }

    /// `designᴴ W design` and `designᴴ W residuals`.
    pub fn normal_equations<T: Field>(
        &self,
        design: &Matrix<T>,
        residuals: &[T],
    ) -> (Matrix<T>, Matrix<T>) {
        let (weights, pulls): (Vec<f64>, Vec<T>) = residuals.iter().map(|&r| self.weigh(r)).unzip();
        let mut weighted = design.clone();
        weighted.scale_rows(&weights);
        let pulls = Matrix::from_vec(pulls.len(), 1, pulls);
        (design.adjoint_times(&weighted), design.adjoint_times(&pulls))
    }

    /// One reweighted step of the `coefficients` of a linear model that leaves these `residuals`.
    /// Returns about how much the cost falls.
    pub fn improve<T: Field>(
        &self,
        design: &Matrix<T>,
        residuals: &[T],
        coefficients: &mut [T],
    ) -> f64 {
        let (gram, gradient) = self.normal_equations(design, residuals);
        let step = gram.semidefinite_inverse().times(&gradient);
        coefficients.iter_mut().zip(step.values()).for_each(|(value, &step)| *value += step);
        step.dot(&gradient)
    }
}

/// `values − design · coefficients`.
///
/// ```
/// use polyad::{algebra::Matrix, robust::misfit};
///
/// assert_eq!(misfit(&Matrix::filled(2, 1, 2.0), &[5.0, 7.0], &[3.0]), [-1.0, 1.0]);
/// ```
pub fn misfit<T: Field>(design: &Matrix<T>, values: &[T], coefficients: &[T]) -> Vec<T> {
    let row = Matrix::from_vec(1, coefficients.len(), coefficients.to_vec());
    residuals(values, row.product(Op::Plain, design, Op::Transpose).into_vec())
}

/// Regression that is told nothing of the noise. It starts from clipped data, and narrows the
/// penalty to `reach` times the median residual, but not below `reach` times `least`. Returns the
/// coefficients and the residuals.
///
/// ```
/// use polyad::{algebra::Matrix, robust::regress};
///
/// let (mean, _) = regress(&Matrix::filled(5, 1, 1.0), &[2.0, 2.0, 1e30, 2.0, 2.0], 2.0, 0.0);
/// assert!((mean[0] - 2.0_f64).abs() < 1e-9);
/// ```
pub fn regress<T: Field>(
    design: &Matrix<T>,
    values: &[T],
    reach: f64,
    least: f64,
) -> (Vec<T>, Vec<T>) {
    /// Reweighting gains a steady factor a step, so this many reach rounding from any start.
    const MOST_STEPS: usize = 50;
    /// A step that gains this share of a squared residual is well within the statistical error.
    const SMALL_GAIN: f64 = 0.3;
    let mut coefficients = vec![T::ZERO; design.columns()];
    let sizes = values.iter().map(|value| value.abs2()).filter(|&square| square > 0.0);
    let first = Weigher::clipping(reach * quantile(sizes, 0.75).sqrt().max(least));
    first.improve(design, values, &mut coefficients);
    // The fit draws as many residuals to zero as it has coefficients.
    let observed = values.iter().filter(|value| value.finite()).count().max(1);
    let middle = (0.5 + 0.5 * design.columns() as f64 / observed as f64).min(0.9);
    for _ in 0..MOST_STEPS {
        let residuals = misfit(design, values, &coefficients);
        let size = spread(&residuals, middle).max(least).max(ROUNDING);
        let gain =
            Weigher::discounting(reach * size).improve(design, &residuals, &mut coefficients);
        if gain <= SMALL_GAIN * size * size {
            break;
        }
    }
    let residuals = misfit(design, values, &coefficients);
    (coefficients, residuals)
}

/// The log-likelihood and the width of the best Student-t law for these squares.
fn student(squares: impl Iterator<Item = f64> + Clone, dimension: f64, free: f64) -> (f64, f64) {
    let squares = Magnitudes::new(squares.filter(|&square| square > 0.0 && square.is_finite()));
    if squares.is_empty() {
        return (f64::NEG_INFINITY, ROUNDING);
    }
    let fitted = likelihood::student(&squares, free, dimension, None, None);
    (fitted.log_likelihood, fitted.scale * fitted.shape.sqrt())
}
