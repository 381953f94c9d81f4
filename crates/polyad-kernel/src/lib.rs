//! Vectorised, threaded passes over a block of tensor data, and the small dense algebra around
//! them. All arithmetic is in `f64`: other number types are converted a tile at a time, and complex
//! data is a real matrix of twice the width.

pub mod batch;
mod block;
pub mod cancel;
mod chunk;
mod columns;
mod compiled;
mod contract;
mod field;
mod gemm;
mod khatri_rao;
mod layout;
mod linalg;
mod lookahead;
mod loss;
mod matrix;
mod number;
mod pass;
mod project;
mod read;
mod reweight;
mod sample;
pub mod simd;
pub mod sparse;
mod sweep;
mod threads;
mod variance;

pub use block::Block;
pub use chunk::Chunk;
pub use compiled::Instances;
pub use field::{Field, c32, c64};
pub use khatri_rao::{contract_node, row_products};
pub use linalg::{Linalg, Op};
pub use loss::{Grouping, Penalty, PenaltyTable};
pub use matrix::{Matrix, Rows};
pub use number::{Element, NumberType};
pub use pass::{Emit, HoldOut, Outlier, Pass, PassError, Reading, Reduction, Sums};
pub use sample::{Entries, Selection, mix, unravel};
pub use threads::Threads;
pub use variance::Variance;

/// The most modes that a tensor may have.
pub const MAX_MODES: usize = 32;
