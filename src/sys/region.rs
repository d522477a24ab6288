//! Zeroed memory that is on huge pages if it is large.
//!
//! Touching fresh memory 4 KiB at a time costs an eighth of a short run. The system's allocator does not align its
//! blocks to huge pages, so one of a few megabytes rarely spans any.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use memmap2::{Advice, MmapMut};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::memory;

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// From this size on, rounding up to a huge page wastes little.
const LARGE: usize = HUGE_PAGE * 7 / 8;
/// Under `ulimit -v`, large regions leave this much for small allocations, whose failure would end the process.
const HEADROOM: usize = 24 << 20;

fn has_address_space(len: usize) -> bool {
    // SAFETY: the mapping is new, nothing can use it, and it is removed at once.
    unsafe {
        let probe = mm::mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::empty(), MapFlags::PRIVATE);
        probe.and_then(|start| mm::munmap(start, len)).is_ok()
    }
}

/// Like a `Box<[u8]>`.
pub(crate) struct Region {
    /// Kept apart from their owner, so that getting at them takes no branch.
    bytes: NonNull<[u8]>,
    /// `None` if they are on the heap.
    mapping: Option<MmapMut>,
}

// SAFETY: it owns its bytes, as a box does.
unsafe impl Send for Region {}
// SAFETY: likewise.
unsafe impl Sync for Region {}

impl Region {
    /// `None` if it is large, and the system has no room for it.
    pub(crate) fn zeroed(len: usize) -> Option<Self> {
        if len < LARGE {
            return Some(Self { bytes: Box::leak(vec![0; len].into_boxed_slice()).into(), mapping: None });
        }
        // The kernel aligns a mapping whose length is a multiple of the huge page size.
        let mut mapping = MmapMut::map_anon(len.checked_next_multiple_of(HUGE_PAGE)?).ok()?;
        if memory::address_space_limit().is_some() && !has_address_space(HEADROOM) {
            return None;
        }
        // A last huge page that would be mostly empty is left as small ones.
        mapping.advise_range(Advice::HugePage, 0, (len + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE).ok();
        Some(Self { bytes: NonNull::from(&mut mapping[..len]), mapping: Some(mapping) })
    }
}

impl Default for Region {
    fn default() -> Self {
        Self { bytes: Box::leak(Box::<[u8]>::default()).into(), mapping: None }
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
        if self.mapping.is_none() {
            // SAFETY: they came from a box, and go back once.
            drop(unsafe { Box::from_raw(self.bytes.as_ptr()) });
        }
    }
}
