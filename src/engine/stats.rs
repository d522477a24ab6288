//! Counters of the work done, shown in the root's `stats` attribute.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Serialize;

#[derive(Default, Serialize)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }
}

#[derive(Default, Serialize)]
pub(crate) struct Stats {
    pub(crate) files_opened: Counter,
    pub(crate) reads: Counter,
    pub(crate) bytes_read: Counter,
    pub(crate) blocks_inflated: Counter,
    pub(crate) bytes_inflated: Counter,
    pub(crate) bytes_rendered: Counter,
    pub(crate) cache_hits: Counter,
    pub(crate) cache_misses: Counter,
    pub(crate) index_hits: Counter,
}

impl Stats {
    /// Every counter, by name.
    pub(crate) fn snapshot(&self) -> serde_json::Value {
        serde_json::json!(self)
    }
}
