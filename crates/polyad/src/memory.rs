//! Refuses a job that cannot fit in memory, before it allocates.

use sysinfo::System;

use crate::{Result, require, text};

/// Below this many bytes, asking the system would cost a small job more than it could save.
const SURELY_FITS: f64 = 2e8;

/// Refuses a job, called `what`, that needs more `bytes` than the system has available.
///
/// ```
/// assert!(polyad::memory::check("this", 1e30).unwrap_err().to_string().contains("GB"));
/// ```
pub fn check(what: &str, bytes: f64) -> Result<()> {
    if bytes <= SURELY_FITS {
        return Ok(());
    }
    // Where the system does not tell, the job is tried.
    let Ok(mut system) = System::new() else { return Ok(()) };
    system.refresh_memory();
    let allowed = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    let allowed = allowed.min(address_space_left(&mut system).unwrap_or(u64::MAX));
    let available =
        system.available_memory().saturating_add(system.free_swap()).min(allowed) as f64;
    let [needed, left] = [bytes, available].map(|bytes| text::number(bytes / 1e9));
    require!(
        bytes <= available,
        "{what} needs about {needed} GB of memory, and {left} GB are available"
    );
    Ok(())
}

/// What `ulimit -v` leaves this process, if it is set. Only Linux enforces it.
#[cfg(target_os = "linux")]
fn address_space_left(system: &mut System) -> Option<u64> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::As).current?;
    let own = sysinfo::get_current_pid().ok()?;
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[own]), false);
    Some(limit.saturating_sub(system.process(own)?.virtual_memory()))
}

#[cfg(not(target_os = "linux"))]
fn address_space_left(_: &mut System) -> Option<u64> {
    None
}

/// The bytes that a fit takes beside its data. `by_row` is for a solver with a Gram matrix a row.
pub(crate) fn of_fit(shape: &[usize], rank: usize, parts: usize, by_row: bool) -> f64 {
    /// Copies of the factors: gradients, trial steps, secant pairs, sketches and rival starts.
    const COPIES: f64 = 45.0;
    let (rows, rank, modes) =
        (shape.iter().map(|&size| size as f64).sum::<f64>(), rank as f64, shape.len() as f64);
    let grams = (modes * modes + 8.0 * modes + if by_row { 3.0 * rows } else { 0.0 }) * rank * rank;
    8.0 * parts as f64 * (COPIES * rows * rank + grams)
}
