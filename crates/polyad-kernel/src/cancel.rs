//! Ends a long call that has no partial result to return. The call unwinds from its next [`point`],
//! as a cancelled query does in Salsa, so the code between needs no way to report it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

thread_local! {
    static SHOULD_END: Cell<Option<Box<dyn FnMut() -> bool>>> = const { Cell::new(None) };
}

struct Cancelled;

/// The result of `work`, or `None` once `should_end` has said so. That is asked often, on this
/// thread alone, so it must be cheap. The program must be built to unwind on a panic, as by default.
///
/// ```
/// use polyad_kernel::{Threads, cancel::unless};
///
/// let squares = || Threads::ALL.map(1000, |n| n * n).len();
/// assert_eq!(unless(|| false, squares), Some(1000));
/// assert_eq!(unless(|| true, squares), None);
/// ```
pub fn unless<R>(
    should_end: impl FnMut() -> bool + 'static,
    work: impl FnOnce() -> R,
) -> Option<R> {
    let outer = SHOULD_END.replace(Some(Box::new(should_end)));
    let result = catch_unwind(AssertUnwindSafe(work));
    SHOULD_END.set(outer);
    match result {
        Err(payload) if !payload.is::<Cancelled>() => resume_unwind(payload),
        other => other.ok(),
    }
}

/// A place where work may be abandoned. There is one before each task of [`crate::Threads::map`].
pub fn point() {
    if let Some(mut should_end) = SHOULD_END.take() {
        if should_end() {
            resume_unwind(Box::new(Cancelled));
        }
        SHOULD_END.set(Some(should_end));
    }
}
