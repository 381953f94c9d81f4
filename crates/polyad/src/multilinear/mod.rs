//! Multilinear algebra on factor matrices and small dense tensors. It reads no source.

pub mod algebra;
pub(crate) mod kruskal_rank;
pub(crate) mod matching;
pub(crate) mod modal;
pub(crate) mod model;
