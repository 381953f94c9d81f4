//! The factors of a running fit, with the moments that stand for all the unlisted cells.

use polyad_kernel::simd::vectorized;
use polyad_kernel::sparse::{Loadings, add_gram, pitch, zeros};
use polyad_kernel::{Matrix, Threads};

use crate::algebra::gram_product;

/// The rows of one task, and of one product, which stay in cache.
const TASK_ROWS: usize = 4096;
const PRODUCT_ROWS: usize = 128;

/// A model without weights.
#[derive(Clone)]
pub(super) struct Factors {
    pub loadings: Vec<Loadings>,
    /// For each mode, the sum of each column.
    pub sums: Vec<Vec<f64>>,
    /// For each mode, its Gram matrix. Empty if the loss needs none.
    pub grams: Vec<Matrix<f64>>,
}

/// The column sums of a factor, and its Gram matrix if that is `wanted`.
pub(super) fn moments(
    factor: &Loadings,
    wanted: bool,
    threads: Threads,
) -> (Vec<f64>, Matrix<f64>) {
    let (rank, pitch) = (factor.rank(), pitch(factor.rank()));
    let tasks: Vec<_> = factor.padded().chunks(TASK_ROWS * pitch).collect();
    let height = if wanted { rank } else { 0 };
    let parts = threads.map(tasks.len(), |task| {
        let mut part = Matrix::zeros(1 + height, pitch);
        let (sums, gram) = part.values_mut().split_at_mut(pitch);
        for rows in tasks[task].chunks(PRODUCT_ROWS * pitch) {
            vectorized(
                #[inline(always)]
                || {
                    for (at, sums) in sums.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                        let mut own = *sums;
                        for row in rows.as_chunks::<8>().0[at..].iter().step_by(pitch / 8) {
                            (0..8).for_each(|lane| own[lane] += row[lane]);
                        }
                        *sums = own;
                    }
                },
            );
            if wanted {
                add_gram(gram, rows, rank);
            }
        }
        part
    });
    let mut all = Matrix::zeros(1 + height, pitch);
    parts.iter().for_each(|part| all.add_scaled(1.0, part));
    (all.row(0)[..rank].to_vec(), Matrix::from_fn(height, height, |f, g| all[(1 + f, g)]))
}

impl Factors {
    pub fn new(loadings: Vec<Loadings>, with_grams: bool, threads: Threads) -> Self {
        let each = loadings.iter().map(|factor| moments(factor, with_grams, threads));
        let (sums, grams) = each.unzip();
        Self { loadings, sums, grams: if with_grams { grams } else { Vec::new() } }
    }

    pub fn rank(&self) -> usize {
        self.loadings[0].rank()
    }

    pub fn modes(&self) -> usize {
        self.loadings.len()
    }

    /// Renews the moments of a factor that has changed.
    pub fn refresh(&mut self, mode: usize, threads: Threads) {
        let (sums, gram) = moments(&self.loadings[mode], !self.grams.is_empty(), threads);
        self.sums[mode] = sums;
        self.grams.get_mut(mode).into_iter().for_each(|own| own.clone_from(&gram));
    }

    pub fn set(&mut self, mode: usize, factor: Loadings, threads: Threads) {
        self.loadings[mode] = factor;
        self.refresh(mode, threads);
    }

    /// For each component, its sum over all modes but those `skipped`.
    pub fn masses(&self, skipped: &[usize]) -> Vec<f64> {
        let modes = (0..self.modes()).filter(|mode| !skipped.contains(mode));
        Vec::from_fn(self.rank(), |f| modes.clone().map(|mode| self.sums[mode][f]).product())
    }

    /// The model's sum of squares over all cells.
    pub fn energy(&self) -> f64 {
        gram_product(&self.grams, &[]).values().iter().sum()
    }

    pub fn matrices(&self) -> Vec<Matrix<f64>> {
        self.loadings.iter().map(Matrix::from).collect()
    }

    /// Changes the factors as plain matrices.
    pub fn edit<R>(&mut self, threads: Threads, edit: impl FnOnce(&mut [Matrix<f64>]) -> R) -> R {
        let mut matrices: Vec<_> = self.loadings.drain(..).map(|own| Matrix::from(&own)).collect();
        let result = edit(&mut matrices);
        let loadings = matrices.into_iter().map(|matrix| Loadings::from(&matrix)).collect();
        *self = Self::new(loadings, !self.grams.is_empty(), threads);
        result
    }
}

/// An earlier model, in half the memory. That is exact enough to extrapolate from.
#[derive(Default)]
pub(super) struct Trail {
    /// For each mode, its padded rows, and the size of each column that they are relative to.
    modes: Vec<(Vec<f32>, Vec<f64>)>,
}

impl Trail {
    /// Remembers `factors`, and moves each loading to `step(present, earlier)` if there was a model
    /// before. The first `held` columns of each mode stay. The moments are left to the caller.
    pub fn advance(
        &mut self,
        factors: &mut Factors,
        held: &[usize],
        step: Option<impl Fn(f64, f64) -> f64 + Sync>,
        threads: Threads,
    ) {
        let step = step.filter(|_| !self.modes.is_empty());
        self.modes.resize_with(factors.modes(), Default::default);
        for (mode, (rows, earlier)) in self.modes.iter_mut().enumerate() {
            if held[mode] == factors.rank() {
                continue;
            }
            let (rank, pitch) = (factors.rank(), pitch(factors.rank()));
            let size = |f: usize| match factors.grams.get(mode) {
                Some(gram) => gram[(f, f)].sqrt(),
                None => factors.sums[mode][f],
            };
            let sizes =
                Vec::from_fn(
                    pitch,
                    |f| if (held[mode]..rank).contains(&f) { size(f) } else { 0.0 },
                );
            let inverse = |&size: &f64| if size.is_normal() { size.recip() } else { 0.0 };
            let inverses: Vec<_> = sizes.iter().map(inverse).collect();
            let factor = &mut factors.loadings[mode];
            if rows.is_empty() {
                *rows = zeros(factor.padded().len());
            }
            earlier.resize(pitch, 0.0);
            let tasks = factor.padded_mut().chunks_mut(TASK_ROWS * pitch);
            let tasks: Vec<_> =
                tasks.zip(rows.chunks_mut(TASK_ROWS * pitch)).map(std::sync::Mutex::new).collect();
            threads.map(tasks.len(), |task| {
                let (rows, kept) = &mut *tasks[task].lock().expect("only this task takes the lock");
                let (earlier, inverses) = (earlier.as_chunks::<8>().0, inverses.as_chunks::<8>().0);
                let pairs = rows.as_chunks_mut::<8>().0.iter_mut().zip(kept.as_chunks_mut::<8>().0);
                vectorized(
                    #[inline(always)]
                    || {
                        let mut at = 0;
                        for (row, kept) in pairs {
                            let (now, then) = (*row, *kept);
                            let (size, inverse) = (earlier[at], inverses[at]);
                            for n in 0..8 {
                                kept[n] = (now[n] * inverse[n]) as f32;
                            }
                            if let Some(step) = &step {
                                for n in 0..8 {
                                    let moved = step(now[n], f64::from(then[n]) * size[n]);
                                    row[n] = if size[n] > 0.0 { moved } else { now[n] };
                                }
                            }
                            at = if at + 1 == earlier.len() { 0 } else { at + 1 };
                        }
                    },
                );
            });
            *earlier = sizes;
        }
    }
}
