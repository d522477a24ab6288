//! Segments, splits, and the planners that make them.

mod cut;
mod splits;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use cut::{Cut, PlanRequest, check_split_count, hadoop_pieces, rank_cuts};
pub(crate) use splits::{Plan, Stretch};

use crate::codec::Position;

/// A part of one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// Which of the source's files, or of its parts.
    pub(crate) file: usize,
    /// The column group that was cut, where there are any.
    pub(crate) group: usize,
    /// The bytes that were planned, if it was planned in bytes.
    pub(crate) bytes: Option<Range<u64>>,
    /// Exactly where its rows start and end, if planning found that out: record numbers, or places in text.
    pub(crate) exact: Option<Range<Position>>,
}

impl Segment {
    pub(crate) fn of_bytes(file: usize, group: usize, bytes: Range<u64>) -> Self {
        Self { file, group, bytes: Some(bytes), exact: None }
    }

    pub(crate) fn of_rows(file: usize, group: usize, exact: Range<Position>) -> Self {
        Self { file, group, bytes: None, exact: Some(exact) }
    }
}

/// What one reader gets: some segments, end to end or merged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Split {
    pub(crate) segments: Arc<[Segment]>,
    /// The number of its first row, where that does not follow from its first segment.
    pub(crate) first_row: Option<u64>,
}

impl Split {
    pub(crate) fn new(segments: impl IntoIterator<Item = Segment>, first_row: Option<u64>) -> Self {
        Self { segments: segments.into_iter().collect(), first_row }
    }
}

impl From<Segment> for Split {
    fn from(segment: Segment) -> Self {
        Self::new([segment], None)
    }
}

/// The bytes of a file that a segment stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// An absolute path. For a Zebra table, the part file of the column group that was cut.
    pub path: PathBuf,
    /// Where the planned range starts.
    pub offset: u64,
    /// How long it is. Its rows may reach past its end.
    pub length: u64,
}

impl Location {
    pub(crate) fn new(path: impl Into<PathBuf>, bytes: &Range<u64>) -> Self {
        Self { path: path.into(), offset: bytes.start, length: bytes.end - bytes.start }
    }

    /// `file:PATH`, with nothing escaped, as Pig writes it.
    pub(crate) fn uri(&self) -> Vec<u8> {
        [b"file:", self.path.as_os_str().as_encoded_bytes()].concat()
    }

    /// PIG-3952's `file:PATH#INDEX#OFFSET#LENGTH`.
    pub(crate) fn tag(&self, split: usize) -> Vec<u8> {
        [self.uri(), format!("#{split}#{}#{}", self.offset, self.length).into_bytes()].concat()
    }
}
