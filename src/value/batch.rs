//! Rows on their way from a source to whatever consumes them.

use std::ops::Range;

use super::datum;
use crate::codec::Position;
use crate::engine::Buffer;
use crate::error::{Error, Result};

/// Where a row came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    /// Which of its split's segments.
    pub(crate) segment: usize,
    /// The row's number in the sources end to end or, in text, its place in its file.
    pub(crate) at: Position,
}

/// Where something lies in a buffer. It packs into bytes, so that a list of places can itself be kept in a buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ByteRange {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

pub(crate) type PackedRange = [u8; 8];

impl From<&PackedRange> for ByteRange {
    #[inline(always)]
    fn from(packed: &PackedRange) -> Self {
        let both = u64::from_le_bytes(*packed);
        Self { start: both as u32, end: (both >> 32) as u32 }
    }
}

impl ByteRange {
    #[inline(always)]
    pub(crate) fn pack(range: &Range<usize>) -> PackedRange {
        ((range.end as u64) << 32 | range.start as u64).to_le_bytes()
    }
}

/// Datums that lie end to end in one buffer, and are neighbours in a row.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Run {
    pub(crate) buffer: u32,
    pub(crate) start: u32,
    pub(crate) end: u32,
    pub(crate) count: u32,
    /// Whether the datums must end exactly at `end`. Otherwise columns that nobody asked for follow them.
    pub(crate) exact: bool,
    pub(crate) ends_row: bool,
    /// Whether these are constants, which have names of their own and take no position among the fields.
    pub(crate) is_appended: bool,
}

impl Run {
    #[inline(always)]
    pub(crate) fn start(&self) -> usize {
        self.start as usize
    }

    /// Checks the offset that reading the datums ended at. They are read from the whole buffer, for speed.
    #[inline(always)]
    pub(crate) fn check_end(&self, at: usize) -> Result<()> {
        let end = self.end as usize;
        if at == end || at < end && !self.exact {
            return Ok(());
        }
        Err(if at > end { datum::cut_short() } else { Error::data("stray bytes follow the last value of a row") })
    }
}

/// Some rows, each a series of runs that point into the source's own buffers.
pub(crate) struct Batch<'a> {
    /// Indexed by [`Run::buffer`]. Number 0 stands for `scratch`.
    pub(crate) buffers: Vec<&'a [u8]>,
    /// Values that had to be put together, such as a record split over column groups.
    pub(crate) scratch: Buffer,
    pub(crate) runs: Vec<Run>,
    pub(crate) origins: Vec<Origin>,
    /// Room for a selection to note where the rows' fields start.
    pub(crate) offsets: Vec<u32>,
}

impl<'a> Batch<'a> {
    /// Few enough runs that they and their data stay in the first levels of cache.
    pub(crate) const RUNS: usize = 192;

    /// `buffers` should be [padded](Buffer::padded). The first has the number 1.
    pub(crate) fn new(buffers: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut batch = Self {
            buffers: vec![&[]],
            scratch: Buffer::default(),
            runs: Vec::with_capacity(Self::RUNS + 16),
            origins: Vec::with_capacity(Self::RUNS),
            offsets: Vec::new(),
        };
        batch.buffers.extend(buffers);
        batch
    }

    #[inline(always)]
    pub(crate) fn data(&self, run: &Run) -> &[u8] {
        if run.buffer == 0 { self.scratch.padded() } else { self.buffers[run.buffer as usize] }
    }

    /// Adds a whole row: the `count` datums in `range` of buffer number `buffer`.
    #[inline(always)]
    pub(crate) fn push_row(&mut self, buffer: usize, range: Range<usize>, count: usize, origin: Origin) {
        let (start, end) = (range.start as u32, range.end as u32);
        self.runs.push(Run {
            buffer: buffer as u32,
            start,
            end,
            count: count as u32,
            exact: true,
            ends_row: true,
            is_appended: false,
        });
        self.origins.push(origin);
    }

    /// Puts the rows in this order, given by their present numbers.
    pub(crate) fn reorder(&mut self, order: impl Iterator<Item = usize>) {
        let rows: Vec<&[Run]> = self.runs.split_inclusive(|run| run.ends_row).collect();
        let (mut runs, mut origins) = (Vec::with_capacity(self.runs.len()), Vec::with_capacity(rows.len()));
        for row in order {
            runs.extend(rows[row].iter().copied());
            origins.push(self.origins[row]);
        }
        (self.runs, self.origins) = (runs, origins);
    }

    /// A batch with no runs yet, for the same rows in another form.
    pub(crate) fn successor(&self) -> Batch<'_> {
        let mut successor = Batch::new(self.buffers[1..].iter().copied().chain([self.scratch.padded()]));
        successor.origins.clone_from(&self.origins);
        successor.runs.reserve(self.runs.len() + self.origins.len());
        successor
    }

    /// One of its runs, as a run of its [`successor`](Self::successor).
    #[inline(always)]
    pub(crate) fn inherited(&self, run: &Run) -> Run {
        Run { buffer: if run.buffer == 0 { self.buffers.len() as u32 } else { run.buffer }, ..*run }
    }

    pub(crate) fn pass_to(&mut self, sink: &mut dyn Sink) -> Result<(), (usize, Error)> {
        if !self.scratch.is_empty() {
            self.scratch.pad();
        }
        sink.rows(self)
    }

    /// Gives the rows to `sink`, and starts afresh. `place` names a row that the sink refuses.
    pub(crate) fn deliver(&mut self, sink: &mut dyn Sink, place: impl Fn(Origin) -> String) -> Result<()> {
        self.pass_to(sink).map_err(|(row, error)| error.within(place(self.origins[row])))?;
        self.scratch.clear();
        self.runs.clear();
        self.origins.clear();
        Ok(())
    }

    /// Calls `visit` with each row's number in the batch and the bytes of each of its datums.
    pub(crate) fn for_each_row<'b>(
        &'b self,
        mut visit: impl FnMut(usize, &[&'b [u8]]) -> Result<()>,
    ) -> Result<(), (usize, Error)> {
        let (mut row, mut datums) = (0, Vec::new());
        let mut gather = |run: &Run, row: usize| {
            let (data, mut at) = (self.data(run), run.start());
            for _ in 0..run.count {
                let end = datum::skip(data, at)?;
                datums.push(&data[std::mem::replace(&mut at, end)..end]);
            }
            run.check_end(at)?;
            if run.ends_row {
                visit(row, &datums)?;
                datums.clear();
            }
            Ok(())
        };
        for run in &self.runs {
            gather(run, row).map_err(|error| (row, error))?;
            row += usize::from(run.ends_row);
        }
        Ok(())
    }
}

/// Takes rows.
pub(crate) trait Sink {
    /// An error comes with the number, in the batch, of the row that caused it.
    fn rows(&mut self, batch: &Batch<'_>) -> Result<(), (usize, Error)>;
}

/// For rows that are read only to see whether they can be.
pub(crate) struct Discard;

impl Sink for Discard {
    fn rows(&mut self, _batch: &Batch<'_>) -> Result<(), (usize, Error)> {
        Ok(())
    }
}
