//! Spectra in columns: the wavelength first, and then a column for each sample.

use super::number::is_number;
use super::sheet::Row;
use super::{MOST_SUBHEADERS, Table, interpret, label};
use crate::error::{Parsed, fault};
use crate::{ReadOptions, limits};

/// One spectrum, in the ascending order of its wavelengths.
#[derive(Clone, Debug)]
pub(crate) struct Scan {
    /// The head of its column, which may be empty.
    pub name: String,
    pub wavelengths: Vec<f64>,
    pub values: Vec<f64>,
}

pub(crate) fn scans(bytes: &[u8], options: &ReadOptions) -> Parsed<Vec<Scan>> {
    Ok(interpret(bytes, options, read)?.0)
}

fn read(table: &Table<'_>) -> Parsed<Vec<Scan>> {
    let is_data = |row: &Row<'_>| row.numbers() >= 2 && is_number(row.lead());
    let widest =
        table.rows.iter().rev().filter(|row| is_data(row)).max_by_key(|row| row.filled().count());
    let mut columns: Vec<usize> = widest
        .ok_or_else(|| fault!("the file holds no columns of wavelengths and values"))?
        .filled()
        .collect();
    let index = columns.remove(0);
    let is_placed = |row: &Row<'_>| row.width() > 1 && is_number(row.cell(index));
    let first = table.rows.iter().position(is_placed).unwrap_or(0);
    // The names are in the highest of the rows just above that has a different one for each column.
    let names_all = |row: &&Row<'_>| {
        let names: std::collections::HashSet<_> =
            columns.iter().map(|&column| row.cell(column)).collect();
        names.len() == columns.len() && !names.contains("")
    };
    let header = table.rows[first.saturating_sub(MOST_SUBHEADERS)..first].iter().find(names_all);
    let mut rows = Vec::new();
    for row in table.rows.iter().filter(|row| is_placed(row)) {
        rows.push((row.value(index, table.decimal)?, row));
    }
    limits::expanded(&[rows.len(), columns.len()], rows.iter().map(|(_, row)| row.width()).sum())?;
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let Some(pair) = rows.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(fault!(
            "lines {} and {} have the same wavelength",
            pair[0].1.line,
            pair[1].1.line
        ));
    }
    let scan = |&column: &usize| {
        Ok(Scan {
            name: label(
                header
                    .filter(|_| columns.len() > 1 || first == 1)
                    .map_or("", |header| header.cell(column)),
            )?,
            wavelengths: rows.iter().map(|(wavelength, _)| *wavelength).collect(),
            values: rows
                .iter()
                .map(|(_, row)| row.value(column, table.decimal))
                .collect::<Parsed<_>>()?,
        })
    };
    columns.iter().map(scan).collect()
}

/// The first two cells of each row that has them.
pub(crate) fn pairs(bytes: &[u8]) -> Parsed<Vec<(String, String)>> {
    let pair = |row: &Row<'_>| {
        let mut cells = row.filled().map(|column| label(row.cell(column)));
        Some((cells.next()?, cells.next()?))
    };
    let read = |table: &Table<'_>| {
        table.rows.iter().filter_map(pair).map(|(first, second)| Ok((first?, second?))).collect()
    };
    Ok(interpret(bytes, &ReadOptions::default(), read)?.0)
}
