//! The Khatri-Rao product of one side's factors, a few rows at a time: forming those rows, and
//! folding sums over them back into the factors' shapes.

use std::ops::Range;

use crate::layout::{Side, Task, in_c_order};
use crate::simd::vectorized;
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

/// One task's share of a contraction that keeps some modes of one side.
pub(crate) struct Window<T> {
    pub on_rows: bool,
    /// For each mode of the side, its step in the kept index; zero if it is summed over.
    steps: Vec<usize>,
    /// The kept index of the first row of `sums`. Kept modes count in the side's order.
    first: usize,
    sums: Matrix<T>,
}

impl<T: Field> Window<T> {
    pub fn new(sides: [Side<'_>; 2], task: &Task, kept: &Range<usize>, rank: usize) -> Self {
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
    pub fn fold(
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
