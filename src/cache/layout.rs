//! Where each byte of a split comes from.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::source::{Extent, Known, Span};

/// A split after its header, as parts end to end.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(super) parts: Parts,
    /// Where each part ends.
    ends: Box<[u64]>,
    /// The CRC-32 of each piece, if the layout comes from rendering them.
    checksums: Box<[u32]>,
}

pub(super) fn checksum(text: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(text);
    crc.sum()
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Parts {
    /// Read straight from the source.
    Extents(Box<[Extent]>),
    /// Rendered.
    Pieces(Box<[Span]>),
}

impl From<Known> for Layout {
    fn from(known: Known) -> Self {
        let extent_len = |extent: &Extent| match extent {
            Extent::Stored { bytes, .. } => bytes.end - bytes.start,
            Extent::Literal(bytes) => bytes.len() as u64,
        };
        let (mut ends, parts): (Box<[u64]>, _) = match known {
            Known::Extents(extents) => (extents.iter().map(extent_len).collect(), Parts::Extents(extents.into())),
            Known::Pieces(pieces) => (
                pieces.iter().map(|piece| piece.1).collect(),
                Parts::Pieces(pieces.into_iter().map(|piece| piece.0).collect()),
            ),
        };
        for at in 1..ends.len() {
            ends[at] += ends[at - 1];
        }
        Self { parts, ends, checksums: Box::default() }
    }
}

impl Layout {
    /// `pieces` has the span, length and [`checksum`] of each.
    pub(super) fn rendered(pieces: Vec<((Span, u64), u32)>) -> Self {
        let (pieces, checksums): (_, Vec<u32>) = pieces.into_iter().unzip();
        Self { checksums: checksums.into(), ..Known::Pieces(pieces).into() }
    }

    /// Whether a piece that has been rendered again is what it was the first time.
    pub(super) fn matches(&self, piece: usize, len: usize, checksum: u32) -> bool {
        let bytes = self.bytes_of(piece);
        bytes.end - bytes.start == len as u64 && self.checksums.get(piece).is_none_or(|first| *first == checksum)
    }

    pub(crate) fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Whether a layout that was read from a file holds together.
    pub(super) fn is_sound(&self) -> bool {
        let count = match &self.parts {
            Parts::Extents(extents) => extents.len(),
            Parts::Pieces(spans) => spans.len(),
        };
        count == self.ends.len() && self.ends.is_sorted() && [0, count].contains(&self.checksums.len())
    }

    /// The bytes of the split that a part holds.
    pub(super) fn bytes_of(&self, part: usize) -> Range<u64> {
        part.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[part]
    }

    /// The parts that hold any of `bytes`, with any empty ones between them.
    pub(super) fn parts_of(&self, bytes: &Range<u64>) -> Range<usize> {
        let first = self.ends.partition_point(|end| *end <= bytes.start);
        let last = self.ends.partition_point(|end| *end < bytes.end);
        if bytes.is_empty() { first..first } else { first..(last + 1).min(self.ends.len()) }
    }

    /// The share of `bytes` that a part holds, counted from the part's start.
    pub(super) fn share(&self, part: usize, bytes: &Range<u64>) -> Range<u64> {
        let own = self.bytes_of(part);
        bytes.start.clamp(own.start, own.end) - own.start..bytes.end.clamp(own.start, own.end) - own.start
    }
}
