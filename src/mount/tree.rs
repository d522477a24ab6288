//! Directories, files and inode numbers. Nothing here knows FUSE.
//!
//! An inode number spells out what it stands for, so files need no table, however many there are. Only the
//! directories of nested views have state, which lives as long as the kernel remembers them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::IoSlice;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::attributes::{self, Attribute};
use super::manifest::{self, Manifest};
use crate::cache::{self, CachedView, Handle};
use crate::engine::{self, workers};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::io::access::{Readers, Requirements};
use crate::io::file::{Ownership, SourceFile, unique_id};
use crate::sys::mounts::user;

/// Nothing in a mount changes.
const FOREVER: Duration = Duration::from_hours(365 * 24);
/// Views that are kept whatever they weigh.
const NEWEST_VIEWS: usize = 2;
/// Tools skip a file whose `stat` fails or whose size is 0, but not one that fails to open.
const SIZE_OF_A_FAILURE: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum What {
    Directory,
    Manifest,
    Split(usize),
}

/// A file that failed has an inode of its own, so that no inode ever changes size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Inode {
    directory: u64,
    pub(super) what: What,
    failed: bool,
}

impl Inode {
    const CODE_BITS: u32 = 24;

    fn of(directory: u64, what: What) -> Self {
        Self { directory, what, failed: false }
    }

    pub(super) fn number(self) -> u64 {
        let code = match self.what {
            What::Directory => 1,
            What::Manifest => 2,
            What::Split(split) => 4 + 2 * split as u64,
        };
        self.directory << Self::CODE_BITS | (code + u64::from(self.failed))
    }

    pub(super) fn from_number(number: u64) -> Self {
        let code = number & ((1 << Self::CODE_BITS) - 1);
        let what = match code / 2 {
            0 => What::Directory,
            1 => What::Manifest,
            pair => What::Split(pair as usize - 2),
        };
        Self { directory: number >> Self::CODE_BITS, what, failed: code > 1 && code % 2 == 1 }
    }
}

pub(super) struct Stat {
    pub(super) inode: Inode,
    pub(super) size: u64,
    pub(super) ownership: Ownership,
    pub(super) changed: SystemTime,
    /// How long the kernel may rely on this.
    pub(super) valid_for: Duration,
}

struct Directory {
    cached: Arc<CachedView>,
    /// The directory that it is in, and its name there.
    link: (u64, OsString),
    /// 1, and more for a large plan of its own.
    weight: usize,
    manifest: Mutex<Option<Arc<Manifest>>>,
    /// Of text, which has to be read to be counted.
    row_counts: Mutex<HashMap<usize, String>>,
}

#[derive(Default)]
struct Directories {
    /// With the number of lookups that the kernel has not forgotten. The oldest come first.
    by_number: BTreeMap<u64, (Arc<Directory>, u64)>,
    by_link: HashMap<(u64, OsString), u64>,
    last_number: u64,
}

enum OpenFile {
    Split(Handle),
    Manifest(Arc<Directory>, Arc<Manifest>),
}

pub(super) struct Tree {
    directories: Mutex<Directories>,
    open: Mutex<HashMap<u64, Arc<OpenFile>>>,
    /// The first source's.
    ownership: Ownership,
    /// Who may get in, if others than the mounting user may.
    readers: Option<Readers>,
    /// The files that every split depends on.
    shared_files: Vec<Arc<SourceFile>>,
    bytes: u64,
}

fn stale(cause: &str) -> Error {
    Error::new(ErrorKind::Changed, cause)
}

impl Tree {
    pub(super) fn new(root: Arc<CachedView>, allow_other: bool) -> Result<Self> {
        let (first, files) = (&root.view.roots()[0], root.view.files());
        // A lookup gives a split's size before its mode is checked, so the directories must keep out whoever any
        // file would. A nested view needs no file that the root does not.
        let paths = files.iter().map(|file| file.path());
        let readers = allow_other
            .then(|| Requirements::of(paths.chain(files.is_empty().then_some(&**first)), root.view.roots()))
            .transpose()?;
        let this = Self {
            directories: Mutex::default(),
            open: Mutex::default(),
            ownership: Ownership::of(&std::fs::metadata(first).in_file(first)?),
            readers: readers.map(|requirements| requirements.readers(user())),
            shared_files: root.view.reader().shared_files(),
            bytes: files.iter().map(|file| file.len()).sum(),
        };
        this.directories.lock().by_number.insert(0, (Directory::new(root, (0, OsString::new()), 0), 1));
        Ok(this)
    }

    fn directory(&self, inode: Inode) -> Result<Arc<Directory>> {
        let found = self.directories.lock().by_number.get(&inode.directory).map(|(directory, _)| Arc::clone(directory));
        found.ok_or_else(|| stale("the view has been forgotten"))
    }

    fn stat_of(&self, directory: &Directory, inode: Inode, size: Result<u64>) -> Stat {
        let view = &directory.cached.view;
        let own = match inode.what {
            What::Split(split) => view.reader().files(view.split(split)).first().map(|file| file.ownership),
            _ => None,
        };
        let (mut ownership, bits) = (own.unwrap_or(self.ownership), if inode.what == What::Directory { 5 } else { 4 });
        ownership.mode = match self.readers {
            Some(readers) => {
                (ownership.uid, ownership.gid) = (readers.uid, readers.gid);
                readers.mode(bits)
            }
            None => (ownership.mode >> 2 & 0o111 | 0o100) * bits,
        };
        let valid_for = if size.as_ref().is_err_and(cache::may_pass) { cache::RETRY_AFTER } else { FOREVER };
        Stat {
            inode: Inode { failed: size.is_err(), ..inode },
            size: size.unwrap_or(SIZE_OF_A_FAILURE),
            changed: directory.change_time(inode.what, ownership.modified),
            ownership,
            valid_for,
        }
    }

    pub(super) fn stat(&self, inode: Inode) -> Result<Stat> {
        let directory = self.directory(inode)?;
        let size = match inode.what {
            _ if inode.failed => None,
            What::Directory => Some(0),
            What::Manifest => directory.manifest.lock().as_ref().map(|manifest| manifest.len()),
            What::Split(split) => directory.cached.known_size(split).and_then(Result::ok),
        };
        Ok(self.stat_of(&directory, inode, size.ok_or_else(|| Error::data("it cannot be read"))))
    }

    /// Looks a name up, if that takes no time. `Some(None)` is a name that does not exist.
    #[expect(clippy::option_option, reason = "too slow, missing or found")]
    pub(super) fn lookup_quickly(&self, parent: Inode, name: &OsStr) -> Result<Option<Option<Stat>>> {
        if name == manifest::NAME || name.as_bytes().starts_with(b"@") {
            return Ok(None);
        }
        let directory = self.directory(parent)?;
        let Some(split) = directory.cached.view.find(name) else { return Ok(Some(None)) };
        let stat = |size| Some(self.stat_of(&directory, Inode::of(parent.directory, What::Split(split)), size));
        Ok(directory.cached.known_size(split).inspect(|_| directory.cached.note_lookup(split)).map(stat))
    }

    /// Looks up a name that [`lookup_quickly`](Self::lookup_quickly) could not. A directory's inode must be
    /// [forgotten](Self::forget) once for each time that it is returned.
    pub(super) fn lookup(&self, parent: Inode, name: &OsStr) -> Result<Stat> {
        let directory = self.directory(parent)?;
        if let Some(option) = name.as_bytes().strip_prefix(b"@") {
            let link = (parent.directory, name.to_owned());
            let known = self.directories.lock().remember(&link, None);
            let number = if let Some(number) = known {
                number
            } else {
                self.check_access(&directory, What::Directory)?;
                let view = directory.cached.view.nested(OsStr::from_bytes(option)).within(|| name.display())?;
                let own_splits = if view.shares_plan(&directory.cached.view) { 0 } else { view.split_count() };
                let nested = Directory::new(directory.cached.sibling(view), link.clone(), own_splits);
                self.directories.lock().remember(&link, Some(nested)).unwrap_or_default()
            };
            return self.stat(Inode::of(number, What::Directory));
        }
        let what = directory.cached.view.find(name).map_or(What::Manifest, What::Split);
        let size = self.check_access(&directory, what).and_then(|()| match what {
            What::Split(split) => directory.cached.size(split).inspect(|_| directory.cached.note_lookup(split)),
            _ => directory.measure_manifest(),
        });
        Ok(self.stat_of(&directory, Inode::of(parent.directory, what), size))
    }

    pub(super) fn forget(&self, inode: Inode, lookups: u64) {
        if inode.what != What::Directory || inode.directory == 0 {
            return;
        }
        let mut directories = self.directories.lock();
        let Some((_, left)) = directories.by_number.get_mut(&inode.directory) else { return };
        *left = left.saturating_sub(lookups);
        if *left == 0
            && let Some((directory, _)) = directories.by_number.remove(&inode.directory)
        {
            directories.by_link.remove(&directory.link);
        }
    }

    /// The idle views beyond the newest that together weigh `kept`: each one's inode, and its parent's and its name there.
    pub(super) fn surplus_views(&self, kept: usize) -> Vec<(u64, u64, OsString)> {
        let directories = self.directories.lock();
        let parents: HashSet<u64> = directories.by_number.values().map(|(directory, _)| directory.link.0).collect();
        let mut weight = 0;
        let newest_first = directories.by_number.range(1..).rev().enumerate();
        let surplus = newest_first.filter_map(|(age, view)| {
            weight += view.1.0.weight;
            (weight > kept && age >= NEWEST_VIEWS).then_some(view)
        });
        let idle = surplus.filter(|(number, (it, _))| !parents.contains(number) && Arc::strong_count(&it.cached) == 1);
        let inode = |number: u64| Inode::of(number, What::Directory).number();
        idle.map(|(number, (directory, _))| (inode(*number), inode(directory.link.0), directory.link.1.clone()))
            .collect()
    }

    /// Gives `add` each entry from number `first` on, until it returns false.
    pub(super) fn list(
        &self,
        inode: Inode,
        first: usize,
        mut add: impl FnMut(usize, Inode, &OsStr) -> bool,
    ) -> Result<()> {
        let directory = self.directory(inode)?;
        for number in first..directory.cached.view.split_count() + 2 {
            let (entry, name) = match number {
                0 => (inode, ".".into()),
                1 => (Inode::of(directory.link.0, What::Directory), "..".into()),
                _ => (Inode::of(inode.directory, What::Split(number - 2)), directory.cached.view.name(number - 2)),
            };
            if !add(number, entry, &name) {
                break;
            }
        }
        Ok(())
    }

    /// Returns a number for the open file.
    pub(super) fn open(&self, inode: Inode) -> Result<u64> {
        let directory = self.directory(inode)?;
        self.check_access(&directory, inode.what)?;
        let failure = || match inode.what {
            What::Split(split) => directory.cached.last_failure(split),
            _ => None,
        };
        let manifest = directory.manifest.lock().clone();
        let file = match (inode.what, manifest) {
            (What::Split(split), _) if !inode.failed => OpenFile::Split(Handle::open(&directory.cached, split)?),
            (What::Manifest, Some(manifest)) if !inode.failed => OpenFile::Manifest(Arc::clone(&directory), manifest),
            _ => {
                return Err(
                    failure().unwrap_or_else(|| Error::data("it could not be read when its size was asked for"))
                );
            }
        };
        let number = unique_id();
        self.open.lock().insert(number, Arc::new(file));
        Ok(number)
    }

    /// Fails if some who may use the mount could no longer read what is behind `what`. A file's identity covers its
    /// own mode, but not that of the directories above it.
    fn check_access(&self, directory: &Directory, what: What) -> Result<()> {
        let (Some(readers), view) = (self.readers, &directory.cached.view) else { return Ok(()) };
        let files = if let What::Split(split) = what { view.reader().files(view.split(split)) } else { view.files() };
        let paths = files.iter().chain(self.shared_files.first()).map(|file| file.path());
        match Requirements::of(paths, view.roots()) {
            Ok(requirements) if requirements.admit(readers, user()) => Ok(()),
            Ok(_) => Err(stale("the source's permissions have been narrowed since it was mounted")),
            Err(error) => Err(Error::new(ErrorKind::Changed, error)),
        }
    }

    pub(super) fn read(
        &self,
        file: u64,
        offset: u64,
        len: usize,
        reply: impl FnOnce(Result<&[IoSlice<'_>]>) + Send + 'static,
    ) {
        let Some(file) = self.open.lock().get(&file).cloned() else { return reply(Err(stale("the file is not open"))) };
        if let OpenFile::Split(handle) = &*file {
            return handle.read(offset, len, Box::new(reply));
        }
        workers::spawn(move || {
            if let OpenFile::Manifest(directory, manifest) = &*file {
                match manifest.read(&directory.cached.view, offset, len) {
                    Ok(text) => reply(Ok(&[IoSlice::new(&text)])),
                    Err(error) => reply(Err(error)),
                }
            }
        });
    }

    pub(super) fn close(&self, file: u64) {
        let closed = self.open.lock().remove(&file);
        drop(closed);
    }

    fn attributes(directory: &Directory, what: What) -> Vec<Attribute<'_>> {
        match what {
            What::Directory => attributes::of_directory(&directory.cached.view),
            What::Manifest => Vec::new(),
            What::Split(split) => attributes::of_split(&directory.cached.view, split),
        }
    }

    pub(super) fn attribute_names(&self, inode: Inode) -> Result<Vec<&'static str>> {
        let directory = self.directory(inode)?;
        Ok(attributes::listed(Self::attributes(&directory, inode.what)))
    }

    /// It may have to read the source.
    pub(super) fn attribute(&self, inode: Inode, name: &str) -> Result<Option<String>> {
        let directory = self.directory(inode)?;
        if inode.what != What::Directory || name == "rows" {
            self.check_access(&directory, inode.what)?;
        }
        let value = || attributes::value(Self::attributes(&directory, inode.what), name).transpose();
        let (What::Split(split), "rows") = (inode.what, name) else { return value() };
        let known = directory.row_counts.lock().get(&split).cloned();
        let count = known.map_or_else(|| directory.cached.in_turn(value), |count| Ok(Some(count)))?;
        directory.row_counts.lock().extend(count.clone().map(|count| (split, count)));
        Ok(count)
    }

    /// The bytes of the source, and the number of splits.
    pub(super) fn totals(&self) -> Result<(u64, usize)> {
        Ok((self.bytes, self.directory(Inode::of(0, What::Directory))?.cached.view.split_count()))
    }

    /// Saves every view's sizes.
    pub(super) fn flush(&self) {
        let all: Vec<_> =
            self.directories.lock().by_number.values().map(|(directory, _)| Arc::clone(directory)).collect();
        for error in all.iter().filter_map(|directory| directory.cached.flush().err()) {
            log::info!("sizes are not saved: {error}");
        }
    }
}

impl Directory {
    fn new(cached: Arc<CachedView>, link: (u64, OsString), own_splits: usize) -> Arc<Self> {
        // A thousand of weight is then an eighth of the budget, at about 128 bytes a split.
        let weight = 1 + own_splits / (engine::budget().total >> 20);
        Arc::new(Self { cached, link, weight, manifest: Mutex::default(), row_counts: Mutex::default() })
    }

    /// Files of two views can agree in path, size and time. So that a program which knows files by their change time
    /// tells them apart, that is the source's time to the second, and then a hash of the view.
    fn change_time(&self, what: What, modified: SystemTime) -> SystemTime {
        if what == What::Directory {
            return modified;
        }
        let seconds = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        UNIX_EPOCH + Duration::new(seconds, (self.cached.fingerprint() % 1_000_000_000) as u32)
    }

    fn measure_manifest(&self) -> Result<u64> {
        let known = self.manifest.lock().clone();
        let manifest = known.map_or_else(|| Manifest::measure(&self.cached.view).map(Arc::new), Ok);
        let manifest = manifest.inspect_err(|error| log::error!("{} cannot be read: {error}", manifest::NAME))?;
        Ok(self.manifest.lock().get_or_insert(manifest).len())
    }
}

impl Directories {
    /// Counts a lookup of `link`. If it is not known, `new` is what it stands for.
    fn remember(&mut self, link: &(u64, OsString), new: Option<Arc<Directory>>) -> Option<u64> {
        if !self.by_link.contains_key(link) {
            let directory = new?;
            self.last_number += 1;
            self.by_number.insert(self.last_number, (directory, 0));
            self.by_link.insert(link.clone(), self.last_number);
        }
        let number = self.by_link[link];
        self.by_number.get_mut(&number)?.1 += 1;
        Some(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inode_numbers_say_what_they_are() {
        assert_eq!(Inode::of(0, What::Directory).number(), 1);
        for (what, failed) in [
            (What::Directory, false),
            (What::Manifest, true),
            (What::Split(0), false),
            (What::Split(crate::limits::SPLITS as usize), true),
        ] {
            let inode = Inode { directory: 9, what, failed };
            assert_eq!(Inode::from_number(inode.number()), inode);
        }
    }
}
