//! Grows a model one component at a time on nine tenths of the entries, and measures at each rank
//! what choosing the rank needs to know.

use polyad_kernel::{Field, Matrix};

use super::judge::Judged;
use super::{Candidate, Fitter, components};
use crate::algebra::{balance, contributions, dual};
use crate::constraint::Rules;
use crate::cp::solve::als::{self, Sweeper, Target};
use crate::cp::solve::{Goal, Run};
use crate::cp::start::compress::Core;
use crate::cp::start::search::{Effort, search};
use crate::noise::{Approach, Objective, Structure};
use crate::source::{HoldOut, Pass, Reading, Reduction, Source};
use crate::tuning::{AGREEMENT, GRID_CELLS, INNER_ITERATIONS, LOOSE, QUICK, RESIDUAL_CLIPPING};
use crate::{Fit, Loss, Model, Observer, Options, Result, StopReason, Trace, random, require};

/// The share of the entries that is held out.
const HELD_OUT: f64 = 0.1;
/// A component is real if it lowers the held-out cost by this many noise variances. One that fits
/// noise raises it.
const PREDICTIVE: f64 = 4.0;
/// The most entries of a core whose consistency is measured.
const MOST_CORE: f64 = 1e6;
/// Below this core consistency, a model is more a Tucker model than a PARAFAC model.
const INTERACTING: f64 = 50.0;
/// The weight of the slabs outside a half. They keep their scores, and pull at nothing else.
const OUTSIDE: f64 = 1e-8;
/// Sweeps that find the strongest component of the residuals, and iterations of a rough model.
const ROUGH_STEPS: usize = 3;

/// The model of one rank.
pub(crate) struct RankFit<T: Field> {
    candidate: Candidate<T>,
    /// Whether the residuals have structure.
    pub is_misfit: bool,
    /// Whether a component fits nothing but noise.
    pub has_spare: bool,
}

impl<T: Field> RankFit<T> {
    pub fn model(&self) -> Model<T> {
        Model::canonical(self.candidate.run.factors.clone(), 1.0)
    }

    /// Whether no further component could find anything but rounding error.
    pub fn is_exact(&self) -> bool {
        self.candidate.noise.is_exact() && !self.candidate.noise.has_outliers()
    }
}

/// One half of the data.
pub(crate) enum Half {
    /// For each slab of a mode, whether it is inside.
    Slabs(usize, Vec<bool>),
    Entries(HoldOut),
}

/// How well a model predicts the entries that it has not seen.
#[derive(Clone, Copy)]
pub(crate) struct HeldOut {
    /// The root mean penalty, in the data's units.
    pub error: f64,
    entries: f64,
}

/// The data, made ready once for all ranks.
pub(crate) struct RankPath<'a, T: Field>(Fitter<'a, T>);

impl<'a, T: Field> RankPath<'a, T> {
    pub fn new(
        source: &'a dyn Source<T>,
        options: &Options,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        let hold_out = Some(HoldOut { seed: options.seed, share: HELD_OUT, inverted: false });
        let reading = Reading { hold_out, ..Reading::default() };
        let mut fitter = Fitter::new(source, reading, options, true, observer)?;
        fitter.pilot = None;
        Ok(Self(fitter))
    }

    /// Why the work must end, if it must.
    pub fn stop(&mut self) -> Option<StopReason> {
        self.0.monitor.step(None);
        self.0.monitor.stop
    }

    fn set_rank(&mut self, rank: usize) -> Result<()> {
        let (shape, fitter) = (self.0.problem.shape().to_vec(), &mut self.0);
        fitter.options.rank = rank;
        fitter.rules = Rules::new(fitter.options.listed_constraints(shape.len()), &shape, rank)?;
        Ok(())
    }

    fn rank_fit(&self, judged: Judged<T>) -> Result<RankFit<T>> {
        let (fitter, Judged { mut candidate, has_spare, components, .. }) = (&self.0, judged);
        let Candidate { run, used, noise } = &mut candidate;
        // A named loss does not look for structure itself.
        let is_misfit = noise.is_misfit()
            || (fitter.loss != Loss::Auto
                && !noise.is_exact()
                && Structure::measure(&fitter.problem, used, &run.factors, GRID_CELLS[1])?
                    .is_significant(false));
        run.factors = fitter.padded(&run.factors);
        let has_spare = (has_spare && !is_misfit) || components.len() < fitter.options.rank;
        Ok(RankFit { candidate, is_misfit, has_spare })
    }

    /// The model that a whole search finds.
    pub fn searched(&mut self, rank: usize) -> Result<RankFit<T>> {
        self.set_rank(rank)?;
        let (best, _) = self.0.best_model()?;
        self.rank_fit(self.0.judge(best)?)
    }

    /// `factors` and the strongest component of their residuals, as `influence` sees them.
    fn extended(
        &mut self,
        factors: &[Matrix<T>],
        influence: &Objective<T>,
    ) -> Result<Vec<Matrix<T>>> {
        let fitter = &mut self.0;
        let mut further = random::factors(&mut fitter.rng, fitter.problem.shape(), 1);
        let sweeper = Sweeper::new(&fitter.problem, Target::Influence(influence, factors), 1);
        for _ in 0..ROUGH_STEPS {
            sweeper.sweep(&mut further, None)?;
        }
        further[0].scale(1.0 / influence.mean_weight(&fitter.problem));
        Ok(factors.iter().zip(&further).map(|(known, new)| known.beside(new)).collect())
    }

    /// The objective whose influence shows what `rank_fit` has missed.
    fn influence(&self, rank_fit: &RankFit<T>) -> Objective<T> {
        let Candidate { used, noise, .. } = &rank_fit.candidate;
        let is_spiky = self.0.is_robust() && noise.is_spiky(&self.0.problem);
        let reach = RESIDUAL_CLIPPING[usize::from(!is_spiky)];
        let clipping = noise.clipping(reach, !used.follows_the_model());
        Objective { heaviest: self.0.rough.heaviest, ..clipping }
    }

    /// A start with one component more than `factors`: the best minimum on a core around them.
    fn start_above(&mut self, factors: &[Matrix<T>], influence: &Objective<T>) -> Result<Run<T>> {
        let (padded, effort) = (self.0.padded(factors), self.0.effort(AGREEMENT, 0.0));
        let (rank, effort) =
            (padded[0].columns(), Effort { iterations: INNER_ITERATIONS, ..effort });
        let Fitter { problem, rules, rng, monitor, .. } = &mut self.0;
        let mut run = match Core::around(problem, influence, &padded, rng, monitor)? {
            Some(core) => {
                let found = search(&core, rank, rules, Some(&padded), effort, rng, monitor)?;
                Run::new(found.runs[0].factors.clone(), Run::<T>::NEAR)
            }
            None => Run::new(self.extended(factors, influence)?, Run::<T>::FAR),
        };
        self.0.admit(&mut run)?;
        Ok(run)
    }

    /// The model of one component more than `last`.
    pub fn grown(&mut self, last: &RankFit<T>) -> Result<RankFit<T>> {
        let Candidate { run: Run { factors, .. }, used, noise } = &last.candidate;
        let rank = factors[0].columns() + 1;
        if !self.0.searches() {
            return self.searched(rank);
        }
        self.set_rank(rank)?;
        let run = self.start_above(factors, &self.influence(last))?;
        let approach =
            if used.penalty.width().is_some() { Approach::Clipping } else { Approach::Trusting };
        let goal = self.goal(2 * INNER_ITERATIONS);
        let candidate = self.0.refine(run, approach, goal)?;
        let mut judged = self.0.judge(candidate)?;
        // What the new component has missed may still lie among the outliers, or in the misfit.
        let is_wasted = judged.has_spare || !judged.suspects.is_empty();
        if is_wasted && (last.is_misfit || noise.has_outliers()) {
            judged = self.0.improve(judged)?;
        }
        self.rank_fit(judged)
    }

    /// Comparing ranks needs less precision than a finished fit.
    fn goal(&self, iterations: usize) -> Goal {
        let goal = self.0.goal();
        let loose = (LOOSE * LOOSE * self.0.noise_share()).max(goal.tolerance);
        Goal {
            tolerance: self.0.options.tol.unwrap_or(loose),
            iterations: self.0.options.max_iter.unwrap_or(iterations),
            ..goal
        }
    }

    /// A few steps with one component more than `last`, whose rank is too high already.
    pub fn rough(&mut self, last: &RankFit<T>) -> Result<RankFit<T>> {
        let Candidate { run, used, noise } = &last.candidate;
        self.set_rank(run.rank() + 1)?;
        let influence = noise.clipping(RESIDUAL_CLIPPING[0], true);
        let mut run = Run::new(self.extended(&run.factors, &influence)?, Run::<T>::FAR);
        self.0.admit(&mut run)?;
        self.0.descend(used, &mut run, Goal { iterations: 1, ..self.goal(1) })?;
        let candidate = Candidate { run, used: used.clone(), noise: noise.clone() };
        Ok(RankFit { candidate, is_misfit: false, has_spare: true })
    }

    /// The error of `rank_fit` under the loss that suits the residuals of `judge`.
    pub fn held_out(&self, rank_fit: &RankFit<T>, judge: &RankFit<T>) -> Result<HeldOut> {
        let (problem, noise) = (&self.0.problem, &judge.candidate.noise);
        let mut pass = noise.objective.pass(problem, &rank_fit.candidate.run.factors);
        let reading = pass.reading.to_mut();
        reading.complete = false;
        reading.hold_out.iter_mut().for_each(|hold_out| hold_out.inverted = true);
        let sums = problem.run(&pass)?;
        require!(sums.count > 0, "the data has too few entries to hold any out");
        let error = (2.0 * sums.cost / sums.count as f64).sqrt().max(30.0 * noise.choice.floor);
        Ok(HeldOut {
            error: (error * problem.residual_unit()).min(f64::MAX),
            entries: (sums.count * T::PARTS as u64) as f64,
        })
    }

    /// Core consistency (Bro and Kiers 2003): how far one reweighted step moves the Tucker core of
    /// these factors from the identity. First with the weights in the first mode and the rank as
    /// divisor; then with even weights and the core's sum of squares as divisor.
    pub fn core_consistency(&self, rank_fit: &RankFit<T>) -> Result<Option<[f64; 2]>> {
        let (problem, Candidate { run, noise, .. }) = (&self.0.problem, &rank_fit.candidate);
        let (rank, modes, mut factors) = (run.rank(), run.factors.len(), run.factors.clone());
        if problem.shape().iter().any(|&size| size < rank)
            || (rank as f64).powi(modes as i32) > MOST_CORE
        {
            return Ok(None);
        }
        balance(&mut factors);
        let (objective, norms) = (noise.even_objective(), factors[0].column_norms());
        let bases = factors.iter().map(dual).collect::<Vec<_>>().into();
        let values = Some(Reduction::Project { bases });
        let step = problem.run(&Pass { values, ..objective.pass(problem, &factors) })?;
        let curvature = objective.mean_weight(problem) * noise.choice.weight * objective.stiffness;
        let (mut first, mut even, mut core, mut index) = (0.0, 0.0, 0.0, vec![0; modes]);
        for (at, value) in step.values[0].values().iter().enumerate() {
            polyad_kernel::unravel(at as u64, &vec![rank; modes], &mut index);
            let change = value.scale(1.0 / curvature);
            let moved: f64 = index.iter().map(|&f| norms[f] / norms[index[0]]).product();
            first += change.abs2() * moved * moved;
            even += change.abs2();
            core += (change + T::real(f64::from(index.iter().all(|&f| f == index[0])))).abs2();
        }
        let both = [first / rank as f64, even / core].map(|loss| 100.0 * (1.0 - loss));
        Ok(Some(both).filter(|both| both.iter().all(|value| value.is_finite())))
    }

    /// The model of the rank of `rank_fit` when only a `half` of the data counts. Given the rank_fit `below`,
    /// the half also looks for a further component of its own.
    pub fn half(
        &mut self,
        fits: (&RankFit<T>, Option<&RankFit<T>>),
        half: Half,
    ) -> Result<Model<T>> {
        match half {
            Half::Slabs(mode, inside) => self.weighed(fits, mode, &inside),
            Half::Entries(hold_out) => {
                let usual = self.0.problem.reading.hold_out.replace(hold_out);
                let model = self.weighed(fits, 0, &vec![true; self.0.problem.shape()[0]]);
                self.0.problem.reading.hold_out = usual;
                model
            }
        }
    }

    /// The same when only the slabs of `mode` that are `inside` count.
    fn weighed(
        &mut self,
        (rank_fit, below): (&RankFit<T>, Option<&RankFit<T>>),
        mode: usize,
        inside: &[bool],
    ) -> Result<Model<T>> {
        let Candidate { run, used, .. } = &rank_fit.candidate;
        self.set_rank(run.rank())?;
        let weights = Vec::from_fn(inside.len(), |slab| if inside[slab] { 1.0 } else { OUTSIDE });
        let halved = |mut objective: Objective<T>| {
            objective.slab_weights.resize(run.factors.len(), Vec::new());
            let own = &mut objective.slab_weights[mode];
            own.resize(inside.len(), 1.0);
            own.iter_mut().zip(&weights).for_each(|(own, weight)| *own *= weight);
            objective
        };
        let mut runs = vec![Run::new(run.factors.clone(), Run::<T>::NEAR)];
        if let Some(below) = below {
            let mut factors = below.candidate.run.factors.clone();
            factors[mode].scale_rows(&weights);
            runs.push(self.start_above(&factors, &halved(self.influence(rank_fit)))?);
        }
        let goal = self.goal(if rank_fit.is_misfit { 4 * INNER_ITERATIONS } else { QUICK });
        let objective = halved(used.clone());
        // Gauss-Newton's curvature cannot follow weights as uneven as these.
        let Fitter { problem, rules, monitor, .. } = &mut self.0;
        for run in &mut runs {
            als::descend(problem, (&objective, rules), true, run, goal, monitor)?;
        }
        let best = runs.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost));
        Ok(Model::canonical(best.expect("there is a run").factors, 1.0))
    }

    /// `rank_fit` without its weakest component, unless the others then predict clearly worse. A lower
    /// rank that was grown may have missed this minimum.
    pub fn pruned(&mut self, rank_fit: &RankFit<T>) -> Result<Option<RankFit<T>>> {
        let Candidate { run, used, noise } = &rank_fit.candidate;
        let sizes = contributions(&run.factors);
        let weakest = (0..sizes.len()).min_by(|&f, &g| sizes[f].total_cmp(&sizes[g])).unwrap_or(0);
        self.set_rank(run.rank() - 1)?;
        let mut run = Run::new(components::without(&run.factors, weakest, true), Run::<T>::NEAR);
        self.0.admit(&mut run)?;
        self.0.descend(
            used,
            &mut run,
            self.goal(if rank_fit.has_spare { INNER_ITERATIONS } else { QUICK / 2 }),
        )?;
        let fewer = RankFit {
            candidate: Candidate { run, used: used.clone(), noise: noise.clone() },
            ..*rank_fit
        };
        if self.predicts_better(rank_fit, &fewer)? {
            // Components that interact may stand for fewer in a way that no pruning reveals.
            if self.core_consistency(rank_fit)?.is_none_or(|both| both[1] > INTERACTING) {
                return Ok(None);
            }
            let fewer = self.searched(sizes.len() - 1)?;
            return Ok((!self.predicts_better(rank_fit, &fewer)?).then_some(fewer));
        }
        let Candidate { run, used, .. } = fewer.candidate;
        let refined = self.0.alternate(run, used, None, None, self.goal(3 * INNER_ITERATIONS))?;
        Ok(Some(self.rank_fit(self.0.judge(refined)?)?))
    }

    /// Whether `rank_fit` predicts the held-out entries clearly better than `other`.
    pub fn predicts_better(&self, rank_fit: &RankFit<T>, other: &RankFit<T>) -> Result<bool> {
        let (own, theirs) = (self.held_out(rank_fit, rank_fit)?, self.held_out(other, rank_fit)?);
        Ok(own.entries * ((theirs.error / own.error).powi(2) - 1.0) > PREDICTIVE)
    }

    /// `rank_fit` as a fit, for its outliers.
    pub fn fit(&mut self, rank_fit: &RankFit<T>) -> Result<Fit<T>> {
        self.set_rank(rank_fit.candidate.run.rank())?;
        self.0.conclude(rank_fit.candidate.clone(), Trace::default())
    }
}
