//! The likelihood of a demixing matrix under a model of each source. One model covers all that the
//! three statistics look at: it judges between them, and finishes the best.

use polyad::algebra::{Matrix, Op};
use polyad::{Field, Threads, cancel};

use super::source::{Scratch, Source};
use super::statistics::block_length;
use crate::joint::lanes::wide;

/// The orders of autoregression, of which the first that leaves enough whole windows is used.
const ORDERS: [usize; 4] = [8, 4, 2, 1];
/// A pass is cut into this many tasks, whatever the number of threads.
const TASKS: usize = 16;
/// The correction for noise is of first order, so it is trusted up to this share of the innovations.
const MOST_CORRECTION: f64 = 0.5;

/// What the models of the sources may use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cues {
    /// Their spectra, the changes of their power, and their laws.
    All,
    /// The last two. Without a filter, a sample does not need its neighbours.
    White,
    /// Their laws alone. The cost is then the mutual information of the outputs.
    Marginal,
}

/// A block of time.
struct Panel<T> {
    /// Sources × samples, beginning with those that predict the first.
    samples: Matrix<T>,
    /// For each sample of the block, whether its window is whole.
    mask: Vec<f64>,
}

/// White samples, and the windows of them that no impulse has hit.
pub(super) struct Likelihood<T> {
    panels: Vec<Panel<T>>,
    /// The whole windows in each.
    counts: Vec<f64>,
    cues: Cues,
    /// The covariance of the white noise in the samples.
    noise: Matrix<T>,
}

/// The sum of each source's penalties, and its slopes for adding a little of each output to it.
pub(super) struct Penalties<T> {
    sums: Vec<f64>,
    slopes: Matrix<T>,
}

impl<T: Field> Penalties<T> {
    /// Weighs each source so that its present scale is the best.
    pub fn balance(&self, sources: &mut [Source<T>]) {
        for (source, slope) in sources.iter_mut().zip(self.slopes.diagonal()) {
            source.weight = slope.max(f64::MIN_POSITIVE.sqrt()).recip();
        }
    }
}

/// `ln |det matrix|`.
pub(super) fn log_volume<T: Field>(matrix: &Matrix<T>) -> f64 {
    T::svd(matrix).map_or(f64::NEG_INFINITY, |(_, values, _)| values.iter().map(|v| v.ln()).sum())
}

impl<T: Field> Likelihood<T> {
    pub fn new(z: &Matrix<T>, kept: &[bool], noise: &Matrix<T>, cues: Cues) -> Self {
        let is_whole = |t: usize, order: usize| kept[t - order..=t].iter().all(|&kept| kept);
        let windows = |order: usize| (order..kept.len()).filter(|&t| is_whole(t, order)).count();
        let suits = |&order: &usize| {
            cues == Cues::All && windows(order) >= (windows(0) / 5).max(20 * order)
        };
        let order = ORDERS.into_iter().find(suits).unwrap_or(0);
        let block = block_length(z.rows(), z.columns());
        let panel = |first: usize| {
            cancel::point();
            let times = first..z.rows().min(first + block);
            Panel {
                samples: Matrix::from_fn(z.columns(), order + times.len(), |i, t| {
                    z[(first - order + t, i)]
                }),
                mask: times.map(|t| f64::from(is_whole(t, order))).collect(),
            }
        };
        let panels: Vec<_> = (order..z.rows()).step_by(block).map(panel).collect();
        let counts = panels.iter().map(|panel| panel.mask.iter().sum()).collect();
        Self { panels, counts, cues, noise: noise.clone() }
    }

    /// The number of whole windows.
    pub fn count(&self) -> f64 {
        self.counts.iter().sum()
    }

    /// The covariance of the noise in the outputs.
    pub fn output_noise(&self, demixing: &Matrix<T>) -> Matrix<T> {
        demixing.times(&self.noise).product(Op::Plain, demixing, Op::Adjoint)
    }

    /// The model of each output.
    pub fn models(&self, demixing: &Matrix<T>) -> Vec<Source<T>> {
        let panels = &self.panels;
        let outputs = Threads::ALL.map(panels.len(), |n| demixing.times(&panels[n].samples));
        Threads::ALL.map(demixing.rows(), |i| {
            let blocks = outputs.iter().zip(panels).map(|(y, panel)| (y.row(i), &panel.mask[..]));
            Source::fit(&blocks.collect::<Vec<_>>(), &self.counts, self.cues != Cues::Marginal)
        })
    }

    /// One pass over the samples.
    pub fn penalties(&self, sources: &[Source<T>], demixing: &Matrix<T>) -> Penalties<T> {
        let (size, each) = (sources.len(), self.panels.len().div_ceil(TASKS));
        let parts = Threads::ALL.map(self.panels.len().div_ceil(each), |task| {
            let (mut sums, mut products) = (vec![0.0; size], Matrix::zeros(size, size));
            let mut scratch = Scratch::default();
            for (block, panel) in self.panels.iter().enumerate().skip(task * each).take(each) {
                let mut pulls = demixing.times(&panel.samples);
                wide!(for (i, source) in sources.iter().enumerate() {
                    sums[i] += source.cost(block, pulls.row_mut(i), &panel.mask, &mut scratch);
                });
                T::multiply(
                    &mut products,
                    true,
                    (pulls.all(), Op::Plain),
                    (panel.samples.all(), Op::Adjoint),
                );
            }
            (sums, products)
        });
        let mut products = Matrix::zeros(size, size);
        parts.iter().for_each(|part| products.add_scaled(1.0, &part.1));
        Penalties {
            sums: (0..size).map(|i| parts.iter().map(|part| part.0[i]).sum()).collect(),
            slopes: products.product(Op::Plain, demixing, Op::Adjoint),
        }
    }

    /// The negative log-likelihood of a sample's real part under fixed models, up to a constant, and
    /// its gradient. The part that the noise adds is taken off: by Stein's lemma the gradient is then
    /// zero at the true matrix.
    pub fn cost(
        &self,
        sources: &[Source<T>],
        demixing: &Matrix<T>,
        penalties: Penalties<T>,
    ) -> (f64, Matrix<T>) {
        let Penalties { sums, slopes: mut gradient } = penalties;
        let weights: Vec<f64> = sources.iter().map(|source| source.weight).collect();
        let mut cost = sums.iter().zip(&weights).map(|(sum, weight)| sum * weight).sum::<f64>()
            - log_volume(demixing);
        gradient.scale_rows(&weights);
        gradient.shift(-1.0);
        let noise = self.output_noise(demixing);
        for (i, sensitivity) in sources.iter().map(Source::sensitivity).enumerate() {
            let correction = sensitivity * noise[(i, i)].re();
            cost -= 0.5 * correction.min(MOST_CORRECTION);
            if correction < MOST_CORRECTION {
                let pairs = gradient.row_mut(i).iter_mut().zip(noise.row(i));
                pairs.for_each(|(slope, noise)| *slope -= noise.scale(sensitivity));
            }
        }
        (cost, gradient)
    }
}
