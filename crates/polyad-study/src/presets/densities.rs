//! The densities of the noise laws, as each parameter varies.

use polyad::Result;
use polyad::noise::{Family, Law};

use crate::{Control, Figure, Findings, Style, Table};

/// A law's name in the legend, its family, its scale and its location.
type Named = (String, Family, f64, f64);

pub(super) fn run(_: &Control<'_>) -> Result<Findings> {
    let stable = |alpha, beta| Family::Stable { alpha, beta };
    let by_alpha = [2.0, 1.5, 1.0, 0.5]
        .map(|alpha| (format!("α = {alpha}"), stable(alpha, 0.0), 1.0, 0.0))
        .to_vec();
    let placed = |family, name: &str, pairs: &[(f64, f64)]| {
        pairs
            .iter()
            .map(|&(scale, loc)| (format!("{name} = {scale}, location {loc}"), family, scale, loc))
            .collect()
    };
    let groups: [(&str, f64, Vec<Named>); 7] = [
        ("Gaussian", 5.0, placed(Family::Gaussian, "σ", &[(1.0, 0.0)])),
        ("Stable: the exponent", 5.0, by_alpha.clone()),
        ("Stable: the tails", 30.0, by_alpha),
        (
            "Stable, α = 1.5: the skewness",
            6.0,
            [-1.0, 0.0, 0.5, 1.0]
                .map(|beta| (format!("β = {beta}"), stable(1.5, beta), 1.0, 0.0))
                .to_vec(),
        ),
        (
            "Stable, α = 1: the dispersion",
            6.0,
            placed(stable(1.0, 0.0), "γ", &[(0.5, 0.0), (1.0, 0.0), (2.0, 0.0), (4.0, 0.0)]),
        ),
        (
            "Cauchy",
            6.0,
            placed(Family::Cauchy, "γ", &[(0.5, 0.0), (1.0, 0.0), (2.0, 0.0), (1.0, -2.0)]),
        ),
        (
            "Laplace",
            10.0,
            placed(Family::Laplace, "b", &[(1.0, 0.0), (2.0, 0.0), (4.0, 0.0), (4.0, -5.0)]),
        ),
    ];
    let mut table = Table::new(&["figure", "law", "x", "density"]);
    let mut figures = Vec::new();
    for (title, reach, laws) in groups {
        let mut figure = Figure { log_y: reach > 20.0, ..Figure::new(title, "x", "density") };
        let points: Vec<f64> = (-150..=150).map(|step| reach * f64::from(step) / 150.0).collect();
        for (name, family, scale, loc) in laws {
            let curve = points.iter().copied().zip(Law::new(family, scale, loc)?.pdf(&points));
            table.rows.extend(curve.clone().map(|(x, density)| {
                vec![title.into(), name.as_str().into(), x.into(), density.into()]
            }));
            figure.add(
                name,
                Style::Line,
                curve.filter(|&(_, density)| !figure.log_y || density > 1e-7).collect::<Vec<_>>(),
            );
        }
        figures.push(figure);
    }
    let method =
        "Stable laws are in the S1 form, with dispersion γ = scale^α; at α = 2 the variance is 2γ."
            .into();
    Ok(Findings { title: "Noise densities".into(), method, table, figures })
}
