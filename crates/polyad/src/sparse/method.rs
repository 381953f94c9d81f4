//! Chooses the loss for a list, or sends it to the solvers for full arrays.

use super::source::Data;
use super::tensor::Sparse;
use crate::{Constraint, Error, Init, Loss, Options, Result, Solver, require, text};

/// The largest value may be this far from 1, so that no square overflows or vanishes.
const RANGE: f64 = 1e100;

/// How a list is fitted.
pub(super) enum Method<'a> {
    /// As a full array.
    Dense(&'a Sparse),
    /// As it is, under `L2` or `Poisson`.
    Listed(Loss),
}

/// The first setting that the solvers for lists cannot follow, and why.
fn obstacle(options: &Options, loss: Loss) -> Option<String> {
    if !matches!(loss, Loss::L2 | Loss::Poisson) {
        return Some(format!(
            "loss {loss} weighs every cell by its own residual; choose l2 or poisson"
        ));
    }
    if !matches!(options.solver, Solver::Auto | Solver::Als) {
        return Some(format!("solver {} reads every cell; choose auto or als", options.solver));
    }
    if let Some(init) = options.init.filter(|&init| init != Init::Random) {
        return Some(format!("init {init} reads every cell; leave it out, or choose random"));
    }
    let penalty = options.constraints.iter().find(|(_, constraint)| is_penalty(constraint));
    penalty.filter(|_| loss == Loss::Poisson).map(|(_, penalty)| {
        format!("{} under loss poisson needs the weight of every cell; choose l2", penalty.name())
    })
}

fn is_penalty(constraint: &Constraint) -> bool {
    matches!(constraint, Constraint::Ridge(_) | Constraint::Sparse(_))
}

fn suits_poisson(constraint: &Constraint) -> bool {
    match constraint {
        Constraint::Orthogonal | Constraint::Vandermonde => false,
        Constraint::Fixed(columns) => columns.iter().all(|value| value.re >= 0.0),
        other => !is_penalty(other),
    }
}

pub(super) fn choose_method<'a>(options: &Options, data: &'a Data<'_>) -> Result<Method<'a>> {
    let census = &data.census;
    options.check(&census.shape, false)?;
    let counts = census.holds_counts()
        && matches!(options.solver, Solver::Auto | Solver::Als)
        && options.constraints.iter().all(|(_, constraint)| suits_poisson(constraint));
    let small = data.list().filter(|list| Sparse::can_expand(list.shape(), list.len()));
    let is_compact = Sparse::is_compact(&census.shape, census.listed as usize);
    let loss = match (options.effective_loss(), small) {
        (Loss::Auto, _) if counts => Loss::Poisson,
        // Only a full array gets a model of its noise.
        (Loss::Auto, Some(list)) if is_compact => return Ok(Method::Dense(list)),
        (Loss::Auto, _) => Loss::L2,
        (named, _) => named,
    };
    if let Some((value, place)) = census.negative.as_ref().filter(|_| loss == Loss::Poisson) {
        return Err(Error::Input(format!(
            "{place} has the value {value}, but loss poisson needs counts that are not negative"
        )));
    }
    if let Some(obstacle) = obstacle(options, loss) {
        let size = if data.list().is_some() { "too large to be made dense" } else { "partitioned" };
        return small.map(Method::Dense).ok_or_else(|| {
            let shape = text::shape(&census.shape);
            Error::Input(format!("this sparse tensor of {shape} cells is {size}, and {obstacle}"))
        });
    }
    require!(census.observed() > 0.0, "the data has no observed entry");
    require!(
        census.largest == 0.0 || (1.0 / RANGE..=RANGE).contains(&census.largest),
        "the largest value is {:e}; scale the data so that it lies between {:e} and {RANGE:e}",
        census.largest,
        1.0 / RANGE
    );
    Ok(Method::Listed(loss))
}
