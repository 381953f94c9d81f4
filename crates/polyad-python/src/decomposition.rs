//! Tucker and PARAFAC2, and their results as Python holds them.

use std::path::PathBuf;

use polyad::ndarray::Array2;
use polyad::parafac2::slices_of;
use polyad::tucker::Size;
use polyad::{Block, Controls, Options, Parafac2, Parafac2Fit, Tucker};
use polyad_io::output::Content;
use polyad_io::{Context, Decomposition, DecompositionFile};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};

use crate::arrays::{Borrowed, to_numpy};
use crate::errors::{Outcome, invalid};
use crate::fit::watched;
use crate::observer::Watcher;
use crate::options::{options, whole};
use crate::remote::Given;

/// A fit and the description of its modes.
#[pyclass(frozen, module = "polyad._core")]
pub(crate) struct Decomposed(DecompositionFile);

/// A list of matrices, or a three-way array.
#[derive(FromPyObject)]
pub(crate) enum Slices<'py> {
    Array(Borrowed<'py>),
    List(Vec<Borrowed<'py>>),
}

impl Slices<'_> {
    fn blocks(&self) -> polyad::Result<Vec<Block<'_>>> {
        match self {
            Self::Array(array) => slices_of(&array.block()),
            Self::List(slices) => Ok(slices.iter().map(Borrowed::block).collect()),
        }
    }
}

fn each<'py, T: numpy::Element + Clone>(
    py: Python<'py>,
    matrices: &[Array2<T>],
) -> Vec<Bound<'py, PyAny>> {
    matrices.iter().map(|matrix| to_numpy(py, matrix.clone())).collect()
}

impl Decomposed {
    fn of(fit: Decomposition, context: &Bound<'_, PyAny>) -> Outcome<Self> {
        Ok(Self(DecompositionFile::new(fit, depythonize::<Context>(context)?)?))
    }

    fn parafac2(&self) -> Outcome<&Parafac2Fit> {
        let Decomposition::Parafac2(fit) = &self.0.fit else {
            return Err(invalid("this is no PARAFAC2 model"));
        };
        Ok(fit)
    }
}

#[pymethods]
impl Decomposed {
    /// The model of a file, unless it is of PARAFAC.
    #[staticmethod]
    fn load(path: PathBuf) -> Outcome<Option<Self>> {
        Ok(DecompositionFile::is_at(&path)
            .then(|| DecompositionFile::load(&path))
            .transpose()?
            .map(Self))
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        Ok(Self(DecompositionFile::from_bytes(bytes)?))
    }

    fn is_tucker(&self) -> bool {
        !matches!(self.0.fit, Decomposition::Parafac2(_))
    }

    /// The model as TensorLy holds it, in new arrays.
    fn arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match &self.0.fit {
            Decomposition::Parafac2(fit) => (
                to_numpy(py, fit.weights.clone()),
                each(py, &fit.factors),
                each(py, &fit.projections),
            )
                .into_bound_py_any(py),
            Decomposition::Tucker(fit) => {
                (to_numpy(py, fit.core.clone()), each(py, &fit.factors)).into_bound_py_any(py)
            }
            Decomposition::ComplexTucker(fit) => {
                (to_numpy(py, fit.core.clone()), each(py, &fit.factors)).into_bound_py_any(py)
            }
        }
    }

    /// The full tensor, or the list of slices.
    fn compose<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(match &self.0.fit {
            Decomposition::Parafac2(fit) => each(py, &fit.to_slices()).into_bound_py_any(py)?,
            Decomposition::Tucker(fit) => to_numpy(py, py.detach(|| fit.to_tensor())?),
            Decomposition::ComplexTucker(fit) => to_numpy(py, py.detach(|| fit.to_tensor())?),
        })
    }

    fn profiles<'py>(&self, py: Python<'py>) -> Outcome<Vec<Bound<'py, PyAny>>> {
        Ok(each(py, &self.parafac2()?.profiles()))
    }

    fn areas<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(to_numpy(py, self.parafac2()?.areas()))
    }

    fn rank_evidence<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.parafac2()?.rank_evidence)?)
    }

    fn project(&self, slices: Slices<'_>, context: &Bound<'_, PyAny>) -> Outcome<Self> {
        let (fit, slices, mut watcher) = (self.parafac2()?, slices.blocks()?, Watcher::default());
        self.0.check_columns(&depythonize::<Context>(context)?.modes)?;
        let found = context.py().detach(|| fit.project(&slices, &mut watcher))?;
        watcher.raised.map_or(Ok(()), Err)?;
        Self::of(Decomposition::Parafac2(found), context)
    }

    fn summary<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.fit.summary())?)
    }

    fn modes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.modes)?)
    }

    fn describe_noise(&self) -> String {
        self.0.fit.summary().noise.to_string()
    }

    fn describe_trace(&self) -> String {
        self.0.fit.summary().trace.to_string()
    }

    fn fragment(&self) -> String {
        polyad_report::decomposition_fragment(&self.0)
    }

    fn report(&self, path: PathBuf, overwrite: bool) -> Outcome<()> {
        Ok(Content::Page.write(
            &path,
            polyad_report::decomposition_page(&self.0).as_bytes(),
            overwrite,
        )?)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, overwrite: bool) -> Outcome<()> {
        Ok(py.detach(|| self.0.save(&path, overwrite))?)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn __str__(&self) -> String {
        self.0.fit.to_string()
    }
}

fn controls(options: &Options) -> Controls {
    let Options { loss, seed, max_iter, tol, time_limit, threads, .. } = *options;
    Controls { loss, seed, max_iter, tol, time_limit, threads }
}

#[pyfunction]
pub(crate) fn tucker(
    data: Given<'_>,
    ranks: Vec<Bound<'_, PyAny>>,
    error: Option<f64>,
    settings: &Bound<'_, PyDict>,
    context: &Bound<'_, PyAny>,
    progress: Option<Bound<'_, PyAny>>,
) -> Outcome<(Decomposed, Option<PyErr>)> {
    let ranks = ranks.iter().map(|rank| whole("a rank", rank)).collect::<Outcome<_>>()?;
    let options = Tucker {
        size: error.map_or(Size::Ranks(ranks), Size::Error),
        controls: controls(&options(settings)?),
    };
    let (fit, raised) = watched(settings.py(), &data, progress, |data, observer| {
        Decomposition::tucker(&options, data, observer)
    })?;
    Ok((Decomposed::of(fit, context)?, raised))
}

#[pyfunction]
pub(crate) fn parafac2(
    slices: Slices<'_>,
    rank: Option<Bound<'_, PyAny>>,
    settings: &Bound<'_, PyDict>,
    context: &Bound<'_, PyAny>,
    progress: Option<Bound<'_, PyAny>>,
) -> Outcome<(Decomposed, Option<PyErr>)> {
    let (given, rank) = (options(settings)?, rank.map(|rank| whole("rank", &rank)).transpose()?);
    let options = Parafac2 { rank, nonneg: given.nonneg, controls: controls(&given) };
    let (slices, mut watcher) = (slices.blocks()?, Watcher::new(progress)?);
    let fit = settings.py().detach(|| options.fit(&slices, &mut watcher))?;
    Ok((Decomposed::of(Decomposition::Parafac2(fit), context)?, watcher.raised))
}
