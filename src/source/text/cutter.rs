//! Cutting decoded text into chunks of whole records.
//!
//! The position of a record is that of the byte before it, plus one. That is Hadoop's rule for which split gets a
//! line, and it gives a record at the very start of a bzip2 block one position, however the file is read.

use super::syntax::Syntax;
use crate::codec::{Decode, Position};
use crate::engine::Buffer;
use crate::error::{Error, Result};
use crate::limits;

pub(super) const BOM: &[u8] = b"\xEF\xBB\xBF";
/// A chunk should stay in the second-level cache until it is rendered.
const CHUNK: usize = 512 << 10;
/// Enough to find the end of most lines.
const PROBE: usize = 4 << 10;

/// Decoded text that knows where it came from.
#[derive(Default)]
pub(super) struct Chunk {
    pub(super) bytes: Buffer,
    pub(super) start: Position,
    /// Wherever positions jump: an index into `bytes`, and the position of the byte there.
    marks: Vec<(usize, Position)>,
}

impl Chunk {
    /// The position of a record that starts at `index`.
    #[inline]
    pub(super) fn position(&self, index: usize) -> Position {
        self.marks.iter().rfind(|mark| mark.0 < index).map_or(self.start, |(at, position)| position.plus(index - at))
    }

    /// Removes and returns the first `len` bytes.
    pub(super) fn take(&mut self, len: usize) -> Self {
        let mut rest =
            Self { bytes: Buffer::copy_of(&self.bytes[len..]), start: self.position(len), marks: Vec::new() };
        let from = self.marks.iter().rposition(|mark| mark.0 <= len).unwrap_or(0);
        rest.marks.extend(
            self.marks[from..].iter().map(|&(at, first)| (at.saturating_sub(len), first.plus(len.saturating_sub(at)))),
        );
        let mut taken = std::mem::replace(self, rest);
        taken.bytes.truncate(len);
        taken
    }

    /// The last index whose position is at most `position`, if some byte lies beyond it.
    fn index(&self, position: Position) -> Option<usize> {
        let ends = self.marks.iter().skip(1).map(|mark| mark.0).chain([self.bytes.len()]);
        self.marks.iter().zip(ends).find_map(|(&(at, first), end)| match first.block.cmp(&position.block) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => Some(position.offset.saturating_sub(first.offset))
                .filter(|ahead| *ahead < (end - at) as u64)
                .map(|ahead| at + ahead as usize),
            std::cmp::Ordering::Greater => Some(at),
        })
    }
}

/// The text from some position on, read as it is needed.
pub(super) struct Window {
    decoder: Box<dyn Decode>,
    pub(super) text: Chunk,
    /// Reading ends here, which is where a record does.
    limit: Position,
    pub(super) ended: bool,
}

impl Window {
    /// `decoder` must be at `start`.
    pub(super) fn new(decoder: Box<dyn Decode>, start: Position, limit: Position) -> Result<Self> {
        let mut this = Self { decoder, text: Chunk { start, ..Chunk::default() }, limit, ended: start >= limit };
        if start == Position::START {
            this.fill(BOM.len())?;
            if this.text.bytes.starts_with(BOM) {
                this.take(BOM.len());
                this.text.start = start;
            }
        }
        Ok(this)
    }

    /// Reads once, at most `len` bytes.
    fn read(&mut self, mut len: usize) -> Result<()> {
        let (before, text) = (self.decoder.position(), &mut self.text);
        if before.block == self.limit.block {
            len = len.min((self.limit.offset.saturating_sub(before.offset)) as usize);
        }
        let read = if len == 0 { 0 } else { self.decoder.read_onto(&mut text.bytes, len)? };
        let after = self.decoder.position();
        if read > 0 && text.marks.last().is_none_or(|mark| mark.1.block != after.block) {
            text.marks.push((text.bytes.len() - read, Position { offset: after.offset - read as u64, ..after }));
        }
        self.ended = read == 0 || after >= self.limit;
        if let Some(excess) = text.index(self.limit) {
            text.bytes.truncate(excess);
        }
        Ok(())
    }

    /// Reads until there are `len` bytes, or there are no more.
    pub(super) fn fill(&mut self, len: usize) -> Result<()> {
        while !self.ended && self.text.bytes.len() < len {
            self.read((len - self.text.bytes.len()).min(CHUNK))?;
        }
        Ok(())
    }

    /// Whether it holds more than the longest record.
    fn is_full(&self) -> bool {
        self.text.bytes.len() > limits::ROW_BYTES + CHUNK
    }

    /// Reads as much again, for a record that is not complete yet.
    pub(super) fn grow(&mut self) -> Result<()> {
        let len = self.text.bytes.len();
        if self.is_full() {
            return Err(Error::data(format_args!(
                "a row is over the limit of {} MiB; check --record-delimiter and, if a quote may be left open, --quote",
                limits::ROW_BYTES >> 20
            )));
        }
        self.fill((2 * len).clamp(PROBE, limits::ROW_BYTES + 2 * CHUNK))
    }

    /// Removes and returns the first `len` bytes.
    pub(super) fn take(&mut self, len: usize) -> Chunk {
        self.text.take(len)
    }

    /// Reads all that is left, and returns its last `len` bytes.
    pub(super) fn take_last(mut self, len: usize) -> Result<Chunk> {
        while !self.ended {
            self.read(CHUNK)?;
            if self.text.bytes.len() > len {
                self.take(self.text.bytes.len() - len);
            }
        }
        Ok(self.text)
    }

    /// Removes and returns the text up to `end`.
    pub(super) fn take_to(&mut self, end: Position) -> Result<Chunk> {
        while !self.ended && self.decoder.position() < end {
            let here = self.decoder.position();
            self.read(if here.block == end.block {
                (end.offset - here.offset).min(2 * CHUNK as u64) as usize
            } else {
                CHUNK
            })?;
        }
        Ok(self.take(self.text.index(end).unwrap_or(self.text.bytes.len())))
    }
}

/// Gives the records whose position is at most `stop`, a chunk at a time.
pub(super) struct Cutter {
    window: Window,
    syntax: Syntax,
    stop: Position,
    failed_in_text: bool,
}

impl Cutter {
    /// `window` must start with a record.
    pub(super) fn new(window: Window, syntax: Syntax, stop: Position) -> Self {
        Self { window, syntax, stop, failed_in_text: false }
    }

    /// The position of the next record.
    pub(super) fn position(&self) -> Position {
        self.window.text.start
    }

    pub(super) fn stop(&self) -> Position {
        self.stop
    }

    /// Whether the last error was about the next record, and not about decoding the file.
    pub(super) fn failed_in_text(&self) -> bool {
        self.failed_in_text
    }

    /// Up to `len` bytes of the text after the last chunk.
    pub(super) fn peek(&mut self, len: usize) -> Result<&[u8]> {
        self.window.fill(len)?;
        let text = &self.window.text.bytes;
        Ok(&text[..text.len().min(len)])
    }

    pub(super) fn next(&mut self) -> Result<Option<Chunk>> {
        let window = &mut self.window;
        if window.text.start > self.stop {
            return Ok(None);
        }
        while !window.ended && window.text.bytes.len() < CHUNK && window.text.index(self.stop).is_none() {
            let here = window.decoder.position();
            let to_stop =
                if here.block == self.stop.block { self.stop.offset.saturating_sub(here.offset) } else { u64::MAX };
            let len = to_stop.saturating_add(PROBE as u64).min((CHUNK - window.text.bytes.len()) as u64) as usize;
            window.text.bytes.room(len);
            window.read(len)?;
        }
        loop {
            let cut = self.cut();
            self.failed_in_text = cut.is_err() || self.window.is_full();
            if let Some(end) = cut? {
                return Ok((end > 0).then(|| self.window.take(end)));
            }
            self.window.grow()?;
        }
    }

    /// Where the chunk ends, or `None` if that takes more text.
    fn cut(&self) -> Result<Option<usize>> {
        let Window { text, ended, .. } = &self.window;
        let stop = text.index(self.stop);
        let known = self.syntax.last_end(&text.bytes[..stop.unwrap_or(text.bytes.len())]);
        if stop.is_none() && !ended {
            return Ok((known > 0).then_some(known));
        }
        let mut records = self.syntax.records(&text.bytes[known..], *ended);
        loop {
            let so_far = known + records.at;
            match records.next_record() {
                Ok(Some(record)) if stop.is_some_and(|stop| known + record.end > stop) => {
                    return Ok(Some(known + record.end));
                }
                Ok(Some(_)) => {}
                // The records before a faulty or unfinished one go first, so that it starts the next chunk.
                Ok(None) | Err(_) if so_far > 0 => return Ok(Some(so_far)),
                Ok(None) => return Ok(ended.then_some(0)),
                Err(error) => return Err(error),
            }
        }
    }
}
