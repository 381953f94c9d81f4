//! The search for the best set of harmonics: add them in turn, try exchanges, then fit the noise. It
//! follows RELAX (Li and Stoica, 1996), but refines all together.

use std::f64::consts::TAU;

use polyad::algebra::Matrix;
use polyad::ndarray::{Array1, Array2};
use polyad::robust::{Weigher, quantile, spread};
use polyad::{Result, c64, cancel, require, text};

use super::geometry::Geometry;
use super::refine::{Errors, FINE, ROUGH, errors, refine};
use super::significance::{significant, stands_out};
use super::waves::{Recording, Waves};
use super::{MAX_COUNT, MAX_FOUND, periodogram};

/// Residuals are clipped at this multiple of their upper quartile during the search.
pub(super) const CLIP: f64 = 1.2;
/// Clipping narrows with the residuals, and the noise law with the fit. Each is renewed while its
/// width changes by more than this ratio, at most `MOST_RENEWALS` times.
const NOTICEABLE: f64 = 1.25;
const MOST_RENEWALS: usize = 12;
/// The search looks at no more snapshots than this; the final fit uses all.
const SEARCH_SNAPSHOTS: usize = 1024;
/// The stiffness of a law, 1 for Gaussian noise and ½ for Cauchy noise, below which its tails matter.
const HEAVY_TAILS: f64 = 0.85;
/// The most numbers in the equations of one step: 2 GiB.
const MAX_NUMBERS: usize = 1 << 28;

/// A model in standard form, strongest first.
pub(super) struct Found {
    pub waves: Waves,
    pub errors: Errors,
    /// For each harmonic, whether it stands out from the noise.
    pub significant: Array1<bool>,
}

/// The best `count` harmonics, or as many as stand out from the noise.
pub(super) fn find(recording: &Recording, count: Option<usize>) -> Result<Found> {
    check(recording, count.unwrap_or(1))?;
    let levelled = level(recording);
    let mut growth = Growth::new(&levelled, CLIP);
    if let Some(count) = count {
        return Ok(solve(recording, &mut growth, count));
    }
    let is_allowed = |count: usize| count <= MAX_FOUND && check(recording, count).is_ok();
    let mut count = guess_count(&mut growth, is_allowed);
    // Only the whole search finds a close pair.
    while is_allowed(count + 1)
        && !significant(&levelled, &gather(&mut growth, count + 1)).contains(&false)
    {
        count += 1;
    }
    loop {
        let found = solve(recording, &mut growth, count);
        match found.significant.iter().filter(|&&significant| significant).count() {
            fewer if fewer < count => count = fewer,
            _ => return Ok(found),
        }
    }
}

/// Adds harmonics in turn, and returns the number of the last that stood out. Those still missing
/// count as noise, and in few entries they hide each other, so it looks some way past a failure.
fn guess_count(growth: &mut Growth<'_>, is_allowed: impl Fn(usize) -> bool) -> usize {
    /// Equal harmonics hide each other when each has fewer entries than this.
    const HIDDEN: usize = 10;
    let (recording, entries) = (growth.recording, growth.recording.values.columns());
    let patience = if entries < HIDDEN * MAX_FOUND / 2 { 3.max(entries / HIDDEN) } else { 1 };
    let mut count = 0;
    for next in (1..).take_while(|&next| is_allowed(next)) {
        if stands_out(recording, &growth.model(next - 1), &growth.model(next)) {
            count = next;
        } else if next >= count + patience {
            break;
        }
    }
    count
}

fn solve(recording: &Recording, growth: &mut Growth<'_>, count: usize) -> Found {
    let levelled = growth.recording;
    if count == 0 {
        let waves = recording.silence();
        let none = Array2::zeros((0, waves.poles.columns()));
        let errors = Errors { frequencies: none.clone(), dampings: none, ..Errors::default() };
        return Found { waves, errors, significant: Array1::default(0) };
    }
    let snapshots = recording.values.rows();
    let gathered = gather(growth, count);
    let mut waves = gathered.clone();
    if snapshots > 1 {
        waves = Waves::silent(waves.poles, snapshots);
        fit_amplitudes(recording, &mut waves);
    }
    let (residuals, mut law) = reweight(recording, &mut waves);
    if recording.damped {
        // Clipping can take the few large samples of a fast decay for impulses.
        let mut rival = gather(&mut Growth::new(levelled, f64::INFINITY), count);
        let (rival_residuals, rival_law) = reweight(recording, &mut rival);
        let judge = if rival_law.width() < law.width() { &rival_law } else { &law };
        if judge.cost(&rival_residuals) < judge.cost(&residuals) {
            (waves, law) = (rival, rival_law);
        }
    }
    let significant = significant(levelled, if snapshots > 1 { &gathered } else { &waves });
    let strength = |f: usize| quantile(waves.amplitudes.column(f).map(|a| a.norm()), 0.75);
    let strengths: Vec<f64> = (0..count).map(strength).collect();
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by(|&f, &g| strengths[g].total_cmp(&strengths[f]));
    let mut waves = waves.select(&order);
    let mut errors = errors(recording, &waves, &law);
    if snapshots > 1 && law.moments(&residuals, 1.0).stiffness < HEAVY_TAILS {
        let excess = excess_scatter(recording, &waves, &law, &errors);
        errors.frequencies.mapv_inplace(|error| (excess * error).min(0.5));
    }
    let significant: Array1<bool> = order.iter().map(|&f| significant[f]).collect();
    for f in (0..count).filter(|&f| !significant[f]) {
        // The curvature at a peak of the noise says nothing of where the next would be.
        errors.frequencies.row_mut(f).fill(0.5);
    }
    recording.standardize(&mut waves);
    Found { waves, errors, significant }
}

/// How much more the frequencies scatter between groups of snapshots than `errors` expects; at least
/// 1. The formula needs many entries for each amplitude, which few sensors under heavy tails lack.
fn excess_scatter(recording: &Recording, waves: &Waves, law: &Weigher, errors: &Errors) -> f64 {
    /// The most groups, and the fewest groups and snapshots in each.
    const MOST_GROUPS: usize = 12;
    const LEAST: usize = 5;
    let snapshots = recording.values.rows();
    let groups = (snapshots / LEAST).min(MOST_GROUPS);
    if groups < LEAST {
        return 1.0;
    }
    let size = snapshots.min(SEARCH_SNAPSHOTS) / groups;
    let part = |matrix: &Matrix<c64>, group: usize| {
        let row = |n: usize| (n * groups + group) * snapshots / (size * groups);
        Matrix::from_fn(size, matrix.columns(), |n, column| matrix[(row(n), column)])
    };
    let mut squares = Vec::new();
    for group in 0..groups {
        let own = recording.with_values(part(&recording.values, group));
        let mut refit =
            Waves { poles: waves.poles.clone(), amplitudes: part(&waves.amplitudes, group) };
        refine(&own, &mut refit, law, FINE);
        let moves = refit.poles.values().iter().zip(waves.poles.values());
        let scores =
            moves.zip(&errors.frequencies).map(|((new, old), error)| (new - old).im / TAU / error);
        squares.extend(scores.map(|score| score * score).filter(|square| square.is_finite()));
    }
    let variance =
        squares.iter().sum::<f64>() / squares.len() as f64 * size as f64 / snapshots as f64;
    (variance * groups as f64 / (groups - 1) as f64).sqrt().max(1.0)
}

fn check(recording: &Recording, count: usize) -> Result<()> {
    require!(
        (1..=MAX_COUNT).contains(&count),
        "the count is {count}; it must be from 1 to {MAX_COUNT}"
    );
    let (snapshots, entries) = (recording.values.rows(), recording.values.columns());
    require!(
        entries > count && recording.free_share(count) > 0.0,
        "the observed entries of a grid of {} cannot determine {count} components; ask for fewer",
        text::shape(&recording.shape)
    );
    let rows = if recording.damped { entries } else { count * snapshots };
    let longest = recording.shape.iter().copied().max().unwrap_or(1);
    let lines = snapshots * entries / recording.shape[recording.shape.len() - 1];
    let numbers = 4 * rows.max(longest).max(lines) * count * (recording.pole_parameters() + 2);
    require!(
        numbers <= MAX_NUMBERS,
        "{count} components in this much data need over {MAX_NUMBERS} numbers, which is the limit; \
         ask for fewer, or take the data in parts"
    );
    Ok(())
}

/// Some of the snapshots, the loud ones turned down so that none can decide the search. Each has
/// its own amplitudes, so the poles stay as they are.
fn level(recording: &Recording) -> Recording {
    let values = &recording.values;
    let sizes: Vec<f64> = (0..values.rows()).map(|t| spread(values.row(t), 0.75)).collect();
    let mut heard: Vec<usize> = (0..values.rows()).filter(|&t| sizes[t] > 0.0).collect();
    if heard.len() < 2 {
        return recording.clone();
    }
    let most = 2.0 * quantile(heard.iter().map(|&t| sizes[t]), 0.5);
    heard = heard.iter().copied().step_by(heard.len().div_ceil(SEARCH_SNAPSHOTS)).collect();
    let values = Matrix::from_fn(heard.len(), values.columns(), |row, n| {
        values[(heard[row], n)] * (most / sizes[heard[row]]).min(1.0)
    });
    recording.with_values(values)
}

/// Fits each snapshot's amplitudes at fixed poles.
fn fit_amplitudes(recording: &Recording, waves: &mut Waves) {
    /// The width of the penalty in median residuals: a compromise between Gaussian and Cauchy noise.
    const REACH: f64 = 2.0;
    let design = polyad::algebra::khatri_rao(&recording.factors(&waves.poles, false));
    for t in 0..recording.values.rows() {
        cancel::point();
        let (row, _) = polyad::robust::regress(&design, recording.values.row(t), REACH, 0.0);
        waves.amplitudes.row_mut(t).copy_from_slice(&row);
    }
}

pub(super) fn clipping(residuals: &[c64], clip: f64) -> Weigher {
    let size = quantile(residuals.iter().map(|r| r.norm_sqr()).filter(|&s| s > 0.0), 0.75).sqrt();
    if clip.is_finite() { Weigher::clipping(clip * size) } else { Weigher::default() }
}

/// Refines under a clip that narrows as the residuals shrink.
pub(super) fn descend(recording: &Recording, waves: &mut Waves, clip: f64) -> Vec<c64> {
    let mut residuals = recording.residuals(waves);
    let mut weigher = clipping(&residuals, clip);
    for _ in 0..MOST_RENEWALS {
        residuals = refine(recording, waves, &weigher, ROUGH);
        let old = std::mem::replace(&mut weigher, clipping(&residuals, clip));
        if old.width() <= NOTICEABLE * NOTICEABLE * weigher.width() {
            break;
        }
    }
    residuals
}

/// The models that adding harmonics in turn passes through. A count and its fit share them.
struct Growth<'a> {
    recording: &'a Recording,
    clip: f64,
    models: Vec<Waves>,
}

impl<'a> Growth<'a> {
    fn new(recording: &'a Recording, clip: f64) -> Self {
        Self { recording, clip, models: vec![recording.silence()] }
    }

    fn model(&mut self, count: usize) -> Waves {
        for last in self.models.len() - 1..count {
            self.models.push(grow(self.recording, &self.models[last], self.clip));
        }
        self.models[count].clone()
    }
}

/// Adds the strongest harmonic in the residuals, and refines all.
fn grow(recording: &Recording, waves: &Waves, clip: f64) -> Waves {
    let residuals = recording.residuals(waves);
    let pulls = clipping(&residuals, clip).pulls(&residuals);
    let mut waves = waves.with(&match &recording.geometry {
        Some(geometry) => geometry.best_beside(&pulls, &waves.poles, None),
        None => periodogram::peak(&pulls, &recording.shape),
    });
    let residuals = descend(recording, &mut waves, clip);
    relocate(recording, (waves, residuals), clip).0
}

/// At a geometry, tries a fresh start, and then each wave in turn at the best place beside the others.
pub(super) fn relocate(
    recording: &Recording,
    mut best: (Waves, Vec<c64>),
    clip: f64,
) -> (Waves, Vec<c64>) {
    let (Some(geometry), count @ 2..) = (&recording.geometry, best.0.poles.rows()) else {
        return best;
    };
    let challenge = |best: &mut (Waves, Vec<c64>), mut rival: Waves| {
        let (residuals, judge) = (descend(recording, &mut rival, clip), clipping(&best.1, clip));
        if judge.cost(&residuals) < judge.cost(&best.1) {
            *best = (rival, residuals);
        }
    };
    if count <= recording.values.rows() {
        challenge(&mut best, from_subspace(recording, geometry, count, clip));
    }
    for f in 0..count {
        let (mut rival, pulls) = (best.0.clone(), clipping(&best.1, clip).pulls(&best.1));
        let mut values = recording.model(&rival);
        values.iter_mut().zip(pulls).for_each(|(value, pull)| *value += pull);
        let others = rival.select(&(0..count).filter(|&g| g != f).collect::<Vec<_>>());
        let place = geometry.best_beside(&values, &others.poles, None);
        if geometry.are_apart(&place, rival.poles.row(f)) {
            rival.poles.row_mut(f).copy_from_slice(&place);
            challenge(&mut best, rival);
        }
    }
    best
}

/// A start that no side lobe misleads unless sources are coherent.
fn from_subspace(recording: &Recording, geometry: &Geometry, count: usize, clip: f64) -> Waves {
    /// Only impulses may be clipped, since clipped sources leave their subspace.
    const WIDER: f64 = 3.0;
    let values = recording.values.values();
    let values = clipping(values, WIDER * clip).pulls(values);
    let add = |waves: Waves, missing: usize| {
        waves.with(&geometry.best_beside(&values, &waves.poles, Some(missing)))
    };
    (1..=count).rev().fold(recording.silence(), add)
}

/// Adds `count` harmonics. Then it adds one more and drops the least useful, while that helps.
fn gather(growth: &mut Growth<'_>, count: usize) -> Waves {
    let (recording, clip, mut waves) = (growth.recording, growth.clip, growth.model(count));
    let mut residuals = recording.residuals(&waves);
    let has_room = recording.values.columns() > count + 1 && recording.free_share(count + 1) > 0.0;
    for round in (0..count).filter(|_| has_room) {
        let larger =
            if round == 0 { growth.model(count + 1) } else { grow(recording, &waves, clip) };
        let Some((weakest, mut rival)) = recording.without_weakest(&larger) else { break };
        if weakest == count {
            break;
        }
        let rival_residuals = descend(recording, &mut rival, clip);
        let judge = clipping(&residuals, clip);
        let margin = spread(&residuals, 0.5).powi(2);
        if judge.cost(&rival_residuals) + margin >= judge.cost(&residuals) {
            break;
        }
        (waves, residuals) = (rival, rival_residuals);
    }
    split(recording, waves, residuals)
}

/// If the least useful harmonic is no more than a peak of the noise, tries it as the twin of each
/// of the strongest instead. A close pair leaves too little in the residuals to be found there.
fn split(recording: &Recording, mut waves: Waves, mut residuals: Vec<c64>) -> Waves {
    /// Noise gives no peak of more than this many squared median residuals in each snapshot.
    const NOISE_PEAK: f64 = 80.0;
    /// The harmonics that are tried, and how far each twin starts from their place, in bins.
    const TRIED: usize = 3;
    const OFFSET: f64 = 0.15;
    let (count, worth) = (waves.poles.rows(), recording.contributions(&waves));
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by(|&f, &g| worth[g].total_cmp(&worth[f]));
    let peak = NOISE_PEAK * spread(&residuals, 0.5).powi(2) * recording.values.rows() as f64;
    if count == 1 || worth[order[count - 1]] > peak {
        return waves;
    }
    // Clipping is too blunt for so small a difference under heavy tails.
    let judge = recording.law(&residuals, count);
    residuals = refine(recording, &mut waves, &judge, ROUGH);
    let others = waves.select(&order[..count - 1]);
    for f in 0..TRIED.min(count - 1) {
        for (mode, &size) in recording.spans().iter().enumerate().filter(|(_, size)| **size > 1.0) {
            let mut rival = others.with(others.poles.row(f));
            let shift = OFFSET * TAU / size;
            rival.poles[(f, mode)].im -= shift;
            rival.poles[(count - 1, mode)].im += shift;
            for t in 0..rival.amplitudes.rows() {
                rival.amplitudes[(t, f)] *= 0.5;
                rival.amplitudes[(t, count - 1)] = rival.amplitudes[(t, f)];
            }
            let rival_residuals = refine(recording, &mut rival, &judge, ROUGH);
            if judge.cost(&rival_residuals) < judge.cost(&residuals) {
                (waves, residuals) = (rival, rival_residuals);
            }
        }
    }
    waves
}

/// Alternates between learning the noise law and lowering its cost.
fn reweight(recording: &Recording, waves: &mut Waves) -> (Vec<c64>, Weigher) {
    let count = waves.poles.rows();
    let mut residuals = recording.residuals(waves);
    let mut law = recording.law(&residuals, count);
    for _ in 0..MOST_RENEWALS {
        residuals = refine(recording, waves, &law, FINE);
        let next = recording.law(&residuals, count);
        if (next.width() / law.width()).ln().abs() < NOTICEABLE.ln() {
            break;
        }
        law = next;
    }
    (residuals, law)
}
