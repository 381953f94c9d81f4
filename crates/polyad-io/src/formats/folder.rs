//! A folder of grids, stacked as samples in the natural order of their names.

use std::path::{Path, PathBuf};

use polyad::text;

use super::{ReadOptions, extension, table};
use crate::error::{Parsed, fault};
use crate::interpolate::{describe, places, resample, same_axis};
use crate::values::Bytes;
use crate::{Dataset, Error, Mode, Result, Values, limits};

/// How the names of exported tables end.
const TABLES: [&str; 8] = ["csv", "tsv", "txt", "dat", "asc", "prn", "xlsx", "xlsm"];
/// Grids are compared with this many kinds, so that a folder of all different ones is quick too.
const MOST_KINDS: usize = 64;

/// A table in a folder.
pub(crate) struct Member {
    pub path: PathBuf,
    /// The file's name.
    pub name: String,
    /// Its name without the extension.
    pub sample: String,
}

/// The tables of a folder in natural order, and the names of whatever else is in it.
pub(crate) fn members(folder: &Path) -> Result<(Vec<Member>, Vec<String>)> {
    let (mut tables, mut others) = (Vec::new(), Vec::new());
    let failed = |error| Error::Read(folder.into(), error);
    for entry in folder.read_dir().map_err(failed)? {
        let path = entry.map_err(failed)?.path();
        let [name, sample] = [path.file_name(), path.file_stem()]
            .map(|name| name.unwrap_or_default().to_string_lossy().into_owned());
        // Systems hide their own files behind a point, and Excel its locks behind `~$`.
        if name.starts_with('.') || name.starts_with("~$") {
            continue;
        } else if TABLES.contains(&extension(&path).as_str()) && !path.is_dir() {
            tables.push(Member { path, name, sample });
        } else {
            others.push(name);
        }
    }
    tables.sort_by(|a, b| table::natural_order(&a.sample, &b.sample).then(a.name.cmp(&b.name)));
    others.sort();
    Ok((tables, others))
}

pub(crate) fn read(folder: &Path, options: &ReadOptions) -> Result<Dataset> {
    let (tables, mut others) = members(folder)?;
    let mut grids = Vec::new();
    for member in tables {
        let bytes = Bytes::of_file(&member.path)?;
        if table::is_prose(&bytes) {
            others.push(member.name);
            continue;
        }
        let grid = super::parse(bytes, "", options).and_then(|grid| match grid.values.shape() {
            [_, _] if !grid.values.is_complex() => Ok(grid),
            _ => Err(fault!("this is not a grid of real numbers")),
        });
        let grid =
            grid.map_err(|why| fault!("{}; mend the file, or move it out of the folder", why.0));
        grids.push((grid.map_err(|fault| fault.in_file(&member.path))?, member));
    }
    let mut data = stack(grids, options.align).map_err(|fault| fault.in_file(folder))?;
    if !others.is_empty() {
        data.notes.push(format!("left out what is not a grid: {}", text::list(others)));
    }
    Ok(data)
}

fn axes(grid: &Dataset) -> Option<[&[f64]; 2]> {
    Some([grid.modes[0].axis.as_deref()?, grid.modes[1].axis.as_deref()?])
}

fn same_grid(first: &Dataset, second: &Dataset) -> bool {
    let same = |(a, b): (&Mode, &Mode)| match (&a.axis, &b.axis) {
        (Some(a), Some(b)) => same_axis(a, b),
        _ => a.axis == b.axis && a.labels == b.labels,
    };
    first.values.shape() == second.values.shape() && first.modes.iter().zip(&second.modes).all(same)
}

fn outline(grid: &Dataset) -> String {
    match axes(grid) {
        Some([rows, columns]) => format!("{} by {}", describe(rows), describe(columns)),
        None => format!("{} with its own labels", text::shape(grid.values.shape())),
    }
}

/// The grid that most files have, or the first of several such.
fn commonest<'a>(grids: impl Iterator<Item = &'a Dataset>) -> Option<&'a Dataset> {
    let mut kinds: Vec<(&Dataset, usize)> = Vec::new();
    for grid in grids {
        match kinds.iter().position(|(kind, _)| same_grid(kind, grid)) {
            Some(kind) => kinds[kind].1 += 1,
            None if kinds.len() < MOST_KINDS => kinds.push((grid, 1)),
            None => {}
        }
    }
    kinds.into_iter().rev().max_by_key(|(_, count)| *count).map(|(kind, _)| kind)
}

fn stack(grids: Vec<(Dataset, Member)>, align: bool) -> Parsed<Dataset> {
    let Some(common) = commonest(grids.iter().map(|(grid, _)| grid)).cloned() else {
        return Err(fault!(
            "the folder holds no grid in a file that ends in .{}",
            TABLES.join(", .")
        ));
    };
    let odd: Vec<_> = grids.iter().filter(|(grid, _)| !same_grid(&common, grid)).collect();
    let mut notes = Vec::new();
    if !odd.is_empty() {
        let named = text::list(
            odd.iter().map(|(grid, file)| format!("{} has {}", file.name, outline(grid))),
        );
        let possible = axes(&common).is_some() && odd.iter().all(|(grid, _)| axes(grid).is_some());
        if !(align && possible) {
            let cure = if possible {
                "--align (align=True in Python) interpolates them on to the common grid"
            } else {
                "without numbers on both axes they cannot be aligned"
            };
            return Err(fault!(
                "the grids differ: the common one is {}, but {named}; {cure}",
                outline(&common)
            ));
        }
        notes.push(format!(
            "interpolated on to {}, with gaps where a file does not reach: {named}",
            outline(&common)
        ));
    }
    let shape = [&[grids.len()], common.values.shape()].concat();
    let listed = grids.iter().map(|(grid, _)| grid.values.shape().iter().product::<usize>()).sum();
    let (mut values, mut labels) =
        (Vec::with_capacity(limits::expanded(&shape, listed)?), Vec::new());
    for (grid, file) in grids {
        let own = grid.values.block().to_vec::<f64>();
        values.extend(match axes(&grid).zip(axes(&common)) {
            Some((from, to)) => {
                resample(&own, from[1].len(), &places(from[0], to[0]), &places(from[1], to[1]))
            }
            None => own,
        });
        if labels.last() == Some(&file.sample) {
            return Err(fault!("two files are named {}; move one out of the folder", file.sample));
        }
        notes.extend(grid.notes.iter().map(|note| format!("{}: {note}", file.name)));
        labels.push(file.sample);
    }
    let samples = Mode { name: Some("sample".into()), axis: None, labels: Some(labels) };
    Ok(Dataset::new(
        Values::from_reals(values, &shape),
        [vec![samples], common.modes].concat(),
        notes,
    ))
}
