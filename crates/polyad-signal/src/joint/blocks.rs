//! The two halves of a sweep: the powers of the outputs, and the best demixing given variances.
//!
//! With `V_n = Σ_k weight_nk R_k`, a sweep lowers `Σ_n w_nᵀ V_n conj(w_n) − 2 log |det W|` by
//! solving for each pair of rows of `W` exactly.

use super::lanes::{Complex, Real, dot, wide};
use super::matrices::{Matrices, Rotation};

/// Diagonal loading of `V_n`, which keeps it definite when the data lack rank. The data are white,
/// so it is both relative and absolute.
const RIDGE: f64 = 1e-12;
/// Outputs have a mean power near 1, so a smaller power than this is rounding error.
const LEAST_POWER: f64 = 1e-14;

/// A set of Hermitian matrices `R_k` for each problem. Each is `size²` real numbers: the real
/// parts on and below the diagonal, and the imaginary parts of those entries mirrored above it.
pub(crate) struct Blocks {
    size: usize,
    values: Vec<Real>,
}

impl Blocks {
    /// The given Hermitian matrices.
    pub fn new(size: usize, matrices: impl Iterator<Item = Matrices>) -> Self {
        let mut values = Vec::new();
        for matrix in matrices {
            for i in 0..size {
                let part = |j| if j <= i { matrix[(i, j)].re } else { matrix[(j, i)].im };
                values.extend((0..size).map(part));
            }
        }
        Self { size, values }
    }

    /// `Σ z zᴴ` over each run of `length` vectors `z`, which lie one after another.
    pub fn of_vectors(size: usize, vectors: &[Complex], length: usize) -> Self {
        let mut values = vec![Real::ZERO; vectors.len().div_ceil(size * length) * size * size];
        wide!(
            for (block, run) in values.chunks_mut(size * size).zip(vectors.chunks(size * length)) {
                for z in run.chunks_exact(size) {
                    for i in 0..size {
                        block[i * size + i] += z[i].abs2();
                        for j in 0..i {
                            let product = z[i].times_conj(z[j]);
                            block[i * size + j] += product.re;
                            block[j * size + i] += product.im;
                        }
                    }
                }
            }
        );
        Self { size, values }
    }

    /// The number of matrices.
    pub fn count(&self) -> usize {
        self.values.len() / (self.size * self.size)
    }

    /// `p_nk = w_nᵀ R_k conj(w_n)` for each row `w_n`, output after output.
    pub fn powers(&self, demixing: &Matrices) -> Vec<Real> {
        let (size, count) = (self.size, self.count());
        let mut powers = vec![Real::ZERO; demixing.rows * count];
        let mut form = vec![Real::ZERO; size * size];
        wide!(for (n, powers) in powers.chunks_mut(count).enumerate() {
            let w = demixing.row(n);
            for i in 0..size {
                form[i * size + i] = w[i].abs2();
                for j in 0..i {
                    let product = w[i].times_conj(w[j]);
                    (form[i * size + j], form[j * size + i]) =
                        (product.re * 2.0, product.im * -2.0);
                }
            }
            for (power, block) in powers.iter_mut().zip(self.values.chunks_exact(size * size)) {
                *power = dot(&form, block).max(Real::splat(LEAST_POWER));
            }
        });
        powers
    }

    /// `Σ_k weight_k R_k`.
    #[inline(always)]
    pub fn weighted(&self, weights: &[Real]) -> Matrices {
        let size = self.size;
        let mut sum = Matrices::zeros(size, size);
        for i in 0..size {
            for j in 0..=i {
                let mut entry = Complex::ZERO;
                for (block, &weight) in self.values.chunks_exact(size * size).zip(weights) {
                    entry += Complex { re: block[i * size + j], im: block[j * size + i] } * weight;
                }
                if i == j {
                    entry.im = Real::ZERO;
                }
                (sum[(i, j)], sum[(j, i)]) = (entry, entry.conj());
            }
        }
        sum
    }

    /// Updates each pair of rows once. `weights` holds `share_k / variance_nk`, output after output.
    pub fn sweep(&self, demixing: &mut Matrices, weights: &[Real]) {
        wide!({
            let mut sums = Vec::with_capacity(self.size);
            for weights in weights.chunks(self.count()) {
                let (mut sum, mut ridge) = (self.weighted(weights), Real::splat(RIDGE));
                for n in 0..self.size {
                    ridge += sum[(n, n)].re * RIDGE;
                }
                for n in 0..self.size {
                    sum[(n, n)].re += ridge;
                }
                sums.push(sum);
            }
            for p in 0..self.size {
                for q in p + 1..self.size {
                    let (first, second) = demixing.row_pair(p, q);
                    update_pair(first, second, &sums[p], &sums[q]);
                }
            }
        });
    }
}

/// Makes two rows orthonormal under the second `V`, then turns them to diagonalise the first. The
/// first row takes the smaller eigenvalue.
#[inline(always)]
fn update_pair(first: &mut [Complex], second: &mut [Complex], own: &Matrices, other: &Matrices) {
    let ([a, b], cross) = other.between(first, second);
    let (a, b) = (a + LEAST_POWER, b + LEAST_POWER);
    let shared = cross * (Real::ONE / a);
    let rest = (b - cross.abs2() / a).max(b * LEAST_POWER);
    let scales = [Real::ONE / a.sqrt(), Real::ONE / rest.sqrt()];
    for (u, v) in first.iter_mut().zip(&mut *second) {
        (*u, *v) = (*u * scales[0], (*v - shared * *u) * scales[1]);
    }
    let (diagonal, cross) = own.between(first, second);
    let rotation = Rotation::new(diagonal, cross);
    let floor = (diagonal[0] + diagonal[1] + LEAST_POWER) * LEAST_POWER;
    let scale = Real::ONE / rotation.least.max(floor).sqrt();
    for (u, v) in first.iter_mut().zip(second) {
        let (larger, smaller) = rotation.apply(*u, *v);
        (*u, *v) = (smaller * scale, larger);
    }
}
