//! Plots and self-contained HTML pages. They hold no script and load nothing, and every text from
//! a user is escaped.

mod decomposition;
mod fit;
mod fluorescence;
mod heatmap;
mod labels;
mod page;
mod plot;
mod residuals;
mod sparse;
pub mod speech;
mod study;
mod validation;

pub use decomposition::{decomposition_fragment, decomposition_page};
pub use fit::{Extras, fit_fragment, fit_page};
pub use study::study_page;
