//! A real mount, which ends with its test.

use std::fs;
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
    let mut value = vec![0u8; 4096];
    let len = rustix::fs::getxattr(path, format!("user.splitfs.{name}"), &mut value[..]).ok()?;
    value.truncate(len);
    Some(String::from_utf8(value).unwrap())
}
