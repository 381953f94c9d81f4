//! Noise: its laws, what a fit finds in its residuals, and the loss that suits it.

mod choose;
mod description;
mod estimate;
mod growth;
mod infer;
mod inspection;
pub(crate) mod law;
mod levels;
pub(crate) mod likelihood;
mod loss;
pub(crate) mod maximize;
mod model;
mod objective;
mod residuals;
#[doc(hidden)]
pub mod robust;
mod rough;
mod shrinkage;
mod stable;
mod structure;

pub(crate) use choose::ABOVE_ROUNDING;
pub use description::{Growth, Noise, NoiseKind};
pub(crate) use inspection::{Inspection, MOST_OUTLIERS};
pub use law::{Family, Law};
pub(crate) use levels::Slabs;
pub(crate) use loss::Assumptions;
pub use loss::Loss;
pub(crate) use model::NoiseModel;
pub(crate) use objective::Objective;
pub(crate) use residuals::{Residuals, Sampled, parameter_share};
pub(crate) use rough::{Approach, tame_weights};
pub(crate) use shrinkage::Shrinkage;
pub(crate) use structure::Structure;

pub(crate) use crate::source::magnitudes::Magnitudes;
#[doc(hidden)]
pub use crate::source::magnitudes::median;
