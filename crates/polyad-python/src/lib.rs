//! The extension module `polyad._core`. It converts arguments and results, and nothing else.

mod arrays;
mod data;
mod errors;
mod fit;
mod observer;
mod options;
mod signals;
mod speech;

use pyo3::prelude::*;

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn main(py: Python<'_>, words: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| polyad_cli::run(words))
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::fit::{Fitted, fit, from_bytes, load};
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::observer::Progress;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::data::register(module)?;
        super::signals::register(module)?;
        super::speech::register(module)
    }
}
