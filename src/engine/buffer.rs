//! A growable byte buffer that is recycled, and that fast loops may overrun.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::{io, mem};

use parking_lot::Mutex;

use crate::sys::region::Region;

/// Readable bytes that [`Buffer::padded`] has past the content, so that a vector load never needs a scalar tail.
const PADDING: usize = 192;
/// The allocator recycles smaller buffers well enough by itself.
const POOLED: usize = 64 << 10;

struct Idle {
    /// Most recently used last: those are the likeliest to be in the CPU's cache.
    buffers: VecDeque<Region>,
    bytes: usize,
    most_bytes: usize,
}

/// Like the allocator's own free lists, this belongs to the process.
static IDLE: Mutex<Idle> = Mutex::new(Idle { buffers: VecDeque::new(), bytes: 0, most_bytes: 0 });

/// Sets how much memory idle buffers may hold.
pub(super) fn keep_idle(bytes: usize) {
    IDLE.lock().most_bytes = bytes;
}

/// What is thrown if the system has no room for so many bytes. [`guarded`](super::guarded) makes an error of it, which
/// spares every append a `Result`.
pub(super) struct OutOfMemory(pub(super) usize);

pub(super) fn fresh_region(len: usize) -> Region {
    let without_idle_buffers = || {
        let mut idle = IDLE.lock();
        idle.buffers.clear();
        idle.bytes = 0;
        Region::zeroed(len)
    };
    let region = Region::zeroed(len).or_else(without_idle_buffers);
    region.unwrap_or_else(|| std::panic::resume_unwind(Box::new(OutOfMemory(len))))
}

fn take(needed: usize) -> Region {
    if needed < POOLED {
        return fresh_region(needed);
    }
    let mut idle = IDLE.lock();
    let fitting = idle.buffers.iter().rposition(|buffer| (needed..=2 * needed).contains(&buffer.len()));
    if let Some(buffer) = fitting.and_then(|at| idle.buffers.remove(at)) {
        idle.bytes -= buffer.len();
        return buffer;
    }
    drop(idle);
    // Rounding up lets the next block of a file, which is nearly the same size, reuse this one.
    fresh_region(needed.next_multiple_of(needed.next_power_of_two() / 8))
}

fn recycle(buffer: Region) {
    if buffer.len() < POOLED {
        return;
    }
    let (mut surplus, mut idle) = (Vec::new(), IDLE.lock());
    if buffer.len() > idle.most_bytes {
        return;
    }
    idle.bytes += buffer.len();
    idle.buffers.push_back(buffer);
    while idle.bytes > idle.most_bytes
        && let Some(oldest) = idle.buffers.pop_front()
    {
        idle.bytes -= oldest.len();
        surplus.push(oldest);
    }
    // Unmapping is slow, so the surplus is dropped after the lock.
    drop(idle);
}

/// Like a `Vec<u8>` whose spare capacity is always initialised: write into [`room`](Self::room) or
/// [`window`](Self::window), then [`advance`](Self::advance) by as much as counts.
#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Region,
    len: usize,
}

impl Buffer {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { bytes: take(capacity + PADDING), len: 0 }
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Self {
        let mut buffer = Self::with_capacity(bytes.len());
        buffer.extend(bytes);
        buffer
    }

    pub(crate) fn capacity(&self) -> usize {
        self.bytes.len()
    }

    #[inline(always)]
    fn reserve(&mut self, more: usize) {
        if self.len.checked_add(more).is_none_or(|end| end > self.bytes.len()) {
            self.grow(more);
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, more: usize) {
        let mut grown = take((self.len + more + PADDING).max(self.bytes.len() + self.bytes.len() / 2));
        grown[..self.len].copy_from_slice(self);
        recycle(mem::replace(&mut self.bytes, grown));
    }

    /// The next `len` bytes after the content.
    #[inline(always)]
    pub(crate) fn room(&mut self, len: usize) -> &mut [u8] {
        self.reserve(len);
        &mut self.bytes[self.len..self.len + len]
    }

    /// The next `N` bytes after the content.
    #[inline(always)]
    #[expect(unsafe_code, reason = "every value that is written goes through this")]
    pub(crate) fn window<const N: usize>(&mut self) -> &mut [u8; N] {
        self.reserve(N);
        // SAFETY: `reserve` made `len + N` bytes valid.
        unsafe { &mut *self.bytes.as_mut_ptr().add(self.len).cast() }
    }

    /// All the room after the content, which is at least `len` bytes.
    #[inline(always)]
    pub(crate) fn spare(&mut self, len: usize) -> &mut [u8] {
        self.reserve(len);
        &mut self.bytes[self.len..]
    }

    /// Adds `len` bytes, just written to the room or window, to the content.
    #[inline(always)]
    pub(crate) fn advance(&mut self, len: usize) {
        self.len += len;
        debug_assert!(self.len <= self.bytes.len());
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, byte: u8) {
        self.window::<1>()[0] = byte;
        self.advance(1);
    }

    #[inline(always)]
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.advance(bytes.len());
    }

    /// Appends `source[start..start + len]`. A short piece of a padded source takes one fixed-size copy, not a call.
    #[inline(always)]
    pub(crate) fn extend_from(&mut self, source: &[u8], start: usize, len: usize) {
        match source[start..].first_chunk::<32>() {
            Some(chunk) if len <= 32 => {
                *self.window() = *chunk;
                self.advance(len);
            }
            _ => self.extend(&source[start..start + len]),
        }
    }

    #[inline(always)]
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    /// Drops the first `len` bytes.
    pub(crate) fn consume(&mut self, len: usize) {
        self.copy_within(len.., 0);
        self.len -= len;
    }

    /// Makes sure that [`padded`](Self::padded) has its padding.
    pub(crate) fn pad(&mut self) {
        self.reserve(PADDING);
    }

    /// The content, followed by bytes that mean nothing.
    #[inline(always)]
    pub(crate) fn padded(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }
}

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        recycle(mem::take(&mut self.bytes));
    }
}
