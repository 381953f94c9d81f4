//! Smooth columns, as cubic B-splines on even knots. A spline with nonnegative or unimodal
//! coefficients is itself so, which lets smoothness combine with those constraints.

use polyad_kernel::Field;

/// Accelerated projected-gradient steps on the coefficients.
const STEPS: usize = 30;

/// The basis: for each row, its first coefficient and the four values that are not zero.
#[derive(Clone)]
pub(super) struct Spline {
    rows: Vec<(usize, [f64; 4])>,
    count: usize,
}

/// A symmetric matrix with three bands beside the diagonal: entry `(k, k − d)` is `[k][d]`.
type Banded = Vec<[f64; 4]>;

fn solve<T: Field>(mut factor: Banded, mut right: Vec<T>) -> Vec<T> {
    // The pull towards equal neighbours decides coefficients that no data reaches.
    let pull = 1e-11 * factor.iter().map(|row| row[0]).fold(0.0, f64::max);
    for k in 1..factor.len() {
        factor[k - 1][0] += pull;
        factor[k] = [factor[k][0] + pull, factor[k][1] - pull, factor[k][2], factor[k][3]];
    }
    for k in 0..factor.len() {
        for d in (0..=k.min(3)).rev() {
            let rest = factor[k][d]
                - (d + 1..=k.min(3)).map(|e| factor[k][e] * factor[k - d][e - d]).sum::<f64>();
            factor[k][d] =
                if d == 0 { rest.max(0.01 * pull).sqrt() } else { rest / factor[k - d][0] };
        }
        let known: T = (1..=k.min(3)).map(|d| right[k - d].scale(factor[k][d])).sum();
        right[k] = (right[k] - known).scale(1.0 / factor[k][0]);
    }
    for k in (0..factor.len()).rev() {
        let known: T = (1..=3)
            .filter(|d| k + d < factor.len())
            .map(|d| right[k + d].scale(factor[k + d][d]))
            .sum();
        right[k] = (right[k] - known).scale(1.0 / factor[k][0]);
    }
    right
}

fn times(matrix: &Banded, vector: &[f64]) -> Vec<f64> {
    let mut out: Vec<f64> = matrix.iter().zip(vector).map(|(row, value)| row[0] * value).collect();
    for (k, d) in (1..matrix.len()).flat_map(|k| (1..=k.min(3)).map(move |d| (k, d))) {
        out[k] += matrix[k][d] * vector[k - d];
        out[k - d] += matrix[k][d] * vector[k];
    }
    out
}

impl Spline {
    pub fn new(size: usize, spacing: f64) -> Self {
        let pieces = (((size - 1) as f64 / spacing).round() as usize).max(1);
        let row = |index: usize| {
            let position = (index * pieces) as f64 / (size - 1).max(1) as f64;
            let piece = (position as usize).min(pieces - 1);
            let (t, u) = (position - piece as f64, 1.0 - (position - piece as f64));
            let inner = |t: f64| 4.0 + t * t * (3.0 * t - 6.0);
            (piece, [u * u * u, inner(t), inner(u), t * t * t].map(|value| value / 6.0))
        };
        Self { rows: (0..size).map(row).collect(), count: pieces + 3 }
    }

    fn normal_matrix(&self, weights: &[f64]) -> Banded {
        let mut matrix = vec![[0.0; 4]; self.count];
        for (&(first, basis), weight) in self.rows.iter().zip(weights) {
            (0..4).for_each(|a| {
                (0..=a).for_each(|b| matrix[first + a][a - b] += weight * basis[a] * basis[b])
            });
        }
        matrix
    }

    fn gather<T: Field>(&self, values: &[T], weights: &[f64]) -> Vec<T> {
        let mut right = vec![T::ZERO; self.count];
        for ((&(first, basis), value), weight) in self.rows.iter().zip(values).zip(weights) {
            (0..4).for_each(|a| right[first + a] += value.scale(weight * basis[a]));
        }
        right
    }

    fn evaluate<T: Field>(&self, coefficients: &[T], out: &mut [T]) {
        for (out, &(first, basis)) in out.iter_mut().zip(&self.rows) {
            *out = (0..4).map(|a| coefficients[first + a].scale(basis[a])).sum();
        }
    }

    /// Replaces `values` by the nearest spline.
    pub fn project<T: Field>(&self, values: &mut [T], weights: &[f64]) {
        self.evaluate(&solve(self.normal_matrix(weights), self.gather(values, weights)), values);
    }

    /// Moves from `old` towards the nearest spline whose coefficients `shape` leaves as they are.
    pub fn project_shaped(
        &self,
        values: &mut [f64],
        weights: &[f64],
        old: &[f64],
        shape: impl Fn(&mut [f64], &[f64]),
    ) {
        let (matrix, right) = (self.normal_matrix(weights), self.gather(values, weights));
        // The basis is positive, so its row sums bound the matrix.
        let bounds: Vec<f64> =
            times(&matrix, &vec![1.0; self.count]).into_iter().map(|sum| sum.max(1e-290)).collect();
        let mut current = solve(matrix.clone(), self.gather(old, weights));
        shape(&mut current, &bounds);
        let mut ahead = current.clone();
        for step in 0..STEPS {
            let mut next = times(&matrix, &ahead);
            (0..self.count).for_each(|k| next[k] = ahead[k] + (right[k] - next[k]) / bounds[k]);
            shape(&mut next, &bounds);
            let momentum = step as f64 / (step as f64 + 3.0);
            (0..self.count).for_each(|k| ahead[k] = next[k] + momentum * (next[k] - current[k]));
            current = next;
        }
        self.evaluate(&current, values);
    }
}
