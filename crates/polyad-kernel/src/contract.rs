//! Products of tiles with Khatri-Rao factors. The factor of the columns is formed once a task and
//! that of the rows a band at a time, so neither is ever the size of the tensor.

use std::ops::Range;

use crate::columns::ColumnFactor;
use crate::gemm::Product;
use crate::khatri_rao::{Window, khatri_rao};
use crate::layout::{Side, Task};
use crate::lookahead::Lookahead;
use crate::simd::Aligned;
use crate::{Field, Matrix};

/// The Khatri-Rao factors of a task: that of all its columns, and that of the current band.
pub(crate) struct Operands<'a, T> {
    pub factors: &'a [Matrix<T>],
    /// Formed only if it is needed, as is `rows`.
    pub columns: Option<ColumnFactor>,
    pub rows: Option<Vec<T>>,
}

impl<T: Field> Operands<'_, T> {
    pub fn select_rows(&mut self, side: Side<'_>, range: Range<usize>) {
        if let Some(rows) = &mut self.rows {
            khatri_rao(side, self.factors, range, rows);
        }
    }

    pub fn expand(&self, tile: usize, width: usize, out: &mut [f64], ahead: &mut Lookahead) {
        if let (Some(columns), Some(rows)) = (&self.columns, &self.rows) {
            columns.expand(T::parts(rows), tile, width, out, ahead);
        }
    }
}

/// One task's work on a [`crate::Reduction::Contract`].
pub(crate) struct Contraction<'a, T> {
    pub operands: Operands<'a, T>,
    windows: Vec<Window<T>>,
    /// The band times the columns' factor; empty if no row mode is kept.
    by_row: Aligned,
    /// The rows' factor times each tile, summed over bands; empty if no column mode is kept.
    by_column: Aligned,
    scratch: Vec<T>,
}

impl<'a, T: Field> Contraction<'a, T> {
    /// With `expands`, the operands can also form the model of `factors`.
    pub fn new(
        sides: [Side<'_>; 2],
        task: &Task,
        factors: &'a [Matrix<T>],
        keep: &[Range<usize>],
        expands: bool,
    ) -> Self {
        let rank = factors[0].columns();
        let windows: Vec<_> =
            keep.iter().map(|kept| Window::new(sides, task, kept, rank)).collect();
        let for_rows = windows.iter().any(|window| window.on_rows);
        let for_columns = windows.iter().any(|window| !window.on_rows);
        let columns = (for_rows || expands)
            .then(|| ColumnFactor::khatri_rao(sides[1], factors, task, for_rows));
        let pitch = columns.as_ref().filter(|_| for_rows).map_or(0, ColumnFactor::pitch);
        Self {
            operands: Operands { factors, columns, rows: (for_columns || expands).then(Vec::new) },
            windows,
            by_row: Aligned::zeros(task.height * pitch),
            by_column: Aligned::zeros(if for_columns {
                task.tiles_across() * task.width * rank * T::PARTS
            } else {
                0
            }),
            scratch: vec![T::ZERO; rank],
        }
    }

    /// Multiply-adds for each real number of a tile.
    pub fn work(&self) -> usize {
        let products =
            usize::from(!self.by_row.is_empty()) + usize::from(!self.by_column.is_empty());
        products * self.operands.factors[0].columns() * T::PARTS
    }

    pub fn add_tile(&mut self, values: &[f64], tile: usize, width: usize, ahead: &mut Lookahead) {
        if let (Some(columns), false) = (&self.operands.columns, self.by_row.is_empty()) {
            columns.multiply(values, tile, width, &mut self.by_row, ahead);
        }
        if let (Some(rows), false) = (&self.operands.rows, self.by_column.is_empty()) {
            let height = self.operands.factors[0].columns() * T::PARTS;
            let (c, depth) = (&mut self.by_column[tile * height * width..], values.len() / width);
            let a = T::parts(rows);
            Product {
                c,
                accumulate: true,
                a,
                a_strides: (1, height),
                b: values,
                height,
                depth,
                width,
                ahead,
            }
            .run();
        }
    }

    pub fn end_band(&mut self, side: Side<'_>, rows: Range<usize>) {
        let Some(columns) = &self.operands.columns else { return };
        let (products, pitch) = (bytemuck::cast_slice(&self.by_row), columns.pitch() / T::PARTS);
        for window in self.windows.iter_mut().filter(|window| window.on_rows) {
            window.fold(
                side,
                self.operands.factors,
                rows.clone(),
                products,
                pitch,
                &mut self.scratch,
            );
        }
    }

    pub fn finish(mut self, side: Side<'_>, task: &Task) -> Vec<Window<T>> {
        let rank = self.operands.factors[0].columns();
        let mut products =
            vec![T::ZERO; if self.by_column.is_empty() { 0 } else { task.span * rank }];
        for (tile, sums) in self.by_column.chunks_exact(rank * T::PARTS * task.width).enumerate() {
            for (f, sums) in
                bytemuck::cast_slice::<_, T>(sums).chunks_exact(T::PARTS * task.span).enumerate()
            {
                // The sums with the real and with the imaginary part of u give the sum with conj(u).
                let (real, imaginary) = sums.split_at(task.span);
                products.chunks_exact_mut(rank).zip(real).for_each(|(row, &sum)| row[f] = sum);
                for (row, sum) in products.chunks_exact_mut(rank).zip(imaginary) {
                    row[f] += T::new(sum.im(), -sum.re());
                }
            }
            let columns = task.tile_columns(tile);
            let columns = task.columns.start + columns.start..task.columns.start + columns.end;
            for window in self.windows.iter_mut().filter(|window| !window.on_rows) {
                window.fold(
                    side,
                    self.operands.factors,
                    columns.clone(),
                    &products,
                    rank,
                    &mut self.scratch,
                );
            }
        }
        self.windows
    }
}
