//! PARAFAC2 (Harshman, 1972): slice `k` is `Pₖ B diag(w Aₖ) Cᵀ`, where `Pₖ` has orthonormal columns.
//! Each slice has its own profiles `Pₖ B`, which may shift and differ in length.

mod procrustes;
mod rank;
mod relax;
mod search;
mod signs;
mod solve;
mod stack;

use ndarray::{Array1, Array2, Axis, s};
use polyad_kernel::{Block, Matrix};

pub use self::rank::RankEvidence;
use self::stack::Stack;
pub use self::stack::slices_of;
use crate::noise::NoiseKind;
use crate::optim::observer::Monitor;
use crate::surrogate::{Controls, describe};
use crate::{
    Loss, Model, Observer, Result, StopReason, Summary, Warning, WarningKind, require, text,
};

/// The settings of a PARAFAC2 fit.
///
/// ```
/// use polyad::{Parafac2, ndarray::Array2};
///
/// let run = |shift: f64, amount: f64, rows| {
///     Array2::from_shape_fn((rows, 5), |(t, m)| amount * (-(t as f64 - shift).powi(2) / 8.0).exp() * m as f64)
/// };
/// let runs = [run(12.0, 1.0, 30), run(15.0, 2.0, 34)];
/// let fit = Parafac2::new(1).fit(&runs.each_ref().map(Into::into), &mut ())?;
/// assert!((fit.areas()[[1, 0]] / fit.areas()[[0, 0]] - 2.0).abs() < 1e-4);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parafac2 {
    /// The number of components. Without it, the fit chooses.
    pub rank: Option<usize>,
    /// Whether the amounts and the spectra are nonnegative.
    pub nonneg: bool,
    /// The loss and the limits.
    pub controls: Controls,
}

/// A fitted PARAFAC2 model, with components ordered by weight.
#[derive(Clone, Debug, PartialEq)]
pub struct Parafac2Fit {
    /// The size of each component.
    pub weights: Array1<f64>,
    /// The amounts `A`, the shapes `B` and the spectra `C`, each with unit columns.
    pub factors: [Array2<f64>; 3],
    /// `Pₖ` for each slice.
    pub projections: Vec<Array2<f64>>,
    /// The ranks that were tried, if the fit chose its own.
    pub rank_evidence: Vec<RankEvidence>,
    /// How the fit went. An outlier's index is its slice, row and column.
    pub summary: Summary,
}

impl Parafac2 {
    /// The defaults, for a model of `rank` components.
    pub fn new(rank: usize) -> Self {
        Self { rank: Some(rank), ..Self::default() }
    }

    /// Fits matrices of one width. NaN marks a missing entry. Pass `&mut ()` for no observer.
    pub fn fit(&self, slices: &[Block<'_>], observer: &mut dyn Observer) -> Result<Parafac2Fit> {
        let monitor = &mut Monitor::new(observer, self.controls.time_limit);
        let stack = Stack::new(slices)?;
        let mut fit_by = |judge: &Self| -> Result<Parafac2Fit> {
            let (rank, rank_evidence) = match self.rank {
                Some(rank) => (rank, Vec::new()),
                None => rank::choose(&stack, judge, monitor)?,
            };
            Ok(Parafac2Fit { rank_evidence, ..search::fit(&stack, (self, rank), None, monitor)?.0 })
        };
        // A robust fit of too low a rank takes weak peaks for outliers, so least squares chooses first.
        // Its choice stands if that leaves Gaussian noise.
        if self.rank.is_none() && self.controls.loss == Loss::Auto {
            let controls = Controls { loss: Loss::L2, ..self.controls.clone() };
            let fit = fit_by(&Self { controls, ..self.clone() })?;
            let is_gaussian =
                matches!(fit.summary.noise.law, NoiseKind::Gaussian | NoiseKind::None);
            let has_ended =
                matches!(fit.summary.stop_reason, StopReason::TimeLimit | StopReason::Cancelled);
            if is_gaussian || has_ended {
                return Ok(fit);
            }
        }
        fit_by(self)
    }
}

impl Parafac2Fit {
    /// The canonical form of `unit` times a model. With `known` components, it keeps their weights.
    fn new(
        stack: &Stack,
        (mut factors, mut projections): (Vec<Matrix<f64>>, Vec<Matrix<f64>>),
        unit: f64,
        known: Option<&Self>,
        mut summary: Summary,
    ) -> Result<Self> {
        let weights = if let Some(known) = known {
            let inverse = |&weight: &f64| if weight > 0.0 { unit / weight } else { 0.0 };
            factors[0].scale_columns(&known.weights.iter().map(inverse).collect::<Vec<_>>());
            known.weights.clone()
        } else {
            orient(&mut factors, &mut projections);
            let convention =
                crate::multilinear::model::Convention { carrier: None, known: Vec::new() };
            let model = Model::conventional(factors, unit, &convention);
            let diverging = crate::cp::diagnose::diverging(&model);
            if !diverging.is_empty() {
                let message = format!(
                    "components {} (from 0) cancel each other, so they mean nothing alone; try a lower rank, or a narrower range of rows",
                    text::list(diverging)
                );
                summary.warnings.push(Warning { kind: WarningKind::Diverging, message });
            }
            factors = model.matrices();
            model.weights
        };
        require!(
            weights.iter().all(|weight| weight.is_finite()),
            "the model's weights are too large for 64-bit numbers; divide the data by a large constant"
        );
        let pad = |(own, &(first, rows)): (Matrix<f64>, &(usize, usize))| {
            let mut padded = Array2::zeros((rows, own.columns()));
            padded.slice_mut(s![first..first + own.rows(), ..]).assign(&Array2::from(own));
            padded
        };
        Ok(Self {
            weights,
            factors: [0, 1, 2].map(|mode| factors[mode].clone().into()),
            projections: projections.into_iter().zip(&stack.margins).map(pad).collect(),
            rank_evidence: Vec::new(),
            summary,
        })
    }

    /// The amounts with the weights in them.
    pub fn amounts(&self) -> Array2<f64> {
        &self.factors[0] * &self.weights
    }

    /// Each slice's own profiles at their size in it: the slice is about these times `Cᵀ`.
    pub fn profiles(&self) -> Vec<Array2<f64>> {
        let amounts = self.amounts();
        let own = |(k, projection): (usize, &Array2<f64>)| {
            projection.dot(&self.factors[1]) * amounts.row(k)
        };
        self.projections.iter().enumerate().map(own).collect()
    }

    /// For each slice and component, the sum of all its values there: the peak's area in the total signal.
    pub fn areas(&self) -> Array2<f64> {
        let (profiles, totals) = (self.profiles(), self.factors[2].sum_axis(Axis(0)));
        Array2::from_shape_fn(self.factors[0].dim(), |(k, f)| {
            profiles[k].column(f).sum() * totals[f]
        })
    }

    /// The model's slices.
    pub fn to_slices(&self) -> Vec<Array2<f64>> {
        self.profiles().iter().map(|profiles| profiles.dot(&self.factors[2].t())).collect()
    }

    /// The model of new slices with the same weights, shapes and spectra, under the same loss.
    pub fn project(&self, slices: &[Block<'_>], observer: &mut dyn Observer) -> Result<Self> {
        let stack = Stack::new(slices)?;
        let (ours, theirs) = (self.factors[2].nrows(), stack.values.columns());
        require!(ours == theirs, "the slices have {theirs} columns, but the model has {ours}");
        let options = Parafac2 {
            rank: None,
            nonneg: !self.summary.constraints.is_empty(),
            controls: Controls { loss: self.summary.loss, ..Controls::default() },
        };
        search::fit(
            &stack,
            (&options, self.weights.len()),
            Some(self),
            &mut Monitor::new(observer, None),
        )
        .map(|found| found.0)
    }
}

/// Chooses the signs that the model leaves open: spectra sum to a positive number, amounts are
/// positive as far as they can be, and the shapes take the rest.
fn orient(factors: &mut [Matrix<f64>], projections: &mut [Matrix<f64>]) {
    let sign = |sum: f64| if sum < 0.0 { -1.0 } else { 1.0 };
    let rank = factors[0].columns();
    let turn = |factors: &mut [Matrix<f64>], mode: usize, signs: Vec<f64>| {
        [mode, 1].iter().for_each(|&mode| factors[mode].scale_columns(&signs));
    };
    turn(factors, 2, (0..rank).map(|f| sign(factors[2].column(f).sum())).collect());
    // A slice's amounts can change sign together, with its projection. They follow the largest slice's.
    let mut amounts = factors[0].clone();
    amounts.normalize_columns();
    let size = |k: usize| amounts.row(k).iter().map(|amount| amount.abs().sqrt()).sum::<f64>();
    let largest = (0..amounts.rows()).max_by(|&a, &b| size(a).total_cmp(&size(b))).unwrap_or(0);
    turn(factors, 0, amounts.row(largest).iter().copied().map(sign).collect());
    for (k, projection) in projections.iter_mut().enumerate() {
        let sign =
            sign(amounts.row(k).iter().zip(amounts.row(largest)).map(|(a, b)| a * sign(*b)).sum());
        factors[0].row_mut(k).iter_mut().for_each(|amount| *amount *= sign);
        projection.scale(sign);
    }
}

impl std::fmt::Display for Parafac2Fit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (rank, slices, width) =
            (self.weights.len(), self.projections.len(), self.factors[2].nrows());
        write!(out, "PARAFAC2 model of rank {rank} for {slices} slices of {width} columns")?;
        describe(&self.summary, out)?;
        self.rank_evidence.iter().try_for_each(|RankEvidence { rank, held_out_error, diverges }| {
            let note = if *diverges { ", but components cancel" } else { "" };
            write!(out, "\n  rank {rank}: held-out error {}{note}", text::number(*held_out_error))
        })
    }
}
