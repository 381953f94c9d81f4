//! A tensor as a checked, sorted list of its entries.

use ndarray::{ArrayD, ArrayView2, ArrayViewMut2};
use polyad_kernel::MAX_MODES;
use polyad_kernel::sparse::{Order, zeros};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, memory, named, require, text};

/// The longest mode. Its factor takes 8 GiB at the least.
const LONGEST: usize = 1 << 27;
/// Any list may be expanded to this many cells: 1 GiB of `f64`.
const FREE_CELLS: f64 = (1 << 27) as f64;
/// A larger array must have one cell in this many listed, so a few bytes cannot claim all memory.
#[doc(hidden)]
pub const MOST_EXPANSION: usize = 100;
/// An array of this many cells, or this many for each entry, takes little more than its list.
const FEW_CELLS: f64 = (1 << 22) as f64;
const CELLS_PER_ENTRY: f64 = 16.0;

named! {
    /// What the cells are that a list leaves out.
    #[derive(Default)]
    pub enum Unlisted as "meaning of unlisted entries" {
        /// Zeros, as among counts.
        #[default]
        Zero = "zero",
        /// Unknown, as among ratings.
        Missing = "missing",
    }
}

fn cells(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

/// What is known of a list without a model. That of several lists follows from theirs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Census {
    pub(super) shape: Vec<usize>,
    pub(super) unlisted: Unlisted,
    pub(super) listed: u64,
    /// `Σ x`, `Σ x²`, `Σ x ln x` and the largest `|x|`.
    pub(super) total: f64,
    pub(super) energy: f64,
    pub(super) entropy: f64,
    pub(super) largest: f64,
    pub(super) has_fractions: bool,
    /// The first negative value, and where the user gave it.
    pub(super) negative: Option<(f64, String)>,
}

impl Census {
    pub(super) fn cells(&self) -> f64 {
        cells(&self.shape)
    }

    /// The cells whose value is known.
    pub(super) fn observed(&self) -> f64 {
        if self.is_complete() { self.cells() } else { self.listed as f64 }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.unlisted == Unlisted::Zero
    }

    pub(super) fn holds_counts(&self) -> bool {
        self.is_complete() && !self.has_fractions && self.negative.is_none()
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.listed += other.listed;
        self.total += other.total;
        self.energy += other.energy;
        self.entropy += other.entropy;
        self.largest = self.largest.max(other.largest);
        self.has_fractions |= other.has_fractions;
        self.negative = self.negative.take().or(other.negative);
    }
}

/// A real tensor of which only some entries are listed.
///
/// ```
/// use polyad::{Loss, Options, Sparse, Unlisted, ndarray::array};
///
/// let coords = array![[0, 7, 2], [0, 9, 2], [0, 7, 2]];
/// let x = Sparse::new(coords.view(), &[1.0, 3.0, 2.0], Some(&[1000, 5000, 9000]), Unlisted::Zero)?;
/// let fit = Options::new(1).fit_sparse(&x, &mut ())?;
/// assert_eq!((x.len(), fit.summary.loss), (2, Loss::Poisson));
/// assert!((fit.model.at(&[0, 7, 2]) - 3.0).abs() < 1e-6);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Sparse {
    pub(super) order: Order,
    pub(super) census: Census,
}

impl Sparse {
    /// The tensor with `values` at the rows of `coords`, which count from 0. Repeated coordinates
    /// add up. Without a `shape`, each mode ends at its highest coordinate.
    pub fn new<I: Copy + TryInto<u32> + ToString>(
        coords: ArrayView2<'_, I>,
        values: &[f64],
        shape: Option<&[usize]>,
        unlisted: Unlisted,
    ) -> Result<Self> {
        Self::placed(coords, values, (shape, unlisted), &|row| format!("row {row} (from 0)"))
    }

    /// The same, where `place` says where the user finds a row.
    #[doc(hidden)]
    pub fn placed<I: Copy + TryInto<u32> + ToString>(
        coords: ArrayView2<'_, I>,
        values: &[f64],
        (shape, unlisted): (Option<&[usize]>, Unlisted),
        place: &dyn Fn(usize) -> String,
    ) -> Result<Self> {
        let (rows, modes) = coords.dim();
        require!(
            rows == values.len(),
            "coords has {rows} rows, but there are {} values, so row {} (from 0) has no partner{}",
            values.len(),
            rows.min(values.len()),
            if modes == values.len() {
                "; coords must be entries × modes, so transpose it"
            } else {
                ""
            }
        );
        require!(
            shape.is_none_or(|shape| shape.len() == modes),
            "row 0 of coords has {modes} indices, but the shape has {} modes",
            shape.unwrap_or_default().len()
        );
        let mut indices = zeros(rows * modes);
        let narrow = ArrayViewMut2::from_shape((rows, modes), &mut indices[..]);
        let mut narrow = narrow.expect("the lengths agree");
        narrow.zip_mut_with(&coords, |to, &index| *to = index.try_into().unwrap_or(u32::MAX));
        let length = |mode: usize| {
            let own = indices.iter().skip(mode).step_by(modes).filter(|&&index| index < u32::MAX);
            own.max().map_or(usize::from(rows > 0), |&highest| highest as usize + 1)
        };
        let shape = shape.map_or_else(|| Vec::from_fn(modes, length), <[usize]>::to_vec);
        Self::check_shape(&shape)?;
        let outside =
            |index: &[u32]| index.iter().zip(&shape).any(|(&at, &size)| at as usize >= size);
        if let Some(row) = indices.chunks_exact(modes).position(outside) {
            return Err(Error::Input(format!(
                "{} has the coordinates [{}], outside the shape {}; they count from 0",
                place(row),
                text::list(coords.row(row).iter().copied()),
                text::shape(&shape)
            )));
        }
        let mut own = zeros(rows);
        own.copy_from_slice(values);
        Self::of_rows(&shape, indices, own, unlisted, place)
    }

    /// Refuses a shape that no list may have.
    pub fn check_shape(shape: &[usize]) -> Result<()> {
        let modes = shape.len();
        require!(
            (2..=MAX_MODES).contains(&modes),
            "the data has {modes} modes, but a model needs 2 to {MAX_MODES}"
        );
        require!(!shape.contains(&0), "the data has shape {shape:?}, with an empty mode");
        require!(
            shape.iter().all(|&size| size <= LONGEST),
            "the shape {} has a mode longer than {LONGEST}; number its labels without gaps",
            text::shape(shape)
        );
        Ok(())
    }

    /// The same from `indices` that follow each other and lie inside the shape. `place` says where
    /// the user finds a row.
    #[doc(hidden)]
    pub fn of_rows(
        shape: &[usize],
        mut indices: Vec<u32>,
        mut values: Vec<f64>,
        unlisted: Unlisted,
        place: &dyn Fn(usize) -> String,
    ) -> Result<Self> {
        Self::check_shape(shape)?;
        require!(values.len() <= Order::LIMIT, "there are more than {} entries", Order::LIMIT);
        let is_bad =
            |value: &f64| value.is_infinite() || (value.is_nan() && unlisted == Unlisted::Zero);
        if let Some(row) = values.iter().position(is_bad) {
            return Err(Error::Input(format!(
                "{} has the value {}; values must be finite, or NaN where unlisted cells are missing too",
                place(row),
                values[row]
            )));
        }
        let negative = values.iter().position(|&value| value < 0.0);
        let negative = negative.map(|row| (values[row], place(row)));
        if unlisted == Unlisted::Missing && values.iter().any(|value| value.is_nan()) {
            let mut known = values.iter().flat_map(|value| shape.iter().map(|_| !value.is_nan()));
            indices.retain(|_| known.next() == Some(true));
            values.retain(|value| !value.is_nan());
        }
        let mut order = Order::new(shape, indices, values);
        if unlisted == Unlisted::Zero {
            order.drop_zeros();
        }
        let (shape, listed) = (shape.to_vec(), order.len() as u64);
        let [mut total, mut energy, mut entropy, mut least, mut most] = [0.0; 5];
        let mut has_fractions = false;
        for &value in order.values() {
            (total, energy) = (total + value, energy + value * value);
            entropy += if value != 1.0 && value > 0.0 { value * value.ln() } else { 0.0 };
            least = if value < least { value } else { least };
            most = if value > most { value } else { most };
            has_fractions |= value != value as i64 as f64;
        }
        let (largest, negative) = (most.max(-least), negative.filter(|_| least < 0.0));
        let census = Census {
            shape,
            unlisted,
            listed,
            total,
            energy,
            entropy,
            largest,
            has_fractions,
            negative,
        };
        Ok(Self { order, census })
    }

    /// The length of each mode.
    pub fn shape(&self) -> &[usize] {
        self.order.shape()
    }

    /// The number of entries, without repeats and without zeros that need no listing.
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// What the other cells are.
    pub fn unlisted(&self) -> Unlisted {
        self.census.unlisted
    }

    /// The values, in the order of their coordinates.
    pub fn values(&self) -> &[f64] {
        self.order.values()
    }

    /// Calls `visit` with the index and the value of each entry, in that order.
    pub fn for_each(&self, visit: impl FnMut(&[usize], f64)) {
        self.order.for_each(visit);
    }

    /// The tensor of `shape` that has what `change` makes of each index and value. It may drop one.
    pub fn filter_map(
        &self,
        shape: &[usize],
        mut change: impl FnMut(&mut [usize], f64) -> Option<f64>,
    ) -> Result<Self> {
        let (mut indices, mut values, mut moved) = (Vec::new(), Vec::new(), vec![0; shape.len()]);
        self.for_each(|index, value| {
            moved.copy_from_slice(index);
            if let Some(value) = change(&mut moved, value) {
                indices.extend(moved.iter().map(|&at| at as u32));
                values.push(value);
            }
        });
        let known = self.census.negative.as_ref().map(|negative| negative.1.clone());
        let place = |row| known.clone().unwrap_or_else(|| format!("entry {row} (from 0)"));
        Self::of_rows(shape, indices, values, self.unlisted(), &place)
    }

    /// Whether a full array of `shape` is small, or not much larger than a list of `listed` entries.
    pub fn is_compact(shape: &[usize], listed: usize) -> bool {
        cells(shape) <= FEW_CELLS.max(CELLS_PER_ENTRY * listed as f64)
    }

    /// Whether `listed` entries may be expanded to a full array of `shape`.
    pub fn can_expand(shape: &[usize], listed: usize) -> bool {
        cells(shape) <= FREE_CELLS.max(MOST_EXPANSION as f64 * listed as f64)
    }

    /// Refuses what [`Sparse::can_expand`] does not allow.
    pub fn check_expansion(shape: &[usize], listed: usize) -> Result<()> {
        require!(
            Self::can_expand(shape, listed),
            "this needs the full array, which would be {} with under 1 entry in {MOST_EXPANSION} listed; such data is expanded to at most {FREE_CELLS} entries",
            text::shape(shape)
        );
        Ok(())
    }

    /// The full array, with NaN in missing cells.
    pub fn to_dense(&self) -> Result<ArrayD<f64>> {
        Self::check_expansion(self.shape(), self.len())?;
        memory::check("the full array", 8.0 * self.census.cells())?;
        let blank = if self.census.is_complete() { 0.0 } else { f64::NAN };
        let mut full = ArrayD::from_elem(self.shape(), blank);
        self.for_each(|index, value| full[index] = value);
        Ok(full)
    }
}

impl std::fmt::Display for Sparse {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (shape, listed, rest) = (text::shape(self.shape()), self.len(), self.unlisted());
        write!(out, "{shape} cells, of which {listed} are listed and the others {rest}")
    }
}
