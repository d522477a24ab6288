//! An allocator that puts large blocks on huge pages.
//!
//! Touching fresh memory 4 KiB at a time costs a tenth of a short run, and bzip2's table misses the TLB on nearly
//! every byte. The system's allocator does not align its blocks to huge pages, so it gets few even where it asks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

use super::HUGE_PAGE;

/// From this size on, rounding up to whole huge pages wastes little.
const LARGE: usize = HUGE_PAGE * 7 / 8;

/// The allocator of the `splitfs` command.
pub struct Allocator;

fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE && layout.align() <= 4096
}

/// The kernel aligns a mapping whose length is a multiple of the huge page size.
fn mapped_len(size: usize) -> usize {
    size.next_multiple_of(HUGE_PAGE)
}

// SAFETY: a block goes back the way it came, because `is_large` depends only on its layout. A mapping is fresh,
// zeroed, aligned to a page and at least as long as was asked for.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { if is_large(layout) { self.alloc_zeroed(layout) } else { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on; the advice is for a part of the new mapping.
        unsafe {
            if !is_large(layout) {
                return System.alloc_zeroed(layout);
            }
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let block = libc::mmap(ptr::null_mut(), mapped_len(layout.size()), access, kind, -1, 0);
            if block == libc::MAP_FAILED {
                return ptr::null_mut();
            }
            // A last huge page that would be mostly empty is left as small ones.
            libc::madvise(block, (layout.size() + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
            block.cast()
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block was made with this layout.
        unsafe {
            if is_large(layout) {
                libc::munmap(block.cast(), mapped_len(layout.size()));
            } else {
                System.dealloc(block, layout);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a valid layout. Both blocks hold the bytes that are copied.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(size, layout.align());
            if !is_large(layout) && !is_large(new_layout) {
                return System.realloc(block, layout, size);
            }
            let new = self.alloc(new_layout);
            if !new.is_null() {
                ptr::copy_nonoverlapping(block, new, layout.size().min(size));
                self.dealloc(block, layout);
            }
            new
        }
    }
}
