//! The stacked slices as a matrix of the model's rank, whose profiles are free. Gaps and outliers are
//! judged there: what PARAFAC2 leaves beyond it is the misfit of peaks' shapes, and no noise.

use std::ops::{ControlFlow, Range};

use polyad_kernel::Matrix;

use crate::algebra::{contributions, leverage_among};
use crate::noise::{Approach, NoiseModel, Objective, median};
use crate::optim::observer::Monitor;
use crate::source::problem::Problem;
use crate::surrogate::noise_around;
use crate::tuning::HARMLESS_ENTRY;
use crate::{Loss, Model, Options, Progress, Result, Tensor};

/// A row of a peak that is six rows wide has less leverage than this, and one whose spike has taken
/// a component has more.
const HARMLESS_LEVERAGE: f64 = 0.25;

/// Profiles and spectra in the problem's units, and under a robust loss the noise around them.
pub(super) type Relaxed = (Vec<Matrix<f64>>, Option<NoiseModel<f64>>);

/// The two factors. Rows without data lie between their neighbours.
fn factorise(
    problem: &Problem<'_, f64>,
    tensor: &Tensor<'_>,
    options: Options,
    monitor: &mut Monitor<'_>,
) -> Result<Vec<Matrix<f64>>> {
    let mut observer = |_: &Progress| {
        if monitor.step(None) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = Options { max_iter: None, tol: None, time_limit: None, ..options };
    let mut model = options.fit_source::<f64>(tensor, &mut observer)?.model.scaled_factors();
    model[0].scale(problem.reading.scale);
    let counts = problem.counts(0);
    let known: Vec<usize> = (0..counts.len()).filter(|&row| counts[row] > 0.5).collect();
    for &[low, high] in known.array_windows() {
        for (row, f) in (low + 1..high).flat_map(|row| (0..options.rank).map(move |f| (row, f))) {
            let share = (row - low) as f64 / (high - low) as f64;
            model[0][(row, f)] = (1.0 - share) * model[0][(low, f)] + share * model[0][(high, f)];
        }
    }
    Ok(model)
}

/// Least squares, a robust fit from there if there are outliers, and a whole search if they may have
/// misled least squares.
pub(super) fn fit(
    problem: &mut Problem<'_, f64>,
    tensor: &Tensor<'_>,
    mut options: Options,
    monitor: &mut Monitor<'_>,
) -> Result<Relaxed> {
    let (loss, squared) = (options.loss, &Objective::SQUARED);
    if loss == Loss::L2 || problem.energy.is_finite() {
        let model =
            factorise(problem, tensor, Options { loss: Loss::L2, ..options.clone() }, monitor)?;
        if loss == Loss::L2 {
            return Ok((model, None));
        }
        let is_spread =
            || leverage_among(&model[0], &model[0]).iter().all(|&own| own < HARMLESS_LEVERAGE);
        let is_harmless = problem.peak < HARMLESS_ENTRY * problem.energy;
        if is_harmless || is_spread() {
            let noise = noise_around(problem, loss, (&model, None), squared, None)?;
            // Spikes in one column can share a component, and then a true one is left in the residuals.
            let is_whole = is_harmless || !noise.is_misfit();
            if is_whole && !noise.is_spiky(problem) {
                return Ok((model, Some(noise)));
            }
            let left = noise.inspection.sums.energy;
            if is_whole
                && options.constraints.is_empty()
                && contributions(&model).iter().all(|&own| own > left)
            {
                options = options.start_from(&Model::canonical(model, 1.0 / problem.reading.scale));
            }
        }
    }
    let model = factorise(problem, tensor, options, monitor)?;
    let (rough, _) = Approach::Discounting.objective(problem, squared, &model);
    let noise = noise_around(problem, loss, (&model, None), &rough, None)?;
    Ok((model, Some(noise)))
}

/// The free profiles of a corrupt row keep its noise, so it must go on weighing less. For each slice,
/// the factor that does that for its typical row; and weights for the rows that are worse.
pub(super) fn discounts(
    noise: &NoiseModel<f64>,
    runs: &[Range<usize>],
) -> (Vec<f64>, Objective<f64>) {
    let mut rows = noise.levels.corrupt_weights().into_iter().next().unwrap_or_default();
    if rows.is_empty() {
        return (vec![1.0; runs.len()], Objective::SQUARED);
    }
    let discount = |run: &Range<usize>| {
        let typical = median(rows[run.clone()].to_vec());
        rows[run.clone()].iter_mut().for_each(|weight| *weight = (*weight / typical).min(1.0));
        typical.sqrt()
    };
    let factors = runs.iter().map(discount).collect();
    (factors, Objective { slab_weights: vec![rows, Vec::new()], ..Objective::SQUARED })
}
