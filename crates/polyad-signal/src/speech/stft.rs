//! The short-time Fourier transform, with a Hann window on both sides and frames that overlap by
//! three quarters. The bin at the Nyquist frequency is dropped, so that bins fill whole bands.

use std::sync::Arc;

use polyad::{Threads, c32};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use super::{Channels, VOICE_LIMIT};
use crate::joint::lanes::{Complex, LANES, Real, wide};

/// Hops in one window.
pub(super) const OVERLAP: usize = 4;
/// `Σ hann²` over the frames that cover a sample.
const WINDOW_GAIN: f32 = 3.0 * OVERLAP as f32 / 8.0;

/// A band of one frame in single precision, which halves the memory that a sweep reads.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Packed([[f32; LANES]; 2]);

impl Packed {
    #[inline(always)]
    pub fn new(value: Complex) -> Self {
        let mut parts = [[0.0; LANES]; 2];
        for lane in 0..LANES {
            (parts[0][lane], parts[1][lane]) = (value.re.0[lane] as f32, value.im.0[lane] as f32);
        }
        Self(parts)
    }

    #[inline(always)]
    pub fn get(&self) -> Complex {
        let [re, im] = &self.0;
        Complex { re: Real::from_fn(|n| re[n].into()), im: Real::from_fn(|n| im[n].into()) }
    }
}

/// The squared size of a bin, in double precision so that it cannot overflow.
pub(super) fn power(bin: c32) -> f64 {
    f64::from(bin.re).powi(2) + f64::from(bin.im).powi(2)
}

/// Spectra, frame after frame and channel after channel within a frame.
pub(super) struct Spectra {
    pub channels: usize,
    pub rows: Vec<Vec<c32>>,
}

impl Spectra {
    pub fn frames(&self) -> usize {
        self.rows.len() / self.channels
    }

    /// The number of bands, each of [`LANES`] neighbouring bins.
    pub fn bands(&self) -> usize {
        self.rows[0].len() / LANES
    }

    /// One band of every row.
    pub fn band(&self, band: usize) -> Vec<Complex> {
        let mut values = Vec::with_capacity(self.rows.len());
        wide!(for row in &self.rows {
            let bins = &row.as_chunks::<LANES>().0[band];
            values.push(Complex {
                re: Real::from_fn(|lane| bins[lane].re.into()),
                im: Real::from_fn(|lane| bins[lane].im.into()),
            });
        });
        values
    }
}

/// The transform at one window length.
pub(super) struct Stft {
    pub hop: usize,
    sample_rate: f64,
    window: Vec<f32>,
    forward: Arc<dyn RealToComplex<f32>>,
    inverse: Arc<dyn ComplexToReal<f32>>,
}

impl Stft {
    /// A transform whose window lasts about `seconds`. Its length has small prime factors alone.
    pub fn new(seconds: f64, sample_rate: f64) -> Self {
        let wanted = seconds * sample_rate;
        let sizes = [1, 3, 5, 9, 15].into_iter().flat_map(|odd| (4..18).map(move |n| odd << n));
        let size: usize =
            sizes.min_by_key(|&size: &usize| size.abs_diff(wanted as usize)).unwrap_or(16);
        let hann = |n: usize| (std::f32::consts::PI * n as f32 / size as f32).sin().powi(2);
        let mut planner = RealFftPlanner::new();
        Self {
            hop: size / OVERLAP,
            sample_rate,
            window: (0..size).map(hann).collect(),
            forward: planner.plan_fft_forward(size),
            inverse: planner.plan_fft_inverse(size),
        }
    }

    /// The number of bins below a frequency.
    pub fn bin(&self, hertz: f64) -> usize {
        ((hertz / self.sample_rate).min(0.5) * self.window.len() as f64) as usize
    }

    /// The number of bands below [`VOICE_LIMIT`].
    pub fn voice_bands(&self) -> usize {
        (self.bin(VOICE_LIMIT) / LANES).max(1)
    }

    /// The samples that a frame shares with the next.
    pub fn shared(&self) -> usize {
        (OVERLAP - 1) * self.hop
    }

    /// The spectrum of the window that ends before sample `end`, with zeros outside the signal.
    pub fn spectrum(&self, signal: &[f64], end: usize) -> Vec<c32> {
        let size = self.window.len();
        let (skipped, scale) = (size.saturating_sub(end), 1.0 / size as f32);
        let samples = &signal[end.saturating_sub(size).min(signal.len())..];
        let (mut frame, mut spectrum) = (vec![0.0; size], self.forward.make_output_vec());
        wide!(for ((out, weight), &sample) in
            frame[skipped..].iter_mut().zip(&self.window[skipped..]).zip(samples)
        {
            *out = sample as f32 * weight * scale;
        });
        self.forward.process(&mut frame, &mut spectrum).expect("the lengths are the plan's");
        spectrum
    }

    /// Every frame that covers a sample. The first begins [`Stft::shared`] samples early.
    pub fn analyse(&self, signals: &[Vec<f64>], threads: Threads) -> Spectra {
        let (channels, frames) =
            (signals.len(), (signals[0].len() + self.shared()).div_ceil(self.hop));
        let row =
            |row: usize| self.spectrum(&signals[row % channels], (row / channels + 1) * self.hop);
        Spectra { channels, rows: threads.map(frames * channels, row) }
    }

    /// The sum of the frames, from the first sample of the first to the last of the last. Each
    /// band holds its frames in turn, and `tracks` values in each frame.
    pub fn overlap_add(&self, bands: &[Vec<Packed>], tracks: usize, threads: Threads) -> Channels {
        let frames = bands[0].len() / tracks;
        threads.map(tracks, |track| {
            let mut signal = vec![0.0; frames * self.hop + self.shared()];
            let (mut spectrum, mut samples) =
                (self.inverse.make_input_vec(), self.inverse.make_output_vec());
            let mut scratch = self.inverse.make_scratch_vec();
            wide!(for frame in 0..frames {
                for (bins, band) in spectrum.as_chunks_mut::<LANES>().0.iter_mut().zip(bands) {
                    let [re, im] = &band[frame * tracks + track].0;
                    for lane in 0..LANES {
                        bins[lane] = c32::new(re[lane], im[lane]);
                    }
                }
                (spectrum[0].im, spectrum[bands.len() * LANES]) = (0.0, c32::ZERO);
                self.inverse
                    .process_with_scratch(&mut spectrum, &mut samples, &mut scratch)
                    .expect("the lengths are the plan's, and the outer bins are real");
                let sums = signal[frame * self.hop..].iter_mut();
                for ((sum, sample), weight) in sums.zip(&samples).zip(&self.window) {
                    *sum += f64::from(sample * weight * WINDOW_GAIN.recip());
                }
            });
            signal
        })
    }

    /// The inverse of [`Stft::analyse`] for signals of `length` samples.
    pub fn synthesise(
        &self,
        bands: &[Vec<Packed>],
        tracks: usize,
        length: usize,
        threads: Threads,
    ) -> Channels {
        let mut signals = self.overlap_add(bands, tracks, threads);
        for signal in &mut signals {
            signal.truncate(self.shared() + length);
            signal.drain(..self.shared());
        }
        signals
    }
}
