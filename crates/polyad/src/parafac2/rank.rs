//! The choice of a PARAFAC2 rank, by the error on entries that a fit has not seen.

use polyad_kernel::HoldOut;
use serde::{Deserialize, Serialize};

use super::stack::Stack;
use super::{Parafac2, search};
use crate::noise::Magnitudes;
use crate::optim::observer::Monitor;
use crate::{Result, WarningKind};

/// The share of the entries that is held out.
const HELD_OUT: f64 = 0.1;
/// The highest rank that is tried.
const MOST_RANK: usize = 12;
/// A component must lower the held-out error by this share.
const WORTHWHILE: f64 = 0.03;
/// Ranks that are tried past the best.
const PATIENCE: usize = 2;
/// Held-out residuals are cut at this quantile, so that spikes do not decide.
const BULK: f64 = 0.95;
/// Errors below this share of the first are rounding.
const ROUNDING: f64 = 1e-5;

/// What speaks for one rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankEvidence {
    /// The number of components.
    pub rank: usize,
    /// The root mean square of the held-out residuals, each cut at their 95th percentile.
    pub held_out_error: f64,
    /// Whether components cancel each other, which rules the rank out.
    pub diverges: bool,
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
    let (mut best, mut evidence) = (1, Vec::<RankEvidence>::new());
    for rank in 1..=stack.most_rank().min(MOST_RANK) {
        let fit = search::fit(&seen, (options, rank), None, monitor)?;
        if monitor.stop.is_some() {
            break;
        }
        let pairs = fit.to_slices().into_iter().flatten().zip(stack.values.values()).enumerate();
        let held = pairs.filter(|(at, (_, value))| hold_out.hides(*at as u64) && !value.is_nan());
        let sizes: Vec<f64> = held.map(|(_, (fitted, value))| (fitted - value).abs()).collect();
        let sizes = Magnitudes::new(sizes.iter().copied());
        if sizes.is_empty() {
            break;
        }
        let cap = sizes.quantile(BULK).max(f64::MIN_POSITIVE);
        let held_out_error =
            cap * (sizes.sum(|size| (size / cap).min(1.0).powi(2)) / sizes.count).sqrt();
        let diverges =
            fit.summary.warnings.iter().any(|warning| warning.kind == WarningKind::Diverging);
        evidence.push(RankEvidence { rank, held_out_error, diverges });
        let to_beat =
            (1.0 - WORTHWHILE).powi((rank - best) as i32) * evidence[best - 1].held_out_error;
        if !diverges && held_out_error + ROUNDING * evidence[0].held_out_error < to_beat {
            best = rank;
        } else if rank >= best + PATIENCE {
            break;
        }
    }
    Ok((best, evidence))
}
