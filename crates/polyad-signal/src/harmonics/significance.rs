//! Whether a harmonic stands out from the noise. Its place is a parameter that only exists if it does
//! (Davies, 1987).
//!
//! The residuals without it are clipped, which makes them nearly Gaussian under any law. The share of
//! their energy that a harmonic at a given place takes then has a beta distribution. The search for
//! the best place multiplies that chance by the number of its looks, which Rice's formula for the
//! upcrossings of a level gives.

use std::f64::consts::PI;

use polyad::Field;
use polyad::algebra::Matrix;
use polyad::robust::{Weigher, quantile};

use super::refine::{ROUGH, refine};
use super::search::{CLIP, clipping, descend, relocate};
use super::waves::{Recording, Waves};

/// The chance that noise alone passes for a harmonic.
const FALSE_ALARM: f64 = 0.002;
/// In working units, smaller residuals may be the rounding of single precision, which is no noise:
/// it repeats when the signal does.
const ROUNDED: f64 = 2e-7;
/// The mean square of Gaussian noise, real or complex, is about ¾ of the upper quartile.
const GAUSSIAN_MEAN: f64 = 1.0;
/// A robust fit to few entries leaves residuals that favour some of them. The gain of a harmonic is
/// discounted by this times the squared ratio of the harmonics to the spare entries.
const UNEVEN: f64 = 0.25;
/// A free damping has about this many independent looks in each mode.
const DAMPING_LOOKS: f64 = 3.0;

/// Whether `more`, which has one harmonic more than `fewer`, fits better than chance would have it.
pub(super) fn stands_out(recording: &Recording, fewer: &Waves, more: &Waves) -> bool {
    let (model, residuals) = (recording.model(fewer), recording.residuals(fewer));
    // Clipping can take the few large samples of a fast decay for impulses, which only noise with
    // heavy tails has.
    let is_light = || !has_heavy_tails(recording, more);
    let clips = &[CLIP, f64::INFINITY][..1 + usize::from(recording.damped && is_light())];
    clips.iter().any(|&clip| {
        let mut values = clipping(&residuals, clip).pulls(&residuals);
        for ((value, model), &residual) in values.iter_mut().zip(&model).zip(&residuals) {
            *value = if residual.finite() { *value + model } else { residual };
        }
        let (snapshots, entries) = (recording.values.rows(), recording.values.columns());
        let clipped = recording.with_values(Matrix::from_vec(snapshots, entries, values));
        let [without, with] = [fewer, more].map(|waves| {
            let squares = Weigher::default();
            squares.cost(&refine(&clipped, &mut waves.clone(), &squares, ROUGH))
        });
        let audible = without > ROUNDED * ROUNDED * residuals.len() as f64;
        audible && with < without && chance(recording, more, with / without) < FALSE_ALARM
    })
}

/// Whether the residuals hold far more energy than their upper quartile implies, as with impulses.
fn has_heavy_tails(recording: &Recording, waves: &Waves) -> bool {
    let residuals = recording.residuals(waves);
    let squares = residuals.iter().map(|r| r.norm_sqr()).filter(|square| square.is_finite());
    let mean = squares.clone().sum::<f64>() / squares.clone().count() as f64;
    mean > GAUSSIAN_MEAN * quantile(squares, 0.75)
}

/// The chance that the last of these harmonics, fitted to noise, leaves no more than this share.
fn chance(recording: &Recording, waves: &Waves, left: f64) -> f64 {
    let (snapshots, count) = (recording.values.rows(), waves.poles.rows() as f64);
    let crowding = count / (recording.values.columns() as f64 - count);
    let gain = (left.max(f64::EPSILON).recip() - 1.0) / (1.0 + UNEVEN * crowding * crowding);
    let left = (1.0 + gain).recip();
    let free = 0.5 * recording.numbers() * recording.free_share(waves.poles.rows());
    // The tail of Beta(snapshots, free) is a finite sum, here of terms in logarithms.
    let (mut term, mut tail) = (free * left.ln(), 0.0);
    for j in (0..snapshots).map(|j| j as f64) {
        tail += term.exp();
        term += ((free + j) / (j + 1.0) * (1.0 - left)).ln();
    }
    let level = free * (1.0 - left) / left;
    let hazard = (1.0 - (snapshots - 1) as f64 / level).max(0.0);
    let looks = |span: &f64| {
        let decays = if recording.damped && *span > 1.0 { DAMPING_LOOKS } else { 1.0 };
        decays * (1.0 + hazard * (PI / 3.0 * (span * span - 1.0) * level).sqrt())
    };
    tail * recording.spans().iter().map(looks).product::<f64>()
}

/// For each harmonic, whether it stands out. The least useful is dropped until one does.
pub(super) fn significant(recording: &Recording, waves: &Waves) -> Vec<bool> {
    let (mut waves, count) = (waves.clone(), waves.poles.rows());
    let mut kept: Vec<usize> = (0..count).collect();
    while let Some((weakest, mut fewer)) = recording.without_weakest(&waves) {
        let residuals = descend(recording, &mut fewer, CLIP);
        let (fewer, _) = relocate(recording, (fewer, residuals), CLIP);
        if stands_out(recording, &fewer, &waves) {
            break;
        }
        kept.remove(weakest);
        waves = fewer;
    }
    (0..count).map(|f| kept.contains(&f)).collect()
}
