//! Slices one above the other. As such a matrix, a PARAFAC2 model is a PARAFAC model of two modes.

use std::ops::Range;

use polyad_kernel::{Block, Matrix};

use crate::{Result, memory, require};

/// The slices without the empty rows at their ends, which only pad them to one length.
pub(super) struct Stack {
    pub values: Matrix<f64>,
    /// For each slice, its rows in `values`.
    pub runs: Vec<Range<usize>>,
    /// For each slice, the rows left out at its start, and its whole length.
    pub margins: Vec<(usize, usize)>,
}

/// The slices of a three-way array, along its first mode.
///
/// ```
/// let x = polyad::ndarray::Array3::<f32>::ones((2, 3, 4));
/// assert_eq!(polyad::parafac2::slices_of(&(&x).into())?.len(), 2);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn slices_of<'a>(array: &Block<'a>) -> Result<Vec<Block<'a>>> {
    let shape = array.shape();
    require!(
        shape.len() == 3,
        "the data has shape {shape:?}; PARAFAC2 needs three modes, or a list of matrices"
    );
    Ok((0..shape[0]).map(|slice| array.slab(0, slice)).collect())
}

impl Stack {
    pub fn new(slices: &[Block<'_>]) -> Result<Self> {
        require!(!slices.is_empty(), "there are no slices");
        let entries = slices
            .iter()
            .map(|slice| slice.shape().iter().map(|&size| size as f64).product::<f64>());
        let entries = entries.sum::<f64>();
        memory::check("a PARAFAC2 fit of these slices", 64.0 * entries)?;
        let (mut values, mut runs, mut margins) =
            (vec![0.0; entries as usize], Vec::new(), Vec::new());
        let mut height = 0;
        let width = slices[0].shape().last().copied().unwrap_or(0);
        for (k, slice) in slices.iter().enumerate() {
            let (&[rows, columns] | &[1, rows, columns]) = slice.shape() else {
                return Err(crate::Error::Input(format!(
                    "slice {k} has shape {:?}; each slice must be a matrix",
                    slice.shape()
                )));
            };
            require!(
                rows > 0 && columns > 0,
                "slice {k} is empty: it has shape [{rows}, {columns}]"
            );
            require!(
                columns == width,
                "slice {k} has {columns} columns, but slice 0 has {width}; slices may differ only in their rows"
            );
            require!(
                !slice.number_type().is_complex(),
                "slice {k} is complex; PARAFAC2 takes real data"
            );
            let own = &mut values[height * width..][..rows * width];
            slice.copy_to::<f64>(own);
            // A scan that does not stop early runs in vectors.
            if own.iter().fold(false, |found, value| found | value.is_infinite()) {
                let at = own.iter().take_while(|value| !value.is_infinite()).count();
                let index = [at / width, at % width];
                require!(
                    false,
                    "entry {index:?} of slice {k} is infinite; write NaN there to leave it out of the fit"
                );
            }
            let is_known = |value: &f64| !value.is_nan();
            let first = own.iter().position(is_known).map(|at| at / width);
            let last = own.iter().rposition(is_known).map(|at| at / width + 1);
            let (first, last) = first.zip(last).unwrap_or_default();
            require!(last > first, "slice {k} is empty: every entry is missing");
            if first > 0 {
                own.copy_within(first * width..last * width, 0);
            }
            runs.push(height..height + last - first);
            margins.push((first, rows));
            height += last - first;
        }
        values.truncate(height * width);
        let values = Matrix::from_vec(height, width, values);
        Ok(Self { values, runs, margins })
    }

    /// The highest rank that the slices allow.
    pub fn most_rank(&self) -> usize {
        self.runs.iter().map(Range::len).fold(self.values.columns(), usize::min)
    }

    pub fn check_rank(&self, rank: usize) -> Result<()> {
        let width = self.values.columns();
        require!(
            (1..=width).contains(&rank),
            "rank is {rank}; it must be from 1 to the slices' {width} columns"
        );
        for (k, rows) in self.runs.iter().map(Range::len).enumerate() {
            require!(rank <= rows, "rank is {rank}, but slice {k} has only {rows} rows with data");
        }
        Ok(())
    }

    /// The slice, the row in it and the column of an entry of the stack.
    pub fn place(&self, index: &[usize]) -> Vec<usize> {
        let slice = self.runs.partition_point(|run| run.end <= index[0]);
        vec![slice, index[0] - self.runs[slice].start + self.margins[slice].0, index[1]]
    }
}
