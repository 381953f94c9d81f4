//! Finds microphones whose clocks drift. It maximises a correlation, as Wang and Doclo (2016) do.
//!
//! A clock that is off by `ε` turns the cross-spectrum with another microphone by `2π f ε t`. The
//! estimate is the `ε` whose removal makes it add up most coherently: first over short spans, where
//! the peak is broad, then over ever longer ones.

use std::f64::consts::TAU;

use polyad::{Threads, c64};

use super::microphones::LowBins;
use crate::joint::lanes::{Complex, LANES, Real, wide};
use crate::joint::matrices::TINY;

/// Crystals are specified within ±100 ppm, so two differ by less than this.
const MOST_DRIFT: f64 = 300e-6;
/// The first span, in seconds, and the ratio of each span to the last.
const FIRST_SPAN: f64 = 1.0;
const GROWTH: f64 = 4.0;
/// A step of the search turns the highest bin by this many cycles over a span.
const STEP_CYCLES: f64 = 0.3;
/// Steps to each side of the last span's estimate.
const REACH: i32 = 3;
/// A drift is believed if removing it raises the coherence by this ratio, and raises it in each of
/// so many parts of the recording. Talkers who take turns change the phase too, but not steadily.
const LEAST_GAIN: f64 = 1.1;
const PARTS: usize = 4;
/// It must also keep this share of the coherence over shorter spans, down to one talker's word. Over
/// long ones, the phases of two talkers can cancel, and a false drift undoes that.
const LEAST_KEPT: f64 = 0.99;
const WORD_SPAN: f64 = 0.25;

/// The phases between two microphones, frame after frame.
struct Cross<'a> {
    low_bins: &'a LowBins,
    phases: Vec<Complex>,
}

impl<'a> Cross<'a> {
    fn new(low_bins: &'a LowBins, channel: usize, anchor: usize) -> Self {
        let mut phases = Vec::with_capacity(low_bins.times.len() * low_bins.bands.len());
        wide!(for first in (0..low_bins.times.len()).map(|frame| frame * low_bins.channels) {
            for band in &low_bins.bands {
                let product = band[first + channel].times_conj(band[first + anchor]);
                phases.push(product * (Real::ONE / (product.abs2() + TINY * TINY).sqrt()));
            }
        });
        Self { low_bins, phases }
    }

    /// For each span in turn, the squared size of the sums over it once `drift` is removed.
    fn coherences(&self, drift: f64, span: f64) -> Vec<f64> {
        let LowBins { times, bands, resolution, .. } = self.low_bins;
        let (mut sums, mut scores) = (vec![Complex::ZERO; bands.len()], Vec::new());
        let part = |frame: usize| times.get(frame).map(|time| (time / span) as usize);
        wide!(for (frame, phases) in self.phases.chunks_exact(bands.len()).enumerate() {
            let (bin, mut turned) = (c64::cis(TAU * resolution * drift * times[frame]), c64::ONE);
            let mut turn = Complex::ZERO;
            for lane in 0..LANES {
                (turn.re.0[lane], turn.im.0[lane], turned) = (turned.re, turned.im, turned * bin);
            }
            let next_band = Complex::splat(turned);
            for (sum, &phase) in sums.iter_mut().zip(phases) {
                *sum += phase * turn;
                turn = turn * next_band;
            }
            if part(frame) != part(frame + 1) {
                let mut score = Real::ZERO;
                for sum in &mut sums {
                    score += std::mem::take(sum).abs2();
                }
                scores.push(score.sum());
            }
        });
        scores
    }

    /// The drift, or 0 if there is no clear one.
    fn drift(&self) -> f64 {
        let LowBins { times, bands, resolution, .. } = self.low_bins;
        let highest = resolution * (LANES * bands.len()) as f64;
        let whole = times[times.len() - 1] + resolution.recip();
        let score = |drift: f64, span: f64| self.coherences(drift, span).iter().sum::<f64>();
        let (mut drift, mut span) = (0.0, FIRST_SPAN.min(whole));
        let mut reach = (MOST_DRIFT * highest * span / STEP_CYCLES).ceil() as i32;
        loop {
            let step = STEP_CYCLES / (highest * span);
            let scores: Vec<f64> =
                (-reach..=reach).map(|n| score(drift + step * f64::from(n), span)).collect();
            drift += step * (peak(&scores) - f64::from(reach));
            if span == whole {
                break;
            }
            (span, reach) = ((GROWTH * span).min(whole), REACH);
        }
        let [with, without] =
            [drift, 0.0].map(|drift| self.coherences(drift, whole / PARTS as f64));
        let steady = with.iter().zip(without).all(|(&with, without)| with >= without);
        let clear = score(drift, whole) > LEAST_GAIN * score(0.0, whole);
        let harmless = || {
            std::iter::successors(Some(WORD_SPAN), |span| Some(GROWTH * span))
                .take_while(|&span| span < whole / PARTS as f64)
                .all(|span| score(drift, span) >= LEAST_KEPT * score(0.0, span))
        };
        if steady && clear && drift.abs() < MOST_DRIFT && harmless() { drift } else { 0.0 }
    }
}

/// The place of the largest score, refined by a parabola through it and its neighbours.
fn peak(scores: &[f64]) -> f64 {
    let best = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
    let shift = match scores.get(best.wrapping_sub(1)..best + 2) {
        Some(&[left, top, right]) => 0.5 * (right - left) / (2.0 * top - left - right + TINY),
        _ => 0.0,
    };
    best as f64 + shift
}

/// For each of these channels, the extra samples that it takes for each sample of the first.
pub(super) fn drifts(low_bins: &LowBins, channels: &[usize], threads: Threads) -> Vec<f64> {
    threads.map(channels.len(), |n| {
        if n == 0 { 0.0 } else { Cross::new(low_bins, channels[n], channels[0]).drift() }
    })
}
