//! The noise level of each slab, and the slabs that are wholly corrupt.
//!
//! A slab's mean log square is its log variance plus a constant, whatever the law. Each estimate is
//! shrunk by how much of the spread between slabs is chance (empirical Bayes).

use polyad_kernel::{Field, Matrix, Penalty};

use super::inspection::slab_totals;
use super::{Inspection, Objective, Residuals, median};
use crate::Result;
use crate::algebra::{gram_product, grams, leverage_among};
use crate::source::problem::Problem;
use crate::source::{Emit, Pass, Reduction};
use crate::tuning::{
    CORRUPT_UNEXPLAINED, CORRUPT_VARIANCE, LEAST_LEVEL_SPREAD, LEAST_SAMPLE, SIGNIFICANT,
};

/// Logarithms level off at this share of the median square, since those of tiny squares are noisy.
const KNEE: f64 = 0.1;

/// What the slabs show.
#[derive(Clone, Default)]
pub(crate) struct Levels {
    /// For each mode, one over its slabs' variances, or nothing. Empty if no mode has any.
    pub weights: Vec<Vec<f64>>,
    /// The mode and index of each corrupt slab.
    pub corrupt: Vec<(usize, usize)>,
}

/// What a model does to the slabs of one mode.
#[derive(Clone, Debug)]
pub(crate) struct Slabs {
    /// The parameters that fit each one's noise: its own loadings, and those of the other modes as far
    /// as its leverage goes.
    pub parameters: Vec<f64>,
    /// The model's sum of squares in each.
    pub energies: Vec<f64>,
}

impl Slabs {
    /// Of a `factor` whose components have this Gram matrix in the other modes, and so many `others`
    /// parameters each.
    pub fn new<T: Field>(factor: &Matrix<T>, gram: &Matrix<T>, others: f64) -> Self {
        let (signal, rank) = (factor.times(gram), factor.columns() as f64);
        let energy = |slab: usize| {
            signal.row(slab).iter().zip(factor.row(slab)).map(|(&a, b)| (a * b.conj()).re()).sum()
        };
        Self {
            parameters: leverage_among(factor, factor)
                .iter()
                .map(|own| rank + own * others)
                .collect(),
            energies: Vec::from_fn(factor.rows(), energy),
        }
    }

    /// For each mode of a PARAFAC model.
    fn of<T: Field>(model: &[Matrix<T>]) -> Vec<Self> {
        let (own, rows) = (grams(model), model.iter().map(Matrix::rows).sum::<usize>());
        Vec::from_fn(model.len(), |mode| {
            Self::new(
                &model[mode],
                &gram_product(&own, &[mode]),
                (rows - model[mode].rows()) as f64,
            )
        })
    }
}

impl Levels {
    /// The weights of the corrupt slabs alone.
    pub fn corrupt_weights(&self) -> Vec<Vec<f64>> {
        let mut weights =
            vec![Vec::new(); if self.corrupt.is_empty() { 0 } else { self.weights.len() }];
        for &(mode, slab) in &self.corrupt {
            weights[mode].resize(self.weights[mode].len(), 1.0);
            weights[mode][slab] = self.weights[mode][slab];
        }
        weights
    }
}

/// The mean and the variance of `term` over the squares.
fn moments(residuals: &Residuals, term: impl Fn(f64) -> f64) -> [f64; 2] {
    let squares = &residuals.of_parts;
    let mean = squares.sum(&term) / squares.count;
    [mean, squares.sum(|s| (term(s) - mean).powi(2)) / squares.count]
}

/// The true variance between values that each have a variance of `chance` by themselves, if it is
/// significant and large enough to matter. `slabs` holds each deviation and its chance.
fn spread(slabs: impl Iterator<Item = [f64; 2]>) -> Option<f64> {
    let [count, score, precision] =
        slabs.fold([0.0; 3], |[count, score, precision], [deviation, chance]| {
            [count + 1.0, score + deviation * deviation / chance, precision + 1.0 / chance]
        });
    let spread = (score - count) / precision;
    (score - count > SIGNIFICANT * (2.0 * count).sqrt() && spread > LEAST_LEVEL_SPREAD.powi(2))
        .then_some(spread)
}

/// Whether an inspection hints that slabs differ, and that some are corrupt.
pub(super) fn hints<T: Field>(
    problem: &Problem<'_, T>,
    inspection: &Inspection<T>,
    residuals: &Residuals,
) -> [bool; 2] {
    let [mean, variance] = moments(residuals, |s| s.min(inspection.threshold.powi(2)));
    let chance = variance / (mean * mean) / T::PARTS as f64;
    (0..inspection.slabs.len()).fold([false; 2], |[differ, corrupt], mode| {
        let means = inspection.means(problem, mode);
        let typical = median(means.iter().map(|slab| slab[1]).collect());
        let deviations = means.iter().map(|[count, mean]| [mean / typical - 1.0, chance / count]);
        let is_far = |[deviation, chance]: [f64; 2]| {
            deviation > (0.2 * CORRUPT_VARIANCE).max(SIGNIFICANT * chance.sqrt())
        };
        [
            differ || spread(deviations.clone()).is_some(),
            corrupt || deviations.into_iter().any(is_far),
        ]
    })
}

/// The levels, from a pass under `metric`, which `residuals` have too. Unless `for_all`, only
/// corrupt slabs get one. No variance goes below `least`. A model that is not PARAFAC brings its `slabs`.
pub(super) fn estimate<T: Field>(
    problem: &Problem<'_, T>,
    metric: &Objective<T>,
    (model, slabs): (&[Matrix<T>], Option<&[Slabs]>),
    residuals: &Residuals,
    for_all: bool,
    least: f64,
) -> Result<Levels> {
    let typical = residuals.median().max(residuals.floor).powi(2);
    let (knee, parts) = (KNEE * typical, T::PARTS as f64);
    let totals = slab_totals(&problem.run(&Pass {
        penalty: Penalty::Squared,
        emit: Emit::Logarithms { knee },
        values: Some(Reduction::each_mode(&problem.ones())),
        ..metric.pass(problem, model)
    })?);
    let [_, variance] = moments(residuals, |s| (s / knee).ln_1p());
    let (fitted, mut levels) =
        (slabs.map_or_else(|| Slabs::of(model), <[_]>::to_vec), Levels::default());
    for (mode, totals) in totals.iter().enumerate() {
        let (counts, known) = (problem.counts(mode), metric.slab_weights.get(mode));
        let measured = |slab: usize| {
            let (count, free) = (counts[slab], counts[slab] - fitted[mode].parameters[slab]);
            let log = totals[slab] / count / parts + (count / free).ln()
                - known.and_then(|known| known.get(slab)).map_or(0.0, |weight| weight.ln());
            (free * parts >= 0.5 * LEAST_SAMPLE as f64 && totals[slab] > 1e-6 * count)
                .then_some([log, variance / free / parts])
        };
        let slabs: Vec<_> = (0..totals.len()).map(measured).collect();
        let centre = median(slabs.iter().flatten().map(|slab| slab[0]).collect());
        let usual =
            1.48 * median(slabs.iter().flatten().map(|slab| (slab[0] - centre).abs()).collect());
        let is_corrupt = |slab: usize, log: f64, chance: f64| {
            let square =
                fitted[mode].energies[slab] * totals.len() as f64 / problem.entries() as f64;
            let weight = problem.coverage.get(mode).map_or(1.0, |slabs| slabs[slab] / counts[slab]);
            let noise = 2.0
                * parts
                * typical
                * log.exp()
                * metric.variance.map_or(1.0, |variance| variance.at(square.sqrt(), 1.0));
            log > CORRUPT_VARIANCE
                .ln()
                .max(0.5 * SIGNIFICANT * usual)
                .max(SIGNIFICANT * chance.sqrt())
                && noise > CORRUPT_UNEXPLAINED * square * weight
        };
        let deviations = slabs.iter().map(|slab| slab.map(|[log, chance]| [log - centre, chance]));
        let corrupt: Vec<bool> = deviations
            .clone()
            .enumerate()
            .map(|(slab, found)| {
                found.is_some_and(|[log, chance]| totals.len() > 2 && is_corrupt(slab, log, chance))
            })
            .collect();
        let sound = deviations
            .clone()
            .zip(&corrupt)
            .filter_map(|(slab, corrupt)| slab.filter(|_| !corrupt));
        let spread = spread(sound).filter(|_| for_all).unwrap_or(0.0);
        let weight = |(slab, &corrupt): (Option<[f64; 2]>, &bool)| {
            let log =
                slab.map_or(
                    0.0,
                    |[log, chance]| if corrupt { log } else { log * spread / (spread + chance) },
                );
            (-log).exp().min((2.0 * typical / least).max(1.0)).max(1e-250)
        };
        let is_used = spread > 0.0 || corrupt.contains(&true);
        levels.weights.push(deviations.zip(&corrupt).filter(|_| is_used).map(weight).collect());
        levels
            .corrupt
            .extend((0..corrupt.len()).filter(|&slab| corrupt[slab]).map(|slab| (mode, slab)));
    }
    if levels.weights.iter().all(Vec::is_empty) {
        levels.weights.clear();
    }
    Ok(levels)
}

#[test]
fn a_spread_is_what_chance_leaves_over() {
    let slabs =
        |size: f64| (0..400).map(move |slab| [if slab % 2 == 0 { size } else { -size }, 0.25]);
    assert!(spread(slabs(0.5)).is_none());
    assert!(spread(slabs(1.0)).is_some_and(|spread| (spread - 0.75).abs() < 1e-12));
}
