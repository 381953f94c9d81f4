//! Seeded random numbers that are the same on every machine.

use polyad_kernel::{Field, Matrix, mix};
use rand::{RngExt, SeedableRng};

/// The generator behind every random choice.
pub type Generator = rand::rngs::Xoshiro256PlusPlus;

/// Stream number `stream` of `seed`. Work that may run on any thread takes a stream of its own.
pub fn generator(seed: u64, stream: u64) -> Generator {
    Generator::seed_from_u64(mix(seed) ^ mix(!stream).rotate_left(17))
}

/// A number whose parts are independent and standard normal.
pub fn normal<T: Field>(rng: &mut Generator) -> T {
    let re = rng.sample(rand_distr::StandardNormal);
    T::new(re, if T::COMPLEX { rng.sample(rand_distr::StandardNormal) } else { 0.0 })
}

/// One matrix of [`normal`] entries for each mode.
pub fn factors<T: Field>(rng: &mut Generator, shape: &[usize], rank: usize) -> Vec<Matrix<T>> {
    shape.iter().map(|&size| Matrix::from_fn(size, rank, |_, _| normal(rng))).collect()
}
