//! The Gauss-Newton matrix `JᴴWJ` for weights that are a product over the modes, solved by
//! conjugate gradients without being formed. With `Sₘ` the Gram matrices, `Γₙ` their product
//! without mode `n` and `Γₙₘ` that without two modes, it maps a step `Δ` to
//! `Δₙ Γₙ + Aₙ Σ_{m≠n} (Δₘᵀ conj Aₘ) ∘ Γₙₘ`.

use polyad_kernel::{Field, Matrix, Op};

use super::coupling::Coupling;
use crate::algebra::{gram_product, grams};
use crate::optim::observer::Monitor;

/// The curvature at one model.
pub(super) struct Separable<T> {
    /// For each mode, the inverse root of each row's weight. Empty if all are 1.
    unweigh: Vec<Vec<f64>>,
    /// The weighted factors.
    factors: Vec<Matrix<T>>,
    grams: Vec<Matrix<T>>,
    /// `Γₙ`.
    blocks: Vec<Matrix<T>>,
    coupling: Coupling<T>,
}

impl<T: Field> Separable<T> {
    /// `ridges` adds to the curvature of each mode's components, and may be empty.
    pub fn new(factors: &[Matrix<T>], row_weights: &[Vec<f64>], ridges: &[Vec<f64>]) -> Self {
        let mut factors = factors.to_vec();
        let mut unweigh = Vec::new();
        for (factor, weights) in factors.iter_mut().zip(row_weights) {
            let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
            factor.scale_rows(&roots);
            unweigh.push(roots.into_iter().map(f64::recip).collect());
        }
        let grams = grams(&factors);
        let mut blocks: Vec<_> =
            (0..grams.len()).map(|mode| gram_product(&grams, &[mode])).collect();
        for ((block, ridges), weights) in blocks.iter_mut().zip(ridges).zip(row_weights) {
            let mean = weights.iter().sum::<f64>() / weights.len() as f64;
            ridges.iter().enumerate().for_each(|(f, ridge)| block[(f, f)] += T::real(ridge / mean));
        }
        Self { unweigh, coupling: Coupling::new(&grams, &blocks), factors, grams, blocks }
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
    pub fn solve(
        &self,
        mut right: Vec<Matrix<T>>,
        damping: f64,
        reduction: f64,
        monitor: &mut Monitor<'_>,
    ) -> Vec<Matrix<T>> {
        right.iter_mut().zip(&self.unweigh).for_each(|(right, unweigh)| right.scale_rows(unweigh));
        let rank = self.blocks[0].rows();
        let (mut inverses, mut first, mut size) = (Vec::new(), Vec::new(), 0.0);
        for ((block, factor), right) in self.blocks.iter().zip(&self.factors).zip(&mut right) {
            let mut block = block.clone();
            block.shift(damping);
            let inverse = block.semidefinite_inverse();
            let alone = right.times(&inverse);
            size += alone.dot(right);
            first.extend(factor.adjoint_times(&alone).into_vec());
            *right = alone;
            inverses.push(inverse);
        }
        let first = Matrix::from_vec(right.len() * rank, rank, first);
        let solution = self.coupling.solve(&inverses, &first, size, reduction, monitor);
        let (mut step, mut mix) = (right, Matrix::zeros(rank, rank));
        for (n, step) in step.iter_mut().enumerate() {
            let mixes = solution.mixes.row_range(n * rank..(n + 1) * rank);
            T::multiply(&mut mix, false, (mixes, Op::Plain), (inverses[n].all(), Op::Plain));
            step.scale(solution.share);
            T::multiply(step, true, (self.factors[n].all(), Op::Plain), (mix.all(), Op::Plain));
        }
        step.iter_mut().zip(&self.unweigh).for_each(|(step, unweigh)| step.scale_rows(unweigh));
        step
    }
}

#[cfg(test)]
mod tests {
    use polyad_kernel::c64;

    use super::*;
    use crate::algebra::compose;
    use crate::random::{factors, generator};

    /// `J step`, from the model's linearity in each factor.
    fn change<T: Field>(model: &[Matrix<T>], step: &[Matrix<T>]) -> Matrix<T> {
        let of_mode = |n: usize| {
            let values = compose(&[&model[..n], &step[n..=n], &model[n + 1..]].concat());
            Matrix::from_vec(values.len(), 1, values)
        };
        (1..model.len()).fold(of_mode(0), |mut sum, n| {
            sum.add_scaled(1.0, &of_mode(n));
            sum
        })
    }

    /// With `Jᴴ J d` on the right, the solution must change the model as `d` does.
    fn solves<T: Field>(shape: &[usize], rank: usize) {
        let rng = &mut generator(0, 0);
        let mut model = factors::<T>(rng, shape, rank);
        crate::algebra::balance(&mut model);
        let wanted = change(&model, &factors(rng, shape, rank));
        let of_mode = |n: usize| {
            let others = [&model[..n], &model[n + 1..]].concat();
            let unfolded = crate::algebra::unfold(wanted.values(), shape, n);
            unfolded.product(Op::Plain, &crate::algebra::khatri_rao(&others), Op::Conjugate)
        };
        let right = (0..shape.len()).map(of_mode).collect();
        let mut error = change(
            &model,
            &Separable::new(&model, &[], &[]).solve(
                right,
                1e-9,
                1e-14,
                &mut Monitor::new(&mut (), None),
            ),
        );
        error.add_scaled(-1.0, &wanted);
        assert!(error.dot(&error) < 1e-9 * wanted.dot(&wanted), "{shape:?}, rank {rank}");
    }

    #[test]
    fn steps_solve_the_normal_equations() {
        for (shape, rank) in
            [(&[7, 8, 9][..], 3), (&[60, 3, 12], 5), (&[4, 5, 3, 6], 2), (&[14, 12, 13], 10)]
        {
            solves::<f64>(shape, rank);
            solves::<c64>(shape, rank);
        }
    }
}
