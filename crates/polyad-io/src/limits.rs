//! How large and how deep a file may claim to be. Each limit is checked before memory is taken.

use polyad::{MAX_MODES, Sparse, text};

use crate::error::{Parsed, fault};

/// Deflate cannot shrink anything by more than this.
pub(crate) const MOST_DEFLATION: u64 = 1032;
/// Structs, cells and groups inside each other. People nest a handful.
const MOST_DEPTH: usize = 32;
/// Variables, fields and cells in one file, which leaves room for a million labels.
const MOST_ITEMS: usize = 1 << 21;

/// The number of entries in an array whose shape a file states.
pub(crate) fn entries(shape: &[usize]) -> Parsed<usize> {
    if shape.len() > MAX_MODES {
        return Err(fault!("an array has {} modes; the limit is {MAX_MODES}", shape.len()));
    }
    match shape.iter().try_fold(1_usize, |product, &size| product.checked_mul(size.max(1))) {
        Some(_) => Ok(shape.iter().product()),
        None => {
            Err(fault!("an array claims the shape {}; the file is damaged", text::shape(shape)))
        }
    }
}

/// The number of entries in the full array of which a file lists only `listed`.
pub(crate) fn expanded(shape: &[usize], listed: usize) -> Parsed<usize> {
    Sparse::check_expansion(shape, listed)?;
    entries(shape)
}

/// Counts the items of a nested file.
#[derive(Default)]
pub(crate) struct Budget(usize);

impl Budget {
    /// Admits `count` more items at this depth.
    pub fn spend(&mut self, count: usize, depth: usize) -> Parsed<()> {
        self.0 = self.0.saturating_add(count);
        if depth > MOST_DEPTH {
            Err(fault!("the file nests more than {MOST_DEPTH} levels deep; save the array alone"))
        } else if self.0 > MOST_ITEMS {
            Err(fault!(
                "the file has more than {MOST_ITEMS} variables, cells and labels; save the array alone"
            ))
        } else {
            Ok(())
        }
    }
}
