//! Products of tiles with Khatri-Rao factors. The factor of the columns is formed once a task and
//! that of the rows a band at a time, so neither is ever the size of the tensor.

use std::ops::Range;

use crate::gemm::{DotProducts, Product};
use crate::layout::{Side, Task};
use crate::lookahead::Lookahead;
use crate::simd::{Aligned, MAX_LANES, vectorized};
use crate::{Field, Matrix};

/// Runs `$body` on each group of `$size` components from `$first` on. The sizes are constants, so
/// a group is one vector; a plain loop as short as a rank would spend its time in a scalar tail.
macro_rules! in_groups {
    ($rank:expr, |$first:ident, $size:ident| $body:block) => {{
        let mut $first = 0;
        in_groups!(@ $rank, $first, $size, $body, 8 4 2 1);
    }};
    (@ $rank:expr, $first:ident, $size:ident, $body:block, $($sizes:literal)*) => {$(
        while $rank - $first >= $sizes {
            const $size: usize = $sizes;
            $body
            $first += $size;
        }
    )*};
}

#[inline(always)]
fn group<T: Copy, const SIZE: usize>(values: &[T], first: usize) -> [T; SIZE] {
    values[first..first + SIZE].try_into().expect("the lengths agree")
}

/// `each(0)`, `each(1)`, …, always inlined, so that it is compiled for the caller's vectors.
#[inline(always)]
fn lanes<T: Field, const SIZE: usize>(each: impl Fn(usize) -> T) -> [T; SIZE] {
    let mut values = [T::ZERO; SIZE];
    for lane in 0..SIZE {
        values[lane] = each(lane);
    }
    values
}

/// Writes rows `range` of the Khatri-Rao product of the side's factors to `out`.
pub(crate) fn khatri_rao<T: Field>(
    side: Side<'_>,
    factors: &[Matrix<T>],
    range: Range<usize>,
    out: &mut Vec<T>,
) {
    let (rank, last) = (factors[0].columns(), side.modes.len() - 1);
    // The spare row at the end holds the product over the slow modes.
    out.resize((range.len() + 1) * rank, T::ZERO);
    let (out, shared) = out.split_at_mut(range.len() * rank);
    vectorized(
        #[inline(always)]
        || {
            side.runs(
                range,
                #[inline(always)]
                |index, run| {
                    shared.fill(T::ONE);
                    for (&mode, &index) in side.modes[..last].iter().zip(index) {
                        shared.iter_mut().zip(factors[mode].row(index)).for_each(|(s, &a)| *s *= a);
                    }
                    let fast = &factors[side.modes[last]].values()[index[last] * rank..];
                    let out = &mut out[run.start * rank..run.end * rank];
                    in_groups!(rank, |first, SIZE| {
                        let shared: [T; SIZE] = group(shared, first);
                        for at in (0..run.len()).map(|row| row * rank + first) {
                            let fast: [T; SIZE] = group(fast, at);
                            out[at..at + SIZE]
                                .copy_from_slice(&lanes::<T, SIZE>(|f| shared[f] * fast[f]));
                        }
                    });
                },
            )
        },
    );
}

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

/// One task's share of a contraction that keeps some modes of one side.
pub(crate) struct Window<T> {
    on_rows: bool,
    /// For each mode of the side, its step in the kept index; zero if it is summed over.
    steps: Vec<usize>,
    /// The kept index of the first row of `sums`. Kept modes count in the side's order.
    first: usize,
    sums: Matrix<T>,
}

impl<T: Field> Window<T> {
    fn new(sides: [Side<'_>; 2], task: &Task, kept: &Range<usize>, rank: usize) -> Self {
        let on_rows = sides[0].modes.contains(&kept.start);
        let (side, range) =
            if on_rows { (sides[0], &task.rows) } else { (sides[1], &task.columns) };
        let (mut steps, mut len) = (vec![0; side.modes.len()], 1);
        for (step, mode) in
            steps.iter_mut().zip(side.modes).rev().filter(|(_, mode)| kept.contains(mode))
        {
            *step = len;
            len *= side.chunk.whole[*mode];
        }
        let mut first = 0;
        if steps[0] > 0 {
            // The task touches only its own stretch of the slowest mode.
            let slab = side.len() / side.chunk.values.shape()[side.modes[0]];
            first = (side.chunk.origin[side.modes[0]] + range.start / slab) * steps[0];
            len = (range.end.div_ceil(slab) - range.start / slab) * steps[0];
        }
        Self { on_rows, steps, first, sums: Matrix::zeros(len, rank) }
    }

    /// Folds in the rows `range` of the side, which `products` holds `pitch` apart.
    fn fold(
        &mut self,
        side: Side<'_>,
        factors: &[Matrix<T>],
        range: Range<usize>,
        products: &[T],
        pitch: usize,
        shared: &mut [T],
    ) {
        let (rank, last) = (self.sums.columns(), side.modes.len() - 1);
        let (steps, first, sums) = (&self.steps, self.first, self.sums.values_mut());
        vectorized(
            #[inline(always)]
            || {
                side.runs(
                    range,
                    #[inline(always)]
                    |index, run| {
                        shared.fill(T::ONE);
                        for at in (0..last).filter(|&at| steps[at] == 0) {
                            let row = factors[side.modes[at]].row(index[at]);
                            shared.iter_mut().zip(row).for_each(|(s, a)| *s *= a.conj());
                        }
                        let target =
                            index.iter().zip(steps).map(|(i, step)| i * step).sum::<usize>()
                                - first;
                        let sums = &mut sums[target * rank..];
                        let products = &products[run.start * pitch..];
                        let fast = &factors[side.modes[last]].values()[index[last] * rank..];
                        in_groups!(rank, |first, SIZE| {
                            let shared: [T; SIZE] = group(shared, first);
                            let product =
                                |row: usize| group::<T, SIZE>(products, row * pitch + first);
                            let mut add = |at: usize, term: [T; SIZE]| {
                                let old: [T; SIZE] = group(sums, at);
                                sums[at..at + SIZE].copy_from_slice(&lanes::<T, SIZE>(|f| {
                                    old[f] + shared[f] * term[f]
                                }));
                            };
                            if steps[last] > 0 {
                                for row in 0..run.len() {
                                    add(row * rank + first, product(row));
                                }
                            } else {
                                let mut total = [T::ZERO; SIZE];
                                for row in 0..run.len() {
                                    let (product, fast) =
                                        (product(row), group::<T, SIZE>(fast, row * rank + first));
                                    total = lanes(|f| total[f] + product[f] * fast[f].conj());
                                }
                                add(first, total);
                            }
                        });
                    },
                )
            },
        );
    }

    /// Adds the windows of all tasks, and puts the kept modes in C order.
    pub fn assemble(
        windows: impl Iterator<Item = Self>,
        sides: [Side<'_>; 2],
        kept: &Range<usize>,
    ) -> Matrix<T> {
        let whole = &sides[0].chunk.whole;
        let len: usize = whole[kept.clone()].iter().product();
        let mut windows = windows.peekable();
        let head = windows.peek().expect("a pass has a task");
        let (side, rank) = (sides[usize::from(!head.on_rows)], head.sums.columns());
        let mut total = match windows.next_if(|window| window.sums.rows() == len) {
            Some(window) => window.sums,
            None => Matrix::zeros(len, rank),
        };
        for window in windows {
            let sums = total.values_mut()[window.first * rank..].iter_mut();
            sums.zip(window.sums.values()).for_each(|(sum, &value)| *sum += value);
        }
        let order =
            side.modes.iter().filter(|mode| kept.contains(mode)).map(|mode| mode - kept.start);
        if order.clone().is_sorted() {
            return total;
        }
        let order: Vec<usize> = order.chain([kept.len()]).collect();
        let shape: Vec<usize> = whole[kept.clone()].iter().copied().chain([rank]).collect();
        Matrix::from_vec(len, rank, in_c_order(total.values(), &order, &shape))
    }
}

/// `values` holds an array of `shape` with its modes stored in `order`, slowest first.
pub(crate) fn in_c_order<T: Copy>(values: &[T], order: &[usize], shape: &[usize]) -> Vec<T> {
    let stored: Vec<usize> = order.iter().map(|&mode| shape[mode]).collect();
    let mut axes = vec![0; order.len()];
    order.iter().enumerate().for_each(|(at, &mode)| axes[mode] = at);
    let view = ndarray::ArrayViewD::from_shape(stored, values).expect("the lengths agree");
    view.permuted_axes(axes).iter().copied().collect()
}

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
