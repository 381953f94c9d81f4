//! The extension module `polyad._core`. It converts arguments and results, and nothing else.

mod analysis;
mod arrays;
mod data;
mod decomposition;
mod errors;
mod fit;
mod noise;
mod observer;
mod options;
mod remote;
mod signals;
mod sparse;
mod speech;
mod study;
mod theory;

use pyo3::prelude::*;

/// A fit of a small array spends a fifth of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn main(py: Python<'_>, words: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| polyad_cli::run(words))
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::analysis::{
        compare_starts, diagnose, fragment, outlying_slabs, project, report, select_rank,
        split_half,
    };
    #[pymodule_export]
    use super::decomposition::{Decomposed, parafac2, tucker};
    #[pymodule_export]
    use super::fit::{Fitted, fit, fit_many, from_bytes, load};
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::noise::{NoiseLaw, scale_of_dispersion};
    #[pymodule_export]
    use super::observer::Progress;
    #[pymodule_export]
    use super::remote::{answer, combine};
    #[pymodule_export]
    use super::sparse::{List, fit_sparse, select_rank_sparse};
    #[pymodule_export]
    use super::study::{Findings, simulate, study};
    #[pymodule_export]
    use super::theory::{
        crb, generic_uniqueness, k_rank, khatri_rao, khatri_rao_k_rank, match_models, model,
        unfold, uniqueness,
    };
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::data::register(module)?;
        super::signals::register(module)?;
        super::speech::register(module)
    }
}
