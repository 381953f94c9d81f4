//! Judges minima: whether one needs no rival, and which of two is the better.

use polyad_kernel::{Field, Matrix, Penalty};

use super::{Candidate, Planner};
use crate::algebra::contributions;
use crate::noise::{NoiseKind, Residuals, Route};
use crate::solve::{Goal, Objective, Run};
use crate::start::search::{QUICK, is_surely_best};
use crate::{Result, StopReason};

/// With more parameters than this for each entry, a robust loss has many minima close together.
const CROWDED: f64 = 0.12;
/// A component that fits noise alone explains at most about this many variances for each loading.
const NOISE_COMPONENT: f64 = 5.0;

impl<T: Field> Planner<'_, T> {
    /// Whether the model explains the data so clearly that no other start can beat it.
    pub(super) fn is_proven(&self, best: &Candidate<T>) -> bool {
        let (run, verdict) = (&best.run, &best.verdict);
        if verdict.objective.penalty == Penalty::Squared {
            return is_surely_best(run, 2.0 * run.cost / self.problem.mean_weight(), QUICK);
        }
        let numbers = (self.problem.observed * T::PARTS as u64) as f64;
        let residual = match verdict.noise.law {
            _ if verdict.spread < verdict.floor => 0.0,
            // A missed component looks like uneven noise, and the loss has capped its share.
            NoiseKind::Uneven => 20.0 * run.cost,
            _ => numbers * verdict.spread.powi(2),
        };
        let residuals = Residuals::new(&self.problem, &run.factors);
        is_surely_best(run, 0.5 * residual / self.problem.mean_weight(), 3 * QUICK)
            && !has_spike(&run.factors)
            && (residual == 0.0 || self.problem.parameter_share(run.rank()) < CROWDED)
            && !residuals.are_clustered((4.0 * verdict.spread).max(verdict.floor))
    }

    /// Whether the weakest component is no more than what fitting even noise would give. Such a model
    /// has countless minima, none of them better in any way that matters.
    pub(super) fn fits_noise(&self, best: &Candidate<T>) -> bool {
        let numbers = (self.problem.shape().iter().sum::<usize>() * T::PARTS) as f64;
        let level = NOISE_COMPONENT * numbers * best.verdict.noise.effective_scale.powi(2)
            / self.problem.mean_weight();
        let roomy = self.problem.parameter_share(best.run.rank()) < CROWDED;
        roomy
            && contributions(&best.run.factors).into_iter().any(|contribution| contribution < level)
            && !Residuals::new(&self.problem, &best.run.factors).are_uneven()
    }

    /// Refines `run`, and makes it the best if it is. Returns how it compared, with differences
    /// that are small beside the statistical error as equal.
    pub(super) fn challenge(
        &mut self,
        best: &mut Candidate<T>,
        run: Run<T>,
        route: Route,
        goal: Goal,
    ) -> Result<std::cmp::Ordering> {
        let rival = self.refine(run, route, false, goal)?;
        // Costs compare only under one penalty: that of the tighter fit, kept above rounding.
        let tighter =
            if rival.verdict.spread < best.verdict.spread { &rival.verdict } else { &best.verdict };
        let floor = 100.0 * rival.verdict.floor.max(best.verdict.floor);
        let common = match tighter.objective.penalty.width() {
            Some(_) if tighter.spread < floor => Objective::of(Penalty::Logarithmic(floor)),
            _ => tighter.objective.clone(),
        };
        let cost = |candidate: &Candidate<T>| -> Result<f64> {
            let known = self.solver.own_loss().is_none()
                && candidate.verdict.objective == common
                && candidate.run.end == StopReason::Converged;
            Ok(if known {
                candidate.run.cost
            } else {
                self.problem.run(&common.pass(&self.problem, &candidate.run.factors))?.cost
            })
        };
        let (old, new) = (cost(best)?, cost(&rival)?);
        let slack = if self.fits_noise(best) { 2.0 / best.run.rank() as f64 } else { 0.02 };
        let margin = slack * self.noise_share() * common.ordinary(&self.problem, old.min(new));
        if new < old {
            *best = rival;
        }
        Ok(if (old - new).abs() <= margin {
            std::cmp::Ordering::Equal
        } else {
            old.total_cmp(&new)
        })
    }
}

/// Whether a component lies on a single entry or fibre, as one does that a spike has captured.
pub(super) fn is_spike<T: Field>(factors: &[Matrix<T>], f: usize) -> bool {
    let concentrated = |factor: &&Matrix<T>| {
        let squares = factor.column(f).map(T::abs2);
        squares.clone().fold(0.0, f64::max) > 0.95 * squares.sum::<f64>()
    };
    let long = factors.iter().filter(|factor| factor.rows() > 1);
    long.clone().filter(concentrated).count() >= long.count().saturating_sub(1).max(2)
}

pub(super) fn has_spike<T: Field>(factors: &[Matrix<T>]) -> bool {
    (0..factors[0].columns()).any(|f| is_spike(factors, f))
}
