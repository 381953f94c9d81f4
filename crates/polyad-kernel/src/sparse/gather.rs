//! The loops that fetch, for each entry, the product `π` of its rows in the other modes' factors.
//! They are unrolled for the number of modes, and take the components a few vectors at a time.
#![allow(unsafe_code)]

use std::ops::Range;

use super::{Loadings, Order, pitch};
use crate::lookahead::prefetch;
use crate::simd::{Lanes, Simd, WithSimd, dispatch};

/// The vectors of a panel of components, which stay in registers along a slab.
const PANEL: usize = 4;
/// Factors of more bytes than this outgrow the caches, and their rows are requested early.
const CACHED: usize = 4 << 20;
/// How many entries early.
const EARLY: usize = 16;

/// What to do with the products. Slices by entry or by row begin with those of the window.
pub(super) enum Job<'a> {
    /// Adds `Σ weight π` to the start of each row of `sums`, which are `width` apart.
    Contract { weights: &'a [f64], sums: &'a mut [f64], width: usize },
    /// Adds `⟨own row, π⟩` to each entry's mean.
    Evaluate { own: &'a [f64], means: &'a mut [f64] },
    /// Writes each `π` as a padded row.
    List { products: &'a mut [f64] },
}

/// An order and the factors of its other modes, checked against each other.
pub(super) struct Gather<'a> {
    pub order: &'a Order,
    pub rank: usize,
    tables: Vec<&'a [f64]>,
    is_far: bool,
}

/// Consecutive entries, and the slabs that they lie in.
#[derive(Clone)]
pub(super) struct Window {
    pub slabs: Range<usize>,
    pub entries: Range<usize>,
}

impl Window {
    /// The entries of `slab`, counted from the window's first.
    #[inline(always)]
    pub fn part(&self, order: &Order, slab: usize) -> Range<usize> {
        let Range { start, end } = order.slab(slab);
        let place = |at: usize| at.max(self.entries.start).min(self.entries.end);
        place(start) - self.entries.start..place(end) - self.entries.start
    }
}

impl<'a> Gather<'a> {
    /// The factor of the order's own mode is not read.
    pub fn new(order: &'a Order, factors: &'a [Loadings], rank: usize) -> Self {
        assert_eq!(factors.len(), order.shape.len());
        let others = (0..factors.len()).filter(|&mode| mode != order.mode);
        let table = |mode: usize| {
            assert_eq!((factors[mode].len(), factors[mode].rank()), (order.shape[mode], rank));
            factors[mode].padded()
        };
        let tables: Vec<_> = others.map(table).collect();
        let is_far = tables.iter().map(|&table| size_of_val(table)).sum::<usize>() > CACHED;
        Self { order, rank, tables, is_far }
    }

    pub fn run(&self, window: &Window, job: Job<'_>) {
        let (slabs, entries, pitch) = (window.slabs.len(), window.entries.len(), pitch(self.rank));
        assert!(
            window.entries.start <= window.entries.end && window.entries.end <= self.order.len()
        );
        assert!(match &job {
            Job::Contract { weights, sums, width } =>
                weights.len() >= entries && sums.len() + width >= slabs * width + pitch,
            Job::Evaluate { own, means } => own.len() >= slabs * pitch && means.len() >= entries,
            Job::List { products } => products.len() >= entries * pitch,
        });
        dispatch(Run { gather: self, window, job });
    }
}

struct Run<'a, 'b> {
    gather: &'a Gather<'a>,
    window: &'a Window,
    job: Job<'b>,
}

/// # Safety
/// `at` must point to `VECTORS` whole vectors.
#[inline(always)]
unsafe fn load<S: Simd, const VECTORS: usize>(simd: S, at: *const f64) -> [Lanes<S>; VECTORS] {
    let mut out = [Lanes::splat(simd, 0.0); VECTORS];
    for v in 0..VECTORS {
        // SAFETY: the caller's promise.
        out[v].1 = unsafe { at.cast::<S::f64s>().add(v).read_unaligned() };
    }
    out
}

/// # Safety
/// `at` must point to `VECTORS` whole vectors.
#[inline(always)]
unsafe fn store<S: Simd, const VECTORS: usize>(at: *mut f64, values: [Lanes<S>; VECTORS]) {
    for v in 0..VECTORS {
        // SAFETY: the caller's promise.
        unsafe { at.cast::<S::f64s>().add(v).write_unaligned(values[v].1) };
    }
}

/// One panel of the other modes' factors, and a window's indices into them.
struct Panel<'a> {
    tables: &'a [*const f64],
    pitch: usize,
    indices: *const u32,
    /// The entries before this one request the rows of a later one.
    requests: usize,
}

impl Panel<'_> {
    /// # Safety
    /// `entry` must lie in the window, and the panel must have `VECTORS` vectors.
    #[inline(always)]
    unsafe fn product<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        entry: usize,
    ) -> [Lanes<S>; VECTORS] {
        let others = self.tables.len();
        // SAFETY: an order's indices lie inside its shape, which `Gather::new` compared with the
        // factors, and `requests` leaves `EARLY` entries before the order's end.
        unsafe {
            let row = |entry: usize, other: usize| {
                let index = *self.indices.add(entry * others + other);
                self.tables[other].add(index as usize * self.pitch)
            };
            if entry < self.requests {
                for other in 0..others {
                    for line in 0..(VECTORS * size_of::<S::f64s>()).div_ceil(64) {
                        prefetch(row(entry + EARLY, other).addr() + 64 * line);
                    }
                }
            }
            let mut product = load::<S, VECTORS>(simd, row(entry, 0));
            for other in 1..others {
                let factor = load::<S, VECTORS>(simd, row(entry, other));
                for v in 0..VECTORS {
                    product[v] = product[v] * factor[v];
                }
            }
            product
        }
    }
}

impl Run<'_, '_> {
    /// The job on the components from `column` on. `tables` has room for the other modes.
    #[inline(always)]
    fn panel<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        column: usize,
        tables: &mut [*const f64],
    ) {
        let (Gather { order, rank, is_far, .. }, window) = (self.gather, self.window.clone());
        for (to, table) in tables.iter_mut().zip(&self.gather.tables) {
            *to = table.as_ptr().wrapping_add(column);
        }
        let (first, pitch) = (window.entries.start, pitch(*rank));
        let requests = if *is_far { (order.len() - first).saturating_sub(EARLY) } else { 0 };
        let indices = order.indices[first * tables.len()..].as_ptr();
        let panel = Panel { tables, pitch, indices, requests };
        // SAFETY: `Gather::run` checked the window and the job's lengths, and `with_simd` keeps the
        // panel inside a padded row.
        unsafe {
            match &mut self.job {
                Job::Contract { weights, sums, width } => {
                    let (weights, sums, width) = (weights.as_ptr(), sums.as_mut_ptr(), *width);
                    for (row, slab) in window.slabs.clone().enumerate() {
                        let at = sums.add(row * width + column);
                        let mut sum = load::<S, VECTORS>(simd, at);
                        for entry in window.part(order, slab) {
                            let product = panel.product::<S, VECTORS>(simd, entry);
                            let weight = Lanes::splat(simd, *weights.add(entry));
                            for v in 0..VECTORS {
                                sum[v] = weight.mul_add(product[v], sum[v]);
                            }
                        }
                        store(at, sum);
                    }
                }
                Job::Evaluate { own, means } => {
                    let (own, means) = (own.as_ptr(), means.as_mut_ptr());
                    for (row, slab) in window.slabs.clone().enumerate() {
                        let own = load::<S, VECTORS>(simd, own.add(row * pitch + column));
                        for entry in window.part(order, slab) {
                            let product = panel.product::<S, VECTORS>(simd, entry);
                            let mut sum = own[0] * product[0];
                            for v in 1..VECTORS {
                                sum = own[v].mul_add(product[v], sum);
                            }
                            *means.add(entry) += sum.sum();
                        }
                    }
                }
                Job::List { products } => {
                    for entry in 0..window.entries.len() {
                        let product = panel.product::<S, VECTORS>(simd, entry);
                        store(products.as_mut_ptr().add(entry * pitch + column), product);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn unrolled<S: Simd, const VECTORS: usize>(&mut self, simd: S, column: usize) {
        let none = std::ptr::null();
        match self.gather.tables.len() {
            2 => self.panel::<S, VECTORS>(simd, column, &mut [none; 2]),
            3 => self.panel::<S, VECTORS>(simd, column, &mut [none; 3]),
            4 => self.panel::<S, VECTORS>(simd, column, &mut [none; 4]),
            others => {
                self.panel::<S, VECTORS>(simd, column, &mut [none; crate::MAX_MODES][..others])
            }
        }
    }
}

impl WithSimd for Run<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let vectors = self.gather.rank.div_ceil(S::F64_LANES);
        for first in (0..vectors).step_by(PANEL) {
            let column = first * S::F64_LANES;
            match vectors - first {
                1 => self.unrolled::<S, 1>(simd, column),
                2 => self.unrolled::<S, 2>(simd, column),
                3 => self.unrolled::<S, 3>(simd, column),
                _ => self.unrolled::<S, PANEL>(simd, column),
            }
        }
    }
}
