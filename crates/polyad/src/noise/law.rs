//! Noise laws: densities, distribution and characteristic functions, samples and information.

use std::f64::consts::{FRAC_2_PI, PI, SQRT_2};

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::stable::{Mixture, Standard};
use crate::random::{Generator, normal};
use crate::{Error, Field, Result, c64, require};

/// Below this α the law spans more decades than 64-bit numbers have.
pub(crate) const LEAST_ALPHA: f64 = 0.05;

/// A family of laws, with the parameters of its shape.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "family", rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Family {
    /// The scale is the standard deviation.
    Gaussian,
    /// The scale is the mean absolute value.
    Laplace,
    /// The scale is the median absolute value.
    Cauchy,
    /// Student-t with `df` degrees of freedom.
    Student { df: f64 },
    /// Alpha-stable in the S1 form, as in SciPy. At α = 2 the variance is 2 scale².
    Stable { alpha: f64, beta: f64 },
}

/// A checked noise law. It describes one real part of complex noise.
///
/// ```
/// use polyad::noise::{Family, Law};
///
/// let law = Law::new(Family::Stable { alpha: 1.0, beta: 0.0 }, 2.0, 0.0)?;
/// assert!((law.cdf(&[2.0])[0] - 0.75).abs() < 1e-12);
/// assert!((law.fisher_information()? - 0.125).abs() < 1e-4);
/// assert_eq!("student-3".parse::<Law>()?.family(), Family::Student { df: 3.0 });
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Law {
    #[serde(flatten)]
    family: Family,
    scale: f64,
    loc: f64,
    isotropic: bool,
}

pub(crate) fn check_alpha(alpha: f64) -> Result<()> {
    require!(
        (LEAST_ALPHA..=2.0).contains(&alpha),
        "alpha is {alpha}; it must be from {LEAST_ALPHA} to 2"
    );
    Ok(())
}

pub(crate) fn check_df(df: f64) -> Result<()> {
    require!((LEAST_ALPHA..=1e7).contains(&df), "df is {df}; it must be from {LEAST_ALPHA} to 1e7");
    Ok(())
}

pub(crate) fn check_positive(name: &str, value: f64) -> Result<()> {
    require!(value > 0.0 && value.is_finite(), "{name} is {value}; it must be positive and finite");
    Ok(())
}

impl Law {
    /// Refuses a parameter out of range, by name.
    pub fn new(family: Family, scale: f64, loc: f64) -> Result<Self> {
        match family {
            Family::Student { df } => check_df(df)?,
            Family::Stable { alpha, beta } => {
                check_alpha(alpha)?;
                require!(beta.abs() <= 1.0, "beta is {beta}; it must be from -1 to 1");
            }
            _ => {}
        }
        check_positive("scale", scale)?;
        require!(loc.is_finite(), "loc is {loc}; it must be finite");
        Ok(Self { family, scale, loc, isotropic: false })
    }

    /// The scale of a stable law whose dispersion is `scale^α`.
    pub fn scale_of_dispersion(alpha: f64, dispersion: f64) -> Result<f64> {
        check_alpha(alpha)?;
        check_positive("dispersion", dispersion)?;
        Ok(dispersion.powf(1.0 / alpha))
    }

    /// The same law at another scale.
    pub fn with_scale(self, scale: f64) -> Result<Self> {
        Ok(Self { isotropic: self.isotropic, ..Self::new(self.family, scale, self.loc)? })
    }

    /// The law of complex noise with no preferred phase, whose parts each have this law. Otherwise
    /// the parts are independent.
    pub fn isotropic(self, isotropic: bool) -> Result<Self> {
        require!(!isotropic || self.is_symmetric(), "isotropic noise needs beta = 0 and loc = 0");
        Ok(Self { isotropic, ..self })
    }

    /// The family and its shape.
    pub fn family(&self) -> Family {
        self.family
    }

    /// The scale.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// Whether the law is symmetric about zero.
    pub(crate) fn is_symmetric(&self) -> bool {
        self.loc == 0.0
            && !matches!(self.family, Family::Stable { alpha, beta } if beta != 0.0 && alpha < 2.0)
    }

    /// Where the standard law's zero lies. At α = 1 scaling also shifts a skewed law.
    fn origin(&self) -> f64 {
        match self.family {
            Family::Stable { alpha: 1.0, beta } => {
                self.loc + FRAC_2_PI * beta * self.scale * self.scale.ln()
            }
            _ => self.loc,
        }
    }

    fn standardised(&self, points: &[f64]) -> Vec<f64> {
        let origin = self.origin();
        points.iter().map(|x| (x - origin) / self.scale).collect()
    }

    /// The density at each point.
    pub fn pdf(&self, points: &[f64]) -> Vec<f64> {
        let z = self.standardised(points);
        let each =
            |density: &dyn Fn(f64) -> f64| z.iter().map(|&z| density(z)).collect::<Vec<f64>>();
        let standard = match self.family {
            Family::Gaussian => each(&|z| (-0.5 * z * z).exp() / (2.0 * PI).sqrt()),
            Family::Laplace => each(&|z| 0.5 * (-z.abs()).exp()),
            Family::Cauchy => each(&|z| 1.0 / (PI * (1.0 + z * z))),
            Family::Student { df } => {
                let constant =
                    libm::lgamma(0.5 * (df + 1.0)) - libm::lgamma(0.5 * df) - 0.5 * (PI * df).ln();
                each(&|z| (constant - 0.5 * (df + 1.0) * (z * z / df).ln_1p()).exp())
            }
            Family::Stable { alpha, beta } => Standard::new(alpha, beta).pdf(&z),
        };
        standard.into_iter().map(|density| density / self.scale).collect()
    }

    /// The distribution function at each point.
    pub fn cdf(&self, points: &[f64]) -> Vec<f64> {
        let z = self.standardised(points);
        let symmetric = |tail: &dyn Fn(f64) -> f64| {
            z.iter()
                .map(|&z| {
                    if z.is_nan() {
                        z
                    } else if z < 0.0 {
                        tail(-z)
                    } else {
                        1.0 - tail(z)
                    }
                })
                .collect()
        };
        match self.family {
            Family::Gaussian => symmetric(&|z| 0.5 * libm::erfc(z / SQRT_2)),
            Family::Laplace => symmetric(&|z| 0.5 * (-z).exp()),
            Family::Cauchy => symmetric(&|z| 1_f64.atan2(z) / PI),
            Family::Student { df } => symmetric(&|z| {
                0.5 * statrs::function::beta::beta_reg(0.5 * df, 0.5, df / (df + z * z))
            }),
            Family::Stable { alpha, beta } => Standard::new(alpha, beta).cdf(&z),
        }
    }

    /// The characteristic function `E exp(itX)`.
    pub fn characteristic_function(&self, t: f64) -> c64 {
        let u = (self.scale * t).abs();
        let (size, phase) = match self.family {
            _ if u == 0.0 => (1.0, 0.0),
            Family::Gaussian => ((-0.5 * u * u).exp(), 0.0),
            Family::Laplace => (1.0 / (1.0 + u * u), 0.0),
            Family::Cauchy => ((-u).exp(), 0.0),
            Family::Student { df } => (student_characteristic(df, u), 0.0),
            Family::Stable { alpha, beta } => {
                let skew =
                    if alpha == 1.0 { -FRAC_2_PI * t.abs().ln() } else { (0.5 * PI * alpha).tan() };
                ((-u.powf(alpha)).exp(), u.powf(alpha) * beta * t.signum() * skew)
            }
        };
        if size == 0.0 { c64::ZERO } else { c64::from_polar(size, phase + self.loc * t) }
    }

    /// One real or complex draw. It is always finite.
    pub fn draw<T: Field>(&self, rng: &mut Generator) -> T {
        let (re, im) = if T::COMPLEX && self.isotropic {
            let value = normal::<c64>(rng) * self.gaussian_width(rng);
            (value.re, value.im)
        } else {
            (self.standard_draw(rng), if T::COMPLEX { self.standard_draw(rng) } else { 0.0 })
        };
        let place = |z: f64| (self.origin() + self.scale * z).clamp(f64::MIN, f64::MAX);
        T::new(place(re), place(im))
    }

    /// `count` draws.
    pub fn sample<T: Field>(&self, rng: &mut Generator, count: usize) -> Vec<T> {
        (0..count).map(|_| self.draw(rng)).collect()
    }

    fn standard_draw(&self, rng: &mut Generator) -> f64 {
        match self.family {
            Family::Stable { alpha, beta } => Standard::new(alpha, beta).draw(rng),
            _ => normal::<f64>(rng) * self.gaussian_width(rng),
        }
    }

    /// Each symmetric law is a Gaussian whose standard deviation is this random number.
    fn gaussian_width(&self, rng: &mut Generator) -> f64 {
        match self.family {
            Family::Gaussian => 1.0,
            Family::Laplace => (2.0 * rng.sample::<f64, _>(rand_distr::Exp1)).sqrt(),
            Family::Cauchy => 1.0 / normal::<f64>(rng).abs(),
            Family::Student { df } => {
                (df / rng.sample(rand_distr::ChiSquared::new(df).expect("df is positive"))).sqrt()
            }
            Family::Stable { alpha: 2.0, .. } => SQRT_2,
            Family::Stable { alpha, .. } => (2.0
                * (0.25 * PI * alpha).cos().powf(2.0 / alpha)
                * Standard::new(0.5 * alpha, 1.0).draw(rng))
            .sqrt(),
        }
    }

    /// The Fisher information about the location of one real part.
    pub fn fisher_information(&self) -> Result<f64> {
        let dimension = if self.isotropic { 2.0 } else { 1.0 };
        let student = |df: f64| (df + dimension) / (df + dimension + 2.0);
        let standard = match self.family {
            Family::Gaussian => 1.0,
            Family::Laplace => {
                require!(
                    !self.isotropic,
                    "isotropic Laplace noise has infinite Fisher information, and so no bound"
                );
                1.0
            }
            Family::Cauchy => student(1.0),
            Family::Student { df } => student(df),
            Family::Stable { alpha, beta } if self.isotropic || beta == 0.0 => {
                Mixture::new(alpha, dimension).information()
            }
            Family::Stable { alpha, beta } => Standard::new(alpha, beta).information(),
        };
        Ok(standard / self.scale / self.scale)
    }
}

/// `E exp(−u²/2w)`, where `df·w` is χ², by the trapezoid rule in `ln w` about the integrand's peak.
fn student_characteristic(df: f64, u: f64) -> f64 {
    let integral = |u: f64| {
        let peak = 0.5 * (1.0 + (1.0 + 4.0 * u * u / df).sqrt());
        let step = 0.3 / (0.5 * (df * peak + u * u / peak)).sqrt().max(1.0);
        let log_term = |x: f64| 0.5 * (df * (x - x.exp_m1()) - (2.0 * u.ln() - x).exp());
        let terms = |sign: f64, first: i32| {
            let logs = (first..).map(move |k| log_term(peak.ln() + sign * step * f64::from(k)));
            logs.take_while(|&log| log > log_term(peak.ln()) - 40.0 && log > -800.0).map(f64::exp)
        };
        step * terms(1.0, 0).chain(terms(-1.0, 1)).sum::<f64>()
    };
    if u.is_nan() {
        u
    } else if u > 1e100 {
        0.0
    } else {
        integral(u) / integral(0.0)
    }
}

impl std::str::FromStr for Law {
    type Err = Error;

    /// A law of scale 1: `gaussian`, `laplace`, `cauchy`, `student-DF`, `stable-ALPHA` or
    /// `stable-ALPHA,BETA`, each also after `isotropic-`.
    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        let name = lower.strip_prefix("isotropic-").unwrap_or(&lower);
        let (family, numbers) = name.split_once('-').unwrap_or((name, ""));
        let numbers: Option<Vec<f64>> =
            numbers.split_terminator(',').map(|number| number.parse().ok()).collect();
        let family = match (family, numbers.as_deref()) {
            ("gaussian", Some([])) => Family::Gaussian,
            ("laplace", Some([])) => Family::Laplace,
            ("cauchy", Some([])) => Family::Cauchy,
            ("student", Some(&[df])) => Family::Student { df },
            ("stable", Some(&[alpha])) => Family::Stable { alpha, beta: 0.0 },
            ("stable", Some(&[alpha, beta])) => Family::Stable { alpha, beta },
            _ => {
                let known =
                    "gaussian, laplace, cauchy, student-DF, stable-ALPHA or stable-ALPHA,BETA";
                return Err(Error::Input(format!(
                    "unknown noise {text:?}; choose {known}, with isotropic- in front if wanted"
                )));
            }
        };
        Self::new(family, 1.0, 0.0)?.isotropic(name.len() < lower.len())
    }
}
