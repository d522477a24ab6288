//! Zstandard. A decoder can be copied only between frames.

use std::sync::Arc;

use zstd::zstd_safe::{self, DCtx, DParameter, InBuffer, OutBuffer};

use super::{Decode, Input, Plain, Position};
use crate::error::{Error, Result, ensure};
use crate::io::file::SourceFile;

/// A window up to this size, which is what `zstd -d` takes unasked, is not counted against the memory budget.
const FREE_WINDOW: u64 = 128 << 20;
/// That of `zstd --long=31`.
const LARGEST_WINDOW_LOG: u32 = 31;

/// The header of a frame of data (RFC 8878, section 3.1.1.1).
struct FrameHeader {
    len: usize,
    /// The history that decoding it needs.
    window: u64,
    has_checksum: bool,
}

impl FrameHeader {
    const LONGEST: usize = 18;

    fn parse(bytes: &[u8]) -> Option<Self> {
        let [0x28, 0xB5, 0x2F, 0xFD, flags, window, ..] = *bytes else { return None };
        let is_one_segment = flags & 0x20 != 0;
        let dictionary_len = [0, 1, 2, 4][usize::from(flags & 3)];
        let size_len = [usize::from(is_one_segment), 2, 4, 8][usize::from(flags >> 6)];
        let base = 1u64 << (10 + (window >> 3));
        let window = if is_one_segment { u64::MAX } else { base + base / 8 * u64::from(window & 7) };
        let size = zstd_safe::get_frame_content_size(bytes).ok()?;
        Some(Self {
            len: 5 + usize::from(!is_one_segment) + dictionary_len + size_len,
            window: window.min(size.unwrap_or(u64::MAX)),
            has_checksum: flags & 4 != 0,
        })
    }

    fn check_window(&self, memory: usize) -> Result<()> {
        let mib = self.window.div_ceil(1 << 20);
        ensure!(
            self.window <= FREE_WINDOW.max(memory as u64),
            "it was compressed with a window of {mib} MiB, which must fit in memory; use --memory {mib}M or more"
        );
        Ok(())
    }
}

/// Whether the first `frames` frames of data all have a checksum. It reads only the headers of frames and blocks.
pub(crate) fn zstd_has_checksums(file: &Arc<SourceFile>, mut frames: u64) -> Result<bool> {
    let read = |at: u64, len: usize| file.read(at.min(file.len())..file.len().min(at + len as u64));
    let mut at = 0;
    loop {
        let bytes = read(at, FrameHeader::LONGEST)?;
        if let [0x50..=0x5F, 0x2A, 0x4D, 0x18, a, b, c, d, ..] = bytes[..] {
            at += 8 + u64::from(u32::from_le_bytes([a, b, c, d]));
            continue;
        }
        // This is the end, or damage that decoding will report.
        let Some(header) = FrameHeader::parse(&bytes) else { return Ok(true) };
        frames -= 1;
        if !header.has_checksum || frames == 0 {
            return Ok(header.has_checksum);
        }
        at += header.len as u64;
        while let [a, b, c] = read(at, 3)?[..] {
            let block = u32::from_le_bytes([a, b, c, 0]);
            let (is_last, is_run) = (block & 1 == 1, block >> 1 & 3 == 1);
            at += 3 + if is_run { 1 } else { u64::from(block >> 3) };
            if is_last {
                break;
            }
        }
        at += 4;
    }
}

fn new_context() -> DCtx<'static> {
    let mut context = DCtx::create();
    // Where that is too large for the machine, the default stays, and such a frame is refused.
    context.set_parameter(DParameter::WindowLogMax(LARGEST_WINDOW_LOG)).ok();
    context
}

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
            if (self.between_frames || self.input.is_at_start())
                && let Some(header) = FrameHeader::parse(self.input.peek(FrameHeader::LONGEST)?)
            {
                header.check_window(self.input.engine().budget.total)?;
            }
            let mut stored = InBuffer::around(self.input.peek(1)?);
            let hint = self.context.get_or_insert_with(new_context).decompress_stream(&mut output, &mut stored);
            let hint = hint.map_err(|code| Error::data(format_args!("zstd: {}", zstd_safe::get_error_name(code))))?;
            let consumed = stored.pos();
            ensure!(consumed > 0 || output.pos() > 0 || hint == 0, "compressed data ended early");
            self.input.consume(consumed);
            self.between_frames = hint == 0;
        }
        self.position += output.pos() as u64;
        self.input.engine().stats.bytes_inflated.add(output.pos());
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
