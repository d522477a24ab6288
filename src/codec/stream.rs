//! Reading a stream that can only be decoded forwards, from any offset.
//!
//! Decoders leave two kinds of bookmark on the block cache. A *snapshot* is a copy, taken at fixed offsets, that any
//! number of readers can resume from. A *parked* decoder is one that a reader has finished with; the next reader
//! takes it over, which keeps a sequential read linear even for codecs that cannot be copied.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Decode, Position};
use crate::engine::{Engine, block_cache};
use crate::error::{Error, ErrorKind, Result};
use crate::io::file::unique_id;

/// Snapshots thin out to this many for each doubling of the offset, so their memory grows as its logarithm.
const SNAPSHOTS_PER_DOUBLING: u64 = 32;
const PARKED: usize = 16;

struct Bookmark(Mutex<Option<Box<dyn Decode>>>);

impl block_cache::Item for Bookmark {
    fn weight(&self) -> usize {
        self.0.lock().as_ref().map_or(0, |decoder| decoder.weight())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Snapshot,
    Parked,
}

pub(crate) struct Stream {
    engine: Arc<Engine>,
    id: u64,
    start: Box<dyn Fn() -> Result<Box<dyn Decode>> + Send + Sync>,
    stride: u64,
    /// The block cache may have dropped any of these.
    marks: Mutex<BTreeSet<(u64, Mark)>>,
}

impl Stream {
    /// `start` makes a decoder at offset 0. Snapshots are taken at multiples of `stride`.
    pub(crate) fn new(
        engine: &Arc<Engine>,
        stride: u64,
        start: impl Fn() -> Result<Box<dyn Decode>> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            engine: Arc::clone(engine),
            id: unique_id(),
            start: Box::new(start),
            stride,
            marks: Mutex::default(),
        })
    }

    /// A decoder at `offset`. It leaves bookmarks only if the stream will be `revisited`.
    pub(crate) fn open(self: &Arc<Self>, offset: u64, revisited: bool) -> Result<Box<dyn Decode>> {
        self.open_leaving(offset, revisited, revisited)
    }

    /// The same, for a reader whom nobody is likely to follow. It leaves only snapshots.
    pub(crate) fn visit(self: &Arc<Self>, offset: u64) -> Result<Box<dyn Decode>> {
        self.open_leaving(offset, true, false)
    }

    fn open_leaving(self: &Arc<Self>, offset: u64, snapshots: bool, parks: bool) -> Result<Box<dyn Decode>> {
        let mut decoder = self.resume(offset).map_or_else(&self.start, Ok)?;
        let from = decoder.position().offset;
        if snapshots {
            let (stream, due) = (Arc::clone(self), self.next_snapshot(from));
            decoder = Box::new(Marking { stream, due, parks, inner: Some(decoder) });
        }
        if decoder.skip(offset - from)? < offset - from {
            return Err(Error::data(format_args!("the data ends before offset {offset}")));
        }
        Ok(decoder)
    }

    fn key(&self, (offset, mark): (u64, Mark)) -> block_cache::Key {
        [self.id, offset, mark as u64]
    }

    fn resume(&self, offset: u64) -> Option<Box<dyn Decode>> {
        let mut marks = self.marks.lock();
        loop {
            let mark = *marks.range(..=(offset, Mark::Parked)).next_back()?;
            let decoder = match mark.1 {
                Mark::Snapshot => {
                    self.engine.blocks.find::<Bookmark>(self.key(mark)).and_then(|it| it.0.lock().as_ref()?.fork())
                }
                Mark::Parked => self.engine.blocks.remove::<Bookmark>(self.key(mark)).and_then(|it| it.0.lock().take()),
            };
            if decoder.is_none() || mark.1 == Mark::Parked {
                marks.remove(&mark);
            }
            if decoder.is_some() {
                return decoder;
            }
        }
    }

    fn leave(&self, kind: Mark, decoder: Box<dyn Decode>) {
        let mark = (decoder.position().offset, kind);
        let mut marks = self.marks.lock();
        let parked: Vec<_> = marks.iter().copied().filter(|mark| mark.1 == Mark::Parked).collect();
        if kind == Mark::Parked && parked.len() >= PARKED {
            marks.remove(&parked[0]);
            self.engine.blocks.remove::<Bookmark>(self.key(parked[0]));
        }
        marks.insert(mark);
        self.engine.blocks.put(self.key(mark), Bookmark(Mutex::new(Some(decoder))));
    }

    fn next_snapshot(&self, after: u64) -> u64 {
        let spacing = 1 << (after / self.stride / SNAPSHOTS_PER_DOUBLING).max(1).ilog2();
        (after + 1).next_multiple_of(self.stride * spacing)
    }
}

/// A decoder that leaves bookmarks.
struct Marking {
    stream: Arc<Stream>,
    /// `None` after a failure, which leaves a decoder in no state to be parked.
    inner: Option<Box<dyn Decode>>,
    due: u64,
    parks: bool,
}

impl Marking {
    fn with<T>(&mut self, step: impl FnOnce(&mut dyn Decode, u64) -> Result<T>) -> Result<T> {
        let mut inner = self.inner.take().ok_or_else(|| Error::new(ErrorKind::Internal, "read after a failure"))?;
        let offset = inner.position().offset;
        if offset >= self.due
            && let Some(snapshot) = inner.fork()
        {
            self.stream.leave(Mark::Snapshot, snapshot);
            self.due = self.stream.next_snapshot(offset);
        }
        let before_snapshot = if offset < self.due { self.due - offset } else { u64::MAX };
        let outcome = step(inner.as_mut(), before_snapshot)?;
        self.inner = Some(inner);
        Ok(outcome)
    }
}

impl Decode for Marking {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        self.with(|inner, most| {
            let len = most.min(out.len() as u64) as usize;
            inner.read(&mut out[..len])
        })
    }

    fn position(&self) -> Position {
        self.inner.as_ref().map_or(Position::END, |inner| inner.position())
    }

    fn skip(&mut self, len: u64) -> Result<u64> {
        let mut left = len;
        while left > 0 {
            match self.with(|inner, most| inner.skip(most.min(left)))? {
                0 => break,
                skipped => left -= skipped,
            }
        }
        Ok(len - left)
    }
}

impl Drop for Marking {
    fn drop(&mut self) {
        if let Some(inner) = self.inner.take().filter(|_| self.parks) {
            self.stream.leave(Mark::Parked, inner);
        }
    }
}
