//! `polyad simulate`.

use std::path::PathBuf;

use polyad::{Field, Fit, c64, text};
use polyad_io::output::Content;
use polyad_io::{Dataset, ModelFile, Values};

use crate::console;
use crate::failure::Outcome;
use crate::outputs::Outputs;
use crate::problem::{Noise, Shape};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad simulate --shape 8x8x20 --rank 2 --noise cauchy --scale 0.1 -o data.npy"
)]
pub(crate) struct Simulate {
    /// The lengths of the modes
    #[arg(long)]
    shape: Shape,
    /// The number of components
    #[arg(short, long)]
    rank: usize,
    /// Make complex data
    #[arg(long)]
    complex: bool,
    /// The correlation of the factors' columns
    #[arg(long, default_value_t = 0.0)]
    congruence: f64,
    #[command(flatten)]
    noise: Noise,
    /// Fixes the model and the noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where to save the data
    #[arg(short, long)]
    output: PathBuf,
    /// Where to save the true model
    #[arg(long)]
    truth: Option<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
}

impl Simulate {
    pub fn run(self) -> Outcome {
        Dataset::check_output(&self.output, &[])?;
        self.outputs.check(
            &[(Content::Data, Some(&self.output)), (Content::Model, self.truth.as_ref())],
            &[],
        )?;
        if self.complex { self.write::<c64>() } else { self.write::<f64>() }
    }

    fn write<T: Field>(&self) -> Outcome {
        let made = polyad_study::simulate::<T>(
            &self.shape.0,
            self.rank,
            self.congruence,
            &self.noise.law()?,
            self.seed,
        )?;
        Dataset::from(Values::from_array(&made.data)).overwrite(&self.output)?;
        if let Some(path) = &self.truth {
            ModelFile::new(Fit::from(made.truth).into(), Vec::new()).overwrite(path)?;
        }
        console::result(format_args!(
            "wrote {} data of rank {} to {}",
            text::shape(&self.shape.0),
            self.rank,
            self.output.display()
        ))
    }
}
