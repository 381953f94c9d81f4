//! `polyad fit`.

use std::path::PathBuf;

use polyad::{Diagnostics, Summary, text, with_fit};
use polyad_io::ModelFile;

use crate::console;
use crate::failure::Outcome;
use crate::job::Job;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad fit data.npy --rank 2 -o model.npz --report report.html"
)]
pub(crate) struct Fit {
    /// The number of components
    #[arg(short, long)]
    rank: usize,
    /// Where to save the model: a .npz file, a .mat file, or a folder for CSV files
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Also print what the search tried, what it cost, and why the winner won
    #[arg(long)]
    trace: bool,
    #[command(flatten)]
    job: Job,
}

#[derive(serde::Serialize)]
struct Printed<'a> {
    rank: usize,
    shape: Vec<usize>,
    weights: Vec<f64>,
    #[serde(flatten)]
    summary: &'a Summary,
    diagnostics: &'a Diagnostics,
}

/// For a sparse tensor, a line for each component with its leading labels in each named mode.
fn leaders(model: &ModelFile) -> String {
    const LABELS: usize = 3;
    let is_named = |&at: &usize| model.modes[at].labels.is_some() || model.modes[at].axis.is_some();
    let named = (0..model.modes.len()).filter(|_| model.fit.summary().sparse.is_some());
    let mut lines = vec![String::new(); model.fit.weights().len()];
    for at in named.filter(is_named) {
        let (mode, top) =
            (&model.modes[at], with_fit!(&model.fit, fit => fit.model.top(at, LABELS)));
        let shown = |name: String| text::shortened_to(&name, 12).replace(char::is_control, " ");
        for (line, slabs) in lines.iter_mut().zip(top.unwrap_or_default()) {
            let labels = text::list(slabs.into_iter().map(|slab| shown(mode.slab_name(slab))));
            *line += &format!("  {}: {labels};", shown(mode.title(at)));
        }
    }
    let lines = lines.iter().enumerate().filter(|(_, line)| !line.is_empty());
    lines.map(|(f, line)| format!("\n  component {f:<4}{}", line.trim_end_matches(';'))).collect()
}

impl Fit {
    pub fn run(self) -> Outcome {
        let (options, data) = self.job.prepare(self.rank, &self.output)?;
        let model = self.job.fit(&options, &data, &self.output)?;
        let fit = &model.fit;
        self.job.conclude(&model, &data, Default::default(), |diagnostics| {
            if !self.job.json {
                let trace = self.trace.then(|| format!("\n\n{}", fit.summary().trace));
                return console::result(format_args!(
                    "{fit}{}{}",
                    leaders(&model),
                    trace.unwrap_or_default()
                ));
            }
            console::json(&Printed {
                rank: self.rank,
                shape: fit.shape(),
                weights: fit.weights().to_vec(),
                summary: fit.summary(),
                diagnostics,
            })
        })
    }
}
