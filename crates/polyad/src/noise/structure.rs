//! Noise or misfit? Two tests compare residuals with what they would be under random signs, which
//! keep their sizes and destroy their structure. The second is Hausman's (1978).
//!
//! In an unfolding `E`, the sum of `E[i,k] Ē[j,k] E[j,l] Ē[i,l]` over `i ≠ j` and `k ≠ l` has mean 0
//! under random signs, and is about the squared energy of any component that `E` holds.

use std::borrow::Cow;

use polyad_kernel::{Field, Matrix, Op, Selection};

use super::Objective;
use super::residuals::{parameter_share, size};
use crate::Result;
use crate::algebra::{compose, gram_product, grams};
use crate::source::problem::Problem;
use crate::source::{Emit, Pass, Reduction};
use crate::tuning::{DISAGREEMENT, GRID_CELLS, SIGNIFICANT};

/// Residuals with up to this kurtosis, four times a Gaussian's, are spread widely enough.
const USUAL_KURTOSIS: f64 = 12.0;

/// The sum over four-cycles, in squares of the residuals' whole energy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Structure {
    cycles: f64,
    /// Its standard deviation under random signs, and what fitting noise adds to its mean: at least,
    /// and if the parameters crowd on the entries that have the most energy.
    chance: f64,
    bias: [f64; 2],
    /// The cells that were asked for.
    pub cells: f64,
}

fn cycles<T: Field>(matrix: &Matrix<T>) -> f64 {
    let gram = matrix.product(Op::Plain, matrix, Op::Adjoint);
    gram.dot(&gram)
        - gram.diagonal().map(|size| size * size).sum::<f64>()
        - matrix.column_norms().iter().map(|norm| norm.powi(4)).sum::<f64>()
        + matrix.values().iter().map(|value| value.abs2() * value.abs2()).sum::<f64>()
}

impl Structure {
    /// Of the influence of a `model` that is a minimum of `objective`, on an even grid. It has the
    /// power of this many `cells` of complete data.
    pub fn measure<T: Field>(
        problem: &Problem<'_, T>,
        objective: &Objective<T>,
        model: &[Matrix<T>],
        cells: f64,
    ) -> Result<Self> {
        let (whole, density) =
            (problem.shape(), problem.observed as f64 / problem.entries() as f64);
        let wanted = (cells / (density * density)).min(GRID_CELLS[2]) as usize;
        let mut shape: Vec<usize> = whole.iter().map(|&size| size.min(wanted.isqrt())).collect();
        while shape.iter().fold(1_usize, |cells, &size| cells.saturating_mul(size)) > wanted {
            shape.iter_mut().max().into_iter().for_each(|size| *size -= size.div_ceil(16));
        }
        let row = |mode: usize, at: usize| (2 * at + 1) * whole[mode] / (2 * shape[mode]);
        let positions = (0..shape.len()).fold(vec![0], |starts, mode| {
            let rows: Vec<u64> = (0..shape[mode]).map(|at| row(mode, at) as u64).collect();
            let mut positions = Vec::with_capacity(starts.len() * rows.len());
            starts.iter().for_each(|start| {
                positions.extend(rows.iter().map(|row| start * whole[mode] as u64 + row))
            });
            positions
        });
        let thin = |mode: usize| {
            Matrix::from_fn(shape[mode], model[0].columns(), |at, f| {
                model[mode][(row(mode, at), f)]
            })
        };
        let fitted = compose(&(0..shape.len()).map(thin).collect::<Vec<_>>());
        let is_sampled = shape == whole && problem.sample.values.len() as u64 == problem.observed;
        let entries = if is_sampled {
            problem.all_entries()?
        } else {
            Cow::Owned(problem.select(Selection::At(positions.clone()))?)
        };

        let (mut values, mut roots) = (vec![T::ZERO; fitted.len()], vec![0.0; fitted.len()]);
        let mut cell = 0;
        for (index, value, given) in entries.iter(shape.len()) {
            if entries.values.len() < fitted.len() {
                let position = index
                    .iter()
                    .zip(whole)
                    .fold(0, |flat, (&at, &size)| flat * size as u64 + at as u64);
                cell += positions[cell..].iter().take_while(|&&other| other < position).count();
            }
            let [inner, outer] = objective.standardise(
                objective.weight(index, given),
                size(fitted[cell]),
                size(value),
            );
            (values[cell], roots[cell]) =
                ((value - fitted[cell]).scale(inner.sqrt()), outer.sqrt());
            cell += 1;
        }
        if objective.penalty.width().is_some() {
            objective.penalty.apply(&mut values, objective.grouping);
        }
        let largest = values
            .iter()
            .zip(&roots)
            .map(|(&value, root)| size(value) * root)
            .fold(1e-300, f64::max);
        values.iter_mut().zip(roots).for_each(|(value, root)| *value = value.scale(root / largest));

        let heights = (1..shape.len()).map(|split| shape[..split].iter().product::<usize>());
        let rows = heights.max_by_key(|&rows| rows.min(fitted.len() / rows)).unwrap_or(1);
        let mut unfolded = Matrix::from_vec(rows, fitted.len() / rows, values);
        if rows > unfolded.columns() {
            unfolded = unfolded.transpose();
        }
        let energy = unfolded.dot(&unfolded);
        let unit = (energy * entries.values.len() as f64 / fitted.len() as f64)
            .powi(2)
            .max(f64::MIN_POSITIVE);
        let variance = 4.0 / T::PARTS as f64 * cycles(&unfolded.map(T::abs2)).max(0.0);
        // Where a few entries have most of the energy, the parameters go to those few.
        let fourths: f64 = unfolded.values().iter().map(|value| value.abs2() * value.abs2()).sum();
        let kurtosis = entries.values.len() as f64 * fourths / (energy * energy);
        let rank = model[0].columns();
        let shares = [1.0, (kurtosis / USUAL_KURTOSIS).max(1.0)]
            .map(|crowding| (parameter_share(problem, rank) * crowding).min(0.9));
        Ok(Self {
            cycles: cycles(&unfolded) / unit,
            // With no cycle of entries that count, as beside one huge spike, nothing can be told.
            chance: if unfolded.rows() > 1 && energy > 0.0 {
                (variance.sqrt() / unit).max(1.0 / fitted.len() as f64)
            } else {
                1.0
            },
            bias: shares.map(|share| 2.0 * (share / (1.0 - share)).powi(2) / rank as f64),
            cells,
        })
    }

    /// Structure that `was_seen` before needs less to be believed again.
    pub fn is_significant(&self, was_seen: bool) -> bool {
        if was_seen {
            self.cycles - self.bias[0] > 0.5 * SIGNIFICANT * self.chance
        } else {
            self.cycles - self.bias[1] > SIGNIFICANT * self.chance
        }
    }

    /// The most that a broad component can have of the residuals' energy.
    pub fn hidden_share(&self) -> f64 {
        (self.cycles.max(0.0) + 0.5 * SIGNIFICANT * self.chance).sqrt().min(1.0)
    }

    /// The cells with which pure noise would show a hidden share below `share`.
    pub fn cells_for(share: f64) -> f64 {
        (4.0 * SIGNIFICANT / (share * share)).max(GRID_CELLS[0])
    }
}

/// Whether the objective `even` pulls at `model` far harder than its residuals would under random
/// signs. A fit with uneven weights is then biased, as in Hausman's test (1978).
pub(super) fn pulls_away<T: Field>(
    problem: &Problem<'_, T>,
    even: &Objective<T>,
    model: &[Matrix<T>],
    threshold: f64,
) -> Result<bool> {
    let pulls = problem
        .run(&Pass { values: Some(Reduction::each_mode(model)), ..even.pass(problem, model) })?
        .values;
    let squares: Vec<_> =
        model.iter().map(|factor| factor.map(|value| T::real(value.abs2()))).collect();
    let chances = problem.run(&Pass {
        penalty: polyad_kernel::Penalty::Squared,
        emit: Emit::Squares { cap: threshold * threshold, list_above: f64::MAX, most: 0 },
        values: Some(Reduction::each_mode(&squares)),
        ..even.pass(problem, model)
    })?;
    let (own, mut found, mut expected) = (grams(model), 0.0, 0.0);
    for (mode, (pull, chance)) in pulls.iter().zip(&chances.values).enumerate() {
        for (f, curvature) in gram_product(&own, &[mode])
            .diagonal()
            .enumerate()
            .filter(|(_, curvature)| *curvature > 0.0)
        {
            // A loading held at zero may be pulled at for good reason.
            for row in (0..pull.rows()).filter(|&row| model[mode][(row, f)] != T::ZERO) {
                found += pull[(row, f)].abs2() / curvature;
                expected += (chance[(row, f)].re() + chance[(row, f)].im()) / curvature;
            }
        }
    }
    // The pull has each weight squared, and the squares have it once.
    let weights = &problem.sample.weights;
    let heavier =
        weights.iter().map(|weight| weight * weight).sum::<f64>() / weights.iter().sum::<f64>();
    Ok(found > DISAGREEMENT * expected * heavier)
}
