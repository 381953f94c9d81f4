//! Steady noise: its level in each bin, and a filter that takes what is left of it out of a track.

use polyad::Threads;
use polyad::robust::quantile as rank;

use super::Channels;
use super::microphones::LowBins;
use super::stft::{Packed, Stft};
use crate::joint::blocks::Blocks;
use crate::joint::lanes::{Complex, LANES, Real, total, wide};
use crate::joint::matrices::TINY;

/// Noise fills the pauses, so the lowest levels of a band pile up, whereas an echo dies away. A band
/// holds noise if these two quantiles of its level are within this ratio.
const LOWEST: [f64; 2] = [0.05, 0.2];
const PILED_UP: f64 = 2.5;
/// The mean level of noise over the low quantiles that are taken of it here.
const ABOVE_QUANTILE: f64 = 2.0;
/// Under a smaller share of noise, the method for quiet rooms does better.
const AUDIBLE: f64 = 0.01;
/// Noise from everywhere is coherent below this many hertz, at microphones a hand apart.
const COHERENT_BELOW: f64 = 1_000.0;
/// Above them, noise from one place has a larger mean squared coherence than this.
const FROM_ONE_PLACE: f64 = 0.25;
/// The window of the filter, the quantile that it takes for the floor, and its least gain.
const WINDOW_SECONDS: f64 = 0.064;
const FLOOR: f64 = 0.1;
const LEAST_GAIN: f64 = 0.1;

/// Steady noise in a recording.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Noise {
    /// Its share of the power from 125 Hz to 4 kHz.
    pub share: f64,
    /// Whether it comes from one place, as that of a fan does.
    pub directional: bool,
}

impl std::fmt::Display for Noise {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let origin = if self.directional { "one place" } else { "all sides" };
        write!(f, "steady noise, mostly from {origin}, has {:.0}% of the power", 100.0 * self.share)
    }
}

impl Noise {
    /// The noise in these signals, if there is enough to matter.
    pub(super) fn measure(
        signals: &[Vec<f64>],
        sample_rate: f64,
        threads: Threads,
    ) -> Option<Self> {
        let LowBins { channels, bands, resolution, .. } =
            LowBins::new(signals, &[0], sample_rate, threads);
        let (mut noise, mut whole, mut coherences) = (0.0, 0.0, Vec::new());
        // The lowest band holds rumble, which does not disturb voices.
        for (n, band) in bands.iter().enumerate().skip(1) {
            let level = |frame: &[Complex]| frame.iter().map(|value| value.abs2().sum()).sum();
            let levels: Vec<f64> = band.chunks_exact(channels).map(level).collect();
            let heard = levels.iter().copied().filter(|&level| level > 0.0);
            let [low, high] = LOWEST.map(|share| rank(heard.clone(), share));
            whole += heard.clone().sum::<f64>();
            if high < PILED_UP * low {
                noise += ABOVE_QUANTILE * low * heard.count() as f64;
                if resolution * (n * LANES) as f64 >= COHERENT_BELOW {
                    let quiet = band
                        .chunks_exact(channels)
                        .zip(&levels)
                        .filter(|(_, level)| **level <= high);
                    let quiet: Vec<Complex> = quiet.flat_map(|(frame, _)| frame).copied().collect();
                    coherences.push(coherence(&quiet, channels));
                }
            }
        }
        // A hum has nothing at high frequencies, and comes from a machine.
        let directional =
            coherences.iter().sum::<f64>() >= FROM_ONE_PLACE * coherences.len() as f64;
        (noise > AUDIBLE * whole).then(|| Self { share: (noise / whole).min(1.0), directional })
    }
}

/// The mean squared coherence of these frames, over the pairs of channels and the bins.
fn coherence(frames: &[Complex], channels: usize) -> f64 {
    let sum = Blocks::of_vectors(channels, frames, frames.len() / channels).weighted(&[Real::ONE]);
    let pairs = (0..channels).flat_map(|i| (0..i).map(move |j| (i, j)));
    let of_pair = |(i, j)| (sum[(i, j)].abs2() / (sum[(i, i)].re * sum[(j, j)].re + TINY)).sum();
    pairs.clone().map(of_pair).sum::<f64>() / (LANES * pairs.count()) as f64
}

/// The mean of each power and its neighbours in time and frequency.
#[inline(always)]
pub(super) fn smooth(powers: &[Real]) -> Vec<Real> {
    let mut smooth = Vec::with_capacity(powers.len());
    for t in 0..powers.len() {
        let sum = powers[t.saturating_sub(1)] + powers[t] + powers[(t + 1).min(powers.len() - 1)];
        smooth.push((sum + sum.neighbours()) * (1.0 / 9.0));
    }
    smooth
}

/// The level that this `share` of the powers lie below, by bisection of its logarithm.
#[inline(always)]
fn quantile(powers: &[Real], share: f64) -> Real {
    /// The search starts 20 dB under the mean, and ends within 0.2 dB.
    const START: f64 = 0.01;
    const STEPS: usize = 7;
    let count = powers.len() as f64;
    let (mut level, mut ratio) = (total(powers) * (START / count), 10.0_f64);
    for _ in 0..STEPS {
        let mut below = Real::ZERO;
        for &power in powers {
            below += level.above(power, Real::ONE, Real::ZERO);
        }
        level = below.above(Real::splat(share * count), level * ratio.recip(), level * ratio);
        ratio = ratio.sqrt();
    }
    level
}

/// Wiener-filters each track against its own steady floor.
pub(super) fn suppress(tracks: &[Vec<f64>], sample_rate: f64, threads: Threads) -> Channels {
    let stft = Stft::new(WINDOW_SECONDS, sample_rate);
    let (count, spectra) = (tracks.len(), stft.analyse(tracks, threads));
    let bands = threads.map(spectra.bands(), |band| {
        let values: Vec<Complex> = spectra.band(band);
        let mut filtered = vec![Packed::new(Complex::ZERO); values.len()];
        wide!(for track in 0..count {
            let mut powers = Vec::with_capacity(spectra.frames());
            for frame in values.chunks_exact(count) {
                powers.push(frame[track].abs2());
            }
            let powers = smooth(&powers);
            let floor = quantile(&powers, FLOOR) * ABOVE_QUANTILE;
            for (t, &power) in powers.iter().enumerate() {
                let gain = (Real::ONE - floor / (power + TINY)).max(Real::splat(LEAST_GAIN));
                filtered[t * count + track] = Packed::new(values[t * count + track] * gain);
            }
        });
        filtered
    });
    drop(spectra);
    stft.synthesise(&bands, count, tracks[0].len(), threads)
}
