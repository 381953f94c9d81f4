//! Progress callbacks and Ctrl-C, while a fit runs without the GIL.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use polyad::Observer;
use polyad_cli::Bar;
use pyo3::exceptions::{PyStopIteration, PyTimeoutError};
use pyo3::prelude::*;

use crate::errors::{Outcome, invalid};

/// Seconds between looks for Ctrl-C. Each takes the GIL, which a busy thread may hold for 5 ms.
const SIGNAL_INTERVAL: f64 = 0.1;

/// The state of a running fit.
#[pyclass(frozen, get_all, module = "polyad")]
pub(crate) struct Progress {
    stage: &'static str,
    iteration: usize,
    error: f64,
    seconds: f64,
}

#[pymethods]
impl Progress {
    fn __repr__(&self) -> String {
        let Self { stage, iteration, error, seconds } = self;
        format!(
            "Progress(stage='{stage}', iteration={iteration}, error={error}, seconds={seconds})"
        )
    }
}

/// Runs `work` on another thread, while this one looks for Ctrl-C and then sets the flag.
/// Returns the result, and that exception.
pub(crate) fn interruptible<R: Send>(
    py: Python<'_>,
    work: impl FnOnce(&AtomicBool) -> R + Send,
) -> (R, Option<PyErr>) {
    let (stop, mut raised) = (AtomicBool::new(false), None);
    let result = py.detach(|| {
        let (working, finished) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let worker = scope.spawn(|| (work(&stop), drop(working)).0);
            while finished.recv_timeout(Duration::from_secs_f64(SIGNAL_INTERVAL))
                == Err(RecvTimeoutError::Timeout)
            {
                raised = raised.take().or_else(|| Python::attach(|py| py.check_signals().err()));
                stop.store(raised.is_some(), Ordering::Relaxed);
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    });
    (result, raised)
}

/// Runs `work`, which has no partial result, unless Ctrl-C or the `time_limit` ends it with an
/// exception. The GIL must be released.
pub(crate) fn abandonable<R>(
    time_limit: Option<f64>,
    work: impl FnOnce() -> polyad::Result<R>,
) -> Outcome<R> {
    let limit = time_limit.unwrap_or(f64::INFINITY);
    if limit.is_nan() || limit < 0.0 {
        return Err(invalid(format!("time_limit is {limit}; it must be 0 or more seconds")));
    }
    let (began, mut looked, (raise, raised)) = (Instant::now(), 0.0, mpsc::channel());
    let should_end = move || {
        let seconds = began.elapsed().as_secs_f64();
        let error = if seconds >= limit {
            Some(PyTimeoutError::new_err(format!(
                "there was no result within the time limit of {limit} s"
            )))
        } else if seconds >= looked + SIGNAL_INTERVAL {
            looked = seconds;
            Python::attach(|py| py.check_signals().err())
        } else {
            None
        };
        error.is_some_and(|error| raise.send(error).is_ok())
    };
    match polyad::cancel::unless(should_end, work) {
        Some(result) => Ok(result?),
        None => Err(raised.recv().expect("only an exception ends the work").into()),
    }
}

/// Ends a fit when Python raises, and keeps the exception.
#[derive(Default)]
pub(crate) struct Watcher {
    callback: Option<Py<PyAny>>,
    bar: Option<Bar>,
    looked: f64,
    pub raised: Option<PyErr>,
}

impl Watcher {
    /// `progress` is a function, or whether to draw a bar.
    pub fn new(progress: Option<Bound<'_, PyAny>>) -> Outcome<Self> {
        Ok(match progress {
            None => Self::default(),
            Some(callback) if callback.is_callable() => {
                Self { callback: Some(callback.unbind()), ..Self::default() }
            }
            Some(flag) => {
                let draws: bool = flag
                    .extract()
                    .map_err(|_| invalid("progress must be a function, True or False"))?;
                Self { bar: draws.then(Bar::default), ..Self::default() }
            }
        })
    }
}

impl Observer for Watcher {
    fn observe(&mut self, progress: &polyad::Progress) -> ControlFlow<()> {
        if let Some(bar) = &mut self.bar {
            bar.observe(progress)?;
        }
        if self.callback.is_none() && (progress.seconds - self.looked).abs() < SIGNAL_INTERVAL {
            return ControlFlow::Continue(());
        }
        self.looked = progress.seconds;
        let &polyad::Progress { stage, iteration, error, seconds, .. } = progress;
        Python::attach(|py| {
            let call = |callback: &Py<PyAny>| {
                callback
                    .call1(py, (Progress { stage: stage.name(), iteration, error, seconds },))
                    .map(drop)
            };
            let Err(error) =
                py.check_signals().and_then(|()| self.callback.as_ref().map_or(Ok(()), call))
            else {
                return ControlFlow::Continue(());
            };
            self.raised = (!error.is_instance_of::<PyStopIteration>(py)).then_some(error);
            ControlFlow::Break(())
        })
    }
}
