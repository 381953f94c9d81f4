//! The sampled entries sorted into groups of slabs, and tests of whether their residuals look the
//! same in every group.

use std::ops::Range;

use super::median;

/// Slabs are merged until each group has this many sampled entries.
const GROUP_ENTRIES: usize = 16;

/// The groups of all modes, numbered one mode after another.
pub(crate) struct SlabGroups {
    /// For each entry, its group in each mode.
    members: Vec<u32>,
    counts: Vec<u64>,
    of_mode: Vec<Range<usize>>,
}

impl SlabGroups {
    /// `indices` holds the index of each entry, one after another.
    pub fn new(shape: &[usize], indices: &[usize]) -> Self {
        let (mut members, mut of_mode) = (vec![0; indices.len()], Vec::new());
        let mut first = 0;
        for (mode, &size) in shape.iter().enumerate() {
            let groups = size.min(indices.len() / shape.len() / GROUP_ENTRIES).max(1);
            // A fixed-point ratio, rounded down, so that the last slab stays in the last group.
            let ratio = ((groups as u128) << 64) / size as u128;
            for (member, index) in
                members.chunks_exact_mut(shape.len()).zip(indices.chunks_exact(shape.len()))
            {
                member[mode] = (first + ((index[mode] as u128 * ratio) >> 64) as usize) as u32;
            }
            of_mode.push(first..first + groups);
            first += groups;
        }
        let mut counts = vec![0; first];
        members.iter().for_each(|&group| counts[group as usize] += 1);
        Self { members, counts, of_mode }
    }

    /// For each mode, the count and the sum of `scores` in each group that has entries.
    fn totals(&self, scores: impl Iterator<Item = u64>) -> Vec<Vec<[f64; 2]>> {
        let mut sums = vec![0; self.counts.len()];
        for (groups, score) in self.members.chunks_exact(self.of_mode.len()).zip(scores) {
            if score > 0 {
                groups.iter().for_each(|&group| sums[group as usize] += score);
            }
        }
        let totals = |groups: &Range<usize>| {
            let filled = groups.clone().filter(|&group| self.counts[group] > 0);
            filled.map(|group| [self.counts[group] as f64, sums[group] as f64]).collect()
        };
        self.of_mode.iter().map(totals).collect()
    }

    /// Whether the logarithm of `squares`, cut below at `lowest`, differs between most slabs of some
    /// mode far more than chance allows. Medians over the slabs keep a few bad ones from deciding it.
    pub fn differ(&self, squares: &[f64], lowest: f64) -> bool {
        /// The median of a χ² variable with one degree of freedom.
        const CHANCE: f64 = 0.455;
        /// The bits of a float are a piecewise linear logarithm; this many after the point are kept.
        const DIGITS: u32 = 10;
        /// Slabs must typically differ by 0.1 in ln|r|, however large the sample.
        const LEAST_DIFFERENCE: f64 = 0.1 * 2.0 * (1 << DIGITS) as f64 / std::f64::consts::LN_2;
        let logs =
            squares.iter().map(|s| s.to_bits().saturating_sub(lowest.to_bits()) >> (52 - DIGITS));
        let total_square = logs.clone().map(|log| log * log).sum::<u64>() as f64;
        self.totals(logs).iter().filter(|groups| groups.len() > 1).any(|groups| {
            let between: f64 = groups.iter().map(|[count, sum]| sum * sum / count).sum();
            let variance = (total_square - between) / (squares.len() - groups.len()) as f64;
            let centre = median(groups.iter().map(|[count, sum]| sum / count).collect());
            let differences = groups.iter().map(|[count, sum]| (sum / count - centre).abs());
            let scores =
                differences.clone().zip(groups).map(|(d, [count, _])| d * d * count / variance);
            median(differences.collect()) > LEAST_DIFFERENCE
                && median(scores.collect()) > CHANCE * (3.0 + 40.0 / groups.len() as f64)
        })
    }

    /// Whether the `squares` above `limit` crowd into some group.
    pub fn crowd(&self, squares: &[f64], limit: f64) -> bool {
        let far = squares.iter().map(|&s| u64::from(s > limit));
        let share = far.clone().sum::<u64>() as f64 / squares.len() as f64;
        let crowded =
            |&[count, found]: &[f64; 2]| found > count * share + 4.5 * (count * share).sqrt() + 2.5;
        share > 0.0 && self.totals(far).iter().flatten().any(crowded)
    }
}
