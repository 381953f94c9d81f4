//! Reweighted, damped Gauss-Newton on all poles, with each snapshot's amplitudes eliminated.
//!
//! The gradient is exact, by contraction with the factors. On a large grid the curvature comes from
//! a sample of the entries, which changes the path but not the minimum.

use std::f64::consts::TAU;

use polyad::algebra::{Matrix, Op, khatri_rao, mix, unravel};
use polyad::ndarray::{Array1, Array2};
use polyad::robust::{ROUNDING, Weigher, spread};
use polyad::{Field, c64, cancel};

use super::waves::{Recording, Waves, real_parts};

/// The curvature is sampled at this many entries for each parameter, and at no fewer than
/// `LEAST_SAMPLE`. Its error is then about a third at most.
const SAMPLE_PER_PARAMETER: usize = 20;
const LEAST_SAMPLE: usize = 4096;
/// Standard errors use this many times as large a sample.
const ERROR_SAMPLE: usize = 4;
/// A harmonic may grow by at most `exp` of this across a mode, and decay by as much in one sample.
const MOST_GROWTH: f64 = 10.0;
/// The range of Marquardt's damping. Past the top, a step no longer moves the poles.
const DAMPING: (f64, f64) = (1e-9, 1e6);

/// When to stop.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    /// The least gain of a step, in squared median residuals for each snapshot.
    pub gain: f64,
    pub steps: usize,
}

/// Goals while harmonics are still missing, and for the finished model.
pub(super) const ROUGH: Goal = Goal { gain: 0.05, steps: 25 };
pub(super) const FINE: Goal = Goal { gain: 1e-4, steps: 200 };

/// Standard errors. The amplitudes' are of their moduli in the first snapshot.
#[derive(Default)]
pub(super) struct Errors {
    pub frequencies: Array2<f64>,
    pub dampings: Array2<f64>,
    pub amplitudes: Array1<f64>,
}

/// One snapshot's amplitudes move by `free − coupling · (step of the poles)`.
struct Elimination {
    free: Matrix<f64>,
    coupling: Matrix<f64>,
}

/// The normal equations of the poles.
struct Equations {
    curvature: Matrix<f64>,
    gradient: Matrix<f64>,
    snapshots: Vec<Elimination>,
    /// The inverse of the curvature of the first snapshot's amplitudes.
    first_inverse: Matrix<f64>,
}

/// The factors, and those with one mode's replaced by its derivative: one list for the model and
/// one for each pole. The poles of a geometry all belong to its one mode.
fn variants(recording: &Recording, poles: &Matrix<c64>) -> Vec<Vec<Matrix<c64>>> {
    let mut variants = vec![recording.factors(poles, false); poles.columns() + 1];
    for (pole, slope) in recording.factors(poles, true).into_iter().enumerate() {
        variants[pole + 1][pole.min(recording.shape.len() - 1)] = slope;
    }
    variants
}

/// For each variant, snapshots × harmonics: its inner products with `pulls`.
fn correlations(
    variants: &[Vec<Matrix<c64>>],
    pulls: Vec<c64>,
    snapshots: usize,
) -> Vec<Matrix<c64>> {
    let last = variants[0].len() - 1;
    let (length, count) = (variants[0][last].rows(), variants[0][last].columns());
    let pulls = Matrix::from_vec(pulls.len() / length, length, pulls);
    let contract =
        |factors: &[Matrix<c64>]| pulls.product(Op::Plain, &factors[last], Op::Conjugate);
    let plain = contract(&variants[0]);
    let correlate = |(variant, factors): (usize, &Vec<Matrix<c64>>)| {
        let slow = khatri_rao(&[&[Matrix::filled(1, count, c64::ONE)], &factors[..last]].concat());
        let sloped = (variant > last).then(|| contract(factors));
        let fast = sloped.as_ref().unwrap_or(&plain);
        Matrix::from_fn(snapshots, count, |t, f| {
            (0..slow.rows()).map(|n| slow[(n, f)].conj() * fast[(t * slow.rows() + n, f)]).sum()
        })
    };
    variants.iter().enumerate().map(correlate).collect()
}

/// For each real parameter, amplitudes first: its variant, its harmonic, and the number that
/// multiplies that variant in the model's derivative.
fn derivatives(
    recording: &Recording,
    poles: usize,
    amplitudes: &[c64],
) -> Vec<(usize, usize, c64)> {
    let mut all: Vec<_> =
        (0..amplitudes.len()).flat_map(|f| [(0, f, c64::ONE), (0, f, c64::I)]).collect();
    for (f, &amplitude) in amplitudes.iter().enumerate() {
        for variant in 1..=poles {
            all.push((variant, f, amplitude * c64::I));
            all.extend(recording.damped.then_some((variant, f, amplitude)));
        }
    }
    all
}

impl Equations {
    fn new(
        recording: &Recording,
        waves: &Waves,
        residuals: &[c64],
        weigher: &Weigher,
        thoroughness: usize,
    ) -> Self {
        let (snapshots, entries) = (recording.values.rows(), recording.values.columns());
        let count = waves.poles.rows();
        let (linear, shared) = (2 * count, count * recording.pole_parameters());
        let variants = variants(recording, &waves.poles);
        let pulls = weigher.pulls(residuals);
        let correlations = correlations(&variants, pulls, snapshots);

        let wanted = thoroughness * LEAST_SAMPLE.max(SAMPLE_PER_PARAMETER * (linear + shared));
        let sample = Sample::new(recording, waves, &variants, wanted);
        let parts = if recording.real { 1 } else { 2 };
        let mut jacobian = Matrix::zeros(parts * sample.places.len(), linear + shared);
        let mut equations = Self {
            curvature: Matrix::zeros(shared, shared),
            gradient: Matrix::zeros(shared, 1),
            snapshots: Vec::with_capacity(snapshots),
            first_inverse: Matrix::default(),
        };
        for (t, residuals) in residuals.chunks_exact(entries).enumerate() {
            cancel::point();
            let derivatives =
                derivatives(recording, waves.poles.columns(), waves.amplitudes.row(t));
            for (row, &(place, stands_for)) in sample.places.iter().enumerate() {
                let roots = weigher.weights(residuals[place]).map(|w| (w * stands_for).sqrt());
                for (column, &(variant, f, factor)) in derivatives.iter().enumerate() {
                    let slope = factor * sample.bases[variant][(row, f)];
                    jacobian[(parts * row, column)] = roots[0] * slope.re;
                    if parts == 2 {
                        jacobian[(2 * row + 1, column)] = roots[1] * slope.im;
                    }
                }
            }
            let gradient: Vec<f64> = derivatives
                .iter()
                .map(|&(variant, f, factor)| (factor.conj() * correlations[variant][(t, f)]).re)
                .collect();
            equations.eliminate(&jacobian.gram(), &gradient, linear);
        }
        equations
    }

    /// Adds one snapshot's equations, less its first `linear` unknowns.
    fn eliminate(&mut self, gram: &Matrix<f64>, gradient: &[f64], linear: usize) {
        /// Keeps the amplitudes of coinciding harmonics finite.
        const RIDGE: f64 = 1e-12;
        let shared = gradient.len() - linear;
        let mut own = Matrix::from_fn(linear, linear, |i, j| gram[(i, j)]);
        own.shift(RIDGE * own.diagonal().fold(0.0, f64::max));
        let inverse = own.semidefinite_inverse();
        let cross = Matrix::from_fn(linear, shared, |i, j| gram[(i, linear + j)]);
        let free = inverse.times(&Matrix::from_vec(linear, 1, gradient[..linear].to_vec()));
        let coupling = inverse.times(&cross);
        let (explained, pulled) = (cross.adjoint_times(&coupling), cross.adjoint_times(&free));
        for i in 0..shared {
            self.gradient[(i, 0)] += gradient[linear + i] - pulled[(i, 0)];
            for j in 0..shared {
                self.curvature[(i, j)] += gram[(linear + i, linear + j)] - explained[(i, j)];
            }
        }
        if self.snapshots.is_empty() {
            self.first_inverse = inverse;
        }
        self.snapshots.push(Elimination { free, coupling });
    }

    /// The model after a step with Marquardt's `damping`, of which the amplitudes take `share`.
    fn step(&self, recording: &Recording, waves: &Waves, damping: f64, share: f64) -> Waves {
        let mut damped = self.curvature.clone();
        (0..damped.rows()).for_each(|i| damped[(i, i)] *= 1.0 + damping);
        let mut step = damped.semidefinite_inverse().times(&self.gradient);
        let per_mode = recording.pole_parameters() / waves.poles.columns();
        let mut next = waves.clone();
        let moves = step.values_mut().chunks_exact_mut(per_mode);
        for ((pole, change), &size) in
            next.poles.values_mut().iter_mut().zip(moves).zip(recording.spans().iter().cycle())
        {
            // The linear model holds for half a bin, so a weak harmonic must not move further.
            let reach = (0.5 * TAU / size).max(-pole.re);
            change.iter_mut().for_each(|change| *change = change.clamp(-reach, reach));
            pole.im += change[0];
            if let Some(growth) = change.get_mut(1) {
                *growth = (pole.re + *growth).clamp(-MOST_GROWTH, MOST_GROWTH / size) - pole.re;
                pole.re += *growth;
            }
        }
        if let Some(geometry) = &recording.geometry {
            (0..next.poles.rows()).for_each(|f| geometry.confine(next.poles.row_mut(f)));
        }
        for (t, Elimination { free, coupling }) in self.snapshots.iter().enumerate() {
            for (i, part) in c64::parts_mut(next.amplitudes.row_mut(t)).iter_mut().enumerate() {
                let tied: f64 = coupling.row(i).iter().zip(step.values()).map(|(c, s)| c * s).sum();
                *part += share * free[(i, 0)] - tied;
            }
        }
        next
    }
}

/// The entries that stand for the grid in the curvature.
struct Sample {
    /// Each one's place in a snapshot, and for how many entries it stands.
    places: Vec<(usize, f64)>,
    /// For each variant, entries × harmonics.
    bases: Vec<Matrix<c64>>,
}

impl Sample {
    fn new(
        recording: &Recording,
        waves: &Waves,
        variants: &[Vec<Matrix<c64>>],
        wanted: usize,
    ) -> Self {
        let (entries, count) = (recording.values.columns(), waves.poles.rows());
        let observed =
            |&place: &usize| recording.values.rows() > 1 || recording.values[(0, place)].finite();
        let candidates: Vec<usize> = (0..entries).filter(observed).collect();
        // A damped harmonic may live in a few entries, which a sample would miss.
        let step = if recording.damped { 1 } else { candidates.len().div_ceil(wanted).max(1) };
        let pick = |(run, places): (usize, &[usize])| {
            (places[mix(run as u64) as usize % places.len()], places.len() as f64)
        };
        let places: Vec<_> = candidates.chunks(step).enumerate().map(pick).collect();
        let mut bases = vec![Matrix::filled(places.len(), count, c64::ONE); variants.len()];
        let mut index = vec![0; recording.shape.len()];
        for (row, &(place, _)) in places.iter().enumerate() {
            unravel(place as u64, &recording.shape, &mut index);
            for (basis, factors) in bases.iter_mut().zip(variants) {
                for (factor, &n) in factors.iter().zip(&index) {
                    basis.row_mut(row).iter_mut().zip(factor.row(n)).for_each(|(b, a)| *b *= a);
                }
            }
        }
        Self { places, bases }
    }
}

/// Lowers the cost of `waves`, and returns their residuals.
pub(super) fn refine(
    recording: &Recording,
    waves: &mut Waves,
    weigher: &Weigher,
    goal: Goal,
) -> Vec<c64> {
    let mut residuals = recording.residuals(waves);
    if waves.poles.rows() == 0 {
        return residuals;
    }
    let (mut cost, mut damping) = (weigher.cost(&residuals), 1e-4);
    for done in 0..goal.steps {
        let equations = Equations::new(recording, waves, &residuals, weigher, 1);
        let mut share = 1.0;
        let gain = loop {
            cancel::point();
            let next = equations.step(recording, waves, damping, share);
            let next_residuals = recording.residuals(&next);
            let next_cost = weigher.cost(&next_residuals);
            if next_cost <= cost && next.amplitudes.finite().and(next.poles.finite()).is_some() {
                (*waves, residuals) = (next, next_residuals);
                damping = (0.1 * damping).max(DAMPING.0);
                break std::mem::replace(&mut cost, next_cost) - next_cost;
            }
            if damping > DAMPING.1 {
                return residuals;
            }
            share *= if damping > 1.0 { 0.5 } else { 1.0 };
            damping = (10.0 * damping).max(1e-3);
        };
        let size = spread(&residuals, 0.5).min(weigher.width()).max(ROUNDING);
        // A new harmonic has no amplitude, so the first step cannot move its poles.
        if done > 0 && gain <= goal.gain * size * size * recording.values.rows() as f64 {
            break;
        }
    }
    residuals
}

/// The standard errors of a model at the minimum of this cost.
pub(super) fn errors(recording: &Recording, waves: &Waves, weigher: &Weigher) -> Errors {
    let (count, modes) = (waves.poles.rows(), waves.poles.columns());
    let (residuals, free) = (recording.residuals(waves), recording.free_share(count).max(0.1));
    let moments = if recording.real {
        weigher.moments(&real_parts(&residuals), free)
    } else {
        weigher.moments(&residuals, free)
    };
    let variance = moments.variance * moments.weight;
    let equations = Equations::new(recording, waves, &residuals, weigher, ERROR_SAMPLE);
    let inverse = equations.curvature.semidefinite_inverse();
    let per_mode = recording.pole_parameters() / modes;
    let of_pole = |f: usize, mode: usize, part: usize, undetermined: f64| {
        let at = (f * modes + mode) * per_mode + part;
        let spread = inverse[(at, at)];
        if spread > 0.0 { (variance * spread).sqrt().min(undetermined) } else { undetermined }
    };
    let coupling = &equations.snapshots[0].coupling;
    let mut linear = coupling.times(&inverse).product(Op::Plain, coupling, Op::Transpose);
    linear.add_scaled(1.0, &equations.first_inverse);
    let of_modulus = |f: usize| {
        let ((sin, cos), i) = (waves.amplitudes[(0, f)].arg().sin_cos(), 2 * f);
        let along = cos * cos * linear[(i, i)]
            + 2.0 * cos * sin * linear[(i, i + 1)]
            + sin * sin * linear[(i + 1, i + 1)];
        (variance * along.max(0.0)).sqrt()
    };
    Errors {
        frequencies: Array2::from_shape_fn((count, modes), |(f, m)| {
            of_pole(f, m, 0, 0.5 * TAU) / TAU
        }),
        dampings: Array2::from_shape_fn((count, modes), |(f, m)| {
            if recording.damped { of_pole(f, m, 1, MOST_GROWTH) } else { 0.0 }
        }),
        amplitudes: (0..count).map(of_modulus).collect(),
    }
}
