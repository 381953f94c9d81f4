//! Batch fits for a tracker: its start, and its recovery from an abrupt change.

use polyad_kernel::{Field, Matrix};

use super::state::{State, window};
use super::step::{bound, sample_observed};
use super::{FULL_STRENGTH, IDLE_STRENGTH, Tracker};
use crate::algebra::{compose, free_parameters, grams, khatri_rao};
use crate::robust::{ROUNDING, Weigher, misfit, quantile, regress, residuals, spread};
use crate::{Options, Result};

/// While a component is idle, a fresh fit looks for its successor once in this many windows.
const IDLE_WINDOWS: usize = 8;
/// A fresh fit must gain this many noise variances for each parameter. On noise alone it gains
/// about one for each mode.
const LEAST_GAIN: f64 = 6.0;

impl<T: Field> Tracker<T> {
    /// The factors, with unit columns, and the time rows of a batch fit. Each row of `slices` is
    /// a slice.
    pub(super) fn fit(&self, slices: &Matrix<T>) -> Result<(Vec<Matrix<T>>, Matrix<T>)> {
        let shape = [vec![slices.rows()], self.shape()].concat();
        let x = ndarray::ArrayView::from_shape(shape, slices.values()).expect("the lengths agree");
        let mut factors = Options::new(self.rank()).fit(&x)?.model.scaled_factors();
        let rows = factors.remove(0);
        Ok((factors, rows))
    }

    /// Takes over a batch fit, as if its slices had come one at a time.
    pub(super) fn adopt(&mut self, factors: Vec<Matrix<T>>, rows: &Matrix<T>, slices: &Matrix<T>) {
        let (rank, state) = (self.rank(), &mut self.0);
        let informative = |&t: &usize| slices.row(t).iter().any(|value| value.abs2() > 0.0);
        let times: Vec<usize> = (0..slices.rows()).filter(informative).collect();
        let residuals =
            residuals(slices.values(), compose(&[std::slice::from_ref(rows), &factors].concat()));
        let samples: Vec<Vec<T>> = times
            .iter()
            .map(|&t| {
                sample_observed(&residuals[t * slices.columns()..][..slices.columns()], t as u64)
            })
            .collect();
        let sizes: Vec<f64> = samples.iter().map(|sample| spread(sample, 0.5)).collect();
        state.learn_law(&samples.concat());
        state.level = quantile(sizes.iter().copied(), 0.5).max(ROUNDING);
        state.ceiling = quantile(times.iter().map(|&t| bound(rows.row(t))), 0.5).max(state.level);
        state.strengths.fill(FULL_STRENGTH);
        state.grams.iter_mut().for_each(|gram| gram.values_mut().fill(T::ZERO));
        let (grams, active) = (grams(&factors), vec![true; rank]);
        for (&t, size) in times.iter().zip(sizes) {
            let precision = state.stiffness * (state.reach * size.max(state.level)).powi(-2);
            state.absorb(&grams, rows.row(t), &active, precision);
        }
        state.factors = factors;
    }

    /// Compares the model with a fresh fit of the last slices, if they have long failed to suit it
    /// or a component has long been idle. The fit replaces the model only if it is far better, so
    /// a run of corrupt slices or louder noise changes nothing but the noise level.
    pub(super) fn recover_if_lost(&mut self) {
        let (window, state) = (window(self.rank()), &mut self.0);
        let idle = state.strengths.iter().any(|&strength| strength <= IDLE_STRENGTH);
        let due = state.strikes >= window || (idle && state.unchecked >= IDLE_WINDOWS * window);
        if !due || state.recent.is_empty() {
            return;
        }
        let slices = state.recent_slices();
        let design = khatri_rao(&state.factors);
        let old: Vec<T> = (0..slices.rows())
            .flat_map(|t| regress(&design, slices.row(t), state.reach, 0.0).1)
            .collect();
        // Nothing changes before the fit has ended, since it may be cancelled.
        let (fresh, state) = (self.fit(&slices), &mut self.0);
        (state.strikes, state.unchecked, state.level) = (0, 0, spread(&old, 0.5).max(ROUNDING));
        // Slices that no fit accepts, such as ones that are mostly missing, leave the model as it is.
        let Ok((mut factors, mut rows)) = fresh else { return };
        let design = khatri_rao(&factors);
        let new: Vec<T> =
            (0..slices.rows()).flat_map(|t| misfit(&design, slices.row(t), rows.row(t))).collect();
        let weigher = Weigher::learn(&new, 1.0);
        let moments = weigher.moments(&new, 1.0);
        let variance =
            (moments.variance * moments.stiffness * moments.weight).max(ROUNDING.powi(2));
        let shape = [vec![slices.rows()], self.shape()].concat();
        let parameters = free_parameters(&shape, self.rank(), T::COMPLEX) as f64;
        if weigher.cost(&old) - weigher.cost(&new) > LEAST_GAIN * parameters * variance {
            align(&mut factors, &mut rows, &self.0.factors);
            self.adopt(factors, &rows, &slices);
            self.0.restarts += 1;
        }
    }
}

impl<T: Field> State<T> {
    fn recent_slices(&self) -> Matrix<T> {
        Matrix::from_fn(self.recent.len(), self.recent[0].0.len(), |t, at| self.recent[t].0[at])
    }
}

/// Gives each new component the place and the phases of the old one that it most resembles.
fn align<T: Field>(factors: &mut [Matrix<T>], rows: &mut Matrix<T>, old: &[Matrix<T>]) {
    let rank = rows.columns();
    let overlaps: Vec<_> = old.iter().zip(&*factors).map(|(a, b)| a.adjoint_times(b)).collect();
    let likeness = Matrix::from_fn(rank, rank, |f, g| {
        overlaps.iter().map(|overlap| overlap[(f, g)].abs2()).sum::<f64>()
    });
    let Ok(order) = crate::assign(&likeness) else { return };
    *rows = rows.select_columns(&order);
    for (factor, overlap) in factors.iter_mut().zip(&overlaps) {
        let phase = |value: T| {
            if value.abs().is_normal() { value.scale(1.0 / value.abs()) } else { T::ONE }
        };
        let phases: Vec<T> = (0..rank).map(|f| phase(overlap[(f, order[f])])).collect();
        *factor = factor.select_columns(&order);
        factor.scale_columns(&phases.iter().map(|phase| phase.conj()).collect::<Vec<_>>());
        rows.scale_columns(&phases);
    }
}
