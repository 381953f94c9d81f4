//! `polyad cdma`, `harmonics`, `directions`, `radar` and `unmix`.

use std::path::{Path, PathBuf};

use polyad::ndarray::Array2;
use polyad::{Block, Field, c64, require};
use polyad_io::{Layout, ReadOptions};
use polyad_signal::Outputs;
use polyad_signal::cdma::{Constellation, Receiver};
use polyad_signal::directions::{SPACING, directions, directions_at};
use polyad_signal::harmonics::harmonics;
use polyad_signal::radar::{Fmcw, Mimo};
use polyad_signal::unmix::{Statistic, Unmixer};

use super::files::{Files, Recording};
use crate::console;
use crate::failure::Outcome;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad scene cdma -o link.npz\n  polyad cdma link.npz --variable data --users 5 -o received.npz"
)]
pub(crate) struct Cdma {
    /// The number of users [default: that of the codes or pilots, or else estimated]
    #[arg(short, long)]
    users: Option<usize>,
    /// The alphabet: bpsk, qpsk, 8psk or 16qam
    #[arg(long, default_value_t)]
    constellation: Constellation,
    /// A file of chips × users: the spreading codes, if known
    #[arg(long)]
    codes: Option<PathBuf>,
    /// A file of symbols × users: the first symbols sent, which fix order and phase
    #[arg(long)]
    pilots: Option<PathBuf>,
    /// The phase was coded differentially
    #[arg(long)]
    differential: bool,
    /// Fixes every random choice
    #[arg(long, default_value_t = Receiver::default().seed)]
    seed: u64,
    #[command(flatten)]
    files: Files,
}

/// The matrix in a file, whose `needs` an error describes. A vector is one column.
fn matrix<T: Field>(path: &Path, layout: Option<Layout>, needs: &str) -> Outcome<Array2<T>> {
    let values = polyad_io::read(path, &ReadOptions { layout, ..ReadOptions::default() })?.values;
    let shape = values.shape();
    require!(
        matches!(shape.len(), 1 | 2),
        "{} has shape {shape:?}; it needs {needs}",
        path.display()
    );
    let (numbers, _) = polyad::robust::read::<T>(&values.block(), Some(1.0))?;
    let columns = numbers.len() / shape[0];
    Ok(Array2::from_shape_fn((shape[0], columns), |(row, n)| numbers[row * columns + n]))
}

impl Cdma {
    pub fn run(self) -> Outcome {
        let data = self.files.open(Recording::AsStored, &[&self.codes, &self.pilots], &None)?;
        let Self { users, constellation, differential, seed, .. } = self;
        let known = |path: &Option<PathBuf>| {
            path.as_deref().map(|path| matrix(path, None, "a column for each user")).transpose()
        };
        let (codes, pilots) = (known(&self.codes)?, known(&self.pilots)?);
        let found = Receiver { users, constellation, codes, pilots, differential, seed }
            .receive(data.block())?;
        let (periods, users) = found.symbols.dim();
        let shown = if self.files.output.is_some() { "gains" } else { "symbols" };
        console::warn(found.warnings());
        self.files.finish(
            found.outputs(),
            &[shown],
            &[("users", users.into()), ("symbols_each", periods.into())],
        )
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad scene harmonics -o waves.npz\n  polyad harmonics waves.npz --variable data --count 3"
)]
pub(crate) struct Harmonics {
    /// The number of harmonics; in real data, of real sinusoids [default: estimated]
    #[arg(short, long)]
    count: Option<usize>,
    /// Fit a rate of decay in each mode too
    #[arg(long)]
    damped: bool,
    #[command(flatten)]
    files: Files,
}

impl Harmonics {
    pub fn run(self) -> Outcome {
        let data = self.files.open(Recording::Squeezed, &[], &None)?;
        let shown = ["frequencies", "frequency_errors", "amplitudes", "dampings", "damping_errors"];
        let found = harmonics(data.block(), self.count, self.damped)?;
        self.files.report(found, &shown[..if self.damped { 5 } else { 3 }])
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad scene directions -o array.npz\n  polyad directions array.npz --variable data --sources 3"
)]
pub(crate) struct Directions {
    /// The number of sources [default: estimated]
    #[arg(short, long)]
    sources: Option<usize>,
    /// The distance between the sensors of a line or rectangle, in wavelengths
    #[arg(long, default_value_t = SPACING)]
    spacing: f64,
    /// For any other array: a file with a row of x, y, z for each sensor, in wavelengths
    #[arg(long, conflicts_with = "spacing")]
    positions: Option<PathBuf>,
    #[command(flatten)]
    files: Files,
}

impl Directions {
    pub fn run(self) -> Outcome {
        let data = self.files.open(Recording::TimeLast, &[&self.positions], &None)?;
        let found = match &self.positions {
            Some(path) => {
                let positions = match polyad_io::named_positions(path)? {
                    Some(named) => named,
                    None => matrix(path, Some(Layout::Matrix), "a row of x, y, z for each sensor")?,
                };
                directions_at(data.block(), self.sources, positions.view())?
            }
            None => directions(data.block(), self.sources, self.spacing)?,
        };
        self.files.report(found, &["angles", "angle_errors", "elevations", "elevation_errors"])
    }
}

const FMCW: &str = "FMCW";
const MIMO: &str = "MIMO";

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad scene fmcw -o cube.npz\n  polyad radar cube.npz --variable data --targets 3 --carrier 77e9 --slope 60e12 --sample-rate 2.5e6 --chirp-period 1e-4"
)]
pub(crate) struct Radar {
    /// The number of targets [default: estimated]
    #[arg(short, long)]
    targets: Option<usize>,
    /// The distance between (receiving) antennas, in wavelengths
    #[arg(long, default_value_t = SPACING)]
    spacing: f64,
    /// The frequency at the centre of the sampled chirp, in Hz
    #[arg(long, group = "frequency", help_heading = FMCW)]
    #[arg(required_unless_present_any = ["mimo", "start_frequency"])]
    carrier: Option<f64>,
    /// Or else that at its first sample, as a radar's settings give it
    #[arg(long, group = "frequency", help_heading = FMCW)]
    start_frequency: Option<f64>,
    /// In Hz a second; 60 MHz/µs is 60e12
    #[arg(long, required_unless_present = "mimo", help_heading = FMCW)]
    slope: Option<f64>,
    /// In samples a second
    #[arg(long, required_unless_present = "mimo", help_heading = FMCW)]
    sample_rate: Option<f64>,
    /// Seconds from one row of the cube to the next; needed for velocities
    #[arg(long, help_heading = FMCW)]
    chirp_period: Option<f64>,
    /// How many transmitters take turns in a chirp period
    #[arg(long, default_value_t = 1, help_heading = FMCW)]
    transmitters: usize,
    /// Leave echoes that do not move in the data
    #[arg(long, help_heading = FMCW)]
    keep_static: bool,
    /// The data is transmitters × receivers × pulses, after the matched filters
    #[arg(long, help_heading = MIMO)]
    #[arg(conflicts_with_all = ["frequency", "slope", "sample_rate", "chirp_period", "transmitters", "keep_static"])]
    mimo: bool,
    /// The distance between transmitters, in wavelengths
    #[arg(long, default_value_t = SPACING, conflicts_with = "frequency", help_heading = MIMO)]
    transmit_spacing: f64,
    /// Echoes change at random from pulse to pulse, and so have no Doppler
    #[arg(long, conflicts_with = "frequency", help_heading = MIMO)]
    fluctuating: bool,
    #[command(flatten, next_help_heading = None)]
    files: Files,
}

impl Radar {
    pub fn run(self) -> Outcome {
        let data = self.files.open(Recording::AsStored, &[], &None)?;
        let Self {
            spacing,
            chirp_period,
            transmitters,
            keep_static,
            transmit_spacing,
            fluctuating,
            ..
        } = self;
        let (Some(mut carrier), Some(slope), Some(sample_rate)) =
            (self.carrier.or(self.start_frequency), self.slope, self.sample_rate)
        else {
            let found = Mimo { transmit_spacing, spacing, fluctuating }
                .locate(data.block(), self.targets)?;
            return self.files.report(found, &["departures", "arrivals", "dopplers", "amplitudes"]);
        };
        if self.start_frequency.is_some() {
            let samples = data.packing.shape.last().copied().unwrap_or(0);
            carrier = Fmcw::centre(carrier, slope, sample_rate, samples)?;
        }
        let radar =
            Fmcw { carrier, slope, sample_rate, chirp_period, spacing, transmitters, keep_static };
        let found = radar.locate(data.block(), self.targets)?;
        if found.unsigned {
            console::note(
                "note: the samples are stored unsigned; values from 32768 up count as negative",
            );
        }
        self.files.report(found, &["ranges", "velocities", "angles", "amplitudes", "bins"])
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad scene mixture -o mixed.npz\n  polyad unmix mixed.npz --variable data --sources 4 -o sources.npz"
)]
pub(crate) struct Unmix {
    /// The number of sources
    #[arg(short, long)]
    sources: usize,
    /// What tells them apart: auto, lags, blocks or cumulants
    #[arg(long, default_value_t)]
    statistic: Statistic,
    /// Keep the samples that look like impulses as they are
    #[arg(long)]
    no_gate: bool,
    #[command(flatten)]
    files: Files,
}

impl Unmix {
    pub fn run(self) -> Outcome {
        let data = self.files.open(Recording::AsStored, &[], &None)?;
        let signals = data.block();
        if signals.number_type().is_complex() {
            self.separate::<c64>(signals)
        } else {
            self.separate::<f64>(signals)
        }
    }

    fn separate<T: Field>(&self, signals: Block<'_>) -> Outcome {
        let unmixer =
            Unmixer { sources: self.sources, statistic: self.statistic, gate: !self.no_gate };
        let found = unmixer.unmix::<T>(signals)?;
        let gated = found.gated.iter().filter(|&&gated| gated).count();
        let facts = [("statistic", found.statistic.name().into()), ("gated_samples", gated.into())];
        self.files.finish(found.outputs(), &["mixing"], &facts)
    }
}
