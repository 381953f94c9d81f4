//! The starts of a fit, made from the data as a robust loss may safely see it.

use polyad_kernel::{Field, Matrix, Penalty};

use super::Planner;
use crate::noise::Residuals;
use crate::solve::als::{Sweeper, Target};
use crate::solve::{Objective, Run};
use crate::start::compress::Core;
use crate::start::search::{Effort, Minima, search};
use crate::start::{algebraic, random_model};
use crate::{Init, Result};

/// No entry can capture a component, so the first start needs no clipping, if the peak is within
/// this factor of the upper quartile and has this small a share of a typical component's energy.
const LIGHT_TAILS: f64 = 300.0;
const HARMLESS_PEAK: f64 = 0.05;
/// The data is clipped at this multiple of its upper quartile.
const CLIPPING: f64 = 2.5;

impl<T: Field> Planner<'_, T> {
    /// The objective whose influence is the data, clipped if the loss is robust; and whether a
    /// spike could capture a component without that.
    pub(super) fn clipping(&self) -> (Objective, bool) {
        let quartile =
            if self.is_robust() { Residuals::new(&self.problem, &[]).quantile(0.75) } else { 0.0 };
        if quartile == 0.0 {
            return (Objective::SQUARED, false);
        }
        let room = HARMLESS_PEAK * self.problem.observed as f64 / self.options.rank as f64;
        let spiky = self.problem.peak > room.min(LIGHT_TAILS * LIGHT_TAILS) * quartile * quartile;
        (Objective::of(Penalty::Huber(CLIPPING * quartile)), spiky)
    }

    pub(super) fn effort(&self, starts: usize, negligible: f64) -> Effort {
        Effort {
            starts,
            iterations: self.goal().iterations.min(100),
            negligible,
            threads: self.problem.threads,
        }
    }

    /// The start that `init` names, or else the best of a few on a core of the clipped data.
    pub(super) fn first_start(&mut self, clipping: &Objective) -> Result<Run<T>> {
        let rank = self.options.rank;
        if self.options.init == Some(Init::Random) {
            return self.random_start(clipping);
        }
        let Some(core) =
            Core::of_data(&self.problem, clipping, rank, &mut self.rng, &mut self.monitor)?
        else {
            return self.random_start(clipping);
        };
        let Some(init) = self.options.init else {
            let effort = self.effort(if self.options.starts.is_some() { 1 } else { 3 }, 0.0);
            let Minima { runs, starts } = search(
                &core,
                rank,
                &self.problem.rules,
                None,
                effort,
                &mut self.rng,
                &mut self.monitor,
            )?;
            self.starts += starts;
            return Ok(Run {
                earlier_steps: runs[0].history.len(),
                ..Run::new(runs[0].factors.clone(), Run::<T>::NEAR)
            });
        };
        self.starts += 1;
        let solution = (init == Init::Algebraic)
            .then(|| algebraic::two_slab(&core, rank, &mut self.rng))
            .flatten();
        let sweeps = usize::from(solution.is_none());
        let factors =
            solution.unwrap_or_else(|| algebraic::singular_vectors(&core, rank, &mut self.rng));
        self.swept(core.lift(&factors), clipping, sweeps)
    }

    pub(super) fn random_start(&mut self, clipping: &Objective) -> Result<Run<T>> {
        self.starts += 1;
        let typical = Residuals::new(&self.problem, &[]).quantile(0.75).powi(2);
        let energy = if self.is_robust() && typical > 0.0 {
            typical * self.problem.entries() as f64
        } else {
            self.problem.energy
        };
        let factors = random_model(
            &mut self.rng,
            self.problem.shape(),
            self.options.rank,
            energy,
            &self.problem.rules,
        );
        let sweeps = if self.problem.is_plain() { 4 } else { 1 };
        self.swept(
            factors,
            clipping,
            if self.solver == crate::Solver::GaussNewton { sweeps } else { 0 },
        )
    }

    /// A run from `factors`, after some least-squares sweeps over the clipped data.
    pub(super) fn swept(
        &mut self,
        mut factors: Vec<Matrix<T>>,
        clipping: &Objective,
        sweeps: usize,
    ) -> Result<Run<T>> {
        let sweeper =
            Sweeper::new(&self.problem, Target::Influence(clipping, &[]), self.options.rank);
        for _ in 0..sweeps {
            if self.monitor.step(None) {
                sweeper.sweep(&mut factors, None)?;
                factors[0].scale(1.0 / self.problem.mean_weight());
            }
        }
        Ok(Run::new(factors, Run::<T>::FAR))
    }
}
