//! Products of a dense tensor in C order with a matrix along one mode, and the leading singular
//! vectors of an unfolding (Halko, Martinsson and Tropp, 2011).

use std::borrow::Cow;

use polyad_kernel::{Field, Matrix, Op, Rows, mix};

use crate::algebra::{sum_of_squares, unfold};
use crate::random::{self, Generator};

/// Columns of a subspace iteration beyond the wanted ones.
const SPARE: usize = 6;
/// A sketch of an unfolding has at least this many columns, and this many for each wanted vector.
const SKETCH: [usize; 2] = [512, 24];
/// It sums at most this many fibres in a column, which costs little beside reading them.
const MOST_SUMMED: usize = 12;

/// A dense tensor in C order.
#[derive(Clone)]
pub(crate) struct Cube<'a, T: Field> {
    pub shape: Vec<usize>,
    pub values: Cow<'a, [T]>,
}

impl<'a, T: Field> Cube<'a, T> {
    pub fn new(shape: &[usize], values: impl Into<Cow<'a, [T]>>) -> Self {
        Self { shape: shape.to_vec(), values: values.into() }
    }

    pub fn energy(&self) -> f64 {
        sum_of_squares(&self.values)
    }

    fn inner(&self, mode: usize) -> usize {
        self.shape[mode + 1..].iter().product()
    }

    pub fn unfolded(&self, mode: usize) -> Matrix<T> {
        unfold(&self.values, &self.shape, mode)
    }

    /// The tensor of this shape, but for `mode`, that has the given unfolding.
    pub fn refolded(&self, mode: usize, unfolding: &Matrix<T>) -> Cube<'static, T> {
        let (inner, mut shape) = (self.inner(mode), self.shape.clone());
        shape[mode] = unfolding.rows();
        let mut values = Vec::with_capacity(unfolding.values().len());
        for first in (0..unfolding.columns()).step_by(inner) {
            (0..shape[mode]).for_each(|slab| values.extend(&unfolding.row(slab)[first..][..inner]));
        }
        Cube::new(&shape, values)
    }

    /// Each fibre of `mode` times `matrix`, which is read as [`Op::Plain`] or [`Op::Adjoint`].
    pub fn times(&self, mode: usize, matrix: &Matrix<T>, op: Op) -> Cube<'static, T> {
        let (size, inner, mut shape) = (self.shape[mode], self.inner(mode), self.shape.clone());
        shape[mode] = if op == Op::Plain { matrix.rows() } else { matrix.columns() };
        if inner == 1 {
            let mut out = Matrix::zeros(self.values.len() / size, shape[mode]);
            let op = if op == Op::Plain { Op::Transpose } else { Op::Conjugate };
            T::multiply(
                &mut out,
                false,
                (Rows::new(&self.values, size), Op::Plain),
                (matrix.all(), op),
            );
            return Cube::new(&shape, out.into_vec());
        }
        let mut blocks = self.values.chunks_exact(size * inner).map(|block| {
            let mut out = Matrix::zeros(shape[mode], inner);
            T::multiply(&mut out, false, (matrix.all(), op), (Rows::new(block, inner), Op::Plain));
            out.into_vec()
        });
        let mut values = blocks.next().unwrap_or_default();
        values.reserve_exact(values.len() * blocks.len());
        blocks.for_each(|block| values.extend(block));
        Cube::new(&shape, values)
    }

    /// The product with a matrix in each of `modes`, in that order.
    pub fn times_each(
        self,
        modes: impl IntoIterator<Item = usize>,
        matrices: &[Matrix<T>],
        op: Op,
    ) -> Self {
        modes.into_iter().fold(self, |cube, mode| cube.times(mode, &matrices[mode], op))
    }

    /// The unfolding along `mode` times the adjoint of that of `other`.
    pub fn cross(&self, mode: usize, other: &Cube<'_, T>) -> Matrix<T> {
        let (size, count, inner) = (self.shape[mode], other.shape[mode], self.inner(mode));
        let mut out = Matrix::zeros(size, count);
        if inner == 1 {
            let (ours, theirs) = (Rows::new(&self.values, size), Rows::new(&other.values, count));
            T::multiply(&mut out, false, (ours, Op::Transpose), (theirs, Op::Conjugate));
            return out;
        }
        let blocks = self.values.chunks_exact(size * inner);
        for (ours, theirs) in blocks.zip(other.values.chunks_exact(count * inner)) {
            let (ours, theirs) = (Rows::new(ours, inner), Rows::new(theirs, inner));
            T::multiply(&mut out, true, (ours, Op::Plain), (theirs, Op::Adjoint));
        }
        out
    }

    /// About `columns` sums of the fibres of `mode` under random signs (Clarkson and Woodruff, 2013).
    /// They have the same Gram matrix on average, and miss no fibre.
    fn sketch(&self, mode: usize, columns: usize) -> Cube<'_, T> {
        let (size, inner) = (self.shape[mode], self.inner(mode));
        if self.values.len() / size <= 2 * columns {
            return Cube::new(&[self.values.len() / size / inner, size, inner], &*self.values);
        }
        let (run, blocks) = (inner.min(columns), columns / inner.min(columns));
        let mut sums = vec![T::ZERO; blocks * size * run];
        let mut signs = vec![0.0; inner];
        for (at, block) in self.values.chunks_exact(size * inner).enumerate() {
            for (column, sign) in signs.iter_mut().enumerate() {
                *sign = if mix((at * inner + column) as u64) & 1 == 0 { 1.0 } else { -1.0 };
            }
            let sums = &mut sums[at % blocks * size * run..][..size * run];
            if inner == 1 {
                sums.iter_mut().zip(block).for_each(|(sum, value)| *sum += value.scale(signs[0]));
                continue;
            }
            for (sums, slab) in sums.chunks_exact_mut(run).zip(block.chunks_exact(inner)) {
                for (values, signs) in slab.chunks(run).zip(signs.chunks(run)) {
                    let terms = sums.iter_mut().zip(values).zip(signs);
                    terms.for_each(|((sum, value), &sign)| *sum += value.scale(sign));
                }
            }
        }
        Cube::new(&[blocks, size, run], sums)
    }

    /// Orthonormal columns near the `count` leading singular vectors of `mode`, after so many `rounds`.
    pub fn leading(
        &self,
        mode: usize,
        count: usize,
        rounds: usize,
        rng: &mut Generator,
    ) -> Matrix<T> {
        let size = self.shape[mode];
        let sketch = self.sketch(
            mode,
            SKETCH[0].max(SKETCH[1] * count).max(self.values.len() / size / MOST_SUMMED),
        );
        let mut basis = T::orthonormal(&random::factors(rng, &[size], size.min(count + SPARE))[0]);
        for _ in (0..rounds).filter(|_| count + SPARE < size) {
            basis = T::orthonormal(&sketch.cross(1, &sketch.times(1, &basis, Op::Adjoint)));
        }
        let small = sketch.times(1, &basis, Op::Adjoint);
        match T::hermitian_eigen(&small.cross(1, &small)) {
            Some((_, vectors)) => basis.times(&vectors.first_columns(count)),
            None => basis.first_columns(count),
        }
    }
}
