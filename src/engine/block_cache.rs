//! A cache of things that are costly to make and can be made again: inflated blocks, file indexes and decoder
//! snapshots. Threads that want the same thing make it once.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::Result;
use crate::sys::memory;

/// Names a thing among those of its type. The first number is the id of what it belongs to.
pub(crate) type Key = [u64; 3];

/// Something that can be cached.
pub(crate) trait Item: Any + Send + Sync {
    /// The memory that it holds, roughly.
    fn weight(&self) -> usize;
}

type Label = (TypeId, Key);
type Shared = Arc<dyn Any + Send + Sync>;
/// The bookkeeping of one entry.
const OVERHEAD: usize = 256;
/// Making room gives up after so many items that are in use, so that its cost does not grow with their number.
const PASSED_OVER: usize = 64;

struct State {
    items: LruCache<Label, (Shared, usize)>,
    being_made: HashSet<Label>,
    /// Includes the expected weight of what is being made.
    weight: usize,
    /// Since the allocator was last asked to give memory back.
    evicted: usize,
}

impl State {
    fn find<T: Item>(&mut self, key: Key) -> Option<Arc<T>> {
        Arc::clone(&self.items.get(&label::<T>(key))?.0).downcast().ok()
    }
}

fn label<T: Item>(key: Key) -> Label {
    (TypeId::of::<T>(), key)
}

pub(crate) struct BlockCache {
    capacity: usize,
    state: Mutex<State>,
    made: Condvar,
}

/// The right to make an item. Others who want it wait until this is fulfilled or dropped.
pub(crate) struct Claim<'a> {
    cache: &'a BlockCache,
    label: Label,
    expected: usize,
}

impl Claim<'_> {
    pub(crate) fn fulfil<T: Item>(mut self, item: T) -> Arc<T> {
        let (item, mut state) = (Arc::new(item), self.cache.state.lock());
        state.weight -= std::mem::take(&mut self.expected);
        self.cache.insert(state, self.label.1, Arc::clone(&item));
        item
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut state = self.cache.state.lock();
        state.weight -= self.expected;
        state.being_made.remove(&self.label);
        self.cache.made.notify_all();
    }
}

pub(crate) enum Lookup<'a, T> {
    Ready(Arc<T>),
    /// Another thread is making it.
    Busy,
    Missing(Claim<'a>),
}

impl BlockCache {
    pub(super) fn new(capacity: usize) -> Self {
        let state = State { items: LruCache::unbounded(), being_made: HashSet::new(), weight: 0, evicted: 0 };
        Self { capacity, state: Mutex::new(state), made: Condvar::new() }
    }

    /// Evicts until the weight fits. Items in use stay, since evicting them would free nothing. The others are dropped
    /// once the lock has been let go.
    fn make_room(&self, mut state: MutexGuard<'_, State>) {
        let (mut evicted, mut passed_over) = (Vec::new(), 0);
        while state.weight > self.capacity
            && passed_over < PASSED_OVER
            && let Some((label, (item, weight))) = state.items.pop_lru()
        {
            if Arc::strong_count(&item) > 1 {
                state.items.put(label, (item, weight));
                passed_over += 1;
            } else {
                state.weight -= weight;
                state.evicted += weight;
                evicted.push(item);
            }
        }
        let trims = state.evicted > self.capacity / 4;
        if trims {
            state.evicted = 0;
        }
        drop(state);
        drop(evicted);
        if trims {
            memory::trim_allocator();
        }
    }

    fn insert<T: Item>(&self, mut state: MutexGuard<'_, State>, key: Key, item: Arc<T>) {
        let weight = item.weight() + OVERHEAD;
        // While it is held here it counts as in use, so the room is made at the expense of older items.
        let replaced = state.items.put(label::<T>(key), (Arc::clone(&item) as Shared, weight));
        state.weight = state.weight + weight - replaced.as_ref().map_or(0, |(_, weight)| *weight);
        self.make_room(state);
        drop((item, replaced));
    }

    /// Looks for an item without waiting. A missing one is claimed, and room is made for its `expected` weight.
    pub(crate) fn lookup<T: Item>(&self, key: Key, expected: usize) -> Lookup<'_, T> {
        let mut state = self.state.lock();
        if let Some(item) = state.find(key) {
            return Lookup::Ready(item);
        }
        if !state.being_made.insert(label::<T>(key)) {
            return Lookup::Busy;
        }
        state.weight += expected;
        self.make_room(state);
        Lookup::Missing(Claim { cache: self, label: label::<T>(key), expected })
    }

    /// The item, from the cache, from the thread that is making it, or from `make`. Failures are not remembered.
    pub(crate) fn get<T: Item>(&self, key: Key, expected: usize, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        loop {
            match self.lookup(key, expected) {
                Lookup::Ready(item) => return Ok(item),
                Lookup::Missing(claim) => return Ok(claim.fulfil(make()?)),
                Lookup::Busy => {
                    self.made.wait_while(&mut self.state.lock(), |state| state.being_made.contains(&label::<T>(key)));
                }
            }
        }
    }

    pub(crate) fn find<T: Item>(&self, key: Key) -> Option<Arc<T>> {
        self.state.lock().find(key)
    }

    pub(crate) fn put<T: Item>(&self, key: Key, item: T) {
        self.insert(self.state.lock(), key, Arc::new(item));
    }

    pub(crate) fn remove<T: Item>(&self, key: Key) -> Option<Arc<T>> {
        let mut state = self.state.lock();
        let (item, weight) = state.items.pop(&label::<T>(key))?;
        state.weight -= weight;
        drop(state);
        item.downcast().ok()
    }

    pub(crate) fn in_use(&self) -> usize {
        self.state.lock().weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    struct Weighs(usize);

    impl Item for Weighs {
        fn weight(&self) -> usize {
            self.0 - OVERHEAD
        }
    }

    #[test]
    fn the_oldest_item_that_is_not_in_use_goes_first() {
        let cache = BlockCache::new(3000);
        let _held = cache.get([0, 0, 0], 0, || Ok(Weighs(1000))).unwrap();
        (1..4).for_each(|id| cache.put([id, 0, 0], Weighs(1000)));
        assert_eq!([0, 1, 2, 3].map(|id| cache.find::<Weighs>([id, 0, 0]).is_some()), [true, false, true, true]);
        assert_eq!(cache.in_use(), 3000);
    }

    #[test]
    fn a_failure_leaves_nothing_behind() {
        let cache = BlockCache::new(3000);
        assert!(cache.get::<Weighs>([0, 0, 0], 500, || Err(Error::data("a fault"))).is_err());
        assert_eq!(cache.in_use(), 0);
        assert!(matches!(cache.lookup::<Weighs>([0, 0, 0], 0), Lookup::Missing(_)));
    }
}
