//! The Gauss-Newton matrix `JᴴWJ` for weights that are a product over the modes, solved by
//! conjugate gradients without being formed. With `Sₘ` the Gram matrices, `Γₙ` their product
//! without mode `n` and `Γₙₘ` that without two modes, it maps a step `Δ` to
//! `Δₙ Γₙ + Aₙ Σ_{m≠n} (Δₘᵀ conj Aₘ) ∘ Γₙₘ`.

use polyad_kernel::{Field, Matrix, Op};

use super::{add_scaled, dot};
use crate::algebra::{gram_product, grams};

/// A mode this many times longer than the rank is reduced to the span of its factor.
const LONG: usize = 4;

/// The curvature at one model.
pub(super) struct Separable<T> {
    /// For each mode, the inverse root of each row's weight. Empty if all are 1.
    unweigh: Vec<Vec<f64>>,
    /// An orthonormal basis of each long, weighted factor. Only a step inside it couples the modes.
    bases: Vec<Option<Matrix<T>>>,
    /// The weighted factors, in that basis where there is one.
    factors: Vec<Matrix<T>>,
    grams: Vec<Matrix<T>>,
    /// `Γₙ`, and `Γₙₘ` at `n * modes + m` for `m < n`.
    blocks: Vec<Matrix<T>>,
    couplings: Vec<Matrix<T>>,
}

impl<T: Field> Separable<T> {
    pub fn new(factors: &[Matrix<T>], row_weights: &[Vec<f64>]) -> Self {
        let mut factors = factors.to_vec();
        let mut unweigh = Vec::new();
        for (factor, weights) in factors.iter_mut().zip(row_weights) {
            let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
            factor.scale_rows(&roots);
            unweigh.push(roots.into_iter().map(f64::recip).collect());
        }
        let reduce = |factor: &mut Matrix<T>| {
            (factor.rows() > 32 + LONG * factor.columns()).then(|| {
                let basis = T::orthonormal(factor);
                *factor = basis.adjoint_times(factor);
                basis
            })
        };
        let bases = factors.iter_mut().map(reduce).collect();
        let (grams, modes) = (grams(&factors), factors.len());
        let blocks = (0..modes).map(|mode| gram_product(&grams, &[mode])).collect();
        let coupling = |at: usize| {
            let (n, m) = (at / modes, at % modes);
            if m < n { gram_product(&grams, &[n, m]) } else { Matrix::default() }
        };
        let couplings = (0..modes * modes).map(coupling).collect();
        Self { unweigh, bases, factors, grams, blocks, couplings }
    }

    /// The mean of the matrix's diagonal blocks' diagonals.
    pub fn mean_diagonal(&self) -> f64 {
        self.blocks.iter().flat_map(Matrix::diagonal).sum::<f64>()
            / (self.blocks.len() * self.blocks[0].rows()) as f64
    }

    /// The weighted sum of the components' squared norms.
    pub fn energy(&self) -> f64 {
        self.blocks[0]
            .diagonal()
            .zip(self.grams[0].diagonal())
            .map(|(others, own)| others * own)
            .sum()
    }

    /// The damping that adds about as much curvature as `ridge` times the identity.
    pub fn in_own_metric(&self, ridge: f64) -> f64 {
        let weights = self.unweigh.iter().flatten().map(|root| 1.0 / (root * root));
        if self.unweigh.is_empty() {
            ridge
        } else {
            ridge * weights.clone().count() as f64 / weights.sum::<f64>()
        }
    }

    /// `step` times the row weights: the metric in which it is damped.
    pub fn weigh(&self, step: &[Matrix<T>]) -> Vec<Matrix<T>> {
        let mut weighed = step.to_vec();
        for (step, unweigh) in weighed.iter_mut().zip(&self.unweigh) {
            step.scale_rows(&unweigh.iter().map(|root| 1.0 / (root * root)).collect::<Vec<_>>());
        }
        weighed
    }

    /// `JᴴW E`, where `E` is the part of the model's change over `step` that is not linear in it.
    pub fn bend(&self, factors: &[Matrix<T>], step: &[Matrix<T>]) -> Vec<Matrix<T>> {
        let weighed = self.weigh(step);
        let crosses: Vec<_> = weighed
            .iter()
            .zip(factors)
            .map(|(step, factor)| step.product(Op::Transpose, factor, Op::Conjugate))
            .collect();
        let rank = factors[0].columns();
        let of_mode = |(n, factor): (usize, &Matrix<T>)| {
            // The product of Sₘ + Zₘ over the other modes, split by its order in Z: 0, 1, and more.
            let (mut beyond_zero, mut beyond_one) =
                (Matrix::zeros(rank, rank), Matrix::zeros(rank, rank));
            for at in 0..rank * rank {
                let (mut zero, mut one, mut more) = (T::ONE, T::ZERO, T::ZERO);
                for m in (0..factors.len()).filter(|&m| m != n) {
                    let (s, z) = (self.grams[m].values()[at], crosses[m].values()[at]);
                    (zero, one, more) = (zero * s, one * s + zero * z, more * (s + z) + one * z);
                }
                (beyond_zero.values_mut()[at], beyond_one.values_mut()[at]) = (one + more, more);
            }
            let mut part = factor.times(&beyond_one);
            T::multiply(
                &mut part,
                true,
                (step[n].all(), Op::Plain),
                (beyond_zero.all(), Op::Plain),
            );
            part
        };
        self.weigh(&factors.iter().enumerate().map(of_mode).collect::<Vec<_>>())
    }

    /// Solves `(JᴴWJ + damping W) step = right`, until the squared, preconditioned residual has
    /// fallen to `reduction` of its size.
    pub fn solve(&self, mut right: Vec<Matrix<T>>, damping: f64, reduction: f64) -> Vec<Matrix<T>> {
        right.iter_mut().zip(&self.unweigh).for_each(|(right, unweigh)| right.scale_rows(unweigh));
        let mut blocks = self.blocks.clone();
        blocks.iter_mut().for_each(|block| block.shift(damping));
        let inverses: Vec<_> = blocks.iter().map(Matrix::semidefinite_inverse).collect();
        let project = |(right, basis): (&Matrix<T>, &Option<Matrix<T>>)| {
            basis.as_ref().map_or_else(|| right.clone(), |basis| basis.adjoint_times(right))
        };
        let inside: Vec<_> = right.iter().zip(&self.bases).map(project).collect();
        let mut step = self.conjugate_gradients(inside.clone(), &blocks, &inverses, reduction);
        for (mode, basis) in self.bases.iter().enumerate() {
            if let Some(basis) = basis {
                // Outside the basis the diagonal block alone is exact.
                step[mode].add_scaled(-1.0, &inside[mode].times(&inverses[mode]));
                let mut whole = right[mode].times(&inverses[mode]);
                T::multiply(
                    &mut whole,
                    true,
                    (basis.all(), Op::Plain),
                    (step[mode].all(), Op::Plain),
                );
                step[mode] = whole;
            }
        }
        step.iter_mut().zip(&self.unweigh).for_each(|(step, unweigh)| step.scale_rows(unweigh));
        step
    }

    fn conjugate_gradients(
        &self,
        mut residual: Vec<Matrix<T>>,
        blocks: &[Matrix<T>],
        inverses: &[Matrix<T>],
        reduction: f64,
    ) -> Vec<Matrix<T>> {
        let precondition = |residual: &[Matrix<T>], out: &mut [Matrix<T>]| {
            for ((out, residual), inverse) in out.iter_mut().zip(residual).zip(inverses) {
                T::multiply(out, false, (residual.all(), Op::Plain), (inverse.all(), Op::Plain));
            }
        };
        let mut step: Vec<_> =
            residual.iter().map(|part| Matrix::zeros(part.rows(), part.columns())).collect();
        let (mut direction, mut image, mut scratch) = (step.clone(), step.clone(), blocks.to_vec());
        scratch.push(blocks[0].clone());
        precondition(&residual, &mut direction);
        let mut size = dot(&residual, &direction);
        let enough = reduction * size;
        for _ in 0..(20 + 10 * blocks[0].rows()).min(150) {
            self.apply(&direction, blocks, &mut scratch, &mut image);
            let curvature = dot(&direction, &image);
            if !(size / curvature).is_normal() || curvature < 0.0 {
                break;
            }
            add_scaled(&mut step, size / curvature, &direction);
            add_scaled(&mut residual, -size / curvature, &image);
            precondition(&residual, &mut image);
            let previous = std::mem::replace(&mut size, dot(&residual, &image));
            if size <= enough {
                break;
            }
            add_scaled(&mut image, size / previous, &direction);
            std::mem::swap(&mut image, &mut direction);
        }
        step
    }

    fn apply(
        &self,
        step: &[Matrix<T>],
        blocks: &[Matrix<T>],
        scratch: &mut [Matrix<T>],
        out: &mut [Matrix<T>],
    ) {
        let (modes, rank) = (step.len(), blocks[0].rows());
        let (mixing, crosses) = scratch.split_last_mut().expect("there is a spare matrix");
        for ((cross, step), factor) in crosses.iter_mut().zip(step).zip(&self.factors) {
            T::multiply(cross, false, (step.all(), Op::Transpose), (factor.all(), Op::Conjugate));
        }
        for n in 0..modes {
            mixing.values_mut().fill(T::ZERO);
            for m in (0..modes).filter(|&m| m != n) {
                let coupling = self.couplings[n.max(m) * modes + n.min(m)].values();
                for ((sum, &cross), &coupling) in
                    mixing.values_mut().iter_mut().zip(crosses[m].values()).zip(coupling)
                {
                    *sum += cross * coupling;
                }
            }
            // Moving scale between the modes of a component changes nothing. Giving those
            // directions an ordinary curvature keeps steps out of them.
            for f in 0..rank {
                let own = self.grams[n][(f, f)].re();
                if own > 1e-290 {
                    let stretch = crosses[n][(f, f)].scale(self.blocks[n][(f, f)].re() / own);
                    mixing[(f, f)] = (mixing[(f, f)] + stretch).scale(1.0 - 1.0 / modes as f64);
                }
            }
            T::multiply(
                &mut out[n],
                false,
                (step[n].all(), Op::Plain),
                (blocks[n].all(), Op::Plain),
            );
            T::multiply(
                &mut out[n],
                true,
                (self.factors[n].all(), Op::Plain),
                (mixing.all(), Op::Plain),
            );
        }
    }
}
