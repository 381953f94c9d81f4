//! Chooses the rank of a list: the last that predicts held-out data clearly better.
//!
//! Unlisted zeros are too many to hold out. So each event of a count is held out by chance, which
//! splits a Poisson count into two independent ones (Neufeld et al. 2024). Other values are held out
//! cell by cell.

use polyad_kernel::sparse::Loadings;

use super::descent::{Problem, Run};
use super::factors::Factors;
use super::method::{Method, choose_method};
use super::search::Fitter;
use super::source::{Data, HELD_OUT, Listing, Part};
use crate::constraint::Rules;
use crate::cp::diagnose::diverging;
use crate::optim::observer::Monitor;
use crate::{
    Error, Evidence, Model, Observer, Options, RankSelection, Result, StopReason, Tensor, require,
};

/// A component is real if it lowers the held-out cost by that of this many typical entries, and
/// by this share of what the best component after the first did.
const PREDICTIVE: f64 = 4.0;
const WORTHWHILE: f64 = 0.02;
/// Counts added to each row of a Poisson model before it predicts, so that no event is impossible.
const SMOOTHING: f64 = 0.5;

impl Options {
    /// [`Options::select_rank`] for a [`Sparse`](crate::Sparse) tensor.
    pub fn select_rank_sparse<'a>(
        &self,
        data: impl Into<Listing<'a>>,
        observer: &mut dyn Observer,
    ) -> Result<RankSelection> {
        select(data.into(), self, observer)
    }
}

/// The cost that the model of `run` has on the held-out data of `test`.
fn held_out(test: &Problem<'_>, run: &Run) -> Result<f64> {
    let (mut factors, threads) = (run.factors.clone(), test.data.threads);
    if !test.data.census.is_complete() {
        return test.cost(&mut factors);
    }
    let total: f64 = run.factors.masses(&[]).iter().sum();
    for (mode, factor) in factors.loadings.iter_mut().enumerate() {
        let added = if test.is_poisson() { SMOOTHING / total.max(1.0) } else { 0.0 };
        let share = if mode == 0 { HELD_OUT / (1.0 - HELD_OUT) } else { 1.0 };
        let scale = share / (1.0 + added * factor.len() as f64);
        for row in factor.rows_mut() {
            let pairs = row.iter_mut().zip(&run.factors.sums[mode]);
            pairs.for_each(|(loading, sum)| *loading = scale * (*loading + added * sum));
        }
    }
    let loadings: Vec<Loadings> = factors.loadings;
    test.cost(&mut Factors::new(loadings, !test.is_poisson(), threads))
}

/// The place of the last cost that is clearly below all before it.
fn last_gain(costs: &[f64], entries: f64) -> usize {
    let gain = |at: usize| costs[..at].iter().copied().fold(f64::MAX, f64::min) - costs[at];
    let largest = (1..costs.len()).map(gain).fold(0.0, f64::max);
    let is_clear =
        |&at: &usize| gain(at) > (PREDICTIVE * costs[at] / entries).max(WORTHWHILE * largest);
    (1..costs.len()).rfind(is_clear).unwrap_or(0)
}

fn select(
    listing: Listing<'_>,
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<RankSelection> {
    require!(
        options.start.is_none(),
        "a model to start from has one rank, so it cannot serve in choosing the rank"
    );
    let whole = Data::new(listing, None, options.threads)?;
    let loss = match choose_method(options, &whole)? {
        Method::Listed(loss) => loss,
        Method::Dense(list) => {
            return options.select_rank(&Tensor::new(&list.to_dense()?, None)?, observer);
        }
    };
    let monitor = Monitor::new(observer, options.time_limit);
    let side = |is_held_out| {
        let part = Part { seed: options.seed, by_event: whole.census.holds_counts(), is_held_out };
        Data::new(listing, Some(part), options.threads)
    };
    let test = Problem { data: side(true)?, loss, rules: Rules::default(), only: None };
    let mut fitter = Fitter::new(side(false)?, loss, options, monitor)?;
    let entries = test.data.census.listed;
    require!(
        entries > 0 && fitter.problem.data.census.listed > 0,
        "the data has too few entries to hold any out"
    );
    fitter.problem.data.set_sorted(true);
    let lowest = options.constraints.iter().map(|(_, constraint)| constraint.least_rank());
    let (mut evidence, mut costs, mut last) = (Vec::new(), Vec::new(), None::<Run>);
    for rank in lowest.fold(1, usize::max).min(options.rank)..=options.rank {
        fitter.set_rank(rank)?;
        let below = last.take().filter(|_| fitter.problem.rules.suit_any_rank());
        let start = fitter.propose(below.as_ref())?.1;
        drop(below);
        let run = last.insert(fitter.trial(start)?);
        let cost = *costs.push_mut(held_out(&test, run)?);
        evidence.push(Evidence {
            rank,
            held_out_error: test.root_mean(cost),
            core_consistency: None,
            core_consistency_nway: None,
            split_half: None,
            diverging: !test.is_poisson()
                && !diverging(&Model::canonical(run.factors.matrices(), 1.0)).is_empty(),
        });
        if fitter.monitor.stop.is_some() {
            break;
        }
    }
    let floor = 1e4 * test.rounding();
    costs.iter_mut().for_each(|cost| *cost = cost.max(floor));
    let chosen = last_gain(&costs, entries as f64);
    let reason = match costs[..chosen].iter().copied().reduce(f64::min) {
        None => "no further component predicts held-out entries better".into(),
        Some(before) => format!(
            "it lowers the held-out {} by {}%{}",
            if test.is_poisson() { "deviance" } else { "sum of squares" },
            crate::text::number(100.0 * (1.0 - costs[chosen] / before)),
            if chosen + 1 < costs.len() { ", and higher ranks add little or nothing" } else { "" }
        ),
    };
    let warning = match fitter.monitor.stop {
        Some(StopReason::Cancelled) => {
            return Err(Error::Source("choosing the rank was interrupted".into()));
        }
        Some(_) => Some(crate::cp::rank::cut_short(fitter.options.rank)),
        None => (chosen + 1 == costs.len()).then(|| crate::cp::rank::STILL_OPEN.into()),
    };
    let (rank, warnings) = (evidence[chosen].rank, warning.into_iter().collect());
    Ok(RankSelection { rank, reason, evidence, warnings, runner_up: None, split_mode: None })
}
