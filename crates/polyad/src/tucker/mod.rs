//! The Tucker model `x ≈ core ×₀ U₀ ×₁ U₁ …`, with orthonormal columns in each `U` (Tucker, 1966).

mod form;
mod search;
pub(crate) mod sketch;
mod slabs;
mod solve;

use ndarray::{Array2, ArrayBase, ArrayD, Data, Dimension};
use polyad_kernel::{Element, Field, Matrix};

use self::form::Form;
use crate::multilinear::modal::Cube;
use crate::source::{Source, Tensor};
use crate::surrogate::{Controls, describe};
use crate::{Loss, Observer, Result, Summary, require, text};

/// How large a Tucker model is.
#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    /// The length of each mode of the core.
    Ranks(Vec<usize>),
    /// Small ranks whose least-squares model has at most this relative error.
    Error(f64),
}

/// The settings of a Tucker fit.
///
/// ```
/// use polyad::{Tucker, ndarray::Array3};
///
/// let x = Array3::from_shape_fn((9, 10, 11), |(i, j, k)| (i + j * k) as f64);
/// let fit = Tucker::within(1e-6).fit(&x)?;
/// assert_eq!(fit.core.shape(), [2, 2, 2]);
/// assert!(Tucker::new(&[2, 2, 2]).fit(&x)?.summary.relative_error < 1e-9);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Tucker {
    /// The ranks, or the error that decides them.
    pub size: Size,
    /// The loss and the limits.
    pub controls: Controls,
}

/// A fitted Tucker model. In every mode, the core's slabs are orthogonal and ordered by size.
#[derive(Clone, Debug, PartialEq)]
pub struct TuckerFit<T> {
    /// The core.
    pub core: ArrayD<T>,
    /// One matrix a mode, with orthonormal columns.
    pub factors: Vec<Array2<T>>,
    /// How the fit went.
    pub summary: Summary,
}

/// The numbers of a model, less its rotations.
fn free_parameters(shape: &[usize], ranks: &[usize]) -> usize {
    let bases = shape.iter().zip(ranks).map(|(size, rank)| rank * (size - rank));
    ranks.iter().product::<usize>() + bases.sum::<usize>()
}

impl Tucker {
    /// The defaults, for a core of this shape.
    pub fn new(ranks: &[usize]) -> Self {
        Self { size: Size::Ranks(ranks.to_vec()), controls: Controls::default() }
    }

    /// The defaults, for a model with at most this relative error.
    pub fn within(error: f64) -> Self {
        Self { size: Size::Error(error), controls: Controls::default() }
    }

    /// Fits an array. NaN marks a missing entry.
    pub fn fit<E: Element, S: Data<Elem = E>, D: Dimension>(
        &self,
        x: &ArrayBase<S, D>,
    ) -> Result<TuckerFit<E::Field>> {
        self.fit_source(&Tensor::new(x, None)?, &mut ())
    }

    /// Fits any source. `T` is `c64` for complex data and `f64` otherwise.
    pub fn fit_source<T: Field>(
        &self,
        source: &dyn Source<T>,
        observer: &mut dyn Observer,
    ) -> Result<TuckerFit<T>> {
        type Run<T> = fn(&dyn Source<T>, &Tucker, &mut dyn Observer) -> Result<TuckerFit<T>>;
        polyad_kernel::compiled!(search::fit as Run<T>)(source, self, observer)
    }

    fn check(&self, shape: &[usize]) -> Result<()> {
        match &self.size {
            Size::Ranks(ranks) => {
                let (given, modes) = (ranks.len(), shape.len());
                require!(given == modes, "there are {given} ranks, but the data has {modes} modes");
                for (mode, (rank, &size)) in ranks.iter().zip(shape).enumerate() {
                    require!(
                        (1..=size).contains(rank),
                        "the rank of mode {mode} is {rank}; it must be from 1 to that mode's length, {size}"
                    );
                }
            }
            &Size::Error(error) => {
                require!(
                    error > 0.0 && error < 1.0,
                    "error is {error}; it must be between 0 and 1"
                );
                let loss = self.controls.loss;
                require!(
                    matches!(loss, Loss::Auto | Loss::L2),
                    "an error is met by least squares; with loss {loss}, give ranks"
                );
            }
        }
        Ok(())
    }
}

impl<T: Field> TuckerFit<T> {
    fn new(form: Form<T>, unit: f64, summary: Summary) -> Result<Self> {
        let values: Vec<T> = form.core.values.iter().map(|value| value.scale(unit)).collect();
        require!(
            values.iter().all(|value| value.finite()),
            "the core is too large for 64-bit numbers; divide the data by a large constant"
        );
        let core = ArrayD::from_shape_vec(form.core.shape, values).expect("the lengths agree");
        Ok(Self { core, factors: form.bases.into_iter().map(Into::into).collect(), summary })
    }

    /// The length of each mode of the data.
    pub fn shape(&self) -> Vec<usize> {
        self.factors.iter().map(Array2::nrows).collect()
    }

    /// The full tensor, unless memory cannot hold it.
    pub fn to_tensor(&self) -> Result<ArrayD<T>> {
        let bytes =
            self.shape().iter().fold(size_of::<T>() as f64, |bytes, &size| bytes * size as f64);
        crate::memory::check("the full tensor", bytes)?;
        let form = Form {
            core: Cube::new(self.core.shape(), self.core.iter().copied().collect::<Vec<_>>()),
            bases: self.factors.iter().map(|factor| Matrix::from(factor.view())).collect(),
        };
        Ok(ArrayD::from_shape_vec(self.shape(), form.compose()).expect("the lengths agree"))
    }
}

impl<T: Field> std::fmt::Display for TuckerFit<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [ranks, shape] = [self.core.shape(), &self.shape()].map(text::shape);
        write!(out, "Tucker model of ranks {ranks} for {shape} values")?;
        describe(&self.summary, out)
    }
}
