//! A view's layouts in the [`Store`]: one entry, keyed by everything that they depend on.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::layout::Layout;
use crate::io::store::Store;
use crate::view::View;

/// Raise this with any change to the bytes that a view gives, or to what a span means.
const RENDERER_VERSION: u32 = 3;
/// The whole entry is written each time, so after a save this many times as long passes before the next.
const REST: u32 = 20;

type Layouts = BTreeMap<usize, Arc<Layout>>;

/// Reads an entry's payload.
pub(crate) fn decode(payload: &[u8]) -> Option<Layouts> {
    postcard::from_bytes::<Layouts>(payload).ok().filter(|layouts| layouts.values().all(|layout| layout.is_sound()))
}

#[derive(Default)]
struct State {
    layouts: Layouts,
    unsaved: bool,
    /// A task is on its way to save them.
    scheduled: bool,
    /// The time before which there is no next save.
    due: Option<Instant>,
}

pub(super) struct Saved {
    store: Option<Store>,
    key: OnceLock<u128>,
    loaded: OnceLock<Mutex<State>>,
    /// Held while saving. It has a hash of what was last saved.
    saving: Mutex<Option<u64>>,
}

impl Saved {
    pub(super) fn new(store: Option<Store>) -> Self {
        Self { store, key: OnceLock::new(), loaded: OnceLock::new(), saving: Mutex::default() }
    }

    pub(super) fn key(&self, view: &View) -> u128 {
        *self.key.get_or_init(|| {
            let mut hasher = Xxh3::new();
            (env!("CARGO_PKG_VERSION"), RENDERER_VERSION).hash(&mut hasher);
            view.hash_identity(&mut hasher);
            hasher.digest128()
        })
    }

    fn state(&self, view: &View) -> Option<&Mutex<State>> {
        let store = self.store.as_ref()?;
        Some(self.loaded.get_or_init(|| {
            let layouts = store.load(self.key(view)).and_then(|payload| decode(&payload)).unwrap_or_default();
            Mutex::new(State { layouts, ..State::default() })
        }))
    }

    pub(super) fn get(&self, view: &View, split: usize) -> Option<Arc<Layout>> {
        self.state(view)?.lock().layouts.get(&split).cloned()
    }

    /// Returns when the caller should have [`flush_as_scheduled`](Self::flush_as_scheduled) called, if it should.
    pub(super) fn put(&self, view: &View, split: usize, layout: &Arc<Layout>) -> Option<Instant> {
        let mut state = self.state(view)?.lock();
        state.layouts.insert(split, Arc::clone(layout));
        state.unsaved = true;
        if state.scheduled {
            return None;
        }
        state.scheduled = true;
        Some(state.due.unwrap_or_else(Instant::now))
    }

    pub(super) fn flush_as_scheduled(&self) {
        if let Some(state) = self.loaded.get() {
            state.lock().scheduled = false;
        }
        if let Err(error) = self.flush() {
            log::info!("sizes are not saved: {error}");
        }
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        let (Some(store), Some(key), Some(state)) = (&self.store, self.key.get(), self.loaded.get()) else {
            return Ok(());
        };
        let (mut last_saved, began) = (self.saving.lock(), Instant::now());
        let mut layouts = {
            let mut state = state.lock();
            if !std::mem::take(&mut state.unsaved) {
                return Ok(());
            }
            state.layouts.clone()
        };
        // Another process may have sized other splits meanwhile.
        let theirs = store.load(*key).filter(|payload| Some(xxh3_64(payload)) != *last_saved);
        let has_theirs = theirs.is_some();
        for (split, layout) in theirs.and_then(|payload| decode(&payload)).unwrap_or_default() {
            layouts.entry(split).or_insert(layout);
        }
        let payload = postcard::to_stdvec(&layouts).map_err(io::Error::other)?;
        let outcome = store.save(*key, &payload);
        *last_saved = Some(xxh3_64(&payload));
        let mut state = state.lock();
        if has_theirs {
            state.layouts.append(&mut layouts);
        }
        state.unsaved |= outcome.is_err();
        state.due = Some(Instant::now() + began.elapsed() * REST);
        outcome.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", store.folder().display())))
    }
}
