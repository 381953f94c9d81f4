//! Centring across modes and scaling within modes, the two steps that keep a multilinear model
//! (Bro and Smilde 2003). Each disturbs the others, and gaps do too, so they take turns until all hold.

use polyad::ndarray::{ArrayD, ArrayViewD, Axis, Zip};
use polyad::{Block, Result, Tensor, require};
use serde::{Deserialize, Serialize};

use crate::{Dataset, Values};

/// Rounds end when no mean is above this share of the values' size, and no scale moves by more.
const TOLERANCE: f64 = 1e-10;
const MOST_ROUNDS: usize = 200;
/// A slab with this share of its former size is constant: what centring left is rounding error.
const ROUNDING: f64 = 1e-13;

/// The numbers that belong to one mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    /// The mode.
    pub mode: usize,
    /// An offset for each fibre along it, in C order; or a scale for each of its slabs.
    pub values: Vec<f64>,
}

/// What was done to data: it became `(x − Σ offsets) / Π scales`.
///
/// ```
/// use polyad_io::{Dataset, Values};
///
/// let data = Dataset::from(Values::from_slice(&[1.0, 10.0, 3.0, 30.0], &[2, 2]));
/// let (done, _) = data.preprocessed(&["0"], &["1"], None)?;
/// assert_eq!(done.values.block().to_vec::<f64>(), [-1.0, -1.0, 1.0, 1.0]);
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    /// The shape of the data.
    pub shape: Vec<usize>,
    /// For each mode that was centred across.
    pub offsets: Vec<Term>,
    /// For each mode that was scaled within.
    pub scales: Vec<Term>,
}

fn array(values: &Block<'_>) -> Result<ArrayD<f64>> {
    require!(!values.number_type().is_complex(), "only real data can be centred and scaled");
    let entries: f64 = values.shape().iter().map(|&size| size as f64).product();
    polyad::memory::check("centring and scaling", 32.0 * entries)?;
    Ok(ArrayD::from_shape_vec(values.shape(), values.to_vec()).expect("the lengths agree"))
}

/// The values, with NaN where the weight is 0.
fn observed(values: &Block<'_>, weights: Option<&Block<'_>>) -> Result<ArrayD<f64>> {
    Tensor::new(values.clone(), weights.cloned())?;
    let mut x = array(values)?;
    if let Some(weights) = weights {
        x.zip_mut_with(&array(weights)?, |x, &weight| {
            *x = if weight == 0.0 { f64::NAN } else { *x }
        });
    }
    Ok(x)
}

fn values(array: ArrayD<f64>) -> Values {
    let shape = array.shape().to_vec();
    Values::from_reals(array.into_iter().collect(), &shape)
}

/// The root mean square of the finite values, without overflow.
fn size(values: &ArrayViewD<'_, f64>) -> f64 {
    let peak = values.fold(0.0_f64, |peak, x| if x.is_finite() { peak.max(x.abs()) } else { peak });
    let add = |(sum, count): (f64, f64), x: &f64| {
        if x.is_finite() { (sum + (x / peak).powi(2), count + 1.0) } else { (sum, count) }
    };
    let (sum, count) = values.fold((0.0, 0.0), add);
    if peak > 0.0 { peak * (sum / count).sqrt() } else { 0.0 }
}

impl Preprocessing {
    /// The shape of a term that is an offset, or else a scale.
    fn shape_of(&self, term: &Term, is_offset: bool) -> Vec<usize> {
        let length =
            |mode: usize| if (mode == term.mode) == is_offset { 1 } else { self.shape[mode] };
        Vec::from_fn(self.shape.len(), length)
    }

    fn broadcastable<'a>(&self, term: &'a Term, is_offset: bool) -> ArrayViewD<'a, f64> {
        ArrayViewD::from_shape(self.shape_of(term, is_offset), &term.values).expect("it suits")
    }

    /// Whether this can describe data of `shape`.
    pub fn suits(&self, shape: &[usize]) -> bool {
        let suits = |term: &Term, is_offset: bool| {
            let lengths = self.shape_of(term, is_offset).into_iter();
            term.mode < shape.len()
                && term.values.len() == lengths.fold(1, usize::saturating_mul)
                && term.values.iter().all(|&value| value.is_finite() && (is_offset || value > 0.0))
        };
        self.shape == shape
            && self.offsets.iter().all(|term| suits(term, true))
            && self.scales.iter().all(|term| suits(term, false))
    }

    fn apply(&self, mut x: ArrayD<f64>) -> ArrayD<f64> {
        self.offsets.iter().for_each(|term| x -= &self.broadcastable(term, true));
        self.scales.iter().for_each(|term| x /= &self.broadcastable(term, false));
        x
    }

    /// Preprocessed values in the user's units.
    pub fn restore(&self, values: &Block<'_>) -> Result<ArrayD<f64>> {
        require!(self.suits(values.shape()), "the preprocessing does not match the data's shape");
        let mut x = array(values)?;
        self.scales.iter().for_each(|term| x *= &self.broadcastable(term, false));
        self.offsets.iter().for_each(|term| x += &self.broadcastable(term, true));
        Ok(x)
    }

    /// Learns from `raw` the terms that vary along mode `along`, or with none all of them.
    fn learn(&mut self, raw: &ArrayD<f64>, along: Option<usize>) {
        self.shape = raw.shape().to_vec();
        let offsets: Vec<_> =
            (0..self.offsets.len()).filter(|&at| Some(self.offsets[at].mode) != along).collect();
        let scales: Vec<_> = (0..self.scales.len())
            .filter(|&at| along.is_none_or(|along| self.scales[at].mode == along))
            .collect();
        for &at in &offsets {
            self.offsets[at].values = vec![0.0; raw.len() / self.shape[self.offsets[at].mode]];
        }
        scales
            .iter()
            .for_each(|&at| self.scales[at].values = vec![1.0; self.shape[self.scales[at].mode]]);
        for _ in 0..MOST_ROUNDS {
            let mut moved = 0.0_f64;
            let mut inverse = raw.mapv(|x| f64::from(x.is_finite()));
            self.scales.iter().for_each(|term| inverse /= &self.broadcastable(term, false));
            for &at in &offsets {
                let (x, axis) = (self.apply(raw.clone()), Axis(self.offsets[at].mode));
                let sums = x.mapv(|x| if x.is_finite() { x } else { 0.0 }).sum_axis(axis);
                let step = Zip::from(&sums)
                    .and(&inverse.sum_axis(axis))
                    .map_collect(|sum, &total| if total > 0.0 { sum / total } else { 0.0 });
                self.offsets[at].values.iter_mut().zip(&step).for_each(|(own, step)| *own += step);
                moved = moved.max(size(&sums.view()) / x.len_of(axis) as f64 / size(&x.view()));
            }
            for &at in &scales {
                let (x, axis) = (self.apply(raw.clone()), Axis(self.scales[at].mode));
                let mut uncentred = raw.clone();
                self.scales.iter().for_each(|term| uncentred /= &self.broadcastable(term, false));
                for (slab, own) in self.scales[at].values.iter_mut().enumerate() {
                    let now = size(&x.index_axis(axis, slab));
                    if now > ROUNDING * size(&uncentred.index_axis(axis, slab)) {
                        (*own, moved) = (*own * now, moved.max((now - 1.0).abs()));
                    }
                }
            }
            if moved < TOLERANCE {
                break;
            }
        }
    }

    /// Does the same to other data. New slabs along mode `free` get their own offsets and scales
    /// where the first data's slabs had theirs. Entries of weight 0 become missing.
    pub fn repeat(
        &self,
        raw: &Block<'_>,
        weights: Option<&Block<'_>>,
        free: Option<usize>,
    ) -> Result<Values> {
        let (shape, x, mut own) = (raw.shape(), observed(raw, weights)?, self.clone());
        let agrees = |mode: usize| Some(mode) == free || shape[mode] == self.shape[mode];
        require!(
            shape.len() == self.shape.len() && (0..shape.len()).all(agrees),
            "the data has shape {shape:?}, but the model has {:?}",
            self.shape
        );
        if free.is_some() {
            own.learn(&x, free);
        }
        Ok(values(own.apply(x)))
    }
}

impl Dataset {
    /// The data centred across the modes `center` and scaled to a root mean square of 1 within
    /// each slab of the modes `scale`, and what that took. A mode goes by its name or its number.
    /// Entries of weight 0 become missing; all others count alike, which keeps a multilinear model.
    pub fn preprocessed(
        &self,
        center: &[impl AsRef<str>],
        scale: &[impl AsRef<str>],
        weights: Option<&Block<'_>>,
    ) -> Result<(Self, Preprocessing)> {
        self.check()?;
        let raw = observed(&self.values.block(), weights)?;
        let terms = |names: Vec<&str>| -> Result<Vec<Term>> {
            let modes = names.into_iter().map(|name| Ok(self.clone().with_mode(name)?.1));
            let modes = modes.collect::<Result<std::collections::BTreeSet<_>>>()?;
            Ok(modes.into_iter().map(|mode| Term { mode, values: Vec::new() }).collect())
        };
        let mut found = Preprocessing {
            shape: Vec::new(),
            offsets: terms(center.iter().map(AsRef::as_ref).collect())?,
            scales: terms(scale.iter().map(AsRef::as_ref).collect())?,
        };
        require!(
            self.sample_scales.is_none() || found.offsets.is_empty(),
            "normalised samples cannot be centred; leave out normalize, and scale within mode 0"
        );
        found.learn(&raw, None);
        require!(found.suits(raw.shape()), "the values are too large to be centred and scaled");
        let mut done = Self { values: values(found.apply(raw)), ..self.clone() };
        for (terms, step) in [(&found.offsets, "centred across"), (&found.scales, "scaled within")]
        {
            let note = |term: &Term| format!("{step} {}", self.modes[term.mode].title(term.mode));
            done.notes.extend(terms.iter().map(note));
        }
        Ok((done, found))
    }
}
