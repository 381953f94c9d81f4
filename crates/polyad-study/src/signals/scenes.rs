//! Random scenes for each application: the data without noise, and the truth behind it.

use std::f64::consts::{PI, TAU};

use polyad::algebra::{Matrix, Op, compose};
use polyad::ndarray::{Array1, Array2, ArrayD, Axis};
use polyad::noise::Law;
use polyad::random::{self, Generator};
use polyad::robust::MAX_ENTRIES;
use polyad::{Field, Result, c64, named, require};
use polyad_signal::cdma::Constellation;
use polyad_signal::directions::SPACING;
use polyad_signal::radar::{Fmcw, SPEED_OF_LIGHT};
use polyad_signal::{Named, Numbers};
use rand::RngExt;

use crate::simulate::{add_noise, check_size};

/// Sources and targets lie within this many degrees of broadside.
const WIDEST_ANGLE: f64 = 60.0;
/// A wall's echo, over that of a moving target.
const CLUTTER: f64 = 10.0;
/// How far a moving target turns in a whole stream, in degrees.
const TRAVEL: f64 = 25.0;

named! {
    /// An application to simulate.
    pub enum Scene as "scene" {
        /// Antennas × symbols × chips.
        Cdma = "cdma",
        /// Any number of modes.
        Harmonics = "harmonics",
        /// Sensors × snapshots of a linear array.
        Directions = "directions",
        /// Transmitters × receivers × pulses.
        Mimo = "mimo",
        /// Chirps × antennas × samples of [`simulated_radar`], with a wall.
        Fmcw = "fmcw",
        /// Samples × sensors.
        Mixture = "mixture",
        /// Transmitters × receivers × pulses, with targets that move.
        Stream = "stream",
    }
}

/// The radar of [`Scene::Fmcw`]: 77 GHz, 60 MHz/µs, 2.5 MS/s, and a chirp every 100 µs.
pub fn simulated_radar() -> Fmcw {
    Fmcw { chirp_period: Some(1e-4), ..Fmcw::new(77e9, 60e12, 2.5e6) }
}

/// What to simulate.
///
/// ```
/// use polyad_study::signals::{Scenario, Scene};
///
/// let made = Scenario::new(Scene::Harmonics).simulate()?;
/// assert_eq!([made[0].0, made[1].0, made[2].0], ["data", "clean", "frequencies"]);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// The application.
    pub scene: Scene,
    /// The shape of the data.
    pub shape: Vec<usize>,
    /// The number of users, harmonics, sources or targets.
    pub count: usize,
    /// The law of the noise. Its scale follows from `snr`.
    pub noise: Law,
    /// The signal's mean power in one real part over the squared scale of the noise, in dB.
    pub snr: f64,
    /// The alphabet of [`Scene::Cdma`].
    pub constellation: Constellation,
    /// Fixes the scene and the noise.
    pub seed: u64,
}

impl Scenario {
    /// A typical size, under isotropic Cauchy noise at 20 dB.
    pub fn new(scene: Scene) -> Self {
        let (shape, count): (&[usize], usize) = match scene {
            Scene::Cdma => (&[4, 200, 8], 5),
            Scene::Harmonics => (&[8, 8, 10], 3),
            Scene::Directions => (&[8, 100], 3),
            Scene::Mimo => (&[4, 6, 32], 4),
            Scene::Fmcw => (&[32, 4, 64], 3),
            Scene::Mixture => (&[10_000, 6], 4),
            Scene::Stream => (&[6, 6, 600], 3),
        };
        let noise = "isotropic-cauchy".parse().expect("the name is known");
        Self {
            scene,
            shape: shape.into(),
            count,
            noise,
            snr: 20.0,
            constellation: Constellation::default(),
            seed: 0,
        }
    }

    /// The arrays `data` and `clean`, then the truth under the names that the estimator gives it.
    pub fn simulate(&self) -> Result<Named> {
        self.check()?;
        let (rng, shape, count) =
            (&mut random::generator(self.seed, 1), &self.shape[..], self.count);
        let matrix = |matrix: &Matrix<c64>| Numbers::from(Array2::from(matrix.clone()));
        let column = |values: &Array2<f64>, at: usize| Numbers::from(values.column(at).to_owned());
        let (clean, truth): (_, Named) = match self.scene {
            Scene::Cdma => {
                let factors = link(rng, shape, count, self.constellation);
                let names = ["gains", "symbols", "codes"];
                (tensor(&factors), names.into_iter().zip(factors.iter().map(matrix)).collect())
            }
            Scene::Harmonics => {
                let frequencies = scatter(rng, count, &vec![(-0.5, 0.5); shape.len()]);
                (waves(rng, shape, &frequencies), vec![("frequencies", frequencies.into())])
            }
            Scene::Directions => {
                let (clean, angles) = array(rng, shape, count);
                (clean, vec![("angles", column(&angles, 0))])
            }
            Scene::Mimo => {
                let (clean, truth) = mimo(rng, shape, count);
                let names = ["departures", "arrivals", "dopplers"];
                (clean, (0..3).map(|at| (names[at], column(&truth, at))).collect())
            }
            Scene::Fmcw => {
                let (clean, truth) = fmcw(rng, shape, count);
                let names = ["velocities", "angles", "ranges"];
                let mut arrays = self.observe(rng, clean)?;
                if let Numbers::Complex(data) = &mut arrays[0].1 {
                    *data += &wall(rng, shape);
                }
                arrays.extend((0..3).map(|at| (names[at], column(&truth, at))));
                return Ok(arrays);
            }
            Scene::Mixture => {
                let factors = mixture(rng, shape, count);
                let mut arrays = self.observe(rng, tensor(&factors))?;
                arrays.extend(
                    ["sources", "mixing"].into_iter().zip(factors.map(|f| Array2::from(f).into())),
                );
                return Ok(arrays);
            }
            Scene::Stream => {
                let (clean, [departures, arrivals]) = stream(rng, shape, count);
                (clean, vec![("departures", departures.into()), ("arrivals", arrivals.into())])
            }
        };
        Ok([self.observe(rng, clean)?, truth].concat())
    }

    fn observe<T: Field>(&self, rng: &mut Generator, clean: ArrayD<T>) -> Result<Named> {
        let (data, _) = noisy(rng, &clean, &self.noise, self.snr)?;
        Ok(vec![("data", data.into()), ("clean", clean.into())])
    }

    fn check(&self) -> Result<()> {
        let (scene, shape) = (self.scene, &self.shape);
        let usual = Self::new(scene).shape;
        require!(
            shape.len() == usual.len() || (scene == Scene::Harmonics && !shape.is_empty()),
            "the shape is {shape:?}, but scene {scene} needs {} modes, as in {usual:?}",
            usual.len()
        );
        check_size(&[shape, &[1][..]].concat(), self.count)?;
        require!(
            shape.iter().product::<usize>() <= MAX_ENTRIES,
            "the shape is {shape:?}; the limit is {MAX_ENTRIES} entries"
        );
        require!(self.snr.abs() <= 300.0, "snr is {}; it must be from -300 to 300 dB", self.snr);
        Ok(())
    }
}

/// `clean` plus noise at this ratio in dB, and the scale of that noise.
pub(super) fn noisy<T: Field>(
    rng: &mut Generator,
    clean: &ArrayD<T>,
    law: &Law,
    snr: f64,
) -> Result<(ArrayD<T>, f64)> {
    let power =
        clean.iter().map(|value| value.abs2()).sum::<f64>() / (clean.len() * T::PARTS) as f64;
    let scale = power.sqrt() * 10_f64.powf(-snr / 20.0);
    Ok((add_noise(rng, clean.clone(), &law.with_scale(scale)?), scale))
}

pub(super) fn tensor<T: Field>(factors: &[Matrix<T>]) -> ArrayD<T> {
    let shape: Vec<usize> = factors.iter().map(Matrix::rows).collect();
    ArrayD::from_shape_vec(shape, compose(factors)).expect("the lengths agree")
}

/// `count` random points in a box. Along each axis, each lies in the middle half of a cell of its
/// own, so that none coincide.
pub(super) fn scatter(rng: &mut Generator, count: usize, limits: &[(f64, f64)]) -> Array2<f64> {
    let mut points = Array2::zeros((count, limits.len()));
    for (mut column, (low, high)) in points.columns_mut().into_iter().zip(limits) {
        for cell in 0..count {
            column[cell] =
                low + (high - low) * (cell as f64 + rng.random_range(0.25..0.75)) / count as f64;
            column.swap(cell, rng.random_range(0..=cell));
        }
    }
    points
}

fn vandermonde(size: usize, frequencies: &Array1<f64>) -> Matrix<c64> {
    Matrix::from_fn(size, frequencies.len(), |n, f| c64::cis(TAU * frequencies[f] * n as f64))
}

fn step(degrees: f64) -> f64 {
    SPACING * degrees.to_radians().sin()
}

/// Harmonics of amplitude 1 and random phase.
pub(super) fn waves(
    rng: &mut Generator,
    shape: &[usize],
    frequencies: &Array2<f64>,
) -> ArrayD<c64> {
    let mut factors: Vec<_> = shape
        .iter()
        .zip(frequencies.columns())
        .map(|(&size, f)| vandermonde(size, &f.to_owned()))
        .collect();
    let phases: Vec<c64> =
        Vec::from_fn(frequencies.nrows(), |_| c64::cis(rng.random_range(0.0..TAU)));
    factors[0].scale_columns(&phases);
    tensor(&factors)
}

/// Gains of equal power, symbols, and random binary codes.
pub(super) fn link(
    rng: &mut Generator,
    shape: &[usize],
    users: usize,
    alphabet: Constellation,
) -> [Matrix<c64>; 3] {
    let mut gains = Matrix::from_fn(shape[0], users, |_, _| random::normal(rng));
    gains.normalize_columns();
    gains.scale((shape[0] as f64).sqrt());
    let mut draw = |size: usize, alphabet: Constellation| {
        let points = alphabet.points();
        Matrix::from_fn(size, users, |_, _| points[rng.random_range(0..points.len())])
    };
    [gains, draw(shape[1], alphabet), draw(shape[2], Constellation::Bpsk)]
}

/// Gaussian sources at a linear array, and their angles.
pub(super) fn array(
    rng: &mut Generator,
    shape: &[usize],
    sources: usize,
) -> (ArrayD<c64>, Array2<f64>) {
    let angles = scatter(rng, sources, &[(-WIDEST_ANGLE, WIDEST_ANGLE)]);
    let signals = Matrix::from_fn(shape[1], sources, |_, _| random::normal(rng));
    (tensor(&[vandermonde(shape[0], &angles.column(0).mapv(step)), signals]), angles)
}

/// Echoes, and each target's departure, arrival and Doppler.
pub(super) fn mimo(
    rng: &mut Generator,
    shape: &[usize],
    targets: usize,
) -> (ArrayD<c64>, Array2<f64>) {
    let sector = (-WIDEST_ANGLE, WIDEST_ANGLE);
    let truth = scatter(rng, targets, &[sector, sector, (-0.5, 0.5)]);
    let frequencies =
        Array2::from_shape_fn(
            truth.dim(),
            |(f, m)| if m < 2 { step(truth[[f, m]]) } else { truth[[f, m]] },
        );
    (waves(rng, shape, &frequencies), truth)
}

/// Echoes, and each target's velocity, angle and range. Half come and half go.
pub(super) fn fmcw(
    rng: &mut Generator,
    shape: &[usize],
    targets: usize,
) -> (ArrayD<c64>, Array2<f64>) {
    let radar = simulated_radar();
    let mut truth = scatter(rng, targets, &[(1.0, 8.0), (-WIDEST_ANGLE, WIDEST_ANGLE), (0.5, 6.0)]);
    truth.column_mut(0).iter_mut().step_by(2).for_each(|velocity| *velocity *= -1.0);
    let frequency = |(f, mode): (usize, usize)| match (mode, truth[[f, mode]]) {
        (0, velocity) => {
            2.0 * velocity * radar.carrier * radar.chirp_period.unwrap_or(0.0) / SPEED_OF_LIGHT
        }
        (1, angle) => step(angle),
        (_, range) => 2.0 * range * radar.slope / SPEED_OF_LIGHT / radar.sample_rate,
    };
    (waves(rng, shape, &Array2::from_shape_fn(truth.dim(), frequency)), truth)
}

/// An echo that does not move.
pub(super) fn wall(rng: &mut Generator, shape: &[usize]) -> ArrayD<c64> {
    let frequencies =
        polyad::ndarray::array![[0.0, rng.random_range(-0.3..0.3), rng.random_range(0.3..0.9)]];
    waves(rng, shape, &frequencies) * c64::from(CLUTTER)
}

/// Sources of unit variance, in turn white Laplace noise and a Gaussian resonance, and their mixing.
pub(super) fn mixture(rng: &mut Generator, shape: &[usize], count: usize) -> [Matrix<f64>; 2] {
    /// The radius of a resonance's poles.
    const RADIUS: f64 = 0.9;
    let mut sources = Matrix::zeros(shape[0], count);
    for f in 0..count {
        let (feedback, mut past) =
            (2.0 * RADIUS * (PI * f as f64 / (count + 1) as f64).cos(), [0.0; 2]);
        for t in 0..shape[0] {
            let normal: f64 = random::normal(rng);
            past = [normal + feedback * past[0] - RADIUS * RADIUS * past[1], past[0]];
            // A Gaussian whose variance is exponential is a Laplace variable.
            sources[(t, f)] =
                if f % 2 == 1 { past[0] } else { normal * random::normal::<c64>(rng).norm() };
        }
    }
    sources.normalize_columns();
    sources.scale((shape[0] as f64).sqrt());
    [sources, Matrix::from_fn(shape[1], count, |_, _| random::normal(rng))]
}

/// Fluctuating echoes of targets on curved paths, and pulses × targets of departure and arrival.
pub(super) fn stream(
    rng: &mut Generator,
    shape: &[usize],
    targets: usize,
) -> (ArrayD<c64>, [Array2<f64>; 2]) {
    let sector = (0.5 * TRAVEL - WIDEST_ANGLE, WIDEST_ANGLE - 0.5 * TRAVEL);
    let places = scatter(rng, targets, &[sector, sector, (0.0, TAU)]);
    let paths = [0, 1].map(|side| {
        Array2::from_shape_fn((shape[2], targets), |(t, f)| {
            let turn = places[[f, 2]] + PI * (t as f64 / shape[2] as f64 + 0.5 * side as f64);
            places[[f, side]] + 0.5 * TRAVEL * turn.sin()
        })
    });
    let mut clean = ArrayD::zeros(shape);
    for (t, mut slice) in clean.axis_iter_mut(Axis(2)).enumerate() {
        let [mut out, back] =
            [0, 1].map(|side| vandermonde(shape[side], &paths[side].row(t).mapv(step)));
        out.scale_columns(&(0..targets).map(|_| random::normal(rng)).collect::<Vec<_>>());
        slice.assign(&Array2::from(out.product(Op::Plain, &back, Op::Transpose)));
    }
    (clean, paths)
}
