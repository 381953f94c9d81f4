//! Which slabs of a list are unlike the others. Its slabs differ in size a thousandfold, so each
//! one's residuals are held against what its own size would give.

use polyad_kernel::Field;

use super::Unlisted;
use crate::noise::median;
use crate::tuning::SIGNIFICANT;
use crate::{Fit, Loss};

/// An outlying slab has this many times the dispersion of its neighbours in size, at least.
const LEAST_RATIO: f64 = 4.0;
/// The slabs of like size that are compared with each other, and the fewest that can be.
const NEIGHBOURS: usize = 64;
const FEWEST: usize = 8;
/// Each slab's sum of squares gets that of this many typical entries added, so few cannot stand out.
const STEADYING: f64 = 10.0;

impl<T: Field> Fit<T> {
    /// The outlying slabs of `mode`, if this is the fit of a list. Where cells are missing, the
    /// entries that are outliers tell more, and no slab is named.
    pub(crate) fn overdispersed_slabs(&self, mode: usize) -> Option<Vec<usize>> {
        let (summary, model) = (&self.summary, &self.model);
        if summary.sparse.as_ref()?.unlisted == Unlisted::Missing || summary.loss != Loss::Poisson {
            return Some(Vec::new());
        }
        let (mut masses, mut cells) = (model.weights.clone(), 1.0);
        for (_, factor) in model.factors.iter().enumerate().filter(|(other, _)| *other != mode) {
            masses *= &factor.mapv(T::re).sum_axis(ndarray::Axis(0));
            cells *= factor.nrows() as f64;
        }
        let masses = model.factors[mode].mapv(T::re).dot(&masses);
        let mut slabs: Vec<_> = (0..masses.len()).filter(|&slab| masses[slab] > 0.0).collect();
        slabs.sort_by(|&a, &b| masses[a].total_cmp(&masses[b]));
        // Under Poisson noise, a slab's residual sum of squares is about its expected count.
        let dispersion = |&slab: &usize| {
            let squares = summary.slab_errors[mode][slab].unwrap_or(0.0).powi(2) * cells;
            ((squares + STEADYING) / (masses[slab] + STEADYING)).ln()
        };
        let groups = (slabs.len() / NEIGHBOURS).max(1);
        let mut outlying = Vec::new();
        for group in
            (0..groups).map(|at| &slabs[at * slabs.len() / groups..(at + 1) * slabs.len() / groups])
        {
            if group.len() < FEWEST {
                continue;
            }
            let logs: Vec<f64> = group.iter().map(dispersion).collect();
            let centre = median(logs.clone());
            let deviation = 1.48 * median(logs.iter().map(|log| (log - centre).abs()).collect());
            let limit = centre + (SIGNIFICANT * deviation).max(LEAST_RATIO.ln());
            outlying.extend(
                group.iter().zip(logs).filter(|(_, log)| *log > limit).map(|(&slab, _)| slab),
            );
        }
        outlying.sort_unstable();
        Some(outlying)
    }
}
