//! Scores the samples of a list on a fitted model.

use polyad_kernel::Matrix;
use polyad_kernel::sparse::Loadings;

use super::descent::Problem;
use super::factors::Factors;
use super::method::{Method, choose_method};
use super::source::{Data, Listing};
use crate::constraint::Rules;
use crate::cp::solve::Goal;
use crate::optim::observer::Monitor;
use crate::{Constraint, Fit, Loss, Observer, Options, Projection, Result, Tensor, require, text};

/// Each row's problem is convex and small, so it is solved closely.
const GOAL: Goal =
    Goal { tolerance: 1e-10, iterations: 2000, quick_tolerance: 0.0, to_beat: f64::INFINITY };

impl Fit<f64> {
    /// [`Fit::projection`] for a [`Sparse`](crate::Sparse) tensor, under this fit's loss.
    pub fn projection_sparse<'a>(
        &self,
        data: impl Into<Listing<'a>>,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> Result<Projection<f64>> {
        project(self, data.into(), mode, observer)
    }
}

fn project(
    fit: &Fit<f64>,
    listing: Listing<'_>,
    mode: usize,
    observer: &mut dyn Observer,
) -> Result<Projection<f64>> {
    let (data, summary, rank) = (Data::new(listing, None, None)?, &fit.summary, fit.model.rank());
    let shape = data.census.shape.clone();
    fit.check_projected(&shape, mode)?;
    // A model of a full array keeps its noise model, if this data can be made dense.
    let is_full = summary.sparse.is_none() && summary.observed > 0;
    let small = data.list().filter(|list| is_full && crate::Sparse::can_expand(&shape, list.len()));
    let loss = if summary.loss == Loss::Auto { Loss::L2 } else { summary.loss };
    let options = Options { alpha: summary.noise.alpha, ..Options::new(rank).loss(loss) };
    let loss = match small
        .map_or_else(|| choose_method(&options, &data), |list| Ok(Method::Dense(list)))?
    {
        Method::Listed(loss) => loss,
        Method::Dense(list) => {
            return fit.projection(&Tensor::new(&list.to_dense()?, None)?, mode, observer);
        }
    };
    crate::memory::check("these scores", 24.0 * shape[mode] as f64 * (rank + 8) as f64)?;
    let nonneg = fit.has_nonnegative(mode).then_some((mode, Constraint::Nonneg));
    let rules = Rules::new(nonneg.into_iter().collect(), &shape, rank)?;
    let problem = Problem { data, loss, rules, only: Some(mode) };
    let threads = problem.data.threads;
    let loadings = |own: &ndarray::Array2<f64>| Loadings::from(&Matrix::from(own.view()));
    let mut all: Vec<_> = fit.model.factors.iter().map(loadings).collect();
    all[mode] = loadings(&(&fit.model.factors[mode] * &fit.model.weights));
    let mut run = problem.run(Factors::new(all, true, threads));
    // The fitted samples give the prior, and new ones do not change it.
    let is_shrunk = summary.loss == Loss::Auto && summary.sparse.is_some();
    run.prior = run
        .prior
        .filter(|_| is_shrunk)
        .map(|prior| prior.held(&run.factors, mode, summary.noise.scale.powi(2)));
    run.floor = super::descent::FLOOR[1];
    let start = f64::from(problem.is_poisson());
    run.factors.set(
        mode,
        Loadings::from_rows(shape[mode], rank, |_, row| row.fill(start)),
        threads,
    );
    problem.descend(&mut run, GOAL, &mut Monitor::new(observer, None))?;
    let errors = problem.inspect(&mut run.factors, mode)?.errors;
    let empty: Vec<_> = (0..errors.len()).filter(|&slab| errors[slab].is_none()).collect();
    require!(
        empty.is_empty(),
        "samples {} (from 0) have no data, so they have no scores",
        text::list(&empty)
    );
    let scores = Matrix::from(&run.factors.loadings[mode]).into();
    Ok(fit.projected(scores, errors.into_iter().flatten().collect(), mode))
}
