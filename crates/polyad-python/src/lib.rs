//! The extension module `polyad._core`. It converts arguments and results, and nothing else.

mod arrays;
mod errors;
mod fit;
mod observer;
mod options;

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
}
