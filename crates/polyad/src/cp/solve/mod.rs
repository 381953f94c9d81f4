//! Solvers. Each lowers one fixed objective from a given model.

pub(crate) mod absolute;
pub(crate) mod als;
pub(crate) mod atld;
mod coupling;
mod dense;
pub(crate) mod gauss_newton;
mod last_step;
mod separable;
pub(crate) mod slope;

use polyad_kernel::{Field, Matrix};

use crate::algebra::squared_change;
pub(crate) use crate::noise::Objective;
use crate::optim::observer::Monitor;
use crate::source::problem::Problem;
use crate::{Model, StopReason};

/// When a solver stops.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    /// The share of the cost that is not worth gaining.
    pub tolerance: f64,
    /// The most iterations that the run may have in all.
    pub iterations: usize,
    /// If not 0, the stricter tolerance of a run that converges at once. Its first step may then end
    /// it by theory alone, and the caller must confirm that [`UnmeasuredStep`](last_step::UnmeasuredStep).
    pub quick_tolerance: f64,
    /// A rival's cost. A run gives up when it is too slow to get there.
    pub to_beat: f64,
}

/// The share of its distance to a rival that a run must still hope to gain.
const HOPE: f64 = 0.15;

impl Goal {
    pub fn new(tolerance: f64, iterations: usize) -> Self {
        Self { tolerance, iterations, quick_tolerance: 0.0, to_beat: f64::INFINITY }
    }

    /// The gain that is not worth having at this `cost`, of which `ordinary` is not due to outliers.
    pub fn negligible(&self, cost: f64, ordinary: f64) -> f64 {
        (self.tolerance * ordinary).max(HOPE * (cost - self.to_beat))
    }
}

/// One start on its way to a minimum.
#[derive(Clone)]
pub(crate) struct Run<T: Field> {
    pub factors: Vec<Matrix<T>>,
    /// The cost when it was last measured.
    pub cost: f64,
    /// The cost when the solver last took over.
    pub first_cost: f64,
    pub history: Vec<f64>,
    /// Iterations that it had on a core before.
    pub earlier_steps: usize,
    /// Whether several starts on that core, of the data itself, agreed on it.
    pub is_agreed: bool,
    pub end: StopReason,
    /// The tolerance at which it last ended.
    pub tolerance: f64,
    /// The model of the last iteration, if the change between tensors ends the run; and whether it has.
    pub previous: Vec<Matrix<T>>,
    pub is_resting: bool,
    /// Gauss-Newton's damping, relative to the mean curvature.
    pub damping: f64,
    /// What Gauss-Newton last measured at `factors`, to spare a pass when it goes on.
    pub slope: Option<slope::Slope<T>>,
    /// Its last step, if that went unmeasured.
    pub last_step: Option<last_step::UnmeasuredStep>,
}

impl<T: Field> Run<T> {
    /// Damping for a model near a minimum, and for one that may be anywhere.
    pub const NEAR: f64 = 1e-5;
    pub const FAR: f64 = 1e-1;

    pub fn new(factors: Vec<Matrix<T>>, damping: f64) -> Self {
        Self {
            factors,
            cost: f64::INFINITY,
            first_cost: f64::INFINITY,
            history: Vec::new(),
            earlier_steps: 0,
            is_agreed: false,
            end: StopReason::MaxIter,
            tolerance: f64::INFINITY,
            previous: Vec::new(),
            is_resting: false,
            damping,
            slope: None,
            last_step: None,
        }
    }

    /// A run on the data from `factors`, which this run on a core led to.
    pub fn continued(&self, factors: Vec<Matrix<T>>) -> Self {
        Self { earlier_steps: self.history.len(), ..Self::new(factors, Self::NEAR) }
    }

    /// Its iterations, those on a core included.
    pub fn steps(&self) -> usize {
        self.earlier_steps + self.history.len()
    }

    /// What the solver has gained since it last took over.
    pub fn gain(&self) -> f64 {
        self.first_cost - self.cost
    }

    pub fn rank(&self) -> usize {
        self.factors[0].columns()
    }

    /// Whether `goal` and the monitor allow another iteration. If not, this is how the run ends.
    pub fn may_go_on(&mut self, goal: Goal, monitor: &Monitor<'_>) -> bool {
        self.end = monitor.stop.unwrap_or(if self.is_resting {
            StopReason::Converged
        } else {
            StopReason::MaxIter
        });
        monitor.stop.is_none() && !self.is_resting && self.history.len() < goal.iterations
    }

    /// Records an iteration that ended at the present cost.
    pub fn record(&mut self, problem: &Problem<'_, T>, monitor: &mut Monitor<'_>) {
        let error = problem.root_mean(self.cost);
        self.history.push(error.min(f64::MAX));
        if problem.original {
            let unit = 1.0 / problem.reading.scale;
            monitor.show(&|| {
                Model::canonical(
                    self.factors.iter().map(|factor| factor.map(T::complex)).collect(),
                    unit,
                )
            });
            // A rejected step leaves the factors as they were, which is not convergence.
            if let Some(limit) = monitor.change_tol.filter(|_| self.previous != self.factors) {
                self.is_resting = !self.previous.is_empty()
                    && squared_change(&self.previous, &self.factors) * unit * unit < limit;
                self.previous.clone_from(&self.factors);
            }
        }
        monitor.step(problem.original.then_some(error));
    }
}

/// `Σ ⟨a, b⟩` over the modes.
fn dot<T: Field>(first: &[Matrix<T>], second: &[Matrix<T>]) -> f64 {
    first.iter().zip(second).map(|(a, b)| a.dot(b)).sum()
}

/// `target += factor * other` in every mode.
fn add_scaled<T: Field>(target: &mut [Matrix<T>], factor: f64, other: &[Matrix<T>]) {
    target.iter_mut().zip(other).for_each(|(target, other)| target.add_scaled(factor, other));
}
