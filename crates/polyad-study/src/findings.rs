//! What a study returns: a table, and figures as plain data. `polyad-report` draws them.

use serde::Serialize;

/// One place in a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[allow(missing_docs)]
pub enum Cell {
    Text(String),
    Number(f64),
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<usize> for Cell {
    fn from(count: usize) -> Self {
        Self::Number(count as f64)
    }
}

impl std::fmt::Display for Cell {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => out.pad(text),
            Self::Number(number) if number.is_nan() => out.pad(""),
            Self::Number(number) if number.fract() == 0.0 && number.abs() < 1e9 => {
                out.pad(&number.to_string())
            }
            Self::Number(number) => out.pad(&polyad::text::number(*number)),
        }
    }
}

/// Named columns, and rows with a cell for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A table with these columns and no rows.
    pub fn new(columns: &[&str]) -> Self {
        Self { columns: columns.iter().map(|&name| name.into()).collect(), rows: Vec::new() }
    }

    /// Writes the table as CSV, with every digit of its numbers.
    pub fn write_csv(&self, out: impl std::io::Write) -> std::io::Result<()> {
        let field = |cell: &Cell| match cell {
            Cell::Number(number) if number.is_finite() && number.fract() != 0.0 => {
                format!("{number:?}")
            }
            _ => cell.to_string(),
        };
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(&self.columns)?;
        self.rows.iter().try_for_each(|row| writer.write_record(row.iter().map(field)))?;
        writer.flush()
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cells = self.rows.iter().map(|row| row.iter().map(Cell::to_string).collect());
        let lines: Vec<Vec<String>> = [self.columns.clone()].into_iter().chain(cells).collect();
        let widths: Vec<usize> = (0..self.columns.len())
            .map(|at| lines.iter().map(|line| line[at].chars().count()).fold(0, usize::max))
            .collect();
        let line = |cells: &Vec<String>| {
            cells
                .iter()
                .zip(&widths)
                .map(|(cell, &width)| format!("{cell:width$}  "))
                .collect::<String>()
                .trim_end()
                .to_owned()
        };
        out.write_str(&lines.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// How a series is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// A line; with marks, if it has few points.
    Line,
    /// A dashed black line, for a bound or the truth.
    Reference,
    /// Marks alone.
    Points,
}

/// A named list of points. A point that is not finite breaks the line.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Series {
    pub name: String,
    pub style: Style,
    pub points: Vec<(f64, f64)>,
}

/// A plot.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Figure {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub log_x: bool,
    pub log_y: bool,
    pub series: Vec<Series>,
}

impl Figure {
    /// An empty plot with linear axes.
    pub fn new(
        title: impl Into<String>,
        x_label: impl Into<String>,
        y_label: impl Into<String>,
    ) -> Self {
        Self {
            title: title.into(),
            x_label: x_label.into(),
            y_label: y_label.into(),
            ..Self::default()
        }
    }

    /// The same with a logarithmic vertical axis.
    pub fn log_y(self) -> Self {
        Self { log_y: true, ..self }
    }

    /// Adds a series.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        style: Style,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) {
        self.series.push(Series { name: name.into(), style, points: points.into_iter().collect() });
    }
}

/// The result of a study.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Findings {
    pub title: String,
    /// What was done, in a few sentences.
    pub method: String,
    pub table: Table,
    pub figures: Vec<Figure>,
}
