//! A symmetric stable law as a mixture of Gaussians, in one dimension or isotropic in two. Its
//! density and slope are then plain sums, which gives its information and its loss.
//!
//! The variance is `2A`, where by Kanter's formula `A = (K(θ)/E)^((1−a)/a)` with `a = α/2`, θ uniform
//! on (0, π), `E` exponential, and `K = sin(aθ)^(a/(1−a)) sin((1−a)θ) / sin(θ)^(1/(1−a))`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::f64::consts::PI;
use std::sync::Arc;

use polyad_kernel::PenaltyTable;

/// The spacing of the quadrature and of the mixture's log variances.
const STEP: f64 = 0.1;
/// A loss is tabulated at this spacing of `ln(1 + s)`, out to residuals of 1e9 widths.
const TABLE_STEP: f64 = 0.1;
const TABLE_KNOTS: usize = 420;

pub(crate) struct Mixture {
    dimension: f64,
    /// For each Gaussian, its density at zero and `1 / (2 variance)`.
    atoms: Vec<(f64, f64)>,
}

impl Mixture {
    pub fn new(alpha: f64, dimension: f64) -> Self {
        let a = 0.5 * alpha;
        // For each bin of ln A: the mass, and the mass times ln A.
        let mut bins = BTreeMap::<i64, [f64; 2]>::new();
        let mut add = |log: f64, mass: f64| {
            let bin = bins.entry((log / STEP).round() as i64).or_default();
            *bin = [bin[0] + mass, bin[1] + mass * log];
        };
        if alpha == 2.0 {
            add(0.0, 1.0);
        }
        let waits: Vec<[f64; 2]> = (-120..25)
            .map(|k| 2.0 * STEP * f64::from(k))
            .map(|log| [log, (log - log.exp()).exp()])
            .collect();
        for s in (-80..=260).map(|k| 2.0 * STEP * f64::from(k)).filter(|_| alpha < 2.0) {
            let (angle, rest) = (PI / (1.0 + (-s).exp()), PI / (1.0 + s.exp()));
            let log = (a * angle).sin().ln()
                + ((1.0 - a) * ((1.0 - a) * angle).sin().ln() - angle.min(rest).sin().ln()) / a;
            let mass = angle * rest / (PI * PI) * (2.0 * STEP).powi(2);
            waits.iter().for_each(|[wait, share]| add(log - (1.0 - a) / a * wait, mass * share));
        }
        let atom = |&[mass, logs]: &[f64; 2]| {
            let rate = 0.25 * (-logs / mass).exp();
            (mass * (rate / PI).powf(0.5 * dimension), rate)
        };
        Self {
            dimension,
            atoms: bins
                .values()
                .filter(|bin| bin[0] > 0.0)
                .map(atom)
                .filter(|atom| atom.0.is_normal())
                .collect(),
        }
    }

    /// The density at squared distance `s`, and minus its derivative in `s`.
    fn density(&self, s: f64) -> [f64; 2] {
        let near = self.atoms.iter().filter(|(_, rate)| rate * s < 600.0);
        near.fold([0.0; 2], |[density, slope], &(height, rate)| {
            let term = height * (-rate * s).exp();
            [density + term, slope + rate * term]
        })
    }

    /// The squared distance over which the density's logarithm falls by about 1.
    fn square_width(&self) -> f64 {
        let [density, slope] = self.density(0.0);
        density / slope
    }

    /// The Fisher information about one coordinate of the location.
    pub fn information(&self) -> f64 {
        let sphere = if self.dimension == 1.0 { 2.0 } else { 2.0 * PI };
        let width = self.square_width().sqrt();
        let term = |log: f64| {
            let radius = width * log.exp();
            let [density, slope] = self.density(radius * radius);
            if density > 0.0 {
                4.0 * slope / density * slope * radius.powf(self.dimension + 2.0)
            } else {
                0.0
            }
        };
        let reach = (1e6 / width).ln() / STEP;
        sphere / self.dimension
            * STEP
            * (-100..reach as i32).map(|k| term(STEP * f64::from(k))).sum::<f64>()
    }
}

/// Minus the log-likelihood of a law with α < 2, as a penalty; its width over the law's scale; and
/// the log density at zero. Each thread keeps its last two, since studies repeat one law.
pub(crate) fn penalty_table(alpha: f64, dimension: f64) -> (Arc<PenaltyTable>, f64, f64) {
    type Kept = Option<(f64, (Arc<PenaltyTable>, f64, f64))>;
    thread_local!(static KEPT: RefCell<[Kept; 2]> = const { RefCell::new([None, None]) });
    let build = || {
        let mixture = Mixture::new(alpha, dimension);
        let (square_width, top) = (mixture.square_width(), mixture.density(0.0)[0].ln());
        let table = PenaltyTable::new(TABLE_STEP, TABLE_KNOTS, |t| {
            let [density, slope] = mixture.density(t * square_width);
            [top - density.ln(), square_width * slope / density]
        });
        (alpha, (Arc::new(table), square_width.sqrt(), top))
    };
    KEPT.with_borrow_mut(|kept| {
        let slot = &mut kept[usize::from(dimension == 2.0)];
        slot.take_if(|(known, _)| *known != alpha);
        slot.get_or_insert_with(build).1.clone()
    })
}
