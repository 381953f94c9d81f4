//! Penalties ρ(s) on a squared residual s. Each is scaled so that ρ(s) ≈ s near zero, which makes
//! ρ′(s) the weight of an entry in reweighted least squares. The cost of a model is ½ Σ ρ(s).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What is squared when the data is complex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grouping {
    /// The real and the imaginary part, each alone.
    #[default]
    Parts,
    /// The modulus.
    Entry,
}

/// A function of the squared residual `s`. Each width `c` is in the units of the residual.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Penalty {
    /// `s`.
    #[default]
    Squared,
    /// `s` up to `c²`, then `2c√s − c²`. Its influence is the residual clipped at `c`.
    Huber(f64),
    /// `2c(√(s + c²) − c)`, which tends to a multiple of the absolute error as `c` shrinks.
    SmoothAbsolute(f64),
    /// `c² ln(1 + s/c²)`: the likelihood of Cauchy and Student-t noise.
    Logarithmic(f64),
    /// `s / √(1 + s²/c⁴)`: least squares over the bulk, and no pull from far outliers.
    Bounded(f64),
    /// The likelihood of a law without a closed form, with its width.
    Table(Arc<PenaltyTable>, f64),
}

impl Penalty {
    /// ρ(s), ρ′(s) and ρ″(s).
    pub fn evaluate(&self, s: f64) -> [f64; 3] {
        match *self {
            Self::Huber(c) if s > HUBER_REACH * c * c => {
                [self.evaluate(HUBER_REACH * c * c)[0], 0.0, 0.0]
            }
            Self::SmoothAbsolute(c) if s > ABSOLUTE_REACH * c * c => {
                [self.evaluate(ABSOLUTE_REACH * c * c)[0], 0.0, 0.0]
            }
            Self::Squared => [s, 1.0, 0.0],
            Self::Huber(c) if s <= c * c => [s, 1.0, 0.0],
            Self::Huber(c) => {
                let size = s.sqrt();
                [c * (2.0 * size - c), c / size, -0.5 * c / size / s]
            }
            Self::SmoothAbsolute(c) => {
                let root = (s + c * c).sqrt();
                [2.0 * c * s / (root + c), c / root, -0.5 * c / root / (root * root)]
            }
            Self::Logarithmic(c) => {
                let weight = 1.0 / (1.0 + s / (c * c));
                [c * c * (s / (c * c)).ln_1p(), weight, -weight * weight / (c * c)]
            }
            Self::Bounded(c) => {
                let t = (s / (c * c)).min(BOUNDED_REACH);
                let q = 1.0 / (1.0 + t * t).sqrt();
                [c * c * t * q, q.powi(3), -3.0 * t * q.powi(5) / (c * c)]
            }
            Self::Table(ref table, c) => {
                let [value, slope, bend] = table.evaluate(s / (c * c));
                [c * c * value, slope, bend / (c * c)]
            }
        }
    }

    /// The residual size at which the penalty leaves least squares.
    pub fn width(&self) -> Option<f64> {
        match *self {
            Self::Squared => None,
            Self::Huber(c)
            | Self::SmoothAbsolute(c)
            | Self::Logarithmic(c)
            | Self::Bounded(c)
            | Self::Table(_, c) => Some(c),
        }
    }
}

/// Past these values of `s/c²` the two penalties that grow like `√s` turn flat. One such entry
/// would otherwise round away every other term of the cost.
pub(crate) const HUBER_REACH: f64 = 1e20;
pub(crate) const ABSOLUTE_REACH: f64 = 1e26;
/// Past this `s/c²` the bounded penalty is flat to rounding; stopping here avoids subnormals.
pub(crate) const BOUNDED_REACH: f64 = 1e40;

/// A penalty of unit width, as a cubic spline in `u = ln(1 + s)` that continues as a straight line.
/// A law with power tails is nearly linear in `u`, so few knots are needed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PenaltyTable {
    step: f64,
    /// ρ and dρ/du at `u = 0, step, 2 step, …`.
    knots: Vec<[f64; 2]>,
}

impl PenaltyTable {
    /// Tabulates `penalty(s) = [ρ(s), ρ′(s)]` at `count` knots, `step` apart in `u`.
    pub fn new(step: f64, count: usize, penalty: impl Fn(f64) -> [f64; 2]) -> Self {
        let knot = |k: usize| {
            let s = (k as f64 * step).exp_m1();
            let [value, slope] = penalty(s);
            [value, slope * (1.0 + s)]
        };
        Self { step, knots: (0..count.max(2)).map(knot).collect() }
    }

    pub(crate) fn evaluate(&self, s: f64) -> [f64; 3] {
        let position = s.ln_1p() / self.step;
        let k = (position as usize).min(self.knots.len() - 1);
        let ([start, start_slope], t) = (self.knots[k], position - k as f64);
        let linear = start_slope * self.step;
        let (square, cube) = self.knots.get(k + 1).map_or((0.0, 0.0), |&[end, end_slope]| {
            let (rise, last) = (end - start, end_slope * self.step);
            (3.0 * rise - 2.0 * linear - last, linear + last - 2.0 * rise)
        });
        let slope = (linear + t * (2.0 * square + 3.0 * t * cube)) / self.step;
        let bend = (2.0 * square + 6.0 * t * cube) / (self.step * self.step);
        let du = 1.0 / (1.0 + s);
        [start + t * (linear + t * (square + t * cube)), slope * du, (bend - slope) * du * du]
    }
}
