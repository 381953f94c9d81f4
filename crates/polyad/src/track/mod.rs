//! Adaptive PARAFAC: follows the factors of a stream one slice at a time, at constant cost.
//!
//! A robust regression gives the slice's time row. Then each row of the other factors takes one
//! step of exponentially weighted recursive least squares, with the
//! weights of a Student-t law.

mod any;
mod recover;
pub mod robust;
mod state;

use ndarray::{Array1, Array2, ArrayD};
use polyad_kernel::{Block, Field, Matrix, Op};

pub use any::AnyTracker;
use robust::{ROUNDING, Weigher, read, regress, residuals, spread};
use state::State;

use crate::algebra::{compose, gram_product, grams, khatri_rao, unfold};
use crate::solve::update::{self, Grams, pair_products};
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
/// A row's Gram matrix is topped up to this share of the mean one. It slows the steps of a row
/// that is seldom observed, and does not move their fixed point.
const LEAST_INFORMATION: f64 = 1e-3;
/// The noise law is learnt anew from each batch of this many residuals.
const POOL: usize = 2048;
/// A slice adds at most this many residuals to the batch.
const POOL_SHARE: usize = 64;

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
        let x = x.into();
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
    /// refused leaves the tracker as it was.
    pub fn update<'a>(&mut self, slice: impl Into<Block<'a>>) -> Result<Array1<T>> {
        let (slice, shape) = (slice.into(), self.shape());
        require!(
            slice.shape() == shape,
            "the slice has shape {:?}, but the tracker follows slices of shape {shape:?}",
            slice.shape()
        );
        let (values, unit) = read::<T>(&slice, Some(self.0.unit))?;
        self.0.updates += 1;
        if !values.iter().any(|value| value.abs2() > 0.0) {
            return Ok(Array1::from_elem(self.rank(), T::ZERO));
        }
        self.0.remember(&values);
        self.recover_if_lost();
        let state = &self.0;
        let (mut row, residuals) =
            regress(&khatri_rao(&state.factors), &values, state.reach, state.level);
        let size = spread(&residuals, 0.5).max(ROUNDING);
        let scale = size.max(state.level);
        self.follow_noise(&residuals, size);
        let active = self.find_active(&row, &values, scale);
        self.step_factors(&values, &mut row, &active, scale);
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
    fn follow_noise(&mut self, residuals: &[T], size: f64) {
        let state = &mut self.0;
        if state.note_misfit(size) {
            return;
        }
        state.level *= (size / state.level).powf(SMOOTHING);
        let step = residuals.len().div_ceil(POOL_SHARE);
        let chosen = residuals.iter().skip(state.updates as usize % step).step_by(step);
        let inverse = 1.0 / state.level;
        state.pool.extend(chosen.filter(|value| value.finite()).map(|value| value.scale(inverse)));
        if state.pool.len() >= POOL {
            let pool = std::mem::take(&mut state.pool);
            state.learn_law(&pool);
        }
    }

    /// Which components stand out of the noise. The others neither learn nor forget, since noise
    /// alone would make them wander.
    fn find_active(&mut self, row: &[T], values: &[T], scale: f64) -> Vec<bool> {
        let state = &mut self.0;
        let observed = values.iter().filter(|value| value.finite()).count() as f64;
        let variance = state.variance * scale * scale * values.len() as f64 / observed;
        let inverse = gram_product(&grams(&state.factors), &[]).semidefinite_inverse();
        let mut active = Vec::with_capacity(row.len());
        for ((strength, loading), spread) in
            state.strengths.iter_mut().zip(row).zip(inverse.diagonal())
        {
            let now = (loading.abs2() / (variance * spread.max(1.0))).min(FULL_STRENGTH);
            *strength += SMOOTHING * (now - *strength);
            active.push(*strength > IDLE_STRENGTH);
        }
        active
    }

    /// One recursive step of each factor in turn. `row` takes the norms of their columns.
    fn step_factors(&mut self, values: &[T], row: &mut [T], active: &[bool], scale: f64) {
        let (shape, rank) = (self.shape(), self.rank());
        let fading: Vec<f64> =
            active.iter().map(|&on| if on { self.0.forget.sqrt() } else { 1.0 }).collect();
        for mode in 0..shape.len() {
            let gradient = self.0.absorb(mode, values, row, active, &fading, scale);
            let state = &mut self.0;
            let mut step = Matrix::zeros(shape[mode], rank);
            update::solve(
                &Grams::PerRow(topped_up(&state.grams[mode], rank)),
                &gradient,
                &mut step,
            );
            let mut factor = state.factors[mode].clone();
            factor.add_scaled(1.0, &step);
            let norms = factor.normalize_columns();
            if norms.iter().all(|norm| norm.is_normal()) {
                state.factors[mode] = factor;
                row.iter_mut().zip(&norms).for_each(|(value, &norm)| *value = value.scale(norm));
                let products = triangle(&norms);
                state.grams[mode].scale_columns(&products.map(T::real).collect::<Vec<_>>());
            }
        }
    }
}

impl<T: Field> State<T> {
    /// Fades the Gram matrices of one mode and adds a slice to them, in units of its noise.
    /// Returns the gradient of the slice's cost.
    fn absorb(
        &mut self,
        mode: usize,
        values: &[T],
        row: &[T],
        active: &[bool],
        fading: &[f64],
        scale: f64,
    ) -> Matrix<T> {
        let shape: Vec<usize> = self.factors.iter().map(Matrix::rows).collect();
        let mut others = self.factors.clone();
        others[mode] = Matrix::from_vec(1, row.len(), row.to_vec());
        let mut design = khatri_rao(&others);
        let model = self.factors[mode].product(Op::Plain, &design, Op::Transpose);
        let residuals = residuals(unfold(values, &shape, mode).values(), model.into_vec());
        let weigher = Weigher::discounting(self.reach * scale);
        let precision = weigher.width().powi(-2);
        let (weights, pulls) = residuals
            .iter()
            .map(|&residual| weigher.weigh(residual))
            .map(|(weight, pull)| {
                (T::real(weight * self.stiffness * precision), pull.scale(precision))
            })
            .unzip();
        let as_rows = |values: Vec<T>| Matrix::from_vec(shape[mode], design.rows(), values);
        let (weights, pulls) = (as_rows(weights), as_rows(pulls));
        design.scale_columns(&active.iter().map(|&on| T::real(on.into())).collect::<Vec<_>>());
        let (news, fading) = (weights.times(&pair_products(&design)), triangle(fading));
        let fading: Vec<f64> = fading.collect();
        for slab in (0..shape[mode]).filter(|&slab| weights.row(slab).iter().any(|w| w.re() > 0.0))
        {
            for ((gram, &new), &fade) in
                self.grams[mode].row_mut(slab).iter_mut().zip(news.row(slab)).zip(&fading)
            {
                *gram = gram.scale(fade) + new;
            }
        }
        pulls.product(Op::Plain, &design, Op::Conjugate)
    }
}

/// The products of pairs, in the order of [`Grams::PerRow`].
fn triangle(values: &[f64]) -> impl Iterator<Item = f64> {
    (0..values.len()).flat_map(move |f| values[..=f].iter().map(move |other| values[f] * other))
}

/// The Gram matrices of a mode's rows, with [`LEAST_INFORMATION`] added to their diagonals.
fn topped_up<T: Field>(triangles: &Matrix<T>, rank: usize) -> Matrix<T> {
    let mut out = triangles.clone();
    for place in (0..rank).map(|f| f * (f + 3) / 2) {
        let mean = triangles.column(place).sum::<T>().scale(1.0 / triangles.rows() as f64);
        (0..out.rows()).for_each(|row| out[(row, place)] += mean.scale(LEAST_INFORMATION));
    }
    out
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
