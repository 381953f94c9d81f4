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
                    scale_rows(shared, fast, &mut out[run.start * rank..run.end * rank]);
                },
            )
        },
    );
}

/// The Khatri-Rao product of two matrices. The rows of `fast` run fastest.
pub fn row_products<T: Field>(slow: &Matrix<T>, fast: &Matrix<T>) -> Matrix<T> {
    crate::compiled!(products_of as fn(&Matrix<T>, &Matrix<T>) -> Matrix<T>)(slow, fast)
}

fn products_of<T: Field>(slow: &Matrix<T>, fast: &Matrix<T>) -> Matrix<T> {
    let mut out = Matrix::zeros(slow.rows() * fast.rows(), slow.columns());
    vectorized(
        #[inline(always)]
        || {
            for (at, out) in
                out.values_mut().chunks_exact_mut(fast.values().len().max(1)).enumerate()
            {
                scale_rows(slow.row(at), fast.values(), out);
            }
        },
    );
    out
}

/// Fills `out` with the first rows of `fast`, each times `shared` entry by entry.
#[inline(always)]
fn scale_rows<T: Field>(shared: &[T], fast: &[T], out: &mut [T]) {
    let rank = shared.len();
    in_groups!(rank, |first, SIZE| {
        let shared: [T; SIZE] = group(shared, first);
        for (out, fast) in out.chunks_exact_mut(rank).zip(fast.chunks_exact(rank)) {
            let fast: [T; SIZE] = group(fast, first);
            out[first..first + SIZE].copy_from_slice(&lanes::<T, SIZE>(|f| shared[f] * fast[f]));
        }
    });
}

/// Contracts a node of a dimension tree down to its middle mode. Its rows are the indices of a slow,
/// the middle and a fast mode in C order, and `slow` and `fast` are those modes' factors, if it has them.
pub fn contract_node<T: Field>(
    node: &Matrix<T>,
    slow: Option<&Matrix<T>>,
    fast: Option<&Matrix<T>>,
) -> Matrix<T> {
    type Contract<T> = fn(&Matrix<T>, Option<&Matrix<T>>, Option<&Matrix<T>>) -> Matrix<T>;
    crate::compiled!(middle_of as Contract<T>)(node, slow, fast)
}

fn middle_of<T: Field>(
    node: &Matrix<T>,
    slow: Option<&Matrix<T>>,
    fast: Option<&Matrix<T>>,
) -> Matrix<T> {
    let (rank, [outer, inner]) = (node.columns(), [slow, fast].map(|m| m.map_or(1, Matrix::rows)));
    let mut out = Matrix::zeros(node.rows() / outer / inner, rank);
    vectorized(
        #[inline(always)]
        || {
            for (at, slab) in node.values().chunks_exact(node.values().len() / outer).enumerate() {
                in_groups!(rank, |first, SIZE| {
                    let shared: [T; SIZE] =
                        slow.map_or([T::ONE; SIZE], |slow| group(slow.row(at), first));
                    let rows = out.values_mut().chunks_exact_mut(rank);
                    for (out, block) in rows.zip(slab.chunks_exact(inner * rank)) {
                        let mut total: [T; SIZE] = group(block, first);
                        if let Some(fast) = fast {
                            total = [T::ZERO; SIZE];
                            for (terms, fast) in
                                block.chunks_exact(rank).zip(fast.values().chunks_exact(rank))
                            {
                                let [terms, fast] =
                                    [group::<T, SIZE>(terms, first), group(fast, first)];
                                total = lanes(|f| total[f] + terms[f] * fast[f].conj());
                            }
                        }
                        let old: [T; SIZE] = group(out, first);
                        out[first..first + SIZE].copy_from_slice(&lanes::<T, SIZE>(|f| {
                            old[f] + total[f] * shared[f].conj()
                        }));
                    }
                });
            }
        },
    );
    out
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
