//! Entries kept between runs, under `$XDG_CACHE_HOME/splitfs`.
//!
//! The folder is disposable. An entry that is missing, damaged, of another version or not the user's own simply is
//! not there, and one that cannot be written is only logged.
//!
//! ```text
//! NAME   = the key, as 32 hex digits, then ".idx"
//! entry  = "splitfs" version:u8, payload, XXH3-128 of all that and the key
//! ```

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::Xxh3;

const MAGIC: &[u8; 8] = b"splitfs\x01";
const SUFFIX: &str = ".idx";
const TEMPORARY: &str = ".splitfs-new-";
/// A terabyte of text has about 40 MB of seek points.
const FOLDER_BYTES: u64 = 256 << 20;
/// However small an entry is, it counts as this much, which bounds their number too.
const SMALLEST_CHARGE: u64 = 64 << 10;
/// A temporary file this old was left by a process that died.
const ABANDONED: Duration = Duration::from_hours(1);

#[derive(Clone, Debug)]
pub(crate) struct Store {
    folder: PathBuf,
    capacity: u64,
}

fn checksum(key: u128, bytes: &[u8]) -> [u8; 16] {
    let mut hasher = Xxh3::new();
    hasher.update(bytes);
    hasher.update(&key.to_le_bytes());
    hasher.digest128().to_le_bytes()
}

/// The payload of an entry, if it is sound.
pub(crate) fn unseal(key: u128, entry: &[u8]) -> Option<&[u8]> {
    let (body, sum) = entry.split_last_chunk()?;
    body.strip_prefix(MAGIC).filter(|_| *sum == checksum(key, body))
}

impl Store {
    pub(crate) fn at(folder: PathBuf) -> Self {
        Self { folder, capacity: FOLDER_BYTES }
    }

    /// `None` if the user has no home.
    pub(crate) fn of_user() -> Option<Self> {
        let configured = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(Self::at(configured.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("splitfs")))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, key: u128) -> PathBuf {
        self.folder.join(format!("{key:032x}{SUFFIX}"))
    }

    pub(crate) fn load(&self, key: u128) -> Option<Vec<u8>> {
        let mut file =
            File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(self.path(key)).ok()?;
        let metadata = file.metadata().ok()?;
        // Whoever can write an entry decides which rows a reader gets.
        let private = metadata.uid() == crate::sys::users::current() && metadata.mode() & 0o022 == 0;
        if !private || !metadata.is_file() || metadata.len() > self.capacity {
            return None;
        }
        let mut entry = Vec::new();
        file.read_to_end(&mut entry).ok()?;
        let payload = unseal(key, &entry)?;
        // Entries are evicted by time, so use keeps one.
        file.set_modified(SystemTime::now()).ok();
        Some(payload.to_vec())
    }

    pub(crate) fn save(&self, key: u128, payload: &[u8]) -> io::Result<()> {
        if payload.len() as u64 > self.capacity / 2 {
            return Err(io::Error::other("the index is too big for the cache"));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut entry = [MAGIC, payload].concat();
        entry.extend(checksum(key, &entry));
        // It is not synced: after a crash, the checksum tells.
        let mut file = tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(&self.folder)?;
        file.write_all(&entry)?;
        file.persist(self.path(key))?;
        self.trim()
    }

    /// Removes the entries that were used longest ago. It never touches a file that it did not name.
    fn trim(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let (name, Ok(metadata)) = (entry.file_name().to_string_lossy().into_owned(), entry.metadata()) else {
                continue;
            };
            let modified = metadata.modified()?;
            if name.strip_suffix(SUFFIX).is_some_and(|key| key.len() == 32 && u128::from_str_radix(key, 16).is_ok()) {
                entries.push((modified, metadata.len().max(SMALLEST_CHARGE), entry.path()));
            } else if name.starts_with(TEMPORARY) && modified.elapsed().is_ok_and(|age| age > ABANDONED) {
                fs::remove_file(entry.path()).ok();
            }
        }
        entries.sort_unstable_by(|a, b| b.cmp(a));
        let mut total = 0;
        for (_, len, path) in entries {
            total += len;
            if total > self.capacity {
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_a_sound_private_entry_under_its_own_key_loads() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path().join("new"));
        store.save(1, b"payload").unwrap();
        assert_eq!(store.load(1).unwrap(), b"payload");
        assert_eq!(fs::metadata(store.path(1)).unwrap().mode() & 0o777, 0o600);

        let entry = fs::read(store.path(1)).unwrap();
        for at in 0..entry.len() {
            let mut damaged = entry.clone();
            damaged[at] ^= 1;
            assert!(unseal(1, &damaged).is_none() && unseal(1, &entry[..at]).is_none());
        }
        assert!(unseal(2, &entry).is_none());
        fs::set_permissions(store.path(1), fs::Permissions::from_mode(0o666)).unwrap();
        assert!(store.load(1).is_none());
    }

    #[test]
    fn the_folder_is_capped_and_strangers_stay() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: folder.path().to_owned(), capacity: 3 * SMALLEST_CHARGE };
        fs::write(folder.path().join("notes.idx"), "mine").unwrap();
        for key in 0..5 {
            store.save(key, b"x").unwrap();
            File::open(store.path(key))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(key as u64))
                .unwrap();
        }
        assert_eq!((0..5).map(|key| store.load(key).is_some()).collect::<Vec<_>>(), [false, false, true, true, true]);
        assert!(folder.path().join("notes.idx").exists());
    }
}
