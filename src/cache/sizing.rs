//! A split's first pass, which finds its layout.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::layout::{Layout, Measured, checksum};
use super::texts::Tick;
use super::{CachedView, abandoned};
use crate::engine::{Priority, Running, Step, Task, guarded};
use crate::error::Result;
use crate::plan::Split;
use crate::source::Part;
use crate::view::{Encoded, Encoding};

/// Splits that are sized one after another, before anyone has asked for them.
pub(super) struct Prefetch {
    pub(super) splits: Range<usize>,
    /// It ends once they have this many bytes.
    pub(super) room: u64,
    /// It leaves alone the text that has been used since then.
    pub(super) since: Tick,
}

pub(super) struct Sizing {
    view: Arc<CachedView>,
    number: usize,
    split: Split,
    is_awaited: Arc<AtomicBool>,
    /// What follows this split, if nobody asked for it.
    prefetch: Option<Prefetch>,
    /// When its text began to be kept.
    since: Tick,
    encoding: Option<Encoding<'static>>,
    measured: Vec<Measured>,
    is_settled: bool,
}

impl Sizing {
    /// The split's state must have been set to sizing.
    pub(super) fn start(
        view: &Arc<CachedView>,
        number: usize,
        is_awaited: Arc<AtomicBool>,
        prefetch: Option<Prefetch>,
    ) {
        let (split, since) = (view.view.split(number), view.cache.texts.now());
        let needs = view.needs(&split);
        let sizing = Self {
            view: Arc::clone(view),
            number,
            split,
            is_awaited,
            prefetch,
            since,
            encoding: None,
            measured: Vec::new(),
            is_settled: false,
        };
        view.view.engine().workers.submit(needs, sizing);
    }

    /// `None` if there is more to do.
    fn advance(&mut self, running: &Running) -> Result<Option<Arc<Layout>>> {
        let Self { view: cached, number, split, prefetch, encoding, measured, .. } = self;
        if encoding.is_none() {
            if let Some(layout) = cached.saved.get(&cached.view, *number) {
                cached.view.engine().stats.index_hits.add(1);
                return Ok(Some(layout));
            }
            if let Some(parts) = cached.view.parts(split)? {
                return Ok(Some(
                    cached.save(*number, Layout::new(parts.into_iter().map(|(part, len)| (part, len, None)))),
                ));
            }
        }
        // Plain LRU would evict the start of an oversized split, which is what its reader wants first. So a pass never
        // evicts what it has encoded itself.
        let older_than = prefetch.as_ref().map_or(self.since, |prefetch| prefetch.since);
        let encoding = match encoding {
            Some(encoding) => encoding,
            None => encoding.insert(cached.view.encoding(&cached.view.prepare(*number)?, None)),
        };
        let step = encoding.run(
            |_| running.should_yield() || prefetch.is_none() && !cached.is_wanted(*number),
            |Encoded { number: piece, span, bytes }| {
                let part = (Part::Encoded(span), bytes.len() as u64, Some(checksum(&bytes)));
                cached.cache.texts.offer(cached.piece_id(*number, piece), bytes, older_than);
                part
            },
            |part| {
                measured.push(part);
                Ok(())
            },
        )?;
        Ok((step == Step::Done).then(|| cached.save(*number, Layout::new(std::mem::take(measured)))))
    }

    fn forget_text(&self) {
        let pieces = 0..self.encoding.as_ref().map_or(0, Encoding::taken);
        self.view.cache.texts.forget(pieces.map(|piece| self.view.piece_id(self.number, piece)));
    }

    fn settle(&mut self, outcome: &Result<Arc<Layout>>) {
        if let Err(error) = outcome {
            self.forget_text();
            self.view.log_failure(self.number, error);
        }
        (self.encoding, self.is_settled) = (None, true);
        self.view.settle(self.number, outcome, self.since);
        if let Some(mut rest) = self.prefetch.take() {
            rest.room = outcome.as_ref().map_or(0, |layout| rest.room.saturating_sub(layout.len()));
            self.view.prefetch(rest);
        }
    }
}

impl Task for Sizing {
    fn priority(&self) -> Priority {
        if self.is_awaited.load(Relaxed) { Priority::Lookup } else { Priority::Prefetch }
    }

    fn step(&mut self, running: &Running) -> Step {
        if self.prefetch.is_none() && self.view.give_up_if_unwanted(self.number) {
            self.forget_text();
            self.is_settled = true;
            return Step::Done;
        }
        let Some(outcome) = guarded(|| self.advance(running)).transpose() else { return Step::Again };
        self.settle(&outcome);
        Step::Done
    }
}

impl Drop for Sizing {
    fn drop(&mut self) {
        if !self.is_settled {
            self.settle(&Err(abandoned()));
        }
    }
}
