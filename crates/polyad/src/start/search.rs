//! Least-squares fits of a core from several starts, until they agree.

use ndarray::ArrayViewD;
use polyad_kernel::{Field, Matrix, Threads};

use super::compress::Core;
use super::{algebraic, random_model};
use crate::algebra::{compose, contributions, inner_product};
use crate::monitor::Monitor;
use crate::problem::Problem;
use crate::random::Generator;
use crate::solve::als::{Sweeper, Target};
use crate::solve::{Goal, Objective, Run, gauss_newton};
use crate::{Result, Tensor};

/// The search ends when the best minimum was reached this often.
const AGREEMENT: usize = 3;

/// How hard to search.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub starts: usize,
    pub iterations: usize,
    /// A difference in cost that does not matter, beyond a small share of the cost itself.
    pub negligible: f64,
    pub threads: Threads,
}

/// The distinct minima found, best first, and the number of starts that it took.
pub(crate) struct Minima<T: Field> {
    pub runs: Vec<Run<T>>,
    pub starts: usize,
}

/// Whether no better minimum can exist. A local minimum wastes a component and leaves a true one
/// in the residual; if each component contributes about as much as the whole `residual`, none is
/// wasted.
pub(crate) fn is_surely_best<T: Field>(factors: &[Matrix<T>], residual: f64) -> bool {
    let exact = residual <= 1e-20 * inner_product(factors, factors);
    exact || contributions(factors).into_iter().all(|contribution| contribution >= 0.5 * residual)
}

/// The squared distance between two models' tensors.
pub(crate) fn squared_distance<T: Field>(first: &[Matrix<T>], second: &[Matrix<T>]) -> f64 {
    (inner_product(first, first) - 2.0 * inner_product(first, second) + inner_product(second, second)).max(0.0)
}

/// `factors` with the least useful component replaced by what the others leave of the core.
fn repaired<T: Field>(core: &Core<T>, mut factors: Vec<Matrix<T>>) -> Vec<Matrix<T>> {
    let useful = contributions(&factors);
    let weakest = (0..useful.len()).min_by(|&f, &g| useful[f].total_cmp(&useful[g])).unwrap_or(0);
    let residual: Vec<T> = core.values.iter().zip(compose(&factors)).map(|(&value, fitted)| value - fitted).collect();
    for (factor, column) in factors.iter_mut().zip(algebraic::rank_one(&residual, &core.shape)) {
        column.column(0).enumerate().for_each(|(row, value)| factor[(row, weakest)] = value);
    }
    factors
}

/// Searches the core. The first start is `known`, in the core's coordinates, if there is one.
pub(crate) fn search<T: Field>(core: &Core<T>, rank: usize, known: Option<Vec<Matrix<T>>>, effort: Effort, rng: &mut Generator, monitor: &mut Monitor<'_>) -> Result<Minima<T>> {
    let view = ArrayViewD::from_shape(core.shape.as_slice(), &core.values).expect("the lengths agree");
    let tensor = Tensor::new(view, None)?;
    let problem = Problem::core(&tensor, core.energy(), effort.threads);
    let squared = Objective::SQUARED;
    let sweeper = Sweeper::new(&problem, Target::Data(&squared), rank);
    let mut minima = Minima { runs: Vec::<Run<T>>::new(), starts: 0 };
    let (mut known, mut hits, mut turn, mut unrepaired) = (known, 0, 0, false);
    while minima.starts < effort.starts && hits < AGREEMENT && (minima.starts == 0 || monitor.stop.is_none()) {
        let repairs = std::mem::take(&mut unrepaired) && turn > 0;
        let (mut factors, sweeps, damping) = if let Some(known) = known.take() {
            (known, 0, Run::<T>::NEAR)
        } else if repairs {
            (repaired(core, minima.runs[0].factors.clone()), 3, 1e-2)
        } else {
            turn += 1;
            match (turn == 1).then(|| algebraic::two_slab(core, rank, rng)) {
                Some(Some(factors)) => (factors, 1, 1e-3),
                Some(None) => (algebraic::singular_vectors(core, rank, rng), 3, 1e-2),
                None => (random_model(rng, &core.shape, rank, problem.energy), 5, 1e-2),
            }
        };
        for _ in 0..sweeps.min(effort.iterations) {
            sweeper.sweep(&mut factors, None)?;
        }
        let mut run = Run::new(factors, damping);
        let goal = Goal { tolerance: if effort.negligible > 0.0 { 1e-5 } else { 1e-3 }, iterations: effort.iterations };
        gauss_newton::descend(&problem, &squared, &mut run, goal, monitor)?;
        minima.starts += 1;

        let same = |other: &Run<T>| (other.cost - run.cost).abs() <= 3e-4 * run.cost + effort.negligible;
        let twin = minima.runs.iter().position(same);
        let place = twin.unwrap_or_else(|| minima.runs.partition_point(|other| other.cost < run.cost));
        if place == 0 {
            hits = if twin.is_some() { hits + usize::from(!repairs) } else { 1 };
            unrepaired = twin.is_none();
        }
        match twin {
            Some(twin) if run.cost < minima.runs[twin].cost => minima.runs[twin] = run,
            Some(_) => {}
            None => minima.runs.insert(place, run),
        }
        if turn > 0 && is_surely_best(&minima.runs[0].factors, 2.0 * minima.runs[0].cost) {
            break;
        }
    }
    Ok(minima)
}
