//! All that a tracker knows, and the checks that a saved copy must pass.

use polyad_kernel::{Field, MAX_MODES, Matrix};
use serde::{Deserialize, Deserializer, Serialize};

use super::{FULL_STRENGTH, MAX_NUMBERS, POOL, Tracker};
use crate::robust::{ROUNDING, Weigher, spread};
use crate::{MAX_RANK, Result, require, text};

/// A slice whose median residual is this many times the usual one does not suit the model.
const MISFIT: f64 = 1.6;
/// The penalty's width in median residuals: from about Cauchy's to 99% efficient on Gaussian noise.
const REACH: (f64, f64) = (1.3, 7.0);
/// The fewest slices that a restart fits.
const LEAST_WINDOW: usize = 20;

/// Sizes are in working units: the data's over `unit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct State<T: Field> {
    pub forget: f64,
    pub unit: f64,
    pub updates: u64,
    pub restarts: u64,
    pub factors: Vec<Matrix<T>>,
    /// For each mode, the faded sum of the Gram matrices of its normal equations.
    pub grams: Vec<Matrix<T>>,
    /// For each mode and slab, the share of its entries that is usually observed.
    pub coverage: Vec<Vec<f64>>,
    /// Each component's recent squared loading, over its noise variance.
    pub strengths: Vec<f64>,
    /// The usual median residual of a slice.
    pub level: f64,
    /// The usual bound on the entries of a slice's model.
    pub ceiling: f64,
    /// The width of the penalty, over the median residual.
    pub reach: f64,
    /// The curvature of the penalty, over its weight.
    pub stiffness: f64,
    /// The effective noise variance of an entry, over the squared median residual.
    pub variance: f64,
    /// Recent residuals over the level, for the next estimate of the noise law.
    pub pool: Vec<T>,
    /// Recent slices that did not suit the model, less those that did.
    pub strikes: usize,
    /// Slices taken in since the model was last compared with a fresh fit.
    pub unchecked: usize,
    /// The last slices, oldest first.
    pub recent: std::collections::VecDeque<Slice<T>>,
}

/// A slice's entries. They are saved as options, since JSON has no NaN.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "", from = "Vec<Option<T>>", into = "Vec<Option<T>>")]
pub(super) struct Slice<T: Field>(pub Vec<T>);

impl<T: Field> From<Vec<Option<T>>> for Slice<T> {
    fn from(entries: Vec<Option<T>>) -> Self {
        Self(entries.into_iter().map(|entry| entry.unwrap_or(T::new(f64::NAN, f64::NAN))).collect())
    }
}

impl<T: Field> From<Slice<T>> for Vec<Option<T>> {
    fn from(slice: Slice<T>) -> Self {
        slice.0.into_iter().map(|value| value.finite().then_some(value)).collect()
    }
}

impl<T: Field> PartialEq for Slice<T> {
    fn eq(&self, other: &Self) -> bool {
        Vec::from(self.clone()) == Vec::from(other.clone())
    }
}

/// How many slices a tracker keeps for a restart.
pub(super) fn window(rank: usize) -> usize {
    LEAST_WINDOW.max(2 * rank)
}

pub(super) fn check_settings(shape: &[usize], rank: usize, forget: f64) -> Result<()> {
    require!((1..=MAX_RANK).contains(&rank), "rank is {rank}; it must be from 1 to {MAX_RANK}");
    require!(forget > 0.0 && forget <= 1.0, "forget is {forget}; it must be above 0 and at most 1");
    require!((1..MAX_MODES).contains(&shape.len()), "a slice needs 1 to {} modes", MAX_MODES - 1);
    let entries = shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
    require!(
        entries > rank,
        "a slice has {entries} entries, which cannot determine {rank} loadings; lower the rank"
    );
    let numbers = entries.saturating_mul(window(rank));
    require!(
        numbers <= MAX_NUMBERS,
        "slices of shape {} at rank {rank} need over {MAX_NUMBERS} numbers, which is the limit",
        text::shape(shape)
    );
    Ok(())
}

impl<T: Field> State<T> {
    /// The state before any fit.
    pub fn empty(shape: &[usize], rank: usize, forget: f64, unit: f64) -> Self {
        Self {
            forget,
            unit,
            updates: 0,
            restarts: 0,
            factors: shape.iter().map(|&size| Matrix::zeros(size, rank)).collect(),
            grams: vec![Matrix::zeros(rank, rank); shape.len()],
            coverage: shape.iter().map(|&size| vec![1.0; size]).collect(),
            strengths: vec![FULL_STRENGTH; rank],
            level: 1.0,
            ceiling: 1.0,
            reach: REACH.0,
            stiffness: 1.0,
            variance: 1.0,
            pool: Vec::new(),
            strikes: 0,
            unchecked: 0,
            recent: Default::default(),
        }
    }

    pub fn remember(&mut self, values: Vec<T>) {
        if self.recent.len() == window(self.strengths.len()) {
            self.recent.pop_front();
        }
        self.recent.push_back(Slice(values));
        self.unchecked += 1;
    }

    /// Whether a slice with this median residual fails to suit the model.
    pub fn note_misfit(&mut self, size: f64) -> bool {
        let unsuited = size > MISFIT * self.level;
        self.strikes = if unsuited { self.strikes + 1 } else { self.strikes.saturating_sub(1) };
        unsuited
    }

    pub fn learn_law(&mut self, residuals: &[T]) {
        let median = spread(residuals, 0.5).max(ROUNDING);
        self.reach = (Weigher::learn(residuals, 1.0).width() / median).clamp(REACH.0, REACH.1);
        let moments = Weigher::discounting(self.reach * median).moments(residuals, 1.0);
        self.stiffness = moments.stiffness;
        self.variance = (T::PARTS as f64 * moments.variance / (median * median)).clamp(1.0, 10.0);
    }

    fn check(&self) -> Result<()> {
        let rank = self.strengths.len();
        let shape: Vec<usize> = self.factors.iter().map(Matrix::rows).collect();
        check_settings(&shape, rank, self.forget)?;
        let suits = |matrices: &[Matrix<T>], rows: &[usize], largest: f64| {
            let whole = |(matrix, &rows): (&Matrix<T>, &usize)| {
                (matrix.rows(), matrix.columns(), matrix.values().len())
                    == (rows, rank, rows * rank)
                    && matrix.values().iter().all(|value| value.abs() <= largest)
            };
            matrices.len() == rows.len() && matrices.iter().zip(rows).all(whole)
        };
        let entries: usize = shape.iter().product();
        require!(
            suits(&self.factors, &shape, 2.0)
                && suits(&self.grams, &vec![rank; shape.len()], f64::MAX)
                && self.coverage.iter().map(Vec::len).eq(shape.iter().copied())
                && self.recent.len() <= window(rank)
                && self.recent.iter().all(|slice| slice.0.len() == entries)
                && self.pool.len() < POOL
                && self.strikes.max(self.unchecked) < usize::MAX / 2
                && self.updates.max(self.restarts) < u64::MAX / 2
                && [self.unit, self.level, self.ceiling, self.reach, self.stiffness, self.variance]
                    .iter()
                    .all(|&size| size > 0.0 && size.is_finite()),
            "the parts of the tracker's state do not agree"
        );
        Ok(())
    }
}

impl<'de, T: Field> Deserialize<'de> for Tracker<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> std::result::Result<Self, D::Error> {
        let state = State::deserialize(source)?;
        state.check().map_err(serde::de::Error::custom)?;
        Ok(Self(state))
    }
}
