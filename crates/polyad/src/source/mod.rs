//! Where the data lives. Solvers never index it: they send a [`Pass`], whose answer adds up over
//! chunks, so one solver serves an array, a memory map and a cluster.

pub(crate) mod grain;
pub(crate) mod magnitudes;
pub(crate) mod problem;

use polyad_kernel::{Block, Chunk, Field, MAX_MODES, NumberType, Threads};
pub use polyad_kernel::{
    Emit, Entries, Grouping, HoldOut, Pass, PassError, Penalty, Reading, Reduction, Selection,
    Sums, Variance,
};

use crate::{Result, require};

/// What a solver may know of a source without reading it.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// The length of each mode.
    pub shape: Vec<usize>,
    /// How the numbers are stored.
    pub number_type: NumberType,
    /// Whether the entries have weights.
    pub weighted: bool,
    /// Whether answers stay in this process. If not, solvers ask only for factor-sized sums.
    pub local: bool,
}

/// Refuses a shape that no model fits.
pub fn check_shape(shape: &[usize]) -> Result<()> {
    let modes = shape.len();
    require!(modes >= 2, "the data has shape {shape:?}, but a model needs at least two modes");
    require!(modes <= MAX_MODES, "the data has {modes} modes; the limit is {MAX_MODES}");
    require!(!shape.contains(&0), "the data has shape {shape:?}, with an empty mode");
    let entries =
        shape.iter().try_fold(1_i64, |count, &size| count.checked_mul(size.try_into().ok()?));
    require!(entries.is_some(), "the shape {shape:?} has more than 2^63 entries");
    Ok(())
}

/// Data that answers passes.
pub trait Source<T: Field>: Sync {
    /// The shape and kind of the data.
    fn describe(&self) -> Description;
    /// Reads all the data once.
    fn run(&self, pass: &Pass<'_, T>, threads: Threads) -> std::result::Result<Sums<T>, PassError>;
    /// The observed entries among those of `selection`.
    fn sample(
        &self,
        reading: &Reading,
        selection: &Selection,
    ) -> std::result::Result<Entries<T>, PassError>;
    /// The data as one array, if it is one. A start can then read a small part of it.
    fn array(&self) -> Option<&Tensor<'_>> {
        None
    }
}

/// A borrowed array of any number type and memory order, with optional weights. Nothing is copied.
///
/// ```
/// use polyad::{Options, Tensor, ndarray::Array2};
///
/// let x = Array2::from_shape_fn((5, 6), |(i, j)| (i * j) as f32);
/// let weights = Array2::from_shape_fn((5, 6), |(i, j)| i != j);
/// let fit = Options::new(1).fit_any(&Tensor::new(&x, Some((&weights).into()))?, &mut ())?;
/// assert_eq!(fit.summary().observed, 25);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tensor<'a>(Chunk<'a>);

impl<'a> Tensor<'a> {
    /// Checks the shapes. A weight is the inverse of an entry's relative noise variance, and 0
    /// marks a missing entry.
    pub fn new(values: impl Into<Block<'a>>, weights: Option<Block<'a>>) -> Result<Self> {
        let values = values.into();
        if let Some(weights) = &weights {
            let (ours, theirs) = (weights.shape(), values.shape());
            require!(
                ours == theirs,
                "the weights have shape {ours:?}, but the data has {theirs:?}"
            );
            require!(
                !weights.number_type().is_complex(),
                "the weights are complex; they must be real"
            );
        }
        let tensor = Self(Chunk::new(values, weights));
        check_shape(tensor.0.whole_shape())?;
        Ok(tensor)
    }

    /// The same array as the box that starts at `origin` in a tensor of shape `whole`.
    pub fn placed(self, origin: &[usize], whole: &[usize]) -> Result<Self> {
        let shape = self.0.values().shape();
        let fits = |mode: usize| {
            whole[mode].checked_sub(shape[mode]).is_some_and(|room| origin[mode] <= room)
        };
        require!(
            origin.len() == shape.len() && whole.len() == shape.len() && (0..shape.len()).all(fits),
            "a chunk of shape {shape:?} at {origin:?} does not lie in a tensor of shape {whole:?}"
        );
        Ok(Self(self.0.placed(origin, whole)))
    }

    /// The values and their weights.
    pub fn blocks(&self) -> (&Block<'a>, Option<&Block<'a>>) {
        (self.0.values(), self.0.weights())
    }

    /// The same weights with other `values`, if any are given.
    pub fn with_values<'b>(&self, values: Option<Block<'b>>) -> Result<Tensor<'b>>
    where
        'a: 'b,
    {
        values.map_or_else(
            || Ok(self.clone()),
            |values| Tensor::new(values, self.0.weights().cloned()),
        )
    }

    /// The value at an index of this array, unless it is missing.
    pub fn entry<T: Field>(&self, index: &[usize]) -> Option<T> {
        let single = |block: &Block<'a>| {
            index.iter().enumerate().fold(block.clone(), |block, (mode, &at)| block.slab(mode, at))
        };
        let value = single(self.0.values()).to_vec::<T>()[0];
        let weighs =
            self.0.weights().is_none_or(|weights| single(weights).to_vec::<f64>()[0] > 0.0);
        (weighs && !value.abs2().is_nan()).then_some(value)
    }

    fn map(&self, view: impl Fn(&Block<'a>) -> Block<'a>) -> Self {
        Self(Chunk::new(view(self.0.values()), self.0.weights().map(&view)))
    }

    /// One slab, in its place in this array.
    pub(crate) fn slab(&self, mode: usize, index: usize) -> Self {
        let whole = self.0.values().shape();
        let origin = Vec::from_fn(whole.len(), |other| if other == mode { index } else { 0 });
        Self(self.map(|block| block.slab(mode, index)).0.placed(&origin, whole))
    }

    /// Every `steps[mode]`-th slab of each mode.
    pub(crate) fn thinned(&self, steps: &[usize]) -> Self {
        self.map(|block| block.thinned(steps))
    }

    /// The modes whose slabs can be skipped without breaking up the runs in which memory is read.
    pub(crate) fn slow_modes(&self) -> Vec<usize> {
        /// Entries in a run that is long enough.
        const RUN: usize = 24;
        let (mut modes, mut run) = (self.0.values().memory_order(), 1);
        while run < RUN
            && let Some(mode) = modes.pop()
        {
            run *= self.0.values().shape()[mode];
        }
        modes
    }

    /// The shape and kind of the whole tensor.
    pub fn description(&self) -> Description {
        Description {
            shape: self.0.whole_shape().to_vec(),
            number_type: self.0.values().number_type(),
            weighted: self.0.weights().is_some(),
            local: true,
        }
    }
}

impl<T: Field> Source<T> for Tensor<'_> {
    fn describe(&self) -> Description {
        self.description()
    }

    fn run(&self, pass: &Pass<'_, T>, threads: Threads) -> std::result::Result<Sums<T>, PassError> {
        self.0.run(pass, threads)
    }

    fn sample(
        &self,
        reading: &Reading,
        selection: &Selection,
    ) -> std::result::Result<Entries<T>, PassError> {
        self.0.sample(reading, selection)
    }

    fn array(&self) -> Option<&Tensor<'_>> {
        (self.0.values().shape() == self.0.whole_shape()).then_some(self)
    }
}
