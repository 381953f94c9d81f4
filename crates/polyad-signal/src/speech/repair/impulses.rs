//! Finds the sparse `e` in `x = s + e`, where `s` is autoregressive with precision `J`.
//!
//! Suspects are the samples at which `J s` is an outlier, their neighbours in time, and the
//! impulses found so far. Their sizes solve `(J + diag(penalty / prior)) e = J x`, with a prior
//! variance that follows `e²` and so favours sparsity.

use super::envelope::Envelope;
use super::precision::{ORDER, Precision};
use crate::joint::lanes::wide;
use crate::speech::Channels;

/// The median of `|z|` for a standard normal `z`.
const NORMAL_MEDIAN: f64 = 0.6745;
/// Every third sample is enough for a median.
const MEDIAN_STRIDE: usize = 3;
/// With a larger share of outliers, they are sound that begins in silence and not impulses.
const MOST_OUTLIERS: f64 = 0.4;

/// Each round refits the predictor to cleaner sound, and so finds smaller impulses.
const ROUNDS: usize = 3;
/// An outlier lies this many robust standard deviations out.
const THRESHOLD: f64 = 4.0;
/// How strongly small sizes are drawn to zero, over how many updates of the prior.
const PENALTY: f64 = 5.0;
const SIZE_UPDATES: usize = 3;
/// The prior starts wide, and never collapses.
const PRIOR_START: f64 = 4.0;
const PRIOR_FLOOR: f64 = 0.1;

/// A sample that may hold an impulse.
struct Suspect {
    /// Counted from sample [`ORDER`].
    time: usize,
    channel: usize,
    /// `J s` there.
    gradient: f64,
    /// The spread of `J s` in this channel, over the spread that the model expects, squared.
    excess: f64,
}

/// The impulses in one frame. Its first and last [`ORDER`] samples are taken to have none.
pub(super) fn find(frame: &[Vec<f64>]) -> Channels {
    let mut impulses = vec![vec![0.0; frame[0].len()]; frame.len()];
    let mut sound = frame.to_vec();
    wide!(for _ in 0..ROUNDS {
        let Some(precision) = Precision::fit(&sound) else { break };
        let suspects = suspects(&precision, &sound, &impulses);
        let old: Vec<f64> = suspects.iter().map(|s| impulses[s.channel][ORDER + s.time]).collect();
        let Some(sizes) = fit_sizes(&precision, &suspects, &old).filter(|new| *new != old) else {
            break;
        };
        for (&Suspect { time, channel, .. }, size) in suspects.iter().zip(sizes) {
            impulses[channel][ORDER + time] = size;
            sound[channel][ORDER + time] = frame[channel][ORDER + time] - size;
        }
    });
    impulses
}

/// In order of time.
#[inline(always)]
fn suspects(precision: &Precision, sound: &[Vec<f64>], impulses: &[Vec<f64>]) -> Vec<Suspect> {
    let mut suspects = Vec::new();
    for (channel, impulses) in impulses.iter().enumerate() {
        let gradient = precision.apply(channel, sound);
        // Numbers that are not negative sort as their bits do.
        let mut sizes: Vec<u64> =
            gradient.iter().step_by(MEDIAN_STRIDE).map(|value| value.abs().to_bits()).collect();
        let middle = sizes.len() / 2;
        let spread = f64::from_bits(*sizes.select_nth_unstable(middle).1) / NORMAL_MEDIAN;
        let mut outliers = vec![false; gradient.len() + 2];
        for (outlier, value) in outliers[1..].iter_mut().zip(&gradient) {
            *outlier = value.abs() > THRESHOLD * spread;
        }
        let share =
            outliers.iter().filter(|&&outlier| outlier).count() as f64 / gradient.len() as f64;
        if spread == 0.0 || share > MOST_OUTLIERS {
            continue;
        }
        let excess = spread * spread / precision.entry(channel, channel, 0);
        for (time, (near, &impulse)) in
            outliers.array_windows::<3>().zip(&impulses[ORDER..]).enumerate()
        {
            if near[0] | near[1] | near[2] | (impulse != 0.0) {
                suspects.push(Suspect { time, channel, gradient: gradient[time], excess });
            }
        }
    }
    suspects.sort_by_key(|suspect| suspect.time);
    suspects
}

/// New sizes for the suspects. Those within the uncertainty of the sound become zero.
#[inline(always)]
fn fit_sizes(precision: &Precision, suspects: &[Suspect], old: &[f64]) -> Option<Vec<f64>> {
    let mut among = Envelope::default();
    for (i, first) in suspects.iter().enumerate() {
        let near = suspects[i..].iter().take_while(|second| second.time <= first.time + ORDER);
        among.push_row(near.map(|second| {
            precision.entry(first.channel, second.channel, second.time - first.time)
        }));
    }
    let mut target: Vec<f64> = suspects.iter().map(|suspect| suspect.gradient).collect();
    among.add_product(old, &mut target);
    // The variance of a sample of the sound, given all the others.
    let noise: Vec<f64> =
        suspects.iter().enumerate().map(|(i, s)| s.excess / among.row(i)[0]).collect();
    let mut sizes = target.clone();
    for update in 0..SIZE_UPDATES {
        let mut system = among.clone();
        for (i, suspect) in suspects.iter().enumerate() {
            let prior = if update == 0 {
                let bound = old[i].abs() + suspect.gradient.abs() / among.row(i)[0];
                PRIOR_START * (bound * bound + PRIOR_START * noise[i])
            } else {
                sizes[i] * sizes[i] + PRIOR_FLOOR * noise[i]
            };
            system.add_to_diagonal(i, PENALTY * suspect.excess / prior);
        }
        sizes.copy_from_slice(&target);
        system.factor()?.solve(&mut sizes);
    }
    Some(
        sizes
            .iter()
            .zip(noise)
            .map(|(&size, noise)| if size * size > noise { size } else { 0.0 })
            .collect(),
    )
}
