//! The PARAFAC models of all bins, and the two ways to fit them: each bin alone, or with variances
//! that neighbouring bins share. The second is independent vector analysis (Kim et al., 2007; Ono,
//! 2011).

use polyad::Threads;

use super::align::{self, Order, Profiles};
use super::band::{Band, Subspace};
use super::stft::{Packed, Spectra, Stft};
use super::wiener;
use crate::joint::blocks::Blocks;
use crate::joint::lanes::{LANES, Real, dot, wide};
use crate::joint::matrices::Matrices;
use crate::joint::own_weights;

/// Added to each variance, relative to its mean, so that pauses do not dominate the fit.
const OWN_FLOOR: f64 = 3e-3;
/// A variance that many bins share is steadier, and needs less.
const COUPLED_FLOOR: f64 = 1e-4;

/// For each band, a matrix from the microphones to the outputs.
pub(super) type Filters = Vec<Matrices>;

/// Whitened spectra and their demixing matrices.
pub(super) struct Model {
    bands: Vec<Band>,
    demixing: Vec<Matrices>,
    /// The weight of each frame in the fit, up to a factor.
    importance: Vec<f64>,
    /// Higher bands do not vote on the order of the talkers.
    voice_bands: usize,
    threads: Threads,
}

impl Model {
    /// A model whose outputs are so many white `dimensions` of the `subspace`.
    pub fn new(
        stft: &Stft,
        spectra: &Spectra,
        dimensions: usize,
        subspace: Subspace,
        threads: Threads,
    ) -> Self {
        let bands =
            threads.map(spectra.bands(), |band| Band::new(spectra, band, dimensions, subspace));
        Self {
            demixing: vec![Matrices::identity(dimensions); bands.len()],
            importance: vec![1.0; spectra.frames()],
            voice_bands: stft.voice_bands(),
            bands,
            threads,
        }
    }

    fn each<R: Send>(&self, work: impl Fn(usize, &Band, &Matrices) -> R + Sync) -> Vec<R> {
        self.threads.map(self.bands.len(), |n| work(n, &self.bands[n], &self.demixing[n]))
    }

    /// Sets how much each frame counts, from its age in frames.
    pub fn weigh(&mut self, weight: impl Fn(usize) -> f64) {
        for (age, importance) in self.importance.iter_mut().rev().enumerate() {
            *importance = weight(age);
        }
    }

    /// The negative log-likelihood a bin of the last `length` frames, up to a constant. It does not
    /// depend on the order or the scale of the outputs.
    pub fn surprise(&self, length: usize) -> f64 {
        let bands = self.each(|_, band, demixing| {
            let mut ratio = Real::ONE / demixing.squared_volume();
            for power in band.latest(length).powers(demixing) {
                ratio = ratio * power;
            }
            ratio.0.iter().map(|ratio| ratio.ln()).sum::<f64>()
        });
        bands.iter().sum::<f64>() / (LANES * bands.len()) as f64
    }

    /// The share of each run of `length` frames in the fit.
    fn shares(&self, length: usize) -> Vec<Real> {
        let total: f64 = self.importance.iter().sum();
        self.importance
            .chunks(length)
            .map(|run| Real::splat(run.iter().sum::<f64>() / total))
            .collect()
    }

    /// Starts from the filters that come nearest to these tracks.
    pub fn imitate(&mut self, tracks: &Spectra) {
        self.demixing = self.each(|n, band, _| band.regress(&tracks.band(n), tracks.channels));
    }

    /// Starts from the filters of another model.
    pub fn adopt(&mut self, filters: &Filters) {
        self.demixing = self.each(|n, band, _| band.adopt(&filters[n]));
    }

    pub fn filters(&self) -> Filters {
        self.each(|_, band, demixing| demixing.times(&band.whitening))
    }

    /// For each band, the matrix from the outputs to the microphones.
    pub fn mixing(&self) -> Vec<Matrices> {
        self.each(|_, band, demixing| band.mixing(demixing))
    }

    /// Reorders the outputs of all bins alike.
    pub fn reorder(&mut self, order: Order) {
        self.demixing.iter_mut().for_each(|demixing| align::reorder(demixing, &[order; LANES]));
    }

    /// Fits each bin alone to the covariances of runs of `length` frames.
    pub fn fit_alone(&mut self, sweeps: usize, length: usize) {
        let shares = self.shares(length);
        self.demixing = self.each(|_, band, demixing| {
            let (blocks, mut demixing) = (band.blocks(length), demixing.clone());
            for _ in 0..sweeps {
                let weights = own_weights(blocks.powers(&demixing), &shares, OWN_FLOOR);
                blocks.sweep(&mut demixing, &weights);
            }
            demixing
        });
    }

    /// When each output of each bin dominates.
    pub fn profiles(&self) -> Vec<Profiles> {
        self.each(|_, band, demixing| {
            Profiles::new(&band.outputs(demixing), &band.mixing(demixing))
        })
    }

    /// When each output dominates over all frequencies, as a guide for [`Model::align`].
    pub fn guide(&self) -> Vec<f64> {
        align::centroid(&self.profiles()[..self.voice_bands])
    }

    /// Gives each talker the same output in every bin: that which it has in `guide`, if given.
    pub fn align(&mut self, passes: usize, guide: Option<Vec<f64>>) {
        let mut profiles = self.profiles();
        align::align(&mut profiles, self.voice_bands, passes, guide);
        for (profiles, demixing) in profiles.iter().zip(&mut self.demixing) {
            align::reorder(demixing, &profiles.orders);
        }
    }

    /// Fits frame by frame, with each variance the mean over a bin and eight on either side. That
    /// steadies the fit when frames are few, and keeps the bins in order.
    pub fn fit_coupled(&mut self, sweeps: usize) {
        let shares = self.shares(1);
        let mut levels =
            self.each(|_, band, demixing| relative_levels(&band.blocks(1), demixing, &shares));
        // The share of the band below and of the band above in each bin's neighbourhood.
        let below = Real::from_fn(|lane| (LANES - lane) as f64 / LANES as f64);
        let above = Real::from_fn(|lane| (lane + 1) as f64 / LANES as f64);
        let scale = 1.0 / (2 * LANES + 1) as f64;
        for _ in 0..sweeps {
            let swept = self.each(|n, band, demixing| {
                let [lower, own, upper] =
                    [n.saturating_sub(1), n, (n + 1).min(levels.len() - 1)].map(|n| &levels[n]);
                let mut weights = Vec::with_capacity(own.len());
                wide!(for (k, &share) in (0..own.len()).zip(shares.iter().cycle()) {
                    let variance = (below * lower[k] + above * upper[k] + own[k]) * scale;
                    weights.push(share / (variance + COUPLED_FLOOR));
                });
                let (blocks, mut demixing) = (band.blocks(1), demixing.clone());
                blocks.sweep(&mut demixing, &weights);
                let levels = relative_levels(&blocks, &demixing, &shares);
                (demixing, levels)
            });
            (self.demixing, levels) = swept.into_iter().unzip();
        }
    }

    /// Every output as heard at the first microphone.
    pub fn images(&self) -> Vec<Vec<Packed>> {
        self.each(|_, band, demixing| band.images(demixing))
    }

    /// The first `talkers` outputs after a Wiener filter among themselves, which takes nothing back
    /// from the spare outputs.
    pub fn talkers_alone(&self, talkers: usize, updates: usize) -> Vec<Vec<Packed>> {
        self.each(|_, band, demixing| {
            let values = demixing.values[..talkers * demixing.columns].to_vec();
            let outputs = band.outputs(&Matrices { rows: talkers, values, ..*demixing });
            wiener::filter(&outputs, &band.gains(demixing)[..talkers], talkers, 0, updates)
        })
    }

    /// The first `talkers` outputs after a Wiener filter of so many `updates`, from frame `first` on.
    pub fn talkers(&self, talkers: usize, first: usize, updates: usize) -> Vec<Vec<Packed>> {
        self.each(|_, band, demixing| {
            wiener::filter(&band.outputs(demixing), &band.gains(demixing), talkers, first, updates)
        })
    }
}

/// Each output's power over its mean, summed over the bins of a band; output after output.
fn relative_levels(blocks: &Blocks, demixing: &Matrices, shares: &[Real]) -> Vec<f64> {
    let powers = blocks.powers(demixing);
    let mut levels = Vec::with_capacity(powers.len());
    wide!(for powers in powers.chunks(shares.len()) {
        let scale = Real::ONE / dot(powers, shares);
        for &power in powers {
            levels.push((power * scale).sum());
        }
    });
    levels
}
