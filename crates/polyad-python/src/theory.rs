//! Bounds, uniqueness and multilinear algebra.

use numpy::PyReadonlyArray2;
use polyad::algebra::{self, Matrix};
use polyad::ndarray::Array2;
use polyad::{AnyFit, Field, Fit, Model, c64, require, with_fit};
use polyad_io::ModelFile;
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::arrays::{Borrowed, to_numpy};
use crate::errors::Outcome;
use crate::fit::Fitted;
use crate::noise::NoiseLaw;
use crate::options::whole;

/// Matrices, all of one field.
#[derive(FromPyObject)]
pub(crate) enum Matrices<'py> {
    Real(Vec<PyReadonlyArray2<'py, f64>>),
    Complex(Vec<PyReadonlyArray2<'py, c64>>),
}

macro_rules! with_matrices {
    ($any:expr, $matrices:ident => $body:expr) => {
        match $any {
            Matrices::Real(arrays) => with_matrices!(@ arrays, $matrices, $body),
            Matrices::Complex(arrays) => with_matrices!(@ arrays, $matrices, $body),
        }
    };
    (@ $arrays:ident, $matrices:ident, $body:expr) => {{
        let $matrices: Vec<_> = $arrays.iter().map(|array| Matrix::from(array.as_array())).collect();
        $body
    }};
}

#[pyfunction]
pub(crate) fn model(factors: Matrices<'_>) -> Outcome<Fitted> {
    let fit = with_matrices!(factors, factors => Fit::from(Model::new(None, factors.into_iter().map(Into::into).collect())?).into());
    Ok(Fitted(ModelFile::new(fit, Vec::new())))
}

#[pyfunction]
pub(crate) fn crb<'py>(
    py: Python<'py>,
    model: &Fitted,
    law: &NoiseLaw,
    growing: Option<Bound<'py, PyAny>>,
) -> Outcome<(f64, Vec<Bound<'py, PyAny>>)> {
    let growing = growing.map(|mode| whole("growing", &mode)).transpose()?;
    let bound = py.detach(|| {
        with_fit!(&model.0.fit, fit => growing.map_or_else(|| polyad::crb(&fit.model, &law.0), |mode| polyad::crb_limit(&fit.model, &law.0, mode)))
    })?;
    Ok((
        bound.tensor_mse,
        bound.factor_variances.into_iter().map(|variances| to_numpy(py, variances)).collect(),
    ))
}

#[pyfunction]
pub(crate) fn k_rank<'py>(py: Python<'py>, matrix: Matrices<'py>) -> Outcome<Bound<'py, PyAny>> {
    Ok(pythonize(py, &with_matrices!(matrix, matrix => py.detach(|| polyad::k_rank(&matrix[0])))?)?)
}

#[pyfunction]
pub(crate) fn khatri_rao<'py>(
    py: Python<'py>,
    matrices: Matrices<'py>,
) -> Outcome<Bound<'py, PyAny>> {
    with_matrices!(matrices, matrices => {
        algebra::check_khatri_rao(&matrices)?;
        Ok(to_numpy(py, Array2::from(py.detach(|| algebra::khatri_rao(&matrices)))))
    })
}

#[pyfunction]
pub(crate) fn khatri_rao_k_rank(
    k_ranks: &Bound<'_, PyAny>,
    columns: &Bound<'_, PyAny>,
) -> Outcome<usize> {
    Ok(polyad::khatri_rao_k_rank(
        &whole::<Vec<usize>>("k_ranks", k_ranks)?,
        whole("columns", columns)?,
    ))
}

#[pyfunction]
pub(crate) fn unfold<'py>(
    py: Python<'py>,
    values: Borrowed<'py>,
    mode: &Bound<'py, PyAny>,
) -> Outcome<Bound<'py, PyAny>> {
    fn unfolded<T: Field>(block: &polyad::Block<'_>, mode: usize) -> Array2<T> {
        algebra::unfold(&block.to_vec(), block.shape(), mode).into()
    }
    let (block, mode) = (values.block(), whole("mode", mode)?);
    polyad::source::check_shape(block.shape())?;
    require!(
        mode < block.shape().len(),
        "mode is {mode}, but the data has {} modes",
        block.shape().len()
    );
    Ok(if block.number_type().is_complex() {
        to_numpy(py, unfolded::<c64>(&block, mode))
    } else {
        to_numpy(py, unfolded::<f64>(&block, mode))
    })
}

#[pyfunction]
pub(crate) fn uniqueness<'py>(py: Python<'py>, model: &Fitted) -> Outcome<Bound<'py, PyAny>> {
    Ok(pythonize(
        py,
        &py.detach(|| with_fit!(&model.0.fit, fit => polyad::uniqueness(&fit.model))),
    )?)
}

#[pyfunction]
pub(crate) fn generic_uniqueness<'py>(
    py: Python<'py>,
    shape: &Bound<'py, PyAny>,
    rank: &Bound<'py, PyAny>,
) -> Outcome<Bound<'py, PyAny>> {
    Ok(pythonize(
        py,
        &polyad::generic_uniqueness(&whole::<Vec<usize>>("shape", shape)?, whole("rank", rank)?)?,
    )?)
}

#[pyfunction]
pub(crate) fn match_models<'py>(
    py: Python<'py>,
    model: &Fitted,
    reference: &Fitted,
) -> Outcome<Bound<'py, PyAny>> {
    let complex = |fit: &AnyFit| with_fit!(fit, fit => Model { weights: fit.model.weights.clone(), factors: fit.model.factors.iter().map(|factor| factor.mapv(Field::complex)).collect() });
    Ok(pythonize(py, &polyad::match_models(&complex(&model.0.fit), &complex(&reference.0.fit))?)?)
}
