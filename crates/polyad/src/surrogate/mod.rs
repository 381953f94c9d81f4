//! What Tucker and PARAFAC2 share. Their solvers know least squares alone, and meet gaps, weights
//! and robust losses through pseudo-data: the model plus the influence of its residuals (Kiers, 1997).
//! The noise model sees either as a PARAFAC model with the same values.

mod influence;
mod summary;

use polyad_kernel::{Field, Matrix};

pub(crate) use influence::{Aim, Dense};
pub(crate) use summary::{describe, summarise};

use crate::noise::{Assumptions, NoiseModel, Objective, Slabs};
use crate::source::problem::{PLAIN_SAMPLE, Problem, ROBUST_SAMPLE};
use crate::source::{Reading, Source};
use crate::tuning::{LOOSEST_TOLERANCE, STATISTICAL_TOLERANCE};
use crate::{Loss, Options, Result, Threads, require};

/// Complete data within this many decades of 1 is read in place, in its own units.
pub(crate) const HARMLESS_DECADES: f64 = 6.0;

/// The settings that Tucker and PARAFAC2 share. Each means what it does in [`Options`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controls {
    /// `auto`, `l2`, `huber`, `cauchy` or `student`.
    pub loss: Loss,
    /// Fixes every random choice.
    pub seed: u64,
    /// The most iterations on the data; by default 1000.
    pub max_iter: Option<usize>,
    /// Stop when an iteration lowers the cost by less than this share.
    pub tol: Option<f64>,
    /// Seconds after which the fit returns its best model so far.
    pub time_limit: Option<f64>,
    /// The most threads. The result does not depend on it.
    pub threads: Option<usize>,
}

impl Controls {
    /// The same settings for a PARAFAC fit.
    pub(crate) fn options(&self, rank: usize) -> Options {
        let Self { loss, seed, max_iter, tol, time_limit, threads } = *self;
        Options { loss, seed, max_iter, tol, time_limit, threads, ..Options::new(rank) }
    }

    /// Checks the settings, and surveys the data.
    pub(crate) fn survey<'a, T: Field>(&self, source: &'a dyn Source<T>) -> Result<Problem<'a, T>> {
        require!(
            !matches!(self.loss, Loss::L1 | Loss::Stable | Loss::Poisson),
            "loss {} is for PARAFAC alone; choose auto, l2, huber, cauchy or student",
            self.loss
        );
        self.options(1).check(&[], T::COMPLEX)?;
        let wanted = if self.loss == Loss::L2 { PLAIN_SAMPLE } else { ROBUST_SAMPLE };
        let threads = Threads::at_most(self.threads);
        let mut problem = Problem::sampled(source, Reading::default(), wanted, threads)?;
        problem.survey(&[])?;
        Ok(problem)
    }

    pub(crate) fn iterations(&self) -> usize {
        self.max_iter.unwrap_or(1000)
    }

    /// The tolerance for a model whose parameters are this `share` of the data.
    pub(crate) fn tolerance(&self, share: f64) -> f64 {
        self.tol.unwrap_or((STATISTICAL_TOLERANCE * share).min(LOOSEST_TOLERANCE))
    }
}

/// The noise that the `loss` finds around `model`, which is near a minimum of `used`.
pub(crate) fn noise_around<T: Field>(
    problem: &mut Problem<'_, T>,
    loss: Loss,
    (model, slabs): (&[Matrix<T>], Option<Vec<Slabs>>),
    used: &Objective<T>,
    last: Option<&NoiseModel<T>>,
) -> Result<NoiseModel<T>> {
    NoiseModel::estimate(
        problem,
        &Assumptions { loss, slabs, ..Assumptions::default() },
        model,
        used,
        last,
    )
}

/// The cost that pseudo-data can lower quickly. A step is as short as the heaviest entry demands,
/// so noisy slabs weigh less but quiet ones no more, and growth only tells what is an outlier.
pub(crate) fn levelled<T: Field>(noise: &NoiseModel<T>) -> Objective<T> {
    let mut objective = Objective { shrinkage: None, ..noise.even_objective() };
    objective.slab_weights.iter_mut().flatten().for_each(|weight| *weight = weight.min(1.0));
    objective.variance.take_if(|_| !noise.has_outliers());
    objective
}
