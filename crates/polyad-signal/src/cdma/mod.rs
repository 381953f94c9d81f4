//! Blind reception of synchronous DS-CDMA, `x[a, t, c] = Σ_f gains[a, f] symbols[t, f] codes[c, f]`.
//! The model is that of Sidiropoulos, Giannakis and Bro (2000).
//!
//! A robust PARAFAC fit separates the users. Joint detection on the finite alphabet then alternates
//! with estimation of the channel, under the noise law that the residuals show.

mod constellation;
mod count;
mod link;
mod search;

use polyad::algebra::{Matrix, unfold};
use polyad::ndarray::{Array1, Array2};
use polyad::robust::read;
use polyad::{Block, Field, Result, c64, require, text};

use crate::outputs::doubts;
pub use constellation::Constellation;
use link::{CODES, Factors, GAINS, Link, SYMBOLS};

/// The most users. Detection grows with the cube of their number.
pub(crate) const MAX_USERS: usize = 64;
/// The most antennas, and the most chips. A start takes eigenvectors of that size.
const MAX_LENGTH: usize = 4096;
/// The most entries of the data times users: 2 GiB of complex numbers.
const MAX_WORK: usize = 1 << 27;

/// What the receiver knows.
///
/// ```
/// use polyad::{c64, ndarray::{Array3, array}};
/// use polyad_signal::cdma::{Constellation, Receiver};
///
/// let sent = |t: usize, user: usize| if (t * t / (3 + 4 * user)) % 2 == 0 { 1.0 } else { -1.0 };
/// let x = Array3::from_shape_fn((2, 40, 3), |(a, t, c)| {
///     c64::cis(a as f64) * sent(t, 0) + c64::cis(2.0 * c as f64 - a as f64) * sent(t, 1)
/// });
/// let pilots = array![[1.0, 1.0], [1.0, 1.0], [-1.0, 1.0]].mapv(c64::from);
/// let receiver =
///     Receiver { constellation: Constellation::Bpsk, pilots: Some(pilots), ..Receiver::new(2) };
/// let found = receiver.receive(&x)?;
/// assert!(found.symbols.indexed_iter().all(|((t, user), s)| s.re == sent(t, user)));
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receiver {
    /// The number of users. `None` takes it from the codes or pilots, or else estimates it.
    pub users: Option<usize>,
    /// Their alphabet.
    pub constellation: Constellation,
    /// Chips × users: the spreading codes, if known. They fix the order of the users.
    pub codes: Option<Array2<c64>>,
    /// The first symbols of each user, as sent, with NaN where one is unknown. They fix the order
    /// of the users and their phase.
    pub pilots: Option<Array2<c64>>,
    /// Whether the symbols were sent as [`Constellation::encode`] codes them.
    pub differential: bool,
    /// Fixes every random choice.
    pub seed: u64,
}

/// What was received. Without codes or pilots the strongest user comes first.
#[derive(Clone, Debug, PartialEq)]
pub struct Reception {
    /// Symbols × users, decided. Differential decoding uses up the first row.
    pub symbols: Array2<c64>,
    /// Chips × users. Unknown codes have unit mean power and a real, positive first chip.
    pub codes: Array2<c64>,
    /// Antennas × users.
    pub gains: Array2<c64>,
    /// Whether each user stands out from the noise.
    pub significant: Array1<bool>,
    /// What to know before trusting the symbols.
    pub warnings: Vec<String>,
}

impl Receiver {
    /// A blind receiver of QPSK.
    pub fn new(users: usize) -> Self {
        Self { users: Some(users), ..Self::default() }
    }

    /// Receives antennas × symbols × chips. NaN marks a missing sample.
    pub fn receive<'a>(&self, x: impl Into<Block<'a>>) -> Result<Reception> {
        self.receive_block(x.into())
    }

    fn receive_block(&self, x: Block<'_>) -> Result<Reception> {
        let known = self.codes.as_ref().or(self.pilots.as_ref());
        let users = self.users.or(known.map(Array2::ncols));
        let most = self.check(x.shape(), users.unwrap_or(1))?;
        require!(
            x.number_type().is_complex() || self.constellation == Constellation::Bpsk,
            "the data is real, but {} needs complex (I/Q) samples",
            self.constellation
        );
        let (values, unit) = read::<c64>(&x, None)?;
        let link = Link {
            values: unfold(&values, x.shape(), 1).into_vec(),
            shape: [1, 0, 2].map(|mode| x.shape()[mode]),
            alphabet: self.constellation,
            known_codes: self.codes.is_some(),
        };
        if let Some(users) = users {
            return self.receive_users(&link, unit, users);
        }
        let mut users = count::count(&link, most);
        while users > 0 {
            let found = self.receive_users(&link, unit, users)?;
            match found.significant.iter().filter(|&&significant| significant).count() {
                fewer if fewer < users => users = fewer,
                _ => return Ok(found),
            }
        }
        let none = |rows: usize| Array2::zeros((rows, 0));
        Ok(Reception {
            symbols: none(link.shape[SYMBOLS] - usize::from(self.differential)),
            codes: none(link.shape[CODES]),
            gains: none(link.shape[GAINS]),
            significant: Array1::default(0),
            warnings: Vec::new(),
        })
    }

    fn receive_users(&self, link: &Link, unit: f64, users: usize) -> Result<Reception> {
        let mut codes = self.codes.as_ref().map(|codes| Matrix::from(codes.view()));
        let code_norms = codes.as_mut().map(Matrix::normalize_columns);
        let (mut factors, doubtful) = search::receive(link, users, codes.as_ref(), self.seed)?;
        let mut warnings = Vec::from_iter(doubtful.then(|| {
            "the decisions explain the data poorly; check the number of users and the constellation".into()
        }));
        warnings.extend(codes.as_ref().and_then(shared_codes));
        if codes.is_none() {
            standardize(&mut factors);
        }
        if let Some(pilots) = &self.pilots {
            warnings.extend(self.follow_pilots(&mut factors, pilots)?);
        }
        let significant = count::significant(link, &factors).into();
        warnings.extend(doubts(&significant, "user"));
        // Known codes had these norms before the fit.
        let scales = code_norms.unwrap_or(vec![1.0; users]);
        factors[GAINS]
            .scale_columns(&scales.iter().map(|norm| (unit / norm).into()).collect::<Vec<_>>());
        let [symbols, gains, codes] = factors.try_into().expect("the model has three modes");
        let symbols = if self.differential { self.constellation.decode(&symbols) } else { symbols };
        let codes = self.codes.clone().unwrap_or_else(|| codes.into());
        Ok(Reception { symbols: symbols.into(), codes, gains: gains.into(), significant, warnings })
    }

    /// Returns the most users that data of this shape allows.
    fn check(&self, shape: &[usize], users: usize) -> Result<usize> {
        require!(
            shape.len() == 3 && !shape.contains(&0),
            "the data has shape {shape:?}; it must be antennas × symbols × chips"
        );
        let (antennas, periods, chips) = (shape[0], shape[1], shape[2]);
        require!(
            (1..=MAX_USERS).contains(&users),
            "users is {users}; it must be from 1 to {MAX_USERS}"
        );
        require!(
            antennas.max(chips) <= MAX_LENGTH
                && periods.saturating_mul(antennas.max(chips) * users) <= MAX_WORK,
            "the data has shape {}; the limits are {MAX_LENGTH} antennas or chips, and {MAX_WORK} \
             for the larger of them times symbols times users",
            text::shape(shape)
        );
        require!(
            periods >= users.max(2),
            "{periods} symbols cannot tell {users} users apart; give more"
        );
        // Past these counts, the span of the users' signatures holds infinitely many others.
        let most = match self.codes {
            Some(_) => antennas * (chips - 1) + 1,
            None => (antennas - 1) * (chips - 1) + 1,
        };
        require!(
            users <= most,
            "{antennas} antennas and {chips} chips identify at most {most} users, not {users}{}",
            if self.codes.is_none() { "; known codes allow more" } else { "" }
        );
        if let Some(codes) = &self.codes {
            require!(
                codes.dim() == (chips, users),
                "the codes have shape {:?}, but chips × users is {:?}",
                codes.dim(),
                (chips, users)
            );
            require!(
                Matrix::from(codes.view()).column_norms().iter().all(|norm| norm.is_normal()),
                "a code is zero, NaN or infinite"
            );
        }
        if let Some(pilots) = &self.pilots {
            require!(
                pilots.ncols() == users && (1..=periods).contains(&pilots.nrows()),
                "the pilots have shape {:?}; they need 1 to {periods} rows and a column for each of {users} users",
                pilots.dim()
            );
            require!(!pilots.iter().any(|pilot| pilot.is_infinite()), "a pilot is infinite");
        }
        Ok(most.min(MAX_USERS).min(MAX_WORK / (periods * antennas.max(chips))))
    }

    /// Orders and turns the users to agree with their pilots. Returns a warning if that is unsure.
    fn follow_pilots(&self, factors: &mut Factors, pilots: &Array2<c64>) -> Result<Option<String>> {
        let (alphabet, users) = (self.constellation, pilots.ncols());
        let symbols = &factors[SYMBOLS];
        // The distance from the pilots of user `f` to the best turn of component `g`, and that turn.
        let best_turn = |f: usize, g: usize| {
            let distance = |turn: c64| -> f64 {
                let pairs = pilots.column(f).into_iter().zip(symbols.column(g));
                pairs
                    .filter(|(pilot, _)| pilot.finite())
                    .map(|(p, s)| (p - s * turn).norm_sqr().min(4.0))
                    .sum()
            };
            let turns = (0..alphabet.turns()).map(|k| alphabet.turn(k));
            turns
                .map(|turn| (distance(turn), turn))
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .unwrap_or_default()
        };
        let scores = Matrix::from_fn(users, users, |f, g| -best_turn(f, g).0);
        let order =
            if self.codes.is_some() { (0..users).collect() } else { polyad::assign(&scores)? };
        let turns: Vec<c64> = (0..users).map(|f| best_turn(f, order[f]).1).collect();
        let own = |f: usize| scores[(f, order[f])];
        let tied = |f: usize, g: usize| {
            scores[(f, order[g])] + scores[(g, order[f])] >= own(f) + own(g) - 1e-9
        };
        let unsure = (0..users).filter(|&f| {
            !pilots.column(f).iter().any(|pilot| pilot.finite())
                || (self.codes.is_none() && (0..users).any(|g| g != f && tied(f, g)))
        });
        let unsure: Vec<usize> = unsure.collect();
        factors.iter_mut().for_each(|factor| *factor = factor.select_columns(&order));
        factors[SYMBOLS].scale_columns(&turns);
        factors[GAINS].scale_columns(&turns.iter().map(c64::conj).collect::<Vec<_>>());
        let points = alphabet.points();
        factors[SYMBOLS] =
            factors[SYMBOLS].map(|symbol| points[constellation::nearest(&points, symbol)]);
        Ok((!unsure.is_empty()).then(|| {
            format!("the pilots do not single out users {}; send more of them", text::list(unsure))
        }))
    }
}

/// A warning if some of these unit codes are equal up to phase, since they then fix no order.
fn shared_codes(codes: &Matrix<c64>) -> Option<String> {
    let (gram, users) = (codes.gram(), codes.columns());
    let is_shared = |&f: &usize| (0..users).any(|g| g != f && gram[(f, g)].abs2() > 1.0 - 1e-9);
    let sharing: Vec<usize> = (0..users).filter(is_shared).collect();
    (!sharing.is_empty()).then(|| {
        format!("users {} share codes, so their symbols may be exchanged", text::list(sharing))
    })
}

/// Gives the codes unit mean power and a positive first chip, and puts the strongest user first.
fn standardize(factors: &mut Factors) {
    let root = (factors[CODES].rows() as f64).sqrt();
    let norms = factors[CODES].normalize_columns();
    let phases: Vec<c64> = factors[CODES].row(0).iter().map(|chip| c64::cis(chip.arg())).collect();
    factors[CODES]
        .scale_columns(&phases.iter().map(|phase| phase.conj() * root).collect::<Vec<_>>());
    let scales: Vec<c64> =
        phases.iter().zip(norms).map(|(phase, norm)| phase * norm / root).collect();
    factors[GAINS].scale_columns(&scales);
    let powers = factors[GAINS].column_norms();
    let mut order: Vec<usize> = (0..powers.len()).collect();
    order.sort_by(|&f, &g| powers[g].total_cmp(&powers[f]));
    factors.iter_mut().for_each(|factor| *factor = factor.select_columns(&order));
}
