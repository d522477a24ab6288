//! Finding a table's parts, and making sure that every group has them all.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::description::{GROUP_META, GROUP_SCHEMA, PART_INDEX, PartEntry, PartIndex};
use super::is_denied;
use crate::engine::Engine;
use crate::error::{Context, Error, ErrorKind, Result, ensure};
use crate::format::tfile::TFile;
use crate::io::file::SourceFile;
use crate::io::walk;
use crate::source::records::{GroupState, Part, RecordTable};
use crate::source::{Fault, OnFault};

/// One group's directory.
struct GroupListing {
    manifest: Arc<SourceFile>,
    index: PartIndex,
    /// Its part files, and any that `.meta` lists but that cannot be found.
    files: HashMap<OsString, Result<Arc<SourceFile>>>,
}

pub(super) fn read_index(manifest: &Arc<SourceFile>) -> Result<PartIndex> {
    PartIndex::parse(&TFile::open(manifest)?.meta_block(PART_INDEX)?).in_file(manifest.path())
}

fn is_missing(error: &Error) -> bool {
    error.kind() == ErrorKind::Io(io::ErrorKind::NotFound)
}

/// Zebra skips these names.
fn is_part_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    !name.starts_with(b".") && !name.starts_with(b"_") && !name.starts_with(b"ttt")
}

fn explain_missing_meta(directory: &Path) -> Error {
    let (path, cause): (PathBuf, _) = match (directory.exists(), directory.join(GROUP_SCHEMA).exists()) {
        (false, _) => (directory.to_owned(), "the column group is missing, and the table does not mark it as dropped"),
        (true, false) => (directory.join(GROUP_META), "it is missing; was the table copied without its dot files?"),
        (true, true) => (directory.join(GROUP_META), "it is missing, so the table was never closed and may lack rows"),
    };
    Error::data(cause).within(path.display())
}

impl GroupListing {
    fn read(engine: &Arc<Engine>, directory: &Path, sorted: bool) -> Result<Self> {
        let manifest = SourceFile::stat(engine, directory.join(GROUP_META));
        let manifest =
            manifest.map_err(|error| if is_missing(&error) { explain_missing_meta(directory) } else { error })?;
        let index = read_index(&manifest)?;
        let mut names: HashSet<OsString> = index.entries.iter().map(|entry| entry.name.clone()).collect();
        ensure!(names.len() == index.entries.len(), "{}: it lists a part twice", manifest.path().display());
        // In a sorted table, only what `.meta` lists is a part.
        if !sorted {
            names.extend(walk::names(directory)?.into_iter().filter(|name| is_part_name(name)));
        }
        let mut files = HashMap::with_capacity(names.len());
        for name in names {
            let file = match SourceFile::stat(engine, directory.join(&name)) {
                Err(error) if is_denied(&error) => return Err(error),
                Err(error) if is_missing(&error) => {
                    Err(Error::data("this part is missing, though the group's .meta lists it")
                        .within(directory.join(&name).display()))
                }
                file => file,
            };
            files.insert(name, file);
        }
        Ok(Self { manifest, index, files })
    }

    fn check_same_parts(&self, first: &Self) -> Result<()> {
        let (ours, theirs) = (&self.index.entries, &first.index.entries);
        let same =
            |at: &usize| ours.get(*at).zip(theirs.get(*at)).is_some_and(|(a, b)| a.name == b.name && a.rows == b.rows);
        let Some(at) = (0..ours.len().max(theirs.len())).find(|at| !same(at)) else { return Ok(()) };
        let describe = |entry: Option<&PartEntry>| {
            entry.map_or("no more parts".to_owned(), |entry| {
                format!("{} with {} rows", entry.name.display(), entry.rows)
            })
        };
        let (path, other) = (self.manifest.path().display(), first.manifest.path().display());
        Err(Error::data(format_args!(
            "{path}: it lists {} where {other} lists {}",
            describe(ours.get(at)),
            describe(theirs.get(at))
        )))
    }
}

/// A file that `.meta` does not list must be a part with no rows. Plans that count rows would never look at it.
fn check_empty(file: &Arc<SourceFile>) -> Result<()> {
    match TFile::open_expecting(file, 0) {
        Err(error) if !is_denied(&error) => Err(error.advise("if it is not part of the table, move it out")),
        _ => Ok(()),
    }
}

/// Fills in the parts of `table`, and the state and size of its groups.
pub(super) fn list(engine: &Arc<Engine>, table: &mut RecordTable, on_fault: OnFault<'_>) -> Result<()> {
    let sorted = table.sort.is_some();
    let mut listings: Vec<Option<GroupListing>> = Vec::new();
    for group in &mut table.groups {
        let directory = table.root.join(&group.name);
        let agreeing = |listing: GroupListing| match listings.iter().flatten().next() {
            Some(first) => listing.check_same_parts(first).map(|()| listing),
            None => Ok(listing),
        };
        let listing =
            group.is_live().then(|| GroupListing::read(engine, &directory, sorted).and_then(agreeing)).transpose();
        if let Err(error) = &listing {
            if !is_denied(error) {
                on_fault(Fault::new(directory.join(GROUP_META), error.clone()))?;
            }
            group.state = GroupState::Unreadable(error.clone());
        }
        listings.push(listing.ok().flatten());
    }
    let Some(first) = listings.iter().flatten().next() else {
        let unreadable = table.groups.iter().find_map(|group| match &group.state {
            GroupState::Unreadable(error) if is_denied(error) => Some(error.clone()),
            _ => None,
        });
        return unreadable.map_or(Ok(()), Err);
    };

    let mut entries = first.index.entries.clone();
    if !sorted {
        let listed: HashSet<&OsString> = first.index.entries.iter().map(|entry| &entry.name).collect();
        let unlisted: HashSet<&OsString> =
            listings.iter().flatten().flat_map(|it| it.files.keys()).filter(|name| !listed.contains(name)).collect();
        entries.extend(unlisted.into_iter().map(|name| PartEntry {
            name: name.clone(),
            rows: 0,
            last_key: Box::default(),
        }));
        // Java compares strings by UTF-16 code unit.
        entries.sort_by_cached_key(|entry| entry.name.to_string_lossy().encode_utf16().collect::<Vec<_>>());
    }
    let mut first_row = 0;
    for PartEntry { name, rows, last_key } in entries {
        let mut files = Vec::with_capacity(listings.len());
        for (group, listing) in table.groups.iter_mut().zip(&mut listings) {
            let file = listing.as_mut().and_then(|listing| listing.files.remove(&name));
            let file = file
                .map(|file| file.and_then(|file| if rows == 0 { check_empty(&file).map(|()| file) } else { Ok(file) }));
            if let Some(Err(error)) = &file {
                let path = table.root.join(&group.name).join(&name);
                on_fault(Fault { rows: Some(first_row..first_row + rows), ..Fault::new(path, error.clone()) })?;
            }
            let file = file.and_then(Result::ok);
            group.bytes += file.as_ref().map_or(0, |file| file.len());
            files.push(file);
        }
        table.parts.push(Part { name, rows, first_row, last_key, files });
        first_row += rows;
    }
    for (group, listing) in table.groups.iter_mut().zip(listings) {
        group.manifest = listing.map(|listing| listing.manifest);
    }
    Ok(())
}
