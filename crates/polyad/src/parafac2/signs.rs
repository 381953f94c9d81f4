//! The signs of the amounts, which no small step can change (Helwig, 2013). A start tries the other
//! sign of each at its end. Where many are negative, simulated annealing finds them.

use std::ops::Range;

use polyad_kernel::batch::{LANES, Real};
use polyad_kernel::simd::vectorized;
use polyad_kernel::{Linalg, Matrix};
use rand::RngExt;

use super::procrustes::Procrustes;
use super::solve::{Compressed, Factors, UNRESOLVED};
use crate::constraint::Rule;
use crate::optim::observer::Monitor;
use crate::random::{self, Generator};

/// The rounds of an annealing, and the steps after each.
const ROUNDS: usize = 80;
const STEPS: usize = 2;
/// The first temperature is drawn from between these powers of two, in sums of squares that the model
/// leaves of a slice. It falls evenly to 0.
const HOTTEST: Range<f64> = -1.0..2.5;
/// Noise and baselines can put this share of the energy of intensities below zero.
const LEAST_NEGATIVE: f64 = 0.02;

/// Changes the sign of each amount whose slice's sum of squares then falls by more than a draw of
/// `threshold`, and says whether any did. The `spectra` are in the coordinates of the slices.
fn flip(
    states: &mut [Procrustes<'_>],
    factors: &mut Factors,
    spectra: &Matrix<f64>,
    mut threshold: impl FnMut() -> f64,
) -> bool {
    let (mut overlap, mut has_changed) = (factors[1].gram(), false);
    overlap.hadamard(&factors[2].gram());
    vectorized(
        #[inline(always)]
        || {
            for (number, state) in states.iter_mut().enumerate() {
                state.load(&factors[0], number);
                state.score(spectra);
                let mut inner = state.decompose(&factors[1]);
                for f in 0..overlap.rows() {
                    let (amount, mut shared) = (state.amounts[f], Real::ZERO);
                    for g in (0..overlap.rows()).filter(|&g| g != f) {
                        shared += state.amounts[g] * amount * overlap[(f, g)];
                    }
                    state.amounts[f] = amount * -1.0;
                    let flipped = state.decompose(&factors[1]);
                    let gain = (flipped - inner) * 2.0 + shared * 4.0;
                    state.amounts[f] = amount;
                    for (lane, k) in (number * LANES..factors[0].rows()).take(LANES).enumerate() {
                        if gain.0[lane] > threshold() + UNRESOLVED.sqrt() * inner.0[lane] {
                            (inner.0[lane], has_changed) = (flipped.0[lane], true);
                            state.amounts[f].0[lane] *= -1.0;
                            factors[0][(k, f)] *= -1.0;
                        }
                    }
                }
            }
        },
    );
    has_changed
}

/// Changes the sign of each amount whose slice then fits better, and says whether any did.
pub(super) fn mend(compressed: &Compressed, factors: &mut Factors) -> bool {
    let spectra = compressed.basis.adjoint_times(&factors[2]);
    flip(&mut compressed.states(spectra.columns()), factors, &spectra, || 0.0)
}

/// Whether enough of the data is negative for some amounts to be. Intensities are not, and there
/// other signs would only fit what the model lacks.
pub(super) fn may_be_mixed(data: &[f64], energy: f64) -> bool {
    let negative: f64 = data.iter().map(|value| value.min(0.0).powi(2)).sum();
    negative.min(energy - negative) > LEAST_NEGATIVE * energy
}

/// The slices' leading directions, each at the same size. A weak component's signs then count too.
pub(super) struct Whitened {
    slices: Compressed,
    /// From these coordinates to the data's.
    colouring: Matrix<f64>,
}

impl Whitened {
    /// From the leading eigenvalues and eigenvectors of the scores' Gram matrix.
    pub fn new(
        compressed: &Compressed,
        runs: &[Range<usize>],
        values: &[f64],
        vectors: &Matrix<f64>,
    ) -> Self {
        let sizes: Vec<f64> =
            values.iter().map(|value| value.max(UNRESOLVED * values[0]).sqrt()).collect();
        let (mut scores, mut colouring) =
            (compressed.scores.times(vectors), compressed.basis.times(vectors));
        scores.scale_columns(&sizes.iter().map(|size| size.recip()).collect::<Vec<_>>());
        colouring.scale_columns(&sizes);
        let energy = scores.dot(&scores);
        Self {
            slices: Compressed::new(scores, runs, Matrix::identity(sizes.len()), energy),
            colouring,
        }
    }

    /// A start for so many `slices`. Signs change at random, less so as the model improves.
    pub fn anneal(&self, slices: usize, rng: &mut Generator, monitor: &mut Monitor<'_>) -> Factors {
        let (rank, free) = (self.colouring.columns(), Rule::free());
        let spectra = f64::orthonormal(&random::factors(rng, &[rank], rank)[0]);
        let mut factors = vec![Matrix::filled(slices, rank, 1.0), Matrix::identity(rank), spectra];
        let (states, hottest) = (&mut self.slices.states(rank), rng.random_range(HOTTEST).exp2());
        for round in (0..ROUNDS).rev() {
            let mut cost = 0.0;
            for _ in 0..STEPS {
                cost = self.slices.step(states, &mut factors, [Some(&free); 3], true);
            }
            let temperature = hottest * round as f64 / ROUNDS as f64 * 2.0 * cost / slices as f64;
            let spectra = factors[2].clone();
            flip(states, &mut factors, &spectra, || {
                temperature * (1.0 / rng.random::<f64>() - 1.0).ln()
            });
            if !monitor.step(None) {
                break;
            }
        }
        factors[2] = self.colouring.times(&factors[2]);
        factors
    }
}
