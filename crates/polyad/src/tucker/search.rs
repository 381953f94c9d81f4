//! The steps of a Tucker fit: least squares, a clipped rival where outliers may have misled that,
//! and the noise model. Or the choice of ranks for a given error.

use polyad_kernel::Field;

use super::slabs::BySlabs;
use super::solve::{Local, Run};
use super::{Size, Tucker, TuckerFit, free_parameters};
use crate::noise::{Approach, NoiseModel, Objective, parameter_share};
use crate::optim::observer::Monitor;
use crate::optim::search::compare;
use crate::source::problem::Problem;
use crate::source::{Pass, Source};
use crate::surrogate::{Controls, levelled, summarise};
use crate::tuning::{HARMLESS_ENTRY, LOOSE, NOTICEABLE};
use crate::{Fate, Loss, Observer, Result, StopReason, memory, require};

/// The ranks that are tried first for a given error.
const FIRST_RANK: usize = 4;
/// Slabs are dropped on trial up to this many times the energy that the error has to spare.
const MOST_DARING: f64 = 1e12;
/// Under misfit, a robust step must gain this share of what a least-squares sweep must.
const ROBUST_SHARE: f64 = 0.25;
/// The noise is estimated at most this often.
const MOST_ESTIMATES: usize = 6;

type Setting<'a, T> = (Option<&'a Local<'a, T>>, &'a Controls);

/// Counts the parameters of a model of these `ranks`, and refuses one that memory cannot hold.
fn admit<T: Field>(problem: &mut Problem<'_, T>, ranks: &[usize], by_passes: bool) -> Result<()> {
    problem.parameters = Some(free_parameters(problem.shape(), ranks));
    let core = ranks.iter().map(|&rank| rank as f64).product::<f64>();
    let fibres = core / ranks.iter().max().map_or(1.0, |&rank| rank as f64);
    let rows = problem.shape().iter().sum::<usize>() as f64;
    let widened =
        problem.shape().iter().zip(ranks).map(|(&size, rank)| size.min(2 * rank + 6) as f64);
    let numbers = if by_passes { widened.product::<f64>() + rows * fibres } else { core };
    memory::check("a Tucker model of these ranks", 8.0 * numbers * size_of::<T>() as f64)
}

/// The residuals' sum of squares, without weights, after a least-squares run.
fn energy<T: Field>(problem: &Problem<'_, T>, run: &Run<'_, T>) -> Result<f64> {
    if problem.description.weighted {
        return Ok(problem.run(&Pass::new(&problem.reading, &run.as_parafac()))?.energy);
    }
    Ok(2.0 * run.cost)
}

/// Doubles the ranks until the model is within `error`, and then drops what it can spare.
fn within<'a, T: Field>(
    problem: &mut Problem<'_, T>,
    setting: Setting<'a, T>,
    error: f64,
    monitor: &mut Monitor<'_>,
) -> Result<(Run<'a, T>, StopReason)> {
    let (allowed, mut rank) = (error * error * problem.energy, FIRST_RANK);
    let (large, end) = loop {
        let ranks: Vec<usize> = problem.shape().iter().map(|&size| size.min(rank)).collect();
        admit(problem, &ranks, setting.0.is_none())?;
        let (run, end) = Run::least_squares(problem, setting, &ranks, monitor)?;
        if energy(problem, &run)? <= allowed || ranks == problem.shape() || monitor.stop.is_some() {
            break (run, end);
        }
        rank *= 2;
    };
    // With gaps or weights a slab's energy overstates its worth, so more is dropped while a refit allows.
    let (mut best, mut daring) = ((large, end), 1.0);
    while monitor.stop.is_none() && best.0.form.core.values.len() > 1 && daring < MOST_DARING {
        let spare = (allowed - energy(problem, &best.0)?) * daring;
        let form = best.0.form.clone().canonical().truncated(spare);
        if form.core.shape != best.0.form.core.shape {
            let mut small = Run::from(setting.0, setting.1, form);
            let end = small.descend(problem, &Objective::SQUARED, monitor)?;
            if energy(problem, &small)? > allowed {
                break;
            }
            best = (small, end);
        } else if problem.is_plain() {
            break;
        } else {
            daring *= 2.0;
        }
    }
    admit(problem, &best.0.form.core.shape, false)?;
    Ok(best)
}

/// Clips the data, and then the residuals ever more narrowly while they shrink.
fn clipped<'a, T: Field>(
    problem: &Problem<'_, T>,
    setting: Setting<'a, T>,
    ranks: &[usize],
    monitor: &mut Monitor<'_>,
) -> Result<(Run<'a, T>, Objective<T>, StopReason)> {
    let clipping = |model: &[_]| {
        let (objective, width) = Approach::Clipping.objective(problem, &Objective::SQUARED, model);
        (Objective { shrinkage: None, ..objective }, width)
    };
    let mut run = Run::start(problem, setting, &clipping(&[]).0, ranks, monitor)?;
    run.loosely = Some(LOOSE * parameter_share(problem, 0).min(0.1));
    let (mut used, mut width) = clipping(&run.as_parafac());
    loop {
        let end = run.descend(problem, &used, monitor)?;
        let (next, narrower) = clipping(&run.as_parafac());
        if narrower >= (1.0 - NOTICEABLE) * width || end != StopReason::Converged {
            run.loosely = None;
            return Ok((run, used, end));
        }
        (used, width) = (next, narrower);
    }
}

/// Takes turns at descending and estimating the noise until they agree. `noise` is that of the
/// model as it stands, after a descent on `used` that had this `end`.
fn reweight<T: Field>(
    problem: &mut Problem<'_, T>,
    run: &mut Run<'_, T>,
    (mut used, mut end, mut noise): (Objective<T>, StopReason, NoiseModel<T>),
    monitor: &mut Monitor<'_>,
) -> Result<(NoiseModel<T>, StopReason)> {
    let mut asked = vec![used.clone()];
    while asked.len() <= MOST_ESTIMATES && monitor.stop.is_none() {
        // Two laws may take turns for ever. The one that bounds outliers then has the last word.
        let earlier = if used.penalty.width().is_some() { asked.len() } else { 1 };
        let next = levelled(&noise);
        if next == used || asked.iter().rev().take(earlier).any(|old| !noise.differs_from(old)) {
            break;
        }
        used = next;
        asked.push(Objective { anchor: Vec::new(), ..noise.objective.clone() });
        end = run.descend(problem, &used, monitor)?;
        noise = run.noise(problem, &used, Some(&noise))?;
    }
    Ok((noise, end))
}

pub(super) fn fit<T: Field>(
    source: &dyn Source<T>,
    options: &Tucker,
    observer: &mut dyn Observer,
) -> Result<TuckerFit<T>> {
    let description = source.describe();
    crate::source::check_shape(&description.shape)?;
    require!(
        description.number_type.is_complex() == T::COMPLEX,
        "the model's field must be complex if and only if the data is"
    );
    options.check(&description.shape)?;
    let loss =
        if matches!(options.size, Size::Error(_)) { Loss::L2 } else { options.controls.loss };
    let controls = &Controls { loss, ..options.controls.clone() };
    let monitor = &mut Monitor::new(observer, controls.time_limit);
    let ranks = match &options.size {
        Size::Ranks(ranks) => ranks.as_slice(),
        Size::Error(_) => &[],
    };
    let by_slabs = BySlabs { source, ranks };
    let problem = &mut controls.survey(if ranks.is_empty() { source } else { &by_slabs })?;
    let local = Local::new(problem, source.array(), loss);
    let setting = (local.as_ref(), controls);
    if !ranks.is_empty() {
        admit(problem, ranks, local.is_none() || loss != Loss::L2)?;
    }
    let (run, end, noise) = if let Size::Error(error) = options.size {
        within(problem, setting, error, monitor).map(|(run, end)| (run, end, None))?
    } else if loss == Loss::L2 || problem.energy == 0.0 {
        Run::least_squares(problem, setting, ranks, monitor).map(|(run, end)| (run, end, None))?
    } else {
        let mut best = None;
        if problem.energy.is_finite() {
            let (run, end) = Run::least_squares(problem, setting, ranks, monitor)?;
            let noise = run.noise(problem, &Objective::SQUARED, None)?;
            best = Some((run, (Objective::SQUARED, end, noise)));
        }
        let is_safe = problem.peak < HARMLESS_ENTRY * problem.energy;
        let trusted =
            best.take_if(|best| monitor.stop.is_some() || is_safe && !best.1.2.is_spiky(problem));
        let (mut run, state) = match trusted {
            Some(trusted) => trusted,
            None => {
                let (rival, used, end) = clipped(problem, setting, ranks, monitor)?;
                let model = rival.as_parafac();
                let (judge, _) =
                    Approach::Discounting.objective(problem, &Objective::SQUARED, &model);
                let cost = rival.cost_under(problem, &judge)?;
                match best {
                    Some(best)
                        if compare(best.0.cost_under(problem, &judge)?, cost, 0.0) != Fate::Won =>
                    {
                        best
                    }
                    _ => {
                        let noise = rival.noise(problem, &used, None)?;
                        (rival, (used, end, noise))
                    }
                }
            }
        };
        if state.2.is_misfit() && problem.is_plain() {
            // Misfit leaves a long, flat valley, along which least squares does not go far either.
            run.loosely = Some(ROBUST_SHARE * run.sweep_tolerance(problem));
        }
        let (noise, end) = reweight(problem, &mut run, state, monitor)?;
        (run, end, Some(noise))
    };
    let left = noise
        .as_ref()
        .map_or_else(|| energy(problem, &run), |noise| Ok(noise.inspection.sums.energy))?;
    let summary = summarise(problem, loss, (noise.as_ref(), left), (run.history, end), monitor);
    TuckerFit::new(run.form.canonical(), 1.0 / problem.reading.scale, summary)
}
