//! A factor whose rows start on cache lines, and the small products of such rows.

use crate::Matrix;
use crate::gemm::Product;
use crate::lookahead::Lookahead;
use crate::simd::{Aligned, MAX_LANES};

/// The numbers from one row of `rank` loadings to the next.
pub fn pitch(rank: usize) -> usize {
    rank.next_multiple_of(MAX_LANES)
}

/// A factor with rows of [`pitch`] numbers, of which those past the rank are zero.
#[derive(Default)]
pub struct Loadings {
    rank: usize,
    values: Aligned,
}

impl Loadings {
    /// A factor with `fill(row, loadings)` called on each row of zeros in turn.
    pub fn from_rows(rows: usize, rank: usize, mut fill: impl FnMut(usize, &mut [f64])) -> Self {
        let mut values = Aligned::zeros(rows * pitch(rank));
        super::pages::advise(&values);
        let each = values.chunks_exact_mut(pitch(rank)).enumerate();
        each.for_each(|(row, loadings)| fill(row, &mut loadings[..rank]));
        Self { rank, values }
    }

    /// The number of columns.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.values.len() / pitch(self.rank).max(1)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// One row, without its padding.
    #[inline]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * pitch(self.rank)..][..self.rank]
    }

    /// Each row, without its padding.
    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(pitch(self.rank)).map(|row| &row[..self.rank])
    }

    /// Each row, mutably.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        let rank = self.rank;
        self.values.chunks_exact_mut(pitch(rank)).map(move |row| &mut row[..rank])
    }

    /// All rows with their padding.
    pub fn padded(&self) -> &[f64] {
        &self.values
    }

    /// The same, mutably. The padding must stay zero.
    pub fn padded_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }
}

impl Clone for Loadings {
    fn clone(&self) -> Self {
        let mut values = Aligned::zeros(self.values.len());
        super::pages::advise(&values);
        values.copy_from_slice(&self.values);
        Self { rank: self.rank, values }
    }
}

impl From<&Matrix<f64>> for Loadings {
    fn from(matrix: &Matrix<f64>) -> Self {
        Self::from_rows(matrix.rows(), matrix.columns(), |at, row| {
            row.copy_from_slice(matrix.row(at))
        })
    }
}

impl From<&Loadings> for Matrix<f64> {
    fn from(loadings: &Loadings) -> Self {
        let mut values = Vec::with_capacity(loadings.len() * loadings.rank);
        loadings.rows().for_each(|row| values.extend_from_slice(row));
        Self::from_vec(loadings.len(), loadings.rank, values)
    }
}

/// `c += a b`, where `a` has `height` rows of `depth` with these strides.
fn add(c: &mut [f64], a: &[f64], a_strides: (usize, usize), b: &[f64], sizes: [usize; 3]) {
    let [height, depth, width] = sizes;
    let ahead = &mut Lookahead::new(b.as_ptr().addr(), 0, 0, 0);
    if height > 0 && depth > 0 {
        Product { c, accumulate: true, a, a_strides, b, height, depth, width, ahead }.run();
    }
}

/// `out += rows square`, for padded rows.
pub fn add_product(out: &mut [f64], rows: &[f64], square: &Loadings) {
    let (rank, pitch) = (square.rank, pitch(square.rank));
    add(out, rows, (pitch, 1), &square.values, [rows.len() / pitch, rank, pitch]);
}

/// `gram += rowsᵀ rows`, for padded rows.
pub fn add_gram(gram: &mut [f64], rows: &[f64], rank: usize) {
    let pitch = pitch(rank);
    add(gram, rows, (1, pitch), rows, [rank, rows.len() / pitch, pitch]);
}
