//! Starts that need no iteration, on a small dense tensor: singular vectors, and the two-slab
//! solution (Leurgans, Ross and Abel, 1993). Two slabs `Sₖ = A Dₖ Bᵀ` give `A` as the eigenvectors
//! of `S₁ S₂⁻¹`.

use polyad_kernel::{Field, Matrix, Op, Rows, c64};

use super::compress::Core;
use crate::algebra::{
    gram_product, grams, khatri_rao, nearest_orthonormal, sum_of_squares, unfold,
};
use crate::random::{self, Generator};

/// The energy of the components, each alone, over that of the data: where a steadier start is worth
/// a try, and the most.
const SOME_CANCELLATION: f64 = 1.3;
const MOST_CANCELLATION: f64 = 1e8;

/// Squared singular values and left singular vectors of one unfolding.
pub(super) fn spectrum<T: Field>(core: &Core<T>, mode: usize) -> (Vec<f64>, Matrix<T>) {
    let unfolded = unfold(&core.values, &core.shape, mode);
    let size = core.shape[mode];
    T::hermitian_eigen(&unfolded.product(Op::Plain, &unfolded, Op::Adjoint))
        .unwrap_or_else(|| (vec![0.0; size], Matrix::identity(size)))
}

/// The leading singular vectors of each mode, and random columns where there are too few.
pub(crate) fn singular_vectors<T: Field>(
    core: &Core<T>,
    rank: usize,
    rng: &mut Generator,
) -> Vec<Matrix<T>> {
    let factor = |mode: usize| {
        let vectors = spectrum(core, mode).1.first_columns(rank);
        vectors.beside(&random::factors(rng, &[vectors.rows()], rank - vectors.columns())[0])
    };
    (0..core.shape.len()).map(factor).collect()
}

/// A model by linear algebra alone, where the shape and the rank allow one.
pub(crate) fn solution<T: Field>(
    core: &Core<T>,
    rank: usize,
    rng: &mut Generator,
) -> Option<Vec<Matrix<T>>> {
    let is_sound = |factors: &Vec<Matrix<T>>| {
        gram_product(&grams(factors), &[]).diagonal().sum::<f64>()
            < MOST_CANCELLATION * core.energy()
    };
    two_slab(core, rank, rng)
        .or_else(|| super::diagonalise::solution(core, rank, rng).filter(is_sound))
}

/// The model whose `mode` has the loadings `basis vectors`. `rows` is the unfolding in that basis.
pub(super) fn completed<T: Field>(
    shape: &[usize],
    mode: usize,
    basis: &Matrix<T>,
    rows: &Matrix<T>,
    vectors: &Matrix<T>,
) -> Option<Vec<Matrix<T>>> {
    let (components, others) =
        (T::inverse(vectors).times(rows), [&shape[..mode], &shape[mode + 1..]].concat());
    components.finite()?;
    let mut factors: Vec<_> = others.iter().map(|&size| Matrix::zeros(size, rows.rows())).collect();
    for f in 0..rows.rows() {
        for (factor, column) in factors.iter_mut().zip(rank_one(components.row(f), &others)) {
            column.column(0).enumerate().for_each(|(row, value)| factor[(row, f)] = value);
        }
    }
    factors.insert(mode, basis.times(vectors));
    Some(factors)
}

/// The two-slab solution, if two modes are as long as the rank and the others hold two slabs.
fn two_slab<T: Field>(core: &Core<T>, rank: usize, rng: &mut Generator) -> Option<Vec<Matrix<T>>> {
    let long = (0..core.shape.len()).filter(|&mode| core.shape[mode] >= rank);
    let mut spectra: Vec<_> = long.map(|mode| (mode, spectrum(core, mode))).collect();
    // The two modes whose components are furthest from dependent.
    spectra.sort_by(|(_, (a, _)), (_, (b, _))| b[rank - 1].total_cmp(&a[rank - 1]));
    let [(first, (strengths, first_basis)), (second, (_, second_basis)), ..] = &spectra[..] else {
        return None;
    };
    let (first_basis, second_basis) =
        (first_basis.first_columns(rank), second_basis.first_columns(rank));
    let mut others = core.shape.clone();
    others.remove(*first);
    let second = second - usize::from(second > first);
    let slabs = others.iter().product::<usize>() / others[second];
    if rank < 2 || slabs < 2 {
        return None;
    }

    let rows = first_basis.adjoint_times(&unfold(&core.values, &core.shape, *first));
    let square =
        |f: usize| second_basis.adjoint_times(&unfold(rows.row(f), &others, second)).into_vec();
    let stack = Matrix::from_vec(rank * rank, slabs, (0..rank).flat_map(square).collect());
    // Two mixtures of the slabs that lean towards the strongest.
    let mixtures = stack.times(&stack.adjoint_times(&random::factors(rng, &[rank * rank], 2)[0]));
    let mixtures = T::orthonormal(&mixtures);
    let slab = |k: usize| Matrix::from_vec(rank, rank, mixtures.column(k).collect());
    let vectors = in_field::<T>(T::eigen(&slab(1).times(&T::inverse(&slab(0))))?);

    let complete =
        |vectors: &Matrix<T>| completed(&core.shape, *first, &first_basis, &rows, vectors);
    let exact = complete(&vectors)?;
    let cancellation = gram_product(&grams(&exact), &[]).diagonal().sum::<f64>() / core.energy();
    let misfit = |factors: &[Matrix<T>]| sum_of_squares(&core.residual(factors));
    // Slabs that are alike give huge components that cancel, from which no solver recovers.
    (cancellation <= MOST_CANCELLATION).then_some(())?;
    if cancellation > SOME_CANCELLATION
        && let Some(vectors) = spread_apart(vectors, &strengths[..rank])
        && let Some(steadier) = complete(&vectors)
        && misfit(&steadier) < misfit(&exact)
    {
        return Some(steadier);
    }
    Some(exact)
}

/// The nearest `vectors` that are orthogonal once whitened by the squared singular values
/// `strengths`, as they are if the other modes' components are uncorrelated. Noise pulls the
/// eigenvectors of close eigenvalues together, which at a high rank happens to some pair every time.
fn spread_apart<T: Field>(mut vectors: Matrix<T>, strengths: &[f64]) -> Option<Matrix<T>> {
    let sizes: Vec<f64> = strengths.iter().map(|strength| strength.sqrt()).collect();
    vectors.scale_rows(&sizes.iter().map(|size| size.recip()).collect::<Vec<_>>());
    vectors.normalize_columns();
    let mut nearest = nearest_orthonormal(&vectors)?;
    nearest.scale_rows(&sizes);
    Some(nearest)
}

/// Eigenvectors in the data's field. For real data, a conjugate pair gives its two parts.
pub(super) fn in_field<T: Field>((values, vectors): (Vec<c64>, Matrix<c64>)) -> Matrix<T> {
    Matrix::from_fn(vectors.rows(), vectors.columns(), |row, f| {
        let entry = vectors[(row, f)];
        if !T::COMPLEX && values[f].im < 0.0 {
            T::real(entry.im)
        } else {
            T::new(entry.re, entry.im)
        }
    })
}

/// One column a mode whose outer product is close to a tensor of nearly rank one.
pub(crate) fn rank_one<T: Field>(values: &[T], shape: &[usize]) -> Vec<Matrix<T>> {
    let (mut rest, mut columns) = (values.to_vec(), Vec::new());
    for &size in &shape[..shape.len() - 1] {
        let width = rest.len() / size;
        let strongest = rest
            .chunks_exact(width)
            .max_by(|a, b| sum_of_squares(a).total_cmp(&sum_of_squares(b)))
            .unwrap_or(&[]);
        let (mut column, mut row) =
            (Matrix::zeros(size, 1), Matrix::from_vec(1, width, strongest.to_vec()));
        for _ in 0..2 {
            T::multiply(
                &mut column,
                false,
                (Rows::new(&rest, width), Op::Plain),
                (row.all(), Op::Adjoint),
            );
            column.normalize_columns();
            T::multiply(
                &mut row,
                false,
                (column.all(), Op::Adjoint),
                (Rows::new(&rest, width), Op::Plain),
            );
        }
        columns.push(column);
        rest = row.into_vec();
    }
    columns.push(Matrix::from_vec(rest.len(), 1, rest));
    debug_assert_eq!(khatri_rao(&columns).rows(), values.len());
    columns
}
