//! Finds the samples that an impulse has hit, before any statistic is formed. A robust loss comes
//! too late for a covariance or a cumulant: one impulse spoils every entry.

use polyad::Field;
use polyad::algebra::{Matrix, Op};
use polyad::cancel;
use polyad::robust::{quantile, spread};

/// Rounds of fitting the signal subspace to the half of the samples nearest to it.
const SUBSPACE_ROUNDS: usize = 12;
/// Rounds of estimating the covariance without the impulses found so far.
const SENSOR_ROUNDS: usize = 3;
/// The standard normal quantiles at 25% and 99.9%.
const NORMAL_QUANTILES: (f64, f64) = (-0.674, 3.09);
/// If more than this share lies beyond Gaussian noise, the noise is heavy-tailed throughout, and
/// only the better half of the samples is kept.
const HEAVY_SHARE: f64 = 0.15;
/// A sensor is hit when the others mispredict it by this many standard deviations, squared, …
const SENSOR_LIMIT: f64 = 25.0;
/// … and that explains this share of what is odd about the sample. A source moves many sensors.
const SENSOR_SHARE: f64 = 0.75;
/// The same two where impulses are known to be about, which needs less proof.
const SUSPECTED: (f64, f64) = (12.0, 0.5);
/// A burst, such as a muscle's, raises the variance of a sensor over this many samples to each side,
/// and by up to this ratio. An impulse must stand out from that too.
const BURST: (usize, f64) = (8, 16.0);
/// Power below this share of the whole is rounding, even in single precision.
pub(super) const NEGLIGIBLE: f64 = 1e-11;

fn power<T: Field>(row: &[T]) -> f64 {
    row.iter().map(|value| value.abs2()).sum()
}

/// `E[x xᴴ]` over the rows `x` that are `kept`.
pub(super) fn covariance<T: Field>(x: &Matrix<T>, kept: &[bool]) -> Matrix<T> {
    weighted_covariance(x, kept.iter().map(|&kept| f64::from(kept)).collect())
}

fn weighted_covariance<T: Field>(x: &Matrix<T>, gains: Vec<f64>) -> Matrix<T> {
    cancel::point();
    let mut scaled = x.clone();
    scaled.scale_rows(&gains);
    let mut covariance = scaled.gram();
    covariance.scale(1.0 / gains.iter().filter(|&&gain| gain > 0.0).count().max(1) as f64);
    covariance
}

/// For each row, the gain that brings it within `ratio` times the `share` quantile of the norms of
/// the rows that are `kept`; 0 for the others. Unlike dropping, this leaves a rare source its
/// direction.
pub(super) fn limiter<T: Field>(x: &Matrix<T>, kept: &[bool], share: f64, ratio: f64) -> Vec<f64> {
    let norms: Vec<f64> = (0..x.rows()).map(|t| power(x.row(t)).sqrt()).collect();
    let most = ratio * quantile(among(&norms, kept).filter(|&norm| norm > 0.0), share);
    norms.iter().zip(kept).map(|(norm, &kept)| f64::from(kept) * (most / norm).min(1.0)).collect()
}

fn among<'a>(values: &'a [f64], kept: &'a [bool]) -> impl Iterator<Item = f64> + 'a {
    values.iter().zip(kept).filter(|(_, kept)| **kept).map(|(value, _)| *value)
}

/// Whether a series holds its value around `t`, as a heartbeat or a blink does and an impulse does not.
fn lasts<T: Field>(series: &Matrix<T>, t: usize, columns: std::ops::Range<usize>) -> bool {
    let near = |s: usize| {
        let gap = columns.clone().map(|c| (series[(t, c)] - series[(s, c)]).abs2()).sum::<f64>();
        gap < 0.5 * power(&series.row(t)[columns.clone()])
    };
    t > 0 && t + 1 < series.rows() && near(t - 1) && near(t + 1)
}

/// The samples less the mean of those that are `kept`, each limited as by [`limiter`], and their
/// covariance. A median would not do: it lies outside the signal subspace.
fn recentre<T: Field>(
    x: &Matrix<T>,
    kept: &[bool],
    share: f64,
    ratio: f64,
) -> (Matrix<T>, Matrix<T>) {
    let gains = limiter(x, kept, share, ratio);
    let total = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let mean = Matrix::from_fn(1, x.rows(), |_, t| T::real(gains[t] / total)).times(x);
    let x = Matrix::from_fn(x.rows(), x.columns(), |t, sensor| x[(t, sensor)] - mean[(0, sensor)]);
    let covariance = weighted_covariance(&x, gains);
    (x, covariance)
}

/// Which of the `usable` rows of the roughly centred samples are free of impulses.
pub(super) fn clean_rows<T: Field>(x: &Matrix<T>, usable: &[bool], sources: usize) -> Vec<bool> {
    let near =
        if sources < x.columns() { near_subspace(x, usable, sources) } else { usable.to_vec() };
    let mut kept = near.clone();
    let count = |rows: &[bool]| rows.iter().filter(|&&row| row).count() as f64;
    let heavy = count(&near) < (1.0 - HEAVY_SHARE) * count(usable);
    let (least_surprise, least_share) =
        if heavy { SUSPECTED } else { (SENSOR_LIMIT, SENSOR_SHARE) };
    for round in 0..SENSOR_ROUNDS {
        cancel::point();
        let (share, ratio) = if round == 0 { (0.75, 1.5) } else { (0.99, 1.0) };
        let (x, covariance) = recentre(x, &kept, share, ratio);
        let precision = precision(covariance);
        cancel::point();
        let scores = x.product(Op::Plain, &precision, Op::Transpose);
        let hit = |t: usize| {
            let oddness: f64 =
                x.row(t).iter().zip(scores.row(t)).map(|(&v, &s)| (v.conj() * s).re()).sum();
            (0..x.columns()).any(|sensor| {
                let power =
                    |t: usize| scores[(t, sensor)].abs2() / precision[(sensor, sensor)].re();
                let (surprise, near) =
                    (power(t), t.saturating_sub(BURST.0)..x.rows().min(t + BURST.0 + 1));
                surprise > least_surprise
                    && surprise > least_share * (oddness - x.columns() as f64)
                    && !lasts(&scores, t, sensor..sensor + 1)
                    && surprise > least_surprise * quantile(near.map(power), 0.5).min(BURST.1)
            })
        };
        kept = (0..x.rows()).map(|t| near[t] && !hit(t)).collect();
    }
    kept
}

/// The rows whose distance from the signal subspace Gaussian noise could explain.
fn near_subspace<T: Field>(x: &Matrix<T>, usable: &[bool], sources: usize) -> Vec<bool> {
    let spare: Vec<usize> = (sources..x.columns()).collect();
    let floor = NEGLIGIBLE * x.columns() as f64 * spread(x.values(), 0.9).powi(2);
    let (mut kept, mut outside, mut distances) = (usable.to_vec(), Matrix::default(), Vec::new());
    for round in 0..SUBSPACE_ROUNDS {
        cancel::point();
        let (x, covariance) = recentre(x, &kept, if round == 0 { 0.5 } else { 0.95 }, 1.0);
        let Some((_, axes)) = T::hermitian_eigen(&covariance) else {
            return usable.to_vec();
        };
        outside = x.product(Op::Plain, &axes.select_columns(&spare), Op::Conjugate);
        distances = (0..x.rows()).map(|t| power(outside.row(t))).collect();
        let median = quantile(among(&distances, usable), 0.5).max(floor);
        kept = distances.iter().zip(usable).map(|(&d, &usable)| usable && d <= median).collect();
        if median == floor {
            break;
        }
    }
    // The quantiles of χ², after Wilson and Hilferty.
    let spread = 2.0 / (9.0 * (spare.len() * T::PARTS) as f64);
    let chi_square = |normal: f64| (1.0 - spread + normal * spread.sqrt()).powi(3);
    let ratio = chi_square(NORMAL_QUANTILES.1) / chi_square(NORMAL_QUANTILES.0);
    let limit = (ratio * quantile(among(&distances, usable), 0.25)).max(floor);
    let far = |t: usize| distances[t] > limit && !lasts(&outside, t, 0..spare.len());
    let rows = || (0..x.rows()).filter(|&t| usable[t]);
    if rows().filter(|&t| far(t)).count() as f64 > HEAVY_SHARE * rows().count() as f64 {
        return kept;
    }
    (0..x.rows()).map(|t| usable[t] && !far(t)).collect()
}

/// The inverse of a covariance that may lack rank.
pub(super) fn precision<T: Field>(mut covariance: Matrix<T>) -> Matrix<T> {
    covariance.shift(100.0 * NEGLIGIBLE * covariance.diagonal().sum::<f64>());
    covariance.semidefinite_inverse()
}

/// Replaces the `missing` sensors of a sample by what the others predict, and then, if `hit`, each
/// sensor that the others contradict.
pub(super) fn repair<T: Field>(
    row: &mut [T],
    mut missing: Vec<usize>,
    hit: bool,
    precision: &Matrix<T>,
) {
    const LIMIT: f64 = SUSPECTED.0;
    let score =
        |row: &[T], i: usize| precision.row(i).iter().zip(row).map(|(&p, &v)| p * v).sum::<T>();
    loop {
        missing.iter().for_each(|&sensor| row[sensor] = T::ZERO);
        let count = missing.len();
        let inverse = Matrix::from_fn(count, count, |i, j| precision[(missing[i], missing[j])])
            .semidefinite_inverse();
        let scores: Vec<T> = missing.iter().map(|&sensor| score(row, sensor)).collect();
        for (i, &sensor) in missing.iter().enumerate() {
            row[sensor] = -inverse.row(i).iter().zip(&scores).map(|(&h, &s)| h * s).sum::<T>();
        }
        // Each sensor's surprise, given that the missing ones are free to follow it.
        let surprise = |sensor: usize| {
            let pairs = (0..count).flat_map(|i| (0..count).map(move |j| (i, j)));
            let tied = pairs.map(|(i, j)| {
                precision[(sensor, missing[i])] * inverse[(i, j)] * precision[(missing[j], sensor)]
            });
            let own = precision[(sensor, sensor)].re();
            score(row, sensor).abs2() / (own - tied.sum::<T>().re()).max(NEGLIGIBLE * own)
        };
        let others = (0..row.len()).filter(|sensor| hit && !missing.contains(sensor));
        match others.map(|sensor| (surprise(sensor), sensor)).max_by(|a, b| a.0.total_cmp(&b.0)) {
            // More sensors than this mean that all are hit, and the search would take long.
            Some((size, _)) if size > LIMIT && count >= MOST_REPAIRS => return row.fill(T::ZERO),
            Some((size, sensor)) if size > LIMIT => missing.push(sensor),
            _ => return,
        }
    }
}

/// The most sensors of one sample that are repaired.
const MOST_REPAIRS: usize = 24;
