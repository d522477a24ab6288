//! Decoded bytes that are kept on disk, because memory has no room for them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::sys::files::punch_hole;

/// So that freeing one spill frees whole blocks of the disk.
const ALIGNMENT: u64 = 4096;

struct SpillFile {
    file: File,
    end: AtomicU64,
}

/// One file in `$TMPDIR` holds every spill, and lives as long as any does. It has no name, so nothing can leave it behind.
#[derive(Default)]
pub(crate) struct Spills(Mutex<Weak<SpillFile>>);

impl Spills {
    /// Room for `len` bytes.
    pub(crate) fn reserve(&self, len: u64) -> io::Result<Spill> {
        let mut current = self.0.lock();
        let shared = match current.upgrade() {
            Some(shared) => shared,
            None => Arc::new(SpillFile { file: tempfile::tempfile()?, end: AtomicU64::new(0) }),
        };
        *current = Arc::downgrade(&shared);
        let len = len.next_multiple_of(ALIGNMENT);
        let start = shared.end.fetch_add(len, Relaxed);
        Ok(Spill { shared, bytes: start..start + len })
    }
}

pub(crate) struct Spill {
    shared: Arc<SpillFile>,
    bytes: Range<u64>,
}

impl Spill {
    pub(crate) fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        assert!(self.bytes.start + offset + bytes.len() as u64 <= self.bytes.end);
        self.shared.file.write_all_at(bytes, self.bytes.start + offset)
    }

    pub(crate) fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.shared.file.read_exact_at(out, self.bytes.start + offset)
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        punch_hole(&self.shared.file, &self.bytes);
    }
}
