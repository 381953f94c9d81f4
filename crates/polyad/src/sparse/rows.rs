//! The update of one factor, a batch of rows at a time and in place. Each returns the cost.

use polyad_kernel::Matrix;
use polyad_kernel::simd::vectorized;
use polyad_kernel::sparse::{Batch, Loadings, Sum, Update, add_product, pitch};

use super::factors::Factors;
use super::prior::Terms;
use super::source::Data;
use crate::Result;
use crate::algebra::gram_product;

/// Rounds over a row's nonnegative loadings in one update.
const ROUNDS: usize = 2;
/// Up to this variance inflation, rows are solved for directly. Past it they are corrected by their
/// misfit, which takes a second product but keeps what the data leaves undetermined.
const MOST_INFLATION: f64 = 1e5;
/// A loading below this share of its column's norm is 0. Subnormal numbers are slow.
const VANISHED: f64 = 1e-30;

/// Lowers `½ aᵀΓa − aᵀb` over `a ≥ 0` for each padded row, one loading at a time (HALS; Cichocki and
/// Phan 2009). `misfits` holds `b − Γa`, and keeps doing so.
#[inline(always)]
fn clip(rows: &mut [f64], misfits: &mut [f64], gram: &[f64], rank: usize, reach: f64) {
    let pitch = pitch(rank);
    for _ in 0..ROUNDS {
        for (f, column) in gram.chunks_exact(pitch).enumerate() {
            let inverse = if column[f].is_normal() { reach / column[f] } else { 0.0 };
            for (row, misfit) in rows.chunks_exact_mut(pitch).zip(misfits.chunks_exact_mut(pitch)) {
                let new = (row[f] + misfit[f] * inverse).max(0.0);
                let step = new - std::mem::replace(&mut row[f], new);
                let pairs = misfit.as_chunks_mut::<8>().0.iter_mut().zip(column.as_chunks::<8>().0);
                for (misfit, column) in pairs {
                    *misfit = std::array::from_fn(|n| misfit[n] - step * column[n]);
                }
            }
        }
    }
}

/// Least squares where the unlisted cells are zeros, so that all rows share one Gram matrix. Each
/// goes `reach` times the way to its minimum; any reach under 2 lowers the cost.
pub(super) fn squares(
    data: &Data<'_>,
    factors: &mut Factors,
    mode: usize,
    nonneg: bool,
    reach: f64,
) -> Result<f64> {
    let (rank, shared) = (factors.rank(), gram_product(&factors.grams, &[mode]));
    let gram = Loadings::from(&shared);
    let opposite = Loadings::from(&shared.map(|value| -value));
    let inverse = shared.semidefinite_inverse();
    let mut inflations =
        inverse.diagonal().zip(shared.diagonal()).map(|(inverse, own)| inverse * own);
    let is_direct = !nonneg && inflations.all(|own| (0.5..MOST_INFLATION).contains(&own));
    let inverse = Loadings::from(&inverse.map(|value| reach * value));
    let norms = factors.grams[mode].diagonal().map(f64::sqrt).filter(|norm| *norm > 0.0);
    let least = VANISHED * norms.reduce(f64::min).unwrap_or(0.0).min(data.census.largest);
    let apply = &|Batch { sums, loadings, numbers, .. }: Batch<'_>| {
        let mut misfits = Vec::new();
        if is_direct {
            loadings.iter_mut().for_each(|loading| *loading *= 1.0 - reach);
        } else {
            misfits.extend_from_slice(sums);
            add_product(&mut misfits, loadings, &opposite);
        }
        if !nonneg {
            add_product(loadings, if is_direct { sums } else { &misfits }, &inverse);
        }
        numbers[0] += vectorized(
            #[inline(always)]
            || {
                if nonneg {
                    clip(loadings, &mut misfits, gram.padded(), rank, reach);
                }
                let mut inner = [0.0; 8];
                for (row, right) in
                    loadings.as_chunks_mut::<8>().0.iter_mut().zip(sums.as_chunks::<8>().0)
                {
                    *row = row.map(|value| if value.abs() < least { 0.0 } else { value });
                    inner = std::array::from_fn(|n| inner[n] + row[n] * right[n]);
                }
                inner.iter().sum::<f64>()
            },
        );
    };
    let update = Update { numbers: 1, apply };
    let inner = data.update((mode, Sum::Products), &mut factors.loadings, update)?.numbers[0];
    factors.refresh(mode, data.threads);
    Ok(0.5 * (data.census.energy + factors.energy()) - inner)
}

/// The EM step of the Poisson likelihood (Lee and Seung 2001; Chi and Kolda 2012): each count is
/// shared among the components by their means. Each keeps the share `floor` of a row's counts, since
/// a loading of 0 could never grow again. The cost is that before the step, if it is `costed`.
pub(super) fn poisson(
    data: &Data<'_>,
    factors: &mut Factors,
    mode: usize,
    floor: f64,
    costed: bool,
) -> Result<f64> {
    let (pitch, exposed) = (pitch(factors.rank()), !data.census.is_complete());
    let inverse = |mass: f64| if mass.is_normal() { mass.recip() } else { 0.0 };
    let mut inverses: Vec<_> = factors.masses(&[mode]).into_iter().map(inverse).collect();
    inverses.resize(pitch, 0.0);
    let sum = Sum::Ratios { exposed, costed };
    let width = sum.width(factors.rank());
    let apply = &|Batch { sums, loadings, numbers, .. }: Batch<'_>| {
        vectorized(
            #[inline(always)]
            || {
                for (row, sums) in
                    loadings.chunks_exact_mut(pitch).zip(sums.chunks_exact_mut(width))
                {
                    let (ratios, exposures) = sums.split_at_mut(pitch);
                    for (loading, exposure) in row.iter().zip(&mut *exposures) {
                        numbers[0] += loading * *exposure;
                        *exposure = inverse(*exposure);
                    }
                    let (row, mut counts) = (row.as_chunks_mut::<8>().0, [0.0; 8]);
                    for (row, ratios) in row.iter_mut().zip(ratios.as_chunks::<8>().0) {
                        *row = std::array::from_fn(|n| row[n] * ratios[n]);
                        counts = std::array::from_fn(|n| counts[n] + row[n]);
                    }
                    let least = floor * counts.iter().sum::<f64>();
                    let inverses: &[f64] = if exposed { exposures } else { &inverses };
                    for (row, inverses) in row.iter_mut().zip(inverses.as_chunks::<8>().0) {
                        *row = std::array::from_fn(|n| row[n].max(least) * inverses[n]);
                    }
                }
            },
        )
    };
    let whole = factors.masses(&[]).iter().sum();
    let totals = data.update((mode, sum), &mut factors.loadings, Update { numbers: 1, apply })?;
    factors.refresh(mode, data.threads);
    Ok(totals.surprise + if exposed { totals.numbers[0] } else { whole } - data.census.total)
}

/// Least squares on the listed entries alone, where each row has a Gram matrix of its own. The cost
/// is half the residuals' sum of squares, without the prior's `terms`.
pub(super) fn completion(
    data: &Data<'_>,
    factors: &mut Factors,
    mode: usize,
    nonneg: bool,
    terms: Option<&Terms>,
) -> Result<f64> {
    let (rank, pitch) = (factors.rank(), pitch(factors.rank()));
    let width = Sum::Normal.width(rank);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let apply = &|Batch { first, sums, loadings, numbers }: Batch<'_>| {
        let (mut misfit, mut all) = (vec![0.0; pitch], vec![0.0; width]);
        let mut square = Matrix::zeros(rank, rank);
        let rows = loadings.chunks_exact_mut(pitch).zip(sums.chunks_exact(width));
        for (at, (row, sums)) in (first..).zip(rows) {
            all.copy_from_slice(sums);
            terms.into_iter().for_each(|terms| terms.add_to(at, &mut all));
            let (right, gram) = all.split_at(pitch);
            if (0..rank).all(|f| gram[f * pitch + f] == 0.0) {
                row.fill(0.0);
                continue;
            }
            for (f, own) in gram.chunks_exact(pitch).enumerate() {
                misfit[f] = right[f] - dot(&own[..rank], row);
                square.row_mut(f).copy_from_slice(&own[..rank]);
            }
            if nonneg {
                clip(row, &mut misfit, gram, rank, 1.0);
            } else {
                let inverse = square.semidefinite_inverse();
                (0..rank).for_each(|f| row[f] += dot(inverse.row(f), &misfit));
            }
            for (f, own) in sums[pitch..].chunks_exact(pitch).enumerate() {
                numbers[0] += row[f] * (dot(&own[..rank], row) - 2.0 * sums[f]);
            }
        }
    };
    let update = Update { numbers: 1, apply };
    let gain = data.update((mode, Sum::Normal), &mut factors.loadings, update)?.numbers[0];
    factors.refresh(mode, data.threads);
    Ok(0.5 * (data.census.energy + gain))
}
