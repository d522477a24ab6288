//! Long-lived text, stored in fixed frames cut from huge pages.
//!
//! Pieces of text have any length. A heap of them would fragment, and the buffers that they were rendered into are often
//! mostly empty. Frames take just what the budget counts; `docs/performance.md` has what that is worth. They are never
//! given back to the system, but their number is bounded by whoever keeps the text.

use std::io::IoSlice;
use std::ops::Range;

use parking_lot::Mutex;

use super::Buffer;
use super::buffer::fresh_region;
use crate::sys::region::HUGE_PAGE;

const FRAME: usize = 16 << 10;
/// Text of these lengths goes in frames. Less would fill little of one, and more is a huge row, whose memory should go
/// back to the system.
const FRAMED: Range<usize> = FRAME / 2..8 << 20;
const BOOKKEEPING: usize = 256;
/// Address space is taken this much at a time. Only the pages that are touched count.
const SLAB: usize = 4 * HUGE_PAGE;

type Frame = &'static mut [u8];

/// Like the allocator's own free lists, this belongs to the process.
static FREE: Mutex<Vec<Frame>> = Mutex::new(Vec::new());

/// Some bytes that no longer change.
pub(crate) struct KeptText {
    frames: Vec<Frame>,
    /// All of them, if they are not in frames.
    whole: Buffer,
    len: usize,
}

impl KeptText {
    /// The memory that `len` bytes take.
    pub(crate) fn weight(len: usize) -> usize {
        if len < FRAMED.start { len + BOOKKEEPING } else { len.next_multiple_of(FRAME) }
    }

    /// For text that is about to be sent, and will not be kept.
    pub(crate) fn passing(text: Buffer) -> Self {
        Self { frames: Vec::new(), len: text.len(), whole: text }
    }

    pub(crate) fn new(text: Buffer) -> Self {
        if text.len() < FRAMED.start {
            return Self::passing(Buffer::copy_of(&text));
        }
        if text.len() >= FRAMED.end {
            return Self::passing(text);
        }
        let count = text.len().div_ceil(FRAME);
        let mut free = FREE.lock();
        if free.len() < count {
            free.splice(..0, Box::leak(Box::new(fresh_region(SLAB))).chunks_exact_mut(FRAME).rev());
        }
        let left = free.len() - count;
        let mut frames: Vec<Frame> = free.drain(left..).rev().collect();
        drop(free);
        for (frame, part) in frames.iter_mut().zip(text.chunks(FRAME)) {
            frame[..part.len()].copy_from_slice(part);
        }
        Self { frames, whole: Buffer::default(), len: text.len() }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Appends the bytes in `range`, in as few slices as hold them.
    pub(crate) fn add_slices<'a>(&'a self, range: &Range<usize>, slices: &mut Vec<IoSlice<'a>>) {
        if self.frames.is_empty() {
            return slices.push(IoSlice::new(&self.whole[range.clone()]));
        }
        slices.extend((range.start / FRAME..range.end.div_ceil(FRAME)).map(|number| {
            let base = number * FRAME;
            IoSlice::new(&self.frames[number][range.start.saturating_sub(base)..(range.end - base).min(FRAME)])
        }));
    }
}

impl Drop for KeptText {
    fn drop(&mut self) {
        if !self.frames.is_empty() {
            FREE.lock().extend(self.frames.drain(..).rev());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_reads_back() {
        for len in [3 * FRAME + 5, FRAMED.end] {
            let bytes: Vec<u8> = (0..len).map(|n| (n % 251) as u8).collect();
            let text = KeptText::new(Buffer::copy_of(&bytes));
            for range in [0..0, 0..1, FRAME - 1..FRAME + 1, FRAME..2 * FRAME, 7..len] {
                let mut slices = Vec::new();
                text.add_slices(&range, &mut slices);
                assert!(slices.iter().flat_map(|slice| slice.iter()).eq(&bytes[range]));
            }
        }
    }
}
