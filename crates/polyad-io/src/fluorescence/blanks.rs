//! Blanks: which belongs to each sample, their subtraction, and Raman units. The units are those of
//! Lawaetz and Stedmon (2009).

use std::path::Path;

use polyad::{Error, Result, require, text};

use super::batches::of_each;
use super::stack::{Names, Stack, mask_saturated};
use super::{Batch, Cleaning};
use crate::formats::aqualog::Role;
use crate::formats::folder;
use crate::interpolate::{Place, describe, places, resample};
use crate::{Dataset, ReadOptions};

/// The Raman unit is the area of water's peak at this excitation, over this emission, in nm.
const RAMAN_EXCITATION: f64 = 350.0;
const RAMAN_EMISSION: [f64; 2] = [371.0, 428.0];

/// Reads a blank, or a folder of them. Of an Aqualog run it takes the blanks alone.
///
/// ```
/// let folder = tempfile::tempdir()?;
/// for name in ["lakeSEM.dat", "lakeBEM.dat"] {
///     std::fs::write(folder.path().join(name), ",250,255\n300,1,2\n302,3,4\n")?;
/// }
/// let blanks = polyad_io::fluorescence::read_blanks(folder.path(), &Default::default())?;
/// assert_eq!(blanks.modes[0].labels, Some(vec!["lakeBEM".into()]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read_blanks(path: &Path, options: &ReadOptions) -> crate::Result<Dataset> {
    if path.is_dir() {
        folder::read(path, &[Role::Blank], options)
    } else {
        crate::read(path, options)
    }
}

/// The blanks, and which one each sample has.
pub(super) struct Blanks {
    stack: Stack,
    assigned: Vec<usize>,
}

impl Blanks {
    /// Takes any blank out of `samples`, and corrects the blanks' spectra.
    pub fn new(cleaning: &Cleaning, samples: &mut Stack) -> Result<Self> {
        let mut stack = match cleaning.blank.clone() {
            Some(mut blank) => {
                cleaning.saturation.map(|level| mask_saturated(&mut blank, level)).transpose()?;
                Stack::of_blanks(blank, samples)?
            }
            None => {
                let names = samples.names();
                let known = Names::new(names.iter().map(String::as_str));
                let mut blanks: Vec<usize> = cleaning
                    .batches
                    .iter()
                    .filter_map(|own| known.find(own.blank.as_ref()?))
                    .collect();
                blanks.sort_unstable();
                blanks.dedup();
                require!(
                    !blanks.is_empty() && samples.has_labels(),
                    "no blank that the batches name is among the samples; give the blanks with --blank (blank= in Python)"
                );
                samples.select(0, &blanks)
            }
        };
        take_out(&stack, samples)?;
        for (side, correction) in cleaning.corrections() {
            correction.apply_where_known(side, &mut stack);
        }
        let assigned = assign(&cleaning.batches, &stack, samples)?;
        Ok(Self { stack, assigned })
    }

    pub fn subtract(&self, samples: &mut Stack, align: bool) -> Result<()> {
        let (own, wanted) = (self.stack.axes(), samples.axes());
        let [rows, columns] = [0, 1].map(|side| places(own[side], wanted[side]));
        let grids = format!(
            "the blank has emission {} and excitation {}, and the samples {} and {}",
            describe(own[0]),
            describe(own[1]),
            describe(wanted[0]),
            describe(wanted[1])
        );
        let all = || rows.iter().chain(&columns);
        require!(all().all(Option::is_some), "{grids}; crop the samples to the blank's range");
        require!(
            align || all().flatten().all(|place| place.is_exact()),
            "{grids}; --align (align=True in Python) interpolates the blank"
        );
        for (sample, &blank) in samples.samples_mut().zip(&self.assigned) {
            let blank = resample(self.stack.sample(blank), own[1].len(), &rows, &columns);
            sample.iter_mut().zip(blank).for_each(|(value, blank)| *value -= blank);
        }
        samples.notes.push("subtracted the blank of each sample".into());
        Ok(())
    }

    /// The area of a blank's Raman peak by the trapezoid rule, or NaN if it does not cover the peak.
    fn raman_area(&self, blank: usize) -> f64 {
        let ([emission, excitation], [low, high]) = (self.stack.axes(), RAMAN_EMISSION);
        let inner = emission.iter().copied().filter(|&at| low < at && at < high);
        let points: Vec<f64> = [low].into_iter().chain(inner).chain([high]).collect();
        let column = [Place::on(excitation, RAMAN_EXCITATION)];
        let heights = resample(
            self.stack.sample(blank),
            excitation.len(),
            &places(emission, &points),
            &column,
        );
        points
            .windows(2)
            .zip(heights.windows(2))
            .map(|(x, y)| (x[1] - x[0]) * (y[0] + y[1]) / 2.0)
            .sum()
    }

    pub fn to_raman_units(&self, samples: &mut Stack) -> Result<()> {
        let (names, mut areas) = (self.stack.names(), std::collections::BTreeMap::new());
        for (sample, &blank) in samples.samples_mut().zip(&self.assigned) {
            let area = *areas.entry(blank).or_insert_with(|| self.raman_area(blank));
            require!(
                area.is_finite() && area > 0.0,
                "blank {} has no Raman peak: it needs positive values at excitation {RAMAN_EXCITATION} nm, from emission {} to {} nm",
                names[blank],
                RAMAN_EMISSION[0],
                RAMAN_EMISSION[1]
            );
            sample.iter_mut().for_each(|value| *value /= area);
        }
        let areas = text::list(areas.into_values().map(text::number));
        samples.notes.push(format!("converted to Raman units, with peak areas of {areas}"));
        Ok(())
    }
}

/// Removes the samples that are blanks, as they are when both lie in one folder.
fn take_out(blanks: &Stack, samples: &mut Stack) -> Result<()> {
    let (names, count) = (samples.names(), blanks.names().len());
    let same = |a: &[f64], b: &[f64]| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.to_bits() == b.to_bits())
    };
    let is_blank = |&sample: &usize| {
        (0..count).any(|blank| same(blanks.sample(blank), samples.sample(sample)))
    };
    let (found, kept): (Vec<usize>, Vec<usize>) = (0..names.len()).partition(is_blank);
    require!(!kept.is_empty(), "every sample is a blank, so nothing is left");
    if !found.is_empty() {
        *samples = samples.select(0, &kept);
        samples.notes.push(format!(
            "took the blanks out of the samples: {}",
            text::list(found.iter().map(|&at| &names[at]))
        ));
    }
    Ok(())
}

/// The blank of each sample: the one that `batches` names, or the only one, or its namesake.
fn assign(batches: &[Batch], blanks: &Stack, samples: &Stack) -> Result<Vec<usize>> {
    let (names, blank_names) = (samples.names(), blanks.names());
    let stated = of_each(batches, &names, "blanks", |own| own.blank.as_deref())?;
    let is_stated = batches.iter().any(|own| own.blank.is_some());
    let known = Names::new(blank_names.iter().map(String::as_str));
    if blank_names.len() == 1 && (!is_stated || !blanks.has_labels()) {
        let mut named = stated.iter().flatten();
        let first = named.next();
        require!(
            named.all(|blank| Some(blank) == first),
            "the batches name several blanks, but only one is given"
        );
        return Ok(vec![0; names.len()]);
    }
    let find = |(sample, blank): (&String, Option<&str>)| match blank {
        None => Ok(known.find(sample).filter(|_| !is_stated)),
        Some(name) => known.find(name).map(Some).ok_or_else(|| {
            Error::Input(format!(
                "there is no blank named {name:?}; the blanks are: {}",
                text::list(&blank_names)
            ))
        }),
    };
    let assigned = names.iter().zip(stated).map(find).collect::<Result<Vec<_>>>()?;
    let lacking =
        names.iter().zip(&assigned).filter(|(_, blank)| blank.is_none()).map(|(name, _)| name);
    assigned.iter().copied().collect::<Option<_>>().ok_or_else(|| {
        Error::Input(format!(
            "no blank is named for {}; list each sample and its blank in --batches (batches= in Python)",
            text::list(lacking)
        ))
    })
}
