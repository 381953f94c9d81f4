//! Tucker compression by passes alone: a randomised range finder, in which one pass sketches all
//! unfoldings at once, and the projection on its bases. The PARAFAC search starts from it too.

use polyad_kernel::{Field, Matrix};

use crate::Result;
use crate::noise::Objective;
use crate::optim::observer::Monitor;
use crate::random::{self, Generator};
use crate::source::problem::Problem;
use crate::source::{Pass, Reduction};

/// Orthonormal columns that span these.
pub(crate) fn basis<T: Field>(columns: &Matrix<T>) -> Matrix<T> {
    if columns.rows() <= columns.columns() {
        Matrix::identity(columns.rows())
    } else {
        T::orthonormal(columns)
    }
}

/// At most `width` columns a mode that span the data, clipped by `objective` and with zeros for
/// what is missing.
pub(crate) fn ranges<T: Field>(
    problem: &Problem<'_, T>,
    objective: &Objective<T>,
    width: usize,
    rng: &mut Generator,
    monitor: &mut Monitor<'_>,
) -> Result<Vec<Matrix<T>>> {
    let mut probes = random::factors(rng, problem.shape(), width);
    let mut bases: Vec<_> = Vec::new();
    for _ in 0..2 {
        if problem.shape().iter().all(|&size| size <= width) || !monitor.step(None) {
            break;
        }
        for (probe, basis) in
            probes.iter_mut().zip(&bases).filter(|(probe, _)| probe.rows() > width)
        {
            *probe = Matrix::times(basis, &random::factors(rng, &[width], width)[0]);
        }
        let pass =
            Pass { values: Some(Reduction::each_mode(&probes)), ..objective.pass(problem, &[]) };
        bases = problem.run(&pass)?.values.iter().map(basis).collect();
    }
    Ok(if bases.is_empty() { probes.iter().map(basis).collect() } else { bases })
}

/// The core, in C order, of the influence of the residuals of a PARAFAC `model`, times `step`.
pub(crate) fn project<T: Field>(
    problem: &Problem<'_, T>,
    objective: &Objective<T>,
    model: &[Matrix<T>],
    bases: &[Matrix<T>],
    step: f64,
) -> Result<Vec<T>> {
    let values = Some(Reduction::Project { bases: bases.into() });
    let mut core =
        problem.run(&Pass { values, ..objective.pass(problem, model) })?.values.swap_remove(0);
    core.scale(step);
    Ok(core.into_vec())
}
