//! Zstandard. A decoder can be copied only between frames.

use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer};

use super::{Decode, Input, Plain, Position};
use crate::error::{Error, Result, ensure};
use crate::stats;

pub(crate) struct Zstd {
    input: Input,
    /// Made on first use, so that a snapshot is only a file offset.
    context: Option<DCtx<'static>>,
    between_frames: bool,
    position: u64,
}

impl Zstd {
    pub(crate) fn new(stored: Plain) -> Self {
        Self { input: Input::new(stored), context: None, between_frames: false, position: 0 }
    }
}

impl Decode for Zstd {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        let mut output = OutBuffer::around(out);
        while output.pos() == 0 && !(self.between_frames && self.input.left() == 0) {
            let mut stored = InBuffer::around(self.input.peek(1)?);
            let hint = self.context.get_or_insert_with(DCtx::create).decompress_stream(&mut output, &mut stored);
            let hint = hint.map_err(|code| Error::data(format_args!("zstd: {}", zstd_safe::get_error_name(code))))?;
            let consumed = stored.pos();
            ensure!(consumed > 0 || output.pos() > 0 || hint == 0, "compressed data ended early");
            self.input.consume(consumed);
            self.between_frames = hint == 0;
        }
        self.position += output.pos() as u64;
        stats::BYTES_INFLATED.add(output.pos());
        Ok(output.pos())
    }

    fn position(&self) -> Position {
        Position::at(self.position)
    }

    fn fork(&self) -> Option<Box<dyn Decode>> {
        self.between_frames.then(|| Box::new(Self { input: self.input.fork(), context: None, ..*self }) as _)
    }

    fn weight(&self) -> usize {
        self.context.as_ref().map_or(0, DCtx::sizeof) + self.input.buffer.capacity()
    }
}
