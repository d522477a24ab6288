//! Table files: read-only, read by position, and checked against the identity they had when they were listed.
//!
//! Files are never mapped, because a mapped file that shrinks kills the process. Only a few are open at a time,
//! whatever the size of the table.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::hash::{Hash, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::engine::{Buffer, Engine, OpenFile, SourceId, while_reading};
use crate::error::{Context, Error, ErrorKind, Result, ensure};
use crate::limits;
use crate::sys::mounts::Filesystem;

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
fn filesystem_of(path: &Path, device: u64) -> Filesystem {
    static LAST: Mutex<Option<(u64, Instant, Filesystem)>> = Mutex::new(None);
    if let Some((last, when, answer)) = *LAST.lock()
        && last == device
        && when.elapsed() < Duration::from_secs(1)
    {
        return answer;
    }
    let answer = Filesystem::of(path, device);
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

pub(crate) struct SourceFile {
    pub(crate) engine: Arc<Engine>,
    id: SourceId,
    path: Box<Path>,
    identity: Identity,
    pub(crate) ownership: Ownership,
    /// Whether it is on a network filesystem, whose server may never answer.
    pub(crate) may_stall: bool,
}

impl SourceFile {
    /// Notes the file's identity. It is not opened until it is read.
    pub(crate) fn stat(engine: &Arc<Engine>, path: impl AsRef<Path>) -> Result<Arc<Self>> {
        let path = path.as_ref();
        let metadata = fs::metadata(path).in_file(path)?;
        Self::new(engine, path, &metadata)
    }

    /// Like [`stat`](Self::stat), for a file that a saved plan describes.
    pub(crate) fn stat_as_planned(engine: &Arc<Engine>, path: PathBuf, stamp: Stamp) -> Result<Arc<Self>> {
        let file = Self::stat(engine, path)?;
        if file.stamp() != stamp {
            let cause = "the file has changed since the plan was made; run `splitfs splits --json` again";
            return Err(Error::new(ErrorKind::Changed, cause)).in_file(&file.path);
        }
        Ok(file)
    }

    pub(crate) fn new(engine: &Arc<Engine>, path: &Path, metadata: &Metadata) -> Result<Arc<Self>> {
        ensure!(metadata.is_file(), "{}: not a regular file, so it cannot be cut or read twice", path.display());
        let filesystem = filesystem_of(path, metadata.dev());
        Ok(Arc::new(Self {
            engine: Arc::clone(engine),
            id: SourceId { device: metadata.dev(), file: unique_id() },
            identity: Identity::of(metadata, filesystem.keeps_inode_numbers),
            path: path.into(),
            ownership: Ownership::of(metadata),
            may_stall: filesystem.may_stall,
        }))
    }

    pub(crate) fn id(&self) -> u64 {
        self.id.file
    }

    /// How the scheduler knows it.
    pub(crate) fn source_id(&self) -> SourceId {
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
        self.compare(while_reading(self.id, || fs::metadata(&self.path))).in_file(&self.path)
    }

    fn compare(&self, metadata: io::Result<Metadata>) -> Result<()> {
        if Identity::of(&metadata.map_err(gone)?, self.identity.inode.is_some()) == self.identity {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Changed, "the file has changed since it was opened"))
    }

    fn handle(&self) -> Result<Arc<dyn OpenFile>> {
        if let Some(file) = self.engine.open_files.find(self.id()) {
            return Ok(file);
        }
        self.identity.settle();
        let file = while_reading(self.id, || self.engine.open_files.open(self.id(), &self.path)).map_err(gone)?;
        self.engine.stats.files_opened.add(1);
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
            self.engine.open_files.close(self.id());
            self.try_read_at(offset, out)
        })
    }

    fn try_read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let file = self.handle()?;
        // A write updates the times before the bytes, so a check after reading vouches for what was read.
        let (outcome, metadata) = while_reading(self.id, || (file.read_exact_at(out, offset), file.metadata()));
        self.compare(metadata)?;
        self.engine.stats.reads.add(1);
        self.engine.stats.bytes_read.add(out.len());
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
        self.engine.open_files.close(self.id());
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
