//! `polyad convert` and `polyad openfluor`.

use std::path::PathBuf;

use polyad_io::{Dataset, ModelFile, output};

use crate::console;
use crate::failure::Outcome;
use crate::input::Input;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Shows what a file or folder holds, and writes it in another format
    Convert(Convert),
    /// Exports the spectra of a fluorescence model for the OpenFluor database
    Openfluor(Openfluor),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Convert(command) => command.run(),
            Self::Openfluor(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad convert exports/ --rayleigh 15 -o samples.mat")]
pub(crate) struct Convert {
    #[command(flatten)]
    input: Input,
    /// Where to write the data: .npz, .mat, .csv (a long table), .npy or .tns
    #[arg(short, long, help_heading = None)]
    output: Option<PathBuf>,
    /// The output may also follow the data without -o
    #[arg(value_name = "OUTPUT", conflicts_with = "output")]
    target: Option<PathBuf>,
}

impl Convert {
    fn run(self) -> Outcome {
        let output = self.output.or(self.target);
        if let Some(path) = &output {
            let inputs = self.input.paths();
            Dataset::check_output(path, &inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
        }
        let data = self.input.read()?;
        if let Some(path) = &output {
            data.save(path)?.iter().for_each(|note| console::note(format_args!("note: {note}")));
        }
        console::result(data)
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
}

impl Openfluor {
    fn run(self) -> Outcome {
        output::check_file(&self.output, &[&self.model])?;
        Ok(ModelFile::load(&self.model)?.save_openfluor(&self.output)?)
    }
}
