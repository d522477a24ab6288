//! A split's exact size, and its bytes at any offset.
//!
//! The size of rendered text is not known until it has been rendered, and a made-up size silently loses data in
//! `tar`, `rsync` or DuckDB. So the first use of a split renders all of it. That pass notes where each piece starts,
//! which makes any piece cheap to render again, and keeps as much text as the budget holds. The notes are saved.

mod chunks;
mod handle;
pub(crate) mod layout;
pub(crate) mod saved;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::chunks::{Chunks, Tick};
pub(crate) use self::handle::Handle;
use self::layout::Layout;
use self::saved::Saved;
use crate::engine::{self, Turns, stats, workers};
use crate::error::{Error, ErrorKind, Result};
use crate::io::file::unique_id;
use crate::io::store::Store;
use crate::source::Piece;
use crate::view::View;

/// How long a failure that may pass stands before the split is tried again.
pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What all the views of a mount share.
pub(crate) struct Cache {
    chunks: Chunks,
    turns: Turns,
    store: Option<Store>,
}

impl Cache {
    /// `keeps_text` is false for those who want only sizes.
    pub(crate) fn new(view: &View, store: Option<Store>, keeps_text: bool) -> Arc<Self> {
        let budget = engine::budget();
        // A scan of text holds a few buffers and no block, and a compressed stream uses only one core.
        let streams = if view.source().numbers_rows() { 0 } else { (2 * budget.threads).min(budget.total >> 24) };
        let chunks = Chunks::new(if keeps_text { budget.text } else { 0 });
        Arc::new(Self { chunks, turns: Turns::new(budget.scans().max(streams)), store })
    }
}

#[derive(Default)]
struct Slot {
    outcome: Mutex<Option<(Result<Arc<Layout>>, Instant)>>,
    /// Held while the split is sized, and while a stream is read ahead.
    busy: Mutex<()>,
    /// When its text began to be kept.
    since: Mutex<Tick>,
}

impl Slot {
    fn outcome(&self) -> Option<Result<Arc<Layout>>> {
        let (outcome, when) = self.outcome.lock().clone()?;
        let expired = outcome.as_ref().is_err_and(|error| may_pass(error) && when.elapsed() >= RETRY_AFTER);
        (!expired).then_some(outcome)
    }
}

/// Whether trying again could give another answer. A file that seems to have changed may only be away for a moment.
pub(crate) fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Io(_) | ErrorKind::Changed | ErrorKind::Internal)
}

/// A view whose splits can be read like files.
pub(crate) struct CachedView {
    pub(crate) view: View,
    id: u64,
    cache: Arc<Cache>,
    slots: Mutex<HashMap<usize, Arc<Slot>>>,
    saved: Saved,
    last_lookup: AtomicUsize,
    preparing: AtomicBool,
}

impl CachedView {
    pub(crate) fn new(view: View, cache: &Arc<Cache>) -> Arc<Self> {
        let saved = Saved::new(cache.store.clone());
        Arc::new(Self {
            view,
            id: unique_id(),
            cache: Arc::clone(cache),
            slots: Mutex::default(),
            saved,
            last_lookup: usize::MAX.into(),
            preparing: false.into(),
        })
    }

    /// Another view that shares this one's memory.
    pub(crate) fn sibling(&self, view: View) -> Arc<Self> {
        Self::new(view, &self.cache)
    }

    fn slot(&self, split: usize) -> Arc<Slot> {
        Arc::clone(self.slots.lock().entry(split).or_default())
    }

    fn size_of(&self, layout: &Layout) -> u64 {
        self.view.header().len() as u64 + layout.len()
    }

    /// The split's size, if that is settled.
    pub(crate) fn known_size(&self, split: usize) -> Option<Result<u64>> {
        let slot = Arc::clone(self.slots.lock().get(&split)?);
        Some(slot.outcome()?.map(|layout| self.size_of(&layout)))
    }

    /// Why the split could not be sized, however long ago that was.
    pub(crate) fn last_failure(&self, split: usize) -> Option<Error> {
        let slot = Arc::clone(self.slots.lock().get(&split)?);
        slot.outcome.lock().clone()?.0.err()
    }

    /// A hash of all that the bytes of its splits depend on.
    pub(crate) fn fingerprint(&self) -> u128 {
        self.saved.key(&self.view)
    }

    /// The split's size. Finding it may take as long as reading the split.
    pub(crate) fn size(self: &Arc<Self>, split: usize) -> Result<u64> {
        self.layout(split, self.cache.chunks.now()).map(|layout| self.size_of(&layout))
    }

    /// Text is kept only at the expense of text that was last used before `floor`.
    fn layout(self: &Arc<Self>, split: usize, floor: Tick) -> Result<Arc<Layout>> {
        let slot = self.slot(split);
        if let Some(outcome) = slot.outcome() {
            return outcome;
        }
        let _busy = slot.busy.lock();
        if let Some(outcome) = slot.outcome() {
            return outcome;
        }
        *slot.since.lock() = self.cache.chunks.now();
        let outcome = workers::guarded(|| {
            if let Some(layout) = self.saved.get(&self.view, split) {
                stats::INDEX_HITS.add(1);
                return Ok(layout);
            }
            let layout =
                Arc::new(self.view.known(split)?.map_or_else(|| self.render(split, floor), |known| Ok(known.into()))?);
            if self.saved.put(&self.view, split, &layout) {
                let this = Arc::clone(self);
                workers::spawn(move || this.saved.flush_when_due(&this.view));
            }
            Ok(layout)
        });
        if let Err(error) = &outcome {
            self.cache.chunks.forget(|key| (key.view, key.split) == (self.id, split));
            log::error!("{} cannot be read: {error}", self.view.name(split).display());
        }
        *slot.outcome.lock() = Some((outcome.clone(), Instant::now()));
        outcome
    }

    /// The sizing pass. Plain LRU would evict the start of an oversized split, which is what its reader wants first,
    /// so a pass never evicts what it has rendered itself.
    fn render(&self, split: usize, floor: Tick) -> Result<Layout> {
        let mut turn = self.cache.turns.wait();
        let rendition = self.view.rendition(split)?;
        let mut pieces = self.view.reader().pieces(self.view.split(split)).enumerate();
        let (mut measured, mut ended) = (Vec::new(), false);
        loop {
            let mut started = false;
            let this_turn = std::iter::from_fn(|| {
                if std::mem::replace(&mut started, true) && turn.is_over() {
                    return None;
                }
                let next = pieces.next().map(|(number, piece)| piece.map(|piece| (number, piece)));
                ended = next.is_none();
                next
            });
            let render = |(number, piece): (usize, Piece)| {
                let span = piece.span.clone();
                let text = rendition.render(piece)?;
                self.cache.chunks.offer(self.key(split, number), &text, floor);
                Ok(((span, text.len() as u64), layout::checksum(&text)))
            };
            workers::ordered(this_turn, render, |piece| {
                measured.push(piece);
                Ok(())
            })?;
            if ended {
                return Ok(Layout::rendered(measured));
            }
            drop(turn);
            turn = self.cache.turns.wait();
        }
    }

    fn key(&self, split: usize, piece: usize) -> chunks::Key {
        chunks::Key { view: self.id, split, piece }
    }

    /// Notes that a split has been looked up. One lookup after another, as by `ls -l`, gets the next ones started.
    pub(crate) fn note_lookup(self: &Arc<Self>, split: usize) {
        if self.last_lookup.swap(split, Relaxed).wrapping_add(1) == split && split > 0 {
            self.prepare_after(split);
        }
    }

    /// Starts on the split after `split`, or on several if they are small, unless the cores have other work. It leaves
    /// the text of `split` alone.
    fn prepare_after(self: &Arc<Self>, split: usize) {
        const AHEAD_BYTES: u64 = 8 << 20;
        const AHEAD_SPLITS: u64 = 128;
        let Some(Ok(size)) = self.known_size(split) else { return };
        let count =
            (AHEAD_BYTES.min(self.cache.chunks.capacity() as u64 / 4) / size.max(1)).clamp(1, AHEAD_SPLITS) as usize;
        let ahead = split + 1..(split + 1 + count).min(self.view.split_count());
        let halfway = (split + count.div_ceil(2)).min(ahead.end - 1);
        if self.known_size(halfway).is_some() || !self.cache.turns.has_room() || self.preparing.swap(true, Relaxed) {
            return;
        }
        let (this, floor) = (Arc::clone(self), *self.slot(split).since.lock());
        workers::spawn(move || {
            let mut room = AHEAD_BYTES;
            for split in ahead {
                match this.layout(split, floor) {
                    Ok(layout) if layout.len() < room => room -= layout.len(),
                    _ => break,
                }
            }
            this.preparing.store(false, Relaxed);
        });
    }

    /// Runs a scan of the caller's own, once there is memory for it.
    pub(crate) fn in_turn<T>(&self, scan: impl FnOnce() -> T) -> T {
        let _turn = self.cache.turns.wait();
        scan()
    }

    /// Saves whatever sizes are not saved yet.
    pub(crate) fn flush(&self) -> std::io::Result<()> {
        self.saved.flush()
    }
}

impl Drop for CachedView {
    fn drop(&mut self) {
        self.cache.chunks.forget(|key| key.view == self.id);
    }
}
