//! The objects of MATLAB toolboxes: `tensor` and `sptensor` of the Tensor Toolbox, and `dataset`
//! of PLS_Toolbox. In a file each is a struct with the name of its class.

use polyad::text;

use super::ReadOptions;
use super::sparse::Entries;
use super::variables::{Fields, Item, field};
use crate::error::{Parsed, fault};
use crate::values::all_slabs;
use crate::{Dataset, Values};

/// Whole numbers from `least` up.
pub(crate) fn counts(values: &[f64], least: usize) -> Option<Vec<usize>> {
    let count =
        |&value: &f64| (value >= least as f64 && value.fract() == 0.0).then_some(value as usize);
    values.iter().map(count).collect()
}

/// A `dataset` keeps its fields when it is saved as a plain struct.
fn is_dataset(class: Option<&str>, fields: &Fields<'_>) -> bool {
    class == Some("dataset")
        || ["axisscale", "label"].iter().all(|name| field(fields, name).is_some())
}

/// The shape of the array that a record stands for, if it is one of these objects.
pub(crate) fn shape(class: Option<&str>, fields: &Fields<'_>) -> Option<Vec<usize>> {
    match (class, field(fields, "data")) {
        (Some("tensor" | "sptensor"), _) => counts(&field(fields, "size")?.vector()?, 0),
        (_, Some(Item::Numbers(shape, _))) if is_dataset(class, fields) => Some(shape.clone()),
        _ => None,
    }
}

fn array(fields: &Fields<'_>, name: &str) -> Parsed<Values> {
    match field(fields, name) {
        Some(Item::Numbers(_, load)) => load(),
        _ => Err(fault!("the object lacks the numbers of its field {name}")),
    }
}

/// Reads an object that has a [`shape`].
pub(crate) fn read(
    class: Option<&str>,
    fields: &Fields<'_>,
    options: &ReadOptions,
) -> Parsed<Dataset> {
    let shape = shape(class, fields).unwrap_or_default();
    match class {
        Some("tensor") => Ok(array(fields, "data")?.in_columns(&shape)?.into()),
        Some("sptensor") => {
            let indices = array(fields, "subs")?.reals().and_then(|indices| counts(&indices, 1));
            match (indices, array(fields, "vals")?.reals()) {
                (Some(indices), Some(values)) if indices.len() == values.len() * shape.len() => {
                    Entries { shape, indices, values, base: 1 }.expand(options)
                }
                _ => {
                    Err(fault!("the sptensor needs real values, and whole indices from 1 for each"))
                }
            }
        }
        _ => dataset(fields, options),
    }
}

/// The descriptive fields are cell arrays with a row for each mode. Their first column is the
/// content, and their second its name.
fn dataset(fields: &Fields<'_>, options: &ReadOptions) -> Parsed<Dataset> {
    let mut data = Dataset::from(array(fields, "data")?);
    let shape = data.values.shape().to_vec();
    let mut kept = all_slabs(&shape);
    for (number, (mode, &size)) in data.modes.iter_mut().zip(&shape).enumerate() {
        let cell = |name: &str, column: usize| match field(fields, name) {
            Some(Item::Cells(cells)) => cells.get(column * shape.len() + number),
            _ => None,
        };
        let names = [cell("title", 0), cell("axisscale", 1), cell("label", 1)];
        mode.name = names.into_iter().find_map(|name| name?.text());
        mode.axis = cell("axisscale", 0).and_then(Item::vector).filter(|axis| axis.len() == size);
        mode.labels = cell("label", 0).and_then(Item::texts).filter(|labels| labels.len() == size);

        let list = cell("include", 0).or(cell("includ", 0)).and_then(Item::vector);
        let Some(list) = list.filter(|_| !options.keep_all) else { continue };
        let Some(mut list) = counts(&list, 1).filter(|list| list.iter().all(|&at| at <= size))
        else {
            return Err(fault!(
                "the keep-list of mode {number} names slabs that do not exist; ignore it with --keep-all (keep_all=True in Python)"
            ));
        };
        list.sort_unstable();
        list.dedup();
        if list.len() < size {
            let dropped = (0..size).filter(|slab| list.binary_search(&(slab + 1)).is_err());
            data.notes.push(format!(
                "the file's keep-list leaves {} of {size} in {}, without {}; --keep-all (keep_all=True in Python) keeps everything",
                list.len(),
                mode.name.clone().unwrap_or_else(|| format!("mode {number}")),
                text::list(dropped.map(|slab| mode.slab_name(slab)))
            ));
        }
        kept[number] = list.iter().map(|slab| slab - 1).collect();
    }
    data.keep(&kept);
    Ok(data)
}
