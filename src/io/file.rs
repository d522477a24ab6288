//! Table files: read-only, read by position, and checked against the identity they had when they were listed.
//!
//! Files are never mapped, because a mapped file that shrinks kills the process. Only a few are open at a time,
//! whatever the size of the table.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::hash::{Hash, Hasher};
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::engine::{Buffer, stats};
use crate::error::{Context, Error, ErrorKind, Result, ensure};
use crate::limits;
use crate::sys::mounts;

const OPEN_FILES: NonZeroUsize = NonZeroUsize::new(128).unwrap();

static OPEN: LazyLock<Mutex<LruCache<u64, Arc<File>>>> = LazyLock::new(|| Mutex::new(LruCache::new(OPEN_FILES)));

/// A number that nothing else in this process has.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// What a file looks like from any machine: its length, and its time in seconds and nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, i64, i64);

/// A path in JSON: a string or, if it is not UTF-8, its bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum JsonPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl JsonPath {
    pub(crate) fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        path.to_str()
            .map_or_else(|| Self::Bytes(path.as_os_str().as_bytes().to_vec()), |text| Self::Text(text.to_owned()))
    }

    pub(crate) fn to_path(&self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => OsStr::from_bytes(bytes).into(),
        }
    }
}

/// Changes whenever the file does, as far as its filesystem tells. On a disk no program can set the change time back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Identity {
    stamp: Stamp,
    /// `None` where it means nothing. The device is left out, since mounting again can change its number.
    inode: Option<u64>,
    changed: SystemTime,
}

/// Asking a network mount takes a round trip, so the answer for the last device is kept for a moment.
fn keeps_inode_numbers(path: &Path, device: u64) -> bool {
    static LAST: Mutex<Option<(u64, Instant, bool)>> = Mutex::new(None);
    if let Some((last, when, answer)) = *LAST.lock()
        && last == device
        && when.elapsed() < Duration::from_secs(1)
    {
        return answer;
    }
    let answer = mounts::keeps_inode_numbers(path, device);
    *LAST.lock() = Some((device, Instant::now(), answer));
    answer
}

impl Identity {
    fn of(metadata: &Metadata, keeps_inode: bool) -> Self {
        Self {
            stamp: Stamp(metadata.len(), metadata.mtime(), metadata.mtime_nsec()),
            inode: keeps_inode.then(|| metadata.ino()),
            changed: UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32),
        }
    }

    /// File times advance in ticks, and a second write within one tick would leave no trace. So a file is not
    /// read until the tick of its last change is over.
    fn settle(&self) {
        let whole_seconds = self.changed.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
        let tick = Duration::from_millis(if whole_seconds { 1010 } else { 11 });
        if let Some(rest) = self.changed.elapsed().ok().and_then(|age| tick.checked_sub(age)) {
            std::thread::sleep(rest);
        }
    }
}

/// The owner, mode and time of a file or directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ownership {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) mode: u32,
    pub(crate) modified: SystemTime,
}

impl Ownership {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
        Self { uid: metadata.uid(), gid: metadata.gid(), mode: metadata.mode() & 0o777, modified }
    }
}

#[derive(Debug)]
pub(crate) struct SourceFile {
    id: u64,
    path: PathBuf,
    identity: Identity,
    pub(crate) ownership: Ownership,
}

impl SourceFile {
    /// Notes the file's identity. It is not opened until it is read.
    pub(crate) fn stat(path: PathBuf) -> Result<Arc<Self>> {
        let metadata = fs::metadata(&path).in_file(&path)?;
        Self::new(path, &metadata)
    }

    /// Like [`stat`](Self::stat), for a file that a saved plan describes.
    pub(crate) fn stat_as_planned(path: PathBuf, stamp: Stamp) -> Result<Arc<Self>> {
        let file = Self::stat(path)?;
        if file.stamp() != stamp {
            let cause = "the file has changed since the plan was made; run `splitfs splits --json` again";
            return Err(Error::new(ErrorKind::Changed, cause)).in_file(&file.path);
        }
        Ok(file)
    }

    pub(crate) fn new(path: PathBuf, metadata: &Metadata) -> Result<Arc<Self>> {
        ensure!(metadata.is_file(), "{}: not a regular file, so it cannot be cut or read twice", path.display());
        Ok(Arc::new(Self {
            id: unique_id(),
            identity: Identity::of(metadata, keeps_inode_numbers(&path, metadata.dev())),
            path,
            ownership: Ownership::of(metadata),
        }))
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn len(&self) -> u64 {
        self.identity.stamp.0
    }

    pub(crate) fn stamp(&self) -> Stamp {
        self.identity.stamp
    }

    /// Feeds `hasher` everything that tells this version of the file from any other.
    pub(crate) fn hash_identity(&self, hasher: &mut impl Hasher) {
        (&self.path, self.identity).hash(hasher);
    }

    /// Fails unless the path still leads to the same, unchanged file.
    pub(crate) fn check(&self) -> Result<()> {
        self.compare(fs::metadata(&self.path)).in_file(&self.path)
    }

    fn compare(&self, metadata: io::Result<Metadata>) -> Result<()> {
        if Identity::of(&metadata.map_err(gone)?, self.identity.inode.is_some()) == self.identity {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Changed, "the file has changed since it was opened"))
    }

    fn handle(&self) -> Result<Arc<File>> {
        if let Some(file) = OPEN.lock().get(&self.id) {
            return Ok(Arc::clone(file));
        }
        self.identity.settle();
        // Without O_NONBLOCK, a FIFO put in the file's place would hang the open.
        let file = Arc::new(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.path).map_err(gone)?);
        stats::FILES_OPENED.add(1);
        OPEN.lock().put(self.id, Arc::clone(&file));
        Ok(file)
    }

    /// Fails if the file cannot be opened for reading.
    pub(crate) fn probe(&self) -> Result<()> {
        self.handle().map(drop).in_file(&self.path)
    }

    /// Fills `out` from `offset`. The error does not name the file: the caller knows more about the place.
    pub(crate) fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.try_read_at(offset, out).or_else(|_| {
            // The descriptor may be what has gone stale, as when the file's filesystem is mounted again.
            OPEN.lock().pop(&self.id);
            self.try_read_at(offset, out)
        })
    }

    fn try_read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let file = self.handle()?;
        let outcome = file.read_exact_at(out, offset);
        // A write updates the times before the bytes, so a check after reading vouches for what was read.
        self.compare(file.metadata())?;
        stats::READS.add(1);
        stats::BYTES_READ.add(out.len());
        Ok(outcome?)
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Buffer> {
        let len = (range.end - range.start) as usize;
        let mut bytes = Buffer::with_capacity(len);
        self.read_at(range.start, bytes.room(len))?;
        bytes.advance(len);
        Ok(bytes)
    }

    /// The whole of a file that describes a table.
    pub(crate) fn read_description(&self) -> Result<Buffer> {
        ensure!(self.len() <= limits::META_BYTES as u64, "it is over the limit of {} MiB", limits::META_BYTES >> 20);
        self.read(0..self.len())
    }
}

impl Drop for SourceFile {
    fn drop(&mut self) {
        OPEN.lock().pop(&self.id);
    }
}

fn gone(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::StaleNetworkFileHandle => {
            Error::new(ErrorKind::Changed, "the file has been removed since it was opened")
        }
        _ => error.into(),
    }
}

/// An absolute path without `.` or `..`. Symbolic links stay, as in Hadoop's tags, unless a `..` depends on them.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    let climbs = path.components().any(|part| part == Component::ParentDir);
    let whole = if climbs { fs::canonicalize(path) } else { std::path::absolute(path) };
    Ok(whole.in_file(path)?.components().collect())
}

/// The names in a directory, in no order.
pub(crate) fn names(directory: &Path) -> Result<Vec<OsString>> {
    let entries = fs::read_dir(directory).in_file(directory)?;
    entries.map(|entry| Ok(entry.in_file(directory)?.file_name())).collect()
}

/// What is at or below a path, sorted by the bytes of the paths.
#[derive(Default)]
pub(crate) struct Walk {
    pub(crate) files: Vec<Arc<SourceFile>>,
    /// Files and directories whose names start with `.` or `_`. Like Hadoop, it skips these.
    pub(crate) hidden: Vec<PathBuf>,
}

/// `visit` sees the names in each directory, and may refuse it.
pub(crate) fn walk(root: &Path, visit: impl Fn(&Path, &[OsString]) -> Result<()>) -> Result<Walk> {
    let mut found = Walk::default();
    let mut pending = vec![(root.to_owned(), Vec::new())];
    while let Some((path, mut parents)) = pending.pop() {
        let metadata = fs::metadata(&path).in_file(&path)?;
        if !metadata.is_dir() {
            found.files.push(SourceFile::new(path, &metadata)?);
            continue;
        }
        let inode = (metadata.dev(), metadata.ino());
        ensure!(!parents.contains(&inode), "{}: a symbolic link leads back to a directory above it", path.display());
        parents.push(inode);
        let names = names(&path)?;
        visit(&path, &names)?;
        for name in names {
            match name.as_bytes().first() {
                Some(b'.' | b'_') => found.hidden.push(path.join(name)),
                _ => pending.push((path.join(name), parents.clone())),
            }
        }
    }
    found.files.sort_by(|a, b| a.path.as_os_str().as_bytes().cmp(b.path.as_os_str().as_bytes()));
    found.hidden.sort();
    Ok(found)
}

/// Whether a name is one that a job, a table format or a desktop leaves beside data, and so holds no rows.
pub(crate) fn is_marker(path: &Path) -> bool {
    const NAMES: [&str; 12] = [
        "_SUCCESS",
        "_logs",
        "_metadata",
        "_common_metadata",
        "_spark_metadata",
        "_delta_log",
        "_orc_acid_version",
        ".pig_schema",
        ".pig_header",
        ".DS_Store",
        ".git",
        ".gitignore",
    ];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_note = ["_started_", "_committed_", "._"].iter().any(|start| name.starts_with(start));
    NAMES.contains(&&*name) || is_note || name.ends_with(".crc")
}

/// The first file at or below `hidden` that is neither empty nor a marker. Links to directories are not followed.
pub(crate) fn first_hidden_data(hidden: &[PathBuf]) -> Option<PathBuf> {
    let mut pending: Vec<PathBuf> = hidden.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        if is_marker(&path) {
            continue;
        }
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let Ok(mut names) = names(&path) else { return Some(path) };
            names.sort();
            pending.extend(names.iter().rev().map(|name| path.join(name)));
        } else if path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            return Some(path);
        }
    }
    None
}
