//! Reading a block that is too big for its share of memory, a page at a time.
//!
//! It is streamed once, to check it and to find where its pages lie. A page is then decoded from the snapshot before
//! it. But a merge of very many tables has no memory even for a snapshot of each, and keeps the decoded block on disk.

use std::sync::Arc;

use super::page::row_too_big;
use super::{Records, TFile, ValueCursor};
use crate::codec::{Decode, Position, Stream};
use crate::engine::{Buffer, Spill, block_cache};
use crate::error::{Context, Error, Result, ensure};
use crate::limits;

/// For smaller pages than this, a decoder would take more memory than the page.
const SMALLEST_STREAMED_STRIDE: u64 = 128 << 10;

enum Decoded {
    Streamed(Arc<Stream>),
    Spilled(SpillReader),
}

#[derive(Clone)]
struct SpillReader {
    spill: Arc<Spill>,
    offset: u64,
    len: u64,
}

impl Decode for SpillReader {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        let len = (self.len - self.offset).min(out.len() as u64) as usize;
        self.spill.read_at(self.offset, &mut out[..len]).within(|| "a temporary file")?;
        self.offset += len as u64;
        Ok(len)
    }

    fn position(&self) -> Position {
        Position::at(self.offset)
    }
}

impl Decoded {
    /// Up to one byte more than the `raw` that the block should have. `None` if the disk has no room either.
    fn spilled(tfile: &TFile, number: usize, raw: u64) -> Result<Option<Self>> {
        const STEP: u64 = 128 << 10;
        let Ok(spill) = tfile.file.engine.spills.reserve(raw + 1) else { return Ok(None) };
        let mut decoder = tfile.index.codec.decoder(&tfile.file, tfile.index.blocks[number].stored.clone());
        let (mut bytes, mut len) = (Buffer::with_capacity(STEP as usize), 0);
        while decoder.fill(&mut bytes, STEP.min(raw + 1 - len) as usize)? > 0 {
            if spill.write_at(len, &bytes).is_err() {
                return Ok(None);
            }
            len += bytes.len() as u64;
            bytes.clear();
        }
        Ok(Some(Self::Spilled(SpillReader { spill: Arc::new(spill), offset: 0, len })))
    }

    fn open(&self, offset: u64) -> Result<Box<dyn Decode>> {
        match self {
            Self::Streamed(stream) => stream.open(offset, true),
            Self::Spilled(reader) => Ok(Box::new(SpillReader { offset, ..reader.clone() })),
        }
    }
}

/// Where the pages of an oversized block lie.
pub(super) struct Outline {
    decoded: Decoded,
    pub(super) stride: u64,
    /// The first record and offset of each page, and then the block's end.
    pub(super) starts: Vec<(u64, u64)>,
}

impl block_cache::Item for Outline {
    fn weight(&self) -> usize {
        size_of_val(self.starts.as_slice())
    }
}

impl Outline {
    pub(super) fn open(&self, offset: u64) -> Result<Box<dyn Decode>> {
        self.decoded.open(offset)
    }

    pub(super) fn is_on_disk(&self) -> bool {
        matches!(self.decoded, Decoded::Spilled(_))
    }

    /// `raw` is the length that the block should have, and `stride` about that of a page.
    pub(super) fn make(tfile: &TFile, number: usize, raw: u64, stride: u64) -> Result<Self> {
        let block = &tfile.index.blocks[number];
        let spilled = if stride < SMALLEST_STREAMED_STRIDE { Decoded::spilled(tfile, number, raw)? } else { None };
        let decoded =
            spilled.unwrap_or_else(|| Decoded::Streamed(tfile.stream(number, stride.max(SMALLEST_STREAMED_STRIDE))));
        let mut records = Records::new(decoded.open(0)?, ValueCursor::default());
        let mut starts: Vec<(u64, u64)> = Vec::new();
        for record in block.records.clone() {
            let offset = records.cursor().offset;
            // Pages start just after the stream's snapshots, and sooner if their index would outgrow them.
            if starts.last().is_none_or(|last| offset / stride > last.1 / stride || record - last.0 >= stride / 8) {
                starts.push((record, offset));
            }
            let key = records.next_key()?.ok_or_else(|| Error::data("it has fewer records than the index gives"))?;
            ensure!(record + 1 < block.records.end || *key == *block.last_key, "its last key is not the indexed one");
            if records.value(limits::ROW_BYTES as u64 + 1, None)? > limits::ROW_BYTES as u64 {
                return Err(row_too_big());
            }
            ensure!(records.cursor().offset <= raw, "it holds more than the {raw} bytes that the index gives");
        }
        ensure!(records.next_key()?.is_none(), "it has more records than the index gives");
        ensure!(records.cursor().offset == raw, "it does not hold the {raw} bytes that the index gives");
        starts.push((block.records.end, raw));
        tfile.file.engine.stats.blocks_inflated.add(1);
        Ok(Self { decoded, stride, starts })
    }
}
