//! Fluorescence data in one arrangement: samples × emission × excitation, with ascending axes.

use std::collections::HashMap;

use polyad::ndarray::{Array, Array3, ArrayD, Axis, Dimension};
use polyad::{Error, Result, require, text};

use crate::interpolate::describe;
use crate::{Dataset, Mode, Values};

const NAMES: [&str; 2] = ["emission", "excitation"];
/// Light from the vacuum ultraviolet to the short-wave infrared, in nm. An axis outside it counts
/// slabs, or has other units.
const WAVELENGTHS: std::ops::RangeInclusive<f64> = 100.0..=3000.0;

/// Whether a name such as `Emission (nm)`, `EmAx` or `ex_wavelength` stands for `full`.
fn is_called(mode: &Mode, full: &str) -> bool {
    let name = mode.name.as_deref().unwrap_or("").to_lowercase();
    let short = |word: &str| {
        word.strip_prefix(&full[..2])
            .is_some_and(|rest| ["", "ax", "axis", "wl", "c", "wavelength"].contains(&rest))
    };
    name.contains(full) || name.split(|letter: char| !letter.is_alphabetic()).any(short)
}

/// The modes of emission and of excitation. Where names do not tell, emission is the one with the
/// longer wavelengths.
pub(super) fn spectral_modes(modes: &[Mode], what: &str) -> Result<[usize; 2]> {
    require!(
        (2..=3).contains(&modes.len()),
        "{what} has {} modes, but fluorescence has samples, emission and excitation",
        modes.len()
    );
    let axis = |mode: usize| {
        modes[mode]
            .axis
            .as_deref()
            .filter(|axis| !axis.is_empty() && axis.iter().all(|at| WAVELENGTHS.contains(at)))
    };
    let named = NAMES.map(|name| {
        (0..modes.len()).find(|&mode| axis(mode).is_some() && is_called(&modes[mode], name))
    });
    let mut free =
        (0..modes.len()).rev().filter(|&mode| axis(mode).is_some() && !named.contains(&Some(mode)));
    let found = named.map(|mode| mode.or_else(|| free.next()));
    let [Some(second), Some(first)] = found else {
        return Err(Error::Input(format!(
            "{what} needs emission and excitation axes in nm; use a format that holds them, or give the Dataset its axes"
        )));
    };
    require!(first != second, "one mode of {what} is named both emission and excitation");
    if named != [None, None] {
        return Ok([second, first]);
    }
    let middle = |mode| axis(mode).map_or(0.0, |axis| axis.iter().sum::<f64>() / axis.len() as f64);
    Ok(if middle(first) >= middle(second) { [first, second] } else { [second, first] })
}

pub(super) fn reals(data: &Dataset) -> Result<Vec<f64>> {
    require!(!data.values.shape().contains(&0), "the data is empty");
    data.values
        .reals()
        .ok_or_else(|| Error::Input("fluorescence data must be real, not complex".into()))
}

/// Returns how many values it masked.
pub(super) fn mask_saturated(data: &mut Dataset, level: f64) -> Result<usize> {
    let mut values = reals(data)?;
    // A level of 9999.9 must catch the `f32` that is nearest to it.
    let level = level - level.abs() * data.values.packing().number_type.precision();
    let masked =
        values.iter_mut().filter(|value| **value >= level).map(|value| *value = f64::NAN).count();
    data.values = Values::from_reals(values, data.values.shape());
    Ok(masked)
}

/// Finds names whatever their letter case, and with or without the extension of their file.
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    pub fn new<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Self {
        // Later entries win, so a name as it is goes before another name's lower case.
        let folded = names.clone().map(|name| name.trim().to_lowercase()).zip(0..);
        Self(folded.chain(names.map(str::to_owned).zip(0..)).collect())
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let stem = name.rsplit_once('.').filter(|(_, end)| end.chars().all(char::is_alphabetic));
        let forms = [name, stem.map_or(name, |(stem, _)| stem)];
        forms.into_iter().find_map(|form| {
            self.0.get(form).or_else(|| self.0.get(&form.trim().to_lowercase())).copied()
        })
    }
}

/// Samples of fluorescence.
pub(super) struct Stack {
    values: Array3<f64>,
    /// Samples, emission and excitation.
    modes: [Mode; 3],
    /// Which mode of the dataset each of those was. A lone matrix has no samples.
    origins: Vec<usize>,
    scales: Option<Vec<f64>>,
    pub notes: Vec<String>,
}

impl Stack {
    pub fn new(mut data: Dataset, what: &str) -> Result<Self> {
        data.check()?;
        let spectral = spectral_modes(&data.modes, what)?;
        data.sort(spectral);
        let samples = (0..data.modes.len()).find(|mode| !spectral.contains(mode));
        require!(
            data.sample_scales.is_none() || samples == Some(0),
            "normalised samples must be the first mode"
        );
        let origins: Vec<usize> = samples.into_iter().chain(spectral).collect();
        let values =
            ArrayD::from_shape_vec(data.values.shape(), reals(&data)?).expect("the lengths agree");
        let mut values = values.permuted_axes(origins.clone());
        if samples.is_none() {
            values.insert_axis_inplace(Axis(0));
        }
        let values = standard(values).into_dimensionality().expect("there are three modes");
        if spectral.iter().all(|&mode| data.modes[mode].name.is_none()) {
            data.notes.push(format!(
                "took mode {} for emission, since its wavelengths are the longer",
                spectral[0]
            ));
        }
        for (mode, name) in spectral.into_iter().zip(NAMES) {
            data.modes[mode].name.get_or_insert_with(|| name.into());
        }
        let modes = [samples, Some(spectral[0]), Some(spectral[1])]
            .map(|mode| mode.map(|mode| data.modes[mode].clone()).unwrap_or_default());
        Ok(Self { values, modes, origins, scales: data.sample_scales, notes: data.notes })
    }

    /// The data with its modes in their first order.
    pub fn into_dataset(self) -> Dataset {
        let skipped = self.modes.len() - self.origins.len();
        let mut order: Vec<usize> = (0..self.origins.len()).collect();
        order.sort_by_key(|&place| self.origins[place]);
        let values = self.values.into_dyn();
        let values = if skipped == 0 { values } else { values.remove_axis(Axis(0)) };
        let values = standard(values.permuted_axes(order.clone()));
        let shape = values.shape().to_vec();
        Dataset {
            values: Values::from_reals(values.into_raw_vec_and_offset().0, &shape),
            modes: order.iter().map(|place| self.modes[place + skipped].clone()).collect(),
            notes: self.notes,
            sample_scales: self.scales,
        }
    }

    /// The wavelengths of emission and of excitation.
    pub fn axes(&self) -> [&[f64]; 2] {
        [1, 2].map(|mode| self.modes[mode].axis.as_deref().unwrap_or_default())
    }

    /// A function of emission and excitation at each entry of a sample.
    pub fn on_grid<T>(&self, entry: impl Fn(f64, f64) -> T) -> Vec<T> {
        let ([emission, excitation], entry) = (self.axes(), &entry);
        emission.iter().flat_map(|&em| excitation.iter().map(move |&ex| entry(em, ex))).collect()
    }

    pub fn names(&self) -> Vec<String> {
        (0..self.values.dim().0).map(|sample| self.modes[0].slab_name(sample)).collect()
    }

    pub fn has_labels(&self) -> bool {
        self.modes[0].labels.is_some()
    }

    pub fn sample(&self, sample: usize) -> &[f64] {
        self.values.index_axis(Axis(0), sample).to_slice().expect("the layout is standard")
    }

    pub fn samples_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.values
            .outer_iter_mut()
            .map(|sample| sample.into_slice().expect("the layout is standard"))
    }

    /// A copy with only these slabs of one mode.
    pub fn select(&self, mode: usize, kept: &[usize]) -> Self {
        let mut modes = self.modes.clone();
        modes[mode] = modes[mode].select(kept);
        let values = standard(self.values.select(Axis(mode), kept));
        Self {
            values,
            modes,
            origins: self.origins.clone(),
            scales: self.scales.clone(),
            notes: self.notes.clone(),
        }
    }

    /// Keeps a range of emission and of excitation.
    pub fn crop(&mut self, ranges: [Option<[f64; 2]>; 2]) -> Result<()> {
        for (side, range) in ranges.into_iter().enumerate() {
            let Some([low, high]) = range else { continue };
            let (name, axis) = (NAMES[side], self.axes()[side]);
            let kept: Vec<usize> =
                (0..axis.len()).filter(|&slab| (low..=high).contains(&axis[slab])).collect();
            require!(
                !kept.is_empty(),
                "no {name} wavelength lies from {} to {}; the data has {}",
                text::number(low),
                text::number(high),
                describe(axis)
            );
            *self = self.select(side + 1, &kept);
            self.notes.push(format!("kept {name} {}", describe(self.axes()[side])));
        }
        Ok(())
    }
}

/// The array in C order, copied only if it is not.
fn standard<D: Dimension>(array: Array<f64, D>) -> Array<f64, D> {
    if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() }
}
