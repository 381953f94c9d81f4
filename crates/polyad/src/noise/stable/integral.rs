//! Zolotarev's integrals for the stable law, in Nolan's form: functions of a monotone `g(θ)` over
//! an interval of angles. Their mass can lie within 1e-300 of an end, so the variable is `s`, with
//! distances `a = L/(1 + e⁻ˢ)` and `b = L/(1 + eˢ)` from the two ends.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

/// The range of `s`, and points where the change of variable itself bends.
const REACH: f64 = 690.0;
const BENDS: [f64; 7] = [-40.0, -12.0, -3.0, 0.0, 3.0, 12.0, 40.0];
/// The relative error at which a piece is accepted, and the most halvings of one.
const TOLERANCE: f64 = 1e-10;
const MOST_HALVINGS: u32 = 9;
/// The eight-point Gauss-Legendre rule: its positive nodes and their weights.
const GAUSS: [(f64, f64); 4] = [
    (0.183_434_642_495_649_8, 0.362_683_783_378_362),
    (0.525_532_409_916_329, 0.313_706_645_877_887_3),
    (0.796_666_477_413_626_7, 0.222_381_034_453_374_5),
    (0.960_289_856_497_536_3, 0.101_228_536_290_376_3),
];

/// A function of `g`.
#[derive(Clone, Copy)]
pub(super) enum Integrand {
    /// `g e⁻ᵍ`, for the density.
    Peak,
    /// `e⁻ᵍ` and `1 − e⁻ᵍ`, for the two tails.
    Decay,
    Rise,
}

/// `g` at one point `x`, which must be positive unless α = 1; then β must be.
pub(super) struct Zolotarev {
    alpha: f64,
    beta: f64,
    /// The part of `ln g` that does not depend on the angle.
    constant: f64,
    /// `L`, `π − L` and `π − αL`. The last two vanish exactly for a one-sided tail.
    length: f64,
    pub gap: f64,
    alpha_gap: f64,
}

/// The sine of an angle, from it or its supplement: the smaller is the more exact.
fn sine(angle: f64, supplement: f64) -> f64 {
    angle.min(supplement).sin()
}

impl Zolotarev {
    pub fn new(alpha: f64, beta: f64, x: f64) -> Self {
        if alpha == 1.0 {
            return Self {
                alpha,
                beta,
                constant: FRAC_2_PI.ln() - FRAC_PI_2 * x / beta,
                length: PI,
                gap: 0.0,
                alpha_gap: 0.0,
            };
        }
        let tangent = if alpha == 2.0 { 0.0 } else { (FRAC_PI_2 * alpha).tan() };
        let constant = (alpha * x.ln() - (beta * tangent).hypot(1.0).ln()) / (alpha - 1.0);
        // Sums of two arc tangents, in the form that is exact at β = ±1.
        let [sum, difference] = [beta, -beta]
            .map(|beta| (tangent.abs() * (1.0 + beta)).atan2(1.0 - beta * tangent * tangent));
        let (length, gap, alpha_gap) = if alpha < 1.0 {
            (sum / alpha, difference / alpha, PI - sum)
        } else {
            ((PI - sum) / alpha, PI - (PI - sum) / alpha, sum)
        };
        Self { alpha, beta, constant, length, gap, alpha_gap }
    }

    /// `ln g`, and `dθ/ds`.
    fn at(&self, s: f64) -> (f64, f64) {
        let (alpha, odds) = (self.alpha, s.exp());
        let b = self.length / (1.0 + odds);
        let a = b * odds;
        let cosine = sine(b, self.gap + a);
        let varying = if alpha == 1.0 {
            let lever = FRAC_PI_2 * (1.0 - self.beta) + self.beta * a;
            (lever / cosine).ln() + lever * b.cos() / cosine / self.beta
        } else {
            let rest = if a < b {
                self.gap + (1.0 - alpha) * a
            } else {
                self.alpha_gap + (alpha - 1.0) * b
            };
            alpha / (alpha - 1.0) * (cosine / sine(alpha * a, self.alpha_gap + alpha * b)).ln()
                + (sine(alpha * a + b, rest) / cosine).ln()
        };
        (self.constant + varying, a * b / self.length)
    }

    /// Where `ln g` comes within `slack` of `level`, or the end that is nearest to it.
    fn crossing(&self, level: f64, slack: f64) -> f64 {
        let (mut low, mut high) = (-REACH, REACH);
        for _ in 0..62 {
            let middle = 0.5 * (low + high);
            let excess = self.at(middle).0 - level;
            if excess.abs() < slack {
                break;
            }
            *(if (excess > 0.0) == (self.alpha <= 1.0) { &mut high } else { &mut low }) = middle;
        }
        0.5 * (low + high)
    }

    pub fn integrate(&self, integrand: Integrand) -> f64 {
        if self.length <= 0.0 {
            return 0.0;
        }
        let value = |s: f64| {
            let (log, slope) = self.at(s);
            let g = log.min(20.0).exp();
            slope
                * match integrand {
                    Integrand::Peak => g * (-g).exp(),
                    Integrand::Decay => (-g).exp(),
                    Integrand::Rise => -(-g).exp_m1(),
                }
        };
        // In a light tail g never falls to 1, and the mass lies where it is near its least.
        let least = self.at(if self.alpha <= 1.0 { -REACH } else { REACH }).0.min(7.0).exp();
        let levels = [-36.0, -14.0, -4.0]
            .map(|level| (level, 1.0))
            .into_iter()
            .filter(|&(level, _)| level > least.ln());
        let levels = levels.chain(
            [1.0, 8.0, 45.0].map(|excess| ((least + excess).ln(), 0.1 * excess / (least + excess))),
        );
        let mut cuts: Vec<f64> =
            levels.map(|(level, slack)| self.crossing(level, slack)).chain(BENDS).collect();
        cuts.sort_unstable_by(f64::total_cmp);
        // Beyond the outer cuts the integrand falls like dθ/ds.
        let (first, last) = (cuts[0], cuts[cuts.len() - 1]);
        cuts.splice(0..0, [(first - 30.0).max(-REACH)]);
        cuts.push((last + 30.0).min(REACH));

        let rough: Vec<f64> =
            cuts.windows(2).map(|piece| gauss(&value, piece[0], piece[1])).collect();
        let allowed = TOLERANCE * rough.iter().sum::<f64>();
        cuts.windows(2)
            .zip(rough)
            .map(|(piece, rough)| refine(&value, piece[0], piece[1], rough, allowed, MOST_HALVINGS))
            .sum()
    }
}

fn gauss(value: &impl Fn(f64) -> f64, low: f64, high: f64) -> f64 {
    let (middle, half) = (0.5 * (low + high), 0.5 * (high - low));
    half * GAUSS
        .iter()
        .map(|(node, weight)| weight * (value(middle - half * node) + value(middle + half * node)))
        .sum::<f64>()
}

fn refine(
    value: &impl Fn(f64) -> f64,
    low: f64,
    high: f64,
    rough: f64,
    allowed: f64,
    halvings: u32,
) -> f64 {
    let middle = 0.5 * (low + high);
    let (left, right) = (gauss(value, low, middle), gauss(value, middle, high));
    if halvings > 0 && (left + right - rough).abs() > allowed.max(TOLERANCE * rough) {
        refine(value, low, middle, left, allowed, halvings - 1)
            + refine(value, middle, high, right, allowed, halvings - 1)
    } else {
        left + right
    }
}
