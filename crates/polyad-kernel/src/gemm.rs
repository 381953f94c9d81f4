//! Two register-tiled products for tiles that sit in cache. Both ask memory for the next tile as
//! they go, so that reading the data overlaps the arithmetic.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::lookahead::Lookahead;
use crate::simd::{Lanes, MAX_LANES, Simd, WithSimd, dispatch};

/// `C = A B` or `C += A B`. `B` and `C` are row-major with rows of `width`, a multiple of
/// [`MAX_LANES`]; `A` is `height` × `depth` with the given strides.
pub(crate) struct Product<'a> {
    pub c: &'a mut [f64],
    pub accumulate: bool,
    pub a: &'a [f64],
    pub a_strides: (usize, usize),
    pub b: &'a [f64],
    pub height: usize,
    pub depth: usize,
    pub width: usize,
    pub ahead: &'a mut Lookahead,
}

/// `C += A Bᵀ`. `A` and `B` are row-major with rows of `depth`, a multiple of [`MAX_LANES`]; `C`
/// is `height` × `width`, row-major.
pub(crate) struct DotProducts<'a> {
    pub c: &'a mut [f64],
    pub a: &'a [f64],
    pub b: &'a [f64],
    pub height: usize,
    pub depth: usize,
    pub width: usize,
    pub ahead: &'a mut Lookahead,
}

/// The size of the next of the most even pieces, each at most `limit`, that make up `left`.
#[inline(always)]
fn piece(left: usize, limit: usize) -> usize {
    if left >= 2 * limit {
        limit
    } else if left > limit {
        left.div_ceil(2)
    } else {
        left
    }
}

/// Calls `$this.block::<S, ROWS, COLUMNS>` with the two run-time sizes as constants.
macro_rules! sized_block {
    ($this:ident, $simd:ident, $at:expr, $rows:expr, $columns:expr, [$($r:literal)*], $c:tt) => {
        match $rows {
            $($r => sized_block!(@ $this, $simd, $at, $r, $columns, $c),)*
            _ => unreachable!(),
        }
    };
    (@ $this:ident, $simd:ident, $at:expr, $r:literal, $columns:expr, [$($c:literal)*]) => {
        match $columns {
            $($c => $this.block::<S, $r, $c>($simd, $at),)*
            _ => unreachable!(),
        }
    };
}

/// # Safety
/// `at` must point to a whole vector of readable values.
#[inline(always)]
unsafe fn load<S: Simd>(simd: S, at: *const f64) -> Lanes<S> {
    // SAFETY: the caller's promise.
    Lanes(simd, unsafe { at.cast::<S::f64s>().read_unaligned() })
}

impl Product<'_> {
    pub fn run(self) {
        let (rows, columns) = self.a_strides;
        assert!(self.width.is_multiple_of(MAX_LANES) && self.height > 0 && self.depth > 0);
        assert!(self.a.len() > (self.height - 1) * rows + (self.depth - 1) * columns);
        assert!(
            self.b.len() >= self.depth * self.width && self.c.len() >= self.height * self.width
        );
        dispatch(self);
    }

    /// The rows of C from `row` on, in `columns`, a block of registers at a time.
    #[inline(always)]
    fn block<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        (row, columns): (usize, Range<usize>),
    ) {
        let (width, lanes) = (self.width, S::F64_LANES);
        let (row_stride, depth_stride) = self.a_strides;
        for column in columns.step_by(VECTORS * lanes) {
            let mut sums = [[Lanes::splat(simd, 0.0); VECTORS]; ROWS];
            // SAFETY: `run` checked the three lengths, and `with_simd` keeps the block inside C.
            unsafe {
                let a = self.a.as_ptr().add(row * row_stride);
                let b = self.b.as_ptr().add(column);
                let c = self.c.as_mut_ptr().add(row * width + column);
                self.ahead.along(
                    self.depth,
                    ROWS * VECTORS * lanes,
                    #[inline(always)]
                    |k| {
                        let mut right = [sums[0][0]; VECTORS];
                        for v in 0..VECTORS {
                            right[v] = load(simd, b.add(k * width + v * lanes));
                        }
                        for r in 0..ROWS {
                            let left =
                                Lanes::splat(simd, *a.add(r * row_stride + k * depth_stride));
                            for v in 0..VECTORS {
                                sums[r][v] = left.mul_add(right[v], sums[r][v]);
                            }
                        }
                    },
                );
                if self.accumulate {
                    for r in 0..ROWS {
                        for v in 0..VECTORS {
                            sums[r][v] = sums[r][v] + load(simd, c.add(r * width + v * lanes));
                        }
                    }
                }
                for r in 0..ROWS {
                    for v in 0..VECTORS {
                        let to = c.add(r * width + v * lanes);
                        to.cast::<S::f64s>().write_unaligned(sums[r][v].1);
                    }
                }
            }
        }
    }
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let mut row = 0;
        while row < self.height {
            let rows = piece(self.height - row, 6);
            // The sums, a row of B and an entry of A must all fit in registers.
            let most_vectors = ((S::REGISTER_COUNT - 1) / (rows + 1)).clamp(2, 4);
            let mut column = 0;
            while column < self.width {
                let left = (self.width - column) / S::F64_LANES;
                let vectors = piece(left, most_vectors);
                let blocks = (left.saturating_sub(most_vectors) / vectors).max(1);
                let end = column + blocks * vectors * S::F64_LANES;
                sized_block!(self, simd, (row, column..end), rows, vectors, [1 2 3 4 5 6], [1 2 3 4]);
                column = end;
            }
            row += rows;
        }
    }
}

impl DotProducts<'_> {
    pub fn run(self) {
        assert!(self.depth.is_multiple_of(MAX_LANES) && self.c.len() >= self.height * self.width);
        assert!(
            self.a.len() >= self.height * self.depth && self.b.len() >= self.width * self.depth
        );
        dispatch(self);
    }

    #[inline(always)]
    fn block<S: Simd, const ROWS: usize, const COLUMNS: usize>(&mut self, simd: S, at: [usize; 2]) {
        let depth = self.depth;
        let mut sums = [[Lanes::splat(simd, 0.0); COLUMNS]; ROWS];
        // SAFETY: `run` checked the three lengths, and `with_simd` keeps the block inside C.
        unsafe {
            let a = self.a.as_ptr().add(at[0] * depth);
            let b = self.b.as_ptr().add(at[1] * depth);
            let c = self.c.as_mut_ptr().add(at[0] * self.width + at[1]);
            self.ahead.along(
                depth / S::F64_LANES,
                ROWS * COLUMNS * S::F64_LANES,
                #[inline(always)]
                |vector| {
                    let k = vector * S::F64_LANES;
                    let mut left = [sums[0][0]; ROWS];
                    for r in 0..ROWS {
                        left[r] = load(simd, a.add(r * depth + k));
                    }
                    for column in 0..COLUMNS {
                        let right = load(simd, b.add(column * depth + k));
                        for r in 0..ROWS {
                            sums[r][column] = left[r].mul_add(right, sums[r][column]);
                        }
                    }
                },
            );
            for r in 0..ROWS {
                for column in 0..COLUMNS {
                    *c.add(r * self.width + column) += sums[r][column].sum();
                }
            }
        }
    }
}

impl WithSimd for DotProducts<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (most_rows, most_columns) = if S::REGISTER_COUNT >= 32 { (4, 6) } else { (3, 4) };
        let mut row = 0;
        while row < self.height {
            let rows = piece(self.height - row, most_rows);
            let mut column = 0;
            while column < self.width {
                let columns = piece(self.width - column, most_columns);
                sized_block!(self, simd, [row, column], rows, columns, [1 2 3 4], [1 2 3 4 5 6]);
                column += columns;
            }
            row += rows;
        }
    }
}
