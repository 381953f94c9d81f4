//! The orthogonal Procrustes problems of compressed slices, eight at once. Each polar factor comes
//! from one-sided Jacobi rotations (Hestenes, 1958), which go on from where the last call left them.
//!
//! A batch of matrices is stored column after column.

use polyad_kernel::Matrix;
use polyad_kernel::batch::{LANES, Real, dot};

/// Keeps a divisor above zero.
const TINY: f64 = 1e-150;
/// Sweeps end with one that meets no squared cosine above this. They converge quadratically.
const ORTHOGONAL: f64 = 1e-9;
const MOST_SWEEPS: usize = 16;
/// Beside a slice's largest amount, 0 counts as this share, which decides its profile.
const FAINT: f64 = 1e-8;

/// `out += factor × column`.
#[inline(always)]
fn add_scaled(out: &mut [Real], factor: Real, column: &[Real]) {
    for (out, &value) in out.iter_mut().zip(column) {
        *out += value * factor;
    }
}

/// Rotates the columns `first < second`, of this `height`.
#[inline(always)]
fn rotate(matrix: &mut [Real], height: usize, [first, second]: [usize; 2], [cos, sin]: [Real; 2]) {
    let (head, tail) = matrix.split_at_mut(second * height);
    for (a, b) in head[first * height..][..height].iter_mut().zip(tail) {
        (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
    }
}

/// Eight square, upper triangular slices `Y`.
pub(super) struct Slices {
    width: usize,
    values: Vec<Real>,
}

impl Slices {
    /// Missing slices and rows are zero.
    pub fn new(slices: &[Matrix<f64>]) -> Self {
        let width = slices[0].columns();
        let mut values = vec![Real::ZERO; width * width];
        for (lane, slice) in slices.iter().enumerate() {
            for row in 0..slice.rows() {
                (row..width).for_each(|at| values[at * width + row].0[lane] = slice[(row, at)]);
            }
        }
        Self { width, values }
    }

    /// The entries of a column down to the diagonal.
    #[inline(always)]
    fn column(&self, column: usize) -> &[Real] {
        &self.values[column * self.width..][..=column]
    }
}

/// The working state of eight slices under a model.
pub(super) struct Procrustes<'a> {
    slices: &'a Slices,
    rank: usize,
    /// The rows of `A`.
    pub amounts: Vec<Real>,
    /// `Y C`.
    scores: Vec<Real>,
    /// `U` and `V` of the singular value decomposition of `Y C diag(A) Bᵀ`.
    left: Vec<Real>,
    right: Vec<Real>,
    /// `P = U Vᵀ`, and `Pᵀ Y C`.
    projection: Vec<Real>,
    pub reduced: Vec<Real>,
}

impl<'a> Procrustes<'a> {
    pub fn new(slices: &'a Slices, rank: usize) -> Self {
        let zeros = |rows: usize| vec![Real::ZERO; rows * rank];
        let mut right = zeros(rank);
        right.iter_mut().step_by(rank + 1).for_each(|one| *one = Real::ONE);
        let [scores, left, projection] = [slices.width; 3].map(zeros);
        Self {
            slices,
            rank,
            amounts: zeros(1),
            scores,
            left,
            right,
            projection,
            reduced: zeros(rank),
        }
    }

    /// Takes the rows of `amounts` that belong to batch `number`.
    #[inline(always)]
    pub fn load(&mut self, amounts: &Matrix<f64>, number: usize) {
        let rows = amounts.values().chunks_exact(self.rank).skip(number * LANES).take(LANES);
        for (lane, row) in rows.enumerate() {
            self.amounts.iter_mut().zip(row).for_each(|(own, &amount)| own.0[lane] = amount);
        }
    }

    /// Forms `Y C`.
    #[inline(always)]
    pub fn score(&mut self, spectra: &Matrix<f64>) {
        self.scores.fill(Real::ZERO);
        for (f, scores) in self.scores.chunks_exact_mut(self.slices.width).enumerate() {
            for row in 0..self.slices.width {
                add_scaled(scores, Real::splat(spectra[(row, f)]), self.slices.column(row));
            }
        }
    }

    /// Finds `U` and `V`, and returns the sum of the singular values: the best inner product of each
    /// slice with its model.
    #[inline(always)]
    pub fn decompose(&mut self, shapes: &Matrix<f64>) -> Real {
        let (width, rank, mut largest) = (self.slices.width, self.rank, Real::ZERO);
        for &amount in &self.amounts {
            largest = largest.max(amount).max(amount * -1.0);
        }
        let least = largest * FAINT + TINY;
        self.left.fill(Real::ZERO);
        for (f, &amount) in self.amounts.iter().enumerate() {
            let amount = (amount * -1.0).above(least, amount, amount.max(least));
            for (left, right) in
                self.left.chunks_exact_mut(width).zip(self.right.chunks_exact(rank))
            {
                let mut turned = Real::ZERO;
                for (g, &right) in right.iter().enumerate() {
                    turned += right * shapes[(g, f)];
                }
                add_scaled(left, turned * amount, &self.scores[f * width..]);
            }
        }
        let size = dot(&self.left, &self.left).sqrt() + TINY;
        let inverse = Real::ONE / size;
        for value in &mut self.left {
            *value = *value * inverse;
        }
        for _ in 0..MOST_SWEEPS {
            if self.sweep() {
                break;
            }
        }
        let mut total = Real::ZERO;
        for column in self.left.chunks_exact_mut(width) {
            let norm = dot(column, column).sqrt();
            let inverse = Real::ONE / (norm + TINY);
            for value in column {
                *value = *value * inverse;
            }
            total += norm;
        }
        total * size
    }

    /// Makes each pair of columns orthogonal in turn. Returns whether all nearly were.
    #[inline(always)]
    fn sweep(&mut self) -> bool {
        let (width, mut excess) = (self.slices.width, Real::ZERO);
        for first in 0..self.rank {
            for second in first + 1..self.rank {
                let (a, b) =
                    (&self.left[first * width..][..width], &self.left[second * width..][..width]);
                let (a, b, cross) = (dot(a, a), dot(b, b), dot(a, b));
                excess = excess.max(cross * cross - a * b * ORTHOGONAL);
                // Of the two angles that serve, the smaller.
                let half = (b - a) * 0.5;
                let radius = (half * half + cross * cross).sqrt() + TINY;
                let long = Real::ZERO.above(half, half - radius, half + radius);
                let inverse = Real::ONE / (long * long + cross * cross).sqrt();
                let turn = [long * inverse, cross * inverse];
                rotate(&mut self.left, width, [first, second], turn);
                rotate(&mut self.right, self.rank, [first, second], turn);
            }
        }
        excess.sum() == 0.0
    }

    /// Forms `P` and `Pᵀ Y C`, after [`Procrustes::decompose`].
    #[inline(always)]
    pub fn project(&mut self) {
        let (width, rank) = (self.slices.width, self.rank);
        self.projection.fill(Real::ZERO);
        for (g, projection) in self.projection.chunks_exact_mut(width).enumerate() {
            for (at, left) in self.left.chunks_exact(width).enumerate() {
                add_scaled(projection, self.right[at * rank + g], left);
            }
            for (f, scores) in self.scores.chunks_exact(width).enumerate() {
                self.reduced[f * rank + g] = dot(projection, scores);
            }
        }
    }

    /// Adds `Yᵀ P B diag(A)`, the right-hand side of the spectra, to `sums`. It overwrites `U`.
    #[inline(always)]
    pub fn gather(&mut self, shapes: &Matrix<f64>, sums: &mut [Real]) {
        let width = self.slices.width;
        let profile = &mut self.left[..width];
        for (f, sums) in sums.chunks_exact_mut(width).enumerate() {
            profile.fill(Real::ZERO);
            for (g, projection) in self.projection.chunks_exact(width).enumerate() {
                add_scaled(profile, self.amounts[f] * shapes[(g, f)], projection);
            }
            for (row, sum) in sums.iter_mut().enumerate() {
                *sum += dot(self.slices.column(row), profile);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use polyad_kernel::Linalg;

    use super::*;
    use crate::random;

    #[test]
    fn inner_products_are_sums_of_singular_values() {
        let rng = &mut random::generator(0, 0);
        let upper = |full: &Matrix<f64>| {
            Matrix::from_fn(full.rows(), 6, |row, at| if row <= at { full[(row, at)] } else { 0.0 })
        };
        let slices: Vec<_> = random::factors(rng, &[6, 6, 4], 6).iter().map(upper).collect();
        let batch = Slices::new(&slices);
        let mut state = Procrustes::new(&batch, 4);
        for _ in 0..3 {
            let mut factors = random::factors::<f64>(rng, &[3, 4, 6], 4);
            factors[0][(1, 2)] = 0.0;
            state.load(&factors[0], 0);
            state.score(&factors[2]);
            let found = state.decompose(&factors[1]);
            for (k, slice) in slices.iter().enumerate() {
                let mut scores = slice.times(&factors[2]);
                scores.scale_columns(factors[0].row(k));
                let values = f64::svd(&scores.times(&factors[1].transpose())).unwrap().1;
                assert!((found.0[k] / values.iter().sum::<f64>() - 1.0).abs() < 1e-7);
            }
        }
    }
}
