//! The cost that a solver lowers: a penalty on standardised residuals, and a prior on the factors.

use std::borrow::Cow;

use polyad_kernel::{Field, Grouping, Matrix, Penalty, Variance};

use super::Shrinkage;
use crate::algebra::energy_shares;
use crate::source::problem::Problem;
use crate::source::{Pass, Reading, Reduction};

/// The cost to lower, and what the residuals say about it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Objective<T> {
    pub penalty: Penalty,
    pub grouping: Grouping,
    /// The mean curvature of the penalty over its mean weight: 1 for least squares, ½ for Cauchy.
    pub stiffness: f64,
    /// The penalty of a large but ordinary residual. Tolerances refer to it, since outliers can
    /// make up most of the cost.
    pub typical: f64,
    /// How the noise grows with the model, and the model whose values count for that.
    pub variance: Option<Variance>,
    pub anchor: Vec<Matrix<T>>,
    /// For each mode, one over its slabs' levels, or nothing. Empty if no mode has any.
    pub slab_weights: Vec<Vec<f64>>,
    /// Larger given weights count as this one.
    pub heaviest: Option<f64>,
    pub shrinkage: Option<Shrinkage>,
}

impl<T: Field> Objective<T> {
    pub const SQUARED: Self = Self {
        penalty: Penalty::Squared,
        grouping: Grouping::Parts,
        stiffness: 1.0,
        typical: f64::INFINITY,
        variance: None,
        anchor: Vec::new(),
        slab_weights: Vec::new(),
        heaviest: None,
        shrinkage: None,
    };

    /// The same weights under another penalty, without the prior.
    pub fn with(&self, penalty: Penalty) -> Self {
        Self { penalty, shrinkage: None, ..self.clone() }
    }

    /// `reading` with this objective's weights.
    pub fn reading<'a>(&self, reading: &'a Reading) -> Cow<'a, Reading> {
        let mut reading = Cow::Borrowed(reading);
        if let Some(heaviest) = self.heaviest {
            reading.to_mut().heaviest = heaviest;
        }
        for (mode, ours) in
            self.slab_weights.iter().enumerate().filter(|(_, ours)| !ours.is_empty())
        {
            let all = &mut reading.to_mut().slab_weights;
            all.resize(self.slab_weights.len(), Vec::new());
            all[mode].resize(ours.len(), 1.0);
            all[mode].iter_mut().zip(ours).for_each(|(weight, ours)| *weight *= ours);
        }
        reading
    }

    /// A pass that sums the cost of `model`, without the prior, and forms its influence.
    pub fn pass<'a>(&'a self, problem: &'a Problem<'_, T>, model: &'a [Matrix<T>]) -> Pass<'a, T> {
        Pass {
            reading: self.reading(&problem.reading),
            penalty: self.penalty.clone(),
            grouping: self.grouping,
            variance: self.variance,
            anchor: self.anchor.as_slice().into(),
            ..Pass::new(&problem.reading, model)
        }
    }

    /// The prior's part of the cost.
    pub fn prior(&self, model: &[Matrix<T>]) -> f64 {
        self.shrinkage.map_or(0.0, |shrinkage| shrinkage.cost(model))
    }

    pub fn cost(&self, problem: &Problem<'_, T>, model: &[Matrix<T>]) -> crate::Result<f64> {
        Ok(problem.run(&self.pass(problem, model))?.cost + self.prior(model))
    }

    /// The weight of the entry at `index`, whose given weight is `given`, before the variance.
    #[inline]
    pub fn weight(&self, index: &[usize], given: f64) -> f64 {
        let levels =
            self.slab_weights.iter().zip(index).filter_map(|(slabs, &slab)| slabs.get(slab));
        levels.fold(self.heaviest.map_or(given, |heaviest| given.min(heaviest)), |weight, level| {
            weight * level
        })
    }

    /// The `inner` and `outer` of an entry's cost `outer ρ(inner |r|²)`, from its weight and the
    /// sizes of the model and the datum there.
    #[inline]
    pub fn standardise(&self, weight: f64, model: f64, datum: f64) -> [f64; 2] {
        self.variance.map_or([weight, 1.0], |variance| {
            let between = variance.between(model, datum, weight);
            [
                weight / between,
                if variance.even { between } else { between / variance.at(model, weight) },
            ]
        })
    }

    /// The mean of [`Objective::weight`] over all entries, with the missing ones as 0.
    pub fn mean_weight(&self, problem: &Problem<'_, T>) -> f64 {
        let sample = &problem.sample;
        if (self.heaviest.is_none() && self.slab_weights.is_empty()) || sample.weights.is_empty() {
            return problem.mean_weight();
        }
        let weights =
            sample.iter(problem.shape().len()).map(|(index, _, given)| self.weight(index, given));
        weights.sum::<f64>() / sample.weights.len() as f64 * problem.observed as f64
            / problem.entries() as f64
    }

    /// For each of the `loadings`, the mean weight at `model` of the entries on which it acts. Nothing
    /// if all are 1.
    pub fn at_loadings(
        &self,
        problem: &Problem<'_, T>,
        model: &[Matrix<T>],
        loadings: &[Matrix<T>],
    ) -> crate::Result<Vec<Matrix<T>>> {
        if self.is_plain(problem) {
            return Ok(Vec::new());
        }
        let shares = energy_shares(loadings);
        Ok(problem
            .run(&Pass {
                weights: Some(Reduction::each_mode(&shares)),
                ..self.pass(problem, model)
            })?
            .weights)
    }

    /// Whether entries weigh less where the model is larger.
    pub fn follows_the_model(&self) -> bool {
        self.penalty == Penalty::Poisson || self.variance.is_some_and(|variance| !variance.even)
    }

    /// Whether this is least squares with the same weight on every entry.
    pub fn is_plain(&self, problem: &Problem<'_, T>) -> bool {
        *self == Self::SQUARED && problem.is_plain()
    }

    /// The same, but for the prior.
    pub fn is_even(&self, problem: &Problem<'_, T>) -> bool {
        Self { shrinkage: self.shrinkage, ..Self::SQUARED } == *self && problem.is_plain()
    }

    /// The part of `cost` that ordinary residuals make up.
    pub fn ordinary(&self, problem: &Problem<'_, T>, cost: f64) -> f64 {
        cost.min(0.5 * self.typical * (problem.observed * T::PARTS as u64) as f64)
    }
}
