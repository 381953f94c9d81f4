//! An array with the names, axes and labels of its modes.

use polyad::require;
use serde::{Deserialize, Serialize};

use crate::Values;
use crate::values::all_slabs;

/// What is known of one mode. `axis` and `labels` have an entry for each slab.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mode {
    /// Its name, such as `emission`.
    pub name: Option<String>,
    /// The position of each slab, such as a wavelength.
    pub axis: Option<Vec<f64>>,
    /// The name of each slab, such as a sample's.
    pub labels: Option<Vec<String>>,
}

impl Mode {
    /// Whether the mode describes `size` slabs, with a finite axis.
    pub fn suits(&self, size: usize) -> bool {
        self.axis
            .as_ref()
            .is_none_or(|axis| axis.len() == size && axis.iter().all(|value| value.is_finite()))
            && self.labels.as_ref().is_none_or(|labels| labels.len() == size)
    }

    /// What people call a slab: its label, or its position on the axis, or its number from 1.
    ///
    /// ```
    /// let mode = polyad_io::Mode { axis: Some(vec![250.0, 252.5]), ..Default::default() };
    /// assert_eq!(mode.slab_name(1), "252.5");
    /// ```
    pub fn slab_name(&self, slab: usize) -> String {
        match (&self.labels, &self.axis) {
            (Some(labels), _) => labels[slab].clone(),
            (_, Some(axis)) => axis[slab].to_string(),
            _ => (slab + 1).to_string(),
        }
    }

    /// Its name, or else its `number`.
    pub fn title(&self, number: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("mode {number}"))
    }

    pub(crate) fn select(&self, kept: &[usize]) -> Self {
        Self {
            name: self.name.clone(),
            axis: self.axis.as_ref().map(|axis| kept.iter().map(|&at| axis[at]).collect()),
            labels: (self.labels.as_ref())
                .map(|labels| kept.iter().map(|&at| labels[at].clone()).collect()),
        }
    }
}

/// An array with a description of each mode.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The numbers. NaN marks a missing entry.
    pub values: Values,
    /// One for each mode.
    pub modes: Vec<Mode>,
    /// What reading did to the data, for the user to see.
    pub notes: Vec<String>,
    /// What each slab of the first mode was divided by, if the samples are normalised. Pass them
    /// to [`ModelFile::undo_normalization`](crate::ModelFile::undo_normalization) after a fit.
    pub sample_scales: Option<Vec<f64>>,
}

impl Dataset {
    pub(crate) fn new(values: Values, modes: Vec<Mode>, notes: Vec<String>) -> Self {
        Self { values, modes, notes, sample_scales: None }
    }

    /// Checks that the modes and the sample scales describe these values.
    ///
    /// ```
    /// let mut data = polyad_io::Dataset::from(polyad_io::Values::from_slice(&[1.0, 2.0], &[1, 2]));
    /// data.modes[1].axis = Some(vec![250.0]);
    /// assert!(data.check().is_err());
    /// ```
    pub fn check(&self) -> polyad::Result<()> {
        let shape = self.values.shape();
        check_modes(&self.modes, shape)?;
        require!(
            (self.sample_scales.as_deref()).is_none_or(|scales| are_scales(scales, shape)),
            "{SCALES_NEEDED}"
        );
        Ok(())
    }

    /// Keeps the slabs that `kept` lists for each mode, in that order.
    pub(crate) fn keep(&mut self, kept: &[Vec<usize>]) {
        if kept == all_slabs(self.values.shape()) {
            return;
        }
        self.values = self.values.select(kept);
        self.modes.iter_mut().zip(kept).for_each(|(mode, kept)| *mode = mode.select(kept));
        if let Some(scales) = &mut self.sample_scales {
            *scales = kept[0].iter().map(|&at| scales[at]).collect();
        }
    }

    /// Puts the slabs of these modes in the ascending order of their axes.
    pub(crate) fn sort(&mut self, modes: impl IntoIterator<Item = usize>) {
        let mut order = all_slabs(self.values.shape());
        for mode in modes {
            if let Some(axis) = &self.modes[mode].axis {
                order[mode].sort_by(|&a, &b| axis[a].total_cmp(&axis[b]));
            }
        }
        self.keep(&order);
    }
}

pub(crate) fn check_modes(modes: &[Mode], shape: &[usize]) -> polyad::Result<()> {
    require!(
        modes.len() == shape.len(),
        "{} modes are described, but the values have {}",
        modes.len(),
        shape.len()
    );
    for (number, (mode, &size)) in modes.iter().zip(shape).enumerate() {
        require!(
            mode.suits(size),
            "mode {number} has {size} slabs; its axis and labels need that many entries, and the axis must be finite"
        );
    }
    Ok(())
}

pub(crate) const SCALES_NEEDED: &str = "the sample scales must be one positive number a sample";

/// Whether these can be the sample scales of data of this shape.
pub(crate) fn are_scales(scales: &[f64], shape: &[usize]) -> bool {
    shape.first() == Some(&scales.len())
        && scales.iter().all(|scale| scale.is_finite() && *scale > 0.0)
}

impl From<Values> for Dataset {
    fn from(values: Values) -> Self {
        let modes = vec![Mode::default(); values.shape().len()];
        Self::new(values, modes, Vec::new())
    }
}

/// The shape, and a line for each mode that has a description.
impl std::fmt::Display for Dataset {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.values.is_complex() { "complex" } else { "real" };
        write!(out, "{} {kind} values", polyad::text::shape(self.values.shape()))?;
        describe_modes(out, &self.modes)
    }
}

pub(crate) fn describe_modes(
    out: &mut std::fmt::Formatter<'_>,
    modes: &[Mode],
) -> std::fmt::Result {
    for (number, mode) in modes.iter().enumerate() {
        let axis = mode.axis.as_deref().map(crate::interpolate::describe);
        let parts = [mode.name.clone(), axis, mode.labels.as_ref().map(polyad::text::list)];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if !parts.is_empty() {
            write!(out, "\n  mode {number}: {}", parts.join("; "))?;
        }
    }
    Ok(())
}
