//! FUSE requests to the [`Tree`], and its answers back. The mount is read-only, so the kernel itself refuses writes.

use std::ffi::OsStr;
use std::io;
use std::sync::{Arc, OnceLock};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags, KernelConfig,
    LockOwner, Notifier, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen,
    ReplyStatfs, ReplyXattr, Request, RequestId,
};

use super::attributes::PREFIX;
use super::tree::{Inode, Stat, Tree, What};
use super::waiting::Waiting;
use crate::engine::workers::guarded;
use crate::error::{Error, ErrorKind, Result};

/// The size that tools are advised to read in.
const READ_SIZE: u32 = 128 << 10;
const BLOCK: u32 = 4096;
/// Reads that the kernel may have outstanding for all readers together.
const BACKGROUND_READS: u16 = 256;

pub(super) struct Adapter {
    pub(super) tree: Arc<Tree>,
    pub(super) notifier: Arc<OnceLock<Notifier>>,
    pub(super) waiting: Waiting,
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

/// The kernel forgets a directory only when memory is short, and each view has a plan. So it is asked to.
fn shed_views(tree: &Tree, notifier: &Notifier) {
    const KEPT: usize = 64;
    // Pruning spares whatever is in use, but only Linux 6.18 has it, and it spares a view whose files are cached.
    // Invalidating breaks `getcwd` in a process that works in the view, so it is the last resort.
    let inodes: Vec<_> = tree.surplus_views(KEPT).iter().map(|(inode, ..)| INodeNo(*inode)).collect();
    if !inodes.is_empty() {
        notifier.prune(&inodes).ok();
    }
    for (_, parent, name) in tree.surplus_views(16 * KEPT) {
        notifier.inval_entry(INodeNo(parent), &name).ok();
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
        match guarded(|| self.tree.lookup_quickly(inode(parent), name)) {
            Ok(Some(Some(stat))) => return send_entry(reply, &stat),
            Ok(Some(None)) => return reply.error(Errno::ENOENT),
            Err(error) => return reply.error(errno(&error)),
            Ok(None) => {}
        }
        let (tree, same_tree, name) = (Arc::clone(&self.tree), Arc::clone(&self.tree), name.to_owned());
        let notifier = Arc::clone(&self.notifier);
        let finish = move |outcome: Result<Stat>, reply: Option<ReplyEntry>| match (outcome, reply) {
            (Ok(stat), Some(reply)) => {
                send_entry(reply, &stat);
                if let Some(notifier) = notifier.get().filter(|_| stat.inode.what == What::Directory) {
                    shed_views(&same_tree, notifier);
                }
            }
            (Ok(stat), None) => same_tree.forget(stat.inode, 1),
            (Err(error), reply) => {
                log::warn!("{error}");
                if let Some(reply) = reply {
                    reply.error(if error.kind() == ErrorKind::Usage { Errno::EINVAL } else { errno(&error) });
                }
            }
        };
        self.waiting.answer(request, reply, ReplyEntry::error, move || tree.lookup(inode(parent), &name), finish);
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

    fn open(&self, _: &Request, number: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        match guarded(|| self.tree.open(inode(number))) {
            Ok(file) => reply.opened(FileHandle(file), FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH),
            Err(error) => {
                log::info!("{error}");
                reply.error(errno(&error));
            }
        }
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
        // After a panic, the dropped reply is EIO.
        let outcome = guarded(|| {
            self.tree.read(file.0, offset, size as usize, move |outcome| match outcome {
                Ok(slices) => reply.data_vectored(slices),
                Err(error) => reply.error(errno(&error)),
            });
            Ok(())
        });
        outcome.unwrap_or_else(|error| log::error!("{error}"));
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
        let tree = Arc::clone(&self.tree);
        let finish = move |outcome: Result<Option<String>>, reply: Option<ReplyXattr>| match (outcome, reply) {
            (Ok(Some(value)), Some(reply)) => send_xattr(reply, size, value.as_bytes()),
            (Ok(None), Some(reply)) => reply.error(Errno::ENODATA),
            (Err(error), Some(reply)) => {
                log::error!("{error}");
                reply.error(errno(&error));
            }
            (_, None) => {}
        };
        self.waiting.answer(request, reply, ReplyXattr::error, move || tree.attribute(inode(number), &name), finish);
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
