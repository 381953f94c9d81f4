//! Conjugate gradients on the Gauss-Newton matrix, at a cost that the modes' lengths do not enter.
//!
//! The matrix maps a step to `Δₙ Bₙ + Aₙ Mₙ`, where `Mₙ` depends on the step through the rank × rank
//! matrices `Aₘᴴ Δₘ` alone. With the blocks `Bₙ` as the preconditioner, every vector of the method
//! is therefore `(σ Gₙ + Aₙ Xₙ) Bₙ⁻¹`: a number and one small matrix a mode. `G` is the right-hand
//! side.

use polyad_kernel::simd::vectorized;
use polyad_kernel::{Field, Matrix, Op};

use crate::algebra::gram_product;
use crate::optim::observer::Monitor;

/// From this rank a solve is long enough for a user to want to end it.
const SLOW_RANK: usize = 32;

/// What ties the modes' steps together.
pub(super) struct Coupling<T> {
    /// `Aₙᴴ Aₙ`.
    overlaps: Vec<Matrix<T>>,
    /// The product of the Gram matrices without modes `n` and `m < n`, at `n (n − 1) / 2 + m`.
    pairs: Vec<Matrix<T>>,
    /// For each mode and component, its block's diagonal entry over its column's squared norm.
    stretches: Vec<f64>,
}

/// `share G + A X`, with the `Xₙ` stacked.
#[derive(Clone)]
pub(super) struct Combination<T> {
    pub share: f64,
    pub mixes: Matrix<T>,
}

impl<T: Field> Combination<T> {
    #[inline(always)]
    fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.share += factor * other.share;
        self.mixes.add_scaled(factor, &other.mixes);
    }

    /// `⟨self B⁻¹, other⟩`, given `Aᴴ self B⁻¹`, and the same two of `G` as [`Coupling::solve`] is.
    #[inline(always)]
    fn product(&self, inside: &Matrix<T>, other: &Self, first: &Matrix<T>, size: f64) -> f64 {
        other.share * (self.share * size + self.mixes.dot(first)) + inside.dot(&other.mixes)
    }
}

impl<T: Field> Coupling<T> {
    pub fn new(grams: &[Matrix<T>], blocks: &[Matrix<T>]) -> Self {
        let pairs =
            (0..grams.len()).flat_map(|n| (0..n).map(move |m| gram_product(grams, &[n, m])));
        let stretch = |(own, others): (f64, f64)| if own > 1e-290 { others / own } else { 0.0 };
        let diagonals = grams
            .iter()
            .zip(blocks)
            .flat_map(|(gram, block)| gram.diagonal().zip(block.diagonal()));
        Self {
            overlaps: grams.iter().map(Matrix::transpose).collect(),
            pairs: pairs.collect(),
            stretches: diagonals.map(stretch).collect(),
        }
    }

    /// Sets `out` to the `Mₙ` of a step whose `Aₙᴴ Δₙ` are `inside`. `crosses` is scratch space.
    #[inline(always)]
    fn mix(&self, inside: &Matrix<T>, crosses: &mut [T], out: &mut Matrix<T>) {
        let (modes, rank) = (self.overlaps.len(), inside.columns());
        let area = rank * rank;
        for (cross, inside) in
            crosses.chunks_exact_mut(area).zip(inside.values().chunks_exact(area))
        {
            for (f, row) in cross.chunks_exact_mut(rank).enumerate() {
                row.iter_mut().zip(inside.chunks_exact(rank)).for_each(|(to, from)| *to = from[f]);
            }
        }
        for (n, out) in out.values_mut().chunks_exact_mut(area).enumerate() {
            out.fill(T::ZERO);
            for (m, cross) in crosses.chunks_exact(area).enumerate().filter(|(m, _)| *m != n) {
                let pair = self.pairs[n.max(m) * (n.max(m) - 1) / 2 + n.min(m)].values();
                out.iter_mut().zip(cross).zip(pair).for_each(|((sum, &z), &pair)| *sum += z * pair);
            }
            // Moving scale between the modes of a component changes nothing. Giving those
            // directions an ordinary curvature keeps steps out of them.
            for (f, &stretch) in self.stretches[n * rank..][..rank].iter().enumerate() {
                let at = f * (rank + 1);
                out[at] = (out[at] + crosses[n * area + at].scale(stretch))
                    .scale(1.0 - 1.0 / modes as f64);
            }
        }
    }

    /// The solution times the blocks, once the squared, preconditioned residual has fallen to
    /// `reduction` of its `size` `⟨G, G B⁻¹⟩`. `first` stacks the `Aₙᴴ Gₙ Bₙ⁻¹`.
    pub fn solve(
        &self,
        inverses: &[Matrix<T>],
        first: &Matrix<T>,
        size: f64,
        reduction: f64,
        monitor: &mut Monitor<'_>,
    ) -> Combination<T> {
        let rank = first.columns();
        let mut solution = Combination { share: 0.0, mixes: Matrix::zeros(first.rows(), rank) };
        let mut residual = Combination { share: 1.0, ..solution.clone() };
        let (mut direction, mut image) = (residual.clone(), residual.clone());
        // `Aᴴ` times the preconditioned direction, and times the preconditioned residual.
        let (mut inside, mut fresh) = (first.clone(), first.clone());
        let (mut crosses, mut half, mut full) =
            (first.values().to_vec(), Matrix::zeros(rank, rank), Matrix::zeros(rank, rank));
        let mut left = size;
        vectorized(
            #[inline(always)]
            || {
                for _ in 0..(20 + 10 * rank).min(150) {
                    if rank >= SLOW_RANK && !monitor.step(None) {
                        break;
                    }
                    self.mix(&inside, &mut crosses, &mut image.mixes);
                    image.share = 0.0;
                    image.add_scaled(1.0, &direction);
                    let length = left / direction.product(&inside, &image, first, size);
                    if !length.is_normal() || length < 0.0 {
                        break;
                    }
                    solution.add_scaled(length, &direction);
                    residual.add_scaled(-length, &image);
                    for (n, fresh) in fresh.values_mut().chunks_exact_mut(rank * rank).enumerate() {
                        let mixes = residual.mixes.row_range(n * rank..(n + 1) * rank);
                        T::multiply(
                            &mut half,
                            false,
                            (self.overlaps[n].all(), Op::Plain),
                            (mixes, Op::Plain),
                        );
                        T::multiply(
                            &mut full,
                            false,
                            (half.all(), Op::Plain),
                            (inverses[n].all(), Op::Plain),
                        );
                        fresh.copy_from_slice(full.values());
                    }
                    fresh.add_scaled(residual.share, first);
                    let previous = std::mem::replace(
                        &mut left,
                        residual.product(&fresh, &residual, first, size),
                    );
                    if left <= reduction * size {
                        break;
                    }
                    direction.share *= left / previous;
                    direction.mixes.scale(left / previous);
                    direction.add_scaled(1.0, &residual);
                    fresh.add_scaled(left / previous, &inside);
                    std::mem::swap(&mut fresh, &mut inside);
                }
            },
        );
        solution
    }
}
