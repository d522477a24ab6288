//! The filesystem as plain methods. Nothing here knows FUSE.
//!
//! A method that may have to wait takes an [`Answer`] and returns at once, so no request holds up another.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::IoSlice;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::attributes::{self, Attribute, ROWS};
use super::directories::{Directories, Directory, Link};
use super::inode::{Inode, What};
use super::manifest::{self, Manifest};
use crate::cache::{self, CachedView, Handle};
use crate::engine::{Answer, Engine, Needs, Priority, guarded};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::io::access::{Readers, Requirements};
use crate::io::file::{Ownership, SourceFile, unique_id};
use crate::sys::users;

/// Nothing in a mount changes.
const FOREVER: Duration = Duration::from_hours(365 * 24);
/// Tools skip a file whose `stat` fails or whose size is 0, but not one that fails to open.
const SIZE_OF_A_FAILURE: u64 = 1;

pub(super) struct Stat {
    pub(super) inode: Inode,
    pub(super) size: u64,
    pub(super) ownership: Ownership,
    pub(super) changed: SystemTime,
    /// How long the kernel may rely on this.
    pub(super) valid_for: Duration,
}

enum Opened {
    Split(Handle),
    Manifest(Arc<Directory>, Arc<Manifest>),
}

pub(super) struct Tree {
    pub(super) engine: Arc<Engine>,
    directories: Mutex<Directories>,
    open: Mutex<HashMap<u64, Arc<Opened>>>,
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

fn files_of(directory: &Directory, what: What) -> Vec<Arc<SourceFile>> {
    let view = &directory.cached.view;
    match what {
        What::Split(split) => view.scanner().files(&view.split(split)),
        What::Directory | What::Manifest => view.files(),
    }
}

/// Files of two views can agree in path, size and time. So that a program which knows files by their change time tells
/// them apart, that is the source's time to the second, and then a hash of the view.
fn change_time(view: &CachedView, modified: SystemTime) -> SystemTime {
    let seconds = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    UNIX_EPOCH + Duration::new(seconds, (view.fingerprint() % 1_000_000_000) as u32)
}

impl Tree {
    pub(super) fn new(root: Arc<CachedView>, allow_other: bool) -> Result<Arc<Self>> {
        let (roots, files) = (&root.view.source().roots, root.view.files());
        // A lookup gives a split's size before its mode is checked, so the directories must keep out whoever any
        // file would. A nested view needs no file that the root does not.
        let paths = files.iter().map(|file| file.path()).chain(files.is_empty().then_some(&*roots[0]));
        let requirements = allow_other.then(|| Requirements::of(paths, roots)).transpose()?;
        Ok(Arc::new(Self {
            engine: Arc::clone(root.view.engine()),
            open: Mutex::default(),
            ownership: Ownership::of(&std::fs::metadata(&roots[0]).in_file(&roots[0])?),
            readers: requirements.map(|requirements| requirements.readers(users::current())),
            shared_files: root.view.scanner().shared_files(),
            bytes: files.iter().map(|file| file.len()).sum(),
            directories: Mutex::new(Directories::new(root)),
        }))
    }

    fn directory(&self, inode: Inode) -> Result<Arc<Directory>> {
        self.directories.lock().get(inode.directory).ok_or_else(|| stale("the view has been forgotten"))
    }

    fn stat_of(&self, directory: &Directory, inode: Inode, size: Result<u64>) -> Stat {
        let (view, mut ownership) = (&directory.cached.view, self.ownership);
        if let What::Split(split) = inode.what {
            ownership = view.first_file(&view.split(split)).map_or(ownership, |file| file.ownership);
        }
        let (bits, changed) = match inode.what {
            What::Directory => (5, ownership.modified),
            What::Manifest | What::Split(_) => (4, change_time(&directory.cached, ownership.modified)),
        };
        ownership.mode = match self.readers {
            Some(readers) => {
                (ownership.uid, ownership.gid) = (readers.uid, readers.gid);
                readers.mode(bits)
            }
            None => (ownership.mode >> 2 & 0o111 | 0o100) * bits,
        };
        let valid_for = if size.as_ref().is_err_and(cache::may_pass) { cache::RETRY_AFTER } else { FOREVER };
        let inode = Inode { failed: size.is_err(), ..inode };
        Stat { inode, size: size.unwrap_or(SIZE_OF_A_FAILURE), changed, ownership, valid_for }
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

    /// The answer is `None` if there is no such name. A directory's inode must be [forgotten](Self::forget) once for
    /// each time that it is given.
    pub(super) fn lookup(self: &Arc<Self>, parent: Inode, name: &OsStr, answer: Answer<Option<Stat>>) {
        let directory = match self.directory(parent) {
            Ok(directory) => directory,
            Err(error) => return answer.send(Err(error)),
        };
        let this = Arc::clone(self);
        if name.as_bytes().starts_with(b"@") {
            let link = Link { parent: parent.directory, name: name.to_owned() };
            self.engine.workers.answer(Needs::default(), answer, move || this.nested(&directory, &link).map(Some));
        } else if name == manifest::NAME {
            self.engine.workers.answer(Needs::default(), answer, move || {
                let size = this.check_access(&directory, What::Manifest).and_then(|()| directory.measure_manifest());
                Ok(Some(this.stat_of(&directory, Inode::of(parent.directory, What::Manifest), size)))
            });
        } else if let Some(split) = directory.cached.view.find(name) {
            let (inode, same_directory) = (Inode::of(parent.directory, What::Split(split)), Arc::clone(&directory));
            let sized = answer.after(move |size: Result<u64>, answer| {
                answer.send(Ok(Some(this.stat_of(&same_directory, inode, size))));
                same_directory.cached.note_lookup(split);
            });
            self.size(&directory, split, sized);
        } else {
            answer.send(Ok(None));
        }
    }

    fn size(self: &Arc<Self>, directory: &Arc<Directory>, split: usize, answer: Answer<u64>) {
        let cached = Arc::clone(&directory.cached);
        if self.readers.is_none() || cached.known_size(split).is_some() {
            return cached.size(split, answer);
        }
        let checked = answer.after(move |access, answer| match access {
            Ok(()) => cached.size(split, answer),
            Err(error) => answer.send(Err(error)),
        });
        let (this, same_directory) = (Arc::clone(self), Arc::clone(directory));
        self.touch_files(directory, What::Split(split), checked, move || {
            this.check_access(&same_directory, What::Split(split))
        });
    }

    /// Runs `work`, which only asks the filesystem about the files behind `what`: here, unless that could take long.
    fn touch_files<T: 'static>(
        &self,
        directory: &Directory,
        what: What,
        answer: Answer<T>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) {
        const FEW_FILES: usize = 64;
        let files = files_of(directory, what);
        let remote = files.iter().find(|file| file.may_stall);
        if remote.is_none() && files.len() <= FEW_FILES {
            return answer.send(guarded(work));
        }
        self.engine.waiters.answer(
            Needs { source: remote.map(|file| file.source_id()), ..Needs::default() },
            answer,
            work,
        );
    }

    fn nested(&self, parent: &Directory, link: &Link) -> Result<Stat> {
        let known = self.directories.lock().look_up(link);
        let number = if let Some(number) = known {
            number
        } else {
            self.check_access(parent, What::Directory)?;
            let option = OsStr::from_bytes(&link.name.as_bytes()[1..]);
            let view = parent.cached.view.nested(option).within(|| link.name.display())?;
            let directory = Directory::new(parent.cached.sibling(view), link.clone());
            self.directories.lock().add(&directory)
        };
        self.stat(Inode::of(number, What::Directory))
    }

    pub(super) fn forget(&self, inode: Inode, lookups: u64) {
        if inode.what == What::Directory {
            let forgotten = self.directories.lock().forget(inode.directory, lookups);
            drop(forgotten);
        }
    }

    /// The idle views beyond the newest that together weigh `kept`.
    pub(super) fn surplus_views(&self, kept: usize) -> Vec<(Inode, Link)> {
        self.directories.lock().surplus(kept)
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
                1 => (Inode::of(directory.link.parent, What::Directory), "..".into()),
                _ => (Inode::of(inode.directory, What::Split(number - 2)), directory.cached.view.name(number - 2)),
            };
            if !add(number, entry, &name) {
                break;
            }
        }
        Ok(())
    }

    /// The answer is a number for the open file, which must be [closed](Self::close).
    pub(super) fn open(self: &Arc<Self>, inode: Inode, answer: Answer<u64>) {
        match self.directory(inode) {
            Ok(directory) => {
                let (this, same_directory) = (Arc::clone(self), Arc::clone(&directory));
                self.touch_files(&directory, inode.what, answer, move || this.open_now(&same_directory, inode));
            }
            Err(error) => answer.send(Err(error)),
        }
    }

    fn open_now(&self, directory: &Arc<Directory>, inode: Inode) -> Result<u64> {
        self.check_access(directory, inode.what)?;
        let failure = || match inode.what {
            What::Split(split) => directory.cached.last_failure(split),
            _ => None,
        };
        let manifest = directory.manifest.lock().clone();
        let file = match (inode.what, manifest) {
            (What::Split(split), _) if !inode.failed => Opened::Split(Handle::open(&directory.cached, split)?),
            (What::Manifest, Some(manifest)) if !inode.failed => Opened::Manifest(Arc::clone(directory), manifest),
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
        let files = files_of(directory, what);
        // One of the shared files stands for the way to them all, even where the split has no file of its own.
        let paths = files.iter().chain(self.shared_files.first()).map(|file| file.path());
        match Requirements::of(paths, &view.source().roots) {
            Ok(requirements) if requirements.admit(readers, users::current()) => Ok(()),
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
        if let Opened::Split(handle) = &*file {
            return handle.read(offset, len, Box::new(reply));
        }
        self.engine.workers.spawn(Priority::Read, Needs::default(), move || {
            if let Opened::Manifest(directory, manifest) = &*file {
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
            What::Directory => attributes::of_directory(&directory.cached),
            What::Manifest => Vec::new(),
            What::Split(split) => attributes::of_split(&directory.cached.view, split),
        }
    }

    pub(super) fn attribute_names(&self, inode: Inode) -> Result<Vec<&'static str>> {
        let directory = self.directory(inode)?;
        Ok(attributes::listed(Self::attributes(&directory, inode.what)))
    }

    /// The answer is `None` if there is no such attribute.
    pub(super) fn attribute(self: &Arc<Self>, inode: Inode, name: String, answer: Answer<Option<String>>) {
        let directory = match self.directory(inode) {
            Ok(directory) => directory,
            Err(error) => return answer.send(Err(error)),
        };
        let found = Self::attributes(&directory, inode.what).into_iter().find(|attribute| attribute.name == name);
        let Some(reads_source) = found.map(|attribute| attribute.reads_source) else { return answer.send(Ok(None)) };
        let (this, same_directory) = (Arc::clone(self), Arc::clone(&directory));
        let is_count = name == ROWS;
        let value = move || this.attribute_now(&same_directory, inode.what, &name);
        match inode.what {
            What::Split(split) if reads_source => {
                let needs = directory.cached.needs(&directory.cached.view.split(split));
                // Counting text cannot be paused, so the counts of one file take turns.
                self.engine.workers.answer(Needs { is_exclusive: is_count, paused_memory: 0, ..needs }, answer, value);
            }
            What::Split(_) if self.readers.is_some() => self.touch_files(&directory, inode.what, answer, value),
            _ if reads_source => self.engine.workers.answer(Needs::default(), answer, value),
            _ => answer.send(guarded(value)),
        }
    }

    fn attribute_now(&self, directory: &Directory, what: What, name: &str) -> Result<Option<String>> {
        if what != What::Directory || name == ROWS {
            self.check_access(directory, what)?;
        }
        let value = || attributes::value(Self::attributes(directory, what), name).transpose();
        let (What::Split(split), ROWS) = (what, name) else { return value() };
        let known = directory.row_counts.lock().get(&split).cloned();
        let count = if known.is_some() { known } else { value()? };
        directory.row_counts.lock().extend(count.clone().map(|count| (split, count)));
        Ok(count)
    }

    /// The bytes of the source, and the number of splits.
    pub(super) fn totals(&self) -> Result<(u64, usize)> {
        Ok((self.bytes, self.directory(Inode::of(0, What::Directory))?.cached.view.split_count()))
    }

    /// Saves every view's sizes.
    pub(super) fn flush(&self) {
        let all = self.directories.lock().all();
        for error in all.iter().filter_map(|directory| directory.cached.flush().err()) {
            log::info!("sizes are not saved: {error}");
        }
    }
}
