//! Blind separation of talkers in a room. The model is that of Nion, Mokios, Sidiropoulos and
//! Potamianos (2010).
//!
//! In each frequency bin the microphones hear `x = A s`, with uncorrelated talkers `s`. So the
//! covariances of blocks of time form a symmetric PARAFAC model, `R_k = A diag(p_k) Aᴴ`, which
//! [`crate::joint`] fits. [`separate`] takes an array, [`Options::plan`] a recording of any length,
//! and [`Stream`] live audio.
//!
//! | stage | modules |
//! | --- | --- |
//! | check the microphones | `recording`, `dropouts`, `microphones`, `clocks` |
//! | repair | `repair` |
//! | dereverberate | `dereverb` |
//! | pick the talkers | `count`, `knocks`, `band` |
//! | separate | `clip`, `model`, `align`; `crowd` for more talkers than microphones |
//! | filter | `wiener`, `noise` |

mod align;
mod band;
mod clip;
mod clocks;
mod count;
mod crowd;
mod dereverb;
mod dropouts;
mod input;
mod knocks;
mod microphones;
mod model;
mod noise;
mod overview;
mod places;
mod plan;
mod recording;
mod repair;
mod stft;
mod stream;
mod wiener;

use std::ops::RangeInclusive;

use polyad::ndarray::{Array2, ArrayView2};
use polyad::{Error, Result, Threads, require};

pub use noise::Noise;
pub use overview::{Spectrogram, turns};
pub use plan::Plan;
pub use recording::Recording;
pub use stream::Stream;

/// The most talkers.
pub(crate) const MAX_TALKERS: usize = 8;
/// The fewest and the most microphones.
pub(crate) const MIN_CHANNELS: usize = 2;
pub(crate) const MAX_CHANNELS: usize = 16;
/// The sample rates, in hertz, that the windows are made for.
pub(crate) const SAMPLE_RATES: RangeInclusive<f64> = 8_000.0..=96_000.0;

/// Speech has little energy above this many hertz.
const VOICE_LIMIT: f64 = 8_000.0;

/// Equally many samples of each microphone, or of each track.
pub type Channels = Vec<Vec<f64>>;

/// The settings of a separation.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The number of talkers, or `None` to estimate it.
    pub sources: Option<usize>,
    /// Whether to separate block by block, as a [`Stream`] does, and so follow talkers who move.
    pub online: bool,
    /// Whether to remove clicks, knocks and impulsive noise, where there is any.
    pub repair: bool,
    /// Whether to remove the echo of the room too. It cannot be combined with `online`.
    pub dereverb: bool,
    /// The most threads, or `None` for all. The result does not depend on it.
    pub threads: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self { sources: None, online: false, repair: true, dereverb: false, threads: None }
    }
}

impl Options {
    /// The defaults, for a known number of talkers.
    pub fn new(sources: usize) -> Self {
        Self { sources: Some(sources), ..Self::default() }
    }

    /// Checks the options against a recording's format.
    fn check(&self, channels: usize, sample_rate: f64) -> Result<()> {
        require!(channels != 1, "the recording is mono; separation needs two or more microphones");
        require!(
            (MIN_CHANNELS..=MAX_CHANNELS).contains(&channels),
            "the recording has {channels} channels, and must have {MIN_CHANNELS} to {MAX_CHANNELS}; an array is samples × channels"
        );
        require!(
            SAMPLE_RATES.contains(&sample_rate),
            "the sample rate is {sample_rate} Hz; it must be from {} to {} Hz",
            SAMPLE_RATES.start(),
            SAMPLE_RATES.end()
        );
        let sources = self.sources.unwrap_or(1);
        require!(
            (1..=MAX_TALKERS).contains(&sources),
            "sources is {sources}; it must be from 1 to {MAX_TALKERS}"
        );
        require!(
            sources <= channels || !self.online,
            "online, {sources} talkers need {sources} microphones, but the recording has {channels}"
        );
        require!(
            !(self.online && self.dereverb),
            "dereverb needs the whole recording, so it cannot work online"
        );
        require!(self.threads != Some(0), "threads is 0; it must be 1 or more");
        Ok(())
    }

    /// Reads a recording through to check it, and counts its talkers if need be.
    ///
    /// ```
    /// use polyad::{Error, ndarray::Array2};
    /// use polyad_signal::speech::Options;
    ///
    /// let audio = Array2::from_shape_fn((8_000, 3), |(n, m)| (0.1 * (n * m) as f64).sin());
    /// let plan = Options::new(2).plan(&mut audio.view(), 8_000.0)?;
    /// assert_eq!(plan.warnings[0], "microphone 1 is silent, and is left out");
    /// let mut samples = 0;
    /// plan.run(&mut audio.view(), |tracks| {
    ///     samples += tracks[0].len();
    ///     Ok::<(), Error>(())
    /// })?;
    /// assert_eq!(samples, plan.length);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn plan<R: Recording>(
        &self,
        recording: &mut R,
        sample_rate: f64,
    ) -> std::result::Result<Plan, R::Error> {
        Plan::new(self, recording, sample_rate)
    }
}

/// Turns samples × microphones into samples × talkers, each as heard at the first working
/// microphone.
///
/// ```
/// use polyad::ndarray::{Array2, array};
/// use polyad_signal::speech::{Options, separate};
///
/// let mut rng = polyad::random::generator(0, 0);
/// let turns = Array2::from_shape_fn((32_000, 2), |(n, talker)| {
///     let level = if n / 4_000 % 2 == talker { 1.0 } else { 0.05 };
///     level * polyad::random::normal::<f64>(&mut rng)
/// });
/// let audio = turns.dot(&array![[1.0, 0.5], [1.0, -0.8]]);
/// let tracks = separate(audio.view(), 8_000.0, &Options::new(2))?;
/// let error = |talker| (&tracks.column(0) - &turns.column(talker)).pow2().mean().unwrap();
/// assert!(error(0).min(error(1)) < 0.01);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn separate<T: Copy + Into<f64>>(
    mut audio: ArrayView2<'_, T>,
    sample_rate: f64,
    options: &Options,
) -> Result<Array2<f64>> {
    options.plan(&mut audio, sample_rate)?.collect(&mut audio, || Ok::<(), Error>(()))
}

/// Removes clicks and impulsive noise from samples × microphones, as [`separate`] does first.
///
/// ```
/// use polyad::ndarray::Array2;
///
/// let mut audio = Array2::from_shape_fn((8_000, 2), |(n, m)| (0.1 * (n + m) as f64).sin());
/// audio[[4_000, 0]] += 50.0;
/// let repaired = polyad_signal::speech::repair_clicks(audio.view(), 8_000.0)?;
/// assert!(repaired[[4_000, 0]].abs() < 2.0);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn repair_clicks<T: Copy + Into<f64>>(
    mut audio: ArrayView2<'_, T>,
    sample_rate: f64,
) -> Result<Array2<f64>> {
    Options::default().check(audio.ncols(), sample_rate)?;
    plan::check_length(audio.nrows(), sample_rate)?;
    let mut signals = audio.read(0..usize::MAX)?;
    recording::check_samples(&signals, 0)?;
    repair::repair(&mut signals, sample_rate, Threads::ALL);
    Ok(Array2::from_shape_fn(audio.dim(), |(n, channel)| signals[channel][n]))
}
