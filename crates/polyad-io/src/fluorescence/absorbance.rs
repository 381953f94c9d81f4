//! The inner-filter correction `F · 10^((A(excitation) + A(emission)) / 2)`, where `A` is the
//! absorbance over 1 cm. It holds for a 1 cm cell that is viewed at a right angle. See Kothawala et
//! al. (2013).

use std::path::Path;

use polyad::{Error, Result, require, text};

use super::Batch;
use super::batches::of_each;
use super::stack::{Names, Stack, reals};
use crate::error::fault;
use crate::formats::aqualog::Role;
use crate::formats::folder::Listing;
use crate::formats::stack::labels;
use crate::formats::table::{self, Scan};
use crate::interpolate::{Place, describe, places};
use crate::values::Bytes;
use crate::{Dataset, ReadOptions};

/// Past this sum of the two absorbances the formula is no longer accurate, and samples are diluted.
const RELIABLE: f64 = 1.5;
/// Photometers read no absorbance as high as this, so such a scan is in other units.
const IMPOSSIBLE: f64 = 10.0;

/// An absorbance scan for each sample.
#[derive(Clone, Debug)]
pub struct Absorbance {
    scans: Vec<Scan>,
    /// Whether the scans are found by name, rather than by their order.
    named: bool,
}

impl Absorbance {
    /// Reads a table with a named column or row for each sample, or a folder with a file for each.
    /// Of an Aqualog run it takes the absorbance alone.
    ///
    /// ```
    /// use polyad_io::fluorescence::Absorbance;
    ///
    /// let folder = tempfile::tempdir()?;
    /// std::fs::write(folder.path().join("lake.csv"), "240,0.31\n600,0.01\n")?;
    /// Absorbance::read(folder.path(), &Default::default())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read(path: &Path, options: &ReadOptions) -> crate::Result<Self> {
        let parse = |path: &Path| {
            table::scans(&Bytes::of_file(path)?, options).map_err(|fault| fault.in_file(path))
        };
        if !path.is_dir() {
            return Ok(Self { scans: parse(path)?, named: true });
        }
        let mut listing = Listing::of(path)?;
        listing.keep(&[Role::Absorbance]);
        let places = listing.tables.iter().map(|member| &member.place[..]);
        let names = labels(places).map_err(|fault| fault.in_file(path))?;
        let mut scans = Vec::new();
        for (member, name) in listing.tables.iter().zip(names) {
            let mut own = parse(&member.path)?;
            if let [only] = &mut own[..] {
                only.name = name;
            }
            scans.append(&mut own);
        }
        if scans.is_empty() {
            return Err(fault!("the folder holds no absorbance scan").in_file(path));
        }
        Ok(Self { scans, named: true })
    }

    /// Takes a matrix of samples × wavelengths. Without labels, its rows follow the samples' order.
    ///
    /// ```
    /// use polyad_io::{Dataset, Values, fluorescence::Absorbance};
    ///
    /// let mut scans = Dataset::from(Values::from_slice(&[0.31, 0.01], &[1, 2]));
    /// scans.modes[1].axis = Some(vec![240.0, 600.0]);
    /// Absorbance::from_dataset(scans)?;
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn from_dataset(mut data: Dataset) -> Result<Self> {
        data.check()?;
        if matches!(&data.modes[..], [rows, columns] if rows.axis.is_some() && columns.axis.is_none())
        {
            data.modes.reverse();
            data.values = data.values.transposed();
        }
        require!(
            data.modes.len() == 2 && data.modes[1].axis.is_some(),
            "the absorbance must be a matrix of samples × wavelengths, with the wavelengths as its axis"
        );
        data.sort([1]);
        let wavelengths = data.modes[1].axis.clone().unwrap_or_default();
        let scan = |(sample, values): (usize, &[f64])| Scan {
            name: data.modes[0].slab_name(sample),
            wavelengths: wavelengths.clone(),
            values: values.to_vec(),
        };
        let scans = reals(&data)?.chunks(wavelengths.len()).enumerate().map(scan).collect();
        Ok(Self { scans, named: data.modes[0].labels.is_some() })
    }

    /// The scan of each sample.
    fn assign(&self, samples: &Stack, batches: &[Batch]) -> Result<Vec<&Scan>> {
        let names = samples.names();
        let stated = of_each(batches, &names, "absorbance scans", |own| own.absorbance.clone())?;
        let names: Vec<String> =
            stated.into_iter().zip(names).map(|(stated, own)| stated.unwrap_or(own)).collect();
        if self.scans.len() == names.len()
            && (!self.named || (names.len() == 1 && !samples.has_labels()))
        {
            return Ok(self.scans.iter().collect());
        }
        require!(
            self.named,
            "there are {} absorbance scans for {} samples",
            self.scans.len(),
            names.len()
        );
        let scan_names = self.scans.iter().map(|scan| scan.name.as_str());
        let known = Names::new(scan_names.clone());
        if let Some((_, twice)) =
            scan_names.clone().enumerate().find(|&(at, name)| known.find(name) != Some(at))
        {
            return Err(Error::Input(format!(
                "two absorbance scans are named {twice:?}; each needs the name of its sample"
            )));
        }
        let scans: Option<_> =
            names.iter().map(|name| Some(&self.scans[known.find(name)?])).collect();
        scans.ok_or_else(|| {
            Error::Input(format!(
                "there is no absorbance scan named {}; the scans are: {}",
                text::list(names.iter().filter(|name| known.find(name).is_none())),
                text::list(scan_names)
            ))
        })
    }

    pub(super) fn correct(
        &self,
        samples: &mut Stack,
        batches: &[Batch],
        usual_length: f64,
    ) -> Result<()> {
        let (scans, names) = (self.assign(samples, batches)?, samples.names());
        let lengths = of_each(batches, &names, "path lengths", |own| own.path_length)?;
        let axes = samples.axes().map(<[f64]>::to_vec);
        let (mut largest, mut dark) = (0.0_f64, Vec::new());
        for ((sample, scan), (name, length)) in
            samples.samples_mut().zip(scans).zip(names.iter().zip(lengths))
        {
            let path_length = length.unwrap_or(usual_length);
            let at = |axis: &[f64]| {
                let places = places(&scan.wavelengths, axis).into_iter().zip(axis);
                let absorbance = |(place, wavelength): (Option<Place>, &f64)| {
                    let measured =
                        place.map_or(f64::NAN, |place| place.value(|slab| scan.values[slab]));
                    require!(
                        !measured.is_nan(),
                        "the absorbance of {name} covers {} and has no value at {wavelength} nm; crop the fluorescence to what it covers",
                        describe(&scan.wavelengths)
                    );
                    require!(
                        (measured / path_length).abs() <= IMPOSSIBLE,
                        "the absorbance of {name} is {} per cm at {wavelength} nm; it must be decadic absorbance, not transmittance or a coefficient per metre",
                        text::number(measured / path_length)
                    );
                    Ok(measured / path_length)
                };
                places.map(absorbance).collect::<Result<Vec<f64>>>()
            };
            let (emission, excitation) = (at(&axes[0])?, at(&axes[1])?);
            let mut own = 0.0_f64;
            for (row, outgoing) in sample.chunks_mut(excitation.len()).zip(&emission) {
                for (value, incoming) in row.iter_mut().zip(&excitation) {
                    own = own.max(incoming + outgoing);
                    *value *= 10_f64.powf((incoming + outgoing) / 2.0);
                }
            }
            largest = largest.max(own);
            dark.extend((own > RELIABLE).then_some(name));
        }
        let factor = text::number(10_f64.powf(largest / 2.0));
        samples
            .notes
            .push(format!("corrected the inner-filter effect, by a factor of up to {factor}"));
        if !dark.is_empty() {
            samples.notes.push(format!(
                "the correction is unreliable for {}, where the two absorbances add up to over {RELIABLE}; dilute and measure again",
                text::list(dark)
            ));
        }
        Ok(())
    }
}
