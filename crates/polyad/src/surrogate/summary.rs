//! The summary of a Tucker or PARAFAC2 fit, and its words.

use polyad_kernel::Field;

use crate::noise::{Noise, NoiseKind, NoiseModel, parameter_share};
use crate::optim::observer::Monitor;
use crate::source::problem::Problem;
use crate::{Loss, Outlier, Solver, StopReason, Summary, Warning, WarningKind, c64, text};

/// What a fit left of the data: its noise, or else the weighted least-squares cost. `energy` is the
/// residuals' sum of squares.
pub(crate) fn summarise<T: Field>(
    problem: &Problem<'_, T>,
    loss: Loss,
    (noise, energy): (Option<&NoiseModel<T>>, f64),
    (history, end): (Vec<f64>, StopReason),
    monitor: &Monitor<'_>,
) -> Summary {
    let stop_reason = monitor.stop.unwrap_or(end);
    let share = parameter_share(problem, 0);
    let free = (problem.observed * T::PARTS as u64) as f64 * (1.0 - share).max(0.1);
    let scale = (energy / free).sqrt() / problem.reading.scale;
    let plain = Noise { law: NoiseKind::Gaussian, scale, effective_scale: scale, ..Noise::NONE };
    let ratio = if energy == 0.0 { 0.0 } else { energy / problem.energy };
    let mut summary = Summary {
        loss,
        solver: Solver::Als,
        converged: stop_reason == StopReason::Converged,
        stop_reason,
        iterations: history.len(),
        history,
        // Where both sums overflow, an outlier is all of both.
        relative_error: if ratio.is_nan() { 1.0 } else { ratio.sqrt() },
        noise: noise.map_or(plain, |noise| noise.described(problem)),
        observed: problem.observed,
        starts: 1,
        passes: problem.passes(),
        seconds: monitor.seconds(),
        ..Summary::blank()
    };
    if let Some(inspection) = noise.map(|noise| &noise.inspection) {
        let unscaled = |part: f64| (part / problem.reading.scale).clamp(f64::MIN, f64::MAX);
        summary.outlier_threshold = (inspection.threshold * problem.residual_unit()).min(f64::MAX);
        summary.outliers.extend(inspection.sums.outliers.iter().map(|outlier| Outlier {
            index: problem.index_of(outlier.position),
            residual: c64::new(unscaled(outlier.residual.re()), unscaled(outlier.residual.im())),
        }));
    }
    if !summary.converged {
        let message = format!("the fit has not converged: it ended by {stop_reason}");
        summary.warnings.push(Warning { kind: WarningKind::NotConverged, message });
    }
    if share > 1.0 && !problem.is_plain() {
        let message = format!(
            "the model has more free parameters than the {} observed entries, so other models fit equally well; try a lower rank",
            problem.observed
        );
        summary.warnings.push(Warning { kind: WarningKind::Underdetermined, message });
    }
    summary
}

/// The lines below a model's heading.
pub(crate) fn describe(summary: &Summary, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
    write!(
        out,
        "\n  relative error {}; {} after {} iteration{} and {} s\n  noise: {}",
        text::number(summary.relative_error),
        summary.stop_reason,
        summary.iterations,
        if summary.iterations == 1 { "" } else { "s" },
        text::number(summary.seconds),
        summary.noise
    )
}
