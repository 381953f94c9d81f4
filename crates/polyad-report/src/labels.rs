//! Modes of many labels, which no plot can show: each component's leading ones.

use maud::{Html, html};
use polyad::{Field, Model, text};

use crate::fit::Described;

/// The labels that are listed for a component, and the most components.
const LEADERS: usize = 10;
const MOST_COMPONENTS: usize = 64;

/// A table with a row for each component, and a column for each of the `modes` that is `listed`.
pub(crate) fn leading<T: Field>(
    model: &Model<T>,
    modes: &[Described<'_>],
    listed: impl Fn(&Described<'_>) -> bool,
    (heading, sizes): (&str, &[String]),
) -> Option<Html> {
    let listed: Vec<_> = (0..modes.len()).filter(|&mode| listed(&modes[mode])).collect();
    let tops: Vec<_> = listed.iter().filter_map(|&mode| model.top(mode, LEADERS).ok()).collect();
    let cell = |mode: usize, slabs: &[usize], f: usize| {
        let loading = |slab: usize| model.factors[mode][[slab, f]];
        // A loading that rounds to nothing leads nothing.
        let shown =
            slabs.iter().filter(|&&slab| loading(slab).abs() >= 0.01 * loading(slabs[0]).abs());
        html! {
            @for &slab in shown {
                @let value = if T::COMPLEX { loading(slab).abs() } else { loading(slab).re() };
                span.label { (text::shortened_to(&modes[mode].label(slab), 20)) " " small { (format!("{value:.2}")) } } " "
            }
        }
    };
    (!listed.is_empty()).then(|| html! {
        h2 { "Leading labels" }
        p {
            "The largest loadings of each component, in columns of unit norm."
            @if model.rank() > MOST_COMPONENTS { " The first " (MOST_COMPONENTS) " components are shown." }
        }
        div.scroll { table.labels {
            tr { th { "component" } th.number { (heading) } @for &mode in &listed { th { (modes[mode].name) } } }
            @for f in 0..model.rank().min(MOST_COMPONENTS) {
                tr { td { (f) } td.number { (sizes[f]) } @for (&mode, top) in listed.iter().zip(&tops) { td { (cell(mode, &top[f], f)) } } }
            }
        } }
    })
}
