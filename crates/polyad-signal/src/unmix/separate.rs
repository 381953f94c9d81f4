//! Chooses how white samples are separated.

use polyad::algebra::Matrix;
use polyad::{Field, Result};

use super::Statistic;
use super::lbfgs::maximize;
use super::likelihood::{Cues, Likelihood, log_volume};
use super::source::Source;
use super::statistics::{self, FEW, Lags};

/// Whitening a source amplifies the noise, and so the bias. The fit of coloured sources is finished
/// only if the noise has less than this share of the power of every output.
const MOST_NOISE: f64 = 1e-3;
/// Outputs whose entropy lies this far below a Gaussian's, on average, are told apart by their laws.
const FAR_FROM_GAUSSIAN: f64 = 0.005;

/// A demixing matrix, and what the likelihood makes of it.
struct Candidate<T> {
    statistic: Statistic,
    demixing: Matrix<T>,
    white_outputs: usize,
    /// The negative log-likelihood of a sample's real part, up to a constant. It is infinite if no
    /// output shows what the statistic relies on.
    cost: f64,
}

impl<T: Field> Candidate<T> {
    fn new(likelihood: &Likelihood<T>, statistic: Statistic, demixing: Matrix<T>) -> Self {
        let volume = log_volume(&demixing);
        if !volume.is_finite() {
            let identity = Self::new(likelihood, statistic, Matrix::identity(demixing.rows()));
            return Self { cost: f64::INFINITY, ..identity };
        }
        let sources = likelihood.models(&demixing);
        let shown = match statistic {
            Statistic::Lags => sources.iter().any(Source::is_coloured),
            Statistic::Blocks => sources.iter().any(Source::changes),
            Statistic::Cumulants | Statistic::Auto => true,
        };
        let entropy: f64 = sources.iter().map(|source| source.entropy).sum();
        let white_outputs = sources.iter().filter(|source| !source.is_coloured()).count();
        let cost = if shown { entropy - volume } else { f64::INFINITY };
        Self { statistic, demixing, white_outputs, cost }
    }

    fn or_better(self, rival: Self) -> Self {
        if rival.cost < self.cost { rival } else { self }
    }
}

/// The statistic that does best, and its demixing matrix for the white samples `z`, in which white
/// noise has the covariance `noise`.
pub(super) fn separate<T: Field>(
    asked: Statistic,
    z: &Matrix<T>,
    kept: &[bool],
    noise: &Matrix<T>,
) -> Result<(Statistic, Matrix<T>)> {
    let (size, auto) = (z.columns(), asked == Statistic::Auto);
    if size == 1 {
        return Ok((if auto { Statistic::Cumulants } else { asked }, Matrix::identity(1)));
    }
    let under = |cues: Cues| Likelihood::new(z, kept, noise, cues);
    let (first, demixing) = if auto {
        let lags = Lags::new(z, kept);
        let mut demixing = lags.demixing();
        if lags.show_delays(&demixing) {
            // No mixture of independent sources has such spectra, so they would mislead.
            let marginal = under(Cues::Marginal);
            let negentropy: f64 = marginal.models(&demixing).iter().map(|one| one.negentropy).sum();
            if negentropy > FAR_FROM_GAUSSIAN * size as f64 {
                maximize(&marginal, &mut demixing);
                return Ok((Statistic::Cumulants, demixing));
            }
        }
        (Statistic::Lags, demixing)
    } else {
        (asked, statistics::demixing(asked, z, kept)?)
    };
    let likelihood = under(Cues::All);
    let mut best = Candidate::new(&likelihood, first, demixing);
    for statistic in
        [Statistic::Cumulants, Statistic::Blocks].into_iter().filter(|_| auto && size <= FEW)
    {
        let demixing = statistics::demixing(statistic, z, kept)?;
        best = best.or_better(Candidate::new(&likelihood, statistic, demixing));
    }
    let quiet = likelihood.output_noise(&best.demixing).diagonal().all(|power| power < MOST_NOISE);
    if best.white_outputs == size {
        maximize(&under(Cues::White), &mut best.demixing);
    } else if quiet || best.white_outputs >= 2 {
        // No lag tells two white sources apart, so they need this step whatever the noise.
        maximize(&likelihood, &mut best.demixing);
    } else if auto && size > FEW {
        let mut demixing = best.demixing.clone();
        maximize(&under(Cues::White), &mut demixing);
        best = best.or_better(Candidate::new(&likelihood, Statistic::Cumulants, demixing));
    }
    let by_laws = auto && best.cost.is_infinite();
    Ok((if by_laws { Statistic::Cumulants } else { best.statistic }, best.demixing))
}
