//! How the variance grows with the model's value `m`: `a + b|m| + c|m|²` covers constant, shot and
//! proportional noise, and negative binomial counts. The terms come from a nonnegative gamma
//! regression of squared residuals (McCullagh and Nelder, 1989, chapter 10), in cells of like `m`.

use polyad_kernel::{Field, Matrix, Selection, Variance};

use super::residuals::{Entry, Sampled};
use super::{Magnitudes, Objective, median};
use crate::Result;
use crate::source::problem::Problem;
use crate::tuning::{GROSS, LEAST_SAMPLE, SIGNIFICANT, TIED_SHARE};

/// The median of a χ² variable with one degree of freedom, and what the median of `n` of them is
/// worth beside their mean, over `n`.
const MEDIAN_SQUARE: f64 = 0.455;
const MEDIAN_EFFICIENCY: f64 = 0.37;
/// Cells are half an octave wide, and reach this many below the largest value.
const HALF_OCTAVES: u64 = 96;
/// About this many entries are read at the top of each component.
const AT_EACH_PEAK: f64 = 128.0;

/// Entries of like model value.
struct Cell {
    /// The means of 1, `m` and `m²`.
    powers: [f64; 3],
    variance: f64,
    /// The number of Gaussian squares that would give the variance as accurately.
    worth: f64,
}

/// Whether squared residuals show no trend with the model and no heavy tail: a cheap score test.
pub(super) fn looks_gaussian<T: Field>(entries: &[Entry<T>]) -> bool {
    let mut sums = [0.0; 5];
    for entry in entries {
        let (y, m) = (entry.square(), entry.model);
        sums.iter_mut().zip([y, y * y, m, m * m, y * m]).for_each(|(sum, term)| *sum += term);
    }
    let (count, parts) = (entries.len() as f64, T::PARTS as f64);
    let [y, yy, m, mm, ym] = sums.map(|sum| sum / count);
    let trend = (ym - y * m) / ((yy - y * y) * (mm - m * m) + f64::MIN_POSITIVE).sqrt();
    let kurtosis = (yy / (y * y) - 1.0 - 2.0 / parts) * parts.powf(1.5) / 24_f64.sqrt();
    trend.max(kurtosis) * count.sqrt() < 0.5 * SIGNIFICANT
}

/// The entries where each component is largest. A scattered sample can miss a narrow peak.
pub(super) fn at_peaks<T: Field>(
    problem: &Problem<'_, T>,
    model: &[Matrix<T>],
    weights: &Objective<T>,
) -> Result<Vec<Entry<T>>> {
    if problem.sample.values.len() as u64 == problem.observed {
        return Ok(Vec::new());
    }
    let side = AT_EACH_PEAK.powf(1.0 / model.len() as f64).round() as usize;
    let mut positions = Vec::new();
    /// The peaks of more components than this cover the large values no better.
    const MOST_PEAKS: usize = 128;
    for f in (0..model[0].columns()).step_by(model[0].columns().div_ceil(MOST_PEAKS).max(1)) {
        let mut block = vec![0];
        for factor in model {
            let mut rows: Vec<_> = factor.column(f).map(T::abs2).zip(0_u64..).collect();
            let kept = side.min(rows.len());
            rows.select_nth_unstable_by(kept - 1, |a, b| b.0.total_cmp(&a.0));
            let within = |start: u64| {
                rows[..kept].iter().map(move |row| start * factor.rows() as u64 + row.1)
            };
            block = block.into_iter().flat_map(within).collect();
        }
        positions.extend(block);
    }
    positions.sort_unstable();
    positions.dedup();
    Ok(Entry::all(problem, &problem.select(Selection::At(positions))?, model, weights))
}

/// The entries in groups of like model value, largest first, none of them small.
fn grouped<'a, T: Field>(
    entries: impl Iterator<Item = &'a Entry<T>> + Clone,
) -> Vec<Vec<&'a Entry<T>>> {
    let place = |entry: &Entry<T>| entry.model.to_bits() >> 51;
    let top = entries.clone().map(place).max().unwrap_or(0);
    let bin = |entry: &Entry<T>| (top - place(entry)).min(HALF_OCTAVES) as usize;
    let mut counts = [0; HALF_OCTAVES as usize + 1];
    entries.clone().for_each(|entry| counts[bin(entry)] += 1);
    let (mut sizes, mut left) = (vec![0], counts.iter().sum::<usize>());
    let group_of = counts.map(|count| {
        if sizes[sizes.len() - 1].min(left) >= LEAST_SAMPLE {
            sizes.push(0);
        }
        let last = sizes.len() - 1;
        (sizes[last], left) = (sizes[last] + count, left - count);
        last
    });
    let mut groups: Vec<_> = sizes.into_iter().map(Vec::with_capacity).collect();
    entries.for_each(|entry| groups[group_of[bin(entry)]].push(entry));
    groups
}

fn cell<T: Field>(members: &[&Entry<T>], variance: f64, worth: f64) -> Cell {
    let mean = |power| {
        members.iter().map(|entry| entry.model.min(1e75).powi(power)).sum::<f64>()
            / members.len() as f64
    };
    Cell { powers: [1.0, mean(1), mean(2)], variance, worth }
}

/// The terms that explain the cells best, and their gain in log-likelihood over a constant.
fn regress(cells: &[Cell]) -> ([f64; 3], f64) {
    let lowest = 0.01 * cells.iter().map(|cell| cell.variance).fold(f64::MAX, f64::min);
    let mut fitted: Vec<f64> = cells.iter().map(|cell| cell.variance).collect();
    let mut terms = [lowest, 0.0, 0.0];
    // Fisher scoring, with each step's nonnegative least squares by coordinate descent.
    for _ in 0..6 {
        let (mut normal, mut right) = ([[0.0; 3]; 3], [0.0; 3]);
        for (cell, fitted) in cells.iter().zip(&fitted) {
            let row = cell.powers.map(|power| power / fitted);
            for i in 0..3 {
                right[i] += cell.worth * row[i] * cell.variance / fitted;
                (0..3).for_each(|j| normal[i][j] += cell.worth * row[i] * row[j]);
            }
        }
        for i in (0..90).map(|step| step % 3).filter(|&i| normal[i][i].is_normal()) {
            let pull = right[i] - (0..3).map(|j| normal[i][j] * terms[j]).sum::<f64>();
            terms[i] = (terms[i] + pull / normal[i][i]).max(if i == 0 { lowest } else { 0.0 });
        }
        fitted = cells.iter().map(|cell| (0..3).map(|i| cell.powers[i] * terms[i]).sum()).collect();
    }
    let total = |term: fn(&Cell) -> f64| cells.iter().map(term).sum::<f64>();
    let flat = total(|cell| cell.worth * cell.variance) / total(|cell| cell.worth);
    let gain = |(cell, v): (&Cell, &f64)| {
        0.5 * cell.worth * ((flat / v).ln() + cell.variance / flat - cell.variance / v)
    };
    (terms, cells.iter().zip(&fitted).map(gain).sum())
}

/// Whether the entries that are `marked` lie in groups of larger model values than chance would have
/// it (Wilcoxon's test), and in the top quarter on average.
fn follow_the_model<T: Field>(
    groups: &[Vec<&Entry<T>>],
    marked: impl Fn(&Entry<T>) -> bool,
) -> bool {
    let all = groups.iter().map(Vec::len).sum::<usize>() as f64;
    let [_, count, ranks] = groups.iter().fold([0.0; 3], |[before, count, ranks], group| {
        let (size, found) =
            (group.len() as f64, group.iter().filter(|entry| marked(entry)).count() as f64);
        [before + size, count + found, ranks + found * (0.5 - (before + 0.5 * size) / all)]
    });
    ranks > (SIGNIFICANT * (count / 12.0).sqrt()).max(0.25 * count)
}

/// The variance in the data's units, if it grows significantly. No entry's is below `least`.
pub(super) fn estimate<T: Field>(
    sampled: &Sampled<T>,
    peaks: &[Entry<T>],
    least: f64,
) -> Option<Variance> {
    let groups = grouped(sampled.entries.iter().chain(peaks));
    if groups.len() < 2 {
        return None;
    }
    let (lowest, parts) = (least.max(sampled.floor * sampled.floor), T::PARTS as f64);
    let is_inlier = |entry: &Entry<T>, terms| {
        let variance = Variance { terms, least, even: false };
        entry.square() <= GROSS * GROSS * variance.between(entry.model, entry.datum, entry.weight)
    };
    let of_means = |members: &[&Entry<T>], terms| {
        let inliers = members.iter().filter(|entry| is_inlier(entry, terms));
        let [count, sum, squares] = inliers
            .map(|entry| entry.square())
            .fold([1e-300; 3], |[count, sum, squares], y| [count + 1.0, sum + y, squares + y * y]);
        cell(
            members,
            (sum / count.max(1.0) / parts).max(lowest),
            (3.0 * sum * sum / squares).clamp(1.0, count.max(1.0)),
        )
    };
    let of_medians = |members: &[&Entry<T>]| {
        let middle = median(members.iter().map(|entry| entry.square()).collect());
        cell(
            members,
            (middle / MEDIAN_SQUARE / parts).max(lowest),
            MEDIAN_EFFICIENCY * parts * members.len() as f64,
        )
    };
    // Among ties a median says nothing, so the mean serves, of the entries that are no gross outliers.
    let is_tied = |members: &[&Entry<T>]| {
        sampled.is_tied
            && members.iter().filter(|entry| entry.is_common).count() as f64
                > TIED_SHARE * members.len() as f64
    };
    let from = |wide: [f64; 3]| {
        (0..if sampled.is_tied { 3 } else { 1 }).fold((wide, 0.0), |(terms, _), _| {
            let of_group = |members: &Vec<&Entry<T>>| {
                if is_tied(members) { of_means(members, terms) } else { of_medians(members) }
            };
            regress(&groups.iter().map(of_group).collect::<Vec<_>>())
        })
    };
    let others = sampled.entries.iter().filter(|entry| sampled.is_tied && !entry.is_common);
    let (mut terms, mut gain) =
        from([Magnitudes::new(others.map(Entry::square)).quantile(0.9).max(lowest), 0.0, 0.0]);
    // The variance of ties may lie wholly in a tail. Outliers fall anywhere, and a tail seeks out the
    // model's large values.
    if sampled.is_tied && follow_the_model(&groups, |entry| !is_inlier(entry, terms)) {
        (terms, gain) = (from(terms.map(|term| GROSS.powi(4) * term)).0, f64::MAX);
    }
    (2.0 * gain > SIGNIFICANT * SIGNIFICANT && terms.iter().all(|term| term.is_finite()))
        .then_some(Variance { terms, least, even: false })
}

/// The mean of `variance` where the model's energy is.
pub(super) fn at_signal<T: Field>(variance: Variance, entries: &[Entry<T>]) -> f64 {
    let term = |entry: &Entry<T>| {
        (entry.model.min(1e50).powi(2), variance.at(entry.model.min(1e50), entry.weight))
    };
    let [energy, sum] = entries
        .iter()
        .map(term)
        .fold([f64::MIN_POSITIVE, 0.0], |[energy, sum], (square, variance)| {
            [energy + square, sum + square * variance]
        });
    sum / energy
}

/// `variance` over its geometric mean on the sample, and that mean.
pub(super) fn relative<T: Field>(variance: Variance, entries: &[Entry<T>]) -> (Variance, f64) {
    let values =
        Magnitudes::new(entries.iter().map(|entry| variance.at(entry.model, entry.weight)));
    let typical = (values.sum(f64::ln) / values.count.max(1.0)).exp();
    (
        Variance {
            terms: variance.terms.map(|term| term / typical),
            least: variance.least / typical,
            ..variance
        },
        typical,
    )
}

#[test]
fn the_regression_recovers_exact_terms_and_gains_nothing_on_a_constant() {
    let cells = |[a, b, c]: [f64; 3]| {
        let cell =
            |m: f64| Cell { powers: [1.0, m, m * m], variance: a + b * m + c * m * m, worth: 50.0 };
        (-10..12).map(|octave| cell(f64::from(octave).exp2())).collect::<Vec<_>>()
    };
    let (found, gain) = regress(&cells([0.01, 0.5, 0.02]));
    assert!(
        gain > 100.0
            && found.iter().zip([0.01, 0.5, 0.02]).all(|(a, b)| (a / b - 1.0).abs() < 0.01)
    );
    assert!(regress(&cells([3.0, 0.0, 0.0])).1.abs() < 1e-3);
}
