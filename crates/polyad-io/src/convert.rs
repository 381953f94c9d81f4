//! Writes data in the format that the output's name asks for.

use std::path::Path;

use polyad::c64;

use crate::error::fault;
use crate::formats::variables::{DATA, SAMPLE_SCALES, Variable, described};
use crate::formats::{extension, mat, npy, npz, tns};
use crate::output::Content;
use crate::{Dataset, Mode, Result, csv, output};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npy,
    Npz,
    Mat,
    Csv,
    Tns,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        Ok(match extension(path).as_str() {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "mat" => Self::Mat,
            "csv" => Self::Csv,
            _ if tns::is_named(path) => Self::Tns,
            _ => {
                return Err(fault!("the name must end in .npz, .mat, .csv, .npy, .tns or .tns.gz")
                    .in_file(path));
            }
        })
    }
}

impl Dataset {
    /// Checks, before any data is read, that [`Dataset::save`] can write `path`, and that it is
    /// none of the `inputs`.
    ///
    /// ```
    /// assert!(polyad_io::Dataset::check_output("data.pdf".as_ref(), &[]).is_err());
    /// ```
    pub fn check_output(path: &Path, inputs: &[&Path]) -> Result<()> {
        Format::of(path)?;
        output::check_file(path, inputs)
    }

    /// Writes `.npz`, `.mat`, a long table as `.csv`, `.npy` or `.tns`. Returns a note for each
    /// thing that the format cannot hold. It replaces no model, nor anything else but data.
    ///
    /// ```
    /// use polyad_io::{Dataset, Values};
    ///
    /// let mut data = Dataset::from(Values::from_slice(&[1.0, 2.0, 3.0, 4.0], &[2, 2]));
    /// data.modes[1].axis = Some(vec![250.0, 255.0]);
    /// let folder = tempfile::tempdir()?;
    /// let path = folder.path().join("data.mat");
    /// data.save(&path)?;
    /// assert_eq!(polyad_io::read(&path, &Default::default())?.modes, data.modes);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save(&self, path: &Path) -> Result<Vec<String>> {
        Content::Data.may_replace(path)?;
        self.overwrite(path)
    }

    /// As [`Dataset::save`], whatever `path` holds.
    pub fn overwrite(&self, path: &Path) -> Result<Vec<String>> {
        let (format, complex) = (Format::of(path)?, self.values.is_complex());
        self.check().map_err(|error| fault!("{error}").in_file(path))?;
        if format == Format::Tns && complex {
            return Err(
                fault!("a .tns file cannot hold complex numbers; write .npz or .mat").in_file(path)
            );
        }
        output::write(path, |out| match format {
            Format::Npy => npy::write(out, &self.values),
            Format::Npz => npz::write_variables(out, &self.variables()),
            Format::Mat => mat::write(out, &self.variables()),
            Format::Csv if complex => csv::write_long::<c64>(out, self),
            Format::Csv => csv::write_long::<f64>(out, self),
            Format::Tns => tns::write_file(out, path, |out| tns::write(out, &self.values)),
        })?;
        let has_modes = self.modes.iter().any(|mode| *mode != Mode::default());
        let lost = [
            (has_modes && matches!(format, Format::Npy | Format::Tns), "the axes and labels"),
            (
                self.sample_scales.is_some() && !matches!(format, Format::Npz | Format::Mat),
                "the scales that undo the normalisation",
            ),
        ];
        let note = |(_, what)| {
            format!("a .{} file cannot hold {what}; .npz and .mat can", extension(path))
        };
        Ok(lost.into_iter().filter(|(is_lost, _)| *is_lost).map(note).collect())
    }

    fn variables(&self) -> Vec<(String, Variable)> {
        let mut variables = vec![(DATA.into(), Variable::Numbers(self.values.clone()))];
        variables.extend(described(&self.modes));
        variables.extend(
            self.sample_scales
                .as_deref()
                .map(|scales| (SAMPLE_SCALES.into(), Variable::vector(scales))),
        );
        variables
    }
}
