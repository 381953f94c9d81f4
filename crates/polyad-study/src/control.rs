//! What the caller of a study decides: its seed, size and threads, and when to give up.

use std::sync::atomic::AtomicBool;

use polyad::random::{Generator, generator};
use polyad::{Result, require};

/// The most trials of one setting.
const MOST_TRIALS: usize = 10_000_000;

/// How to run a study. Its results depend on `seed` and `trials` alone, apart from times.
#[derive(Clone, Copy, Debug, Default)]
pub struct Control<'a> {
    /// Fixes every random choice, in place of the study's own seed.
    pub seed: Option<u64>,
    /// The trials of each setting, in place of the study's own number.
    pub trials: Option<usize>,
    /// The most threads.
    pub threads: Option<usize>,
    /// Ends the study when another thread sets it.
    pub stop: Option<&'a AtomicBool>,
}

impl Control<'_> {
    /// Runs `usual` trials in parallel, or as many as were asked for. Each has a generator of its
    /// own, which depends on its number alone, so different settings meet the same random numbers.
    pub fn trials<R: Send>(
        &self,
        usual: usize,
        trial: impl Fn(&mut Generator) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let count = self.trials.unwrap_or(usual);
        require!(
            (1..=MOST_TRIALS).contains(&count),
            "trials is {count}; it must be from 1 to {MOST_TRIALS}"
        );
        let run = |number: usize| trial(&mut generator(self.seed.unwrap_or(0), 1 + number as u64));
        polyad::batch(count, self.threads, self.stop, run).into_iter().collect()
    }
}
