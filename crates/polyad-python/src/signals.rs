//! Bindings for signals. A result is a dictionary of its named arrays.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use polyad::ndarray::Array2;
use polyad::track::{AnyTracker, FORGET};
use polyad::{Field, c64, with_tracker};
use polyad_io::tracker_file;
use polyad_signal::cdma::Receiver;
use polyad_signal::directions::{self as arrays, SPACING};
use polyad_signal::radar::{Fmcw, Mimo};
use polyad_signal::unmix::{Unmixed, Unmixer};
use polyad_signal::{Named, Numbers, Outputs};
use polyad_study::signals::Scenario;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Borrowed, to_numpy};
use crate::errors::{Outcome, invalid};
use crate::observer::abandonable;
use crate::options::whole;

type Fields<'py> = Outcome<Bound<'py, PyDict>>;

fn array(py: Python<'_>, numbers: Numbers) -> Bound<'_, PyAny> {
    match numbers {
        Numbers::Real(array) => to_numpy(py, array),
        Numbers::Complex(array) => to_numpy(py, array),
    }
}

fn dictionary(py: Python<'_>, arrays: Named) -> Fields<'_> {
    let fields = PyDict::new(py);
    arrays.into_iter().try_for_each(|(name, numbers)| fields.set_item(name, array(py, numbers)))?;
    Ok(fields)
}

/// The arrays of an estimate, and its warnings.
fn estimate(py: Python<'_>, found: impl Outputs) -> Fields<'_> {
    let warnings = found.warnings().to_vec();
    let fields = dictionary(py, found.outputs())?;
    fields.set_item("warnings", warnings)?;
    Ok(fields)
}

type Count<'py> = Option<Bound<'py, PyAny>>;

fn optional(name: &str, count: Count<'_>) -> Outcome<Option<usize>> {
    count.map(|count| whole(name, &count)).transpose()
}

fn owned(matrix: Option<PyReadonlyArray2<'_, c64>>) -> Option<Array2<c64>> {
    matrix.map(|matrix| matrix.as_array().to_owned())
}

/// The codes and the pilots are `known`.
#[pyfunction]
fn cdma<'py>(
    x: Borrowed<'py>,
    users: Count<'py>,
    constellation: &str,
    known: [Option<PyReadonlyArray2<'py, c64>>; 2],
    differential: bool,
    seed: &Bound<'py, PyAny>,
    time_limit: Option<f64>,
) -> Fields<'py> {
    let (py, x, [codes, pilots]) = (seed.py(), x.block(), known.map(owned));
    let receiver = Receiver {
        users: optional("users", users)?,
        constellation: constellation.parse()?,
        codes,
        pilots,
        differential,
        seed: whole("seed", seed)?,
    };
    estimate(py, py.detach(|| abandonable(time_limit, || receiver.receive(x)))?)
}

#[pyfunction]
fn harmonics<'py>(
    py: Python<'py>,
    x: Borrowed<'py>,
    count: Count<'py>,
    damped: bool,
    time_limit: Option<f64>,
) -> Fields<'py> {
    let (x, count) = (x.block(), optional("count", count)?);
    estimate(
        py,
        py.detach(|| {
            abandonable(time_limit, || polyad_signal::harmonics::harmonics(x, count, damped))
        })?,
    )
}

#[pyfunction]
fn directions<'py>(
    py: Python<'py>,
    x: Borrowed<'py>,
    sources: Count<'py>,
    spacing: Option<f64>,
    positions: Option<PyReadonlyArray2<'py, f64>>,
    time_limit: Option<f64>,
) -> Fields<'py> {
    let (x, sources) = (x.block(), optional("sources", sources)?);
    let found = match (spacing, positions.as_ref().map(|positions| positions.as_array())) {
        (Some(_), Some(_)) => return Err(invalid("give spacing or positions, not both")),
        (_, Some(positions)) => {
            py.detach(|| abandonable(time_limit, || arrays::directions_at(x, sources, positions)))
        }
        _ => py.detach(|| {
            abandonable(time_limit, || arrays::directions(x, sources, spacing.unwrap_or(SPACING)))
        }),
    };
    estimate(py, found?)
}

#[pyfunction]
fn mimo_radar<'py>(
    py: Python<'py>,
    x: Borrowed<'py>,
    targets: Count<'py>,
    transmit_spacing: f64,
    spacing: f64,
    fluctuating: bool,
    time_limit: Option<f64>,
) -> Fields<'py> {
    let (x, targets) = (x.block(), optional("targets", targets)?);
    let radar = Mimo { transmit_spacing, spacing, fluctuating };
    estimate(py, py.detach(|| abandonable(time_limit, || radar.locate(x, targets)))?)
}

/// `chirp` is the carrier, the start frequency, the slope, the sample rate and the chirp period.
#[pyfunction]
fn fmcw_radar<'py>(
    x: Borrowed<'py>,
    targets: Count<'py>,
    chirp: (Option<f64>, Option<f64>, f64, f64, Option<f64>),
    spacing: f64,
    transmitters: &Bound<'py, PyAny>,
    keep_static: bool,
    time_limit: Option<f64>,
) -> Fields<'py> {
    let (py, x, targets) = (transmitters.py(), x.block(), optional("targets", targets)?);
    let ((carrier, start, slope, sample_rate, chirp_period), transmitters) =
        (chirp, whole("transmitters", transmitters)?);
    let samples = x.shape().last().copied().unwrap_or(0);
    let carrier = match (carrier, start) {
        (Some(carrier), None) => carrier,
        (None, Some(start)) => Fmcw::centre(start, slope, sample_rate, samples)?,
        _ => return Err(invalid("give one of carrier (the chirp's centre) and start_frequency")),
    };
    let radar =
        Fmcw { carrier, slope, sample_rate, chirp_period, spacing, transmitters, keep_static };
    let found = py.detach(|| abandonable(time_limit, || radar.locate(x, targets)))?;
    let unsigned = found.unsigned;
    let fields = estimate(py, found)?;
    fields.set_item("unsigned", unsigned)?;
    Ok(fields)
}

#[pyfunction]
fn unmix<'py>(
    x: Borrowed<'py>,
    sources: &Bound<'py, PyAny>,
    statistic: &str,
    gate: bool,
    time_limit: Option<f64>,
) -> Fields<'py> {
    fn fields<T: Field>(py: Python<'_>, found: Unmixed<T>) -> Fields<'_> {
        let (statistic, gated) = (found.statistic.name(), to_numpy(py, found.gated.clone()));
        let fields = dictionary(py, found.outputs())?;
        fields.set_item("statistic", statistic)?;
        fields.set_item("gated", gated)?;
        Ok(fields)
    }
    let (py, x) = (sources.py(), x.block());
    let unmixer =
        Unmixer { sources: whole("sources", sources)?, statistic: statistic.parse()?, gate };
    if x.number_type().is_complex() {
        fields(py, py.detach(|| abandonable(time_limit, || unmixer.unmix::<c64>(x)))?)
    } else {
        fields(py, py.detach(|| abandonable(time_limit, || unmixer.unmix::<f64>(x)))?)
    }
}

#[pyfunction]
fn scene<'py>(
    name: &str,
    shape: Option<Vec<Bound<'py, PyAny>>>,
    count: Option<Bound<'py, PyAny>>,
    noise: Option<&str>,
    snr: Option<f64>,
    constellation: &str,
    seed: &Bound<'py, PyAny>,
) -> Fields<'py> {
    let usual = Scenario::new(name.parse()?);
    let lengths = |shape: Vec<_>| shape.iter().map(|length| whole("a length", length)).collect();
    let scenario = Scenario {
        scene: usual.scene,
        shape: shape.map_or(Ok(usual.shape), lengths)?,
        count: count.map_or(Ok(usual.count), |count| whole("count", &count))?,
        noise: noise.map_or(Ok(usual.noise), str::parse)?,
        snr: snr.unwrap_or(usual.snr),
        constellation: constellation.parse()?,
        seed: whole("seed", seed)?,
    };
    dictionary(seed.py(), seed.py().detach(|| scenario.simulate())?)
}

/// A tracker that several threads may share.
#[pyclass(frozen, module = "polyad._core")]
struct Tracking(Mutex<AnyTracker>);

impl Tracking {
    /// The lock is taken without the GIL, so that neither waits for the other.
    fn with<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut AnyTracker) -> R + Send) -> R {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[pymethods]
impl Tracking {
    #[new]
    fn new(
        x: Borrowed<'_>,
        rank: &Bound<'_, PyAny>,
        forget: f64,
        time_limit: Option<f64>,
    ) -> Outcome<Self> {
        let (py, x, rank) = (rank.py(), x.block(), whole("rank", rank)?);
        Ok(Self(py.detach(|| abandonable(time_limit, || AnyTracker::new(x, rank, forget)))?.into()))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Outcome<Self> {
        Ok(Self(py.detach(|| tracker_file::load(&path))?.into()))
    }

    #[staticmethod]
    fn from_bytes(content: &[u8]) -> Outcome<Self> {
        Ok(Self(tracker_file::from_bytes(content)?.into()))
    }

    fn update<'py>(
        &self,
        py: Python<'py>,
        slice: Borrowed<'py>,
        time_limit: Option<f64>,
    ) -> Outcome<Bound<'py, PyAny>> {
        let slice = slice.block();
        let row = self.with(py, |any| {
            abandonable(
                time_limit,
                || with_tracker!(any, tracker => tracker.update(slice).map(Numbers::from)),
            )
        })?;
        Ok(array(py, row))
    }

    fn factors<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyAny>> {
        let factors = self.with(py, |any| match any {
            AnyTracker::Real(tracker) => (tracker.factors(), Vec::new()),
            AnyTracker::Complex(tracker) => (Vec::new(), tracker.factors()),
        });
        let real = factors.0.into_iter().map(|factor| to_numpy(py, factor));
        real.chain(factors.1.into_iter().map(|factor| to_numpy(py, factor))).collect()
    }

    fn slice<'py>(
        &self,
        py: Python<'py>,
        row: PyReadonlyArray1<'py, c64>,
    ) -> Outcome<Bound<'py, PyAny>> {
        let row = row.as_array().to_owned();
        let slice = self.with(py, |any| match any {
            AnyTracker::Real(tracker) => {
                tracker.slice(&row.mapv(|value| value.re)).map(Numbers::from)
            }
            AnyTracker::Complex(tracker) => tracker.slice(&row).map(Numbers::from),
        })?;
        Ok(array(py, slice))
    }

    /// The numbers of updates and of restarts.
    fn counts(&self, py: Python<'_>) -> (u64, u64) {
        self.with(py, |any| with_tracker!(any, tracker => (tracker.updates(), tracker.restarts())))
    }

    fn save(&self, py: Python<'_>, path: PathBuf, overwrite: bool) -> Outcome<()> {
        Ok(polyad_io::output::Content::Tracker.write(&path, &self.to_bytes(py), overwrite)?)
    }

    fn to_bytes(&self, py: Python<'_>) -> Vec<u8> {
        self.with(py, |any| tracker_file::to_bytes(any))
    }

    fn __str__(&self, py: Python<'_>) -> String {
        self.with(py, |any| with_tracker!(any, tracker => tracker.to_string()))
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cdma, module)?)?;
    module.add_function(wrap_pyfunction!(harmonics, module)?)?;
    module.add_function(wrap_pyfunction!(directions, module)?)?;
    module.add_function(wrap_pyfunction!(mimo_radar, module)?)?;
    module.add_function(wrap_pyfunction!(fmcw_radar, module)?)?;
    module.add_function(wrap_pyfunction!(unmix, module)?)?;
    module.add_function(wrap_pyfunction!(scene, module)?)?;
    module.add_class::<Tracking>()?;
    module.add("FORGET", FORGET)?;
    module.add("SPACING", SPACING)
}
