//! The flags that say where the data is and how to read it.

use std::path::PathBuf;

use clap::Args;
use polyad_io::{Dataset, ReadOptions};

use crate::console;
use crate::failure::Outcome;

/// Where the data is.
#[derive(Args)]
pub(crate) struct Input {
    /// The data: a .npy or .npz file. NaN marks a missing entry
    pub data: PathBuf,
    /// The array to take from a file that holds several
    #[arg(long, help_heading = "Reading")]
    variable: Option<String>,
}

impl Input {
    /// Every file that reading opens, which no output may replace.
    pub fn paths(&self) -> Vec<PathBuf> {
        vec![self.data.clone()]
    }

    pub fn read(&self) -> Outcome<Dataset> {
        let dataset =
            polyad_io::read(&self.data, &ReadOptions { variable: self.variable.clone() })?;
        dataset.notes.iter().for_each(|note| console::note(format_args!("note: {note}")));
        Ok(dataset)
    }
}
