//! What the kernel says about the filesystems that files are on.

use std::ffi::CString;
use std::fs;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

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
    let (path, mut found) = (CString::new(path.as_os_str().as_bytes()).ok()?, MaybeUninit::<libc::statfs>::uninit());
    // SAFETY: the path ends in NUL, and the struct is read only if the call has filled it.
    unsafe { (libc::statfs(path.as_ptr(), found.as_mut_ptr()) == 0).then(|| found.assume_init().f_type as u32) }
}

const FUSE_MAGIC: u32 = 0x6573_5546;

/// Whether a file on `device`, such as the one at `path`, keeps its inode number. FUSE and SMB may make one up each
/// time that the kernel looks the file up.
pub(crate) fn keeps_inode_numbers(path: &Path, device: u64) -> bool {
    const SMB_MAGICS: [u32; 2] = [0xFF53_4D42, 0xFE53_4D42];
    libc::major(device) != 0
        || filesystem_magic(path).is_some_and(|magic| magic != FUSE_MAGIC && !SMB_MAGICS.contains(&magic))
}

/// The only user who can get at `path`, which is on `device`, whatever its mode says. `user` is known to be able to.
pub(crate) fn sole_user(path: &Path, device: u64, user: u32) -> Option<u32> {
    if filesystem_magic(path).is_some_and(|magic| magic != FUSE_MAGIC) {
        return None;
    }
    let device = format!("{}:{}", libc::major(device), libc::minor(device));
    Mounted::find(|mounted| mounted.device == device).map_or(Some(user), |mounted| mounted.sole_user())
}

pub(crate) fn user() -> u32 {
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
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
