//! Chooses the rank. Where the residuals become noise, it is the last rank that predicts held-out
//! entries better. On measured data that error keeps falling as components absorb misfit, so the
//! components must also recur in halves of the data (Harshman and De Sarbo 1984).

use polyad_kernel::{Field, c64};
use serde::{Deserialize, Serialize};

use crate::cp::diagnose::{diverging, recurring_outliers};
use crate::cp::search::{Half, RankFit, RankPath};
use crate::cp::validate::{agreement, halves};
use crate::source::{HoldOut, Source};
use crate::{Error, Observer, Options, Result, StopReason, require};

/// Beside misfit, it must explain this share of the held-out cost that lower ranks leave.
const WORTHWHILE: f64 = 0.04;
/// Misfit lowers the error at a steady, slow rate. A rank stands out from that if it has this share
/// of the mean rate of the lower ranks, or leaves this share of the cost.
const SCREE: f64 = 1.0 / 3.0;
const STEEP: f64 = 0.6;
/// Halves that agree less than this have different components, whatever those explain.
const RECURRING: f64 = 0.85;
/// A rank that misses the test of recurrence by less than this factor is a close second.
const CLOSE: f64 = 2.0;
/// Halves of fewer samples than this can differ by chance in which components they hold.
const FEW_SAMPLES: usize = 20;
/// The splits in which components must recur beside misfit.
const SPLITS: usize = 2;

pub(crate) const STILL_OPEN: &str = "the highest rank that was tried still helps, so the data may have more components; raise max_rank";

pub(crate) fn cut_short(rank: usize) -> String {
    format!(
        "the time limit cut the work short at rank {rank}, so the choice may be wrong; raise time_limit"
    )
}

/// What one rank's fits show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The rank.
    pub rank: usize,
    /// The root mean penalty of the held-out entries, under one loss for all ranks.
    pub held_out_error: f64,
    /// 100 if the components do not interact, and lower as they do, in TLViz's convention. None if
    /// the rank exceeds a mode.
    pub core_consistency: Option<f64>,
    /// The worst component's congruence, over the other modes, between fits to two halves of
    /// [`RankSelection::split_mode`]. None where it was not needed, or the halves are too small.
    pub split_half: Option<f64>,
    /// Whether some components diverge.
    pub diverging: bool,
    /// Core consistency as the N-way Toolbox computes it, from 0 to 100 in practice.
    pub core_consistency_nway: Option<f64>,
}

/// A recommended rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankSelection {
    /// The rank.
    pub rank: usize,
    /// Why, in plain words.
    pub reason: String,
    /// For each rank from 1.
    pub evidence: Vec<Evidence>,
    /// What to know before trusting the choice.
    pub warnings: Vec<String>,
    /// Another rank that the evidence nearly supports.
    pub runner_up: Option<usize>,
    /// The mode that was split in halves, or none if the entries were.
    pub split_mode: Option<usize>,
}

impl std::fmt::Display for RankSelection {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(out, "rank  held-out error  core consistency  (N-way)  split-half")?;
        for found in &self.evidence {
            let shown = |value: Option<f64>, digits: usize| {
                value.map_or("-".into(), |value| format!("{:.digits$}", value.max(-999.0)))
            };
            let line = format!(
                "{:<6}{:<16}{:<18}{:<9}{:<8}{}",
                found.rank,
                crate::text::number(found.held_out_error),
                shown(found.core_consistency, 0),
                shown(found.core_consistency_nway, 0),
                shown(found.split_half, 3),
                if found.diverging { "diverging" } else { "" }
            );
            writeln!(out, "{}", line.trim_end())?;
        }
        write!(out, "Rank {}: {}.", self.rank, self.reason)
    }
}

impl Options {
    /// Grows a model up to this rank, and recommends one. `time_limit` holds for the whole call.
    ///
    /// ```
    /// use polyad::{Model, Options, Tensor, random};
    ///
    /// let x = Model::<f64>::canonical(random::factors(&mut random::generator(0, 0), &[9, 10, 11], 2), 1.0).to_tensor();
    /// assert_eq!(Options::new(4).select_rank(&Tensor::new(&x, None)?, &mut ())?.rank, 2);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn select_rank<S>(&self, source: &S, observer: &mut dyn Observer) -> Result<RankSelection>
    where
        S: Source<f64> + Source<c64>,
    {
        self.select_rank_of(source, source, observer)
    }

    /// Not generic, so that it is compiled in this crate alone.
    #[inline(never)]
    fn select_rank_of(
        &self,
        real: &dyn Source<f64>,
        complex: &dyn Source<c64>,
        observer: &mut dyn Observer,
    ) -> Result<RankSelection> {
        require!(
            self.start.is_none(),
            "a model to start from has one rank, so it cannot serve in choosing the rank"
        );
        if real.describe().number_type.is_complex() {
            self.compare_ranks(complex, observer)
        } else {
            self.compare_ranks(real, observer)
        }
    }

    /// The model of each rank, and the place of the last that predicts better than all before it.
    fn climb<T: Field>(&self, path: &mut RankPath<'_, T>) -> Result<(Vec<RankFit<T>>, usize)> {
        let lowest = self.constraints.iter().map(|(_, constraint)| constraint.least_rank());
        let lowest = lowest.fold(1, usize::max).min(self.rank);
        let (mut fits, mut top) = (vec![path.searched(lowest)?], 0);
        while lowest + fits.len() <= self.rank && path.stop().is_none() {
            let last = &fits[fits.len() - 1];
            let is_over = last.has_spare || last.is_exact();
            let rank_fit = if is_over { path.rough(last)? } else { path.grown(last)? };
            if !is_over && path.predicts_better(&rank_fit, &fits[top])? {
                top = fits.len();
            }
            fits.push(rank_fit);
        }
        while top > 0
            && !fits[top].is_misfit
            && let Some(fewer) = path.pruned(&fits[top])?
        {
            top -= 1;
            fits[top] = fewer;
        }
        Ok((fits, top))
    }

    fn compare_ranks<T: Field>(
        &self,
        source: &dyn Source<T>,
        observer: &mut dyn Observer,
    ) -> Result<RankSelection> {
        let (shape, path) = (source.describe().shape, &mut RankPath::new(source, self, observer)?);
        let (fits, top) = self.climb(path)?;
        let mut evidence = Vec::new();
        for rank_fit in &fits {
            let (model, consistency) = (rank_fit.model(), path.core_consistency(rank_fit)?);
            evidence.push(Evidence {
                rank: model.rank(),
                held_out_error: path.held_out(rank_fit, &fits[top])?.error,
                core_consistency: consistency.map(|both| both[0]),
                core_consistency_nway: consistency.map(|both| both[1]),
                split_half: None,
                diverging: !diverging(&model).is_empty(),
            });
        }

        let is_misfit = fits[top].is_misfit;
        let (wanted, splits) = if is_misfit { (0..=top, SPLITS) } else { (top..=top, 1) };
        let mut split = |mode: Option<usize>, evidence: &mut [Evidence]| -> Result<()> {
            for at in wanted.clone() {
                let (mut worst, is_possible) =
                    (1.0_f64, mode.is_none_or(|mode| shape[mode] >= 4) && path.stop().is_none());
                let pair = (&fits[at], fits[..at].last().filter(|_| is_misfit));
                for number in (0..splits).filter(|_| is_possible) {
                    let seed = self.seed.wrapping_add(1 + number as u64);
                    let both = match mode {
                        Some(mode) => halves(shape[mode], number, self.seed)
                            .map(|inside| Half::Slabs(mode, inside)),
                        None => [false, true]
                            .map(|inverted| Half::Entries(HoldOut { seed, share: 0.5, inverted })),
                    };
                    let [first, second] = both.map(|half| path.half(pair, half));
                    worst = worst.min(agreement(&first?, &second?, mode)?);
                    if worst < 1.0 - CLOSE * (1.0 - RECURRING) {
                        break;
                    }
                }
                evidence[at].split_half = (is_possible && path.stop().is_none()).then_some(worst);
            }
            Ok(())
        };
        let mut split_mode = Some(0);
        split(split_mode, &mut evidence)?;
        let longest = (0..shape.len()).rev().max_by_key(|&mode| shape[mode]).unwrap_or(0);
        if is_misfit && shape[0] < FEW_SAMPLES && recurring(&evidence, 1.0, split_mode) == 0 {
            split_mode = Some(longest).filter(|&mode| shape[mode] >= FEW_SAMPLES);
            split(split_mode, &mut evidence)?;
        }

        let mut selection = recommend(evidence, top, is_misfit, split_mode);
        match path.stop() {
            Some(StopReason::Cancelled) => {
                return Err(Error::Source("choosing the rank was interrupted".into()));
            }
            Some(_) => selection.warnings.push(cut_short(selection.evidence[fits.len() - 1].rank)),
            None if is_open(&selection, is_misfit) => selection.warnings.push(STILL_OPEN.into()),
            None => {}
        }
        let fit = path.fit(&fits[selection.rank - selection.evidence[0].rank])?;
        selection.warnings.extend(recurring_outliers(&fit).map(|warning| warning.message));
        Ok(selection)
    }
}

/// The share of the least held-out cost of the lower ranks that the rank at `at` explains.
fn gain(evidence: &[Evidence], at: usize) -> f64 {
    let before = evidence[..at].iter().map(|found| found.held_out_error).fold(f64::MAX, f64::min);
    1.0 - (evidence[at].held_out_error / before).powi(2)
}

/// The place of the highest rank whose components recur. The less a rank explains, the more closely
/// they must: halves may differ by its gain, times the `leniency`. Halves of the entries, unlike those
/// of a `mode`, share their misfit and agree more easily, so there every lower rank must recur too.
fn recurring(evidence: &[Evidence], leniency: f64, mode: Option<usize>) -> usize {
    let agrees = |at: usize| {
        let allowed = leniency * gain(evidence, at).min(1.0 - RECURRING);
        evidence[at].split_half.is_some_and(|agreement| 1.0 - agreement < allowed)
    };
    let recurs = |&at: &usize| {
        let gain = gain(evidence, at);
        let before = (evidence[at - 1].held_out_error / evidence[0].held_out_error).powi(2);
        let scree = before.powf(SCREE / (at - 1).max(1) as f64).max(STEEP);
        leniency * gain > WORTHWHILE.max(1.0 - scree)
            && !evidence[at].diverging
            && (if mode.is_some() { at } else { 1 }..=at).all(agrees)
    };
    (1..evidence.len()).rfind(recurs).unwrap_or(0)
}

/// Whether ranks above those that were tried may be better.
fn is_open(RankSelection { rank, evidence, .. }: &RankSelection, is_misfit: bool) -> bool {
    let (chosen, last) = (rank - evidence[0].rank, evidence.len() - 1);
    let is_unabated = || (1..last).all(|at| gain(evidence, at) <= gain(evidence, last));
    chosen == last || (is_misfit && is_unabated())
}

fn recommend(
    evidence: Vec<Evidence>,
    top: usize,
    is_misfit: bool,
    mode: Option<usize>,
) -> RankSelection {
    let is_split = is_misfit && evidence.iter().any(|found| found.split_half.is_some());
    let chosen = if is_split { recurring(&evidence, 1.0, mode) } else { top };
    let fall = 100.0 * (1.0 - (1.0 - gain(&evidence, chosen)).sqrt());
    let lowers = format!("it lowers the held-out error by {fall:.*}%", usize::from(fall < 10.0));
    let (mut reason, second) = if is_split {
        let halves = match mode {
            Some(0) => "the samples".into(),
            Some(mode) => format!("mode {mode}"),
            None => "the entries".into(),
        };
        let reason = match evidence[chosen].split_half.filter(|_| chosen > 0) {
            Some(agreement) => format!(
                "{lowers}, its components recur in halves of {halves} (congruence {agreement:.3}), and higher ranks add little or do not recur"
            ),
            None => format!(
                "higher ranks add little, or their components do not recur in halves of {halves}"
            ),
        };
        let others = [CLOSE, 1.0 / CLOSE].map(|leniency| recurring(&evidence, leniency, mode));
        (reason, others.into_iter().find(|&other| other != chosen && other > 0))
    } else {
        let reason = match (chosen, is_misfit) {
            (0, _) => "no further component predicts held-out entries better".into(),
            (_, true) => format!("{lowers}, though the residuals still have structure"),
            (_, false) => format!("{lowers} and leaves only noise"),
        };
        let lowest = (0..evidence.len())
            .min_by(|&a, &b| evidence[a].held_out_error.total_cmp(&evidence[b].held_out_error));
        (reason, lowest.filter(|&at| at > chosen && gain(&evidence, at) > WORTHWHILE))
    };
    let runner_up = second.map(|at| evidence[at].rank);
    reason.extend(runner_up.map(|rank| format!("; rank {rank} is a close second")));
    let (rank, warnings) = (evidence[chosen].rank, Vec::new());
    RankSelection { rank, reason, evidence, warnings, runner_up, split_mode: mode }
}
