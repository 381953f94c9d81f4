//! What Gauss-Newton reads from the data: the cost of a model, its gradient, and its rows' weights.

use polyad_kernel::{Field, Matrix};

use super::{Goal, Objective};
use crate::Result;
use crate::algebra::{gram_product, grams};
use crate::source::problem::Problem;
use crate::source::{Pass, Reduction};

/// A hundred times the rounding error of an expanded square, over the size of its terms; and the
/// fewest entries for which expanding saves time.
const EXPANSION_ERROR: f64 = 1e-13;
const LEAST_EXPANDED: u64 = 16_384;

/// What a pass found at one model.
#[derive(Clone)]
pub(crate) struct Slope<T> {
    pub objective: Objective<T>,
    pub cost: f64,
    /// The size of its rounding error, if it comes from expanding the square.
    pub(super) rounding: f64,
    /// Minus the gradient.
    pub descent: Vec<Matrix<T>>,
    /// Weights of each mode's rows, whose product stands for the entries' curvatures.
    pub(super) row_weights: Vec<Vec<f64>>,
    /// The gain of the step that led here, if it was as predicted, and else 0.
    pub(super) exact_gain: f64,
}

impl<T: Field> Slope<T> {
    /// The slope of plain least squares, from the MTTKRPs of the data itself. Expanding the square
    /// spares forming the model, and loses the digits that the model explains.
    pub fn expanded(
        problem: &Problem<'_, T>,
        factors: &[Matrix<T>],
        mut products: Vec<Matrix<T>>,
    ) -> Self {
        let (grams, overlap) = (grams(factors), factors[0].dot(&products[0]));
        for (mode, product) in products.iter_mut().enumerate() {
            product.add_scaled(-1.0, &factors[mode].times(&gram_product(&grams, &[mode])));
        }
        let own: f64 = gram_product(&grams, &[]).diagonal().sum();
        Self {
            objective: Objective::SQUARED,
            cost: 0.5 * (problem.energy - overlap - factors[0].dot(&products[0])).max(0.0),
            rounding: EXPANSION_ERROR * (problem.energy + own),
            descent: products,
            row_weights: Vec::new(),
            exact_gain: 0.0,
        }
    }

    pub(super) fn is_exact_enough(&self, goal: Goal) -> bool {
        self.rounding <= goal.tolerance.min(1e-4) * self.cost
    }
}

/// With a `goal`, plain least squares expands the square wherever that is exact enough for it.
pub(crate) fn measure<T: Field>(
    problem: &Problem<'_, T>,
    objective: &Objective<T>,
    factors: &[Matrix<T>],
    weigh: bool,
    goal: Option<Goal>,
) -> Result<Slope<T>> {
    let expands = objective.is_plain(problem);
    if let Some(goal) =
        goal.filter(|_| expands && (problem.entries() >= LEAST_EXPANDED || !problem.original))
    {
        let values = Some(Reduction::each_mode(factors));
        let products = problem.run(&Pass { values, ..objective.pass(problem, &[]) })?.values;
        let slope = Slope::expanded(problem, factors, products);
        if slope.is_exact_enough(goal) {
            return Ok(slope);
        }
    }
    let probes: Vec<_> =
        factors.iter().filter(|_| weigh && !objective.is_plain(problem)).map(leverage).collect();
    let mut sums = problem.run(&Pass {
        values: Some(Reduction::each_mode(factors)),
        weights: (!probes.is_empty()).then(|| Reduction::each_mode(&probes)),
        ..objective.pass(problem, factors)
    })?;
    if let Some(shrinkage) = objective.shrinkage {
        sums.cost += shrinkage.cost(factors);
        for (mode, descent) in sums.values.iter_mut().enumerate() {
            let mut pull = factors[mode].clone();
            pull.scale_columns(
                &shrinkage.ridges(factors, mode).into_iter().map(T::real).collect::<Vec<_>>(),
            );
            descent.add_scaled(-1.0, &pull);
        }
    }
    let mean = probes.first().map_or(1.0, |probe| probe.dot(&sums.weights[0])).max(1e-100);
    let shared = (mean * objective.stiffness).powf(1.0 / factors.len() as f64);
    let relative = |slabs: &Matrix<T>| {
        slabs.column(0).map(|slab| (slab.re() / mean).max(1e-4) * shared).collect()
    };
    let row_weights = sums.weights.iter().map(relative).collect();
    Ok(Slope {
        objective: objective.clone(),
        cost: sums.cost,
        rounding: 0.0,
        descent: sums.values,
        row_weights,
        exact_gain: 0.0,
    })
}

/// Each row's share of a factor's energy. Weights matter most where the model is large.
fn leverage<T: Field>(factor: &Matrix<T>) -> Matrix<T> {
    let inverses: Vec<f64> =
        factor.column_norms().iter().map(|norm| 1.0 / (norm * norm + 1e-290)).collect();
    let even = 0.1 / factor.rows() as f64;
    let mut shares = Matrix::from_fn(factor.rows(), 1, |row, _| {
        T::real(
            even + factor
                .row(row)
                .iter()
                .zip(&inverses)
                .map(|(a, inverse)| a.abs2() * inverse)
                .sum::<f64>(),
        )
    });
    shares.scale(1.0 / shares.column(0).map(T::re).sum::<f64>());
    shares
}
