//! Adaptive separation of live audio. After each block, the model of the last few seconds is
//! refitted from the filters before it, with older frames counting less.

use polyad::{Error, Result, Threads, require};

use super::band::Subspace;
use super::model::{Filters, Model};
use super::places::Places;
use super::plan::append;
use super::recording::check_samples;
use super::stft::{Packed, Spectra, Stft};
use super::{Channels, Options, repair};
use crate::joint::lanes::{LANES, Real};

/// Offsets and the share of impulses are averages over about this many blocks.
const AVERAGED_BLOCKS: usize = 25;

/// The longest window, and the most frames in a block, that keep the delay under half a second.
const WINDOW_SECONDS: f64 = 0.256;
const BLOCK_FRAMES: usize = 3;
/// The blocks in the model (6 s). With fewer, the order of the bins is often wrong.
const MEMORY_BLOCKS: usize = 30;
/// Of those, each track keeps this many in which it led.
const RESERVED_BLOCKS: usize = 5;
/// A track leads with this share of a block, if it also has `LOUD` of the recent peak energy.
const LEADING: f64 = 0.7;
const LOUD: f64 = 0.03;
/// The peak halves in about half a minute.
const PEAK_DECAY: f64 = 0.995;
/// The weight of a frame beside the next: in the slow model, and in the quick one.
const FORGETTING: f64 = 0.99;
const QUICK_FORGETTING: f64 = 0.75;
/// A lead of the quick model, in nats a bin, that still talkers rarely give it.
const MOVE_EVIDENCE: f64 = 0.1;
/// After a move, the quick model leads for about this long without another.
const HOLD_FRAMES: usize = 18;
/// The weight of frames from before a move. They still help to order the bins.
const STALE: f64 = 3e-4;
/// Blocks between two remembered places.
const BLOCKS_A_PLACE: usize = 3;
/// Each block goes on from the last, so little effort is enough.
const SWEEPS: usize = 1;
const WIENER_UPDATES: usize = 2;

/// Separates audio as it arrives, and follows talkers who move.
///
/// The tracks line up with the input sample for sample, and lag it by at most [`Stream::delay`].
/// They do not depend on how the input is cut into pieces.
///
/// ```
/// use polyad_signal::speech::{Options, Stream};
///
/// let mut stream = Stream::new(&Options::new(2), 2, 16_000.0)?;
/// let second = [0.1, 0.2].map(|step| (0..16_000).map(|n| (step * n as f64).sin()).collect());
/// let early = stream.push(&second)?[0].len();
/// assert!(early >= 16_000 - stream.delay());
/// assert_eq!(early + stream.finish()[0].len(), 16_000);
/// # Ok::<(), polyad::Error>(())
/// ```
pub struct Stream {
    talkers: usize,
    sample_rate: f64,
    repairs: bool,
    threads: Threads,
    stft: Stft,
    /// The input, from the samples that the next frame shares with the last.
    input: Channels,
    /// The input up to here is free of its offset.
    centred: usize,
    offsets: Vec<f64>,
    recent: Spectra,
    filters: Option<Filters>,
    places: Places,
    /// The filters of the last moments alone.
    quick: Option<Filters>,
    /// The frames since someone last moved.
    since_move: usize,
    /// The track that leads each block of `recent`, and the recent peak energy of a block.
    leaders: Vec<Option<usize>>,
    loudness: f64,
    /// The sum of the frames so far, where later frames will add to it.
    unfinished: Channels,
    blocks: usize,
    received: usize,
    /// The energy of the impulses and of the whole: lately, and since the start.
    lately: [f64; 2],
    overall: [f64; 2],
    finished: bool,
}

impl Stream {
    /// A stream of `channels` microphones. The options must give the number of sources.
    pub fn new(options: &Options, channels: usize, sample_rate: f64) -> Result<Self> {
        Options { online: true, ..options.clone() }.check(channels, sample_rate)?;
        let unknown = || Error::Input("a stream cannot count the talkers; give sources".into());
        let talkers = options.sources.ok_or_else(unknown)?;
        let stft = Stft::new(WINDOW_SECONDS, sample_rate);
        Ok(Self {
            talkers,
            sample_rate,
            repairs: options.repair,
            threads: Threads::at_most(options.threads),
            input: vec![vec![0.0; stft.shared()]; channels],
            centred: stft.shared(),
            offsets: vec![0.0; channels],
            recent: Spectra { channels, rows: Vec::new() },
            filters: None,
            quick: None,
            since_move: 0,
            leaders: Vec::new(),
            loudness: 0.0,
            places: Places::default(),
            unfinished: vec![Vec::new(); talkers],
            blocks: 0,
            received: 0,
            lately: [0.0; 2],
            overall: [0.0, f64::MIN_POSITIVE],
            finished: false,
            stft,
        })
    }

    fn block(&self) -> usize {
        BLOCK_FRAMES * self.stft.hop
    }

    /// The most samples by which the tracks lag the input. It is under half a second.
    pub fn delay(&self) -> usize {
        self.stft.shared() + self.block() + repair::MARGIN
    }

    /// The share of the energy so far that was removed as impulses.
    pub fn repaired(&self) -> f64 {
        self.overall[0] / self.overall[1]
    }

    /// Takes any number of samples of each channel, and returns what is ready of each track.
    pub fn push(&mut self, samples: &[Vec<f64>]) -> Result<Channels> {
        let channels = self.input.len();
        require!(!self.finished, "the stream has finished; make a new one");
        require!(
            samples.len() == channels,
            "the block has {} channels, but the stream has {channels}",
            samples.len()
        );
        let length = samples[0].len();
        require!(samples.iter().all(|one| one.len() == length), "the channels differ in length");
        check_samples(samples, self.received)?;
        self.received += length;
        let (mut tracks, mut taken) = (vec![Vec::new(); self.talkers], 0);
        while taken < length {
            let count = (self.delay() - self.input[0].len()).min(length - taken);
            for (input, samples) in self.input.iter_mut().zip(samples) {
                input.extend(&samples[taken..][..count]);
            }
            taken += count;
            if self.input[0].len() == self.delay() {
                append(&mut tracks, &self.step());
            }
        }
        Ok(tracks)
    }

    /// Ends the stream, and returns the rest of each track.
    pub fn finish(&mut self) -> Channels {
        let sent = (self.blocks * self.block()).saturating_sub(self.stft.shared());
        let (due, full) = (self.received.saturating_sub(sent), self.delay());
        let mut tracks = vec![Vec::new(); self.talkers];
        while tracks[0].len() < due {
            self.input
                .iter_mut()
                .zip(&self.offsets)
                .for_each(|(input, &offset)| input.resize(full, offset));
            append(&mut tracks, &self.step());
        }
        tracks.iter_mut().for_each(|track| track.truncate(due));
        self.finished = true;
        tracks
    }

    /// Removes the offsets and impulses of the newest block.
    fn clean(&mut self) {
        let rate = 1.0 / (self.blocks + 1).min(AVERAGED_BLOCKS) as f64;
        for (input, offset) in self.input.iter_mut().zip(&mut self.offsets) {
            let fresh = &mut input[self.centred..];
            *offset += rate * (fresh.iter().sum::<f64>() / fresh.len() as f64 - *offset);
            fresh.iter_mut().for_each(|sample| *sample -= *offset);
        }
        self.centred = self.delay() - self.block();
        if !self.repairs {
            return;
        }
        let block = self.stft.shared()..self.stft.shared() + self.block();
        let frames = repair::frames(block.clone(), self.sample_rate);
        let found =
            self.threads.map(frames.len(), |n| repair::impulses_in(&self.input, &frames[n]));
        let removed: f64 = found.iter().map(|impulses| repair::energy(impulses)).sum();
        let whole: f64 =
            self.input.iter().flat_map(|input| &input[block.clone()]).map(|x| x * x).sum();
        for (mean, energy) in self.lately.iter_mut().zip([removed, whole]) {
            *mean += rate * (energy - *mean);
        }
        self.overall[1] += whole;
        if self.lately[0] > repair::GATE * self.lately[1] {
            self.overall[0] += removed;
            for (frame, impulses) in frames.iter().zip(&found) {
                repair::subtract(&mut self.input, frame, impulses);
            }
        }
    }

    /// Turns one block of input into output.
    fn step(&mut self) -> Channels {
        self.clean();
        let (block, hop, shared) = (self.block(), self.stft.hop, self.stft.shared());
        let (voice, mut upper) =
            (self.stft.voice_bands() * LANES, Spectra { channels: 1, rows: Vec::new() });
        for end in (shared + hop..=shared + block).step_by(hop) {
            for (channel, input) in self.input.iter().enumerate() {
                let spectrum = self.stft.spectrum(input, end);
                self.recent.rows.push(spectrum[..voice].to_vec());
                upper.rows.extend((channel == 0).then(|| spectrum[voice..].to_vec()));
            }
        }
        self.input.iter_mut().for_each(|input| drop(input.drain(..block)));
        self.forget();

        let mut bands =
            self.refit().talkers(self.talkers, self.recent.frames() - BLOCK_FRAMES, WIENER_UPDATES);
        self.note_leader(&bands);
        share_upper_bands(&mut bands, &upper);
        let mut tracks = self.stft.overlap_add(&bands, self.talkers, self.threads);
        let before_start = shared.saturating_sub(self.blocks * block).min(block);
        for (track, unfinished) in tracks.iter_mut().zip(&mut self.unfinished) {
            track.iter_mut().zip(&*unfinished).for_each(|(sum, earlier)| *sum += earlier);
            *unfinished = track.split_off(block);
            track.drain(..before_start);
        }
        self.blocks += 1;
        tracks
    }

    /// Drops the oldest block that is not among the last few in which its track led. So a talker
    /// who falls silent stays in the model.
    fn forget(&mut self) {
        let (kept, leaders) = (RESERVED_BLOCKS, &self.leaders);
        if leaders.len() >= MEMORY_BLOCKS {
            let spare = |&n: &usize| {
                leaders[n].is_none()
                    || leaders[n + 1..].iter().filter(|&&later| later == leaders[n]).count() >= kept
            };
            let oldest = (0..leaders.len()).find(spare).unwrap_or(0);
            let rows = BLOCK_FRAMES * self.recent.channels;
            self.recent.rows.drain(oldest * rows..(oldest + 1) * rows);
            self.leaders.remove(oldest);
        }
    }

    /// Notes which track leads the newest block, if one does and the block is no pause.
    fn note_leader(&mut self, bands: &[Vec<Packed>]) {
        let mut energies = vec![0.0; self.talkers];
        for (n, value) in bands.iter().flat_map(|band| band.iter().enumerate()) {
            energies[n % self.talkers] += value.get().abs2().sum();
        }
        let whole: f64 = energies.iter().sum();
        self.loudness = whole.max(PEAK_DECAY * self.loudness);
        let least = (LEADING * whole).max(LOUD * self.loudness);
        self.leaders.push(energies.iter().position(|&energy| energy > least));
    }

    /// Whether a model of the last moments foretold the newest block better than the slow one,
    /// which means that someone moved. Leaves `model` at the slow filters.
    fn someone_moved(&mut self, model: &mut Model) -> bool {
        let surprise = |model: &mut Model, filters: &Option<Filters>| {
            filters.as_ref().map_or(0.0, |filters| {
                model.adopt(filters);
                model.surprise(BLOCK_FRAMES)
            })
        };
        let quick = surprise(model, &self.quick);
        model.weigh(|age| QUICK_FORGETTING.powi(age as i32));
        model.fit_alone(SWEEPS, BLOCK_FRAMES);
        self.quick = Some(model.filters());
        surprise(model, &self.filters) - quick > MOVE_EVIDENCE
    }

    fn refit(&mut self) -> Model {
        let mut model =
            Model::new(&self.stft, &self.recent, self.talkers, Subspace::Strongest, self.threads);
        self.since_move += BLOCK_FRAMES;
        if self.someone_moved(&mut model) && self.since_move > HOLD_FRAMES {
            // The move began by the block before, from which the quick model learnt of it.
            self.since_move = 2 * BLOCK_FRAMES;
        }
        model.weigh(|age| {
            FORGETTING.powi(age as i32) * if age < self.since_move { 1.0 } else { STALE }
        });
        model.fit_alone(SWEEPS, BLOCK_FRAMES);
        model.align(SWEEPS, None);
        model.fit_coupled(SWEEPS);
        model.reorder(self.places.order(&model.filters()));
        if self.blocks.is_multiple_of(BLOCKS_A_PLACE) {
            self.places.remember(model.mixing());
        }
        self.filters = Some(model.filters());
        model
    }
}

/// Adds the bands above the model's. In each frame, the first microphone's `upper` bands go to
/// the tracks in proportion to their energy in the octave below.
fn share_upper_bands(bands: &mut Vec<Vec<Packed>>, upper: &Spectra) {
    let tracks = bands[0].len() / upper.frames();
    let energy =
        |n: usize| bands[bands.len() / 2..].iter().map(|band| band[n].get().abs2().sum()).sum();
    let mut shares: Vec<f64> = (0..bands[0].len()).map(energy).collect();
    for frame in shares.chunks_mut(tracks) {
        let whole = frame.iter().sum::<f64>() + f64::MIN_POSITIVE;
        frame.iter_mut().for_each(|share| *share /= whole);
    }
    bands.extend((0..upper.bands()).map(|band| {
        let frames = upper.band(band);
        let part = |(n, &share)| Packed::new(frames[n / tracks] * Real::splat(share));
        shares.iter().enumerate().map(part).collect()
    }));
}
