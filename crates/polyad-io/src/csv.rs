//! Writes CSV that spreadsheets open safely: users' text stays text, and numbers keep every digit.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Write};

use polyad::Field;
use polyad::ndarray::ArrayView2;

use crate::values::advance;
use crate::{Dataset, Mode};

/// The columns of a complex value.
pub(crate) const PARTS: [&str; 2] = ["real", "imag"];
/// Added to a mode's name for the column of its axis, where its own column holds labels.
pub(crate) const AXIS_SUFFIX: &str = " axis";

fn starts_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Text as a cell. It gets an apostrophe where a spreadsheet would run it as a formula, and quotes
/// where it holds a separator.
///
/// ```
/// assert_eq!(polyad_io::csv::cell("=1+1"), "'=1+1");
/// assert_eq!(polyad_io::csv::cell("lake, north"), "\"lake, north\"");
/// ```
pub fn cell(text: &str) -> Cow<'_, str> {
    let text: Cow<'_, str> =
        if starts_formula(text) { format!("'{text}").into() } else { text.into() };
    // Spreadsheets in much of Europe split at semicolons.
    if text.contains([',', ';', '\t', '"', '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text
    }
}

/// Text without the apostrophe that [`cell`] gave it.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| starts_formula(text)).unwrap_or(cell)
}

/// Writes a comma and each part of a number. A missing value leaves its cells empty.
fn write_number<T: Field>(out: &mut impl Write, value: T) -> io::Result<()> {
    [value.re(), value.im()][..T::PARTS].iter().try_for_each(|part| match part.is_nan() {
        true => write!(out, ","),
        false => write!(out, ",{part:?}"),
    })
}

/// The heads of a mode's columns, and the cells of each of its slabs: its label, its position on
/// the axis, or both. A mode with neither counts its slabs from 1.
fn index_cells(mode: &Mode, name: &str, size: usize) -> (String, Vec<String>) {
    let own = |slab: usize| match &mode.labels {
        Some(labels) => cell(&labels[slab]).into_owned(),
        None => mode.slab_name(slab),
    };
    match mode.labels.as_ref().and(mode.axis.as_ref()) {
        Some(axis) => (
            format!("{},{}", cell(name), cell(&format!("{name}{AXIS_SUFFIX}"))),
            Vec::from_fn(size, |slab| format!("{},{}", own(slab), axis[slab])),
        ),
        None => (cell(name).into(), Vec::from_fn(size, own)),
    }
}

/// Writes a matrix with a header of `columns`, and the labels and axis of `rows` before each row.
/// A complex column becomes two. Pass it to [`output::write`](crate::output::write) to make a file.
///
/// ```
/// use polyad::ndarray::array;
/// use polyad_io::{Mode, csv};
///
/// let labels = Some(vec!["lake".into(), "=river".into()]);
/// let samples = Mode { name: Some("sample".into()), axis: None, labels };
/// let mut text = Vec::new();
/// csv::write_matrix(&mut text, &samples, &["score"], array![[0.5], [2.0]].view())?;
/// assert_eq!(text, b"sample,score\nlake,0.5\n'=river,2.0\n");
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn write_matrix<T: Field>(
    out: &mut impl Write,
    rows: &Mode,
    columns: &[impl AsRef<str>],
    matrix: ArrayView2<'_, T>,
) -> io::Result<()> {
    if !rows.suits(matrix.nrows()) || columns.len() != matrix.ncols() {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "the labels do not match the matrix",
        ));
    }
    let (head, cells) = index_cells(rows, rows.name.as_deref().unwrap_or("index"), matrix.nrows());
    write!(out, "{head}")?;
    for name in columns.iter().map(AsRef::as_ref) {
        if T::COMPLEX {
            PARTS
                .iter()
                .try_for_each(|part| write!(out, ",{}", cell(&format!("{name} {part}"))))?;
        } else {
            write!(out, ",{}", cell(name))?;
        }
    }
    for (cells, row) in cells.iter().zip(matrix.rows()) {
        write!(out, "\n{cells}")?;
        row.iter().try_for_each(|&value| write_number(out, value))?;
    }
    writeln!(out)
}

/// The heads of the columns that hold components.
///
/// ```
/// assert_eq!(polyad_io::csv::components(2), ["component 0", "component 1"]);
/// ```
pub fn components(rank: usize) -> Vec<String> {
    Vec::from_fn(rank, |number| format!("component {number}"))
}

/// A mode whose slabs all have their own name, as the rows of a long table need.
fn distinguished(mode: &Mode, size: usize) -> Mode {
    let mut seen = HashSet::new();
    let names = || (0..size).map(|slab| mode.slab_name(slab));
    if names().all(|name| !name.trim().is_empty() && seen.insert(name.trim().to_owned())) {
        return mode.clone();
    }
    let labels = names().zip(1..).map(|(name, number)| format!("{name} ({number})"));
    Mode { labels: Some(labels.collect()), ..mode.clone() }
}

/// Writes the heads of a long table's modes. Returns the cells of each mode's slabs.
pub(crate) fn write_heads(
    out: &mut impl Write,
    modes: &[Mode],
    shape: &[usize],
) -> io::Result<Vec<Vec<String>>> {
    let mut taken: HashSet<String> = PARTS.into_iter().chain(["value"]).map(Into::into).collect();
    let mut columns = Vec::new();
    for (number, (mode, &size)) in modes.iter().zip(shape).enumerate() {
        let usable =
            |name: &String| name.contains(char::is_alphabetic) && taken.insert(name.to_lowercase());
        let name = mode.name.clone().filter(usable).unwrap_or_else(|| format!("mode_{number}"));
        let (head, cells) = index_cells(&distinguished(mode, size), &name, size);
        write!(out, "{head},")?;
        columns.push(cells);
    }
    Ok(columns)
}

pub(crate) fn write_row<T: Field>(
    out: &mut impl Write,
    columns: &[Vec<String>],
    index: &[usize],
    value: T,
) -> io::Result<()> {
    for (mode, &slab) in index.iter().enumerate() {
        out.write_all(if mode == 0 { b"" } else { b"," })?;
        out.write_all(columns[mode][slab].as_bytes())?;
    }
    write_number(out, value)?;
    out.write_all(b"\n")
}

/// Writes data as a long table.
pub(crate) fn write_long<T: Field>(out: &mut impl Write, data: &Dataset) -> io::Result<()> {
    let shape = data.values.shape();
    let columns = write_heads(out, &data.modes, shape)?;
    writeln!(out, "{}", if T::COMPLEX { PARTS.join(",") } else { "value".into() })?;
    let mut index = vec![0; shape.len()];
    for value in data.values.block().to_vec::<T>() {
        write_row(out, &columns, &index, value)?;
        advance(&mut index, shape);
    }
    Ok(())
}
