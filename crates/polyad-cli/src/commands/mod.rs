//! One module a command.

mod data;
mod demo;
mod fit;
mod signals;
mod speech;

use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Separates simulated sources under Cauchy noise, beside least squares
    Demo(demo::Demo),
    /// Fits a PARAFAC model
    Fit(fit::Fit),
    #[command(flatten)]
    Data(data::Command),
    #[command(flatten)]
    Speech(speech::Command),
    #[command(flatten)]
    Signals(signals::Command),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Demo(command) => command.run(),
            Self::Fit(command) => command.run(),
            Self::Data(command) => command.run(),
            Self::Speech(command) => command.run(),
            Self::Signals(command) => command.run(),
        }
    }
}
