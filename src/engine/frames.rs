//! Long-lived text, stored in fixed frames cut from huge pages.
//!
//! Pieces of text have any length, and a heap of them would fragment. Frames do not. They are never given back
//! to the system, but their number is bounded by whoever keeps the text.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::region::{HUGE_PAGE, Region};

const FRAME: usize = 16 << 10;
const SMALL: usize = FRAME / 2;
const BOOKKEEPING: usize = 256;
/// Address space is taken this much at a time. Only the pages that are touched count.
const SLAB: usize = 8 * HUGE_PAGE;

type Frame = &'static mut [u8];

static FREE: Mutex<Vec<Frame>> = Mutex::new(Vec::new());
static IN_USE: AtomicUsize = AtomicUsize::new(0);

pub(super) fn in_use() -> usize {
    IN_USE.load(Relaxed)
}

/// An immutable copy of some bytes.
pub(crate) struct Frames {
    list: Vec<Frame>,
    /// All of them instead, if they would fill little of a frame.
    small: Box<[u8]>,
    len: usize,
}

impl Frames {
    /// The memory that `len` bytes take.
    pub(crate) fn weight(len: usize) -> usize {
        if len < SMALL { len + BOOKKEEPING } else { len.next_multiple_of(FRAME) }
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Self {
        IN_USE.fetch_add(Self::weight(bytes.len()), Relaxed);
        if bytes.len() < SMALL {
            return Self { list: Vec::new(), small: bytes.into(), len: bytes.len() };
        }
        let count = bytes.len().div_ceil(FRAME);
        let mut free = FREE.lock();
        while free.len() < count {
            free.splice(..0, Box::leak(Box::new(Region::zeroed(SLAB))).chunks_exact_mut(FRAME).rev());
        }
        let kept = free.len() - count;
        let mut frames: Vec<Frame> = free.drain(kept..).rev().collect();
        drop(free);
        for (frame, part) in frames.iter_mut().zip(bytes.chunks(FRAME)) {
            frame[..part.len()].copy_from_slice(part);
        }
        Self { list: frames, small: Box::default(), len: bytes.len() }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The bytes in `range`, a frame at a time.
    pub(crate) fn slices(&self, range: Range<usize>) -> impl Iterator<Item = IoSlice<'_>> {
        (range.start / FRAME..range.end.div_ceil(FRAME)).map(move |number| {
            let base = number * FRAME;
            let frame = self.list.get(number).map_or(&*self.small, |frame| frame);
            IoSlice::new(&frame[range.start.saturating_sub(base)..(range.end - base).min(FRAME)])
        })
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        IN_USE.fetch_sub(Self::weight(self.len), Relaxed);
        FREE.lock().extend(self.list.drain(..).rev());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_reads_back() {
        let bytes: Vec<u8> = (0..3 * FRAME + 5).map(|n| (n % 251) as u8).collect();
        let frames = Frames::copy_of(&bytes);
        for range in [0..0, 0..1, FRAME - 1..FRAME + 1, FRAME..2 * FRAME, 7..bytes.len()] {
            let read: Vec<u8> = frames.slices(range.clone()).flat_map(|slice| slice.to_vec()).collect();
            assert_eq!(read, bytes[range]);
        }
    }
}
