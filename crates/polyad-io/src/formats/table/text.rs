//! Text with any usual separator, as a sheet.

use super::sheet::Sheet;
use crate::error::{Parsed, fault};

/// The separators, from the one least likely to occur inside a cell.
const SEPARATORS: [u8; 5] = *b"\t;|, ";
/// The separator is chosen on this many bytes, which is far past any preamble.
const SAMPLE: usize = 1 << 18;
/// Splitting at a decimal comma or at a space in a label finds numbers too, so a later separator
/// must find more than this many times as many as an earlier one.
const ADVANTAGE: usize = 2;

pub(super) fn sheet(text: &str) -> Parsed<Sheet> {
    let sample = &text[..text.floor_char_boundary(SAMPLE)];
    if sample.contains('\0') {
        return Err(fault!(
            "this is not text, .xlsx, .npy, .npz, MAT or HDF5; unpack it, or export it as CSV in UTF-8"
        ));
    }
    let mut scores = Vec::new();
    for separator in SEPARATORS {
        let occurs = sample.as_bytes().contains(&separator);
        scores.push(if occurs { Some(largest_block(&split(sample, separator)?)) } else { None });
    }
    let best = scores.iter().flatten().copied().max().unwrap_or(0);
    // In a table of words alone, the first separator that occurs is taken.
    let suits = |at: usize| scores[at].is_some_and(|score| score * ADVANTAGE >= best);
    let chosen = (0..scores.len()).find(|&at| suits(at)).unwrap_or(0);
    split(text, SEPARATORS[chosen])
}

/// The most numbers in successive rows of several cells.
fn largest_block(sheet: &Sheet) -> usize {
    let (mut current, mut best) = (0, 0);
    for row in sheet.rows() {
        current = if row.width() > 1 { current + row.numbers() } else { 0 };
        best = best.max(current);
    }
    best
}

fn split(text: &str, separator: u8) -> Parsed<Sheet> {
    let mut sheet = Sheet::default();
    (sheet.separator, sheet.unfinished) = (Some(separator), !text.ends_with(['\n', '\r']));
    // Columns that are lined up by eye mix spaces and tabs.
    let spaced = (separator == b' ' && text.contains('\t')).then(|| text.replace('\t', " "));
    let bytes = spaced.as_deref().unwrap_or(text).as_bytes();
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes);
    let mut record = csv::StringRecord::new();
    let line_end = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let (mut line, mut counted) = (1, 0);
    while reader.read_record(&mut record)? {
        // The reader's own count of lines misses the empty ones before a record.
        let after = record.position().map_or(counted, |position| position.byte() as usize);
        let start = after + bytes[after..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        line += bytes[counted..start].iter().filter(|&&byte| byte == line_end).count();
        counted = start;
        if separator == b' ' {
            sheet.push(line, record.iter().filter(|cell| !cell.is_empty()));
        } else {
            sheet.push(line, record.iter().map(unquoted));
        }
    }
    Ok(sheet)
}

/// The reader leaves the quotes on a cell that follows a separator and a space.
fn unquoted(cell: &str) -> &str {
    let inner = cell.strip_prefix(" \"").and_then(|rest| rest.trim_end().strip_suffix('"'));
    inner.unwrap_or(cell)
}
