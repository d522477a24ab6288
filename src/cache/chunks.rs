//! Rendered pieces in memory, and the reads that wait for those being rendered.
//!
//! The kernel caches whatever it has read. So a piece is dropped as soon as all of it has been served, and a
//! sequential reader keeps reusing the same few frames.

use std::collections::HashMap;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::engine::{Frames, stats};
use crate::error::Result;

/// A count of uses, which orders them.
pub(super) type Tick = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) view: u64,
    pub(super) split: usize,
    pub(super) piece: usize,
}

/// Someone who wants pieces. It is dropped once it has had them all.
pub(super) trait Waiter: Send + Sync {
    fn receive(&self, piece: usize, text: Result<Arc<Frames>>);
}

struct Kept {
    text: Arc<Frames>,
    used: Tick,
    served: usize,
}

#[derive(Default)]
struct Awaited {
    waiters: Vec<Arc<dyn Waiter>>,
    served: usize,
}

struct State {
    kept: LruCache<Key, Kept>,
    awaited: HashMap<Key, Awaited>,
    weight: usize,
    now: Tick,
}

pub(super) struct Chunks {
    capacity: usize,
    state: Mutex<State>,
}

impl State {
    fn tick(&mut self) -> Tick {
        self.now += 1;
        self.now
    }

    fn remove(&mut self, key: &Key) {
        self.weight -= self.kept.pop(key).map_or(0, |kept| Frames::weight(kept.text.len()));
    }

    /// Takes up room for `len` bytes, if evicting what was last used before `floor` gives enough.
    fn reserve(&mut self, len: usize, capacity: usize, floor: Tick) -> bool {
        let wanted = floor == Tick::MAX;
        while self.weight + Frames::weight(len) > capacity {
            match self.kept.peek_lru() {
                Some((&key, kept)) if kept.used < floor && (wanted || Frames::weight(len) <= capacity) => {
                    self.remove(&key);
                }
                // One huge row is better kept than rendered again for every read of it.
                None if wanted && self.weight <= capacity => break,
                _ => return false,
            }
        }
        self.weight += Frames::weight(len);
        true
    }

    /// The text's room has been reserved.
    fn keep(&mut self, key: Key, text: Arc<Frames>, served: usize) {
        self.remove(&key);
        let used = self.tick();
        self.kept.put(key, Kept { text, used, served });
    }
}

impl Chunks {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            state: Mutex::new(State { kept: LruCache::unbounded(), awaited: HashMap::new(), weight: 0, now: 0 }),
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn now(&self) -> Tick {
        self.state.lock().tick()
    }

    /// Keeps a piece that nobody has asked for yet, if there is room above `floor`.
    pub(super) fn offer(&self, key: Key, text: &[u8], floor: Tick) {
        if !text.is_empty() && self.state.lock().reserve(text.len(), self.capacity, floor) {
            let text = Arc::new(Frames::copy_of(text));
            self.state.lock().keep(key, text, 0);
        }
    }

    /// Gives `waiter` the piece, now or when it is rendered, in order to serve `len` bytes of it.
    /// Returns true if the caller must render it, and then [`fulfil`](Self::fulfil) it.
    pub(super) fn request(&self, key: Key, len: usize, waiter: &Arc<dyn Waiter>) -> bool {
        let mut state = self.state.lock();
        let now = state.tick();
        if let Some(kept) = state.kept.get_mut(&key) {
            stats::CACHE_HITS.add(1);
            (kept.used, kept.served) = (now, kept.served + len);
            waiter.receive(key.piece, Ok(Arc::clone(&kept.text)));
            if kept.served >= kept.text.len() {
                state.remove(&key);
            }
            return false;
        }
        stats::CACHE_MISSES.add(1);
        let is_new = !state.awaited.contains_key(&key);
        let awaited = state.awaited.entry(key).or_default();
        awaited.waiters.push(Arc::clone(waiter));
        awaited.served += len;
        is_new
    }

    /// Whether the piece is here or on its way. It counts as a use.
    pub(super) fn expects(&self, key: Key) -> bool {
        let mut state = self.state.lock();
        let now = state.tick();
        state.kept.get_mut(&key).map(|kept| kept.used = now).is_some() || state.awaited.contains_key(&key)
    }

    /// Returns true if the caller must render the piece, and then [`fulfil`](Self::fulfil) it.
    pub(super) fn claim(&self, key: Key) -> bool {
        let mut state = self.state.lock();
        let is_new = !state.kept.contains(&key) && !state.awaited.contains_key(&key);
        if is_new {
            state.awaited.insert(key, Awaited::default());
        }
        is_new
    }

    pub(super) fn fulfil(&self, key: Key, text: Result<&[u8]>) {
        let len = text.as_ref().map_or(0, |text| text.len());
        let has_room = self.state.lock().reserve(len, self.capacity, Tick::MAX);
        let text = text.map(|text| Arc::new(Frames::copy_of(text)));
        let mut state = self.state.lock();
        let Awaited { waiters, served } = state.awaited.remove(&key).unwrap_or_default();
        match &text {
            Ok(text) if has_room && served < len => state.keep(key, Arc::clone(text), served),
            _ if has_room => state.weight -= Frames::weight(len),
            _ => {}
        }
        drop(state);
        for waiter in waiters {
            waiter.receive(key.piece, text.clone());
        }
    }

    pub(super) fn forget(&self, unwanted: impl Fn(&Key) -> bool) {
        let mut state = self.state.lock();
        let keys: Vec<Key> = state.kept.iter().map(|(key, _)| *key).filter(unwanted).collect();
        for key in &keys {
            state.remove(key);
        }
    }
}
