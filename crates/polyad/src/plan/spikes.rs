//! Components that lie on a few entries. They are how an outlier ruins a model.

use polyad_kernel::{Field, Matrix};

use super::{Candidate, Planner};
use crate::{Loss, Result};

/// In a shorter mode a column often has one dominant entry by chance.
const TELLING_LENGTH: usize = 4;
/// A column that lies in fewer slabs than this, in effect, lies in one.
const ONE_SLAB: f64 = 1.11;
/// A component on fewer entries than this is a spike in any number of modes.
const FEW_ENTRIES: f64 = 2.5;
/// A component that gains less than this many times its share of the noise is not signal.
const NOISE_GAIN: f64 = 4.0;

/// For each mode that is long enough to tell, the effective number of slabs in a column.
fn spreads<T: Field>(factors: &[Matrix<T>], f: usize) -> Vec<f64> {
    let spread = |factor: &Matrix<T>| {
        let total: f64 = factor.column(f).map(T::abs2).sum();
        1.0 / factor.column(f).map(|value| (value.abs2() / total).powi(2)).sum::<f64>()
    };
    factors.iter().filter(|factor| factor.rows() >= TELLING_LENGTH).map(spread).collect()
}

/// Whether a component lies on a single entry or fibre, as one does that a spike has captured.
pub(super) fn is_spike<T: Field>(factors: &[Matrix<T>], f: usize) -> bool {
    let spreads = spreads(factors, f);
    let single = spreads.iter().filter(|&&spread| spread < ONE_SLAB).count();
    single >= spreads.len().saturating_sub(1).max(2)
        || (spreads.len() >= 3 && spreads.iter().product::<f64>() < FEW_ENTRIES)
}

pub(super) fn spikes<T: Field>(factors: &[Matrix<T>]) -> usize {
    (0..factors[0].columns()).filter(|&f| is_spike(factors, f)).count()
}

pub(super) fn has_spike<T: Field>(factors: &[Matrix<T>]) -> bool {
    spikes(factors) > 0
}

/// Whether a component lies on fewer entries than half its loadings. It may be a true narrow peak,
/// but the residuals then say little of what else was missed.
pub(super) fn is_narrow<T: Field>(factors: &[Matrix<T>], f: usize) -> bool {
    let (spreads, loadings) =
        (spreads(factors, f), factors.iter().map(Matrix::rows).sum::<usize>());
    is_spike(factors, f)
        || (spreads.len() >= 3 && spreads.iter().product::<f64>() < 0.5 * loadings as f64)
}

impl<T: Field> Planner<'_, T> {
    /// Sets to zero each spare component that has settled on an outlier. It would add that outlier
    /// to the model, for a gain in likelihood no larger than that of fitting noise.
    pub(super) fn drop_spikes(&mut self, best: &mut Candidate<T>) -> Result<()> {
        let (objective, run) = (&best.verdict.objective, &mut best.run);
        let discounts = objective.penalty.width().is_some()
            && !matches!(self.options.loss, Loss::L1 | Loss::Huber);
        if !discounts || !self.problem.rules.is_empty() || best.verdict.spread <= best.verdict.floor
        {
            return Ok(());
        }
        let allowed = NOISE_GAIN * self.noise_share() / run.rank() as f64
            * objective.ordinary(&self.problem, run.cost);
        for f in 0..run.rank() {
            if is_spike(&run.factors, f) {
                let mut factors = run.factors.clone();
                (0..factors[0].rows()).for_each(|row| factors[0][(row, f)] = T::ZERO);
                let cost = self.problem.run(&objective.pass(&self.problem, &factors))?.cost;
                if cost - run.cost < allowed {
                    (run.factors, run.cost) = (factors, cost);
                }
            }
        }
        Ok(())
    }
}
