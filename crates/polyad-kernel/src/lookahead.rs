//! Asks memory for the next tile during the work on this one, so that the two overlap.
#![allow(unsafe_code)]

const CACHE_LINE: usize = 64;

/// A loop makes one request for this many multiply-adds.
const WORK_PER_REQUEST: usize = 64;

/// Walks over the memory of the next tile. Addresses are only ever hints, never read.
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

    /// Runs `each(0)`, …, `each(count - 1)`, which cost `work` multiply-adds apiece, and spreads
    /// requests evenly among them: a burst fills the processor's queue and stalls the arithmetic.
    #[inline(always)]
    pub fn along(&mut self, count: usize, work: usize, mut each: impl FnMut(usize)) {
        let requests = work.div_ceil(WORK_PER_REQUEST);
        let step = (work * self.pace).div_ceil(256 * requests).min(CACHE_LINE);
        let (mut address, mut row_end) = (self.address, self.row_end);
        for at in 0..count {
            for request in 0..requests {
                prefetch(address.wrapping_add(request * step));
            }
            address = address.wrapping_add(requests * step);
            if address >= row_end {
                // As a branch this costs one instruction; as a conditional move it would cost six.
                std::hint::cold_path();
                self.row_end = self.row_end.wrapping_add(self.row_stride);
                row_end = self.row_end;
                address = row_end.wrapping_sub(self.row_bytes);
            }
            each(at);
        }
        self.address = address;
    }
}

#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that cannot fault, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address as *const i8);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
