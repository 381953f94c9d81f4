//! Raises the likelihood by L-BFGS in relative coordinates, preconditioned by the curvature that
//! independent outputs would have, in which each pair is on its own (Ablin et al., 2018).

use std::collections::VecDeque;

use polyad::Field;
use polyad::algebra::Matrix;

use super::likelihood::Likelihood;
use super::source::Source;

/// The steps between two renewals of the models: few at first, while the outputs change most.
const STEPS: [usize; 16] = [3, 4, 5, 6, 8, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10];
/// The past steps that shape the next.
const MEMORY: usize = 7;
/// Two sources that look alike have no curvature; this much keeps their step finite.
const LEAST_CURVATURE: f64 = 0.02;
/// No output changes by more than this share in a step, which is halved at most so often.
const LONGEST_STEP: f64 = 0.7;
const HALVINGS: usize = 6;
/// Chance adds ½ to the whole log-likelihood for each entry of the matrix. A step that adds less
/// than this for each is well within the statistical error.
const SMALL_GAIN: f64 = 0.004;

/// Entry `(i, j)` is the curvature of the cost of source `i` along output `j`.
fn curvatures<T: Field>(sources: &[Source<T>]) -> Matrix<f64> {
    Matrix::from_fn(sources.len(), sources.len(), |i, j| {
        let (own, other) = (&sources[i], &sources[j]);
        let taps = || own.filter.iter().enumerate();
        let row = |a: usize| taps().map(|(b, &tap)| other.moments[(a, b)] * tap).sum::<T>();
        let power: f64 = taps().map(|(a, tap)| (tap.conj() * row(a)).re()).sum();
        let bend: f64 = own.bends.iter().zip(&other.levels).map(|(bend, level)| bend * level).sum();
        if i == j { own.exponent.max(1.0) } else { (power * bend).max(LEAST_CURVATURE) }
    })
}

/// Newton's step for this gradient under those curvatures.
fn precondition<T: Field>(curvatures: &Matrix<f64>, gradient: &Matrix<T>) -> Matrix<T> {
    Matrix::from_fn(gradient.rows(), gradient.rows(), |i, j| {
        let (own, other) = (curvatures[(i, j)], curvatures[(j, i)]);
        if i == j {
            return T::real(gradient[(i, i)].re() / own);
        }
        let lift = ((1.0 + LEAST_CURVATURE) / (own * other).sqrt()).max(1.0);
        let (own, other) = (lift * own, lift * other);
        (gradient[(i, j)].scale(other) - gradient[(j, i)].conj()).scale((own * other - 1.0).recip())
    })
}

/// Steps, each with the change of the gradient that it made; the newest last.
struct Memory<T>(VecDeque<(Matrix<T>, Matrix<T>)>);

impl<T: Field> Memory<T> {
    /// The two-loop recursion.
    fn direction(&self, curvatures: &Matrix<f64>, gradient: &Matrix<T>) -> Matrix<T> {
        let (mut rest, mut shares) = (gradient.clone(), Vec::new());
        for (step, change) in self.0.iter().rev() {
            let share = step.dot(&rest) / step.dot(change);
            rest.add_scaled(-share, change);
            shares.push(share);
        }
        let mut direction = precondition(curvatures, &rest);
        for ((step, change), share) in self.0.iter().zip(shares.iter().rev()) {
            direction.add_scaled(share - change.dot(&direction) / step.dot(change), step);
        }
        let longest = direction.transpose().column_norms().into_iter().fold(LONGEST_STEP, f64::max);
        direction.scale(-LONGEST_STEP / longest);
        direction
    }

    fn remember(&mut self, step: Matrix<T>, change: Matrix<T>) {
        if step.dot(&change) > 0.0 {
            self.0.push_back((step, change));
            self.0.drain(..self.0.len().saturating_sub(MEMORY));
        }
    }
}

/// Raises the likelihood of a demixing matrix whose outputs have about unit variance.
pub(super) fn maximize<T: Field>(likelihood: &Likelihood<T>, demixing: &mut Matrix<T>) {
    let small = SMALL_GAIN * demixing.values().len() as f64 / likelihood.count();
    let mut memory = Memory(VecDeque::new());
    for steps in STEPS {
        let mut sources = likelihood.models(demixing);
        let curvatures = curvatures(&sources);
        let penalties = likelihood.penalties(&sources, demixing);
        penalties.balance(&mut sources);
        let (first, mut gradient) = likelihood.cost(&sources, demixing, penalties);
        let mut cost = first;
        for _ in 0..steps {
            let mut step = memory.direction(&curvatures, &gradient);
            let lower = (0..HALVINGS).find_map(|_| {
                let mut next = step.times(demixing);
                next.add_scaled(1.0, demixing);
                let (next_cost, slope) =
                    likelihood.cost(&sources, &next, likelihood.penalties(&sources, &next));
                if next_cost.is_finite() && next_cost < cost {
                    return Some((next, next_cost, slope));
                }
                step.scale(0.5);
                None
            });
            let Some((next, next_cost, slope)) = lower else {
                if std::mem::take(&mut memory.0).is_empty() { break } else { continue }
            };
            let mut change = slope.clone();
            change.add_scaled(-1.0, &gradient);
            memory.remember(step, change);
            (*demixing, gradient) = (next, slope);
            if std::mem::replace(&mut cost, next_cost) - next_cost < 0.1 * small {
                break;
            }
        }
        if first - cost < small * steps as f64 {
            break;
        }
    }
}
