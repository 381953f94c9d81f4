//! Plots and self-contained HTML pages. They hold no script and load nothing, and every text from
//! a user is escaped.

mod heatmap;
mod page;
mod plot;
pub mod speech;
mod study;

pub use study::study_page;
