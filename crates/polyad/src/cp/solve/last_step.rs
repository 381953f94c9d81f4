//! A last step of least squares that needs no gradient to confirm it.

use polyad_kernel::{Field, Matrix};

use crate::algebra::{contributions, gram_product, grams};
use crate::source::problem::Problem;

/// A cost shows what a step got wrong along itself alone, and the rest may be this many times more.
const DISTRUST: f64 = 30.0;

/// A last step that no pass has measured.
#[derive(Clone)]
pub(crate) struct UnmeasuredStep {
    /// The share of the cost that is still to gain.
    pub(super) left: f64,
    /// The predicted gain, if `left` rests on theory alone.
    pub unconfirmed_gain: Option<f64>,
}

impl UnmeasuredStep {
    pub fn suffices(&self, goal: super::Goal) -> bool {
        self.left <= goal.tolerance
    }

    /// Compares the `measured` cost with the `expected` one. Structure in the residuals, which the
    /// theory leaves out, shows as a difference.
    pub fn confirm(&mut self, expected: f64, measured: f64) {
        if let Some(gain) = self.unconfirmed_gain.take() {
            let left = DISTRUST * (measured - expected).powi(2) / gain / measured;
            self.left = if left.is_nan() { f64::INFINITY } else { self.left.max(left) };
        }
    }
}

/// The share of a step's gain that will still be left after it, if the residuals are noise. The
/// noise's own curvature, which Gauss-Newton ignores, is about its variance times the length of the
/// modes, and counts beside that of the weakest component.
pub(super) fn share_left<T: Field>(
    problem: &Problem<'_, T>,
    factors: &[Matrix<T>],
    cost: f64,
    gain: f64,
) -> f64 {
    let energies = gram_product(&grams(factors), &[]);
    let firmness = |(contribution, energy): (f64, f64)| contribution * contribution / energy;
    let weakest = contributions(factors)
        .into_iter()
        .zip(energies.diagonal())
        .map(firmness)
        .fold(f64::MAX, f64::min);
    let noise = 2.0 * cost / problem.observed as f64 * problem.shape().iter().sum::<usize>() as f64;
    noise / weakest + (2.0 * gain / weakest).powi(2)
}
