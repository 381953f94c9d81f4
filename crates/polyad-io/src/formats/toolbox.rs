//! The objects of MATLAB toolboxes: `tensor` and `sptensor` of the Tensor Toolbox, and `dataset`
//! of PLS_Toolbox. In a file each is a struct, with the name of its class or known by its fields.
//! The N-way Toolbox keeps an array `X` unfolded, with its shape in `DimX`.

use polyad::text;

use super::ReadOptions;
use super::sparse::{Entries, narrow};
use super::variables::{Fields, Item, field};
use crate::error::{Parsed, fault};
use crate::values::all_slabs;
use crate::{Dataset, Values, limits};

/// A `DimX` is sought among this many variables.
const MOST_NEIGHBOURS: usize = 1000;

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

pub(crate) fn is_sparse(class: Option<&str>, fields: &Fields<'_>) -> bool {
    class == Some("sptensor") || ["subs", "vals"].iter().all(|name| field(fields, name).is_some())
}

/// The shape that a tensor states. pyttb calls it `shape`.
fn stated_shape(fields: &Fields<'_>) -> Option<Vec<usize>> {
    counts(&["size", "shape", "siz"].iter().find_map(|name| field(fields, name))?.vector()?, 0)
}

/// The shape of the array that a record stands for, if it is one of these objects.
pub(crate) fn shape(class: Option<&str>, fields: &Fields<'_>) -> Option<Vec<usize>> {
    match field(fields, "data") {
        _ if is_sparse(class, fields) => {
            stated_shape(fields).or_else(|| Some(entries(fields).ok()?.shape()))
        }
        Some(Item::Numbers(shape, _)) if is_dataset(class, fields) => Some(shape.clone()),
        _ if class == Some("tensor") => stated_shape(fields),
        _ => None,
    }
}

/// The shape that the variable `DimX` beside a matrix `X` gives it.
pub(crate) fn folded(
    name: &str,
    shape: &[usize],
    neighbours: &[(String, Item<'_>)],
) -> Option<Vec<usize>> {
    let wanted =
        (shape.len() == 2).then(|| format!("Dim{}", name.rsplit('.').next().unwrap_or(name)))?;
    // The search is bounded, or a file of many matrices would take quadratic time.
    let mut near = neighbours.iter().take(MOST_NEIGHBOURS);
    let (_, sizes) = near.find(|(known, _)| known.eq_ignore_ascii_case(&wanted))?;
    counts(&sizes.vector()?, 1).filter(|sizes| sizes.len() > 2)
}

/// A matrix whose rows run over the first modes and whose columns over the others, as an array.
pub(crate) fn fold(name: &str, matrix: Values, shape: &[usize]) -> Parsed<Dataset> {
    let splits = |modes: usize| limits::entries(&shape[..modes]).ok() == Some(matrix.shape()[0]);
    if limits::entries(shape)? != limits::entries(matrix.shape())? || !(0..=shape.len()).any(splits)
    {
        return Err(fault!(
            "{name} is {}, which is no unfolding of the {} that its Dim variable states; correct that, or remove it",
            text::shape(matrix.shape()),
            text::shape(shape)
        ));
    }
    let note = format!("folded {name} to {}, as MATLAB's reshape does", text::shape(shape));
    let columns = if matrix.packing().fortran_order { matrix } else { matrix.permuted(&[1, 0]) };
    Ok(Dataset { notes: vec![note], ..columns.in_columns(shape)?.into() })
}

/// The entries of a sparse tensor, whose `subs` has a row of indices for each.
fn entries(fields: &Fields<'_>) -> Parsed<Entries> {
    let subs = array(fields, "subs")?;
    let (indices, stated) = (subs.reals().and_then(|all| counts(&all, 0)), stated_shape(fields));
    let modes = stated.as_ref().map_or(subs.shape().last().copied().unwrap_or(0), Vec::len);
    match (indices, array(fields, "vals")?.reals()) {
        (Some(indices), Some(values))
            if values.is_empty() || subs.shape() == [values.len(), modes] =>
        {
            let indices = indices.into_iter().map(narrow).take(values.len() * modes).collect();
            Ok(Entries { shape: stated, modes, indices, values, base: None })
        }
        _ => Err(fault!("a sparse tensor needs real vals, and a row of whole subs for each")),
    }
}

fn array(fields: &Fields<'_>, name: &str) -> Parsed<Values> {
    match field(fields, name) {
        Some(Item::Numbers(_, load)) => Ok(load()?.values),
        _ => Err(fault!("the object lacks the numbers of its field {name}")),
    }
}

/// Reads an object that has a [`shape`].
pub(crate) fn read(
    class: Option<&str>,
    fields: &Fields<'_>,
    options: &ReadOptions,
) -> Parsed<Dataset> {
    if is_sparse(class, fields) {
        entries(fields)?.read(options, &|entry| format!("row {} of subs", entry + 1))
    } else if is_dataset(class, fields) {
        dataset(fields, options)
    } else {
        Ok(array(fields, "data")?.in_columns(&stated_shape(fields).unwrap_or_default())?.into())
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
