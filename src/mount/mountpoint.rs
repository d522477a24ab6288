//! Checking a mount point, and unmounting. Nothing here waits on a daemon that may be dead or stuck.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use crate::engine::workers;
use crate::error::{Context, Error, Result, ensure};
use crate::sys::mounts::Mounted;

pub(super) const SUBTYPE: &str = "splitfs";
const INSTALL_FUSE: &str = "install the fuse3 package (on Debian: apt-get install fuse3)";
/// How long `unmount` waits for the daemon to answer, and then to save its index and end.
const PATIENCE: Duration = Duration::from_secs(2);

fn is_ours(mounted: &Mounted) -> bool {
    mounted.filesystem.strip_prefix("fuse.") == Some(SUBTYPE)
}

/// The canonical path, found without asking the filesystem that may be mounted there.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    if let Some((parent, name)) = path.parent().zip(path.file_name()) {
        let candidate = fs::canonicalize(parent)?.join(name);
        if Mounted::at(&candidate).is_some() {
            return Ok(candidate);
        }
    }
    fs::canonicalize(path)
}

/// The daemon's process id, or why it cannot be had.
fn daemon_of(mountpoint: &Path) -> io::Result<libc::pid_t> {
    let (path, (sender, receiver)) = (CString::new(mountpoint.as_os_str().as_bytes())?, mpsc::channel());
    workers::spawn(move || {
        let mut value = [0u8; 16];
        // SAFETY: both strings end in NUL, and the buffer is as long as is stated.
        let len = unsafe {
            libc::getxattr(path.as_ptr(), c"user.splitfs.pid".as_ptr(), value.as_mut_ptr().cast(), value.len())
        };
        let text = usize::try_from(len)
            .map(|len| String::from_utf8_lossy(&value[..len]))
            .map_err(|_| io::Error::last_os_error());
        sender.send(text.and_then(|text| text.parse().map_err(io::Error::other))).ok();
    });
    receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

/// The canonical path of a place where `sources` can be mounted.
pub(super) fn check(given: &Path, sources: &[PathBuf]) -> Result<PathBuf> {
    let shown = given.display();
    let path = resolve(given).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Error::data(format_args!("{shown}: the mount point does not exist; create it with mkdir"))
        }
        _ => Error::from(error).within(&shown),
    })?;
    if let Some(mounted) = Mounted::at(&path).filter(|mounted| mounted.filesystem.starts_with("fuse")) {
        ensure!(
            is_ours(&mounted),
            "{shown}: the mount point is busy: {} is mounted there; unmount that, or use another",
            mounted.filesystem
        );
        let is_dead = daemon_of(&path).is_err_and(|error| error.kind() == io::ErrorKind::NotConnected);
        let state = if is_dead {
            "a stale mount is there, whose daemon has died"
        } else {
            "the mount point is busy: a table is already mounted there"
        };
        return Err(Error::data(format_args!("{shown}: {state}; run `splitfs unmount {shown}` first")));
    }
    ensure!(path.is_dir(), "{shown}: the mount point is not a directory");
    let hides = |source: &&PathBuf| {
        source.starts_with(&path) || fs::canonicalize(source).is_ok_and(|source| source.starts_with(&path))
    };
    if let Some(source) = sources.iter().find(hides) {
        return Err(Error::data(format_args!(
            "{shown}: a mount there would hide the source {}; use an empty directory",
            source.display()
        )));
    }
    ensure!(
        fs::read_dir(&path).in_file(given)?.next().is_none(),
        "{shown}: the mount point is not empty; use an empty directory"
    );
    Ok(path)
}

/// Adds what to do about a mount that failed.
pub(super) fn explain(mountpoint: &Path, error: &io::Error) -> Error {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    let message = error.to_string();
    let (cause, advice) = match device.map_err(|error| error.kind()) {
        Err(io::ErrorKind::NotFound | io::ErrorKind::Unsupported) => {
            ("/dev/fuse is missing", "run `modprobe fuse` as root, or start the container with --device /dev/fuse")
        }
        Err(io::ErrorKind::PermissionDenied) => {
            ("you may not open /dev/fuse", "its usual mode is 0666: ask root to run `chmod 666 /dev/fuse`")
        }
        _ if error.kind() == io::ErrorKind::NotFound => {
            ("fusermount3 is missing, and only root can mount without it", INSTALL_FUSE)
        }
        _ if message.contains("user_allow_other") => {
            ("only root may use --allow-other", "ask root to add the line user_allow_other to /etc/fuse.conf")
        }
        _ => (message.trim(), "you must own the mount point; a container also needs --cap-add SYS_ADMIN"),
    };
    Error::data(format_args!("{}: cannot mount: {cause}; {advice}; `splitfs cat` needs no mount", mountpoint.display()))
}

/// Returns false if the mount is busy and `lazily` is not set.
fn try_unmount(path: &Path, lazily: bool) -> Result<bool> {
    let c_path = CString::new(path.as_os_str().as_bytes()).map_err(io::Error::from)?;
    // SAFETY: the path ends in NUL.
    if unsafe { libc::umount2(c_path.as_ptr(), libc::UMOUNT_NOFOLLOW | if lazily { libc::MNT_DETACH } else { 0 }) } == 0
    {
        return Ok(true);
    }
    match io::Error::last_os_error() {
        error if error.kind() == io::ErrorKind::ResourceBusy => return Ok(false),
        error if error.kind() != io::ErrorKind::PermissionDenied => return Err(error.into()),
        _ => {}
    }
    let helper = Command::new("fusermount3").arg(if lazily { "-uz" } else { "-u" }).arg("--").arg(path).output();
    let helper = helper.map_err(|error| Error::from(error).within("fusermount3").advise(INSTALL_FUSE))?;
    ensure!(helper.status.success() || !lazily, "{}", OsString::from_vec(helper.stderr).to_string_lossy().trim());
    Ok(helper.status.success())
}

/// Unmounts a splitfs mount, alive or not, and nothing else. Returns false if it was in use: it is then gone from
/// the directory tree, and its daemon ends when the last reader does.
pub(crate) fn unmount(given: &Path) -> Result<bool> {
    let path = resolve(given).in_file(given)?;
    ensure!(
        Mounted::at(&path).is_some_and(|mounted| is_ours(&mounted)),
        "{}: no table is mounted there",
        given.display()
    );
    // SAFETY: `pidfd_open` takes no pointer, and what it returns is a descriptor that nothing else owns.
    let watch = |pid: libc::pid_t| unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0) as libc::c_int;
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
    };
    let daemon = daemon_of(&path).ok().and_then(watch);
    if !try_unmount(&path, false).in_file(given)? {
        return try_unmount(&path, true).map(|_| false).in_file(given);
    }
    // A script that mounts again at once should find the sizes saved.
    if let Some(daemon) = daemon {
        let mut ended = libc::pollfd { fd: daemon.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it is given one `pollfd`, and told so.
        unsafe { libc::poll(&raw mut ended, 1, PATIENCE.as_millis() as libc::c_int) };
    }
    Ok(true)
}
