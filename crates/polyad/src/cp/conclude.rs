//! From the best run to a fit in the user's units: its errors, its outliers and its warnings.

use polyad_kernel::{Field, Matrix};

use crate::constraint::Rules;
use crate::cp::diagnose::diverging;
use crate::cp::solve::Run;
use crate::multilinear::model::rotate_to_svd;
use crate::noise::{NoiseModel, parameter_share};
use crate::optim::observer::Monitor;
use crate::source::problem::Problem;
use crate::{
    Fit, Model, Options, Outlier, Result, Solver, StopReason, Summary, Trace, Warning, WarningKind,
    require, text,
};

/// What a search found.
pub(crate) struct Outcome<T: Field> {
    pub run: Run<T>,
    pub noise: NoiseModel<T>,
    pub trace: Trace,
    pub solver: Solver,
    pub starts: usize,
}

pub(crate) fn conclude<T: Field>(
    problem: &Problem<'_, T>,
    options: &Options,
    rules: &Rules<T>,
    monitor: &Monitor<'_>,
    outcome: Outcome<T>,
) -> Result<Fit<T>> {
    let Outcome { mut run, noise, trace, solver, starts } = outcome;
    let (inspection, sums) = (&noise.inspection, &noise.inspection.sums);
    let slab_errors = |(mode, squares): (usize, &Vec<f64>)| {
        let even = (problem.entries() / squares.len() as u64) as f64;
        let levels = noise.metric.slab_weights.get(mode);
        let error = |(slab, square): (usize, &f64)| {
            let weight = problem.coverage.get(mode).map_or(even, |slabs| slabs[slab])
                * levels.and_then(|levels| levels.get(slab)).unwrap_or(&1.0);
            (weight > 0.0).then(|| ((square / weight).sqrt() / problem.reading.scale).min(f64::MAX))
        };
        squares.iter().enumerate().map(error).collect()
    };
    let mean_weights = |slabs: &Vec<f64>| {
        let share = slabs.len() as f64 / problem.entries() as f64;
        slabs.iter().map(|weight| weight * share / problem.reading.weight_scale).collect()
    };
    let unscaled = |part: f64| (part / problem.reading.scale).clamp(f64::MIN, f64::MAX);
    let outliers = sums.outliers.iter().map(|outlier| Outlier {
        index: problem.index_of(outlier.position),
        residual: crate::c64::new(unscaled(outlier.residual.re()), unscaled(outlier.residual.im())),
    });

    let relative_error = problem.relative_error(&run.factors, sums.energy)?;
    if rules.is_empty() {
        rotate_to_svd(&mut run.factors);
    }
    let model = Model::conventional(run.factors, 1.0 / problem.reading.scale, &rules.convention());
    require!(
        model.weights.iter().all(|weight| weight.is_finite()),
        "the model's weights are too large for 64-bit numbers; divide the data by a large constant"
    );
    let constraints = options.listed_constraints(model.factors.len());
    let stop_reason = monitor.stop.unwrap_or(run.end);
    let summary = Summary {
        loss: options.loss,
        solver,
        constraints: constraints
            .iter()
            .map(|(mode, constraint)| (*mode, constraint.name().into()))
            .collect(),
        converged: stop_reason == StopReason::Converged,
        stop_reason,
        iterations: run.history.len(),
        relative_error,
        noise: noise.described(problem),
        observed: problem.observed,
        starts,
        loading_noise: noise.at_loadings(
            problem,
            &model.factors.iter().map(|factor| Matrix::from(factor.view())).collect::<Vec<_>>(),
        )?,
        passes: problem.passes(),
        seconds: monitor.seconds(),
        slab_errors: inspection.slabs.iter().enumerate().map(slab_errors).collect(),
        slab_weights: problem.coverage.iter().map(mean_weights).collect(),
        outlier_threshold: (inspection.threshold * problem.residual_unit()).min(f64::MAX),
        outliers: outliers.collect(),
        history: run.history,
        warnings: Vec::new(),
        corrupt_slabs: noise.levels.corrupt.clone(),
        trace,
        sparse: None,
    };
    let mut fit = Fit { model, summary };
    fit.summary.warnings = warnings(problem, rules, &noise.levels.corrupt, &fit);
    Ok(fit)
}

/// The warnings that follow from why a fit ended, and from its model alone.
pub(crate) fn ending_warnings<T: Field>(reason: StopReason, model: &Model<T>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |kind, message| warnings.push(Warning { kind, message });
    let cause = match reason {
        StopReason::Converged => None,
        StopReason::Stalled => Some(
            "no step could lower the cost, although this is no minimum; try another solver or a lower rank",
        ),
        StopReason::MaxIter => {
            Some("it used all its iterations; raise max_iter, or try a lower rank")
        }
        StopReason::TimeLimit => Some("it reached its time limit; go on from this model with init"),
        StopReason::Cancelled => Some("it was interrupted; go on from this model with init"),
    };
    if let Some(cause) = cause {
        warn(WarningKind::NotConverged, format!("the fit has not converged: {cause}"));
    }
    let diverging = diverging(model);
    if !diverging.is_empty() {
        let message = format!(
            "components {} (from 0) are diverging: they grow while they cancel each other, so they mean nothing alone; try a lower rank or a constraint",
            text::list(diverging)
        );
        warn(WarningKind::Diverging, message);
    }
    warnings
}

pub(crate) fn underdetermined(observed: u64) -> Warning {
    let message = format!(
        "the model has more free parameters than the {observed} observed entries, so other models fit equally well; try a lower rank"
    );
    Warning { kind: WarningKind::Underdetermined, message }
}

fn warnings<T: Field>(
    problem: &Problem<'_, T>,
    rules: &Rules<T>,
    corrupt: &[(usize, usize)],
    fit: &Fit<T>,
) -> Vec<Warning> {
    let mut warnings = ending_warnings(fit.summary.stop_reason, &fit.model);
    let mut warn = |kind, message| warnings.push(Warning { kind, message });
    for (mode, slabs) in
        problem.coverage.iter().enumerate().filter(|(_, slabs)| slabs.contains(&0.0))
    {
        let empty: Vec<_> = (0..slabs.len()).filter(|&slab| slabs[slab] == 0.0).collect();
        let fate =
            if rules.determine(mode) { "follow from the constraints" } else { "are set to 0" };
        warn(
            WarningKind::EmptySlabs,
            format!("{}; their loadings {fate}", text::empty_slabs(mode, &empty)),
        );
    }
    for slabs in corrupt.chunk_by(|a, b| a.0 == b.0) {
        let slabs = text::slabs(slabs[0].0, &Vec::from_fn(slabs.len(), |at| slabs[at].1));
        warn(
            WarningKind::OutlyingSlabs,
            format!("{slabs} look wholly corrupt, so they were given little weight"),
        );
    }
    let unused: Vec<usize> = (0..fit.model.rank())
        .filter(|&f| fit.model.weights[f] == 0.0 && problem.energy > 0.0)
        .collect();
    if !unused.is_empty() {
        let message = format!(
            "components {} (from 0) have weight 0: the data holds nothing for them but outliers; try a lower rank",
            text::list(unused)
        );
        warn(WarningKind::Unused, message);
    }
    let share = parameter_share(problem, fit.model.rank());
    warnings.extend((share > 1.0).then(|| underdetermined(problem.observed)));
    warnings
}
