//! `polyad rank`.

use std::path::PathBuf;

use polyad::Options;
use polyad_report::Extras;

use crate::failure::Outcome;
use crate::job::{Data, Job};
use crate::{console, progress};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad rank data.npy --max-rank 4 --report report.html")]
pub(crate) struct Rank {
    /// The highest rank to try
    #[arg(long, default_value_t = 6)]
    max_rank: usize,
    /// Where to save the model of the recommended rank
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
}

impl Rank {
    pub fn run(self) -> Outcome {
        let (options, data) = self.job.prepare(self.max_rank, &self.output)?;
        let selection = match &data {
            Data::Full(full) => options.select_rank(&full.tensor()?, &mut progress::watcher())?,
            Data::Listed(events) => {
                options.select_rank_sparse(&*events.list, &mut progress::watcher())?
            }
        };
        if self.job.json { console::json(&selection) } else { console::result(&selection) }?;
        console::warn(&selection.warnings);
        if self.output.is_some() || self.job.report.is_some() {
            let model =
                self.job.fit(&Options { rank: selection.rank, ..options }, &data, &self.output)?;
            let extras = Extras { selection: Some(&selection), ..Extras::default() };
            self.job.conclude(&model, &data, extras, |_| Ok(()))?;
        }
        Ok(())
    }
}
