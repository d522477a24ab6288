//! Reading a block's records as a stream, for blocks and values too big to hold.
//!
//! ```text
//! record = VInt key length, key, chunks
//! chunk  = VInt n, then |n| bytes. If n is negative, another chunk follows
//! ```

use super::varint::{self, Fields};
use crate::codec::{Decode, Position};
use crate::engine::Buffer;
use crate::error::{Error, Result, ensure};
use crate::limits;

const READ: usize = 32 << 10;

/// A place inside a value, from which reading can resume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ValueCursor {
    /// In the decoded block.
    pub(crate) offset: u64,
    chunk_left: u64,
    more_chunks: bool,
}

impl From<ValueCursor> for Position {
    fn from(cursor: ValueCursor) -> Self {
        Self { block: cursor.chunk_left << 1 | u64::from(cursor.more_chunks), offset: cursor.offset }
    }
}

impl From<Position> for ValueCursor {
    fn from(position: Position) -> Self {
        Self { offset: position.offset, chunk_left: position.block >> 1, more_chunks: position.block & 1 == 1 }
    }
}

pub(crate) struct Records {
    decoder: Box<dyn Decode>,
    buffer: Buffer,
    used: usize,
    cursor: ValueCursor,
}

fn cut_short() -> Error {
    Error::data("a record runs past the end of the block")
}

impl Records {
    /// `decoder` must be at `cursor`. The default cursor is a block's start.
    pub(crate) fn new(decoder: Box<dyn Decode>, cursor: ValueCursor) -> Self {
        Self { decoder, buffer: Buffer::default(), used: 0, cursor }
    }

    pub(crate) fn cursor(&self) -> ValueCursor {
        self.cursor
    }

    /// At least `wanted` bytes, unless the block ends first.
    #[inline]
    fn peek(&mut self, wanted: usize, read: usize) -> Result<&[u8]> {
        if self.buffer.len() - self.used < wanted {
            self.buffer.consume(std::mem::take(&mut self.used));
            self.decoder.fill(&mut self.buffer, read.max(wanted))?;
        }
        Ok(&self.buffer[self.used..])
    }

    #[inline]
    fn consume(&mut self, len: usize) {
        self.used += len;
        self.cursor.offset += len as u64;
    }

    #[inline]
    fn vint(&mut self, read: usize) -> Result<i64> {
        let bytes = self.peek(varint::LONGEST, read)?;
        let mut fields = Fields(bytes);
        let value = fields.vlong()?;
        let len = bytes.len() - fields.0.len();
        self.consume(len);
        ensure!(i32::try_from(value).is_ok(), "a length does not fit 32 bits");
        Ok(value)
    }

    /// Moves to the next record and returns its key, or `None` at the block's end, whose checksum is then known
    /// to be right. The last value must have been read to its end.
    pub(crate) fn next_key(&mut self) -> Result<Option<&[u8]>> {
        if self.peek(1, READ)?.is_empty() {
            return Ok(None);
        }
        let len = self.vint(READ)? as usize;
        ensure!(len <= limits::KEY_BYTES, "a key is over the limit of {} bytes", limits::KEY_BYTES);
        if self.peek(len, READ)?.len() < len {
            return Err(cut_short());
        }
        self.consume(len);
        (self.cursor.chunk_left, self.cursor.more_chunks) = (0, true);
        Ok(Some(&self.buffer[self.used - len..self.used]))
    }

    /// Passes over up to `len` bytes of the value, appending them to `out` if there is one. Returns how many
    /// there were. With `out`, the decoder is left as near as can be to the last of them, for the next reader.
    pub(crate) fn value(&mut self, len: u64, mut out: Option<&mut Buffer>) -> Result<u64> {
        let mut left = len;
        while left > 0 && (self.cursor.chunk_left > 0 || self.cursor.more_chunks) {
            if self.cursor.chunk_left == 0 {
                let chunk = self.vint(if out.is_some() { 0 } else { READ })?;
                (self.cursor.chunk_left, self.cursor.more_chunks) = (chunk.unsigned_abs(), chunk < 0);
                continue;
            }
            let step = left.min(self.cursor.chunk_left);
            let held = step.min((self.buffer.len() - self.used) as u64) as usize;
            let rest = step - held as u64;
            let found = match out.as_deref_mut() {
                Some(out) => {
                    out.extend(&self.buffer[self.used..self.used + held]);
                    self.decoder.fill(out, rest as usize)? as u64
                }
                None if rest > 0 => self.decoder.skip(rest)?,
                None => 0,
            };
            if found < rest {
                return Err(cut_short());
            }
            self.consume(held);
            self.cursor.offset += rest;
            self.cursor.chunk_left -= step;
            left -= step;
        }
        Ok(len - left)
    }
}
