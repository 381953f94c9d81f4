//! Prepares excitation-emission matrices for a fit, and exports the spectra of their model.
//! `docs/fluorescence.md` gives the formula of each step.
//!
//! ```
//! use polyad_io::fluorescence::Cleaning;
//! use polyad_io::{Dataset, Values};
//!
//! let mut data = Dataset::from(Values::from_slice(&[900.0, 1.0, 2.0, 3.0], &[2, 2]));
//! data.modes[0].axis = Some(vec![305.0, 400.0]);
//! data.modes[1].axis = Some(vec![300.0, 280.0]);
//! let cleaning = Cleaning { rayleigh: vec![10.0], ..Default::default() };
//! let values = cleaning.apply(data)?.values.block().to_vec::<f64>();
//! assert!(values[1].is_nan() && values[0] == 1.0);
//! # Ok::<(), polyad::Error>(())
//! ```

mod absorbance;
mod blanks;
mod normalize;
mod openfluor;
mod stack;

use polyad::{Result, require, text};
use serde::Deserialize;

pub use absorbance::Absorbance;
pub use blanks::read_batches;
use stack::Stack;

use crate::Dataset;

/// The Raman shift of water's O-H stretch: 3400 per cm, in waves per nm.
const WATER_SHIFT: f64 = 3400e-7;

/// What to do to fluorescence data. By default, nothing. Wavelengths are in nm.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cleaning {
    /// Mask the values from this one up, at which the detector is saturated.
    pub saturation: Option<f64>,
    /// Keep the emission wavelengths from the first to the second.
    pub emission: Option<[f64; 2]>,
    /// Keep the excitation wavelengths from the first to the second.
    pub excitation: Option<[f64; 2]>,
    /// One blank to subtract, or several with their names as labels.
    #[serde(skip)]
    pub blank: Option<Dataset>,
    /// The name of each sample, with that of its blank. Without `blank`, the blanks are among the
    /// samples.
    pub batches: Vec<(String, String)>,
    /// Interpolate blanks that were measured on another grid.
    pub align: bool,
    /// Scans for the correction of the inner-filter effect.
    #[serde(skip)]
    pub absorbance: Option<Absorbance>,
    /// The path length of the absorbance scans in cm, if it is not 1.
    pub path_length: Option<f64>,
    /// Divide each sample by the area of its blank's Raman peak.
    pub raman_units: bool,
    /// Mask this far on each side of the Rayleigh scatter: one width for both orders, or one each.
    pub rayleigh: Vec<f64>,
    /// Likewise for water's Raman scatter.
    pub raman: Vec<f64>,
    /// Mask the emission below the first order of Rayleigh scatter and above the second.
    pub mask_outside: bool,
    /// Scale each sample to a root mean square of 1, and set [`Dataset::sample_scales`].
    pub normalize: bool,
}

impl Cleaning {
    /// Checks the settings, which needs no data.
    ///
    /// ```
    /// let cleaning = polyad_io::fluorescence::Cleaning { raman_units: true, ..Default::default() };
    /// assert!(cleaning.check().unwrap_err().to_string().contains("blank"));
    /// ```
    pub fn check(&self) -> Result<()> {
        for (name, widths) in [("rayleigh", &self.rayleigh), ("raman", &self.raman)] {
            require!(
                widths.len() <= 2 && widths.iter().all(|width| width.is_finite() && *width >= 0.0),
                "{name} takes one width in nm for both orders, or one for each, and none negative"
            );
        }
        for (name, range) in [("emission", self.emission), ("excitation", self.excitation)] {
            require!(
                range.is_none_or(|[low, high]| low <= high),
                "{name} takes the lowest wavelength to keep, and then the highest"
            );
        }
        require!(self.saturation.is_none_or(f64::is_finite), "saturation must be a finite number");
        require!(
            self.path_length.is_none_or(|length| length.is_finite()
                && length > 0.0
                && self.absorbance.is_some()),
            "the path length must be positive, and needs absorbance scans"
        );
        require!(
            !self.raman_units || self.has_blanks(),
            "Raman units need a blank, whose Raman peak is the unit"
        );
        Ok(())
    }

    fn has_blanks(&self) -> bool {
        self.blank.is_some() || !self.batches.is_empty()
    }

    fn masks_scatter(&self) -> bool {
        self.mask_outside || !self.rayleigh.is_empty() || !self.raman.is_empty()
    }

    /// Applies the steps in the order of the fields, and adds a note for each. Data that no step
    /// touches is returned as it is.
    pub fn apply(&self, mut data: Dataset) -> Result<Dataset> {
        self.check()?;
        data.check()?;
        let crops = self.emission.is_some() || self.excitation.is_some();
        let corrects = self.has_blanks() || self.absorbance.is_some();
        require!(
            data.sample_scales.is_none() || !(corrects || self.saturation.is_some()),
            "the samples are already normalised; blanks, absorbance and saturation need the measured values"
        );
        if let Some(level) = self.saturation {
            let masked = stack::mask_saturated(&mut data, level)?;
            data.notes.push(format!("masked {masked} saturated values"));
        }
        if crops || corrects || self.masks_scatter() {
            let mut stack = Stack::new(data, "the data")?;
            let blanks =
                self.has_blanks().then(|| blanks::Blanks::new(self, &mut stack)).transpose()?;
            stack.crop([self.emission, self.excitation])?;
            if let Some(blanks) = &blanks {
                blanks.subtract(&mut stack, self.align)?;
            }
            if let Some(absorbance) = &self.absorbance {
                absorbance.correct(&mut stack, self.path_length.unwrap_or(1.0))?;
            }
            if let Some(blanks) = blanks.filter(|_| self.raman_units) {
                blanks.to_raman_units(&mut stack)?;
            }
            if self.masks_scatter() {
                self.mask_scatter(&mut stack)?;
            }
            data = stack.into_dataset();
        }
        if self.normalize {
            normalize::normalize(&mut data)?;
        }
        Ok(data)
    }

    fn is_scatter(&self, emission: f64, excitation: f64) -> bool {
        let near = |line: f64, widths: &[f64]| {
            let orders = [(1.0, widths.first()), (2.0, widths.last())];
            orders.into_iter().any(|(order, width)| {
                width.is_some_and(|&width| width > 0.0 && (emission - order * line).abs() <= width)
            })
        };
        near(excitation, &self.rayleigh)
            || near(1.0 / (1.0 / excitation - WATER_SHIFT), &self.raman)
            || (self.mask_outside && (emission <= excitation || emission >= 2.0 * excitation))
    }

    fn mask_scatter(&self, stack: &mut Stack) -> Result<()> {
        let mask = stack.on_grid(|emission, excitation| self.is_scatter(emission, excitation));
        let masked = mask.iter().filter(|&&masked| masked).count();
        require!(masked < mask.len(), "the scatter masks cover all the data; make them narrower");
        for sample in stack.samples_mut() {
            sample
                .iter_mut()
                .zip(&mask)
                .filter(|(_, masked)| **masked)
                .for_each(|(value, _)| *value = f64::NAN);
        }
        let share = text::number(100.0 * masked as f64 / mask.len() as f64);
        stack.notes.push(format!("masked {share}% of each sample as scatter"));
        Ok(())
    }
}
