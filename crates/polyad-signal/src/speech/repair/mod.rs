//! Removes clicks and impulsive noise in the time domain. Impulses reach every long frame, so no
//! robust covariance could ignore them later.

mod envelope;
mod impulses;
mod precision;

use std::ops::Range;

use polyad::Threads;

use super::Channels;
pub(super) use envelope::dot;

/// Speech is nearly stationary for this many seconds.
const FRAME_SECONDS: f64 = 0.064;
/// Samples of context on each side of a frame.
pub(super) const MARGIN: usize = 64;
/// Channels that share a predictor. More would have too many coefficients for one frame.
const GROUP: usize = 4;
/// With a smaller share of the energy in impulses, repair does more harm than good.
pub(super) const GATE: f64 = 0.01;
/// One frame in this many, the spikiest, is searched first.
const PROBED: usize = 16;
/// If those hold less than this share of the energy in impulses, the rest will not reach the gate.
const PROBE_GATE: f64 = GATE / 12.0;

pub(super) fn energy(signals: &[Vec<f64>]) -> f64 {
    signals.iter().map(|signal| dot::<8>(signal, signal)).sum()
}

/// Cuts samples into frames of equal length.
pub(super) fn frames(samples: Range<usize>, sample_rate: f64) -> Vec<Range<usize>> {
    let count = ((samples.len() as f64 / (FRAME_SECONDS * sample_rate)).round() as usize).max(1);
    let edge = |n: usize| samples.start + n * samples.len() / count;
    (0..count).map(|n| edge(n)..edge(n + 1)).collect()
}

/// The impulses in one frame of the signals, which are mirrored at their ends.
pub(super) fn impulses_in(signals: &[Vec<f64>], frame: &Range<usize>) -> Channels {
    let with_margins = |signal: &Vec<f64>| {
        let last = signal.len() - 1;
        let mirrored = |shifted: usize| signal[last - last.abs_diff(shifted.abs_diff(MARGIN))];
        (frame.start..frame.end + 2 * MARGIN).map(mirrored).collect()
    };
    let groups = signals.chunks(signals.len().div_ceil(signals.len().div_ceil(GROUP)));
    let found = groups
        .flat_map(|group| impulses::find(&group.iter().map(with_margins).collect::<Channels>()));
    found.map(|impulses| impulses[MARGIN..][..frame.len()].to_vec()).collect()
}

pub(super) fn subtract(signals: &mut [Vec<f64>], frame: &Range<usize>, impulses: &[Vec<f64>]) {
    for (signal, impulses) in signals.iter_mut().zip(impulses) {
        signal[frame.clone()].iter_mut().zip(impulses).for_each(|(sample, size)| *sample -= size);
    }
}

/// The energy of the second differences beyond what their mean size explains.
fn spikiness(signal: &[f64]) -> f64 {
    /// A normal variable's standard deviation is 1.25 times its mean size.
    const EXPLAINED: f64 = 2.0;
    let bends: Vec<f64> = signal.array_windows().map(|[a, b, c]| (a - 2.0 * b + c).abs()).collect();
    dot::<8>(&bends, &bends) - EXPLAINED * bends.iter().sum::<f64>().powi(2) / bends.len() as f64
}

/// Repairs the signals if their impulses pass the gate, and returns the energy removed.
pub(super) fn repair(signals: &mut [Vec<f64>], sample_rate: f64, threads: Threads) -> f64 {
    let (frames, whole) = (frames(0..signals[0].len(), sample_rate), energy(signals));
    let spiky = |n: usize| {
        signals.iter().map(|signal| spikiness(&signal[frames[n].clone()]).max(0.0)).sum()
    };
    let mut ranked: Vec<(f64, &Range<usize>)> =
        threads.map(frames.len(), spiky).into_iter().zip(&frames).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (probed, rest) = ranked.split_at(frames.len().div_ceil(PROBED));
    let (mut found, mut removed) = (Vec::new(), 0.0);
    for (part, gate) in [(probed, PROBE_GATE), (rest, GATE)] {
        found.extend(threads.map(part.len(), |n| impulses_in(signals, part[n].1)));
        removed = found.iter().map(|impulses| energy(impulses)).sum();
        if removed <= gate * whole {
            return 0.0;
        }
    }
    ranked.iter().zip(&found).for_each(|((_, frame), impulses)| subtract(signals, frame, impulses));
    removed
}
