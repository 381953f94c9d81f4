//! Fitting, and the result as Python holds it.

use std::ops::ControlFlow;
use std::path::PathBuf;

use numpy::PyReadonlyArray2;
use polyad::{AnyFit, Observer, Progress, with_fit};
use polyad_io::ModelFile;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};

use crate::arrays::{Observed, tensor, to_numpy};
use crate::errors::{Outcome, Raised};
use crate::observer::{Watcher, interruptible};
use crate::options::{options, whole};
use crate::remote::{Data, Given};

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

    fn to_tensor<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        let size = if matches!(self.0.fit, AnyFit::Real(_)) { 8.0 } else { 16.0 };
        polyad::memory::check(
            "the full tensor",
            self.0.fit.shape().iter().fold(size, |bytes, &length| bytes * length as f64),
        )?;
        if let (AnyFit::Real(fit), Some(done)) = (&self.0.fit, &self.0.preprocessing) {
            return Ok(to_numpy(py, py.detach(|| done.restore(&(&fit.model.to_tensor()).into()))?));
        }
        Ok(with_fit!(&self.0.fit, fit => to_numpy(py, py.detach(|| fit.model.to_tensor()))))
    }

    /// The model at each row of `coords`.
    fn at<'py>(&self, coords: PyReadonlyArray2<'py, i64>) -> Outcome<Bound<'py, PyAny>> {
        polyad::require!(
            self.0.preprocessing.is_none(),
            "the model is that of centred or scaled data; index its to_tensor() instead"
        );
        let (py, coords) = (coords.py(), coords.as_array());
        Ok(with_fit!(&self.0.fit, fit => to_numpy(py, py.detach(|| fit.model.at_rows(coords))?)))
    }

    fn top(&self, mode: usize, count: &Bound<'_, PyAny>) -> Outcome<Vec<Vec<usize>>> {
        Ok(with_fit!(&self.0.fit, fit => fit.model.top(mode, whole("n", count)?))?)
    }

    fn shape(&self) -> Vec<usize> {
        self.0.fit.shape()
    }

    fn is_sparse(&self) -> bool {
        self.0.fit.summary().sparse.is_some()
    }

    fn summary<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.fit.summary())?)
    }

    fn standard_errors<'py>(
        &self,
        py: Python<'py>,
    ) -> Outcome<(Bound<'py, PyAny>, Vec<Bound<'py, PyAny>>)> {
        let errors = py.detach(|| with_fit!(&self.0.fit, fit => fit.standard_errors()))?;
        Ok((
            to_numpy(py, errors.weights),
            errors.factors.into_iter().map(|errors| to_numpy(py, errors)).collect(),
        ))
    }

    fn in_context(&self, context: &Bound<'_, PyAny>) -> Outcome<Self> {
        Ok(Self(ModelFile::in_context(self.0.fit.clone(), depythonize(context)?)?))
    }

    fn modes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.modes)?)
    }

    fn is_preprocessed(&self) -> bool {
        self.0.preprocessing.is_some()
    }

    fn describe_noise(&self) -> String {
        self.0.fit.summary().noise.to_string()
    }

    fn describe_trace(&self) -> String {
        self.0.fit.summary().trace.to_string()
    }

    fn save(&self, py: Python<'_>, path: PathBuf, overwrite: bool) -> Outcome<()> {
        Ok(py.detach(|| if overwrite { self.0.overwrite(&path) } else { self.0.save(&path) })?)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn __str__(&self) -> String {
        self.0.fit.to_string()
    }
}

/// Runs `work` without the GIL, under a [`Watcher`]. Returns the exception that ended it early too.
pub(crate) fn watched<R: Send>(
    py: Python<'_>,
    data: &Given<'_>,
    progress: Option<Bound<'_, PyAny>>,
    work: impl FnOnce(&Data<'_>, &mut dyn Observer) -> polyad::Result<R> + Send,
) -> Outcome<(R, Option<PyErr>)> {
    let mut watcher = Watcher::new(progress)?;
    let result = data.with(|data| {
        py.detach(|| {
            work(data, &mut |progress: &Progress| {
                if data.is_interrupted() {
                    ControlFlow::Break(())
                } else {
                    watcher.observe(progress)
                }
            })
        })
    });
    match (result, watcher.raised) {
        (Ok((result, own)), raised) => Ok((result, raised.or(own))),
        (Err(error), raised) => Err(raised.map_or(error, Into::into)),
    }
}

#[pyfunction]
pub(crate) fn fit(
    py: Python<'_>,
    data: Given<'_>,
    settings: &Bound<'_, PyDict>,
    progress: Option<Bound<'_, PyAny>>,
) -> Outcome<(Fitted, Option<PyErr>)> {
    let options = options(settings)?;
    let (fit, raised) =
        watched(py, &data, progress, |data, observer| options.fit_any(data, observer))?;
    Ok((Fitted(ModelFile::new(fit, Vec::new())), raised))
}

/// Each item is data or an exception, and so is each result.
#[pyfunction]
pub(crate) fn fit_many<'py>(
    py: Python<'py>,
    items: Vec<Bound<'py, PyAny>>,
    settings: &Bound<'py, PyDict>,
) -> Outcome<(Vec<Bound<'py, PyAny>>, Option<PyErr>)> {
    let options = options(settings)?;
    let borrow = |item: &Bound<'py, PyAny>| {
        if item.is_instance_of::<PyException>() {
            Err(PyErr::from_value(item.clone()))
        } else {
            item.extract::<Observed<'py>>()
        }
    };
    let borrowed: Vec<_> = items.iter().map(borrow).collect();
    let tensors: Vec<_> = borrowed
        .iter()
        .map(|data| Ok(tensor(data.as_ref().map_err(|error| error.clone_ref(py))?)?))
        .collect::<Vec<PyResult<_>>>();
    let valid: Vec<_> = tensors.iter().flatten().cloned().collect();
    let (fits, raised) = interruptible(py, |stop| options.fit_many(&valid, Some(stop)));
    let mut fits = fits.into_iter();
    let result = |tensor: PyResult<_>| match tensor
        .and_then(|_| Ok(fits.next().expect("each tensor has a result").map_err(Raised::from)?))
    {
        Ok(fit) => Fitted(ModelFile::new(fit, Vec::new())).into_bound_py_any(py),
        Err(error) => error.into_bound_py_any(py),
    };
    Ok((tensors.into_iter().map(result).collect::<PyResult<_>>()?, raised))
}

#[pyfunction]
pub(crate) fn load(py: Python<'_>, path: PathBuf) -> Outcome<Fitted> {
    Ok(Fitted(py.detach(|| ModelFile::load(&path))?))
}

#[pyfunction]
pub(crate) fn from_bytes(bytes: &[u8]) -> Outcome<Fitted> {
    Ok(Fitted(ModelFile::from_bytes(bytes)?))
}
