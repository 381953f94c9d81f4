//! Data that Python reaches for us, such as a Dask array. Requests and answers travel as bytes;
//! workers answer them with the same passes as a local fit.

use std::sync::Mutex;

use polyad::source::{Description, Entries, Pass, PassError, Reading, Selection, Source, Sums};
use polyad::{Field, Tensor, Threads, c64};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::arrays::{Borrowed, Observed, tensor};
use crate::errors::{Outcome, invalid};

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
enum Request<'a, T: Field> {
    Pass(Pass<'a, T>),
    Sample(Reading, Selection),
}

pub(crate) type Answer<V> = Result<V, PassError>;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("requests and answers are plain data")
}

pub(crate) fn decode<V: DeserializeOwned>(bytes: &[u8]) -> Answer<V> {
    postcard::from_bytes(bytes).map_err(|error| {
        PassError::Source(format!(
            "a message is damaged ({error}); do all workers have this version of polyad?"
        ))
    })
}

/// Local data, or an object with the attributes of `polyad._dask.Chunks`.
#[derive(FromPyObject)]
pub(crate) enum Given<'py> {
    Remote { ask: Py<PyAny>, shape: Vec<usize>, example: Borrowed<'py>, weighted: bool },
    Local(Bound<'py, PyAny>),
}

/// The source of a fit.
pub(crate) enum Data<'a> {
    Local(Tensor<'a>),
    /// The function that answers, and the first exception that it raised or passed on.
    Remote(Description, &'a Py<PyAny>, Mutex<Option<PyErr>>),
}

impl Given<'_> {
    /// Runs `work` on the source. An exception from the source comes first, and is returned beside
    /// the result if there is one.
    pub fn with<R>(
        &self,
        work: impl FnOnce(&Data<'_>) -> polyad::Result<R>,
    ) -> Outcome<(R, Option<PyErr>)> {
        match self {
            Self::Local(pair) => {
                Ok((work(&Data::Local(tensor(&pair.extract::<Observed<'_>>()?)?))?, None))
            }
            Self::Remote { ask, shape, example, weighted } => {
                let description = Description {
                    shape: shape.clone(),
                    number_type: example.block().number_type(),
                    weighted: *weighted,
                    local: false,
                };
                let data = Data::Remote(description, ask, Mutex::default());
                let (result, raised) =
                    (work(&data), data.raised().and_then(|mut raised| raised.take()));
                match (result, raised) {
                    (Err(_), Some(raised)) => Err(raised.into()),
                    (result, raised) => Ok((result?, raised)),
                }
            }
        }
    }
}

impl Data<'_> {
    fn raised(&self) -> Option<std::sync::MutexGuard<'_, Option<PyErr>>> {
        if let Self::Remote(.., raised) = self { raised.lock().ok() } else { None }
    }

    /// Whether Ctrl-C came while a pass ran.
    pub fn is_interrupted(&self) -> bool {
        self.raised().is_some_and(|raised| raised.is_some())
    }

    /// The answer of data that Python reaches for us.
    pub fn reply<V: DeserializeOwned>(&self, request: &impl Serialize) -> Answer<V> {
        let Self::Remote(_, ask, _) = self else {
            return Err(PassError::Source("the data is not partitioned".into()));
        };
        Python::attach(|py| {
            let reply = ask
                .call1(py, (encode(request),))
                .and_then(|reply| reply.extract::<(PyBackedBytes, Option<Bound<'_, PyAny>>)>(py));
            let (answer, error) = match reply {
                Ok((bytes, interruption)) => {
                    (decode::<Answer<V>>(&bytes).flatten(), interruption.map(PyErr::from_value))
                }
                Err(error) => (Err(PassError::Source(error.to_string())), Some(error)),
            };
            self.raised()
                .into_iter()
                .zip(error)
                .for_each(|(mut raised, error)| *raised = Some(error));
            answer
        })
    }
}

impl<T: Field> Source<T> for Data<'_> {
    fn describe(&self) -> Description {
        match self {
            Self::Local(tensor) => tensor.description(),
            Self::Remote(description, ..) => description.clone(),
        }
    }

    fn run(&self, pass: &Pass<'_, T>, threads: Threads) -> Answer<Sums<T>> {
        match self {
            Self::Local(tensor) => tensor.run(pass, threads),
            Self::Remote(..) => self.reply(&Request::Pass(pass.clone())),
        }
    }

    fn sample(&self, reading: &Reading, selection: &Selection) -> Answer<Entries<T>> {
        match self {
            Self::Local(tensor) => tensor.sample(reading, selection),
            Self::Remote(..) => {
                self.reply(&Request::<T>::Sample(reading.clone(), selection.clone()))
            }
        }
    }

    fn array(&self) -> Option<&Tensor<'_>> {
        if let Self::Local(tensor) = self { Source::<T>::array(tensor) } else { None }
    }
}

/// One chunk's answer. The worker's own threads share the cores, so the pass takes one.
#[pyfunction]
pub(crate) fn answer(
    py: Python<'_>,
    request: &[u8],
    chunk: Observed<'_>,
    origin: Vec<usize>,
    whole: Vec<usize>,
) -> Outcome<Vec<u8>> {
    fn of<T: Field>(request: &[u8], chunk: &Tensor<'_>) -> Answer<Vec<u8>> {
        Ok(match decode::<Request<'_, T>>(request)? {
            Request::Pass(pass) => encode(&chunk.run(&pass, Threads::ONE)),
            Request::Sample(reading, selection) => {
                encode(&Source::<T>::sample(chunk, &reading, &selection))
            }
        })
    }
    let chunk = tensor(&chunk)?.placed(&origin, &whole)?;
    let complex = chunk.description().number_type.is_complex();
    py.detach(|| if complex { of::<c64>(request, &chunk) } else { of::<f64>(request, &chunk) })
        .map_err(|error| invalid(error.to_string()))
}

/// The answers of several chunks, added in order.
#[pyfunction]
pub(crate) fn combine(
    request: &[u8],
    answers: Vec<PyBackedBytes>,
    is_complex: bool,
    modes: usize,
) -> Outcome<Vec<u8>> {
    fn all<V: DeserializeOwned>(answers: &[PyBackedBytes]) -> Answer<Vec<V>> {
        answers.iter().map(|answer| decode::<Answer<V>>(answer).flatten()).collect()
    }
    fn of<T: Field>(request: &[u8], answers: &[PyBackedBytes], modes: usize) -> Answer<Vec<u8>> {
        Ok(match decode::<Request<'_, T>>(request)? {
            Request::Sample(..) => {
                encode(&all::<Entries<T>>(answers).map(|samples| Entries::join(&samples, modes)))
            }
            Request::Pass(pass) => encode(&all(answers).map(|parts| {
                let mut total = Sums::default();
                parts.into_iter().for_each(|part| total.absorb(part, &pass));
                total
            })),
        })
    }
    if is_complex {
        of::<c64>(request, &answers, modes)
    } else {
        of::<f64>(request, &answers, modes)
    }
    .map_err(|error| invalid(error.to_string()))
}
