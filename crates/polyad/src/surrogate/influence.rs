//! The influence of every residual, for data and a model that are both in memory.

use polyad_kernel::{Field, Penalty, unravel};

use crate::algebra::compose;
use crate::noise::Objective;
use crate::source::Tensor;
use crate::source::problem::Problem;

/// Residuals are cut here, so that their squares stay finite.
const LARGEST: f64 = 1e100;

/// A copy of the data in C order and in the problem's units. A gap has the value and the weight 0.
pub(crate) struct Dense<T> {
    pub shape: Vec<usize>,
    pub values: Vec<T>,
    pub weights: Vec<f64>,
}

impl<T: Field> Dense<T> {
    pub fn new(problem: &Problem<'_, T>, array: &Tensor<'_>) -> Self {
        let (values, weights) = array.blocks();
        let mut values: Vec<T> = values.to_vec();
        let mut weights = weights.map_or_else(|| vec![1.0; values.len()], |given| given.to_vec());
        for (value, weight) in values.iter_mut().zip(&mut weights) {
            (*value, *weight) = if value.finite() && *weight > 0.0 {
                (value.scale(problem.reading.scale), *weight * problem.reading.weight_scale)
            } else {
                (T::ZERO, 0.0)
            };
        }
        Self { shape: problem.shape().to_vec(), values, weights }
    }

    /// Minus the gradient of `objective` at the `fitted` values, and its cost.
    pub fn influence(&self, objective: &Objective<T>, fitted: &[T]) -> (Vec<T>, f64) {
        let anchor = objective.variance.map(|_| compose(&objective.anchor));
        let (last, mut index) = (self.shape.len() - 1, vec![0; self.shape.len()]);
        let width = self.shape[last];
        let along = objective.slab_weights.get(last).filter(|weights| !weights.is_empty());
        let (mut pulls, mut cost) = (vec![T::ZERO; fitted.len()], 0.0);
        let (mut roots, mut outers) = (vec![0.0; width], vec![1.0; width]);
        for (row, pulls) in pulls.chunks_exact_mut(width).enumerate() {
            let first = row * width;
            unravel(first as u64, &self.shape, &mut index);
            let level = objective.weight(&index[..last], 1.0);
            for (column, pull) in pulls.iter_mut().enumerate() {
                let at = first + column;
                let mut inner = self.weights[at] * level * along.map_or(1.0, |along| along[column]);
                if let Some(anchor) = anchor.as_ref().filter(|_| inner > 0.0) {
                    [inner, outers[column]] =
                        objective.standardise(inner, anchor[at].abs(), self.values[at].abs());
                }
                roots[column] = inner.sqrt();
                *pull = (self.values[at] - fitted[at]).scale(roots[column]);
            }
            T::parts_mut(pulls).iter_mut().for_each(|part| *part = part.clamp(-LARGEST, LARGEST));
            if anchor.is_some() {
                let each = pulls.iter_mut().zip(&outers);
                cost += each.map(|(pull, outer)| outer * penalise(objective, pull)).sum::<f64>();
            } else if objective.penalty == Penalty::Squared {
                cost += pulls.iter().map(|pull| pull.abs2()).sum::<f64>();
            } else {
                cost += objective.penalty.apply(pulls, objective.grouping);
            }
            for ((pull, root), outer) in pulls.iter_mut().zip(&roots).zip(&outers) {
                *pull = pull.scale(root * outer);
            }
        }
        (pulls, 0.5 * cost)
    }
}

/// Turns a standardised residual into its influence, and returns its penalty.
fn penalise<T: Field>(objective: &Objective<T>, residual: &mut T) -> f64 {
    let by_parts = T::COMPLEX && objective.grouping == polyad_kernel::Grouping::Parts;
    if !by_parts {
        let [value, weight, _] = objective.penalty.evaluate(residual.abs2());
        *residual = residual.scale(weight);
        return value;
    }
    let [re, im] =
        [residual.re(), residual.im()].map(|part| objective.penalty.evaluate(part * part));
    *residual = T::new(residual.re() * re[1], residual.im() * im[1]);
    re[0] + im[0]
}
