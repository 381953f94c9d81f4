//! The sheets of an `.xlsx` workbook.

use std::io::Cursor;

use calamine::{DataRef, Reader, SheetVisible, Xlsx, XlsxError};

use super::sheet::Sheet;
use crate::Decimal;
use crate::error::{Fault, Parsed, fault, guarded};

/// Excel's last column.
const MOST_COLUMNS: usize = 1 << 14;
/// A shared text, or a cell far to the right, takes a few bytes in the file and many in a sheet.
/// Excel's million rows of 20 columns need under half of this.
const MOST_BYTES: usize = 1 << 30;

pub(crate) fn is_workbook(bytes: &[u8]) -> bool {
    let archive = zip::ZipArchive::new(Cursor::new(bytes));
    archive.is_ok_and(|archive| archive.index_for_name("xl/workbook.xml").is_some())
}

fn damaged(error: XlsxError) -> Fault {
    fault!("the workbook is cut short or damaged: {error}")
}

/// The sheet named `wanted` if there is one, or else all that are visible.
pub(super) fn sheets(bytes: &[u8], wanted: Option<&str>) -> Parsed<Vec<(String, Sheet)>> {
    guarded(|| {
        let mut book = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
        let mut listed = book.sheets_metadata().to_vec();
        listed.retain(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
        if listed.iter().any(|sheet| Some(sheet.name.as_str()) == wanted) {
            listed.retain(|sheet| Some(sheet.name.as_str()) == wanted);
        } else {
            listed.retain(|sheet| sheet.visible == SheetVisible::Visible);
        }
        let mut size = 0;
        listed
            .into_iter()
            .map(|listed| Ok((listed.name.clone(), sheet(&mut book, &listed.name, &mut size)?)))
            .collect()
    })
}

/// Reads cell by cell, since the stated size of a sheet may be anything.
fn sheet(book: &mut Xlsx<Cursor<&[u8]>>, name: &str, size: &mut usize) -> Parsed<Sheet> {
    let mut reader = book.worksheet_cells_reader(name).map_err(damaged)?;
    let (mut sheet, mut cells, mut line) = (Sheet::default(), Vec::<String>::new(), 0);
    while let Some(cell) = reader.next_cell().map_err(damaged)? {
        let (row, column) = (cell.get_position().0 as usize + 1, cell.get_position().1 as usize);
        if row != line {
            sheet.push(line, cells.iter().map(String::as_str));
            cells.clear();
            line = row;
        }
        let text = match cell.get_value() {
            DataRef::Empty => continue,
            DataRef::Int(number) => number.to_string(),
            DataRef::Float(number) => {
                if number.fract() != 0.0 {
                    sheet.decimal = Some(Decimal::Point);
                }
                number.to_string()
            }
            DataRef::SharedString(text) => (*text).into(),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                text.clone()
            }
            DataRef::Bool(truth) => truth.to_string(),
            DataRef::DateTime(time) => {
                let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
                let text = format!(
                    "{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}"
                );
                text.trim_end_matches(".000").trim_end_matches(" 00:00:00").into()
            }
            DataRef::Error(_) => "#N/A".into(),
        };
        *size += text.len() + size_of::<usize>() * (column + 1).saturating_sub(cells.len());
        if column >= MOST_COLUMNS || *size > MOST_BYTES {
            return Err(fault!(
                "the workbook has more than 1 GiB of cells; export the table as CSV"
            ));
        }
        cells.resize(cells.len().max(column + 1), String::new());
        cells[column] = text;
    }
    sheet.push(line, cells.iter().map(String::as_str));
    Ok(sheet)
}
