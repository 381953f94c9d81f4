//! Entries sorted by their index in one mode, by counting.

use std::ops::Range;

use super::zeros;
use crate::MAX_MODES;
use crate::matrix::with_width;

/// The entries of a tensor, slab after slab of one mode. Within a slab they are in the order of
/// their other indices. Every index lies inside the shape, which the passes rely on.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub(super) shape: Vec<usize>,
    pub(super) mode: usize,
    /// Where each slab's entries begin, and where the last one's end.
    pub(super) starts: Vec<u32>,
    /// Each entry's indices in the other modes.
    pub(super) indices: Vec<u32>,
    pub(super) values: Vec<f64>,
}

impl Order {
    /// The most entries.
    pub const LIMIT: usize = u32::MAX as usize;

    /// Sorts by the first mode the entries whose `indices` follow each other. Repeated ones add up.
    ///
    /// # Panics
    /// If an index lies outside the shape, or the lengths do not agree.
    pub fn new(shape: &[usize], indices: Vec<u32>, values: Vec<f64>) -> Self {
        let modes = shape.len();
        assert!((2..=MAX_MODES).contains(&modes) && values.len() <= Self::LIMIT);
        assert_eq!(indices.len(), values.len() * modes);
        // The list is the one slab of a mode past the last.
        let starts = vec![0, values.len() as u32];
        let mut list = Self { shape: shape.to_vec(), mode: modes, starts, indices, values };
        if with_width!(modes, |MODES| list.ascends(MODES), list.ascends(modes)) {
            with_width!(modes, |MODES| list.split_off_first(MODES), list.split_off_first(modes));
            return list;
        }
        let mut order = (0..modes).rev().fold(list, |order, mode| order.by(mode));
        order.add_repeats();
        order
    }

    /// Whether a list is sorted and has no repeats. Checks its indices.
    #[inline(always)]
    fn ascends(&self, modes: usize) -> bool {
        let (shape, entries) = (&self.shape[..modes], self.indices.chunks_exact(modes));
        let (mut inside, mut ascends) = (true, true);
        for index in entries.clone() {
            (0..modes).for_each(|mode| inside &= shape[mode] > index[mode] as usize);
        }
        assert!(inside);
        for (a, b) in entries.clone().zip(entries.skip(1)) {
            let is_less = |later: bool, at: usize| (a[at] < b[at]) | ((a[at] == b[at]) & later);
            ascends &= (0..modes).rev().fold(false, is_less);
        }
        ascends
    }

    /// Makes a sorted list the order of the first mode, in place.
    #[inline(always)]
    fn split_off_first(&mut self, modes: usize) {
        let (mut starts, indices) = (vec![0_u32; self.shape[0] + 1], &mut self.indices[..]);
        for entry in 0..self.values.len() {
            starts[indices[entry * modes] as usize + 1] = entry as u32 + 1;
            indices.copy_within(entry * modes + 1..(entry + 1) * modes, entry * (modes - 1));
        }
        (1..starts.len()).for_each(|slab| starts[slab] = starts[slab].max(starts[slab - 1]));
        self.indices.truncate(self.len() * (modes - 1));
        self.indices.shrink_to_fit();
        (self.mode, self.starts) = (0, starts);
    }

    /// The same entries by another `mode`, and otherwise in their present order.
    pub fn by(&self, mode: usize) -> Self {
        assert!(mode != self.mode && mode < self.shape.len());
        let (stride, others) = (self.stride(), self.shape.len() - 1);
        let place = |of: usize| (of != self.mode).then(|| of - usize::from(of > self.mode));
        let key = place(mode).expect("the modes differ");
        let mut starts = vec![0_u32; self.shape[mode] + 2];
        self.indices.chunks_exact(stride).for_each(|index| starts[index[key] as usize + 2] += 1);
        (2..starts.len()).for_each(|slab| starts[slab] += starts[slab - 1]);
        let places = Vec::from_fn(others, |at| place(at + usize::from(at >= mode)));
        let (mut indices, mut values) = (zeros(self.len() * others), zeros(self.len()));
        let out = (&mut starts[1..], &mut indices[..], &mut values[..]);
        with_width!(
            others,
            |OTHERS| self.scatter(key, &places[..OTHERS], out),
            self.scatter(key, &places, out)
        );
        starts.pop();
        Self { shape: self.shape.clone(), mode, starts, indices, values }
    }

    /// Moves each entry to the `next` place of its slab. `places` says where its indices are now.
    #[inline(always)]
    fn scatter(
        &self,
        key: usize,
        places: &[Option<usize>],
        (next, indices, values): (&mut [u32], &mut [u32], &mut [f64]),
    ) {
        let stride = self.stride();
        for slab in 0..self.starts.len() - 1 {
            for entry in self.slab(slab) {
                let index = &self.indices[entry * stride..][..stride];
                let next = &mut next[index[key] as usize];
                let to = std::mem::replace(next, *next + 1) as usize;
                values[to] = self.values[entry];
                for (to, place) in indices[to * places.len()..].iter_mut().zip(places) {
                    *to = place.map_or(slab as u32, |place| index[place]);
                }
            }
        }
    }

    fn add_repeats(&mut self) {
        let stride = self.stride();
        let repeats = |indices: &[u32], entry: usize| {
            (entry * stride..(entry + 1) * stride)
                .rev()
                .all(|at| indices[at] == indices[at - stride])
        };
        let mut slabs = (0..self.starts.len() - 1).map(|slab| self.slab(slab));
        if !slabs.any(|slab| slab.skip(1).any(|entry| repeats(&self.indices, entry))) {
            return;
        }
        self.compact(|order, first, to| {
            let is_new = to == first || !repeats(&order.indices, to);
            if !is_new {
                order.values[to - 1] += order.values[to];
            }
            is_new
        });
    }

    /// Drops the entries that are zero.
    pub fn drop_zeros(&mut self) {
        if self.values.contains(&0.0) {
            self.compact(|order, _, to| order.values[to] != 0.0);
        }
    }

    /// Moves each entry behind those kept, and asks whether to keep it too. `keep` gets the first
    /// place of the entry's slab, and its own.
    fn compact(&mut self, keep: impl Fn(&mut Self, usize, usize) -> bool) {
        let (stride, mut to) = (self.stride(), 0);
        for slab in 0..self.starts.len() - 1 {
            let (entries, first) = (self.slab(slab), to);
            self.starts[slab] = first as u32;
            for entry in entries {
                self.indices.copy_within(entry * stride..(entry + 1) * stride, to * stride);
                self.values[to] = self.values[entry];
                to += usize::from(keep(self, first, to));
            }
        }
        self.starts[self.shape[self.mode]] = to as u32;
        self.indices.truncate(to * stride);
        self.indices.shrink_to_fit();
        self.values.truncate(to);
        self.values.shrink_to_fit();
    }

    /// The indices that each entry stores.
    pub(super) fn stride(&self) -> usize {
        self.shape.len() - usize::from(self.mode < self.shape.len())
    }

    /// The places of one slab's entries.
    #[inline]
    pub fn slab(&self, slab: usize) -> Range<usize> {
        self.starts[slab] as usize..self.starts[slab + 1] as usize
    }

    /// The length of each mode.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The value of each entry.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Calls `visit` with the index and the value of each entry.
    pub fn for_each(&self, mut visit: impl FnMut(&[usize], f64)) {
        let (stride, mut index) = (self.stride(), vec![0; self.shape.len()]);
        for slab in 0..self.starts.len() - 1 {
            index[self.mode] = slab;
            for entry in self.slab(slab) {
                for (at, &other) in self.indices[entry * stride..][..stride].iter().enumerate() {
                    index[at + usize::from(at >= self.mode)] = other as usize;
                }
                visit(&index, self.values[entry]);
            }
        }
    }
}
