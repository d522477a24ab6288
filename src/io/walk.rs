//! Finding the files below a path, as Hadoop does.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::SourceFile;
use crate::engine::Engine;
use crate::error::{Context, Result, ensure};

/// The names in a directory, in no order.
pub(crate) fn names(directory: &Path) -> Result<Vec<OsString>> {
    let entries = fs::read_dir(directory).in_file(directory)?;
    entries.map(|entry| Ok(entry.in_file(directory)?.file_name())).collect()
}

/// What is at or below a path, sorted by the bytes of the paths.
#[derive(Default)]
pub(crate) struct Walk {
    pub(crate) files: Vec<Arc<SourceFile>>,
    /// The directories that were not entered, because they are tables.
    pub(crate) tables: Vec<PathBuf>,
    /// Files and directories whose names start with `.` or `_`. Like Hadoop, it skips these.
    pub(crate) hidden: Vec<PathBuf>,
}

/// The two halves of a folder's name that is `NAME=VALUE`.
pub(crate) fn partition_of(name: &std::ffi::OsStr) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(b'=', name.as_bytes()).filter(|at| *at > 0)?;
    Some((&name.as_bytes()[..at], &name.as_bytes()[at + 1..]))
}

fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    match name.as_bytes().first() {
        Some(b'.') => true,
        Some(b'_') => partition_of(name).is_none() || !path.is_dir(),
        _ => false,
    }
}

/// `is_table` sees the names in each directory, and may also refuse it.
pub(crate) fn walk(
    engine: &Arc<Engine>,
    root: &Path,
    is_table: impl Fn(&Path, &[OsString]) -> Result<bool>,
) -> Result<Walk> {
    let mut found = Walk::default();
    let mut pending = vec![(root.to_owned(), Vec::new())];
    while let Some((path, mut parents)) = pending.pop() {
        let metadata = fs::metadata(&path).in_file(&path)?;
        if !metadata.is_dir() {
            found.files.push(SourceFile::new(engine, &path, &metadata)?);
            continue;
        }
        let inode = (metadata.dev(), metadata.ino());
        ensure!(!parents.contains(&inode), "{}: a symbolic link leads back to a directory above it", path.display());
        parents.push(inode);
        let names = names(&path)?;
        if is_table(&path, &names)? {
            found.tables.push(path);
            continue;
        }
        for inner in names.into_iter().map(|name| path.join(name)) {
            if is_hidden(&inner) {
                found.hidden.push(inner);
            } else {
                pending.push((inner, parents.clone()));
            }
        }
    }
    found.files.sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
    found.tables.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    found.hidden.sort();
    Ok(found)
}

/// Whether a name is one that a job, a table format or a desktop leaves beside data, and so holds no rows.
pub(crate) fn is_marker(path: &Path) -> bool {
    const NAMES: [&str; 12] = [
        "_SUCCESS",
        "_logs",
        "_metadata",
        "_common_metadata",
        "_spark_metadata",
        "_delta_log",
        "_orc_acid_version",
        ".pig_schema",
        ".pig_header",
        ".DS_Store",
        ".git",
        ".gitignore",
    ];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_note = ["_started_", "_committed_", "._"].iter().any(|start| name.starts_with(start));
    NAMES.contains(&&*name) || is_note || name.ends_with(".crc")
}

/// The first file at or below `hidden` that is neither empty nor a marker. Links to directories are not followed.
pub(crate) fn first_hidden_data(hidden: &[PathBuf]) -> Option<PathBuf> {
    let mut pending: Vec<PathBuf> = hidden.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        if is_marker(&path) {
            continue;
        }
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let Ok(mut names) = names(&path) else { return Some(path) };
            names.sort();
            pending.extend(names.iter().rev().map(|name| path.join(name)));
        } else if path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            return Some(path);
        }
    }
    None
}
