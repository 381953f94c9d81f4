//! Tucker compression, as in COMFAC (Bro, Sidiropoulos and Giannakis, 1999): a basis for each mode,
//! and the data projected on them. Starts are tried on the small core, and only the best are
//! finished on the data.

use polyad_kernel::{Field, Matrix};

use crate::Result;
use crate::algebra::{compose, lower, sum_of_squares};
use crate::cp::solve::Objective;
use crate::cp::solve::als::{Sweeper, Target};
use crate::optim::observer::Monitor;
use crate::random::{self, Generator};
use crate::source::problem::Problem;
use crate::tucker::sketch::{self, basis};

/// A core may have this many entries, or a sixteenth of the data's.
const SMALL_CORE: f64 = 262_144.0;
/// Where a high rank needs more, a first core may have this many: its algebraic start is worth it.
const LARGE_CORE: f64 = 2.2e6;
/// Sweeps that look for structure in the residuals.
const EXPLORING_SWEEPS: usize = 2;

/// A compressed tensor.
pub(crate) struct Core<T> {
    /// Orthonormal columns for each mode.
    pub bases: Vec<Matrix<T>>,
    pub shape: Vec<usize>,
    /// In C order.
    pub values: Vec<T>,
}

/// The entries of a core with at most `width` columns a mode.
pub(crate) fn size<T: Field>(problem: &Problem<'_, T>, width: usize) -> f64 {
    problem.shape().iter().map(|&size| size.min(width) as f64).product()
}

/// The largest number of columns from `rank` to `rank + spare` that keeps the core within `room`.
fn width<T: Field>(
    problem: &Problem<'_, T>,
    rank: usize,
    spare: usize,
    room: f64,
) -> Option<usize> {
    let room = room.max(problem.entries() as f64 / 16.0);
    (rank..=rank + spare).rev().find(|&width| size(problem, width) <= room)
}

impl<T: Field> Core<T> {
    /// Compresses the data, clipped by `objective` and with zeros for what is missing.
    pub fn of_data(
        problem: &Problem<'_, T>,
        objective: &Objective<T>,
        rank: usize,
        rng: &mut Generator,
        monitor: &mut Monitor<'_>,
    ) -> Result<Option<Self>> {
        let large = || {
            width(problem, rank, 2 + rank / 16, LARGE_CORE).filter(|_| problem.shape().len() == 3)
        };
        let Some(width) = width(problem, rank, 2 + rank / 4, SMALL_CORE).or_else(large) else {
            return Ok(None);
        };
        let bases = sketch::ranges(problem, objective, width, rng, monitor)?;
        Self::project(problem, objective, &[], bases, 1.0 / objective.mean_weight(problem))
            .map(Some)
    }

    fn width_around(problem: &Problem<'_, T>, rank: usize) -> Option<usize> {
        width(problem, rank + 1, 3 + rank, SMALL_CORE)
    }

    /// Whether [`Core::around`] a model of this rank is small enough.
    pub fn can_surround(problem: &Problem<'_, T>, rank: usize) -> bool {
        Self::width_around(problem, rank).is_some()
    }

    /// Compresses `model` plus the influence of its residuals: the data as the loss sees it. The
    /// bases span the model and the strongest structure that it leaves.
    pub fn around(
        problem: &Problem<'_, T>,
        objective: &Objective<T>,
        model: &[Matrix<T>],
        rng: &mut Generator,
        monitor: &mut Monitor<'_>,
    ) -> Result<Option<Self>> {
        let rank = model[0].columns();
        let Some(width) = Self::width_around(problem, rank) else {
            return Ok(None);
        };
        let mut found = random::factors(rng, problem.shape(), width - rank);
        let sweeper = Sweeper::new(problem, Target::Influence(objective, model), width - rank);
        for _ in 0..EXPLORING_SWEEPS {
            if problem.shape().iter().any(|&size| size > width) && monitor.step(None) {
                sweeper.sweep(&mut found, None)?;
            }
        }
        let bases =
            model.iter().zip(&found).map(|(known, found)| basis(&known.beside(found))).collect();
        Self::project(problem, objective, model, bases, 1.0 / objective.mean_weight(problem))
            .map(Some)
    }

    /// The core of `model` plus `step` times the influence of its residuals.
    pub fn project(
        problem: &Problem<'_, T>,
        objective: &Objective<T>,
        model: &[Matrix<T>],
        bases: Vec<Matrix<T>>,
        step: f64,
    ) -> Result<Self> {
        let values = sketch::project(problem, objective, model, &bases, step)?;
        let mut core = Self { shape: bases.iter().map(Matrix::columns).collect(), bases, values };
        if !model.is_empty() {
            let known = compose(&core.lower(model));
            core.values.iter_mut().zip(known).for_each(|(value, known)| *value += known);
        }
        Ok(core)
    }

    /// A model of the data in the core's coordinates.
    pub fn lower(&self, factors: &[Matrix<T>]) -> Vec<Matrix<T>> {
        lower(&self.bases, factors)
    }

    /// A model of the core in the data's coordinates.
    pub fn lift(&self, factors: &[Matrix<T>]) -> Vec<Matrix<T>> {
        self.bases.iter().zip(factors).map(|(basis, factor)| basis.times(factor)).collect()
    }

    /// What a model in the core's coordinates leaves of it.
    pub fn residual(&self, factors: &[Matrix<T>]) -> Vec<T> {
        self.values.iter().zip(compose(factors)).map(|(&value, fitted)| value - fitted).collect()
    }

    pub fn energy(&self) -> f64 {
        sum_of_squares(&self.values)
    }
}
