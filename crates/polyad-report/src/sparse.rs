//! The page of a fit to a sparse tensor.

use maud::{Html, html};
use polyad::ndarray::Axis;
use polyad::sparse::SparseSummary;
use polyad::{Diagnostics, Field, Fit, text};
use polyad_study::Table;

use crate::fit::{Described, Extras, MOST_COMPONENTS, MOST_OUTLIERS, convergence, loadings};
use crate::labels::leading;
use crate::page::{MOST_ROWS, grid, table};
use crate::plot::plot;
use crate::validation::rank_evidence;

/// A longer mode of a list is a crowd of identities, and gets no plot.
pub(crate) const MOST_PLOTTED: usize = 400;

/// Each component's share of the expected counts.
fn shares<T: Field>(fit: &Fit<T>) -> Vec<String> {
    let sums = fit.model.factors.iter().map(|factor| factor.mapv(T::re).sum_axis(Axis(0)));
    let masses = sums.fold(fit.model.weights.clone(), |masses, sums| masses * sums);
    let total = masses.sum().max(f64::MIN_POSITIVE);
    masses.iter().map(|mass| format!("{:.1}%", 100.0 * mass / total)).collect()
}

fn surprises<T: Field>(fit: &Fit<T>, modes: &[Described<'_>]) -> Table {
    let names = modes.iter().map(|mode| mode.name.clone());
    let row = |outlier: &polyad::Outlier| {
        let mean = fit.model.at(&outlier.index).re();
        let labels = modes
            .iter()
            .zip(&outlier.index)
            .map(|(mode, &slab)| text::shortened(&mode.label(slab)).into());
        labels.chain([(mean + outlier.residual.re).into(), mean.into()]).collect()
    };
    Table {
        columns: names.chain(["value".into(), "model".into()]).collect(),
        rows: fit.summary.outliers.iter().take(MOST_OUTLIERS).map(row).collect(),
    }
}

/// `maps` show one slab, if the data is at hand as a full array.
pub(crate) fn body<T: Field>(
    (fit, list): (&Fit<T>, &SparseSummary),
    found: &Diagnostics,
    modes: &[Described<'_>],
    (extras, maps): (Extras<'_>, Option<Html>),
) -> Html {
    let (summary, [entries, loss]) = (&fit.summary, list.describe(fit.summary.loss));
    let sizes = match list.deviance {
        Some(_) if list.unlisted == polyad::Unlisted::Zero => ("share of counts", shares(fit)),
        _ => ("weight", fit.model.weights.iter().map(|&weight| text::number(weight)).collect()),
    };
    let (plots, surprises) = (loadings(fit, modes), surprises(fit, modes));
    let outlying = modes.iter().zip(&found.outlying_slabs).filter(|(_, slabs)| !slabs.is_empty());
    html! {
        p {
            "Entries: " (entries) ". Loss: " (loss) ". "
            @if list.deviance.is_none() { "The model explains " (format!("{:.2}", 100.0 * found.explained)) "% of the sum of squares. " }
            "Components, and slabs without labels, count from 0."
        }
        @for warning in found.warnings.iter().take(MOST_ROWS) { p.warning { (warning.message) } }
        @if let Some(labels) = leading(&fit.model, modes, |_| true, (sizes.0, &sizes.1)) { (labels) }
        @if !plots.is_empty() {
            h2 { "Loadings" }
            p {
                "Modes of up to " (MOST_PLOTTED) " slabs are plotted."
                @if fit.model.rank() > MOST_COMPONENTS { " The first " (MOST_COMPONENTS) " components are shown." }
            }
            (grid(plots))
        }
        @if let Some(maps) = maps { h2 { "Data, model and residual" } (maps) }
        @if !surprises.rows.is_empty() { h2 { "Most surprising entries" } (table(&surprises)) }
        h2 { "Quality of the fit" }
        @for (mode, slabs) in outlying {
            p { "Fitted much worse than others of their size in " (mode.name) ": " (text::list(slabs.iter().map(|&slab| text::shortened(&mode.label(slab))))) "." }
        }
        (grid([plot(&convergence(summary))]))
        @if let Some(selection) = extras.selection { (rank_evidence(selection)) }
    }
}
