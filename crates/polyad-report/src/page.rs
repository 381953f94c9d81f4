//! The frame of every page, and tables.

use maud::{DOCTYPE, Html, html};
use polyad_study::{Cell, Table};

/// The most rows that a page shows of a table.
pub(crate) const MOST_ROWS: usize = 200;

const STYLE: &str = "\
body{font:15px/1.5 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1180px;margin:2rem auto;padding:0 1.2rem}\
h1{font-size:1.6rem;margin-bottom:.3rem}h2{font-size:1.2rem;margin-top:2rem;border-bottom:1px solid #d9dee5}\
p,li{max-width:52rem}h1,p,li,figcaption{overflow-wrap:anywhere}\
.plots{display:grid;grid-template-columns:repeat(auto-fill,minmax(350px,1fr));gap:1rem 1.5rem}\
figure{margin:0;break-inside:avoid}figcaption{font-weight:600;font-size:.95rem}\
svg{width:100%;height:auto;font-size:12px}svg text{fill:#39434f}image{image-rendering:pixelated}\
.legend{font-size:.85rem}.legend span{margin-right:.9rem;display:inline-block}\
.legend i{display:inline-block;margin-right:.3rem;vertical-align:middle}\
.scroll{overflow-x:auto}table{border-collapse:collapse;font-size:.88rem;font-variant-numeric:tabular-nums}\
th,td{padding:.15rem .7rem;border-bottom:1px solid #e6e9ee;text-align:left}.number{text-align:right}\
.labels td{vertical-align:top}.label{display:inline-block;margin-right:.6rem}.label small{color:#6b7686}\
.warning{background:#fff6e0;border-left:4px solid #e69f00;padding:.4rem .8rem}";

/// A whole page.
pub(crate) fn page(title: &str, body: Html) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'";
                title { (title) }
                style { (Html::from_already_escaped_const(STYLE)) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string()
}

/// Plots side by side, as many as fit.
pub(crate) fn grid(plots: impl IntoIterator<Item = Html>) -> Html {
    html! { div.plots { @for plot in plots { (plot) } } }
}

pub(crate) fn table(table: &Table) -> Html {
    let numeric =
        |column: usize| matches!(table.rows.first().map(|row| &row[column]), Some(Cell::Number(_)));
    html! {
        div.scroll { table {
            tr { @for (column, name) in table.columns.iter().enumerate() { th.number[numeric(column)] { (name) } } }
            @for row in table.rows.iter().take(MOST_ROWS) {
                tr { @for (column, cell) in row.iter().enumerate() { td.number[numeric(column)] { (cell) } } }
            }
        } }
        @if table.rows.len() > MOST_ROWS { p { "The first " (MOST_ROWS) " of " (table.rows.len()) " rows." } }
    }
}
