//! PARAFAC for tensors that are given as a list of entries. Time and memory follow the entries and
//! the factors, never the shape.
//!
//! [`tensor`] holds the list, and [`source`] answers passes over it, here or on a cluster. [`method`]
//! chooses the loss. [`rows`] updates one factor in place, [`descent`] sweeps over the modes, and
//! [`search`] compares starts, which [`resize`] makes.

mod conclude;
mod descent;
mod diagnose;
mod factors;
mod method;
mod prior;
mod project;
mod rank;
mod resize;
mod rows;
mod search;
mod shaped;
mod source;
mod tensor;

pub use conclude::SparseSummary;
#[doc(hidden)]
pub use source::{Answer, Listing, Partition, Request};
pub use tensor::{MOST_EXPANSION, Sparse, Unlisted};
