//! Asks for large pages under large buffers, as NumPy does. Touching small ones for the first time
//! takes longer than a pass, and random rows of a large factor each miss the address cache.
#![allow(unsafe_code)]

const LARGE_PAGE: usize = 2 << 20;

/// A hint that changes no content. It works best before the buffer is first written.
pub(super) fn advise<T>(buffer: &[T]) {
    let range = buffer.as_ptr_range();
    let start = range.start.addr().next_multiple_of(LARGE_PAGE);
    let _bytes = range.end.addr().saturating_sub(start) / LARGE_PAGE * LARGE_PAGE;
    #[cfg(target_os = "linux")]
    if _bytes > 0 {
        // SAFETY: the range lies in the buffer, and this advice neither frees nor changes it.
        unsafe { libc::madvise(range.start.with_addr(start) as _, _bytes, libc::MADV_HUGEPAGE) };
    }
}

/// A vector of zeros, on large pages where the system has them.
pub fn zeros<T: Clone + Default>(len: usize) -> Vec<T> {
    let buffer = vec![T::default(); len];
    advise(&buffer);
    buffer
}
