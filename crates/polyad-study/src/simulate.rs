//! Random models, and noisy data from them.

use polyad::ndarray::ArrayD;
use polyad::noise::Law;
use polyad::random::{self, Generator};
use polyad::{Field, Model, Options, Result, require};

/// A model and noisy data from it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Simulation<T> {
    pub truth: Model<T>,
    pub data: ArrayD<T>,
}

/// Refuses a shape and rank that cannot be simulated.
pub(crate) fn check_size(shape: &[usize], rank: usize) -> Result<()> {
    polyad::source::check_shape(shape)?;
    Options::new(rank).check(shape, false)?;
    let lengths = shape.iter().map(|&size| size as f64);
    polyad::memory::check(
        "this simulation",
        32.0 * (lengths.clone().product::<f64>() + lengths.sum::<f64>() * rank as f64),
    )
}

/// A model whose loadings have standard normal parts, with columns that correlate by `congruence`.
pub fn random_model<T: Field>(
    rng: &mut Generator,
    shape: &[usize],
    rank: usize,
    congruence: f64,
) -> Result<Model<T>> {
    check_size(shape, rank)?;
    require!(
        (0.0..1.0).contains(&congruence),
        "congruence is {congruence}; it must be at least 0 and below 1"
    );
    let mut factors = random::factors::<T>(rng, shape, rank);
    for row in factors.iter_mut().flat_map(|factor| factor.values_mut().chunks_exact_mut(rank)) {
        let shared = random::normal::<T>(rng).scale(congruence.sqrt());
        row.iter_mut().for_each(|value| *value = value.scale((1.0 - congruence).sqrt()) + shared);
    }
    Ok(Model::canonical(factors, 1.0))
}

/// `clean` plus independent noise of `law`.
pub fn add_noise<T: Field>(rng: &mut Generator, mut clean: ArrayD<T>, law: &Law) -> ArrayD<T> {
    clean.mapv_inplace(|value| value + law.draw(rng));
    clean
}

/// A [`random_model`] and its noisy tensor.
///
/// ```
/// let made = polyad_study::simulate::<f64>(&[4, 5, 6], 2, 0.0, &"cauchy".parse()?, 0)?;
/// assert_eq!(made.data.shape(), made.truth.shape());
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn simulate<T: Field>(
    shape: &[usize],
    rank: usize,
    congruence: f64,
    law: &Law,
    seed: u64,
) -> Result<Simulation<T>> {
    let rng = &mut random::generator(seed, 1);
    let truth = random_model(rng, shape, rank, congruence)?;
    Ok(Simulation { data: add_noise(rng, truth.to_tensor(), law), truth })
}
