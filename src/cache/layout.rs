//! Where each byte of a split comes from.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::source::Part;

/// A split after its header, as parts end to end.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout(Box<[Placed]>);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Placed {
    part: Part,
    end: u64,
    /// The CRC-32 of its bytes, if the layout comes from encoding them.
    checksum: Option<u32>,
}

/// A part, with its length and any checksum.
pub(super) type Measured = (Part, u64, Option<u32>);

pub(super) fn checksum(text: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(text);
    crc.sum()
}

impl Layout {
    pub(super) fn new(parts: impl IntoIterator<Item = Measured>) -> Self {
        let (mut placed, mut end) = (Vec::new(), 0);
        for (part, len, checksum) in parts {
            end += len;
            placed.push(Placed { part, end, checksum });
        }
        Self(placed.into())
    }

    pub(super) fn part(&self, number: usize) -> &Part {
        &self.0[number].part
    }

    /// Whether a piece that has been encoded again is what it was the first time.
    pub(super) fn matches(&self, part: usize, len: usize, checksum: u32) -> bool {
        let bytes = self.bytes_of(part);
        bytes.end - bytes.start == len as u64 && self.0[part].checksum.is_none_or(|first| first == checksum)
    }

    pub(crate) fn len(&self) -> u64 {
        self.0.last().map_or(0, |last| last.end)
    }

    /// Whether a layout that was read from a file holds together.
    pub(super) fn is_sound(&self) -> bool {
        self.0.is_sorted_by_key(|placed| placed.end)
    }

    /// The bytes of the split that a part holds.
    fn bytes_of(&self, part: usize) -> Range<u64> {
        part.checked_sub(1).map_or(0, |before| self.0[before].end)..self.0[part].end
    }

    /// The parts that hold any of `bytes`, with any empty ones between them.
    pub(super) fn parts_of(&self, bytes: &Range<u64>) -> Range<usize> {
        let first = self.0.partition_point(|placed| placed.end <= bytes.start);
        let last = self.0.partition_point(|placed| placed.end < bytes.end);
        if bytes.is_empty() { first..first } else { first..(last + 1).min(self.0.len()) }
    }

    /// The share of `bytes` that a part holds, counted from the part's start.
    pub(super) fn share(&self, part: usize, bytes: &Range<u64>) -> Range<u64> {
        let own = self.bytes_of(part);
        bytes.start.clamp(own.start, own.end) - own.start..bytes.end.clamp(own.start, own.end) - own.start
    }
}
