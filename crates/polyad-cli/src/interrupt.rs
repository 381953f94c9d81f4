//! Ctrl-C. It ends the process and leaves no half-written file; but a fit may first save its model.

use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::SIGINT;
use signal_hook::low_level::emulate_default_handler;

static PATIENT: AtomicBool = AtomicBool::new(false);
static PRESSED: AtomicBool = AtomicBool::new(false);

/// Takes over Ctrl-C. If the system refuses, it keeps its usual effect.
pub(crate) fn listen() {
    let _ = ctrlc::set_handler(|| {
        if PRESSED.swap(true, Ordering::Relaxed) || !PATIENT.load(Ordering::Relaxed) {
            // Dying by the signal tells a shell to end its loop too.
            polyad_io::output::abandon(|| _ = emulate_default_handler(SIGINT));
        }
    });
}

/// From now on the first Ctrl-C only makes the returned test true. The second ends the process.
pub(crate) fn defer() -> impl Fn() -> bool {
    PATIENT.store(true, Ordering::Relaxed);
    || PRESSED.load(Ordering::Relaxed)
}
