//! Adaptive PARAFAC: follows the factors of a stream one slice at a time, at constant cost
//! (Nion and Sidiropoulos, 2009).
//!
//! A robust regression gives the slice's time row. Then each of the other factors takes one
//! step of exponentially weighted recursive least squares, with the
//! weights of a Student-t law.

mod any;
mod recover;
mod state;
mod step;

use ndarray::{Array1, Array2, ArrayD};
use polyad_kernel::{Block, Field, Matrix, compiled};

use crate::robust::read;
pub use any::AnyTracker;
use state::State;
use step::{Solved, bound};

use crate::algebra::{compose, unfold};
use crate::{Result, require, text};

/// The default forgetting factor, which remembers about 50 slices.
pub const FORGET: f64 = 0.98;
/// The most numbers that a tracker may hold or work on: 2 GiB of real ones.
const MAX_NUMBERS: usize = 1 << 28;
/// The noise level and each component's strength are averages over about ten slices.
const SMOOTHING: f64 = 0.1;
/// A component is idle while its squared loading averages less than this many noise variances.
/// Noise alone gives 1, and passes 3 about once in 10,000 slices.
const IDLE_STRENGTH: f64 = 3.0;
/// One slice counts for at most this strength, so that a component goes idle soon after it stops.
const FULL_STRENGTH: f64 = 30.0;
/// The noise law is learnt anew from each batch of this many residuals.
const POOL: usize = 2048;
/// A slice adds at most this many residuals to the batch.
const POOL_SHARE: usize = 8;

/// Follows a PARAFAC model whose last mode is time.
///
/// ```
/// use polyad::ndarray::{Array3, s};
/// use polyad::track::Tracker;
///
/// let stream = Array3::from_shape_fn((6, 5, 60), |(i, j, t)| {
///     let (i, j, t) = (i as f64, j as f64, t as f64);
///     i.sin() * j.cos() * t.sin() + (1.0 + i) * (2.0 * j).sin() * (0.3 * t).cos()
/// });
/// let mut tracker = Tracker::<f64>::new(stream.slice(s![.., .., ..20]), 2, 0.95)?;
/// for t in 20..60 {
///     let slice = stream.slice(s![.., .., t]);
///     let row = tracker.update(slice)?;
///     assert!((tracker.slice(&row)? - slice).iter().all(|error| error.abs() < 1e-6));
/// }
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(transparent, bound = "")]
pub struct Tracker<T: Field>(State<T>);

impl<T: Field> Tracker<T> {
    /// Starts from a robust fit of the slices in `x`. Each later slice multiplies the weight of
    /// the past by `forget`.
    pub fn new<'a>(x: impl Into<Block<'a>>, rank: usize, forget: f64) -> Result<Self> {
        type Begin<T> = fn(Block<'_>, usize, f64) -> Result<Tracker<T>>;
        compiled!(Tracker::begin as Begin<T>)(x.into(), rank, forget)
    }

    fn begin(x: Block<'_>, rank: usize, forget: f64) -> Result<Self> {
        let shape = x.shape();
        require!(
            shape.len() >= 2,
            "the data has shape {shape:?}, but a tracker needs two or more modes, with time last"
        );
        let time = shape.len() - 1;
        state::check_settings(&shape[..time], rank, forget)?;
        require!(
            shape[time] >= rank.min(2),
            "the data has {} slices, which cannot tell {rank} components apart; give more",
            shape[time]
        );
        let (values, unit) = read::<T>(&x, None)?;
        let slices = unfold(&values, shape, time);
        let mut tracker = Self(State::empty(&shape[..time], rank, forget, unit));
        let (factors, rows) = tracker.fit(&slices)?;
        tracker.adopt(factors, &rows, &slices);
        Ok(tracker)
    }

    /// Takes in one slice, and returns its time row. NaN marks a missing entry. A slice that is
    /// refused, or a [cancelled](crate::cancel) update, leaves the tracker as it was.
    pub fn update<'a>(&mut self, slice: impl Into<Block<'a>>) -> Result<Array1<T>> {
        type Take<T> = fn(&mut Tracker<T>, Block<'_>) -> Result<Array1<T>>;
        compiled!(Tracker::take as Take<T>)(self, slice.into())
    }

    fn take(&mut self, slice: Block<'_>) -> Result<Array1<T>> {
        let shape = self.shape();
        require!(
            slice.shape() == shape,
            "the slice has shape {:?}, but the tracker follows slices of shape {shape:?}",
            slice.shape()
        );
        let (values, unit) = read::<T>(&slice, Some(self.0.unit))?;
        let is_informative = values.iter().any(|value| value.abs2() > 0.0);
        if is_informative {
            self.recover_if_lost();
        }
        self.0.updates += 1;
        if !is_informative {
            return Ok(Array1::from_elem(self.rank(), T::ZERO));
        }
        let mut solved = self.0.solve_row(&values);
        let scale = solved.size.max(self.0.level);
        self.follow_noise(&solved);
        let active = self.find_active(&solved, scale);
        self.0.step_factors(&mut solved, &values, &active, scale);
        self.0.remember(values);
        let row = solved.row;
        let largest = f64::MAX / unit;
        let restore = |part: f64| part.clamp(-largest, largest) * unit;
        Ok(row.into_iter().map(|value| T::new(restore(value.re()), restore(value.im()))).collect())
    }

    /// A copy of the factors of every mode but time. Their columns have unit norm.
    pub fn factors(&self) -> Vec<Array2<T>> {
        self.0.factors.iter().map(|factor| factor.clone().into()).collect()
    }

    /// The slice that the present factors make of a time row: after an update, the cleaned slice.
    pub fn slice(&self, row: &Array1<T>) -> Result<ArrayD<T>> {
        let rank = self.rank();
        require!(row.len() == rank, "the row has {} entries, but the rank is {rank}", row.len());
        let mut factors = self.0.factors.clone();
        factors[0].scale_columns(&row.to_vec());
        Ok(ArrayD::from_shape_vec(self.shape(), compose(&factors)).expect("the lengths agree"))
    }

    /// The shape of a slice.
    pub fn shape(&self) -> Vec<usize> {
        self.0.factors.iter().map(Matrix::rows).collect()
    }

    /// The number of components.
    pub fn rank(&self) -> usize {
        self.0.strengths.len()
    }

    /// The number of slices taken in since the start.
    pub fn updates(&self) -> u64 {
        self.0.updates
    }

    /// How often a fresh fit has replaced the model after an abrupt change.
    pub fn restarts(&self) -> u64 {
        self.0.restarts
    }

    /// Updates the noise level, and now and then the shape of the noise law.
    fn follow_noise(&mut self, solved: &Solved<T>) {
        let state = &mut self.0;
        if state.note_misfit(solved.size) {
            return;
        }
        state.level += SMOOTHING * (solved.size - state.level);
        state.ceiling += SMOOTHING * (bound(&solved.row).max(state.level) - state.ceiling);
        let (inverse, step) = (1.0 / state.level, solved.sample.len().div_ceil(POOL_SHARE));
        let chosen = solved.sample.iter().skip(state.updates as usize % step).step_by(step);
        state.pool.extend(chosen.filter(|value| value.finite()).map(|value| value.scale(inverse)));
        if state.pool.len() >= POOL {
            let pool = std::mem::take(&mut state.pool);
            state.learn_law(&pool);
        }
    }

    /// Which components stand out of the noise. The others neither learn nor forget, since noise
    /// alone would make them wander.
    fn find_active(&mut self, solved: &Solved<T>, scale: f64) -> Vec<bool> {
        let variance = self.0.variance * scale * scale / solved.observed;
        let follow = |((strength, loading), spread): ((&mut f64, &T), &f64)| {
            let now = (loading.abs2() / (variance * spread)).min(FULL_STRENGTH);
            *strength += SMOOTHING * (now - *strength);
            *strength > IDLE_STRENGTH
        };
        self.0.strengths.iter_mut().zip(&solved.row).zip(&solved.spreads).map(follow).collect()
    }
}

impl<T: Field> std::fmt::Display for Tracker<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "Tracker of rank {} for {} slices of shape {}; forget {}, updates {}, restarts {}",
            self.rank(),
            if T::COMPLEX { "complex" } else { "real" },
            text::shape(&self.shape()),
            self.0.forget,
            self.0.updates,
            self.0.restarts
        )
    }
}
