//! `polyad validate`.

use std::path::PathBuf;

use polyad::{Arrival, Split, SplitHalf, with_fit};
use polyad_report::Extras;

use crate::failure::Outcome;
use crate::job::{Data, Job};
use crate::{console, progress};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad validate data.npy --rank 2 --report report.html")]
pub(crate) struct Validate {
    /// The number of components
    #[arg(short, long)]
    rank: usize,
    /// How often to split the samples in halves
    #[arg(long, default_value_t = 3)]
    splits: usize,
    /// Compare these groups instead: a name for each sample, with commas between
    #[arg(long, value_delimiter = ',', conflicts_with = "splits")]
    groups: Vec<String>,
    /// The mode of the samples, from 0
    #[arg(long, default_value_t = 0)]
    mode: usize,
    /// Also compare the model with the fits from this many random starts
    #[arg(long, default_value_t = 0)]
    random_starts: usize,
    /// Where to save the model of all the data
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
}

#[derive(serde::Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    halves: &'a SplitHalf,
    starts: &'a [Arrival],
}

impl Validate {
    pub fn run(self) -> Outcome {
        let (options, data) = self.job.prepare(self.rank, &self.output)?;
        let data = data.expanded()?;
        let Data::Full(full) = &data else { unreachable!("the data is expanded") };
        let split = if self.groups.is_empty() {
            Split::Halves(self.splits)
        } else {
            Split::Groups(self.groups)
        };
        let (model, tensor) = (self.job.fit(&options, &data, &self.output)?, full.tensor()?);
        let (fitted, watcher) = (model.as_fitted(&data.context())?, &mut progress::watcher());
        let (halves, starts) = with_fit!(&fitted.fit, fit => (
            options.split_half(&tensor, &fit.model, self.mode, &split, watcher)?,
            options.compare_starts(&tensor, &fit.model, self.random_starts, watcher)?,
        ));
        let extras = Extras { validation: Some(&halves), ..Extras::default() };
        self.job.conclude(&model, &data, extras, |_| {
            if self.job.json {
                return console::json(&Printed { halves: &halves, starts: &starts });
            }
            console::result(&halves)?;
            starts.iter().try_for_each(|start| {
                console::result(format_args!(
                    "random start: relative error {}, congruence {:.3}",
                    polyad::text::number(start.relative_error),
                    start.congruence
                ))
            })
        })?;
        console::warn(&halves.warnings);
        Ok(())
    }
}
