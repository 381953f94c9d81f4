//! Seeded test problems with known answers.

use polyad::ndarray::{ArrayD, Dimension};
use polyad::random::{self, Generator};
use polyad::{Field, Model};

/// A random model, and its tensor by a plain loop.
pub fn truth<T: Field>(rng: &mut Generator, shape: &[usize], rank: usize) -> (Model<T>, ArrayD<T>) {
    let factors = random::factors::<T>(rng, shape, rank);
    let tensor = ArrayD::from_shape_fn(shape, |index| {
        (0..rank)
            .map(|f| {
                factors
                    .iter()
                    .zip(index.slice())
                    .fold(T::ONE, |product, (a, &i)| product * a[(i, f)])
            })
            .sum()
    });
    (Model::canonical(factors, 1.0), tensor)
}

pub fn gaussian<T: Field>(rng: &mut Generator, x: &ArrayD<T>, scale: f64) -> ArrayD<T> {
    x.mapv(|value| value + random::normal::<T>(rng).scale(scale))
}

/// Isotropic, if the data is complex.
pub fn cauchy<T: Field>(rng: &mut Generator, x: &ArrayD<T>, scale: f64) -> ArrayD<T> {
    x.mapv(|value| value + random::normal::<T>(rng).scale(scale / random::normal::<f64>(rng)))
}

pub fn squared_distance<T: Field>(first: &ArrayD<T>, second: &ArrayD<T>) -> f64 {
    first.iter().zip(second).map(|(&a, &b)| (a - b).abs2()).sum()
}

pub fn relative_error<T: Field>(model: &Model<T>, truth: &ArrayD<T>) -> f64 {
    (squared_distance(&model.to_tensor(), truth)
        / truth.iter().map(|value| value.abs2()).sum::<f64>())
    .sqrt()
}
