//! Many small jobs at once, one to a thread.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use polyad_kernel::Threads;

use crate::{AnyFit, Error, Options, Progress, Result, Tensor};

/// `job(0)`, …, `job(count - 1)` across at most `threads`. Once `stop` is set, jobs that have not
/// begun fail instead.
pub fn batch<R: Send>(
    count: usize,
    threads: Option<usize>,
    stop: Option<&AtomicBool>,
    job: impl Fn(usize) -> Result<R> + Sync,
) -> Vec<Result<R>> {
    let stopped = || stop.is_some_and(|stop| stop.load(Ordering::Relaxed));
    Threads::at_most(threads).map_long(count, |number| {
        if stopped() { Err(Error::Source("the work was interrupted".into())) } else { job(number) }
    })
}

impl Options {
    /// Fits each tensor, with the result that it would have alone. One that fails loses no other.
    /// Setting `stop` ends the running fits with their best models.
    ///
    /// ```
    /// use polyad::{Options, Tensor, ndarray::Array4};
    ///
    /// let mut stack = Array4::<f64>::ones((3, 4, 5, 6));
    /// stack[[1, 0, 0, 0]] = f64::INFINITY;
    /// let tensors = stack.outer_iter().map(|x| Tensor::new(x, None)).collect::<Result<Vec<_>, _>>()?;
    /// let fits = Options::new(1).fit_many(&tensors, None);
    /// assert!(fits[0].is_ok() && fits[1].is_err() && fits[2].is_ok());
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn fit_many(
        &self,
        tensors: &[Tensor<'_>],
        stop: Option<&AtomicBool>,
    ) -> Vec<Result<AnyFit>> {
        // With fewer tensors than threads, the fits share the spare ones.
        let spare = Threads::at_most(self.threads).count() / tensors.len().max(1);
        let each = Self {
            threads: Some(spare.max(1).min(self.threads.unwrap_or(usize::MAX))),
            ..self.clone()
        };
        let watch = |_: &Progress| match stop {
            Some(stop) if stop.load(Ordering::Relaxed) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        batch(tensors.len(), self.threads, stop, |number| {
            each.fit_any(&tensors[number], &mut { watch })
        })
    }
}
