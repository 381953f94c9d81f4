//! Bindings for speech.

use numpy::PyReadonlyArray2;
use polyad::ndarray::{Array2, ArrayView2};
use polyad_signal::speech::{self, Channels, Options, Recording};
use pyo3::prelude::*;

use crate::arrays::to_numpy;
use crate::errors::Outcome;
use crate::observer::abandonable;
use crate::options::whole;

/// Samples × channels.
#[derive(FromPyObject)]
enum Audio<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
}

type Count<'py> = Option<Bound<'py, PyAny>>;

fn options(sources: Count<'_>, online: bool, repair: bool, threads: Count<'_>) -> Outcome<Options> {
    let count = |name, value: Count<'_>| value.map(|value| whole(name, &value)).transpose();
    Ok(Options {
        sources: count("sources", sources)?,
        online,
        repair,
        dereverb: false,
        threads: count("threads", threads)?,
    })
}

fn run<T: Copy + Into<f64> + Sync>(
    py: Python<'_>,
    mut audio: ArrayView2<'_, T>,
    sample_rate: f64,
    options: &Options,
    time_limit: Option<f64>,
) -> Outcome<(Array2<f64>, Vec<String>)> {
    let work = || {
        let plan = options.plan(&mut audio, sample_rate)?;
        Ok((plan.collect(&mut audio, || polyad::Result::Ok(()))?, plan.warnings))
    };
    py.detach(|| abandonable(time_limit, work))
}

/// The tracks, and any warnings. `stages` says whether to work online, to repair and to dereverberate.
#[pyfunction]
fn separate<'py>(
    py: Python<'py>,
    audio: Audio<'py>,
    sample_rate: f64,
    sources: Count<'py>,
    stages: (bool, bool, bool),
    threads: Count<'py>,
    time_limit: Option<f64>,
) -> Outcome<(Bound<'py, PyAny>, Vec<String>)> {
    let (online, repair, dereverb) = stages;
    let options = Options { dereverb, ..options(sources, online, repair, threads)? };
    let (tracks, warnings) = match audio {
        Audio::Double(audio) => run(py, audio.as_array(), sample_rate, &options, time_limit),
        Audio::Single(audio) => run(py, audio.as_array(), sample_rate, &options, time_limit),
    }?;
    Ok((to_numpy(py, tracks), warnings))
}

#[pyfunction]
fn repair_clicks<'py>(
    py: Python<'py>,
    audio: PyReadonlyArray2<'py, f64>,
    sample_rate: f64,
    time_limit: Option<f64>,
) -> Outcome<Bound<'py, PyAny>> {
    let audio = audio.as_array();
    let work = || speech::repair_clicks(audio, sample_rate);
    Ok(to_numpy(py, py.detach(|| abandonable(time_limit, work))?))
}

fn columns(py: Python<'_>, tracks: Channels) -> Bound<'_, PyAny> {
    to_numpy(
        py,
        Array2::from_shape_fn((tracks[0].len(), tracks.len()), |(n, track)| tracks[track][n]),
    )
}

#[pyclass(module = "polyad._core")]
struct SpeechStream(speech::Stream);

#[pymethods]
impl SpeechStream {
    #[new]
    fn new(
        channels: &Bound<'_, PyAny>,
        sample_rate: f64,
        sources: Count<'_>,
        repair: bool,
        threads: Count<'_>,
    ) -> Outcome<Self> {
        let options = options(sources, true, repair, threads)?;
        Ok(Self(speech::Stream::new(&options, whole("channels", channels)?, sample_rate)?))
    }

    fn delay(&self) -> usize {
        self.0.delay()
    }

    fn push<'py>(&mut self, py: Python<'py>, block: Audio<'py>) -> Outcome<Bound<'py, PyAny>> {
        let block = match block {
            Audio::Double(block) => block.as_array().read(0..usize::MAX),
            Audio::Single(block) => block.as_array().read(0..usize::MAX),
        }?;
        Ok(columns(py, py.detach(|| self.0.push(&block))?))
    }

    fn finish<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyAny> {
        columns(py, py.detach(|| self.0.finish()))
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<SpeechStream>()?;
    module.add_function(wrap_pyfunction!(repair_clicks, module)?)?;
    module.add_function(wrap_pyfunction!(separate, module)?)
}
