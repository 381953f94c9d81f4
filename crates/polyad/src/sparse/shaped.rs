//! The update of a factor whose constraint couples its rows. All their sums are gathered, and the
//! constraint's own update takes them.

use polyad_kernel::Matrix;
use polyad_kernel::sparse::{Loadings, Sum, pitch};

use super::factors::Factors;
use super::prior::Terms;
use super::source::Data;
use crate::Result;
use crate::algebra::gram_product;
use crate::constraint::Rules;
use crate::optim::normal::Grams;

/// A Poisson loading weighs as if it were at least this share of its column's mean.
const FAINTEST: f64 = 1e-3;

/// `mode`, and the modes that are tied to it.
fn tied(rules: &Rules<f64>, mode: usize) -> impl Iterator<Item = usize> + Clone {
    [mode].into_iter().chain(rules.0[mode].followers.iter().map(|tie| tie.0))
}

/// The sums of the modes that share a factor, added up.
fn gathered(
    data: &Data<'_>,
    factors: &mut Factors,
    modes: impl Iterator<Item = usize>,
    sum: Sum,
) -> Result<Matrix<f64>> {
    let (width, mut all) = (sum.width(factors.rank()), None::<Matrix<f64>>);
    for mode in modes {
        let own = data.sums(mode, sum, &mut factors.loadings)?.numbers;
        let own = Matrix::from_vec(own.len() / width, width, own);
        match &mut all {
            Some(all) => all.add_scaled(1.0, &own),
            None => all = Some(own),
        }
    }
    Ok(all.unwrap_or_default())
}

/// Least squares.
pub(super) fn squares(
    data: &Data<'_>,
    (factors, mode): (&mut Factors, usize),
    rules: &Rules<f64>,
    terms: Option<&Terms>,
) -> Result<()> {
    let (rank, pitch, modes) = (factors.rank(), pitch(factors.rank()), tied(rules, mode));
    let sum = if data.census.is_complete() { Sum::Products } else { Sum::Normal };
    let mut sums = gathered(data, factors, modes.clone(), sum)?;
    if let Some(terms) = terms {
        (0..sums.rows()).for_each(|row| terms.add_to(row, sums.row_mut(row)));
    }
    let mut right = sums.first_columns(rank);
    let mut grams = if sum == Sum::Products {
        let mut shared = gram_product(&factors.grams, &[mode]);
        shared.scale(modes.clone().count() as f64);
        Grams::Shared(shared)
    } else {
        let triangle = (0..rank).flat_map(|f| (0..=f).map(move |g| (1 + f) * pitch + g));
        Grams::PerRow(sums.select_columns(&triangle.collect::<Vec<_>>()))
    };
    let (mut factor, mut thresholds) = (Matrix::from(&factors.loadings[mode]), Vec::new());
    if rules.has_penalties() {
        let all = factors.matrices();
        grams.add_ridges(&rules.ridges(&all, mode));
        thresholds = rules.thresholds(&all, mode);
    }
    // Tied modes move together, so a full step would overshoot.
    let caution = 0.5 * rules.0[mode].followers.len() as f64;
    if caution > 0.0 {
        right.add_scaled(caution, &grams.apply(&factor));
        grams.numbers().scale(1.0 + caution);
    }
    rules.0[mode].update_sparsely(&grams, &right, &thresholds, &mut factor);
    modes.for_each(|mode| factors.set(mode, Loadings::from(&factor), data.threads));
    Ok(())
}

/// The Poisson EM step. Its bound on the cost has one term a loading, so each column is projected
/// alone, under the weights of that bound.
pub(super) fn poisson(
    data: &Data<'_>,
    (factors, mode): (&mut Factors, usize),
    rules: &Rules<f64>,
    floor: f64,
) -> Result<()> {
    let (rank, pitch, modes) = (factors.rank(), pitch(factors.rank()), tied(rules, mode));
    let (rule, ties) = (&rules.0[mode], modes.clone().count() as f64);
    let exposed = !data.census.is_complete();
    let sums = gathered(data, factors, modes.clone(), Sum::Ratios { exposed, costed: false })?;
    let (masses, mut factor) = (factors.masses(&[mode]), Matrix::from(&factors.loadings[mode]));
    let rows = factor.rows();
    let counts = Matrix::from_fn(rows, rank, |row, f| factor[(row, f)] * sums[(row, f)]);
    let floors = Vec::from_fn(rows, |row| floor * counts.row(row).iter().sum::<f64>());
    for f in rule.known.columns()..rank {
        let (old, before): (Vec<_>, _) = (factor.column(f).collect(), factors.sums[mode][f]);
        let exposure = |row: usize| {
            (if exposed { sums[(row, pitch + f)] } else { ties * masses[f] }).max(1e-280)
        };
        let mut column =
            Vec::from_fn(rows, |row| counts[(row, f)].max(floors[row]) / exposure(row));
        // The bound is steep only towards 0, and pooling under even weights minimises it exactly.
        let faintest = (FAINTEST * before / rows as f64).max(1e-280);
        let size = |row: usize| if rule.is_smooth() { old[row].max(faintest) } else { 1.0 };
        let weights = Vec::from_fn(rows, |row| exposure(row) / size(row));
        let least = floor * column.iter().sum::<f64>() / rows as f64;
        rule.project(&mut column, &weights, &old);
        if rule.is_smooth() {
            column.iter_mut().for_each(|loading| *loading += least);
        }
        // Tied modes share the component's change in size.
        let growth = column.iter().sum::<f64>() / before;
        let scale = if growth.is_normal() { growth.powf(1.0 / ties - 1.0) } else { 1.0 };
        (0..rows).for_each(|row| factor[(row, f)] = column[row] * scale);
    }
    modes.for_each(|mode| factors.set(mode, Loadings::from(&factor), data.threads));
    Ok(())
}
