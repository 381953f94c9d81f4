//! A tracker whose field is known only at run time.

use polyad_kernel::{Block, c64};
use serde::{Deserialize, Serialize};

use super::Tracker;
use crate::Result;

/// A real or a complex [`Tracker`].
///
/// ```
/// use polyad::{ndarray::Array3, track::AnyTracker};
///
/// let tracker = AnyTracker::new((&Array3::<u8>::ones((3, 4, 10))).into(), 1, 0.9)?;
/// assert_eq!(polyad::with_tracker!(&tracker, tracker => tracker.shape()), [3, 4]);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnyTracker {
    /// For real or integer data.
    Real(Tracker<f64>),
    /// For complex data.
    Complex(Tracker<c64>),
}

/// Evaluates an expression on the [`Tracker`] inside an [`AnyTracker`], whatever its field.
#[macro_export]
macro_rules! with_tracker {
    ($any:expr, $tracker:pat => $body:expr) => {
        match $any {
            $crate::track::AnyTracker::Real($tracker) => $body,
            $crate::track::AnyTracker::Complex($tracker) => $body,
        }
    };
}

impl AnyTracker {
    /// [`Tracker::new`], in the field of the data.
    pub fn new(x: Block<'_>, rank: usize, forget: f64) -> Result<Self> {
        Ok(if x.number_type().is_complex() {
            Self::Complex(Tracker::new(x, rank, forget)?)
        } else {
            Self::Real(Tracker::new(x, rank, forget)?)
        })
    }
}
