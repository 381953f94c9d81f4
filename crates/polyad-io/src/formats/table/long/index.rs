//! A column of a long table as a mode: its distinct cells are the slabs.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::error::Parsed;
use crate::formats::table::number::{is_gap, is_number, positions};
use crate::formats::table::{label, natural_order};
use crate::{Decimal, Mode};

/// A number for each row, in as few bytes as the largest needs.
#[derive(Default)]
struct Codes {
    width: usize,
    bytes: Vec<u8>,
    len: usize,
}

impl Codes {
    fn get(&self, row: usize) -> usize {
        let bytes = &self.bytes[row * self.width..][..self.width];
        bytes.iter().rev().fold(0, |code, &byte| code << 8 | usize::from(byte))
    }

    fn push(&mut self, code: usize) {
        let width = (usize::BITS - code.leading_zeros()).div_ceil(8) as usize;
        if width > self.width {
            let narrow = std::mem::replace(self, Self { width, ..Self::default() });
            (0..narrow.len).for_each(|row| self.push(narrow.get(row)));
        }
        self.bytes.extend(code.to_le_bytes().into_iter().take(self.width));
        self.len += 1;
    }
}

/// Collects the cells of a column, and gives up on it past `most` distinct ones.
pub(super) struct Tally {
    pub column: usize,
    most: usize,
    known: HashMap<Box<str>, usize>,
    /// The last cell, and its code.
    previous: (String, Option<usize>),
    codes: Option<Codes>,
    rows: usize,
    /// The number of the last row, while each has been one more than that before.
    counted: Option<f64>,
}

impl Tally {
    pub fn new(column: usize, most: usize) -> Self {
        let (known, previous, codes) = (HashMap::new(), Default::default(), Some(Codes::default()));
        Self { column, most, known, previous, codes, rows: 0, counted: None }
    }

    pub fn push(&mut self, cell: &str, decimal: Decimal) {
        if self.rows == 0 || self.counted.is_some() {
            let follows = |number: &f64| self.counted.is_none_or(|last| *number == last + 1.0);
            self.counted = decimal.number(cell).filter(follows);
        }
        self.rows += 1;
        let Some(codes) = &mut self.codes else { return };
        // Most columns repeat a cell many times running, which spares the look-up.
        let code = match &mut self.previous {
            (before, Some(code)) if before == cell => *code,
            (before, code) => {
                cell.clone_into(before);
                *code.insert(self.known.get(cell).copied().unwrap_or_else(|| {
                    self.known.insert(cell.into(), self.known.len());
                    self.known.len() - 1
                }))
            }
        };
        codes.push(code);
        self.codes.take_if(|_| code >= self.most);
    }

    pub fn finish(self, decimal: Decimal) -> Index {
        let mut names = vec![String::new(); self.known.len()];
        self.known.into_iter().for_each(|(name, code)| names[code] = name.into());
        let cells: Vec<&str> = names.iter().map(String::as_str).collect();
        // Such a number has more digits than a position keeps, and so names something.
        let is_serial = |cell: &&str| cell.parse::<u128>().is_ok_and(|number| number > 1 << 53);
        let mut index = Index {
            column: self.column,
            axis: positions(&cells, decimal).filter(|_| !cells.iter().any(is_serial)),
            counts_rows: self.counted.is_some(),
            slabs: (0..names.len()).collect(),
            names,
            codes: self.codes.map(Rc::new),
            rows: self.rows,
        };
        if let Some(axis) = index.axis.clone() {
            // Adding zero turns -0 into 0.
            index.merge(axis.iter().map(|position| (position + 0.0).to_bits()));
        }
        index
    }
}

/// The slabs that a column names, and the slab of each row.
#[derive(Clone)]
pub(super) struct Index {
    pub column: usize,
    /// In order of first appearance, until they are sorted.
    pub names: Vec<String>,
    pub axis: Option<Vec<f64>>,
    /// Whether each row has the next whole number.
    pub counts_rows: bool,
    /// The code of each row. Without codes, all rows are taken to differ.
    codes: Option<Rc<Codes>>,
    /// The slab of each code.
    slabs: Vec<usize>,
    rows: usize,
}

impl Index {
    /// Whether the tally kept all the cells.
    pub fn is_complete(&self) -> bool {
        self.codes.is_some()
    }

    pub fn len(&self) -> usize {
        if self.is_complete() { self.names.len() } else { self.rows }
    }

    pub fn slab(&self, row: usize) -> usize {
        self.codes.as_ref().map_or(row, |codes| self.slabs[codes.get(row)])
    }

    /// The rows that have this cell.
    pub fn rows_with(&self, cell: &str) -> impl Iterator<Item = usize> {
        let slab = self.names.iter().position(|name| name == cell);
        slab.into_iter()
            .flat_map(move |slab| (0..self.rows).filter(move |&row| self.slab(row) == slab))
    }

    pub fn is_numeric(&self) -> bool {
        let cells = self.names.iter().filter(|cell| !is_gap(cell));
        2 * cells.clone().filter(|cell| is_number(cell)).count() > cells.count()
    }

    /// Whether all rows of each slab of `other` have one cell in this column.
    pub fn follows(&self, other: &Self) -> bool {
        let mut own = vec![None; other.len()];
        (0..self.rows)
            .all(|row| *own[other.slab(row)].get_or_insert(self.slab(row)) == self.slab(row))
    }

    /// Keeps the slabs in `kept`, and moves the rows of slab `s` to `moved[s]`.
    fn renumber(&mut self, kept: &[usize], moved: &[usize]) {
        self.names = kept.iter().map(|&slab| std::mem::take(&mut self.names[slab])).collect();
        self.axis = self.axis.take().map(|axis| kept.iter().map(|&slab| axis[slab]).collect());
        self.slabs.iter_mut().for_each(|slab| *slab = moved[*slab]);
    }

    /// Joins the slabs that have the same key.
    fn merge<K: std::hash::Hash + Eq>(&mut self, keys: impl Iterator<Item = K>) {
        let (mut known, mut kept) = (HashMap::new(), Vec::new());
        let place = |(slab, key)| {
            *known.entry(key).or_insert_with(|| {
                kept.push(slab);
                kept.len() - 1
            })
        };
        let moved: Vec<usize> = keys.enumerate().map(place).collect();
        self.renumber(&kept, &moved);
    }

    /// The index with names that differ only in letter case or spaces joined, if there are any.
    pub fn without_case(&self) -> Option<Self> {
        let keys = || {
            self.names.iter().map(|name| name.split_whitespace().collect::<String>().to_lowercase())
        };
        (keys().collect::<HashSet<_>>().len() < self.len()).then(|| {
            let mut joined = self.clone();
            joined.merge(keys());
            joined
        })
    }

    /// Whether the column runs through its slabs in turn, as a loop that wrote the table would.
    pub fn is_cyclic(&self) -> bool {
        (1..self.rows).all(|row| {
            let (before, slab) = (self.slab(row - 1), self.slab(row));
            slab == before || slab == (before + 1) % self.len()
        })
    }

    /// Numbers ascend. Labels keep an order that the table follows throughout, or else are sorted.
    pub fn sort(&mut self) {
        let mut order: Vec<usize> = (0..self.len()).collect();
        match &self.axis {
            Some(axis) => order.sort_by(|&a, &b| axis[a].total_cmp(&axis[b])),
            None if self.is_cyclic() => return,
            None => order.sort_by(|&a, &b| natural_order(&self.names[a], &self.names[b])),
        }
        let mut moved = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &slab)| moved[slab] = place);
        self.renumber(&order, &moved);
    }

    /// The one name that keeps a column of numbers from being an axis.
    pub fn stray_name(&self) -> Option<&str> {
        let mut words = self.names.iter().map(String::as_str).filter(|name| !is_number(name));
        words.next().filter(|_| self.axis.is_none() && self.len() > 2 && words.next().is_none())
    }

    pub fn mode(&self, name: Option<String>) -> Parsed<Mode> {
        let labels =
            self.axis.is_none().then(|| self.names.iter().map(|name| label(name)).collect());
        Ok(Mode { name, axis: self.axis.clone(), labels: labels.transpose()? })
    }
}

/// The entries of the full array that these columns span.
pub(super) fn span<'i>(indices: impl IntoIterator<Item = &'i Index>) -> usize {
    indices.into_iter().fold(1, |span, index| span.saturating_mul(index.len()))
}

/// The place of a row in that array. It wraps around where the array is too large to make.
pub(super) fn place<'i>(indices: impl IntoIterator<Item = &'i Index>, row: usize) -> usize {
    indices
        .into_iter()
        .fold(0, |at, index| at.wrapping_mul(index.len()).wrapping_add(index.slab(row)))
}

/// Whether these columns tell all rows apart.
pub(super) fn identify(indices: &[&Index], rows: usize) -> bool {
    let span = span(indices.iter().copied());
    let mut places = (0..rows).map(|row| place(indices.iter().copied(), row));
    if span < rows || indices.iter().any(|index| index.len() == rows) {
        span >= rows
    } else if span / 64 <= rows {
        let mut seen = vec![0_u64; span.div_ceil(64)];
        places.all(|at| {
            seen[at / 64] ^= 1 << (at % 64);
            seen[at / 64] & 1 << (at % 64) != 0
        })
    } else {
        let mut places: Vec<usize> = places.collect();
        places.sort_unstable();
        places.windows(2).all(|pair| pair[0] != pair[1])
    }
}

pub(super) fn without<'i>(
    indices: impl Iterator<Item = &'i Index>,
    column: usize,
) -> Vec<&'i Index> {
    indices.filter(|index| index.column != column).collect()
}

/// The columns that remain, at `least` so many, when those that the others make needless are taken
/// away from the right.
pub(super) fn needed<'i>(indices: &[&'i Index], rows: usize, least: usize) -> Vec<&'i Index> {
    let mut needed = indices.to_vec();
    for index in indices.iter().rev().filter(|index| index.len() > 1) {
        let others = without(needed.iter().copied(), index.column);
        if others.len() >= least && identify(&others, rows) {
            needed = others;
        }
    }
    needed
}

/// The first columns that tell the rows apart, among those that repeat and are not constant.
pub(super) fn leading(indices: &[Index], rows: usize) -> Option<Vec<&Index>> {
    let repeating: Vec<&Index> =
        indices.iter().filter(|own| (2..rows).contains(&own.len())).collect();
    let count = (1..=repeating.len()).find(|&count| identify(&repeating[..count], rows))?;
    Some(needed(&repeating[..count], rows, 1))
}
