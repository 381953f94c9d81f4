//! A least-squares start that reads a small part of a large array. A model of every few slabs has
//! the same components as the whole, and the rows that it skipped follow by linear regression.

use polyad_kernel::{Field, Matrix};

use super::compress::Core;
use super::search::{Effort, search};
use crate::Result;
use crate::algebra::{balance, gram_product, grams};
use crate::constraint::Rules;
use crate::cp::solve::{Objective, Run};
use crate::optim::observer::Monitor;
use crate::random::Generator;
use crate::source::problem::Problem;
use crate::source::{Pass, Reduction};
use crate::tuning::QUICK;

/// Below this many entries, reading them all costs less than the pilot's small algebra.
const LEAST_ENTRIES: u64 = 50_000;
/// The most entries of the whole for each that the pilot sees. Its squared error grows with this
/// number, and one Gauss-Newton step must mend that; the more entries a component has, the more it can.
const MOST_THINNING: (usize, usize) = (36, 256);
const PLENTY_FOR_COMPONENT: usize = 40_000;
/// The fewest entries that it sees, in all and for each of its parameters if the whole has that many.
const LEAST_SEEN: usize = 8192;
const SEEN_FOR_PARAMETER: f64 = 12.0;

/// For each mode, the distance between the slabs that the pilot sees; if that saves enough.
fn steps(shape: &[usize], thinnable: &[usize], rank: usize) -> Option<Vec<usize>> {
    // More modes tell the components apart with fewer slabs each.
    let least = if shape.len() > 3 { rank.max(4) } else { (rank + rank / 4 + 2).max(8) };
    let plenty = shape.iter().product::<usize>() / (PLENTY_FOR_COMPONENT * rank);
    let (most, mut steps) = (plenty.clamp(MOST_THINNING.0, MOST_THINNING.1), vec![1; shape.len()]);
    let seen_for_parameter = |lengths: &[usize]| {
        lengths.iter().map(|&size| size as f64).product::<f64>()
            / (rank * lengths.iter().sum::<usize>()) as f64
    };
    let enough = SEEN_FOR_PARAMETER.min(0.8 * seen_for_parameter(shape));
    let allowed = |steps: &[usize]| {
        let lengths: Vec<_> =
            shape.iter().zip(steps).map(|(size, &step)| size.div_ceil(step)).collect();
        steps.iter().product::<usize>() <= most
            && lengths.iter().zip(steps).all(|(&length, &step)| step == 1 || length >= least)
            && lengths.iter().product::<usize>() >= LEAST_SEEN
            && seen_for_parameter(&lengths) >= enough
    };
    for _ in 1..most {
        for &mode in thinnable {
            steps[mode] += 1;
            steps[mode] -= usize::from(!allowed(&steps));
        }
    }
    (steps.iter().product::<usize>() >= 3).then_some(steps)
}

/// The start, if `problem` is a large array whose thinned model is beyond doubt. `problem` need
/// not be surveyed.
pub(crate) fn pilot<T: Field>(
    problem: &Problem<'_, T>,
    rank: usize,
    rng: &mut Generator,
    monitor: &mut Monitor<'_>,
) -> Result<Option<Run<T>>> {
    let Some(array) = problem.array().filter(|_| problem.entries() >= LEAST_ENTRIES) else {
        return Ok(None);
    };
    let Some(steps) = steps(problem.shape(), &array.slow_modes(), rank) else { return Ok(None) };
    let thinned = array.thinned(&steps);
    let core = Core::of_data(&problem.part(&thinned), &Objective::SQUARED, rank, rng, monitor)?;
    let Some(core) = core.filter(|core| core.energy().is_normal()) else { return Ok(None) };
    let effort = Effort {
        starts: 1,
        iterations: QUICK,
        negligible: 0.0,
        is_misfit: false,
        threads: problem.threads,
    };
    let minima = search(&core, rank, &Rules::default(), None, effort, rng, monitor)?;
    let run = &minima.runs[0];
    if run.history.len() >= QUICK || !minima.is_clear {
        return Ok(None);
    }

    let regress = |steps: &[usize], factors: &[Matrix<T>], mode: usize| -> Result<Matrix<T>> {
        let view = array.thinned(steps);
        let part = problem.part(&view);
        let values = Some(Reduction::keeping(factors, mode..mode + 1));
        let sums = part.run(&Pass { values, ..Pass::new(&part.reading, &[]) })?;
        Ok(sums.values[0].times(&gram_product(&grams(factors), &[mode]).semidefinite_inverse()))
    };
    let (mut whole, mut last) = (run.factors.clone(), None);
    for mode in (0..steps.len()).filter(|&mode| steps[mode] > 1) {
        let (mut steps, mut factors) = (steps.clone(), run.factors.clone());
        (steps[mode], factors[mode]) = (1, Matrix::zeros(problem.shape()[mode], rank));
        factors[mode] = regress(&steps, &factors, mode)?;
        whole[mode].clone_from(&factors[mode]);
        last = Some((steps, factors)).filter(|(steps, _)| steps.iter().any(|&step| step > 1));
    }
    // The longest of the other modes would be the least accurate, so it sees more data too.
    let longest =
        (0..steps.len()).filter(|&mode| steps[mode] == 1).max_by_key(|&mode| whole[mode].rows());
    if let Some(((steps, factors), mode)) = last.zip(longest) {
        whole[mode] = regress(&steps, &factors, mode)?;
    }
    balance(&mut whole);
    let is_finite = whole.iter().all(|factor| factor.finite().is_some());
    Ok(is_finite.then(|| run.continued(whole)))
}
