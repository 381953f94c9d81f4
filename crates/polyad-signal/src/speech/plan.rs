//! Takes a whole recording through separation, in bounded memory.
//!
//! A long recording is cut into segments. Each starts from the filters of a digest, made of
//! excerpts from end to end, so a talker returns to the same track however long the pause.

use std::ops::Range;

use polyad::ndarray::{Array2, ShapeBuilder, aview1, s};
use polyad::{Threads, require};

use super::clip::Windows;
use super::model::Filters;
use super::recording::{Recording, Survey};
use super::{Channels, MIN_TALKERS, Options, Spectrogram, Stream, count, repair};

/// A shorter clip has too few frames for any window.
const LEAST_SECONDS: f64 = 0.25;
/// The longest segment. Longer ones separate little better, and follow changes in the room worse.
const SEGMENT_SECONDS: f64 = 30.0;
/// Neighbouring segments fade into each other over this long, which is twice the long window.
const FADE_SECONDS: f64 = 1.0;
/// The length of the digest, and of each excerpt in it.
const DIGEST_SECONDS: f64 = 90.0;
const EXCERPT_SECONDS: f64 = 1.0;
/// The most samples of all channels in a segment or the digest, which bounds the memory.
const MOST_SAMPLES: usize = 12_000_000;

/// A checked recording, ready to be separated. [`Options::plan`] makes it.
pub struct Plan {
    /// The number of tracks, given or estimated.
    pub sources: usize,
    /// The samples in each track.
    pub length: usize,
    /// What the user should know, such as a microphone that was left out.
    pub warnings: Vec<String>,
    options: Options,
    sample_rate: f64,
    live: Vec<usize>,
    start: Option<Filters>,
}

impl Plan {
    pub(super) fn new<R: Recording>(
        options: &Options,
        recording: &mut R,
        sample_rate: f64,
    ) -> Result<Self, R::Error> {
        options.check(recording.channels(), sample_rate)?;
        let Survey { length, live, faults } = Survey::of(recording)?;
        check_length(length, sample_rate)?;
        let least = options.sources.unwrap_or(MIN_TALKERS);
        require!(!live.is_empty(), "the recording is silent");
        require!(
            live.len() >= least,
            "{least} talkers need {least} working microphones, but {}",
            faults.join(", and ")
        );
        let mut warnings: Vec<String> =
            faults.iter().map(|fault| format!("{fault}, and is left out")).collect();
        if live[0] != 0 {
            warnings.push(format!("the tracks are as heard at microphone {}", live[0] + 1));
        }
        let mut plan = Self {
            sources: least,
            length,
            warnings,
            options: options.clone(),
            sample_rate,
            live,
            start: None,
        };
        let counts = options.sources.is_none() && plan.live.len() > MIN_TALKERS;
        let segmented = !options.online && plan.segments() > 1;
        if counts || segmented {
            let (digest, windows) = (plan.digest(recording)?, plan.windows());
            if counts {
                plan.sources = count::count(&windows, &digest);
            }
            plan.start = segmented.then(|| windows.rough(&digest, plan.sources, None).filters());
        }
        Ok(plan)
    }

    fn threads(&self) -> Threads {
        Threads::at_most(self.options.threads)
    }

    /// The samples in so many seconds, or as many as fit in memory.
    fn samples(&self, seconds: f64) -> usize {
        ((seconds * self.sample_rate) as usize).min(MOST_SAMPLES / self.live.len())
    }

    fn segments(&self) -> usize {
        self.length.div_ceil(self.samples(SEGMENT_SECONDS))
    }

    fn windows(&self) -> Windows {
        Windows::new(self.length / self.segments(), self.sample_rate, self.threads())
    }

    /// These samples of the live channels.
    fn read<R: Recording>(
        &self,
        recording: &mut R,
        samples: Range<usize>,
    ) -> Result<Channels, R::Error> {
        let mut all = recording.read(samples.clone())?;
        require!(all[0].len() == samples.len(), "the recording changed while it was being read");
        Ok(self.live.iter().map(|&channel| std::mem::take(&mut all[channel])).collect())
    }

    /// Removes offsets and impulses. Returns the energy of the impulses, and that of the whole.
    fn clean(&self, signals: &mut [Vec<f64>]) -> [f64; 2] {
        for signal in &mut *signals {
            let mean = signal.iter().sum::<f64>() / signal.len() as f64;
            signal.iter_mut().for_each(|sample| *sample -= mean);
        }
        let whole = repair::energy(signals);
        [
            if self.options.repair {
                repair::repair(signals, self.sample_rate, self.threads())
            } else {
                0.0
            },
            whole,
        ]
    }

    /// The whole recording if it is short, and otherwise evenly spaced excerpts.
    fn digest<R: Recording>(&self, recording: &mut R) -> Result<Channels, R::Error> {
        let (room, excerpt) = (self.samples(DIGEST_SECONDS), self.samples(EXCERPT_SECONDS));
        let (count, excerpt) =
            if self.length <= room { (1, self.length) } else { (room / excerpt, excerpt) };
        let mut digest = vec![Vec::with_capacity(count * excerpt); self.live.len()];
        for start in (0..count).map(|n| self.length / count * n) {
            append(&mut digest, &self.read(recording, start..start + excerpt)?);
        }
        self.clean(&mut digest);
        Ok(digest)
    }

    /// Separates the recording, and hands the tracks to `sink` piece by piece, in order. An error
    /// from `sink` ends the run. Returns the share of the energy that was removed as impulses.
    pub fn run<R: Recording, E: From<R::Error>>(
        &self,
        recording: &mut R,
        mut sink: impl FnMut(&[Vec<f64>]) -> Result<(), E>,
    ) -> Result<f64, E> {
        if self.options.online {
            let options = Options { sources: Some(self.sources), ..self.options.clone() };
            let mut stream =
                Stream::new(&options, self.live.len(), self.sample_rate).map_err(R::Error::from)?;
            for samples in self.seconds() {
                let block = self.read(recording, samples)?;
                sink(&stream.push(&block).map_err(R::Error::from)?)?;
            }
            sink(&stream.finish())?;
            return Ok(stream.repaired());
        }
        let (count, windows, fade) = (self.segments(), self.windows(), self.samples(FADE_SECONDS));
        // The input that the next segment shares with the last, and the last one's tracks there.
        let mut shared: Channels = vec![Vec::new(); self.live.len()];
        let mut fading: Channels = vec![Vec::new(); self.sources];
        let (mut start, mut removed, mut whole) = (0, 0.0, f64::MIN_POSITIVE);
        for segment in 1..=count {
            let (end, kept) = if segment == count {
                (self.length, 0)
            } else {
                (self.length / count * segment, fade)
            };
            let mut signals = self.read(recording, start..end)?;
            for (signal, shared) in signals.iter_mut().zip(&mut shared) {
                signal.splice(..0, shared.drain(..));
                shared.extend(&signal[signal.len() - kept..]);
            }
            let energies = self.clean(&mut signals);
            (start, removed, whole) = (end, removed + energies[0], whole + energies[1]);
            let mut tracks = windows.separate(&signals, self.sources, self.start.as_ref());
            for (track, fading) in tracks.iter_mut().zip(&mut fading) {
                for (n, (new, old)) in track.iter_mut().zip(&*fading).enumerate() {
                    let angle = std::f64::consts::FRAC_PI_2 * n as f64 / fade as f64;
                    *new = old + (*new - old) * angle.sin().powi(2);
                }
                *fading = track.split_off(track.len() - kept);
            }
            sink(&tracks)?;
        }
        Ok(removed / whole)
    }

    /// The spectrogram of the microphone at which the tracks are heard.
    pub fn before<R: Recording>(&self, recording: &mut R) -> Result<Spectrogram, R::Error> {
        let mut spectrogram = Spectrogram::new(self.length, self.sample_rate);
        for samples in self.seconds() {
            spectrogram.push(&self.read(recording, samples)?[0]);
        }
        Ok(spectrogram)
    }

    /// The samples of each second in turn.
    fn seconds(&self) -> impl Iterator<Item = Range<usize>> {
        let step = self.sample_rate as usize;
        (0..self.length).step_by(step).map(move |start| start..self.length.min(start + step))
    }

    /// [`Plan::run`] into an array of samples × talkers. `proceed` is asked after each piece.
    pub fn collect<R: Recording, E: From<R::Error>>(
        &self,
        recording: &mut R,
        mut proceed: impl FnMut() -> Result<(), E>,
    ) -> Result<Array2<f64>, E> {
        let (mut all, mut start) = (Array2::zeros((self.length, self.sources).f()), 0);
        self.run(recording, |tracks| {
            for (n, track) in tracks.iter().enumerate() {
                all.slice_mut(s![start..start + track.len(), n]).assign(&aview1(track));
            }
            start += tracks[0].len();
            proceed()
        })?;
        Ok(all)
    }
}

pub(super) fn append(signals: &mut [Vec<f64>], more: &[Vec<f64>]) {
    signals.iter_mut().zip(more).for_each(|(signal, more)| signal.extend(more));
}

pub(super) fn check_length(length: usize, sample_rate: f64) -> polyad::Result<()> {
    let seconds = length as f64 / sample_rate;
    require!(
        seconds >= LEAST_SECONDS,
        "the recording lasts {seconds:.3} s; it must last {LEAST_SECONDS} s or more"
    );
    Ok(())
}
