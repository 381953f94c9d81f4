//! Takes one start to a minimum, renewing the noise model as the residuals shrink.

use polyad_kernel::{Field, Penalty};

use super::{Candidate, Fitter};
use crate::cp::solve::{Goal, Run, absolute, als, atld, gauss_newton};
use crate::cp::subspace;
use crate::noise::{Approach, Assumptions, NoiseModel, Objective};
use crate::tuning::{INNER_ITERATIONS, LOOSE, MOST_WAVERING, NOTICEABLE};
use crate::{Loss, Result, Solver, StopReason};

impl<T: Field> Fitter<'_, T> {
    pub(super) fn descend(
        &mut self,
        objective: &Objective<T>,
        run: &mut Run<T>,
        goal: Goal,
    ) -> Result<()> {
        let (solver, problem, monitor) = (self.solver(objective), &self.problem, &mut self.monitor);
        (run.is_resting, run.tolerance) = (false, goal.tolerance);
        let may_compress = self.options.solver == Solver::Auto
            && self.rules.suit_any_rank()
            && (self.affords_rows || problem.is_plain());
        if may_compress && subspace::suits(problem, objective, run.rank()) {
            subspace::descend(problem, (objective, &self.rules), run, goal, monitor)?;
            if run.end != StopReason::Stalled {
                self.rules.clear_empty_slabs(&problem.coverage, &mut run.factors);
                return Ok(());
            }
        }
        match solver {
            Solver::Atld => atld::descend(problem, run, goal, monitor),
            Solver::Als => als::descend(
                problem,
                (objective, &self.rules),
                self.options.solver == Solver::Auto,
                run,
                goal,
                monitor,
            ),
            Solver::Auto | Solver::GaussNewton => {
                gauss_newton::descend(problem, objective, run, goal, monitor)
            }
            _ => absolute::descend(problem, solver == Solver::AlternatingLp, run, goal, monitor),
        }?;
        self.rules.clear_empty_slabs(&problem.coverage, &mut run.factors);
        Ok(())
    }

    /// A short, inexact run towards `goal`.
    pub(super) fn inner_goal(&self, run: &Run<T>, goal: Goal) -> Goal {
        let iterations = goal.iterations.min(run.history.len() + INNER_ITERATIONS);
        Goal::new(goal.tolerance.max(LOOSE * self.noise_share()), iterations)
    }

    /// What the user said of the noise. A start that is only on trial needs no sharp corner of `l1`,
    /// and the last smoothing costs its own size times the share of residuals that should be zero.
    fn assumptions(&self, goal: Goal) -> Assumptions {
        let least = if self.problem.observed <= 2000 { 1e-6 } else { 1e-3 };
        let smoothing = if goal.tolerance > self.goal().tolerance { NOTICEABLE } else { least };
        let options = &self.options;
        Assumptions {
            loss: self.loss,
            scale: options.scale,
            df: options.df,
            alpha: options.alpha,
            smoothing,
            known: options.noise.clone(),
            slabs: None,
        }
    }

    /// Follows `approach` until the residuals stop shrinking, and returns its last objective. The
    /// final loss could give up on what a rough model has not reached yet.
    pub(super) fn approach(
        &mut self,
        run: &mut Run<T>,
        approach: Approach,
        goal: Goal,
    ) -> Result<Objective<T>> {
        let (mut previous, mut used) = (f64::INFINITY, self.rough.clone());
        loop {
            let (objective, width) = approach.objective(&self.problem, &self.rough, &run.factors);
            let worthwhile =
                if run.end == StopReason::Converged { 0.5 } else { 1.0 - 0.5 * NOTICEABLE };
            if width >= worthwhile * previous || !run.may_go_on(goal, &self.monitor) {
                return Ok(used);
            }
            self.descend(&objective, run, self.inner_goal(run, goal))?;
            (previous, used) = (width, objective);
        }
    }

    /// Makes a start one that the constraints and the loss allow.
    pub(super) fn admit(&self, run: &mut Run<T>) -> Result<()> {
        if !self.rules.is_empty() {
            self.rules.conform(&mut run.factors)?;
        }
        if self.loss == Loss::Poisson {
            lift_zeros(run);
        }
        Ok(())
    }

    /// Takes a start to a minimum of the loss.
    pub(super) fn refine(
        &mut self,
        mut run: Run<T>,
        approach: Approach,
        goal: Goal,
    ) -> Result<Candidate<T>> {
        let approach = match (self.loss, approach) {
            (Loss::L2, _) => Approach::Trusting,
            (Loss::Auto, _) | (_, Approach::Discounting) => approach,
            _ => Approach::Clipping,
        };
        let is_even = self.rough == Objective::SQUARED && self.problem.density() > 1.0 - 1e-9;
        let (used, inner_goal) = if self.options.solver.own_loss().is_some() {
            self.descend(&Objective::SQUARED, &mut run, goal)?;
            let noise = NoiseModel::estimate(
                &mut self.problem,
                &Assumptions { loss: self.loss, ..Assumptions::default() },
                &run.factors,
                &Objective::SQUARED,
                None,
            )?;
            return Ok(Candidate { run, used: Objective::SQUARED, noise });
        } else if self.loss == Loss::Poisson {
            (Objective::SQUARED.with(Penalty::Poisson), Some(goal))
        } else if approach == Approach::Trusting && is_even {
            // Least squares is most often the answer, and a second look at it would cost a pass.
            let iterations = if self.is_robust() {
                self.inner_goal(&run, goal).iterations
            } else {
                goal.iterations
            };
            let quick_tolerance = self.goal().tolerance;
            (
                Objective::SQUARED,
                Some(Goal { iterations, quick_tolerance, ..self.beside_misfit(goal) }),
            )
        } else {
            if approach != Approach::Trusting {
                self.problem.enlarge_sample()?;
            }
            (self.approach(&mut run, approach, goal)?, None)
        };
        self.alternate(run, used, None, inner_goal, goal)
    }

    /// Goes on from the best model under the constraints' penalties, which take their units from it.
    pub(super) fn penalise(&mut self, best: Candidate<T>) -> Result<Candidate<T>> {
        if !self.rules.has_penalties() || self.problem.energy == 0.0 {
            return Ok(best);
        }
        let (Candidate { mut run, mut used, noise }, mut goal) = (best, self.goal());
        if let Penalty::SmoothAbsolute(corner) = &mut used.penalty {
            // A sharp corner would give all the weight to the few entries that are fitted exactly.
            *corner = corner.max(noise.choice.spread);
        }
        let weights = used.at_loadings(&self.problem, &run.factors, &run.factors)?;
        self.rules.arm(&run.factors, weights.first());
        goal.iterations = goal.iterations.saturating_add(run.history.len());
        als::penalise(&self.problem, (&used, &self.rules), &mut run, goal, &mut self.monitor)?;
        let assumed = self.assumptions(goal);
        let noise = NoiseModel::estimate(&mut self.problem, &assumed, &run.factors, &used, None)?;
        Ok(Candidate { run, used, noise })
    }

    /// Goes on with a candidate, to a stricter `goal`.
    pub(super) fn resume(
        &mut self,
        Candidate { run, used, noise }: Candidate<T>,
        goal: Goal,
    ) -> Result<Candidate<T>> {
        let is_there = run.end == StopReason::Converged && run.tolerance <= goal.tolerance;
        self.alternate(run, used, Some(noise), (!is_there).then_some(goal), goal)
    }

    /// Takes turns at lowering `used`, first as far as `inner_goal`, and estimating the noise, until they agree.
    pub(super) fn alternate(
        &mut self,
        mut run: Run<T>,
        mut used: Objective<T>,
        mut last: Option<NoiseModel<T>>,
        mut inner_goal: Option<Goal>,
        goal: Goal,
    ) -> Result<Candidate<T>> {
        let (assumed, last_was_known, mut wavering) = (self.assumptions(goal), last.is_some(), 0);
        let mut tightest = last.as_ref().map_or(f64::INFINITY, |last| last.choice.spread);
        loop {
            if let Some(inner_goal) = inner_goal {
                self.descend(&used, &mut run, inner_goal)?;
            }
            let mut noise = match last.take() {
                Some(last) if last.inspection.factors == run.factors && self.loss != Loss::L1 => {
                    last
                }
                last => {
                    let noise = NoiseModel::estimate(
                        &mut self.problem,
                        &assumed,
                        &run.factors,
                        &used,
                        last.as_ref(),
                    )?;
                    // Two laws that explain the residuals equally well can take turns for ever.
                    let is_sharpening = noise.objective.penalty.width()
                        < used.penalty.width().map(|width| 0.5 * width)
                        && self.loss == Loss::L1;
                    wavering += usize::from(
                        !is_sharpening && noise.choice.spread > (1.0 - NOTICEABLE) * tightest,
                    );
                    tightest = tightest.min(noise.choice.spread);
                    noise
                }
            };
            if let Some(last_step) = &mut run.last_step {
                let measured = 0.5 * noise.inspection.sums.energy;
                last_step.confirm(run.cost, measured);
                run.cost = measured;
            }
            if run.end == StopReason::Converged
                && run.tolerance > self.goal().tolerance
                && inner_goal.is_some_and(|inner_goal| inner_goal.quick_tolerance > 0.0)
            {
                noise.test_structure(&self.problem, &used)?;
            }
            let goal =
                if noise.is_inexact(&self.problem) { self.beside_misfit(goal) } else { goal };
            let has_arrived = inner_goal
                .map_or(last_was_known, |_| run.tolerance <= goal.tolerance)
                && run.end != StopReason::MaxIter
                && run.last_step.as_ref().is_none_or(|last_step| last_step.suffices(goal));
            // Weights that follow the model are out of date once it has moved by its statistical error.
            let has_moved = used.variance.is_some()
                && run.gain() > self.noise_share() * used.ordinary(&self.problem, run.cost);
            let is_rough = inner_goal.is_none() && !last_was_known;
            let mut renews =
                (is_rough || noise.differs_from(&used) || has_moved) && wavering <= MOST_WAVERING;
            let is_last = run.history.len() >= goal.iterations;
            if (!renews || is_last)
                && let Some(even) = noise.unless_biased(&self.problem, &assumed)?
            {
                (noise, renews, wavering) = (even, true, 0);
            }
            run.is_resting = false;
            if (has_arrived && !renews) || !run.may_go_on(goal, &self.monitor) {
                return Ok(Candidate { run, used, noise });
            }
            if renews || (used.variance.is_some() && noise.objective.variance.is_some()) {
                used = noise.objective.clone();
            }
            inner_goal =
                Some(if renews && self.is_robust() { self.inner_goal(&run, goal) } else { goal });
            last = Some(noise);
        }
    }
}

/// Raises the loadings that least squares left at 0. A count there would have no likelihood.
fn lift_zeros<T: Field>(run: &mut Run<T>) {
    for factor in &mut run.factors {
        let (rank, rows) = (factor.columns(), factor.rows() as f64);
        let least: Vec<f64> = factor
            .column_norms()
            .iter()
            .map(|norm| (0.01 * norm / rows.sqrt()).max(1e-10))
            .collect();
        factor
            .values_mut()
            .iter_mut()
            .enumerate()
            .for_each(|(at, value)| *value = T::real(value.re().max(least[at % rank])));
    }
}
