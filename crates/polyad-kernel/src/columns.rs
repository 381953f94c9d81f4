//! The factor of a task's columns, packed for the products with its tiles.

use crate::gemm::{DotProducts, Product};
use crate::khatri_rao::khatri_rao;
use crate::layout::{Side, Task};
use crate::lookahead::Lookahead;
use crate::simd::{Aligned, MAX_LANES};
use crate::{Field, Matrix};

/// The factor of a task's columns as a real matrix, a tile at a time. A complex component `v`
/// becomes the two rows `v` and `iv`, which serve both the model and the product with `conj(v)`.
pub(crate) struct ColumnFactor {
    /// Real components.
    depth: usize,
    /// For each tile, `depth` rows of the tile's width.
    by_component: Aligned,
    /// For each tile, the transpose with padded rows; empty where dot products are quicker.
    by_column: Aligned,
}

impl ColumnFactor {
    /// `entry(column, f)` is the factor, with columns counted from the task's first.
    pub fn new<T: Field>(
        task: &Task,
        rank: usize,
        for_rows: bool,
        entry: impl Fn(usize, usize) -> T,
    ) -> Self {
        let (depth, width) = (rank * T::PARTS, task.width);
        let mut by_component = Aligned::zeros(task.tiles_across() * depth * width);
        for (at, rows) in by_component.chunks_exact_mut(T::PARTS * width).enumerate() {
            let (columns, f) = (task.tile_columns(at / rank), at % rank);
            let (plain, turned) = bytemuck::cast_slice_mut::<_, T>(rows).split_at_mut(task.span);
            plain.iter_mut().zip(columns).for_each(|(value, column)| *value = entry(column, f));
            turned.iter_mut().zip(plain).for_each(|(turned, v)| *turned = T::new(-v.im(), v.re()));
        }
        // A dot product wastes no lane but ends in a sum across lanes, worth about six steps.
        let padded = depth.next_multiple_of(MAX_LANES);
        let broadcast = for_rows && padded * width <= depth * (width + 6 * MAX_LANES);
        let mut by_column =
            Aligned::zeros(if broadcast { task.tiles_across() * width * padded } else { 0 });
        for (to, from) in
            by_column.chunks_exact_mut(width * padded).zip(by_component.chunks_exact(depth * width))
        {
            for (f, from) in from.chunks_exact(width).enumerate() {
                to.chunks_exact_mut(padded).zip(from).for_each(|(to, &value)| to[f] = value);
            }
        }
        Self { depth, by_component, by_column }
    }

    /// The Khatri-Rao product of the columns' factors.
    pub fn khatri_rao<T: Field>(
        side: Side<'_>,
        factors: &[Matrix<T>],
        task: &Task,
        for_rows: bool,
    ) -> Self {
        let (rank, mut rows) = (factors[0].columns(), Vec::new());
        khatri_rao(side, factors, task.columns.clone(), &mut rows);
        Self::new(task, rank, for_rows, |column, f| rows[column * rank + f])
    }

    /// Real numbers between the rows that [`ColumnFactor::multiply`] writes.
    pub fn pitch(&self) -> usize {
        if self.by_column.is_empty() { self.depth } else { self.depth.next_multiple_of(MAX_LANES) }
    }

    /// Sets a tile to the model, given the Khatri-Rao rows of its band.
    pub fn expand(
        &self,
        rows: &[f64],
        tile: usize,
        width: usize,
        out: &mut [f64],
        ahead: &mut Lookahead,
    ) {
        let (depth, height) = (self.depth, out.len() / width);
        let b = &self.by_component[tile * depth * width..];
        Product {
            c: out,
            accumulate: false,
            a: rows,
            a_strides: (depth, 1),
            b,
            height,
            depth,
            width,
            ahead,
        }
        .run();
    }

    /// Adds a tile times the conjugate of this factor to `out`, which the band's first tile resets.
    pub fn multiply(
        &self,
        a: &[f64],
        tile: usize,
        width: usize,
        out: &mut [f64],
        ahead: &mut Lookahead,
    ) {
        let (pitch, height) = (self.pitch(), a.len() / width);
        if self.by_column.is_empty() {
            if tile == 0 {
                out.fill(0.0);
            }
            let b = &self.by_component[tile * pitch * width..];
            DotProducts { c: out, a, b, height, depth: width, width: pitch, ahead }.run();
        } else {
            let (b, accumulate) = (&self.by_column[tile * pitch * width..], tile > 0);
            Product {
                c: out,
                accumulate,
                a,
                a_strides: (width, 1),
                b,
                height,
                depth: width,
                width: pitch,
                ahead,
            }
            .run();
        }
    }
}
