//! One module a command.

mod demo;
mod fit;

use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Separates simulated sources under Cauchy noise, beside least squares
    Demo(demo::Demo),
    /// Fits a PARAFAC model
    Fit(fit::Fit),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Demo(command) => command.run(),
            Self::Fit(command) => command.run(),
        }
    }
}
