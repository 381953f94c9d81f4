//! `polyad convert`, and the commands for fluorescence: `indices`, `fmax` and `openfluor`.

use std::io::Write;
use std::path::{Path, PathBuf};

use polyad::ndarray::{Array2, ArrayView2};
use polyad_io::output::Content;
use polyad_io::{Contents, Dataset, Mode, ModelFile, csv, fluorescence, output};

use crate::console;
use crate::failure::Outcome;
use crate::input::Input;
use crate::outputs::Outputs;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Shows what a file or folder holds, and writes it in another format
    Convert(Convert),
    /// Gives each sample's fluorescence indices and Coble's peaks
    Indices(Indices),
    /// Gives the fluorescence of each component at its peak, in each sample
    Fmax(Fmax),
    /// Exports the spectra of a fluorescence model for the OpenFluor database
    Openfluor(Openfluor),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Convert(command) => command.run(),
            Self::Indices(command) => command.run(),
            Self::Fmax(command) => command.run(),
            Self::Openfluor(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad convert exports/ --rayleigh 15 -o samples.mat")]
pub(crate) struct Convert {
    #[command(flatten)]
    input: Input,
    /// Where to write the data: .npz, .mat, .csv (a long table), .npy, .tns or .tns.gz
    #[arg(short, long, help_heading = None)]
    output: Option<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
}

impl Convert {
    fn run(self) -> Outcome {
        if let Some(path) = &self.output {
            let read = self.input.paths();
            let inputs: Vec<_> = read.iter().map(PathBuf::as_path).collect();
            Dataset::check_output(path, &inputs)?;
            self.outputs.check(&[(Content::Data, Some(path))], &inputs)?;
        }
        let data = self.input.read_contents()?;
        if let Some(path) = &self.output {
            let notes = match &data {
                Contents::Full(data) => data.overwrite(path)?,
                Contents::Listed(events) => events.overwrite(path)?,
            };
            notes.iter().for_each(|note| console::note(format_args!("note: {note}")));
        }
        match data {
            Contents::Full(data) => console::result(data),
            Contents::Listed(events) => console::result(events),
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad openfluor model.npz -o spectra.txt")]
pub(crate) struct Openfluor {
    /// A model of data that had emission and excitation axes
    model: PathBuf,
    /// Where to write the spectra
    #[arg(short, long)]
    output: PathBuf,
    #[command(flatten)]
    outputs: Outputs,
}

impl Openfluor {
    fn run(self) -> Outcome {
        self.outputs.check(&[(Content::Spectra, Some(&self.output))], &[&self.model])?;
        Ok(ModelFile::load(&self.model)?.overwrite_openfluor(&self.output)?)
    }
}

/// Where a table with a row for each sample goes.
#[derive(clap::Args)]
struct Table {
    /// Where to save the table as CSV [default: standard output]
    #[arg(short, long, help_heading = None)]
    output: Option<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
}

impl Table {
    fn check(&self, content: Content, inputs: &[PathBuf]) -> Outcome {
        let inputs: Vec<&Path> = inputs.iter().map(PathBuf::as_path).collect();
        self.outputs.check(&[(content, self.output.as_ref())], &inputs)
    }

    fn write(&self, rows: &Mode, columns: &[String], values: ArrayView2<'_, f64>) -> Outcome {
        let mut text = Vec::new();
        csv::write_matrix(&mut text, rows, columns, values)
            .expect("the labels are the table's own, and writing to memory does not fail");
        match &self.output {
            Some(path) => Ok(output::write(path, |out| out.write_all(&text))?),
            None => console::result(String::from_utf8_lossy(&text).trim_end()),
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad indices exports --rayleigh 15 -o indices.csv")]
pub(crate) struct Indices {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    table: Table,
}

impl Indices {
    fn run(self) -> Outcome {
        self.table.check(Content::Indices, &self.input.paths())?;
        let Dataset { values, modes, notes, .. } = fluorescence::indices(self.input.read()?, None)?;
        notes.iter().for_each(|note| console::note(format_args!("note: {note}")));
        let shape = [values.shape()[0], values.shape()[1]];
        let values =
            Array2::from_shape_vec(shape, values.block().to_vec()).expect("it is a matrix");
        self.table.write(&modes[0], modes[1].labels.as_deref().unwrap_or_default(), values.view())
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad fmax model.npz -o fmax.csv")]
pub(crate) struct Fmax {
    /// A model of samples, emission and excitation
    model: PathBuf,
    #[command(flatten)]
    table: Table,
}

impl Fmax {
    fn run(self) -> Outcome {
        self.table.check(Content::Scores, std::slice::from_ref(&self.model))?;
        let model = ModelFile::load(&self.model)?;
        let (samples, fmax) = model.fmax()?;
        self.table.write(&model.modes[samples], &csv::components(fmax.ncols()), fmax.view())
    }
}
