//! The flags of a fit, which several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use polyad::{Init, Loss, Options, Solver, with_fit};
use polyad_io::ModelFile;

use crate::failure::Outcome;

/// The settings of a fit, all but its rank.
#[derive(Args)]
#[command(next_help_heading = "Fitting")]
pub(crate) struct Fitting {
    /// What to minimise: auto, l2, l1, huber, cauchy or student
    #[arg(long, default_value_t)]
    loss: Loss,
    /// The noise scale, for huber, cauchy and student [default: estimated]
    #[arg(long)]
    scale: Option<f64>,
    /// How to minimise: auto, als or gauss-newton
    #[arg(long, default_value_t)]
    solver: Solver,
    /// The start: algebraic, svd, random, or a model file to go on from [default: a search]
    #[arg(long)]
    pub init: Option<PathBuf>,
    /// The exact number of starts [default: until they agree]
    #[arg(long)]
    starts: Option<usize>,
    /// Fixes every random choice
    #[arg(long, default_value_t = Options::default().seed)]
    seed: u64,
    /// The most iterations of one start
    #[arg(long)]
    max_iter: Option<usize>,
    /// Stop when the cost can fall by less than this share [default: by statistical error]
    #[arg(long)]
    tol: Option<f64>,
    /// Seconds after which to return the best model so far
    #[arg(long)]
    time_limit: Option<f64>,
    /// The most threads [default: all]
    #[arg(long)]
    threads: Option<usize>,
}

impl Fitting {
    pub fn options(&self, rank: usize) -> Outcome<Options> {
        let Self { loss, scale, solver, starts, seed, max_iter, tol, time_limit, threads, .. } =
            *self;
        let options = Options {
            loss,
            scale,
            solver,
            starts,
            seed,
            max_iter,
            tol,
            time_limit,
            threads,
            ..Options::new(rank)
        };
        let Some(init) = self.init.as_deref() else { return Ok(options) };
        match init.to_string_lossy().parse::<Init>() {
            Ok(kind) => Ok(options.init(kind)),
            Err(error) if !init.exists() && Path::extension(init).is_none() => Err(error.into()),
            Err(_) => {
                Ok(with_fit!(ModelFile::load(init)?.fit, fit => options.start_from(&fit.model)))
            }
        }
    }
}
