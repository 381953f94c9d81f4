//! The `polyad` command as a library, so that the Python package can provide it too. Results go to
//! standard output; progress and warnings go to standard error.

mod commands;
mod console;
mod failure;
mod input;
mod interrupt;
mod job;
mod outputs;
mod problem;
mod progress;
mod settings;

use std::ffi::OsString;

use clap::Parser;

pub use progress::Bar;

/// PARAFAC (CP) tensor decomposition and blind source separation under non-Gaussian noise.
#[derive(Parser)]
#[command(name = "polyad", bin_name = "polyad", version, after_help = "Example:\n  polyad demo")]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs a command line, whose first word is the program's name. Returns the exit status: 0 when
/// done, 2 for bad input or usage, and 1 for anything else.
pub fn run(words: impl IntoIterator<Item = OsString>) -> u8 {
    match Arguments::try_parse_from(words) {
        Ok(arguments) => {
            interrupt::listen();
            arguments.command.run().map_or_else(failure::Failure::report, |()| 0)
        }
        Err(error) => {
            // Help that cannot be printed has nowhere else to go.
            let _ = error.print();
            if error.use_stderr() { 2 } else { 0 }
        }
    }
}
