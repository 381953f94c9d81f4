//! Puts the outputs of all bins in one order. The profiles are those of Sawada, Araki and Makino
//! (2007).
//!
//! A talker dominates all frequencies at the same times. So each output's share of its bin's power,
//! as a profile over time, is matched to a centroid: first that of all bins, then mostly that of
//! the neighbouring bins.

use super::MAX_TALKERS;
use crate::joint::lanes::{Complex, LANES, Real, total, wide};
use crate::joint::matrices::{Matrices, TINY};

/// Bands on each side that make a neighbourhood.
const NEARBY: usize = 8;
/// The weight of the overall centroid in a local one, which keeps neighbourhoods from drifting apart.
const OVERALL_WEIGHT: f64 = 0.25;

/// For each place, the output that belongs there.
pub(super) type Order = [usize; MAX_TALKERS];
const IN_ORDER: Order = [0, 1, 2, 3, 4, 5, 6, 7];

/// The profiles of one band, output after output, each of mean 0 and norm 1.
pub(super) struct Profiles {
    outputs: usize,
    values: Vec<Real>,
    /// `values`, summed over the bins.
    sums: Vec<f64>,
    /// How each bin has been reordered so far.
    pub orders: [Order; LANES],
}

impl Profiles {
    /// From the outputs, frame after frame, and their mixing matrix.
    pub fn new(values: &[Complex], mixing: &Matrices) -> Self {
        let (outputs, frames) = (mixing.columns, values.len() / mixing.columns);
        let mut shares = vec![Real::ZERO; values.len()];
        wide!({
            let mut gains = vec![Real::ZERO; outputs];
            for (index, entry) in mixing.values.iter().enumerate() {
                gains[index % outputs] += entry.abs2();
            }
            for (frame, values) in values.chunks_exact(outputs).enumerate() {
                let mut sum = Real::splat(TINY);
                for (value, &gain) in values.iter().zip(&gains) {
                    sum += value.abs2() * gain;
                }
                let scale = Real::ONE / sum;
                for n in 0..outputs {
                    shares[n * frames + frame] = values[n].abs2() * gains[n] * scale;
                }
            }
        });
        Self::of_shares(shares, outputs)
    }

    /// From each output's share of each frame, output after output.
    pub fn of_shares(mut shares: Vec<Real>, outputs: usize) -> Self {
        /// A profile of a smaller squared norm is rounding error, and stays near zero.
        const FLAT: f64 = 1e-12;
        let frames = shares.len() / outputs;
        wide!({
            for profile in shares.chunks_mut(frames) {
                let (mean, mut energy) = (total(profile) / frames as f64, Real::splat(FLAT));
                for share in &mut *profile {
                    *share = *share - mean;
                    energy += *share * *share;
                }
                let scale = Real::ONE / energy.sqrt();
                for share in profile {
                    *share = *share * scale;
                }
            }
        });
        let mut profiles =
            Self { outputs, values: shares, sums: Vec::new(), orders: [IN_ORDER; LANES] };
        profiles.add_up();
        profiles
    }

    fn add_up(&mut self) {
        self.sums.clear();
        wide!(for value in &self.values {
            self.sums.push(value.sum());
        });
    }

    /// Reorders each bin to fit `centroid` best.
    fn follow(&mut self, centroid: &[f64]) {
        let frames = centroid.len() / self.outputs;
        let mut scores = Vec::with_capacity(self.outputs.pow(2));
        wide!(for target in centroid.chunks(frames) {
            for profile in self.values.chunks(frames) {
                let mut score = Real::ZERO;
                for (&value, &weight) in profile.iter().zip(target) {
                    score += value * weight;
                }
                scores.push(score);
            }
        });
        self.permute(std::array::from_fn(|lane| best_order(self.outputs, |k| scores[k].0[lane])));
    }

    fn permute(&mut self, orders: [Order; LANES]) {
        let frames = self.values.len() / self.outputs;
        for (lane, order) in orders.iter().enumerate().filter(|(_, order)| **order != IN_ORDER) {
            self.orders[lane] = order.map(|output| self.orders[lane][output]);
            for frame in 0..frames {
                let mut old = [0.0; MAX_TALKERS];
                for n in 0..self.outputs {
                    old[n] = self.values[order[n] * frames + frame].0[lane];
                }
                for n in 0..self.outputs {
                    self.values[n * frames + frame].0[lane] = old[n];
                }
            }
        }
        if orders != [IN_ORDER; LANES] {
            self.add_up();
        }
    }
}

/// Puts the rows of each bin's demixing matrix in its order.
pub(super) fn reorder(demixing: &mut Matrices, orders: &[Order; LANES]) {
    if *orders == [IN_ORDER; LANES] {
        return;
    }
    let old = demixing.clone();
    for (lane, order) in orders.iter().enumerate() {
        for n in 0..old.rows {
            for m in 0..old.columns {
                demixing[(n, m)].re.0[lane] = old[(order[n], m)].re.0[lane];
                demixing[(n, m)].im.0[lane] = old[(order[n], m)].im.0[lane];
            }
        }
    }
}

/// The order with the largest total `score(place * count + output)`.
pub(super) fn best_order(count: usize, score: impl Fn(usize) -> f64) -> Order {
    let (mut order, mut taken) = (IN_ORDER, 0_u32);
    for place in 0..count {
        for output in 0..count {
            if score(place * count + output) > score(place * count + order[place]) {
                order[place] = output;
            }
        }
        taken |= 1 << order[place];
    }
    // Mostly each place prefers another output, and there is nothing to solve.
    if taken.count_ones() as usize != count {
        let scores: Vec<f64> = (0..count * count).map(score).collect();
        order = IN_ORDER;
        if let Ok((_, outputs)) = lsap::solve(count, count, &scores, true) {
            order[..count].copy_from_slice(&outputs);
        }
    }
    order
}

/// The sum of the profiles of all bins, with norm 1 for each output.
pub(super) fn centroid(bands: &[Profiles]) -> Vec<f64> {
    let mut sums = vec![0.0; bands[0].sums.len()];
    let frames = sums.len() / bands[0].outputs;
    wide!({
        for band in bands {
            sums.iter_mut().zip(&band.sums).for_each(|(sum, value)| *sum += value);
        }
        for profile in sums.chunks_mut(frames) {
            let scale =
                (profile.iter().map(|value| value * value).sum::<f64>() + TINY).sqrt().recip();
            profile.iter_mut().for_each(|value| *value *= scale);
        }
    });
    sums
}

/// Aligns bands without a guide, the upper half with the lower in a binary tree.
fn merge(bands: &mut [Profiles]) {
    if let [band] = bands {
        let middle: Vec<f64> = band.values.iter().map(|value| value.0[LANES / 2]).collect();
        band.follow(&middle);
        return band.follow(&band.sums.clone());
    }
    let (lower, upper) = bands.split_at_mut(bands.len() / 2);
    merge(lower);
    merge(upper);
    let (count, low, high) = (lower[0].outputs, centroid(lower), centroid(upper));
    let frames = low.len() / count;
    let order = best_order(count, |k| {
        let target = &low[k / count * frames..][..frames];
        target.iter().zip(&high[k % count * frames..]).map(|(a, b)| a * b).sum()
    });
    upper.iter_mut().for_each(|band| band.permute([order; LANES]));
}

/// Aligns all bins. The first `voters` bands make the overall centroid, which starts as `guide`.
pub(super) fn align(bands: &mut [Profiles], voters: usize, passes: usize, guide: Option<Vec<f64>>) {
    let mut overall = guide.unwrap_or_else(|| {
        merge(&mut bands[..voters]);
        centroid(&bands[..voters])
    });
    for _ in 0..passes {
        bands.iter_mut().for_each(|band| band.follow(&overall));
        overall = centroid(&bands[..voters]);
    }
    for _ in 0..passes {
        for n in 0..bands.len() {
            let mut nearby =
                centroid(&bands[n.saturating_sub(NEARBY)..bands.len().min(n + NEARBY + 1)]);
            nearby.iter_mut().zip(&overall).for_each(|(near, all)| *near += OVERALL_WEIGHT * all);
            bands[n].follow(&nearby);
        }
    }
}
