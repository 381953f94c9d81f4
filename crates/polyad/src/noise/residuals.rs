//! The residuals of a model on the sample, and tests of whether they look the same in every slab.

use polyad_kernel::{Field, Grouping, Matrix};

use super::Magnitudes;
use crate::problem::Problem;

/// Data with a larger share of exact zeros is sparse or padded. Those zeros say nothing about the
/// noise, and would shrink its scale to nothing.
const MOST_ZEROS: f64 = 0.05;
/// Slabs are merged until each group has this many sampled entries.
const GROUP_ENTRIES: usize = 16;
/// Squares are cut here, as in a pass.
const LARGEST_SQUARE: f64 = 1e200;

/// Weighted squared residuals of the sampled entries.
pub(crate) struct Residuals<'a> {
    shape: &'a [usize],
    indices: std::borrow::Cow<'a, [usize]>,
    /// Of each real part.
    squares: Vec<f64>,
    pub parts: usize,
    /// The histogram of `squares`.
    pub of_parts: Magnitudes,
    /// Residuals below this size are rounding error.
    pub floor: f64,
    /// The share of the observed numbers that the model's parameters leave free.
    pub free_share: f64,
}

impl<'a> Residuals<'a> {
    /// The residuals of `model`, or the data itself if there are no factors.
    pub fn new<T: Field>(problem: &'a Problem<'_, T>, model: &[Matrix<T>]) -> Self {
        let (sample, shape) = (&problem.sample, problem.shape());
        let zeros = sample.values.iter().filter(|&&value| value == T::ZERO).count();
        let skip_zeros = zeros as f64 > MOST_ZEROS * sample.values.len() as f64;
        let (mut squares, mut kept) =
            (Vec::with_capacity(sample.values.len() * T::PARTS), Vec::new());
        let (mut top, mut evaluator) = (0.0_f64, Evaluator::new(model));
        for (index, value, weight) in sample.iter(shape.len()) {
            if skip_zeros {
                if value == T::ZERO {
                    continue;
                }
                kept.extend(index);
            }
            let fitted = evaluator.at(index);
            top = top.max(fitted.abs2() * weight);
            squares.extend(
                T::parts(&[value - fitted])
                    .iter()
                    .map(|part| (part * part * weight).min(LARGEST_SQUARE)),
            );
        }
        let rank = model.first().map_or(0, Matrix::columns);
        let precision = (30.0 * problem.description.number_type.precision()).max(1e-10);
        Self {
            shape,
            indices: if skip_zeros { kept.into() } else { sample.indices.as_slice().into() },
            of_parts: Magnitudes::new(squares.iter().copied()),
            squares,
            parts: T::PARTS,
            floor: (precision * top.sqrt()).clamp(1e-60, 1e90),
            free_share: if rank == 0 {
                1.0
            } else {
                (1.0 - problem.parameter_share(rank)).max(0.1)
            },
        }
    }

    /// The size below which `share` of the real parts lie.
    pub fn quantile(&self, share: f64) -> f64 {
        self.of_parts.quantile(share).sqrt()
    }

    fn entries(&self) -> impl Iterator<Item = f64> + Clone {
        self.squares.chunks_exact(self.parts).map(|parts| parts.iter().sum())
    }

    /// The histogram of squared moduli.
    pub fn of_entries(&self) -> Magnitudes {
        Magnitudes::new(self.entries())
    }

    /// Means over the real parts of the weight, the influence's slope, its square, and the slope's square.
    pub fn moments(&self, penalty: &polyad_kernel::Penalty, grouping: Grouping) -> [f64; 4] {
        let moduli = (grouping == Grouping::Entry).then(|| self.of_entries());
        let (squares, dimension) =
            moduli.as_ref().map_or((&self.of_parts, 1.0), |moduli| (moduli, 2.0));
        let mut sums = [0.0; 4];
        for bin in &squares.bins {
            let ([_, weight, bend], s) = (penalty.evaluate(bin.mean), bin.mean / dimension);
            let terms = [
                weight,
                weight + 2.0 * s * bend,
                weight * weight * s,
                (weight + 2.0 * s * bend).powi(2),
            ];
            sums.iter_mut()
                .zip(terms)
                .for_each(|(sum, term)| *sum += term * bin.count / squares.count);
        }
        sums
    }

    /// For each mode, the count and the sum of `scores` in each group of slabs that has entries.
    fn by_slab(&self, scores: &[f64]) -> impl Iterator<Item = Vec<[f64; 2]>> {
        (0..self.shape.len()).map(move |mode| {
            let groups = self.shape[mode].min(scores.len() / GROUP_ENTRIES).max(1);
            let (mut sums, ratio) =
                (vec![[0.0; 2]; groups], groups as f64 / self.shape[mode] as f64);
            for (index, score) in self.indices.chunks_exact(self.shape.len()).zip(scores) {
                let sum = &mut sums[((index[mode] as f64 * ratio) as usize).min(groups - 1)];
                *sum = [sum[0] + 1.0, sum[1] + score];
            }
            sums.retain(|sum| sum[0] > 0.0);
            sums
        })
    }

    /// Whether log|r| differs between most slabs of some mode far more than chance allows. That is
    /// the sign of misfit or uneven noise, which a heavy-tailed law would wrongly explain. Medians
    /// over the slabs keep a few bad ones from deciding it.
    pub fn are_uneven(&self) -> bool {
        /// The median of a χ² variable with one degree of freedom.
        const CHANCE: f64 = 0.455;
        /// Slabs must typically differ by this much in ln|r|, however large the sample.
        const LEAST_DIFFERENCE: f64 = 0.1;
        let lowest = (1e-6 * self.of_parts.quantile(0.75)).max(f64::MIN_POSITIVE);
        // The bits of a float are a piecewise linear logarithm.
        let to_log = 0.5 * std::f64::consts::LN_2 / (1_u64 << 52) as f64;
        let logs: Vec<f64> = self
            .entries()
            .map(|s| (s.max(lowest).to_bits() as i64 - lowest.to_bits() as i64) as f64 * to_log)
            .collect();
        let total_square: f64 = logs.iter().map(|log| log * log).sum();
        self.by_slab(&logs).filter(|groups| groups.len() > 1).any(|groups| {
            let between: f64 = groups.iter().map(|[count, sum]| sum * sum / count).sum();
            let variance = (total_square - between) / (logs.len() - groups.len()) as f64;
            let centre = median(groups.iter().map(|[count, sum]| sum / count).collect());
            let differences = groups.iter().map(|[count, sum]| (sum / count - centre).abs());
            let scores =
                differences.clone().zip(&groups).map(|(d, [count, _])| d * d * count / variance);
            median(differences.collect()) > LEAST_DIFFERENCE
                && median(scores.collect()) > CHANCE * (3.0 + 40.0 / groups.len() as f64)
        })
    }

    /// Whether the residuals above `size` crowd into some slab, as an unexplained peak's do.
    pub fn are_clustered(&self, size: f64) -> bool {
        let far: Vec<f64> =
            self.entries().map(|s| f64::from(s > size * size * self.parts as f64)).collect();
        let share = far.iter().sum::<f64>() / far.len() as f64;
        let crowded =
            |&[count, found]: &[f64; 2]| found > count * share + 4.5 * (count * share).sqrt() + 2.5;
        share > 0.0 && self.by_slab(&far).any(|groups| groups.iter().any(crowded))
    }
}

/// The median, or NaN of nothing.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let middle = |at: usize| values.get(at).copied().unwrap_or(f64::NAN);
    0.5 * (middle(values.len().saturating_sub(1) / 2) + middle(values.len() / 2))
}

/// Evaluates a model at single entries. Neighbours in C order share all but the last index.
pub(crate) struct Evaluator<'a, T> {
    factors: &'a [Matrix<T>],
    slow_index: &'a [usize],
    slow_product: Vec<T>,
}

impl<'a, T: Field> Evaluator<'a, T> {
    pub fn new(factors: &'a [Matrix<T>]) -> Self {
        Self {
            factors,
            slow_index: &[],
            slow_product: vec![T::ZERO; factors.first().map_or(0, Matrix::columns)],
        }
    }

    #[inline]
    pub fn at(&mut self, index: &'a [usize]) -> T {
        let Some((last, slow)) = self.factors.split_last() else { return T::ZERO };
        if self.slow_index.is_empty()
            || self.slow_index.iter().zip(index).any(|(old, new)| old != new)
        {
            self.slow_index = &index[..slow.len()];
            self.slow_product
                .iter_mut()
                .zip(slow[0].row(index[0]))
                .for_each(|(product, &a)| *product = a);
            for (factor, &row) in slow.iter().zip(index).skip(1) {
                self.slow_product
                    .iter_mut()
                    .zip(factor.row(row))
                    .for_each(|(product, &a)| *product *= a);
            }
        }
        self.slow_product.iter().zip(last.row(index[slow.len()])).map(|(&p, &a)| p * a).sum()
    }
}
