//! A rayon pool of our own, rebuilt after a fork, and an ordered parallel map on it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cancel;

/// Waiting by spinning is quicker than sleeping, up to about this long.
const SPIN: Duration = Duration::from_micros(300);

/// The process that built the pool, and the pool. No lock guards it: a fork could inherit one held.
static POOL: ArcSwapOption<(u32, ThreadPool)> = ArcSwapOption::const_empty();

static AVAILABLE: LazyLock<usize> = LazyLock::new(|| {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    asked.filter(|&count| count > 0).unwrap_or_else(cores)
});

/// How many threads a piece of work may use, the caller's included. Results never depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(usize);

impl Threads {
    /// The calling thread alone.
    pub const ONE: Self = Self(1);
    /// Every core, or `RAYON_NUM_THREADS`.
    pub const ALL: Self = Self(usize::MAX);

    /// At most `limit` threads, or [`Threads::ALL`].
    pub fn at_most(limit: Option<usize>) -> Self {
        limit.map_or(Self::ALL, |limit| Self(limit.max(1)))
    }

    /// The number of threads that will run.
    pub fn count(self) -> usize {
        if self.0 == 1 { 1 } else { self.0.min(*AVAILABLE) }
    }

    /// `work(0)`, …, `work(tasks - 1)`, in order. The caller works too, so no time is lost while
    /// the pool wakes.
    pub fn map<R: Send>(self, tasks: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
        cancel::point();
        let work = |task| (cancel::point(), work(task)).1;
        if tasks <= 1 || self.count() == 1 {
            return (0..tasks).map(work).collect();
        }
        let results = Mutex::new(Vec::with_capacity(tasks));
        self.for_each(tasks, &|task| {
            let result = work(task);
            results.lock().expect("pushing does not panic").push((task, result));
        });
        let mut results = results.into_inner().expect("pushing does not panic");
        results.sort_unstable_by_key(|(task, _)| *task);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn for_each(self, tasks: usize, work: &(dyn Fn(usize) + Sync)) {
        let Some(pool) = pool() else { return (0..tasks).for_each(work) };
        let (next, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let drain = || {
            while let task = next.fetch_add(1, Ordering::Relaxed)
                && task < tasks
            {
                work(task);
            }
        };
        let helpers = self.count().min(tasks) - 1;
        pool.1.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    drain();
                    finished.fetch_add(1, Ordering::Relaxed);
                    pool.1.spawn(linger);
                });
            }
            if let Err(unwinding) = catch_unwind(AssertUnwindSafe(drain)) {
                next.store(tasks, Ordering::Relaxed);
                resume_unwind(unwinding);
            }
            let start = Instant::now();
            while finished.load(Ordering::Relaxed) < helpers && start.elapsed() < SPIN {
                std::thread::yield_now();
            }
        });
    }
}

/// Keeps a helper awake until its next job. Waking takes as long as a pass over a small tensor.
fn linger() {
    let start = Instant::now();
    while rayon::yield_now() == Some(rayon::Yield::Idle) && start.elapsed() < SPIN {
        std::thread::yield_now();
    }
}

/// This process's pool, or `None` if the system refuses more threads.
fn pool() -> Option<Arc<(u32, ThreadPool)>> {
    let process = std::process::id();
    if let Some(pool) = POOL.load_full().filter(|pool| pool.0 == process) {
        return Some(pool);
    }
    let builder = ThreadPoolBuilder::new().num_threads(*AVAILABLE - 1);
    let pool = Arc::new((process, builder.thread_name(|n| format!("polyad-{n}")).build().ok()?));
    // A pool inherited through a fork has no threads, and dropping it would signal them.
    std::mem::forget(POOL.swap(Some(pool.clone())).filter(|old| old.0 != process));
    Some(pool)
}
