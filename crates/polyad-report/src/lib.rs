//! Plots and offline HTML pages.

pub mod speech;
