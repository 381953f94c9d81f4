//! Least-squares fits of a core from several starts, until they agree.
//!
//! Where the model is true, Gauss-Newton finds the few minima quickly. Misfit has many, at the ends
//! of long valleys. There the starts get cheap sweeps, give up once they fall behind, and every other
//! one keeps most of the best model, as in basin hopping (Wales and Doye, 1997).

use std::collections::VecDeque;
use std::ops::Range;

use polyad_kernel::{Field, Matrix, Op, Threads};
use rand::Rng;
use rand::seq::index;

use super::compress::Core;
use super::{algebraic, random_model};
use crate::Result;
use crate::algebra::{contributions, inner_product, unfold};
use crate::constraint::Rules;
use crate::cp::solve::als::{self, Sweeper, Target};
use crate::cp::solve::{Goal, Objective, Run, gauss_newton};
use crate::optim::observer::Monitor;
use crate::random::{Generator, generator};
use crate::source::problem::Problem;
use crate::tuning::{AGREEMENT, MARGIN, QUICK};

/// Entries times rank of the cores whose starts run side by side. Below, threads cost more than
/// they save; above, the passes use them.
const THREADED_STARTS: Range<usize> = 20_000..2_000_000;
/// Above this rank such a start, which nothing can interrupt, may take too long.
const THREADED_RANK: usize = 16;
/// The most starts that run side by side.
const GROUP: usize = 4;
/// The share of the components that a hop draws anew.
const REDRAWN: f64 = 0.3;
/// Extrapolated sweeps that achieve about as much as one Gauss-Newton step.
const SWEEPS_A_STEP: usize = 3;
/// From this rank a sweep costs far less than such a step, so a start gets further sweeps for as
/// long as each gains this share of the cost.
const CHEAP_SWEEPS_RANK: usize = 10;
const GOOD_SWEEP: f64 = 0.07;
const MOST_SWEEPS: usize = 16;

/// Structure in several directions adds up to more than its Frobenius norm shows.
const STRUCTURE_MARGIN: f64 = 1.5;

/// How hard to search.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub starts: usize,
    pub iterations: usize,
    /// A difference in cost that does not matter, beyond a small share of the cost itself.
    pub negligible: f64,
    /// Whether the best model is known to leave misfit.
    pub is_misfit: bool,
    pub threads: Threads,
}

/// The distinct minima found, best first, and the number of starts that it took.
pub(crate) struct Minima<T: Field> {
    pub runs: Vec<Run<T>>,
    pub starts: usize,
    /// Whether the search left no doubt of the best.
    pub is_clear: bool,
    /// The cost of the known model.
    pub first_cost: f64,
}

/// Whether a better minimum is out of the question. A local minimum wastes a component and leaves
/// a true one in the residual; if each contributes more than the whole `residual`, none is
/// wasted. A run that took many iterations crossed a swamp, where near-equal minima
/// abound, so it needs a far wider margin.
fn is_surely_best<T: Field>(run: &Run<T>, residual: f64) -> bool {
    let margin = MARGIN[usize::from(run.steps() > QUICK)];
    residual <= 1e-20 * inner_product(&run.factors, &run.factors)
        || contributions(&run.factors)
            .into_iter()
            .all(|contribution| contribution >= margin * residual)
}

/// Whether a core's first minimum is surely its best. Noise spreads evenly over the Gram matrix of
/// an unfolding, so only the rest of the residual could hide a component.
fn is_clear<T: Field>(core: &Core<T>, run: &Run<T>) -> bool {
    let structure = || {
        let mode = (0..core.shape.len()).max_by_key(|&mode| core.shape[mode]).unwrap_or(0);
        let unfolded = unfold(&core.residual(&run.factors), &core.shape, mode);
        let mut gram = unfolded.product(Op::Plain, &unfolded, Op::Adjoint);
        gram.shift(-gram.diagonal().sum::<f64>() / gram.rows() as f64);
        STRUCTURE_MARGIN * gram.dot(&gram).sqrt()
    };
    let has_room = core.shape.len() > 2 && core.shape.iter().any(|&size| size > run.rank());
    has_room && is_surely_best(run, structure())
}

/// The squared distance between two models' tensors.
pub(crate) fn squared_distance<T: Field>(first: &[Matrix<T>], second: &[Matrix<T>]) -> f64 {
    (inner_product(first, first) - 2.0 * inner_product(first, second)
        + inner_product(second, second))
    .max(0.0)
}

/// `factors` with the least useful component replaced by what the others leave of the core.
fn repaired<T: Field>(core: &Core<T>, mut factors: Vec<Matrix<T>>) -> Vec<Matrix<T>> {
    let useful = contributions(&factors);
    let weakest = (0..useful.len()).min_by(|&f, &g| useful[f].total_cmp(&useful[g])).unwrap_or(0);
    let residual = core.residual(&factors);
    for (factor, column) in factors.iter_mut().zip(algebraic::rank_one(&residual, &core.shape)) {
        column.column(0).enumerate().for_each(|(row, value)| factor[(row, weakest)] = value);
    }
    factors
}

/// One start on a core: its factors, the sweeps that steady it, and its damping.
type Start<T> = (Vec<Matrix<T>>, usize, f64);

impl<T: Field> Minima<T> {
    /// Files a run. Returns `None` unless it is the best, and then whether it is a new minimum.
    fn add(&mut self, run: Run<T>, negligible: f64) -> Option<bool> {
        self.starts += 1;
        let twin = self
            .runs
            .iter()
            .position(|other| (other.cost - run.cost).abs() <= 3e-4 * run.cost + negligible);
        let place =
            twin.unwrap_or_else(|| self.runs.partition_point(|other| other.cost < run.cost));
        match twin {
            Some(twin) if run.cost < self.runs[twin].cost => self.runs[twin] = run,
            Some(_) => {}
            None => self.runs.insert(place, run),
        }
        (place == 0).then_some(twin.is_none())
    }
}

/// A core, and the ways to fit it. Free models are in its coordinates, and constrained ones in the
/// data's.
struct Searcher<'a, T: Field> {
    core: &'a Core<T>,
    problem: Problem<'a, T>,
    lifted: Problem<'a, T>,
    rules: &'a Rules<T>,
    rank: usize,
    effort: Effort,
    seed: u64,
}

impl<T: Field> Searcher<'_, T> {
    fn sweep(
        &self,
        (problem, rules): (&Problem<'_, T>, &Rules<T>),
        factors: Vec<Matrix<T>>,
        goal: Goal,
        monitor: &mut Monitor<'_>,
    ) -> Result<Run<T>> {
        let mut run = Run::new(factors, 0.0);
        let goal = Goal { iterations: SWEEPS_A_STEP * goal.iterations, ..goal };
        als::descend(problem, (&Objective::SQUARED, rules), true, &mut run, goal, monitor)?;
        run.history.truncate(run.history.len().div_ceil(SWEEPS_A_STEP));
        Ok(run)
    }

    /// Fits without the constraints.
    fn fit_freely(
        &self,
        (mut factors, sweeps, damping): Start<T>,
        goal: Goal,
        monitor: &mut Monitor<'_>,
    ) -> Result<Run<T>> {
        let (problem, squared, free) = (&self.problem, Objective::SQUARED, Rules::default());
        if self.effort.is_misfit {
            return self.sweep((problem, &free), factors, goal, monitor);
        }
        let sweeper = Sweeper::new(problem, Target::Data(&squared, &free), self.rank);
        let most = if sweeps > 0 && self.rank >= CHEAP_SWEEPS_RANK { MOST_SWEEPS } else { sweeps };
        let mut left = f64::INFINITY;
        for sweep in (1..=most.min(goal.iterations)).take_while(|_| monitor.step(None)) {
            let explained = sweeper.sweep(&mut factors, None)?.unwrap_or(0.0);
            let before = std::mem::replace(&mut left, problem.energy - explained);
            if sweep >= sweeps && left >= (1.0 - GOOD_SWEEP) * before {
                break;
            }
        }
        let mut run = Run::new(factors, damping);
        gauss_newton::descend(problem, &squared, &mut run, goal, monitor)?;
        Ok(run)
    }

    fn fit(&self, mut start: Start<T>, goal: Goal, monitor: &mut Monitor<'_>) -> Result<Run<T>> {
        if self.rules.is_empty() {
            return self.fit_freely(start, goal, monitor);
        }
        self.rules.conform(&mut start.0)?;
        self.sweep((&self.lifted, self.rules), start.0, goal, monitor)
    }

    /// Whether the start of this number keeps most of the best model.
    fn hops(&self, number: usize) -> bool {
        self.effort.is_misfit && number >= AGREEMENT && number % 2 == 1
    }

    /// The run of this number: first from the algebraic start, then from random ones.
    fn run(
        &self,
        number: usize,
        best: Option<&Run<T>>,
        goal: Goal,
        monitor: &mut Monitor<'_>,
    ) -> Result<Run<T>> {
        let (core, rank, rng) = (self.core, self.rank, &mut generator(self.seed, number as u64));
        let goal = Goal { to_beat: best.map_or(f64::INFINITY, |best| best.cost), ..goal };
        if number == 0 {
            let start = match algebraic::solution(core, rank, rng) {
                Some(factors) => (factors, 1, 1e-3),
                None => (algebraic::singular_vectors(core, rank, rng), 3, 1e-2),
            };
            if self.rules.is_empty() {
                return self.fit_freely(start, goal, monitor);
            }
            // The best free model is often nearly the best constrained one.
            let short = Goal::new(goal.tolerance, goal.iterations.min(QUICK));
            let free = self.fit_freely(start, short, monitor)?;
            return self.fit((core.lift(&free.factors), 0, 0.0), goal, monitor);
        }
        let length =
            |basis: &Matrix<T>| if self.rules.is_empty() { basis.columns() } else { basis.rows() };
        let shape: Vec<_> = core.bases.iter().map(length).collect();
        let Some(best) = best.filter(|_| self.hops(number)) else {
            let factors = random_model(rng, &shape, rank, self.problem.energy, self.rules);
            return self.fit((factors, 5, 1e-2), goal, monitor);
        };
        let (fresh, mut factors) =
            (random_model(rng, &shape, rank, best.cost, self.rules), best.factors.clone());
        for f in index::sample(rng, rank, (REDRAWN * rank as f64).ceil() as usize) {
            for (factor, fresh) in factors.iter_mut().zip(&fresh) {
                (0..factor.rows()).for_each(|row| factor[(row, f)] = fresh[(row, f)]);
            }
        }
        self.fit((factors, 3, 1e-2), goal, monitor)
    }
}

/// Searches the core, beginning with a `known` model if there is one. Models go in and come out in
/// the data's coordinates.
pub(crate) fn search<T: Field>(
    core: &Core<T>,
    rank: usize,
    rules: &Rules<T>,
    known: Option<&[Matrix<T>]>,
    effort: Effort,
    rng: &mut Generator,
    monitor: &mut Monitor<'_>,
) -> Result<Minima<T>> {
    let (problem, mut lifted) = (core.problem(effort.threads), core.problem(effort.threads));
    lifted.bases = &core.bases;
    let searcher = Searcher { core, problem, lifted, rules, rank, effort, seed: rng.next_u64() };
    let is_first_look = known.is_none();
    let goal = Goal::new(if is_first_look { 1e-3 } else { 1e-5 }, effort.iterations);
    let mut minima =
        Minima { runs: Vec::new(), starts: 0, is_clear: false, first_cost: f64::INFINITY };
    if let Some(known) = known {
        let factors = if rules.is_empty() { core.lower(known) } else { known.to_vec() };
        let run = searcher.fit((factors, 0, Run::<T>::NEAR), goal, monitor)?;
        minima.first_cost = run.first_cost;
        minima.add(run, effort.negligible);
    }
    // Starts run ahead on spare threads. A group knows only the best of the groups before it and is
    // filed in order, so the threads change nothing.
    let threads = if THREADED_STARTS.contains(&(core.values.len() * rank)) && rank <= THREADED_RANK
    {
        effort.threads.count()
    } else {
        1
    };
    let (mut ahead, mut hits, mut leader) = (VecDeque::new(), 0, None);
    for number in (0..).take_while(|_| is_first_look || effort.starts > 1) {
        let left = if is_first_look && number == 0 { 1 } else { GROUP - number % GROUP };
        if left == GROUP || leader.is_none() {
            leader = minima.runs.first().cloned();
        }
        let together = threads.min(left).min(effort.starts - minima.starts.min(effort.starts - 1));
        if ahead.is_empty() && together == 1 {
            ahead.push_back(searcher.run(number, leader.as_ref(), goal, monitor));
        } else if ahead.is_empty() {
            let alone = |n| {
                searcher.run(number + n, leader.as_ref(), goal, &mut Monitor::new(&mut (), None))
            };
            ahead.extend(effort.threads.map(together, alone));
        }
        let run = ahead.pop_front().expect("a start was just made")?;
        let mut is_new = minima.add(run, effort.negligible);
        // A hop that comes back is no second witness.
        let witness = usize::from(!searcher.hops(number));
        hits = is_new.map_or(hits, |is_new| if is_new { 1 } else { hits + witness });
        let best = &minima.runs[0];
        let leaves_no_doubt =
            || is_surely_best(best, 2.0 * best.cost) || (rules.is_empty() && is_clear(core, best));
        if monitor.stop.is_some() {
            break;
        }
        if is_first_look && leaves_no_doubt() {
            minima.is_clear = true;
            break;
        }
        if number == 0 && !is_first_look {
            is_new = Some(true);
        }
        while rules.is_empty()
            && is_new == Some(true)
            && minima.starts < effort.starts
            && monitor.stop.is_none()
        {
            let start = (repaired(core, minima.runs[0].factors.clone()), 3, 1e-2);
            let run =
                searcher.fit(start, Goal { to_beat: minima.runs[0].cost, ..goal }, monitor)?;
            is_new = minima.add(run, effort.negligible);
            hits = if is_new == Some(true) { 1 } else { hits };
        }
        // Where several minima have shown up, the best must be reached more often.
        let rivals = if effort.is_misfit { 0 } else { minima.runs.len().min(3) - 1 };
        minima.is_clear = hits >= AGREEMENT + rivals;
        if minima.is_clear || minima.starts >= effort.starts || !monitor.step(None) {
            break;
        }
    }
    for run in minima.runs.iter_mut().filter(|_| rules.is_empty()) {
        run.factors = core.lift(&run.factors);
    }
    Ok(minima)
}
