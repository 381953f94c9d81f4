//! Flags that describe a simulated problem: a shape, and a noise law.

use clap::Args;
use polyad::noise::Law;

use crate::failure::Outcome;

/// Lengths of modes, written `8x8x20` or `8,8,20`.
#[derive(Clone)]
pub(crate) struct Shape(pub Vec<usize>);

impl std::str::FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sizes = text.split(['x', 'X', '×', ',']).map(|size| size.trim().parse());
        sizes.collect::<Result<_, _>>().map(Self).map_err(|_| "write a shape like 8x8x20".into())
    }
}

/// A noise law.
#[derive(Args)]
pub(crate) struct Noise {
    /// gaussian, laplace, cauchy, student-DF, stable-ALPHA or stable-ALPHA,BETA. Complex noise has
    /// independent parts, unless the name starts with isotropic-
    #[arg(long, default_value = "gaussian")]
    noise: Law,
    /// The scale of the noise
    #[arg(long, default_value_t = 1.0, allow_negative_numbers = true)]
    scale: f64,
}

impl Noise {
    pub fn law(&self) -> Outcome<Law> {
        Ok(self.noise.with_scale(self.scale)?)
    }
}
