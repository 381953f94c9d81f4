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
mod batches;
mod blanks;
mod components;
mod correction;
mod indices;
mod normalize;
mod openfluor;
mod orientation;
mod scatter;
mod stack;

use polyad::{Result, require};
use serde::Deserialize;

pub use absorbance::Absorbance;
pub use batches::{Batch, read_batches};
pub use blanks::read_blanks;
pub use correction::Correction;
pub use indices::indices;
use stack::Stack;

use crate::formats::table::{EMISSION, EXCITATION};
use crate::{Dataset, Direction};

pub(crate) const NAMES: [&str; 2] = [EMISSION, EXCITATION];

/// The data with its modes of emission and excitation named, and the numbers of those two.
pub(crate) fn oriented(mut data: Dataset) -> Result<(Dataset, [usize; 2])> {
    let stack = Stack::new(data.clone(), None)?;
    let (modes, named) = (stack.spectral_modes(), stack.into_dataset());
    data.modes.iter_mut().zip(named.modes).for_each(|(mode, named)| mode.name = named.name);
    Ok((Dataset { notes: named.notes, ..data }, modes))
}

/// What to do to fluorescence data. By default, nothing. Wavelengths are in nm.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cleaning {
    /// Whether emission is the first of the two modes of wavelengths, or the second. By default
    /// their names tell, or else the signal does.
    pub emission_in: Option<Direction>,
    /// Mask the values from this one up, at which the detector is saturated.
    pub saturation: Option<f64>,
    /// Keep the emission wavelengths from the first to the second.
    pub emission: Option<[f64; 2]>,
    /// Keep the excitation wavelengths from the first to the second.
    pub excitation: Option<[f64; 2]>,
    /// Multiply samples and blanks by these factors along emission.
    pub emission_correction: Option<Correction>,
    /// Likewise along excitation.
    pub excitation_correction: Option<Correction>,
    /// One blank to subtract, or several with their names as labels.
    #[serde(skip)]
    pub blank: Option<Dataset>,
    /// What a log says of each sample. Without `blank`, the blanks that it names are among the
    /// samples.
    pub batches: Vec<Batch>,
    /// Interpolate blanks that were measured on another grid.
    pub align: bool,
    /// Scans for the correction of the inner-filter effect.
    #[serde(skip)]
    pub absorbance: Option<Absorbance>,
    /// The path length of the absorbance scans in cm, if it is not 1.
    pub path_length: Option<f64>,
    /// Divide each sample by the area of its blank's Raman peak.
    pub raman_units: bool,
    /// Multiply by this the samples whose dilution the batches do not state.
    pub dilution: Option<f64>,
    /// Mask this far on each side of the Rayleigh scatter: one width for both orders, or one each.
    pub rayleigh: Vec<f64>,
    /// Likewise for water's Raman scatter.
    pub raman: Vec<f64>,
    /// Mask the emission below the first order of Rayleigh scatter and above the second.
    pub mask_outside: bool,
    /// Fill the masked bands of scatter from the emission on both sides of them.
    pub interpolate: bool,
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
        require!(
            self.batches
                .iter()
                .filter_map(|own| own.path_length)
                .all(|own| own.is_finite() && own > 0.0),
            "the path lengths of the batches must be positive"
        );
        require!(
            self.dilutions().all(|factor| factor.is_finite() && factor >= 1.0),
            "a dilution is 1 or more: write 10 for one part in ten"
        );
        require!(
            !self.interpolate || !self.rayleigh.is_empty() || !self.raman.is_empty(),
            "interpolation needs the width of the rayleigh or the raman scatter"
        );
        self.corrections().try_for_each(|(_, correction)| correction.check())?;
        Ok(())
    }

    /// Whether it leaves all data as it is.
    pub fn is_idle(&self) -> bool {
        !self.needs_stack() && self.saturation.is_none() && !self.normalize
    }

    fn corrects(&self) -> bool {
        self.has_blanks()
            || self.absorbance.is_some()
            || self.dilutions().next().is_some()
            || self.corrections().next().is_some()
    }

    fn needs_stack(&self) -> bool {
        let crops = self.emission.is_some() || self.excitation.is_some();
        crops || self.corrects() || self.masks_scatter() || self.emission_in.is_some()
    }

    fn has_blanks(&self) -> bool {
        self.blank.is_some() || self.batches.iter().any(|own| own.blank.is_some())
    }

    fn dilutions(&self) -> impl Iterator<Item = f64> {
        self.batches.iter().filter_map(|own| own.dilution).chain(self.dilution)
    }

    /// Each correction, after 0 for emission or 1 for excitation.
    fn corrections(&self) -> impl Iterator<Item = (usize, &Correction)> {
        let both = [&self.emission_correction, &self.excitation_correction].into_iter().enumerate();
        both.filter_map(|(side, correction)| Some((side, correction.as_ref()?)))
    }

    fn masks_scatter(&self) -> bool {
        self.mask_outside || !self.rayleigh.is_empty() || !self.raman.is_empty()
    }

    /// Applies the steps in the order of the fields, and adds a note for each. Data that no step
    /// touches is returned as it is.
    pub fn apply(&self, mut data: Dataset) -> Result<Dataset> {
        self.check()?;
        data.check()?;
        let dilutes = self.dilutions().next().is_some();
        require!(
            data.sample_scales.is_none() || !(self.corrects() || self.saturation.is_some()),
            "the samples are already normalised; corrections and saturation need the measured values"
        );
        if let Some(level) = self.saturation {
            let masked = stack::mask_saturated(&mut data, level)?;
            data.notes.push(format!("masked {masked} saturated values"));
        }
        if self.needs_stack() {
            let mut stack = Stack::new(data, self.emission_in)?;
            let blanks =
                self.has_blanks().then(|| blanks::Blanks::new(self, &mut stack)).transpose()?;
            stack.crop([self.emission, self.excitation])?;
            self.corrections().try_for_each(|(side, own)| own.apply(side, &mut stack))?;
            if let Some(blanks) = &blanks {
                blanks.subtract(&mut stack, self.align)?;
            }
            if let Some(absorbance) = &self.absorbance {
                absorbance.correct(&mut stack, &self.batches, self.path_length.unwrap_or(1.0))?;
            }
            if let Some(blanks) = blanks.filter(|_| self.raman_units) {
                blanks.to_raman_units(&mut stack)?;
            }
            if dilutes {
                batches::undo_dilution(&self.batches, self.dilution, &mut stack)?;
            }
            if self.masks_scatter() {
                self.remove_scatter(&mut stack)?;
            }
            data = stack.into_dataset();
        }
        if self.normalize {
            normalize::normalize(&mut data)?;
        }
        Ok(data)
    }
}
