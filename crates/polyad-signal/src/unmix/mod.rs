//! Separation of instantaneous mixtures, `x[t] = mixing · sources[t] + mean + noise`.
//!
//! Samples that an impulse has hit are set aside. The rest give a set of matrices that share the
//! mixing matrix as their PARAFAC factor: lagged covariances, block covariances or fourth-order
//! cumulants, whichever makes the sources likeliest.

mod gate;
mod lbfgs;
mod likelihood;
mod separate;
mod source;
mod statistics;
mod symmetric;

use polyad::algebra::{Matrix, Op};
use polyad::ndarray::{Array1, Array2};
use polyad::robust::{quantile, read};
use polyad::{Block, Field, Model, Result, cancel, named, require};

use crate::joint::MAX_SENSORS;
use gate::NEGLIGIBLE;

/// The most sources. Time grows with the square of their number.
pub(crate) const MAX_SOURCES: usize = 128;
/// The fewest samples for each sensor from which a covariance is worth forming.
const LEAST_SAMPLES: usize = 5;

named! {
    /// What tells the sources apart.
    #[derive(Default)]
    pub enum Statistic as "statistic" {
        /// Tries the others, and keeps the one under which the data is likeliest.
        #[default]
        Auto = "auto",
        /// Covariances at several lags, for sources of different spectra.
        Lags = "lags",
        /// Covariances of blocks of time, for sources whose powers change differently.
        Blocks = "blocks",
        /// Fourth-order cumulants, for sources of which at most one is Gaussian.
        Cumulants = "cumulants",
    }
}

/// The settings of a separation.
///
/// ```
/// use polyad::ndarray::Array2;
///
/// let mut x = Array2::from_shape_fn((2000, 3), |(t, sensor)| {
///     let (slow, fast) = ((0.05 * t as f64).sin(), (0.9 * t as f64).sin());
///     [3.0 * slow + fast, 6.0 * slow - fast, 3.0 * slow][sensor]
/// });
/// x[[700, 1]] = 1e6;
/// let found = polyad_signal::unmix::Unmixer::new(2).unmix::<f64>(&x)?;
/// assert!((found.mixing[[1, 0]] / found.mixing[[0, 0]] - 2.0).abs() < 0.01 && found.gated[700]);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unmixer {
    /// The number of sources, at most that of the sensors.
    pub sources: usize,
    /// What tells them apart.
    pub statistic: Statistic,
    /// Whether to set aside and repair the samples that an impulse has hit.
    pub gate: bool,
}

/// Separated sources, strongest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Unmixed<T> {
    /// Sensors × sources. A column's largest entry is real and positive.
    pub mixing: Array2<T>,
    /// Samples × sources, of unit variance, with gaps and impulses repaired.
    pub sources: Array2<T>,
    /// Of each sensor.
    pub mean: Array1<T>,
    /// For each sample, whether an impulse had hit it.
    pub gated: Array1<bool>,
    /// The statistic that was used.
    pub statistic: Statistic,
}

/// The principal subspace, scaled so that the signal in it is white.
struct Whitening<T> {
    /// Sources × sensors, and its right inverse.
    forward: Matrix<T>,
    backward: Matrix<T>,
    /// The power of the noise at a sensor, as far as spare sensors show it.
    noise: f64,
}

impl Unmixer {
    /// The defaults.
    pub fn new(sources: usize) -> Self {
        Self { sources, statistic: Statistic::Auto, gate: true }
    }

    /// Separates samples × sensors. NaN marks a missing value. `T` is `c64` for complex data and
    /// `f64` otherwise.
    pub fn unmix<'a, T: Field>(&self, signals: impl Into<Block<'a>>) -> Result<Unmixed<T>> {
        let signals = signals.into();
        let [samples, sensors] = self.check(signals.shape())?;
        let (values, unit) = read::<T>(&signals, None)?;
        let raw = Matrix::from_vec(samples, sensors, values);
        let whole = |row: &[T]| row.iter().all(|v| v.finite()) && row.iter().any(|&v| v != T::ZERO);
        let usable: Vec<bool> = (0..samples).map(|t| whole(raw.row(t))).collect();
        let count = |rows: &[bool]| rows.iter().filter(|&&row| row).count();
        require!(
            count(&usable) >= LEAST_SAMPLES * sensors,
            "only {} samples are complete and not zero, but {sensors} sensors need {}; give more, or \
             drop the sensors with gaps",
            count(&usable),
            LEAST_SAMPLES * sensors
        );

        let mut mean = centres(&raw, &usable, |parts| quantile(parts, 0.5));
        let kept = if self.gate {
            gate::clean_rows(&centred(&raw, &mean), &usable, self.sources)
        } else {
            usable.clone()
        };
        mean = centres(&raw, &kept, |parts| parts.iter().sum::<f64>() / parts.len().max(1) as f64);
        let mut x = centred(&raw, &mean);
        let gains = if self.gate {
            gate::limiter(&x, &kept, 0.99, 3.0)
        } else {
            kept.iter().map(|&k| k.into()).collect()
        };
        let mut limited = x.clone();
        limited.scale_rows(&gains);
        let covariance = gate::covariance(&limited, &kept);
        cancel::point();
        let whitening = self.whiten(&covariance)?;
        let z = limited.product(Op::Plain, &whitening.forward, Op::Transpose);
        let mut noise = whitening.forward.product(Op::Plain, &whitening.forward, Op::Adjoint);
        noise.scale(whitening.noise);
        let (statistic, rotation) = separate::separate(self.statistic, &z, &kept, &noise)?;

        let gated: Vec<bool> =
            usable.iter().zip(&kept).map(|(&usable, &kept)| usable && !kept).collect();
        let precision = gate::precision(covariance);
        for t in (0..samples).filter(|&t| !kept[t]) {
            cancel::point();
            let missing =
                (0..sensors).filter(|&sensor| !raw[(t, sensor)].finite()).collect::<Vec<_>>();
            let hit = gated[t] || (self.gate && !missing.is_empty());
            gate::repair(x.row_mut(t), missing, hit, &precision);
        }
        let mixing = whitening.backward.times(&T::inverse(&rotation));
        let mut sources = x.product(Op::Plain, &rotation.times(&whitening.forward), Op::Transpose);
        let root = (samples as f64).sqrt();
        sources.scale(1.0 / root);
        let Model { weights, factors } = Model::canonical(vec![sources, mixing], unit);
        Ok(Unmixed {
            mixing: &factors[1] * &weights.mapv(T::real),
            sources: factors[0].mapv(|value| value.scale(root)),
            mean: mean.iter().map(|value| value.scale(unit)).collect(),
            gated: gated.into(),
            statistic,
        })
    }

    fn check(&self, shape: &[usize]) -> Result<[usize; 2]> {
        require!(
            shape.len() == 2,
            "the signals have shape {shape:?}; they must be samples × sensors"
        );
        let (samples, sensors, sources) = (shape[0], shape[1], self.sources);
        require!(
            samples > sensors,
            "the signals have shape {shape:?}, but samples × sensors is needed; transpose them"
        );
        require!(sensors <= MAX_SENSORS, "there are {sensors} sensors; the limit is {MAX_SENSORS}");
        require!(
            (1..=sensors.min(MAX_SOURCES)).contains(&sources),
            "sources is {sources}; it must be from 1 to the number of sensors, {sensors}, and at most {MAX_SOURCES}"
        );
        Ok([samples, sensors])
    }

    fn whiten<T: Field>(&self, covariance: &Matrix<T>) -> Result<Whitening<T>> {
        /// A principal axis keeps at least this share of its power when that of the noise is taken off.
        const LEAST_SIGNAL: f64 = 0.1;
        let (powers, axes) = T::hermitian_eigen(covariance).unwrap_or_default();
        let rank = powers.iter().filter(|&&power| power > 0.01 * NEGLIGIBLE * powers[0]).count();
        require!(
            rank >= self.sources,
            "the signals span only {rank} dimensions, so they hold no {} sources; ask for fewer",
            self.sources
        );
        let (strong, weak) = powers.split_at(self.sources);
        let noise = (weak.iter().sum::<f64>() / weak.len().max(1) as f64).max(0.0);
        let sizes: Vec<f64> =
            strong.iter().map(|power| (power - noise).max(LEAST_SIGNAL * power).sqrt()).collect();
        let mut backward = axes.first_columns(self.sources);
        let mut forward = backward.transpose().map(T::conj);
        forward.scale_rows(&sizes.iter().map(|size| size.recip()).collect::<Vec<_>>());
        backward.scale_columns(&sizes.into_iter().map(T::real).collect::<Vec<_>>());
        Ok(Whitening { forward, backward, noise })
    }
}

/// For each sensor, the `centre` of each real part over these rows.
fn centres<T: Field>(x: &Matrix<T>, rows: &[bool], centre: impl Fn(Vec<f64>) -> f64) -> Vec<T> {
    let of_part = |sensor: usize, part: fn(T) -> f64| {
        cancel::point();
        centre(
            x.column(sensor)
                .zip(rows)
                .filter(|(_, row)| **row)
                .map(|(value, _)| part(value))
                .collect(),
        )
    };
    let imaginary = |sensor| if T::COMPLEX { of_part(sensor, T::im) } else { 0.0 };
    (0..x.columns()).map(|sensor| T::new(of_part(sensor, T::re), imaginary(sensor))).collect()
}

/// The samples less their `mean`, with zeros for missing values.
fn centred<T: Field>(x: &Matrix<T>, mean: &[T]) -> Matrix<T> {
    Matrix::from_fn(x.rows(), x.columns(), |t, sensor| {
        if x[(t, sensor)].finite() { x[(t, sensor)] - mean[sensor] } else { T::ZERO }
    })
}
