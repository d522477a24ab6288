//! Encoded pieces in memory, and the reads that wait for those being encoded.
//!
//! The kernel caches whatever it has read. So a piece is dropped as soon as all of it has been served, and a
//! sequential reader keeps reusing the same few frames.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lru::LruCache;
use parking_lot::Mutex;

use super::read::Read;
use crate::engine::{Buffer, KeptText};
use crate::error::Result;

/// A count of uses, which orders them.
pub(super) type Tick = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PieceId {
    pub(super) view: u64,
    pub(super) split: usize,
    pub(super) piece: usize,
}

/// How far reads are waiting for the pieces of one refill: the number of the last such piece, plus one.
pub(super) type Demand = Arc<AtomicUsize>;

pub(super) enum Request {
    Ready(Arc<KeptText>),
    /// The read will be given it.
    Coming,
    /// Likewise, but the caller must have it encoded, and then [`fulfil`](Texts::fulfil) it.
    Claimed,
}

struct Kept {
    text: Arc<KeptText>,
    used: Tick,
    served: usize,
}

#[derive(Default)]
struct Awaited {
    reads: Vec<Arc<Read>>,
    served: usize,
    demand: Option<Demand>,
}

struct State {
    kept: LruCache<PieceId, Kept>,
    awaited: HashMap<PieceId, Awaited>,
    weight: usize,
    now: Tick,
}

impl State {
    fn tick(&mut self) -> Tick {
        self.now += 1;
        self.now
    }

    /// The caller drops it once the lock has been let go.
    fn remove(&mut self, id: &PieceId) -> Option<Kept> {
        let kept = self.kept.pop(id)?;
        self.weight -= KeptText::weight(kept.text.len());
        Some(kept)
    }

    /// The text's room has been reserved.
    fn keep(&mut self, id: PieceId, text: Arc<KeptText>, served: usize) -> Option<Kept> {
        let (replaced, used) = (self.remove(&id), self.tick());
        self.kept.put(id, Kept { text, used, served });
        replaced
    }
}

pub(super) struct Texts {
    capacity: usize,
    state: Mutex<State>,
}

impl Texts {
    pub(super) fn new(capacity: usize) -> Self {
        let state = State { kept: LruCache::unbounded(), awaited: HashMap::new(), weight: 0, now: 0 };
        Self { capacity, state: Mutex::new(state) }
    }

    pub(super) fn in_use(&self) -> usize {
        self.state.lock().weight
    }

    pub(super) fn now(&self) -> Tick {
        self.state.lock().tick()
    }

    /// Takes up room for `len` bytes, if evicting what was last used before `older_than` gives enough. Without that
    /// limit, a read wants them.
    fn reserve(&self, len: usize, older_than: Option<Tick>) -> bool {
        let (weight, mut evicted) = (KeptText::weight(len), Vec::new());
        if self.capacity == 0 || weight > self.capacity && older_than.is_some() {
            return false;
        }
        let mut state = self.state.lock();
        while state.weight + weight > self.capacity {
            let oldest = match state.kept.peek_lru() {
                Some((&id, kept)) if older_than.is_none_or(|limit| kept.used < limit) => id,
                // One huge row is better kept than encoded again for every read of it.
                None if older_than.is_none() && state.weight <= self.capacity => break,
                _ => return false,
            };
            evicted.push(state.remove(&oldest));
        }
        state.weight += weight;
        true
    }

    /// Keeps a piece that nobody has asked for yet, at the expense only of text last used before `older_than`.
    pub(super) fn offer(&self, id: PieceId, text: Buffer, older_than: Tick) {
        if !text.is_empty() && self.reserve(text.len(), Some(older_than)) {
            let text = Arc::new(KeptText::new(text));
            let replaced = self.state.lock().keep(id, text, 0);
            drop(replaced);
        }
    }

    /// Asks for a piece, in order that `read` serve `len` bytes of it.
    pub(super) fn request(&self, id: PieceId, len: usize, read: &Arc<Read>) -> Request {
        let mut state = self.state.lock();
        let now = state.tick();
        if let Some(kept) = state.kept.get_mut(&id) {
            (kept.used, kept.served) = (now, kept.served + len);
            let text = Arc::clone(&kept.text);
            if kept.served >= text.len() {
                state.remove(&id);
            }
            return Request::Ready(text);
        }
        let request = if state.awaited.contains_key(&id) { Request::Coming } else { Request::Claimed };
        let awaited = state.awaited.entry(id).or_default();
        awaited.reads.push(Arc::clone(read));
        awaited.served += len;
        if let Some(demand) = &awaited.demand {
            demand.fetch_max(id.piece + 1, Relaxed);
        }
        request
    }

    /// Whether the piece is here or on its way. It counts as a use.
    pub(super) fn expects(&self, id: PieceId) -> bool {
        let mut state = self.state.lock();
        let now = state.tick();
        if let Some(kept) = state.kept.get_mut(&id) {
            kept.used = now;
            return true;
        }
        state.awaited.contains_key(&id)
    }

    /// Returns true if the caller must have the piece encoded, and then [`fulfil`](Self::fulfil) it.
    pub(super) fn claim(&self, id: PieceId) -> bool {
        let mut state = self.state.lock();
        let is_new = !state.kept.contains(&id) && !state.awaited.contains_key(&id);
        if is_new {
            state.awaited.insert(id, Awaited::default());
        }
        is_new
    }

    /// Returns the demand for some claimed pieces, which is kept up to date.
    pub(super) fn watch(&self, ids: impl Iterator<Item = PieceId>) -> Demand {
        let (demand, mut state) = (Demand::default(), self.state.lock());
        for id in ids {
            let Some(awaited) = state.awaited.get_mut(&id) else { continue };
            awaited.demand = Some(Arc::clone(&demand));
            if !awaited.reads.is_empty() {
                demand.fetch_max(id.piece + 1, Relaxed);
            }
        }
        demand
    }

    /// Gives up the claim on all of some pieces, unless a read is waiting for one.
    pub(super) fn abandon(&self, mut ids: impl Iterator<Item = PieceId> + Clone) -> bool {
        let mut state = self.state.lock();
        let all = ids.clone();
        if ids.any(|id| state.awaited.get(&id).is_some_and(|awaited| !awaited.reads.is_empty())) {
            return false;
        }
        all.for_each(|id| drop(state.awaited.remove(&id)));
        true
    }

    pub(super) fn fulfil(&self, id: PieceId, text: Result<Buffer>) {
        let len = text.as_ref().map_or(0, Buffer::len);
        let is_used_up = self.state.lock().awaited.get(&id).is_none_or(|awaited| awaited.served >= len);
        let is_kept = !is_used_up && self.reserve(len, None);
        let text = text.map(|text| Arc::new(if is_kept { KeptText::new(text) } else { KeptText::passing(text) }));
        let mut state = self.state.lock();
        let Awaited { reads, served, .. } = state.awaited.remove(&id).unwrap_or_default();
        let replaced = match &text {
            Ok(text) if is_kept => state.keep(id, Arc::clone(text), served),
            _ => None,
        };
        drop(state);
        drop(replaced);
        for read in reads {
            read.receive(id.piece, text.clone());
        }
    }

    pub(super) fn forget(&self, ids: impl IntoIterator<Item = PieceId>) {
        let mut state = self.state.lock();
        let removed: Vec<_> = ids.into_iter().map(|id| state.remove(&id)).collect();
        drop(state);
        drop(removed);
    }

    pub(super) fn forget_view(&self, view: u64) {
        let ids: Vec<_> = self.state.lock().kept.iter().map(|(id, _)| *id).filter(|id| id.view == view).collect();
        self.forget(ids);
    }
}
