//! The losses that users name.

use crate::named;

named! {
    /// What a fit minimises.
    #[derive(Default)]
    pub enum Loss as "loss" {
        /// Finds the noise law and its scale from the residuals.
        #[default]
        Auto = "auto",
        /// Least squares.
        L2 = "l2",
        /// Least absolute error; `|re| + |im|` for complex data.
        L1 = "l1",
        /// Least squares up to 1.345 times the scale, and absolute error beyond.
        Huber = "huber",
        /// The likelihood of Cauchy noise.
        Cauchy = "cauchy",
        /// The likelihood of Student-t noise, with `df` given or estimated.
        Student = "student",
        /// The likelihood of symmetric alpha-stable noise, with `alpha` given.
        Stable = "stable",
        /// The likelihood of counts. The factors are then nonnegative.
        Poisson = "poisson",
    }
}

/// What the user said about the noise.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assumptions {
    pub loss: Loss,
    pub scale: Option<f64>,
    pub df: Option<f64>,
    pub alpha: Option<f64>,
    /// The last smoothing of `l1`, over the median residual.
    pub smoothing: f64,
    /// An earlier fit's noise, whose growth, levels and misfit hold here too.
    pub known: Option<super::Noise>,
    /// For each mode, what the model does to its slabs, if it only has the values of its PARAFAC factors.
    pub slabs: Option<Vec<super::Slabs>>,
}
