//! Alternating trilinear decomposition (ATLD; Wu, Shibukawa and Oguma, 1998). Each factor is the
//! data contracted with the other factors' pseudo-inverses: for three modes, `cₖ = diag(A⁺ Xₖ
//! B⁺ᵀ)`. It needs few sweeps and bears too high a rank well, but it does not minimise the squared
//! error.

use polyad_kernel::{Field, Op};

use super::{Goal, Run};
use crate::algebra::{balance, dual, gram_product};
use crate::optim::observer::Monitor;
use crate::source::problem::Problem;
use crate::source::{Pass, Reduction};
use crate::{Result, StopReason, require};

/// No data has this cost in a problem's units, so a model that has it is running away.
const DIVERGED: f64 = 1e130;

/// Sweeps until the error stops changing. The model stands in for missing entries.
pub(crate) fn descend<T: Field>(
    problem: &Problem<'_, T>,
    run: &mut Run<T>,
    goal: Goal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let modes = run.factors.len();
    while run.may_go_on(goal, monitor) {
        for mode in 0..modes {
            let duals: Vec<_> = run.factors.iter().map(dual).collect();
            let values = Some(Reduction::keeping(&duals, mode..mode + 1));
            let mut factor = problem
                .run(&Pass { values, ..Pass::new(&problem.reading, &run.factors) })?
                .values
                .swap_remove(0);
            let crosses: Vec<_> = run
                .factors
                .iter()
                .zip(&duals)
                .map(|(a, dual)| a.product(Op::Transpose, dual, Op::Conjugate))
                .collect();
            factor.add_scaled(1.0, &run.factors[mode].times(&gram_product(&crosses, &[mode])));
            if factor.finite().is_some() {
                run.factors[mode] = factor;
            }
            balance(&mut run.factors);
        }
        let cost = problem.run(&Pass::new(&problem.reading, &run.factors))?.cost;
        require!(
            cost < DIVERGED,
            "solver atld diverged, as it can with very uneven weights; use solver auto"
        );
        let change = (std::mem::replace(&mut run.cost, cost) - cost).abs();
        run.record(problem, monitor);
        if change <= goal.tolerance * cost || cost <= 1e-28 * problem.energy {
            run.end = StopReason::Converged;
            break;
        }
    }
    Ok(())
}
