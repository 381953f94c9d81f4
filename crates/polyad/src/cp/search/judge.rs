//! Puts numbers on candidates, for the rules that compare them and that stop the search.

use polyad_kernel::{Field, Matrix, Penalty, Variance};

use super::components::{self, Component};
use super::{Candidate, Fitter};
use crate::algebra::contributions;
use crate::cp::diagnose::diverging;
use crate::noise::{ABOVE_ROUNDING, MOST_OUTLIERS, Objective, Structure, parameter_share};
use crate::optim::search::{Evidence, compare};
use crate::optim::trace::Fate;
use crate::tuning::{
    AGREEMENT, CHANCE_GAIN, CHANCE_OUTLIERS, CROWDED, GRID_CELLS, GROSS, LOOSE, MOST_SHRINKAGE,
    NOTICEABLE, QUICK, SLAB_PRICE,
};
use crate::{Model, Result, Solver, StopReason};

/// A candidate, and what its components are worth.
pub(super) struct Judged<T: Field> {
    pub candidate: Candidate<T>,
    pub components: Vec<Component>,
    /// Whether it rests at a minimum, and no components cancel each other.
    pub has_converged: bool,
    /// The gain of the weakest, in noise variances.
    pub weakest: f64,
    /// Those that may have settled on outliers, weakest first.
    pub suspects: Vec<usize>,
    /// Those that gain no more than chance would.
    pub idle: Vec<usize>,
    /// Whether one of them fits nothing but noise. Such a model has countless minima, all alike.
    pub has_spare: bool,
}

impl<T: Field> Judged<T> {
    /// The components on a few entries each, if further outliers suggest that those are outliers too.
    pub fn spikes(&self) -> usize {
        let spikes = self.components.iter().filter(|component| component.is_on_outliers).count();
        let outliers = self.candidate.noise.inspection.sums.outliers.len();
        if outliers as f64 > CHANCE_OUTLIERS * spikes as f64 { spikes } else { 0 }
    }
}

/// How a rival fared, with its cost and the one to beat.
pub(super) struct Comparison {
    pub fate: Fate,
    pub costs: [f64; 2],
}

impl<T: Field> Fitter<'_, T> {
    pub(super) fn judge(&self, candidate: Candidate<T>) -> Result<Judged<T>> {
        let (noise, factors) = (&candidate.noise, &candidate.run.factors);
        // Residuals count as they are standardised, even where the weights stay even.
        let metric = Objective {
            variance: noise.metric.variance.map(|variance| Variance { even: false, ..variance }),
            ..noise.metric.clone()
        };
        let components =
            components::describe(factors, &metric.at_loadings(&self.problem, factors, factors)?);
        let gain = |component: &Component| {
            let energy = component.contribution * noise.residuals.gain / noise.variance();
            // Beside misfit, a component in one slab may be all that is wrong with that slab.
            let entries = if component.slabs < 1.0 + NOTICEABLE && noise.may_lack_a_component() {
                1.0
            } else {
                component.entries
            };
            if self.is_robust() { energy.min(GROSS * GROSS * entries) } else { energy }
        };
        let gains: Vec<f64> = components.iter().map(gain).collect();
        let chance = 2.0
            * CHANCE_GAIN[0]
            * self.loadings()
            * (noise.effective_variance() / noise.variance()).max(1.0);
        let hides_outliers = noise.is_heavy_tailed();
        let is_suspect = |&f: &usize| {
            let is_slight = gains[f] < 2.0 * (chance + CHANCE_OUTLIERS * GROSS * GROSS);
            self.is_robust()
                && ((components[f].is_sparse && is_slight)
                    || (components[f].is_twin && hides_outliers && gains[f] > chance))
        };
        let mut suspects: Vec<_> = (0..gains.len()).filter(is_suspect).collect();
        suspects.sort_by(|&f, &g| gains[f].total_cmp(&gains[g]));
        let weakest = gains.iter().copied().fold(f64::MAX, f64::min);
        let is_crowded = parameter_share(&self.problem, gains.len()) > CROWDED;
        let idle: Vec<_> = (0..gains.len()).filter(|&f| gains[f] < chance).collect();
        let is_diverging = || {
            candidate.run.steps() > QUICK
                && !diverging(&Model::canonical(factors.clone(), 1.0)).is_empty()
        };
        let has_converged = candidate.run.end == StopReason::Converged && !is_diverging();
        Ok(Judged {
            has_converged,
            has_spare: !idle.is_empty() && !noise.is_misfit() && !is_crowded,
            weakest,
            suspects,
            idle,
            components,
            candidate,
        })
    }

    /// What the rule for stopping needs. A bound on what the residuals hide is sharpened only as far
    /// as that could change the answer.
    pub(super) fn evidence(&self, best: &Judged<T>, arrivals: usize) -> Result<Evidence> {
        let Candidate { run, used, noise } = &best.candidate;
        let is_direct = used.is_plain(&self.problem) && self.solver(used) == Solver::GaussNewton;
        let is_slow = run.steps() > QUICK * if is_direct { 1 } else { 3 };
        let is_crowded =
            noise.has_outliers() && parameter_share(&self.problem, run.rank()) > CROWDED;
        let (inspection, variance) = (&noise.inspection, noise.variance());
        let outlying = if self.is_robust() { 0.0 } else { inspection.outlying() / variance };
        let bulk = (inspection.bulk() / variance).min(if noise.is_heavy_tailed() {
            self.numbers()
        } else {
            f64::MAX
        });
        let mut evidence = Evidence {
            is_exact: noise.is_exact(),
            has_converged: best.has_converged,
            is_rugged: is_slow
                || is_crowded
                || (noise.is_misfit() && noise.is_spiky(&self.problem)),
            weakest: best.weakest,
            hidden: bulk + outlying,
            arrivals,
        };
        if noise.is_inexact(&self.problem) && !self.situation(Some(best)).has_doubts() {
            // The loss is then least squares in all but name, so its evidence counts.
            let weakest = contributions(&run.factors).into_iter().fold(f64::MAX, f64::min);
            let share = weakest / inspection.sums.energy;
            evidence.weakest =
                evidence.weakest.max(if self.problem.is_plain() { share * bulk } else { 0.0 });
            evidence.arrivals =
                if run.is_agreed && best.has_converged { AGREEMENT } else { arrivals };
        }
        if evidence.hidden >= evidence.harmless() {
            let local = inspection.concentrated(&self.problem) / variance + outlying;
            let room = (evidence.harmless() - local) / bulk;
            let mut share = noise.structure.map_or(1.0, |structure| structure.hidden_share());
            let cells = Structure::cells_for(room);
            if share >= room && room > 0.0 && cells <= GRID_CELLS[2] && !noise.is_misfit() {
                share =
                    Structure::measure(&self.problem, used, &run.factors, cells)?.hidden_share();
            }
            evidence.hidden = evidence.hidden.min(share * bulk + local);
        }
        Ok(evidence)
    }

    /// The objective of `own`, made to bear the outliers of `other`.
    fn shared(own: &Candidate<T>, other: &Candidate<T>) -> Objective<T> {
        let mut shared = if own.noise.differs_from(&own.used) {
            own.noise.objective.clone()
        } else {
            own.used.clone()
        };
        if own.noise.levels.corrupt.is_empty() && !other.noise.levels.corrupt.is_empty() {
            shared.slab_weights = other.noise.levels.corrupt_weights();
        }
        let floor = ABOVE_ROUNDING * own.noise.choice.floor.max(other.noise.choice.floor);
        if own.noise.has_outliers() || other.noise.has_outliers() {
            if own.noise.choice.spread < floor {
                shared.penalty = Penalty::Logarithmic(floor);
            } else if shared.penalty == Penalty::Squared {
                (shared.penalty, shared.variance) =
                    (Penalty::Bounded(GROSS * own.noise.choice.spread), own.noise.bounding);
            }
        }
        if shared.variance.is_some_and(|variance| variance.even) {
            // Each judges outliers by its own values, and as sharply as it can: no solver is misled here.
            (shared.variance, shared.anchor) = (own.noise.metric.variance, own.run.factors.clone());
        } else if shared.variance.is_some() {
            // Weights that follow one model alone would favour the other.
            let both = |(own, other): (&Matrix<T>, &Matrix<T>)| own.beside(other);
            shared.anchor = own.run.factors.iter().zip(&other.run.factors).map(both).collect();
            shared.anchor[0].scale(0.5);
        }
        shared
    }

    /// What a component gains by chance, where an ordinary number costs `unit` and a residual past
    /// `gross` is an outlier. It must gain more to count as signal.
    fn price(&self, component: &Component, common: &Objective<T>, unit: f64, gross: f64) -> f64 {
        let broad = CHANCE_GAIN[0] * self.loadings() * unit;
        if !component.is_sparse {
            return broad;
        }
        let [inner, outer] = common.standardise(
            common.mean_weight(&self.problem) / self.problem.density(),
            0.5 * component.top,
            component.top,
        );
        let square = (inner * component.top * component.top)
            .min(if common.penalty == Penalty::Squared { gross * gross } else { 1e200 });
        broad.max(
            CHANCE_GAIN[1] * self.loadings() * unit
                + CHANCE_OUTLIERS * 0.5 * outer * common.penalty.evaluate(square)[0],
        )
    }

    /// The costs of both candidates under the noise model of the first, with their components' prices,
    /// and the share of them that is no real difference.
    fn costs(&self, both: [&Judged<T>; 2]) -> Result<([f64; 2], f64)> {
        let (common, choice) =
            (Self::shared(&both[0].candidate, &both[1].candidate), &both[0].candidate.noise.choice);
        let cost = |Candidate { run, used, .. }: &Candidate<T>| {
            let is_known =
                *used == common && run.cost.is_finite() && self.options.solver.own_loss().is_none();
            if is_known { Ok(run.cost) } else { common.cost(&self.problem, &run.factors) }
        };
        let rounding = self.numbers() * choice.floor.powi(2);
        let mut costs =
            [cost(&both[0].candidate)?.max(rounding), cost(&both[1].candidate)?.max(rounding)];
        let ordinary = common.ordinary(&self.problem, costs[0].min(costs[1]));
        for (cost, judged) in costs.iter_mut().zip(both).filter(|_| self.is_robust()) {
            *cost += judged
                .components
                .iter()
                .map(|component| {
                    self.price(component, &common, ordinary / self.numbers(), GROSS * choice.spread)
                })
                .sum::<f64>();
        }
        Ok((costs, self.noise_share() * ordinary / costs[0].min(costs[1])))
    }

    /// Each candidate's noise model flatters it, so where they differ the costs are the geometric means
    /// under both. Misfit is the weaker account. It yields to noise with no more outliers, to misfit
    /// without any, and to a model with fewer components on spikes, since those inflate the misfit.
    pub(super) fn compare(&self, best: &Judged<T>, rival: &Judged<T>) -> Result<Comparison> {
        let (ours, theirs) = (&best.candidate.noise, &rival.candidate.noise);
        let overrules = |first: &Judged<T>, second: &Judged<T>| {
            let (own, other) = (&first.candidate.noise, &second.candidate.noise);
            let [own_spikes, other_spikes] = [first, second].map(Judged::spikes);
            let [few, many] = [own, other].map(|noise| noise.inspection.sums.outliers.len());
            let is_as_whole = few < MOST_OUTLIERS
                && few as f64 <= (1.0 + NOTICEABLE) * many as f64 + CHANCE_OUTLIERS;
            let is_whole = if own.is_misfit() {
                !own.has_outliers() && other.has_outliers()
            } else {
                !own.has_outliers() || is_as_whole
            };
            other.is_misfit() && (own_spikes < other_spikes || (own_spikes == 0 && is_whole))
        };
        let mut opinions = Vec::new();
        if !overrules(rival, best) {
            opinions.push(self.costs([best, rival])?);
        }
        if opinions.is_empty() || (theirs.differs_from(&ours.objective) && !overrules(best, rival))
        {
            let ([cost, to_beat], chance) = self.costs([rival, best])?;
            opinions.push(([to_beat, cost], chance));
        }
        let mean = |at: usize| {
            opinions
                .iter()
                .map(|(costs, _)| costs[at].powf(1.0 / opinions.len() as f64))
                .product::<f64>()
        };
        let price = |own: usize, other: usize| if own > other { SLAB_PRICE } else { 1.0 };
        let corrupt = [ours, theirs].map(|noise| noise.levels.corrupt.len());
        let (to_beat, cost, chance) = (
            mean(0) * price(corrupt[0], corrupt[1]),
            mean(1) * price(corrupt[1], corrupt[0]),
            opinions.iter().map(|opinion| opinion.1).fold(f64::MAX, f64::min),
        );
        // Misfit is correlated, so the data says less than its size suggests.
        let least = if ours.is_misfit() { MOST_SHRINKAGE } else { 1.0 };
        let slack = match () {
            _ if best.has_spare => 2.0 / self.options.rank as f64,
            _ => 0.2 * LOOSE * (self.uncertainty(ours) / self.noise_share()).max(least),
        };
        Ok(Comparison {
            fate: compare(to_beat, cost, slack * chance * cost.min(to_beat)),
            costs: [cost, to_beat],
        })
    }
}
