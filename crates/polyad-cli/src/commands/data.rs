//! Commands for data.

use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub fn run(self) -> Outcome {
        match self {}
    }
}
