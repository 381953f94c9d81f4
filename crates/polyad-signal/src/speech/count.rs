//! Counts the talkers. The sound is split into as many tracks as there could be talkers. A track
//! that is left over holds the reverberation of another, and so rises and falls with it.

use polyad::ndarray::{Array1, Array2, Axis};

use super::clip::Windows;
use super::stft::power;
use super::{MAX_TALKERS, MIN_TALKERS};

/// A track with a smaller share of the energy (−18 dB) is noise.
const LEAST_SHARE: f64 = 0.015;
/// Frames below this share of the mean power are pauses of everyone, in which all tracks agree.
const PAUSE: f64 = 0.01;
/// The frequencies in hertz at which voices are compared.
const VOICED: [f64; 2] = [60.0, 4000.0];
/// A track that is more like a stronger one is its echo. The limit was chosen in simulated rooms.
const ECHO: f64 = 0.28;

/// How a track rises and falls, in each bin and over all of them.
struct Contour {
    energy: f64,
    parts: [Array1<f64>; 2],
}

impl Contour {
    /// From powers, frames × bins.
    fn new(powers: &Array2<f64>) -> Self {
        let relative = powers / (powers.sum_axis(Axis(0)) + f64::MIN_POSITIVE);
        let overall = relative.sum_axis(Axis(1)).insert_axis(Axis(1));
        let standardise = |powers: Array2<f64>| {
            // The fourth root is near loudness, and keeps a few peaks from deciding.
            let mut loudness = powers.sqrt().sqrt();
            loudness -= &(loudness.sum_axis(Axis(0)) / powers.nrows() as f64);
            let norms = (loudness.pow2().sum_axis(Axis(0)) * powers.ncols() as f64).sqrt();
            (loudness / (norms + f64::MIN_POSITIVE)).into_flat()
        };
        Self { energy: powers.sum(), parts: [relative, overall].map(standardise) }
    }

    /// The mean of the two correlations.
    fn likeness(&self, other: &Self) -> f64 {
        self.parts.iter().zip(&other.parts).map(|(a, b)| a.dot(b) / 2.0).sum()
    }
}

pub(super) fn count(windows: &Windows, signals: &[Vec<f64>]) -> usize {
    let tracks = windows.separate(signals, signals.len().min(MAX_TALKERS), None);
    let [low, high] = VOICED.map(|hertz| windows.short.bin(hertz));
    let powers = |track: &Vec<f64>| {
        let rows = windows.short.analyse(std::slice::from_ref(track), windows.threads).rows;
        Array2::from_shape_fn((rows.len(), high - low), |(frame, bin)| {
            power(rows[frame][low + bin])
        })
    };
    let powers: Vec<Array2<f64>> = tracks.iter().map(powers).collect();
    let levels: Array1<f64> = powers
        .iter()
        .fold(Array1::zeros(powers[0].nrows()), |sum, one| sum + one.sum_axis(Axis(1)));
    let (whole, frames) = (levels.sum(), levels.len());
    let active: Vec<usize> =
        (0..frames).filter(|&n| levels[n] >= PAUSE * whole / frames as f64).collect();
    let mut contours: Vec<_> =
        powers.iter().map(|one| Contour::new(&one.select(Axis(0), &active))).collect();
    contours.sort_by(|a, b| b.energy.total_cmp(&a.energy));
    let is_talker = |&(rank, track): &(usize, &Contour)| {
        track.energy > LEAST_SHARE * whole
            && contours[..rank].iter().all(|other| track.likeness(other) < ECHO)
    };
    contours.iter().enumerate().filter(is_talker).count().max(MIN_TALKERS)
}
