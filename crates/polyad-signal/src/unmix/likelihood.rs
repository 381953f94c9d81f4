//! The likelihood of a demixing matrix. Each source is autoregressive, with a variance that may
//! change from block to block, and innovations from a generalised Gaussian law. One model thus
//! covers all that the three statistics look at: it judges between them, and finishes the best.

use polyad::algebra::{Matrix, Op};
use polyad::{Field, Threads};

use super::Statistic;
use super::statistics::block_length;

/// The orders of autoregression, of which the first that leaves enough whole windows is used.
const ORDERS: [usize; 4] = [8, 4, 2, 1];
/// The exponents of the innovations' law, from very sparse to almost uniform.
const EXPONENTS: [f64; 7] = [0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 8.0];
/// Rounds the cusp of exponents below 2, relative to the innovations' variance.
const SMOOTHING: f64 = 0.01;
/// A block's variance is at least this share of the mean, so that silence has a finite weight.
const LEAST_VARIANCE: f64 = 1e-3;
/// Innovations have at least this share of a source's variance, as for a pure tone.
const LEAST_INNOVATION: f64 = 1e-10;
/// The exponent and the curvature are estimated on about this many windows.
const SAMPLE: usize = 5000;
/// The models are renewed this often, and each time lead this many Newton steps at most.
const ROUNDS: usize = 4;
const STEPS: usize = 8;
/// Two sources that look alike have no curvature; this much keeps their step finite.
const LEAST_CURVATURE: f64 = 0.05;

/// Whitening a source amplifies the noise, and so the bias. The fit of coloured sources is finished
/// only if the noise has less than this share of the power of every output.
const MOST_NOISE: f64 = 1e-3;
/// The correction for noise is of first order, so it is trusted up to this share of the innovations.
const MOST_CORRECTION: f64 = 0.5;

/// White samples, and the windows of them that no impulse has hit.
pub(super) struct Likelihood<T> {
    /// Sources × samples.
    samples: Matrix<T>,
    order: usize,
    /// The last sample of each whole window.
    ends: Vec<usize>,
    /// Every sample that no impulse has hit.
    kept: Vec<usize>,
    block: usize,
    /// The covariance of the white noise in the samples.
    noise: Matrix<T>,
}

/// The model of one source.
struct Source<T> {
    /// Turns the source into its innovations; the first tap is 1.
    filter: Vec<T>,
    /// For each block, the inverse of the innovations' standard deviation.
    gains: Vec<f64>,
    exponent: f64,
    /// The entropy of one real part of a sample, with the price of the model's parameters.
    entropy: f64,
    /// The curvature of the source's cost along white noise of unit power.
    sensitivity: f64,
}

impl<T: Field> Source<T> {
    fn filtered(&self, series: &[T], end: usize) -> T {
        self.filter.iter().enumerate().map(|(lag, &tap)| tap * series[end - lag]).sum()
    }

    /// The penalty `(ε + s)^(exponent/2)` of a squared innovation `s`.
    fn penalty(&self, s: f64) -> f64 {
        half_power(SMOOTHING + s, self.exponent)
    }

    /// The penalty's mean second derivative along the parts of the innovation, over the exponent.
    fn bend(&self, s: f64) -> f64 {
        let slope = self.penalty(s) / (SMOOTHING + s);
        slope * (1.0 + (self.exponent - 2.0) * s / (SMOOTHING + s) / T::PARTS as f64)
    }
}

/// `s^(exponent/2)` for a multiple of ½, by square roots.
fn half_power(s: f64, exponent: f64) -> f64 {
    if exponent.fract() == 0.0 {
        s.sqrt().powi(exponent as i32)
    } else {
        s.sqrt().sqrt().powi((2.0 * exponent) as i32)
    }
}

/// `ln |det matrix|`.
fn log_volume<T: Field>(matrix: &Matrix<T>) -> f64 {
    T::svd(matrix).map_or(f64::NEG_INFINITY, |(_, values, _)| values.iter().map(|v| v.ln()).sum())
}

impl<T: Field> Likelihood<T> {
    pub fn new(z: &Matrix<T>, kept: &[bool], noise: Matrix<T>) -> Self {
        let ends = |order: usize| -> Vec<usize> {
            (order..kept.len()).filter(|&t| kept[t - order..=t].iter().all(|&kept| kept)).collect()
        };
        let least = |order: usize| (ends(0).len() / 5).max(20 * order);
        let order =
            ORDERS.into_iter().find(|&order| ends(order).len() >= least(order)).unwrap_or(0);
        let block = block_length(z.rows(), z.columns());
        Self { samples: z.transpose(), order, ends: ends(order), kept: ends(0), block, noise }
    }

    fn sample(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.ends.len()).step_by(self.ends.len().div_ceil(SAMPLE))
    }

    /// The model that the Bayesian information criterion chooses for one series.
    fn model(&self, series: &[T]) -> Source<T> {
        let (count, parts) = (self.ends.len() as f64, T::PARTS as f64);
        let price = 0.5 * count.ln() / count;
        let windows =
            Matrix::from_fn(self.ends.len(), self.order + 1, |at, lag| series[self.ends[at] - lag]);
        let mut moments = windows.adjoint_times(&windows);
        let power = moments[(0, 0)].re().max(f64::MIN_POSITIVE.sqrt());
        moments.shift(LEAST_INNOVATION * power);
        let inverse = moments.semidefinite_inverse();
        let mut source = Source {
            filter: vec![T::ONE],
            gains: vec![1.0; series.len().div_ceil(self.block)],
            exponent: 2.0,
            entropy: 0.0,
            sensitivity: 0.0,
        };
        if 0.5 * (power * inverse[(0, 0)].re()).ln() > price * self.order as f64 {
            source.filter = inverse.column(0).map(|tap| tap / inverse[(0, 0)]).collect();
            source.entropy += price * self.order as f64;
        }

        let squares: Vec<f64> =
            self.ends.iter().map(|&end| source.filtered(series, end).abs2()).collect();
        let variance = (squares.iter().sum::<f64>() / count).max(LEAST_INNOVATION * power / count);
        let mut sums = vec![[LEAST_VARIANCE * variance, 1.0]; series.len().div_ceil(self.block)];
        for (&end, square) in self.ends.iter().zip(&squares) {
            let sum = &mut sums[end / self.block];
            *sum = [sum[0] + square + LEAST_VARIANCE * variance, sum[1] + 1.0];
        }
        let steady = vec![variance.sqrt().recip(); sums.len()];
        let changing: Vec<f64> =
            sums.iter().map(|[sum, count]| ((sum + variance) / count).sqrt().recip()).collect();
        let options = [(steady, 0.0), (changing, price * sums.len() as f64 / parts)];
        let mut best = f64::INFINITY;
        for (gains, extra) in options {
            let gain = |at: usize| gains[self.ends[at] / self.block];
            let size = self.sample().count() as f64;
            let log_gain = self.sample().map(|at| gain(at).ln()).sum::<f64>() / size;
            for exponent in EXPONENTS {
                let penalties =
                    self.sample().map(|at| half_power(squares[at] * gain(at).powi(2), exponent));
                let mean = (penalties.sum::<f64>() / size).max(LEAST_INNOVATION);
                let shape = parts / exponent;
                let entropy =
                    ((mean / shape).ln() + 1.0) / exponent + libm::lgamma(1.0 + shape) / parts;
                if entropy - log_gain + extra < best {
                    best = entropy - log_gain + extra;
                    (source.gains, source.exponent) = (gains.clone(), exponent);
                }
            }
        }
        source.entropy += best;
        let square = |at: usize| squares[at] * source.gains[self.ends[at] / self.block].powi(2);
        let bends = self
            .sample()
            .map(|at| source.bend(square(at)) * source.gains[self.ends[at] / self.block].powi(2));
        let total: f64 = self.sample().map(|at| source.penalty(square(at))).sum();
        source.sensitivity =
            bends.sum::<f64>() / total * source.filter.iter().map(|tap| tap.abs2()).sum::<f64>();
        source
    }

    /// The covariance of the noise in the outputs.
    fn output_noise(&self, demixing: &Matrix<T>) -> Matrix<T> {
        demixing.times(&self.noise).product(Op::Plain, demixing, Op::Adjoint)
    }

    fn models(&self, outputs: &Matrix<T>) -> Vec<Source<T>> {
        Threads::ALL.map(outputs.rows(), |i| self.model(outputs.row(i)))
    }

    /// The negative log-likelihood of a sample's real part, up to a constant, for a matrix that came
    /// from this `statistic`. It is infinite if the matrix is singular, or if no output shows what
    /// the statistic relies on.
    pub fn cost(&self, demixing: &Matrix<T>, statistic: Statistic) -> f64 {
        let volume = log_volume(demixing);
        if !volume.is_finite() {
            return f64::INFINITY;
        }
        let sources = self.models(&demixing.times(&self.samples));
        let shows = |source: &Source<T>| match statistic {
            Statistic::Lags => source.filter.len() > 1,
            Statistic::Blocks => source.gains.iter().any(|&gain| gain != source.gains[0]),
            Statistic::Cumulants | Statistic::Auto => true,
        };
        let entropy: f64 = sources.iter().map(|source| source.entropy).sum();
        if sources.iter().any(shows) { entropy - volume } else { f64::INFINITY }
    }

    fn innovations<'a>(
        &'a self,
        source: &'a Source<T>,
        series: &'a [T],
    ) -> impl Iterator<Item = T> + 'a {
        self.ends
            .iter()
            .map(move |&end| source.filtered(series, end).scale(source.gains[end / self.block]))
    }

    /// As [`Likelihood::cost`] under fixed models, less the part that the noise adds. By Stein's
    /// lemma the gradient is then zero at the true matrix, which it would not be otherwise.
    fn cost_under(&self, sources: &[Source<T>], demixing: &Matrix<T>) -> f64 {
        let outputs = demixing.times(&self.samples);
        let noise = self.output_noise(demixing);
        let of_source = |i: usize| {
            let source = &sources[i];
            let sum: f64 =
                self.innovations(source, outputs.row(i)).map(|u| source.penalty(u.abs2())).sum();
            sum.ln() / source.exponent
                - 0.5 * (source.sensitivity * noise[(i, i)].re()).min(MOST_CORRECTION)
        };
        Threads::ALL.map(sources.len(), of_source).iter().sum::<f64>() - log_volume(demixing)
    }

    /// The gradient and the curvature of source `i`'s cost, for adding a little of each output to it.
    fn derivatives(&self, source: &Source<T>, outputs: &Matrix<T>, i: usize) -> (Vec<T>, Vec<f64>) {
        let innovations: Vec<T> = self.innovations(source, outputs.row(i)).collect();
        let weights: Vec<f64> =
            innovations.iter().map(|u| source.penalty(u.abs2()) / (SMOOTHING + u.abs2())).collect();
        let total: f64 = innovations.iter().map(|u| source.penalty(u.abs2())).sum();
        let mut pulls = Matrix::zeros(1, outputs.columns());
        for ((&end, &u), weight) in self.ends.iter().zip(&innovations).zip(&weights) {
            let pull = u.scale(weight * source.gains[end / self.block] / total);
            source
                .filter
                .iter()
                .enumerate()
                .for_each(|(lag, tap)| pulls[(0, end - lag)] += pull * tap.conj());
        }
        let mut curvature = vec![0.0; outputs.rows()];
        let share = self.ends.len() as f64 / self.sample().count() as f64 / total;
        for at in self.sample() {
            let (end, s) = (self.ends[at], innovations[at].abs2());
            let weight = share * source.bend(s) * source.gains[end / self.block].powi(2);
            for (j, curvature) in curvature.iter_mut().enumerate() {
                *curvature += weight * source.filtered(outputs.row(j), end).abs2();
            }
        }
        (pulls.product(Op::Plain, outputs, Op::Adjoint).into_vec(), curvature)
    }

    /// The relative Newton step, in which each pair of sources is on its own.
    fn direction(&self, sources: &[Source<T>], demixing: &Matrix<T>) -> Matrix<T> {
        let outputs = demixing.times(&self.samples);
        let mut rows =
            Threads::ALL.map(sources.len(), |i| self.derivatives(&sources[i], &outputs, i));
        let noise = self.output_noise(demixing);
        let corrected = |&i: &usize| sources[i].sensitivity * noise[(i, i)].re() < MOST_CORRECTION;
        for i in (0..sources.len()).filter(corrected) {
            let gradient = &mut rows[i].0;
            gradient
                .iter_mut()
                .zip(noise.row(i))
                .for_each(|(g, n)| *g -= n.scale(sources[i].sensitivity));
        }
        Matrix::from_fn(sources.len(), sources.len(), |i, j| {
            let (own, other) =
                (rows[i].1[j].max(LEAST_CURVATURE), rows[j].1[i].max(LEAST_CURVATURE));
            let lift = ((1.0 + LEAST_CURVATURE) / (own * other)).sqrt().max(1.0);
            let (own, other) = (lift * own, lift * other);
            let step =
                (rows[i].0[j].scale(other) - rows[j].0[i].conj()).scale(1.0 / (own * other - 1.0));
            if i == j { T::ZERO } else { step }
        })
    }

    /// Raises the likelihood of a demixing matrix whose outputs have about unit variance.
    pub fn finish(mut self, demixing: &mut Matrix<T>) {
        let sources = self.models(&demixing.times(&self.samples));
        let white = sources.iter().filter(|source| source.filter.len() == 1).count();
        if white == sources.len() {
            // Without a filter, a sample does not need its neighbours.
            (self.order, self.ends) = (0, std::mem::take(&mut self.kept));
        }
        // No lag tells two white sources apart, so they need this step whatever the noise.
        if white >= 2 || self.output_noise(demixing).diagonal().all(|power| power < MOST_NOISE) {
            self.climb(demixing);
        }
    }

    fn climb(&self, demixing: &mut Matrix<T>) {
        /// A step that gains this much in the whole log-likelihood is well within the statistical
        /// error.
        const SMALL_GAIN: f64 = 0.05;
        let small = SMALL_GAIN / self.ends.len() as f64;
        for _ in 0..ROUNDS {
            let sources = self.models(&demixing.times(&self.samples));
            let first = self.cost_under(&sources, demixing);
            let mut cost = first;
            for _ in 0..STEPS {
                let change = self.direction(&sources, demixing).times(demixing);
                let trial = |halvings: i32| {
                    let mut next = demixing.clone();
                    next.add_scaled(-(0.5_f64.powi(halvings)), &change);
                    (self.cost_under(&sources, &next), next)
                };
                let Some((lower, next)) =
                    (0..6).map(trial).find(|(next, _)| next.is_finite() && *next < cost)
                else {
                    break;
                };
                *demixing = next;
                if std::mem::replace(&mut cost, lower) - lower < small {
                    break;
                }
            }
            if first - cost < small * sources.len().pow(2) as f64 * 20.0 {
                break;
            }
        }
    }
}
