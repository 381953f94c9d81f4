//! The request that a solver sends to its data, and the answer, which adds up over chunks.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Field, Grouping, Matrix, Penalty, Variance};

/// How the stored numbers become the data of a fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// Multiplies every value.
    pub scale: f64,
    /// Multiplies every weight.
    pub weight_scale: f64,
    /// Larger weights count as this one.
    pub heaviest: f64,
    /// Whether an earlier pass found no missing entry, which spares later ones the check.
    pub complete: bool,
    /// Entries to treat as missing.
    pub hold_out: Option<HoldOut>,
    /// For each mode, further weights of its slabs, or nothing. Empty if no mode has any.
    pub slab_weights: Vec<Vec<f64>>,
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            scale: 1.0,
            weight_scale: 1.0,
            heaviest: f64::MAX,
            complete: false,
            hold_out: None,
            slab_weights: Vec::new(),
        }
    }
}

/// A pseudo-random share of the entries, chosen by a hash of their index in the whole tensor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HoldOut {
    /// Chooses the entries.
    pub seed: u64,
    /// The share that is held out.
    pub share: f64,
    /// Read the held-out entries alone, rather than all the others.
    pub inverted: bool,
}

impl HoldOut {
    /// Whether the entry at this C-order position is left out of a pass.
    #[inline(always)]
    pub fn hides(&self, position: u64) -> bool {
        let draw = crate::mix(position ^ crate::mix(self.seed));
        (draw < (self.share * u64::MAX as f64) as u64) != self.inverted
    }
}

/// The tensor that a pass forms, a tile at a time. With `r` the residual and `p` an entry's given
/// weight, `s = p|r|²` and the entry's working weight is `w = p ρ′(s)`. Missing entries are zero.
/// Under a [`Variance`], `s` is the deviance, and `w` and the emitted squares are over `v(m)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Emit {
    /// `w r`: minus the gradient of the cost with respect to the model.
    Influence,
    /// `w` times the data: the right-hand side of reweighted least squares.
    WeightedData,
    /// `s`, cut at `cap`. Entries with `s > list_above` are listed, the `most` largest of them;
    /// `list_above` must be at least `cap`, and the pass must not also reduce its weights.
    #[allow(missing_docs)]
    Squares { cap: f64, list_above: f64, most: usize },
    /// `ln(1 + s/knee)`, whose mean follows the scale of any law.
    #[allow(missing_docs)]
    Logarithms { knee: f64 },
}

/// A way to reduce a tensor `Y` to something small.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub enum Reduction<'a, T: Field> {
    /// For each range of modes in `keep`, the matrix `Σ Y[i…] Π conj(factors[m][iₘ, f])`, where
    /// the sum and the product run over the other modes. Its rows are the kept indices in C order.
    /// Keeping one mode gives its MTTKRP; keeping several gives a node of the dimension tree.
    #[allow(missing_docs)]
    Contract { factors: Cow<'a, [Matrix<T>]>, keep: Vec<Range<usize>> },
    /// The Tucker core `Y ×ₘ bases[m]ᴴ`, as one row in C order.
    #[allow(missing_docs)]
    Project { bases: Cow<'a, [Matrix<T>]> },
}

impl<'a, T: Field> Reduction<'a, T> {
    /// The MTTKRP of every mode.
    pub fn each_mode(factors: &'a [Matrix<T>]) -> Self {
        let keep = (0..factors.len()).map(|mode| mode..mode + 1).collect();
        Self::Contract { factors: factors.into(), keep }
    }

    /// The contraction that keeps one range of modes.
    pub fn keeping(factors: &'a [Matrix<T>], modes: Range<usize>) -> Self {
        Self::Contract { factors: factors.into(), keep: vec![modes] }
    }
}

/// One read of the data.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Pass<'a, T: Field> {
    /// How to read the stored numbers.
    pub reading: Cow<'a, Reading>,
    /// The factors of the model to subtract; none for the data itself.
    pub model: Cow<'a, [Matrix<T>]>,
    /// The penalty on squared residuals.
    pub penalty: Penalty,
    /// What is squared, for complex data.
    pub grouping: Grouping,
    /// How the noise grows with the model.
    pub variance: Option<Variance>,
    /// The factors of the model whose values set that variance; none for `model` itself. Holding
    /// them while `model` moves gives a solver one cost to lower.
    pub anchor: Cow<'a, [Matrix<T>]>,
    /// The tensor that `values` reduces.
    pub emit: Emit,
    /// How to reduce that tensor.
    pub values: Option<Reduction<'a, T>>,
    /// How to reduce the tensor of working weights.
    pub weights: Option<Reduction<'a, T>>,
}

impl<'a, T: Field> Pass<'a, T> {
    /// A pass that only sums the squared residuals of `model`.
    pub fn new(reading: &'a Reading, model: &'a [Matrix<T>]) -> Self {
        Self {
            reading: Cow::Borrowed(reading),
            model: model.into(),
            penalty: Penalty::Squared,
            grouping: Grouping::Parts,
            variance: None,
            anchor: Cow::Borrowed(&[]),
            emit: Emit::Influence,
            values: None,
            weights: None,
        }
    }
}

/// An entry far from the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Outlier<T: Field> {
    /// Its position in the whole tensor, in C order.
    pub position: u64,
    /// Data minus model.
    pub residual: T,
    /// The modulus of the residual, times the root of the entry's weight.
    pub size: f64,
}

/// The answer to a [`Pass`]. A plain least-squares pass that reduces complete data without a model
/// leaves `cost`, `energy` and `peak` at zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Sums<T: Field> {
    /// `½ Σ ρ(s)`.
    pub cost: f64,
    /// `Σ |r|²` over the observed entries, without weights.
    pub energy: f64,
    /// The number of observed entries.
    pub count: u64,
    /// The largest `s`.
    pub peak: f64,
    /// The reduction of the emitted tensor.
    pub values: Vec<Matrix<T>>,
    /// The reduction of the working weights.
    pub weights: Vec<Matrix<T>>,
    /// The listed entries, largest first.
    pub outliers: Vec<Outlier<T>>,
}

impl<T: Field> Sums<T> {
    /// Adds the answer of another chunk to the same `pass`.
    pub fn absorb(&mut self, other: Self, pass: &Pass<'_, T>) {
        self.cost += other.cost;
        self.energy += other.energy;
        self.count += other.count;
        self.peak = self.peak.max(other.peak);
        for (ours, theirs) in [(&mut self.values, other.values), (&mut self.weights, other.weights)]
        {
            if ours.is_empty() {
                *ours = theirs;
            } else {
                ours.iter_mut()
                    .zip(&theirs)
                    .for_each(|(ours, theirs)| ours.add_scaled(1.0, theirs));
            }
        }
        if let Emit::Squares { most, .. } = pass.emit {
            self.outliers.extend(other.outliers);
            keep_largest(&mut self.outliers, most);
        }
    }
}

pub(crate) fn keep_largest<T: Field>(outliers: &mut Vec<Outlier<T>>, most: usize) {
    // Sizes are positive, so their bits are in order.
    let key = |outlier: &Outlier<T>| (!outlier.size.to_bits(), outlier.position);
    if outliers.len() > most {
        outliers.select_nth_unstable_by_key(most, key);
        outliers.truncate(most);
    }
    outliers.sort_unstable_by_key(key);
}

/// Why a pass failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
pub enum PassError {
    /// A weight is negative, infinite or NaN.
    #[error(
        "weight {index:?} is {value}; weights must be finite and not negative (0 means missing)"
    )]
    #[allow(missing_docs)]
    BadWeight { index: Vec<usize>, value: String },
    /// The source could not reach its data.
    #[error("the data source failed: {0}")]
    Source(String),
}
