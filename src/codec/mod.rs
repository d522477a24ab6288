//! Decompression behind one interface, and a way to resume it in the middle of a stream.

mod bzip2;
mod inflate;
mod lzo;
mod stream;
mod transcode;
mod zstd;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::bzip2::Bzip2;
pub(crate) use self::inflate::{Inflate, Members, inflate_whole};
pub(crate) use self::lzo::Lzo;
pub(crate) use self::stream::Stream;
pub(crate) use self::transcode::{Transcode, transcode};
pub(crate) use self::zstd::{Zstd, zstd_has_checksums};
use crate::engine::{Buffer, Engine};
use crate::error::Result;
use crate::io::file::SourceFile;

/// A place in decoded data, in the order of the data.
///
/// In bzip2, `block` is the file offset of a block and `offset` counts within that block. Most other data has
/// only an `offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) block: u64,
    pub(crate) offset: u64,
}

impl Position {
    pub(crate) const START: Self = Self::at(0);
    /// After everything.
    pub(crate) const END: Self = Self { block: u64::MAX, offset: 0 };

    pub(crate) const fn at(offset: u64) -> Self {
        Self { block: 0, offset }
    }

    #[must_use]
    pub(crate) const fn plus(self, bytes: usize) -> Self {
        Self { block: self.block, offset: self.offset + bytes as u64 }
    }
}

/// A stream of decoded bytes. Errors do not name the file.
pub(crate) trait Decode: Send {
    /// Decodes into `out`, which is not empty, and never across a bzip2 block's end. Returns 0 only at the end,
    /// after every checksum has been found right.
    fn read(&mut self, out: &mut [u8]) -> Result<usize>;

    /// The place just after the last byte read.
    fn position(&self) -> Position;

    /// A decoder that goes on from here, if this codec can be copied here.
    fn fork(&self) -> Option<Box<dyn Decode>> {
        None
    }

    /// The memory that it holds, roughly.
    fn weight(&self) -> usize {
        0
    }

    /// Passes over up to `len` bytes, and says how many.
    fn skip(&mut self, len: u64) -> Result<u64> {
        const STEP: usize = 128 << 10;
        let mut scratch = Buffer::with_capacity(len.min(STEP as u64) as usize);
        let mut left = len;
        while left > 0 {
            match self.read(scratch.room(left.min(STEP as u64) as usize))? {
                0 => break,
                read => left -= read as u64,
            }
        }
        Ok(len - left)
    }

    /// Appends one read of up to `len` bytes to `out`.
    fn read_onto(&mut self, out: &mut Buffer, len: usize) -> Result<usize> {
        let read = self.read(out.room(len))?;
        out.advance(read);
        Ok(read)
    }

    /// Appends `len` bytes to `out`, or all that are left. Memory grows only as bytes arrive.
    fn fill(&mut self, out: &mut Buffer, len: usize) -> Result<usize> {
        let mut left = len;
        while left > 0 {
            match self.read_onto(out, left.min(1 << 20))? {
                0 => break,
                read => left -= read,
            }
        }
        Ok(len - left)
    }
}

/// A range of a file, as it is.
#[derive(Clone)]
pub(crate) struct Plain {
    file: Arc<SourceFile>,
    range: Range<u64>,
    done: u64,
}

impl Plain {
    pub(crate) fn new(file: &Arc<SourceFile>, range: Range<u64>) -> Self {
        Self { file: Arc::clone(file), range, done: 0 }
    }

    pub(crate) fn whole(file: &Arc<SourceFile>) -> Self {
        Self::new(file, 0..file.len())
    }

    fn left(&self) -> u64 {
        self.range.end - self.range.start - self.done
    }
}

impl Decode for Plain {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        let len = self.left().min(out.len() as u64) as usize;
        if len > 0 {
            self.file.read_at(self.range.start + self.done, &mut out[..len])?;
            self.done += len as u64;
        }
        Ok(len)
    }

    fn position(&self) -> Position {
        Position::at(self.done)
    }

    fn fork(&self) -> Option<Box<dyn Decode>> {
        Some(Box::new(self.clone()))
    }

    fn skip(&mut self, len: u64) -> Result<u64> {
        let len = len.min(self.left());
        self.done += len;
        Ok(len)
    }
}

/// The stored bytes that feed a decoder.
struct Input {
    source: Plain,
    buffer: Buffer,
    used: usize,
}

impl Input {
    /// Reads start small, for those who want only a header, and grow, for network mounts.
    const READS: Range<u64> = 32 << 10..256 << 10;

    fn new(source: Plain) -> Self {
        Self { source, buffer: Buffer::default(), used: 0 }
    }

    fn engine(&self) -> &Engine {
        &self.source.file.engine
    }

    /// The next bytes: at least `wanted` of them, unless the source ends first.
    fn peek(&mut self, wanted: usize) -> Result<&[u8]> {
        if self.buffer.len() - self.used < wanted && self.source.left() > 0 {
            self.buffer.consume(std::mem::take(&mut self.used));
            let step = self.source.done.clamp(Self::READS.start, Self::READS.end).max(wanted as u64);
            let step = step.min(self.source.left()) as usize;
            self.source.read_onto(&mut self.buffer, step)?;
        }
        Ok(&self.buffer[self.used..])
    }

    fn consume(&mut self, len: usize) {
        self.used += len;
    }

    fn is_at_start(&self) -> bool {
        self.source.done == (self.buffer.len() - self.used) as u64
    }

    /// The bytes not yet consumed, buffered or not.
    fn left(&self) -> u64 {
        self.source.left() + (self.buffer.len() - self.used) as u64
    }

    /// The same place, without the buffer.
    fn fork(&self) -> Self {
        let mut source = self.source.clone();
        source.done -= (self.buffer.len() - self.used) as u64;
        Self::new(source)
    }
}

/// Moves as much of `from` as fits into `out`, and says how much.
fn hand_over(from: &[u8], out: &mut [u8]) -> usize {
    let len = from.len().min(out.len());
    out[..len].copy_from_slice(&from[..len]);
    len
}
