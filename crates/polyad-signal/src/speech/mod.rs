//! Blind speech separation.
