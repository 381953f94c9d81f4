//! Sets of matrices of the form `A diag(p) Aᴴ`, whose symmetric PARAFAC factor is the mixing `A`.
//! They are those of SOBI (Belouchrani et al., 1997), of Pham and Cardoso (2001), and of JADE
//! (Cardoso and Souloumiac, 1993).

use polyad::algebra::{Matrix, Op, Rows};
use polyad::{Field, Result, Threads, cancel};

use super::{Statistic, symmetric};
use crate::joint::diagonalize;

/// Short lags tell broad spectra apart, and long ones narrow spectra.
const LAGS: [usize; 16] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 22, 32, 45, 64, 90];
/// A lag is at most this share of the recording.
const LONGEST_LAG: usize = 8;
/// Cumulants and blocks take time in proportion to the fourth power of the sources. With more than
/// this, they are formed only if asked for, and then only the slices next to the diagonal.
pub(super) const FEW: usize = 12;
/// Samples in one product of the cumulants, which bounds its memory.
const PANEL: usize = 1024;
/// The stretches of time that are dealt in turn to two halves.
const STRETCHES: usize = 16;

/// The samples in a block over which a source's variance counts as constant.
pub(super) fn block_length(samples: usize, sources: usize) -> usize {
    /// Speech, EEG and the like keep their power for some hundred samples at least.
    const MOST_BLOCKS: usize = 200;
    (samples / MOST_BLOCKS).max(64).max(8 * sources).min(samples.div_ceil(2))
}

/// The demixing matrix, with rows of unit norm, of samples whose signal part is white. Rows that are
/// not `kept` are zero.
pub(super) fn demixing<T: Field>(
    statistic: Statistic,
    z: &Matrix<T>,
    kept: &[bool],
) -> Result<Matrix<T>> {
    Ok(match statistic {
        Statistic::Blocks => symmetric::unit_rows(&diagonalize(&blocks(z), z.columns())?.demixing),
        Statistic::Lags => Lags::new(z, kept).demixing(),
        Statistic::Cumulants | Statistic::Auto => symmetric::demixing(cumulants(z, kept)),
    })
}

/// `Σ_t z[t + lag] z[t]ᴴ` over these `times`.
fn correlation<T: Field>(z: &Matrix<T>, times: std::ops::Range<usize>, lag: usize) -> Matrix<T> {
    cancel::point();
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

/// For each lag, the parts of its covariance from the even and from the odd stretches of time.
pub(super) struct Lags<T>(Vec<[Matrix<T>; 2]>);

impl<T: Field> Lags<T> {
    pub fn new(z: &Matrix<T>, kept: &[bool]) -> Self {
        let fits = |&lag: &usize| lag == 1 || lag * LONGEST_LAG <= z.rows();
        let lags: Vec<usize> = LAGS.into_iter().filter(fits).collect();
        Self(Threads::ALL.map(lags.len(), |n| {
            let (lag, times) = (lags[n], z.rows() - lags[n]);
            let pairs = kept.iter().zip(&kept[lag..]).filter(|(early, late)| **early && **late);
            let share = (pairs.count().max(1) as f64).recip();
            let mut halves = [(); 2].map(|()| Matrix::zeros(z.columns(), z.columns()));
            for k in 0..STRETCHES {
                let stretch = k * times / STRETCHES..(k + 1) * times / STRETCHES;
                halves[k % 2].add_scaled(share, &correlation(z, stretch, lag));
            }
            halves
        }))
    }

    pub fn demixing(&self) -> Matrix<T> {
        let covariance = |[even, odd]: &[Matrix<T>; 2]| {
            let mut sum = even.clone();
            sum.add_scaled(1.0, odd);
            if !T::COMPLEX {
                sum.add_scaled(1.0, &sum.transpose());
                sum.scale(0.5);
            }
            sum
        };
        symmetric::demixing(self.0.iter().map(covariance).collect())
    }

    /// Whether some outputs lead others, as the rhythms of a brain do. The skew parts of the
    /// covariances then agree between the halves, where otherwise they are chance.
    pub fn show_delays(&self, demixing: &Matrix<T>) -> bool {
        /// The agreement runs from −1 to 1. It must pass this, and so much over the root of the
        /// number of pairs, which is three standard errors if all lags say the same.
        const CLEAR: (f64, f64) = (0.1, 2.0);
        let size = demixing.rows();
        let pairs = (0..size).flat_map(|i| (0..i).map(move |j| (i, j)));
        let agreement = |halves: &[Matrix<T>; 2]| -> f64 {
            let halves = halves.each_ref().map(|half| symmetric::transformed(demixing, half));
            let of_pair = |(i, j): (usize, usize)| {
                let [a, b] = halves.each_ref().map(|half| half[(i, j)] - half[(j, i)].conj());
                2.0 * (a * b.conj()).re() / (a.abs2() + b.abs2() + f64::MIN_POSITIVE)
            };
            pairs.clone().map(of_pair).sum()
        };
        // At long lags every correlation has died away.
        let (short, count) = (&self.0[..self.0.len().div_ceil(2)], pairs.clone().count() as f64);
        let mean = short.iter().map(agreement).sum::<f64>() / (count * short.len() as f64);
        mean > CLEAR.0.max(CLEAR.1 / count.sqrt())
    }
}

/// The slices `cum(z_i, z_j*, z_p, z_q*)` for `q ≤ p`. Gaussian noise adds nothing to them.
fn cumulants<T: Field>(z: &Matrix<T>, kept: &[bool]) -> Vec<Matrix<T>> {
    let size = z.columns();
    let band = if size <= FEW { size } else { 2 };
    let share = 1.0 / kept.iter().filter(|&&kept| kept).count() as f64;
    let [mut plain, mut pseudo] =
        [Op::Conjugate, Op::Plain].map(|op| z.product(Op::Transpose, z, op));
    plain.scale(share);
    pseudo.scale(share);
    let slice = |(p, q): (usize, usize)| {
        let mut sum = Matrix::zeros(size, size);
        for panel in z.values().chunks(PANEL * size) {
            cancel::point();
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
