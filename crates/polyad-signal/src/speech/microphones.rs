//! Finds microphones that do not hear the room: dead ones, and those that hiss.
//!
//! A working microphone is coherent with the others. One that stands far from them may not be, but
//! its level still rises and falls with theirs. Each is judged beside the best.

use std::ops::Range;

use polyad::Threads;
use polyad::ndarray::{Array2, Axis};

use super::stft::{OVERLAP, Spectra, Stft};
use crate::joint::blocks::Blocks;
use crate::joint::lanes::{Complex, LANES, Real, total, wide};
use crate::joint::matrices::TINY;

/// Short enough to fall into the pauses between words.
const WINDOW_SECONDS: f64 = 0.064;
/// Voices are strong, and arrays coherent, below this many hertz.
const HIGHEST: f64 = 4_000.0;
/// With fewer frames for each microphone, chance makes all of them coherent.
const LEAST_FRAMES: usize = 4;
/// A microphone is faulty below these shares of the best one's coherence and agreement in level.
const COHERENT: f64 = 0.5;
const AGREEING: f64 = 0.6;
/// If no two agree, the best says nothing. Those are then faulty whose level varies less than this
/// share of the liveliest one's, and whose coherence is below this.
const LIVELY: f64 = 0.2;
const INCOHERENT: f64 = 0.1;

/// A fault that comes and goes is sought in parts of at least this many frames (2 s), where the best
/// microphone has this coherence. In a pause, none may have any.
const PART_FRAMES: usize = 32;
const CLEARLY_COHERENT: f64 = 0.5;

/// The lower bins of frames that do not overlap.
pub(super) struct LowBins {
    pub channels: usize,
    /// Each band holds its frames in turn, and `channels` values in each frame.
    pub bands: Vec<Vec<Complex>>,
    /// When each frame begins in the recording, in seconds.
    pub times: Vec<f64>,
    /// Hertz from one bin to the next.
    pub resolution: f64,
}

impl LowBins {
    /// Of signals that are equally long excerpts from these `starts`.
    pub fn new(signals: &[Vec<f64>], starts: &[usize], sample_rate: f64, threads: Threads) -> Self {
        let stft = Stft::new(WINDOW_SECONDS, sample_rate);
        let (size, channels) = (OVERLAP * stft.hop, signals.len());
        let (excerpt, bins) = (signals[0].len() / starts.len(), stft.bin(HIGHEST));
        let each = excerpt / size;
        let place = |frame: usize| (frame / each, frame % each * size);
        let rows = threads.map(starts.len() * each * channels, |row| {
            let (number, offset) = place(row / channels);
            let mut spectrum =
                stft.spectrum(&signals[row % channels], number * excerpt + offset + size);
            spectrum.truncate(bins);
            spectrum
        });
        let spectra = Spectra { channels, rows };
        let time =
            |(number, offset): (usize, usize)| (starts[number] + offset) as f64 / sample_rate;
        Self {
            channels,
            bands: threads.map(spectra.bands(), |band| spectra.band(band)),
            times: (0..spectra.frames()).map(place).map(time).collect(),
            resolution: sample_rate / size as f64,
        }
    }

    /// For each channel, the share of a bin's power that the others predict beyond chance.
    fn coherences(&self, frames: Range<usize>) -> Vec<f64> {
        let size = self.channels;
        let (values, frames) = (frames.start * size..frames.end * size, frames.len());
        let mut unexplained = vec![0.0; size];
        for band in self.bands.iter().map(|band| &band[values.clone()]) {
            let mut limited = band.to_vec();
            wide!({
                // No click may decide: each channel's loud frames are turned down to its mean.
                for channel in 0..size {
                    let mut powers = Vec::with_capacity(frames);
                    for frame in band.chunks_exact(size) {
                        powers.push(frame[channel].abs2());
                    }
                    let mean = total(&powers) / frames as f64 + TINY;
                    for (frame, &power) in limited.chunks_exact_mut(size).zip(&powers) {
                        frame[channel] = frame[channel] * (Real::ONE / power.max(mean).sqrt());
                    }
                }
                let mut covariance =
                    Blocks::of_vectors(size, &limited, frames).weighted(&[Real::ONE]);
                for n in 0..size {
                    covariance[(n, n)].re = covariance[(n, n)].re + 1e-9;
                }
                let mut inverse = covariance.clone();
                inverse.invert_definite();
                for n in 0..size {
                    unexplained[n] +=
                        (Real::ONE / (covariance[(n, n)].re * inverse[(n, n)].re)).sum();
                }
            });
        }
        let chance = (LANES * self.bands.len() * (frames + 1 - size)) as f64 / frames as f64;
        unexplained.iter().map(|sum| 1.0 - sum / chance).collect()
    }

    /// The covariance between the channels of the logarithm of a band's power.
    fn level_covariance(&self, frames: Range<usize>) -> Array2<f64> {
        let mut covariance = Array2::zeros((self.channels, self.channels));
        for band in self.bands.iter().step_by(2) {
            let mut levels = Array2::from_shape_fn((frames.len(), self.channels), |(t, n)| {
                band[(frames.start + t) * self.channels + n].abs2().sum()
            });
            // Digital silence counts as 60 dB down.
            levels += &(levels.sum_axis(Axis(0)) * (1e-6 / levels.nrows() as f64) + TINY);
            levels.mapv_inplace(f64::ln);
            levels -= &(levels.sum_axis(Axis(0)) / levels.nrows() as f64);
            for ((i, j), sum) in covariance.indexed_iter_mut() {
                *sum += levels.column(i).dot(&levels.column(j));
            }
        }
        covariance
    }

    /// For each channel, whether it hears the room.
    pub fn working(&self) -> Vec<bool> {
        if self.times.len() < LEAST_FRAMES * self.channels {
            return vec![true; self.channels];
        }
        let frames = 0..self.times.len();
        self.judge(&self.coherences(frames.clone()), frames)
    }

    /// For each channel, whether there is a part of the time in which it does not.
    pub fn lapses(&self) -> Vec<bool> {
        let parts = self.times.len() / PART_FRAMES.max(LEAST_FRAMES * self.channels);
        let (edge, mut lapses) =
            (|part: usize| part * self.times.len() / parts, vec![false; self.channels]);
        for frames in (0..parts).map(|part| edge(part)..edge(part + 1)) {
            let coherences = self.coherences(frames.clone());
            let (top, least) = (best(&coherences), coherences.iter().copied().fold(1.0, f64::min));
            if top > CLEARLY_COHERENT && least < COHERENT * top {
                let working = self.judge(&coherences, frames);
                lapses.iter_mut().zip(working).for_each(|(lapse, working)| *lapse |= !working);
            }
        }
        lapses
    }

    /// Whether each channel hears the room in these frames, over which it has these coherences.
    fn judge(&self, coherences: &[f64], frames: Range<usize>) -> Vec<bool> {
        let (channels, levels) = (0..self.channels, self.level_covariance(frames));
        let agreement = |i: usize| {
            let with = |j: usize| levels[[i, j]] / (levels[[i, i]] * levels[[j, j]] + TINY).sqrt();
            channels.clone().filter(|&j| j != i).map(with).fold(0.0, f64::max)
        };
        let agreements: Vec<f64> = channels.clone().map(agreement).collect();
        let variations = levels.diag().to_vec();
        let faulty = |n: usize| {
            if best(coherences) < INCOHERENT {
                variations[n] < LIVELY * best(&variations)
            } else {
                coherences[n] < COHERENT * best(coherences)
                    && agreements[n] < AGREEING * best(&agreements)
            }
        };
        channels.map(|n| !faulty(n)).collect()
    }
}

fn best(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}
