//! Checking a mount point, and unmounting. Nothing here waits on a daemon that may be dead or stuck.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::error::{Context, Error, Result, ensure};
use crate::sys::files;
use crate::sys::mounts::{self, Mounted};
use crate::sys::process::{self, Watched};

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

/// The daemon's process id, or why it cannot be had. No thread may have been started yet.
fn daemon_of(mountpoint: &Path) -> io::Result<i32> {
    let pid_or_errno = || match files::attribute(mountpoint, "user.splitfs.pid") {
        Ok(text) => text.parse().unwrap_or(-libc::EINVAL),
        Err(error) => -error.raw_os_error().unwrap_or(libc::EIO),
    };
    let answer = process::ask_in_child(PATIENCE, pid_or_errno)?.ok_or(io::ErrorKind::TimedOut)?;
    if answer > 0 { Ok(answer) } else { Err(io::Error::from_raw_os_error(-answer)) }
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
    match mounts::unmount(path, lazily) {
        Ok(()) => return Ok(true),
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => return Ok(false),
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error.into()),
        Err(_) => {}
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
    let daemon = daemon_of(&path).ok().and_then(Watched::new);
    if !try_unmount(&path, false).in_file(given)? {
        return try_unmount(&path, true).map(|_| false).in_file(given);
    }
    // A script that mounts again at once should find the sizes saved.
    if let Some(daemon) = daemon {
        daemon.wait_for_end(PATIENCE);
    }
    Ok(true)
}
