//! Remembers where each track was heard from, so that a stream keeps a talker on it. While one
//! talker moves, the others hold their tracks, and it returns to the one that is left.

use std::collections::VecDeque;

use super::align::{Order, best_order};
use crate::joint::lanes::{Complex, LANES, Real, wide};
use crate::joint::matrices::{Matrices, TINY};

/// One band in this many is enough to recognise a place.
const STRIDE: usize = 8;

/// A vote is a share to this power, so that one sure match outweighs many vague ones.
const SHARPNESS: i32 = 8;
/// Places kept: about half a minute of them.
const REMEMBERED: usize = 48;

/// Past mixing matrices, oldest first.
#[derive(Default)]
pub(super) struct Places(VecDeque<Vec<Matrices>>);

impl Places {
    /// For each track, the output of `filters` that passes its past places and no others.
    pub fn order(&self, filters: &[Matrices]) -> Order {
        let tracks = filters[0].rows;
        let mut votes = vec![0.0; tracks * tracks];
        for mixing in &self.0 {
            for (vote, share) in votes.iter_mut().zip(passed(filters, mixing)) {
                *vote += share.powi(SHARPNESS);
            }
        }
        best_order(tracks, |k| votes[k])
    }

    pub fn remember(&mut self, mixing: Vec<Matrices>) {
        self.0.push_back(mixing.into_iter().step_by(STRIDE).collect());
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
    }
}

/// For each column of `mixing` and each output, the share of the first that reaches the second.
fn passed(filters: &[Matrices], mixing: &[Matrices]) -> Vec<f64> {
    let tracks = filters[0].rows;
    let (mut shares, mut powers) = (vec![Real::ZERO; tracks * tracks], vec![Real::ZERO; tracks]);
    wide!(for (filter, mixing) in filters.iter().step_by(STRIDE).zip(mixing) {
        for (track, shares) in shares.chunks_mut(tracks).enumerate() {
            let mut sum = Real::splat(TINY);
            for (output, power) in powers.iter_mut().enumerate() {
                let mut gain = Complex::ZERO;
                for (channel, &weight) in filter.row(output).iter().enumerate() {
                    gain += weight * mixing[(channel, track)];
                }
                *power = gain.abs2();
                sum += *power;
            }
            for (share, &power) in shares.iter_mut().zip(&powers) {
                *share += power / sum;
            }
        }
    });
    shares.iter().map(|share| share.sum() / (LANES * mixing.len()) as f64).collect()
}
