//! A column of a long table as a mode: its distinct cells are the slabs.

use std::collections::{HashMap, HashSet};

use super::number::{is_number, positions};
use super::sheet::Row;
use super::{label, natural_order};
use crate::error::Parsed;
use crate::{Decimal, Mode};

/// The slabs that a column names, and the slab of each row.
#[derive(Clone)]
pub(super) struct Index<'a> {
    pub column: usize,
    /// In order of first appearance, until they are sorted.
    pub names: Vec<&'a str>,
    pub axis: Option<Vec<f64>>,
    pub slabs: Vec<usize>,
}

impl<'a> Index<'a> {
    pub fn new(rows: &[Row<'a>], column: usize, decimal: Decimal) -> Self {
        let (mut known, mut names) = (HashMap::new(), Vec::new());
        let mut previous = None;
        let slab = |row: &Row<'a>| {
            let cell = row.cell(column);
            // Most columns repeat a cell many times running, which spares the look-up.
            let slab = match previous {
                Some((before, slab)) if before == cell => slab,
                _ => *known.entry(cell).or_insert_with(|| {
                    names.push(cell);
                    names.len() - 1
                }),
            };
            previous = Some((cell, slab));
            slab
        };
        let slabs = rows.iter().map(slab).collect();
        let mut index = Self { column, axis: positions(&names, decimal), names, slabs };
        if let Some(axis) = index.axis.clone() {
            // Adding zero turns -0 into 0.
            index.merge(axis.iter().map(|position| (position + 0.0).to_bits()));
        }
        index
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Keeps the slabs in `kept`, and moves the rows of slab `s` to `moved[s]`.
    fn renumber(&mut self, kept: &[usize], moved: &[usize]) {
        self.names = kept.iter().map(|&slab| self.names[slab]).collect();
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
    fn is_cyclic(&self) -> bool {
        self.slabs
            .windows(2)
            .all(|pair| pair[1] == pair[0] || pair[1] == (pair[0] + 1) % self.len())
    }

    /// Numbers ascend. Labels keep an order that the table follows throughout, or else are sorted.
    pub fn sort(&mut self) {
        let mut order: Vec<usize> = (0..self.len()).collect();
        match &self.axis {
            Some(axis) => order.sort_by(|&a, &b| axis[a].total_cmp(&axis[b])),
            None if self.is_cyclic() => return,
            None => order.sort_by(|&a, &b| natural_order(self.names[a], self.names[b])),
        }
        let mut moved = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &slab)| moved[slab] = place);
        self.renumber(&order, &moved);
    }

    /// The one name that keeps a column of numbers from being an axis.
    pub fn stray_name(&self) -> Option<&'a str> {
        let mut words = self.names.iter().copied().filter(|name| !is_number(name));
        words.next().filter(|_| self.axis.is_none() && self.len() > 2 && words.next().is_none())
    }

    pub fn mode(&self, name: Option<String>) -> Parsed<Mode> {
        let labels =
            self.axis.is_none().then(|| self.names.iter().map(|name| label(name)).collect());
        Ok(Mode { name, axis: self.axis.clone(), labels: labels.transpose()? })
    }
}

/// The entries of the full array that these columns span.
pub(super) fn span<'i, 'a: 'i>(indices: impl IntoIterator<Item = &'i Index<'a>>) -> usize {
    indices.into_iter().fold(1, |span, index| span.saturating_mul(index.len()))
}

/// The place of a row in that array. It wraps around where the array is too large to make.
pub(super) fn place<'i, 'a: 'i>(
    indices: impl IntoIterator<Item = &'i Index<'a>>,
    row: usize,
) -> usize {
    indices
        .into_iter()
        .fold(0, |at, index| at.wrapping_mul(index.len()).wrapping_add(index.slabs[row]))
}

/// Whether these columns tell all rows apart.
pub(super) fn identify(indices: &[&Index<'_>], rows: usize) -> bool {
    let mut seen = HashSet::new();
    span(indices.iter().copied()) >= rows
        && (0..rows).all(|row| seen.insert(place(indices.iter().copied(), row)))
}
