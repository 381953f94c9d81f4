//! The solvers of Vorobyov, Rong, Sidiropoulos and Gershman (2005) for least absolute error, which
//! improve one factor at a time. Each row of a factor is a small l1 regression: `alternating-lp`
//! solves it exactly, and `weighted-median` moves one number at a time. Complex data is real data
//! with twice the rows and unknowns.

use polyad_kernel::{Field, Matrix, mix};

use super::{Goal, Run};
use crate::algebra::balance;
use crate::optim::observer::Monitor;
use crate::source::Entries;
use crate::source::problem::Problem;
use crate::{Result, StopReason, memory, require};

/// A slope this small is rounding error.
const FLAT: f64 = 1e-10;

/// `Σ |target − design · unknowns|`, with the design's transpose stored.
struct Regression {
    columns: Matrix<f64>,
    residuals: Vec<f64>,
    crossings: Vec<(f64, f64, usize)>,
}

impl Regression {
    /// The regression of one row of `mode` on the entries `members`, at its present loadings.
    fn new<T: Field>(
        entries: &Entries<T>,
        members: &[usize],
        factors: &[Matrix<T>],
        mode: usize,
    ) -> Self {
        let (modes, rank) = (factors.len(), factors[0].columns());
        let mut columns = Matrix::zeros(rank * T::PARTS, members.len() * T::PARTS);
        let mut residuals = Vec::with_capacity(columns.columns());
        for (at, &member) in members.iter().enumerate() {
            let (index, root) =
                (&entries.indices[member * modes..][..modes], entries.weights[member].sqrt());
            let mut residual = entries.values[member].scale(root);
            for f in 0..rank {
                let others = (0..modes)
                    .filter(|&m| m != mode)
                    .fold(T::real(root), |product, m| product * factors[m][(index[m], f)]);
                residual -= others * factors[mode][(index[mode], f)];
                for (part, slope) in
                    [others, T::new(-others.im(), others.re())].iter().take(T::PARTS).enumerate()
                {
                    columns.row_mut(f * T::PARTS + part)[at * T::PARTS..][..T::PARTS]
                        .copy_from_slice(T::parts(&[*slope]));
                }
            }
            residuals.extend(T::parts(&[residual]));
        }
        Self { columns, residuals, crossings: Vec::new() }
    }

    /// The step that minimises `Σ |residual − step · slope|`, and the row that it makes exact.
    fn weighted_median(&mut self, slopes: &[f64]) -> Option<(f64, usize)> {
        let least = FLAT * slopes.iter().fold(0.0, |largest: f64, slope| largest.max(slope.abs()));
        let moving = slopes
            .iter()
            .zip(&self.residuals)
            .enumerate()
            .filter(|(_, (slope, _))| slope.abs() > least);
        self.crossings.clear();
        self.crossings
            .extend(moving.map(|(row, (slope, residual))| (residual / slope, slope.abs(), row)));
        let mut wanted = 0.5 * self.crossings.iter().map(|crossing| crossing.1).sum::<f64>();
        let mut range = self.crossings.as_mut_slice();
        while range.len() > 1 {
            let middle = (range.len() - 1) / 2;
            range.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
            let (below, above) = range.split_at_mut(middle + 1);
            let weight: f64 = below.iter().map(|crossing| crossing.1).sum();
            (range, wanted) =
                if weight >= wanted { (below, wanted) } else { (above, wanted - weight) };
        }
        let &(step, _, row) = range.first().filter(|crossing| crossing.0.is_finite())?;
        self.residuals
            .iter_mut()
            .zip(slopes)
            .for_each(|(residual, slope)| *residual -= step * slope);
        Some((step, row))
    }

    fn improve_each(&mut self, unknowns: &mut [f64]) {
        let columns = std::mem::take(&mut self.columns);
        for (k, unknown) in unknowns.iter_mut().enumerate() {
            *unknown += self.weighted_median(columns.row(k)).map_or(0.0, |(step, _)| step);
        }
    }

    /// The simplex method, from the present unknowns. Row `k` of the tableau holds the slopes along
    /// the edge that frees the `k`th exact row and keeps the others exact.
    fn solve(&mut self, unknowns: &mut [f64]) {
        let (count, mut tableau) = (unknowns.len(), std::mem::take(&mut self.columns));
        // Other factors' updates leave many residuals at zero. A tiny shift breaks those ties.
        let size = 1e-12
            * crate::noise::median(
                tableau.values().iter().step_by(count).map(|slope| slope.abs()).collect(),
            );
        let size = size
            * unknowns.iter().fold(1e-3, |largest: f64, unknown| largest.max(unknown.abs()))
            + 1e-300;
        let shift = |row: usize| size * (mix(row as u64) as f64 / u64::MAX as f64 - 0.5);
        self.residuals.iter_mut().enumerate().for_each(|(row, residual)| *residual += shift(row));
        let (mut edges, mut exact) = (Matrix::<f64>::identity(count), vec![None; count]);
        let reach = |tableau: &Matrix<f64>, k: usize| {
            tableau.row(k).iter().map(|slope| slope.abs()).sum::<f64>()
        };
        let original: Vec<f64> = (0..count).map(|k| reach(&tableau, k)).collect();

        for pivot in 0..count + 20 * (count + self.residuals.len()) {
            let descent = |k: usize| {
                let pull: f64 = tableau
                    .row(k)
                    .iter()
                    .zip(&self.residuals)
                    .map(|(slope, &r)| if r == 0.0 { 0.0 } else { slope * r.signum() })
                    .sum();
                if exact[k].is_some() { pull.abs() - 1.0 } else { 0.0 }
            };
            // The first pivots walk from the start to a vertex.
            let steepest = || {
                (0..count)
                    .map(|k| (k, descent(k)))
                    .max_by(|a, b| a.1.total_cmp(&b.1))
                    .filter(|best| best.1 > FLAT)
            };
            let Some(k) =
                (pivot < count).then_some(pivot).or_else(|| steepest().map(|best| best.0))
            else {
                break;
            };
            if pivot < count && reach(&tableau, k) <= FLAT * original[k] {
                continue;
            }
            let slopes = tableau.row(k).to_vec();
            let Some((step, row)) = self.weighted_median(&slopes) else { continue };
            if exact[k].replace(row) == Some(row) {
                break;
            }
            let edge = edges.row(k).to_vec();
            unknowns
                .iter_mut()
                .zip(&edge)
                .for_each(|(unknown, direction)| *unknown += step * direction);
            for other in 0..count {
                let share = (tableau[(other, row)] - f64::from(other == k)) / slopes[row];
                tableau
                    .row_mut(other)
                    .iter_mut()
                    .zip(&slopes)
                    .for_each(|(slope, along)| *slope -= share * along);
                edges
                    .row_mut(other)
                    .iter_mut()
                    .zip(&edge)
                    .for_each(|(direction, along)| *direction -= share * along);
                tableau[(other, row)] = f64::from(other == k);
            }
            self.residuals[row] = 0.0;
        }
        for (k, row) in exact.iter().enumerate().filter_map(|(k, row)| Some((k, (*row)?))) {
            unknowns
                .iter_mut()
                .zip(edges.row(k))
                .for_each(|(unknown, direction)| *unknown -= shift(row) * direction);
        }
    }
}

/// Lowers the absolute error from `run`'s model, `exactly` in each row or by weighted medians.
pub(crate) fn descend<T: Field>(
    problem: &Problem<'_, T>,
    exactly: bool,
    run: &mut Run<T>,
    goal: Goal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    require!(
        problem.description.local,
        "this solver needs local data; use loss l1 with solver auto"
    );
    let numbers = 2 * run.factors.len() + 5;
    memory::check(
        "this solver, which indexes every entry,",
        (8 * numbers) as f64 * problem.entries() as f64,
    )?;
    let (entries, modes) = (problem.all_entries()?, run.factors.len());
    let mut members: Vec<Vec<Vec<usize>>> =
        problem.shape().iter().map(|&size| vec![Vec::new(); size]).collect();
    for (member, index) in entries.indices.chunks_exact(modes).enumerate() {
        members.iter_mut().zip(index).for_each(|(rows, &row)| rows[row].push(member));
    }
    let threads =
        if entries.values.len() > 4000 { problem.threads } else { polyad_kernel::Threads::ONE };
    let mut previous = f64::INFINITY;
    while run.may_go_on(goal, monitor) {
        let mut total = 0.0;
        for (mode, rows) in members.iter().enumerate() {
            let solved = threads.map(rows.len(), |row| {
                let mut loadings = run.factors[mode].row(row).to_vec();
                let mut regression = Regression::new(&entries, &rows[row], &run.factors, mode);
                match (rows[row].is_empty(), exactly) {
                    (true, _) => {}
                    (_, true) => regression.solve(T::parts_mut(&mut loadings)),
                    (_, false) => regression.improve_each(T::parts_mut(&mut loadings)),
                }
                (loadings, regression.residuals.iter().map(|residual| residual.abs()).sum::<f64>())
            });
            total = solved.iter().map(|(_, cost)| cost).sum();
            solved.iter().enumerate().for_each(|(row, (loadings, _))| {
                run.factors[mode].row_mut(row).copy_from_slice(loadings)
            });
        }
        balance(&mut run.factors);
        // The history then holds the mean absolute residual.
        run.cost = 0.5 * total * (total / problem.observed as f64);
        run.record(problem, monitor);
        if previous - total <= goal.tolerance * total {
            run.end = StopReason::Converged;
            break;
        }
        previous = total;
    }
    Ok(())
}
