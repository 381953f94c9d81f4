//! A source made ready for solvers: checked, sampled, and scaled to a typical size of 1.

use std::sync::atomic::{AtomicUsize, Ordering};

use polyad_kernel::{Field, Matrix, Threads, unravel};

use super::grain::Grain;
use super::magnitudes::Magnitudes;
use super::{
    Description, Emit, Entries, Pass, Reading, Reduction, Selection, Source, Sums, Tensor,
};
use crate::{Error, Result, require};

/// Entries in the sample from which a robust fit learns the noise: its scale to about 1%.
pub(crate) const ROBUST_SAMPLE: u64 = 8192;
/// Enough to tell that noise is Gaussian, given the largest residual of all the data.
pub(crate) const HOPEFUL_SAMPLE: u64 = 2048;
/// Least squares needs the sample only for units and for the outlier threshold.
pub(crate) const PLAIN_SAMPLE: u64 = 192;
/// Sums of squares between these bounds leave room for all later products.
const SAFE_ENERGY: std::ops::Range<f64> = 1e-120..1e120;
/// With this factor, or its inverse, the square of any finite number is finite and not zero.
const RESCUE: f64 = 1e-163;

/// The data of a fit.
pub(crate) struct Problem<'a, T: Field> {
    source: &'a dyn Source<T>,
    pub description: Description,
    pub reading: Reading,
    pub threads: Threads,
    /// The number of observed entries, and the sum of their squares, which may be infinite.
    pub observed: u64,
    pub energy: f64,
    /// The largest weighted square of one real number.
    pub peak: f64,
    pub sample: Entries<T>,
    pub grain: Grain<T>,
    /// For each mode, the total weight of each slab. Empty if the problem is plain.
    pub coverage: Vec<Vec<f64>>,
    counts: Vec<Vec<f64>>,
    /// Whether this is the user's data, rather than a core made from it.
    pub original: bool,
    /// The free parameters of a model that only has the values of the PARAFAC factors in a pass.
    pub parameters: Option<usize>,
    /// Of a core whose models stay in the data's coordinates, where constraints live: its bases.
    /// Only alternating least squares reads them.
    pub bases: &'a [Matrix<T>],
    /// The entries that the sample should have.
    wanted: u64,
    passes: AtomicUsize,
}

/// The power of two nearest to `1 / size`: scaling by it is exact.
fn inverse_unit(size: f64) -> f64 {
    (-size.log2().round()).clamp(-1020.0, 1020.0).exp2()
}

impl<'a, T: Field> Problem<'a, T> {
    /// A complete, unweighted source in good units, whose sum of squares is known.
    pub fn core(source: &'a dyn Source<T>, energy: f64, threads: Threads) -> Self {
        let description = source.describe();
        Self {
            source,
            observed: description.shape.iter().map(|&size| size as u64).product(),
            description,
            reading: Reading { complete: true, ..Reading::default() },
            threads,
            energy,
            peak: 0.0,
            sample: Entries::default(),
            grain: Grain::default(),
            coverage: Vec::new(),
            counts: Vec::new(),
            original: false,
            bases: &[],
            parameters: None,
            wanted: 0,
            passes: AtomicUsize::new(0),
        }
    }

    /// A thinned `array` of this data, in its units and taken to be complete.
    pub fn part<'b>(&self, array: &'b Tensor<'b>) -> Problem<'b, T> {
        let mut part = Problem::core(array, 0.0, self.threads);
        part.reading.scale = self.reading.scale;
        part
    }

    /// Samples the data to find its units. [`Problem::survey`] must follow.
    pub fn sampled(
        source: &'a dyn Source<T>,
        reading: Reading,
        wanted: u64,
        threads: Threads,
    ) -> Result<Self> {
        let mut problem =
            Self { reading, original: true, wanted, ..Self::core(source, 0.0, threads) };
        problem.sample =
            problem.select(Selection::OneIn(problem.sampling_step(problem.entries())))?;
        problem.choose_units();
        Ok(problem)
    }

    fn sampling_step(&self, entries: u64) -> u64 {
        entries.div_ceil(self.wanted)
    }

    /// The observed entries among those of `selection`.
    pub fn select(&self, selection: Selection) -> Result<Entries<T>> {
        Ok(self.source.sample(&self.reading, &selection)?)
    }

    /// Whether the sample is large enough to learn the noise from.
    pub fn learns_noise(&self) -> bool {
        self.wanted > PLAIN_SAMPLE
    }

    /// Makes sure of a sample from which any noise can be learnt. Returns whether it is new.
    pub fn enlarge_sample(&mut self) -> Result<bool> {
        let is_small =
            self.wanted == HOPEFUL_SAMPLE && (self.sample.values.len() as u64) < self.observed;
        if is_small {
            self.wanted = ROBUST_SAMPLE;
            self.sample = self.select(Selection::OneIn(self.sampling_step(self.observed)))?;
            self.grain = Grain::of(&self.sample.values);
        }
        Ok(is_small)
    }

    /// The data as one array, if it is one and the sample has met no gap or weight in it.
    pub fn array(&self) -> Option<&'a Tensor<'a>> {
        let drawn = self.entries() / self.sampling_step(self.entries());
        let is_plain = self.is_plain() && self.reading.hold_out.is_none();
        self.source.array().filter(|_| is_plain && self.sample.values.len() as u64 >= drawn)
    }

    /// Reads the data once, to check it. The same pass gives the MTTKRP of every mode with
    /// `probes`, which is returned if the data is plain and keeps its units.
    pub fn survey(&mut self, probes: &[Matrix<T>]) -> Result<Option<Vec<Matrix<T>>>> {
        let values = (!probes.is_empty()).then(|| Reduction::each_mode(probes));
        let mut sums = self.run(&Pass { values, ..Pass::new(&self.reading, &[]) })?;
        require!(
            sums.count > 0,
            "every entry is missing (NaN, masked or of weight 0), so there is nothing to fit"
        );

        if !sums.energy.is_finite() {
            self.refuse_infinity()?;
        }
        // Least squares follows the largest entries, which a sample can miss.
        let unseen = self.sample.values.iter().all(|&value| value == T::ZERO);
        if (unseen || !self.learns_noise()) && !SAFE_ENERGY.contains(&sums.energy) {
            let rescue = if sums.energy > 1.0 { RESCUE } else { 1.0 / RESCUE };
            let energy =
                if sums.energy.is_normal() { sums.energy } else { self.energy_at(&[], rescue)? };
            if energy > 0.0 {
                let scale = if sums.energy.is_normal() { self.reading.scale } else { rescue };
                self.rescale(inverse_unit(energy.sqrt() / scale));
                sums = self.run(&Pass::new(&self.reading, &[]))?;
            }
        }
        (self.observed, self.energy, self.peak) = (sums.count, sums.energy, sums.peak);
        self.reading.complete = self.observed == self.entries();

        let sparser = self.sampling_step(self.observed);
        if 3 * sparser <= 2 * self.sampling_step(self.entries()) {
            self.sample = self.select(Selection::OneIn(sparser))?;
        }
        if self.learns_noise() {
            self.grain = Grain::of(&self.sample.values);
        }
        self.measure_coverage()?;
        Ok(Some(sums.values).filter(|values| !values.is_empty() && self.is_plain()))
    }

    /// Totals the weights and the observed entries of each slab.
    fn measure_coverage(&mut self) -> Result<()> {
        /// Every weight that is not 0 is cut to this, so that a total counts them.
        const TOKEN: f64 = 1e-290;
        if self.is_plain() {
            return Ok(());
        }
        let ones = self.ones();
        let totals = |reading: &Reading, unit: f64| -> Result<Vec<Vec<f64>>> {
            let pass =
                Pass { weights: Some(Reduction::each_mode(&ones)), ..Pass::new(reading, &[]) };
            let slabs = |total: &Matrix<T>| total.column(0).map(|sum| sum.re() / unit).collect();
            Ok(self.run(&pass)?.weights.iter().map(slabs).collect())
        };
        let coverage = totals(&self.reading, 1.0)?;
        let counts = if self.description.weighted {
            totals(&Reading { heaviest: TOKEN, ..self.reading.clone() }, TOKEN)?
        } else {
            coverage.clone()
        };
        (self.coverage, self.counts) = (coverage, counts);
        Ok(())
    }

    /// Scales typical values and weights to about 1, so that units of 1e±160 are harmless.
    fn choose_units(&mut self) {
        let sizes = self.sample.values.iter().map(|value| value.re().abs().max(value.im().abs()));
        let sizes = Magnitudes::new(sizes.filter(|size| *size > 0.0 && size.is_finite()));
        if !sizes.is_empty() {
            // Noise-free peaks can have tails hundreds of decades below them.
            self.rescale(inverse_unit(sizes.quantile(0.75).max(1e-30 * sizes.quantile(0.99))));
        }
        let heaviest = self.sample.weights.iter().copied().fold(0.0, f64::max);
        if heaviest > 0.0 && heaviest != 1.0 {
            self.reading.weight_scale = inverse_unit(heaviest);
            self.sample.weights.iter_mut().for_each(|weight| *weight *= self.reading.weight_scale);
        }
    }

    fn rescale(&mut self, scale: f64) {
        let old = std::mem::replace(&mut self.reading.scale, scale);
        self.sample
            .values
            .iter_mut()
            .for_each(|value| *value = value.scale(1.0 / old).scale(scale));
    }

    /// The sum of squared residuals when the stored numbers are multiplied by `scale` instead.
    fn energy_at(&self, model: &[Matrix<T>], scale: f64) -> Result<f64> {
        let mut model = model.to_vec();
        if let Some(first) = model.first_mut() {
            first.scale(scale / self.reading.scale);
        }
        Ok(self.run(&Pass::new(&Reading { scale, ..self.reading.clone() }, &model))?.energy)
    }

    /// `‖x − model‖ / ‖x‖`, given the residual's `energy`, also where squares overflow.
    pub fn relative_error(&self, model: &[Matrix<T>], energy: f64) -> Result<f64> {
        Ok(if self.energy == 0.0 {
            0.0
        } else if self.energy.is_finite() && energy.is_finite() {
            (energy / self.energy).sqrt()
        } else {
            (self.energy_at(model, RESCUE)? / self.energy_at(&[], RESCUE)?).sqrt()
        })
    }

    fn refuse_infinity(&self) -> Result<()> {
        let reading = Reading { scale: 1e-300, ..self.reading.clone() };
        let emit = Emit::Squares { cap: 1e100, list_above: 1e100, most: 1 };
        let Some(outlier) = self.run(&Pass { emit, ..Pass::new(&reading, &[]) })?.outliers.pop()
        else {
            return Ok(());
        };
        let index = self.index_of(outlier.position);
        Err(Error::Input(format!(
            "entry {index:?} is infinite; write NaN there to leave it out of the fit"
        )))
    }

    /// Only a negative entry is further from a large constant than 0 is.
    pub fn refuse_negatives(&self) -> Result<()> {
        let weight = if self.description.weighted { 1e-100 } else { 1.0 };
        let (mut constant, reading) =
            (self.ones(), Reading { heaviest: weight, ..self.reading.clone() });
        constant[0].scale(self.energy.sqrt());
        let cap = weight * self.energy * (1.0 + 1e-12);
        let emit = Emit::Squares { cap, list_above: cap, most: 1 };
        let found = self.run(&Pass { emit, ..Pass::new(&reading, &constant) })?.outliers.pop();
        found.map_or(Ok(()), |entry| {
            let index = self.index_of(entry.position);
            Err(Error::Input(format!(
                "entry {index:?} is negative, so the data cannot be counts; leave the loss at auto"
            )))
        })
    }

    pub fn run(&self, pass: &Pass<'_, T>) -> Result<Sums<T>> {
        self.passes.fetch_add(1, Ordering::Relaxed);
        Ok(self.source.run(pass, self.threads)?)
    }

    /// Every observed entry.
    pub fn all_entries(&self) -> Result<std::borrow::Cow<'_, Entries<T>>> {
        Ok(if self.sample.values.len() as u64 == self.observed {
            std::borrow::Cow::Borrowed(&self.sample)
        } else {
            self.passes.fetch_add(1, Ordering::Relaxed);
            std::borrow::Cow::Owned(self.select(Selection::OneIn(1))?)
        })
    }

    pub fn passes(&self) -> usize {
        self.passes.load(Ordering::Relaxed)
    }

    pub fn shape(&self) -> &[usize] {
        &self.description.shape
    }

    pub fn entries(&self) -> u64 {
        self.shape().iter().map(|&size| size as u64).product()
    }

    pub fn index_of(&self, position: u64) -> Vec<usize> {
        let mut index = vec![0; self.shape().len()];
        unravel(position, self.shape(), &mut index);
        index
    }

    /// Whether every entry is observed, with the same weight.
    pub fn is_plain(&self) -> bool {
        !self.description.weighted
            && self.reading.slab_weights.is_empty()
            && self.observed == self.entries()
    }

    /// The mean weight over all entries, with the missing ones as 0.
    pub fn mean_weight(&self) -> f64 {
        self.coverage.first().map_or(1.0, |slabs| slabs.iter().sum::<f64>() / self.entries() as f64)
    }

    /// For each slab of `mode`, its observed entries.
    pub fn counts(&self, mode: usize) -> Vec<f64> {
        let size = self.shape()[mode];
        self.counts
            .get(mode)
            .cloned()
            .unwrap_or_else(|| vec![(self.entries() / size as u64) as f64; size])
    }

    /// The observed share of the entries, not counting slabs that have none.
    pub fn density(&self) -> f64 {
        let filled = |slabs: &Vec<f64>| {
            slabs.iter().filter(|&&weight| weight > 0.0).count() as f64 / slabs.len() as f64
        };
        self.observed as f64
            / self.entries() as f64
            / self.coverage.iter().map(filled).product::<f64>()
    }

    /// The size in the user's units of a weighted residual of 1.
    pub fn residual_unit(&self) -> f64 {
        1.0 / self.reading.scale / self.reading.weight_scale.sqrt()
    }

    /// The root mean penalty of a `cost`, in the user's units.
    pub fn root_mean(&self, cost: f64) -> f64 {
        (2.0 * cost / self.observed as f64).sqrt() * self.residual_unit()
    }

    /// The factors whose contraction sums each slab.
    pub fn ones(&self) -> Vec<Matrix<T>> {
        self.shape().iter().map(|&size| Matrix::filled(size, 1, T::ONE)).collect()
    }
}
