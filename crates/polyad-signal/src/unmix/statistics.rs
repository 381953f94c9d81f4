//! Sets of matrices of the form `A diag(p) Aᴴ`, and the symmetric PARAFAC fit that finds `A`.

use polyad::algebra::{Matrix, Op, Rows};
use polyad::ndarray::ArrayView3;
use polyad::{Field, Init, Loss, Options, Result};

use super::Statistic;
use crate::joint::diagonalize;

/// Short lags tell broad spectra apart, and long ones narrow spectra.
const LAGS: [usize; 16] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 22, 32, 45, 64, 90];
/// A lag is at most this share of the recording.
const LONGEST_LAG: usize = 8;
/// With more sources than this, only the cumulant slices next to the diagonal are formed.
const ALL_SLICES: usize = 12;
/// Samples in one product of the cumulants, which bounds its memory.
const PANEL: usize = 1024;
/// A set that needs more iterations than this does not tell the sources apart.
const MOST_ITERATIONS: usize = 100;

/// The samples in a block over which a source's variance counts as constant.
pub(super) fn block_length(samples: usize, sources: usize) -> usize {
    /// Speech, EEG and the like keep their power for some hundred samples at least.
    const MOST_BLOCKS: usize = 200;
    (samples / MOST_BLOCKS).max(64).max(8 * sources).min(samples.div_ceil(2))
}

/// The mixing matrix of samples whose signal part is white. Rows that are not `kept` are zero.
pub(super) fn mixing<T: Field>(
    statistic: Statistic,
    z: &Matrix<T>,
    kept: &[bool],
) -> Result<Matrix<T>> {
    let set = match statistic {
        Statistic::Blocks => return Ok(diagonalize(&blocks(z), z.columns())?.mixing),
        Statistic::Lags => lags(z, kept),
        Statistic::Cumulants | Statistic::Auto => cumulants(z, kept),
    };
    symmetric_fit(set)
}

/// `Σ_t z[t + lag] z[t]ᴴ` over these `times`.
fn correlation<T: Field>(z: &Matrix<T>, times: std::ops::Range<usize>, lag: usize) -> Matrix<T> {
    let mut sum = Matrix::zeros(z.columns(), z.columns());
    let later = z.row_range(times.start + lag..times.end + lag);
    T::multiply(&mut sum, false, (later, Op::Transpose), (z.row_range(times), Op::Conjugate));
    sum
}

fn blocks<T: Field>(z: &Matrix<T>) -> Vec<Matrix<T>> {
    let count = (z.rows() / block_length(z.rows(), z.columns())).max(2);
    (0..count)
        .map(|k| correlation(z, k * z.rows() / count..(k + 1) * z.rows() / count, 0))
        .collect()
}

fn lags<T: Field>(z: &Matrix<T>, kept: &[bool]) -> Vec<Matrix<T>> {
    let covariance = |lag: usize| {
        let pairs = kept.iter().zip(&kept[lag..]).filter(|(early, late)| **early && **late).count();
        let mut sum = correlation(z, 0..z.rows() - lag, lag);
        if !T::COMPLEX {
            sum.add_scaled(1.0, &sum.transpose());
        }
        sum.scale(T::PARTS as f64 * 0.5 / pairs.max(1) as f64);
        sum
    };
    LAGS.into_iter()
        .filter(|&lag| lag == 1 || lag * LONGEST_LAG <= z.rows())
        .map(covariance)
        .collect()
}

/// The slices `cum(z_i, z_j*, z_p, z_q*)` for `q ≤ p`. Gaussian noise adds nothing to them.
fn cumulants<T: Field>(z: &Matrix<T>, kept: &[bool]) -> Vec<Matrix<T>> {
    let size = z.columns();
    let band = if size <= ALL_SLICES { size } else { 2 };
    let share = 1.0 / kept.iter().filter(|&&kept| kept).count() as f64;
    let [mut plain, mut pseudo] =
        [Op::Conjugate, Op::Plain].map(|op| z.product(Op::Transpose, z, op));
    plain.scale(share);
    pseudo.scale(share);
    let slice = |(p, q): (usize, usize)| {
        let mut sum = Matrix::zeros(size, size);
        for panel in z.values().chunks(PANEL * size) {
            let weigh = |row: &[T]| row[p] * row[q].conj();
            let weighted = Matrix::from_fn(panel.len() / size, size, |t, i| {
                panel[t * size + i] * weigh(&panel[t * size..])
            });
            T::multiply(
                &mut sum,
                true,
                (weighted.all(), Op::Transpose),
                (Rows::new(panel, size), Op::Conjugate),
            );
        }
        // A slice off the diagonal stands for its mirror image too.
        let weight = if p == q { 1.0 } else { std::f64::consts::SQRT_2 };
        Matrix::from_fn(size, size, |i, j| {
            let gaussian = plain[(i, j)] * plain[(p, q)]
                + plain[(i, q)] * plain[(p, j)]
                + pseudo[(i, p)] * pseudo[(j, q)].conj();
            (sum[(i, j)].scale(share) - gaussian).scale(weight)
        })
    };
    (0..size)
        .flat_map(|p| ((p + 1).saturating_sub(band)..=p).map(move |q| (p, q)))
        .map(slice)
        .collect()
}

/// Fits the set together with the identity, which is the covariance of the signal. That places a
/// source of which the set says nothing.
fn symmetric_fit<T: Field>(mut set: Vec<Matrix<T>>) -> Result<Matrix<T>> {
    let size = set[0].rows();
    let mut identity = Matrix::identity(size);
    identity.scale(
        (set.iter().map(|matrix| matrix.dot(matrix)).sum::<f64>() / size as f64).sqrt().max(1.0),
    );
    set.push(identity);
    let values: Vec<T> = set.iter().flat_map(|matrix| matrix.values().iter().copied()).collect();
    let stack =
        ArrayView3::from_shape((set.len(), size, size), &values).expect("the lengths agree");
    let options = Options::new(size).loss(Loss::L2).init(Init::Algebraic).starts(1);
    let factors = options.max_iter(MOST_ITERATIONS).fit(&stack)?.model.matrices();
    // The last two factors estimate A and its conjugate, each column with a phase of its own.
    let overlaps = factors[2].product(Op::Transpose, &factors[1], Op::Plain);
    Ok(Matrix::from_fn(size, size, |i, f| {
        factors[1][(i, f)] + factors[2][(i, f)].conj() * overlaps[(f, f)]
    }))
}
