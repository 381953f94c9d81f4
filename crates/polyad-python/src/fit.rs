//! Fitting, and the result as Python holds it.

use std::path::PathBuf;

use polyad::with_fit;
use polyad_io::ModelFile;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::pythonize;

use crate::arrays::{Borrowed, tensor, to_numpy};
use crate::errors::Outcome;
use crate::observer::Watcher;
use crate::options::options;

/// A fit and the description of its modes.
#[pyclass(frozen, module = "polyad._core")]
pub(crate) struct Fitted(pub ModelFile);

#[pymethods]
impl Fitted {
    /// The weights and the factors, as new arrays.
    fn arrays<'py>(&self, py: Python<'py>) -> (Bound<'py, PyAny>, Vec<Bound<'py, PyAny>>) {
        let factors = with_fit!(&self.0.fit, fit => fit.model.factors.iter().map(|factor| to_numpy(py, factor.clone())).collect());
        (to_numpy(py, self.0.fit.weights().clone()), factors)
    }

    fn to_tensor<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        with_fit!(&self.0.fit, fit => to_numpy(py, py.detach(|| fit.model.to_tensor())))
    }

    fn summary<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.fit.summary())?)
    }

    fn describe_noise(&self) -> String {
        self.0.fit.summary().noise.to_string()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Outcome<()> {
        Ok(py.detach(|| self.0.save(&path))?)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn __str__(&self) -> String {
        self.0.fit.to_string()
    }
}

/// The fit, and the exception that ended it early, if any.
#[pyfunction]
pub(crate) fn fit<'py>(
    py: Python<'py>,
    values: Borrowed<'py>,
    weights: Option<Borrowed<'py>>,
    settings: &Bound<'py, PyDict>,
    progress: Option<Bound<'py, PyAny>>,
) -> Outcome<(Fitted, Option<PyErr>)> {
    let (options, tensor, mut watcher) =
        (options(settings)?, tensor(&values, weights.as_ref())?, Watcher::new(progress)?);
    let fit = py.detach(|| options.fit_any(&tensor, &mut watcher))?;
    Ok((Fitted(ModelFile::new(fit, Vec::new())), watcher.raised))
}

#[pyfunction]
pub(crate) fn load(py: Python<'_>, path: PathBuf) -> Outcome<Fitted> {
    Ok(Fitted(py.detach(|| ModelFile::load(&path))?))
}

#[pyfunction]
pub(crate) fn from_bytes(bytes: &[u8]) -> Outcome<Fitted> {
    Ok(Fitted(ModelFile::from_bytes(bytes)?))
}
