//! Pseudo-data, for data that is in memory. The model is formed a few rows at a time.

use std::ops::Range;
use std::sync::Mutex;

use polyad_kernel::simd::vectorized;
use polyad_kernel::{Field, Matrix, Op, Penalty, Threads, unravel};

use crate::noise::Objective;
use crate::source::Tensor;
use crate::source::problem::Problem;

/// Residuals are cut here, so that their squares stay finite.
const LARGEST: f64 = 1e100;
/// A band of rows has about this many entries, which stay in cache, and at least this many rows.
const BAND: [usize; 2] = [8192, 8];

/// A copy of the data in C order and in the problem's units. A gap has a finite value and the weight 0.
pub(crate) struct Dense<T> {
    shape: Vec<usize>,
    values: Vec<T>,
    /// Empty if all are 1.
    weights: Vec<f64>,
    threads: Threads,
}

/// The pseudo-data `model + momentum (model − before) + step × influence`. Each model is two factors
/// of the matrix whose columns are the last mode.
pub(crate) struct Aim<'a, T> {
    pub model: &'a [Matrix<T>],
    pub before: &'a [Matrix<T>],
    /// Where the objective's variance is taken, if it has one.
    pub anchor: &'a [Matrix<T>],
    pub step: f64,
    pub momentum: f64,
}

impl<'a, T> Aim<'a, T> {
    /// The model plus its influence.
    pub fn at(model: &'a [Matrix<T>]) -> Self {
        Self { model, before: model, anchor: model, step: 1.0, momentum: 0.0 }
    }
}

/// Some rows of a model of two factors.
fn band<T: Field>(model: &[Matrix<T>], rows: &Range<usize>) -> Vec<T> {
    let mut out = Matrix::zeros(rows.len(), model[1].rows());
    let left = model[0].row_range(rows.clone());
    T::multiply(&mut out, false, (left, Op::Plain), (model[1].all(), Op::Transpose));
    out.into_vec()
}

impl<T: Field> Dense<T> {
    pub fn new(problem: &Problem<'_, T>, array: &Tensor<'_>) -> Self {
        let ((values, given), mut weights) = (array.blocks(), Vec::new());
        let mut values: Vec<T> = values.to_vec();
        values.iter_mut().for_each(|value| *value = value.scale(problem.reading.scale));
        if !problem.is_plain() || values.iter().any(|value| !value.finite()) {
            weights = given.map_or_else(|| vec![1.0; values.len()], |given| given.to_vec());
        }
        for (value, weight) in values.iter_mut().zip(&mut weights) {
            (*value, *weight) = if value.finite() && *weight > 0.0 {
                (*value, *weight * problem.reading.weight_scale)
            } else {
                (T::ZERO, 0.0)
            };
        }
        Self { shape: problem.shape().to_vec(), values, weights, threads: problem.threads }
    }

    /// Takes other values for the observed entries.
    pub fn replace(&mut self, values: &[T]) {
        self.values.copy_from_slice(values);
    }

    /// Writes the pseudo-data to `target`, and returns the model's cost.
    pub fn pseudo_data(
        &self,
        objective: &Objective<T>,
        aim: &Aim<'_, T>,
        target: &mut Vec<T>,
    ) -> f64 {
        let width = self.shape[self.shape.len() - 1];
        let height = (BAND[0] / width).max(BAND[1]);
        target.resize(self.values.len(), T::ZERO);
        let bands: Vec<_> = target.chunks_mut(height * width).map(Mutex::new).collect();
        let costs = self.threads.map(bands.len(), |at| {
            let out = &mut **bands[at].lock().expect("each band has one task");
            let rows = at * height..at * height + out.len() / width;
            let fitted = band(aim.model, &rows);
            let cost = self.influence(objective, aim.anchor, &rows, &fitted, out);
            let before = (aim.momentum > 0.0).then(|| band(aim.before, &rows));
            for ((out, &now), &then) in
                out.iter_mut().zip(&fitted).zip(before.as_ref().unwrap_or(&fitted))
            {
                *out = now + (now - then).scale(aim.momentum) + out.scale(aim.step);
            }
            cost
        });
        0.5 * costs.iter().sum::<f64>()
    }

    /// The given weights of some rows, over their slabs' levels.
    fn weights_of(&self, objective: &Objective<T>, rows: &Range<usize>) -> Vec<f64> {
        let last = self.shape.len() - 1;
        let (width, mut index) = (self.shape[last], vec![0; last]);
        let given = self.weights.get(rows.start * width..rows.end * width);
        let mut weights = given.map_or_else(|| vec![1.0; rows.len() * width], <[f64]>::to_vec);
        if let Some(along) = objective.slab_weights.get(last) {
            for (row, weights) in rows.clone().zip(weights.chunks_exact_mut(width)) {
                unravel(row as u64, &self.shape[..last], &mut index);
                let level = objective.weight(&index, 1.0);
                weights.iter_mut().for_each(|weight| *weight *= level);
                weights.iter_mut().zip(along).for_each(|(weight, own)| *weight *= own);
            }
        }
        weights
    }

    /// Writes minus the gradient of `objective` in some rows to `pulls`, and returns their penalty.
    fn influence(
        &self,
        objective: &Objective<T>,
        anchor: &[Matrix<T>],
        rows: &Range<usize>,
        fitted: &[T],
        pulls: &mut [T],
    ) -> f64 {
        let values = &self.values[rows.start * self.shape[self.shape.len() - 1]..][..fitted.len()];
        let (mut roots, mut outers) = (self.weights_of(objective, rows), Vec::new());
        if objective.variance.is_some() {
            let split = |((inner, value), anchor): ((&mut f64, &T), T)| {
                let parts = objective.standardise(*inner, anchor.abs(), value.abs());
                *inner = parts[0];
                parts[1]
            };
            outers.extend(roots.iter_mut().zip(values).zip(band(anchor, rows)).map(split));
        }
        vectorized(
            #[inline(always)]
            || {
                roots.iter_mut().for_each(|root| *root = root.sqrt());
                let terms = pulls.iter_mut().zip(values).zip(fitted).zip(&roots);
                terms.for_each(|(((pull, &value), &fitted), &root)| {
                    *pull = (value - fitted).scale(root)
                });
                T::parts_mut(pulls)
                    .iter_mut()
                    .for_each(|part| *part = part.clamp(-LARGEST, LARGEST));
            },
        );
        let cost = if !outers.is_empty() {
            roots.iter_mut().zip(&outers).for_each(|(root, outer)| *root *= outer);
            pulls
                .iter_mut()
                .zip(&outers)
                .map(|(pull, outer)| outer * penalise(objective, pull))
                .sum()
        } else if objective.penalty == Penalty::Squared {
            pulls.iter().map(|pull| pull.abs2()).sum()
        } else {
            objective.penalty.apply(pulls, objective.grouping)
        };
        pulls.iter_mut().zip(&roots).for_each(|(pull, &root)| *pull = pull.scale(root));
        cost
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
