//! Separates a clip that fits in memory: bin by bin at a short window, which leaves enough frames
//! for each bin alone, and then coupled at a long one, which spans the reverberation.

use polyad::Threads;

use super::Channels;
use super::model::{Filters, Model};
use super::stft::Stft;

/// The windows, for a clip of `FULL_SECONDS` or more. Shorter clips shrink them by this power of
/// the length, which trades the reverberation they span against the number of frames.
const SHORT_SECONDS: f64 = 0.192;
const LONG_SECONDS: f64 = 0.64;
const FULL_SECONDS: f64 = 10.0;
const SHRINKING: f64 = 0.6;
/// Frames in each covariance of the short window: about a syllable.
const BLOCK_FRAMES: usize = 3;
/// Outputs beyond the talkers, which collect reverberation. Each costs time and frames to fit.
const SPARE_OUTPUTS: usize = 2;
/// The effort of each step. More gains little in simulated rooms.
const OWN_SWEEPS: usize = 6;
const ALIGN_PASSES: usize = 2;
const COUPLED_SWEEPS: usize = 6;
const WIENER_UPDATES: usize = 7;

/// The two transforms that suit a length of clip.
pub(super) struct Windows {
    pub short: Stft,
    long: Stft,
    pub threads: Threads,
}

impl Windows {
    pub fn new(length: usize, sample_rate: f64, threads: Threads) -> Self {
        let factor = (length as f64 / sample_rate / FULL_SECONDS).powf(SHRINKING).min(1.0);
        let stft = |seconds: f64| Stft::new(seconds * factor, sample_rate);
        Self { short: stft(SHORT_SECONDS), long: stft(LONG_SECONDS), threads }
    }

    /// The aligned model at the short window. Talkers keep the outputs that `start` gives them.
    pub fn rough(&self, signals: &[Vec<f64>], talkers: usize, start: Option<&Filters>) -> Model {
        let spectra = self.short.analyse(signals, self.threads);
        let mut model = Model::new(&self.short, &spectra, talkers, self.threads);
        let guide = start.map(|filters| {
            model.adopt(filters);
            model.guide()
        });
        model.fit_alone(OWN_SWEEPS, BLOCK_FRAMES);
        model.align(ALIGN_PASSES, guide);
        model
    }

    /// One track a talker, as heard at the first microphone.
    pub fn separate(
        &self,
        signals: &[Vec<f64>],
        talkers: usize,
        start: Option<&Filters>,
    ) -> Channels {
        let (length, threads) = (signals[0].len(), self.threads);
        let rough = self.rough(signals, talkers, start).images();
        let rough = self.short.synthesise(&{ rough }, talkers, length, threads);
        let dimensions = signals.len().min(talkers + SPARE_OUTPUTS);
        let mut model =
            Model::new(&self.long, &self.long.analyse(signals, threads), dimensions, threads);
        model.imitate(&self.long.analyse(&{ rough }, threads));
        model.fit_coupled(COUPLED_SWEEPS);
        self.long.synthesise(&model.talkers(talkers, 0, WIENER_UPDATES), talkers, length, threads)
    }
}
