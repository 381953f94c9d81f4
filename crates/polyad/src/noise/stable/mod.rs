//! The standard alpha-stable law, in the S1 form.

mod integral;
mod interpolate;
mod mixture;

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use integral::{Integrand, Zolotarev};
use interpolate::evaluate_many;
pub(crate) use mixture::{Mixture, penalty_table};
use rand::RngExt;

use crate::random::Generator;

/// Nearer to 1 than this, the formula for α ≠ 1 loses more digits than taking α = 1 does.
const NEAR_ONE: f64 = 1e-7;
/// At α = 1 the integrand is a spike of relative width β/x. Past this the limit is as exact.
const SHARPEST: f64 = 1e8;

/// The law of scale 1 and location 0.
#[derive(Clone, Copy)]
pub(crate) struct Standard {
    alpha: f64,
    beta: f64,
}

impl Standard {
    pub fn new(alpha: f64, beta: f64) -> Self {
        Self { alpha, beta: if alpha == 2.0 { 0.0 } else { beta } }
    }

    /// Where the bulk of the law lies. It runs off to infinity as α nears 1.
    fn centre(self) -> f64 {
        if self.alpha == 1.0 { 0.0 } else { self.beta * (FRAC_PI_2 * self.alpha).tan() }
    }

    /// The density, or else the probability below `x`.
    fn exact(self, x: f64, density: bool) -> f64 {
        let Self { alpha, beta } = self;
        if !x.is_finite() {
            return if x.is_nan() { x } else { f64::from(!density && x > 0.0) };
        }
        let is_one = (alpha - 1.0).abs() < NEAR_ONE;
        let x = if is_one { x - self.centre() } else { x };
        if is_one && beta.abs() * SHARPEST <= x.abs().max(1.0) {
            let lean = beta * x / (1.0 + x.abs());
            return match (density, x < 0.0) {
                (true, _) => (1.0 + lean) / (PI * (1.0 + x * x)),
                (false, true) => (1.0 + lean) * 1_f64.atan2(-x) / PI,
                (false, false) => 1.0 - (1.0 + lean) * 1_f64.atan2(x) / PI,
            };
        }
        // The integral covers one side; the other is its mirror image.
        let mirrored = if is_one { beta < 0.0 } else { x < 0.0 };
        let (x, beta) = if mirrored { (-x, -beta) } else { (x, beta) };
        let form = Zolotarev::new(
            if is_one { 1.0 } else { alpha },
            beta,
            if is_one { x } else { x.max(1e-200) },
        );
        if density {
            return form.integrate(Integrand::Peak)
                / if is_one { 2.0 * beta } else { PI * (1.0 - 1.0 / alpha).abs() * x.max(1e-200) };
        }
        let integrand =
            if (is_one || alpha < 1.0) != mirrored { Integrand::Decay } else { Integrand::Rise };
        ((form.integrate(integrand) + if mirrored { 0.0 } else { form.gap }) / PI).min(1.0)
    }

    fn many(self, points: &[f64], density: bool) -> Vec<f64> {
        evaluate_many(points, self.centre(), &|x| self.exact(x, density))
    }

    pub fn pdf(self, points: &[f64]) -> Vec<f64> {
        self.many(points, true)
    }

    pub fn cdf(self, points: &[f64]) -> Vec<f64> {
        self.many(points, false).into_iter().map(|share| share.clamp(0.0, 1.0)).collect()
    }

    /// `∫ f′²/f = 4 ∫ (√f)′²`, on a grid that is fine near the mode and logarithmic far from it.
    pub fn information(self) -> f64 {
        const STEP: f64 = 0.004;
        // For small α the mode is a needle next to zero.
        let (centre, width) = if self.alpha < 0.7 {
            (0.0, 0.1 * self.alpha.powf(2.0 / self.alpha))
        } else {
            (self.centre(), 0.3)
        };
        let reach = ((1e5 / width).asinh() / STEP) as i32;
        let points: Vec<f64> =
            (-reach..=reach).map(|k| centre + width * (STEP * f64::from(k)).sinh()).collect();
        let roots: Vec<f64> = self.pdf(&points).into_iter().map(f64::sqrt).collect();
        roots
            .windows(2)
            .zip(points.windows(2))
            .map(|(f, x)| 4.0 * (f[1] - f[0]).powi(2) / (x[1] - x[0]))
            .sum()
    }

    /// One draw, by the method of Chambers, Mallows and Stuck.
    pub fn draw(self, rng: &mut Generator) -> f64 {
        let Self { alpha, beta } = self;
        let angle = PI * (rng.sample::<f64, _>(rand_distr::Open01) - 0.5);
        let wait = -rng.sample::<f64, _>(rand_distr::Open01).ln();
        if (alpha - 1.0).abs() < NEAR_ONE {
            let lever = FRAC_PI_2 + beta * angle;
            return self.centre()
                + FRAC_2_PI
                    * (lever * angle.tan() - beta * (FRAC_PI_2 * wait * angle.cos() / lever).ln());
        }
        let turn = self.centre().atan();
        let power = (1.0 - alpha) * (((1.0 - alpha) * angle - turn).cos().abs() / wait).ln()
            - (turn.cos() * angle.cos()).ln();
        (alpha * angle + turn).sin() * (power / alpha).min(700.0).exp()
    }
}
