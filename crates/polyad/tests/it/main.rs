//! The library as its users see it.

mod engine;
mod problems;
mod sources;
