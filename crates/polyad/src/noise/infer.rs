//! From residuals to a [`NoiseModel`]: first whether they are noise at all, then the variance, the
//! law and the levels.

use polyad_kernel::{Field, Matrix, Penalty, Variance};

use super::choose::{self, Choice};
use super::levels::{self, Levels};
use super::structure::pulls_away;
use super::{
    Assumptions, Growth, Inspection, Loss, NoiseKind, NoiseModel, Objective, Residuals, Sampled,
    Shrinkage, Structure, growth, parameter_share,
};
use crate::Result;
use crate::source::problem::Problem;
use crate::tuning::{GRID_CELLS, GROSS, LATTICE_VARIANCE, MISFIT_CORRELATION, MOST_SHRINKAGE};

/// What is settled before the variance and the law.
#[derive(Clone, Copy, PartialEq)]
enum Regime {
    Exact,
    /// Constant and Gaussian, as far as a small sample shows.
    Calm,
    Noise,
    Misfit,
}

/// What an estimate works from.
struct Estimator<'a, T: Field> {
    problem: &'a Problem<'a, T>,
    assumed: &'a Assumptions,
    model: &'a [Matrix<T>],
}

impl<T: Field> NoiseModel<T> {
    /// From a `model` near a minimum of the objective `used`, which the `last` estimate gave.
    pub fn estimate(
        problem: &mut Problem<'_, T>,
        assumed: &Assumptions,
        model: &[Matrix<T>],
        used: &Objective<T>,
        last: Option<&Self>,
    ) -> Result<Self> {
        let weights = match &assumed.known {
            Some(known) => known
                .levels
                .iter()
                .map(|levels| levels.iter().map(|level| level.powi(-2)).collect())
                .collect(),
            None => used.slab_weights.clone(),
        };
        let weights = Objective { slab_weights: weights, ..Objective::SQUARED };
        let mut sampled = Sampled::new(problem, model, &weights);
        if assumed.loss != Loss::Auto {
            let found =
                Estimator { problem, assumed, model }.named(&sampled, weights, &used.penalty)?;
            let structure =
                last.filter(|last| last.has_structure()).and_then(|last| last.structure);
            return Ok(Self { structure, ..found });
        }
        let is_uneven = used.follows_the_model()
            || used.slab_weights != last.map_or(Vec::new(), |last| last.levels.corrupt_weights());
        let is_calm = used.penalty == Penalty::Squared
            && !is_uneven
            && !sampled.is_tied
            && assumed.known.is_none()
            && growth::looks_gaussian(&sampled.entries);
        if !is_calm && problem.enlarge_sample()? {
            sampled = Sampled::new(problem, model, &weights);
        }
        let mut is_surely_misfit = last.is_some_and(|last| last.is_surely_misfit)
            || assumed.known.as_ref().is_some_and(|known| known.law == NoiseKind::Uneven);
        let mut regime = match () {
            _ if !is_calm
                && problem.grain.step == 0.0
                && choose::is_exact(&sampled.untied(&weights)) =>
            {
                Regime::Exact
            }
            _ if sampled.is_rounding() => Regime::Exact,
            _ if is_surely_misfit => Regime::Misfit,
            _ if is_calm => Regime::Calm,
            _ => Regime::Noise,
        };
        // What a rougher fit did not show under the same weights, this one will not show either.
        let is_tested = |last: &&Self| last.is_heavy_tailed() && !is_uneven;
        let mut structure = last.filter(is_tested).and_then(|last| last.structure);
        for &cells in &GRID_CELLS[..if is_calm { 1 } else { 2 }] {
            let is_new = structure
                .is_none_or(|known: Structure| known.cells < cells.min(problem.observed as f64));
            if matches!(regime, Regime::Calm | Regime::Noise) && assumed.known.is_none() && is_new {
                let found = structure.insert(Structure::measure(problem, used, model, cells)?);
                if found.is_significant(last.is_some_and(Self::is_misfit)) {
                    (regime, is_surely_misfit) = (Regime::Misfit, is_uneven && last.is_some());
                }
            }
        }
        let found = Estimator { problem, assumed, model }.automatic(sampled, weights, regime)?;
        let structure = structure.or(last.and_then(|last| last.structure));
        Ok(Self { structure, is_surely_misfit, ..found })
    }

    /// The model of misfit, if this one's uneven weights turn out to bias the fit that they gave.
    pub fn unless_biased(
        &self,
        problem: &Problem<'_, T>,
        assumed: &Assumptions,
    ) -> Result<Option<Self>> {
        let is_uneven = self.objective.follows_the_model()
            || self.levels.weights != self.levels.corrupt_weights();
        if assumed.loss != Loss::Auto || assumed.known.is_some() || !is_uneven {
            return Ok(None);
        }
        let (model, weights) = (
            &self.inspection.factors,
            Objective { slab_weights: self.levels.corrupt_weights(), ..Objective::SQUARED },
        );
        let even = Estimator { problem, assumed, model }.describe(
            &Sampled::new(problem, model, &weights),
            weights,
            Regime::Misfit,
        )?;
        let pulling = Objective {
            penalty: even.objective.penalty.clone(),
            variance: even.bounding,
            ..even.metric.clone()
        };
        let levels = Levels { weights: self.levels.corrupt_weights(), ..self.levels.clone() };
        Ok(pulls_away(problem, &pulling, model, even.choice.threshold)?.then_some(Self {
            is_surely_misfit: true,
            levels,
            ..even
        }))
    }
}

impl<T: Field> Estimator<'_, T> {
    /// The least variance that the data's lattice allows. Given weights know better.
    fn least(&self) -> f64 {
        if self.problem.description.weighted { 0.0 } else { self.problem.grain.least_variance() }
    }

    fn named(
        &self,
        sampled: &Sampled<T>,
        mut metric: Objective<T>,
        last: &Penalty,
    ) -> Result<NoiseModel<T>> {
        if self.assumed.loss != Loss::Poisson {
            let residuals = sampled.untied(&metric);
            let choice =
                choose::named(self.assumed, &residuals, self.problem.residual_unit(), last);
            return self.finish(sampled, metric, residuals, choice);
        }
        let least = LATTICE_VARIANCE * self.problem.grain.step;
        let (variance, _) = growth::relative(
            Variance { terms: [1e-9, 1.0, 0.0], least, even: false },
            &sampled.entries,
        );
        metric.variance = Some(variance);
        let residuals = sampled.residuals(&metric);
        let choice =
            choose::trimmed(&residuals, NoiseKind::Poisson, sampled.untied(&metric).median(), 0.0);
        let found = self.finish(sampled, metric, residuals, choice)?;
        Ok(NoiseModel {
            objective: Objective { penalty: Penalty::Poisson, ..Objective::SQUARED },
            ..found
        })
    }

    /// The variance, the law and the levels, from the slab weights found so far.
    fn automatic(
        &self,
        sampled: Sampled<T>,
        weights: Objective<T>,
        regime: Regime,
    ) -> Result<NoiseModel<T>> {
        let (problem, had_levels) = (self.problem, !weights.slab_weights.is_empty());
        let found = self.describe(&sampled, weights, regime)?;
        let for_all = matches!(regime, Regime::Calm | Regime::Noise);
        let [differ, corrupt] = levels::hints(problem, &found.inspection, &found.residuals);
        if self.assumed.known.is_some()
            || sampled.is_tied
            || !(had_levels || corrupt || (differ && for_all))
        {
            return Ok(found);
        }
        let levels = levels::estimate(
            problem,
            &found.metric,
            (self.model, self.assumed.slabs.as_deref()),
            &found.residuals,
            for_all,
            self.least(),
        )?;
        if levels.weights == found.metric.slab_weights {
            return Ok(NoiseModel { levels, ..found });
        }
        let weights = Objective { slab_weights: levels.weights.clone(), ..Objective::SQUARED };
        Ok(NoiseModel {
            levels,
            ..self.describe(&Sampled::new(problem, self.model, &weights), weights, regime)?
        })
    }

    /// The variance and the law, under these slab weights.
    fn describe(
        &self,
        sampled: &Sampled<T>,
        mut metric: Objective<T>,
        regime: Regime,
    ) -> Result<NoiseModel<T>> {
        let (problem, mut least) = (self.problem, self.least());
        let variance = match &self.assumed.known {
            _ if matches!(regime, Regime::Exact | Regime::Calm) => None,
            Some(known) => known.growth.map(|Growth { baseline, shot, relative }| {
                let terms = [
                    (baseline * problem.reading.scale).powi(2).max(1e-200),
                    shot * problem.reading.scale,
                    relative * relative,
                ];
                Variance { terms, least, even: false }
            }),
            None => {
                growth::estimate(sampled, &growth::at_peaks(problem, self.model, &metric)?, least)
            }
        };
        let mut typical = 0.0;
        if let Some(mut variance) = variance {
            (variance, typical) = growth::relative(variance, &sampled.entries);
            metric.variance = Some(Variance { even: regime == Regime::Misfit, ..variance });
            least = if sampled.is_tied { typical } else { 0.0 };
        }
        let residuals = sampled.residuals(&metric);
        let median =
            if sampled.is_tied { sampled.untied(&metric).median() } else { residuals.median() };
        let median = median.max(if regime == Regime::Misfit {
            choose::NORMAL_MEDIAN * typical.sqrt()
        } else {
            0.0
        });
        let choice = match regime {
            Regime::Exact => choose::exact(&residuals),
            Regime::Calm => choose::gaussian(&residuals),
            // Structure in a bulk that is nothing beside the tails does not decide the loss.
            Regime::Misfit => Some(choose::trimmed(&residuals, NoiseKind::Uneven, median, least))
                .filter(|choice| sampled.is_tied || choice.noise.scale < GROSS * GROSS * median)
                .unwrap_or_else(|| choose::likeliest(&residuals)),
            Regime::Noise if sampled.is_tied => {
                choose::trimmed(&residuals, NoiseKind::Gaussian, median, least)
            }
            Regime::Noise => choose::likeliest(&residuals),
        };
        let is_explained = regime == Regime::Misfit && variance.is_some() && !sampled.is_tied;
        let choice = if is_explained { choice.guarded_by(&residuals, median) } else { choice };
        let mut found = self.finish(sampled, metric, residuals, choice)?;
        if found.objective.follows_the_model() {
            // Entries at the least variance have less, and say nothing of the others' errors.
            found.choice.noise.effective_scale =
                found.choice.noise.effective_scale.max(least.sqrt());
        }
        // Under even weights, components fit the noise where the signal is.
        let boost = found
            .bounding
            .filter(|variance| variance.even)
            .map_or(1.0, |variance| variance.least / found.residuals.gain);
        let (most, curvature) = (
            if regime == Regime::Misfit { MOST_SHRINKAGE } else { 1.0 },
            found.choice.weight * found.choice.stiffness,
        );
        // Misfit is correlated among the entries that a loading sees: Kish's design effect.
        let seen = if regime == Regime::Misfit {
            1.0 / parameter_share(problem, self.model[0].columns())
        } else {
            1.0
        };
        let boost = boost * (1.0 + MISFIT_CORRELATION * (seen - 1.0).max(0.0));
        let variance = boost * found.effective_variance() * curvature;
        found.objective.shrinkage = Shrinkage::new(
            problem,
            variance,
            most / boost,
            curvature * found.metric.mean_weight(problem),
        )
        .filter(|_| regime != Regime::Exact);
        Ok(found)
    }

    /// Inspects all the residuals, and forms the objective.
    fn finish(
        &self,
        sampled: &Sampled<T>,
        metric: Objective<T>,
        residuals: Residuals,
        choice: Choice,
    ) -> Result<NoiseModel<T>> {
        let inspection =
            Inspection::new(self.problem, &metric, self.model, &residuals, choice.threshold)?;
        // Under even weights, a residual does no harm unless it is large beside the noise on the signal.
        // Giving up on smaller ones would let the model grow ghosts on a quiet baseline.
        let raise = |variance: Variance| Variance {
            least: variance.least.max(growth::at_signal(variance, &sampled.entries)),
            ..variance
        };
        let bounding =
            metric.variance.map(|variance| if variance.even { raise(variance) } else { variance });
        let mut peak = inspection.sums.peak;
        if let Some(variance) = bounding.filter(|variance| variance.even) {
            let weight = metric.mean_weight(self.problem) / self.problem.density();
            let squares = inspection
                .sums
                .outliers
                .iter()
                .map(|outlier| weight * outlier.residual.abs2() / variance.least);
            peak = peak.min(squares.fold(0.0, f64::max));
        }
        let choice = if self.assumed.loss == Loss::Auto {
            choice.guarded(&residuals, peak.sqrt())
        } else {
            choice
        };
        let is_squared = choice.penalty == Penalty::Squared;
        let variance = bounding.filter(|variance| !(variance.even && is_squared));
        let objective = Objective {
            grouping: choice.grouping,
            stiffness: if is_squared { 1.0 } else { choice.stiffness },
            typical: if is_squared { f64::INFINITY } else { choice.typical * residuals.gain },
            variance,
            anchor: variance.map_or(Vec::new(), |_| self.model.to_vec()),
            ..metric.with(choice.penalty.clone())
        };
        let sizes = variance.map_or([1.0; 3], |_| sampled.sizes());
        Ok(NoiseModel {
            choice,
            objective,
            metric,
            bounding,
            levels: Levels::default(),
            is_tied: sampled.is_tied,
            inspection,
            residuals: residuals.into(),
            structure: None,
            is_surely_misfit: false,
            sizes,
        })
    }
}
