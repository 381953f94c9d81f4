//! Products of a dense tensor in C order with a matrix along one mode, and the leading singular
//! vectors of an unfolding (Halko, Martinsson and Tropp, 2011).

use std::borrow::Cow;
use std::ops::Range;

use polyad_kernel::{Field, Matrix, Op, Rows, Threads, mix};

use crate::algebra::{sum_of_squares, unfold};
use crate::random::{self, Generator};

/// Columns of a subspace iteration beyond the wanted ones.
const SPARE: usize = 6;
/// A sketch of an unfolding has at least this many columns, and this many for each wanted vector.
const SKETCH: [usize; 2] = [512, 24];
/// It sums at most this many fibres in a column, which costs little beside reading them.
const MOST_SUMMED: usize = 12;
/// A product is cut into tasks of at least this many entries, and into at most this many.
const TASKS: [usize; 2] = [1 << 17, 16];

/// A dense tensor in C order.
#[derive(Clone)]
pub(crate) struct Cube<'a, T: Field> {
    pub shape: Vec<usize>,
    pub values: Cow<'a, [T]>,
    /// For its products, and those of tensors made from it.
    threads: Threads,
}

/// The `part`-th of so many even `parts` of `0..length`.
fn share(length: usize, part: usize, parts: usize) -> Range<usize> {
    length * part / parts..length * (part + 1) / parts
}

impl<'a, T: Field> Cube<'a, T> {
    pub fn new(shape: &[usize], values: impl Into<Cow<'a, [T]>>) -> Self {
        Self { shape: shape.to_vec(), values: values.into(), threads: Threads::ONE }
    }

    pub fn on(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    /// A tensor on the same threads.
    pub fn derived<'b>(&self, shape: &[usize], values: impl Into<Cow<'b, [T]>>) -> Cube<'b, T> {
        Cube::new(shape, values).on(self.threads)
    }

    /// The tensor is a stack of matrices whose rows are the slabs of `mode`. For each task, some of
    /// those matrices and some of their columns. The cut depends on the shape alone.
    fn tasks(&self, mode: usize) -> Vec<[Range<usize>; 2]> {
        let (blocks, inner) = (self.shape[..mode].iter().product::<usize>(), self.inner(mode));
        let wanted = (self.values.len() / TASKS[0]).clamp(1, TASKS[1]);
        let (down, across) = (blocks.min(wanted), (wanted / blocks).clamp(1, inner));
        Vec::from_fn(down * across, |task| {
            [share(blocks, task / across, down), share(inner, task % across, across)]
        })
    }

    /// Some of those matrices as one, with the fibres of `mode` as rows if it is the last.
    fn block(&self, mode: usize, blocks: Range<usize>) -> Rows<'_, T> {
        let (size, inner) = (self.shape[mode], self.inner(mode));
        let values = &self.values[blocks.start * size * inner..blocks.end * size * inner];
        Rows::new(values, if inner == 1 { size } else { inner })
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
        self.derived(&shape, values)
    }

    /// Each fibre of `mode` times `matrix`, which is read as [`Op::Plain`] or [`Op::Adjoint`].
    pub fn times(&self, mode: usize, matrix: &Matrix<T>, op: Op) -> Cube<'static, T> {
        let (inner, tasks, mut shape) = (self.inner(mode), self.tasks(mode), self.shape.clone());
        let count = if op == Op::Plain { matrix.rows() } else { matrix.columns() };
        shape[mode] = count;
        let pieces = self.threads.map(tasks.len(), |task| {
            let [blocks, columns] = tasks[task].clone();
            if inner == 1 {
                let mut out = Matrix::zeros(blocks.len(), count);
                let op = if op == Op::Plain { Op::Transpose } else { Op::Conjugate };
                T::multiply(
                    &mut out,
                    false,
                    (self.block(mode, blocks), Op::Plain),
                    (matrix.all(), op),
                );
                return vec![out];
            }
            let product = |block: usize| {
                let mut out = Matrix::zeros(count, columns.len());
                let own = self.block(mode, block..block + 1).column_range(columns.clone());
                T::multiply(&mut out, false, (matrix.all(), op), (own, Op::Plain));
                out
            };
            blocks.map(product).collect()
        });
        let pieces: Vec<Matrix<T>> = pieces.into_iter().flatten().collect();
        let across = tasks.iter().filter(|[blocks, _]| blocks.start == 0).count();
        let mut values = Vec::with_capacity(shape.iter().product());
        for beside in pieces.chunks(across) {
            match beside {
                [whole] => values.extend(whole.values()),
                _ => (0..count)
                    .for_each(|row| beside.iter().for_each(|piece| values.extend(piece.row(row)))),
            }
        }
        self.derived(&shape, values)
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
        let tasks = self.tasks(mode);
        let parts = self.threads.map(tasks.len(), |task| {
            let [blocks, columns] = tasks[task].clone();
            let mut out = Matrix::zeros(self.shape[mode], other.shape[mode]);
            if self.inner(mode) == 1 {
                let (ours, theirs) = (self.block(mode, blocks.clone()), other.block(mode, blocks));
                T::multiply(&mut out, false, (ours, Op::Transpose), (theirs, Op::Conjugate));
                return out;
            }
            for block in blocks {
                let ours = self.block(mode, block..block + 1).column_range(columns.clone());
                let theirs = other.block(mode, block..block + 1).column_range(columns.clone());
                T::multiply(&mut out, true, (ours, Op::Plain), (theirs, Op::Adjoint));
            }
            out
        });
        let add = |mut sum: Matrix<T>, part| {
            sum.add_scaled(1.0, &part);
            sum
        };
        parts.into_iter().reduce(add).expect("there is a task")
    }

    /// About `columns` sums of the fibres of `mode` under random signs (Clarkson and Woodruff, 2013).
    /// They have the same Gram matrix on average, and miss no fibre.
    fn sketch(&self, mode: usize, columns: usize) -> Cube<'_, T> {
        let (size, inner) = (self.shape[mode], self.inner(mode));
        if self.values.len() / size <= 2 * columns {
            return self.derived(&[self.values.len() / size / inner, size, inner], &*self.values);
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
        self.derived(&[blocks, size, run], sums)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::c64;

    #[test]
    fn products_in_several_tasks_agree_with_those_of_the_unfolding() {
        let (rng, shape) = (&mut random::generator(0, 0), [2, 67, 61, 83]);
        let values = Vec::from_fn(shape.iter().product(), |_| random::normal::<c64>(rng));
        let cube = Cube::new(&shape, values).on(Threads::ALL);
        let assert_near = |mut found: Matrix<c64>, wanted: Matrix<c64>| {
            found.add_scaled(-1.0, &wanted);
            assert!(found.dot(&found) < 1e-24 * wanted.dot(&wanted));
        };
        for (mode, matrix) in random::factors(rng, &shape, 3).iter().enumerate() {
            let (smaller, unfolded) = (cube.times(mode, matrix, Op::Adjoint), cube.unfolded(mode));
            assert!(cube.tasks(mode).len() > 1);
            assert_near(smaller.unfolded(mode), matrix.adjoint_times(&unfolded));
            let cross = unfolded.product(Op::Plain, &smaller.unfolded(mode), Op::Adjoint);
            assert_near(cube.cross(mode, &smaller), cross);
        }
    }
}
