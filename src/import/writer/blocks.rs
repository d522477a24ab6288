//! Where blocks and parts end.
//!
//! Stored sizes are estimated from samples. The real ones come back from other threads at no fixed time, and
//! cutting by them would make no two imports alike.

use std::sync::mpsc::SyncSender;

use super::design::{self, Design};
use super::rows::Cells;
use crate::engine::Budget;
use crate::error::{Error, ErrorKind, Result};
use crate::format::tfile::Codec;
use crate::format::tfile::writer::{Level, RawBlock};
use crate::limits;

const PART_BYTES: f64 = (1u64 << 30) as f64;
/// Several windows of deflate, so that its slow start counts for little.
const SAMPLE: usize = 256 << 10;
/// Between the samples that a group's deflate level, and the size of a part, are judged from.
const SAMPLE_EVERY: usize = 128 << 20;
/// At most this much of an index entry is not its key.
const INDEX_ENTRY: usize = 32;
const SMALLEST_LIMIT: usize = 4 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum BlockSize {
    /// Before compression.
    Raw(u64),
    /// After it.
    Stored(u64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub(crate) block: BlockSize,
    pub(crate) part_rows: Option<u64>,
}

pub(super) enum Step<B> {
    /// Of the group with this number.
    Block(usize, B),
    EndPart,
}

/// One group's open block.
struct Filling {
    codec: Codec,
    level: Level,
    block: RawBlock,
    /// The length at which to ask whether it is full.
    due: usize,
    /// How much of it has been estimated, and the stored size of that.
    measured: (usize, f64),
    /// Stored bytes for each raw one, at the last sample.
    ratio: f64,
    until_sample: usize,
    index_bytes: usize,
}

impl Filling {
    fn sample(&mut self) -> Result<()> {
        let bytes = self.block.bytes();
        let sample = &bytes[bytes.len().saturating_sub(SAMPLE)..];
        if self.until_sample == 0 {
            (self.level, self.until_sample) = (self.codec.level_for(sample)?, SAMPLE_EVERY);
        }
        self.ratio = self.codec.encode(sample, self.level)?.len() as f64 / sample.len() as f64;
        Ok(())
    }

    /// Whether the block will take about `size` when it is stored. If not, says when to ask again.
    fn reaches(&mut self, size: f64, limit: usize) -> Result<bool> {
        self.sample()?;
        let len = self.block.bytes().len();
        let (from, before) = if len <= SAMPLE { (0, 0.0) } else { self.measured };
        let stored = before + (len - from) as f64 * self.ratio;
        self.measured = (len, stored);
        // Growing by steps bounds the harm if the data turns less regular.
        self.due = (len + (((size - stored) / self.ratio) as usize).min(3 * len)).min(limit);
        Ok(stored >= 0.97 * size)
    }
}

/// Takes a table's rows, in order.
pub(crate) struct Blocks {
    groups: Vec<Filling>,
    sizes: Sizes,
    /// The raw size at which memory ends a block, whatever size was asked for.
    limit: usize,
    limited: bool,
    part_rows: u64,
    part_bytes: f64,
    part_is_full: bool,
    steps: SyncSender<Step<(RawBlock, Level)>>,
}

impl Blocks {
    pub(super) fn new(
        budget: &Budget,
        design: &Design,
        sizes: Sizes,
        steps: SyncSender<Step<(RawBlock, Level)>>,
    ) -> Self {
        // Every group has a block open, and a few more are being compressed.
        let share = budget.open_blocks() / (design.groups.len() + 4);
        let limit = share.clamp(SMALLEST_LIMIT, limits::BLOCK_BYTES as usize / 2);
        let (BlockSize::Raw(size) | BlockSize::Stored(size)) = sizes.block;
        let filling = |group| Filling {
            codec: design::codec(group),
            level: Level::THOROUGH,
            block: RawBlock::default(),
            due: limit.min(size as usize),
            measured: (0, 0.0),
            ratio: 1.0,
            until_sample: 0,
            index_bytes: 0,
        };
        let groups = design.groups.iter().map(filling).collect();
        Self { groups, sizes, limit, limited: false, part_rows: 0, part_bytes: 0.0, part_is_full: false, steps }
    }

    #[inline]
    pub(crate) fn push(&mut self, row: &[u8]) -> Result<()> {
        let mut cells = Cells(row);
        let key = cells.next().unwrap_or_default();
        for (number, tuple) in cells.enumerate() {
            let group = &mut self.groups[number];
            group.block.push(key, tuple);
            if group.block.bytes().len() >= group.due {
                self.end_block_if_full(number, key.len())?;
            }
        }
        self.part_rows += 1;
        if self.part_is_full || Some(self.part_rows) == self.sizes.part_rows { self.end_part() } else { Ok(()) }
    }

    fn send(&self, step: Step<(RawBlock, Level)>) -> Result<()> {
        // The receiver leaves only when it has failed, and its error is the one that is reported.
        self.steps.send(step).map_err(|_| Error::new(ErrorKind::Internal, "the writer has stopped"))
    }

    #[cold]
    fn end_block_if_full(&mut self, number: usize, key_len: usize) -> Result<()> {
        let group = &mut self.groups[number];
        let len = group.block.bytes().len();
        let is_full = match self.sizes.block {
            BlockSize::Raw(size) => len as u64 >= size,
            BlockSize::Stored(size) => group.reaches(size as f64, self.limit)?,
        };
        if !is_full && len < self.limit {
            return Ok(());
        }
        self.limited |= !is_full;
        if group.until_sample == 0 {
            group.sample()?;
        }
        group.until_sample = group.until_sample.saturating_sub(len);
        group.index_bytes += key_len + INDEX_ENTRY;
        self.part_bytes += len as f64 * group.ratio;
        self.part_is_full |= self.sizes.part_rows.is_none() && self.part_bytes >= PART_BYTES;
        // An index is held whole, by this writer and by every reader.
        self.part_is_full |= group.index_bytes >= limits::META_BYTES / 4;
        self.end_block(number)
    }

    fn end_block(&mut self, number: usize) -> Result<()> {
        let (BlockSize::Raw(size) | BlockSize::Stored(size)) = self.sizes.block;
        let group = &mut self.groups[number];
        let len = group.block.bytes().len().min(self.limit);
        let block = std::mem::replace(&mut group.block, RawBlock::with_capacity(len + len / 16));
        (group.due, group.measured) = (self.limit.min(size as usize), (0, 0.0));
        let step = Step::Block(number, (block, group.level));
        if len == 0 { Ok(()) } else { self.send(step) }
    }

    #[cold]
    fn end_part(&mut self) -> Result<()> {
        for number in 0..self.groups.len() {
            self.groups[number].index_bytes = 0;
            self.end_block(number)?;
        }
        (self.part_rows, self.part_bytes, self.part_is_full) = (0, 0.0, false);
        self.send(Step::EndPart)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        if self.limited {
            log::warn!("blocks were ended at {} KiB before compression, to stay within --memory", self.limit >> 10);
        }
        if self.part_rows == 0 { Ok(()) } else { self.end_part() }
    }
}
