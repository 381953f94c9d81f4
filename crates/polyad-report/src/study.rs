//! The page of a study.

use maud::html;
use polyad_study::Findings;

use crate::page::{grid, page, table};
use crate::plot::plot;

/// One page with the plots and the table of a study.
pub fn study_page(findings: &Findings) -> String {
    let body = html! {
        p { (findings.method) }
        (grid(findings.figures.iter().map(plot)))
        h2 { "Table" }
        (table(&findings.table))
    };
    page(&findings.title, body)
}
