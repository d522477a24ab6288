//! What the kernel says about the filesystems that files are on.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{major, minor};
use rustix::mount::UnmountFlags;

/// A line of `/proc/self/mountinfo`.
pub(crate) struct Mounted {
    /// `major:minor`
    pub(crate) device: String,
    /// With blanks and backslashes in octal.
    mountpoint: Vec<u8>,
    pub(crate) filesystem: String,
    /// The filesystem's own, with commas between them.
    options: String,
}

impl Mounted {
    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
        let separator = 6 + fields.iter().skip(6).position(|field| *field == b"-")?;
        let text = |at: usize| Some(String::from_utf8_lossy(fields.get(at)?).into_owned());
        let (filesystem, options) = (text(separator + 1)?, text(separator + 3)?);
        Some(Self { device: text(2)?, mountpoint: fields[4].to_vec(), filesystem, options })
    }

    /// The latest mount that passes `test`.
    fn find(test: impl Fn(&Self) -> bool) -> Option<Self> {
        fs::read("/proc/self/mountinfo").ok()?.rsplit(|byte| *byte == b'\n').filter_map(Self::parse).find(test)
    }

    /// The topmost mount on `path`, which must be canonical.
    pub(crate) fn at(path: &Path) -> Option<Self> {
        let escape =
            |byte: &u8| if b" \t\n\\".contains(byte) { format!("\\{byte:03o}").into_bytes() } else { vec![*byte] };
        let wanted: Vec<u8> = path.as_os_str().as_bytes().iter().flat_map(escape).collect();
        Self::find(|mounted| mounted.mountpoint == wanted)
    }

    /// The only user whom a FUSE mount admits, if it has no `allow_other`.
    fn sole_user(&self) -> Option<u32> {
        let mut options = self.options.split(',');
        if options.clone().any(|option| option == "allow_other") {
            return None;
        }
        options.find_map(|option| option.strip_prefix("user_id=")?.parse().ok())
    }
}

/// `None` if the filesystem will not say.
fn filesystem_magic(path: &Path) -> Option<u32> {
    Some(rustix::fs::statfs(path).ok()?.f_type as u32)
}

const FUSE: u32 = 0x6573_5546;
const SMB: [u32; 2] = [0xFF53_4D42, 0xFE53_4D42];
/// NFS, Ceph, 9P, Lustre, AFS and GPFS.
const OTHER_NETWORKS: [u32; 6] = [0x6969, 0x00C3_6400, 0x0102_1997, 0x0BD0_0BD0, 0x6B41_4653, 0x4750_4653];

/// What can be relied on in a filesystem.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filesystem {
    /// FUSE and SMB may make up an inode number each time that the kernel looks a file up.
    pub(crate) keeps_inode_numbers: bool,
    /// Whether a read waits for a server, which may never answer.
    pub(crate) may_stall: bool,
}

impl Filesystem {
    /// `path` is on `device`.
    pub(crate) fn of(path: &Path, device: u64) -> Self {
        // Only filesystems without a disk have the major number 0.
        if major(device) != 0 {
            return Self { keeps_inode_numbers: true, may_stall: false };
        }
        let magic = filesystem_magic(path).unwrap_or(FUSE);
        let makes_up_inodes = magic == FUSE || SMB.contains(&magic);
        Self { keeps_inode_numbers: !makes_up_inodes, may_stall: makes_up_inodes || OTHER_NETWORKS.contains(&magic) }
    }
}

/// The only user who can get at `path`, which is on `device`, whatever its mode says.
pub(crate) fn sole_user(path: &Path, device: u64) -> Option<u32> {
    if filesystem_magic(path).is_some_and(|magic| magic != FUSE) {
        return None;
    }
    let device = format!("{}:{}", major(device), minor(device));
    match Mounted::find(|mounted| mounted.device == device) {
        Some(mounted) => mounted.sole_user(),
        None => Some(super::users::current()),
    }
}

/// Only root may. With `lazily`, a mount that is in use is detached.
pub(crate) fn unmount(path: &Path, lazily: bool) -> io::Result<()> {
    let flags = if lazily { UnmountFlags::NOFOLLOW | UnmountFlags::DETACH } else { UnmountFlags::NOFOLLOW };
    Ok(rustix::mount::unmount(path, flags)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuse_mount_admits_one_user_unless_it_allows_others() {
        let line = r"61 30 0:52 / /a\040b ro,nosuid shared:9 - fuse.rclone s3: rw,user_id=1000,group_id=1000";
        let sole_user = |line: &str| Mounted::parse(line.as_bytes()).unwrap().sole_user();
        assert_eq!([sole_user(line), sole_user(&format!("{line},allow_other"))], [Some(1000), None]);
    }
}
