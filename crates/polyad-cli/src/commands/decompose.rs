//! `polyad parafac2` and `polyad tucker`.

use std::io::Write;
use std::path::{Path, PathBuf};

use polyad::parafac2::slices_of;
use polyad::tucker::Size;
use polyad::{Controls, Loss, StopReason, Summary, Tensor};
use polyad_io::output::Content;
use polyad_io::{Dataset, Decomposition, DecompositionFile, ReadOptions, csv, output};

use crate::failure::{Failure, Outcome};
use crate::input::Input;
use crate::outputs::Outputs;
use crate::problem::Shape;
use crate::{console, progress};

const FITTING: &str = "Fitting";

/// The flags that both models take.
#[derive(clap::Args)]
struct Shared {
    /// Where to save the model, as .npz
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Where to save a page on the fit
    #[arg(long)]
    report: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// What to minimise: auto, l2, huber, cauchy or student
    #[arg(long, default_value_t, help_heading = FITTING)]
    loss: Loss,
    /// Fixes every random choice
    #[arg(long, default_value_t = Controls::default().seed, help_heading = FITTING)]
    seed: u64,
    /// The most iterations on the data
    #[arg(long, help_heading = FITTING)]
    max_iter: Option<usize>,
    /// Stop when an iteration lowers the cost by less than this share
    #[arg(long, help_heading = FITTING)]
    tol: Option<f64>,
    /// Seconds after which to return the best model so far
    #[arg(long, help_heading = FITTING)]
    time_limit: Option<f64>,
    /// The most threads [default: all]
    #[arg(long, help_heading = FITTING)]
    threads: Option<usize>,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad parafac2 data.npy --rank 2 -o shifted.npz --areas areas.csv"
)]
pub(crate) struct Parafac2 {
    /// The number of components [default: chosen on held-out entries]
    #[arg(short, long)]
    rank: Option<usize>,
    /// Make the amounts and the spectra nonnegative
    #[arg(long)]
    nonneg: bool,
    /// Where to save each run's peak areas as CSV
    #[arg(long)]
    areas: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad tucker data.npy --ranks 2,2,2 -o tucker.npz")]
pub(crate) struct Tucker {
    /// The rank of each mode, as in 3,4,5
    #[arg(short, long, required_unless_present = "error")]
    ranks: Option<Shape>,
    /// The relative error to stay within, in place of ranks
    #[arg(long, conflicts_with = "ranks")]
    error: Option<f64>,
    /// A file with a weight for each entry: the inverse of its noise variance, or 0 if missing
    #[arg(long)]
    weights: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(serde::Serialize)]
struct Printed<'a> {
    shape: Vec<usize>,
    ranks: Vec<usize>,
    #[serde(flatten)]
    summary: &'a Summary,
}

impl Shared {
    fn controls(&self) -> Controls {
        let Self { loss, seed, max_iter, tol, time_limit, threads, .. } = *self;
        Controls { loss, seed, max_iter, tol, time_limit, threads }
    }

    /// Checks the outputs, with those for `areas`, against the inputs, with that of `weights`.
    fn check(&self, areas: Option<&PathBuf>, weights: Option<&PathBuf>) -> Outcome {
        self.output.as_deref().map(DecompositionFile::check_name).transpose()?;
        let read = self.input.paths();
        let inputs: Vec<&Path> = read.iter().chain(weights).map(PathBuf::as_path).collect();
        let outputs = [
            (Content::Model, self.output.as_ref()),
            (Content::Page, self.report.as_ref()),
            (Content::Scores, areas),
        ];
        self.outputs.check(&outputs, &inputs)
    }

    /// Saves, prints and warns.
    fn finish(&self, fit: Decomposition, data: &Dataset) -> Outcome {
        let model = DecompositionFile::new(fit, data.context())?;
        if let Some(path) = &self.output {
            model.save(path, true)?;
        }
        if let Some(path) = &self.report {
            let page = polyad_report::decomposition_page(&model);
            output::write(path, |out| out.write_all(page.as_bytes()))?;
        }
        let summary = model.fit.summary();
        if self.json {
            let ranks = match &model.fit {
                Decomposition::Parafac2(fit) => vec![fit.weights.len()],
                Decomposition::Tucker(fit) => fit.core.shape().to_vec(),
                Decomposition::ComplexTucker(fit) => fit.core.shape().to_vec(),
            };
            console::json(&Printed { shape: model.fit.shape(), ranks, summary })?;
        } else {
            console::result(&model.fit)?;
        }
        console::warn(summary.warnings.iter().map(|warning| &warning.message));
        if summary.stop_reason == StopReason::Cancelled {
            Err(Failure::Interrupted)
        } else {
            Ok(())
        }
    }
}

/// The peak areas of a fit of `data`, as CSV.
pub(super) fn areas(fit: &polyad::Parafac2Fit, data: &Dataset) -> Vec<u8> {
    let mut text = Vec::new();
    csv::write_matrix(
        &mut text,
        &data.modes[0],
        &csv::components(fit.weights.len()),
        fit.areas().view(),
    )
    .expect("the labels are the data's own, and writing to memory does not fail");
    text
}

impl Parafac2 {
    pub fn run(self) -> Outcome {
        self.shared.check(self.areas.as_ref(), None)?;
        let data = self.shared.input.read_runs()?;
        let options = polyad::Parafac2 {
            rank: self.rank,
            nonneg: self.nonneg,
            controls: self.shared.controls(),
        };
        let fit = options.fit(&slices_of(&data.values.block())?, &mut progress::watcher())?;
        if let Some(path) = &self.areas {
            output::write(path, |out| out.write_all(&areas(&fit, &data)))?;
        }
        self.shared.finish(Decomposition::Parafac2(fit), &data)
    }
}

impl Tucker {
    pub fn run(self) -> Outcome {
        self.shared.check(None, self.weights.as_ref())?;
        let data = self.shared.input.read()?;
        let read = |path: &PathBuf| -> Outcome<Dataset> {
            Ok(polyad_io::read_mapped(path, &ReadOptions::default())?
                .arranged_like(&data.modes, None)?)
        };
        let weights = self.weights.as_ref().map(read).transpose()?;
        let tensor = Tensor::new(
            data.values.block(),
            weights.as_ref().map(|weights| weights.values.block()),
        )?;
        let size = self
            .error
            .map_or(Size::Ranks(self.ranks.map_or(Vec::new(), |ranks| ranks.0)), Size::Error);
        let options = polyad::Tucker { size, controls: self.shared.controls() };
        self.shared
            .finish(Decomposition::tucker(&options, &tensor, &mut progress::watcher())?, &data)
    }
}
