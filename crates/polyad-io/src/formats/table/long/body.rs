//! The rows below the header of a long table. They are gone through as often as is needed and never
//! kept, so a large file takes little more memory than its array.

use super::index::{Index, Tally};
use crate::Layout;
use crate::csv::unguarded;
use crate::error::{Parsed, fault};
use crate::formats::table::number::{is_gap, is_number};
use crate::formats::table::sheet::{Row, Sheet};
use crate::formats::table::{Table, commented_out, left_out};

/// This many rows at the top, evenly spread, show whether a column holds numbers.
const SAMPLE: usize = 1000;

pub(super) struct Body<'t, 'a> {
    pub table: &'t Table<'a>,
    header: Option<Row<'a>>,
    /// The first row in the table that is neither header nor units.
    first: usize,
    /// Empty where the header gives none.
    pub names: Vec<&'a str>,
    /// How many numbers and how many words each column has at the top.
    kinds: Vec<[usize; 2]>,
    /// The number of rows, once they are [indexed](Body::index).
    pub rows: usize,
    /// The cells that those rows have.
    pub cells: usize,
    /// What lies above and below the rows, and among them as comments.
    outside: [Sheet; 2],
    comments: Sheet,
}

/// Whether R's `write.table` wrote the rows: it gives their numbers no place in the header.
pub(super) fn lacks_corner(header: Row<'_>, below: &[Row<'_>]) -> bool {
    let overhangs =
        |row: &Row<'_>| row.width() == header.width() + 1 && !row.cell(header.width()).is_empty();
    let mut seen = std::collections::HashSet::new();
    let is_numbered =
        |row: &Row<'_>| row.cell(0).parse::<usize>().is_ok_and(|own| seen.insert(own));
    below.len() > 1
        && below.iter().take(SAMPLE).all(overhangs)
        && below.iter().take(SAMPLE).all(is_numbered)
}

impl<'t, 'a> Body<'t, 'a> {
    pub fn new(table: &'t Table<'a>, header: Option<Row<'a>>, first: usize) -> Self {
        let mut names: Vec<&str> = header.into_iter().flat_map(Row::cells).map(unguarded).collect();
        let below = &table.rows[first..];
        // NumPy writes the header as a comment.
        match names.first_mut() {
            Some(&mut "#") if table.sheet.separator == Some(b' ') => _ = names.remove(0),
            Some(_) if header.is_some_and(|header| lacks_corner(header, below)) => {
                names.insert(0, "")
            }
            Some(first) => *first = first.trim_prefix("# "),
            None => names.resize(below.iter().map(|row| row.width()).max().unwrap_or(0), ""),
        }
        let mut kinds = vec![[0; 2]; names.len()];
        for row in below.iter().step_by(below.len() / SAMPLE + 1).filter(|row| !row.is_comment()) {
            for (kind, cell) in kinds.iter_mut().zip(row.cells()).filter(|(_, cell)| !is_gap(cell))
            {
                kind[usize::from(!is_number(cell))] += 1;
            }
        }
        let (outside, comments) = Default::default();
        let mut body =
            Self { table, header, first, names, kinds, rows: 0, cells: 0, outside, comments };
        let units = below.iter().take_while(|&&row| body.is_words(row)).count();
        for &row in below[..units].iter().filter(|row| !row.is_comment()) {
            body.outside[0].push(row.line, row.cells());
        }
        body.first += units;
        body
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        self.kinds[column][0] > self.kinds[column][1]
    }

    /// Whether a column is one of text, as one without any cell is not.
    pub fn is_text(&self, column: usize) -> bool {
        self.kinds[column][1] > self.kinds[column][0]
    }

    /// Among events, a full row that begins with `#` begins with a hashtag.
    fn is_comment(&self, row: Row<'_>) -> bool {
        let is_event =
            self.table.layout() == Some(Layout::Events) && row.width() == self.names.len();
        row.is_comment() && !is_event
    }

    /// Whether a row holds units or a remark.
    fn is_words(&self, row: Row<'_>) -> bool {
        let is_misplaced = |(column, cell)| self.is_numeric(column) && !is_gap(cell);
        !row.has_number()
            && (row.filled().count() < 2
                || (0..self.names.len()).zip(row.cells()).any(is_misplaced))
    }

    /// Goes through all that follows the header, but its own repeats.
    fn each_below(&self, mut take: impl FnMut(Row<'_>) -> Parsed<()>) -> Parsed<()> {
        let mut number = 0;
        self.table.each_row(|row| {
            number += 1;
            let repeats = self.header.is_some_and(|header| header.cells().eq(row.cells()));
            if number <= self.first || repeats { Ok(()) } else { take(row) }
        })
    }

    /// Goes through the rows that were indexed, with their numbers.
    pub fn each(&self, mut take: impl FnMut(usize, Row<'_>) -> Parsed<()>) -> Parsed<()> {
        let mut numbers = 0..self.rows;
        self.each_below(|row| match self.is_comment(row) {
            true => Ok(()),
            false => numbers.next().map_or(Ok(()), |number| take(number, row)),
        })
    }

    /// The line in the file of one row.
    pub fn line(&self, wanted: usize) -> Parsed<usize> {
        let mut line = 0;
        self.each(|number, row| {
            line = if number == wanted { row.line } else { line };
            Ok(())
        })?;
        Ok(line)
    }

    /// Indexes these columns up to `most` distinct cells each, and finds where the rows end: above
    /// any totals and remarks.
    pub fn index(&mut self, columns: &[usize], most: usize) -> Parsed<Vec<Index>> {
        let mut tallies: Vec<Tally> = columns.iter().map(|&at| Tally::new(at, most)).collect();
        let (mut rows, mut cells, mut used, mut last) = (0, 0, 0, (0, 0));
        let mut add = |row: Row<'_>| {
            used = used.max(row.filled().next_back().map_or(0, |last| last + 1));
            (rows, cells, last) = (rows + 1, cells + row.width(), (row.line, row.width()));
            tallies.iter_mut().for_each(|own| own.push(row.cell(own.column), self.table.decimal));
        };
        // Rows that may be a footer wait until an ordinary one follows.
        let (mut waiting, mut comments, mut summaries) = (Sheet::default(), Sheet::default(), 0);
        self.each_below(|row| {
            if self.is_comment(row) {
                comments.push(row.line, row.cells());
            } else if row.filled().next_back() >= Some(self.names.len()) && row.has_number() {
                return Err(fault!(
                    "line {} has more cells than the header has names; a cell that holds the separator needs quotes",
                    row.line
                ));
            } else if row.is_summary() || self.is_words(row) {
                summaries += usize::from(row.is_summary());
                waiting.push(row.line, row.cells());
            } else {
                waiting.rows().into_iter().for_each(&mut add);
                waiting.clear();
                add(row);
            }
            Ok(())
        })?;
        // A slab that is called `Total` has several rows.
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_slab =
            |&row: &Row<'_>| !self.is_words(row) && summaries > 1 && row.filled().count() >= named;
        let (waiting, mut footer) = (waiting.rows(), Sheet::default());
        let (slabs, rest) =
            waiting.split_at(waiting.iter().rposition(is_slab).map_or(0, |at| at + 1));
        slabs.iter().copied().for_each(add);
        rest.iter().for_each(|row| footer.push(row.line, row.cells()));
        if rows == 0 {
            return Err(fault!("no row of values follows the header"));
        }
        if self.table.sheet.unfinished && last.1 < used.min(self.names.len()) {
            return Err(fault!(
                "line {} has fewer cells than the table has columns; the file is cut short",
                last.0
            ));
        }
        (self.rows, self.cells, self.outside[1], self.comments) = (rows, cells, footer, comments);
        Ok(tallies.into_iter().map(|tally| tally.finish(self.table.decimal)).collect())
    }

    /// Notes on the rows that were not read.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let outside = [self.outside[0].rows(), self.outside[1].rows()].concat();
        commented_out(&self.comments.rows()).into_iter().chain(left_out(&outside))
    }

    pub fn name(&self, column: usize) -> String {
        match self.names[column] {
            "" => format!("column {}", column + 1),
            name => name.into(),
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let exact = self.names.iter().position(|known| *known == name);
        exact.or_else(|| {
            self.names.iter().position(|known| known.to_lowercase() == name.trim().to_lowercase())
        })
    }

    pub fn column(&self, name: &str) -> Parsed<usize> {
        let known = || polyad::text::list((0..self.names.len()).map(|column| self.name(column)));
        self.find(name)
            .ok_or_else(|| fault!("there is no column named {name:?}; the table has: {}", known()))
    }
}
