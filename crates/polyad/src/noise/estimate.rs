//! A law's parameters from a sample: by maximum likelihood, or for a stable law by regression on
//! the empirical characteristic function.

use std::f64::consts::{FRAC_2_PI, PI};

use super::law::LEAST_ALPHA;
use super::{Family, Law, Magnitudes, likelihood, median};
use crate::{Result, c64, require};

/// The fewest values from which a law is estimated.
const LEAST_SAMPLE: usize = 8;

impl Law {
    /// The law of `family`'s kind that fits `sample` best. The shape in `family` is ignored.
    ///
    /// ```
    /// use polyad::noise::{Family, Law};
    ///
    /// let sample = Law::new(Family::Cauchy, 3.0, 1.0)?.sample(&mut polyad::random::generator(0, 0), 9000);
    /// assert!((Law::fit(Family::Cauchy, &sample)?.scale() - 3.0).abs() < 0.15);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn fit(family: Family, sample: &[f64]) -> Result<Self> {
        require!(
            sample.len() >= LEAST_SAMPLE,
            "the sample has {} values; at least {LEAST_SAMPLE} are needed",
            sample.len()
        );
        require!(
            sample.iter().all(|value| value.is_finite()),
            "the sample has a value that is NaN or infinite"
        );
        let centre = median(sample.to_vec());
        let distances = sample.iter().map(|value| (value - centre).abs());
        let heavy = !matches!(family, Family::Gaussian | Family::Laplace);
        let width = if heavy { median(distances.collect()) } else { distances.fold(0.0, f64::max) };
        require!(width > 0.0, "most of the sample's values are equal, so it has no scale");
        let z: Vec<f64> =
            sample.iter().map(|value| ((value - centre) / width).clamp(-1e100, 1e100)).collect();
        let mean =
            |term: &dyn Fn(f64) -> f64| z.iter().map(|&z| term(z)).sum::<f64>() / z.len() as f64;
        let (family, scale, loc) = match family {
            Family::Gaussian => {
                let loc = mean(&|z| z);
                (family, mean(&|z| (z - loc).powi(2)).sqrt(), loc)
            }
            Family::Laplace => (family, mean(&f64::abs), 0.0),
            Family::Cauchy => student(&z, Some(1.0)),
            Family::Student { .. } => student(&z, None),
            Family::Stable { .. } => stable(&z),
        };
        let (scale, loc) = (width * scale, centre + width * loc);
        // The stable fit is in the continuous S0 form.
        let shift = match family {
            Family::Stable { alpha, beta } => {
                beta * scale
                    * if alpha == 1.0 { FRAC_2_PI * scale.ln() } else { (0.5 * PI * alpha).tan() }
            }
            _ => 0.0,
        };
        Self::new(family, scale, loc - shift)
    }
}

fn student(z: &[f64], given: Option<f64>) -> (Family, f64, f64) {
    let (mut df, mut scale, mut loc) = (1.0, 1.0, 0.0);
    for step in 0..60 {
        if step % 20 == 0 {
            let fitted = likelihood::student(
                &Magnitudes::new(z.iter().map(|z| (z - loc) * (z - loc))),
                1.0,
                1.0,
                given,
                None,
            );
            (df, scale) = (fitted.shape, fitted.scale);
        }
        let mut sums = [0.0; 3];
        for residual in z.iter().map(|z| z - loc) {
            let weight = 1.0 / (df * scale * scale + residual * residual);
            sums = [
                sums[0] + weight,
                sums[1] + weight * residual,
                sums[2] + weight * residual * residual,
            ];
        }
        (loc, scale) = (loc + sums[1] / sums[0], (sums[2] / sums[0]).sqrt());
    }
    (if given.is_some() { Family::Cauchy } else { Family::Student { df } }, scale, loc)
}

/// The weighted least-squares `[a, b]` of `y ≈ a p + b q`, from rows `[weight, p, q, y]`.
fn regress(rows: impl Iterator<Item = [f64; 4]> + Clone) -> [f64; 2] {
    let sum = |i: usize, j: usize| rows.clone().map(|row| row[0] * row[i] * row[j]).sum::<f64>();
    let (pp, pq, qq) = (sum(1, 1), sum(1, 2), sum(2, 2) * (1.0 + 1e-12) + 1e-300);
    [qq * sum(1, 3) - pq * sum(2, 3), pp * sum(2, 3) - pq * sum(1, 3)]
        .map(|value| value / (pp * qq - pq * pq))
}

/// `ln(−ln|φ(t)|) = α ln t + α ln scale` gives α and the scale; the phase of φ gives the rest.
fn stable(z: &[f64]) -> (Family, f64, f64) {
    let (mut alpha, mut beta, mut scale, mut loc) = (1.3_f64, 0.0_f64, 1.0_f64, 0.0);
    for _ in 0..4 {
        // Frequencies at which |φ| should fall from 0.95 to 0.2.
        let observe = |k: i32| {
            let t = (0.05 + 0.1 * f64::from(k)).powf(1.0 / alpha);
            (t, z.iter().map(|z| c64::cis(t * (z - loc) / scale)).sum::<c64>() / z.len() as f64)
        };
        let observed: Vec<(f64, c64)> = (0..16).map(observe).collect();
        let [slope, offset] = regress(observed.iter().map(|&(t, value)| {
            let size = value.norm().clamp(1e-9, 1.0 - 1e-9);
            [(size * size.ln()).powi(2) / (1.0 - size * size), t.ln(), 1.0, (-size.ln()).ln()]
        }));
        alpha = slope.clamp(LEAST_ALPHA, 2.0);
        let stretch = (offset / alpha).clamp(-5.0, 5.0).exp();
        let skew = |u: f64| {
            if alpha == 1.0 {
                -FRAC_2_PI * u * u.ln()
            } else {
                (0.5 * PI * alpha).tan() * (u.powf(alpha) - u)
            }
        };
        let rows = observed.iter().map(|&(t, value)| {
            [value.norm_sqr() / (1.001 - value.norm_sqr()), t, skew(stretch * t), value.arg()]
        });
        beta = if alpha < 2.0 { regress(rows.clone())[1].clamp(-1.0, 1.0) } else { 0.0 };
        let shift =
            regress(rows.map(|[weight, t, skew, phase]| [weight, t, 0.0, phase - beta * skew]))[0];
        (loc, scale) = (loc + scale * shift, scale * stretch);
    }
    (Family::Stable { alpha, beta }, scale, loc)
}
