//! What a fit says about its data: how much it explains, and which parts look wrong.

mod scans;

use std::collections::{BTreeMap, BTreeSet};

use polyad_kernel::{Field, Matrix};
use serde::Serialize;

pub use scans::Scan;

use crate::algebra::leverage_among;
use crate::algebra::{gram_product, grams};
use crate::noise::median;
use crate::source::{Description, Reading, Selection, Source};
use crate::{Fit, Model, Result, Warning, WarningKind, require, text};

/// A slab is outlying if its error is this many robust deviations above the median slab's, on a
/// logarithmic scale, and at least this many times that median.
const DEVIATIONS: f64 = 2.5;
const LEAST_RATIO: f64 = 1.8;
/// A slab with this leverage, and several times the mean, all but sets a component by itself.
const HIGH_LEVERAGE: f64 = 0.5;
/// A column with this share of its energy in one slab, of at least this many, is one wavelength.
const NARROW: f64 = 0.8;
const LEAST_LENGTH: usize = 10;
/// Two components diverge if their congruence is below this and neither is negligible.
const CANCELLING: f64 = -0.85;

/// The diagnostics of a fit.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnostics {
    /// The share of the observed entries' sum of squares that the model explains.
    pub explained: f64,
    /// For each mode and slab, its influence on the other modes, from 0 to 1.
    pub leverage: Vec<Vec<f64>>,
    /// For each mode, [`Fit::outlying_slabs`].
    pub outlying_slabs: Vec<Vec<usize>>,
    /// Scans whose gain differs from the rest of their sample's. Finding them needs the data.
    pub faulty_scans: Vec<Scan>,
    /// Scans of zeros where the model expects a signal. Finding them needs the data.
    pub padded_scans: Vec<Scan>,
    /// The fit's own warnings, and those that follow from the above.
    pub warnings: Vec<Warning>,
}

/// Gives some slabs of a mode as users know them, if they have names.
pub type Namer<'a> = &'a (dyn Fn(usize, &[usize]) -> Option<String> + 'a);

/// The diagonal of the projection on a factor's columns.
fn leverage<T: Field>(factor: &Matrix<T>) -> Vec<f64> {
    leverage_among(factor, factor).into_iter().map(|value| value.clamp(0.0, 1.0)).collect()
}

/// The components that are large and point against another large one.
pub(crate) fn diverging<T: Field>(model: &Model<T>) -> Vec<usize> {
    let congruence = gram_product(&grams(&model.matrices()), &[]);
    let largest = model.weights.iter().copied().fold(0.0, f64::max);
    let sizes: Vec<f64> = model.weights.iter().map(|weight| weight / largest).collect();
    let pairs = |f: usize| (0..sizes.len()).map(move |g| (f, g));
    let whole: f64 = (0..sizes.len())
        .flat_map(pairs)
        .map(|(f, g)| sizes[f] * sizes[g] * congruence[(f, g)].re())
        .sum();
    let cancels = |(f, g): (usize, usize)| {
        let (small, large) = (sizes[f].min(sizes[g]), sizes[f].max(sizes[g]));
        congruence[(f, g)].re() < CANCELLING && small > 0.4 * large && small * small > 1e-3 * whole
    };
    (0..sizes.len()).filter(|&f| pairs(f).any(cancels)).collect()
}

/// A warning if the outliers fall on the same places of many samples, along a ridge.
pub(crate) fn recurring_outliers<T: Field>(fit: &Fit<T>) -> Option<Warning> {
    let (outliers, shape) = (&fit.summary.outliers, fit.model.shape());
    let mut places = BTreeMap::<&[usize], usize>::new();
    outliers.iter().for_each(|outlier| *places.entry(&outlier.index[1..]).or_default() += 1);
    // By chance a place has the outliers' share of the samples.
    let chance =
        outliers.len() as f64 / shape[1..].iter().map(|&size| size as f64).product::<f64>();
    places.retain(|_, count| *count as f64 >= 2.5 + 4.0 * chance);
    let spread =
        |mode: usize| places.keys().map(|place| place[mode]).collect::<BTreeSet<_>>().len();
    let recurs = shape.len() == 3
        && 2 * places.values().sum::<usize>() > outliers.len()
        && spread(0).min(spread(1)) >= 4;
    let message = "outliers recur at the same places in many samples, as unmasked scatter does; mask it, or the rank and the spectra may be wrong";
    recurs.then(|| Warning { kind: WarningKind::Scatter, message: message.into() })
}

impl<T: Field> Fit<T> {
    /// The slabs of `mode`, such as samples, that the model fits much worse than the others, or
    /// that have a component nearly to themselves.
    pub fn outlying_slabs(&self, mode: usize) -> Result<Vec<usize>> {
        require!(
            mode < self.model.factors.len(),
            "mode is {mode}, but the model has modes 0 to {}",
            self.model.factors.len() - 1
        );
        if let Some(slabs) = self.overdispersed_slabs(mode) {
            return Ok(slabs);
        }
        let ([typical, limit], errors) =
            (self.residual_bounds(mode), &self.summary.slab_errors[mode]);
        let leverage = leverage(&self.model.factors[mode].view().into());
        let high = HIGH_LEVERAGE.max(self.leverage_limit(mode));
        let uneven = self.summary.noise.law == crate::noise::NoiseKind::Uneven;
        let outlying = |&slab: &usize| {
            errors[slab].is_some_and(|error| {
                error > limit || (uneven && leverage[slab] > high && error > typical)
            })
        };
        Ok((0..errors.len()).filter(outlying).collect())
    }

    /// The root mean square residual of a typical slab of `mode`, and the most of an ordinary one.
    pub fn residual_bounds(&self, mode: usize) -> [f64; 2] {
        let floor = (0.01 * self.summary.outlier_threshold).max(f64::MIN_POSITIVE);
        let errors = &self.summary.slab_errors[mode];
        let logs: Vec<f64> = errors.iter().flatten().map(|error| error.max(floor).ln()).collect();
        let centre = median(logs.clone());
        let deviation = 1.48 * median(logs.iter().map(|log| (log - centre).abs()).collect());
        // The error of a slab of few entries varies that much by chance.
        let chance = 3.5 * (errors.len() as f64 / self.summary.observed.max(1) as f64).sqrt();
        let limit = centre + (DEVIATIONS * deviation).max(LEAST_RATIO.ln()).max(chance);
        [centre, limit].map(f64::exp)
    }

    /// Three times the mean leverage of the slabs of `mode`.
    pub fn leverage_limit(&self, mode: usize) -> f64 {
        3.0 * self.model.rank() as f64 / self.model.factors[mode].nrows() as f64
    }

    /// Puts the slabs' `names` in the place of their numbers in the fit's own warnings.
    pub fn name_slabs(&mut self, names: Namer<'_>) {
        let summary = &mut self.summary;
        for (mode, errors) in summary.slab_errors.iter().enumerate() {
            let empty: Vec<_> = (0..errors.len()).filter(|&slab| errors[slab].is_none()).collect();
            let corrupt = summary.corrupt_slabs.iter().filter(|slab| slab.0 == mode);
            let corrupt: Vec<_> = corrupt.map(|slab| slab.1).collect();
            for (slabs, words, numbered) in [
                (&empty, "there is no data in ", text::empty_slabs(mode, &empty)),
                (&corrupt, "", text::slabs(mode, &corrupt)),
            ] {
                let Some(named) = names(mode, slabs) else { continue };
                for Warning { message, .. } in &mut summary.warnings {
                    if let Some(rest) = message.strip_prefix(&numbered) {
                        *message = format!("{words}{named}{rest}");
                    }
                }
            }
        }
    }

    /// Refuses data that is not of this model's shape and field.
    fn check_data(&self, data: &dyn Source<T>) -> Result<()> {
        let Description { shape, number_type, .. } = data.describe();
        require!(
            number_type.is_complex() == T::COMPLEX,
            "the data and the model must be both real or both complex"
        );
        require!(
            shape == self.model.shape(),
            "the data has shape {shape:?}, but the model has {:?}",
            self.model.shape()
        );
        Ok(())
    }

    /// The weighted residuals of about `count` entries of the fit's data.
    pub fn sample_residuals(&self, data: &dyn Source<T>, count: u64) -> Result<Vec<T>> {
        self.check_data(data)?;
        let (factors, step) =
            (self.model.scaled_factors(), self.summary.observed.div_ceil(count).max(1));
        let sample = data.sample(&Reading::default(), &Selection::OneIn(step))?;
        let entries =
            sample.iter(factors.len()).zip(crate::algebra::evaluate(&factors, &sample.indices));
        Ok(entries
            .map(|((_, value, weight), fitted)| (value - fitted).scale(weight.sqrt()))
            .collect())
    }

    /// The diagnostics. With the `data` they include single scans.
    ///
    /// ```
    /// let x = polyad::ndarray::Array3::from_shape_fn((4, 5, 6), |(i, j, k)| ((1 + i) * (2 + j) * (3 + k)) as f64);
    /// let found = polyad::fit(&x, 1)?.diagnose(None)?;
    /// assert!(found.explained > 0.999 && (found.leverage[0][3] - 16.0 / 30.0).abs() < 1e-9);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn diagnose(&self, data: Option<&dyn Source<T>>) -> Result<Diagnostics> {
        self.diagnose_named(data, &|_, _| None)
    }

    /// The diagnostics, with the slabs' `names` in the warnings.
    pub fn diagnose_named(
        &self,
        data: Option<&dyn Source<T>>,
        names: Namer<'_>,
    ) -> Result<Diagnostics> {
        type Run<T> = fn(&Fit<T>, Option<&dyn Source<T>>, Namer<'_>) -> Result<Diagnostics>;
        polyad_kernel::compiled!(Fit::diagnostics as Run<T>)(self, data, names)
    }

    fn diagnostics(&self, data: Option<&dyn Source<T>>, names: Namer<'_>) -> Result<Diagnostics> {
        let factors = self.model.matrices();
        let outlying_slabs =
            (0..factors.len()).map(|mode| self.outlying_slabs(mode)).collect::<Result<Vec<_>>>()?;
        let mut warnings = self.summary.warnings.clone();
        let mut warn = |kind, message| warnings.push(Warning { kind, message });
        if !outlying_slabs[0].is_empty() {
            let slabs = &outlying_slabs[0];
            let message = match names(0, slabs) {
                Some(named) => format!("unlike the others, and worth a check: {named}"),
                None => format!(
                    "samples {} (from 0) are unlike the others; check them",
                    text::list(slabs)
                ),
            };
            warn(WarningKind::OutlyingSlabs, message);
        }
        // Lists hold no spectra, and so no scans.
        let is_full = self.summary.sparse.is_none();
        let data = data.filter(|_| is_full);
        for (mode, factor) in factors
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, factor)| is_full && factor.rows() >= LEAST_LENGTH)
        {
            for (f, slab) in (0..factor.columns()).filter_map(|f| {
                Some((f, factor.column(f).position(|value| value.abs2() > NARROW)?))
            }) {
                let place = names(mode, &[slab])
                    .unwrap_or_else(|| format!("slab {slab} of mode {mode} (from 0)"));
                let message = format!(
                    "component {f} lies almost wholly in {place}; one wavelength is more often a faulty scan than a compound"
                );
                warn(WarningKind::NarrowComponent, message);
            }
        }
        let scans::Found { faulty, padded, skipped } =
            data.map(|data| scans::find(self, data)).transpose()?.unwrap_or_default();
        let scan = |scan: &Scan| {
            let places =
                scan.index.iter().enumerate().filter_map(|(mode, at)| Some((mode, (*at)?)));
            let named: Vec<_> =
                places.map(|(mode, at)| names(mode, &[at]).ok_or((mode, at))).collect();
            if named.iter().all(std::result::Result::is_err) {
                return scan.to_string();
            }
            let words = named
                .into_iter()
                .map(|name| name.unwrap_or_else(|(mode, at)| format!("slab {at} of mode {mode}")));
            format!("[{}]", text::list(words))
        };
        if !faulty.is_empty() {
            warn(
                WarningKind::FaultyScans,
                format!(
                    "scans {} read too high or too low beside the rest of their sample; set them to missing",
                    text::list(faulty.iter().map(scan))
                ),
            );
        }
        if !padded.is_empty() {
            warn(
                WarningKind::PaddedScans,
                format!(
                    "scans {} are all zeros, like padding; set them to missing",
                    text::list(padded.iter().map(scan))
                ),
            );
        }
        if skipped {
            warn(
                WarningKind::FaultyScans,
                "the data is too large for single scans to be checked".into(),
            );
        }
        warnings.extend(recurring_outliers(self).filter(|_| is_full));
        Ok(Diagnostics {
            explained: 1.0 - self.summary.relative_error.powi(2),
            leverage: factors.iter().map(leverage).collect(),
            outlying_slabs,
            faulty_scans: faulty,
            padded_scans: padded,
            warnings,
        })
    }
}
