//! Tables of events: each row counts once, or as often as a column says, at the cell of its labels.

use polyad::{Unlisted, text};

use super::body::Body;
use super::choice::named_values;
use super::index::Index;
use super::{Choice, FEW_ROWS};
use crate::Dataset;
use crate::error::{Parsed, fault};
use crate::events::{listed_form, names_counts};
use crate::formats::sparse::{hint, listed, narrow};

/// The modes are the columns that are named, or else all in which a label recurs.
pub(super) fn choose(body: &mut Body<'_, '_>) -> Parsed<Choice> {
    let options = body.table.options;
    let mut columns = match &options.columns {
        Some(names) => names.iter().map(|name| body.column(name)).collect::<Parsed<Vec<_>>>()?,
        None => (0..body.names.len()).collect(),
    };
    let mut values = named_values(body)?;
    values.truncate(1);
    if values.is_empty() {
        let counts = |&column: &usize| names_counts(body.names[column]) && body.is_numeric(column);
        values.extend((0..body.names.len()).rfind(counts));
    }
    columns.retain(|column| !values.contains(column));
    if columns.len() > 2 * polyad::MAX_MODES {
        return Err(fault!(
            "the table has {} columns; name those of the modes with --columns",
            columns.len()
        ));
    }
    let (mut modes, mut notes) = (body.index(&columns, usize::MAX)?, Vec::new());
    if options.columns.is_none() {
        let is_unique = |index: &mut Index| body.rows >= FEW_ROWS && index.len() == body.rows;
        modes.retain(|index| index.names != [""]);
        let unique =
            text::list(modes.extract_if(.., is_unique).map(|index| body.name(index.column)));
        notes.extend(
            (!unique.is_empty()).then(|| format!("left out {unique}, where every row differs")),
        );
    }
    if modes.len() < 2 {
        return Err(fault!("a table of events needs a column for each of two or more modes"));
    }
    notes.push(match values.first() {
        Some(&column) => format!("took the values from {}", body.name(column)),
        None => format!("counted each of the {} rows as one event", body.rows),
    });
    Ok(Choice::long(modes, values, notes))
}

/// The table as a list, if it is one of events or would be a large and nearly empty array. Without a
/// `column` of values each row counts once.
pub(super) fn list(
    body: &Body<'_, '_>,
    modes: &[Index],
    column: Option<usize>,
    is_events: bool,
) -> Parsed<Option<Dataset>> {
    let (shape, given): (Vec<_>, _) =
        (modes.iter().map(Index::len).collect(), body.table.options.unlisted);
    let span = super::index::span(modes);
    // A table that is at least half full is an array, unless a column of counts may repeat its rows.
    let may_count = given.is_none() && column.is_some_and(|at| names_counts(body.names[at]));
    if !is_events && given != Some(Unlisted::Zero) && span <= 2 * body.rows && !may_count {
        return Ok(None);
    }
    let mut values = vec![1.0; body.rows];
    if let Some(column) = column {
        body.each(|number, row| {
            values[number] = row.value(column, body.table.decimal)?;
            Ok(())
        })?;
    }
    let repeats = || !super::identify(&modes.iter().collect::<Vec<_>>(), body.rows);
    let unlisted = match (given, column) {
        (Some(Unlisted::Zero), _) => given,
        _ if is_events => given.or(Some(Unlisted::Zero)),
        (None, Some(at)) => listed_form(&shape, body.names[at], &values, may_count && repeats()),
        _ => given.filter(|_| !polyad::Sparse::is_compact(&shape, body.rows)),
    };
    let Some(unlisted) = unlisted else { return Ok(None) };
    if !is_events && unlisted == Unlisted::Missing && repeats() {
        return Err(super::first_repeat(body, modes)?);
    }
    let indices =
        (0..body.rows).flat_map(|row| modes.iter().map(move |mode| narrow(mode.slab(row))));
    let place = |row| body.line(row).map_or_else(|_| "a row".into(), |line| format!("line {line}"));
    let mut data = listed(&shape, (indices.collect(), values), unlisted, &place)?;
    data.notes.retain(|_| column.is_some());
    data.notes.extend(given.is_none().then(|| hint(unlisted)));
    Ok(Some(data))
}
