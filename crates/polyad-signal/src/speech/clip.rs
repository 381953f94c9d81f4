//! Separates a clip that fits in memory: bin by bin at a short window, which leaves enough frames
//! for each bin alone, and then coupled at a long one, which spans the reverberation.

use polyad::Threads;

use super::model::{Filters, Model};
use super::stft::Stft;
use super::{Channels, tune};

/// The two transforms that suit a length of clip.
pub(super) struct Windows {
    pub short: Stft,
    long: Stft,
    pub threads: Threads,
}

impl Windows {
    pub fn new(length: usize, sample_rate: f64, threads: Threads) -> Self {
        let factor = (length as f64 / sample_rate / 10.0).powf(tune("EXP", 0.6)).min(tune("CAP", 1.0));
        let stft = |seconds: f64| Stft::new(seconds * factor, sample_rate);
        Self { short: stft(tune("SHORT", 0.192)), long: stft(tune("LONG", 0.64)), threads }
    }

    /// The aligned model at the short window. Talkers keep the outputs that `start` gives them.
    pub fn rough(&self, signals: &[Vec<f64>], talkers: usize, start: Option<&Filters>) -> Model {
        let spectra = self.short.analyse(signals, self.threads);
        let mut model = Model::new(&self.short, &spectra, talkers, self.threads);
        let guide = start.map(|filters| {
            model.adopt(filters);
            model.guide()
        });
        model.fit_alone(tune("SWEEPS", 6.0) as usize, tune("BLOCK", 3.0) as usize);
        model.align(guide);
        model
    }

    /// One track a talker, as heard at the first microphone.
    pub fn separate(&self, signals: &[Vec<f64>], talkers: usize, start: Option<&Filters>) -> Channels {
        let (length, threads) = (signals[0].len(), self.threads);
        let rough = self.rough(signals, talkers, start).images();
        let rough = self.short.synthesise(&{ rough }, talkers, length, threads);
        let dimensions = signals.len().min(talkers + tune("SPARE", 2.0) as usize);
        let mut model = Model::new(&self.long, &self.long.analyse(signals, threads), dimensions, threads);
        model.imitate(&self.long.analyse(&{ rough }, threads));
        model.fit_coupled(tune("COUPLED", 5.0) as usize);
        self.long.synthesise(&model.talkers(talkers, 0), talkers, length, threads)
    }
}
