//! Long tables: a row for each entry, with a column for each mode and one for the value. A wide
//! table is the same with several columns of values.

mod body;
mod choice;
mod events;
mod index;
mod wide;

use std::collections::HashSet;

use body::Body;
use index::{Index, identify, place};
use polyad::{c64, text};

use super::number::{axis_among, is_gap};
use super::{Table, grid, label};
use crate::csv::AXIS_SUFFIX;
use crate::error::{Fault, Parsed, fault};
use crate::{Dataset, Layout, Mode, Unlisted, Values, limits};

/// In fewer rows than this, even the column of a mode may never repeat.
const FEW_ROWS: usize = 8;

const CHOOSE: &str =
    "name the columns of the modes and then that of the values with --columns (columns= in Python)";

/// Whether row `at` has an axis after two or more columns that the next row of numbers fills.
pub(super) fn heads_axis(table: &Table<'_>, at: usize) -> bool {
    let (row, Some(below)) = (table.rows[at], table.first_numbers(at)) else { return false };
    let Some((axis, _)) = axis_among(&row.cells().collect::<Vec<_>>(), table.decimal) else {
        return false;
    };
    let places = (0..axis.start).filter(|&column| !below.cell(column).is_empty()).count()
        + usize::from(body::lacks_corner(row, &table.rows[at + 1..]));
    let least = if table.layout() == Some(Layout::Wide) { 1 } else { 2 };
    // Below an empty corner, one cell too many is damage and no row number.
    let is_named = axis.start > 1 || (axis.start == 1 && !row.cell(0).is_empty());
    places >= least
        && (is_named || least == 1)
        && below.width() >= axis.end
        && row.numbers() <= axis.len()
}

/// Whether row `at` names the columns of rows that have `width` filled cells.
pub(super) fn is_header(table: &Table<'_>, at: usize, width: usize) -> bool {
    let row = table.rows[at];
    let mut seen = HashSet::new();
    let Some(&next) = table.rows.get(at + 1) else { return false };
    let filled = row.filled().count();
    // Only the column of row numbers that pandas and R write has no name.
    let covers =
        filled >= width || row.cell(0).is_empty() || body::lacks_corner(row, &table.rows[at + 1..]);
    // Rows with words for every mode and a gap for the value have no number.
    let has_rows = table.first_numbers(at).is_some()
        || (next.width() == row.width() && next.cells().any(is_gap));
    // A title lies above a grid, or above fuller names, or apart from names that are as full.
    let is_title = || match next.has_number() {
        true => {
            grid::Header::of_grid(table, at + 1).is_some_and(|header| header.has_both_axes(table))
        }
        false => {
            !next.cells().any(|cell| !cell.is_empty() && is_gap(cell))
                && next.filled().count() + usize::from(next.line > row.line + 1) > filled
        }
    };
    filled >= 3
        && covers
        && has_rows
        && (!row.has_number() || heads_axis(table, at))
        && !is_title()
        && row.filled().all(|column| seen.insert(row.cell(column)))
}

/// Whether the columns that are named, or else all, hold labels in place of values.
pub(super) fn is_log(table: &Table<'_>, header: usize) -> bool {
    let body = Body::new(table, Some(table.rows[header]), header + 1);
    let named =
        table.options.columns.as_ref().map(|names| names.iter().map(|name| body.find(name)));
    let rows = &table.rows[header + 1..];
    let is_even =
        rows.iter().filter(|row| row.width() == body.names.len()).count() > 9 * rows.len() / 10;
    match named {
        Some(mut columns) => columns.next_back().flatten().is_some_and(|last| body.is_text(last)),
        None => {
            let columns = usize::from(body.names.first() == Some(&""))..body.names.len();
            let texts = columns.clone().filter(|&at| body.is_text(at)).count();
            texts >= 2
                && rows.len() >= FEW_ROWS
                && is_even
                && !columns.clone().any(|at| body.is_numeric(at))
        }
    }
}

/// The part that each column plays.
struct Choice {
    modes: Vec<Index>,
    /// One column of values, or a real and an imaginary part, or the slabs of the mode `across`.
    values: Vec<usize>,
    across: Option<Mode>,
    notes: Vec<String>,
}

impl Choice {
    fn long(modes: Vec<Index>, values: Vec<usize>, notes: Vec<String>) -> Self {
        Self { modes, values, across: None, notes }
    }
}

/// Reads the rows from `first` on.
pub(super) fn read(table: &Table<'_>, header: Option<usize>, first: usize) -> Parsed<Dataset> {
    let mut body = Body::new(table, header.map(|at| table.rows[at]), first);
    let is_events = table.layout() == Some(Layout::Events);
    let choose = if is_events { events::choose } else { choice::choose };
    let Choice { modes: mut indices, values, across, notes } = choose(&mut body)?;
    let mut notes: Vec<String> = body.notes().chain(notes).collect();
    for mode in 0..indices.len() {
        let Some(joined) = indices[mode].without_case() else { continue };
        // Events cannot show whether two spellings are one thing, as rows that collide would.
        if is_events {
            notes.push(format!(
                "some labels in {} differ only in letter case or spaces, and were kept apart",
                body.name(joined.column)
            ));
            continue;
        }
        let mut trial: Vec<&Index> = indices.iter().collect();
        trial[mode] = &joined;
        if identify(&trial, body.rows) {
            notes.push(format!(
                "joined the labels in {} that differ only in letter case or spaces",
                body.name(joined.column)
            ));
            indices[mode] = joined;
        }
    }
    indices.iter_mut().for_each(Index::sort);
    let modes = indices.iter().map(|index| mode(&body, index, &mut notes));
    let mut modes = modes.collect::<Parsed<Vec<_>>>()?;
    if across.is_none()
        && values.len() <= 1
        && let Some(data) = events::list(&body, &indices, values.first().copied(), is_events)?
    {
        notes.extend(data.notes);
        return Ok(Dataset::new(data.values, modes, notes));
    }
    let mut shape: Vec<usize> = indices.iter().map(Index::len).collect();
    let parts = fill(&body, &indices, &values, &mut notes)?;
    let is_complex = across.is_none() && values.len() == 2;
    shape.extend(across.as_ref().map(|_| values.len()));
    modes.extend(across);
    let values = match is_complex {
        true => Values::from_slice(bytemuck::cast_slice::<f64, c64>(&parts), &shape),
        false => Values::from_reals(parts, &shape),
    };
    let mut data = Dataset::new(values, modes, notes);
    data.sort(indices.len()..shape.len());
    Ok(data)
}

fn mode(body: &Body<'_, '_>, index: &Index, notes: &mut Vec<String>) -> Parsed<Mode> {
    let name = body.name(index.column);
    if let Some(row) = index.rows_with("").next() {
        return Err(fault!(
            "line {} has no {name}; fill the cell, or remove the row",
            body.line(row)?
        ));
    }
    if let Some(stray) = index.stray_name() {
        // A sample called `blank` among numbered ones has a whole slab, and a slip one row.
        let mut rows = index.rows_with(stray);
        if let Some(row) = rows.next().filter(|_| is_gap(stray) || rows.next().is_none()) {
            return Err(fault!(
                "line {} has \"{stray:.40}\" where {name} needs a number; correct the cell, or remove the row",
                body.line(row)?
            ));
        }
        notes.push(format!("{name} holds labels, not an axis, because of \"{stray:.40}\""));
    }
    let own = (!body.names[index.column].is_empty()).then(|| label(&name));
    let mut mode = index.mode(own.transpose()?)?;
    if let Some(column) = body.find(&format!("{name}{AXIS_SUFFIX}")) {
        let mut axis = vec![None; index.len()];
        body.each(|number, row| {
            axis[index.slab(number)] = body.table.decimal.number(row.cell(column));
            Ok(())
        })?;
        mode.axis = axis.into_iter().collect::<Option<_>>().or(mode.axis);
    }
    Ok(mode)
}

/// The values of these `columns` for each entry of the array that `indices` span.
fn fill(
    body: &Body<'_, '_>,
    indices: &[Index],
    columns: &[usize],
    notes: &mut Vec<String>,
) -> Parsed<Vec<f64>> {
    let mut shape: Vec<usize> = indices.iter().map(Index::len).collect();
    shape.extend((columns.len() > 1).then_some(columns.len()));
    let given = body.cells.min(body.rows.saturating_mul(columns.len()));
    let size = limits::expanded(&shape, given).map_err(|why| fault!("{}; {CHOOSE}", why.0))?;
    let zero = body.table.options.unlisted == Some(Unlisted::Zero);
    let mut parts = vec![if zero { 0.0 } else { f64::NAN }; size];
    let mut listed = vec![false; size / columns.len()];
    body.each(|number, row| {
        let at = place(indices, number);
        if std::mem::replace(&mut listed[at], true) {
            return Err(first_repeat(body, indices)?);
        }
        for (part, &column) in parts[at * columns.len()..].iter_mut().zip(columns) {
            *part = row.value(column, body.table.decimal)?;
        }
        Ok(())
    })?;
    if !zero && body.rows < listed.len() {
        let unlisted = (listed.len() - body.rows) * columns.len();
        notes.push(format!("{unlisted} of {size} values have no row, and count as missing"));
    }
    Ok(parts)
}

/// Why the first row that repeats an earlier one cannot be placed.
fn first_repeat(body: &Body<'_, '_>, indices: &[Index]) -> Parsed<Fault> {
    let mut seen = HashSet::new();
    let number = (0..body.rows).find(|&row| !seen.insert(place(indices, row))).unwrap_or(0);
    let line = body.line(number)?;
    let earlier = (0..number).find(|&earlier| place(indices, earlier) == place(indices, number));
    let slab = |index: &Index| {
        format!("{} {:.40}", body.name(index.column), index.names[index.slab(number)])
    };
    Ok(fault!(
        "lines {} and {line} are both the entry of {}; remove one, or add a column that tells them apart; if the rows are events that add up, give --layout events (layout= in Python)",
        body.line(earlier.unwrap_or(number))?,
        text::list(indices.iter().map(slab))
    ))
}
