//! Takes a Tucker model to a minimum. Complete least squares sweeps the data itself. Any other cost
//! sweeps pseudo-data: all of it if it fits in memory, and else its core on bases that span the
//! model and its gradient.

use std::borrow::Cow;
use std::cell::OnceCell;

use polyad_kernel::{Field, Matrix, Op};

use super::form::Form;
use super::sketch;
use crate::multilinear::modal::Cube;
use crate::noise::{NoiseModel, Objective, Slabs, parameter_share};
use crate::optim::observer::Monitor;
use crate::random::{Generator, generator};
use crate::source::problem::Problem;
use crate::source::{Pass, Reduction, Tensor};
use crate::surrogate::{Aim, Controls, Dense, HARMLESS_DECADES, noise_around};
use crate::{Result, StopReason, memory};

/// Copies of the data that a descent on pseudo-data holds.
const COPIES: f64 = 8.0;
/// A least-squares sweep must gain in proportion to its work: this share of the cost for each entry.
/// It need not gain more than the second share, nor than the third times what fitting noise gains.
const WORTHWHILE: [f64; 3] = [1e-9, 4e-3, 1.5];
/// What a sweep is expected to gain over the one before it, until that has been measured.
const FIRST_RATIO: f64 = 0.25;
/// Shares of the data's energy: what a difference of energies cannot resolve, and rounding error.
const UNRESOLVED: f64 = 1e-13;
const ROUNDING: f64 = 1e-26;
/// Columns of a range finder beyond the rank.
const SPARE: usize = 6;
/// Sweeps over a small core for each pass over the data.
const CORE_SWEEPS: usize = 3;
/// A step that has been halved to this share has met rounding error.
const SHORTEST: f64 = 1e-6;

/// The data, if it is an array that memory can hold several times.
pub(super) struct Local<'a, T: Field> {
    array: &'a Tensor<'a>,
    dense: OnceCell<Dense<T>>,
}

impl<'a, T: Field> Local<'a, T> {
    pub fn new(
        problem: &Problem<'_, T>,
        array: Option<&'a Tensor<'a>>,
        loss: crate::Loss,
    ) -> Option<Self> {
        let in_place = problem.is_plain() && loss == crate::Loss::L2;
        let copies = if in_place { 2.0 } else { COPIES };
        memory::check("", copies * problem.entries() as f64 * size_of::<T>() as f64).ok()?;
        Some(Self { array: array?, dense: OnceCell::new() })
    }

    fn dense(&self, problem: &Problem<'_, T>) -> &Dense<T> {
        self.dense.get_or_init(|| Dense::new(problem, self.array))
    }

    /// Complete data as it lies in memory if that serves, the order of its modes, and the factor that
    /// takes it to the problem's units.
    fn in_place(&self, problem: &Problem<'_, T>) -> (Cube<'a, T>, Vec<usize>, f64) {
        let (block, scale) = (self.array.blocks().0, problem.reading.scale);
        let (values, order, unit) =
            match block.packed::<T>().filter(|_| scale.log10().abs() < HARMLESS_DECADES) {
                Some(values) => (Cow::Borrowed(values), block.memory_order(), scale),
                None => {
                    let mut values = block.to_vec::<T>();
                    values.iter_mut().for_each(|value| *value = value.scale(scale));
                    (Cow::Owned(values), (0..block.shape().len()).collect(), 1.0)
                }
            };
        let shape: Vec<usize> = order.iter().map(|&mode| block.shape()[mode]).collect();
        (Cube::new(&shape, values).on(problem.threads), order, unit)
    }
}

/// A model with its cost and the direction in which that falls.
struct Point<T: Field> {
    form: Form<T>,
    cost: f64,
    /// For local data, the two factors of its unfolding.
    unfolded: Vec<Matrix<T>>,
    /// For any other, the gradient of each basis.
    gradients: Vec<Matrix<T>>,
}

/// The pseudo-data of a descent on local data.
#[derive(Default)]
struct Target<T> {
    values: Vec<T>,
    anchor: Vec<Matrix<T>>,
    /// The step and the momentum for which the values are those of the current point.
    aim: Option<[f64; 2]>,
}

/// The momentum of a step after so many `successes` in a row.
fn momentum(successes: f64) -> f64 {
    (successes - 1.0).max(0.0) / (successes + 4.0)
}

/// One start on its way.
pub(super) struct Run<'a, T: Field> {
    local: Option<&'a Local<'a, T>>,
    controls: &'a Controls,
    rng: Generator,
    pub form: Form<T>,
    pub history: Vec<f64>,
    /// The cost that the last descent reached.
    pub cost: f64,
    /// The tolerance while the model is rough, if it is.
    pub loosely: Option<f64>,
}

impl<'a, T: Field> Run<'a, T> {
    /// A run from `form`.
    pub fn from(local: Option<&'a Local<'a, T>>, controls: &'a Controls, form: Form<T>) -> Self {
        let rng = generator(controls.seed, 1);
        Self { local, controls, rng, form, history: Vec::new(), cost: f64::INFINITY, loosely: None }
    }

    /// A run from the truncated HOSVD of the data as `objective` sees it.
    pub fn start(
        problem: &Problem<'_, T>,
        (local, controls): (Option<&'a Local<'a, T>>, &'a Controls),
        objective: &Objective<T>,
        ranks: &[usize],
        monitor: &mut Monitor<'_>,
    ) -> Result<Self> {
        let (rng, step) = (&mut generator(controls.seed, 0), 1.0 / objective.mean_weight(problem));
        let form = if let Some(local) = local {
            let (shape, mut values) = (problem.shape(), Vec::new());
            let width = shape[shape.len() - 1];
            let zero =
                [problem.entries() as usize / width, width].map(|rows| Matrix::zeros(rows, 1));
            local.dense(problem).pseudo_data(
                objective,
                &Aim { step, ..Aim::at(&zero) },
                &mut values,
            );
            Form::of(&Cube::new(shape, values).on(problem.threads), ranks, rng)
        } else {
            let width = ranks.iter().max().unwrap_or(&0) + SPARE;
            let found = sketch::ranges(problem, objective, width, rng, monitor)?;
            let narrow = |(basis, rank): (&Matrix<T>, &usize)| {
                basis.first_columns(if basis.rows() > width { rank + SPARE } else { width })
            };
            let bases: Vec<_> = found.iter().zip(ranks).map(narrow).collect();
            let shape: Vec<usize> = bases.iter().map(Matrix::columns).collect();
            let core = Cube::new(&shape, sketch::project(problem, objective, &[], &bases, step)?);
            Form::of(&core, ranks, rng).lifted(&bases)
        };
        Ok(Self::from(local, controls, form))
    }

    /// A run to the least-squares model.
    pub fn least_squares(
        problem: &Problem<'_, T>,
        (local, controls): (Option<&'a Local<'a, T>>, &'a Controls),
        ranks: &[usize],
        monitor: &mut Monitor<'_>,
    ) -> Result<(Self, StopReason)> {
        let Some(whole) = local.filter(|_| problem.is_plain()) else {
            let mut run =
                Self::start(problem, (local, controls), &Objective::SQUARED, ranks, monitor)?;
            return run.descend(problem, &Objective::SQUARED, monitor).map(|end| (run, end));
        };
        let (data, order, unit) = whole.in_place(problem);
        let ranks: Vec<usize> = order.iter().map(|&mode| ranks[mode]).collect();
        let first = Form::of(&data, &ranks, &mut generator(controls.seed, 0));
        let mut run = Self::from(local, controls, first);
        let (tolerance, mut last_gain) = (run.sweep_tolerance(problem), f64::INFINITY);
        let end = loop {
            let cost = 0.5 * (problem.energy - unit * unit * run.form.core.energy()).max(0.0);
            let gain = std::mem::replace(&mut run.cost, cost) - cost;
            let last = std::mem::replace(&mut last_gain, gain);
            let next_gain =
                gain * if last.is_finite() { (gain / last).abs().min(1.0) } else { FIRST_RATIO };
            if let Some(end) = run.record(
                problem,
                next_gain <= tolerance * cost + UNRESOLVED * problem.energy,
                monitor,
            ) {
                break end;
            }
            run.form = Form::swept(&data, &ranks, run.form.bases.clone(), &mut run.rng);
        };
        run.form = run.form.unpermuted(&order);
        run.form.core.values.to_mut().iter_mut().for_each(|value| *value = value.scale(unit));
        if run.cost < UNRESOLVED.sqrt() * problem.energy {
            run.cost = run.cost_under(problem, &Objective::SQUARED)?;
        }
        Ok((run, end))
    }

    /// The share of the cost that a least-squares sweep over complete data must gain.
    pub fn sweep_tolerance(&self, problem: &Problem<'_, T>) -> f64 {
        let [by_entry, most, of_noise] = WORTHWHILE;
        let usual = (by_entry * problem.entries() as f64).min(most);
        self.controls.tol.unwrap_or(usual.min(of_noise * parameter_share(problem, 0)))
    }

    /// Notes an iteration, and says why it is the last, if it is.
    fn record(
        &mut self,
        problem: &Problem<'_, T>,
        has_converged: bool,
        monitor: &mut Monitor<'_>,
    ) -> Option<StopReason> {
        self.history.push(problem.root_mean(self.cost).min(f64::MAX));
        monitor.step(self.history.last().copied());
        let is_spent = self.history.len() >= self.controls.iterations();
        has_converged
            .then_some(StopReason::Converged)
            .or(monitor.stop)
            .or(is_spent.then_some(StopReason::MaxIter))
    }

    pub fn cost_under(&self, problem: &Problem<'_, T>, objective: &Objective<T>) -> Result<f64> {
        let from = (self.form.clone(), None);
        Ok(self.point((problem, objective), from, [0.0; 2], &mut Target::default())?.cost)
    }

    /// The point at `form`. For local data the same read fills the `target` for a step from there,
    /// with this length and this momentum since `before`.
    fn point(
        &self,
        (problem, objective): (&Problem<'_, T>, &Objective<T>),
        (form, before): (Form<T>, Option<&Point<T>>),
        [step, momentum]: [f64; 2],
        target: &mut Target<T>,
    ) -> Result<Point<T>> {
        if let Some(local) = self.local {
            let unfolded = form.unfolded();
            let before = before.map_or(&unfolded, |before| &before.unfolded);
            let aim = Aim { model: &unfolded, before, anchor: &target.anchor, step, momentum };
            let cost = local.dense(problem).pseudo_data(objective, &aim, &mut target.values);
            target.aim = Some([step, momentum]);
            return Ok(Point { form, cost, unfolded, gradients: Vec::new() });
        }
        let model = form.as_parafac();
        let sums = problem.run(&Pass {
            values: Some(Reduction::each_mode(&model)),
            ..objective.pass(problem, &model)
        })?;
        let gather = |(product, small): (&Matrix<T>, Matrix<T>)| {
            product.product(Op::Plain, &small, Op::Adjoint)
        };
        let gradients = sums.values.iter().zip(form.core_factors()).map(gather).collect();
        Ok(Point { form, cost: sums.cost, unfolded: Vec::new(), gradients })
    }

    /// The model of `here`, plus `step` times its influence, plus `momentum` times its move from `before`.
    fn advance(
        &mut self,
        (problem, objective): (&Problem<'_, T>, &Objective<T>),
        [here, before]: [&Point<T>; 2],
        [step, momentum]: [f64; 2],
        target: &mut Target<T>,
    ) -> Result<Form<T>> {
        let ranks = &here.form.core.shape;
        if self.local.is_some() {
            if target.aim != Some([step, momentum]) {
                let from = (here.form.clone(), Some(before));
                self.point((problem, objective), from, [step, momentum], target)?;
            }
            let data = Cube::new(problem.shape(), &target.values).on(problem.threads);
            return Ok(Form::swept(&data, ranks, here.form.bases.clone(), &mut self.rng));
        }
        let widen = |(own, gradient): (&Matrix<T>, _)| sketch::basis(&own.beside(gradient));
        let bases: Vec<_> = here.form.bases.iter().zip(&here.gradients).map(widen).collect();
        let influence = sketch::project(problem, objective, &here.form.as_parafac(), &bases, 1.0)?;
        let mut form = here.form.lowered(&bases);
        let terms =
            form.compose().into_iter().zip(before.form.lowered(&bases).compose()).zip(influence);
        let blend = |((now, then), pull): ((T, T), T)| {
            now + (now - then).scale(momentum) + pull.scale(step)
        };
        let values: Vec<T> = terms.map(blend).collect();
        let core = Cube::new(&bases.iter().map(Matrix::columns).collect::<Vec<_>>(), values);
        for _ in 0..CORE_SWEEPS {
            form = Form::swept(&core, ranks, form.bases, &mut self.rng);
        }
        Ok(form.lifted(&bases))
    }

    /// PARAFAC factors with the same values.
    pub fn as_parafac(&self) -> Vec<Matrix<T>> {
        self.form.as_parafac()
    }

    /// The noise around the model, which is near a minimum of `used`.
    pub fn noise(
        &self,
        problem: &mut Problem<'_, T>,
        used: &Objective<T>,
        last: Option<&NoiseModel<T>>,
    ) -> Result<NoiseModel<T>> {
        let Form { core, bases } = &self.form;
        let parameters = super::free_parameters(problem.shape(), &core.shape) as f64;
        let slabs = Vec::from_fn(bases.len(), |mode| {
            let others = parameters / core.shape[mode] as f64 - bases[mode].rows() as f64;
            Slabs::new(&bases[mode], &core.cross(mode, core), others)
        });
        noise_around(problem, self.controls.loss, (&self.as_parafac(), Some(slabs)), used, last)
    }

    /// Lowers `objective`, whose variance is anchored at the model as it stands.
    /// Steps suit the mean curvature, and gather momentum. One that fails loses that, or else is halved.
    pub fn descend(
        &mut self,
        problem: &Problem<'_, T>,
        objective: &Objective<T>,
        monitor: &mut Monitor<'_>,
    ) -> Result<StopReason> {
        if self.history.len() >= self.controls.iterations() {
            return Ok(StopReason::MaxIter);
        }
        let tolerance =
            self.loosely.unwrap_or(self.controls.tolerance(parameter_share(problem, 0)));
        let longest = 1.0 / (objective.mean_weight(problem) * objective.stiffness);
        let (setting, target) = ((problem, objective), &mut Target::default());
        if self.local.is_some() && objective.variance.is_some() {
            target.anchor = self.form.unfolded();
        }
        let (mut step, mut successes, mut before) = (longest, 0.0, None);
        let mut here = self.point(setting, (self.form.clone(), None), [step, 0.0], target)?;
        loop {
            let [momentum, next_momentum] = [successes, successes + 1.0].map(momentum);
            let points = [&here, before.as_ref().unwrap_or(&here)];
            let form = self.advance(setting, points, [step, momentum], target)?;
            let next = self.point(setting, (form, Some(&here)), [step, next_momentum], target)?;
            let gain = here.cost - next.cost;
            let negligible = tolerance * objective.ordinary(problem, here.cost)
                + ROUNDING * here.form.core.energy();
            if gain > 0.0 {
                before = Some(std::mem::replace(&mut here, next));
                successes += 1.0;
            } else {
                target.aim = None;
                step *= if momentum == 0.0 { 0.5 } else { 1.0 };
            }
            // Momentum can carry a step across the valley, so only a step without it is evidence.
            let has_converged =
                (gain.abs() <= negligible && momentum == 0.0) || step < SHORTEST * longest;
            if gain <= negligible {
                successes = 0.0;
            }
            self.cost = here.cost;
            if let Some(end) = self.record(problem, has_converged, monitor) {
                self.form = here.form;
                return Ok(end);
            }
        }
    }
}
