//! Multilinear algebra on factor matrices and small dense tensors in C order.

use std::borrow::Cow;

pub use polyad_kernel::Matrix;
#[doc(hidden)]
pub use polyad_kernel::{Linalg, Op, Rows, batch, mix, simd, unravel};

use polyad_kernel::{contract_node, row_products};

use crate::{Field, Result, require};

/// Refuses matrices that have no Khatri-Rao product, or too large a one.
#[doc(hidden)]
pub fn check_khatri_rao<T: Field>(factors: &[Matrix<T>]) -> Result<()> {
    let shapes: Vec<_> = factors.iter().map(|factor| (factor.rows(), factor.columns())).collect();
    let alike = !shapes.is_empty() && shapes.iter().all(|shape| shape.1 == shapes[0].1);
    require!(alike, "the matrices have shapes {shapes:?}; they need the same number of columns");
    let entries = shapes.iter().map(|shape| shape.0.max(1) as f64).product::<f64>()
        * shapes[0].1.max(1) as f64;
    crate::memory::check("this Khatri-Rao product", 2.0 * entries * size_of::<T>() as f64)
}

/// The Khatri-Rao (column-wise Kronecker) product. The last factor's row index runs fastest.
pub fn khatri_rao<T: Field>(factors: &[Matrix<T>]) -> Matrix<T> {
    match factors {
        [] => Matrix::zeros(1, 0),
        [factor] => factor.clone(),
        [first, second, rest @ ..] => {
            rest.iter().fold(row_products(first, second), |slow, fast| row_products(&slow, fast))
        }
    }
}

/// The Khatri-Rao product, if there are factors. A single one is not copied.
pub(crate) fn joined<T: Field>(factors: &[Matrix<T>]) -> Option<Cow<'_, Matrix<T>>> {
    match factors {
        [] => None,
        [factor] => Some(Cow::Borrowed(factor)),
        _ => Some(Cow::Owned(khatri_rao(factors))),
    }
}

/// Contracts a node of the dimension tree, which keeps the modes of `factors`, down to one of them.
pub(crate) fn leaf<T: Field>(node: &Matrix<T>, factors: &[Matrix<T>], mode: usize) -> Matrix<T> {
    let (slow, fast) = (joined(&factors[..mode]), joined(&factors[mode + 1..]));
    contract_node(node, slow.as_deref(), fast.as_deref())
}

/// A model in the coordinates of orthonormal `bases`.
pub(crate) fn lower<T: Field>(bases: &[Matrix<T>], factors: &[Matrix<T>]) -> Vec<Matrix<T>> {
    bases.iter().zip(factors).map(|(basis, factor)| basis.adjoint_times(factor)).collect()
}

/// The tensor `Σ_f a_f ∘ b_f ∘ …`, in C order.
pub fn compose<T: Field>(factors: &[Matrix<T>]) -> Vec<T> {
    let rows = |factors: &[Matrix<T>]| factors.iter().map(Matrix::rows).product::<usize>();
    let size = |&split: &usize| rows(&factors[..split]) + rows(&factors[split..]);
    let Some(split) = (1..factors.len()).min_by_key(size) else {
        return (0..rows(factors)).map(|row| factors[0].row(row).iter().copied().sum()).collect();
    };
    khatri_rao(&factors[..split])
        .product(Op::Plain, &khatri_rao(&factors[split..]), Op::Transpose)
        .into_vec()
}

/// The model's value at each index. `indices` holds one after another.
pub(crate) fn evaluate<T: Field>(factors: &[Matrix<T>], indices: &[usize]) -> Vec<T> {
    /// Components that are multiplied together, as one short vector.
    const GROUP: usize = 4;
    let (rank, mut values) = (factors[0].columns(), vec![T::ZERO; indices.len() / factors.len()]);
    for first in (0..rank).step_by(GROUP) {
        let group =
            |row: &[T]| std::array::from_fn(|f| row.get(first + f).copied().unwrap_or(T::ZERO));
        let rows = |factor: &Matrix<T>| factor.values().chunks_exact(rank).map(group).collect();
        let groups: Vec<Vec<[T; GROUP]>> = factors.iter().map(rows).collect();
        for (value, index) in values.iter_mut().zip(indices.chunks_exact(factors.len())) {
            let mut product = groups[0][index[0]];
            for (rows, &row) in groups[1..].iter().zip(&index[1..]) {
                product
                    .iter_mut()
                    .zip(rows[row])
                    .for_each(|(product, loading)| *product *= loading);
            }
            *value += (product[0] + product[2]) + (product[1] + product[3]);
        }
    }
    values
}

/// The unfolding whose rows are the slabs of `mode`; the other modes keep their order.
pub fn unfold<T: Field>(values: &[T], shape: &[usize], mode: usize) -> Matrix<T> {
    let inner: usize = shape[mode + 1..].iter().product();
    let mut unfolded = Vec::with_capacity(values.len());
    for slab in 0..shape[mode] {
        for block in values.chunks_exact(shape[mode] * inner) {
            unfolded.extend(block[slab * inner..][..inner].iter().copied());
        }
    }
    Matrix::from_vec(shape[mode], values.len() / shape[mode], unfolded)
}

/// The entrywise product of the Gram matrices of all modes but those in `skip`.
#[doc(hidden)]
pub fn gram_product<T: Field>(grams: &[Matrix<T>], skip: &[usize]) -> Matrix<T> {
    let mut product = Matrix::filled(grams[0].rows(), grams[0].columns(), T::ONE);
    grams
        .iter()
        .enumerate()
        .filter(|(mode, _)| !skip.contains(mode))
        .for_each(|(_, gram)| product.hadamard(gram));
    product
}

/// The Gram matrix of each factor.
#[doc(hidden)]
pub fn grams<T: Field>(factors: &[Matrix<T>]) -> Vec<Matrix<T>> {
    factors.iter().map(Matrix::gram).collect()
}

/// `Σ |value|²`.
#[inline]
pub(crate) fn sum_of_squares<T: Field>(values: &[T]) -> f64 {
    values.iter().map(|value| value.abs2()).sum()
}

/// `Re Σ a conj(b)` over the entries of two models.
pub(crate) fn inner_product<T: Field>(first: &[Matrix<T>], second: &[Matrix<T>]) -> f64 {
    let crosses: Vec<_> =
        first.iter().zip(second).map(|(a, b)| a.product(Op::Transpose, b, Op::Conjugate)).collect();
    gram_product(&crosses, &[]).values().iter().map(|value| value.re()).sum()
}

/// The squared distance between the tensors of two models of equal rank. The difference is summed
/// one mode at a time, so it keeps its digits however close the factors are.
pub(crate) fn squared_change<T: Field>(old: &[Matrix<T>], new: &[Matrix<T>]) -> f64 {
    let term = |mode: usize| {
        let mut factors = [&new[..=mode], &old[mode + 1..]].concat();
        factors[mode].add_scaled(-1.0, &old[mode]);
        factors
    };
    let terms: Vec<_> = (0..old.len()).map(term).collect();
    terms.iter().flat_map(|a| terms.iter().map(|b| inner_product(a, b))).sum::<f64>().max(0.0)
}

/// Gives each component the same norm in every mode, which leaves the model as it is.
pub(crate) fn balance<T: Field>(factors: &mut [Matrix<T>]) {
    let norms: Vec<_> = factors.iter().map(Matrix::column_norms).collect();
    let exponent = 1.0 / factors.len() as f64;
    let mean = |f: usize| norms.iter().map(|norms| norms[f]).product::<f64>().powf(exponent);
    let means: Vec<f64> = (0..factors[0].columns()).map(mean).collect();
    for (factor, norms) in factors.iter_mut().zip(&norms) {
        let ratio = |(&mean, &norm): (&f64, &f64)| {
            T::real(if mean.is_normal() { mean / norm } else { 1.0 })
        };
        factor.scale_columns(&means.iter().zip(norms).map(ratio).collect::<Vec<_>>());
    }
}

/// For each of the `rows`, `r (AᴴA)⁻¹ rᴴ`, where `A` is the `factor`.
pub(crate) fn leverage_among<T: Field>(factor: &Matrix<T>, rows: &Matrix<T>) -> Vec<f64> {
    let dual = rows.times(&factor.adjoint_times(factor).semidefinite_inverse());
    Vec::from_fn(rows.rows(), |row| {
        dual.row(row).iter().zip(rows.row(row)).map(|(&a, b)| (a * b.conj()).re()).sum()
    })
}

/// Each loading's share of its column's sum of squares.
pub(crate) fn energy_shares<T: Field>(factors: &[Matrix<T>]) -> Vec<Matrix<T>> {
    let shares = |factor: &Matrix<T>| {
        let mut unit = factor.clone();
        unit.normalize_columns();
        unit.map(|value| T::real(value.abs2()))
    };
    factors.iter().map(shares).collect()
}

/// For each component, the energy that the model would lose without it, after the best refit of
/// any one mode. A component that repeats or cancels others contributes little.
pub(crate) fn contributions<T: Field>(factors: &[Matrix<T>]) -> Vec<f64> {
    let grams = grams(factors);
    let mut least = vec![f64::INFINITY; grams[0].rows()];
    for (mode, gram) in grams.iter().enumerate() {
        let mut others = gram_product(&grams, &[mode]);
        others.shift(1e-13 * others.diagonal().fold(0.0, f64::max));
        let inverse = others.semidefinite_inverse();
        for (f, (least, inverse)) in least.iter_mut().zip(inverse.diagonal()).enumerate() {
            // A true inverse has no smaller diagonal. This one has, where columns repeat.
            let is_free = inverse * others[(f, f)].re() > 0.5;
            *least = least.min(if is_free { gram[(f, f)].re() / inverse } else { 0.0 });
        }
    }
    least
}

/// The real parameters of a model, less its scale ambiguities (or rotations, for a matrix).
#[doc(hidden)]
pub fn free_parameters(shape: &[usize], rank: usize, complex: bool) -> usize {
    let long: Vec<usize> = shape.iter().copied().filter(|&size| size > 1).collect();
    let count = match long[..] {
        [] => 1,
        [size] => size,
        [rows, columns] => {
            let rank = rank.min(rows).min(columns);
            rank * (rows + columns - rank)
        }
        _ => rank * (long.iter().sum::<usize>() + 1 - long.len()),
    };
    count * if complex { 2 } else { 1 }
}

/// The nearest matrix with orthonormal columns: `U Vᴴ` of the singular value decomposition.
pub(crate) fn nearest_orthonormal<T: Field>(matrix: &Matrix<T>) -> Option<Matrix<T>> {
    let (left, _, right) = T::svd(matrix)?;
    Some(left.product(Op::Plain, &right, Op::Adjoint))
}

/// Singular values below this share of the largest are left out of a pseudo-inverse.
const CUTOFF: f64 = 1e-10;

/// The adjoint of the pseudo-inverse.
pub(crate) fn dual<T: Field>(factor: &Matrix<T>) -> Matrix<T> {
    let Some((mut left, values, right)) = T::svd(factor) else { return factor.clone() };
    let inverse =
        |&value: &f64| T::real(if value > CUTOFF * values[0] { 1.0 / value } else { 0.0 });
    left.scale_columns(&values.iter().map(inverse).collect::<Vec<_>>());
    left.product(Op::Plain, &right, Op::Adjoint)
}
