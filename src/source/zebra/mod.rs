//! Zebra tables, as Pig 0.5 to 0.12 wrote them: a directory of column groups, each a directory of TFiles.
//!
//! Opening a table reads its descriptions and the lengths of its parts, and checks them against each other, so that
//! a lost part is an error and never fewer rows.

pub(crate) mod description;
pub(crate) mod hint;
mod parts;
pub(crate) mod storage;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

use description::{GROUP_META, GROUP_SCHEMA, GroupSchema, TABLE_SCHEMA, TableSchema};
use storage::{GroupPlan, Remaining, Storage};

use crate::engine::Engine;
use crate::error::{Context, Error, ErrorKind, Result, ensure};
use crate::io::file::{SourceFile, Stamp};
use crate::source::kinds::SourceKind;
use crate::source::records::{self, Group, GroupState, RecordTable, TableDescriptor, Union};
use crate::source::{Fault, Listing, OnFault, ReadOptions, Table};

pub(super) const KIND: SourceKind = SourceKind {
    name: "zebra",
    description: "a Zebra table",
    // A table is a directory, and no file is one.
    recognises: |_| Ok(false),
    open: open_all,
    restore: |line| records::restore(line, reopen),
};

pub(super) fn is_table(path: &Path) -> bool {
    path.join(TABLE_SCHEMA).symlink_metadata().is_ok()
}

/// Fails if a directory with these `names` is a table or a column group, whose files must not be read as they are.
pub(super) fn refuse_pieces(directory: &Path, names: &[OsString]) -> Result<()> {
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let (shown, parent) = (directory.display(), directory.parent().unwrap_or(directory));
    ensure!(
        !has(TABLE_SCHEMA),
        "{shown}: this Zebra table is inside another source; name each table as a source of its own"
    );
    if has(GROUP_SCHEMA) || has(GROUP_META) {
        ensure!(!is_table(parent), "{shown}: this is one column group; the table is {}", parent.display());
        return Err(Error::data(format_args!(
            "{shown}: this is a Zebra column group, but {} is missing; was the table copied without its dot files?",
            parent.join(TABLE_SCHEMA).display()
        )));
    }
    Ok(())
}

fn is_denied(error: &Error) -> bool {
    error.kind() == ErrorKind::Io(io::ErrorKind::PermissionDenied)
}

/// The table with its groups, but no parts yet.
fn describe(root: &Path, schema_file: Arc<SourceFile>) -> Result<RecordTable> {
    let read = || {
        let schema = TableSchema::parse(&schema_file.read_description()?)?;
        let storage = Storage::new(&schema.columns, &schema.hint).within(|| "the storage hint")?;
        let same =
            |(plan, stored): (&GroupPlan, &Vec<_>)| plan.columns.iter().map(|planned| &planned.column).eq(stored);
        let agree = storage.groups.len() == schema.groups.len() && storage.groups.iter().zip(&schema.groups).all(same);
        ensure!(agree, "its column groups are not the ones that its storage hint gives");
        Ok((schema, storage))
    };
    let (schema, storage) = read().in_file(schema_file.path())?;
    let dropped: Vec<bool> =
        storage.groups.iter().map(|plan| root.join(format!(".deleted-{}", plan.name)).is_file()).collect();
    let groups = storage.groups.iter().zip(schema.groups).zip(&dropped).map(|((plan, columns), dropped)| Group {
        name: plan.name.clone(),
        columns,
        state: if *dropped { GroupState::Dropped } else { GroupState::Live },
        manifest: None,
        bytes: 0,
    });
    Ok(RecordTable {
        root: root.to_owned(),
        number: 0,
        columns: schema.columns,
        storage: Some(schema.hint),
        sort: schema.sort,
        groups: groups.collect(),
        parts: Vec::new(),
        schema_file: Some(schema_file),
        layout: Arc::new(Remaining { storage, dropped }),
    })
}

fn open_all(listing: &Listing, options: &ReadOptions, on_fault: OnFault<'_>) -> Result<Arc<dyn Table>> {
    let mut tables = Vec::new();
    for root in &listing.tables {
        let table = open(&listing.engine, root, on_fault)?;
        if options.is_thorough {
            verify_descriptions(&table, on_fault)?;
        }
        tables.push(table);
    }
    Ok(Union::new(&listing.engine, tables)?)
}

fn open(engine: &Arc<Engine>, root: &Path, on_fault: OnFault<'_>) -> Result<RecordTable> {
    let path = root.join(TABLE_SCHEMA);
    ensure!(
        is_table(root) || !root.is_dir(),
        "{}: it is missing; was the table copied without its dot files?",
        path.display()
    );
    let mut table = describe(root, SourceFile::stat(engine, path)?)?;
    parts::list(engine, &mut table, on_fault)?;
    Ok(table)
}

/// Opens only the parts in `descriptor`, and reads no `.meta`.
fn reopen(engine: &Arc<Engine>, descriptor: &TableDescriptor) -> Result<RecordTable> {
    let root = descriptor.root.to_path();
    let stamp = descriptor.schema_file.ok_or_else(|| Error::data("a table has no schema file"))?;
    let mut table = describe(&root, SourceFile::stat_as_planned(engine, root.join(TABLE_SCHEMA), stamp)?)?;
    let file = |group: &mut Group, name: &Path, stamp: Option<Stamp>| {
        let path = root.join(&group.name).join(name);
        if stamp.is_some() && matches!(group.state, GroupState::Dropped) {
            return Err(Error::new(ErrorKind::Changed, "its group has been dropped since the plan was made"))
                .in_file(&path);
        }
        match stamp.map(|stamp| SourceFile::stat_as_planned(engine, path, stamp)).transpose() {
            Err(error) if is_denied(&error) => {
                group.state = GroupState::Unreadable(error);
                Ok(None)
            }
            outcome => outcome,
        }
    };
    for (group, stamp) in table.groups.iter_mut().zip(&descriptor.manifests) {
        group.manifest = file(group, GROUP_META.as_ref(), *stamp)?;
    }
    for part in &descriptor.parts {
        let files =
            table.groups.iter_mut().zip(&part.files).map(|(group, stamp)| file(group, &part.name.to_path(), *stamp));
        table.parts.push(part.to_part(files.collect::<Result<_>>()?));
    }
    Ok(table)
}

/// Checks what reading does not need: each group's `.schema`, and the lengths in its `.meta`.
fn verify_descriptions(table: &RecordTable, on_fault: OnFault<'_>) -> Result<()> {
    for (number, group) in table.groups.iter().enumerate() {
        let directory = table.root.join(&group.name);
        if let GroupState::Unreadable(error) = &group.state
            && is_denied(error)
        {
            on_fault(Fault::new(&directory, error.clone()))?;
        }
        let Some(manifest) = &group.manifest else { continue };
        let path = directory.join(GROUP_SCHEMA);
        let check_schema = |file: Arc<SourceFile>| {
            let schema = file.read_description().and_then(|bytes| GroupSchema::parse(&bytes)).in_file(&path)?;
            let agrees = schema.columns == group.columns && schema.sorted == table.sort.is_some();
            ensure!(agrees, "{}: it disagrees with the table's {TABLE_SCHEMA}", path.display());
            Ok(())
        };
        if let Err(error) = SourceFile::stat(&manifest.engine, path.clone()).and_then(check_schema) {
            on_fault(Fault::new(&path, error))?;
        }
        let listed =
            table.parts.iter().filter(|part| part.rows > 0).map(|part| Some(part.files[number].as_ref()?.len()));
        let claimed = parts::read_index(manifest)?.bytes;
        if let Some(found) = listed.sum::<Option<u64>>().filter(|found| *found != claimed) {
            let error = Error::data(format_args!("its parts should have {claimed} bytes, but they have {found}"));
            on_fault(Fault::new(manifest.path(), error.within(manifest.path().display())))?;
        }
    }
    Ok(())
}
