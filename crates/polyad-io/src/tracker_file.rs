//! The saved state of a tracker.
