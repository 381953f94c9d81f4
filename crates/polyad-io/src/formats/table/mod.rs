//! Tables in text files and workbooks. One rule finds the table under any preamble: its header is
//! the first row that is as wide as the bulk of the numbers and can head a grid or a long table.

mod grid;
mod instruments;
mod long;
mod number;
mod scans;
mod sheet;
mod source;
mod text;
mod workbook;

use std::cmp::Ordering;

pub(crate) use number::{is_gap, wavelength_in};
pub(crate) use scans::{Scan, scans};
use sheet::{Row, Sheet};
use source::tables;
pub(crate) use source::words;
pub(crate) use workbook::is_workbook;

use super::stack::{Sample, stack};
use super::{decode, expanded};
use crate::error::{Parsed, fault};
use crate::values::Bytes;
use crate::{Dataset, Decimal, Layout, ReadOptions, Values};

/// The names of the two modes of fluorescence.
pub(crate) const EMISSION: &str = "emission";
pub(crate) const EXCITATION: &str = "excitation";

/// The header is sought in this many rows. The longest preambles have about a hundred.
const MOST_PREAMBLE: usize = 1000;
/// The rows of units and remarks that may lie between a header and its numbers.
const MOST_SUBHEADERS: usize = 8;

/// A sheet, and how to read it.
struct Table<'a> {
    sheet: &'a Sheet,
    /// The rows at the top of a long text, or else all.
    rows: Vec<Row<'a>>,
    /// The text, if it goes on below those rows.
    rest: Option<text::Text<'a>>,
    decimal: Decimal,
    options: &'a ReadOptions,
}

/// `s2` comes before `S10`.
pub(crate) fn natural_order(first: &str, second: &str) -> Ordering {
    natord::compare_ignore_case(first, second).then(first.cmp(second))
}

/// Whether a file is text with words, and no line that could be part of a table of numbers.
pub(crate) fn is_prose(bytes: &[u8]) -> bool {
    let is_numeric = |line: &str| {
        let digits = line.bytes().filter(u8::is_ascii_digit).count();
        digits > line.bytes().filter(u8::is_ascii_alphabetic).count()
            && line.contains(['\t', ';', '|', ',', ' '])
    };
    let text = decode(&bytes[..bytes.len().min(text::PIECE)], encoding_rs::UTF_8);
    !workbook::is_container(bytes)
        && text.contains(char::is_alphabetic)
        && !text.split(['\n', '\r']).any(is_numeric)
}

/// The array of a file. Several sheets, or several samples in one, are stacked.
pub(crate) fn read(bytes: &Bytes, options: &ReadOptions) -> Parsed<Dataset> {
    let found = samples(bytes, options, |table| table.samples());
    let mut samples = found.or_else(|why| log(bytes, options).ok_or(why).flatten())?;
    if samples.len() == 1 {
        return Ok(samples.remove(0).data);
    }
    let samples = in_full(samples)?;
    let names = polyad::text::list(samples.iter().map(|sample| &sample.source));
    let choose = "name a sheet with --variable (variable= in Python)";
    if !samples.iter().all(is_matrix) {
        return Err(fault!("the workbook holds several tables: {names}; {choose}"));
    }
    let mut data =
        stack(samples, options.align).map_err(|why| match workbook::is_container(bytes) {
            true => fault!("{}; to read one alone, {choose}", why.0),
            false => why,
        })?;
    data.notes.insert(0, format!("took each of these as a sample: {names}"));
    Ok(data)
}

/// The events of a table that has labels where values would be, if it is one.
fn log(bytes: &Bytes, options: &ReadOptions) -> Option<Parsed<Vec<Sample>>> {
    let events = options
        .layout
        .is_none()
        .then(|| ReadOptions { layout: Some(Layout::Events), ..options.clone() })?;
    let is_log = |table: &Table<'_>| {
        Ok(matches!(table.find()?, Found::Long(Some(at), _) if long::is_log(table, at)))
    };
    let (sheets, _) = tables(bytes, &events, is_log).ok()?;
    matches!(sheets[..], [(_, true)]).then(|| samples(bytes, &events, |table| table.samples()))
}

fn in_full(samples: Vec<Sample>) -> Parsed<Vec<Sample>> {
    samples
        .into_iter()
        .map(|sample| Ok(Sample { data: expanded(sample.data)?, ..sample }))
        .collect()
}

/// What a file in a folder holds: a grid for each of its samples, or one scan of two columns.
pub(crate) fn grids_or_scan(bytes: &Bytes, options: &ReadOptions) -> Parsed<Vec<Sample>> {
    samples(bytes, options, |table| {
        if table.layout().is_none()
            && table.bulk_width() == Some(2)
            && let [Scan { wavelengths, values, .. }] = &table.whole(scans::read)?[..]
        {
            let mut scan = Dataset::from(Values::from_slice(values, &[values.len()]));
            scan.modes[0].axis = Some(wavelengths.clone());
            return Ok(vec![Sample::lone(scan)]);
        }
        let grids =
            Some(in_full(table.samples()?)?).filter(|samples| samples.iter().all(is_matrix));
        grids.ok_or_else(|| fault!("this is not a grid of real numbers"))
    })
}

fn is_matrix(sample: &Sample) -> bool {
    sample.data.modes.len() == 2 && !sample.data.values.is_complex()
}

/// The samples that `read` finds in the sheets of a file.
fn samples(
    bytes: &Bytes,
    options: &ReadOptions,
    read: impl Fn(&Table<'_>) -> Parsed<Vec<Sample>>,
) -> Parsed<Vec<Sample>> {
    let (sheets, note) = tables(bytes, options, |table| {
        let mut samples = read(table)?;
        if let Some(cell) =
            table.rows.iter().flat_map(|row| row.cells()).find(|cell| number::is_saturated(cell))
        {
            samples[0].data.notes.push(format!("the readings marked {cell} count as missing"));
        }
        Ok(samples)
    })?;
    let (several, mut all) = (sheets.len() > 1, Vec::new());
    for (name, samples) in sheets {
        let place = |sample: Sample| match several {
            true => sample.within(std::slice::from_ref(&name), &name),
            false => sample,
        };
        all.extend(samples.into_iter().map(place));
    }
    all[0].data.notes.splice(..0, note);
    Ok(all)
}

/// Where the general reader finds a table's array.
enum Found<'a> {
    Matrix,
    Grid(grid::Header<'a>),
    /// The header if there is one, and the first row after it.
    Long(Option<usize>, usize),
}

impl<'a> Table<'a> {
    /// The layout that the options state or imply.
    fn layout(&self) -> Option<Layout> {
        let named = self.options.columns.is_some() || self.options.variable.is_some();
        self.options.layout.or(named.then_some(Layout::Long))
    }

    /// The rows among which a header is sought.
    fn preamble(&self) -> &[Row<'a>] {
        &self.rows[..self.rows.len().min(MOST_PREAMBLE)]
    }

    /// The number of filled cells in the row that holds the median number.
    fn bulk_width(&self) -> Option<usize> {
        let rows = self.rows.iter().take(2 * MOST_PREAMBLE);
        let mut widths: Vec<_> = rows.map(|row| (row.filled().count(), row.numbers())).collect();
        widths.sort_unstable();
        let mut rest = widths.iter().map(|(_, numbers)| numbers).sum::<usize>().checked_sub(1)? / 2;
        let passes_the_middle = |&(_, numbers): &(usize, usize)| {
            rest.checked_sub(numbers).map(|less| rest = less).is_none()
        };
        widths.into_iter().find(passes_the_middle).map(|(width, _)| width)
    }

    /// The first row with a number that follows row `header` closely.
    fn first_numbers(&self, header: usize) -> Option<Row<'_>> {
        let below = self.rows[header + 1..].iter().take(MOST_SUBHEADERS + 1);
        below.copied().find(|row| row.has_number() && !row.is_comment())
    }

    /// One or more samples. Only a long table is read without all of its rows in memory.
    fn samples(&self) -> Parsed<Vec<Sample>> {
        let is_free = matches!(self.layout(), None | Some(Layout::Grid))
            && self.options.header_line.is_none();
        let again = || self.whole(|table| table.samples());
        if let Some(samples) = is_free.then(|| instruments::read(self)).flatten() {
            return if self.rest.is_some() { again() } else { samples };
        }
        let data = match self.find()? {
            Found::Long(header, first) => long::read(self, header, first),
            _ if self.rest.is_some() => return again(),
            Found::Grid(header) => header.read(self),
            Found::Matrix => grid::bare(self),
        };
        Ok(vec![Sample::lone(data?)])
    }

    /// Events begin at the first row that is as full as most. It is a header if it has no number.
    fn find_events(&self) -> Parsed<Found<'a>> {
        let mut widths: Vec<_> = self.preamble().iter().map(|row| row.filled().count()).collect();
        widths.sort_unstable();
        let (width, line) = (widths.get(widths.len() / 2).unwrap_or(&0), self.options.header_line);
        let is_full =
            |row: &Row<'_>| row.filled().count() + usize::from(row.cell(0).is_empty()) >= *width;
        let at = self
            .preamble()
            .iter()
            .position(|row| line.map_or(is_full(row), |line| row.line == line));
        let at = at.ok_or_else(|| fault!("found no header of a table of events"))?;
        let is_header = line.is_some() || !self.rows[at].has_number();
        Ok(Found::Long(is_header.then_some(at), at + usize::from(is_header)))
    }

    fn find(&self) -> Parsed<Found<'a>> {
        if self.layout() == Some(Layout::Events) {
            return self.find_events();
        }
        let Some(width) = self.bulk_width() else {
            return Err(fault!(
                "the file holds no table of numbers; if each row is an event, give --layout events (layout= in Python)"
            ));
        };
        let (layout, line) = (self.layout(), self.options.header_line);
        if layout == Some(Layout::Matrix) {
            return Ok(Found::Matrix);
        }
        for (at, row) in self.preamble().iter().enumerate() {
            let filled = row.filled().count();
            // A header may leave its first cell empty.
            if line.map_or(filled + 1 < width, |line| row.line != line) {
                continue;
            }
            let heads_long = layout != Some(Layout::Grid) && long::is_header(self, at, width);
            if matches!(layout, None | Some(Layout::Grid))
                && let Some(header) = grid::Header::of_grid(self, at)
                && !(heads_long && (header.repeats_rows(self) || long::heads_axis(self, at)))
            {
                return Ok(Found::Grid(header));
            }
            if heads_long || (line.is_some() && layout != Some(Layout::Grid)) {
                return Ok(Found::Long(Some(at), at + 1));
            }
            if row.has_number() && self.is_like_next(at) {
                if layout == Some(Layout::Long) {
                    return Ok(Found::Long(None, at));
                }
                if filled >= width && row.numbers() == filled {
                    break;
                }
            }
        }
        Err(match line {
            Some(line) => fault!("line {line} is no header of a grid or a table"),
            None => fault!(
                "found no header: a grid has its axes in the first row and column, and a long table has a row of three or more names; for a table without a header, or a grid with words as axes, give --layout matrix, long or grid (layout= in Python)"
            ),
        })
    }

    /// Whether the next row has as many cells and a number, so that row `at` is no preamble.
    fn is_like_next(&self, at: usize) -> bool {
        self.rows
            .get(at + 1)
            .is_none_or(|next| next.width() == self.rows[at].width() && next.has_number())
    }
}

/// A label as it was before a writer guarded it against spreadsheets.
pub(crate) fn label(cell: &str) -> Parsed<String> {
    if cell.contains(char::REPLACEMENT_CHARACTER) {
        return Err(fault!(
            "the label \"{cell:.40}\" is not UTF-8; name the file's encoding, as in --encoding windows-1252 (encoding= in Python)"
        ));
    }
    Ok(crate::csv::unguarded(cell).into())
}

/// A note on the rows in a table that were not read.
fn left_out(rows: &[Row<'_>]) -> Option<String> {
    let describe = |row: &Row<'_>| format!("{} (\"{:.20}\")", row.line, row.lead());
    (!rows.is_empty())
        .then(|| format!("left out line {}", polyad::text::list(rows.iter().map(describe))))
}

/// A note on the comments that hold numbers, since those may be data with an odd label.
fn commented_out(rows: &[Row<'_>]) -> Option<String> {
    left_out(
        &rows
            .iter()
            .copied()
            .filter(|row| row.is_comment() && row.has_number())
            .collect::<Vec<_>>(),
    )
}
