//! Which columns of a long table are its modes, and which holds the values.

use polyad::text;

use super::body::Body;
use super::index::{Index, identify, leading, needed, span, without};
use super::{CHOOSE, Choice, FEW_ROWS, wide};
use crate::Layout;
use crate::csv::{AXIS_SUFFIX, PARTS};
use crate::error::{Parsed, fault};
use crate::formats::table::number::in_name;

/// What people call the column of values.
const VALUE_NAMES: [&str; 7] =
    ["value", "values", "val", "intensity", "signal", "fluorescence", "measurement"];
/// Room for every mode, and as many columns that are none.
const MOST_COLUMNS: usize = 2 * polyad::MAX_MODES;
/// The distinct cells that all columns together keep at first: about 10 MB.
const FIRST_CELLS: usize = 1 << 17;

pub(super) fn choose(body: &mut Body<'_, '_>) -> Parsed<Choice> {
    let layout = body.table.layout();
    if let Some(wanted) = &body.table.options.columns {
        let mut columns =
            wanted.iter().map(|name| body.column(name)).collect::<Parsed<Vec<_>>>()?;
        if layout == Some(Layout::Wide) {
            return wide::beside(body, &columns);
        }
        let values = columns.pop().filter(|_| columns.len() >= 2);
        let values = values
            .ok_or_else(|| fault!("--columns needs two or more modes, and then the values"))?;
        return Ok(Choice::long(body.index(&columns, usize::MAX)?, vec![values], Vec::new()));
    }
    let values = if layout == Some(Layout::Wide) { Vec::new() } else { named_values(body)? };
    let may_be_wide = values.is_empty() && layout != Some(Layout::Long);
    if may_be_wide && let Some(choice) = wide::by_axis(body)? {
        return Ok(choice);
    }
    let is_axis = |column: usize| {
        body.names[column].strip_suffix(AXIS_SUFFIX).is_some_and(|mode| body.find(mode).is_some())
    };
    let others = (0..body.names.len().min(MOST_COLUMNS))
        .filter(|&column| !values.contains(&column) && !is_axis(column));
    let mut indices = survey(body, &others.collect::<Vec<_>>())?;
    if may_be_wide && let Some(choice) = wide::by_rows(body, &indices)? {
        return Ok(choice);
    }
    if (MOST_COLUMNS..body.names.len())
        .any(|column| !body.names[column].is_empty() || body.is_numeric(column))
    {
        return Err(fault!(
            "a long table has at most {MOST_COLUMNS} columns; if each is a slab, give --layout grid or wide (layout= in Python)"
        ));
    }
    indices.retain(|index| index.names != [""]);
    among(body, indices, values)
}

/// Indexes the columns. Those with very many distinct cells are measurements or row numbers if the
/// others place the rows, and are indexed in full only if they do not.
fn survey(body: &mut Body<'_, '_>, columns: &[usize]) -> Parsed<Vec<Index>> {
    let mut most = FIRST_CELLS / columns.len().max(1);
    loop {
        let indices = body.index(columns, most)?;
        let places = |modes: Vec<&Index>| span(modes) / polyad::sparse::MOST_EXPANSION <= body.rows;
        if indices.iter().all(Index::is_complete)
            || leading(&indices, body.rows).is_some_and(places)
        {
            return Ok(indices);
        }
        most = most.saturating_mul(16);
    }
}

/// The columns of values that are named as such: one, or a real and an imaginary part.
pub(super) fn named_values(body: &Body<'_, '_>) -> Parsed<Vec<usize>> {
    if let Some(name) = &body.table.options.variable {
        return Ok(vec![body.column(name)?]);
    }
    if let [Some(re), Some(im)] = PARTS.map(|part| body.find(part)) {
        return Ok(vec![re, im]);
    }
    let is_named = |&column: &usize| {
        let word = body.names[column].split(['(', '[']).next().unwrap_or("").trim();
        VALUE_NAMES.contains(&word.to_lowercase().as_str()) && !body.is_text(column)
    };
    let named: Vec<usize> = (0..body.names.len()).filter(is_named).collect();
    Ok(if named.len() == 1 { named } else { Vec::new() })
}

/// Whether a column hardly repeats itself, like a measurement or a row number.
fn is_individual(index: &Index, rows: usize) -> bool {
    rows >= FEW_ROWS && 4 * index.len() > 3 * rows
}

fn among(body: &Body<'_, '_>, mut indices: Vec<Index>, mut values: Vec<usize>) -> Parsed<Choice> {
    let (rows, mut notes) = (body.rows, Vec::new());
    let all: Vec<usize> = indices.iter().map(|index| index.column).collect();
    // Row numbers without a name stay with their rows when pandas or R sorts or filters those.
    let has_header = body.names.iter().any(|name| !name.is_empty());
    let counts = |index: &Index| match body.names[index.column] {
        "" => index.counts_rows || (has_header && index.len() == rows),
        _ => index.counts_rows && rows >= FEW_ROWS,
    };
    if indices.len() + values.len() > 3 && counts(&indices[0]) {
        indices.remove(0);
    }
    if values.is_empty() {
        values.push(indices.remove(likely_values(body, &indices)?).column);
        notes.push(format!("took the values from {}", body.name(values[0])));
    }
    drop_extras(&mut indices, rows);
    if indices.len() < 2 {
        return Err(fault!(
            "a long table needs a column for each of two or more modes, and one for the values"
        ));
    }
    if let Some(index) = indices.iter().find(|index| rows >= FEW_ROWS && index.len() == rows) {
        return Err(fault!(
            "{} differs in every row, so it is no mode of a long table; {CHOOSE}, or give --layout grid",
            body.name(index.column)
        ));
    }
    let unused = all.iter().filter(|&column| {
        !values.contains(column) && indices.iter().all(|index| index.column != *column)
    });
    let unused: Vec<String> = unused.map(|&column| body.name(column)).collect();
    if !unused.is_empty() {
        notes.push(format!(
            "left out {}, which the other columns make needless; to choose, {CHOOSE}",
            text::list(unused)
        ));
    }
    Ok(Choice::long(indices, values, notes))
}

/// The column of measurements, or the one without which the table is full, or else the last.
fn likely_values(body: &Body<'_, '_>, indices: &[Index]) -> Parsed<usize> {
    let rows = body.rows;
    let numeric: Vec<usize> = (0..indices.len()).filter(|&at| indices[at].is_numeric()).collect();
    let measured: Vec<usize> =
        numeric.iter().copied().filter(|&at| is_individual(&indices[at], rows)).collect();
    let completes = |&at: &usize| {
        let others = without(indices.iter(), indices[at].column);
        span(others.iter().copied()) == rows && identify(&others, rows)
    };
    match measured[..] {
        [only] => Ok(only),
        // Measurements with a unit in each cell: reading them names the first.
        [] if indices.last().is_some_and(|last| {
            is_individual(last, rows) && last.names.iter().all(|name| in_name(name).is_some())
        }) =>
        {
            Ok(indices.len() - 1)
        }
        [] => (numeric.iter().copied().rfind(completes).or(numeric.last().copied()))
            .ok_or_else(|| fault!("no column of the table holds numbers")),
        _ => Err(wide::in_doubt(body, measured.iter().map(|&at| indices[at].column))),
    }
}

/// Drops the columns that are no modes: remarks, further measurements, constants, and whatever
/// only describes the entries of a well-filled array, such as the group of each sample.
fn drop_extras(indices: &mut Vec<Index>, rows: usize) {
    for at in (0..indices.len()).rev() {
        let index = &indices[at];
        // One sample alone is still the first mode.
        let is_constant = index.len() == 1 && at > 0;
        let is_extra = is_individual(index, rows) || index.names.iter().any(String::is_empty);
        if indices.len() > 2
            && (is_constant || (is_extra && identify(&without(indices.iter(), index.column), rows)))
        {
            indices.remove(at);
        }
    }
    let needed = needed(&indices.iter().collect::<Vec<_>>(), rows, 2);
    if rows >= FEW_ROWS && span(needed.iter().copied()) < 2 * rows {
        let needed: Vec<usize> = needed.iter().map(|index| index.column).collect();
        indices.retain(|index| needed.contains(&index.column));
    }
}
