//! Gets tables from the text or the sheets of a file.

use polyad::text::list;

use super::sheet::{Row, Sheet};
use super::text::Text;
use super::{MOST_PREAMBLE, Table, workbook};
use crate::error::{Parsed, fault};
use crate::values::Bytes;
use crate::{Decimal, Layout, ReadOptions};

impl<'a> Table<'a> {
    fn new(sheet: &'a Sheet, rest: Option<Text<'a>>, options: &'a ReadOptions) -> Parsed<Self> {
        let rows = sheet.rows();
        let is_total = |line: usize| {
            rows.binary_search_by_key(&line, |row| row.line).is_ok_and(|at| rows[at].is_summary())
        };
        if let Some((line, column)) = sheet.unstored.iter().find(|(line, _)| !is_total(*line)) {
            return Err(fault!(
                "line {line}, column {} has a formula without a stored value; open the workbook in a spreadsheet program and save it",
                column + 1
            ));
        }
        let decimal =
            sheet.decimal.or(options.decimal).map_or_else(|| sheet.decimal_mark(&rows), Ok)?;
        Ok(Self { sheet, rows, rest, decimal, options })
    }

    /// Applies `read` to the table with all of its rows in memory.
    pub(super) fn whole<T>(&self, read: impl Fn(&Table<'_>) -> Parsed<T>) -> Parsed<T> {
        let Some(text) = self.rest else { return read(self) };
        read(&Table::new(&text.read(|_| Ok(true))?.0, None, self.options)?)
    }

    /// Goes through all rows, without keeping those that are not in memory.
    pub(super) fn each_row(&self, mut take: impl FnMut(Row<'_>) -> Parsed<()>) -> Parsed<()> {
        let Some(text) = self.rest else { return self.rows.iter().copied().try_for_each(take) };
        let taken = text.read(|sheet| {
            sheet.rows().into_iter().try_for_each(&mut take)?;
            sheet.clear();
            Ok(true)
        });
        taken.map(drop)
    }
}

/// What was read from each sheet, with its name, and a note on the sheets that were passed over.
type Read<T> = (Vec<(String, T)>, Option<String>);

/// Applies `read` to a text, or to the one or more sheets of a workbook that it suits.
pub(super) fn tables<T>(
    bytes: &Bytes,
    options: &ReadOptions,
    read: impl Fn(&Table<'_>) -> Parsed<T>,
) -> Parsed<Read<T>> {
    if !workbook::is_container(bytes) {
        let text =
            Text::new(bytes, options.text_encoding()?, options.layout == Some(Layout::Events))?;
        let (sheet, ended) = text.read(|sheet| Ok(sheet.len() < 2 * MOST_PREAMBLE))?;
        let found = read(&Table::new(&sheet, (!ended).then_some(text), options)?)?;
        return Ok((vec![(String::new(), found)], None));
    }
    let sheets = workbook::sheets(bytes, options.variable.as_deref())?;
    let mut options = options.clone();
    options.variable.take_if(|wanted| sheets.iter().any(|(name, _)| name == wanted));
    let numbers = |sheet: &Sheet| {
        sheet.unstored.len() + sheet.rows().iter().map(|row| row.numbers()).sum::<usize>()
    };
    let most = sheets.iter().map(|(_, sheet)| numbers(sheet)).max();
    let most = most.ok_or_else(|| fault!("the workbook has no sheet"))?;
    let (mut found, mut passed) = (Vec::new(), Vec::new());
    for (name, sheet) in &sheets {
        match Table::new(sheet, None, &options).and_then(|table| read(&table)) {
            Ok(own) => found.push((name.clone(), own)),
            // A sheet of remarks has few numbers. One with many is not passed over for a fault.
            Err(_) if 2 * numbers(sheet) < most => passed.extend((sheet.len() > 0).then_some(name)),
            Err(why) if sheets.len() == 1 => return Err(fault!("sheet {name}: {}", why.0)),
            Err(why) => {
                return Err(fault!(
                    "sheet {name}: {}; --variable (variable= in Python) takes one sheet alone",
                    why.0
                ));
            }
        }
    }
    let note = (!passed.is_empty())
        .then(|| format!("left out the sheets without a table: {}", list(passed)));
    Ok((found, note))
}

/// The cells of a table of words, such as a log, and its decimal mark. Of a workbook it takes the
/// first sheet that has any.
pub(crate) fn words(bytes: &Bytes, options: &ReadOptions) -> Parsed<(Vec<Vec<String>>, Decimal)> {
    let sheet = if workbook::is_container(bytes) {
        let mut sheets = workbook::sheets(bytes, None)?.into_iter().map(|(_, sheet)| sheet);
        sheets.find(|sheet| sheet.len() > 0).unwrap_or_default()
    } else {
        Text::new(bytes, options.text_encoding()?, true)?.read(|_| Ok(true))?.0
    };
    let table = Table::new(&sheet, None, options)?;
    let rows = table.rows.iter().map(|row| row.cells().map(Into::into).collect());
    Ok((rows.collect(), table.decimal))
}
