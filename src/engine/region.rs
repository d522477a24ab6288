//! Zeroed memory that is on huge pages if it is large.
//!
//! Touching fresh memory 4 KiB at a time costs an eighth of a short run. The system's allocator does not align its
//! blocks to huge pages, so one of a few megabytes rarely spans any.

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// From this size on, rounding up to a huge page wastes little.
const LARGE: usize = HUGE_PAGE * 7 / 8;

/// Like a `Box<[u8]>`.
pub(super) struct Region {
    bytes: NonNull<[u8]>,
    /// The length of its mapping, or 0 if it is on the heap.
    mapped: usize,
}

// SAFETY: it owns its bytes, as a box does.
unsafe impl Send for Region {}
// SAFETY: likewise.
unsafe impl Sync for Region {}

impl Region {
    pub(super) fn zeroed(len: usize) -> Self {
        let on_heap = || Self { bytes: Box::leak(vec![0; len].into_boxed_slice()).into(), mapped: 0 };
        (len >= LARGE).then(|| Self::map(len)).flatten().unwrap_or_else(on_heap)
    }

    fn map(len: usize) -> Option<Self> {
        // The kernel aligns a mapping whose length is a multiple of the huge page size.
        let mapped = len.next_multiple_of(HUGE_PAGE);
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: it asks for fresh memory, anywhere.
        let start = unsafe { libc::mmap(ptr::null_mut(), mapped, access, kind, -1, 0) };
        let start = NonNull::new(start).filter(|start| start.as_ptr() != libc::MAP_FAILED)?;
        // A last huge page that would be mostly empty is left as small ones.
        // SAFETY: the range lies in the mapping, and this advice never changes its contents.
        unsafe { libc::madvise(start.as_ptr(), (len + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
        Some(Self { bytes: NonNull::slice_from_raw_parts(start.cast(), len), mapped })
    }
}

impl Default for Region {
    fn default() -> Self {
        Self::zeroed(0)
    }
}

impl Deref for Region {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and live as long as `self`.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Region {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: likewise, and nothing else points to them.
        unsafe { self.bytes.as_mut() }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the memory goes back the way that it came, once.
        unsafe {
            if self.mapped == 0 {
                drop(Box::from_raw(self.bytes.as_ptr()));
            } else {
                libc::munmap(self.bytes.as_ptr().cast(), self.mapped);
            }
        }
    }
}
