//! Projection of a stream of tiles on one basis a mode: the Tucker core, without any large
//! intermediate.

use std::ops::Range;

use crate::columns::ColumnFactor;
use crate::layout::{Side, Task, in_c_order};
use crate::lookahead::Lookahead;
use crate::simd::Aligned;
use crate::{Field, Matrix, Op};

/// Rows that wait at one level before they are multiplied by its basis.
const BATCH: usize = 64;

/// One row mode. Its rows are slabs that all faster modes have projected already.
struct Level<T> {
    waiting: Matrix<T>,
    count: usize,
    /// The index in this mode of the first waiting row.
    first: usize,
    /// The projection of the rows so far, for the current index of the slower modes.
    sums: Matrix<T>,
}

impl<T: Field> Level<T> {
    fn push(&mut self, basis: &Matrix<T>, index: usize, row: &[T]) {
        if self.count == 0 {
            self.first = index;
        }
        self.waiting.row_mut(self.count).copy_from_slice(row);
        self.count += 1;
        if self.count == self.waiting.rows() {
            self.flush(basis);
        }
    }

    fn flush(&mut self, basis: &Matrix<T>) {
        if self.count > 0 {
            let basis = basis.row_range(self.first..self.first + self.count);
            T::multiply(
                &mut self.sums,
                true,
                (basis, Op::Adjoint),
                (self.waiting.row_range(0..self.count), Op::Plain),
            );
            self.count = 0;
        }
    }
}

/// One task's work on a [`crate::Reduction::Project`].
pub(crate) struct Projection<'a, T> {
    bases: &'a [Matrix<T>],
    columns: ColumnFactor,
    by_row: Aligned,
    levels: Vec<Level<T>>,
    /// The index of the last row seen.
    index: Vec<usize>,
}

impl<'a, T: Field> Projection<'a, T> {
    pub fn new([rows, columns]: [Side<'_>; 2], task: &Task, bases: &'a [Matrix<T>]) -> Self {
        let mut length: usize = columns.modes.iter().map(|&mode| bases[mode].columns()).product();
        let mut kronecker = Vec::with_capacity(task.columns.len() * length);
        let (&fast, slow) = columns.modes.split_last().expect("a side has a mode");
        columns.runs(task.columns.clone(), |index, run| {
            let shared = slow.iter().zip(index).fold(vec![T::ONE], |product, (&mode, &index)| {
                product
                    .iter()
                    .flat_map(|&p| bases[mode].row(index).iter().map(move |&b| p * b))
                    .collect()
            });
            for row in (0..run.len()).map(|n| bases[fast].row(index[slow.len()] + n)) {
                shared.iter().for_each(|&p| kronecker.extend(row.iter().map(|&b| p * b)));
            }
        });
        let columns =
            ColumnFactor::new(task, length, true, |column, f| kronecker[column * length + f]);
        let mut levels = Vec::new();
        for &mode in rows.modes.iter().rev() {
            let size = bases[mode].columns();
            let waiting = Matrix::zeros(bases[mode].rows().min(BATCH), length);
            levels.push(Level { waiting, count: 0, first: 0, sums: Matrix::zeros(size, length) });
            length *= size;
        }
        levels.reverse();
        Self {
            bases,
            by_row: Aligned::zeros(task.height * columns.pitch()),
            columns,
            levels,
            index: Vec::new(),
        }
    }

    /// Multiply-adds for each real number of a tile.
    pub fn work(&self) -> usize {
        self.columns.pitch()
    }

    pub fn add_tile(&mut self, values: &[f64], tile: usize, width: usize, ahead: &mut Lookahead) {
        self.columns.multiply(values, tile, width, &mut self.by_row, ahead);
    }

    pub fn end_band(&mut self, side: Side<'_>, rows: Range<usize>) {
        let (last, pitch) = (side.modes.len() - 1, self.columns.pitch() / T::PARTS);
        side.runs(rows, |index, run| {
            if let Some(changed) =
                self.index.iter().zip(&index[..last]).position(|(old, new)| old != new)
            {
                self.close(side, changed);
            }
            self.index.clear();
            self.index.extend(index);
            let level = &mut self.levels[last];
            let (products, length): (&[T], _) =
                (bytemuck::cast_slice(&self.by_row), level.sums.columns());
            for (n, row) in run.enumerate() {
                level.push(
                    &self.bases[side.modes[last]],
                    index[last] + n,
                    &products[row * pitch..][..length],
                );
            }
        });
    }

    /// Hands the sums of every level faster than `level` up to it.
    fn close(&mut self, side: Side<'_>, level: usize) {
        for at in (level..self.levels.len() - 1).rev() {
            let [slower, faster] = &mut self.levels[at..at + 2] else { unreachable!() };
            faster.flush(&self.bases[side.modes[at + 1]]);
            slower.push(&self.bases[side.modes[at]], self.index[at], faster.sums.values());
            faster.sums.values_mut().fill(T::ZERO);
        }
    }

    /// The task's share of the core, with its modes in the order of the layout.
    pub fn finish(mut self, side: Side<'_>) -> Matrix<T> {
        self.close(side, 0);
        self.levels[0].flush(&self.bases[side.modes[0]]);
        self.levels.swap_remove(0).sums
    }

    /// Adds the shares of all tasks, and puts the modes in C order.
    pub fn assemble(
        shares: impl Iterator<Item = Matrix<T>>,
        sides: [Side<'_>; 2],
        bases: &[Matrix<T>],
    ) -> Matrix<T> {
        let add = |mut total: Matrix<T>, share| {
            total.add_scaled(1.0, &share);
            total
        };
        let mut values = shares.reduce(add).expect("a pass has a task").into_vec();
        let order = [sides[0].modes, sides[1].modes].concat();
        if !order.is_sorted() {
            values =
                in_c_order(&values, &order, &bases.iter().map(Matrix::columns).collect::<Vec<_>>());
        }
        Matrix::from_vec(1, values.len(), values)
    }
}
