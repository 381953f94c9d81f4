//! The search for the best minimum. One good start is enough when the result proves itself;
//! otherwise further starts follow, on a core wherever that is cheaper.

use polyad_kernel::{Field, Matrix, Penalty};

use super::{Candidate, Planner};
use crate::algebra::inner_product;
use crate::noise::{Residuals, Verdict};
use crate::solve::als::{Sweeper, Target};
use crate::solve::{Goal, Objective, Run};
use crate::start::compress::Core;
use crate::start::search::{Effort, Minima, is_surely_best, search, squared_distance};
use crate::start::{algebraic, random_model};
use crate::{Init, Result, StopReason};

/// Data whose peak is within this factor of its upper quartile has no entry that could capture a
/// component, so its start is not clipped.
const LIGHT_TAILS: f64 = 25.0;
/// Iterations that a start gets before it is compared with the others.
const TRIAL_ITERATIONS: usize = 60;
/// Rounds of compressing around the best model, and the minima of each that go on to the data.
const MOST_ROUNDS: usize = 4;
const FINALISTS: usize = 2;
/// Random starts on the data end when the best minimum was reached this often.
const AGREEMENT: usize = 3;

impl<T: Field> Planner<'_, T> {
    /// The best model that the options ask for.
    pub(super) fn best_model(&mut self) -> Result<Candidate<T>> {
        let goal = self.goal();
        if self.problem.energy == 0.0 {
            let zeros = self.problem.shape().iter().map(|&size| Matrix::zeros(size, self.options.rank));
            let run = Run { cost: 0.0, end: StopReason::Converged, ..Run::new(zeros.collect(), 0.0) };
            return Ok(Candidate { verdict: self.judge(&run, 1.0), run });
        }
        let clipping = self.clipping();
        let searches = self.options.starts.is_none() && self.options.init.is_none() && self.options.start.is_none();
        let trial = if searches { self.trial_goal() } else { goal };
        let mut best = match self.given_start() {
            Some(factors) => {
                self.starts += 1;
                self.refine(Run::new(factors, 1e-3), true, goal)?
            }
            None => {
                let run = self.first_start(&clipping)?;
                self.refine(run, clipping == Objective::SQUARED, trial)?
            }
        };
        for _ in 1..self.options.starts.unwrap_or(1) {
            if self.monitor.stop.is_none() {
                let run = self.random_start(&clipping)?;
                self.challenge(&mut best, run, goal)?;
            }
        }
        if searches {
            self.look_further(&mut best, &clipping)?;
            best = self.settle(best.run, Some(best.verdict), goal)?;
        }
        Ok(best)
    }

    fn trial_goal(&self) -> Goal {
        let goal = self.goal();
        Goal { tolerance: goal.tolerance.max(3e-3 * self.noise_share()), iterations: goal.iterations.min(TRIAL_ITERATIONS) }
    }

    /// The objective whose influence is the data, clipped if a spike could capture a component.
    fn clipping(&self) -> Objective {
        if !self.is_robust() {
            return Objective::SQUARED;
        }
        let quartile = Residuals::new(&self.problem, &[]).quantile(0.75);
        if quartile == 0.0 || self.problem.peak.sqrt() <= LIGHT_TAILS * quartile {
            Objective::SQUARED
        } else {
            Objective::of(Penalty::Huber(2.5 * quartile))
        }
    }

    fn effort(&self, starts: usize, negligible: f64) -> Effort {
        Effort { starts, iterations: self.goal().iterations.min(100), negligible, threads: self.problem.threads }
    }

    /// The start that `init` names, or else the best of a few on a core of the clipped data.
    fn first_start(&mut self, clipping: &Objective) -> Result<Run<T>> {
        let rank = self.options.rank;
        if self.options.init == Some(Init::Random) {
            return self.random_start(clipping);
        }
        let Some(core) = Core::of_data(&self.problem, clipping, rank, &mut self.rng, &mut self.monitor)? else {
            return self.random_start(clipping);
        };
        let Some(init) = self.options.init else {
            let effort = self.effort(if self.options.starts.is_some() { 1 } else { 3 }, 0.0);
            let Minima { runs, starts } = search(&core, rank, None, effort, &mut self.rng, &mut self.monitor)?;
            self.starts += starts;
            return Ok(Run::new(core.lift(&runs[0].factors), Run::<T>::NEAR));
        };
        self.starts += 1;
        let solution = (init == Init::Algebraic).then(|| algebraic::two_slab(&core, rank, &mut self.rng)).flatten();
        let sweeps = usize::from(solution.is_none());
        let factors = solution.unwrap_or_else(|| algebraic::singular_vectors(&core, rank, &mut self.rng));
        self.swept(core.lift(&factors), clipping, sweeps)
    }

    fn random_start(&mut self, clipping: &Objective) -> Result<Run<T>> {
        self.starts += 1;
        let typical = Residuals::new(&self.problem, &[]).quantile(0.75).powi(2);
        let energy = if self.is_robust() && typical > 0.0 { typical * self.problem.entries() as f64 } else { self.problem.energy };
        let factors = random_model(&mut self.rng, self.problem.shape(), self.options.rank, energy);
        self.swept(factors, clipping, if self.solver == crate::Solver::GaussNewton { 4 } else { 0 })
    }

    /// A run from `factors`, after some least-squares sweeps over the clipped data.
    fn swept(&mut self, mut factors: Vec<Matrix<T>>, clipping: &Objective, sweeps: usize) -> Result<Run<T>> {
        let sweeper = Sweeper::new(&self.problem, Target::Influence(clipping, &[]), self.options.rank);
        for _ in 0..sweeps {
            if self.monitor.step(None) {
                sweeper.sweep(&mut factors, None)?;
                factors[0].scale(1.0 / self.problem.mean_weight());
            }
        }
        Ok(Run::new(factors, Run::<T>::FAR))
    }

    fn is_proven(&self, best: &Candidate<T>) -> bool {
        let (run, verdict) = (&best.run, &best.verdict);
        let share = self.problem.observed as f64 / self.problem.entries() as f64;
        if verdict.objective.penalty == Penalty::Squared {
            return is_surely_best(&run.factors, 2.0 * run.cost / (self.problem.mean_weight() * share));
        }
        let numbers = (self.problem.observed * T::PARTS as u64) as f64;
        let residual = if verdict.spread < verdict.floor { 0.0 } else { numbers * verdict.spread.powi(2) };
        let residuals = Residuals::new(&self.problem, &run.factors);
        is_surely_best(&run.factors, 0.5 * residual / (self.problem.mean_weight() * share))
            && !residuals.are_clustered((4.0 * verdict.spread).max(verdict.floor))
    }

    /// Tries other starts until `best` proves itself or they stop improving on it.
    fn look_further(&mut self, best: &mut Candidate<T>, clipping: &Objective) -> Result<()> {
        let (goal, rank) = (self.trial_goal(), self.options.rank);
        let done = |planner: &Self, best: &Candidate<T>| planner.monitor.stop.is_some() || planner.is_proven(best);
        if done(self, best) {
            return Ok(());
        }
        if *clipping != Objective::SQUARED && self.problem.peak < 1e150 {
            // What was clipped may have been the peaks of the signal.
            let run = self.first_start(&Objective::SQUARED)?;
            if !has_spike(&run.factors) && self.challenge(best, run, goal)?.is_gt() && done(self, best) {
                return Ok(());
            }
        }
        let mut compressed = false;
        for _ in 0..MOST_ROUNDS {
            let (objective, model) = (self.exploring(&best.verdict), &best.run.factors);
            let Some(core) = Core::around(&self.problem, &objective, model, &mut self.rng, &mut self.monitor)? else { break };
            compressed = true;
            let ordinary = objective.ordinary(&self.problem, best.run.cost) / self.problem.mean_weight();
            let effort = self.effort(affordable(core.values.len() * rank, 3e7, 4..=16), goal.tolerance * ordinary);
            let known = Some(core.lower(model));
            let Minima { runs, starts } = search(&core, rank, known, effort, &mut self.rng, &mut self.monitor)?;
            self.starts += starts - 1;
            // The core leans towards the model it was made from, unless it is the data's own.
            let finalists = if objective.is_plain(&self.problem) { 1 } else { FINALISTS };
            let mut improved = false;
            for run in runs.iter().take(finalists + 1).map(|run| core.lift(&run.factors)).enumerate() {
                let near = 0.1 * ordinary * self.noise_share() + 1e-12 * inner_product(&run.1, &run.1);
                if run.0 < finalists && self.monitor.stop.is_none() && squared_distance(&run.1, &best.run.factors) > near {
                    improved |= self.challenge(best, Run::new(run.1, Run::<T>::NEAR), goal)?.is_gt();
                }
            }
            if done(self, best) {
                return Ok(());
            }
            if !improved {
                break;
            }
        }

        let work = self.problem.entries() as usize * rank * T::PARTS * T::PARTS;
        let sparse = 4 * self.problem.observed < 3 * self.problem.entries();
        let starts = match (compressed, sparse) {
            (false, _) | (_, true) => affordable(work, 3e6, 2..=16),
            _ if best.verdict.objective.is_plain(&self.problem) => 0,
            _ => affordable(work, 5e5, 0..=12),
        };
        let mut hits = 1;
        for _ in 0..starts {
            let run = self.random_start(clipping)?;
            match self.challenge(best, run, goal)? {
                std::cmp::Ordering::Greater => hits = 1,
                std::cmp::Ordering::Equal => hits += 1,
                std::cmp::Ordering::Less => {}
            }
            if hits >= AGREEMENT || done(self, best) {
                break;
            }
        }
        Ok(())
    }

    /// The objective whose influence shows what a model has missed: it clips, and never ignores.
    fn exploring(&self, verdict: &Verdict) -> Objective {
        match verdict.objective.penalty {
            Penalty::Squared => Objective::SQUARED,
            Penalty::Bounded(width) => Objective { penalty: Penalty::Huber(width), ..verdict.objective.clone() },
            _ => Objective { penalty: Penalty::Huber((2.0 * verdict.spread).max(verdict.floor)), ..verdict.objective.clone() },
        }
    }

    /// Refines `run`, and makes it the best if it is. Returns how it compared, with differences
    /// that are small beside the statistical error as equal.
    fn challenge(&mut self, best: &mut Candidate<T>, run: Run<T>, goal: Goal) -> Result<std::cmp::Ordering> {
        let rival = self.refine(run, false, goal)?;
        // Costs compare only under one penalty: that of the tighter fit, kept above rounding.
        let tighter = if rival.verdict.spread < best.verdict.spread { &rival.verdict } else { &best.verdict };
        let floor = 100.0 * rival.verdict.floor.max(best.verdict.floor);
        let common = match tighter.objective.penalty.width() {
            Some(_) if tighter.spread < floor => Objective::of(Penalty::Logarithmic(floor)),
            _ => tighter.objective.clone(),
        };
        let cost = |candidate: &Candidate<T>| -> Result<f64> {
            let known = candidate.verdict.objective == common && candidate.run.end == StopReason::Converged;
            Ok(if known { candidate.run.cost } else { self.problem.run(&common.pass(&self.problem, &candidate.run.factors))?.cost })
        };
        let (old, new) = (cost(best)?, cost(&rival)?);
        let margin = 0.02 * self.noise_share() * common.ordinary(&self.problem, old.min(new));
        if new < old {
            *best = rival;
        }
        Ok(if (old - new).abs() <= margin { std::cmp::Ordering::Equal } else { old.total_cmp(&new) })
    }
}

/// How many starts of this much `work` a `budget` buys.
fn affordable(work: usize, budget: f64, range: std::ops::RangeInclusive<usize>) -> usize {
    ((budget / work as f64) as usize).clamp(*range.start(), *range.end())
}

/// Whether some component lies on a single entry or fibre, as one does that a spike has captured.
fn has_spike<T: Field>(factors: &[Matrix<T>]) -> bool {
    let concentrated = |factor: &Matrix<T>, f: usize| {
        let squares = factor.column(f).map(T::abs2);
        squares.clone().fold(0.0, f64::max) > 0.95 * squares.sum::<f64>()
    };
    let spike = |f: usize| factors.iter().filter(|factor| concentrated(factor, f)).count() >= (factors.len() - 1).max(2);
    (0..factors[0].columns()).any(spike)
}
