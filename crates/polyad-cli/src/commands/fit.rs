//! `polyad fit`.

use std::path::{Path, PathBuf};

use polyad::{StopReason, Summary, Tensor};
use polyad_io::{ModelFile, ReadOptions, output};

use crate::failure::{Failure, Outcome};
use crate::input::Input;
use crate::settings::Fitting;
use crate::{console, progress};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad fit data.npy --rank 3 -o model.npz")]
pub(crate) struct Fit {
    /// The number of components
    #[arg(short, long)]
    rank: usize,
    /// Where to save the model
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// A file with a weight for each entry: the inverse of its noise variance, or 0 if missing
    #[arg(long)]
    weights: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    fitting: Fitting,
}

#[derive(serde::Serialize)]
struct Printed<'a> {
    rank: usize,
    shape: Vec<usize>,
    weights: Vec<f64>,
    #[serde(flatten)]
    summary: &'a Summary,
}

impl Fit {
    pub fn run(self) -> Outcome {
        let read = self.input.paths();
        let inputs: Vec<&Path> = read
            .iter()
            .chain(&self.weights)
            .chain(&self.fitting.init)
            .map(PathBuf::as_path)
            .collect();
        if let Some(path) = &self.output {
            output::check(path, &inputs)?;
        }
        let options = self.fitting.options(self.rank)?;
        let data = self.input.read()?;
        let weights = self
            .weights
            .as_ref()
            .map(|path| polyad_io::read(path, &ReadOptions::default()))
            .transpose()?;
        let tensor = Tensor::new(
            data.values.block(),
            weights.as_ref().map(|weights| weights.values.block()),
        )?;
        let fit = options.fit_any(&tensor, &mut progress::watcher())?;
        let model = ModelFile::new(fit, data.modes.clone());
        if let Some(path) = &self.output {
            model.save(path)?;
        }

        let (fit, summary) = (&model.fit, model.fit.summary());
        if self.json {
            console::json(&Printed {
                rank: self.rank,
                shape: fit.shape(),
                weights: fit.weights().to_vec(),
                summary,
            })?;
        } else {
            console::result(fit)?;
        }
        summary
            .warnings
            .iter()
            .for_each(|warning| console::note(format_args!("warning: {}", warning.message)));
        if summary.stop_reason == StopReason::Cancelled {
            Err(Failure::Interrupted)
        } else {
            Ok(())
        }
    }
}
