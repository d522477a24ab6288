//! bzip2, a block at a time, on all cores.
//!
//! ```text
//! stream = "BZh" level, blocks, 48-bit end marker, 32-bit combined CRC, padding to a byte
//! block  = 48-bit block marker, 32-bit CRC, data; it starts at any bit
//! ```
//!
//! Nothing records where blocks start, so they are found by their marker. A block is taken to run to the next
//! marker, and is decoded as a stream of its own. That proves where it ends: the decoder must meet the end marker
//! exactly there. So a spoilt marker fails the block before it instead of hiding a block, and a marker that
//! occurs by chance inside a block is passed over.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;

use super::{Decode, Position, hand_over};
use crate::engine::block_cache::{self, Lookup};
use crate::engine::{Buffer, Engine};
use crate::error::{Context, Error, ErrorKind, Result, ensure};
use crate::io::file::SourceFile;

const BLOCK_MARKER: u64 = 0x3141_5926_5359;
const END_MARKER: u64 = 0x1772_4538_5090;
const MARKER_BITS: u64 = 48;
const CRC_BITS: u64 = 32;
const HEADER_BYTES: u64 = 4;
/// 900,000 symbols of at most 20 bits, and the tables.
const LONGEST_BLOCK_BITS: u64 = 20 * 1_000_000;
/// Chance markers that one block may hold. One in 2^47 bit positions has one.
const FALSE_MARKERS: usize = 2;

/// The `count` bits, at most 56, that start at bit `at`. Bits past the end are zero.
fn bits(bytes: &[u8], at: u64, count: u64) -> u64 {
    let mut word = [0; 8];
    hand_over(bytes.get((at / 8) as usize..).unwrap_or_default(), &mut word);
    u64::from_be_bytes(word) << (at % 8) >> (64 - count)
}

/// The bit offset of every whole marker in `bytes`, in order.
fn find_markers(bytes: &[u8]) -> Vec<u64> {
    // At each of the eight alignments, a marker covers five whole bytes after its first.
    static FINDERS: LazyLock<Vec<(u64, u64, Finder<'static>)>> = LazyLock::new(|| {
        let aligned = |marker: u64, shift: u64| Finder::new(&(marker << (16 - shift)).to_be_bytes()[1..6]).into_owned();
        let shifts = |marker| (0..8).map(move |shift| (marker, shift, aligned(marker, shift)));
        shifts(BLOCK_MARKER).chain(shifts(END_MARKER)).collect()
    });
    let mut found = Vec::new();
    for (marker, shift, finder) in FINDERS.iter() {
        let starts = finder.find_iter(bytes.get(1..).unwrap_or_default()).map(|byte| byte as u64 * 8 + shift);
        found.extend(
            starts.filter(|at| at + MARKER_BITS <= bytes.len() as u64 * 8 && bits(bytes, *at, MARKER_BITS) == *marker),
        );
    }
    found.sort_unstable();
    found
}

/// Finds markers in a file, reading forwards. Offsets are in bits from the file's start.
struct MarkerFinder {
    file: Arc<SourceFile>,
    /// File offset of `bytes`.
    base: u64,
    bytes: Buffer,
    markers: Vec<u64>,
}

impl MarkerFinder {
    const STEP: u64 = 256 << 10;

    fn new(file: &Arc<SourceFile>, base: u64) -> Self {
        Self { file: Arc::clone(file), base, bytes: Buffer::default(), markers: Vec::new() }
    }

    fn end(&self) -> u64 {
        self.base + self.bytes.len() as u64
    }

    /// Reads on. Returns false at the end of the file.
    fn read_more(&mut self) -> Result<bool> {
        let (end, searched) = (self.end(), self.bytes.len().saturating_sub(6));
        let len = self.file.len().saturating_sub(end).min(Self::STEP) as usize;
        if len == 0 {
            return Ok(false);
        }
        self.file.read_at(end, self.bytes.room(len))?;
        self.bytes.advance(len);
        let origin = (self.base + searched as u64) * 8;
        self.markers.extend(find_markers(&self.bytes[searched..]).iter().map(|at| origin + at));
        self.markers.dedup();
        Ok(true)
    }

    fn bits(&mut self, at: u64, count: u64) -> Result<Option<u64>> {
        while self.end() * 8 < at + count {
            if !self.read_more()? {
                return Ok(None);
            }
        }
        Ok(Some(bits(&self.bytes, at - self.base * 8, count)))
    }

    /// The first marker at or after `from`, if there is one within a block's reach.
    fn marker(&mut self, from: u64) -> Result<Option<u64>> {
        loop {
            let found = self.markers.get(self.markers.partition_point(|at| *at < from)).copied();
            if found.is_some() || self.end() * 8 > from + LONGEST_BLOCK_BITS || !self.read_more()? {
                return Ok(found);
            }
        }
    }

    fn forget_before(&mut self, bit: u64) {
        let dropped = (bit / 8).clamp(self.base, self.end()) - self.base;
        if dropped >= Self::STEP {
            self.bytes.consume(dropped as usize);
            self.base += dropped;
            self.markers.retain(|at| *at >= bit);
        }
    }

    /// The first marker of the stream whose header is at `byte`.
    fn stream_start(&mut self, byte: u64) -> Result<u64> {
        let header = self.bits(byte * 8, HEADER_BYTES * 8)?.unwrap_or(0) as u32;
        let sound = matches!(header.to_be_bytes(), [b'B', b'Z', b'h', b'1'..=b'9']);
        ensure!(sound || byte > 0, "this is not bzip2 data");
        ensure!(sound, "stray bytes follow the bzip2 data, at byte {byte}");
        Ok((byte + HEADER_BYTES) * 8)
    }

    /// Goes from the marker due at `at`, over any ends and starts of streams, to the next block.
    /// `on_end` is given each stream's combined CRC.
    fn block_from(&mut self, mut at: u64, mut on_end: impl FnMut(u32) -> Result<()>) -> Result<Option<u64>> {
        let cut_short = || Error::data("the bzip2 data ends early");
        loop {
            self.forget_before(at);
            match self.bits(at, MARKER_BITS)?.ok_or_else(cut_short)? {
                BLOCK_MARKER => return Ok(Some(at)),
                END_MARKER => on_end(self.bits(at + MARKER_BITS, CRC_BITS)?.ok_or_else(cut_short)? as u32)?,
                _ => return Err(Error::data(format_args!("the bzip2 block marker at byte {} is damaged", at / 8))),
            }
            let next = (at + MARKER_BITS + CRC_BITS).div_ceil(8);
            if next == self.file.len() {
                return Ok(None);
            }
            at = self.stream_start(next)?;
        }
    }

    /// The bits in `range`, wrapped as a stream of one block.
    fn as_stream(&self, range: &Range<u64>) -> Vec<u8> {
        let (start, len) = (range.start - self.base * 8, range.end - range.start);
        let stored = &self.bytes[(start / 8) as usize..];
        let mut stream = b"BZh9".to_vec();
        let shifted = |(high, low): (&u8, &u8)| (u16::from_be_bytes([*high, *low]) << (start % 8) >> 8) as u8;
        stream.extend(stored.iter().zip(&stored[1..]).take((len / 8) as usize).map(shifted));
        let spare = len % 8;
        let last = if spare == 0 { 0 } else { bits(&self.bytes, start + len - spare, spare) };
        let crc = bits(&self.bytes, start + MARKER_BITS, CRC_BITS);
        let tail = (u128::from(last) << MARKER_BITS | u128::from(END_MARKER)) << CRC_BITS | u128::from(crc);
        let tail_bits = spare + MARKER_BITS + CRC_BITS;
        stream.extend(&(tail << (128 - tail_bits)).to_be_bytes()[..tail_bits.div_ceil(8) as usize]);
        stream
    }
}

/// Most blocks decode to a little less.
const USUAL_BLOCK: usize = 1 << 20;

struct DecodedBlock {
    bytes: Buffer,
    crc: u32,
    bits: Range<u64>,
}

impl block_cache::Item for DecodedBlock {
    fn weight(&self) -> usize {
        self.bytes.capacity()
    }
}

impl DecodedBlock {
    fn decode(engine: &Engine, stream: &[u8], range: Range<u64>) -> Result<Self> {
        let mut decoder = bzip2::Decompress::new(false);
        let mut bytes = Buffer::with_capacity(USUAL_BLOCK);
        loop {
            let before = (decoder.total_in(), decoder.total_out());
            let room = bytes.room((bytes.capacity() - bytes.len()).max(64 << 10));
            let status = decoder.decompress(&stream[before.0 as usize..], room);
            bytes.advance((decoder.total_out() - before.1) as usize);
            let whole = status == Ok(bzip2::Status::StreamEnd) && decoder.total_in() == stream.len() as u64;
            if whole {
                engine.stats.blocks_inflated.add(1);
                engine.stats.bytes_inflated.add(bytes.len());
                let crc = bits(stream, HEADER_BYTES * 8 + MARKER_BITS, CRC_BITS) as u32;
                return Ok(Self { bytes, crc, bits: range });
            }
            let moving = status == Ok(bzip2::Status::Ok) && before != (decoder.total_in(), decoder.total_out());
            ensure!(moving, "it is damaged, or the marker after it is");
        }
    }

    /// The block at `start`, trying each marker that could be its end.
    fn find_and_decode(file: &Arc<SourceFile>, start: u64) -> Result<Self> {
        let mut finder = MarkerFinder::new(file, start / 8);
        let mut outcome = Err(Error::data("it is cut short, or the marker after it is damaged"));
        let mut end = start + MARKER_BITS + CRC_BITS;
        for _ in 0..=FALSE_MARKERS {
            let Some(marker) = finder.marker(end + 1)? else { break };
            end = marker;
            outcome = Self::decode(&file.engine, &finder.as_stream(&(start..end)), start..end);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

fn key(file: &SourceFile, start: u64) -> block_cache::Key {
    [file.id(), start, 0]
}

/// What is likely to be a block that the reader will come to.
struct LikelyBlock {
    file: Arc<SourceFile>,
    bits: Range<u64>,
    stream: Vec<u8>,
    is_taken: AtomicBool,
}

impl LikelyBlock {
    /// Puts it in the block cache, unless another thread has. It is only a guess, so a failure means nothing.
    fn decode(&self) {
        let engine = &self.file.engine;
        if !self.is_taken.swap(true, Relaxed)
            && let Lookup::Missing(claim) =
                engine.blocks.lookup::<DecodedBlock>(key(&self.file, self.bits.start), USUAL_BLOCK)
            && let Ok(block) = DecodedBlock::decode(engine, &self.stream, self.bits.clone())
        {
            claim.fulfil(block);
        }
    }
}

/// The decoded bytes of a file, from any block.
///
/// A block's [`Position::block`] is the offset of the byte that holds its marker's first bit, but 0 for the file's
/// first block. Those are the bytes by which Hadoop gives blocks to splits.
pub(crate) struct Bzip2 {
    finder: MarkerFinder,
    /// The first block's marker, if reading began at the file's start.
    first: Option<u64>,
    next: Option<u64>,
    current: Option<Arc<DecodedBlock>>,
    position: Position,
    /// The stream's running CRC, once reading has passed a stream's start.
    crc: Option<u32>,
    /// The pool helps with these for as long as they are here.
    ahead: VecDeque<Arc<LikelyBlock>>,
    /// Blocks that start after this byte are decoded only when they are read.
    horizon: u64,
}

impl Bzip2 {
    /// Starts at `from`, or at the first block after it. `horizon` is about where reading will stop.
    pub(crate) fn open(file: &Arc<SourceFile>, from: Position, horizon: Position) -> Result<Self> {
        let mut this = Self {
            finder: MarkerFinder::new(file, 0),
            first: None,
            next: None,
            current: None,
            position: Position { block: from.block, offset: 0 },
            crc: None,
            ahead: VecDeque::new(),
            horizon: horizon.block,
        };
        let start = this.finder.stream_start(0)?;
        this.first = this.finder.block_from(start, |_| Ok(()))?;
        if from.block == 0 {
            (this.next, this.crc) = (this.first, Some(0));
        } else if let Some(first) = this.first {
            // A place inside a block was found by reading that block, so what comes before it is not in doubt.
            let bit = (from.block * 8).max(first + 1);
            this.next = this.last_block_before(if from.offset > 0 { bit + 8 } else { bit })?;
            // Otherwise only the block before can vouch that no marker after it was spoilt.
            while from.offset == 0 && this.next.is_some_and(|next| next < bit) {
                this.advance()?;
                this.position.offset = this.block_len();
            }
        }
        if from.offset > 0 {
            let found = this.advance()? && this.position.block == from.block;
            ensure!(found && from.offset <= this.block_len(), "no bzip2 block starts at byte {}", from.block);
            this.position = from;
        }
        Ok(this)
    }

    /// Moves the finder to the last block marker before `bit`.
    fn last_block_before(&mut self, bit: u64) -> Result<Option<u64>> {
        let mut reach = MarkerFinder::STEP;
        loop {
            let base = (bit / 8).saturating_sub(reach);
            self.finder = MarkerFinder::new(&self.finder.file, base);
            self.finder.bits(bit, MARKER_BITS)?;
            let MarkerFinder { markers, bytes, .. } = &self.finder;
            let is_block = |at: &u64| *at < bit && bits(bytes, at - base * 8, MARKER_BITS) == BLOCK_MARKER;
            if let Some(found) = markers.iter().copied().rfind(is_block) {
                return Ok(Some(found));
            }
            ensure!(base > 0 && reach * 8 < LONGEST_BLOCK_BITS, "no bzip2 block reaches byte {}", bit / 8);
            reach *= 4;
        }
    }

    fn block_len(&self) -> u64 {
        self.current.as_ref().map_or(0, |block| block.bytes.len() as u64)
    }

    /// Asks the pool to decode the blocks from `start` on. These are guesses, so a failure here means nothing.
    fn look_ahead(&mut self, start: u64) -> Option<()> {
        let file = Arc::clone(&self.finder.file);
        self.ahead.retain(|block| block.bits.start >= start);
        let mut from = self.ahead.back().map_or(start, |block| block.bits.end);
        while self.ahead.len() <= 2 * file.engine.budget.threads {
            let start = self.finder.marker(from).ok()?.filter(|start| start / 8 < self.horizon)?;
            from = start + 1;
            if self.finder.bits(start, MARKER_BITS).ok()? != Some(BLOCK_MARKER) {
                continue;
            }
            from = self.finder.marker(start + MARKER_BITS + CRC_BITS + 1).ok()??;
            let (bits, stream) = (start..from, self.finder.as_stream(&(start..from)));
            let block =
                Arc::new(LikelyBlock { file: Arc::clone(&file), bits, stream, is_taken: AtomicBool::new(false) });
            let wanted = Arc::downgrade(&block);
            self.ahead.push_back(block);
            file.engine.workers.help(move || wanted.upgrade().map_or((), |block| block.decode()));
        }
        Some(())
    }

    /// Moves to the next block. Returns false at the end of the file.
    fn advance(&mut self) -> Result<bool> {
        let file = Arc::clone(&self.finder.file);
        let Some(start) = self.next else { return Ok(false) };
        if let Some(finished) = self.current.take().filter(|_| start / 8 < self.horizon) {
            file.engine.blocks.remove::<DecodedBlock>(key(&file, finished.bits.start));
        }
        self.look_ahead(start);
        // While another thread has this block, the later ones are better use of the time than waiting.
        for likely in &self.ahead {
            if file.engine.blocks.find::<DecodedBlock>(key(&file, start)).is_none() {
                likely.decode();
            }
        }
        let block = file
            .engine
            .blocks
            .get(key(&file, start), USUAL_BLOCK, || DecodedBlock::find_and_decode(&file, start))
            .within(|| format!("the bzip2 block at byte {}", start / 8))?;
        let mut crc = self.crc.map(|crc| crc.rotate_left(1) ^ block.crc);
        self.next = self.finder.block_from(block.bits.end, |stored| {
            ensure!(
                crc.replace(0).is_none_or(|crc| crc == stored),
                "a bzip2 stream has lost a block: its CRC is wrong"
            );
            Ok(())
        })?;
        self.crc = crc;
        self.position = Position { block: if Some(start) == self.first { 0 } else { start / 8 }, offset: 0 };
        self.current = Some(block);
        Ok(true)
    }
}

impl Decode for Bzip2 {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        while self.position.offset == self.block_len() {
            if !self.advance()? {
                return Ok(0);
            }
        }
        let block = self.current.as_ref().ok_or_else(|| Error::new(ErrorKind::Internal, "read after a failure"))?;
        let len = hand_over(&block.bytes[self.position.offset as usize..], out);
        self.position = self.position.plus(len);
        Ok(len)
    }

    fn position(&self) -> Position {
        self.position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_are_found_at_every_alignment() {
        for shift in 0..16 {
            let bytes = (u128::from(BLOCK_MARKER) << (80 - shift) | u128::from(END_MARKER)).to_be_bytes();
            assert_eq!(find_markers(&bytes), [shift, 80]);
        }
    }
}
