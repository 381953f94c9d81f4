//! The search for the best model of a list. Each start is solved loosely and compared with the best,
//! and the winner is finished.

use polyad_kernel::Matrix;
use polyad_kernel::sparse::{Loadings, pitch};

use super::descent::{FLOOR, Problem, Run};
use super::method::{Method, choose_method};
use super::source::{Data, Listing};
use crate::algebra::free_parameters;
use crate::constraint::Rules;
use crate::cp::solve::Goal;
use crate::noise::NoiseKind;
use crate::optim::observer::Monitor;
use crate::optim::search::{Evidence, compare, stop};
use crate::random::{Generator, generator};
use crate::tuning::{LOOSEST_TOLERANCE, MOST_STARTS, STATISTICAL_TOLERANCE};
use crate::{Attempt, Fate, Fit, Loss, Observer, Options, Result, Trace, memory};

/// The most sweeps of one start, unless the user says otherwise.
const MOST_SWEEPS: usize = 5000;
/// Starts are compared when the share of the cost that they could still gain is this many times
/// that of a finished fit, or after this many sweeps.
const LOOSE: f64 = 30.0;
const TRIAL_SWEEPS: usize = 100;
/// Sweeps with spare components: of plain least squares, and of the solvers that take shorter steps.
const SPARE_SWEEPS: [usize; 2] = [6, 30];
/// Those sweeps may take this share of what is left of a time limit.
const SPARE_TIME: f64 = 0.35;
/// The search ends after this many starts in a row that do not win.
const PATIENCE: usize = 4;
/// No start begins once the passes have met this many entries and rows, times rank and modes: some
/// seconds of work.
const BUDGET: f64 = 4e10;
/// The sweeps that it may take to cross a plateau.
const PLATEAU_SWEEPS: usize = 1000;
/// A model of more loadings than this has one plain start. A copy or spare components would take
/// more memory than its entries.
const MOST_COPIED: usize = 1 << 24;

/// The data and the settings of a fit.
pub(super) struct Fitter<'a> {
    pub problem: Problem<'a>,
    pub options: Options,
    pub monitor: Monitor<'a>,
    pub rng: Generator,
}

impl<'a> Fitter<'a> {
    pub fn new(
        data: Data<'a>,
        loss: Loss,
        options: &Options,
        monitor: Monitor<'a>,
    ) -> Result<Self> {
        /// Copies of the factors: the best, a rival with spare components, and its trail.
        const COPIES: f64 = 4.0;
        let census = &data.census;
        let rows = census.shape.iter().sum::<usize>() as f64;
        let modes = census.shape.len() as f64;
        let sorted = data.list().map_or(0.0, |list| list.len() as f64 * (modes * modes - 1.0));
        let bytes = 8.0 * COPIES * rows * pitch(options.rank) as f64 + 4.0 * sorted;
        memory::check("a fit of this shape and rank", bytes)?;
        let problem = Problem { data, loss, rules: Rules::default(), only: None };
        let (rng, options) = (generator(options.seed, 0), options.clone());
        let mut fitter = Self { problem, options, monitor, rng };
        fitter.monitor.change_tol = fitter.options.change_tol;
        fitter.set_rank(fitter.options.rank)?;
        Ok(fitter)
    }

    pub fn set_rank(&mut self, rank: usize) -> Result<()> {
        self.options.rank = rank;
        let shape = &self.problem.data.census.shape;
        self.problem.rules = Rules::new(self.constraints(), shape, rank)?;
        Ok(())
    }

    pub fn constraints(&self) -> Vec<(usize, crate::Constraint)> {
        let Options { nonneg, constraints, .. } = &self.options;
        let own = Options { constraints: constraints.clone(), ..Options::default() };
        own.nonneg(*nonneg).loss(self.problem.loss).listed_constraints(self.shape().len())
    }

    pub fn shape(&self) -> &[usize] {
        &self.problem.data.census.shape
    }

    /// The products of one pass.
    fn work(&self) -> f64 {
        let size =
            self.problem.data.census.listed as f64 + self.shape().iter().sum::<usize>() as f64;
        size * (self.options.rank * self.shape().len()) as f64
    }

    /// The goal of the finished fit.
    pub fn goal(&self) -> Goal {
        let (options, census) = (&self.options, &self.problem.data.census);
        let share =
            free_parameters(&census.shape, options.rank, false) as f64 / census.listed as f64;
        // Steps far below the statistical error only guard against a plateau. They are not worth
        // minutes of work, nor taking under a prior, which keeps gaining a little as it is learnt.
        let learns = options.loss == Loss::Auto && !census.is_complete();
        let passes = (PLATEAU_SWEEPS * census.shape.len()) as f64;
        let haste = if learns { LOOSE } else { (passes * self.work() / BUDGET).clamp(1.0, LOOSE) };
        let usual = (STATISTICAL_TOLERANCE * share).min(haste * LOOSEST_TOLERANCE);
        Goal {
            tolerance: options.tol.or(options.change_tol.map(|_| 0.0)).unwrap_or(usual),
            iterations: options.max_iter.unwrap_or(MOST_SWEEPS),
            quick_tolerance: 0.0,
            to_beat: f64::INFINITY,
        }
    }

    fn trial_goal(&self) -> Goal {
        let goal = self.goal();
        let tolerance = goal.tolerance.max(LOOSE * LOOSEST_TOLERANCE);
        Goal { tolerance, iterations: goal.iterations.min(TRIAL_SWEEPS), ..goal }
    }

    fn affords_copies(&self) -> bool {
        self.shape().iter().sum::<usize>() * self.options.rank <= MOST_COPIED
    }

    /// The rank of a start, with its spare components.
    fn wide_rank(&self) -> usize {
        let (rank, problem) = (self.options.rank, &self.problem);
        let spares = self.affords_copies() && problem.rules.suit_any_rank();
        rank + if spares { rank.div_ceil(2) } else { 0 }
    }

    /// Takes `factors` near a minimum of the rank that was asked for.
    pub fn trial(&mut self, mut run: Run) -> Result<Run> {
        let (goal, rank, problem) = (self.trial_goal(), self.options.rank, &self.problem);
        if run.factors.rank() > rank {
            let sweeps = SPARE_SWEEPS[usize::from(problem.is_poisson() || run.prior.is_some())];
            let (now, limit) = (self.monitor.seconds(), self.options.time_limit);
            run.spares_until = Some(now + SPARE_TIME * (limit.unwrap_or(f64::INFINITY) - now));
            problem.descend(
                &mut run,
                Goal { iterations: sweeps.min(goal.iterations), ..goal },
                &mut self.monitor,
            )?;
            problem.narrow(&mut run.factors, rank);
            run = Run { prior: run.prior, ..problem.run(run.factors) };
        }
        problem.descend(&mut run, goal, &mut self.monitor)?;
        Ok(run)
    }

    /// A start from the `best` model so far, or else a random one or the user's.
    pub fn propose(&mut self, best: Option<&Run>) -> Result<(&'static str, Run)> {
        let (wide, problem, rng) = (self.wide_rank(), &self.problem, &mut self.rng);
        if let Some(best) = best.filter(|best| wide > best.factors.rank()) {
            return Ok(("around the best", problem.run(problem.widened(&best.factors, wide, rng))));
        }
        let Some(start) = self.options.start.take() else {
            return Ok(("random", problem.run(problem.random(wide, rng)?)));
        };
        let real =
            |own: ndarray::Array2<crate::c64>| Matrix::from(own.map(|value| value.re).view());
        let mut matrices: Vec<_> = start.into_iter().map(real).collect();
        if !problem.rules.is_empty() {
            problem.rules.conform(&mut matrices)?;
        }
        if problem.is_poisson() {
            matrices.iter_mut().for_each(release);
        }
        let factors =
            problem.admit(matrices.into_iter().map(|own| Loadings::from(&own)).collect())?;
        Ok(("given", Run { floor: FLOOR[1], ..problem.run(factors) }))
    }

    /// Why no further start is made, if none is.
    fn ending(
        &self,
        best: &Run,
        attempts: &[Attempt],
        starts: Option<usize>,
    ) -> Option<&'static str> {
        let problem = &self.problem;
        if self.monitor.stop.is_some() {
            return Some("it was cut short");
        }
        if let Some(starts) = starts {
            return (attempts.len() >= starts).then_some("it made the starts that were asked for");
        }
        let since: Vec<_> = attempts.iter().rev().take_while(|own| own.fate != Fate::Won).collect();
        let evidence = Evidence {
            is_exact: best.cost <= 100.0 * problem.rounding(),
            weakest: 1.0,
            arrivals: 1 + since.iter().filter(|own| own.fate == Fate::Tied).count(),
            ..Evidence::default()
        };
        let work = problem.data.passes.get() as f64 * self.work();
        stop(&evidence, &self.options.without).or(if since.len() >= PATIENCE {
            Some("further starts gain nothing")
        } else if work > BUDGET || attempts.len() >= MOST_STARTS || !self.affords_copies() {
            Some("further starts would take long")
        } else {
            None
        })
    }

    /// The best of the starts, not yet finished.
    pub fn search(&mut self) -> Result<(Run, Trace)> {
        let Options { starts, init, start, .. } = &self.options;
        let starts = starts.or((init.is_some() || start.is_some()).then_some(1));
        let (mut best, mut attempts) = (None::<Run>, Vec::<Attempt>::new());
        loop {
            let (began, passes) = (self.monitor.seconds(), self.problem.data.passes.get());
            // A random start follows each start around the best that did not win.
            let is_stuck = attempts
                .last()
                .is_some_and(|last| last.fate != Fate::Won && last.start != "random");
            let (start, run) =
                self.propose(best.as_ref().filter(|_| starts.is_none() && !is_stuck))?;
            let (run, problem) = (self.trial(run)?, &self.problem);
            let fate = best.as_ref().map_or(Fate::Won, |best| {
                let margin = self.trial_goal().tolerance * problem.stake(best.cost);
                compare(best.cost, run.cost, margin + problem.rounding())
            });
            attempts.push(Attempt {
                start: start.into(),
                iterations: run.history.len(),
                passes: problem.data.passes.get() - passes,
                seconds: self.monitor.seconds() - began,
                law: Some(if problem.is_poisson() {
                    NoiseKind::Poisson
                } else {
                    NoiseKind::Gaussian
                }),
                cost: Some(problem.root_mean(run.cost)),
                to_beat: best.as_ref().map(|best| problem.root_mean(best.cost)),
                fate,
            });
            let winner = best.take().filter(|best| best.cost <= run.cost).unwrap_or(run);
            if let Some(ending) = self.ending(&winner, &attempts, starts) {
                return Ok((winner, Trace { attempts, ending: ending.into() }));
            }
            best = Some(winner);
        }
    }

    /// Takes the winner to the minimum, and from there to that under any penalties.
    fn finish(&mut self, run: &mut Run) -> Result<()> {
        let goal = self.goal();
        // The prior has steadied the starts, but least squares by name has none.
        run.prior.take_if(|_| self.options.loss != Loss::Auto);
        if self.monitor.stop.is_none() {
            self.problem.descend(run, goal, &mut self.monitor)?;
        }
        if self.monitor.stop.is_none() && self.problem.rules.has_penalties() {
            let census = &self.problem.data.census;
            let weights = Matrix::filled(
                census.shape[0],
                self.options.rank,
                census.observed() / census.cells(),
            );
            self.problem.rules.arm(&run.factors.matrices(), Some(&weights));
            let goal = Goal { iterations: run.history.len() + goal.iterations, ..goal };
            self.problem.descend(run, goal, &mut self.monitor)?;
        }
        Ok(())
    }
}

/// Raises the zeros of a start, which no EM step could.
fn release(factor: &mut Matrix<f64>) {
    const LEAST: f64 = 1e-12;
    let least = LEAST * factor.values().iter().fold(1e-100, |most, &own| own.max(most));
    factor.values_mut().iter_mut().for_each(|loading| *loading = loading.max(least));
}

impl Options {
    /// Fits a [`Sparse`](crate::Sparse) tensor. The default loss is Poisson for counts. Settings
    /// that need every cell make a small tensor dense, and are refused for a large one.
    pub fn fit_sparse<'a>(
        &self,
        data: impl Into<Listing<'a>>,
        observer: &mut dyn Observer,
    ) -> Result<Fit<f64>> {
        fit(data.into(), self, observer)
    }
}

fn fit(listing: Listing<'_>, options: &Options, observer: &mut dyn Observer) -> Result<Fit<f64>> {
    let data = Data::new(listing, None, options.threads)?;
    let loss = match choose_method(options, &data)? {
        Method::Listed(loss) => loss,
        Method::Dense(list) => {
            return options.fit_source(&crate::Tensor::new(&list.to_dense()?, None)?, observer);
        }
    };
    let mut fitter = Fitter::new(data, loss, options, Monitor::new(observer, options.time_limit))?;
    fitter.problem.data.set_sorted(true);
    let (mut run, trace) = fitter.search()?;
    fitter.finish(&mut run)?;
    fitter.conclude(run, trace)
}
