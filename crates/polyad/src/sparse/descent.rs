//! Sweeps over the modes. Each starts beyond the last model, along its last change, as Ang and
//! Gillis (2019) do for matrices. After one that raises the cost, the momentum starts afresh.

use polyad_kernel::sparse::{Batch, Misfit, Sum, Update};
use polyad_kernel::{Field, Matrix};

use super::factors::{Factors, Trail};
use super::prior::Prior;
use super::source::Data;
use super::{rows, shaped};
use crate::algebra::squared_change;
use crate::constraint::Rules;
use crate::cp::solve::Goal;
use crate::optim::observer::Monitor;
use crate::{Loss, Model, Result, StopReason};

/// A cost comes from expanding the square, so it is known to this share of the data's own.
const ROUNDING: f64 = 1e-14;
/// The share of a row's counts that every component keeps: at first, and at least.
pub(super) const FLOOR: [f64; 2] = [1e-3, 1e-14];
/// The floor falls so that it costs this share of what is still to gain.
const FLOOR_COST: f64 = 0.01;
/// Momentum grows as Nesterov's does, up to this: as a rule, and under penalties.
const MOMENTUM: [f64; 2] = [0.95, 0.5];
/// It changes a Poisson loading by this factor at most.
const MOST_RATIO: f64 = 2.0;
/// A least-squares update goes this far past its minimum, in anticipation of the other modes'.
const REACH: f64 = 1.3;
/// Measuring the errors of a finished model takes as long as this many sweeps.
const CLOSING: f64 = 2.0;
/// Gains are compared over this many sweeps, since extrapolation makes single ones uneven.
const SPAN: usize = 4;

/// One start on its way to a minimum.
#[derive(Clone)]
pub(super) struct Run {
    pub factors: Factors,
    /// Half the residuals' sum of squares or half the deviance, when it was last measured.
    pub cost: f64,
    pub history: Vec<f64>,
    pub end: StopReason,
    /// The share of a row's counts that every Poisson component keeps.
    pub floor: f64,
    /// While it has spare components, and so is still a start, the second by which to shed them.
    pub spares_until: Option<f64>,
    /// Only where cells are missing.
    pub prior: Option<Prior>,
}

/// The data, the loss and the constraints of a fit.
pub(super) struct Problem<'a> {
    pub data: Data<'a>,
    /// `L2` or `Poisson`.
    pub loss: Loss,
    pub rules: Rules<f64>,
    /// The one mode that may change, if the others are held.
    pub only: Option<usize>,
}

impl Problem<'_> {
    pub fn is_poisson(&self) -> bool {
        self.loss == Loss::Poisson
    }

    pub fn run(&self, factors: Factors) -> Run {
        // The loadings of tied modes are not independent, as the prior takes them to be.
        let is_tied = self.rules.0.iter().any(|rule| rule.leader.is_some());
        let learns = !self.is_poisson() && !self.data.census.is_complete() && !is_tied;
        Run {
            factors,
            cost: f64::INFINITY,
            history: Vec::new(),
            end: StopReason::MaxIter,
            floor: FLOOR[0],
            spares_until: None,
            prior: learns.then(|| Prior::new(&self.data)),
        }
    }

    /// A cost below this is rounding error.
    pub fn rounding(&self) -> f64 {
        let census = &self.data.census;
        ROUNDING * if self.is_poisson() { census.total } else { census.energy }
    }

    /// The cost that tolerances are a share of. Least squares may explain little of sparse data.
    pub fn stake(&self, cost: f64) -> f64 {
        /// The stake is at most this many times what the model explains.
        const MOST: f64 = 10.0;
        let explained = 0.5 * self.data.census.energy - cost;
        if self.is_poisson() || explained <= 0.0 { cost } else { cost.min(MOST * explained) }
    }

    /// A cost as a root mean penalty.
    pub fn root_mean(&self, cost: f64) -> f64 {
        (2.0 * cost.max(0.0) / self.data.census.observed()).sqrt()
    }

    /// The cost of `factors`, from one pass.
    pub fn cost(&self, factors: &mut Factors) -> Result<f64> {
        let apply = &|Batch { sums, numbers, .. }: Batch<'_>| {
            for slab in sums.as_chunks::<{ Misfit::WIDTH }>().0 {
                numbers.iter_mut().zip(slab).for_each(|(sum, own)| *sum += own);
            }
        };
        let pass = (self.only.unwrap_or(0), Sum::Misfit { costed: self.is_poisson() });
        let update = Update { numbers: Misfit::WIDTH, apply };
        let all = self.data.update(pass, &mut factors.loadings, update)?.numbers;
        let all = Misfit::read(&all.as_chunks().0[0]);
        Ok(match (self.is_poisson(), self.data.census.is_complete()) {
            (true, true) => all.surprise + factors.masses(&[]).iter().sum::<f64>() - all.total,
            (true, false) => all.surprise + all.mass - all.total,
            (false, true) => 0.5 * (all.squares + factors.energy() - all.energy),
            (false, false) => 0.5 * all.squares,
        })
    }

    /// How many of the first columns of `mode` never change.
    fn held(&self, mode: usize, rank: usize) -> usize {
        if self.only.is_some_and(|only| only != mode) {
            return rank;
        }
        self.rules
            .0
            .get(mode)
            .map_or(0, |own| self.rules.0[own.leader.unwrap_or(mode)].known.columns())
    }

    /// Updates each factor once, and returns the cost.
    fn sweep(&self, run: &mut Run, reach: f64) -> Result<f64> {
        let (data, Run { factors, floor, prior, .. }) = (&self.data, run);
        let (rank, mut cost) = (factors.rank(), None);
        let moves = |&mode: &usize| {
            self.held(mode, rank) < rank
                && self.rules.0.get(mode).is_none_or(|rule| rule.leader.is_none())
        };
        let modes: Vec<_> = (0..factors.modes()).filter(moves).collect();
        for &mode in &modes {
            let (rules, is_last) = (&self.rules, modes.ends_with(&[mode]));
            let terms = prior.as_ref().map(|prior| prior.terms(data, factors, mode)).transpose()?;
            cost = match (rules.by_row(mode), self.is_poisson()) {
                (Some(_), true) => Some(rows::poisson(data, factors, mode, *floor, is_last)?),
                (Some(nonneg), false) if data.census.is_complete() => {
                    Some(rows::squares(data, factors, mode, nonneg, reach)?)
                }
                (Some(nonneg), false) => {
                    Some(rows::completion(data, factors, mode, nonneg, terms.as_ref())?)
                }
                (None, true) => {
                    shaped::poisson(data, (factors, mode), rules, *floor).map(|_| None)?
                }
                (None, false) => {
                    shaped::squares(data, (factors, mode), rules, terms.as_ref()).map(|_| None)?
                }
            };
            if let Some((prior, terms)) = prior.as_mut().zip(terms) {
                prior.absorb(factors, mode, &terms);
            }
        }
        let cost = cost.map_or_else(|| self.cost(factors), Ok)?;
        Ok(prior.as_mut().map_or(cost, |prior| prior.learn(data, cost)))
    }

    /// Moves the model `momentum` times its last change further. Poisson loadings move by ratios, so
    /// that they stay positive: by the Padé form of `(now / then)^momentum`.
    fn extrapolate(&self, trail: &mut Trail, factors: &mut Factors, momentum: f64) {
        let (moves, threads) = (momentum > 0.0, self.data.threads);
        let held = Vec::from_fn(factors.modes(), |mode| self.held(mode, factors.rank()));
        if self.is_poisson() {
            let (more, less) = (1.0 + momentum, 1.0 - momentum);
            let step = |now: f64, then: f64| {
                let ratio = (more * now + less * then) / (less * now + more * then + 1e-300);
                now * ratio.clamp(1.0 / MOST_RATIO, MOST_RATIO)
            };
            trail.advance(factors, &held, moves.then_some(step), threads);
        } else {
            let step = |now: f64, then: f64| now + momentum * (now - then);
            trail.advance(factors, &held, moves.then_some(step), threads);
        }
        // The first mode is updated next, and plain least squares does that without its moments.
        let is_plain = !self.is_poisson() && self.data.census.is_complete();
        let first = usize::from(is_plain && self.rules.by_row(0).is_some());
        let rank = factors.rank();
        for mode in (first..held.len()).filter(|&mode| moves && held[mode] < rank) {
            factors.refresh(mode, threads);
        }
    }

    /// Lowers the cost from `run`'s model. It makes one sweep even if the monitor has stopped.
    pub fn descend(&self, run: &mut Run, goal: Goal, monitor: &mut Monitor<'_>) -> Result<()> {
        // Under penalties the cost may rightly rise, so it cannot tell when momentum overshoots.
        let most = MOMENTUM[usize::from(self.rules.has_penalties())];
        let (mut trail, mut costs, mut streak) = (Trail::default(), Vec::new(), 0.0_f64);
        let (mut previous, mut quickest) = (Vec::<Matrix<f64>>::new(), f64::INFINITY);
        run.end = StopReason::MaxIter;
        while run.history.len() < goal.iterations {
            let began = monitor.seconds();
            if !costs.is_empty() {
                self.extrapolate(&mut trail, &mut run.factors, most.min(streak / (streak + 3.0)));
            }
            let is_coupled = costs.len() > 1 && self.only.is_none();
            let cost = self.sweep(run, if is_coupled { REACH } else { 1.0 })?;
            streak = if cost > run.cost + self.rounding() { 0.0 } else { streak + 1.0 };
            run.cost = *costs.push_mut(cost);
            let error = *run.history.push_mut(self.root_mean(cost));
            let left = still_to_gain(&costs);
            let shares = self.data.census.total * run.factors.rank() as f64;
            run.floor = run.floor.min(FLOOR_COST * left / shares).max(FLOOR[1]);
            let mut is_resting = left <= goal.tolerance * self.stake(cost) + self.rounding();
            if let Some(limit) = monitor.change_tol {
                let present = run.factors.matrices();
                is_resting |= !previous.is_empty() && squared_change(&previous, &present) < limit;
                previous = present;
            }
            is_resting |= run.spares_until.is_some_and(|until| monitor.seconds() > until);
            if run.spares_until.is_none() {
                let complex = |own: Matrix<f64>| own.map(f64::complex);
                let model = || run.factors.matrices().into_iter().map(complex).collect();
                monitor.show(&|| Model::canonical(model(), 1.0));
            }
            quickest = quickest.min(monitor.seconds() - began);
            monitor.reserve = CLOSING * quickest;
            if !monitor.step(run.spares_until.is_none().then_some(error)) || is_resting {
                run.end = StopReason::Converged;
                break;
            }
        }
        run.end = monitor.stop.unwrap_or(run.end);
        Ok(())
    }
}

/// What further sweeps would gain. Gains shrink geometrically, so their ratio tells.
fn still_to_gain(costs: &[f64]) -> f64 {
    let Some(last) = costs.last_chunk::<{ 2 * SPAN + 1 }>() else { return f64::INFINITY };
    let moved = |costs: &[f64]| costs.array_windows().map(|[a, b]| (a - b).abs()).sum::<f64>();
    let (before, gain) = (moved(&last[..=SPAN]), moved(&last[SPAN..]));
    let rate = (gain / before.max(f64::MIN_POSITIVE)).clamp(0.5, 0.9);
    gain * rate / (1.0 - rate)
}
