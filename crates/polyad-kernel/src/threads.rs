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

    /// `work(0)`, …, `work(tasks - 1)`, in order, for short tasks. The caller works too, so no time is
    /// lost while the pool wakes.
    pub fn map<R: Send>(self, tasks: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
        self.collect(tasks, work, Self::on_pool)
    }

    /// The same for long tasks. They get threads of their own, so that no pass waits behind them.
    pub fn map_long<R: Send>(self, tasks: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
        self.collect(tasks, work, Self::on_new_threads)
    }

    /// `run` calls its second argument on this thread and on as many helpers as its first says.
    fn collect<R: Send>(
        self,
        tasks: usize,
        work: impl Fn(usize) -> R + Sync,
        run: fn(usize, &(dyn Fn() + Sync)),
    ) -> Vec<R> {
        cancel::point();
        let work = |task| (cancel::point(), work(task)).1;
        if tasks <= 1 || self.count() == 1 {
            return (0..tasks).map(work).collect();
        }
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(tasks)));
        run(self.count().min(tasks) - 1, &|| {
            while let task = next.fetch_add(1, Ordering::Relaxed)
                && task < tasks
            {
                // A task that unwinds leaves none for the other threads.
                let result =
                    catch_unwind(AssertUnwindSafe(|| work(task))).unwrap_or_else(|cause| {
                        next.store(tasks, Ordering::Relaxed);
                        resume_unwind(cause)
                    });
                results.lock().expect("pushing does not panic").push((task, result));
            }
        });
        let mut results = results.into_inner().expect("pushing does not panic");
        results.sort_unstable_by_key(|(task, _)| *task);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn on_new_threads(helpers: usize, drain: &(dyn Fn() + Sync)) {
        std::thread::scope(|scope| {
            // If the system refuses a thread, the others do its share.
            (0..helpers).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, drain)));
            drain();
        });
    }

    fn on_pool(helpers: usize, drain: &(dyn Fn() + Sync)) {
        let Some(pool) = pool() else { return drain() };
        let finished = AtomicUsize::new(0);
        pool.1.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    drain();
                    finished.fetch_add(1, Ordering::Relaxed);
                    pool.1.spawn(linger);
                });
            }
            drain();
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

#[test]
fn a_short_map_does_not_wait_for_a_long_one() {
    let (started, is_over) = (AtomicUsize::new(0), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            Threads::ALL.map_long(Threads::ALL.count(), |_| {
                started.fetch_add(1, Ordering::SeqCst);
                while is_over.load(Ordering::SeqCst) == 0 {
                    std::thread::yield_now();
                }
            })
        });
        while started.load(Ordering::SeqCst) < Threads::ALL.count() {
            std::thread::yield_now();
        }
        assert_eq!(Threads::ALL.map(3, |task| task), [0, 1, 2]);
        is_over.store(1, Ordering::SeqCst);
    });
}
