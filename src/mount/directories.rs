//! The root and the views inside it. A nested view lives as long as the kernel remembers its directory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use parking_lot::Mutex;

use super::inode::{Inode, What};
use super::manifest::{self, Manifest};
use crate::cache::CachedView;
use crate::error::Result;

/// Views that are kept whatever they weigh.
const NEWEST_VIEWS: usize = 2;

/// Where a directory is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Link {
    /// The number of the directory that it is in.
    pub(super) parent: u64,
    pub(super) name: OsString,
}

pub(super) struct Directory {
    pub(super) cached: Arc<CachedView>,
    pub(super) link: Link,
    pub(super) manifest: Mutex<Option<Arc<Manifest>>>,
    /// Of text, which has to be read to be counted.
    pub(super) row_counts: Mutex<HashMap<usize, String>>,
}

impl Directory {
    pub(super) fn new(cached: Arc<CachedView>, link: Link) -> Arc<Self> {
        Arc::new(Self { cached, link, manifest: Mutex::default(), row_counts: Mutex::default() })
    }

    /// 1, and 4,096 more for a plan that would take all the memory for plans.
    fn weight(&self) -> usize {
        let view = &self.cached.view;
        1 + view.plan_memory() / (view.engine().budget.plans() / 4096)
    }

    pub(super) fn measure_manifest(&self) -> Result<u64> {
        let known = self.manifest.lock().clone();
        let manifest = known.map_or_else(|| Manifest::measure(&self.cached.view).map(Arc::new), Ok);
        let manifest = manifest.inspect_err(|error| log::error!("{} cannot be read: {error}", manifest::NAME))?;
        Ok(self.manifest.lock().get_or_insert(manifest).len())
    }
}

struct Remembered {
    directory: Arc<Directory>,
    /// Those that the kernel has not forgotten.
    lookups: u64,
}

pub(super) struct Directories {
    /// The oldest come first. The root is number 0.
    by_number: BTreeMap<u64, Remembered>,
    by_link: HashMap<Link, u64>,
    last_number: u64,
}

impl Directories {
    pub(super) fn new(root: Arc<CachedView>) -> Self {
        let root = Remembered { directory: Directory::new(root, Link::default()), lookups: 1 };
        Self { by_number: [(0, root)].into(), by_link: HashMap::new(), last_number: 0 }
    }

    pub(super) fn get(&self, number: u64) -> Option<Arc<Directory>> {
        self.by_number.get(&number).map(|known| Arc::clone(&known.directory))
    }

    pub(super) fn all(&self) -> Vec<Arc<Directory>> {
        self.by_number.values().map(|known| Arc::clone(&known.directory)).collect()
    }

    /// Counts a lookup of `link`, if it is known.
    pub(super) fn look_up(&mut self, link: &Link) -> Option<u64> {
        let number = *self.by_link.get(link)?;
        self.by_number.get_mut(&number)?.lookups += 1;
        Some(number)
    }

    /// Counts a lookup of a new directory, or of the one that another lookup has added meanwhile.
    pub(super) fn add(&mut self, directory: &Arc<Directory>) -> u64 {
        if let Some(number) = self.look_up(&directory.link) {
            return number;
        }
        self.last_number += 1;
        self.by_number.insert(self.last_number, Remembered { directory: Arc::clone(directory), lookups: 1 });
        self.by_link.insert(directory.link.clone(), self.last_number);
        self.last_number
    }

    /// Returns the directory if those were its last lookups.
    pub(super) fn forget(&mut self, number: u64, lookups: u64) -> Option<Arc<Directory>> {
        let known = self.by_number.get_mut(&number)?;
        known.lookups = known.lookups.saturating_sub(lookups);
        if known.lookups > 0 || number == 0 {
            return None;
        }
        let directory = self.by_number.remove(&number)?.directory;
        self.by_link.remove(&directory.link);
        Some(directory)
    }

    /// The idle views beyond the newest that together weigh `kept`. A view's parent goes after it.
    pub(super) fn surplus(&self, kept: usize) -> Vec<(Inode, Link)> {
        let parents: HashSet<u64> = self.by_number.values().map(|known| known.directory.link.parent).collect();
        let (mut weight, mut surplus) = (0, Vec::new());
        for (age, (number, Remembered { directory, .. })) in self.by_number.range(1..).rev().enumerate() {
            weight += directory.weight();
            let is_idle = !parents.contains(number) && Arc::strong_count(&directory.cached) == 1;
            if weight > kept && age >= NEWEST_VIEWS && is_idle {
                surplus.push((Inode::of(*number, What::Directory), directory.link.clone()));
            }
        }
        surplus
    }
}
