//! Starts for the receiver, and the repair of users that a start has missed.

use polyad::algebra::{Linalg, Matrix, Op, compose, free_parameters, khatri_rao, unfold};
use polyad::ndarray::ArrayView3;
use polyad::robust::{ROUNDING, Weigher, spread};
use polyad::{Init, Options, Result, c64};

use super::link::{CODES, Factors, GAINS, Link, SYMBOLS};

/// Further starts while the decisions explain the data worse than an unconstrained model does.
const MOST_STARTS: u64 = 6;
/// Decisions are doubted when free symbols gain this many standard errors more than chance does, …
const DOUBT: f64 = 4.0;
/// … or when a direction of the residuals has this multiple of the most that noise gives one.
const EDGE_MARGIN: f64 = 1.3;
/// Power iterations towards that direction.
const POWER_STEPS: usize = 10;
/// Sweeps that fit the gains and unconstrained symbols to known codes.
const KNOWN_CODE_SWEEPS: usize = 15;
/// Residuals are clipped at this multiple of their upper quartile before any least squares.
const CLIP: f64 = 1.5;

/// Decisions, with the channel, the noise law and the residuals that go with them.
struct Candidate {
    factors: Factors,
    law: Weigher,
    residuals: Vec<c64>,
}

impl Candidate {
    /// Slices the unconstrained symbols of some users, and iterates all decisions.
    fn new(link: &Link, mut factors: Factors, unsliced: impl IntoIterator<Item = usize>) -> Self {
        unsliced.into_iter().for_each(|user| link.slice(&mut factors, user));
        let (law, residuals) = link.iterate_decisions(&mut factors);
        Self { factors, law, residuals }
    }

    /// Becomes `rival` if that is better, and says whether it was so by more than chance.
    fn challenge(&mut self, rival: Self) -> bool {
        let gain = self.law.cost(&self.residuals) - self.law.cost(&rival.residuals);
        let chance = spread(&self.residuals, 0.5).powi(2) * self.factors[SYMBOLS].columns() as f64;
        if gain > 0.0 {
            *self = rival;
        }
        gain > chance
    }

    /// Whether the residuals hold more than noise: freeing the symbols from the alphabet gains too
    /// much, or one direction stands out, as that of a missed user does. Both look at clipped
    /// residuals, which are nearly Gaussian under any law.
    fn is_doubtful(&self, link: &Link) -> bool {
        if spread(&self.residuals, 0.9) < 1e3 * ROUNDING {
            return false;
        }
        let (periods, users) = (link.shape[SYMBOLS], self.factors[SYMBOLS].columns());
        let pulls =
            Matrix::from_vec(periods, self.residuals.len() / periods, clipped(&self.residuals));
        let variance = pulls.dot(&pulls) / self.residuals.len() as f64;
        let energy = |basis: &Matrix<c64>| {
            let inside = pulls.product(Op::Plain, basis, Op::Conjugate);
            inside.dot(&inside) / variance
        };
        let freed = (periods * users) as f64;
        let signatures = c64::orthonormal(&khatri_rao(&self.factors[GAINS..]));
        let mut strongest = signatures.first_columns(1);
        for _ in 0..POWER_STEPS {
            let scores = pulls.product(Op::Plain, &strongest, Op::Conjugate);
            strongest = pulls.product(Op::Transpose, &scores, Op::Conjugate);
            strongest.normalize_columns();
        }
        let edge = ((periods as f64).sqrt() + (pulls.columns() as f64).sqrt()).powi(2);
        energy(&signatures) > freed + DOUBT * freed.sqrt()
            || energy(&strongest) > EDGE_MARGIN * edge
    }
}

/// The best decisions found, and whether they stay doubtful.
pub(super) fn receive(
    link: &Link,
    users: usize,
    codes: Option<&Matrix<c64>>,
    seed: u64,
) -> Result<(Factors, bool)> {
    let fit = |options: Options, values: &[c64]| -> Result<Factors> {
        let x = ArrayView3::from_shape(link.shape, values).expect("the lengths agree");
        Ok(options.fit(&x)?.model.scaled_factors())
    };
    let start = |attempt: u64| -> Result<Candidate> {
        let options = Options::new(users).seed(seed.wrapping_add(attempt));
        let blind_fits = free_parameters(&link.shape, users, false) < link.values.len();
        let factors = match codes {
            Some(codes) if attempt == 0 || !blind_fits => fit_to_codes(link, despread(link, codes)),
            Some(codes) => fit_to_codes(link, match_codes(fit(options, &link.values)?, codes)?),
            None if attempt == 0 => fit(options, &link.values)?,
            // An impulse cannot capture a component of clipped data.
            None => fit(options.init(Init::Random), &clipped(&link.values))?,
        };
        let mut candidate = Candidate::new(link, factors, 0..users);
        repair(link, &mut candidate);
        Ok(candidate)
    };
    let mut best = start(0)?;
    for attempt in 1..MOST_STARTS {
        if !best.is_doubtful(link) {
            return Ok((best.factors, false));
        }
        best.challenge(start(attempt)?);
    }
    let doubtful = best.is_doubtful(link);
    Ok((best.factors, doubtful))
}

pub(super) fn clipped(values: &[c64]) -> Vec<c64> {
    let weigher = Weigher::clipping(CLIP * spread(values, 0.75));
    weigher.pulls(values)
}

/// The leading left singular vector of a matrix with few rows, and the matrix's projection on it.
fn leading(matrix: &Matrix<c64>) -> (Vec<c64>, Matrix<c64>) {
    let gram = matrix.product(Op::Plain, matrix, Op::Adjoint);
    let vectors =
        c64::hermitian_eigen(&gram).map_or_else(|| Matrix::identity(gram.rows()), |e| e.1);
    let vector = vectors.first_columns(1);
    let projection = vector.adjoint_times(matrix);
    (vector.into_vec(), projection)
}

fn set_column(matrix: &mut Matrix<c64>, column: usize, values: &[c64]) {
    values.iter().enumerate().for_each(|(row, &value)| matrix[(row, column)] = value);
}

/// Gives `user` the strongest gains and symbols in `values` after the chips are combined by `filter`.
fn extract(link: &Link, values: &[c64], filter: &[c64], factors: &mut Factors, user: usize) {
    let [periods, antennas, chips] = link.shape;
    let combined = Matrix::from_fn(antennas, periods, |antenna, t| {
        values[(t * antennas + antenna) * chips..]
            .iter()
            .zip(filter)
            .map(|(v, w)| v * w.conj())
            .sum()
    });
    let (gains, symbols) = leading(&combined);
    set_column(&mut factors[GAINS], user, &gains);
    set_column(&mut factors[SYMBOLS], user, symbols.values());
}

/// A start from known codes alone, by a regularised decorrelator.
fn despread(link: &Link, codes: &Matrix<c64>) -> Factors {
    /// Keeps the decorrelator finite when there are more users than chips.
    const RIDGE: f64 = 0.01;
    let users = codes.columns();
    let mut gram = codes.adjoint_times(codes);
    gram.shift(RIDGE);
    let filters = codes.times(&gram.semidefinite_inverse()).transpose();
    let zeros = |mode: usize| Matrix::zeros(link.shape[mode], users);
    let (mut factors, values) =
        (vec![zeros(SYMBOLS), zeros(GAINS), codes.clone()], clipped(&link.values));
    (0..users).for_each(|user| extract(link, &values, filters.row(user), &mut factors, user));
    factors
}

/// Puts the components of a blind fit in the order of the known codes, which replace theirs.
fn match_codes(blind: Factors, codes: &Matrix<c64>) -> Result<Factors> {
    let overlaps = codes.adjoint_times(&blind[CODES]);
    let order = polyad::assign(&overlaps.map(|overlap| overlap.norm()))?;
    let mut gains = blind[GAINS].select_columns(&order);
    gains.scale_columns(
        &order.iter().enumerate().map(|(f, &g)| overlaps[(f, g)]).collect::<Vec<_>>(),
    );
    Ok(vec![blind[SYMBOLS].select_columns(&order), gains, codes.clone()])
}

fn fit_to_codes(link: &Link, mut factors: Factors) -> Factors {
    for _ in 0..KNOWN_CODE_SWEEPS {
        let weigher = Weigher::clipping(CLIP * spread(&link.residuals(&factors), 0.75));
        link.improve(&mut factors, SYMBOLS, &weigher);
        link.improve_channel(&mut factors, &weigher);
    }
    factors
}

/// Looks for each user afresh in what the others leave, while the decisions are doubtful. This
/// finds a user that the start had merged with another, or had given up for an impulse.
fn repair(link: &Link, best: &mut Candidate) {
    /// Alternating steps of the rank-one fit that finds the user.
    const STEPS: usize = 4;
    let users = best.factors[SYMBOLS].columns();
    let mut failures = 0;
    for user in (0..users).cycle().take(3 * users) {
        if failures == users || (failures == 0 && !best.is_doubtful(link)) {
            return;
        }
        let mut factors = best.factors.clone();
        let mut rest =
            compose(&factors.iter().map(|f| f.select_columns(&[user])).collect::<Vec<_>>());
        rest.iter_mut().zip(clipped(&best.residuals)).for_each(|(own, residual)| *own += residual);
        let by_chip = unfold(&rest, &link.shape, CODES);
        let mut code: Vec<c64> = if link.known_codes {
            factors[CODES].column(user).collect()
        } else {
            leading(&by_chip).0
        };
        extract(link, &rest, &code, &mut factors, user);
        for _ in (0..STEPS).filter(|_| !link.known_codes) {
            let others = [SYMBOLS, GAINS].map(|mode| factors[mode].select_columns(&[user]));
            let mut column = by_chip.product(Op::Plain, &khatri_rao(&others), Op::Conjugate);
            column.normalize_columns();
            code = column.into_vec();
            extract(link, &rest, &code, &mut factors, user);
        }
        set_column(&mut factors[CODES], user, &code);
        // Free symbols let users that share a component pull apart.
        for _ in 0..STEPS {
            link.improve(&mut factors, SYMBOLS, &best.law);
            link.improve_channel(&mut factors, &best.law);
        }
        let improved = best.challenge(Candidate::new(link, factors, 0..users));
        failures = if improved { 0 } else { failures + 1 };
    }
}
