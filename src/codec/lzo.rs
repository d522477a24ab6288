//! LZO1X in Hadoop's block framing. It has no checksum.
//!
//! ```text
//! frame = i32 raw length, then pieces until that many bytes are out
//! piece = i32 stored length, one bare LZO1X stream
//! ```

use super::{Decode, Input, Plain, Position, hand_over};
use crate::engine::Buffer;
use crate::error::{Error, Result, ensure};
use crate::limits;

/// LZO1X spends at least one byte on every 255 of a match.
const GREATEST_RATIO: usize = 256;

pub(crate) struct Lzo {
    input: Input,
    piece: Buffer,
    given: usize,
    /// Raw bytes that the current frame still owes.
    owed: usize,
    position: u64,
}

impl Lzo {
    pub(crate) fn new(stored: Plain) -> Self {
        Self { input: Input::new(stored), piece: Buffer::default(), given: 0, owed: 0, position: 0 }
    }

    fn length(&mut self) -> Result<usize> {
        let bytes = *self.input.peek(4)?.first_chunk().ok_or_else(|| Error::data("the LZO data ends early"))?;
        self.input.consume(4);
        usize::try_from(i32::from_be_bytes(bytes)).map_err(|_| Error::data("an LZO length is negative"))
    }

    fn decode_piece(&mut self) -> Result<()> {
        let len = self.length()?;
        ensure!(len as u64 <= self.input.left(), "an LZO piece of {len} bytes runs past the end of its block");
        ensure!(len <= limits::ROW_BYTES, "an LZO piece is over the limit of {} MiB", limits::ROW_BYTES >> 20);
        let room = self.owed.min(len * GREATEST_RATIO).min(limits::ROW_BYTES);
        self.piece.clear();
        self.given = 0;
        let produced = lzokay::decompress::decompress(&self.input.peek(len)?[..len], self.piece.room(room))
            .map_err(|error| Error::data(format_args!("invalid LZO data: {error}")))?;
        self.input.consume(len);
        self.piece.advance(produced);
        self.owed -= produced;
        self.input.engine().stats.bytes_inflated.add(produced);
        Ok(())
    }
}

impl Decode for Lzo {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        while self.given == self.piece.len() {
            match (self.owed, self.input.left()) {
                (0, 0) => return Ok(0),
                (0, _) => self.owed = self.length()?,
                _ => self.decode_piece()?,
            }
        }
        let len = hand_over(&self.piece[self.given..], out);
        self.given += len;
        self.position += len as u64;
        Ok(len)
    }

    fn position(&self) -> Position {
        Position::at(self.position)
    }

    fn fork(&self) -> Option<Box<dyn Decode>> {
        let piece = Buffer::copy_of(&self.piece[self.given..]);
        Some(Box::new(Self { input: self.input.fork(), piece, given: 0, ..*self }))
    }

    fn weight(&self) -> usize {
        self.piece.capacity() + self.input.buffer.capacity()
    }
}
