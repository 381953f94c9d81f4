//! The loop of a search: propose, refine and compare until a rule stops it, then finish the winner.

use polyad_kernel::{Field, Matrix};

use super::judge::Judged;
use super::propose::Refinement;
use super::table::{self, Best, ROWS, Row, Situation, Start};
use super::{Candidate, Fitter, components};
use crate::cp::solve::{Goal, Run};
use crate::cp::start::compress::Core;
use crate::multilinear::model::rotate_to_svd;
use crate::noise::{Approach, Assumptions, NoiseModel, Objective};
use crate::optim::search::stop;
use crate::optim::trace::{Attempt, Fate, Trace};
use crate::tuning::{
    AGREEMENT, BUDGET, INNER_ITERATIONS, LOOSE, MOST_STARTS, NOTICEABLE, QUICK, SLAB_PRICE, SPARSE,
    SWAMPED,
};
use crate::{Loss, Result, StopReason};

/// The best candidate so far, and how it came about.
struct Record<T: Field> {
    best: Option<Judged<T>>,
    trace: Trace,
    /// The passes and the seconds that the attempts account for.
    spent: (usize, f64),
}

impl<T: Field> Fitter<'_, T> {
    /// The best model that the options ask for.
    pub(super) fn best_model(&mut self) -> Result<(Candidate<T>, Trace)> {
        if self.problem.energy == 0.0 {
            return Ok((
                self.zeros()?,
                Trace { attempts: Vec::new(), ending: "the data is all zeros".into() },
            ));
        }
        let mut record = Record { best: None, trace: Trace::default(), spent: (0, 0.0) };
        let ending = if self.searches() {
            let ending = self.search(&mut record)?;
            self.finish(&mut record)?;
            self.drop_suspects(&mut record)?;
            ending
        } else {
            self.follow_orders(&mut record)?
        };
        record.trace.ending =
            if self.monitor.stop.is_some() { "it was cut short" } else { ending }.into();
        Ok((record.best.expect("the first start always wins").candidate, record.trace))
    }

    /// The best model of a search that begins with `best` in hand.
    pub(super) fn improve(&mut self, best: Judged<T>) -> Result<Judged<T>> {
        let mut record = Record { best: Some(best), trace: Trace::default(), spent: (0, 0.0) };
        self.search(&mut record)?;
        Ok(record.best.expect("a search keeps its best"))
    }

    fn zeros(&mut self) -> Result<Candidate<T>> {
        let zeros = self.problem.shape().iter().map(|&size| Matrix::zeros(size, self.options.rank));
        let mut run =
            Run { cost: 0.0, end: StopReason::Converged, ..Run::new(zeros.collect(), 0.0) };
        self.rules.conform_zero(&mut run.factors);
        let noise = NoiseModel::estimate(
            &mut self.problem,
            &Assumptions::default(),
            &run.factors,
            &Objective::SQUARED,
            None,
        )?;
        Ok(Candidate { run, used: Objective::SQUARED, noise })
    }

    pub(super) fn situation(&self, best: Option<&Judged<T>>) -> Situation {
        let (problem, rank) = (&self.problem, self.options.rank);
        let describe = |best: &Judged<T>| {
            let noise = &best.candidate.noise;
            let is_swamped = |[median, quartile, _]: [f64; 3]| {
                quartile > SWAMPED * median && noise.residuals.median() > median / SWAMPED
            };
            Best {
                has_converged: best.has_converged,
                has_outliers: noise.is_spiky(problem),
                has_growth: noise.metric.variance.is_some(),
                has_peaks: noise.is_misfit() && self.invites_capture(&best.candidate.run),
                has_lone: noise.may_lack_a_component()
                    && !noise.is_tied
                    && best.components.iter().any(components::Component::is_lone),
                has_idle: !best.idle.is_empty(),
                is_misfit: noise.is_misfit(),
                has_suspect: !best.suspects.is_empty(),
                is_swamped: self.is_robust() && is_swamped(self.sizes()),
            }
        };
        let work = problem.entries() as f64 * (rank * T::PARTS * T::PARTS) as f64;
        Situation {
            is_robust: self.is_robust(),
            peak_share: if problem.energy < 1e150 {
                problem.peak / problem.energy
            } else {
                f64::NAN
            },
            has_pilot: self.pilot.is_some(),
            has_core: Core::can_surround(problem, rank),
            is_sparse: problem.density() < SPARSE,
            affordable: ((BUDGET[1] / work) as usize).min(MOST_STARTS),
            best: best.map(describe),
        }
    }

    /// The starts that the user has asked for.
    fn follow_orders(&mut self, record: &mut Record<T>) -> Result<&'static str> {
        let now = self.situation(None);
        for number in 0..self.options.starts.unwrap_or(1) {
            if number == 0 || self.monitor.stop.is_none() {
                self.attempt(
                    record,
                    table::prescribed(&now, self.options.start.is_some(), number),
                    self.goal(),
                )?;
            }
        }
        Ok("the starts were prescribed")
    }

    /// Tries rows of the table until a rule stops it, and returns the reason.
    fn search(&mut self, record: &mut Record<T>) -> Result<&'static str> {
        let (mut tried, mut arrivals, mut wins) = ([0; ROWS.len()], 1, 0);
        let mut evidence = None;
        loop {
            if let Some(best) = &record.best {
                if self.monitor.stop.is_some() {
                    return Ok("it was cut short");
                }
                let evidence =
                    evidence.insert(evidence.map_or_else(|| self.evidence(best, arrivals), Ok)?);
                evidence.arrivals = evidence.arrivals.max(arrivals);
                if let Some(reason) = stop(evidence, &self.options.without) {
                    return Ok(reason);
                }
            }
            let now = self.situation(record.best.as_ref());
            let Some(at) = table::next(&now, &tried, |name| self.uses(name) || now.best.is_none())
            else {
                break;
            };
            let fate = self.attempt(record, ROWS[at], self.trial(record.best.as_ref()))?;
            tried[at] += 1;
            if fate == Fate::Won {
                (arrivals, evidence, wins) = (1, None, wins + 1);
                (0..ROWS.len())
                    .filter(|&at| {
                        wins <= 2 * AGREEMENT
                            && matches!(
                                ROWS[at].start,
                                Start::Around(_) | Start::Beneath | Start::Isolating
                            )
                    })
                    .for_each(|at| tried[at] = 0);
            } else if fate == Fate::Tied && matches!(ROWS[at].start, Start::Random(_)) {
                arrivals += 1;
            }
        }
        Ok("no other start was worth trying")
    }

    /// The goal of a start on trial.
    fn trial(&self, best: Option<&Judged<T>>) -> Goal {
        let goal = best.map_or(self.goal(), |best| self.eased(best));
        let tolerance = goal.tolerance.max(0.3 * LOOSE * LOOSE * self.noise_share());
        Goal { tolerance, iterations: goal.iterations.min(5 * INNER_ITERATIONS / 2), ..goal }
    }

    /// The goal of the finished fit, or a looser one if a component of `best` fits noise. That one
    /// would creep for hundreds of iterations among minima that are all alike.
    fn eased(&self, best: &Judged<T>) -> Goal {
        let goal = self.goal();
        let is_free =
            best.has_spare && self.options.tol.is_none() && self.options.change_tol.is_none();
        let idle = (0.3 * LOOSE * self.noise_share() / self.options.rank as f64).min(1e-4);
        let goal = if best.candidate.noise.is_inexact(&self.problem) {
            self.beside_misfit(goal)
        } else {
            goal
        };
        Goal { tolerance: if is_free { goal.tolerance.max(idle) } else { goal.tolerance }, ..goal }
    }

    /// Refines what `row` proposes, and returns the best fate of that.
    fn attempt(&mut self, record: &mut Record<T>, row: Row, goal: Goal) -> Result<Fate> {
        let mut fate = Fate::Declined;
        for (mut run, refinement) in self.propose(row.start, record.best.as_ref())? {
            self.admit(&mut run)?;
            let inner_goal = self.inner_goal(&run, goal);
            let candidate = match (refinement, &record.best) {
                (Refinement::From(objective), _) => {
                    self.alternate(run, objective, None, Some(inner_goal), goal)?
                }
                (Refinement::OwnNoise, Some(best)) if row.start == Start::Isolating => {
                    // A few steps show whether the others can gain the slab's price.
                    let rough = self.rough.clone();
                    self.descend(
                        &rough,
                        &mut run,
                        Goal { iterations: inner_goal.iterations.min(QUICK / 2), ..inner_goal },
                    )?;
                    if run.cost
                        > 0.5
                            * (1.0 + 1.0 / SLAB_PRICE)
                            * rough.cost(&self.problem, &best.candidate.run.factors)?
                    {
                        continue;
                    }
                    self.refine(run, row.approach, goal)?
                }
                (Refinement::BestObjective { is_rough }, Some(Judged { candidate: best, .. })) => {
                    if is_rough {
                        self.approach(&mut run, row.approach, goal)?;
                    }
                    self.descend(&best.used, &mut run, goal)?;
                    Candidate { run, used: best.used.clone(), noise: best.noise.clone() }
                }
                _ => self.refine(run, row.approach, goal)?,
            };
            fate = fate.min(self.enter(record, row.name, Some(candidate))?);
        }
        if fate == Fate::Declined {
            self.enter(record, row.name, None)?;
        }
        Ok(fate)
    }

    /// Compares a candidate with the best, keeps the better, and notes it in the trace.
    fn enter(
        &mut self,
        record: &mut Record<T>,
        name: &str,
        candidate: Option<Candidate<T>>,
    ) -> Result<Fate> {
        let mut attempt = Attempt {
            start: name.into(),
            iterations: 0,
            passes: 0,
            seconds: 0.0,
            law: None,
            cost: None,
            to_beat: None,
            fate: Fate::Declined,
        };
        if let Some(mut rival) = candidate.map(|candidate| self.judge(candidate)).transpose()? {
            let comparison =
                record.best.as_ref().map(|best| self.compare(best, &rival)).transpose()?;
            let in_units =
                |cost: f64| Some(self.problem.root_mean(cost)).filter(|cost| cost.is_finite());
            attempt.iterations = rival.candidate.run.history.len();
            attempt.law = Some(rival.candidate.noise.choice.noise.law);
            attempt.cost = in_units(
                comparison
                    .as_ref()
                    .map_or(rival.candidate.run.cost, |comparison| comparison.costs[0]),
            );
            attempt.to_beat =
                comparison.as_ref().and_then(|comparison| in_units(comparison.costs[1]));
            attempt.fate = comparison.as_ref().map_or(Fate::Won, |comparison| comparison.fate);
            let [cost, to_beat] = comparison.map_or([0.0, 1.0], |comparison| comparison.costs);
            let is_cleaner =
                record.best.as_ref().is_some_and(|best| rival.spikes() < best.spikes());
            if cost < to_beat || (attempt.fate == Fate::Tied && is_cleaner) {
                if rival.candidate.noise.inspection.factors != rival.candidate.run.factors {
                    // Only a far better fit can show that misfit was the fault of a local minimum.
                    let Candidate { run, used, mut noise } = rival.candidate;
                    noise.is_surely_misfit =
                        noise.is_misfit() && cost > (1.0 - NOTICEABLE) * to_beat;
                    let refined = self.alternate(
                        run,
                        used,
                        Some(noise),
                        None,
                        self.trial(record.best.as_ref()),
                    )?;
                    rival = self.judge(refined)?;
                }
                record.best = Some(rival);
            }
        }
        self.rough.slab_weights = record
            .best
            .as_ref()
            .map_or(Vec::new(), |best| best.candidate.noise.levels.corrupt_weights());
        self.account(&mut record.spent, &mut attempt);
        let fate = attempt.fate;
        record.trace.attempts.push(attempt);
        Ok(fate)
    }

    /// Charges `attempt` with the work since the last charge.
    fn account(&self, spent: &mut (usize, f64), attempt: &mut Attempt) {
        let before = std::mem::replace(spent, (self.problem.passes(), self.monitor.seconds()));
        (attempt.passes, attempt.seconds) =
            (attempt.passes + spent.0 - before.0, attempt.seconds + spent.1 - before.1);
    }

    /// Takes the best candidate to the final goal.
    fn finish(&mut self, record: &mut Record<T>) -> Result<()> {
        let Some(best) = record.best.take() else { return Ok(()) };
        let (goal, before) = (self.eased(&best), best.candidate.run.history.len());
        let resumed = self.resume(best.candidate.clone(), goal)?;
        if resumed.run.factors == best.candidate.run.factors
            && resumed.used == best.candidate.used
            && resumed.run.end == best.candidate.run.end
        {
            record.best = Some(Judged { candidate: resumed, ..best });
            return Ok(());
        }
        let best = resumed;
        if let Some(winner) =
            record.trace.attempts.iter_mut().rfind(|attempt| attempt.fate == Fate::Won)
        {
            winner.iterations += best.run.history.len() - before;
            self.account(&mut record.spent, winner);
        }
        record.best = Some(self.judge(best)?);
        Ok(())
    }

    /// Tries the best model without each component that may have settled on outliers. It would add
    /// them to the model, for a gain that chance can give. A convex loss does not disown outliers.
    fn drop_suspects(&mut self, record: &mut Record<T>) -> Result<()> {
        const NAME: &str = "without a suspect";
        let may_drop = self.uses(NAME)
            && self.rules.suit_any_rank()
            && !matches!(self.loss, Loss::L1 | Loss::Huber);
        let mut failures = 0;
        while may_drop && failures < AGREEMENT && self.monitor.stop.is_none() {
            let Some(best) = record
                .best
                .as_mut()
                .filter(|best| best.components.len() > 1 && !best.candidate.noise.is_exact())
            else {
                break;
            };
            if self.rules.is_empty() && best.candidate.run.factors.len() == 2 {
                let mut candidate = best.candidate.clone();
                rotate_to_svd(&mut candidate.run.factors);
                *best = self.judge(candidate)?;
            }
            let Some(&f) = best.suspects.get(failures) else { break };
            let rank = best.components.len();
            let fewer =
                components::without(&best.candidate.run.factors, f, !best.components[f].is_sparse);
            let mut run = Run::new(fewer, Run::<T>::NEAR);
            self.admit(&mut run)?;
            let candidate = self.refine(run, Approach::Discounting, self.trial(Some(best)))?;
            self.enter(record, NAME, Some(candidate))?;
            if record.best.as_ref().is_some_and(|best| best.components.len() < rank) {
                failures = 0;
                self.finish(record)?;
            } else {
                failures += 1;
            }
        }
        Ok(())
    }
}
