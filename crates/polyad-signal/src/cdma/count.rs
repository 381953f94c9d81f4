//! How many users stand out from the noise. The test is that of the largest eigenvalue (Johnstone,
//! 2001).
//!
//! Each user adds one direction to the matrix of symbol periods × (antennas · chips). Clipped noise
//! is nearly Gaussian, and gives no direction more energy than `(√rows + √columns)²` variances, the
//! edge of the Marchenko-Pastur law, but for a fluctuation of the Tracy-Widom law.

use polyad::algebra::{Linalg, Matrix, Op, compose, khatri_rao};
use polyad::robust::{residuals, spread};
use polyad::{c64, cancel, random};

use super::link::{Factors, GAINS, Link, SYMBOLS};
use super::search::clipped;

/// The fluctuation that is allowed, in Tracy-Widom units. Complex noise passes 1 once in 400 trials.
const FLUCTUATION: f64 = 1.0;
/// Clipped residuals of a fit are not quite even, which this ratio allows for.
const UNEVEN: f64 = 1.1;
/// Power iterations towards the strongest direction of the residuals.
const POWER_STEPS: usize = 20;
/// A robust fit of the directions ends when its residuals shrink by less than this, or after so many steps.
const LEAST_SHRINKAGE: f64 = 0.99;
const MOST_STEPS: usize = 100;
/// Users that are still missing count as noise, so the search goes this far past a failure.
const PATIENCE: usize = 2;
/// In working units, smaller residuals may be the rounding of single precision.
const ROUNDED: f64 = 2e-7;

/// The most energy, in variances, that noise of this shape gives one direction.
fn edge(rows: usize, columns: usize) -> f64 {
    let (a, b) = ((rows as f64).sqrt(), (columns as f64).sqrt());
    UNEVEN * (a + b) * (a + b + FLUCTUATION * (a.recip() + b.recip()).cbrt())
}

/// The mean energy of the entries, where `free` of them could vary.
fn variance(pulls: &Matrix<c64>, free: usize) -> f64 {
    (pulls.dot(pulls) / free.max(1) as f64).max(ROUNDED * ROUNDED)
}

/// The number of users, up to `most`.
pub(super) fn count(link: &Link, most: usize) -> usize {
    let (periods, size) = (link.shape[SYMBOLS], link.values.len() / link.shape[SYMBOLS]);
    let matrix = |values: Vec<c64>| Matrix::from_vec(periods, size, values);
    let (mut basis, mut model) = (Matrix::zeros(size, 0), Matrix::zeros(periods, size));
    let (mut pulls, mut count) = (matrix(clipped(&link.values)), 0);
    let mut rng = random::generator(0, 0);
    for users in 0..most.min(periods - 1) {
        let mut strongest = Matrix::from_fn(size, 1, |_, _| random::normal(&mut rng));
        let mut energy = 0.0;
        for _ in 0..POWER_STEPS {
            cancel::point();
            strongest = pulls.adjoint_times(&pulls.times(&strongest));
            energy = strongest.normalize_columns()[0];
        }
        let (rows, columns) = (periods - users, size - users);
        if energy > edge(rows, columns) * variance(&pulls, rows * columns) {
            count = users + 1;
        } else if users >= count + PATIENCE {
            break;
        }
        // Subspace iteration on the model plus its clipped residuals lowers Huber's cost.
        basis = c64::orthonormal(&basis.beside(&strongest));
        let mut width = f64::INFINITY;
        for _ in 0..MOST_STEPS {
            cancel::point();
            model.add_scaled(1.0, &pulls);
            basis = c64::orthonormal(&model.adjoint_times(&model.times(&basis)));
            model = model.times(&basis).product(Op::Plain, &basis, Op::Adjoint);
            let rest = residuals(&link.values, model.values().to_vec());
            pulls = matrix(clipped(&rest));
            if LEAST_SHRINKAGE * std::mem::replace(&mut width, spread(&rest, 0.75)) <= width {
                break;
            }
        }
    }
    count
}

/// For each user, whether the part of its signature that the others lack holds more than noise.
/// The weakest is dropped until one does.
pub(super) fn significant(link: &Link, factors: &Factors) -> Vec<bool> {
    let (periods, users) = (link.shape[SYMBOLS], factors[SYMBOLS].columns());
    let signatures = khatri_rao(&factors[GAINS..]);
    let size = signatures.rows();
    let mut values = Matrix::from_vec(periods, size, clipped(&link.residuals(factors)));
    // Fitting decisions to noise takes less than one number a period from it.
    let noise = variance(&values, periods * size - (periods * users / 2).min(periods * size / 2));
    let limit = noise * edge(periods, if link.known_codes { link.shape[GAINS] } else { size });
    values.add_scaled(1.0, &Matrix::from_vec(periods, size, compose(factors)));
    let mut kept: Vec<usize> = (0..users).collect();
    while !kept.is_empty() {
        let mut own = signatures.select_columns(&kept);
        own.normalize_columns();
        let mut gram = own.adjoint_times(&own);
        gram.shift(1e-10);
        let mut filters = own.times(&gram.semidefinite_inverse());
        filters.normalize_columns();
        let norms = values.product(Op::Plain, &filters, Op::Conjugate).column_norms();
        match (0..kept.len()).min_by(|&f, &g| norms[f].total_cmp(&norms[g])) {
            Some(weakest) if norms[weakest].powi(2) <= limit => kept.remove(weakest),
            _ => break,
        };
    }
    (0..users).map(|user| kept.contains(&user)).collect()
}
