//! The search for the best model. [`table`] lists the ways to start and [`propose`] makes them,
//! [`refine`] takes one to a minimum, [`judge`] measures and compares minima, and [`driver`] is the
//! loop around these.

mod assess;
mod components;
mod driver;
mod judge;
mod propose;
mod refine;
mod table;

use polyad_kernel::{Field, Matrix, Threads};

pub(crate) use assess::{Half, RankFit, RankPath};

use crate::constraint::Rules;
use crate::cp::conclude::{Outcome, conclude};
use crate::cp::solve::slope::Slope;
use crate::cp::solve::{Goal, Run};
use crate::cp::start::pilot::pilot;
use crate::noise::{NoiseModel, Objective, parameter_share, tame_weights};
use crate::optim::observer::Monitor;
use crate::random::{Generator, generator};
use crate::source::problem::{HOPEFUL_SAMPLE, PLAIN_SAMPLE, Problem, ROBUST_SAMPLE};
use crate::source::{Reading, Source};
use crate::tuning::{DOMINANT_ENTRY, LOOSEST_TOLERANCE, MISFIT_CORRELATION, STATISTICAL_TOLERANCE};
use crate::{Fit, Loss, Observer, Options, Result, Solver, memory, require};

/// A run near a minimum of `used`, and what its residuals show.
#[derive(Clone)]
struct Candidate<T: Field> {
    run: Run<T>,
    used: Objective<T>,
    noise: NoiseModel<T>,
}

/// The data and the settings of a fit.
struct Fitter<'a, T: Field> {
    problem: Problem<'a, T>,
    options: Options,
    /// The loss in effect.
    loss: Loss,
    rules: Rules<T>,
    monitor: Monitor<'a>,
    rng: Generator,
    /// Starts made so far, those on a core included.
    starts: usize,
    /// A start from a thinned array, until it is used.
    pilot: Option<Run<T>>,
    /// Least squares under the weights that suit a rough model.
    rough: Objective<T>,
    /// Whether memory allows a Gram matrix for each row.
    affords_rows: bool,
}

impl<'a, T: Field> Fitter<'a, T> {
    /// Checks the options and surveys the data. If `curious`, even least squares takes a large sample.
    fn new(
        source: &'a dyn Source<T>,
        reading: Reading,
        options: &Options,
        curious: bool,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        let description = source.describe();
        let (shape, complex) = (&description.shape, description.number_type.is_complex());
        crate::source::check_shape(shape)?;
        require!(
            complex == T::COMPLEX,
            "the model's field must be complex if and only if the data is"
        );
        options.check(shape, complex)?;
        let rules = Rules::new(options.listed_constraints(shape.len()), shape, options.rank)?;
        let room = |by_row| {
            memory::check(
                "a fit of this shape and rank",
                memory::of_fit(shape, options.rank, T::PARTS, by_row),
            )
        };
        let alternates = options.solver == Solver::Als || !rules.is_empty();
        room(alternates && options.loss != Loss::L2)?;

        let options = Options { loss: options.effective_loss(), ..options.clone() };
        let mut monitor = Monitor::new(observer, options.time_limit);
        monitor.change_tol = options.change_tol;
        let wanted = match options.loss {
            Loss::L2 if !curious => PLAIN_SAMPLE,
            Loss::Auto if !curious => HOPEFUL_SAMPLE,
            _ => ROBUST_SAMPLE,
        };
        let mut fitter = Self {
            problem: Problem::sampled(source, reading, wanted, Threads::at_most(options.threads))?,
            rng: generator(options.seed, 0),
            affords_rows: room(true).is_ok(),
            starts: 0,
            pilot: None,
            rough: Objective::SQUARED,
            loss: options.loss,
            options: options.clone(),
            rules,
            monitor,
        };
        fitter.survey(!alternates)?;
        if alternates && !fitter.problem.is_plain() {
            memory::check(
                "a fit of this shape and rank",
                memory::of_fit(shape, options.rank, T::PARTS, true),
            )?;
        }
        Ok(fitter)
    }

    /// Surveys the data. If least squares may do, a pilot comes first, and the survey measures its slope.
    fn survey(&mut self, is_free: bool) -> Result<()> {
        let squares = self.problem.sample.values.iter().map(|value| value.abs2());
        let is_tame = squares.clone().fold(0.0, f64::max) < DOMINANT_ENTRY * squares.sum::<f64>();
        if is_free
            && self.searches()
            && (self.loss == Loss::L2 || (self.loss == Loss::Auto && is_tame))
        {
            let rng = &mut generator(self.options.seed, 1);
            self.pilot = pilot(&self.problem, self.options.rank, rng, &mut self.monitor)?;
        }
        let scale = self.problem.reading.scale;
        let products = self.problem.survey(self.pilot.as_ref().map_or(&[], |run| &run.factors))?;
        self.pilot.take_if(|_| scale != self.problem.reading.scale);
        if let Some((run, products)) = self.pilot.as_mut().zip(products) {
            run.slope = Some(Slope::expanded(&self.problem, &run.factors, products));
        }
        if self.loss == Loss::Poisson {
            self.problem.refuse_negatives()?;
        }
        // Outliers stand out from a bulk, and nearly empty data has none.
        if self.loss == Loss::Auto
            && self.problem.sample.values.iter().filter(|&&value| value != T::ZERO).nth(1).is_none()
        {
            self.loss = Loss::L2;
        }
        self.rough.heaviest = tame_weights(&self.problem);
        Ok(())
    }

    /// Whether the fit chooses its own starts.
    fn searches(&self) -> bool {
        let Options { starts, init, start, solver, .. } = &self.options;
        solver.own_loss().is_none() && starts.is_none() && init.is_none() && start.is_none()
    }

    /// Whether the loss bounds an outlier's pull.
    fn is_robust(&self) -> bool {
        !matches!(self.loss, Loss::L2 | Loss::Poisson)
    }

    /// Whether the row or the rule of this name is in use.
    fn uses(&self, name: &str) -> bool {
        !self.options.without.iter().any(|other| other == name)
    }

    /// The solver for `objective`. Gauss-Newton needs weights that are about a product over the modes.
    fn solver(&self, objective: &Objective<T>) -> Solver {
        let is_uneven = objective.follows_the_model() || self.rough.heaviest != objective.heaviest;
        match self.options.solver {
            Solver::Auto if !self.rules.is_empty() || (is_uneven && self.affords_rows) => {
                Solver::Als
            }
            Solver::Auto => Solver::GaussNewton,
            named => named,
        }
    }

    /// The goal of the finished fit.
    fn goal(&self) -> Goal {
        let usual = if self.solver(&self.rough) == Solver::GaussNewton { 1000 } else { 5000 };
        let tolerance = self.options.tol.or(self.options.change_tol.map(|_| 0.0));
        let statistical = (STATISTICAL_TOLERANCE * self.noise_share()).min(LOOSEST_TOLERANCE);
        Goal::new(tolerance.unwrap_or(statistical), self.options.max_iter.unwrap_or(usual))
    }

    /// `goal` where the residuals are misfit. They are correlated, so a fit is less certain.
    fn beside_misfit(&self, goal: Goal) -> Goal {
        let is_free = self.options.tol.is_none() && self.options.change_tol.is_none();
        let least = if is_free {
            STATISTICAL_TOLERANCE
                * (MISFIT_CORRELATION + self.noise_share().min(MISFIT_CORRELATION))
        } else {
            0.0
        };
        Goal { tolerance: goal.tolerance.max(least), ..goal }
    }

    /// The share of the cost by which models must differ before the data can tell them apart.
    fn uncertainty(&self, noise: &NoiseModel<T>) -> f64 {
        self.noise_share() + if noise.is_inexact(&self.problem) { MISFIT_CORRELATION } else { 0.0 }
    }

    /// The share of the cost that the model gains by fitting noise.
    fn noise_share(&self) -> f64 {
        parameter_share(&self.problem, self.options.rank).min(0.1)
    }

    /// The loadings of one component, in real numbers.
    fn loadings(&self) -> f64 {
        (self.problem.shape().iter().sum::<usize>() * T::PARTS) as f64
    }

    /// The observed real numbers.
    fn numbers(&self) -> f64 {
        self.problem.observed as f64 * T::PARTS as f64
    }

    /// `factors` with components of zeros, up to the rank that was asked for.
    fn padded(&self, factors: &[Matrix<T>]) -> Vec<Matrix<T>> {
        let pad = |factor: &Matrix<T>| {
            factor.beside(&Matrix::zeros(factor.rows(), self.options.rank - factor.columns()))
        };
        factors.iter().map(pad).collect()
    }

    fn conclude(
        &self,
        Candidate { mut run, used, noise }: Candidate<T>,
        trace: crate::Trace,
    ) -> Result<Fit<T>> {
        run.factors = self.padded(&run.factors);
        let outcome =
            Outcome { run, noise, trace, solver: self.solver(&used), starts: self.starts };
        conclude(&self.problem, &self.options, &self.rules, &self.monitor, outcome)
    }
}

pub(crate) fn fit<T: Field>(
    source: &dyn Source<T>,
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<Fit<T>> {
    fit_reading(source, Reading::default(), options, observer)
}

/// Fits the entries that `reading` leaves.
pub(crate) fn fit_reading<T: Field>(
    source: &dyn Source<T>,
    reading: Reading,
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<Fit<T>> {
    let mut fitter = Fitter::new(source, reading, options, false, observer)?;
    let (best, trace) = fitter.best_model()?;
    let best = fitter.penalise(best)?;
    fitter.conclude(best, trace)
}
