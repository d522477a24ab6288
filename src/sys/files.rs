//! What `std::fs` lacks.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{Advice, CWD, FallocateFlags, RenameFlags};

/// An access control list can shut out users whom the mode admits.
pub(crate) fn has_acl(path: &Path) -> bool {
    rustix::fs::getxattr_query(path, "system.posix_acl_access").is_ok_and(|len| len > 0)
}

/// Stops a directory from handing an access control list down to what is made in it.
pub(crate) fn remove_default_acl(directory: &File) {
    // It most often has none.
    rustix::fs::fremovexattr(directory, "system.posix_acl_default").ok();
}

/// The value of a short extended attribute.
pub(crate) fn attribute(path: &Path, name: &str) -> io::Result<String> {
    let mut value = [0u8; 64];
    let len = rustix::fs::getxattr(path, name, &mut value)?;
    Ok(String::from_utf8_lossy(&value[..len]).into_owned())
}

/// Many network filesystems refuse this, whatever the names.
pub(crate) fn rename_without_replacing(from: &Path, to: &Path) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
}

/// A network filesystem may report only now that it could not store the file.
pub(crate) fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

/// Sets the disk to work on what has been written, and does not wait for it.
pub(crate) fn start_writeback(file: &File) {
    // SAFETY: it takes no pointer.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Waits until everything on the filesystem of `file` is on the disk.
pub(crate) fn sync_filesystem(file: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(file)?)
}

/// Asks that the next read of `file` go to its filesystem, and not to the page cache.
pub(crate) fn drop_cached_pages(file: &File) {
    rustix::fs::fadvise(file, 0, None, Advice::DontNeed).ok();
}

/// Gives back the disk space of some bytes, where the filesystem can.
pub(crate) fn punch_hole(file: &File, bytes: &Range<u64>) {
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    rustix::fs::fallocate(file, flags, bytes.start, bytes.end - bytes.start).ok();
}

/// Does nothing if `file` is no pipe.
pub(crate) fn set_pipe_size(file: &File, size: usize) {
    rustix::pipe::fcntl_setpipe_size(file, size).ok();
}
