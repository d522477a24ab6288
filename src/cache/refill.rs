//! Encoding some pieces again, for reads or ahead of them.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::abandoned;
use super::handle::OpenSplit;
use super::layout::checksum;
use super::texts::Demand;
use crate::engine::{Needs, Priority, Running, Step, Task, guarded};
use crate::error::{Error, Result};
use crate::source::{PIECES_TOGETHER, Part};
use crate::view::Encoded;

/// Whatever is left of it when it is dropped fails, so no read waits for ever.
pub(super) struct Refill {
    open: Arc<OpenSplit>,
    /// Gone once the file has been closed.
    reader: Weak<()>,
    /// Those that are still to come.
    pieces: Range<usize>,
    demand: Demand,
    failure: Option<Error>,
}

impl Refill {
    /// `pieces` have been claimed.
    pub(super) fn start(open: &Arc<OpenSplit>, reader: &Arc<()>, pieces: Range<usize>) {
        let demand = open.view.cache.texts.watch(pieces.clone().map(|piece| open.piece_id(piece)));
        // Two readers of one stream would each decode it from the last snapshot, where one carries straight on.
        let position = (open.number as u64) << 32 | pieces.start as u64;
        let needs = Needs { is_exclusive: open.is_sequential, position, paused_memory: 0, ..open.needs };
        let reader = Arc::downgrade(reader);
        let refill = Self { open: Arc::clone(open), reader, pieces, demand, failure: None };
        open.view.view.engine().workers.submit(needs, refill);
    }

    fn is_awaited(&self) -> bool {
        self.demand.load(Relaxed) > self.pieces.start
    }

    fn encode(&mut self, running: &Running) -> Result<Step> {
        let Self { open, reader, pieces, .. } = self;
        let span = |piece| match open.layout.part(piece) {
            Part::Encoded(span) => Some(span.clone()),
            _ => None,
        };
        // Each step starts afresh from the spans, so a refill that waits holds nothing.
        open.encoding(pieces.clone().filter_map(span).collect())?.run(
            |done| {
                reader.strong_count() == 0
                    || !open.is_sequential && done % PIECES_TOGETHER == 0 && running.should_yield()
            },
            |Encoded { bytes, .. }| (checksum(&bytes), bytes),
            |(checksum, bytes)| {
                if !open.layout.matches(pieces.start, bytes.len(), checksum) {
                    let paths: Vec<_> = open.files.iter().map(|file| file.path().display().to_string()).collect();
                    let cause = "it no longer gives the text that it gave at first; run `splitfs verify`";
                    return Err(Error::data(cause).within(paths.join(" or ")));
                }
                open.view.cache.texts.fulfil(open.piece_id(pieces.start), Ok(bytes));
                pieces.start += 1;
                Ok(())
            },
        )
    }
}

impl Task for Refill {
    /// The refills of a stream keep their order, so that each finds the decoder where the last one left it.
    fn priority(&self) -> Priority {
        if self.is_awaited() || self.open.is_sequential { Priority::Read } else { Priority::Prefetch }
    }

    fn step(&mut self, running: &Running) -> Step {
        let ids = self.pieces.clone().map(|piece| self.open.piece_id(piece));
        if self.reader.strong_count() == 0 && self.open.view.cache.texts.abandon(ids) {
            self.pieces.start = self.pieces.end;
            return Step::Done;
        }
        guarded(|| self.encode(running)).unwrap_or_else(|error| {
            self.open.view.log_failure(self.open.number, &error);
            self.failure = Some(error);
            Step::Done
        })
    }
}

impl Drop for Refill {
    fn drop(&mut self) {
        for piece in self.pieces.clone() {
            let error = self.failure.clone().unwrap_or_else(abandoned);
            self.open.view.cache.texts.fulfil(self.open.piece_id(piece), Err(error));
        }
    }
}
