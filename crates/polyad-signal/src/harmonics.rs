//! Harmonic retrieval.
