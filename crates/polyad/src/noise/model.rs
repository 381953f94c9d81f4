//! The one noise model of a fit. An entry's variance is `(a + b|m| + c|m|²)` times its slabs' levels
//! over its given weight, and a law describes the standardised residual. Each part is used only if
//! the residuals show it.
//!
//! Residuals with structure are misfit and not noise. All entries then weigh the same, and the
//! variance only tells which of them are gross outliers.

use polyad_kernel::{Field, Matrix, Penalty, Variance};

use super::choose::{self, Choice};
use super::levels::Levels;
use super::{
    Growth, Inspection, Noise, NoiseKind, Objective, Residuals, Structure, parameter_share,
};
use crate::Result;
use crate::algebra::energy_shares;
use crate::source::problem::Problem;
use crate::source::{Emit, Pass, Reduction};
use crate::tuning::{CROWDED, GRID_CELLS, NOTICEABLE, SPIKY};

/// What the residuals of one model show, in the problem's units.
#[derive(Clone)]
pub(crate) struct NoiseModel<T: Field> {
    pub choice: Choice,
    /// The cost that suits them.
    pub objective: Objective<T>,
    /// The weights and the variance that standardise a residual.
    pub metric: Objective<T>,
    /// The variance by which a penalty tells outliers.
    pub bounding: Option<Variance>,
    pub levels: Levels,
    /// Whether many entries share a value. Slabs then have no levels, and none is corrupt.
    pub is_tied: bool,
    pub inspection: Inspection<T>,
    pub residuals: std::sync::Arc<Residuals>,
    pub structure: Option<Structure>,
    /// Whether misfit showed under uneven weights. Even ones can hide it, so it is not tested again.
    pub is_surely_misfit: bool,
    /// A small, a typical and the largest size of the model.
    pub(super) sizes: [f64; 3],
}

impl<T: Field> NoiseModel<T> {
    pub fn is_misfit(&self) -> bool {
        self.choice.noise.law == NoiseKind::Uneven
    }

    /// Whether the residuals are misfit, or would be called so if the loss had not been named.
    pub(super) fn has_structure(&self) -> bool {
        self.is_misfit() || self.structure.is_some_and(|structure| structure.is_significant(false))
    }

    /// Whether that structure is surely the data's own. Beside spikes it may be a poor start's, and
    /// with many parameters a swamp's.
    pub fn is_inexact(&self, problem: &Problem<'_, T>) -> bool {
        let share = parameter_share(problem, self.inspection.factors[0].columns());
        self.has_structure() && !self.is_spiky(problem) && share <= CROWDED
    }

    /// Looks for structure in the residuals of a minimum of `used`, if the estimate has not.
    pub fn test_structure(&mut self, problem: &Problem<'_, T>, used: &Objective<T>) -> Result<()> {
        for &cells in &GRID_CELLS[..2] {
            let is_new =
                self.structure.is_none_or(|known| known.cells < cells.min(problem.observed as f64));
            if is_new && !self.has_structure() && !self.is_exact() {
                let model = &self.inspection.factors;
                self.structure = Some(Structure::measure(problem, used, model, cells)?);
            }
        }
        Ok(())
    }

    /// Whether one more component might explain half of what is left.
    pub fn may_lack_a_component(&self) -> bool {
        self.is_misfit() && self.structure.is_none_or(|structure| structure.hidden_share() > 0.5)
    }

    /// Whether the loss has had to bound the pull of some residuals.
    pub fn has_outliers(&self) -> bool {
        self.objective.penalty.width().is_some()
    }

    /// Whether the residuals are noise, of a law with outliers.
    pub fn is_heavy_tailed(&self) -> bool {
        self.has_outliers() && !self.is_misfit()
    }

    /// The variance of the bulk of the residuals, in the units of the objective's weights.
    pub fn variance(&self) -> f64 {
        (self.choice.spread / choose::NORMAL_QUARTILE).max(self.choice.floor).powi(2)
            * self.residuals.gain
    }

    /// Whether outliers have energy enough to have misled a start. Misfit has a few large residuals of
    /// its own, so there they must have most of it, or the model must explain little.
    pub fn is_spiky(&self, problem: &Problem<'_, T>) -> bool {
        let (sums, numbers) = (&self.inspection.sums, problem.observed as f64 * T::PARTS as f64);
        let is_heavy = 2.0 * sums.cost > SPIKY * self.variance() * numbers;
        let explains_little = self.has_outliers() && SPIKY * sums.energy > problem.energy;
        if self.is_misfit() { is_heavy || explains_little } else { self.has_outliers() }
    }

    /// The objective with weights that do not follow the model.
    pub fn even_objective(&self) -> Objective<T> {
        let penalty =
            if self.has_outliers() { self.objective.penalty.clone() } else { Penalty::Squared };
        Objective {
            penalty,
            variance: self.objective.variance.map(|variance| Variance { even: true, ..variance }),
            ..self.objective.clone()
        }
    }

    /// Whether the bulk of the residuals is rounding error.
    pub fn is_exact(&self) -> bool {
        self.choice.noise.law == NoiseKind::None || self.choice.spread < self.choice.floor
    }

    /// The variance of the Gaussian noise that would leave the fit as uncertain, in the units of
    /// the objective's weights.
    pub fn effective_variance(&self) -> f64 {
        self.choice.noise.effective_scale.powi(2) * self.residuals.gain
    }

    /// Whether a refit under this model's objective, in place of `used`, would differ noticeably.
    pub fn differs_from(&self, used: &Objective<T>) -> bool {
        let ours = &self.objective;
        // Where a width only trims outliers, it matters less.
        let noticeable = NOTICEABLE * if self.is_misfit() { 3.0 } else { 1.0 };
        let width = |objective: &Objective<T>, size: f64| {
            objective.penalty.width().unwrap_or(1.0)
                * objective.variance.map_or(1.0, |variance| variance.at(size, 1.0).sqrt())
        };
        let strength = |objective: &Objective<T>| {
            objective.shrinkage.map_or(1e-300, |shrinkage| shrinkage.strength)
        };
        let moved = |(ours, theirs): (&Vec<f64>, &Vec<f64>)| {
            let changes = ours.iter().zip(theirs).map(|(a, b)| (0.5 * (a / b).ln()).powi(2));
            ours.len() != theirs.len()
                || changes.sum::<f64>() > noticeable.powi(2) * ours.len() as f64
        };
        std::mem::discriminant(&ours.penalty) != std::mem::discriminant(&used.penalty)
            || (ours.grouping, ours.heaviest, ours.follows_the_model())
                != (used.grouping, used.heaviest, used.follows_the_model())
            || self
                .sizes
                .iter()
                .any(|&size| (width(ours, size) / width(used, size)).ln().abs() > noticeable)
            || (strength(ours) / strength(used)).ln().abs() > 4.0 * NOTICEABLE
            || ours.slab_weights.len() != used.slab_weights.len()
            || ours.slab_weights.iter().zip(&used.slab_weights).any(moved)
    }

    /// An objective whose influence is the residuals, clipped at `reach` times their spread if there
    /// are outliers. With the model, that is the data as the loss sees it.
    pub fn clipping(&self, reach: f64, even: bool) -> Objective<T> {
        let weights =
            Objective { slab_weights: self.levels.corrupt_weights(), ..Objective::SQUARED };
        let width = |width: f64| {
            (reach * self.choice.spread).max(if self.is_misfit() && even {
                width
            } else {
                self.choice.floor
            })
        };
        let penalty = self
            .objective
            .penalty
            .width()
            .map_or(Penalty::Squared, |own| Penalty::Huber(width(own)));
        let variance =
            if even { self.bounding.filter(|_| self.has_outliers()) } else { self.metric.variance }
                .map(|variance| Variance { even, ..variance });
        Objective {
            penalty,
            variance,
            anchor: variance.map_or(Vec::new(), |_| self.inspection.factors.clone()),
            ..weights
        }
    }

    /// For each of the `loadings`, the variance of the noise that it meets over the effective one, if
    /// that depends on the model. Under misfit it comes from the residuals there, as in a sandwich.
    pub fn at_loadings(
        &self,
        problem: &Problem<'_, T>,
        loadings: &[Matrix<T>],
    ) -> Result<Vec<Vec<f64>>> {
        if self.metric.variance.is_none() {
            return Ok(Vec::new());
        }
        let (model, shares) = (&self.inspection.factors, energy_shares(loadings));
        let bread = self.metric.at_loadings(problem, model, loadings)?;
        let emit =
            Emit::Squares { cap: self.choice.threshold.powi(2), list_above: f64::MAX, most: 0 };
        let squares = Pass {
            emit,
            values: Some(Reduction::each_mode(&shares)),
            ..self.metric.pass(problem, model)
        };
        let meat = self.is_misfit().then(|| problem.run(&squares)).transpose()?;
        let unit = T::PARTS as f64 * self.effective_variance();
        let of_mode = |(mode, bread): (usize, &Matrix<T>)| {
            let meat = |at: usize| {
                meat.as_ref()
                    .map(|meat| meat.values[mode].values()[at])
                    .map(|sum| (sum.re() + sum.im()) / unit)
            };
            let noise = |(at, bread): (usize, &T)| {
                meat(at).map_or(1.0, |meat| meat / bread.re()) / bread.re()
                    * problem.reading.weight_scale
            };
            bread.values().iter().enumerate().map(noise).map(|noise| noise.min(f64::MAX)).collect()
        };
        Ok(bread.iter().enumerate().map(of_mode).collect())
    }

    /// The noise in the user's units.
    pub fn described(&self, problem: &Problem<'_, T>) -> Noise {
        let mut noise = self.choice.noise.clone();
        if noise.law == NoiseKind::Gaussian && self.metric.variance.is_none() {
            // The whole cost is a better estimate than the sample's.
            let free = (problem.observed * T::PARTS as u64) as f64 * self.residuals.free_share;
            noise.scale = (2.0 * self.inspection.sums.cost / free).sqrt();
            noise.effective_scale = noise.scale;
        }
        let in_units = |size: f64| (size * problem.residual_unit()).min(f64::MAX);
        let variance = noise.scale * noise.scale / problem.reading.weight_scale;
        let growth = self.metric.variance.map(|Variance { terms: [a, b, c], .. }| Growth {
            baseline: in_units(noise.scale * a.sqrt()),
            shot: (variance * b / problem.reading.scale).min(f64::MAX),
            relative: (variance * c).sqrt(),
        });
        let levels =
            |weights: &Vec<f64>| weights.iter().map(|weight| weight.sqrt().recip()).collect();
        Noise {
            scale: in_units(noise.scale),
            effective_scale: in_units(noise.effective_scale * self.residuals.gain.sqrt()),
            growth,
            levels: self.metric.slab_weights.iter().map(levels).collect(),
            ..noise
        }
    }
}
