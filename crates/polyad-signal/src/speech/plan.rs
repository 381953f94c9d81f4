//! Takes a whole recording through the stages of separation, in bounded memory.
//!
//! A long recording is cut into segments. Each starts from the filters of a digest, made of
//! excerpts from end to end, so a talker returns to the same track however long the pause.

use std::ops::Range;

use polyad::ndarray::{Array2, ShapeBuilder, aview1, s};
use polyad::{Threads, require};

use super::clip::{Room, Start, Windows};
use super::dropouts::Dropouts;
use super::input::{Input, Microphone};
use super::microphones::LowBins;
use super::noise::Noise;
use super::recording::{Recording, Survey};
use super::{Channels, MIN_CHANNELS, Options, Spectrogram, Stream};
use super::{clocks, count, dereverb, noise, repair};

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
/// A microphone that misses a smaller share of the sound spoils too little to be left out.
const TOLERATED_DROPOUTS: f64 = 0.005;
/// Clocks are measured again once corrected, since frames that have slid apart say little.
const CLOCK_ROUNDS: usize = 2;

/// A checked recording, ready to be separated. [`Options::plan`] makes it.
pub struct Plan {
    /// The number of tracks, given or estimated.
    pub sources: usize,
    /// The samples in each track.
    pub length: usize,
    /// What the user should know, such as a microphone that was left out.
    pub warnings: Vec<String>,
    /// The steady noise, if there is enough to matter.
    pub noise: Option<Noise>,
    options: Options,
    sample_rate: f64,
    live: Vec<Microphone>,
    schedule: Schedule,
}

/// How a recording is gone through.
enum Schedule {
    /// At once. It is kept as repaired, with the share of the energy that was removed.
    Whole(Channels, f64),
    Segments(Start),
    Online,
}

/// Equally long excerpts, joined, and where each begins.
struct Digest {
    signals: Channels,
    starts: Vec<usize>,
}

impl Plan {
    pub(super) fn new<R: Recording>(
        options: &Options,
        recording: &mut R,
        sample_rate: f64,
    ) -> Result<Self, R::Error> {
        options.check(recording.channels(), sample_rate)?;
        let survey = Survey::of(recording, sample_rate)?;
        check_length(survey.length, sample_rate)?;
        let mut plan = Self {
            sources: 0,
            length: survey.length,
            warnings: Vec::new(),
            noise: None,
            options: options.clone(),
            sample_rate,
            live: survey.live.iter().map(|&channel| Microphone { channel, drift: 0.0 }).collect(),
            schedule: Schedule::Online,
        };
        let mut digest = plan.check_microphones(recording, survey)?;
        let energies = plan.repair(&mut digest);
        plan.noise = Noise::measure(&digest, sample_rate, plan.threads());
        let (windows, room) = (plan.windows(), plan.room(plan.noise));
        plan.sources = options.sources.unwrap_or_else(|| count::count(&windows, &digest, room));
        plan.schedule = if options.online {
            let warning = |noise| format!("{noise}, which online separation does not remove");
            plan.warnings.extend(plan.noise.map(warning));
            Schedule::Online
        } else if plan.segments() > 1 {
            Schedule::Segments(windows.start(&digest, plan.sources, room))
        } else {
            Schedule::Whole(digest, energies[0] / energies[1])
        };
        Ok(plan)
    }

    /// The channels that are used, counted from 0. The tracks are as heard at the first.
    pub fn microphones(&self) -> Vec<usize> {
        self.live.iter().map(|microphone| microphone.channel).collect()
    }

    /// Leaves out faulty microphones, and puts the rest on one clock. Returns their digest.
    fn check_microphones<R: Recording>(
        &mut self,
        recording: &mut R,
        Survey { mut faults, mut missed, .. }: Survey,
    ) -> Result<Channels, R::Error> {
        require!(!self.live.is_empty(), "the recording is silent");
        let needed = self.options.sources.unwrap_or(0).max(MIN_CHANNELS);
        let mut digest = self.digest(recording)?;
        let mut low_bins = self.low_bins(&digest);
        let (all, working) = (self.microphones(), low_bins.working());
        let drops_out = |missed: &[f64], n: usize| missed[all[n]] > TOLERATED_DROPOUTS;
        let hearing: Vec<usize> =
            (0..all.len()).filter(|&n| working[n] || drops_out(&missed, n)).collect();
        if hearing.len() < all.len() && hearing.iter().any(|&n| drops_out(&missed, n)) {
            // Beside microphones that hiss, a good one seems to drop out in every pause.
            self.measure_dropouts(recording, &hearing, &mut missed)?;
        }
        let mut kept: Vec<usize> = (0..all.len()).filter(|&n| working[n]).collect();
        let (lapses, mut notes) = (low_bins.lapses(), Vec::new());
        for n in 0..all.len() {
            let fault = if drops_out(&missed, n) {
                format!("drops out for {:.0}% of the sound", 100.0 * missed[all[n]])
            } else if !working[n] {
                "holds noise of its own, not the room".into()
            } else if lapses[n] {
                "at times holds noise of its own, not the room".into()
            } else {
                continue;
            };
            let fault = format!("microphone {} {fault}", all[n] + 1);
            if working[n] && kept.len() <= needed {
                notes.push(format!("{fault}, but cannot be spared; expect poor tracks there"));
            } else {
                kept.retain(|&other| other != n);
                faults.push(fault);
            }
        }
        let least = if self.options.online { needed } else { MIN_CHANNELS };
        require!(
            kept.len() >= least,
            "separation needs {least} working microphones, but {}",
            faults.join(", and ")
        );
        self.live = kept.iter().map(|&n| self.live[n]).collect();
        digest.signals = kept.iter().map(|&n| std::mem::take(&mut digest.signals[n])).collect();

        for _ in 0..CLOCK_ROUNDS {
            let drifts = clocks::drifts(&low_bins, &kept, self.threads());
            if drifts.iter().all(|&drift| drift == 0.0) {
                break;
            }
            self.live.iter_mut().zip(drifts).for_each(|(one, drift)| one.drift += drift);
            drop((digest, low_bins));
            digest = self.digest(recording)?;
            (low_bins, kept) = (self.low_bins(&digest), (0..self.live.len()).collect());
        }

        self.warnings = faults.iter().map(|fault| format!("{fault}, and is left out")).collect();
        self.warnings.extend(notes);
        let first = self.live[0].channel + 1;
        self.warnings.extend(self.live.iter().filter(|one| one.drift != 0.0).map(|one| {
            let (name, ppm) = (one.channel + 1, 1e6 * one.drift.abs());
            format!("the clock of microphone {name} is {ppm:.1} ppm off that of microphone {first}, and is corrected")
        }));
        if first != 1 {
            self.warnings.push(format!("the tracks are as heard at microphone {first}"));
        }
        Ok(digest.signals)
    }

    /// Renews the share of the sound that each channel `missed`, for some of the microphones.
    fn measure_dropouts<R: Recording>(
        &self,
        recording: &mut R,
        some: &[usize],
        missed: &mut [f64],
    ) -> Result<(), R::Error> {
        let microphones: Vec<Microphone> = some.iter().map(|&n| self.live[n]).collect();
        let mut input = Input::new(recording, &microphones, self.length);
        let mut dropouts = Dropouts::new(some.len(), self.sample_rate);
        for samples in self.seconds() {
            dropouts.push(&input.read(samples)?);
        }
        for (n, microphone) in microphones.iter().enumerate() {
            missed[microphone.channel] = dropouts.missed(n);
        }
        Ok(())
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

    fn low_bins(&self, digest: &Digest) -> LowBins {
        LowBins::new(&digest.signals, &digest.starts, self.sample_rate, self.threads())
    }

    /// The whole recording if it is short, and otherwise evenly spaced excerpts; without offsets.
    fn digest<R: Recording>(&self, recording: &mut R) -> Result<Digest, R::Error> {
        let (room, excerpt) = (self.samples(DIGEST_SECONDS), self.samples(EXCERPT_SECONDS));
        let (count, excerpt) =
            if self.length <= room { (1, self.length) } else { (room / excerpt, excerpt) };
        let starts: Vec<usize> = (0..count).map(|n| self.length / count * n).collect();
        let mut input = Input::new(recording, &self.live, self.length);
        let mut signals = input.read(0..excerpt)?;
        for &start in &starts[1..] {
            append(&mut signals, &input.read(start..start + excerpt)?);
        }
        centre(&mut signals);
        Ok(Digest { signals, starts })
    }

    /// Removes impulses. Returns their energy, and that of the whole before.
    fn repair(&self, signals: &mut [Vec<f64>]) -> [f64; 2] {
        let whole = repair::energy(signals) + f64::MIN_POSITIVE;
        let repair = || repair::repair(signals, self.sample_rate, self.threads());
        [self.options.repair.then(repair).unwrap_or(0.0), whole]
    }

    fn room(&self, noise: Option<Noise>) -> Room {
        let Options { dereverb, repair, .. } = self.options;
        Room { noisy: noise.is_some(), echoing: !dereverb, knocking: repair }
    }

    /// The stages that follow the repair, on one segment. Also returns the share of its energy
    /// that was in knocks.
    fn separate(
        &self,
        signals: &[Vec<f64>],
        noise: Option<Noise>,
        windows: &Windows,
        start: Option<&Start>,
    ) -> (Channels, f64) {
        let (rate, threads) = (self.sample_rate, self.threads());
        let dry = self.options.dereverb.then(|| dereverb::dereverberate(signals, rate, threads));
        let (heard, room) = (dry.as_deref().unwrap_or(signals), self.room(noise));
        let mut tracks = windows.separate(heard, self.sources, room, start);
        let knocks = repair::energy(&tracks.split_off(self.sources));
        let tracks = if room.noisy { noise::suppress(&tracks, rate, threads) } else { tracks };
        (tracks, knocks / (repair::energy(&signals[..1]) + f64::MIN_POSITIVE))
    }

    /// Separates the recording, and hands the tracks to `sink` piece by piece, in order. An error
    /// from `sink` ends the run. Returns the share of the energy that was removed as clicks
    /// and knocks.
    pub fn run<R: Recording, E: From<R::Error>>(
        &self,
        recording: &mut R,
        mut sink: impl FnMut(&[Vec<f64>]) -> Result<(), E>,
    ) -> Result<f64, E> {
        let input = Input::new(recording, &self.live, self.length);
        match &self.schedule {
            Schedule::Whole(signals, repaired) => {
                let (tracks, knocks) = self.separate(signals, self.noise, &self.windows(), None);
                sink(&tracks)?;
                Ok(repaired + (1.0 - repaired) * knocks)
            }
            Schedule::Segments(start) => self.run_segments(input, start, sink),
            Schedule::Online => self.run_online(input, sink),
        }
    }

    fn run_online<R: Recording, E: From<R::Error>>(
        &self,
        mut input: Input<'_, R>,
        mut sink: impl FnMut(&[Vec<f64>]) -> Result<(), E>,
    ) -> Result<f64, E> {
        let options = Options { sources: Some(self.sources), ..self.options.clone() };
        let mut stream =
            Stream::new(&options, self.live.len(), self.sample_rate).map_err(R::Error::from)?;
        for samples in self.seconds() {
            let block = input.read(samples)?;
            sink(&stream.push(&block).map_err(R::Error::from)?)?;
        }
        sink(&stream.finish())?;
        Ok(stream.repaired())
    }

    fn run_segments<R: Recording, E: From<R::Error>>(
        &self,
        mut input: Input<'_, R>,
        places: &Start,
        mut sink: impl FnMut(&[Vec<f64>]) -> Result<(), E>,
    ) -> Result<f64, E> {
        let (count, windows, fade) = (self.segments(), self.windows(), self.samples(FADE_SECONDS));
        // The input that the next segment shares with the last, and the last one's tracks there.
        let mut shared: Channels = vec![Vec::new(); self.live.len()];
        let mut fading: Channels = vec![Vec::new(); self.sources];
        let (mut start, mut removed, mut whole) = (0, 0.0, 0.0);
        for segment in 1..=count {
            let (end, kept) = if segment == count {
                (self.length, 0)
            } else {
                (self.length / count * segment, fade)
            };
            let mut signals = input.read(start..end)?;
            for (signal, shared) in signals.iter_mut().zip(&mut shared) {
                signal.splice(..0, shared.drain(..));
                shared.extend(&signal[signal.len() - kept..]);
            }
            centre(&mut signals);
            let [clicks, energy] = self.repair(&mut signals);
            // A fan may run for part of the time.
            let noise = Noise::measure(&signals, self.sample_rate, self.threads());
            let (mut tracks, knocks) = self.separate(&signals, noise, &windows, Some(places));
            removed += clicks + (energy - clicks) * knocks;
            (start, whole) = (end, whole + energy);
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
        let mut input = Input::new(recording, &self.live[..1], self.length);
        for samples in self.seconds() {
            spectrogram.push(&input.read(samples)?[0]);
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

fn centre(signals: &mut [Vec<f64>]) {
    for signal in signals {
        let mean = aview1(signal).sum() / signal.len() as f64;
        signal.iter_mut().for_each(|sample| *sample -= mean);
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
