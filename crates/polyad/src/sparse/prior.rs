//! What keeps a model of few observed cells from fitting their noise: variational Bayes with one
//! variance a loading (Lim and Teh 2007; Kim and Choi 2014). Each column has a Gaussian prior, whose
//! mean and spread are learnt with the noise. Without noise it has no effect.

use polyad_kernel::Matrix;
use polyad_kernel::sparse::{Loadings, Sum, pitch};

use super::factors::Factors;
use super::source::Data;
use crate::Result;
use crate::algebra::gram_product;

/// The share of the entries that is left to the noise, however many loadings there are.
const LEAST_LEFT: f64 = 0.1;
/// The prior would wipe out a random component before it had found its place. So the first sweeps
/// only draw every cell to the data's mean, with this share of the entries' weight in all.
const EARLY_SWEEPS: usize = 5;
const STEADYING: f64 = 0.2;

/// What is learnt of one mode.
#[derive(Clone, Default)]
struct Doubt {
    /// The posterior variance of each loading, and its mean in each column. None at first.
    variances: Option<(Loadings, Vec<f64>)>,
    /// The degrees of freedom that its loadings use.
    freedom: f64,
    /// Twice the divergence of their posterior from the prior.
    divergence: f64,
}

/// The noise, and how far the loadings are known.
#[derive(Clone)]
pub(super) struct Prior {
    variance: f64,
    modes: Vec<Doubt>,
    /// The sweeps that are left before anything is learnt.
    early: usize,
    /// The pulls, if they are not learnt any more.
    held: Option<Vec<[f64; 2]>>,
}

/// What the prior adds to the normal equations of one mode.
pub(super) enum Terms {
    /// The same [`Sum::Normal`] for each row.
    Steadying(Vec<f64>),
    /// For each padded row, the diagonal that its Gram matrix has in the posterior's mean. Then for
    /// each component, the mean loading, and the noise's variance over the loadings'.
    Learnt(Vec<f64>, Vec<[f64; 2]>),
}

impl Terms {
    /// Changes the [`Sum::Normal`] of one `row`.
    pub fn add_to(&self, row: usize, sums: &mut [f64]) {
        match self {
            Self::Steadying(all) => sums.iter_mut().zip(all).for_each(|(sum, own)| *sum += own),
            Self::Learnt(diagonals, pulls) => {
                let pitch = pitch(pulls.len());
                for (f, [mean, pull]) in pulls.iter().enumerate() {
                    sums[f] += pull * mean;
                    sums[(1 + f) * pitch + f] = diagonals[row * pitch + f] + pull;
                }
            }
        }
    }
}

/// The terms of observing the data's mean in every cell, faintly.
fn steadying(data: &Data<'_>, factors: &Factors, mode: usize) -> Terms {
    let (census, rank) = (&data.census, factors.rank());
    let weight = STEADYING * census.observed() / census.cells();
    let (masses, gram) = (factors.masses(&[mode]), gram_product(&factors.grams, &[mode]));
    let sums = Matrix::from_fn(1 + rank, pitch(rank), |row, f| match row {
        _ if f >= rank => 0.0,
        0 => weight * masses[f] * census.total / census.observed(),
        _ => weight * gram[(row - 1, f)],
    });
    Terms::Steadying(sums.into_vec())
}

impl Prior {
    pub fn new(data: &Data<'_>) -> Self {
        let modes = vec![Doubt::default(); data.census.shape.len()];
        Self { variance: 0.0, modes, early: EARLY_SWEEPS, held: None }
    }

    /// The prior that fitted `factors` and their noise give to further rows of `mode`.
    pub fn held(mut self, factors: &Factors, mode: usize, variance: f64) -> Self {
        self.variance = variance;
        Self { held: Some(self.pulls(factors, mode)), early: 0, ..self }
    }

    /// The degrees of freedom that the model uses.
    pub fn freedom(&self) -> f64 {
        self.modes.iter().map(|mode| mode.freedom).sum()
    }

    /// The variances of `mode`, unless the rank has changed since.
    fn variances(&self, factors: &Factors, mode: usize) -> Option<&(Loadings, Vec<f64>)> {
        self.modes[mode].variances.as_ref().filter(|own| own.0.rank() == factors.rank())
    }

    /// The mean and the variance of a column, its doubt included.
    fn spread(&self, factors: &Factors, mode: usize, f: usize) -> [f64; 2] {
        let rows = factors.loadings[mode].len() as f64;
        let (mean, square) = (factors.sums[mode][f] / rows, factors.grams[mode][(f, f)] / rows);
        let doubt = self.variances(factors, mode).map_or(0.0, |own| own.1[f]);
        // One row alone has no spread about its mean.
        let mean = if rows > 1.0 { mean } else { 0.0 };
        let least = (1e-12 * square).max(1e-100 * self.variance).max(f64::MIN_POSITIVE);
        [mean, (square - mean * mean + doubt).max(least)]
    }

    fn pulls(&self, factors: &Factors, mode: usize) -> Vec<[f64; 2]> {
        let pull = |[mean, spread]: [f64; 2]| [mean, self.variance / spread];
        Vec::from_fn(factors.rank(), |f| pull(self.spread(factors, mode, f)))
    }

    /// The terms for the next update of `mode`.
    pub fn terms(&self, data: &Data<'_>, factors: &Factors, mode: usize) -> Result<Terms> {
        if self.early > 0 {
            return Ok(steadying(data, factors, mode));
        }
        let squares = |other: usize| {
            let (factor, variances) = (&factors.loadings[other], self.variances(factors, other));
            Loadings::from_rows(factor.len(), factor.rank(), |at, row| {
                variances.into_iter().for_each(|own| row.copy_from_slice(own.0.row(at)));
                row.iter_mut().zip(factor.row(at)).for_each(|(square, own)| *square += own * own);
            })
        };
        let diagonals =
            data.sums(mode, Sum::Exposures, &mut Vec::from_fn(factors.modes(), squares))?;
        let pulls = self.held.clone().unwrap_or_else(|| self.pulls(factors, mode));
        Ok(Terms::Learnt(diagonals.numbers, pulls))
    }

    /// Takes note of an update of `mode` under `terms`.
    pub fn absorb(&mut self, factors: &Factors, mode: usize, terms: &Terms) {
        let Terms::Learnt(diagonals, pulls) = terms else { return };
        let (rows, rank) = (factors.loadings[mode].len(), factors.rank());
        let (mut means, mut freedom, mut logarithms) = (vec![0.0; rank], 0.0, 0.0);
        let variances = Loadings::from_rows(rows, rank, |at, row| {
            for (f, diagonal) in diagonals[at * pitch(rank)..][..rank].iter().enumerate() {
                let precision = (diagonal + pulls[f][1]).max(f64::MIN_POSITIVE);
                row[f] = self.variance / precision;
                means[f] += row[f] / rows as f64;
                freedom += diagonal / precision;
                logarithms += row[f].max(f64::MIN_POSITIVE).ln();
            }
        });
        self.modes[mode].variances = Some((variances, means));
        let spreads: f64 = (0..rank).map(|f| self.spread(factors, mode, f)[1].ln()).sum();
        self.modes[mode].divergence = rows as f64 * spreads - logarithms;
        self.modes[mode].freedom = freedom;
    }

    /// Learns the noise from half the residuals' sum of squares. Returns the free energy, as the
    /// `cost` at which a model without loadings would have as much.
    pub fn learn(&mut self, data: &Data<'_>, cost: f64) -> f64 {
        if self.held.is_some() {
            return cost;
        }
        self.early = self.early.saturating_sub(1);
        let entries = data.census.observed();
        let left = (entries - self.freedom()).max(LEAST_LEFT * entries);
        // The sum of squares is known only to rounding.
        self.variance = (2.0 * cost).max(f64::EPSILON * data.census.energy) / left;
        let divergence: f64 = self.modes.iter().map(|mode| mode.divergence).sum();
        0.5 * entries * self.variance * (divergence / entries).min(50.0).exp()
    }
}
