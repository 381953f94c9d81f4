//! Products and factorisations on faer, compiled here once for each field.

use faer::linalg::matmul::matmul_with_conj;
use faer::linalg::solvers::{DenseSolveCore, Solve};
use faer::{Accum, Conj, MatMut, MatRef, Par, Side};

use crate::matrix::with_width;
use crate::simd::clear_upper_registers;
use crate::{Field, Matrix, Rows, c64};

/// How a product reads an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// As it is.
    Plain,
    /// Transposed.
    Transpose,
    /// Conjugated.
    Conjugate,
    /// Transposed and conjugated.
    Adjoint,
}

impl Op {
    pub(crate) fn transposes(self) -> bool {
        matches!(self, Self::Transpose | Self::Adjoint)
    }

    fn conjugates(self) -> bool {
        matches!(self, Self::Conjugate | Self::Adjoint)
    }
}

/// The dense algebra of a field. [`Matrix`] has the convenient forms.
pub trait Linalg: Sized {
    /// `out = a b`, or `out += a b`.
    fn multiply(
        out: &mut Matrix<Self>,
        accumulate: bool,
        a: (Rows<'_, Self>, Op),
        b: (Rows<'_, Self>, Op),
    );
    /// Eigenvalues, largest first, and eigenvectors of a Hermitian matrix.
    fn hermitian_eigen(matrix: &Matrix<Self>) -> Option<(Vec<f64>, Matrix<Self>)>;
    /// Eigenvalues and right eigenvectors of a square matrix.
    fn eigen(matrix: &Matrix<Self>) -> Option<(Vec<c64>, Matrix<c64>)>;
    /// The thin singular value decomposition `U diag(s) Vᴴ`, largest first.
    fn svd(matrix: &Matrix<Self>) -> Option<(Matrix<Self>, Vec<f64>, Matrix<Self>)>;
    /// The thin `Q` of a QR decomposition: orthonormal even if the matrix lacks rank.
    fn orthonormal(matrix: &Matrix<Self>) -> Matrix<Self>;
    /// The inverse of a square matrix. It is not finite if the matrix is singular.
    fn inverse(matrix: &Matrix<Self>) -> Matrix<Self>;
    /// The inverse of a Hermitian matrix, if each pivot is above `share` of its diagonal entry.
    fn definite_inverse(matrix: &Matrix<Self>, share: f64) -> Option<Matrix<Self>>;
    /// `matrix⁻¹ right`, if the Hermitian matrix is positive definite. Reads the lower triangle.
    fn solve_definite(matrix: &Matrix<Self>, right: &Matrix<Self>) -> Option<Matrix<Self>>;
}

fn view<'a, T>(rows: Rows<'a, T>) -> MatRef<'a, T> {
    MatRef::from_row_major_slice_with_stride(rows.values, rows.rows, rows.columns, rows.pitch)
}

fn operand<'a, T>((rows, op): (Rows<'a, T>, Op)) -> (MatRef<'a, T>, Conj) {
    let matrix = if op.transposes() { view(rows).transpose() } else { view(rows) };
    (matrix, if op.conjugates() { Conj::Yes } else { Conj::No })
}

fn owned<T: Field>(matrix: MatRef<'_, T>) -> Matrix<T> {
    clear_upper_registers();
    Matrix::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[(row, column)])
}

/// Real multiply-adds of a product that plain loops finish before faer has chosen its kernel.
const SMALL_WORK: usize = 600;

/// Forms a small product with few columns, whose rows then stay in registers. Returns whether it did.
fn small_product<T: Field>(
    out: &mut Matrix<T>,
    accumulate: bool,
    (a, a_op): (Rows<'_, T>, Op),
    (b, b_op): (Rows<'_, T>, Op),
) -> bool {
    fn run<T: Field, const WIDTH: usize>(
        out: &mut [T],
        accumulate: bool,
        a: impl Fn(usize, usize) -> T,
        (b, conjugate): (&[T], bool),
    ) {
        for (row, out) in out.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
            let mut sums = if accumulate { *out } else { [T::ZERO; WIDTH] };
            for (k, right) in b.as_chunks::<WIDTH>().0.iter().enumerate() {
                let left = a(row, k);
                for (sum, &right) in sums.iter_mut().zip(right) {
                    *sum += left * if conjugate { right.conj() } else { right };
                }
            }
            *out = sums;
        }
    }
    if b_op.transposes()
        || b.pitch != b.columns
        || out.values().len() * b.rows * T::PARTS * T::PARTS > SMALL_WORK
    {
        return false;
    }
    let steps = if a_op.transposes() { (1, a.pitch) } else { (a.pitch, 1) };
    let left = |row: usize, k: usize| {
        let value = a.values[row * steps.0 + k * steps.1];
        if a_op.conjugates() { value.conj() } else { value }
    };
    let (out, b_values) = (out.values_mut(), (b.values, b_op.conjugates()));
    with_width!(b.columns, |WIDTH| run::<T, WIDTH>(out, accumulate, left, b_values), return false);
    true
}

macro_rules! linalg {
    ($type:ty) => {
        impl Linalg for $type {
            fn multiply(
                out: &mut Matrix<Self>,
                accumulate: bool,
                a: (Rows<'_, Self>, Op),
                b: (Rows<'_, Self>, Op),
            ) {
                if small_product(out, accumulate, a, b) {
                    return;
                }
                let ((a, a_conj), (b, b_conj)) = (operand(a), operand(b));
                let (rows, columns) = (out.rows(), out.columns());
                // faer's kernels want a column-major result, which the transpose is.
                let out = MatMut::from_column_major_slice_mut(out.values_mut(), columns, rows);
                let accum = if accumulate { Accum::Add } else { Accum::Replace };
                matmul_with_conj(
                    out,
                    accum,
                    b.transpose(),
                    b_conj,
                    a.transpose(),
                    a_conj,
                    1.0.into(),
                    Par::Seq,
                );
                clear_upper_registers();
            }

            fn hermitian_eigen(matrix: &Matrix<Self>) -> Option<(Vec<f64>, Matrix<Self>)> {
                let eigen = view(matrix.finite()?.all()).self_adjoint_eigen(Side::Lower).ok()?;
                let values = eigen.S().column_vector().iter().rev().map(|&value| Field::re(value));
                Some((values.collect(), owned(eigen.U().reverse_cols())))
            }

            fn eigen(matrix: &Matrix<Self>) -> Option<(Vec<c64>, Matrix<c64>)> {
                let eigen = view(matrix.finite()?.all()).eigen().ok()?;
                Some((eigen.S().column_vector().iter().copied().collect(), owned(eigen.U())))
            }

            fn svd(matrix: &Matrix<Self>) -> Option<(Matrix<Self>, Vec<f64>, Matrix<Self>)> {
                let svd = view(matrix.finite()?.all()).thin_svd().ok()?;
                let values = svd.S().column_vector().iter().map(|&value| Field::re(value));
                Some((owned(svd.U()), values.collect(), owned(svd.V())))
            }

            fn orthonormal(matrix: &Matrix<Self>) -> Matrix<Self> {
                owned(view(matrix.all()).qr().compute_thin_Q().as_ref())
            }

            fn inverse(matrix: &Matrix<Self>) -> Matrix<Self> {
                owned(view(matrix.all()).partial_piv_lu().inverse().as_ref())
            }

            fn definite_inverse(matrix: &Matrix<Self>, share: f64) -> Option<Matrix<Self>> {
                let factor = view(matrix.all()).llt(Side::Lower);
                clear_upper_registers();
                let factor = factor.ok()?;
                let is_firm = |(at, own): (usize, f64)| {
                    factor.L()[(at, at)].abs2() > (share * own).max(1e-290)
                };
                matrix.diagonal().enumerate().all(is_firm).then(|| owned(factor.inverse().as_ref()))
            }

            fn solve_definite(matrix: &Matrix<Self>, right: &Matrix<Self>) -> Option<Matrix<Self>> {
                let factor = view(matrix.all()).llt(Side::Lower);
                clear_upper_registers();
                Some(owned(factor.ok()?.solve(view(right.all())).as_ref()))
            }
        }
    };
}
linalg!(f64);
linalg!(c64);
