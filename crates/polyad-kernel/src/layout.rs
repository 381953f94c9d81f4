//! A chunk seen as a matrix: the slow modes in memory index its rows, the fast ones its columns.

use std::ops::Range;

use crate::simd::MAX_LANES;
use crate::{Block, Chunk, Field, Pass, Reduction};

/// Real numbers in a tile's row at most, and in a whole tile. Long rows, which memory serves in
/// one stream, gain more than a tile that fits the first-level cache.
const TILE_WIDTH: usize = 512;
const TILE_AREA: usize = 6144;
/// The work of forming and folding one row or column, in entries of the matrix.
const ROW_COST: usize = 24;
const COLUMN_COST: usize = 48;
/// The work of an entry that does not lie beside the last in memory.
const GATHER_COST: usize = 3;
/// Multiply-adds that are worth handing to another thread, and the most pieces of a pass. The
/// pieces depend on the shape alone, so the order of sums is the same at any thread count.
const TASK_WORK: usize = 1 << 20;
const MOST_TASKS: usize = 64;

/// The modes that index the rows, or the columns, slowest first.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub modes: &'a [usize],
    pub chunk: &'a Chunk<'a>,
}

impl Side<'_> {
    pub fn len(&self) -> usize {
        self.modes.iter().map(|&mode| self.chunk.values.shape()[mode]).product()
    }

    pub fn fastest(&self) -> usize {
        self.modes[self.modes.len() - 1]
    }

    /// Splits `range` into runs along the fastest mode. `visit` gets the index in the whole tensor
    /// of a run's first entry, by position in `modes`, and the run's place within `range`.
    #[inline(always)]
    pub fn runs(&self, range: Range<usize>, mut visit: impl FnMut(&[usize], Range<usize>)) {
        let (shape, origin) = (self.chunk.values.shape(), &self.chunk.origin);
        let mut index = [0; crate::MAX_MODES];
        let index = &mut index[..self.modes.len()];
        let mut flat = range.start;
        for (index, &mode) in index.iter_mut().zip(self.modes).rev() {
            *index = origin[mode] + flat % shape[mode];
            flat /= shape[mode];
        }
        let last = self.modes.len() - 1;
        let end = origin[self.modes[last]] + shape[self.modes[last]];
        let mut done = 0;
        while done < range.len() {
            let count = (end - index[last]).min(range.len() - done);
            visit(index, done..done + count);
            done += count;
            index[last] = end - 1;
            for (index, &mode) in index.iter_mut().zip(self.modes).rev() {
                *index += 1;
                if *index < origin[mode] + shape[mode] {
                    break;
                }
                *index = origin[mode];
            }
        }
    }

    fn position_step(&self, mode: usize) -> u64 {
        self.chunk.whole[mode + 1..].iter().map(|&size| size as u64).product()
    }

    /// An entry's share of its C-order position in the whole tensor.
    pub fn position(&self, mut flat: usize) -> u64 {
        let (shape, origin) = (self.chunk.values.shape(), &self.chunk.origin);
        self.modes.iter().rev().fold(0, |position, &mode| {
            let index = origin[mode] + flat % shape[mode];
            flat /= shape[mode];
            position + index as u64 * self.position_step(mode)
        })
    }

    /// [`Side::position`] of each entry in `range`.
    pub fn positions(&self, range: Range<usize>) -> Vec<u64> {
        let step = self.position_step(self.fastest());
        let mut positions = Vec::with_capacity(range.len());
        self.runs(range.clone(), |_, run| {
            let first = self.position(range.start + run.start);
            positions.extend((0..run.len() as u64).map(|n| first + n * step));
        });
        positions
    }

    /// Each entry's product of slab weights.
    pub fn slab_weights(&self, range: Range<usize>, weights: &[Vec<f64>]) -> Vec<f64> {
        let of = |at: usize, slab: usize| weights[self.modes[at]].get(slab).copied().unwrap_or(1.0);
        let (last, mut products) = (self.modes.len() - 1, Vec::with_capacity(range.len()));
        self.runs(range, |index, run| {
            let shared: f64 = (0..last).map(|at| of(at, index[at])).product();
            products.extend((0..run.len()).map(|n| shared * of(last, index[last] + n)));
        });
        products
    }
}

/// An order of the modes, and where the rows end.
pub(crate) struct Layout {
    order: Vec<usize>,
    split: usize,
}

impl Layout {
    /// The cheapest view in memory order that serves `pass`, or else in the modes' own order.
    pub fn choose<T: Field>(chunk: &Chunk<'_>, pass: &Pass<'_, T>) -> Self {
        let mut order = chunk.values.memory_order();
        let split = best_split(&order, &chunk.values, pass).unwrap_or_else(|| {
            order.sort_unstable();
            best_split(&order, &chunk.values, pass).expect("a pass keeps fewer modes than it has")
        });
        Self { order, split }
    }

    pub fn sides<'a>(&'a self, chunk: &'a Chunk<'a>) -> [Side<'a>; 2] {
        let (rows, columns) = self.order.split_at(self.split);
        [Side { modes: rows, chunk }, Side { modes: columns, chunk }]
    }
}

fn best_split<T: Field>(order: &[usize], block: &Block<'_>, pass: &Pass<'_, T>) -> Option<usize> {
    let shape = block.shape();
    let cost = |split: usize| {
        let size = |modes: &[usize]| modes.iter().map(|&mode| shape[mode]).product::<usize>();
        let (rows, columns) = (size(&order[..split]), size(&order[split..]));
        let padded = rows * (columns * T::PARTS).next_multiple_of(MAX_LANES) / T::PARTS;
        let padded = if block.is_packed(&order[split..]) { padded } else { GATHER_COST * padded };
        let mut cost = (padded + ROW_COST * rows + COLUMN_COST * columns) as f64;
        for reduction in pass.values.iter().chain(&pass.weights) {
            match reduction {
                Reduction::Contract { keep, .. } => {
                    let in_rows = |mode: usize| order[..split].contains(&mode);
                    let one_side = |kept: &Range<usize>| {
                        kept.clone().all(|mode| in_rows(mode) == in_rows(kept.start))
                    };
                    keep.iter().all(one_side).then_some(())?;
                }
                // The columns are projected on the Kronecker product of their bases.
                Reduction::Project { bases } => {
                    cost *=
                        order[split..].iter().map(|&m| bases[m].columns() as f64).product::<f64>();
                }
            }
        }
        Some((cost, split))
    };
    (1..order.len()).filter_map(cost).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, split)| split)
}

/// The rectangle of the matrix that one thread walks, and the size of its tiles.
#[derive(Clone)]
pub(crate) struct Task {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Entries in a tile's row, real numbers in it with padding, and rows in a tile.
    pub span: usize,
    pub width: usize,
    pub height: usize,
}

impl Task {
    /// Cuts a matrix into tasks. An entry has `parts` real numbers and costs `work` multiply-adds,
    /// and each task leaves `output` numbers of its own to be added up.
    pub fn plan(
        rows: usize,
        columns: usize,
        parts: usize,
        work: usize,
        output: usize,
    ) -> Vec<Self> {
        // Each task forms and folds its own copy of the side that is not cut.
        let by_rows = rows * COLUMN_COST >= columns * ROW_COST / 4;
        let length = if by_rows { rows } else { columns };
        let worthwhile = (rows * columns).saturating_mul(work) / TASK_WORK;
        let efficient = (length / (24 * COLUMN_COST)).min(rows * columns / (16 * output).max(1));
        let count = worthwhile.min(efficient.max(2)).clamp(1, MOST_TASKS).min(length);
        let count = 1 << count.ilog2();
        let cut = |task: usize| {
            let piece = length * task / count..length * (task + 1) / count;
            let (rows, columns) = if by_rows { (piece, 0..columns) } else { (0..rows, piece) };
            let reals = columns.len() * parts;
            let width = reals.div_ceil(reals.div_ceil(TILE_WIDTH)).next_multiple_of(MAX_LANES);
            let height = (TILE_AREA / width / 12 * 12).clamp(12, 96).min(rows.len());
            Self { rows, columns, span: width / parts, width, height }
        };
        (0..count).map(cut).collect()
    }

    pub fn tiles_across(&self) -> usize {
        self.columns.len().div_ceil(self.span)
    }

    /// The columns of a tile, counted from the task's first.
    pub fn tile_columns(&self, tile: usize) -> Range<usize> {
        tile * self.span..((tile + 1) * self.span).min(self.columns.len())
    }
}

/// `values` holds an array of `shape` with its modes stored in `order`, slowest first.
pub(crate) fn in_c_order<T: Copy>(values: &[T], order: &[usize], shape: &[usize]) -> Vec<T> {
    let stored: Vec<usize> = order.iter().map(|&mode| shape[mode]).collect();
    let mut axes = vec![0; order.len()];
    order.iter().enumerate().for_each(|(at, &mode)| axes[mode] = at);
    let view = ndarray::ArrayViewD::from_shape(stored, values).expect("the lengths agree");
    let mut sorted = Vec::with_capacity(values.len());
    // A whole lane at a time, since an index of any length is slow to advance.
    for lane in view.permuted_axes(axes).rows() {
        match lane.as_slice() {
            Some(lane) => sorted.extend_from_slice(lane),
            None => sorted.extend(lane.iter().copied()),
        }
    }
    sorted
}
