//! Simulators and Monte Carlo studies.

pub mod signals;
