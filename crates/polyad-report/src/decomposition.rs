//! The page of a Tucker or PARAFAC2 model.

use maud::{Html, html};
use polyad::ndarray::{Array2, Axis};
use polyad::{Field, Parafac2Fit, TuckerFit};
use polyad_io::{Decomposition, DecompositionFile};
use polyad_study::{Figure, Style, Table};

use crate::fit::{Described, MOST_COMPONENTS, by_sample, convergence, described, largest_outliers};
use crate::page::{grid, page, table};
use crate::plot::plot;

/// The most slices whose profiles are drawn. They are spread evenly over all.
const MOST_PROFILES: usize = 12;

/// The real parts of the first columns of a factor.
fn columns<T: Field>(
    title: &str,
    mode: &Described<'_>,
    factor: &Array2<T>,
    style: Style,
    most: usize,
) -> Html {
    let mut figure = Figure::new(title, &mode.name, if T::COMPLEX { "real part" } else { "" });
    for (f, column) in factor.columns().into_iter().enumerate().take(most) {
        let points = mode.positions.iter().zip(column).map(|(&x, y)| (x, y.re()));
        figure.add(format!("component {f}"), style, points);
    }
    plot(&figure)
}

fn tucker<T: Field>(fit: &TuckerFit<T>, modes: &[Described<'_>]) -> Vec<Html> {
    /// Orthogonal columns cross each other so often that more cannot be told apart.
    const SHOWN: usize = 5;
    let mut sizes = Figure::new("Size of the core's slabs", "component", "norm").log_y();
    for (at, mode) in modes.iter().enumerate() {
        let norms = fit
            .core
            .axis_iter(Axis(at))
            .map(|slab| slab.iter().map(|value| value.abs2()).sum::<f64>().sqrt());
        sizes.add(&mode.name, Style::Line, norms.enumerate().map(|(f, norm)| (f as f64, norm)));
    }
    let loadings = modes.iter().zip(&fit.factors).map(|(mode, factor)| {
        columns(&format!("First loadings of {}", mode.name), mode, factor, Style::Line, SHOWN)
    });
    loadings.chain([plot(&sizes)]).collect()
}

fn parafac2(fit: &Parafac2Fit, modes: &[Described<'_>]) -> Vec<Html> {
    let profiles = fit.profiles();
    let of_component = |f: usize| {
        let mut figure = Figure::new(format!("Profiles of component {f}"), &modes[1].name, "");
        for (k, own) in profiles.iter().enumerate().step_by(profiles.len().div_ceil(MOST_PROFILES))
        {
            let points = modes[1].positions.iter().zip(own.column(f)).map(|(&x, &y)| (x, y));
            figure.add(modes[0].slab(k), Style::Line, points);
        }
        plot(&figure)
    };
    let mut plots = vec![
        columns("Peak areas", &modes[0], &fit.areas(), Style::Points, MOST_COMPONENTS),
        columns("Spectra", &modes[2], &fit.factors[2], Style::Line, MOST_COMPONENTS),
    ];
    plots.extend((0..fit.weights.len().min(MOST_COMPONENTS)).map(of_component));
    if !fit.rank_evidence.is_empty() {
        let mut figure = Figure::new("Held-out error", "rank", "mean absolute error").log_y();
        let points =
            fit.rank_evidence.iter().map(|found| (found.rank as f64, found.held_out_error));
        figure.add("", Style::Line, points);
        plots.push(plot(&figure));
    }
    plots
}

fn areas(fit: &Parafac2Fit, slices: &Described<'_>) -> Table {
    let areas = fit.areas();
    by_sample(slices, areas.ncols(), |k, f| areas[[k, f]])
}

fn plots(model: &DecompositionFile, modes: &[Described<'_>]) -> Vec<Html> {
    match &model.fit {
        Decomposition::Parafac2(fit) => parafac2(fit, modes),
        Decomposition::Tucker(fit) => tucker(fit, modes),
        Decomposition::ComplexTucker(fit) => tucker(fit, modes),
    }
}

/// One offline page on a Tucker or PARAFAC2 model: its plots, its outliers and its warnings.
///
/// ```
/// use polyad_io::{Decomposition, DecompositionFile};
///
/// let fit = polyad::Tucker::new(&[1, 1]).fit(&polyad::ndarray::Array2::<f64>::ones((3, 4)))?;
/// let model = DecompositionFile::new(Decomposition::Tucker(fit), Default::default())?;
/// assert!(polyad_report::decomposition_page(&model).contains("loadings"));
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn decomposition_page(model: &DecompositionFile) -> String {
    let (modes, summary) = (described(&model.modes, &model.fit.shape()), model.fit.summary());
    let is_complex = matches!(model.fit, Decomposition::ComplexTucker(_));
    let (outliers, text) = (largest_outliers(summary, &modes, is_complex), model.fit.to_string());
    let body = html! {
        p {
            "The model explains " (format!("{:.2}", 100.0 * (1.0 - summary.relative_error.powi(2))))
            "% of the sum of squares of " (summary.observed) " entries, outliers included. "
            "The noise is " (summary.noise) ". The loss was " (summary.loss) ". Slabs and components count from 0."
        }
        @for warning in &summary.warnings { p.warning { (warning.message) } }
        (grid(plots(model, &modes).into_iter().chain((summary.history.len() > 1).then(|| plot(&convergence(summary))))))
        @if let Decomposition::Parafac2(fit) = &model.fit { h2 { "Peak areas" } (table(&areas(fit, &modes[0]))) }
        @if !outliers.rows.is_empty() { h2 { "Largest outliers" } (table(&outliers)) }
    };
    page(text.lines().next().unwrap_or(""), body)
}

/// The model's summary and plots, to go inside another page such as a notebook.
pub fn decomposition_fragment(model: &DecompositionFile) -> String {
    let modes = described(&model.modes, &model.fit.shape());
    crate::fit::fragment(&model.fit, model.fit.summary(), plots(model, &modes))
}
