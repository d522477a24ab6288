//! A split's exact size, and its bytes at any offset.
//!
//! The size of encoded rows is not known until they have been encoded, and a made-up size silently loses data in
//! `tar`, `rsync` or DuckDB. So the first use of a split encodes all of it. That pass notes where each piece starts,
//! which makes any piece cheap to encode again, and keeps as much text as the budget holds. The notes are saved.

mod handle;
mod layout;
mod read;
mod refill;
pub(crate) mod saved;
mod sizing;
#[cfg(test)]
mod tests;
mod texts;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) use self::handle::Handle;
use self::layout::Layout;
use self::saved::Saved;
use self::sizing::{Prefetch, Sizing};
use self::texts::{PieceId, Texts, Tick};
use crate::engine::{Answer, Budget, Needs, Priority};
use crate::error::{Error, ErrorKind, Result};
use crate::io::file::unique_id;
use crate::io::store::Store;
use crate::plan::Split;
use crate::source::Cost;
use crate::view::View;

/// How long a failure that may pass stands before the split is tried again.
pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(1);
const MOST_PREFETCHED_SPLITS: u64 = 128;

/// What all the views of a mount share.
pub(crate) struct Cache {
    texts: Texts,
    read_ahead: usize,
    store: Option<Store>,
}

impl Cache {
    pub(crate) fn new(budget: &Budget, store: Option<Store>) -> Arc<Self> {
        Arc::new(Self { texts: Texts::new(budget.text), read_ahead: budget.read_ahead(), store })
    }

    /// One that keeps no text.
    pub(crate) fn of_sizes(store: Option<Store>) -> Arc<Self> {
        Arc::new(Self { texts: Texts::new(0), read_ahead: 0, store })
    }
}

enum SplitState {
    Sizing(Box<Waiting>),
    /// With the time when its text began to be kept.
    Sized(Arc<Layout>, Tick),
    Failed(Box<(Error, Instant)>),
}

#[derive(Default)]
struct Waiting {
    answers: Vec<Answer<u64>>,
    /// Whether there are any, for the scheduler to see.
    is_awaited: Arc<AtomicBool>,
    /// The failure that is being tried again.
    last_failure: Option<Error>,
}

impl SplitState {
    fn outcome(&self) -> Option<Result<Arc<Layout>>> {
        match self {
            Self::Sizing(_) => None,
            Self::Sized(layout, _) => Some(Ok(Arc::clone(layout))),
            Self::Failed(failure) if may_pass(&failure.0) && failure.1.elapsed() >= RETRY_AFTER => None,
            Self::Failed(failure) => Some(Err(failure.0.clone())),
        }
    }

    fn last_failure(&self) -> Option<Error> {
        match self {
            Self::Sizing(waiting) => waiting.last_failure.clone(),
            Self::Sized(..) => None,
            Self::Failed(failure) => Some(failure.0.clone()),
        }
    }

    fn is_wanted(&self) -> bool {
        matches!(self, Self::Sizing(waiting) if waiting.answers.iter().any(Answer::is_wanted))
    }
}

/// Whether trying again could give another answer. A file that seems to have changed may only be away for a moment.
pub(crate) fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Io(_) | ErrorKind::Changed | ErrorKind::Internal)
}

fn abandoned() -> Error {
    Error::new(ErrorKind::Internal, "the work was abandoned")
}

/// A view whose splits can be read like files.
pub(crate) struct CachedView {
    pub(crate) view: View,
    id: u64,
    cache: Arc<Cache>,
    splits: Mutex<BTreeMap<usize, SplitState>>,
    saved: Saved,
    last_lookup: AtomicUsize,
    is_prefetching: AtomicBool,
}

impl CachedView {
    pub(crate) fn new(view: View, cache: &Arc<Cache>) -> Arc<Self> {
        Arc::new(Self {
            view,
            id: unique_id(),
            cache: Arc::clone(cache),
            splits: Mutex::default(),
            saved: Saved::new(cache.store.clone()),
            last_lookup: usize::MAX.into(),
            is_prefetching: false.into(),
        })
    }

    /// Another view that shares this one's memory.
    pub(crate) fn sibling(&self, view: View) -> Arc<Self> {
        Self::new(view, &self.cache)
    }

    /// The blocks, text and plans of the whole mount.
    pub(crate) fn memory_in_use(&self) -> usize {
        let engine = self.view.engine();
        engine.blocks.in_use() + engine.plan_memory() + self.cache.texts.in_use()
    }

    /// A hash of all that the bytes of its splits depend on.
    pub(crate) fn fingerprint(&self) -> u128 {
        self.saved.key(&self.view)
    }

    /// What a scan of `split` asks of the scheduler.
    pub(crate) fn needs(&self, split: &Split) -> Needs {
        self.needs_at(split, self.view.scanner().cost(split))
    }

    fn needs_at(&self, split: &Split, cost: Cost) -> Needs {
        let source = self.view.first_file(split).map(|file| file.source_id());
        Needs { source, running_memory: cost.running_memory, paused_memory: cost.paused_memory, ..Needs::default() }
    }

    fn piece_id(&self, split: usize, piece: usize) -> PieceId {
        PieceId { view: self.id, split, piece }
    }

    fn log_failure(&self, split: usize, error: &Error) {
        log::error!("{} cannot be read: {error}", self.view.name(split).display());
    }

    fn size_of(&self, layout: &Layout) -> u64 {
        self.view.header().len() as u64 + layout.len()
    }

    fn known_layout(&self, split: usize) -> Option<Result<Arc<Layout>>> {
        self.splits.lock().get(&split)?.outcome()
    }

    /// The split's size, if that is settled.
    pub(crate) fn known_size(&self, split: usize) -> Option<Result<u64>> {
        Some(self.known_layout(split)?.map(|layout| self.size_of(&layout)))
    }

    /// Why the split could not be sized, however long ago that was.
    pub(crate) fn last_failure(&self, split: usize) -> Option<Error> {
        self.splits.lock().get(&split)?.last_failure()
    }

    /// Finding a size may take as long as reading the split. That stops if nobody wants the answer any more.
    pub(crate) fn size(self: &Arc<Self>, split: usize, answer: Answer<u64>) {
        let mut splits = self.splits.lock();
        let state = splits.get_mut(&split);
        if let Some(outcome) = state.as_deref().and_then(SplitState::outcome) {
            drop(splits);
            return answer.send(outcome.map(|layout| self.size_of(&layout)));
        }
        if let Some(SplitState::Sizing(waiting)) = state {
            waiting.is_awaited.store(true, Relaxed);
            return waiting.answers.push(answer);
        }
        let (last_failure, is_awaited) =
            (state.and_then(|state| state.last_failure()), Arc::new(AtomicBool::new(true)));
        let waiting = Waiting { answers: vec![answer], is_awaited: Arc::clone(&is_awaited), last_failure };
        splits.insert(split, SplitState::Sizing(Box::new(waiting)));
        drop(splits);
        Sizing::start(self, split, is_awaited, None);
    }

    fn is_wanted(&self, split: usize) -> bool {
        self.splits.lock().get(&split).is_some_and(SplitState::is_wanted)
    }

    fn give_up_if_unwanted(&self, split: usize) -> bool {
        let mut splits = self.splits.lock();
        if splits.get(&split).is_some_and(SplitState::is_wanted) {
            return false;
        }
        let unwanted = splits.remove(&split);
        drop(splits);
        drop(unwanted);
        true
    }

    /// Ends the sizing of a split.
    fn settle(&self, split: usize, outcome: &Result<Arc<Layout>>, since: Tick) {
        let state = match outcome {
            Ok(layout) => SplitState::Sized(Arc::clone(layout), since),
            Err(error) => SplitState::Failed(Box::new((error.clone(), Instant::now()))),
        };
        let before = self.splits.lock().insert(split, state);
        if let Some(SplitState::Sizing(waiting)) = before {
            for answer in waiting.answers {
                answer.send(outcome.clone().map(|layout| self.size_of(&layout)));
            }
        }
    }

    /// Has a new layout saved before long.
    fn save(self: &Arc<Self>, split: usize, layout: Layout) -> Arc<Layout> {
        let layout = Arc::new(layout);
        if let Some(due) = self.saved.put(&self.view, split, &layout) {
            let (this, needs) = (Arc::clone(self), Needs { not_before: Some(due), ..Needs::default() });
            self.view.engine().waiters.spawn(Priority::Prefetch, needs, move || this.saved.flush_as_scheduled());
        }
        layout
    }

    /// Saves whatever sizes are not saved yet.
    pub(crate) fn flush(&self) -> std::io::Result<()> {
        self.saved.flush()
    }

    /// Notes that a split has been looked up. One lookup after another, as by `ls -l`, gets the next ones started.
    pub(crate) fn note_lookup(self: &Arc<Self>, split: usize) {
        let last = self.last_lookup.swap(split, Relaxed);
        if split.checked_sub(1) == Some(last) {
            self.prefetch_after(split);
        }
    }

    /// Starts on the split after `split`, or on several if they are small. It leaves the text of `split` alone.
    fn prefetch_after(self: &Arc<Self>, split: usize) {
        let splits = self.splits.lock();
        let Some(SplitState::Sized(layout, since)) = splits.get(&split) else { return };
        let (room, since) = (self.view.engine().budget.prefetched_splits() as u64, *since);
        let count = (room / layout.len().max(1)).clamp(1, MOST_PREFETCHED_SPLITS) as usize;
        let ahead = split + 1..(split + 1 + count).min(self.view.split_count());
        let is_halfway_started = splits.contains_key(&(split + count.div_ceil(2)).min(ahead.end - 1));
        drop(splits);
        if !is_halfway_started && !self.is_prefetching.swap(true, Relaxed) {
            self.prefetch(Prefetch { splits: ahead, room, since });
        }
    }

    /// Starts on the first split of `prefetch` that nobody has started on.
    fn prefetch(self: &Arc<Self>, mut prefetch: Prefetch) {
        let mut splits = self.splits.lock();
        let next = prefetch.splits.find(|split| !splits.contains_key(split));
        let Some(split) = next.filter(|_| prefetch.room > 0) else { return self.is_prefetching.store(false, Relaxed) };
        let waiting = Waiting::default();
        let is_awaited = Arc::clone(&waiting.is_awaited);
        splits.insert(split, SplitState::Sizing(Box::new(waiting)));
        drop(splits);
        Sizing::start(self, split, is_awaited, Some(prefetch));
    }
}

impl Drop for CachedView {
    fn drop(&mut self) {
        self.cache.texts.forget_view(self.id);
    }
}
