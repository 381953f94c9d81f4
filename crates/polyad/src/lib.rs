//! PARAFAC (CP) tensor decomposition that stays accurate under non-Gaussian noise.
//!
//! [`fit`] takes data and a rank, finds out the noise, and returns the model
//! `x[i, j, k, …] ≈ Σ_f w[f] a[i, f] b[j, f] c[k, f] …`. [`Options`] has the settings.
//!
//! ```
//! use polyad::ndarray::Array3;
//!
//! let clean = Array3::from_shape_fn((8, 9, 10), |(i, j, k)| {
//!     let (i, j, k) = (i as f64, j as f64, k as f64);
//!     i.sin() * j.cos() * k + (0.3 * i).exp() * (2.0 * j).sin() * k.cos()
//! });
//! let mut data = clean.clone();
//! data[[1, 2, 3]] = 1e6; // a spike
//! data[[4, 5, 6]] = f64::NAN; // a gap
//!
//! let fit = polyad::fit(&data, 2)?;
//! assert!((fit.model.to_tensor() - clean).iter().all(|error| error.abs() < 1e-6));
//! assert_eq!(fit.summary.outliers[0].index, [1, 2, 3]);
//! # Ok::<(), polyad::Error>(())
//! ```

// Each module uses only those before it: source, multilinear, noise, optim, constraint, cp, track.
// Beside these, tucker and parafac2 stand on surrogate, and sparse on cp.
mod constraint;
mod cp;
mod error;
#[doc(hidden)]
pub mod memory;
mod multilinear;
pub mod noise;
mod optim;
pub mod parafac2;
pub mod random;
pub mod source;
pub mod sparse;
mod surrogate;
#[doc(hidden)]
pub mod text;
pub mod track;
pub mod tucker;
mod tuning;

pub use constraint::Constraint;
#[doc(hidden)]
pub use cp::batch::batch;
pub use cp::bound::{Bound, StandardErrors, crb, crb_limit};
pub use cp::calibrate::Calibration;
pub use cp::diagnose::{Diagnostics, Namer, Scan};
use cp::options::MAX_RANK;
pub use cp::options::{Init, Options, Solver};
pub use cp::project::Projection;
pub use cp::rank::{Evidence, RankSelection};
pub use cp::result::{AnyFit, Fit, Outlier, Summary, Warning, WarningKind};
pub use cp::uniqueness::{Answer, Uniqueness, generic_uniqueness, uniqueness};
pub use cp::validate::{Arrival, Comparison, Part, Split, SplitHalf};
pub use error::{Error, Result};
pub use multilinear::algebra;
pub use multilinear::kruskal_rank::{KRank, k_rank, khatri_rao_k_rank};
#[doc(hidden)]
pub use multilinear::matching::assign;
pub use multilinear::matching::{Matching, match_models};
pub use multilinear::model::Model;
pub use ndarray;
pub use noise::Loss;
#[doc(hidden)]
pub use noise::robust;
pub use optim::observer::{Observer, Progress, Stage, StopReason};
pub use optim::trace::{Attempt, Fate, Trace};
pub use parafac2::{Parafac2, Parafac2Fit};
pub use polyad_kernel::{Block, Element, Field, MAX_MODES, NumberType, Threads, c32, c64, cancel};
pub use source::Tensor;
pub use sparse::{Sparse, Unlisted};
pub use surrogate::Controls;
pub use tucker::{Tucker, TuckerFit};

/// Fits a model of `rank` components with the default [`Options`]. NaN marks a missing entry.
///
/// ```
/// let x = polyad::ndarray::Array3::from_elem((3, 4, 5), 2_u8);
/// let fit = polyad::fit(&x, 1)?;
/// assert!((fit.model.weights[0] - 240_f64.sqrt()).abs() < 1e-9);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn fit<E, S, D>(x: &ndarray::ArrayBase<S, D>, rank: usize) -> Result<Fit<E::Field>>
where
    E: Element,
    S: ndarray::Data<Elem = E>,
    D: ndarray::Dimension,
{
    Options::new(rank).fit(x)
}
