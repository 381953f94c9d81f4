//! An array as a file holds it, with the names, axes and labels of its modes.

use std::fs::File;
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;
use polyad::{Block, Field, NumberType};
use serde::{Deserialize, Serialize};

use crate::error::{Parsed, fault};
use crate::{Error, Result};

/// The bytes of a file, or of an array.
#[derive(Debug)]
pub(crate) enum Bytes {
    Owned(Vec<u8>),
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

/// An array in its stored number type, byte order and memory order.
#[derive(Debug)]
pub struct Values {
    bytes: Bytes,
    start: usize,
    packing: Packing,
}

impl Values {
    pub(crate) fn new(bytes: Bytes, start: usize, packing: Packing) -> Parsed<Self> {
        let values = Self { bytes, start, packing };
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
        assert_eq!(values.len(), shape.iter().product::<usize>());
        let big_endian = cfg!(target_endian = "big");
        let packing = Packing {
            number_type: T::TYPE,
            big_endian,
            shape: shape.to_vec(),
            fortran_order: false,
        };
        Self { bytes: Bytes::Owned(bytemuck::cast_slice(values).to_vec()), start: 0, packing }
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
}

/// An array with a description of each mode.
#[derive(Debug)]
pub struct Dataset {
    /// The numbers. NaN marks a missing entry.
    pub values: Values,
    /// One for each mode.
    pub modes: Vec<Mode>,
    /// What reading did to the data, for the user to see.
    pub notes: Vec<String>,
}

impl From<Values> for Dataset {
    fn from(values: Values) -> Self {
        Self { modes: vec![Mode::default(); values.shape().len()], values, notes: Vec::new() }
    }
}
