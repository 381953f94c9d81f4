//! A borrowed array of any number type and memory order, and its conversion to `f64`.
#![allow(unsafe_code)]

use std::cmp::Reverse;
use std::marker::PhantomData;

use ndarray::{ArrayBase, ArrayView, Data, Dimension};

use crate::simd::vectorized;
use crate::{Element, Field, NumberType};

/// A read-only view of an array, with its number type known only at run time.
///
/// Every index inside `shape` addresses a readable value: both constructors see to that.
#[derive(Clone, Debug)]
pub struct Block<'a> {
    first: *const u8,
    number_type: NumberType,
    swapped: bool,
    shape: Vec<usize>,
    /// In bytes.
    strides: Vec<isize>,
    data: PhantomData<&'a [u8]>,
}

// SAFETY: a block is a shared borrow of plain numbers.
unsafe impl Send for Block<'_> {}
// SAFETY: as above.
unsafe impl Sync for Block<'_> {}

impl<'a, E: Element, D: Dimension> From<ArrayView<'a, E, D>> for Block<'a> {
    fn from(view: ArrayView<'a, E, D>) -> Self {
        Self {
            first: view.as_ptr().cast(),
            number_type: E::TYPE,
            swapped: false,
            shape: view.shape().to_vec(),
            strides: view.strides().iter().map(|step| step * size_of::<E>() as isize).collect(),
            data: PhantomData,
        }
    }
}

impl<'a, E: Element, S: Data<Elem = E>, D: Dimension> From<&'a ArrayBase<S, D>> for Block<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a> Block<'a> {
    /// A view of packed values, as a file holds them, or `None` if `bytes` is too short.
    pub fn from_bytes(
        bytes: &'a [u8],
        number_type: NumberType,
        big_endian: bool,
        shape: &[usize],
        fortran_order: bool,
    ) -> Option<Self> {
        let mut strides = vec![0; shape.len()];
        let mut span = number_type.size();
        for step in 0..shape.len() {
            let mode = if fortran_order { step } else { shape.len() - 1 - step };
            strides[mode] = isize::try_from(span).ok()?;
            span = span.checked_mul(shape[mode])?;
        }
        (span <= bytes.len()).then(|| Self {
            first: bytes.as_ptr(),
            number_type,
            swapped: big_endian != cfg!(target_endian = "big"),
            shape: shape.to_vec(),
            strides,
            data: PhantomData,
        })
    }

    /// The length of each mode.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How the numbers are stored.
    #[inline]
    pub fn number_type(&self) -> NumberType {
        self.number_type
    }

    /// The slab at `index` of `mode`, which then has length one.
    pub fn slab(&self, mode: usize, index: usize) -> Self {
        assert!(index < self.shape[mode]);
        let mut slab = Self {
            first: self.first.wrapping_offset(index as isize * self.strides[mode]),
            ..self.clone()
        };
        slab.shape[mode] = 1;
        slab
    }

    /// Every `steps[mode]`-th slab of each mode, from the first.
    pub fn thinned(&self, steps: &[usize]) -> Self {
        let mut thinned = self.clone();
        for (mode, &step) in steps.iter().enumerate() {
            thinned.shape[mode] = self.shape[mode].div_ceil(step);
            thinned.strides[mode] *= step.min(self.shape[mode]) as isize;
        }
        thinned
    }

    /// The modes from the slowest in memory to the fastest.
    pub fn memory_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.shape.len()).collect();
        order.sort_by_key(|&mode| (self.shape[mode] > 1, Reverse(self.strides[mode].abs())));
        order
    }

    /// The same values with a further mode of length one at `mode`.
    pub fn with_mode(mut self, mode: usize) -> Self {
        self.shape.insert(mode, 1);
        self.strides.insert(mode, 0);
        self
    }

    /// The values in [`Block::memory_order`], if they are of type `T` and lie without gaps.
    pub fn packed<T: Field>(&self) -> Option<&'a [T]> {
        let (first, count) = (self.first.cast::<T>(), self.shape.iter().product());
        let is_packed = self.even_step(&self.memory_order()) == Some(size_of::<T>() as isize);
        let is_native = self.number_type == T::TYPE && !self.swapped && first.is_aligned();
        // SAFETY: the entries are `count` consecutive, aligned values of `T`, borrowed for `'a`.
        (is_packed && is_native && count > 0)
            .then(|| unsafe { std::slice::from_raw_parts(first, count) })
    }

    /// A copy in C order. `T` must be complex if and only if the block is.
    pub fn to_vec<T: Field>(&self) -> Vec<T> {
        let mut values = vec![T::ZERO; self.shape.iter().product()];
        self.copy_to(&mut values);
        values
    }

    /// As [`Block::to_vec`], into `values` of that length.
    pub fn copy_to<T: Field>(&self, values: &mut [T]) {
        /// Columns that lie far apart are read so many at a time, whose pages stay in cache.
        const STRIP: usize = 64;
        assert_eq!(
            (T::COMPLEX, values.len()),
            (self.number_type.is_complex(), self.shape.iter().product())
        );
        if values.is_empty() {
            return;
        }
        if let Some(packed) =
            self.packed().filter(|_| self.is_packed(&Vec::from_iter(0..self.shape.len())))
        {
            return values.copy_from_slice(packed);
        }
        let modes: Vec<usize> =
            (0..self.shape.len()).filter(|&mode| self.shape[mode] > 1).collect();
        let (slow, fast) = modes.split_at(modes.len() / 2);
        let [rows, columns] = [slow, fast].map(|modes| {
            self.offsets(modes, 0..modes.iter().map(|&mode| self.shape[mode]).product())
        });
        let (out, pitch) = (T::parts_mut(values), columns.len() * T::PARTS);
        let strip = if self.memory_order().last() == modes.last() { columns.len() } else { STRIP };
        for (at, columns) in columns.chunks(strip).enumerate() {
            let out = &mut out[at * strip * T::PARTS..];
            // SAFETY: the two sides share no mode, so each sum of offsets is that of an entry.
            unsafe { self.convert(&rows, Columns::At(columns), 1.0, out, pitch) };
        }
    }

    #[inline]
    pub(crate) fn strides(&self) -> &[isize] {
        &self.strides
    }

    pub(crate) fn address(&self, offset: isize) -> usize {
        (self.first as usize).wrapping_add_signed(offset)
    }

    /// The step in bytes between successive entries of `modes` in C order, if it is constant.
    pub(crate) fn even_step(&self, modes: &[usize]) -> Option<isize> {
        let mut long = modes.iter().rev().filter(|&&mode| self.shape[mode] > 1).peekable();
        let step = long.peek().map_or(self.number_type.size() as isize, |&&m| self.strides[m]);
        let mut expected = step;
        for &mode in long {
            (self.strides[mode] == expected).then_some(())?;
            expected *= self.shape[mode] as isize;
        }
        Some(step)
    }

    /// Whether successive entries of `modes` are neighbours in memory.
    pub(crate) fn is_packed(&self, modes: &[usize]) -> bool {
        self.even_step(modes) == Some(self.number_type.size() as isize)
    }

    /// Byte offsets of the entries `range` of `modes`, counted in C order.
    pub(crate) fn offsets(&self, modes: &[usize], range: std::ops::Range<usize>) -> Vec<isize> {
        assert!(range.end <= modes.iter().map(|&mode| self.shape[mode]).product());
        if let Some(step) = self.even_step(modes) {
            return range.map(|flat| flat as isize * step).collect();
        }
        let locate = |mut flat: usize| {
            modes.iter().rev().fold(0, |offset, &mode| {
                let index = flat % self.shape[mode];
                flat /= self.shape[mode];
                offset + index as isize * self.strides[mode]
            })
        };
        range.map(locate).collect()
    }

    /// Writes `scale` times the entry at each row offset plus each column offset to `out`, whose
    /// rows start `pitch` apart. A complex entry takes two places.
    ///
    /// # Safety
    /// Every such sum must be the offset of an entry of this block.
    pub(crate) unsafe fn convert(
        &self,
        rows: &[isize],
        columns: Columns<'_>,
        scale: f64,
        out: &mut [f64],
        pitch: usize,
    ) {
        macro_rules! convert_as {
            ($type:ty, $parts:literal) => {
                vectorized(
                    #[inline(always)]
                    || {
                        const SIZE: usize = size_of::<$type>();
                        let tile = Conversion { block: self, rows, columns, out, pitch };
                        if self.swapped {
                            // SAFETY: the caller's promise.
                            unsafe {
                                tile.run::<SIZE, $parts>(move |mut bytes| {
                                    bytes.reverse();
                                    <$type>::from_ne_bytes(bytes) as f64 * scale
                                })
                            }
                        } else {
                            let decode = move |bytes| <$type>::from_ne_bytes(bytes) as f64 * scale;
                            // SAFETY: the caller's promise.
                            unsafe { tile.run::<SIZE, $parts>(decode) }
                        }
                    },
                )
            };
        }
        match self.number_type {
            NumberType::F32 => convert_as!(f32, 1),
            NumberType::F64 => convert_as!(f64, 1),
            NumberType::C32 => convert_as!(f32, 2),
            NumberType::C64 => convert_as!(f64, 2),
            NumberType::I8 => convert_as!(i8, 1),
            NumberType::I16 => convert_as!(i16, 1),
            NumberType::I32 => convert_as!(i32, 1),
            NumberType::I64 => convert_as!(i64, 1),
            NumberType::U8 => convert_as!(u8, 1),
            NumberType::U16 => convert_as!(u16, 1),
            NumberType::U32 => convert_as!(u32, 1),
            NumberType::U64 => convert_as!(u64, 1),
        }
    }
}

/// The columns of a tile, as byte offsets from the start of a row.
#[derive(Clone, Copy)]
pub(crate) enum Columns<'a> {
    /// `count` neighbours in memory.
    Packed {
        start: isize,
        count: usize,
    },
    At(&'a [isize]),
}

struct Conversion<'a> {
    block: &'a Block<'a>,
    rows: &'a [isize],
    columns: Columns<'a>,
    out: &'a mut [f64],
    pitch: usize,
}

impl Conversion<'_> {
    /// # Safety
    /// As for [`Block::convert`]; a value must be `PARTS` numbers of `SIZE` bytes.
    #[inline(always)]
    unsafe fn run<const SIZE: usize, const PARTS: usize>(self, decode: impl Fn([u8; SIZE]) -> f64) {
        let first = self.block.first;
        // SAFETY: the caller's promise; arrays of bytes need no alignment.
        let numbers = move |offset: isize, count: usize| unsafe {
            std::slice::from_raw_parts(first.offset(offset).cast::<[u8; SIZE]>(), count)
        };
        for (row, &base) in self.rows.iter().enumerate() {
            let out = &mut self.out[row * self.pitch..];
            match self.columns {
                Columns::Packed { start, count } => {
                    convert_run(numbers(base + start, count * PARTS), out, &decode);
                }
                Columns::At(offsets) => {
                    for (value, &offset) in out.as_chunks_mut::<PARTS>().0.iter_mut().zip(offsets) {
                        for (part, &bytes) in value.iter_mut().zip(numbers(base + offset, PARTS)) {
                            *part = decode(bytes);
                        }
                    }
                }
            }
        }
    }
}

/// Converts in whole vectors; the last one overlaps its neighbour, so there is no scalar tail.
#[inline(always)]
fn convert_run<B: Copy>(from: &[B], to: &mut [f64], decode: &impl Fn(B) -> f64) {
    const STEP: usize = crate::simd::MAX_LANES;
    let to = &mut to[..from.len()];
    let Some(last) = from.len().checked_sub(STEP) else {
        return to.iter_mut().zip(from).for_each(|(to, &from)| *to = decode(from));
    };
    let whole = |to: &mut [f64; STEP], from: [B; STEP]| {
        *to = std::array::from_fn(|n| decode(from[n]));
    };
    for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        whole(to, *from);
    }
    whole(&mut to[last..].as_chunks_mut().0[0], from[last..].as_chunks().0[0]);
}
