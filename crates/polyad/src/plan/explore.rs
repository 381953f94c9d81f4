//! The search for the best minimum. One good start is enough when the result proves itself;
//! otherwise further starts follow, on a core wherever that is cheaper.

use polyad_kernel::{Field, Matrix, Penalty};

use super::begin::Peak;
use super::spikes::{has_spike, is_narrow, is_spike, without};
use super::{Candidate, Planner};
use crate::algebra::inner_product;
use crate::noise::{NoiseKind, Route};
use crate::solve::{Goal, Objective, Run};
use crate::start::compress::Core;
use crate::start::search::{Effort, Minima, QUICK, search, squared_distance};
use crate::{Loss, Result, StopReason};

/// Iterations that a start gets before it is compared with the others.
const TRIAL_ITERATIONS: usize = 60;
/// Iterations after which the first start is checked for a component that fits noise, and the share
/// of such a component's gain that is not worth another step.
const FIRST_LOOK: usize = 10;
const IDLE_TOLERANCE: f64 = 0.03;
/// Entries for each slab above which a pass costs far more than a step on a core, and the most such
/// steps through a swamp.
const LEAST_FOR_SWAMP: u64 = 1000;
const SWAMP_ITERATIONS: usize = 200;
/// Rounds of compressing around the best model, and the minima of each that go on to the data.
const MOST_ROUNDS: usize = 6;
const FINALISTS: usize = 2;
/// Random starts on the data end when the best minimum was reached this often.
const AGREEMENT: usize = 3;

impl<T: Field> Planner<'_, T> {
    /// The best model that the options ask for.
    pub(super) fn best_model(&mut self) -> Result<Candidate<T>> {
        let goal = self.goal();
        if self.problem.energy == 0.0 {
            let zeros =
                self.problem.shape().iter().map(|&size| Matrix::zeros(size, self.options.rank));
            let mut run =
                Run { cost: 0.0, end: StopReason::Converged, ..Run::new(zeros.collect(), 0.0) };
            self.problem.rules.conform_zero(&mut run.factors);
            return Ok(Candidate { verdict: self.judge(&run, 1.0), run });
        }
        let (clipping, peak) = self.clipping();
        let spiky = peak != Peak::Harmless;
        let squared = Objective::SQUARED;
        let (first, other) = if spiky { (&clipping, &squared) } else { (&squared, &clipping) };
        let (searches, had_pilot) = (self.searches(), self.pilot.is_some());
        let mut trial = goal;
        if searches {
            trial = self.trial_goal();
            trial.iterations =
                trial.iterations.min(if spiky { 2 * FIRST_LOOK } else { FIRST_LOOK });
            // The first start most often wins, and a second look at it would cost a pass.
            if !spiky && self.options.loss != Loss::L1 && self.problem.rules.is_empty() {
                trial.tolerance = goal.tolerance;
            }
        }
        let mut best = match self.given_start() {
            Some(factors) => {
                self.starts += 1;
                self.refine(Run::new(factors, 1e-3), route(0), !spiky, goal)?
            }
            None => match self.hope_for_clean_data(searches && peak == Peak::Doubtful, trial)? {
                Some(candidate) => candidate,
                None => {
                    let run = self.first_start(first)?;
                    self.refine(run, route(0), !spiky, trial)?
                }
            },
        };
        if searches && best.run.end == StopReason::MaxIter {
            let goal = self.eased(&best, self.trial_goal());
            self.cross_swamp(&mut best)?;
            best = self.settle(best.run, Some(best.verdict), goal)?;
        }
        for start in 1..self.options.starts.unwrap_or(1) {
            if self.monitor.stop.is_none() {
                let run = self.random_start(&clipping)?;
                self.challenge(&mut best, run, route(start), goal)?;
            }
        }
        // A pilot has not seen all of the data, so it does not stand for its view.
        let used_pilot = had_pilot && self.pilot.take().is_none();
        let views = [used_pilot.then_some(first), (first != other).then_some(other)];
        if searches {
            self.look_further(&mut best, &clipping, views.into_iter().flatten())?;
        }
        if self.options.loss == Loss::Auto && self.isolate_corrupt_slabs(&best)? {
            let run = Run { history: best.run.history, ..Run::new(best.run.factors, 1e-3) };
            best = self.refine(run, Route::Discounting, false, goal)?;
            if searches {
                self.look_further(&mut best, &clipping, [&clipping])?;
            }
        }
        if searches {
            let goal = self.eased(&best, goal);
            best = self.settle(best.run, Some(best.verdict), goal)?;
            self.prune(&mut best, goal)?;
        }
        Ok(best)
    }

    /// A plain least-squares fit, if there is `reason` to try one and it finds Gaussian noise.
    fn hope_for_clean_data(&mut self, reason: bool, goal: Goal) -> Result<Option<Candidate<T>>> {
        if !reason || self.options.loss != Loss::Auto || !self.problem.rules.is_empty() {
            return Ok(None);
        }
        let mut run = self.first_start(&Objective::SQUARED)?;
        let verdict = self.try_least_squares(&mut run, goal)?.filter(|_| !has_spike(&run.factors));
        verdict.map(|verdict| self.settle(run, Some(verdict), goal)).transpose()
    }

    pub(super) fn trial_goal(&self) -> Goal {
        let goal = self.goal();
        Goal {
            tolerance: goal.tolerance.max(3e-3 * self.noise_share()),
            iterations: goal.iterations.min(TRIAL_ITERATIONS),
            ..goal
        }
    }

    /// Lets a slow least-squares run do its creeping on a core around its model, where that is cheap.
    fn cross_swamp(&mut self, best: &mut Candidate<T>) -> Result<()> {
        let (objective, rank) = (&best.verdict.objective, self.options.rank);
        let is_large = self.problem.entries()
            > LEAST_FOR_SWAMP * self.problem.shape().iter().sum::<usize>() as u64;
        if !objective.is_plain(&self.problem) || !is_large || self.fits_noise(best) {
            return Ok(());
        }
        let model = &best.run.factors;
        let Some(core) =
            Core::around(&self.problem, objective, model, &mut self.rng, &mut self.monitor)?
        else {
            return Ok(());
        };
        let effort = Effort {
            iterations: self.goal().iterations.min(SWAMP_ITERATIONS),
            ..self.effort(1, 0.0)
        };
        let mut found = search(
            &core,
            rank,
            &self.problem.rules,
            Some(model),
            effort,
            &mut self.rng,
            &mut self.monitor,
        )?
        .runs;
        let history = std::mem::take(&mut best.run.history);
        let earlier_steps = best.run.earlier_steps + found[0].history.len();
        best.run = Run {
            history,
            earlier_steps,
            ..Run::new(found.swap_remove(0).factors, Run::<T>::NEAR)
        };
        Ok(())
    }

    /// `goal`, or a looser one if a component of `best` fits noise. That one creeps for hundreds of
    /// iterations among minima that are all alike.
    fn eased(&self, best: &Candidate<T>, goal: Goal) -> Goal {
        let is_idle = || self.is_overfitted || (!self.is_proven(best) && self.fits_noise(best));
        if self.options.tol.is_some() || self.options.change_tol.is_some() || !is_idle() {
            return goal;
        }
        let idle = (IDLE_TOLERANCE * self.noise_share() / best.run.rank() as f64).min(1e-4);
        let most = if self.is_overfitted { 2 * FIRST_LOOK } else { usize::MAX };
        Goal { tolerance: goal.tolerance.max(idle), iterations: goal.iterations.min(most), ..goal }
    }

    /// Tries other starts until `best` proves itself or they stop improving on it. `views`
    /// are those of the data, clipped or not, that no start has taken yet.
    fn look_further<'v>(
        &mut self,
        best: &mut Candidate<T>,
        clipping: &Objective,
        views: impl IntoIterator<Item = &'v Objective>,
    ) -> Result<()> {
        let rank = self.options.rank;
        let done = |planner: &Self, best: &Candidate<T>| {
            planner.monitor.stop.is_some() || planner.is_proven(best)
        };
        if self.is_overfitted || done(self, best) || self.outweighs_residuals(best)? {
            return Ok(());
        }
        self.problem.enlarge_sample()?;
        let goal = self.eased(best, self.trial_goal());
        if let Some(view) = self.tight_clipping(best) {
            let run = self.first_start(&view)?;
            if self.challenge(best, run, Route::Discounting, goal)?.is_gt() && done(self, best) {
                return Ok(());
            }
        }
        if self.leaves_only_noise(best)? {
            return Ok(());
        }
        let is_squarable = self.problem.peak < 1e150;
        for other in views.into_iter().filter(|view| *view == clipping || is_squarable) {
            // What was clipped may have been the signal's peaks, and what was not may be spikes.
            let run = self.first_start(other)?;
            let route = if other == clipping { Route::Discounting } else { Route::Clipping };
            if !has_spike(&run.factors)
                && self.challenge(best, run, route, goal)?.is_gt()
                && done(self, best)
            {
                return Ok(());
            }
        }
        let mut compressed = true;
        let mut failures = 0;
        for round in 0..MOST_ROUNDS {
            let Some(improved) = self.search_around(best, route(round), goal)? else {
                compressed = false;
                break;
            };
            if improved && (done(self, best) || self.leaves_only_noise(best)?) {
                return Ok(());
            }
            failures = if improved { 0 } else { failures + 1 };
            let even = matches!(best.verdict.noise.law, NoiseKind::Gaussian | NoiseKind::Uneven);
            if failures >= if even { 1 } else { 2 } || self.monitor.stop.is_some() {
                break;
            }
        }

        if compressed && self.fits_noise(best) && !has_spike(&best.run.factors) {
            return Ok(());
        }

        let work = self.problem.entries() as usize * rank * T::PARTS * T::PARTS;
        let sparse = self.problem.density() < 0.75;
        let starts = match (compressed, sparse) {
            (false, _) | (_, true) => affordable(work, 3e6, 2..=16),
            _ if best.verdict.objective.is_plain(&self.problem) => 0,
            _ if best.run.factors.len() > 4 => affordable(work, 3e6, 1..=16),
            _ => affordable(work, 5e5, 0..=16),
        };
        let mut hits = 1;
        for start in 0..starts {
            let trusting = sparse && start % 2 == 0 && self.problem.peak < 1e8;
            let route = if trusting {
                Route::Trusting
            } else if start % 4 == 3 {
                Route::Clipping
            } else {
                Route::Discounting
            };
            // With few entries a slab, the best so far is often right but for a few runaway rows.
            let is_retry = sparse && start % 4 == 2;
            let mut run = if is_retry {
                Run::new(best.run.factors.clone(), Run::<T>::FAR)
            } else {
                self.random_start(clipping)?
            };
            if sparse || start % 2 == 0 {
                self.restrain(&mut run, route, goal)?;
            }
            let goal = Goal {
                iterations: self.goal().iterations.min(goal.iterations + run.history.len()),
                ..goal
            };
            match self.challenge(best, run, route, goal)? {
                std::cmp::Ordering::Greater => hits = 1,
                std::cmp::Ordering::Equal => hits += usize::from(!is_retry),
                std::cmp::Ordering::Less => {}
            }
            if hits >= AGREEMENT || done(self, best) {
                break;
            }
        }
        Ok(())
    }

    /// Searches a core of the data as `best` and `route` see it, and takes its best minima to the
    /// data. Returns whether one of them won, or `None` if a core would be too large.
    fn search_around(
        &mut self,
        best: &mut Candidate<T>,
        route: Route,
        goal: Goal,
    ) -> Result<Option<bool>> {
        let (verdict, rank) = (&best.verdict, self.options.rank);
        // The view must show what the model has missed, so it clips residuals and ignores none:
        // tightly for a weak, broad component, and widely for a narrow peak.
        let reach = if route == Route::Clipping { 15.0 } else { 2.0 };
        let penalty = match verdict.objective.penalty {
            Penalty::Squared => Penalty::Squared,
            Penalty::Bounded(width) if verdict.noise.law == NoiseKind::Uneven => {
                Penalty::Huber(width)
            }
            _ => Penalty::Huber((reach * verdict.spread).max(verdict.floor)),
        };
        let view = Objective { penalty, ..verdict.objective.clone() };
        let mut model = best.run.factors.clone();
        if self.is_robust() {
            let suspect = if route == Route::Clipping { is_spike } else { is_narrow };
            model[0] = without(&model, |f| suspect(&model, f)).swap_remove(0);
        }
        let Some(core) =
            Core::around(&self.problem, &view, &model, &mut self.rng, &mut self.monitor)?
        else {
            return Ok(None);
        };
        let ordinary =
            verdict.objective.ordinary(&self.problem, best.run.cost) / self.problem.mean_weight();
        let most = if self.fits_noise(best) { 5 } else { 16 };
        let effort = self
            .effort(affordable(core.values.len() * rank, 3e7, 4..=most), goal.tolerance * ordinary);
        let Minima { runs, starts, .. } = search(
            &core,
            rank,
            &self.problem.rules,
            Some(&model),
            effort,
            &mut self.rng,
            &mut self.monitor,
        )?;
        self.starts += starts - 1;

        // The core leans towards the model it was made from, unless it is the data's own.
        let finalists = if view.is_plain(&self.problem) { 1 } else { FINALISTS };
        let mut improved = false;
        for factors in runs.into_iter().take(finalists).map(|run| run.factors) {
            let near =
                0.1 * ordinary * self.noise_share() + 1e-12 * inner_product(&factors, &factors);
            if self.monitor.stop.is_none() && squared_distance(&factors, &best.run.factors) > near {
                let run = Run { earlier_steps: 3 * QUICK, ..Run::new(factors, Run::<T>::NEAR) };
                improved |= self.challenge(best, run, route, goal)?.is_gt();
            }
        }
        Ok(Some(improved))
    }
}

/// The routes take turns.
fn route(start: usize) -> Route {
    [Route::Discounting, Route::Clipping][start % 2]
}

/// How many starts of this much `work` a `budget` buys.
fn affordable(work: usize, budget: f64, range: std::ops::RangeInclusive<usize>) -> usize {
    ((budget / work as f64) as usize).clamp(*range.start(), *range.end())
}
