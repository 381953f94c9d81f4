//! Choosing the rank, and what can be done with a fit: diagnostics, reports and new samples.

use std::path::PathBuf;

use polyad::{AnyFit, Projection, RankSelection, Split, SplitHalf, c64, with_fit};
use polyad_io::Context;
use polyad_io::output::Content;
use polyad_report::Extras;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};

use crate::arrays::{Borrowed, Observed, tensor, to_numpy};
use crate::errors::Outcome;
use crate::fit::{Fitted, watched};
use crate::observer::Watcher;
use crate::options::{options, whole};
use crate::remote::Given;

/// The selection, and its text.
#[pyfunction]
pub(crate) fn select_rank<'py>(
    py: Python<'py>,
    data: Given<'py>,
    settings: &Bound<'py, PyDict>,
    progress: Option<Bound<'py, PyAny>>,
) -> Outcome<(Bound<'py, PyAny>, String)> {
    let options = options(settings)?;
    let (selection, raised) =
        watched(py, &data, progress, |data, observer| options.select_rank(data, observer))?;
    raised.map_or(Ok(()), Err)?;
    Ok((pythonize(py, &selection)?, selection.to_string()))
}

#[pyfunction]
pub(crate) fn outlying_slabs(model: &Fitted, mode: &Bound<'_, PyAny>) -> Outcome<Vec<usize>> {
    let mode = whole("mode", mode)?;
    Ok(with_fit!(&model.0.fit, fit => fit.outlying_slabs(mode))?)
}

#[pyfunction]
pub(crate) fn diagnose<'py>(
    py: Python<'py>,
    model: &Fitted,
    data: Option<Observed<'py>>,
    context: &Bound<'py, PyAny>,
) -> Outcome<Bound<'py, PyAny>> {
    let (tensor, context) = (data.as_ref().map(tensor).transpose()?, depythonize(context)?);
    Ok(pythonize(py, &py.detach(|| model.0.diagnose(tensor.as_ref(), &context))?)?)
}

#[pyfunction]
pub(crate) fn report(
    model: &Fitted,
    path: PathBuf,
    data: Option<Observed<'_>>,
    context: &Bound<'_, PyAny>,
    slab: Option<Bound<'_, PyAny>>,
    evidence: &Bound<'_, PyAny>,
    overwrite: bool,
) -> Outcome<()> {
    let (py, tensor) = (context.py(), data.as_ref().map(tensor).transpose()?);
    let context: Context = depythonize(context)?;
    let (selection, validation): (Option<RankSelection>, Option<SplitHalf>) =
        depythonize(evidence)?;
    let slab = slab.map(|slab| whole("slab", &slab)).transpose()?;
    let extras = Extras {
        data: tensor.as_ref(),
        context: Some(&context),
        slab,
        selection: selection.as_ref(),
        validation: validation.as_ref(),
    };
    let page = py.detach(|| polyad_report::fit_page(&model.0, extras))?;
    Ok(Content::Page.write(&path, page.as_bytes(), overwrite)?)
}

#[pyfunction]
pub(crate) fn fragment(model: &Fitted) -> String {
    polyad_report::fit_fragment(&model.0)
}

/// The scores, then the residuals, the leverages and their two limits.
#[pyfunction]
pub(crate) fn project<'py>(
    py: Python<'py>,
    model: &Fitted,
    data: Observed<'py>,
    context: &Bound<'py, PyAny>,
    mode: &Bound<'py, PyAny>,
) -> Outcome<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let (context, mode, mut watcher): (Context, _, _) =
        (depythonize(context)?, whole("mode", mode)?, Watcher::default());
    let (values, weights) = (data.0.block(), data.1.as_ref().map(Borrowed::block));
    let found = py.detach(|| model.0.projection(values, weights, &context, mode, &mut watcher));
    watcher.raised.map_or(Ok(()), Err)?;
    projected(py, model, found?)
}

pub(crate) fn projected<'py>(
    py: Python<'py>,
    model: &Fitted,
    found: Projection<c64>,
) -> Outcome<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let scores = if matches!(model.0.fit, AnyFit::Real(_)) {
        to_numpy(py, found.scores.mapv(|score| score.re))
    } else {
        to_numpy(py, found.scores)
    };
    let rest = (found.residuals, found.leverage, found.residual_limit, found.leverage_limit);
    Ok((scores, pythonize(py, &rest)?))
}

/// The validation of `model`, and its text. `plan` is the mode, the splits and the groups.
#[pyfunction]
pub(crate) fn split_half<'py>(
    model: &Fitted,
    data: Given<'py>,
    context: &Bound<'py, PyAny>,
    settings: &Bound<'py, PyDict>,
    plan: (Bound<'py, PyAny>, Bound<'py, PyAny>, Option<Vec<String>>),
    progress: Option<Bound<'py, PyAny>>,
) -> Outcome<(Bound<'py, PyAny>, String)> {
    let (py, options, mode) = (context.py(), options(settings)?, whole("mode", &plan.0)?);
    let split = plan.2.map_or(Split::Halves(whole("splits", &plan.1)?), Split::Groups);
    let model = model.0.as_fitted(&depythonize(context)?)?;
    let (found, raised) = watched(
        py,
        &data,
        progress,
        |data, observer| with_fit!(&model.fit, fit => options.split_half(data, &fit.model, mode, &split, observer)),
    )?;
    raised.map_or(Ok(()), Err)?;
    Ok((pythonize(py, &found)?, found.to_string()))
}

#[pyfunction]
pub(crate) fn compare_starts<'py>(
    model: &Fitted,
    data: Given<'py>,
    context: &Bound<'py, PyAny>,
    settings: &Bound<'py, PyDict>,
    count: &Bound<'py, PyAny>,
    progress: Option<Bound<'py, PyAny>>,
) -> Outcome<Bound<'py, PyAny>> {
    let (py, options, count) = (context.py(), options(settings)?, whole("starts", count)?);
    let model = model.0.as_fitted(&depythonize(context)?)?;
    let (found, raised) = watched(
        py,
        &data,
        progress,
        |data, observer| with_fit!(&model.fit, fit => options.compare_starts(data, &fit.model, count, observer)),
    )?;
    raised.map_or(Ok(()), Err)?;
    Ok(pythonize(py, &found)?)
}
