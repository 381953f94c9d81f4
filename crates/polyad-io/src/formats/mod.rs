//! The file formats, and the choice among them.

pub(crate) mod npy;
pub(crate) mod npz;

use std::path::Path;

use crate::dataset::Bytes;
use crate::error::{Parsed, fault};
use crate::{Dataset, Result};

/// How to read a file.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The array to take from a file that holds several.
    pub variable: Option<String>,
}

/// Reads an array, with whatever the file says of its modes.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    let bytes = Bytes::of_file(path)?;
    let dataset = if bytes.starts_with(npy::MAGIC) {
        npy::read(bytes).map(Dataset::from)
    } else if bytes.starts_with(npz::MAGIC) {
        npz::read(&bytes, options)
    } else {
        Err(fault!("this is not a .npy or .npz file"))
    };
    dataset.map_err(|fault| fault.in_file(path))
}

/// The place of the array that `variable` names, or else of the one with most claim to be the data.
pub(crate) fn pick(arrays: &[(String, Vec<usize>)], variable: Option<&str>) -> Parsed<usize> {
    let listed = |places: &[usize]| {
        let describe =
            |&at: &usize| format!("{} ({})", arrays[at].0, polyad::text::shape(&arrays[at].1));
        places.iter().map(describe).collect::<Vec<_>>().join(", ")
    };
    let with_modes = |least: usize| -> Vec<usize> {
        (0..arrays.len())
            .filter(|&at| arrays[at].1.iter().filter(|&&size| size > 1).count() >= least)
            .collect()
    };
    if let Some(variable) = variable {
        let place = arrays.iter().position(|(name, _)| name == variable);
        return place.ok_or_else(|| {
            fault!(
                "there is no array named {variable:?}; the file holds: {}",
                listed(&with_modes(0))
            )
        });
    }
    match [3, 2, 0].into_iter().map(with_modes).find(|places| !places.is_empty()).as_deref() {
        Some(&[only]) => Ok(only),
        Some(several) => Err(fault!(
            "the file holds several arrays: {}; name one with --variable (variable= in Python)",
            listed(several)
        )),
        None => Err(fault!("the file holds no array of numbers")),
    }
}
