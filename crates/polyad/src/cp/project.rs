//! Scores new samples on a fitted model.

use ndarray::Array2;
use polyad_kernel::{Field, Matrix};

use crate::algebra::leverage_among;
use crate::source::Source;
use crate::{Constraint, Fit, Observer, Options, Result, require, text};

/// New samples as a model sees them.
#[derive(Clone, Debug, PartialEq)]
pub struct Projection<T> {
    /// As from [`Fit::project`].
    pub scores: Array2<T>,
    /// Each sample's root mean square residual. A large one shows something that the model lacks.
    pub residuals: Vec<f64>,
    /// Each sample's leverage among the fitted samples. A large one shows unusual amounts.
    pub leverage: Vec<f64>,
    /// The residual above which a fitted sample would be outlying.
    pub residual_limit: f64,
    /// Three times the mean leverage of the fitted samples.
    pub leverage_limit: f64,
}

impl<T: Field> Fit<T> {
    /// The leverage of samples with these `scores` among those of `mode`.
    pub fn leverage_of(&self, scores: &Array2<T>, mode: usize) -> Vec<f64> {
        let inverse = self
            .model
            .weights
            .mapv(|weight| T::real(if weight > 0.0 { weight.recip() } else { 0.0 }));
        leverage_among(&self.model.factors[mode].view().into(), &(scores * &inverse).view().into())
    }

    /// The scores of new data, which has the model's shape in every mode but `mode`. They are on
    /// the scale of that mode's factor times the weights, and nonnegative if that factor had to be.
    ///
    /// ```
    /// use polyad::{Tensor, ndarray::Array3};
    ///
    /// let sample = |size: f64, j: usize, k: usize| size * (1 + j) as f64 * (k as f64).cos();
    /// let fit = polyad::fit(&Array3::from_shape_fn((3, 4, 5), |(i, j, k)| sample(1.0 + i as f64, j, k)), 1)?;
    /// let new = Array3::from_shape_fn((1, 4, 5), |(_, j, k)| sample(7.0, j, k));
    /// let scores = fit.project(&Tensor::new(&new, None)?, 0, &mut ())?;
    /// assert!((scores[[0, 0]] / fit.model.factors[0][[0, 0]] / fit.model.weights[0] - 7.0).abs() < 1e-9);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn project(
        &self,
        source: &dyn Source<T>,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> Result<Array2<T>> {
        Ok(self.projection(source, mode, observer)?.scores)
    }

    /// The scores of [`Fit::project`], and whether the model suits each new sample.
    pub fn projection(
        &self,
        source: &dyn Source<T>,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> Result<Projection<T>> {
        let shape = source.describe().shape;
        self.check_projected(&shape, mode)?;
        let mut noise = self.summary.noise.clone();
        noise.levels.get_mut(mode).into_iter().for_each(Vec::clear);
        let mut options = Options {
            noise: (self.summary.observed > 0).then_some(noise),
            alpha: self.summary.noise.alpha,
            ..Options::new(self.model.rank()).loss(self.summary.loss).tol(1e-10)
        };
        let mut start: Vec<_> =
            self.model.factors.iter().map(|factor| factor.mapv(T::complex)).collect();
        for (other, factor) in start.iter().enumerate().filter(|(other, _)| *other != mode) {
            options = options.constrain(other, Constraint::Fixed(factor.clone()));
        }
        if self.has_nonnegative(mode) {
            options = options.constrain(mode, Constraint::Nonneg);
        }
        start[mode] = Matrix::zeros(shape[mode], self.model.rank()).into();
        let fit = Options { start: Some(start), ..options }.fit_source(source, observer)?;
        let empty: Vec<usize> = (0..shape[mode])
            .filter(|&slab| fit.summary.slab_errors[mode][slab].is_none())
            .collect();
        require!(
            empty.is_empty(),
            "samples {} (from 0) have no data, so they have no scores",
            text::list(&empty)
        );
        let scores = &fit.model.factors[mode] * &fit.model.weights.mapv(T::real);
        let residuals = fit.summary.slab_errors[mode].iter().flatten().copied().collect();
        Ok(self.projected(scores, residuals, mode))
    }

    /// Refuses new data of a `shape` that differs from the model's in another mode.
    pub(crate) fn check_projected(&self, shape: &[usize], mode: usize) -> Result<()> {
        let mut expected = self.model.shape();
        require!(
            mode < expected.len(),
            "mode is {mode}, but the model has modes 0 to {}",
            expected.len() - 1
        );
        expected[mode] = shape.get(mode).copied().unwrap_or(1);
        require!(
            shape == expected,
            "the new data has shape {shape:?}, but must have the model's {:?} in all modes but {mode}",
            self.model.shape()
        );
        Ok(())
    }

    pub(crate) fn has_nonnegative(&self, mode: usize) -> bool {
        let signs = [Constraint::Nonneg.name(), Constraint::Unimodal.name()];
        let mut constraints = self.summary.constraints.iter();
        constraints
            .any(|(constrained, name)| *constrained == mode && signs.contains(&name.as_str()))
    }

    pub(crate) fn projected(
        &self,
        scores: Array2<T>,
        residuals: Vec<f64>,
        mode: usize,
    ) -> Projection<T> {
        Projection {
            residuals,
            leverage: self.leverage_of(&scores, mode),
            residual_limit: self.residual_bounds(mode)[1],
            leverage_limit: self.leverage_limit(mode),
            scores,
        }
    }
}
