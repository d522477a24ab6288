//! FUSE requests to the [`Tree`], and its answers back. The mount is read-only, so the kernel itself refuses writes.

use std::ffi::OsStr;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags, KernelConfig,
    LockOwner, Notifier, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen,
    ReplyStatfs, ReplyXattr, Request, RequestId,
};

use super::attributes::PREFIX;
use super::inode::{Inode, What};
use super::tree::{Stat, Tree};
use super::waiting::Waiting;
use crate::engine::{Needs, Priority, SourceId, guarded};
use crate::error::{Error, ErrorKind, Result};

/// The size that tools are advised to read in.
const READ_SIZE: u32 = 128 << 10;
const BLOCK: u32 = 4096;
/// Reads that the kernel may have outstanding for all readers together.
const BACKGROUND_READS: u16 = 256;

pub(super) struct Adapter {
    tree: Arc<Tree>,
    shedder: Arc<Shedder>,
    waiting: Waiting,
}

impl Adapter {
    /// `notifier` is set once the mount has been made.
    pub(super) fn new(tree: &Arc<Tree>, notifier: &Arc<OnceLock<Notifier>>) -> Self {
        let shedder =
            Shedder { tree: Arc::clone(tree), notifier: Arc::clone(notifier), is_due: AtomicBool::new(false) };
        Self { tree: Arc::clone(tree), shedder: Arc::new(shedder), waiting: Waiting::default() }
    }
}

/// After a panic, the dropped reply is EIO.
fn survive(request: impl FnOnce()) {
    let outcome = guarded(|| {
        request();
        Ok(())
    });
    outcome.unwrap_or_else(|error| log::error!("{error}"));
}

fn errno(error: &Error) -> Errno {
    if error.kind() == ErrorKind::Changed { Errno::ESTALE } else { Errno::EIO }
}

fn inode(number: INodeNo) -> Inode {
    Inode::from_number(number.0)
}

fn file_type(inode: Inode) -> FileType {
    if inode.what == What::Directory { FileType::Directory } else { FileType::RegularFile }
}

fn attr(Stat { inode, size, ownership, changed, .. }: &Stat) -> FileAttr {
    FileAttr {
        ino: INodeNo(inode.number()),
        size: *size,
        // Tools take a file with too few blocks to be sparse, and may not read it.
        blocks: size.div_ceil(512),
        atime: ownership.modified,
        mtime: ownership.modified,
        ctime: *changed,
        crtime: ownership.modified,
        kind: file_type(*inode),
        perm: ownership.mode as u16,
        nlink: 1 + u32::from(inode.what == What::Directory),
        uid: ownership.uid,
        gid: ownership.gid,
        rdev: 0,
        blksize: READ_SIZE,
        flags: 0,
    }
}

fn send_entry(reply: ReplyEntry, stat: &Stat) {
    reply.entry(&stat.valid_for, &attr(stat), Generation(0));
}

/// The kernel forgets a directory only when memory is short, and each view holds some. So it is asked to.
struct Shedder {
    tree: Arc<Tree>,
    notifier: Arc<OnceLock<Notifier>>,
    is_due: AtomicBool,
}

impl Shedder {
    /// The kernel may answer only once other lookups have ended, so only one of these tasks runs at a time.
    fn schedule(self: &Arc<Self>) {
        if !self.is_due.swap(true, Relaxed) {
            let this = Arc::clone(self);
            let kernel = SourceId { device: u64::MAX, file: 0 };
            let needs = Needs { source: Some(kernel), is_exclusive: true, ..Needs::default() };
            self.tree.engine.waiters.spawn(Priority::Lookup, needs, move || {
                this.is_due.store(false, Relaxed);
                this.shed();
            });
        }
    }

    fn shed(&self) {
        const KEPT: usize = 64;
        let Some(notifier) = self.notifier.get() else { return };
        // Pruning spares whatever is in use, but only Linux 6.18 has it, and it spares a view whose files are cached.
        // Invalidating breaks `getcwd` in a process that works in the view, so it is the last resort.
        let inodes: Vec<_> = self.tree.surplus_views(KEPT).iter().map(|(inode, _)| INodeNo(inode.number())).collect();
        if !inodes.is_empty() {
            notifier.prune(&inodes).ok();
        }
        for (_, link) in self.tree.surplus_views(16 * KEPT) {
            notifier.inval_entry(INodeNo(Inode::of(link.parent, What::Directory).number()), &link.name).ok();
        }
    }
}

/// A `size` of 0 asks for the length.
fn send_xattr(reply: ReplyXattr, size: u32, value: &[u8]) {
    match size as usize {
        0 => reply.size(value.len() as u32),
        size if size < value.len() => reply.error(Errno::ERANGE),
        _ => reply.data(value),
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Without this, one slow lookup holds up the whole directory. A kernel that lacks any of these still works.
        config.add_capabilities(InitFlags::FUSE_PARALLEL_DIROPS).ok();
        config.set_max_background(BACKGROUND_READS).ok();
        config.set_congestion_threshold(BACKGROUND_READS).ok();
        Ok(())
    }

    fn interrupt(&self, _: &Request, id: RequestId) -> Result<(), Errno> {
        self.waiting.interrupt(id)
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let shedder = Arc::clone(&self.shedder);
        let finish = move |outcome: Result<Option<Stat>>, reply: Option<ReplyEntry>| match (outcome, reply) {
            (Ok(Some(stat)), Some(reply)) => {
                send_entry(reply, &stat);
                if stat.inode.what == What::Directory {
                    shedder.schedule();
                }
            }
            (Ok(Some(stat)), None) => shedder.tree.forget(stat.inode, 1),
            (Ok(None), Some(reply)) => reply.error(Errno::ENOENT),
            (Err(error), Some(reply)) => {
                log::warn!("{error}");
                reply.error(match error.kind() {
                    ErrorKind::Usage => Errno::EINVAL,
                    ErrorKind::Io(io::ErrorKind::OutOfMemory) => Errno::ENOMEM,
                    _ => errno(&error),
                });
            }
            (_, None) => {}
        };
        let answer = self.waiting.answer(request, reply, ReplyEntry::error, finish);
        survive(|| self.tree.lookup(inode(parent), name, answer));
    }

    fn forget(&self, _: &Request, number: INodeNo, lookups: u64) {
        self.tree.forget(inode(number), lookups);
    }

    fn getattr(&self, _: &Request, number: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match guarded(|| self.tree.stat(inode(number))) {
            Ok(stat) => reply.attr(&stat.valid_for, &attr(&stat)),
            Err(error) => reply.error(errno(&error)),
        }
    }

    fn open(&self, request: &Request, number: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let tree = Arc::clone(&self.tree);
        let finish = move |outcome: Result<u64>, reply: Option<ReplyOpen>| match (outcome, reply) {
            (Ok(file), Some(reply)) => {
                reply.opened(FileHandle(file), FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH);
            }
            (Ok(file), None) => tree.close(file),
            (Err(error), Some(reply)) => {
                log::info!("{error}");
                reply.error(errno(&error));
            }
            (Err(_), None) => {}
        };
        let answer = self.waiting.answer(request, reply, ReplyOpen::error, finish);
        survive(|| self.tree.open(inode(number), answer));
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        file: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        survive(|| {
            self.tree.read(file.0, offset, size as usize, move |outcome| match outcome {
                Ok(slices) => reply.data_vectored(slices),
                Err(error) => reply.error(errno(&error)),
            });
        });
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        file: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.tree.close(file.0);
        reply.ok();
    }

    fn readdir(&self, _: &Request, number: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let add = |at: usize, entry: Inode, name: &OsStr| {
            !reply.add(INodeNo(entry.number()), at as u64 + 1, file_type(entry), name)
        };
        match guarded(|| self.tree.list(inode(number), offset as usize, add)) {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(errno(&error)),
        }
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        match self.tree.totals() {
            Ok((bytes, splits)) => {
                reply.statfs(bytes.div_ceil(BLOCK.into()).max(1), 0, 0, splits as u64, 0, BLOCK, 255, BLOCK);
            }
            Err(error) => reply.error(errno(&error)),
        }
    }

    fn getxattr(&self, request: &Request, number: INodeNo, name: &OsStr, size: u32, reply: ReplyXattr) {
        let Some(name) = name.to_str().and_then(|name| name.strip_prefix(PREFIX)).map(str::to_owned) else {
            return reply.error(Errno::ENODATA);
        };
        let finish = move |outcome: Result<Option<String>>, reply: Option<ReplyXattr>| match (outcome, reply) {
            (Ok(Some(value)), Some(reply)) => send_xattr(reply, size, value.as_bytes()),
            (Ok(None), Some(reply)) => reply.error(Errno::ENODATA),
            (Err(error), Some(reply)) => {
                log::error!("{error}");
                reply.error(errno(&error));
            }
            (_, None) => {}
        };
        let answer = self.waiting.answer(request, reply, ReplyXattr::error, finish);
        survive(|| self.tree.attribute(inode(number), name, answer));
    }

    fn listxattr(&self, _: &Request, number: INodeNo, size: u32, reply: ReplyXattr) {
        match guarded(|| self.tree.attribute_names(inode(number))) {
            Ok(names) => send_xattr(
                reply,
                size,
                names.iter().flat_map(|name| [PREFIX, name, "\0"]).collect::<String>().as_bytes(),
            ),
            Err(error) => reply.error(errno(&error)),
        }
    }
}
