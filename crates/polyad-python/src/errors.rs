//! The library's errors as Python exceptions.

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// Any error, on its way to Python.
pub(crate) struct Raised(pub PyErr);

pub(crate) type Outcome<T> = Result<T, Raised>;

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        raised.0
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<pythonize::PythonizeError> for Raised {
    fn from(error: pythonize::PythonizeError) -> Self {
        Self(PyValueError::new_err(error.to_string()))
    }
}

impl From<polyad::Error> for Raised {
    fn from(error: polyad::Error) -> Self {
        Self(match error {
            polyad::Error::Source(text) => PyRuntimeError::new_err(text),
            _ => PyValueError::new_err(error.to_string()),
        })
    }
}

impl From<polyad_io::Error> for Raised {
    fn from(error: polyad_io::Error) -> Self {
        Self(match &error {
            // PyO3 chooses the subclass of `OSError` from the kind.
            polyad_io::Error::Read(_, cause) | polyad_io::Error::Write(_, cause) => {
                std::io::Error::new(cause.kind(), error.to_string()).into()
            }
            _ => PyValueError::new_err(error.to_string()),
        })
    }
}

/// A `ValueError`.
pub(crate) fn invalid(text: impl Into<String>) -> Raised {
    Raised(PyValueError::new_err(text.into()))
}
