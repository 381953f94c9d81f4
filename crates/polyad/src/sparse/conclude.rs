//! From the best run to a fit: its errors, its outliers and its warnings.

use polyad_kernel::Matrix;
use polyad_kernel::sparse::{LEAST_MEAN, Misfit, Sum, add_product, pitch};
use serde::{Deserialize, Serialize};

use super::descent::{Problem, Run};
use super::factors::Factors;
use super::search::Fitter;
use super::tensor::{Sparse, Unlisted};
use crate::algebra::{free_parameters, gram_product};
use crate::cp::conclude::{ending_warnings, underdetermined};
use crate::multilinear::model::rotate_to_svd;
use crate::noise::{MOST_OUTLIERS, Noise, NoiseKind};
use crate::tuning::GROSS;
use crate::{
    Fit, Loss, Model, Outlier, Result, Solver, StopReason, Summary, Trace, Warning, WarningKind,
    c64, text,
};

/// Chance gives a count that is an outlier in one fit of `e` to this power.
const RARITY: f64 = 5.0;

/// What only a fit of a list tells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SparseSummary {
    /// The number of entries.
    pub listed: u64,
    /// What the other cells are.
    pub unlisted: Unlisted,
    /// Whether the fit chose its loss itself.
    pub chose_loss: bool,
    /// Under Poisson, `2 Σ x ln(x / m) − x + m` over all observed cells.
    pub deviance: Option<f64>,
    /// The share of the deviance of a constant mean that the model explains.
    pub deviance_explained: Option<f64>,
}

/// How a model misses the slabs of one mode.
pub(super) struct Inspection {
    /// Each slab's root mean square residual, if it has any data.
    pub errors: Vec<Option<f64>>,
    /// The residuals' sum of squares.
    pub squares: f64,
}

impl Problem<'_> {
    /// `factors` must have their Gram matrices.
    pub fn inspect(&self, factors: &mut Factors, mode: usize) -> Result<Inspection> {
        const ROWS: usize = 64;
        let (census, pitch) = (&self.data.census, pitch(factors.rank()));
        let sums = self.data.sums(mode, Sum::Misfit { costed: false }, &mut factors.loadings)?;
        let others = (&gram_product(&factors.grams, &[mode])).into();
        let cells = census.cells() / census.shape[mode] as f64;
        let mut found = Inspection { errors: Vec::with_capacity(census.shape[mode]), squares: 0.0 };
        let mut slabs = sums.numbers.as_chunks().0.iter().map(Misfit::read);
        for rows in factors.loadings[mode].padded().chunks(ROWS * pitch) {
            let mut images = vec![0.0; rows.len()];
            add_product(&mut images, rows, &others);
            let pairs = rows.chunks_exact(pitch).zip(images.chunks_exact(pitch));
            for ((row, image), slab) in pairs.zip(&mut slabs) {
                let energy: f64 = row.iter().zip(image).map(|(a, b)| a * b).sum();
                let (unlisted, count) = if census.is_complete() {
                    ((energy - slab.energy).max(0.0), cells)
                } else {
                    (0.0, slab.entries)
                };
                found.squares += slab.squares + unlisted;
                found
                    .errors
                    .push((count > 0.0).then(|| ((slab.squares + unlisted) / count).sqrt()));
            }
        }
        Ok(found)
    }
}

/// The entries whose `size`, a function of value and mean, is the furthest above `limit`.
fn outliers(
    list: &Sparse,
    factors: &Factors,
    limit: f64,
    size: impl Fn(f64, f64) -> f64,
) -> Vec<Outlier> {
    let (mut found, mut limit) = (Vec::<(f64, Outlier)>::new(), limit);
    let trim = |found: &mut Vec<(f64, Outlier)>| {
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        found.truncate(MOST_OUTLIERS);
    };
    let mut terms = vec![0.0; factors.rank()];
    list.for_each(|index, value| {
        terms.fill(1.0);
        for (factor, &at) in factors.loadings.iter().zip(index) {
            terms.iter_mut().zip(factor.row(at)).for_each(|(term, loading)| *term *= loading);
        }
        let mean: f64 = terms.iter().sum();
        if let size = size(value, mean)
            && size > limit
        {
            found
                .push((size, Outlier { index: index.to_vec(), residual: c64::from(value - mean) }));
            if found.len() == 2 * MOST_OUTLIERS {
                trim(&mut found);
                limit = found[MOST_OUTLIERS - 1].0;
            }
        }
    });
    trim(&mut found);
    found.into_iter().map(|(_, outlier)| outlier).collect()
}

impl Fitter<'_> {
    pub fn conclude(mut self, mut run: Run, trace: Trace) -> Result<Fit<f64>> {
        let (rank, problem) = (self.options.rank, &self.problem);
        let deviance = problem.is_poisson().then(|| problem.cost(&mut run.factors)).transpose()?;
        let deviance = deviance.map(|cost| 2.0 * cost.max(0.0));
        let mut factors = run.factors;
        if factors.grams.is_empty() {
            factors = Factors::new(factors.loadings, true, problem.data.threads);
        }
        let (mut slab_errors, mut squares) = (Vec::new(), 0.0);
        for mode in 0..factors.modes() {
            let found = problem.inspect(&mut factors, mode)?;
            slab_errors.push(found.errors);
            squares = found.squares;
        }
        self.problem.data.set_sorted(false);
        let (Problem { data, rules, loss, .. }, census) =
            (&self.problem, &self.problem.data.census);
        let parameters = free_parameters(&census.shape, rank, false) as f64;
        let used = run.prior.as_ref().map_or(parameters, |prior| prior.freedom());
        let scale = (squares / (census.observed() - used).max(0.1 * census.observed())).sqrt();
        let outlier_threshold = match loss {
            Loss::L2 if !census.is_complete() => (GROSS * scale).max(1e-5 * census.largest),
            _ => 0.0,
        };
        let outliers = match data.list() {
            Some(list) if *loss == Loss::Poisson => {
                let surprise =
                    |x: f64, m: f64| x * (x / m.max(LEAST_MEAN)).max(LEAST_MEAN).ln() - x + m;
                outliers(list, &factors, census.observed().ln() + RARITY, surprise)
            }
            Some(list) if !census.is_complete() => {
                outliers(list, &factors, outlier_threshold, |x, m| (x - m).abs())
            }
            _ => Vec::new(),
        };
        let mut matrices: Vec<_> =
            factors.loadings.into_iter().map(|own| Matrix::from(&own)).collect();
        if rules.is_empty() {
            rotate_to_svd(&mut matrices);
        }
        let model = Model::conventional(matrices, 1.0, &rules.convention());

        let (law, scale) = match loss {
            Loss::Poisson => (NoiseKind::Poisson, (census.total / census.observed()).sqrt()),
            _ => (NoiseKind::Gaussian, scale),
        };
        let stop_reason = self.monitor.stop.unwrap_or(run.end);
        let constant = census.entropy - census.total * (census.total / census.observed()).ln();
        let mut summary = Summary {
            loss: if *loss == Loss::Poisson { *loss } else { self.options.loss },
            solver: Solver::Als,
            constraints: self
                .constraints()
                .iter()
                .map(|(mode, own)| (*mode, own.name().into()))
                .collect(),
            converged: stop_reason == StopReason::Converged,
            stop_reason,
            iterations: run.history.len(),
            history: run.history,
            relative_error: if census.energy > 0.0 {
                (squares / census.energy).sqrt()
            } else {
                0.0
            },
            noise: Noise { law, scale, effective_scale: scale, ..Noise::NONE },
            observed: census.observed() as u64,
            starts: trace.attempts.len(),
            passes: data.passes.get(),
            slab_errors,
            outliers,
            outlier_threshold,
            warnings: ending_warnings(stop_reason, &model),
            trace,
            sparse: Some(SparseSummary {
                listed: census.listed,
                unlisted: census.unlisted,
                chose_loss: self.options.loss == Loss::Auto,
                deviance,
                deviance_explained: deviance
                    .filter(|_| constant > 0.0)
                    .map(|own| 1.0 - 0.5 * own / constant),
            }),
            ..Summary::blank()
        };
        for (mode, errors) in summary.slab_errors.iter().enumerate() {
            let empty: Vec<_> = (0..errors.len()).filter(|&slab| errors[slab].is_none()).collect();
            if !empty.is_empty() && !rules.determine(mode) {
                let fate =
                    if run.prior.is_some() { "are those of the mean slab" } else { "are set to 0" };
                let message = format!("{}; their loadings {fate}", text::empty_slabs(mode, &empty));
                summary.warnings.push(Warning { kind: WarningKind::EmptySlabs, message });
            }
        }
        let unused = text::list((0..rank).filter(|&f| model.weights[f] == 0.0));
        if !unused.is_empty() && census.energy > 0.0 {
            let message = format!(
                "components {unused} (from 0) have weight 0; try a lower rank, or another start"
            );
            summary.warnings.push(Warning { kind: WarningKind::Unused, message });
        }
        if used > census.observed() {
            summary.warnings.push(underdetermined(summary.observed));
        }
        summary.seconds = self.monitor.seconds();
        Ok(Fit { model, summary })
    }
}

impl SparseSummary {
    /// The list and the loss, in words.
    pub fn describe(&self, loss: Loss) -> [String; 2] {
        let entries = format!("{} listed; the other cells are {}", self.listed, self.unlisted);
        let why = match (self.chose_loss, loss, self.unlisted) {
            (false, ..) => "",
            (_, Loss::Poisson, _) => ", chosen because the values are counts",
            (_, _, Unlisted::Missing) => ", with rows of few entries drawn to the mean row",
            _ => ", chosen because the values or the constraints do not suit Poisson",
        };
        let mut loss =
            format!("{}{why}", if loss == Loss::Poisson { "Poisson" } else { "least squares" });
        loss.extend(
            self.deviance_explained
                .map(|share| format!("; it explains {:.1}% of the deviance", 100.0 * share)),
        );
        [entries, loss]
    }
}
