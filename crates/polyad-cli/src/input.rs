//! The flags that say where the data is, how to read it, and how to prepare fluorescence.

use std::path::PathBuf;

use clap::Args;
use polyad_io::fluorescence::{Absorbance, Cleaning, Correction, read_batches, read_blanks};
use polyad_io::{Contents, Dataset, Decimal, Direction, Layout, ReadOptions, Unlisted};

use crate::console;
use crate::failure::Outcome;

const READING: &str = "Reading";
const FLUORESCENCE: &str = "Fluorescence (wavelengths in nm)";

/// Where the data is.
#[derive(Args)]
pub(crate) struct Input {
    /// The data: .npy, .npz, .mat, HDF5, netCDF, .tns or .tns.gz, a table as text or a workbook, or a folder of grids
    pub data: PathBuf,
    /// The array to take from a file that holds several, the sheet, or the column of values
    #[arg(long, help_heading = READING)]
    variable: Option<String>,
    /// Ignore the keep-lists of a PLS_Toolbox dataset
    #[arg(long, help_heading = READING)]
    keep_all: bool,
    /// Interpolate files whose grids differ on to the most common grid
    #[arg(long, help_heading = READING)]
    align: bool,
    /// How a table is laid out, where its header does not tell: grid, long, wide, matrix or events
    #[arg(long, help_heading = READING)]
    layout: Option<Layout>,
    /// The columns of a long table: the modes in order, then the values. Otherwise the modes
    #[arg(long, value_delimiter = ',', value_name = "A,B,C,VALUE", help_heading = READING)]
    columns: Option<Vec<String>>,
    /// The line of a table's header, where several could be it
    #[arg(long, value_name = "LINE", help_heading = READING)]
    header_line: Option<usize>,
    /// The decimal mark, where the numbers do not tell: point or comma
    #[arg(long, value_name = "MARK", help_heading = READING)]
    decimal: Option<Decimal>,
    /// What entries are that the file does not list: zero (as among counts) or missing (as among ratings)
    #[arg(long, value_name = "MEANING", help_heading = READING)]
    unlisted: Option<Unlisted>,
    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", help_heading = READING)]
    encoding: Option<String>,
    /// How a .tns matrix is listed: by rows (as pyttb does) or by columns (as MATLAB does)
    #[arg(long, value_name = "ORDER", help_heading = READING)]
    matrix_order: Option<Direction>,
    /// Keep these slabs of a mode: labels, positions or ranges, as in emission=300:450
    #[arg(long, value_name = "MODE=A,B", value_parser = slabs, help_heading = READING)]
    select: Vec<Slabs>,
    /// Drop these slabs of a mode, as in sample=lake,river
    #[arg(long, value_name = "MODE=A,B", value_parser = slabs, help_heading = READING)]
    drop: Vec<Slabs>,

    /// Whether a sample has its emission in rows or columns, where the file leaves doubt
    #[arg(long, value_name = "DIRECTION", help_heading = FLUORESCENCE)]
    emission_in: Option<Direction>,
    /// Mask the values from this one up
    #[arg(long, value_name = "LEVEL", help_heading = FLUORESCENCE)]
    saturation: Option<f64>,
    /// Keep this range of emission; either end may be left out
    #[arg(long, value_name = "LOW:HIGH", value_parser = range, help_heading = FLUORESCENCE)]
    emission: Option<[f64; 2]>,
    /// Keep this range of excitation
    #[arg(long, value_name = "LOW:HIGH", value_parser = range, help_heading = FLUORESCENCE)]
    excitation: Option<[f64; 2]>,
    /// Multiply by the factors in this table of emission wavelengths
    #[arg(long, value_name = "FILE", help_heading = FLUORESCENCE)]
    emission_correction: Option<PathBuf>,
    /// Likewise for excitation
    #[arg(long, value_name = "FILE", help_heading = FLUORESCENCE)]
    excitation_correction: Option<PathBuf>,
    /// Subtract this blank, or the blanks in this folder
    #[arg(long, value_name = "PATH", help_heading = FLUORESCENCE)]
    blank: Option<PathBuf>,
    /// A sample log, with columns named sample, blank, abs, path length or dilution
    #[arg(long, value_name = "FILE", help_heading = FLUORESCENCE)]
    batches: Option<PathBuf>,
    /// Correct the inner-filter effect with this table or folder of absorbance scans
    #[arg(long, value_name = "PATH", help_heading = FLUORESCENCE)]
    absorbance: Option<PathBuf>,
    /// The path length of the absorbance scans, if it is not 1 cm
    #[arg(long, value_name = "CM", help_heading = FLUORESCENCE)]
    path_length: Option<f64>,
    /// Divide each sample by the area of its blank's Raman peak
    #[arg(long, help_heading = FLUORESCENCE)]
    raman_units: bool,
    /// Multiply by this the samples whose dilution no log states
    #[arg(long, value_name = "FACTOR", help_heading = FLUORESCENCE)]
    dilution: Option<f64>,
    /// Mask this far on each side of the Rayleigh scatter: one width, or one for each order
    #[arg(long, value_delimiter = ',', value_name = "WIDTH[,SECOND]", help_heading = FLUORESCENCE)]
    rayleigh: Vec<f64>,
    /// Likewise for water's Raman scatter
    #[arg(long, value_delimiter = ',', value_name = "WIDTH[,SECOND]", help_heading = FLUORESCENCE)]
    raman: Vec<f64>,
    /// Mask the emission below the first order of Rayleigh scatter and above the second
    #[arg(long, help_heading = FLUORESCENCE)]
    mask_outside: bool,
    /// Fill the masked scatter from the emission on both sides of it
    #[arg(long, help_heading = FLUORESCENCE)]
    interpolate: bool,
    /// Give all samples the same size in the fit; the scores keep their true sizes
    #[arg(long, alias = "normalise", help_heading = FLUORESCENCE)]
    normalize: bool,
}

fn range(text: &str) -> Result<[f64; 2], &'static str> {
    let end = |text: &str, open: f64| if text.is_empty() { Some(open) } else { text.parse().ok() };
    let ends = |(low, high)| Some([end(low, f64::NEG_INFINITY)?, end(high, f64::INFINITY)?]);
    text.split_once([':', ',', '-']).and_then(ends).ok_or("write a range as 300:550, 300: or :550")
}

/// A mode, and some of its slabs.
type Slabs = (String, Vec<String>);

fn slabs(text: &str) -> Result<Slabs, &'static str> {
    let (mode, slabs) = text.split_once('=').ok_or("write a mode and its slabs, as sample=a,b")?;
    Ok((mode.into(), slabs.split(',').map(|slab| slab.trim().into()).collect()))
}

impl Input {
    /// Every file and folder that reading opens, which no output may replace.
    pub fn paths(&self) -> Vec<PathBuf> {
        let others = [
            &self.blank,
            &self.batches,
            &self.absorbance,
            &self.emission_correction,
            &self.excitation_correction,
        ]
        .into_iter()
        .flatten();
        [&self.data]
            .into_iter()
            .chain(others)
            .flat_map(|path| polyad_io::files_read(path))
            .collect()
    }

    fn cleaning(&self) -> Outcome<Cleaning> {
        let options = ReadOptions {
            align: self.align,
            decimal: self.decimal,
            encoding: self.encoding.clone(),
            ..ReadOptions::default()
        };
        let absorbance = self.absorbance.as_deref().map(|path| Absorbance::read(path, &options));
        let correction = |path: &Option<PathBuf>| {
            path.as_deref().map(|path| Correction::read(path, &options)).transpose()
        };
        Ok(Cleaning {
            emission_in: None,
            emission_correction: correction(&self.emission_correction)?,
            excitation_correction: correction(&self.excitation_correction)?,
            dilution: self.dilution,
            interpolate: self.interpolate,
            saturation: self.saturation,
            emission: self.emission,
            excitation: self.excitation,
            blank: self.blank.as_deref().map(|path| read_blanks(path, &options)).transpose()?,
            batches: self
                .batches
                .as_deref()
                .map(|path| read_batches(path, &options))
                .transpose()?
                .unwrap_or_default(),
            align: self.align,
            absorbance: absorbance.transpose()?,
            path_length: self.path_length,
            raman_units: self.raman_units,
            rayleigh: self.rayleigh.clone(),
            raman: self.raman.clone(),
            mask_outside: self.mask_outside,
            normalize: self.normalize,
        })
    }

    /// Reads and prepares the data, and tells the user what was done to it.
    pub fn read(&self) -> Outcome<Dataset> {
        Ok(self.read_with(false)?.into_full()?)
    }

    /// As [`Input::read`], but a sparse tensor or a table of events stays a list.
    pub fn read_contents(&self) -> Outcome<Contents> {
        self.read_with(false)
    }

    /// As [`Input::read`], but the files of a folder may differ in their rows.
    pub fn read_runs(&self) -> Outcome<Dataset> {
        Ok(self.read_with(true)?.into_full()?)
    }

    fn read_with(&self, unequal: bool) -> Outcome<Contents> {
        let cleaning = self.cleaning()?;
        cleaning.check()?;
        let options = ReadOptions {
            variable: self.variable.clone(),
            keep_all: self.keep_all,
            align: self.align,
            unequal,
            layout: self.layout,
            columns: self.columns.clone(),
            header_line: self.header_line,
            decimal: self.decimal,
            unlisted: self.unlisted,
            encoding: self.encoding.clone(),
            matrix_order: self.matrix_order,
        };
        let contents = match polyad_io::read_contents(&self.data, &options)? {
            Contents::Listed(mut events) if cleaning.is_idle() && self.emission_in.is_none() => {
                for (mode, slabs) in &self.select {
                    events = events.select(mode, slabs)?;
                }
                for (mode, slabs) in &self.drop {
                    events = events.without(mode, slabs)?;
                }
                Contents::Listed(events)
            }
            contents => Contents::Full(self.prepared(contents.into_full()?, &cleaning)?),
        };
        contents.notes().iter().for_each(|note| console::note(format_args!("note: {note}")));
        Ok(contents)
    }

    fn prepared(&self, read: Dataset, cleaning: &Cleaning) -> Outcome<Dataset> {
        // The modes get their names first, since slabs are chosen by them.
        let naming = Cleaning { emission_in: self.emission_in, ..Cleaning::default() };
        let mut dataset = naming.apply(read)?;
        for (mode, slabs) in &self.select {
            dataset = dataset.select(mode, slabs)?;
        }
        for (mode, slabs) in &self.drop {
            dataset = dataset.without(mode, slabs)?;
        }
        Ok(cleaning.apply(dataset)?)
    }
}
