//! Makes the starts that the table names.

use polyad_kernel::{Field, Matrix, Penalty, c64};

use super::judge::Judged;
use super::table::{Start, Winsorization};
use super::{Candidate, Fitter, components};
use crate::algebra::inner_product;
use crate::cp::solve::Run;
use crate::cp::solve::als::{Sweeper, Target};
use crate::cp::start::compress::Core;
use crate::cp::start::search::{Effort, Minima, search, squared_distance};
use crate::cp::start::{algebraic, random_model};
use crate::noise::{Objective, Sampled};
use crate::tuning::{
    AGREEMENT, BUDGET, DATA_CLIPPING, DOMINANT_ENTRY, GROSS, INNER_ITERATIONS, LOOSE,
    MISFIT_CORRELATION, MOST_STARTS, QUICK, RESIDUAL_CLIPPING,
};
use crate::{Init, Result, Solver};

/// How a start is taken to a minimum.
#[derive(Clone)]
pub(super) enum Refinement<T> {
    /// By its row's approach, and with a noise model of its own.
    OwnNoise,
    /// From this objective on, and with a noise model of its own.
    From(Objective<T>),
    /// Under the best candidate's objective, which spares estimating the noise unless it wins.
    BestObjective { is_rough: bool },
}

type Proposal<T> = (Run<T>, Refinement<T>);

impl<T: Field> Fitter<'_, T> {
    /// The runs that `start` offers: none if it has nothing new.
    pub(super) fn propose(
        &mut self,
        start: Start,
        best: Option<&Judged<T>>,
    ) -> Result<Vec<Proposal<T>>> {
        let run = match start {
            Start::Given => self.given(),
            Start::Thinned => self
                .pilot
                .take()
                .inspect(|_| self.starts += 1)
                .filter(|run| !self.invites_capture(run)),
            Start::Core(Winsorization::Raw) if self.searches() => {
                Some(self.of_core(&self.influence(Winsorization::Raw))?)
                    .filter(|run| !self.invites_capture(run))
            }
            Start::Core(cut) => Some(self.of_core(&self.influence(cut))?),
            Start::Isolating => {
                best.into_iter().for_each(|best| self.isolate(best));
                Some(self.of_core(&self.influence(Winsorization::Raw))?)
            }
            Start::Random(cut) => Some(self.at_random(&self.influence(cut))?),
            Start::Around(reach) => {
                return best.map_or(Ok(Vec::new()), |best| {
                    self.around(best, reach, !best.candidate.used.follows_the_model())
                });
            }
            Start::Beneath => {
                return best
                    .map_or(Ok(Vec::new()), |best| self.around(best, RESIDUAL_CLIPPING[0], false));
            }
        };
        let is_trusted = |best: &Judged<T>| {
            self.searches()
                && best.suspects.is_empty()
                && !best.candidate.noise.is_spiky(&self.problem)
        };
        let refinement = if best.is_some_and(is_trusted)
            && !matches!(start, Start::Core(Winsorization::Faded) | Start::Isolating)
        {
            Refinement::BestObjective { is_rough: matches!(start, Start::Random(_)) }
        } else {
            Refinement::OwnNoise
        };
        Ok(run.into_iter().map(|run| (run, refinement.clone())).collect())
    }

    /// Weighs down each slab that has a component of `best` to itself, until that is as small as the
    /// residuals. The noise model then finds whether the slab is corrupt.
    fn isolate(&mut self, best: &Judged<T>) {
        let (shape, weights) = (self.problem.shape(), &mut self.rough.slab_weights);
        weights.resize(shape.len(), Vec::new());
        for component in best.components.iter().filter(|component| component.is_lone()) {
            let (mode, slab) = component.slab;
            let weight = (best.candidate.noise.variance() / component.top.powi(2)).max(1e-200);
            weights[mode].resize(shape[mode], 1.0);
            weights[mode][slab] = weights[mode][slab].min(weight);
        }
    }

    /// Whether least squares would spend a component of `run` on one entry, or has done so.
    pub(super) fn invites_capture(&self, run: &Run<T>) -> bool {
        let is_spiky = || {
            let squares = Sampled::new(&self.problem, &run.factors, &self.rough)
                .residuals(&self.rough)
                .of_parts;
            squares.largest
                > (self.problem.peak / (GROSS * GROSS)).max(GROSS * GROSS * squares.quantile(0.99))
        };
        let found =
            if self.is_robust() { components::describe(&run.factors, &[]) } else { Vec::new() };
        let is_outweighed = found
            .iter()
            .any(|component| self.problem.peak > DOMINANT_ENTRY * component.contribution);
        found.iter().any(|component| component.is_spike) || (is_outweighed && is_spiky())
    }

    /// The median, the upper quartile and the 99th percentile of the data's sizes.
    pub(super) fn sizes(&self) -> [f64; 3] {
        let sizes = Sampled::new(&self.problem, &[], &self.rough).untied(&self.rough);
        [0.5, 0.75, 0.99].map(|share| sizes.quantile(share))
    }

    /// The objective whose influence is the data with its large entries `cut`.
    fn influence(&self, cut: Winsorization) -> Objective<T> {
        let sizes = (cut != Winsorization::Raw && self.is_robust()).then(|| self.sizes());
        self.rough.with(match sizes.filter(|sizes| sizes[0] > 0.0) {
            Some([median, ..]) if cut == Winsorization::Faded => {
                Penalty::Logarithmic(DATA_CLIPPING * median)
            }
            Some([.., top]) if cut == Winsorization::Trimmed => Penalty::Huber(DATA_CLIPPING * top),
            Some([_, quartile, _]) => Penalty::Huber(DATA_CLIPPING * quartile),
            None => Penalty::Squared,
        })
    }

    pub(super) fn effort(&self, starts: usize, negligible: f64) -> Effort {
        Effort {
            starts,
            iterations: self.goal().iterations.min(4 * INNER_ITERATIONS),
            negligible,
            is_misfit: false,
            threads: self.problem.threads,
        }
    }

    /// The user's start, in the problem's units.
    fn given(&mut self) -> Option<Run<T>> {
        let convert = |factor: &ndarray::Array2<c64>| {
            Matrix::from(factor.view()).map(|value| T::new(value.re, value.im))
        };
        let mut factors: Vec<_> = self.options.start.as_ref()?.iter().map(convert).collect();
        // Dividing by each factor's largest entry first keeps extreme units from overflowing.
        let mut log_size = self.problem.reading.scale.log2();
        for factor in &mut factors {
            let largest = factor
                .values()
                .iter()
                .map(|value| value.abs())
                .fold(1e-300, f64::max)
                .log2()
                .round();
            factor.scale((-largest).exp2());
            log_size += largest;
        }
        factors[0].scale(log_size.clamp(-100.0, 100.0).exp2());
        self.starts += 1;
        Some(Run::new(factors, 1e-3))
    }

    /// The start that `init` names, or else the best of a few on the core.
    fn of_core(&mut self, influence: &Objective<T>) -> Result<Run<T>> {
        let (rank, init) = (self.options.rank, self.options.init);
        let core = match init {
            Some(Init::Random) => None,
            _ => Core::of_data(&self.problem, influence, rank, &mut self.rng, &mut self.monitor)?,
        };
        let Some(core) = core else { return self.at_random(influence) };
        if init.is_none() {
            let may_widen = self.searches()
                && influence.is_plain(&self.problem)
                && Core::can_surround(&self.problem, rank)
                && core.shape != self.problem.shape();
            let mut effort = self.effort(if self.searches() { AGREEMENT } else { 1 }, 0.0);
            if may_widen {
                (effort.starts, effort.iterations) = (1, effort.iterations.min(QUICK + 1));
            }
            let found =
                search(&core, rank, &self.rules, None, effort, &mut self.rng, &mut self.monitor)?;
            self.starts += found.starts;
            let run = found.runs[0].continued(found.runs[0].factors.clone());
            let widens = may_widen && !found.is_clear && self.monitor.stop.is_none();
            return if widens && !self.invites_capture(&run) {
                self.widened(influence, run)
            } else {
                Ok(run)
            };
        }
        self.starts += 1;
        let solution = (init == Some(Init::Algebraic))
            .then(|| algebraic::solution(&core, rank, &mut self.rng))
            .flatten();
        let sweeps = usize::from(solution.is_none());
        let factors =
            solution.unwrap_or_else(|| algebraic::singular_vectors(&core, rank, &mut self.rng));
        self.swept(core.lift(&factors), influence, sweeps)
    }

    /// The best minimum of a core around `run`. A sketch misses much of data that has more components
    /// than the model, and its own minima are poor guides.
    fn widened(&mut self, influence: &Objective<T>, run: Run<T>) -> Result<Run<T>> {
        let (rank, mut model) = (self.options.rank, run.factors.clone());
        let sweeper = Sweeper::new(&self.problem, Target::Data(influence, &self.rules), rank);
        let explained = sweeper.sweep(&mut model, None)?.unwrap_or(self.problem.energy);
        let Some(core) =
            Core::around(&self.problem, influence, &model, &mut self.rng, &mut self.monitor)?
        else {
            return Ok(run);
        };
        let negligible =
            0.5 * LOOSE * LOOSE * MISFIT_CORRELATION * (self.problem.energy - explained).max(0.0);
        let effort = Effort { is_misfit: true, ..self.effort(MOST_STARTS / 2, negligible) };
        let Self { rules, rng, monitor, .. } = self;
        let found = search(&core, rank, rules, Some(&model), effort, rng, monitor)?;
        self.starts += found.starts - 1;
        let best = &found.runs[0];
        Ok(Run { is_agreed: found.is_clear, ..best.continued(best.factors.clone()) })
    }

    fn at_random(&mut self, influence: &Objective<T>) -> Result<Run<T>> {
        self.starts += 1;
        let typical = influence
            .penalty
            .width()
            .map(|width| (width / DATA_CLIPPING).powi(2) * self.problem.entries() as f64);
        let factors = random_model(
            &mut self.rng,
            self.problem.shape(),
            self.options.rank,
            typical.unwrap_or(self.problem.energy),
            &self.rules,
        );
        // Sweeps are cheaper than a first Gauss-Newton step, but they take gaps for zeros.
        let sweeps = if self.problem.is_plain() { 4 } else { 1 };
        self.swept(
            factors,
            influence,
            if self.solver(influence) == Solver::GaussNewton { sweeps } else { 0 },
        )
    }

    /// A run from `factors`, after some least-squares sweeps over the data as `influence` sees it.
    fn swept(
        &mut self,
        mut factors: Vec<Matrix<T>>,
        influence: &Objective<T>,
        sweeps: usize,
    ) -> Result<Run<T>> {
        let sweeper =
            Sweeper::new(&self.problem, Target::Influence(influence, &[]), self.options.rank);
        for _ in 0..sweeps {
            if self.monitor.step(None) {
                sweeper.sweep(&mut factors, None)?;
                factors[0].scale(1.0 / influence.mean_weight(&self.problem));
            }
        }
        Ok(Run::new(factors, Run::<T>::FAR))
    }

    /// The best minima of a core around `best`, as far as they differ from it. The objective must show what
    /// the model has missed, so it clips residuals and ignores none.
    fn around(&mut self, best: &Judged<T>, reach: f64, is_even: bool) -> Result<Vec<Proposal<T>>> {
        let (rank, factors) = (self.options.rank, &best.candidate.run.factors);
        let noise = &best.candidate.noise;
        let influence =
            Objective { heaviest: self.rough.heaviest, ..noise.clipping(reach, is_even) };
        // Under even weights, the noise on a peak can outweigh a true component beside it.
        let weakest = (0..rank).min_by(|&f, &g| {
            best.components[f].contribution.total_cmp(&best.components[g].contribution)
        });
        let is_kept = |f: usize| {
            !best.suspects.contains(&f)
                && (is_even
                    || !(best.idle.contains(&f) || (noise.is_misfit() && Some(f) == weakest)))
        };
        // A component that is dropped may be half of a true one, so the others absorb it.
        let drop = |model: Vec<Matrix<T>>, f: usize| {
            components::without(&model, f, !best.components[f].is_sparse && model[0].columns() > 1)
        };
        let dropped = (0..rank).rev().filter(|&f| !is_kept(f) && self.rules.suit_any_rank());
        let model = self.padded(&dropped.fold(factors.clone(), drop));
        let Some(core) =
            Core::around(&self.problem, &influence, &model, &mut self.rng, &mut self.monitor)?
        else {
            return Ok(Vec::new());
        };

        let error = self.uncertainty(noise)
            * self.problem.entries() as f64
            * best.candidate.noise.effective_variance();
        // Among minima that fit noise or misfit, the lowest is hardly better than the next.
        let are_alike =
            noise.is_misfit() || (noise.is_inexact(&self.problem) && best.has_converged);
        let most = if best.has_spare || (are_alike && !noise.may_lack_a_component()) {
            AGREEMENT + 2
        } else {
            MOST_STARTS * if noise.is_inexact(&self.problem) && !best.has_converged { 2 } else { 1 }
        };
        let starts =
            ((BUDGET[0] / (core.values.len() * rank) as f64) as usize).clamp(AGREEMENT + 1, most);
        let effort = Effort {
            is_misfit: noise.is_inexact(&self.problem),
            ..self.effort(starts, LOOSE * LOOSE * error)
        };
        let found = search(
            &core,
            rank,
            &self.rules,
            Some(&model),
            effort,
            &mut self.rng,
            &mut self.monitor,
        )?;
        self.starts += found.starts - 1;
        let finalists =
            self.finalists(best, found, influence.is_plain(&self.problem), is_even, error);
        let used = &best.candidate.used;
        let refinement = match () {
            _ if reach > GROSS => {
                Refinement::From(Objective { shrinkage: used.shrinkage, ..influence })
            }
            _ if noise.is_misfit() && !is_even => Refinement::From(Objective {
                variance: influence.variance,
                anchor: influence.anchor,
                ..used.clone()
            }),
            _ => Refinement::BestObjective { is_rough: false },
        };
        // Minima that compete on a core are a sign of more nearby.
        let proposal = |run: Run<T>| {
            (
                Run {
                    earlier_steps: 4 * INNER_ITERATIONS,
                    ..Run::new(run.factors, Run::<T>::NEAR)
                },
                refinement.clone(),
            )
        };
        Ok(finalists.into_iter().map(proposal).collect())
    }

    /// The minima of a core around `best` that are worth a look at the data. `error` is the squared
    /// distance within which the data cannot tell models apart.
    fn finalists(
        &self,
        best: &Judged<T>,
        Minima { mut runs, first_cost, .. }: Minima<T>,
        is_plain: bool,
        is_even: bool,
        error: f64,
    ) -> Vec<Run<T>> {
        let Candidate { run: Run { factors, .. }, noise, .. } = &best.candidate;
        let is_inexact = noise.is_inexact(&self.problem) && (is_plain || is_even);
        if is_inexact && noise.is_misfit() && self.problem.is_plain() {
            // The core shows the gain itself, and one that would only tie is not worth the passes.
            runs.retain(|run| first_cost - run.cost > LOOSE * LOOSE * error);
        }
        // The core leans towards the model that it was made from: a little even if it is the data's
        // own, which counts among the close minima of a swamp.
        let lean = match (is_plain || is_inexact, best.has_converged) {
            (false, _) => f64::INFINITY,
            (true, false) => 0.5 * LOOSE * error,
            (true, true) => 0.0,
        };
        let has_second = runs.len() > 1 && runs[1].cost < runs[0].cost + lean;
        runs.truncate(1 + usize::from(has_second));
        runs.retain(|run| {
            let least = LOOSE * error + 1e-12 * inner_product(factors, factors);
            squared_distance(&run.factors, factors) > least
                || (is_inexact && first_cost - run.cost > 0.2 * LOOSE * LOOSE * error)
        });
        runs
    }
}
