//! The flags of a fit, which several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use polyad::algebra::Matrix;
use polyad::ndarray::Array2;
use polyad::{Constraint, Field, Init, Loss, Options, Solver, c64, require, with_fit};
use polyad_io::{ModelFile, ReadOptions};

use crate::failure::Outcome;

/// The settings of a fit, all but its rank.
#[derive(Args)]
#[command(next_help_heading = "Fitting")]
pub(crate) struct Fitting {
    /// What to minimise: auto, l2, l1, huber, cauchy, student or stable
    #[arg(long, default_value_t)]
    loss: Loss,
    /// The noise scale, for huber, cauchy, student and stable [default: estimated]
    #[arg(long, allow_negative_numbers = true)]
    scale: Option<f64>,
    /// The degrees of freedom, for student [default: estimated]
    #[arg(long)]
    df: Option<f64>,
    /// The exponent, for stable
    #[arg(long)]
    alpha: Option<f64>,
    /// How to minimise: auto, als, gauss-newton, atld, alternating-lp or weighted-median
    #[arg(long, default_value_t)]
    solver: Solver,
    /// Make every factor nonnegative
    #[arg(long)]
    nonneg: bool,
    /// MODE=KIND, with modes from 0; repeat it for more. KIND is nonneg, unimodal, smooth,
    /// smooth:SPACING, orthogonal, vandermonde, symmetric:MODE, hermitian:MODE, or fixed:FILE for a
    /// file of known columns or a model
    #[arg(long, value_parser = with_mode)]
    constraint: Vec<(usize, String)>,
    /// The start: algebraic, svd, random, or a model file to go on from [default: a search]
    #[arg(long)]
    init: Option<PathBuf>,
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
    /// Stop when the squared distance between successive tensors is below this
    #[arg(long)]
    change_tol: Option<f64>,
    /// Seconds after which to return the best model so far
    #[arg(long)]
    time_limit: Option<f64>,
    /// The most threads [default: all]
    #[arg(long)]
    threads: Option<usize>,
}

fn with_mode(text: &str) -> Result<(usize, String), &'static str> {
    let parsed = text
        .split_once('=')
        .and_then(|(mode, kind)| Some((mode.trim().parse().ok()?, kind.into())));
    parsed.ok_or("write the mode's number, = and the constraint, like 1=unimodal")
}

/// The columns in a file of numbers, or a saved model's factor of `mode`.
fn known_columns(path: &Path, mode: usize) -> Outcome<Array2<c64>> {
    if let Ok(model) = ModelFile::load(path) {
        let factor = with_fit!(model.fit, fit => fit.model.factors.get(mode).map(|factor| factor.mapv(Field::complex)));
        return Ok(factor.ok_or_else(|| {
            polyad::Error::Input(format!("the model in {} has no mode {mode}", path.display()))
        })?);
    }
    let values = polyad_io::read(path, &ReadOptions::default())?.values;
    let (shape, block) = (values.shape(), values.block());
    require!(
        matches!(shape.len(), 1 | 2),
        "{} has shape {shape:?}, but fixed columns are a vector or a matrix",
        path.display()
    );
    let numbers = if block.number_type().is_complex() {
        block.to_vec()
    } else {
        block.to_vec::<f64>().into_iter().map(c64::from).collect()
    };
    Ok(Matrix::from_vec(shape[0], shape.get(1).copied().unwrap_or(1), numbers).into())
}

impl Fitting {
    /// The files that the settings read.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.constraint
            .iter()
            .filter_map(|(_, kind)| kind.strip_prefix("fixed:"))
            .map(PathBuf::from)
            .chain(self.init.clone())
            .collect()
    }

    pub fn options(&self, rank: usize) -> Outcome<Options> {
        let constraint = |(mode, kind): &(usize, String)| match kind.strip_prefix("fixed:") {
            Some(path) => Ok((*mode, Constraint::Fixed(known_columns(Path::new(path), *mode)?))),
            None => Ok((*mode, kind.parse()?)),
        };
        let options = Options {
            nonneg: self.nonneg,
            constraints: self.constraint.iter().map(constraint).collect::<Outcome<_>>()?,
            loss: self.loss,
            scale: self.scale,
            df: self.df,
            alpha: self.alpha,
            solver: self.solver,
            starts: self.starts,
            seed: self.seed,
            max_iter: self.max_iter,
            tol: self.tol,
            change_tol: self.change_tol,
            time_limit: self.time_limit,
            threads: self.threads,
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
