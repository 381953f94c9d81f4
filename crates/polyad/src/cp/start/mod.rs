//! First models: from a compressed core or a thinned array, by algebra or at random.

pub(crate) mod algebraic;
pub(crate) mod compress;
mod core_source;
mod diagonalise;
pub(crate) mod pilot;
pub(crate) mod search;

use polyad_kernel::{Field, Matrix};

use crate::algebra::{balance, inner_product};
use crate::constraint::Rules;
use crate::random::{self, Generator};

/// Random factors whose model has this sum of squares.
pub(crate) fn random_model<T: Field>(
    rng: &mut Generator,
    shape: &[usize],
    rank: usize,
    energy: f64,
    rules: &Rules<T>,
) -> Vec<Matrix<T>> {
    let mut factors = random::factors(rng, shape, rank);
    rules.fold(&mut factors);
    let own = inner_product(&factors, &factors);
    factors[0].scale((energy / own).sqrt());
    balance(&mut factors);
    factors
}
