//! Long tables: a row for each entry, with a column for each mode and one for the value.

use std::collections::HashSet;

use polyad::{c64, text};

use super::index::{Index, identify, place, span};
use super::number::{in_name, is_gap, is_number};
use super::sheet::Row;
use super::{Table, commented_out, grid, left_out};
use crate::csv::{AXIS_SUFFIX, PARTS, unguarded};
use crate::error::{Parsed, fault};
use crate::{Dataset, Unlisted, Values, limits};

/// What people call the column of values.
const VALUE_NAMES: [&str; 7] =
    ["value", "values", "val", "intensity", "signal", "fluorescence", "measurement"];
/// Room for every mode, and as many columns that are none.
const MOST_COLUMNS: usize = 2 * polyad::MAX_MODES;
/// This many rows, evenly spread, show whether a column holds numbers.
const SAMPLE: usize = 1000;
/// In fewer rows than this, even the column of a mode may never repeat.
const FEW_ROWS: usize = 8;

const CHOOSE: &str =
    "name the columns of the modes and then that of the values with --columns (columns= in Python)";

/// Whether row `at` names the columns of rows that have `width` filled cells.
pub(super) fn is_header(table: &Table<'_>, at: usize, width: usize) -> bool {
    let row = table.rows[at];
    let mut seen = HashSet::new();
    let Some(&next) = table.rows.get(at + 1) else { return false };
    let filled = row.filled().count();
    // Only the column of row numbers that pandas and R write has no name.
    let covers = filled >= width || row.cell(0).is_empty();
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
        && !row.has_number()
        && !is_title()
        && row.filled().all(|column| seen.insert(row.cell(column)))
}

/// The rows of a long table, and the names of its columns.
struct Long<'t, 'a> {
    table: &'t Table<'a>,
    rows: Vec<Row<'a>>,
    /// Empty where the header gives none.
    names: Vec<&'a str>,
    notes: Vec<String>,
}

/// Reads the rows from `first` on.
pub(super) fn read(table: &Table<'_>, header: Option<usize>, first: usize) -> Parsed<Dataset> {
    let mut long = Long::new(table, header.map(|at| table.rows[at]), &table.rows[first..])?;
    let (mut indices, values) = match &table.options.columns {
        Some(wanted) => {
            let mut columns =
                wanted.iter().map(|name| long.column(name)).collect::<Parsed<Vec<_>>>()?;
            let values = columns.pop().filter(|_| columns.len() >= 2);
            let values = values
                .ok_or_else(|| fault!("--columns needs two or more modes, and then the values"))?;
            (columns.into_iter().map(|column| long.index(column)).collect(), vec![values])
        }
        None => long.choose_columns()?,
    };
    for mode in 0..indices.len() {
        let Some(joined) = indices[mode].without_case() else { continue };
        let mut trial: Vec<&Index<'_>> = indices.iter().collect();
        trial[mode] = &joined;
        if identify(&trial, long.rows.len()) {
            long.notes.push(format!(
                "joined the labels in {} that differ only in letter case or spaces",
                long.name(joined.column)
            ));
            indices[mode] = joined;
        }
    }
    indices.iter_mut().for_each(Index::sort);
    long.fill(&indices, &values)
}

impl<'t, 'a> Long<'t, 'a> {
    fn new(table: &'t Table<'a>, header: Option<Row<'a>>, below: &[Row<'a>]) -> Parsed<Self> {
        let repeats_header =
            |row: &Row<'_>| header.is_some_and(|header| header.cells().eq(row.cells()));
        let rows: Vec<Row<'_>> =
            below.iter().copied().filter(|row| !row.is_comment() && !repeats_header(row)).collect();
        let mut names: Vec<&str> = header.into_iter().flat_map(Row::cells).map(unguarded).collect();
        // NumPy writes the header as a comment.
        match names.first_mut() {
            Some(&mut "#") if table.sheet.separator == Some(b' ') => _ = names.remove(0),
            Some(first) => *first = first.strip_prefix("# ").unwrap_or(first),
            None => {}
        }
        let used =
            rows.iter().filter_map(|row| row.filled().next_back()).max().map_or(0, |last| last + 1);
        if used > MOST_COLUMNS {
            return Err(fault!(
                "a long table has at most {MOST_COLUMNS} columns; if this is a grid, give --layout grid (layout=\"grid\" in Python)"
            ));
        }
        if header.is_some()
            && let Some(row) = rows
                .iter()
                .find(|row| row.has_number() && row.filled().next_back() >= Some(names.len()))
        {
            return Err(fault!(
                "line {} has more cells than the header has names; a cell that holds the separator needs quotes",
                row.line
            ));
        }
        names.resize(used, "");
        let mut long =
            Self { table, rows, names, notes: commented_out(below).into_iter().collect() };
        long.trim()?;
        Ok(long)
    }

    /// Takes off the units above the rows, and the totals and remarks below them.
    fn trim(&mut self) -> Parsed<()> {
        let numeric: Vec<usize> =
            (0..self.names.len()).filter(|&column| self.is_numeric(column)).collect();
        let is_words = |row: &Row<'_>| {
            !row.has_number()
                && (row.filled().count() < 2
                    || numeric.iter().any(|&column| !is_gap(row.cell(column))))
        };
        // A slab that is called `Total` has several rows.
        let summaries = self.rows.iter().filter(|row| row.is_summary()).count();
        let is_total = |row: &Row<'_>| {
            row.is_summary() && (summaries == 1 || row.filled().count() < self.names.len())
        };
        let start = self.rows.iter().take_while(|row| is_words(row)).count();
        let end = self
            .rows
            .iter()
            .rposition(|row| !is_words(row) && !is_total(row))
            .map_or(start, |last| last + 1)
            .max(start);
        let outside = [&self.rows[..start], &self.rows[end..]].concat();
        self.notes.extend(left_out(&outside));
        self.rows.truncate(end);
        self.rows.drain(..start);
        match self.rows.last() {
            None => Err(fault!("no row of values follows the header")),
            Some(last) if self.table.sheet.unfinished && last.width() < self.names.len() => {
                Err(fault!(
                    "line {} has fewer cells than the table has columns; the file is cut short",
                    last.line
                ))
            }
            Some(_) => Ok(()),
        }
    }

    fn sample(&self, column: usize) -> impl Iterator<Item = &'a str> {
        self.rows.iter().step_by(self.rows.len() / SAMPLE + 1).map(move |row| row.cell(column))
    }

    fn is_numeric(&self, column: usize) -> bool {
        let (numbers, words): (Vec<_>, Vec<_>) =
            self.sample(column).filter(|cell| !is_gap(cell)).partition(|cell| is_number(cell));
        numbers.len() > words.len()
    }

    fn name(&self, column: usize) -> String {
        match self.names[column] {
            "" => format!("column {}", column + 1),
            name => name.into(),
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        let exact = self.names.iter().position(|known| *known == name);
        exact.or_else(|| {
            self.names.iter().position(|known| known.to_lowercase() == name.trim().to_lowercase())
        })
    }

    fn column(&self, name: &str) -> Parsed<usize> {
        let known = || text::list((0..self.names.len()).map(|column| self.name(column)));
        self.find(name)
            .ok_or_else(|| fault!("there is no column named {name:?}; the table has: {}", known()))
    }

    fn index(&self, column: usize) -> Index<'a> {
        Index::new(&self.rows, column, self.table.decimal)
    }

    /// The columns of values that are named as such: one, or a real and an imaginary part.
    fn named_values(&self) -> Parsed<Vec<usize>> {
        if let Some(name) = &self.table.options.variable {
            return Ok(vec![self.column(name)?]);
        }
        if let [Some(re), Some(im)] = PARTS.map(|part| self.find(part)) {
            return Ok(vec![re, im]);
        }
        let is_named = |&column: &usize| {
            let word = self.names[column].split(['(', '[']).next().unwrap_or("").trim();
            VALUE_NAMES.contains(&word.to_lowercase().as_str()) && self.is_numeric(column)
        };
        let named: Vec<usize> = (0..self.names.len()).filter(is_named).collect();
        Ok(if named.len() == 1 { named } else { Vec::new() })
    }

    /// Whether a column hardly repeats itself, like a measurement or a row number.
    fn is_individual(&self, index: &Index<'_>) -> bool {
        self.rows.len() >= FEW_ROWS && 4 * index.len() > 3 * self.rows.len()
    }

    /// The columns of the modes and of the values.
    fn choose_columns(&mut self) -> Parsed<(Vec<Index<'a>>, Vec<usize>)> {
        let mut values = self.named_values()?;
        let is_axis = |column: usize| {
            self.names[column]
                .strip_suffix(AXIS_SUFFIX)
                .is_some_and(|mode| self.find(mode).is_some())
        };
        let used = |&column: &usize| {
            !is_axis(column) && self.rows.iter().any(|row| !row.cell(column).is_empty())
        };
        let all: Vec<usize> = (0..self.names.len()).filter(used).collect();
        let mut indices: Vec<_> = all
            .iter()
            .filter(|column| !values.contains(column))
            .map(|&column| self.index(column))
            .collect();
        let counts_rows = |index: &Index<'_>| {
            index.len() == self.rows.len()
                && index
                    .axis
                    .as_ref()
                    .is_some_and(|axis| axis.windows(2).all(|pair| pair[1] == pair[0] + 1.0))
        };
        let may_count =
            |index: &Index<'_>| self.rows.len() >= FEW_ROWS || self.names[index.column].is_empty();
        if indices.len() + values.len() > 3 && may_count(&indices[0]) && counts_rows(&indices[0]) {
            indices.remove(0);
        }
        if values.is_empty() {
            values.push(indices.remove(self.likely_values(&indices)?).column);
            self.notes.push(format!("took the values from {}", self.name(values[0])));
        }
        self.drop_extras(&mut indices);
        if indices.len() < 2 {
            return Err(fault!(
                "a long table needs a column for each of two or more modes, and one for the values"
            ));
        }
        if let Some(index) = indices
            .iter()
            .find(|index| self.rows.len() >= FEW_ROWS && index.len() == self.rows.len())
        {
            return Err(fault!(
                "{} differs in every row, so it is no mode of a long table; {CHOOSE}, or give --layout grid",
                self.name(index.column)
            ));
        }
        let unused = all.iter().filter(|&column| {
            !values.contains(column) && indices.iter().all(|index| index.column != *column)
        });
        let unused: Vec<String> = unused.map(|&column| self.name(column)).collect();
        if !unused.is_empty() {
            self.notes.push(format!(
                "left out {}, which the other columns make needless; to choose, {CHOOSE}",
                text::list(unused)
            ));
        }
        Ok((indices, values))
    }

    /// The column of measurements, or the one without which the table is full, or else the last.
    fn likely_values(&self, indices: &[Index<'_>]) -> Parsed<usize> {
        let numeric: Vec<usize> =
            (0..indices.len()).filter(|&at| self.is_numeric(indices[at].column)).collect();
        let measured: Vec<usize> =
            numeric.iter().copied().filter(|&at| self.is_individual(&indices[at])).collect();
        let completes = |&at: &usize| {
            let others = without(indices.iter(), indices[at].column);
            span(others.iter().copied()) == self.rows.len() && identify(&others, self.rows.len())
        };
        match measured[..] {
            [only] => Ok(only),
            // Measurements with a unit in each cell: reading them names the first.
            [] if indices.last().is_some_and(|last| {
                self.is_individual(last) && last.names.iter().all(|name| in_name(name).is_some())
            }) =>
            {
                Ok(indices.len() - 1)
            }
            [] => (numeric.iter().copied().rfind(completes).or(numeric.last().copied()))
                .ok_or_else(|| fault!("no column of the table holds numbers")),
            _ => Err(fault!(
                "several columns hold measurements: {}; name one with --variable (variable= in Python), or give --layout grid if each is a slab",
                text::list(measured.iter().map(|&at| self.name(indices[at].column)))
            )),
        }
    }

    /// Drops the columns that are no modes: remarks, further measurements, constants, and whatever
    /// only describes the entries of a well-filled array, such as the group of each sample.
    fn drop_extras(&self, indices: &mut Vec<Index<'a>>) {
        let rows = self.rows.len();
        for at in (0..indices.len()).rev() {
            let index = &indices[at];
            // One sample alone is still the first mode.
            let is_constant = index.len() == 1 && at > 0;
            let is_extra = self.is_individual(index) || index.names.contains(&"");
            if indices.len() > 2
                && (is_constant
                    || (is_extra && identify(&without(indices.iter(), index.column), rows)))
            {
                indices.remove(at);
            }
        }
        let mut needed: Vec<&Index<'_>> = indices.iter().collect();
        for index in indices.iter().rev().filter(|index| index.len() > 1) {
            let others = without(needed.iter().copied(), index.column);
            if others.len() >= 2 && identify(&others, rows) {
                needed = others;
            }
        }
        if rows >= FEW_ROWS && span(needed.iter().copied()) < 2 * rows {
            let needed: Vec<usize> = needed.iter().map(|index| index.column).collect();
            indices.retain(|index| needed.contains(&index.column));
        }
    }

    fn fill(mut self, indices: &[Index<'a>], columns: &[usize]) -> Parsed<Dataset> {
        let mut modes = Vec::new();
        for index in indices {
            let name = self.name(index.column);
            if let Some(row) = self.rows.iter().find(|row| row.cell(index.column).is_empty()) {
                return Err(fault!(
                    "line {} has no {name}; fill the cell, or remove the row",
                    row.line
                ));
            }
            if let Some(stray) = index.stray_name() {
                // A sample called `blank` among numbered ones has a whole slab, and a slip one row.
                let mut rows = self.rows.iter().filter(|row| row.cell(index.column) == stray);
                if let Some(row) = rows.next().filter(|_| is_gap(stray) || rows.next().is_none()) {
                    return Err(fault!(
                        "line {} has \"{stray:.40}\" where {name} needs a number; correct the cell, or remove the row",
                        row.line
                    ));
                }
                self.notes
                    .push(format!("{name} holds labels, not an axis, because of \"{stray:.40}\""));
            }
            let mut mode =
                index.mode(Some(name.clone()).filter(|_| !self.names[index.column].is_empty()))?;
            if let Some(column) = self.find(&format!("{name}{AXIS_SUFFIX}")) {
                let mut axis = vec![None; index.len()];
                self.rows.iter().zip(&index.slabs).for_each(|(row, &slab)| {
                    axis[slab] = self.table.decimal.number(row.cell(column))
                });
                mode.axis = axis.into_iter().collect::<Option<_>>().or(mode.axis);
            }
            modes.push(mode);
        }
        let shape: Vec<usize> = indices.iter().map(Index::len).collect();
        let entries = limits::expanded(&shape, self.rows.len())
            .map_err(|why| fault!("{}; {CHOOSE}", why.0))?;
        let mut listed = vec![false; entries];
        let zero = self.table.options.unlisted == Some(Unlisted::Zero);
        let mut parts = vec![0.0; entries * columns.len()];
        for (number, row) in self.rows.iter().enumerate() {
            let at = place(indices, number);
            if std::mem::replace(&mut listed[at], true) {
                let earlier =
                    (0..number).find(|&earlier| place(indices, earlier) == at).unwrap_or(number);
                return Err(fault!(
                    "lines {} and {} are both the entry of {}; remove one, or add a column that tells them apart",
                    self.rows[earlier].line,
                    row.line,
                    text::list(indices.iter().map(|index| format!(
                        "{} {:.40}",
                        self.name(index.column),
                        row.cell(index.column)
                    )))
                ));
            }
            for (part, &column) in columns.iter().enumerate() {
                parts[at * columns.len() + part] = row.value(column, self.table.decimal)?;
            }
        }
        if !zero && self.rows.len() < entries {
            parts
                .chunks_mut(columns.len())
                .zip(listed)
                .filter(|(_, listed)| !listed)
                .for_each(|(entry, _)| entry.fill(f64::NAN));
            self.notes.push(format!(
                "{} of {entries} entries have no row, and count as missing",
                entries - self.rows.len()
            ));
        }
        let values = match columns {
            [_] => Values::from_reals(parts, &shape),
            _ => Values::from_slice(bytemuck::cast_slice::<f64, c64>(&parts), &shape),
        };
        Ok(Dataset::new(values, modes, self.notes))
    }
}

fn without<'i, 'a>(
    indices: impl Iterator<Item = &'i Index<'a>>,
    column: usize,
) -> Vec<&'i Index<'a>> {
    indices.filter(|index| index.column != column).collect()
}
