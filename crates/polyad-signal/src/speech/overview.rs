//! Spectrograms small enough to draw, however long the sound, and who speaks when.

use std::ops::Range;

use polyad::ndarray::{Array2, Axis};

use super::VOICE_LIMIT;
use super::stft::{OVERLAP, Stft, power};

/// Short enough to show syllables, and long enough to show the harmonics of a voice.
const WINDOW_SECONDS: f64 = 0.032;
/// The most columns: about one a pixel.
const MOST_COLUMNS: usize = 1000;
/// A track counts as speaking within this share of the loudest track's usual power (−25 dB) …
const AUDIBLE: f64 = 3e-3;
/// … and of the loudest track at that moment (−13 dB). What is weaker may have leaked from it.
const NOT_LEAKAGE: f64 = 0.05;
/// The usual power of a track is this quantile over time.
const USUAL: f64 = 0.95;
/// A shorter pause does not end a turn, and a shorter sound is not one.
const PAUSE_SECONDS: f64 = 0.3;
const LEAST_TURN_SECONDS: f64 = 0.1;

/// The power of one signal over time and frequency, built up piece by piece.
///
/// ```
/// use polyad_signal::speech::{Spectrogram, turns};
///
/// let tone: Vec<f64> = (0..8_000).map(|n| (0.3 * n as f64).sin()).collect();
/// let mut spectrogram = Spectrogram::new(16_000, 8_000.0);
/// spectrogram.push(&[0.0; 8_000]);
/// spectrogram.push(&tone);
/// let turn = &turns(&[spectrogram])[0][0];
/// assert!((turn.start - 1.0).abs() < 0.05 && turn.end == 2.0);
/// ```
pub struct Spectrogram {
    stft: Stft,
    sample_rate: f64,
    length: usize,
    /// Samples that the next frame needs.
    pending: Vec<f64>,
    frames: usize,
    sums: Array2<f64>,
    counts: Vec<f64>,
}

impl Spectrogram {
    /// An empty spectrogram for a signal of `length` samples.
    pub fn new(length: usize, sample_rate: f64) -> Self {
        let stft = Stft::new(WINDOW_SECONDS, sample_rate);
        let size = OVERLAP * stft.hop;
        let bins = stft.bin(VOICE_LIMIT);
        let columns = (length / size).clamp(1, MOST_COLUMNS);
        Self {
            pending: vec![0.0; size / 4],
            sums: Array2::zeros((columns, bins)),
            counts: vec![0.0; columns],
            frames: 0,
            length: length.max(1),
            stft,
            sample_rate,
        }
    }

    /// Adds the next samples.
    pub fn push(&mut self, samples: &[f64]) {
        self.pending.extend(samples);
        let (size, mut used) = (OVERLAP * self.stft.hop, 0);
        while used + size <= self.pending.len() {
            let columns = self.counts.len();
            let column = (self.frames * size / 2 * columns / self.length).min(columns - 1);
            let spectrum = self.stft.spectrum(&self.pending, used + size);
            for (sum, bin) in self.sums.row_mut(column).iter_mut().zip(spectrum) {
                *sum += power(bin);
            }
            self.counts[column] += 1.0;
            (self.frames, used) = (self.frames + 1, used + size / 2);
        }
        self.pending.drain(..used);
    }

    /// The mean power in equal steps of time (rows) and of frequency (columns), from zero.
    pub fn powers(&self) -> Array2<f64> {
        Array2::from_shape_fn(self.sums.dim(), |at| self.sums[at] / self.counts[at.0].max(1.0))
    }

    /// The duration.
    pub fn seconds(&self) -> f64 {
        self.length as f64 / self.sample_rate
    }

    /// The upper edge in hertz.
    pub fn highest(&self) -> f64 {
        self.sums.ncols() as f64 * self.sample_rate / (OVERLAP * self.stft.hop) as f64
    }
}

/// For each separated track, the spans in seconds during which it speaks. See [`Spectrogram`].
pub fn turns(tracks: &[Spectrogram]) -> Vec<Vec<Range<f64>>> {
    let levels: Vec<Vec<f64>> =
        tracks.iter().map(|track| track.powers().sum_axis(Axis(1)).to_vec()).collect();
    let usual = |levels: &Vec<f64>| {
        let rank = (USUAL * levels.len() as f64) as usize;
        *levels.clone().select_nth_unstable_by(rank, f64::total_cmp).1
    };
    let audible = AUDIBLE * levels.iter().map(usual).fold(0.0, f64::max);
    let loudest =
        |step: usize| levels.iter().filter_map(|all| all.get(step).copied()).fold(0.0, f64::max);
    let spans = |(track, own): (&Spectrogram, &Vec<f64>)| {
        let time = |step: usize| track.seconds() * step as f64 / own.len() as f64;
        let mut spans: Vec<Range<f64>> = Vec::new();
        for step in
            (0..own.len()).filter(|&step| own[step] > audible.max(NOT_LEAKAGE * loudest(step)))
        {
            match spans.last_mut() {
                Some(last) if time(step) - last.end < PAUSE_SECONDS => last.end = time(step + 1),
                _ => spans.push(time(step)..time(step + 1)),
            }
        }
        spans.retain(|span| span.end - span.start >= LEAST_TURN_SECONDS);
        spans
    };
    tracks.iter().zip(&levels).map(spans).collect()
}
