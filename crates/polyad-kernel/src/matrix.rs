//! A small row-major matrix: factors, Gram matrices and bases.

use std::ops::{Index, IndexMut, Range};

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use crate::{Field, Op};

/// A dense matrix in row-major order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Matrix<T> {
    rows: usize,
    columns: usize,
    values: Vec<T>,
}

/// Consecutive rows of a matrix, borrowed.
#[derive(Debug)]
pub struct Rows<'a, T> {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// The step from one row to the next.
    pub(crate) pitch: usize,
    pub(crate) values: &'a [T],
}

impl<T> Clone for Rows<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for Rows<'_, T> {}

impl<'a, T> Rows<'a, T> {
    /// `values` as a row-major matrix with rows of `columns`.
    pub fn new(values: &'a [T], columns: usize) -> Self {
        Self { rows: values.len() / columns, columns, pitch: columns, values }
    }

    /// Some consecutive columns.
    pub fn column_range(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.columns);
        Self { columns: range.len(), values: &self.values[range.start..], ..self }
    }
}

impl<T> Index<(usize, usize)> for Matrix<T> {
    type Output = T;
    #[inline]
    fn index(&self, (row, column): (usize, usize)) -> &T {
        debug_assert!(column < self.columns);
        &self.values[row * self.columns + column]
    }
}

impl<T> IndexMut<(usize, usize)> for Matrix<T> {
    #[inline]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        debug_assert!(column < self.columns);
        &mut self.values[row * self.columns + column]
    }
}

impl<T: Field> From<ArrayView2<'_, T>> for Matrix<T> {
    fn from(array: ArrayView2<'_, T>) -> Self {
        Self::from_vec(array.nrows(), array.ncols(), array.iter().copied().collect())
    }
}

impl<T: Field> From<Matrix<T>> for Array2<T> {
    fn from(matrix: Matrix<T>) -> Self {
        Array2::from_shape_vec((matrix.rows, matrix.columns), matrix.values)
            .expect("the lengths agree")
    }
}

/// Evaluates `$body` with `$columns` as the constant `$width` if it is small, and else `$otherwise`.
/// A loop as short as a low rank is several times faster once it is unrolled.
macro_rules! with_width {
    ($columns:expr, |$width:ident| $body:expr, $otherwise:expr) => {
        with_width!(@ $columns, $width, $body, $otherwise, 1 2 3 4 5 6 7 8)
    };
    (@ $columns:expr, $width:ident, $body:expr, $otherwise:expr, $($widths:literal)*) => {
        match $columns {
            $($widths => {
                const $width: usize = $widths;
                $body
            })*
            _ => $otherwise,
        }
    };
}
pub(crate) use with_width;

impl<T: Field> Matrix<T> {
    /// Calls `visit` with the number and the entries of each row.
    #[inline(always)]
    fn each_row(&mut self, mut visit: impl FnMut(usize, &mut [T])) {
        let (values, columns) = (&mut self.values, self.columns);
        with_width!(
            columns,
            |WIDTH| values
                .as_chunks_mut::<WIDTH>()
                .0
                .iter_mut()
                .enumerate()
                .for_each(|(at, row)| visit(at, row)),
            values.chunks_exact_mut(columns).enumerate().for_each(|(at, row)| visit(at, row))
        );
    }

    /// A matrix of these values, row after row.
    pub fn from_vec(rows: usize, columns: usize, values: Vec<T>) -> Self {
        assert_eq!(values.len(), rows * columns);
        Self { rows, columns, values }
    }

    /// A matrix with `entry(row, column)` in each place, filled row after row.
    pub fn from_fn(rows: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> T) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        (0..rows).for_each(|row| values.extend((0..columns).map(|column| entry(row, column))));
        Self { rows, columns, values }
    }

    /// A matrix with `value` everywhere.
    pub fn filled(rows: usize, columns: usize, value: T) -> Self {
        Self { rows, columns, values: vec![value; rows * columns] }
    }

    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self::filled(rows, columns, T::ZERO)
    }

    /// The identity matrix.
    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, size, |row, column| if row == column { T::ONE } else { T::ZERO })
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// All entries, row after row.
    #[inline]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// All entries, mutably.
    #[inline]
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// All entries, owned.
    pub fn into_vec(self) -> Vec<T> {
        self.values
    }

    /// One row.
    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// One row, mutably.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.columns..][..self.columns]
    }

    /// The entries of one column.
    pub fn column(&self, column: usize) -> impl Iterator<Item = T> + Clone {
        self.values.iter().skip(column).step_by(self.columns).copied()
    }

    /// Some consecutive rows, for [`crate::Linalg::multiply`].
    pub fn row_range(&self, range: Range<usize>) -> Rows<'_, T> {
        let values = &self.values[range.start * self.columns..range.end * self.columns];
        Rows { rows: range.len(), columns: self.columns, pitch: self.columns, values }
    }

    /// All rows, for [`crate::Linalg::multiply`].
    pub fn all(&self) -> Rows<'_, T> {
        self.row_range(0..self.rows)
    }

    /// The matrix, if every entry is finite.
    pub fn finite(&self) -> Option<&Self> {
        self.values.iter().all(|value| value.finite()).then_some(self)
    }

    /// The matrix of `change(entry)`.
    pub fn map<U: Field>(&self, change: impl Fn(T) -> U) -> Matrix<U> {
        Matrix::from_vec(
            self.rows,
            self.columns,
            self.values.iter().map(|&value| change(value)).collect(),
        )
    }

    /// The transpose.
    pub fn transpose(&self) -> Self {
        Self::from_fn(self.columns, self.rows, |row, column| self[(column, row)])
    }

    /// The listed columns, in that order.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        Self::from_fn(self.rows, columns.len(), |row, at| self[(row, columns[at])])
    }

    /// The first `count` columns, or all if there are fewer.
    pub fn first_columns(&self, count: usize) -> Self {
        Self::from_fn(self.rows, count.min(self.columns), |row, column| self[(row, column)])
    }

    /// The columns of `self`, then those of `other`.
    pub fn beside(&self, other: &Self) -> Self {
        let split = self.columns;
        Self::from_fn(self.rows, split + other.columns, |row, column| {
            if column < split { self[(row, column)] } else { other[(row, column - split)] }
        })
    }

    /// `self += factor * other`.
    #[inline(always)]
    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        let pairs = T::parts_mut(&mut self.values).iter_mut().zip(T::parts(&other.values));
        pairs.for_each(|(ours, theirs)| *ours += factor * theirs);
    }

    /// Multiplies every entry by `factor`.
    #[inline(always)]
    pub fn scale(&mut self, factor: f64) {
        T::parts_mut(&mut self.values).iter_mut().for_each(|value| *value *= factor);
    }

    /// Multiplies each row by its factor.
    pub fn scale_rows(&mut self, factors: &[f64]) {
        self.each_row(|at, row| row.iter_mut().for_each(|value| *value = value.scale(factors[at])));
    }

    /// Multiplies each column by its factor.
    pub fn scale_columns(&mut self, factors: &[T]) {
        self.each_row(|_, row| {
            let factors = &factors[..row.len()];
            row.iter_mut().zip(factors).for_each(|(value, &factor)| *value *= factor);
        });
    }

    /// Multiplies entry by entry.
    pub fn hadamard(&mut self, other: &Self) {
        self.values.iter_mut().zip(&other.values).for_each(|(ours, &theirs)| *ours *= theirs);
    }

    /// Adds `amount` to the diagonal.
    pub fn shift(&mut self, amount: f64) {
        self.values
            .iter_mut()
            .step_by(self.columns + 1)
            .for_each(|value| *value += T::real(amount));
    }

    /// The real parts of the diagonal.
    pub fn diagonal(&self) -> impl Iterator<Item = f64> + Clone {
        self.values.iter().step_by(self.columns + 1).map(|value| value.re())
    }

    /// The real inner product `Re Σ conj(self) other`.
    #[inline(always)]
    pub fn dot(&self, other: &Self) -> f64 {
        let (ours, our_tail) = T::parts(&self.values).as_chunks::<8>();
        let (theirs, their_tail) = T::parts(&other.values).as_chunks::<8>();
        let mut sums = [0.0; 8];
        for (ours, theirs) in ours.iter().zip(theirs) {
            (0..8).for_each(|lane| sums[lane] += ours[lane] * theirs[lane]);
        }
        sums.iter().sum::<f64>() + our_tail.iter().zip(their_tail).map(|(a, b)| a * b).sum::<f64>()
    }

    /// The Euclidean norm of each column.
    pub fn column_norms(&self) -> Vec<f64> {
        #[inline(always)]
        fn norms<T: Field>(values: &[T], squares: &mut [f64]) -> Vec<f64> {
            for row in values.chunks_exact(squares.len()) {
                squares.iter_mut().zip(row).for_each(|(square, value)| *square += value.abs2());
            }
            squares.iter().map(|square| square.sqrt()).collect()
        }
        with_width!(
            self.columns,
            |WIDTH| norms(&self.values, &mut [0.0; WIDTH]),
            norms(&self.values, &mut vec![0.0; self.columns])
        )
    }

    /// Scales each column that is not zero to unit norm, and returns the old norms.
    pub fn normalize_columns(&mut self) -> Vec<f64> {
        let norms = self.column_norms();
        let inverse = |&norm: &f64| T::real(if norm > 0.0 { 1.0 / norm } else { 1.0 });
        self.scale_columns(&norms.iter().map(inverse).collect::<Vec<_>>());
        norms
    }

    /// `op(self) other_op(other)`.
    pub fn product(&self, op: Op, other: &Self, other_op: Op) -> Self {
        let rows = if op.transposes() { self.columns } else { self.rows };
        let mut out =
            Self::zeros(rows, if other_op.transposes() { other.rows } else { other.columns });
        T::multiply(&mut out, false, (self.all(), op), (other.all(), other_op));
        out
    }

    /// `self other`.
    pub fn times(&self, other: &Self) -> Self {
        self.product(Op::Plain, other, Op::Plain)
    }

    /// `selfᴴ other`.
    pub fn adjoint_times(&self, other: &Self) -> Self {
        self.product(Op::Adjoint, other, Op::Plain)
    }

    /// `selfᵀ conj(self)`. With `Γ` the entrywise product of these for the other modes, the normal
    /// equations of a factor `A` read `A Γ = MTTKRP`.
    pub fn gram(&self) -> Self {
        self.product(Op::Transpose, self, Op::Conjugate)
    }

    /// The inverse of a Hermitian positive semidefinite matrix, by sweeping its pivots in turn. A
    /// row that the earlier ones explain to rounding is left out, with zeros in its place, so the
    /// result is always finite and solves consistent equations.
    pub fn semidefinite_inverse(&self) -> Self {
        crate::compiled!(sweep_pivots as fn(&Matrix<T>) -> Matrix<T>)(self)
    }
}

fn sweep_pivots<T: Field>(matrix: &Matrix<T>) -> Matrix<T> {
    /// A pivot below this share of its diagonal entry is rounding error.
    const DEPENDENT: f64 = 1e-14;
    /// Rows are padded to whole vectors of this length.
    const LANES: usize = 4;
    /// From this size a blocked Cholesky factorisation is quicker.
    const BLOCKED: usize = 48;
    if matrix.rows >= BLOCKED
        && let Some(inverse) = T::definite_inverse(matrix, DEPENDENT)
    {
        return inverse;
    }
    let (size, width) = (matrix.rows, matrix.rows.next_multiple_of(LANES).max(LANES));
    let mut work = vec![T::ZERO; (size + 1) * width];
    let (out, pivot_row) = work.split_at_mut(size * width);
    for (at, row) in out.chunks_exact_mut(width).enumerate() {
        row[..size].copy_from_slice(matrix.row(at));
    }
    let mut column = vec![T::ZERO; size];
    crate::simd::vectorized(
        #[inline(always)]
        || {
            for k in 0..size {
                let pivot = out[k * width + k].re();
                let is_free = pivot > DEPENDENT * matrix[(k, k)].re() && pivot > 1e-290;
                for (factor, row) in column.iter_mut().zip(out.chunks_exact_mut(width)) {
                    *factor = std::mem::take(&mut row[k]);
                }
                if is_free {
                    out[k * width + k] = T::ONE;
                    let pairs = pivot_row.iter_mut().zip(&out[k * width..]);
                    pairs.for_each(|(to, from)| *to = from.scale(1.0 / pivot));
                } else {
                    pivot_row.fill(T::ZERO);
                }
                for (at, pivots) in pivot_row.as_chunks::<LANES>().0.iter().enumerate() {
                    for (row, &factor) in out.chunks_exact_mut(width).zip(&column) {
                        let values = &mut row.as_chunks_mut::<LANES>().0[at];
                        (0..LANES).for_each(|n| values[n] -= factor * pivots[n]);
                    }
                }
                out[k * width..][..width].copy_from_slice(pivot_row);
            }
        },
    );
    let mut values = Vec::with_capacity(size * size);
    out.chunks_exact(width).for_each(|row| values.extend_from_slice(&row[..size]));
    Matrix::from_vec(size, size, values)
}
