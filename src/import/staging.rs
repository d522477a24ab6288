//! The directory that a table is written in, and the one rename that makes it appear.
//!
//! ```text
//! .splitfs-import-HASH-RANDOM/    beside the table, and open only to its owner
//!     .lock                       held for as long as the import lives
//!     table/                      what is renamed
//! ```
//!
//! The extra level keeps everyone out until the rename, and means that what `kill -9` leaves is never a table. The
//! next import to the same name removes it.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::error::{Context, Error, Result};
use crate::io::output_file::{self, OutputFile};
use crate::io::walk;
use crate::sys::files;
use crate::sys::signals::{self, Caught};

const LOCK: &str = ".lock";
const TABLE: &str = "table";

/// What a signal must remove. It stays locked while a table is renamed or removed.
static STAGED: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Makes the signals that end a process remove the staging directory first. Must come before any thread is started.
pub(crate) fn clean_up_on_signals() -> Result<()> {
    let clean_up = |signal: Caught| {
        let staged = STAGED.lock();
        if let Some(directory) = &*staged {
            discard(directory);
        }
        signal.obey();
    };
    signals::catch_endings(clean_up).within(|| "cannot watch for signals")
}

fn discard(directory: &Path) {
    // Once it is renamed, no thread that is still at work can add to it or publish half of it.
    let doomed = directory.join("discarded");
    drop(fs::rename(directory.join(TABLE), &doomed));
    for group in fs::read_dir(&doomed).into_iter().flatten().flatten() {
        if group.file_type().is_ok_and(|kind| kind.is_dir()) {
            // `secure by` may have made it read-only.
            drop(fs::set_permissions(group.path(), Permissions::from_mode(0o700)));
        }
    }
    if let Err(error) = fs::remove_dir_all(directory).or_else(|_| fs::remove_dir_all(directory)) {
        log::warn!("{}: {error}; it can be removed", directory.display());
    }
}

/// Removes what this user's killed imports to the same name have left.
fn sweep(parent: &Path, prefix: &str, user: u32) {
    let names = walk::names(parent).unwrap_or_default();
    for name in names.iter().filter(|name| name.as_bytes().starts_with(prefix.as_bytes())) {
        let directory = parent.join(name);
        // A live import takes its lock before it makes its table.
        if directory.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
            && directory.join(TABLE).exists()
            && File::options().write(true).open(directory.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            log::info!("removing {}, which an import left when it was killed", directory.display());
            discard(&directory);
        }
    }
}

fn rename_without_replacing(from: &Path, to: &Path) -> io::Result<()> {
    match files::rename_without_replacing(from, to) {
        // Network filesystems lack the flag.
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            rename_if_absent(from, to, |from, to| fs::rename(from, to))
        }
        outcome => outcome,
    }
}

/// A plain `rename` of a directory replaces nothing but an empty one. On HDFS it moves `from` into whatever directory
/// has appeared since the check, and that is undone.
fn rename_if_absent(from: &Path, to: &Path, rename: impl Fn(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
    if to.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let name = from.file_name().unwrap_or_default();
    let has_namesake = from.join(name).exists();
    rename(from, to)?;
    if !has_namesake && to.join(name).exists() {
        rename(&to.join(name), from)?;
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    Ok(())
}

fn exists_already(table: &Path) -> Error {
    Error::new(
        crate::error::ErrorKind::Io(io::ErrorKind::AlreadyExists),
        "it exists already, and import only makes new tables",
    )
    .within(table.display())
}

/// The absolute path of `table`, which must not exist, in a directory that does.
pub(super) fn destination(table: &Path) -> Result<PathBuf> {
    let name = table.file_name().unwrap_or(OsStr::new("."));
    let parent = table.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let path = fs::canonicalize(parent).in_file(parent).in_file(table)?.join(name);
    match path.symlink_metadata() {
        Ok(_) => Err(exists_already(table)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(path),
        Err(error) => Err(error).in_file(table),
    }
}

pub(super) struct Staging {
    pub(super) directory: PathBuf,
    /// The table, for now.
    pub(super) root: PathBuf,
    pub(super) destination: PathBuf,
    lock: Option<File>,
}

impl Staging {
    pub(super) fn beside(destination: &Path) -> Result<Self> {
        let (parent, name) = (destination.parent().unwrap_or(destination), destination.file_name().unwrap_or_default());
        let prefix = format!(".splitfs-import-{:08x}-", xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32);
        let mut this = {
            let mut staged = STAGED.lock();
            let made =
                tempfile::Builder::new().prefix(&prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent);
            let directory = staged.insert(made.in_file(destination)?.keep()).clone();
            Self { root: directory.join(TABLE), directory, destination: destination.to_owned(), lock: None }
        };
        let mut prepare = || {
            let directory = File::open(&this.directory)?;
            sweep(parent, &prefix, directory.metadata()?.uid());
            // An inherited access control list would admit users whom the modes do not show.
            files::remove_default_acl(&directory);
            // Where there are no locks, nothing is swept either.
            drop(this.lock.insert(File::create(this.directory.join(LOCK))?).lock());
            fs::create_dir(&this.root)
        };
        prepare().in_file(destination)?;
        Ok(this)
    }

    /// Does in small what the import will, so that a filesystem that cannot is refused before the work.
    pub(super) fn rehearse(&self, appends: bool) -> Result<()> {
        let (before, after) = (self.directory.join("rehearsal"), self.directory.join("rehearsed"));
        let write = || {
            fs::create_dir(&before)?;
            let create = if appends { OutputFile::create_closed } else { OutputFile::create };
            let mut file = create(before.join("part"))?;
            file.write_all(b"1")?;
            file.write_all(b"2")?;
            file.close()
        };
        let refusal = |cause: &str, error: io::Error| {
            let advice = "import to a local disk, and copy the table";
            Error::from(error).within(cause).within(self.destination.display()).advise(advice)
        };
        let cause = if appends { "so many groups need a filesystem that can append" } else { "cannot write there" };
        write().map_err(|error| refusal(cause, error))?;
        let rename = || rename_without_replacing(&before, &after).and_then(|()| after.join("part").metadata());
        rename().map(drop).map_err(|error| refusal("its filesystem cannot rename a directory", error))
    }

    /// Where a sort can write files and read them back: here, unless this filesystem can only stream them.
    pub(super) fn scratch_directory(&self) -> PathBuf {
        let reads_back = || {
            let mut file = tempfile::tempfile_in(&self.directory)?;
            file.write_all(b"1")?;
            // The page cache would answer for the filesystem.
            files::drop_cached_pages(&file);
            file.read_exact_at(&mut [0], 0)
        };
        if reads_back().is_ok() { self.directory.clone() } else { std::env::temp_dir() }
    }

    /// Makes the table appear. Its files and directories must have been synced.
    pub(super) fn publish(self) -> Result<()> {
        let renamed = {
            let _no_signal = STAGED.lock();
            rename_without_replacing(&self.root, &self.destination)
        };
        match renamed {
            Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::DirectoryNotEmpty) => {
                return Err(exists_already(&self.destination));
            }
            outcome => outcome.in_file(&self.destination)?,
        }
        // The table is whole and in place, so this is no longer a failure.
        let parent = self.destination.parent().unwrap_or(&self.destination);
        if let Err(error) = File::open(parent).and_then(|parent| output_file::sync(&parent)) {
            log::warn!("{}: cannot sync the directory: {error}", parent.display());
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut staged = STAGED.lock();
        // NFS cannot remove an open file.
        self.lock = None;
        discard(&self.directory);
        *staged = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_never_left_inside_a_directory_that_appears() {
        let scratch = tempfile::tempdir().unwrap();
        let (staged, table) = (scratch.path().join(TABLE), scratch.path().join("new"));
        fs::create_dir_all(staged.join("CG0")).unwrap();
        let as_hdfs = |from: &Path, to: &Path| {
            fs::rename(from, if to.is_dir() { to.join(from.file_name().unwrap()) } else { to.to_owned() })
        };
        let in_a_race = |from: &Path, to: &Path| fs::create_dir_all(&table).and_then(|()| as_hdfs(from, to));
        assert_eq!(rename_if_absent(&staged, &table, in_a_race).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        fs::remove_dir(&table).unwrap();
        rename_if_absent(&staged, &table, as_hdfs).unwrap();
        assert!(table.join("CG0").exists());
    }
}
