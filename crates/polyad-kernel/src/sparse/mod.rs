//! Passes over the listed entries of a sparse tensor. The entries are sorted once for each mode, so
//! that a task owns whole rows of that mode's factor: it sums over their entries and updates them in
//! place, with no lock and no buffer of the factor's size.
//!
//! Fibres are not compressed as in Smith and Karypis (2015). Those of real counts hold a few
//! entries, and the mispredicted branch at each one's end costs more than the products that it saves.

mod gather;
mod loadings;
mod order;
mod pages;
mod pass;

pub use loadings::{Loadings, add_gram, add_product, pitch};
pub use order::Order;
pub use pages::zeros;
pub use pass::{Batch, LEAST_MEAN, Misfit, Sum, Totals, Update, update_from};
