//! Progress, cancellation and the time limit, which all go through one callback.

use std::ops::ControlFlow;
use std::time::Instant;

use crate::{Model, c64, named};

named! {
    /// Why a fit ended.
    pub enum StopReason as "stop reason" {
        /// Further steps would change the model by less than the tolerance.
        Converged = "converged",
        /// No step could lower the cost, although the model is not at a minimum.
        Stalled = "stalled",
        /// It used all its iterations.
        MaxIter = "max_iter",
        /// It used all its time.
        TimeLimit = "time_limit",
        /// Its observer ended it.
        Cancelled = "cancelled",
    }
}

named! {
    /// What a fit is doing.
    pub enum Stage as "stage" {
        /// Compressing the data and solving the small problem.
        Starting = "starting",
        /// Iterating on the data.
        Fitting = "fitting",
    }
}

/// The state of a running fit.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What the fit is doing.
    pub stage: Stage,
    /// Iterations on the data so far, over all starts.
    pub iteration: usize,
    /// The latest entry of the history, or NaN before the first.
    pub error: f64,
    /// Seconds since the fit began.
    pub seconds: f64,
}

/// Watches a fit from the thread that called it. `()` watches nothing.
///
/// ```
/// use std::ops::ControlFlow;
/// use polyad::{Options, Progress, StopReason, Tensor, ndarray::Array3};
///
/// let x = Array3::from_shape_fn((9, 9, 9), |(i, j, k)| ((i * j + k) as f64).sin());
/// let mut impatient = |_: &Progress| ControlFlow::Break(());
/// let fit = Options::new(3).fit_any(&Tensor::new(&x, None)?, &mut impatient)?;
/// assert_eq!(fit.summary().stop_reason, StopReason::Cancelled);
/// # Ok::<(), polyad::Error>(())
/// ```
pub trait Observer {
    /// Called after every step, so it must be cheap. `Break` ends the fit with its best model.
    fn observe(&mut self, progress: &Progress) -> ControlFlow<()>;

    /// Called after every iteration on the data, with a way to get its model.
    fn iterate(&mut self, _model: &dyn Fn() -> Model<c64>) {}
}

impl Observer for () {
    fn observe(&mut self, _: &Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

impl<F: FnMut(&Progress) -> ControlFlow<()>> Observer for F {
    fn observe(&mut self, progress: &Progress) -> ControlFlow<()> {
        self(progress)
    }
}

/// Tells the observer of each step, and remembers whether the fit must end.
pub(crate) struct Monitor<'a> {
    observer: &'a mut dyn Observer,
    began: Instant,
    time_limit: f64,
    progress: Progress,
    /// The change between successive tensors that ends a run.
    pub change_tol: Option<f64>,
    /// Seconds to keep back from the time limit, for what follows the last step.
    pub reserve: f64,
    pub stop: Option<StopReason>,
}

impl<'a> Monitor<'a> {
    pub fn new(observer: &'a mut dyn Observer, time_limit: Option<f64>) -> Self {
        let progress =
            Progress { stage: Stage::Starting, iteration: 0, error: f64::NAN, seconds: 0.0 };
        let time_limit = time_limit.unwrap_or(f64::INFINITY);
        Self {
            observer,
            began: Instant::now(),
            time_limit,
            progress,
            change_tol: None,
            reserve: 0.0,
            stop: None,
        }
    }

    /// Reports a step: an iteration on the data if it has an `error`. Returns whether to go on.
    pub fn step(&mut self, error: Option<f64>) -> bool {
        if self.stop.is_some() {
            return false;
        }
        self.progress.stage = if error.is_some() { Stage::Fitting } else { Stage::Starting };
        self.progress.iteration += usize::from(error.is_some());
        self.progress.error = error.unwrap_or(self.progress.error);
        self.progress.seconds = self.seconds();
        if self.observer.observe(&self.progress).is_break() {
            self.stop = Some(StopReason::Cancelled);
        } else if self.progress.seconds + self.reserve >= self.time_limit {
            self.stop = Some(StopReason::TimeLimit);
        }
        self.stop.is_none()
    }

    pub fn show(&mut self, model: &dyn Fn() -> Model<c64>) {
        self.observer.iterate(model);
    }

    pub fn seconds(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }
}
