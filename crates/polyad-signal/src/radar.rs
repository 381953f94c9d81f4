//! Radar.
