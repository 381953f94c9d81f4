//! The evidence for a model's rank, and the overlay of its halves.

use maud::{Html, html};
use polyad::{Evidence, RankSelection, SplitHalf};
use polyad_study::{Figure, Style};

use crate::fit::{Described, MOST_COMPONENTS};
use crate::page::grid;
use crate::plot::plot;

/// The most parts in an overlay, and the most overlays.
const MOST_PARTS: usize = 8;
const MOST_OVERLAYS: usize = 24;

pub(crate) fn rank_evidence(selection: &RankSelection) -> Html {
    let curve = |value: fn(&Evidence) -> Option<f64>| {
        let point = move |found: &Evidence| (found.rank as f64, value(found).unwrap_or(f64::NAN));
        selection.evidence.iter().map(point)
    };
    let mut error = Figure::new("Held-out error", "rank", "root mean penalty").log_y();
    error.add("", Style::Line, curve(|found| Some(found.held_out_error)));
    let mut core = Figure::new("Core consistency (cut at 0)", "rank", "%");
    core.add("as TLViz", Style::Line, curve(|found| Some(found.core_consistency?.max(0.0))));
    core.add(
        "as the N-way Toolbox",
        Style::Line,
        curve(|found| Some(found.core_consistency_nway?.max(0.0))),
    );
    let mut halves = Figure::new("Split-half agreement", "rank", "worst congruence");
    halves.add("", Style::Line, curve(|found| found.split_half));
    let measured = selection.evidence.iter().filter(|found| found.split_half.is_some()).count();
    let has_core = selection.evidence.iter().any(|found| found.core_consistency.is_some());
    html! {
        h2 { "Rank" }
        p { "Rank " (selection.rank) " is recommended: " (selection.reason) "." }
        @for warning in &selection.warnings { p.warning { (warning) } }
        (grid([&error].into_iter().chain(has_core.then_some(&core)).chain((measured > 1).then_some(&halves)).map(plot)))
    }
}

/// `found` must suit the model whose `modes` these are.
pub(crate) fn overlay(found: &SplitHalf, modes: &[Described<'_>], is_complex: bool) -> Html {
    let draw = |(f, mode): (usize, usize)| {
        let title = format!("Component {f}, {}", modes[mode].name);
        let label = if is_complex { "real part" } else { "loading" };
        let mut figure = Figure::new(title, &modes[mode].name, label);
        for part in found.parts.iter().take(MOST_PARTS) {
            let loadings = part.columns[mode][f].iter().map(|loading| loading.re);
            let points = modes[mode].positions.iter().copied().zip(loadings);
            figure.add(polyad::text::shortened(&part.name), modes[mode].style(), points);
        }
        plot(&figure)
    };
    let shown = (0..found.worst.len().min(MOST_COMPONENTS)).flat_map(|f| {
        (0..modes.len()).filter(|&mode| mode != found.mode).map(move |mode| (f, mode))
    });
    html! {
        h2 { "Split-half validation" }
        p.warning[!found.validated] {
            (found.conclusion()) " The lowest congruences are "
            (polyad::text::list(found.worst.iter().map(|worst| format!("{worst:.3}")))) "."
        }
        @for warning in &found.warnings { p.warning { (warning) } }
        (grid(shown.take(MOST_OVERLAYS).map(draw)))
    }
}
