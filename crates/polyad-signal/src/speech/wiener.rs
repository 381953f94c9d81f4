//! A Wiener filter that returns to each talker what leaked into the other outputs.
//!
//! The activity `a_n` of a talker is the smoothed power of its output. Multiplicative
//! Itakura-Saito updates fit the gains in `|y_m|² ≈ Σ_n g_mn a_n`, and then
//! `s_n = Σ_m A_m y_m g_mn a_n / Σ_j g_mj a_j`, where `A_m` leads to the first microphone.

use super::MAX_TALKERS;
use super::stft::Packed;
use crate::joint::lanes::{Complex, LANES, Real, dot, total, wide};
use crate::joint::matrices::TINY;

/// The gain with which a talker starts in the outputs of the others.
const LEAKAGE: f64 = 0.05;
/// Floors on powers of mean 1: of the activity, of the model while it is fitted, and when applied.
/// They keep pauses from deciding the gains, and every divisor above zero.
const ACTIVITY_FLOOR: f64 = 1e-6;
const FIT_FLOOR: f64 = 1e-3;
const GAIN_FLOOR: f64 = 1e-4;

/// The talkers of one band from frame `first` on. `outputs` and the result run frame after frame.
pub(super) fn filter(
    outputs: &[Complex],
    mixing: &[Complex],
    talkers: usize,
    first: usize,
    updates: usize,
) -> Vec<Packed> {
    let (count, frames) = (mixing.len(), outputs.len() / mixing.len());
    let mut tracks = vec![Complex::ZERO; (frames - first) * talkers];
    wide!({
        let mut powers = Vec::with_capacity(outputs.len());
        for m in 0..count {
            for frame in outputs.chunks_exact(count) {
                powers.push(frame[m].abs2());
            }
            let own = &mut powers[m * frames..];
            let scale = Real::splat(frames as f64) / (total(own) + TINY);
            for power in own {
                *power = *power * scale;
            }
        }
        let activity = smooth(&powers[..talkers * frames], talkers);
        for (m, powers) in powers.chunks(frames).enumerate() {
            let mut gains = [Real::splat(if m < talkers { LEAKAGE } else { 1.0 / talkers as f64 });
                MAX_TALKERS];
            let gains = &mut gains[..talkers];
            if m < talkers {
                gains[m] += Real::ONE;
            }
            fit_gains(gains, powers, &activity, updates);
            let rows = tracks
                .chunks_exact_mut(talkers)
                .zip(activity[first * talkers..].chunks_exact(talkers));
            for ((tracks, activity), frame) in
                rows.zip(outputs[first * count..].chunks_exact(count))
            {
                let image =
                    frame[m] * mixing[m] * (Real::ONE / (dot(gains, activity) + GAIN_FLOOR));
                for n in 0..talkers {
                    tracks[n] += image * (gains[n] * activity[n]);
                }
            }
        }
    });
    super::band::pack(&tracks)
}

/// The mean of each power and its neighbours in time and frequency, frame after frame.
#[inline(always)]
fn smooth(powers: &[Real], talkers: usize) -> Vec<Real> {
    let frames = powers.len() / talkers;
    let mut activity = Vec::with_capacity(powers.len());
    for frame in 0..frames {
        for own in powers.chunks_exact(frames) {
            let sum = own[frame.saturating_sub(1)] + own[frame] + own[(frame + 1).min(frames - 1)];
            // The edges of the band are mirrors.
            let lower = Real::from_fn(|lane| sum.0[lane.abs_diff(1)]);
            let upper = Real::from_fn(|lane| sum.0[LANES - 1 - lane.abs_diff(LANES - 2)]);
            activity.push((lower + sum + upper) * (1.0 / 9.0) + ACTIVITY_FLOOR);
        }
    }
    activity
}

#[inline(always)]
fn fit_gains(gains: &mut [Real], powers: &[Real], activity: &[Real], updates: usize) {
    let mut ratios = vec![[Real::ZERO; 2]; powers.len()];
    let talkers = gains.len();
    for _ in 0..updates {
        for ((ratio, &power), activity) in
            ratios.iter_mut().zip(powers).zip(activity.chunks_exact(talkers))
        {
            let inverse = Real::ONE / (dot(gains, activity) + FIT_FLOOR);
            *ratio = [power * inverse * inverse, inverse];
        }
        for (n, gain) in gains.iter_mut().enumerate() {
            let (mut observed, mut expected) = (Real::ZERO, Real::ZERO);
            for (ratio, activity) in ratios.iter().zip(activity.chunks_exact(talkers)) {
                observed += ratio[0] * activity[n];
                expected += ratio[1] * activity[n];
            }
            *gain = *gain * observed / expected;
        }
    }
}
