//! Radar targets as harmonics. A MIMO radar's matched filters give one frequency each for departure,
//! arrival and Doppler; an FMCW radar's beat signal gives Doppler, angle and range. The MIMO model is
//! that of Nion and Sidiropoulos (2010).

use polyad::ndarray::{Array1, Array2};
use polyad::robust::{Weigher, quantile, spread};
use polyad::{Block, Field, Result, c64, require};

use crate::aliases::Aliases;
use crate::directions::{SPACING, angles, check_array, check_spacing};
use crate::harmonics::waves::Recording;
use crate::harmonics::{retrieve, shared};

/// In metres a second.
pub const SPEED_OF_LIGHT: f64 = 299_792_458.0;
/// The number of values of a 16-bit sample.
const SAMPLE_RANGE: f64 = 65536.0;
/// The mean chirp clips samples this many median deviations from the median. Targets and Gaussian
/// noise stay within it.
const CLUTTER_CLIP: f64 = 5.0;

/// The arrays of a MIMO radar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mimo {
    /// The distance between transmitters, in wavelengths.
    pub transmit_spacing: f64,
    /// The distance between receivers, in wavelengths.
    pub spacing: f64,
    /// Whether echoes change at random from pulse to pulse (Swerling II), and so have no Doppler.
    pub fluctuating: bool,
}

impl Default for Mimo {
    fn default() -> Self {
        Self { transmit_spacing: SPACING, spacing: SPACING, fluctuating: false }
    }
}

/// The targets of a MIMO radar, strongest first. Angles are in degrees from broadside.
#[derive(Clone, Debug, PartialEq)]
pub struct MimoTargets {
    /// As seen from the transmitters.
    pub departures: Array1<f64>,
    /// Their standard errors.
    pub departure_errors: Array1<f64>,
    /// As seen from the receivers.
    pub arrivals: Array1<f64>,
    /// Their standard errors.
    pub arrival_errors: Array1<f64>,
    /// In cycles a pulse, unless the echoes fluctuate.
    pub dopplers: Option<Array1<f64>>,
    /// Their standard errors.
    pub doppler_errors: Option<Array1<f64>>,
    /// The size of each echo; of a fluctuating one, the median.
    pub amplitudes: Array1<f64>,
    /// Whether each stands out from the noise.
    pub significant: Array1<bool>,
    /// Targets × aliases: the other departures that fit as well. NaN fills up a shorter row.
    pub departure_aliases: Array2<f64>,
    /// The same for the arrivals.
    pub arrival_aliases: Array2<f64>,
    /// What to know before trusting the result.
    pub warnings: Vec<String>,
}

impl Mimo {
    /// Finds `targets` in transmitters × receivers × pulses; with `None`, those that stand out.
    ///
    /// ```
    /// use polyad::{c64, ndarray::Array3};
    ///
    /// let x = Array3::from_shape_fn((4, 5, 16), |(m, n, p)| {
    ///     c64::cis(std::f64::consts::PI * (0.5 * m as f64 - 0.2 * n as f64 + 0.3 * p as f64))
    /// });
    /// let found = polyad_signal::radar::Mimo::default().locate(&x, 1)?;
    /// assert!((found.departures[0] - 30.0).abs() < 1e-6);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn locate<'a>(
        &self,
        x: impl Into<Block<'a>>,
        targets: impl Into<Option<usize>>,
    ) -> Result<MimoTargets> {
        let x = x.into();
        let shape = x.shape();
        require!(
            shape.len() == 3,
            "the data has shape {shape:?}; it must be transmitters × receivers × pulses"
        );
        check_array(&x, self.spacing)?;
        check_spacing(self.transmit_spacing)?;
        let (recording, targets) = (Recording::read(&x, self.fluctuating)?, targets.into());
        let (frequencies, errors, amplitudes, significant, mut warnings) = if self.fluctuating {
            let found = shared(&recording, targets, "target")?;
            let size = |f| quantile(found.amplitudes.column(f).iter().map(|a| a.norm()), 0.5);
            let sizes = (0..found.significant.len()).map(size).collect();
            (found.frequencies, found.errors, sizes, found.significant, found.warnings)
        } else {
            let found = retrieve(&recording, targets, "target")?;
            (
                found.frequencies,
                found.frequency_errors,
                found.amplitudes.mapv(c64::norm),
                found.significant,
                found.warnings,
            )
        };
        let outward = Aliases::of_line(frequencies.column(0), self.transmit_spacing);
        let inward = Aliases::of_line(frequencies.column(1), self.spacing);
        warnings.extend(outward.warning("departure").into_iter().chain(inward.warning("arrival")));
        let seen = |mode, spacing| {
            angles(&frequencies.column(mode) / spacing, &errors.column(mode) / spacing)
        };
        let doppler =
            |values: &Array2<f64>| (!self.fluctuating).then(|| values.column(2).to_owned());
        let ((departures, departure_errors), (arrivals, arrival_errors)) =
            (seen(0, self.transmit_spacing), seen(1, self.spacing));
        Ok(MimoTargets {
            departures,
            departure_errors,
            arrivals,
            arrival_errors,
            dopplers: doppler(&frequencies),
            doppler_errors: doppler(&errors),
            amplitudes,
            significant,
            departure_aliases: outward.angles(),
            arrival_aliases: inward.angles(),
            warnings,
        })
    }
}

/// The settings of an FMCW radar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fmcw {
    /// The frequency at the centre of the sampled chirp, in Hz. See [`Fmcw::centre`].
    pub carrier: f64,
    /// The slope of a chirp, in Hz a second.
    pub slope: f64,
    /// In samples a second.
    pub sample_rate: f64,
    /// Seconds from one row of the cube to the next. Without it there are no velocities.
    pub chirp_period: Option<f64>,
    /// The distance between antennas, in wavelengths.
    pub spacing: f64,
    /// How many transmitters take turns within a chirp period. Each has an equal, consecutive part
    /// of the antennas, whose phase is corrected for the target's motion.
    pub transmitters: usize,
    /// Whether to leave echoes that do not move in the data.
    pub keep_static: bool,
}

/// The targets of an FMCW radar, strongest first.
#[derive(Clone, Debug, PartialEq)]
pub struct FmcwTargets {
    /// In metres.
    pub ranges: Array1<f64>,
    /// Their standard errors.
    pub range_errors: Array1<f64>,
    /// In metres a second, away from the radar, if the chirp period is known.
    pub velocities: Option<Array1<f64>>,
    /// Their standard errors.
    pub velocity_errors: Option<Array1<f64>>,
    /// In degrees from broadside.
    pub angles: Array1<f64>,
    /// Their standard errors.
    pub angle_errors: Array1<f64>,
    /// The size of each echo, in the units of a sample.
    pub amplitudes: Array1<f64>,
    /// Targets × 3: the Doppler, angle and range bin of an FFT of the cube.
    pub bins: Array2<f64>,
    /// Whether the samples were signed 16-bit numbers stored as unsigned, and were put right.
    pub unsigned: bool,
    /// Whether each stands out from the noise.
    pub significant: Array1<bool>,
    /// Targets × aliases: the other angles that fit as well. NaN fills up a shorter row.
    pub aliases: Array2<f64>,
    /// What to know before trusting the result.
    pub warnings: Vec<String>,
}

impl Fmcw {
    /// A radar with one transmitter and antennas half a wavelength apart.
    pub fn new(carrier: f64, slope: f64, sample_rate: f64) -> Self {
        let (chirp_period, spacing) = (None, SPACING);
        Self {
            carrier,
            slope,
            sample_rate,
            chirp_period,
            spacing,
            transmitters: 1,
            keep_static: false,
        }
    }

    /// The carrier of a chirp that has `start_frequency` at the first of its `samples`. A radar's
    /// settings give the start, but the phase from chirp to chirp follows the centre.
    ///
    /// ```
    /// use polyad_signal::radar::Fmcw;
    ///
    /// assert_eq!(Fmcw::centre(77e9, 60e12, 2.5e6, 101)?, 78.2e9);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn centre(
        start_frequency: f64,
        slope: f64,
        sample_rate: f64,
        samples: usize,
    ) -> Result<f64> {
        check_positive("start_frequency", start_frequency, "Hz")?;
        check_sweep(slope, sample_rate)?;
        Ok(start_frequency + 0.5 * slope * samples.saturating_sub(1) as f64 / sample_rate)
    }

    /// Finds `targets` in chirps × antennas × samples, real or complex; with `None`, those that
    /// stand out.
    ///
    /// ```
    /// use polyad::{c64, ndarray::Array3};
    ///
    /// let cube = Array3::from_shape_fn((16, 4, 32), |(c, a, n)| {
    ///     let wall = c64::cis(0.9 * n as f64) * 50.0;
    ///     wall + c64::cis(std::f64::consts::TAU * (0.1 * c as f64 + 0.25 * a as f64 + 0.4 * n as f64))
    /// });
    /// let found = polyad_signal::radar::Fmcw::new(77e9, 60e12, 2.5e6).locate(&cube, 1)?;
    /// assert!((found.ranges[0] - 2.498).abs() < 1e-3 && (found.angles[0] - 30.0).abs() < 1e-3);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn locate<'a>(
        &self,
        x: impl Into<Block<'a>>,
        targets: impl Into<Option<usize>>,
    ) -> Result<FmcwTargets> {
        let x = x.into();
        let [chirps, antennas, samples] = self.check(x.shape())?;
        let mut recording = Recording::read(&x, false)?;
        let unsigned = restore_signs(&mut recording);
        if !self.keep_static {
            remove_static(&mut recording);
        }
        let receivers = antennas / self.transmitters;
        recording.shape = vec![chirps, self.transmitters, receivers, samples];
        let found = retrieve(&recording, targets.into(), "target")?;
        let targets = found.significant.len();
        let (frequencies, errors) = (&found.frequencies, &found.frequency_errors);
        let (steps, step_errors): (Vec<f64>, Vec<f64>) = (0..targets)
            .map(|f| {
                self.antenna_step(
                    receivers,
                    [0, 1, 2].map(|m| (frequencies[[f, m]], errors[[f, m]])),
                )
            })
            .unzip();
        let (steps, step_errors) = (Array1::from(steps), Array1::from(step_errors));
        // A beat frequency is positive; noise may put a target at no distance just below zero.
        let lowest = -0.5 / samples as f64;
        let beats =
            frequencies.column(3).mapv(|beat| if beat < lowest { beat + 1.0 } else { beat });
        let metres = 0.5 * SPEED_OF_LIGHT * self.sample_rate / self.slope;
        let speed = self.chirp_period.map(|period| 0.5 * SPEED_OF_LIGHT / self.carrier / period);
        let (angles, angle_errors) = angles(&steps / self.spacing, step_errors / self.spacing);
        let aliases = Aliases::of_line(&steps, self.spacing);
        let bin = |(f, mode): (usize, usize)| match mode {
            0 => frequencies[[f, 0]] * chirps as f64,
            1 => steps[f] * antennas as f64,
            _ => beats[f] * samples as f64,
        };
        Ok(FmcwTargets {
            ranges: &beats * metres,
            range_errors: &errors.column(3) * metres,
            velocities: speed.map(|speed| &frequencies.column(0) * speed),
            velocity_errors: speed.map(|speed| &errors.column(0) * speed),
            angles,
            angle_errors,
            amplitudes: found.amplitudes.mapv(c64::norm),
            bins: Array2::from_shape_fn((targets, 3), bin),
            unsigned,
            significant: found.significant,
            aliases: aliases.angles(),
            warnings: found.warnings.into_iter().chain(aliases.warning("target")).collect(),
        })
    }

    fn check(&self, shape: &[usize]) -> Result<[usize; 3]> {
        require!(
            shape.len() == 3,
            "the data has shape {shape:?}; it must be chirps × antennas × samples"
        );
        check_positive("carrier", self.carrier, "Hz")?;
        check_sweep(self.slope, self.sample_rate)?;
        check_positive("chirp_period", self.chirp_period.unwrap_or(1.0), "seconds")?;
        check_spacing(self.spacing)?;
        require!(
            self.transmitters > 0 && shape[1].is_multiple_of(self.transmitters),
            "{} transmitters cannot share {} antennas equally",
            self.transmitters,
            shape[1]
        );
        require!(
            self.keep_static || shape[0] > 2,
            "{} chirps cannot tell moving targets from static ones; give more, or keep the static ones",
            shape[0]
        );
        Ok([shape[0], shape[1], shape[2]])
    }

    /// The frequency across the antennas and its error, from those across the chirps, the
    /// transmitters and the receivers. The receivers choose among the transmitters' aliases.
    fn antenna_step(&self, receivers: usize, [doppler, wide, near]: [(f64, f64); 3]) -> (f64, f64) {
        if self.transmitters == 1 {
            return near;
        }
        let span = receivers as f64;
        let gap = wide.0 - doppler.0 / self.transmitters as f64 - span * near.0;
        let (near_variance, wide_variance) = (near.1.powi(2), (wide.1 / span).powi(2));
        let trust = near_variance / (near_variance + wide_variance).max(f64::MIN_POSITIVE);
        (near.0 + trust * (gap - gap.round()) / span, (trust * wide_variance).sqrt())
    }
}

fn check_positive(name: &str, value: f64, unit: &str) -> Result<()> {
    require!(value.is_normal() && value > 0.0, "{name} is {value}; it must be positive, in {unit}");
    Ok(())
}

fn check_sweep(slope: f64, sample_rate: f64) -> Result<()> {
    check_positive("slope", slope, "Hz a second")?;
    check_positive("sample_rate", sample_rate, "samples a second")
}

/// Recognises signed 16-bit samples that were stored as unsigned ones: whole numbers in range,
/// which lie closer to zero once wrapped than they did to their mean.
fn restore_signs(recording: &mut Recording) -> bool {
    let (unit, step) = (recording.unit, if recording.real { 2 } else { 1 });
    let parts = c64::parts_mut(recording.values.values_mut());
    let samples =
        parts.iter().step_by(step).map(|part| part * unit).filter(|sample| !sample.is_nan());
    let signed =
        |sample: f64| if sample >= 0.5 * SAMPLE_RANGE { sample - SAMPLE_RANGE } else { sample };
    let mean = samples.clone().sum::<f64>() / samples.clone().count() as f64;
    let unsigned = samples.clone().all(|v| v.fract() == 0.0 && (0.0..SAMPLE_RANGE).contains(&v))
        && samples.clone().any(|sample| signed(sample) < 0.0)
        && samples.map(|sample| signed(sample).abs() - (sample - mean).abs()).sum::<f64>() < 0.0;
    if unsigned {
        parts.iter_mut().for_each(|part| *part = signed(*part * unit) / unit);
    }
    unsigned
}

/// Subtracts the mean chirp, with impulses clipped so that none spreads to the other chirps.
fn remove_static(recording: &mut Recording) {
    let cells = recording.values.columns() / recording.shape[0];
    let values = recording.values.values_mut();
    for cell in 0..cells {
        let series = || values[cell..].iter().step_by(cells).filter(|value| value.finite());
        let median =
            c64::new(quantile(series().map(|v| v.re), 0.5), quantile(series().map(|v| v.im), 0.5));
        let deviations: Vec<c64> = series().map(|value| value - median).collect();
        let weigher = Weigher::clipping(CLUTTER_CLIP * spread(&deviations, 0.5));
        let pull: c64 = deviations.iter().map(|&deviation| weigher.weigh(deviation).1).sum();
        let mean = median + pull / deviations.len().max(1) as f64;
        values[cell..].iter_mut().step_by(cells).for_each(|value| *value -= mean);
    }
    recording.mean_removed = true;
}
