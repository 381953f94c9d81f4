//! The page of a fit.

use maud::{Html, html};
use polyad::{
    AnyFit, Diagnostics, Field, Fit, RankSelection, Result, SplitHalf, Summary, Tensor, require,
    text, with_fit,
};
use polyad_io::{Context, Mode, ModelFile, Values};
use polyad_study::{Figure, Style, Table};

use crate::page::{MOST_ROWS, grid, page, table};
use crate::plot::{annotated, plot};
use crate::residuals::{residual_density, slab_maps};
use crate::validation::{overlay, rank_evidence};
use crate::{labels, sparse};

/// The most components that are plotted, and outliers that are listed.
pub(crate) const MOST_COMPONENTS: usize = 12;
pub(crate) const MOST_OUTLIERS: usize = 10;
/// The most samples that are named in the plot of their influence.
const MOST_NAMED: usize = 12;
/// A mode with more labels than this has its leading ones listed.
const FEW_LABELS: usize = 30;

/// What a page shows beside the model.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// The fit's data in the user's units, for the residuals and the checks of single scans.
    pub data: Option<&'a Tensor<'a>>,
    /// What came with the data, if its samples may be normalised.
    pub context: Option<&'a Context>,
    /// The slab of the first mode that is shown. By default it is the one with the largest error.
    pub slab: Option<usize>,
    /// The evidence for the rank.
    pub selection: Option<&'a RankSelection>,
    /// The model's split-half validation.
    pub validation: Option<&'a SplitHalf>,
}

/// A mode's name, the positions of its slabs, and their names.
pub(crate) struct Described<'a> {
    pub name: String,
    pub positions: Vec<f64>,
    mode: &'a Mode,
}

impl Described<'_> {
    /// Named things are points, and positions on an axis make a line.
    pub fn style(&self) -> Style {
        if self.mode.labels.is_some() && self.mode.axis.is_none() {
            Style::Points
        } else {
            Style::Line
        }
    }

    /// A slab's label or position, or else its number.
    pub fn label(&self, slab: usize) -> String {
        let is_named = self.mode.labels.is_some() || self.mode.axis.is_some();
        if is_named { self.mode.slab_name(slab) } else { slab.to_string() }
    }

    pub fn slab(&self, slab: usize) -> String {
        match (&self.mode.labels, &self.mode.axis) {
            (Some(labels), _) => format!("{slab} ({})", text::shortened(&labels[slab])),
            (_, Some(axis)) => format!("{slab} (at {})", crate::plot::label(axis[slab])),
            _ => slab.to_string(),
        }
    }
}

pub(crate) fn described<'a>(modes: &'a [Mode], shape: &[usize]) -> Vec<Described<'a>> {
    let describe = |(at, mode): (usize, &'a Mode)| Described {
        name: text::shortened(&mode.title(at)),
        positions: mode
            .axis
            .clone()
            .filter(|axis| axis.is_sorted() || axis.iter().rev().is_sorted())
            .unwrap_or_else(|| (0..shape[at]).map(|slab| slab as f64).collect()),
        mode,
    };
    modes.iter().enumerate().map(describe).collect()
}

/// The name of a real function of a loading, and the function.
type Part<T> = (&'static str, fn(T) -> f64);

pub(crate) fn loadings<T: Field>(fit: &Fit<T>, modes: &[Described<'_>]) -> Vec<Html> {
    let parts: &[Part<T>] = if T::COMPLEX {
        &[("modulus", T::abs), ("real part", T::re)]
    } else {
        &[("loading", T::re)]
    };
    let draw = |at: usize, (label, part): Part<T>| {
        let (mode, mut figure) = (&modes[at], Figure::new(&modes[at].name, &modes[at].name, label));
        let style =
            if at == 0 && mode.mode.labels.is_some() { Style::Points } else { mode.style() };
        for (f, column) in
            fit.model.factors[at].columns().into_iter().enumerate().take(MOST_COMPONENTS)
        {
            let known = |slab: usize| {
                fit.summary.observed == 0 || fit.summary.slab_errors[at][slab].is_some()
            };
            let points = mode
                .positions
                .iter()
                .zip(column)
                .enumerate()
                .map(|(slab, (&x, &y))| (x, if known(slab) { part(y) } else { f64::NAN }));
            figure.add(format!("component {f}"), style, points);
        }
        plot(&figure)
    };
    (0..modes.len())
        .filter(|&at| {
            fit.summary.sparse.is_none() || modes[at].positions.len() <= sparse::MOST_PLOTTED
        })
        .flat_map(|at| parts.iter().map(move |&part| (at, part)))
        .map(|(at, part)| draw(at, part))
        .collect()
}

fn samples<T: Field>(fit: &Fit<T>, found: &Diagnostics, first: &Described<'_>) -> (Html, Table) {
    let point = |slab: usize| {
        (found.leverage[0][slab], fit.summary.slab_errors[0][slab].unwrap_or(f64::NAN))
    };
    let mut figure = Figure::new(
        format!("Influence of each slab of {}", first.name),
        "leverage",
        "RMS residual",
    );
    figure.add(
        "ordinary",
        Style::Points,
        (0..first.positions.len())
            .filter(|slab| found.outlying_slabs[0].binary_search(slab).is_err())
            .map(point),
    );
    figure.add("outlying", Style::Points, found.outlying_slabs[0].iter().copied().map(point));
    let mut listed = Table::new(&["outlying slab", "leverage", "RMS residual"]);
    listed.rows.extend(
        found.outlying_slabs[0]
            .iter()
            .map(|&slab| vec![first.slab(slab).into(), point(slab).0.into(), point(slab).1.into()]),
    );
    let limits = (fit.leverage_limit(0), fit.residual_bounds(0)[1]);
    let extremity = |slab: usize| (point(slab).0 / limits.0).max(point(slab).1 / limits.1);
    let mut order: Vec<usize> = (0..first.positions.len()).collect();
    order.sort_by(|&a, &b| extremity(b).total_cmp(&extremity(a)));
    let name = |slab: usize| {
        first.mode.labels.as_ref().map_or_else(|| first.slab(slab), |labels| labels[slab].clone())
    };
    let names: Vec<_> =
        order.into_iter().take(MOST_NAMED).map(|slab| (point(slab), name(slab))).collect();
    (annotated(&figure, &names), listed)
}

/// A table with a row for each slab that a page can show, and a column for each of `rank` components.
pub(crate) fn by_sample(
    mode: &Described<'_>,
    rank: usize,
    value: impl Fn(usize, usize) -> f64,
) -> Table {
    let row = |slab: usize| {
        let values = (0..rank).map(|f| value(slab, f).into());
        [mode.slab(slab).into()].into_iter().chain(values).filter(|_| slab < MOST_ROWS).collect()
    };
    let components = (0..rank).map(|f| format!("component {f}"));
    Table {
        columns: [mode.name.clone()].into_iter().chain(components).collect(),
        rows: Vec::from_fn(mode.positions.len(), row),
    }
}

fn scores<T: Field>(fit: &Fit<T>, first: &Described<'_>) -> Table {
    by_sample(first, fit.model.rank().min(MOST_COMPONENTS), |slab, f| {
        let loading = fit.model.factors[0][[slab, f]];
        fit.model.weights[f] * if T::COMPLEX { loading.abs() } else { loading.re() }
    })
}

pub(crate) fn convergence(summary: &Summary) -> Figure {
    let mut history = Figure::new("Convergence", "iteration", "root mean penalty").log_y();
    history.add(
        "",
        Style::Line,
        summary.history.iter().enumerate().map(|(step, &error)| (step as f64 + 1.0, error)),
    );
    history
}

pub(crate) fn largest_outliers(
    summary: &Summary,
    modes: &[Described<'_>],
    is_complex: bool,
) -> Table {
    let mut outliers = Table {
        columns: modes.iter().map(|mode| mode.name.clone()).chain(["residual".into()]).collect(),
        rows: Vec::new(),
    };
    for outlier in summary.outliers.iter().take(MOST_OUTLIERS) {
        let residual = if is_complex { outlier.residual.norm() } else { outlier.residual.re };
        outliers.rows.push(
            modes
                .iter()
                .zip(&outlier.index)
                .map(|(mode, &slab)| mode.slab(slab).into())
                .chain([residual.into()])
                .collect(),
        );
    }
    outliers
}

/// `fit` is the model of the data as it was fitted, and `model` the one that the user has.
fn body<T: Field>(
    fit: &Fit<T>,
    model: &ModelFile,
    found: Diagnostics,
    modes: &[Described<'_>],
    extras: Extras<'_>,
) -> Result<Html> {
    let (summary, shown): (_, &AnyFit) = (&fit.summary, &model.fit);
    let worst = (0..modes[0].positions.len()).max_by(|&a, &b| {
        summary.slab_errors[0][a]
            .unwrap_or(0.0)
            .total_cmp(&summary.slab_errors[0][b].unwrap_or(0.0))
    });
    let maps = extras
        .data
        .map(|data| slab_maps(fit, data, modes, extras.slab.or(worst).unwrap_or(0)))
        .transpose()?;
    if let Some(list) = &summary.sparse {
        return Ok(sparse::body((fit, list), &found, modes, (extras, maps)));
    }
    let weights: Vec<_> = shown.weights().iter().map(|&weight| text::number(weight)).collect();
    let is_crowded = |own: &Described<'_>| {
        own.mode.labels.as_ref().is_some_and(|labels| labels.len() > FEW_LABELS)
    };
    let leaders = with_fit!(shown, shown => labels::leading(&shown.model, modes, is_crowded, ("weight", &weights)));
    let density = extras.data.map(|data| residual_density(fit, data)).transpose()?.flatten();
    let (influence, outlying) = samples(fit, &found, &modes[0]);
    let (history, outliers) = (convergence(summary), largest_outliers(summary, modes, T::COMPLEX));
    Ok(html! {
        p {
            "The model explains " (format!("{:.2}", 100.0 * found.explained)) "% of the sum of squares of " (summary.observed) " entries, outliers included. "
            "The noise is " (summary.noise) ". The loss was " (summary.loss)
            @if !summary.constraints.is_empty() {
                ", with " (text::list(summary.constraints.iter().map(|(mode, name)| format!("{} {name}", modes.get(*mode).map_or("", |mode| &mode.name)))))
            }
            ". Slabs and components count from 0."
        }
        @if model.preprocessing.is_some() { p { "The data was centred or scaled, and this page shows it so." } }
        @for warning in found.warnings.iter().take(MOST_ROWS) { p.warning { (warning.message) } }
        @if let Some(components) = crate::fluorescence::components(model, modes) { (components) }
        h2 { "Loadings" }
        p {
            "Columns have unit norm. The weights are " (text::list(&weights)) "."
            @if fit.model.rank() > MOST_COMPONENTS { " The first " (MOST_COMPONENTS) " components are shown." }
        }
        (grid(with_fit!(shown, shown => loadings(shown, modes))))
        @if let Some(leaders) = leaders { (leaders) }
        @if let Some(maps) = maps { h2 { "Data, model and residual" } (maps) }
        h2 { "Quality of the fit" }
        (grid(density.into_iter().chain([influence, plot(&history)])))
        @if !outlying.rows.is_empty() { h2 { "Outlying samples" } (table(&outlying)) }
        @if !outliers.rows.is_empty() { h2 { "Largest outliers" } (table(&outliers)) }
        @if let Some(selection) = extras.selection { (rank_evidence(selection)) }
        @if let Some(validation) = extras.validation { (overlay(validation, modes, T::COMPLEX)) }
        h2 { "Scores" }
        details { summary { "The first mode's loadings times the weights" @if T::COMPLEX { ", as moduli" } } (table(&with_fit!(shown, shown => scores(shown, &modes[0])))) }
    })
}

/// One offline page on a fit: its loadings, its residuals, its outliers and its warnings.
///
/// ```
/// let fit = polyad::fit(&polyad::ndarray::Array3::<f64>::ones((3, 4, 5)), 1)?;
/// let page = polyad_report::fit_page(&polyad_io::ModelFile::new(fit.into(), Vec::new()), Default::default())?;
/// assert!(page.contains("Loadings"));
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn fit_page(model: &ModelFile, extras: Extras<'_>) -> Result<String> {
    let (shape, rank) = (model.fit.shape(), model.fit.weights().len());
    let modes = described(&model.modes, &shape);
    require!(
        extras.validation.is_none_or(|found| found.suits(&shape, rank)),
        "the validation is that of a model of another shape or rank"
    );
    let context = extras.context.cloned().unwrap_or_default();
    let (fitted, found) = (model.as_fitted(&context)?, model.diagnose(extras.data, &context)?);
    let prepared = extras.data.map(|data| model.prepared(data, None)).transpose()?.flatten();
    let data = extras
        .data
        .map(|data| data.with_values(prepared.as_ref().map(Values::block)))
        .transpose()?;
    let extras = Extras { data: data.as_ref(), ..extras };
    let body = with_fit!(&fitted.fit, fit => body(fit, model, found, &modes, extras))?;
    Ok(page(&format!("PARAFAC model of rank {rank} for {} data", text::shape(&shape)), body))
}

/// A fit's summary and loadings, to go inside another page such as a notebook.
pub fn fit_fragment(model: &ModelFile) -> String {
    let modes = described(&model.modes, &model.fit.shape());
    fragment(&model.fit, model.fit.summary(), with_fit!(&model.fit, fit => loadings(fit, &modes)))
}

/// A model's words and warnings, above its plots.
pub(crate) fn fragment(
    model: &dyn std::fmt::Display,
    summary: &Summary,
    plots: Vec<Html>,
) -> String {
    let fragment = html! {
        pre { (model.to_string()) @for warning in &summary.warnings { "\n  warning: " (warning.message) } }
        div style="display:flex;flex-wrap:wrap;background:#fff;color:#222;font-size:12px" {
            @for plot in plots { div style="width:380px" { (plot) } }
        }
    };
    fragment.into_string()
}
