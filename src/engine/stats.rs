//! Process-wide counters of the work done, shown in the root's `stats` attribute.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) struct Counter(AtomicU64);

impl Counter {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub(crate) static FILES_OPENED: Counter = Counter::new();
pub(crate) static READS: Counter = Counter::new();
pub(crate) static BYTES_READ: Counter = Counter::new();
pub(crate) static BLOCKS_INFLATED: Counter = Counter::new();
pub(crate) static BYTES_INFLATED: Counter = Counter::new();
pub(crate) static BYTES_RENDERED: Counter = Counter::new();
pub(crate) static CACHE_HITS: Counter = Counter::new();
pub(crate) static CACHE_MISSES: Counter = Counter::new();
pub(crate) static INDEX_HITS: Counter = Counter::new();

/// Every counter, by name.
pub(crate) fn snapshot() -> serde_json::Value {
    serde_json::json!({
        "files_opened": FILES_OPENED.get(),
        "reads": READS.get(),
        "bytes_read": BYTES_READ.get(),
        "blocks_inflated": BLOCKS_INFLATED.get(),
        "bytes_inflated": BYTES_INFLATED.get(),
        "bytes_rendered": BYTES_RENDERED.get(),
        "cache_hits": CACHE_HITS.get(),
        "cache_misses": CACHE_MISSES.get(),
        "index_hits": INDEX_HITS.get(),
    })
}
