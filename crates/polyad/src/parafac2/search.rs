//! The steps of a PARAFAC2 fit. A PARAFAC fit of the stacked slices fills their gaps and cuts their
//! outliers. Starts are compared on the compressed result, and the best is finished on the data.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::ArrayView2;
use polyad_kernel::{Linalg, Matrix, Op, Threads};
use rand::RngExt;

use super::signs::{self, Whitened};
use super::solve::{Compressed, Factors, Rules, UNRESOLVED, projection, rows_of, scaled_shapes};
use super::stack::Stack;
use super::{Parafac2, Parafac2Fit, relax};
use crate::constraint::Rule;
use crate::multilinear::modal::Cube;
use crate::noise::{Objective, parameter_share};
use crate::optim::observer::Monitor;
use crate::optim::search::{Evidence, compare, stop};
use crate::random::{Generator, generator};
use crate::source::Pass;
use crate::source::problem::Problem;
use crate::surrogate::{Aim, Controls, Dense, HARMLESS_DECADES, levelled, summarise};
use crate::tuning::MOST_STARTS;
use crate::{
    Attempt, Constraint, Fate, Loss, Options, Result, StopReason, Tensor, Trace, Warning,
    WarningKind,
};

/// The shared mode is compressed to this many columns a component, and this many more.
const WIDTH: [usize; 2] = [2, 4];
/// Rounds of subspace iteration for that basis. The winner is finished on a better one.
const ROUNDS: usize = 1;
/// The tolerance and the most steps: of a start's first stage, with nonnegative amounts, of its trial,
/// and the most steps on each compression of the winner's data.
const FIRST_LEG: (f64, usize) = (1e-4, 60);
const TRIAL: (f64, usize) = (2e-6, 400);
const FINISH: usize = 500;
/// Minima whose costs are within this share are the same.
const SAME: f64 = 5e-4;
/// A cost below this share of the data's energy is rounding error.
const EXACT: f64 = 100.0 * UNRESOLVED;
const TOLD_TO_END: &str = "it was told to end";
const NO_STARTS_LEFT: &str = "it has used all its starts";
const NO_SIGNS_FOUND: &str = "no signs of the amounts that it tried fit as well as free profiles";
/// Rounds of sign changes in one start.
const MOST_MENDINGS: usize = 4;
/// The most annealed starts. At rank 5, as few as one in twenty finds the signs.
const MOST_ANNEALED: usize = 64;
/// Beside what a further component would explain, a smaller share is misfit and no wrong minimum.
const MISFIT: f64 = 0.15;

/// A model on its way.
struct Run<'a> {
    runs: &'a [Range<usize>],
    controls: &'a Controls,
    threads: Threads,
    rules: Rules<'a>,
    /// The data as the loss sees it, if it has gaps or corrupt rows.
    dense: Option<Dense<f64>>,
    /// That with the model in its gaps, its sum of squares, and its product with the spectra.
    target: Cow<'a, Matrix<f64>>,
    energy: f64,
    scores: Matrix<f64>,
    factors: Factors,
    projections: Vec<Matrix<f64>>,
    history: Vec<f64>,
    cost: f64,
}

impl Run<'_> {
    fn cube(&self) -> Cube<'_, f64> {
        Cube::new(&[self.target.rows(), self.target.columns()], self.target.values())
            .on(self.threads)
    }

    /// The target times `columns`.
    fn times(&self, columns: &Matrix<f64>) -> Matrix<f64> {
        let values = self.cube().times(1, columns, Op::Adjoint).values.into_owned();
        Matrix::from_vec(self.target.rows(), columns.columns(), values)
    }

    fn compress(&self, basis: Matrix<f64>) -> Compressed {
        Compressed::new(self.times(&basis), self.runs, basis, self.energy)
    }

    /// Finds the projections, after a descent on `compressed`. Constrained spectra can leave its basis.
    fn align(&mut self, compressed: &Compressed) {
        let spectra = &self.factors[2];
        self.scores = if self.rules[2].is_none_or(Rule::is_free) {
            compressed.scores(spectra)
        } else {
            self.times(spectra)
        };
        let align =
            |(k, run)| projection(&rows_of(&self.scores, run), &scaled_shapes(&self.factors, k));
        self.projections = self.runs.iter().enumerate().map(align).collect();
    }

    /// Renews the target around the model, and returns the model's cost.
    fn retarget(&mut self, objective: &Objective<f64>) -> f64 {
        let model = self.as_parafac();
        match &self.dense {
            Some(dense) => {
                let old = std::mem::take(&mut self.target).into_owned().into_vec();
                let (target, cost) = pseudo_data(dense, objective, &model, old);
                (self.energy, self.target) = (target.dot(&target), Cow::Owned(target));
                cost
            }
            None => {
                let squares = crate::algebra::inner_product(&model, &model) + self.energy;
                (0.5 * squares - self.scores.dot(&model[0])).max(0.0)
            }
        }
    }

    /// One start on the `compressed` target: its factors, its cost and its steps.
    fn attempt(
        &self,
        compressed: &Compressed,
        mut factors: Factors,
        monitor: &mut Monitor<'_>,
    ) -> (Factors, f64, usize) {
        let (mut rules, nonneg) = (self.rules, Rule::nonnegative());
        let is_signed = rules[0].is_some_and(Rule::is_free);
        let mut steps = 0;
        let mut descend = |factors: &mut Factors, rules: Rules<'_>, goal: (f64, usize)| {
            let (cost, taken) = compressed.descend(factors, rules, goal, monitor);
            steps += taken.unwrap_or(goal.1);
            cost
        };
        // Amounts that start positive mostly are, and stay clear of wrong signs if they are held so at first.
        if is_signed && factors[0].values().iter().all(|&amount| amount >= 0.0) {
            rules[0] = Some(&nonneg);
            descend(&mut factors, rules, FIRST_LEG);
        }
        let mut cost = descend(&mut factors, self.rules, TRIAL);
        for _ in 0..MOST_MENDINGS {
            if !is_signed || !signs::mend(compressed, &mut factors) {
                break;
            }
            cost = descend(&mut factors, self.rules, TRIAL);
        }
        (factors, cost, steps)
    }

    /// Tries one more start, keeps it if it is the best, and notes it in the `trace`.
    fn compete(
        &mut self,
        (problem, compressed): (&Problem<'_, f64>, &Compressed),
        (name, start): (&str, Factors),
        trace: &mut Trace,
        monitor: &mut Monitor<'_>,
    ) -> Fate {
        let (is_first, began) = (trace.attempts.is_empty(), monitor.seconds());
        let (factors, cost, iterations) = self.attempt(compressed, start, monitor);
        let margin = SAME * cost + EXACT * compressed.energy;
        let fate = if is_first { Fate::Won } else { compare(self.cost, cost, margin) };
        trace.attempts.push(Attempt {
            start: name.into(),
            iterations,
            passes: 0,
            seconds: monitor.seconds() - began,
            law: None,
            cost: Some(problem.root_mean(cost)),
            to_beat: (!is_first).then(|| problem.root_mean(self.cost)),
            fate,
        });
        if is_first || cost < self.cost {
            (self.factors, self.cost) = (factors, cost);
        }
        fate
    }

    /// The most that the best model of this `rank` is likely to cost, from the stack's leading
    /// squared singular `values`.
    fn expected_cost(&self, problem: &Problem<'_, f64>, rank: usize, values: &[f64]) -> f64 {
        let floor = 0.5 * (self.energy - values[..rank].iter().sum::<f64>()).max(0.0);
        let free = problem.observed as f64 * (1.0 - parameter_share(problem, 0)).max(0.1);
        // Each slice gives up the angles between its profiles.
        let tied = (self.runs.len() * rank * (rank - 1) / 2) as f64;
        let noise = floor * (tied + 3.0 * (2.0 * tied).sqrt()) / free;
        let misfit = 0.5 * MISFIT * values.get(rank).unwrap_or(&0.0);
        floor * (1.0 + SAME) + noise.max(misfit) + EXACT * self.energy
    }

    /// Tries starts with positive amounts until several agree, and then annealed ones while the
    /// model fits worse than free profiles would.
    fn search(
        &mut self,
        problem: &Problem<'_, f64>,
        rank: usize,
        monitor: &mut Monitor<'_>,
    ) -> Trace {
        let rng = &mut generator(self.controls.seed, 0);
        let width = self.target.columns().min(WIDTH[0] * rank + WIDTH[1]);
        let compressed = self.compress(self.cube().leading(1, width, ROUNDS, rng));
        let (setting, leading) = ((problem, &compressed), compressed.basis.first_columns(rank));
        let (mut trace, mut evidence) = (Trace::default(), Evidence::default());
        let is_signed = self.rules[0].is_some_and(Rule::is_free);
        let mut ending = loop {
            let is_first = trace.attempts.is_empty();
            let name = if is_first { "singular vectors" } else { "random" };
            let start = self.propose(&leading, is_first, rng);
            evidence.arrivals = match self.compete(setting, (name, start), &mut trace, monitor) {
                Fate::Won => 1,
                other => evidence.arrivals + usize::from(other == Fate::Tied),
            };
            (evidence.is_exact, evidence.weakest) = (self.cost <= EXACT * self.energy, self.energy);
            match stop(&evidence, &[]) {
                Some(reason) => break reason,
                None if monitor.stop.is_some() => break TOLD_TO_END,
                None if trace.attempts.len() >= MOST_STARTS => break NO_STARTS_LEFT,
                None => {}
            }
        };
        if is_signed
            && let Some((values, vectors)) = f64::hermitian_eigen(&compressed.scores.gram())
            && let expected = self.expected_cost(problem, rank, &values)
            && self.cost > expected
            && signs::may_be_mixed(self.target.values(), self.energy)
        {
            let whitened = Whitened::new(
                &compressed,
                self.runs,
                &values[..rank],
                &vectors.first_columns(rank),
            );
            let most = trace.attempts.len() + MOST_ANNEALED;
            ending = loop {
                match () {
                    _ if self.cost <= expected => break "free profiles would fit no better",
                    _ if monitor.stop.is_some() => break TOLD_TO_END,
                    _ if trace.attempts.len() >= most => break NO_SIGNS_FOUND,
                    _ => {}
                }
                let start = ("annealed signs", whitened.anneal(self.runs.len(), rng, monitor));
                self.compete(setting, start, &mut trace, monitor);
            };
        }
        self.align(&compressed);
        Trace { ending: ending.into(), ..trace }
    }

    /// At first equal amounts and the `leading` spectra; then random amounts and mixtures of those.
    fn propose(&self, leading: &Matrix<f64>, is_first: bool, rng: &mut Generator) -> Factors {
        let rank = leading.columns();
        let (mut amounts, mut spectra) =
            (Matrix::filled(self.runs.len(), rank, 1.0), leading.clone());
        if !is_first {
            amounts.values_mut().iter_mut().for_each(|amount| *amount = rng.random_range(0.1..1.0));
            spectra = leading.times(&crate::random::factors(rng, &[rank], rank)[0]);
        }
        if !self.rules[2].is_some_and(Rule::is_free) {
            spectra = spectra.map(f64::abs);
        }
        vec![amounts, Matrix::identity(rank), spectra]
    }

    /// The amounts that go with `known` shapes and spectra, from each profile's norm.
    fn adopt(&mut self, known: &Parafac2Fit, monitor: &mut Monitor<'_>) {
        let [shapes, spectra] = [1, 2].map(|mode| Matrix::from(known.factors[mode].view()));
        let profiles = self.times(&crate::algebra::dual(&spectra));
        let norms = self.runs.iter().flat_map(|run| rows_of(&profiles, run).column_norms());
        let amounts = Matrix::from_vec(self.runs.len(), shapes.rows(), norms.collect());
        let compressed = self.compress(f64::orthonormal(&spectra));
        self.factors = self.attempt(&compressed, vec![amounts, shapes, spectra], monitor).0;
        self.align(&compressed);
    }

    /// The stacked profiles, and the spectra.
    fn as_parafac(&self) -> Vec<Matrix<f64>> {
        let profiles = self.projections.iter().enumerate();
        let values: Vec<f64> = profiles
            .flat_map(|(k, own)| own.times(&scaled_shapes(&self.factors, k)).into_vec())
            .collect();
        vec![
            Matrix::from_vec(self.target.rows(), self.factors[2].columns(), values),
            self.factors[2].clone(),
        ]
    }

    /// Each iteration compresses the target on the spectra, their gradient and their last move.
    fn descend(
        &mut self,
        problem: &Problem<'_, f64>,
        objective: &Objective<f64>,
        monitor: &mut Monitor<'_>,
    ) -> StopReason {
        let tolerance = self.controls.tolerance(parameter_share(problem, 0));
        let mut before = Matrix::zeros(self.target.columns(), 0);
        self.cost = self.retarget(objective);
        let mut last_gain = 0.0;
        while monitor.stop.is_none() && self.history.len() < self.controls.iterations() {
            let [profiles, spectra] =
                <[_; 2]>::try_from(self.as_parafac()).expect("a stack has two modes");
            let profiles = Cube::new(&[profiles.rows(), profiles.columns()], profiles.values());
            let spanned = spectra.beside(&self.cube().cross(1, &profiles)).beside(&before);
            let compressed = self.compress(f64::orthonormal(&spanned));
            compressed.descend(&mut self.factors, self.rules, (0.01 * tolerance, FINISH), monitor);
            self.align(&compressed);
            let cost = self.retarget(objective);
            let gain = std::mem::replace(&mut self.cost, cost) - cost;
            before = spectra;
            self.history.push(problem.root_mean(cost).min(f64::MAX));
            monitor.step(self.history.last().copied());
            // With a fixed target only the basis is left to converge, and it does so geometrically.
            let ratio = gain / std::mem::replace(&mut last_gain, gain);
            let next_gain = if self.dense.is_none() { gain * ratio.abs().min(1.0) } else { gain };
            if next_gain <= tolerance * cost + UNRESOLVED * compressed.energy {
                return StopReason::Converged;
            }
        }
        StopReason::MaxIter
    }
}

/// The values of a two-way `model` plus the influence of its residuals, in `memory`, and its cost.
fn pseudo_data(
    dense: &Dense<f64>,
    objective: &Objective<f64>,
    model: &[Matrix<f64>],
    mut memory: Vec<f64>,
) -> (Matrix<f64>, f64) {
    let aim = Aim { anchor: &objective.anchor, ..Aim::at(model) };
    let cost = dense.pseudo_data(objective, &aim, &mut memory);
    (Matrix::from_vec(model[0].rows(), model[1].rows(), memory), cost)
}

/// Fits `rank` components, or only the amounts and profiles of those that are `known`. Also returns
/// the two factors of the stacked slices, if gaps or the loss called for them.
pub(super) fn fit(
    stack: &Stack,
    (options, rank): (&Parafac2, usize),
    known: Option<&Parafac2Fit>,
    monitor: &mut Monitor<'_>,
) -> Result<(Parafac2Fit, Vec<Matrix<f64>>)> {
    stack.check_rank(rank)?;
    let (rows, columns) = (stack.values.rows(), stack.values.columns());
    let array =
        ArrayView2::from_shape((rows, columns), stack.values.values()).expect("the lengths agree");
    let (controls, tensor) = (&options.controls, Tensor::new(array, None)?);
    let problem = &mut controls.survey::<f64>(&tensor)?;
    problem.parameters = Some(crate::algebra::free_parameters(&[rows, columns], rank, false));
    let loss = if problem.energy == 0.0 { Loss::L2 } else { controls.loss };

    let (mut weights, mut dense, mut noise) = (Objective::SQUARED, None, None);
    let (mut discounts, mut matrix) = (vec![1.0; stack.runs.len()], Vec::new());
    let target = if loss == Loss::L2 && problem.is_plain() {
        let scale = problem.reading.scale;
        if scale.log10().abs() < HARMLESS_DECADES {
            (problem.reading.scale, problem.energy) = (1.0, problem.energy / (scale * scale));
            Cow::Borrowed(&stack.values)
        } else {
            Cow::Owned(stack.values.map(|value| value * scale))
        }
    } else {
        let spectra = known.map(|known| (1, Constraint::Fixed(known.factors[2].mapv(Into::into))));
        let constraints = spectra.into_iter().collect();
        let settings = Options { loss, constraints, ..controls.options(rank) };
        let model;
        (model, noise) = relax::fit(problem, &tensor, settings, monitor)?;
        let mut data = Dense::new(problem, &tensor);
        let robust = noise.as_ref().map_or(Objective::SQUARED, levelled);
        let (mut target, _) = pseudo_data(&data, &robust, &model, Vec::new());
        if let Some(noise) = &noise {
            (discounts, weights) = relax::discounts(noise, &stack.runs);
        }
        for (run, discount) in stack.runs.iter().zip(&discounts) {
            let own = &mut target.values_mut()[run.start * columns..run.end * columns];
            own.iter_mut().for_each(|value| *value *= discount);
        }
        matrix = model;
        matrix[0].scale(1.0 / problem.reading.scale);
        if !weights.is_plain(problem) {
            data.replace(target.values());
            dense = Some(data);
        }
        Cow::Owned(target)
    };

    let (free, nonneg) = (Rule::free(), Rule::nonnegative());
    let signs = if options.nonneg { &nonneg } else { &free };
    let rules = if known.is_some() {
        [Some(signs), None, None]
    } else {
        [Some(signs), Some(&free), Some(signs)]
    };
    let mut run = Run {
        runs: &stack.runs,
        controls,
        threads: problem.threads,
        rules,
        energy: if loss == Loss::L2 && dense.is_none() {
            problem.energy
        } else {
            target.dot(&target)
        },
        scores: Matrix::zeros(0, 0),
        dense,
        target,
        factors: Vec::new(),
        projections: Vec::new(),
        history: Vec::new(),
        cost: f64::INFINITY,
    };
    let trace = match known {
        Some(known) => (run.adopt(known, monitor), Trace::default()).1,
        None => run.search(problem, rank, monitor),
    };
    let end = run.descend(problem, &weights, monitor);
    run.factors[0]
        .scale_rows(&discounts.iter().map(|discount| discount.recip()).collect::<Vec<_>>());
    let left = match noise {
        Some(_) => problem.run(&Pass::new(&problem.reading, &run.as_parafac()))?.energy,
        None => 2.0 * run.cost,
    };
    let mut summary = summarise(problem, loss, (noise.as_ref(), left), (run.history, end), monitor);
    summary.outliers.iter_mut().for_each(|outlier| outlier.index = stack.place(&outlier.index));
    if trace.ending == NO_SIGNS_FOUND {
        let message = "the model fits clearly worse than free profiles would: the slices may not follow PARAFAC2, or some amounts have the wrong sign; compare other seeds, and give nonneg if no amount is negative".into();
        summary.warnings.push(Warning { kind: WarningKind::NotConverged, message });
    }
    (summary.starts, summary.trace) = (trace.attempts.len(), trace);
    summary
        .constraints
        .extend([0, 2].into_iter().filter(|_| options.nonneg).map(|mode| (mode, "nonneg".into())));
    Parafac2Fit::new(
        stack,
        (run.factors, run.projections),
        1.0 / problem.reading.scale,
        known,
        summary,
    )
    .map(|fit| (fit, matrix))
}
