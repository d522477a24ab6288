//! A shared cache of things that are costly to make and can be made again: inflated blocks, file indexes and
//! decoder snapshots. Threads that want the same thing make it once.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::{Condvar, Mutex};

use crate::error::Result;

/// Names a thing among those of its type.
pub(crate) type Key = [u64; 4];

/// Something that can be cached.
pub(crate) trait Item: Any + Send + Sync {
    /// The memory that it holds, roughly.
    fn weight(&self) -> usize;
}

type Label = (TypeId, Key);
type Shared = Arc<dyn Any + Send + Sync>;
/// The bookkeeping of one entry.
const OVERHEAD: usize = 256;

struct Shelf {
    items: LruCache<Label, (Shared, usize)>,
    being_made: HashSet<Label>,
    /// Includes the expected weight of what is being made.
    weight: usize,
    /// Since the allocator was last asked to give memory back.
    evicted: usize,
}

static SHELF: LazyLock<Mutex<Shelf>> = LazyLock::new(|| {
    Mutex::new(Shelf { items: LruCache::unbounded(), being_made: HashSet::new(), weight: 0, evicted: 0 })
});
static MADE: Condvar = Condvar::new();

impl Shelf {
    /// Counts `weight`, and evicts to make room for it. Items in use stay: evicting them would free nothing.
    fn charge(&mut self, weight: usize) {
        self.weight += weight;
        for _ in 0..self.items.len() {
            if self.weight <= super::budget().blocks {
                break;
            }
            match self.items.pop_lru() {
                Some((label, entry)) if Arc::strong_count(&entry.0) > 1 => drop(self.items.put(label, entry)),
                Some((_, (_, weight))) => (self.weight, self.evicted) = (self.weight - weight, self.evicted + weight),
                None => break,
            }
        }
        if self.evicted > super::budget().blocks / 4 {
            self.evicted = 0;
            super::trim_allocator();
        }
    }

    fn insert<T: Item>(&mut self, key: Key, item: Arc<T>) {
        let weight = item.weight() + OVERHEAD;
        self.charge(weight);
        if let Some((_, replaced)) = self.items.put(label::<T>(key), (item, weight)) {
            self.weight -= replaced;
        }
    }

    fn find<T: Item>(&mut self, key: Key) -> Option<Arc<T>> {
        Arc::clone(&self.items.get(&label::<T>(key))?.0).downcast().ok()
    }
}

fn label<T: Item>(key: Key) -> Label {
    (TypeId::of::<T>(), key)
}

/// The duty to make an item. Others who want it wait until this is fulfilled or dropped.
pub(crate) struct Claim {
    label: Label,
    expected: usize,
}

impl Claim {
    pub(crate) fn fulfil<T: Item>(mut self, item: T) -> Arc<T> {
        let item = Arc::new(item);
        let mut shelf = SHELF.lock();
        shelf.weight -= std::mem::take(&mut self.expected);
        shelf.insert(self.label.1, Arc::clone(&item));
        drop(shelf);
        item
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut shelf = SHELF.lock();
        shelf.weight -= self.expected;
        shelf.being_made.remove(&self.label);
        MADE.notify_all();
    }
}

pub(crate) enum Lookup<T> {
    Ready(Arc<T>),
    /// Another thread is making it.
    Busy,
    Missing(Claim),
}

/// Looks for an item without waiting. A missing one is claimed, and room is made for its `expected` weight.
pub(crate) fn lookup<T: Item>(key: Key, expected: usize) -> Lookup<T> {
    let mut shelf = SHELF.lock();
    if let Some(item) = shelf.find(key) {
        return Lookup::Ready(item);
    }
    if !shelf.being_made.insert(label::<T>(key)) {
        return Lookup::Busy;
    }
    shelf.charge(expected);
    Lookup::Missing(Claim { label: label::<T>(key), expected })
}

/// The item, from the block cache, from the thread that is making it, or from `make`. Failures are not remembered.
pub(crate) fn get<T: Item>(key: Key, expected: usize, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    loop {
        match lookup(key, expected) {
            Lookup::Ready(item) => return Ok(item),
            Lookup::Missing(claim) => return Ok(claim.fulfil(make()?)),
            Lookup::Busy => {
                MADE.wait_while(&mut SHELF.lock(), |shelf| shelf.being_made.contains(&label::<T>(key)));
            }
        }
    }
}

pub(crate) fn find<T: Item>(key: Key) -> Option<Arc<T>> {
    SHELF.lock().find(key)
}

pub(crate) fn put<T: Item>(key: Key, item: T) {
    SHELF.lock().insert(key, Arc::new(item));
}

pub(crate) fn remove<T: Item>(key: Key) -> Option<Arc<T>> {
    let mut shelf = SHELF.lock();
    let (item, weight) = shelf.items.pop(&label::<T>(key))?;
    shelf.weight -= weight;
    item.downcast().ok()
}

pub(super) fn in_use() -> usize {
    SHELF.lock().weight
}
