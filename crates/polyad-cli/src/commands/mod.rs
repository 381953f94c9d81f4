//! One module a command.

mod bound;
mod calibrate;
mod completions;
mod data;
mod decompose;
mod demo;
mod fit;
mod project;
mod rank;
mod signals;
mod simulate;
mod speech;
mod study;
mod validate;

use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Separates simulated sources under Cauchy noise, beside least squares
    Demo(demo::Demo),
    /// Fits a PARAFAC model
    Fit(fit::Fit),
    /// Fits a PARAFAC2 model, to runs whose peaks shift
    Parafac2(decompose::Parafac2),
    /// Fits a Tucker model
    Tucker(decompose::Tucker),
    /// Recommends the number of components
    Rank(rank::Rank),
    /// Tests whether a model's components recur in halves of the data
    Validate(validate::Validate),
    /// Predicts amounts from those that are known in some samples
    Calibrate(calibrate::Calibrate),
    /// Scores new samples on a saved model
    Project(project::Project),
    /// Makes noisy data from a random model
    Simulate(simulate::Simulate),
    /// Gives a model's Cramér-Rao bound, and says whether it is unique
    Bound(bound::Bound),
    /// Runs a Monte Carlo study
    Study(study::Study),
    #[command(flatten)]
    Data(data::Command),
    #[command(flatten)]
    Speech(speech::Command),
    #[command(flatten)]
    Signals(signals::Command),
    /// Prints the script that completes commands and flags in a shell
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Demo(command) => command.run(),
            Self::Fit(command) => command.run(),
            Self::Parafac2(command) => command.run(),
            Self::Tucker(command) => command.run(),
            Self::Rank(command) => command.run(),
            Self::Validate(command) => command.run(),
            Self::Calibrate(command) => command.run(),
            Self::Project(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Simulate(command) => command.run(),
            Self::Bound(command) => command.run(),
            Self::Study(command) => command.run(),
            Self::Data(command) => command.run(),
            Self::Speech(command) => command.run(),
            Self::Signals(command) => command.run(),
        }
    }
}
