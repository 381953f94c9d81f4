//! The inverse covariance `J` of a short stretch of sound, under a multichannel autoregressive model.

use super::envelope::{Envelope, dot};

/// Past samples of each channel in the predictor.
pub(super) const ORDER: usize = 16;
const LAGS: usize = 2 * ORDER + 1;
/// Diagonal loading of the covariance, relative to its mean diagonal entry.
const RIDGE: f64 = 1e-7;
/// Samples filtered at once: enough vectors to hide the latency of an addition.
const RUN: usize = 32;

/// `J[(t, a), (t + lag, b)]`, which does not depend on `t` and is zero beyond [`ORDER`].
pub(super) struct Precision {
    channels: usize,
    entries: Vec<[f64; LAGS]>,
}

impl Precision {
    /// The least-squares model, unless the sound is silent.
    #[inline(always)]
    pub fn fit(sound: &[Vec<f64>]) -> Option<Self> {
        let (channels, terms) = (sound.len(), sound[0].len() - ORDER);
        let size = (ORDER + 1) * channels;
        // The covariance of stacked samples. Each block is the one before it, moved by a sample.
        let mut covariance = Envelope::default();
        let mut row = Vec::with_capacity(size);
        for i in 0..size {
            let (lag, first) = (i / channels, &sound[i % channels]);
            row.clear();
            for other in lag..=ORDER {
                for second in &sound[if other == lag { i % channels } else { 0 }..] {
                    row.push(if lag == 0 {
                        dot::<RUN>(&first[..terms], &second[other..])
                    } else {
                        covariance.row(i - channels)[row.len()] - first[lag - 1] * second[other - 1]
                            + first[terms + lag - 1] * second[terms + other - 1]
                    });
                }
            }
            covariance.push_row(row.iter().copied());
        }
        let ridge = RIDGE * (0..size).map(|i| covariance.row(i)[0]).sum::<f64>() / size as f64;
        (0..size).for_each(|i| covariance.add_to_diagonal(i, ridge));
        let factor = covariance.factor()?;

        // The last columns of the factor's inverse are filters that make the sound white.
        let mut entries = vec![[0.0; LAGS]; channels * channels];
        for output in 0..channels {
            let mut taps = vec![0.0; size];
            taps[size - channels + output] = (terms as f64).sqrt();
            factor.solve_upper(&mut taps);
            for b in 0..channels {
                let second: [f64; ORDER + 1] = std::array::from_fn(|lag| taps[lag * channels + b]);
                for (i, &tap) in taps.iter().enumerate() {
                    let lags = &mut entries[i % channels * channels + b][ORDER - i / channels..];
                    lags.iter_mut().zip(second).for_each(|(entry, other)| *entry += tap * other);
                }
            }
        }
        Some(Self { channels, entries })
    }

    /// The entry between channel `a`, and channel `b` a `lag` later.
    #[inline(always)]
    pub fn entry(&self, a: usize, b: usize, lag: usize) -> f64 {
        self.entries[a * self.channels + b][ORDER + lag]
    }

    /// Channel `a` of `J sound`, without the first and last [`ORDER`] samples.
    #[inline(always)]
    pub fn apply(&self, a: usize, sound: &[Vec<f64>]) -> Vec<f64> {
        let mut product = vec![0.0; sound[0].len() - 2 * ORDER];
        for start in (0..product.len()).step_by(RUN) {
            let start = start.min(product.len() - RUN);
            let mut sums = [0.0; RUN];
            for (taps, channel) in self.entries[a * self.channels..].iter().zip(sound) {
                for (tap, run) in taps.iter().zip(channel[start..].array_windows::<RUN>()) {
                    for n in 0..RUN {
                        sums[n] += tap * run[n];
                    }
                }
            }
            product[start..][..RUN].copy_from_slice(&sums);
        }
        product
    }
}
