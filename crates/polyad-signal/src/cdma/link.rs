//! Decision-directed reception: the channel given the symbols, and the symbols given the channel.

use std::f64::consts::TAU;

use polyad::algebra::{Matrix, compose, khatri_rao, unfold};
use polyad::robust::{Weigher, misfit, quantile, residuals};
use polyad::{Field, Threads, c64, cancel};

use super::constellation::{Constellation, nearest};

/// The modes of a model, in the order of [`Link::values`].
pub(super) const SYMBOLS: usize = 0;
pub(super) const GAINS: usize = 1;
pub(super) const CODES: usize = 2;
/// Decisions usually stop changing within five rounds.
const MOST_ROUNDS: usize = 30;
/// Reweighted steps towards one symbol period's unconstrained estimate.
const SOFT_STEPS: usize = 4;
/// The phases and sizes tried when a user's estimates are laid onto the alphabet.
const PHASES: usize = 24;
const SIZES: [f64; 5] = [0.8, 0.9, 1.0, 1.1, 1.2];
/// Symbol periods in one task of a thread.
const BATCH: usize = 256;

/// Symbols, gains and codes.
pub(super) type Factors = Vec<Matrix<c64>>;

/// What the receiver has.
pub(super) struct Link {
    /// Symbols × antennas × chips.
    pub values: Vec<c64>,
    pub shape: [usize; 3],
    pub alphabet: Constellation,
    pub known_codes: bool,
}

impl Link {
    pub fn residuals(&self, factors: &Factors) -> Vec<c64> {
        residuals(&self.values, compose(factors))
    }

    /// One reweighted step of every row of one factor.
    pub fn improve(&self, factors: &mut Factors, mode: usize, law: &Weigher) {
        let others: Factors = (0..3).filter(|&m| m != mode).map(|m| factors[m].clone()).collect();
        let design = khatri_rao(&others);
        let residuals = unfold(&self.residuals(factors), &self.shape, mode);
        for row in 0..self.shape[mode] {
            cancel::point();
            law.improve(&design, residuals.row(row), factors[mode].row_mut(row));
        }
    }

    pub fn improve_channel(&self, factors: &mut Factors, law: &Weigher) {
        self.improve(factors, GAINS, law);
        if !self.known_codes {
            self.improve(factors, CODES, law);
        }
    }

    /// Scales and turns one user's unconstrained symbols onto the alphabet, and slices them.
    pub fn slice(&self, factors: &mut Factors, user: usize) {
        let points = self.alphabet.points();
        let soft: Vec<c64> = factors[SYMBOLS].column(user).collect();
        let size = quantile(soft.iter().map(|value| value.norm()).filter(|&size| size > 0.0), 0.5);
        let size = size.max(f64::MIN_POSITIVE.sqrt());
        let step = TAU / (self.alphabet.turns() * PHASES) as f64;
        // Far estimates count as much as one between two points.
        let farthest = points[1..].iter().map(|p| (p - points[0]).norm_sqr()).fold(1.0, f64::min);
        let sample = || soft.iter().step_by(soft.len().div_ceil(4 * BATCH));
        let error = |gain: c64| -> f64 {
            let distance = |value: c64| (points[nearest(&points, value)] - value).norm_sqr();
            sample().map(|value| distance(value / gain).min(0.5 * farthest)).sum()
        };
        let sizes = if self.alphabet == Constellation::Qam16 { &SIZES[..] } else { &[1.0] };
        let gain = (0..PHASES)
            .flat_map(|k| {
                sizes.iter().map(move |ratio| c64::from_polar(size * ratio, step * k as f64))
            })
            .map(|gain| (error(gain), gain))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(c64::ONE, |best| best.1);
        for (t, value) in soft.iter().enumerate() {
            factors[SYMBOLS][(t, user)] = points[nearest(&points, value / gain)];
        }
        (0..self.shape[GAINS]).for_each(|antenna| factors[GAINS][(antenna, user)] *= gain);
    }

    /// Alternates until the decisions stand. Returns the noise law and the residuals.
    pub fn iterate_decisions(&self, factors: &mut Factors) -> (Weigher, Vec<c64>) {
        let learn = |residuals: &[c64]| Weigher::learn(residuals, 1.0);
        let mut law = learn(&self.residuals(factors));
        for _ in 0..MOST_ROUNDS {
            (0..2).for_each(|_| self.improve_channel(factors, &law));
            let residuals = self.residuals(factors);
            let old = std::mem::replace(&mut law, learn(&residuals));
            let symbols = self.decide(factors, &law, law.moments(&residuals, 1.0).variance);
            let stands = symbols == factors[SYMBOLS] && law.width() > 0.8 * old.width();
            factors[SYMBOLS] = symbols;
            if stands {
                break;
            }
        }
        (law, self.residuals(factors))
    }

    /// The likeliest symbols that a local search finds, under noise of this effective `variance`.
    fn decide(&self, factors: &Factors, law: &Weigher, variance: f64) -> Matrix<c64> {
        let (design, points) = (khatri_rao(&factors[GAINS..]), self.alphabet.points());
        let periods = self.shape[SYMBOLS];
        let period = |t: usize| {
            let values = &self.values[t * design.rows()..][..design.rows()];
            let detector = Detector { design: &design, values, points: &points, law };
            detector.decide(factors[SYMBOLS].row(t), 2.0 * variance)
        };
        let batch = |k: usize| {
            (k * BATCH..periods.min((k + 1) * BATCH)).flat_map(period).collect::<Vec<_>>()
        };
        let symbols = Threads::ALL.map(periods.div_ceil(BATCH), batch).concat();
        Matrix::from_vec(periods, design.columns(), symbols)
    }
}

/// Joint detection of all users in one symbol period.
struct Detector<'a> {
    design: &'a Matrix<c64>,
    values: &'a [c64],
    points: &'a [c64],
    law: &'a Weigher,
}

impl Detector<'_> {
    /// The better of two searches: from the `old` decisions, and from the sliced linear estimate of
    /// least mean square error, which `noise` regularises.
    fn decide(&self, old: &[c64], noise: f64) -> Vec<c64> {
        let mut soft = old.to_vec();
        for _ in 0..SOFT_STEPS {
            let (mut gram, mut gradient) = self.equations(&soft);
            gram.shift(noise);
            gradient.values_mut().iter_mut().zip(&soft).for_each(|(pull, s)| *pull -= s * noise);
            let step = gram.semidefinite_inverse().times(&gradient);
            soft.iter_mut().zip(step.values()).for_each(|(value, step)| *value += step);
        }
        let sliced: Vec<c64> = soft.iter().map(|&s| self.points[nearest(self.points, s)]).collect();
        let fresh = (sliced != old).then(|| self.search(sliced));
        let kept = self.search(old.to_vec());
        fresh.filter(|fresh| self.cost(fresh) < self.cost(&kept)).unwrap_or(kept)
    }

    fn equations(&self, symbols: &[c64]) -> (Matrix<c64>, Matrix<c64>) {
        self.law.normal_equations(self.design, &misfit(self.design, self.values, symbols))
    }

    fn cost(&self, symbols: &[c64]) -> f64 {
        self.law.cost(&misfit(self.design, self.values, symbols))
    }

    /// Changes one or two users' symbols at a time while the cost falls.
    fn search(&self, mut symbols: Vec<c64>) -> Vec<c64> {
        let mut cost = self.cost(&symbols);
        while let Some((lower, next)) = self
            .moves(&symbols)
            .map(|next| (self.cost(&next), next))
            .filter(|(next_cost, _)| *next_cost < cost)
            .min_by(|a, b| a.0.total_cmp(&b.0))
        {
            (cost, symbols) = (lower, next);
        }
        symbols
    }

    /// The few changes that the reweighted quadratic cost likes best. That cost overstates the
    /// price of a change under heavy tails, so even those it rejects are worth an exact look.
    fn moves(&self, symbols: &[c64]) -> impl Iterator<Item = Vec<c64>> {
        const SHORTLIST: usize = 3;
        let (gram, gradient) = self.equations(symbols);
        let users = symbols.len();
        let price = |f: usize, change: c64, pull: c64| {
            change.norm_sqr() * gram[(f, f)].re - 2.0 * (change.conj() * pull).re
        };
        let mut moves = Vec::with_capacity(users * self.points.len());
        for f in 0..users {
            for &point in self.points.iter().filter(|&&point| point != symbols[f]) {
                let change = point - symbols[f];
                let answer = |g: usize| {
                    let pull = gradient[(g, 0)] - gram[(g, f)] * change;
                    let wish = symbols[g] + pull / gram[(g, g)].re;
                    let reply = self.points[nearest(self.points, wish)];
                    (price(g, reply - symbols[g], pull), g, reply)
                };
                let answers = (0..users).filter(|&g| g != f && gram[(g, g)].re > 0.0).map(answer);
                let (extra, g, reply) =
                    answers.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, f, point));
                moves.push((price(f, change, gradient[(f, 0)]) + extra, [(f, point), (g, reply)]));
            }
        }
        moves.retain(|(price, _)| price.finite());
        moves.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        moves.into_iter().take(SHORTLIST).map(move |(_, changes)| {
            let mut next = symbols.to_vec();
            changes.into_iter().for_each(|(user, point)| next[user] = point);
            next
        })
    }
}
