//! An array as a file holds it, with the names, axes and labels of its modes.

use std::fs::File;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use polyad::{Block, Field, NumberType, require};
use serde::{Deserialize, Serialize};

use crate::error::{Parsed, fault};
use crate::formats::npy;
use crate::{Error, Result, limits};

/// The bytes of a file, or of an array.
#[derive(Debug)]
pub(crate) enum Bytes {
    Owned(Vec<u8>),
    Reals(Vec<f64>),
    Mapped(Mmap),
}

impl Bytes {
    /// Maps a file, so that only the parts in use take memory.
    #[allow(unsafe_code)]
    pub fn of_file(path: &Path) -> Result<Self> {
        let open = || {
            if !path.metadata()?.is_file() {
                return Err(std::io::Error::other("it is not a regular file"));
            }
            // SAFETY: the map is only read. As for any mapped file, another program must not
            // shorten it meanwhile; polyad itself replaces files by renaming.
            unsafe { Mmap::map(&File::open(path)?) }
        };
        open().map(Self::Mapped).map_err(|error| Error::Read(path.into(), error))
    }
}

impl Deref for Bytes {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Reals(values) => bytemuck::cast_slice(values),
            Self::Mapped(map) => map,
        }
    }
}

/// How packed numbers make an array.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Packing {
    pub number_type: NumberType,
    pub big_endian: bool,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
}

/// An array in its stored number type, byte order and memory order. Clones share the numbers.
#[derive(Clone, Debug)]
pub struct Values {
    bytes: Arc<Bytes>,
    start: usize,
    packing: Packing,
}

impl Values {
    pub(crate) fn new(
        bytes: impl Into<Arc<Bytes>>,
        start: usize,
        packing: Packing,
    ) -> Parsed<Self> {
        limits::entries(&packing.shape)?;
        let values = Self { bytes: bytes.into(), start, packing };
        if values.try_block().is_none() {
            let (shape, found) = (
                polyad::text::shape(&values.packing.shape),
                values.bytes.len().saturating_sub(start),
            );
            return Err(fault!(
                "the header promises {shape} values, but only {found} bytes follow; the file is cut short or damaged"
            ));
        }
        Ok(values)
    }

    /// An array of `values` in C order.
    pub fn from_slice<T: Field>(values: &[T], shape: &[usize]) -> Self {
        Self::native(Bytes::Owned(bytemuck::cast_slice(values).to_vec()), T::TYPE, shape)
    }

    /// An array that takes over `values`, in C order.
    pub(crate) fn from_reals(values: Vec<f64>, shape: &[usize]) -> Self {
        Self::native(Bytes::Reals(values), NumberType::F64, shape)
    }

    /// An array of packed numbers, or `None` if there are too few.
    ///
    /// ```
    /// use polyad_io::{Packing, Values};
    ///
    /// let number_type = polyad::NumberType::U16;
    /// let packing = Packing { number_type, big_endian: true, shape: vec![2], fortran_order: false };
    /// let values = Values::from_bytes(vec![0, 1, 1, 0], packing).unwrap();
    /// assert_eq!(values.block().to_vec::<f64>(), [1.0, 256.0]);
    /// ```
    pub fn from_bytes(bytes: Vec<u8>, packing: Packing) -> Option<Self> {
        Self::new(Bytes::Owned(bytes), 0, packing).ok()
    }

    fn native(bytes: Bytes, number_type: NumberType, shape: &[usize]) -> Self {
        assert_eq!(bytes.len(), shape.iter().product::<usize>() * number_type.size());
        let big_endian = cfg!(target_endian = "big");
        let packing =
            Packing { number_type, big_endian, shape: shape.to_vec(), fortran_order: false };
        Self { bytes: bytes.into(), start: 0, packing }
    }

    /// Whether the numbers are still in the `.npy` file that they came from.
    pub fn is_mapped_npy(&self) -> bool {
        matches!(&*self.bytes, Bytes::Mapped(file) if file.starts_with(npy::MAGIC))
    }

    pub(crate) fn is_complex(&self) -> bool {
        self.packing.number_type.is_complex()
    }

    /// A copy in C order, unless the numbers are complex.
    pub(crate) fn reals(&self) -> Option<Vec<f64>> {
        (!self.is_complex()).then(|| self.block().to_vec())
    }

    /// The same numbers with the modes in reverse order. Nothing moves.
    pub(crate) fn transposed(mut self) -> Self {
        self.packing.shape.reverse();
        self.packing.fortran_order ^= true;
        self
    }

    /// The same numbers, taken to be an array of `shape` in Fortran order.
    pub(crate) fn in_columns(self, shape: &[usize]) -> Parsed<Self> {
        let found = limits::entries(self.shape())?;
        if limits::entries(shape)? != found {
            let shape = polyad::text::shape(shape);
            return Err(fault!(
                "the header promises {shape} values, but {found} follow; the file is cut short or damaged"
            ));
        }
        let packing = Packing { shape: shape.to_vec(), fortran_order: true, ..self.packing };
        Ok(Self { packing, ..self })
    }

    /// A copy in C order of the slabs that `kept` lists for each mode.
    pub(crate) fn select(&self, kept: &[Vec<usize>]) -> Self {
        let (size, shape, source) = (self.packing.number_type.size(), self.shape(), self.bytes());
        let step = |mode: usize| -> usize {
            let faster =
                if self.packing.fortran_order { &shape[..mode] } else { &shape[mode + 1..] };
            size * faster.iter().product::<usize>()
        };
        let steps: Vec<usize> = (0..shape.len()).map(step).collect();
        let shape: Vec<usize> = kept.iter().map(Vec::len).collect();
        let entries: usize = shape.iter().product();
        let mut bytes = Vec::with_capacity(size * entries);
        let mut index = vec![0; shape.len()];
        for _ in 0..entries {
            let at: usize =
                (0..shape.len()).map(|mode| kept[mode][index[mode]] * steps[mode]).sum();
            bytes.extend_from_slice(&source[at..at + size]);
            advance(&mut index, &shape);
        }
        let packing = Packing { shape, fortran_order: false, ..self.packing };
        Self { bytes: Bytes::Owned(bytes).into(), start: 0, packing }
    }

    fn try_block(&self) -> Option<Block<'_>> {
        let Packing { number_type, big_endian, shape, fortran_order } = &self.packing;
        Block::from_bytes(
            self.bytes.get(self.start..)?,
            *number_type,
            *big_endian,
            shape,
            *fortran_order,
        )
    }

    /// A view for a fit.
    pub fn block(&self) -> Block<'_> {
        self.try_block().expect("the length was checked")
    }

    /// The length of each mode.
    pub fn shape(&self) -> &[usize] {
        &self.packing.shape
    }

    /// How the numbers are packed in [`Values::bytes`].
    pub fn packing(&self) -> &Packing {
        &self.packing
    }

    /// The packed numbers.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
            [..self.shape().iter().product::<usize>() * self.packing.number_type.size()]
    }
}

/// Moves `index` to the next entry in C order.
pub(crate) fn advance(index: &mut [usize], shape: &[usize]) {
    for (place, &size) in index.iter_mut().zip(shape).rev() {
        *place += 1;
        if *place < size {
            return;
        }
        *place = 0;
    }
}

/// Every slab of each mode, for [`Values::select`].
pub(crate) fn all_slabs(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().map(|&size| (0..size).collect()).collect()
}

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
        require!(
            self.modes.len() == shape.len(),
            "{} modes are described, but the values have {}",
            self.modes.len(),
            shape.len()
        );
        for (number, (mode, &size)) in self.modes.iter().zip(shape).enumerate() {
            require!(
                mode.suits(size),
                "mode {number} has {size} slabs; its axis and labels need that many entries, and the axis must be finite"
            );
        }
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
        for (number, mode) in self.modes.iter().enumerate() {
            let axis = mode.axis.as_deref().map(crate::interpolate::describe);
            let parts = [mode.name.clone(), axis, mode.labels.as_ref().map(polyad::text::list)];
            let parts: Vec<String> = parts.into_iter().flatten().collect();
            if !parts.is_empty() {
                write!(out, "\n  mode {number}: {}", parts.join("; "))?;
            }
        }
        Ok(())
    }
}
