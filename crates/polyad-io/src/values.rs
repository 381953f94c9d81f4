//! An array as a file holds it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use memmap2::Mmap;
use polyad::ndarray::{Array, Dimension};
use polyad::{Block, Field, NumberType, Sparse};

use crate::error::{Parsed, fault};
use crate::{Error, Result, limits};

/// Values of up to this many bytes are copied out of their file, which takes a tenth of a second.
const MOST_COPIED: usize = 1 << 28;

/// The bytes of a file, or of an array.
#[derive(Debug)]
pub(crate) enum Bytes {
    Owned(Vec<u8>),
    Reals(Vec<f64>),
    /// With the file, and the time at which it had last been changed.
    Mapped(Mmap, File, Option<SystemTime>),
}

impl Bytes {
    /// Maps a file, so that only the parts in use take memory.
    #[allow(unsafe_code)]
    pub fn of_file(path: &Path) -> Result<Self> {
        let open = || {
            if !path.metadata()?.is_file() {
                return Err(std::io::Error::other("it is not a regular file"));
            }
            let file = File::open(path)?;
            let changed = file.metadata()?.modified().ok();
            // SAFETY: the map is only read. As for any mapped file, another program must not
            // shorten it meanwhile; polyad itself replaces files by renaming.
            Ok(Self::Mapped(unsafe { Mmap::map(&file) }?, file, changed))
        };
        open().map_err(|error| Error::Read(path.into(), error))
    }

    /// A copy of up to `count` bytes from `start`. It leaves no page of a mapped file in memory.
    pub fn piece(&self, start: usize, count: usize) -> std::io::Result<Vec<u8>> {
        let range = start.min(self.len())..start.saturating_add(count).min(self.len());
        let Self::Mapped(_, file, _) = self else { return Ok(self[range].to_vec()) };
        let (mut file, mut piece) = (file, vec![0; range.len()]);
        file.seek(SeekFrom::Start(range.start as u64))?;
        file.read_exact(&mut piece)?;
        Ok(piece)
    }
}

impl Deref for Bytes {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Reals(values) => bytemuck::cast_slice(values),
            Self::Mapped(map, ..) => map,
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
    /// A list in place of the bytes, and whether its shape is open. It passes from a reader to
    /// [`Contents`](crate::Contents), and never leaves this crate.
    list: Option<(Arc<Sparse>, bool)>,
}

impl Values {
    pub(crate) fn from_list(list: Sparse) -> Self {
        let mut values = Self::from_reals(Vec::new(), &[0]);
        values.packing.shape = list.shape().to_vec();
        Self { list: Some((list.into(), false)), ..values }
    }

    pub(crate) fn opened(self, is_open: bool) -> Self {
        Self { list: self.list.map(|(list, _)| (list, is_open)), ..self }
    }

    pub(crate) fn list(&self) -> Option<(Arc<Sparse>, bool)> {
        self.list.clone()
    }

    /// UTF-8 text as a vector of bytes, which NumPy opens without pickle.
    pub(crate) fn from_text(text: String) -> Self {
        let packing = Packing {
            number_type: NumberType::U8,
            big_endian: false,
            shape: vec![text.len()],
            fortran_order: false,
        };
        Self::new(Bytes::Owned(text.into_bytes()), 0, packing).expect("the lengths agree")
    }

    pub(crate) fn new(
        bytes: impl Into<Arc<Bytes>>,
        start: usize,
        packing: Packing,
    ) -> Parsed<Self> {
        limits::entries(&packing.shape)?;
        let values = Self { bytes: bytes.into(), start, packing, list: None };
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

    /// A copy of an array of any memory order.
    pub fn from_array<T: Field, D: Dimension>(array: &Array<T, D>) -> Self {
        Self::from_slice(
            array.as_standard_layout().as_slice().expect("it is in C order"),
            array.shape(),
        )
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
        Self { bytes: bytes.into(), start: 0, packing, list: None }
    }

    /// Whether the numbers are in a file, and too many to copy unasked.
    pub fn stays_mapped(&self) -> bool {
        matches!(*self.bytes, Bytes::Mapped(..)) && self.bytes().len() > MOST_COPIED
    }

    /// Refuses numbers that are in a file that has been written to since it was opened.
    pub fn check_unchanged(&self) -> polyad::Result<()> {
        let Bytes::Mapped(map, file, changed) = &*self.bytes else { return Ok(()) };
        let is_same = |now: std::fs::Metadata| {
            now.len() == map.len() as u64 && now.modified().ok() == *changed
        };
        polyad::require!(
            file.metadata().is_ok_and(is_same),
            "the data is too large to copy unasked, and its file has changed since it was opened; read it again"
        );
        Ok(())
    }

    /// The numbers in memory of their own, unless they [stay mapped](Values::stays_mapped).
    pub(crate) fn detached(self) -> Self {
        if !matches!(*self.bytes, Bytes::Mapped(..)) || self.stays_mapped() {
            return self;
        }
        Self { bytes: Bytes::Owned(self.bytes().to_vec()).into(), start: 0, ..self }
    }

    /// The numbers in C order without a copy, if they are `f64` that nothing else shares.
    pub fn into_reals(mut self) -> std::result::Result<Vec<f64>, Self> {
        match Arc::get_mut(&mut self.bytes) {
            Some(Bytes::Reals(values)) if !self.packing.fortran_order => Ok(std::mem::take(values)),
            _ => Err(self),
        }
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
        self.gather(kept, &(0..kept.len()).collect::<Vec<_>>())
    }

    /// A copy in C order that has the modes in this `order`.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        let shape: Vec<usize> = order.iter().map(|&mode| self.shape()[mode]).collect();
        self.gather(&all_slabs(&shape), order)
    }

    /// A copy whose mode `n` has the slabs `kept[n]` of mode `order[n]`.
    fn gather(&self, kept: &[Vec<usize>], order: &[usize]) -> Self {
        let (size, shape, source) = (self.packing.number_type.size(), self.shape(), self.bytes());
        let step = |mode: usize| -> usize {
            let faster =
                if self.packing.fortran_order { &shape[..mode] } else { &shape[mode + 1..] };
            size * faster.iter().product::<usize>()
        };
        let steps: Vec<usize> = order.iter().copied().map(step).collect();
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
        Self { bytes: Bytes::Owned(bytes).into(), start: 0, packing, list: None }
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
