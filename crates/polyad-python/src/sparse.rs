//! Sparse tensors, in this process or in partitions that Python reaches for us.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use polyad::sparse::{Answer, Listing, Partition, Request};
use polyad::{AnyFit, Observer, Sparse, Unlisted};
use polyad_io::{Dataset, Events, ModelFile};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};

use crate::analysis::projected;
use crate::arrays::to_numpy;
use crate::errors::{Outcome, invalid};
use crate::fit::{Fitted, watched};
use crate::observer::Watcher;
use crate::options::{options, whole};
use crate::remote::{self, Given, decode, encode};

/// A list and its description. On a worker it is a partition too.
#[pyclass(frozen, module = "polyad._core")]
pub(crate) struct List(pub Events, OnceLock<Partition>);

impl From<Events> for List {
    fn from(events: Events) -> Self {
        Self(events, OnceLock::new())
    }
}

#[pymethods]
impl List {
    /// `place` says where the user finds a row, if not by its number.
    #[new]
    fn new(
        coords: PyReadonlyArray2<'_, i64>,
        values: PyReadonlyArray1<'_, f64>,
        shape: Option<Vec<Bound<'_, PyAny>>>,
        unlisted: &str,
        place: Option<Py<PyAny>>,
    ) -> Outcome<Self> {
        let lengths = |shape: Vec<_>| shape.iter().map(|size| whole("a length", size)).collect();
        let shape: Option<Vec<usize>> = shape.map::<Outcome<_>, _>(lengths).transpose()?;
        let (py, form) = (coords.py(), (shape.as_deref(), unlisted.parse()?));
        let (coords, values) = (coords.as_array(), values.as_slice().map_err(PyErr::from)?);
        let list = py.detach(|| match &place {
            None => Sparse::new(coords, values, form.0, form.1),
            Some(place) => Sparse::placed(coords, values, form, &|row| {
                Python::attach(|py| place.call1(py, (row,))?.extract(py)).unwrap_or_default()
            }),
        })?;
        Ok(Events::new(list, Vec::new())?.into())
    }

    /// The shape, the number of entries, what the other cells are, and whether an array is as good.
    fn form(&self) -> (Vec<usize>, usize, &'static str, bool) {
        let list = &self.0.list;
        let is_compact = Sparse::is_compact(list.shape(), list.len());
        (list.shape().to_vec(), list.len(), list.unlisted().name(), is_compact)
    }

    fn coords<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let list = &self.0.list;
        let mut all = Vec::with_capacity(list.len() * list.shape().len());
        list.for_each(|index, _| all.extend(index.iter().map(|&at| at as i64)));
        Ok(PyArray1::from_vec(py, all).reshape([list.len(), list.shape().len()])?.into_any())
    }

    fn values<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.list.values())
    }

    fn to_dense<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(to_numpy(py, py.detach(|| self.0.list.to_dense())?))
    }

    /// The modes and the notes.
    fn description<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(py, &(&self.0.modes, &self.0.notes, ()))?)
    }

    /// The same entries with another description.
    fn described(&self, modes: &Bound<'_, PyAny>, notes: Vec<String>) -> Outcome<Self> {
        let mut events = Events::new(self.0.list.clone(), depythonize(modes)?)?;
        (events.notes, events.is_open) = (notes, self.0.is_open);
        Ok(events.into())
    }

    /// Keeps or drops the slabs that `choices` name for each mode.
    fn narrow(
        &self,
        py: Python<'_>,
        choices: Vec<(String, Vec<String>)>,
        keep: bool,
    ) -> Outcome<Self> {
        let narrow = |events: Events, (mode, slabs): &(String, Vec<String>)| {
            if keep { events.select(mode, slabs) } else { events.without(mode, slabs) }
        };
        Ok(py.detach(|| choices.iter().try_fold(self.0.clone(), narrow))?.into())
    }

    /// Keeps the slabs of these numbers in each mode that has any.
    fn take(&self, py: Python<'_>, slabs: Vec<(usize, Vec<usize>)>) -> Outcome<Self> {
        let take = |events: Events, (mode, kept): &(usize, Vec<usize>)| events.take(*mode, kept);
        Ok(py.detach(|| slabs.iter().try_fold(self.0.clone(), take))?.into())
    }

    fn arranged_like(&self, py: Python<'_>, model: &Fitted, free: Option<usize>) -> Outcome<Self> {
        let (modes, shape) = (&model.0.modes, model.0.fit.shape());
        Ok(py.detach(|| self.0.clone().arranged_like(modes, &shape, free))?.into())
    }

    /// `source` is the path that the data was read from.
    fn save(
        &self,
        py: Python<'_>,
        path: PathBuf,
        source: Option<PathBuf>,
        overwrite: bool,
    ) -> Outcome<Vec<String>> {
        Ok(py.detach(|| {
            if overwrite {
                return self.0.overwrite(&path);
            }
            Dataset::check_output(
                &path,
                &source.iter().map(PathBuf::as_path).collect::<Vec<&Path>>(),
            )?;
            self.0.save(&path)
        })?)
    }

    /// As `polyad._core.project`.
    fn project<'py>(
        &self,
        py: Python<'py>,
        model: &Fitted,
        mode: usize,
    ) -> Outcome<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let mut watcher = Watcher::default();
        let found = py.detach(|| model.0.projection_sparse(&self.0, mode, &mut watcher));
        watcher.raised.map_or(Ok(()), Err)?;
        projected(py, model, found?)
    }

    /// This partition's answer.
    fn answer(&self, py: Python<'_>, request: &[u8]) -> Outcome<Vec<u8>> {
        let request: Request = decode(request).map_err(polyad::Error::from)?;
        let partition = self.1.get_or_init(|| Partition::new(self.0.list.clone()));
        Ok(py.detach(|| partition.answer(&request).map(|own| encode(&remote::Answer::Ok(own))))?)
    }

    /// The answers of several partitions, added in order.
    #[staticmethod]
    fn combine(answers: Vec<PyBackedBytes>) -> Outcome<Vec<u8>> {
        let mut all = answers.iter().map(|own| decode::<remote::Answer<Answer>>(own).flatten());
        let first = all.next().ok_or_else(|| invalid("there is no answer"))?;
        Ok(encode(&all.fold(first, |sum, own| {
            let mut sum = sum?;
            sum.absorb(own?);
            Ok(sum)
        })))
    }

    /// What the cells without a row are, if a long table is best kept as a list.
    #[staticmethod]
    fn form_of_table(
        shape: Vec<usize>,
        column: &str,
        values: PyReadonlyArray1<'_, f64>,
        repeats: bool,
    ) -> PyResult<Option<&'static str>> {
        Ok(polyad_io::listed_form(&shape, column, values.as_slice()?, repeats).map(Unlisted::name))
    }

    #[staticmethod]
    fn is_compact(shape: Vec<usize>, listed: usize) -> bool {
        Sparse::is_compact(&shape, listed)
    }
}

/// A list, or an object with the attributes of `polyad._dask.Partitions`.
#[derive(FromPyObject)]
pub(crate) enum Listed<'py> {
    Local(Py<List>),
    Remote(Given<'py>),
}

impl Listed<'_> {
    /// As [`watched`].
    fn watched<R: Send>(
        &self,
        py: Python<'_>,
        progress: Option<Bound<'_, PyAny>>,
        work: impl FnOnce(Listing<'_>, &mut dyn Observer) -> polyad::Result<R> + Send,
    ) -> Outcome<(R, Option<PyErr>)> {
        match self {
            Self::Remote(given) => watched(py, given, progress, |data, observer| {
                work(Listing::Remote(&|request| Ok(data.reply(request)?)), observer)
            }),
            Self::Local(list) => {
                let mut watcher = Watcher::new(progress)?;
                let result = py.detach(|| work(Listing::Local(&list.get().0.list), &mut watcher));
                match (result, watcher.raised) {
                    (Err(_), Some(raised)) => Err(raised.into()),
                    (result, raised) => Ok((result?, raised)),
                }
            }
        }
    }
}

#[pyfunction]
pub(crate) fn fit_sparse(
    py: Python<'_>,
    data: Listed<'_>,
    settings: &Bound<'_, PyDict>,
    progress: Option<Bound<'_, PyAny>>,
) -> Outcome<(Fitted, Option<PyErr>)> {
    let options = options(settings)?;
    let (fit, raised) =
        data.watched(py, progress, |data, observer| options.fit_sparse(data, observer))?;
    Ok((Fitted(ModelFile::new(AnyFit::Real(fit), Vec::new())), raised))
}

/// The selection, and its text.
#[pyfunction]
pub(crate) fn select_rank_sparse<'py>(
    py: Python<'py>,
    data: Listed<'py>,
    settings: &Bound<'py, PyDict>,
    progress: Option<Bound<'py, PyAny>>,
) -> Outcome<(Bound<'py, PyAny>, String)> {
    let options = options(settings)?;
    let (selection, raised) =
        data.watched(py, progress, |data, observer| options.select_rank_sparse(data, observer))?;
    raised.map_or(Ok(()), Err)?;
    Ok((pythonize(py, &selection)?, selection.to_string()))
}
