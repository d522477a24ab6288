//! The few source files that are open at a time, whatever the size of the table.

use std::fs::{File, Metadata};
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

const OPEN_FILES: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// A file that is read by position. Tests put faults behind it.
pub(crate) trait OpenFile: Send + Sync {
    fn read_exact_at(&self, out: &mut [u8], offset: u64) -> io::Result<()>;
    fn metadata(&self) -> io::Result<Metadata>;
}

impl OpenFile for File {
    fn read_exact_at(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, out, offset)
    }

    fn metadata(&self) -> io::Result<Metadata> {
        Self::metadata(self)
    }
}

type Opener = dyn Fn(&Path) -> io::Result<Arc<dyn OpenFile>> + Send + Sync;

pub(crate) struct OpenFiles {
    opener: Box<Opener>,
    /// By the id of their source file.
    open: Mutex<LruCache<u64, Arc<dyn OpenFile>>>,
}

impl OpenFiles {
    pub(crate) fn new(opener: impl Fn(&Path) -> io::Result<Arc<dyn OpenFile>> + Send + Sync + 'static) -> Self {
        Self { opener: Box::new(opener), open: Mutex::new(LruCache::new(OPEN_FILES)) }
    }

    pub(crate) fn on_disk() -> Self {
        // Without O_NONBLOCK, a FIFO put in the file's place would hang the open.
        Self::new(|path| Ok(Arc::new(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?)))
    }

    pub(crate) fn find(&self, id: u64) -> Option<Arc<dyn OpenFile>> {
        self.open.lock().get(&id).cloned()
    }

    pub(crate) fn open(&self, id: u64, path: &Path) -> io::Result<Arc<dyn OpenFile>> {
        let file = (self.opener)(path)?;
        // Closing can wait for a server, so it is not done under the lock.
        let evicted = self.open.lock().push(id, Arc::clone(&file));
        drop(evicted);
        Ok(file)
    }

    pub(crate) fn close(&self, id: u64) {
        let closed = self.open.lock().pop(&id);
        drop(closed);
    }
}
