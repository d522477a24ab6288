//! zlib and gzip.
//!
//! This uses `sirocco`, the back end of `flate2`, directly: its decoder writes straight into the caller's buffer,
//! and can be cloned, which is what makes a long stream seekable.

use sirocco::Format;
use sirocco::inflate::{self, Decoder};

use super::{Decode, Input, Plain, Position, hand_over};
use crate::engine::Buffer;
use crate::error::{Error, Result, ensure};

/// The history that deflate can refer to.
const HISTORY: usize = 32 << 10;
/// Room for history and new output. It fits the second-level cache.
const WINDOW: usize = 6 * HISTORY;

/// Inflates one zlib stream that must fill `out` exactly.
pub(crate) fn inflate_whole(mut stored: &[u8], out: &mut [u8]) -> Result<()> {
    // The checksum is computed after each call, so short calls let it find its input still in the cache.
    const STEP: usize = 32 << 10;
    let (mut decoder, len) = (Decoder::new(Format::Zlib), out.len());
    let done = loop {
        match decoder.decompress(&stored[..stored.len().min(STEP)], out, stored.len() <= STEP) {
            Err(inflate::Error::BufferFull) => break false,
            Err(error) => return Err(Error::data(error)),
            Ok(progress) if progress.done || progress.consumed == 0 => break progress.done,
            Ok(progress) => stored = &stored[progress.consumed..],
        }
    };
    ensure!(done && decoder.total_out() == len as u64, "it does not inflate to the {len} bytes that the index gives");
    Ok(())
}

/// What a range of a file holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Members {
    OneZlib,
    ManyZlib,
    ManyGzip,
}

pub(crate) struct Inflate {
    input: Input,
    members: Members,
    decoder: Box<Decoder>,
    /// The member's latest output. The decoder needs its end as history.
    window: Buffer,
    /// How much of the window has been read.
    given: usize,
    between_members: bool,
    /// Where the latest member's output starts, if that member is one of BGZF's.
    bgzf_member: Option<u64>,
    position: u64,
}

/// Whether a gzip member has the extra field `BC`, in which BGZF keeps the member's length.
fn is_bgzf(header: &[u8]) -> bool {
    const HAS_EXTRA: u8 = 4;
    matches!(header, [_, _, _, flags, _, _, _, _, _, _, _, _, b'B', b'C', 2, 0, ..] if flags & HAS_EXTRA != 0)
}

impl Inflate {
    pub(crate) fn new(stored: Plain, members: Members) -> Self {
        let format = if members == Members::ManyGzip { Format::Gzip } else { Format::Zlib };
        Self {
            input: Input::new(stored),
            members,
            decoder: Box::new(Decoder::new(format)),
            window: Buffer::default(),
            given: 0,
            between_members: false,
            bgzf_member: None,
            position: 0,
        }
    }

    /// Whether another member follows the one that has ended.
    fn has_next_member(&mut self) -> Result<bool> {
        // Tapes and object stores pad files with zeros, which `gzip` ignores.
        while self.members == Members::ManyGzip && self.input.peek(1)?.first() == Some(&0) {
            let zeros = self.input.peek(1)?.iter().take_while(|byte| **byte == 0).count();
            self.input.consume(zeros);
        }
        if self.members != Members::OneZlib && self.input.left() > 0 {
            return Ok(true);
        }
        let is_cut = self.bgzf_member.is_some_and(|start| start < self.position);
        ensure!(!is_cut, "it is cut short: it lacks the empty member that ends a BGZF file");
        Ok(false)
    }

    /// Decodes some more into the window, all of which has been read. Returns false at the end.
    fn decode(&mut self, wanted: usize) -> Result<bool> {
        if self.between_members && !self.has_next_member()? {
            return Ok(false);
        }
        if self.members == Members::ManyGzip && (self.between_members || self.input.is_at_start()) {
            self.bgzf_member = is_bgzf(self.input.peek(16)?).then_some(self.position);
        }
        if self.between_members {
            self.window.clear();
        } else if self.window.len() > WINDOW / 2 {
            let dropped = self.decoder.make_room(&mut self.window);
            self.window.truncate(self.window.len() - dropped);
        }
        self.given = self.window.len();
        // Decoding no more than is wanted keeps a snapshot down to the history.
        let room = wanted.max(4096).min(WINDOW - self.given);
        self.window.room(room);
        self.window.advance(room);
        let left = self.input.left();
        let stored = self.input.peek(1)?;
        let progress = self.decoder.decompress(stored, &mut self.window, stored.len() as u64 == left);
        let progress = progress.map_err(|error| match error {
            inflate::Error::BadData if self.between_members => Error::data("stray bytes follow the compressed data"),
            error => Error::data(error),
        })?;
        let (consumed, produced) = (progress.consumed, progress.output.len());
        self.between_members = progress.done;
        self.input.consume(consumed);
        self.window.truncate(self.given + produced);
        self.input.engine().stats.bytes_inflated.add(produced);
        Ok(true)
    }
}

impl Decode for Inflate {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        while self.given == self.window.len() {
            if !self.decode(out.len())? {
                return Ok(0);
            }
        }
        let len = hand_over(&self.window[self.given..], out);
        self.given += len;
        self.position += len as u64;
        Ok(len)
    }

    fn position(&self) -> Position {
        Position::at(self.position)
    }

    fn fork(&self) -> Option<Box<dyn Decode>> {
        let mut decoder = self.decoder.clone();
        let mut window = Buffer::copy_of(&self.window);
        let mut given = self.given;
        if window.len() - given <= HISTORY {
            let dropped = decoder.make_room(&mut window);
            window = Buffer::copy_of(&window[..window.len() - dropped]);
            given -= dropped;
        }
        Some(Box::new(Self { input: self.input.fork(), decoder, window, given, ..*self }))
    }

    fn weight(&self) -> usize {
        size_of::<Decoder>() + self.window.capacity() + self.input.buffer.capacity()
    }
}
