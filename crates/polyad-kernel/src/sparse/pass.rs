//! One pass over an order: sums over each slab's entries, handed to an update a batch at a time.
//! The tasks depend on the data alone and are added in order, so the thread count changes no bit.

use std::ops::Range;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::gather::{Gather, Job, Window};
use super::{Loadings, Order, add_gram, pitch};
use crate::Threads;
use crate::simd::{Aligned, Lanes, MAX_LANES, Simd, WithSimd, dispatch};

/// A count is divided by its mean or by this, whichever is larger.
pub const LEAST_MEAN: f64 = 1e-200;
/// A pass has about this many tasks, unless each would then have fewer entries than the least.
const TASKS: usize = 128;
const LEAST_TASK: usize = 8192;
/// The update of a row takes as long as this many entries.
const ROW_WORK: usize = 16;
/// The entries of a window, and the sums of a batch. Both stay in cache between their steps.
const WINDOW: usize = 512;
const BATCH: usize = 1024;
static ONES: [f64; WINDOW] = [1.0; WINDOW];

/// What a pass adds up over each slab. An entry has the value `x`, the product `π` of its rows in
/// the other modes, and the model's value `m`. Each vector takes a padded row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sum {
    /// `Σ x π`: the matricised tensor times the Khatri-Rao product.
    Products,
    /// `Σ π`.
    Exposures,
    /// `Σ x π`, and then the rows of `Σ π πᵀ`.
    Normal,
    /// `Σ (x / m) π`.
    Ratios {
        /// Whether `Σ π` follows.
        exposed: bool,
        /// Whether to find [`Totals::surprise`].
        costed: bool,
    },
    /// The numbers of a [`Misfit`].
    Misfit {
        /// Whether to find its surprise.
        costed: bool,
    },
}

impl Sum {
    fn has_means(self) -> bool {
        matches!(self, Self::Ratios { .. } | Self::Misfit { .. })
    }

    /// The numbers of one slab.
    pub fn width(self, rank: usize) -> usize {
        match self {
            Self::Products | Self::Exposures => pitch(rank),
            Self::Normal => (1 + rank) * pitch(rank),
            Self::Ratios { exposed, .. } => (1 + usize::from(exposed)) * pitch(rank),
            Self::Misfit { .. } => Misfit::WIDTH,
        }
    }
}

/// How a model misses the listed entries of a slab.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Misfit {
    /// The number of entries.
    pub entries: f64,
    /// `Σ x`.
    pub total: f64,
    /// `Σ m`.
    pub mass: f64,
    /// `Σ m²`.
    pub energy: f64,
    /// `Σ (x − m)²`.
    pub squares: f64,
    /// `Σ x ln(x / m)`.
    pub surprise: f64,
}

impl Misfit {
    /// The numbers that one takes in a pass's sums.
    pub const WIDTH: usize = 6;

    /// The sums of one slab, by name.
    pub fn read(&[entries, total, mass, energy, squares, surprise]: &[f64; Self::WIDTH]) -> Self {
        Self { entries, total, mass, energy, squares, surprise }
    }
}

/// Consecutive rows of a factor, with their sums.
pub struct Batch<'a> {
    /// The number of the first.
    pub first: usize,
    /// [`Sum::width`] numbers for each.
    pub sums: &'a mut [f64],
    /// The padded rows, to be changed in place.
    pub loadings: &'a mut [f64],
    /// Numbers to add to; see [`Totals::numbers`].
    pub numbers: &'a mut [f64],
}

/// What to do with each batch.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    /// How many numbers it adds up.
    pub numbers: usize,
    /// It is called once for each row, on any thread.
    pub apply: &'a (dyn Fn(Batch<'_>) + Sync),
}

/// What a pass adds up over all slabs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// `Σ x ln(x / m)` before the update, if it was asked for.
    pub surprise: f64,
    /// Those of the update.
    pub numbers: Vec<f64>,
}

enum Task<'a> {
    /// Whole slabs, with their rows.
    Slabs(Range<usize>, Mutex<&'a mut [f64]>),
    /// Some entries of a slab that is too large for one task, with its row.
    Piece(Window, Vec<f64>),
}

/// A task's room for one window.
struct Scratch {
    means: Aligned,
    ratios: Aligned,
    products: Aligned,
}

/// Sets `ratios` to `x / m`, and then if `costed` each mean to `x ln(x / m)`.
struct Divide<'a> {
    scratch: &'a mut Scratch,
    values: &'a [f64],
    costed: bool,
}

impl WithSimd for Divide<'_> {
    type Output = f64;

    /// The sum of the logarithmic terms.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let (count, Scratch { means, ratios, .. }) = (self.values.len(), self.scratch);
        let whole = count.next_multiple_of(MAX_LANES);
        ratios[..count].copy_from_slice(self.values);
        ratios[count..whole].fill(0.0);
        let (least, mut total) = (Lanes::splat(simd, LEAST_MEAN), Lanes::splat(simd, 0.0));
        let means = S::as_mut_simd_f64s(&mut means[..whole]).0;
        for (ratio, mean) in S::as_mut_simd_f64s(&mut ratios[..whole]).0.iter_mut().zip(means) {
            let value = Lanes(simd, *ratio);
            *ratio = (value / Lanes(simd, *mean).max(least)).1;
            if self.costed {
                let term = value * Lanes(simd, *ratio).max(least).ln();
                (*mean, total) = (term.1, total + term);
            }
        }
        total.sum()
    }
}

impl Gather<'_> {
    /// Adds to the `sums` of a window's slabs, whose rows are `own`. Returns their surprise.
    fn add(
        &self,
        sum: Sum,
        window: &Window,
        (own, sums): (&[f64], &mut [f64]),
        scratch: &mut Scratch,
    ) -> f64 {
        let (values, width) = (&self.order.values[window.entries.clone()], sum.width(self.rank));
        let parts = window.slabs.clone().map(|slab| window.part(self.order, slab));
        let pitch = pitch(self.rank);
        if !sum.has_means() {
            let weights = if sum == Sum::Exposures { &ONES } else { values };
            self.run(window, Job::Contract { weights, sums, width });
        } else {
            scratch.means[..values.len()].fill(0.0);
            self.run(window, Job::Evaluate { own, means: &mut scratch.means });
        }
        match sum {
            Sum::Products | Sum::Exposures => 0.0,
            Sum::Normal => {
                self.run(window, Job::List { products: &mut scratch.products });
                for (part, sums) in parts.zip(sums.chunks_exact_mut(width)) {
                    let products = &scratch.products[part.start * pitch..part.end * pitch];
                    add_gram(&mut sums[pitch..], products, self.rank);
                }
                0.0
            }
            Sum::Ratios { exposed, costed } => {
                let surprise = dispatch(Divide { scratch, values, costed });
                self.run(window, Job::Contract { weights: &scratch.ratios, sums, width });
                if exposed {
                    let (weights, sums) = (&ONES, &mut sums[pitch..]);
                    self.run(window, Job::Contract { weights, sums, width });
                }
                surprise
            }
            Sum::Misfit { costed } => {
                for (part, sums) in parts.clone().zip(sums.as_chunks_mut::<{ Misfit::WIDTH }>().0) {
                    let mut own = *sums;
                    for (x, m) in values[part.clone()].iter().zip(&scratch.means[part]) {
                        let terms = [1.0, *x, *m, m * m, (x - m) * (x - m)];
                        own.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                    }
                    *sums = own;
                }
                if !costed {
                    return 0.0;
                }
                let surprise = dispatch(Divide { scratch, values, costed });
                for (part, sums) in parts.zip(sums.chunks_exact_mut(width)) {
                    sums[width - 1] += scratch.means[part].iter().sum::<f64>();
                }
                surprise
            }
        }
    }

    /// The same for any number of entries, a window at a time.
    fn add_all(
        &self,
        sum: Sum,
        Window { slabs, entries }: &Window,
        (own, sums): (&[f64], &mut [f64]),
        scratch: &mut Scratch,
    ) -> f64 {
        let starts = &self.order.starts[slabs.clone()];
        let row_of = |entry: usize| starts.partition_point(|&start| start as usize <= entry) - 1;
        let mut surprise = 0.0;
        for start in entries.clone().step_by(WINDOW) {
            let end = entries.end.min(start + WINDOW);
            let (first, last) = (row_of(start), row_of(end - 1));
            let window =
                Window { slabs: slabs.start + first..slabs.start + last + 1, entries: start..end };
            let rows =
                (&own[first * pitch(self.rank)..], &mut sums[first * sum.width(self.rank)..]);
            surprise += self.add(sum, &window, rows, scratch);
        }
        surprise
    }

    /// A piece gives its sums in place of the update's numbers.
    fn task(&self, sum: Sum, task: &Task<'_>, update: Update<'_>) -> Totals {
        let (pitch, width) = (pitch(self.rank), sum.width(self.rank));
        let room = |is_needed: bool, len: usize| Aligned::zeros(if is_needed { len } else { 0 });
        let has_means = sum.has_means();
        let scratch = &mut Scratch {
            means: room(has_means, WINDOW),
            ratios: room(has_means, WINDOW),
            products: room(sum == Sum::Normal, WINDOW * pitch),
        };
        match task {
            Task::Piece(window, own) => {
                let mut numbers = vec![0.0; width];
                let surprise = self.add_all(sum, window, (own, &mut numbers), scratch);
                Totals { surprise, numbers }
            }
            Task::Slabs(slabs, rows) => {
                let mut rows = rows.lock().expect("only this task takes the lock");
                let mut totals = Totals { surprise: 0.0, numbers: vec![0.0; update.numbers] };
                let height = batch_height(width).min(slabs.len());
                let mut sums = Aligned::zeros(height * width);
                let firsts = slabs.clone().step_by(height);
                for (first, loadings) in firsts.zip(rows.chunks_mut(height * pitch)) {
                    let end = first + loadings.len() / pitch;
                    let entries =
                        self.order.starts[first] as usize..self.order.starts[end] as usize;
                    let sums = &mut sums[..(end - first) * width];
                    sums.fill(0.0);
                    let window = Window { slabs: first..end, entries };
                    totals.surprise += self.add_all(sum, &window, (loadings, sums), scratch);
                    (update.apply)(Batch { first, sums, loadings, numbers: &mut totals.numbers });
                }
                totals
            }
        }
    }
}

fn batch_height(width: usize) -> usize {
    (BATCH / width).max(12)
}

impl Order {
    fn tasks<'a>(&self, own: &'a mut Loadings) -> Vec<Task<'a>> {
        let (pitch, slabs) = (pitch(own.rank()), own.len());
        let size = ((self.len() + ROW_WORK * slabs) / TASKS).max(LEAST_TASK);
        let work = |slab: usize| self.starts[slab] as usize + ROW_WORK * slab;
        let (mut tasks, mut rows, mut first) = (Vec::new(), own.padded_mut(), 0);
        while first < slabs {
            let end = (first..slabs).find(|&slab| work(slab + 1) - work(first) > size);
            let count = end.unwrap_or(slabs) - first;
            let taken = rows.split_off_mut(..count.max(1) * pitch).expect("each slab has a row");
            if count > 0 {
                tasks.push(Task::Slabs(first..first + count, Mutex::new(taken)));
            } else {
                let Range { start, end } = self.slab(first);
                tasks.extend((start..end).step_by(size).map(|start| {
                    let entries = start..end.min(start + size);
                    Task::Piece(Window { slabs: first..first + 1, entries }, taken.to_vec())
                }));
            }
            first += count.max(1);
        }
        tasks
    }

    /// Finds `sum` for each slab, and lets `update` change that slab's row of its factor.
    pub fn pass(
        &self,
        sum: Sum,
        factors: &mut [Loadings],
        update: Update<'_>,
        threads: Threads,
    ) -> Totals {
        let mut own = std::mem::take(&mut factors[self.mode]);
        assert_eq!(own.len(), self.shape[self.mode]);
        let (rank, pitch) = (own.rank(), pitch(own.rank()));
        let (gather, tasks) = (Gather::new(self, factors, rank), self.tasks(&mut own));
        let parts = threads.map(tasks.len(), |at| gather.task(sum, &tasks[at], update));
        let mut totals = Totals { surprise: 0.0, numbers: vec![0.0; update.numbers] };
        let mut large: Vec<(usize, Vec<f64>)> = Vec::new();
        for (task, part) in tasks.into_iter().zip(parts) {
            totals.surprise += part.surprise;
            let to = match task {
                Task::Slabs(..) => &mut totals.numbers,
                Task::Piece(Window { slabs, .. }, _) => match large.last_mut() {
                    Some((slab, sums)) if *slab == slabs.start => sums,
                    _ => &mut large.push_mut((slabs.start, vec![0.0; sum.width(rank)])).1,
                },
            };
            to.iter_mut().zip(part.numbers).for_each(|(to, part)| *to += part);
        }
        for (first, mut sums) in large {
            let loadings = &mut own.padded_mut()[first * pitch..][..pitch];
            (update.apply)(Batch {
                first,
                sums: &mut sums,
                loadings,
                numbers: &mut totals.numbers,
            });
        }
        factors[self.mode] = own;
        totals
    }
}

/// Updates a factor from the `sums` of all its slabs, which were found elsewhere. Returns the
/// update's numbers.
pub fn update_from(sums: &mut [f64], own: &mut Loadings, update: Update<'_>) -> Vec<f64> {
    let (width, pitch) = (sums.len() / own.len(), pitch(own.rank()));
    let (height, mut totals) = (batch_height(width), vec![0.0; update.numbers]);
    let batches = sums.chunks_mut(height * width).zip(own.padded_mut().chunks_mut(height * pitch));
    for (at, (sums, loadings)) in batches.enumerate() {
        (update.apply)(Batch { first: at * height, sums, loadings, numbers: &mut totals });
    }
    totals
}
