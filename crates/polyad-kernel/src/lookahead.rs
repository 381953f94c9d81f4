//! Asks memory for the next tile during the work on this one, so that the two overlap.
#![allow(unsafe_code)]

const CACHE_LINE: usize = 64;

/// The most bytes that one step of a loop requests.
const MOST_STEP: usize = 4 * CACHE_LINE;

/// Walks over the memory of the next tile. Addresses are only ever hints, never read.
#[derive(Clone, Copy)]
pub(crate) struct Lookahead {
    address: usize,
    row_end: usize,
    row_bytes: usize,
    row_stride: usize,
    /// Bytes to request per 256 multiply-adds.
    pace: usize,
}

impl Lookahead {
    /// Rows of `row_bytes` from `address` on, `row_stride` apart.
    pub fn new(address: usize, row_bytes: usize, row_stride: isize, pace: usize) -> Self {
        let row_bytes = if row_bytes as isize == row_stride { usize::MAX / 4 } else { row_bytes };
        let row_end = address.wrapping_add(row_bytes);
        Self { address, row_end, row_bytes, row_stride: row_stride as usize, pace }
    }

    /// The bytes that are due at each step of `work` multiply-adds. Requests must be spread evenly:
    /// a burst fills the processor's queue and stalls the arithmetic.
    #[inline(always)]
    pub fn step(&self, work: usize) -> usize {
        (work * self.pace).div_ceil(256).min(MOST_STEP)
    }

    #[inline(always)]
    pub fn request(&mut self, step: usize) {
        prefetch(self.address);
        if step > CACHE_LINE {
            prefetch(self.address.wrapping_add(CACHE_LINE));
            if step > 2 * CACHE_LINE {
                prefetch(self.address.wrapping_add(2 * CACHE_LINE));
                prefetch(self.address.wrapping_add(3 * CACHE_LINE));
            }
        }
        self.address = self.address.wrapping_add(step);
        if self.address >= self.row_end {
            self.row_end = self.row_end.wrapping_add(self.row_stride);
            self.address = self.row_end.wrapping_sub(self.row_bytes);
        }
    }
}

#[inline(always)]
fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that cannot fault, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address as *const i8);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
