//! The PARAFAC (CP) model: its fit, and what can be said of one.

pub(crate) mod batch;
pub(crate) mod bound;
pub(crate) mod calibrate;
pub(crate) mod conclude;
pub(crate) mod diagnose;
pub(crate) mod options;
pub(crate) mod project;
pub(crate) mod rank;
pub(crate) mod result;
pub(crate) mod search;
pub(crate) mod solve;
pub(crate) mod start;
pub(crate) mod subspace;
pub(crate) mod uniqueness;
pub(crate) mod validate;
