//! The report of a speech separation.
