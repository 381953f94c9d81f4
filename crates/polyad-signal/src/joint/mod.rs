//! Joint diagonalisation: the symmetric PARAFAC model `R_k = A diag(p_k) Aᴴ` of a set of covariance
//! matrices, fitted by Gaussian maximum likelihood. The criterion is that of Pham and Cardoso (2001).
//!
//! The sweeps work on eight sets at once, one in each SIMD lane. Speech separation fills the lanes
//! with neighbouring frequencies; [`diagonalize`] runs the same sweeps on one set.

pub(crate) mod blocks;
pub(crate) mod lanes;
pub(crate) mod matrices;

use polyad::algebra::Matrix;
use polyad::{Field, Result, cancel, require};

use blocks::Blocks;
use lanes::{Complex, Real, dot, wide};
use matrices::Matrices;

/// The most sensors. A sweep takes time in proportion to the fourth power of the sources.
pub(crate) const MAX_SENSORS: usize = 256;
/// Sweeps converge linearly, and a set that needs more has sources with nearly equal profiles.
const MOST_SWEEPS: usize = 200;
/// The fit ends when no power changes by more than this share in a sweep.
const TOLERANCE: f64 = 1e-7;
/// Added to each variance, relative to its mean, so that a silent block has a finite weight.
const VARIANCE_FLOOR: f64 = 1e-6;

/// A fitted model `R_k ≈ A diag(p_k) Aᴴ`. The sources' order and phases are arbitrary.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagonalization<T> {
    /// `A`, sensors × sources.
    pub mixing: Matrix<T>,
    /// `W` with `W A = I`, sources × sensors.
    pub demixing: Matrix<T>,
    /// `p`, matrices × sources. Each source has a mean power of about 1.
    pub powers: Matrix<f64>,
    /// Whether the powers stopped changing.
    pub converged: bool,
}

/// Fits `sources` sources to real or complex covariance matrices of equally many samples each.
///
/// The matrices must be Hermitian and positive semidefinite, as those of blocks of time or of
/// bands of frequency are; lagged covariances are not. With more sensors than sources, the model
/// lies in the principal subspace of their mean.
///
/// ```
/// use polyad::algebra::{Matrix, Op};
///
/// let mixing = Matrix::from_vec(2, 2, vec![1.0, 0.6, -0.4, 1.0]);
/// let covariances = [[1.0, 4.0], [3.0, 0.5], [2.0, 2.0]].map(|powers| {
///     let mut scaled = mixing.clone();
///     scaled.scale_columns(&powers);
///     scaled.product(Op::Plain, &mixing, Op::Adjoint)
/// });
/// let found = polyad_signal::joint::diagonalize(&covariances, 2)?;
/// let gains = found.demixing.times(&mixing);
/// assert!((gains[(0, 0)] * gains[(0, 1)]).abs() < 1e-9); // an output holds one source
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn diagonalize<T: Field>(
    covariances: &[Matrix<T>],
    sources: usize,
) -> Result<Diagonalization<T>> {
    let (count, unit) = (covariances.len(), check(covariances, sources)?);
    let sensors = covariances[0].rows();
    let widen = |matrix: &Matrix<T>| Matrices {
        rows: sensors,
        columns: sensors,
        values: matrix.values().iter().map(|v| Complex::splat(v.complex() / unit)).collect(),
    };
    let mut mean = Matrix::zeros(sensors, sensors);
    covariances.iter().for_each(|matrix| mean.add_scaled(1.0 / count as f64, matrix));
    let (whitening, colouring) = widen(&mean).whitening(sources);
    let whiten = |matrix| whitening.times(&widen(matrix)).times_adjoint(&whitening);
    let blocks = Blocks::new(sources, covariances.iter().map(whiten));

    let shares = vec![Real::splat(1.0 / count as f64); count];
    let mut demixing = Matrices::identity(sources);
    let (mut powers, mut converged) = (blocks.powers(&demixing), false);
    for _ in 0..MOST_SWEEPS {
        cancel::point();
        blocks.sweep(&mut demixing, &own_weights(powers.clone(), &shares, VARIANCE_FLOOR));
        let old = std::mem::replace(&mut powers, blocks.powers(&demixing));
        let [old, new] = [old, powers.clone()].map(|p| own_weights(p, &shares, VARIANCE_FLOOR));
        converged = old.iter().zip(&new).all(|(a, b)| (a.0[0] / b.0[0] - 1.0).abs() < TOLERANCE);
        if converged {
            break;
        }
    }
    let narrow = |matrix: Matrices, factor: f64| {
        Matrix::from_fn(matrix.rows, matrix.columns, |row, column| {
            let value = matrix[(row, column)].lane(0) * factor;
            T::new(value.re, value.im)
        })
    };
    Ok(Diagonalization {
        mixing: narrow(colouring.times(&demixing.inverse()), unit.sqrt()),
        demixing: narrow(demixing.times(&whitening), unit.sqrt().recip()),
        powers: Matrix::from_fn(count, sources, |k, n| powers[n * count + k].0[0]),
        converged,
    })
}

/// Returns the largest diagonal entry.
fn check<T: Field>(covariances: &[Matrix<T>], sources: usize) -> Result<f64> {
    require!(covariances.len() >= 2, "joint diagonalisation needs two or more matrices");
    let sensors = covariances[0].rows();
    require!(sensors <= MAX_SENSORS, "there are {sensors} sensors; the limit is {MAX_SENSORS}");
    require!(
        (1..=sensors).contains(&sources),
        "sources is {sources}; it must be from 1 to the number of sensors, {sensors}"
    );
    for (k, matrix) in covariances.iter().enumerate() {
        require!(
            matrix.rows() == sensors && matrix.columns() == sensors,
            "matrix {k} is not {sensors} × {sensors}"
        );
        require!(matrix.finite().is_some(), "matrix {k} has an entry that is not finite");
        require!(
            matrix.diagonal().all(|power| power >= 0.0),
            "matrix {k} has a negative diagonal entry, so it is not a covariance"
        );
    }
    let unit = covariances.iter().flat_map(Matrix::diagonal).fold(0.0, f64::max);
    require!(unit.is_normal(), "every covariance matrix is zero");
    Ok(unit)
}

/// The weights of a sweep in which each power, over its mean and plus `floor`, is its own variance.
/// `shares` weigh the blocks, and add up to 1.
pub(crate) fn own_weights(mut powers: Vec<Real>, shares: &[Real], floor: f64) -> Vec<Real> {
    wide!(for powers in powers.chunks_mut(shares.len()) {
        let scale = Real::ONE / dot(powers, shares);
        for (power, &share) in powers.iter_mut().zip(shares) {
            *power = share / (*power * scale + floor);
        }
    });
    powers
}

#[cfg(test)]
mod tests {
    use polyad::algebra::Op;
    use polyad::{c64, random};

    use super::*;

    fn recovers_exact_model<T: Field>(sensors: usize, sources: usize) {
        let mut rng = random::generator(1, sensors as u64);
        let mixing = Matrix::<T>::from_fn(sensors, sources, |_, _| random::normal(&mut rng));
        let model = |mixing: &Matrix<T>, powers: &[f64]| {
            let mut scaled = mixing.clone();
            scaled.scale_columns(&powers.iter().map(|&p| T::real(p)).collect::<Vec<_>>());
            scaled.product(Op::Plain, mixing, Op::Adjoint)
        };
        let powers =
            Matrix::from_fn(12, sources, |_, _| 1e9 * random::normal::<f64>(&mut rng).exp());
        let set: Vec<_> = (0..12).map(|k| model(&mixing, powers.row(k))).collect();
        let found = diagonalize(&set, sources).unwrap();
        assert!(found.converged);
        for (k, matrix) in set.iter().enumerate() {
            let mut error = model(&found.mixing, found.powers.row(k));
            error.add_scaled(-1.0, matrix);
            assert!(error.dot(&error) < 1e-12 * matrix.dot(matrix));
        }
        let mut error = found.demixing.times(&found.mixing);
        error.shift(-1.0);
        assert!(error.dot(&error) < 1e-12);
    }

    #[test]
    fn recovers_real_and_complex_models() {
        for (sensors, sources) in [(3, 1), (2, 2), (3, 3), (6, 4), (16, 8)] {
            recovers_exact_model::<f64>(sensors, sources);
            recovers_exact_model::<c64>(sensors, sources);
        }
    }

    #[test]
    fn a_set_that_lacks_rank_stays_finite() {
        let set = [1.0, 2.0, 0.0].map(|power| Matrix::filled(3, 3, power));
        let found = diagonalize(&set, 3).unwrap();
        assert!(found.mixing.finite().is_some() && found.demixing.finite().is_some());
    }
}
