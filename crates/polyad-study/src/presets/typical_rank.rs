//! How often a Gaussian 2 × 2 × 2 tensor has rank 2, by algebra and by fitting.

use std::f64::consts::FRAC_PI_4;

use polyad::ndarray::Array3;
use polyad::{Field, Result, c64, random};

use crate::{Control, Figure, Findings, Style, Table, method};

/// For each trial, whether the rank is 2 by the hyperdeterminant and whether a fit of rank 2 is exact.
fn trials<T: Field>(control: &Control<'_>) -> Result<Vec<[bool; 2]>> {
    control.trials(4000, |rng| {
        let x = Array3::from_shape_simple_fn((2, 2, 2), || random::normal::<T>(rng));
        // det(X₀ + t X₁) is a quadratic in t. The rank is 2 if it has two roots in the field.
        let cross = |a: usize, b: usize| x[[a, 0, 0]] * x[[b, 1, 1]] - x[[a, 0, 1]] * x[[b, 1, 0]];
        let middle = cross(0, 1) + cross(1, 0);
        let discriminant = middle * middle - (cross(0, 0) * cross(1, 1)).scale(4.0);
        let fit = method("l2", 2)?.max_iter(30).fit(&x)?;
        Ok([
            if T::COMPLEX { discriminant != T::ZERO } else { discriminant.re() > 0.0 },
            fit.summary.relative_error < 1e-8,
        ])
    })
}

pub(super) fn run(control: &Control<'_>) -> Result<Findings> {
    let mut table =
        Table::new(&["field", "trials", "rank_2_by_algebra", "rank_2_by_fitting", "theory"]);
    let mut figure =
        Figure { log_x: true, ..Figure::new("Share of tensors of rank 2", "trials", "share") };
    let mut count = 1.0;
    for (field, found, theory) in
        [("real", trials::<f64>(control)?, FRAC_PI_4), ("complex", trials::<c64>(control)?, 1.0)]
    {
        count = found.len() as f64;
        let share = |way: usize| found.iter().filter(|trial| trial[way]).count() as f64 / count;
        table.rows.push(vec![
            field.into(),
            count.into(),
            share(0).into(),
            share(1).into(),
            theory.into(),
        ]);
        let running = found.iter().enumerate().scan(0.0, |hits, (done, trial)| {
            *hits += f64::from(trial[1]);
            Some((done as f64 + 1.0, *hits / (done as f64 + 1.0)))
        });
        figure.add(field, Style::Line, running.skip(9));
    }
    figure.add("π/4", Style::Reference, [(10.0, FRAC_PI_4), (count, FRAC_PI_4)]);
    let method =
        "Entries are independent and standard normal. The other tensors have rank 3.".into();
    Ok(Findings {
        title: "The typical rank of a 2 × 2 × 2 tensor".into(),
        method,
        table,
        figures: vec![figure],
    })
}
