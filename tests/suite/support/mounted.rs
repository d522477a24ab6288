//! A real mount, which ends with its test.

use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{BINARY, Scratch, succeeded};

pub(crate) struct Mounted {
    pub(crate) root: PathBuf,
    _scratch: Scratch,
}

impl Mounted {
    pub(crate) fn new(sources: &[impl AsRef<Path>], options: &str) -> Self {
        let scratch = Scratch::new();
        let root = scratch.path("mnt");
        fs::create_dir(&root).unwrap();
        let mut command = Command::new(BINARY);
        command.args(["mount", "--memory", "16M", "--cache-dir"]).arg(scratch.path("cache"));
        command.args(options.split_whitespace()).args(sources.iter().map(AsRef::as_ref)).arg(&root);
        succeeded(command.output().unwrap());
        Self { root, _scratch: scratch }
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let output = Command::new(BINARY).arg("unmount").arg(&self.root).output().unwrap();
        if !std::thread::panicking() {
            succeeded(output);
        }
    }
}

/// The attribute `user.splitfs.NAME`.
pub(crate) fn attribute(path: &Path, name: &str) -> Option<String> {
    let (path, name) = (CString::new(path.as_os_str().as_bytes()), CString::new(format!("user.splitfs.{name}")));
    let (path, name, mut value) = (path.unwrap(), name.unwrap(), vec![0u8; 4096]);
    // SAFETY: both strings end in NUL, and `value` has the length that is given.
    let len = unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len()) };
    value.truncate(len.try_into().ok()?);
    Some(String::from_utf8(value).unwrap())
}
