//! The choice of a PARAFAC2 rank, by the error on entries that a fit has not seen. The stacked slices
//! predict them, with free profiles, so that no component is spent on the shapes of peaks.
//!
//! Peaks can fill fewer entries than spikes do, so no quantile tells them apart. But only a peak is
//! predicted at some rank: an error counts in full as far as another rank avoids it.

use polyad_kernel::HoldOut;
use serde::{Deserialize, Serialize};

use super::stack::Stack;
use super::{Parafac2, search};
use crate::algebra::evaluate;
use crate::noise::Magnitudes;
use crate::optim::observer::Monitor;
use crate::{Result, WarningKind};

/// The share of the entries that is held out.
const HELD_OUT: f64 = 0.1;
/// The highest rank that is tried.
const MOST_RANK: usize = 12;
/// A component must lower the held-out error by this share.
const WORTHWHILE: f64 = 0.03;
/// Ranks that are tried past the best. Below the true rank, errors need not fall steadily.
const PATIENCE: usize = 3;
/// What no rank predicts is cut at this quantile, so that spikes do not decide.
const BULK: f64 = 0.95;
/// Errors below this share of the first are rounding.
const ROUNDING: f64 = 1e-5;

/// What speaks for one rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankEvidence {
    /// The number of components.
    pub rank: usize,
    /// The mean absolute error on held-out entries. What no rank predicts is cut at its 95th percentile.
    pub held_out_error: f64,
    /// Whether components cancel each other, which rules the rank out.
    pub diverges: bool,
}

/// The held-out error of each rank, from the `sizes` of its residuals.
fn errors(sizes: &[Vec<f64>]) -> Vec<f64> {
    let count = sizes[0].len();
    let least =
        Vec::from_fn(count, |at| sizes.iter().map(|own| own[at]).fold(f64::INFINITY, f64::min));
    let cap = Magnitudes::new(least.iter().copied()).quantile(BULK);
    let error = |own: &Vec<f64>| {
        own.iter()
            .zip(&least)
            .map(|(own, least)| (own - least + least.min(cap)) / count as f64)
            .sum()
    };
    sizes.iter().map(error).collect()
}

/// The highest rank that is worth its components.
fn best(evidence: &[RankEvidence]) -> usize {
    let rounding = ROUNDING * evidence[0].held_out_error;
    let better = |best: &RankEvidence, other: &RankEvidence| {
        let to_beat =
            (1.0 - WORTHWHILE).powi((other.rank - best.rank) as i32) * best.held_out_error;
        !other.diverges && other.held_out_error + rounding < to_beat
    };
    evidence
        .iter()
        .reduce(|best, other| if better(best, other) { other } else { best })
        .map_or(1, |best| best.rank)
}

pub(super) fn choose(
    stack: &Stack,
    options: &Parafac2,
    monitor: &mut Monitor<'_>,
) -> Result<(usize, Vec<RankEvidence>)> {
    let hold_out = HoldOut { seed: options.controls.seed, share: HELD_OUT, inverted: false };
    let margins = stack.runs.iter().map(|run| (0, run.len())).collect();
    let mut seen = Stack { values: stack.values.clone(), runs: stack.runs.clone(), margins };
    let hidden = seen
        .values
        .values_mut()
        .iter_mut()
        .enumerate()
        .filter(|(at, _)| hold_out.hides(*at as u64));
    hidden.for_each(|(_, value)| *value = f64::NAN);
    let held: Vec<usize> = (0..stack.values.values().len())
        .filter(|&at| hold_out.hides(at as u64) && !stack.values.values()[at].is_nan())
        .collect();
    let width = stack.values.columns();
    let indices: Vec<usize> = held.iter().flat_map(|at| [at / width, at % width]).collect();
    let (mut chosen, mut evidence, mut sizes) = (1, Vec::new(), Vec::<Vec<f64>>::new());
    for rank in (1..=stack.most_rank().min(MOST_RANK)).filter(|_| !held.is_empty()) {
        let (fit, matrix) = search::fit(&seen, (options, rank), None, monitor)?;
        if monitor.stop.is_some() {
            break;
        }
        let pairs = evaluate(&matrix, &indices).into_iter().zip(&held);
        sizes.push(pairs.map(|(fitted, &at)| (fitted - stack.values.values()[at]).abs()).collect());
        let diverges =
            fit.summary.warnings.iter().any(|warning| warning.kind == WarningKind::Diverging);
        evidence.push(RankEvidence { rank, held_out_error: 0.0, diverges });
        evidence.iter_mut().zip(errors(&sizes)).for_each(|(own, error)| own.held_out_error = error);
        chosen = best(&evidence);
        if rank >= chosen + PATIENCE {
            break;
        }
    }
    Ok((chosen, evidence))
}
