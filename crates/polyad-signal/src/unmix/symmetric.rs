//! The symmetric PARAFAC fit of matrices `A diag(p) Aᴴ` that need not be definite, by Gauss-Newton
//! steps in which each pair of sources is on its own (Tichavský and Yeredor, 2009).

use polyad::algebra::{Matrix, Op};
use polyad::{Field, Threads, cancel};

/// A set that needs more steps than this does not tell the sources apart.
const MOST_STEPS: usize = 60;
/// The longest step of an output, and one that is too short to matter.
const LONGEST: f64 = 0.5;
const TOLERANCE: f64 = 1e-6;
/// Keeps the step of two sources with equal profiles finite.
const RIDGE: f64 = 1e-10;

/// `demixing matrix demixingᴴ`.
pub(super) fn transformed<T: Field>(demixing: &Matrix<T>, matrix: &Matrix<T>) -> Matrix<T> {
    demixing.times(matrix).product(Op::Plain, demixing, Op::Adjoint)
}

/// The matrix with its rows scaled to unit norm.
pub(super) fn unit_rows<T: Field>(matrix: &Matrix<T>) -> Matrix<T> {
    let mut rows = matrix.transpose();
    rows.normalize_columns();
    rows.transpose()
}

/// The inverse of `A`, with rows of unit norm. The set is fitted together with the identity, which
/// is the covariance of the signal. That places a source of which the set says nothing.
pub(super) fn demixing<T: Field>(mut set: Vec<Matrix<T>>) -> Matrix<T> {
    let size = set[0].rows();
    let blend = Matrix::from_fn(size, size, |i, j| {
        let term = |(k, matrix): (usize, &Matrix<T>)| {
            (matrix[(i, j)] + matrix[(j, i)].conj()).scale(((k + 1) as f64).recip())
        };
        set.iter().enumerate().map(term).sum()
    });
    let mut identity = Matrix::identity(size);
    let axes = T::hermitian_eigen(&blend).map_or_else(|| identity.clone(), |eigen| eigen.1);
    let mut demixing = axes.transpose().map(T::conj);
    let energy = set.iter().map(|matrix| matrix.dot(matrix)).sum::<f64>() / size as f64;
    identity.scale(energy.sqrt().max(1.0));
    set.push(identity);
    for _ in 0..MOST_STEPS {
        cancel::point();
        let mut step = step(&Threads::ALL.map(set.len(), |k| transformed(&demixing, &set[k])));
        let lengths = step.transpose().column_norms();
        step.scale(LONGEST / lengths.iter().fold(LONGEST, |most, &length| most.max(length)));
        step.shift(1.0);
        let next = unit_rows(&T::inverse(&step).times(&demixing));
        if next.finite().is_none() {
            break;
        }
        demixing = next;
        if lengths.iter().all(|&length| length < TOLERANCE) {
            break;
        }
    }
    demixing
}

/// The `E` for which `(I + E) diag(M) (I + E)ᴴ` comes nearest to each `M`, to first order. The size
/// of a pair's entries damps its step, since the first order then holds less well.
fn step<T: Field>(set: &[Matrix<T>]) -> Matrix<T> {
    let size = set[0].rows();
    let profiles = Matrix::from_fn(set.len(), size, |k, i| set[k][(i, i)]);
    let gram = profiles.gram();
    let (mut pulls, mut squares) =
        (Matrix::<T>::zeros(size, size), Matrix::<f64>::zeros(size, size));
    for (k, matrix) in set.iter().enumerate() {
        let mirrored = matrix.transpose();
        for i in 0..size {
            let entries = matrix.row(i).iter().zip(mirrored.row(i)).zip(profiles.row(k));
            let sums = pulls.row_mut(i).iter_mut().zip(squares.row_mut(i));
            for ((pull, square), ((&own, &other), &power)) in sums.zip(entries) {
                *pull += (own * power.conj() + other.conj() * power).scale(0.5);
                *square += 0.5 * (own.abs2() + other.abs2());
            }
        }
    }
    Matrix::from_fn(size, size, |i, j| {
        let [own, other] = [i, j].map(|n| gram[(n, n)].re() * (1.0 + RIDGE) + squares[(i, j)]);
        let cross = gram[(i, j)].re();
        let step = pulls[(i, j)].scale(own) - pulls[(j, i)].conj().scale(cross);
        if i == j { T::ZERO } else { step.scale((own * other - cross * cross).recip()) }
    })
}
