//! A bare TFile as the table `key:bytes,value:bytes`.

use std::ops::Range;
use std::sync::Arc;

use super::kinds::SourceKind;
use super::{Fault, Listing, OnFault, ReadOptions, Table};
use crate::engine::{Buffer, Engine};
use crate::error::{Error, Result};
use crate::format::tfile::{MAGIC, Page, Records, TFile, ValueCursor};
use crate::io::file::SourceFile;
use crate::scan::{Entry, Expr};
use crate::source::records::{self, Group, GroupState, Part, RecordLayout, RecordTable, Sort, TableDescriptor, Union};
use crate::value::{Column, Type, datum};

pub(super) const KIND: SourceKind = SourceKind {
    name: "tfile",
    description: "a TFile",
    recognises: |start| Ok(start.bytes.starts_with(&MAGIC)),
    open: open_all,
    restore: |line| records::restore(line, reopen),
};

/// Whether a TFile's first value is a Pig tuple, as in a Zebra part.
pub(super) fn holds_tuples(file: &Arc<SourceFile>) -> Option<bool> {
    let index = TFile::open(file).ok()?.index;
    let mut records =
        Records::new(index.codec.decoder(file, index.blocks.first()?.stored.clone()), ValueCursor::default());
    let mut start = Buffer::default();
    records.next_key().ok()?;
    records.value(3, Some(&mut start)).ok()?;
    Some(*start == [datum::TUPLE, 0, 0])
}

struct Pairs;

impl RecordLayout for Pairs {
    fn place(&self, entries: &[Option<Entry>]) -> Vec<Expr> {
        let stored = |entry: &Entry| Expr::Stored { slot: 0, column: entry.path[0], fields: Vec::new() };
        entries.iter().map(|entry| entry.as_ref().map_or(Expr::Null, stored)).collect()
    }

    fn tuples(&self, page: &Page, records: Range<u64>) -> Option<Page> {
        let mut bytes = Buffer::default();
        let mut ends = Vec::with_capacity((records.end - records.start) as usize);
        for record in records.clone() {
            let value = page.value(record);
            datum::put(&mut bytes, datum::TUPLE, 2u32.to_be_bytes());
            datum::put_bytes(&mut bytes, page.key(record));
            datum::put_bytes(&mut bytes, &page.bytes()[value.start as usize..value.end as usize]);
            ends.push(bytes.len() as u32);
        }
        Some(Page::of_values(bytes, &ends, records.start))
    }
}

/// Each file is a table of its own, so that sorted files can be merged.
fn open_all(listing: &Listing, _: &ReadOptions, on_fault: OnFault<'_>) -> Result<Arc<dyn Table>> {
    let mut tables = Vec::new();
    for start in &listing.files {
        match open(&start.file) {
            Ok(table) => tables.push(table),
            Err(error) => on_fault(Fault::new(start.file.path(), error))?,
        }
    }
    Ok(Union::new(&listing.engine, tables)?)
}

fn open(file: &Arc<SourceFile>) -> Result<RecordTable> {
    let index = TFile::open(file)?.index;
    let part = Part {
        name: file.path().file_name().unwrap_or_default().to_owned(),
        rows: index.records(),
        first_row: 0,
        last_key: index.blocks.last().map(|block| block.last_key.clone()).unwrap_or_default(),
        files: vec![Some(Arc::clone(file))],
    };
    let columns = vec![Column::new("key", Type::Bytes), Column::new("value", Type::Bytes)];
    let sort = Sort { comparator: index.comparator.clone(), columns: vec!["key".to_owned()] };
    Ok(RecordTable {
        root: file.path().to_owned(),
        number: 0,
        groups: vec![Group {
            name: String::new(),
            columns: columns.clone(),
            state: GroupState::Live,
            manifest: None,
            bytes: file.len(),
        }],
        columns,
        storage: None,
        sort: (!sort.comparator.is_empty()).then_some(sort),
        parts: vec![part],
        schema_file: None,
        layout: Arc::new(Pairs),
    })
}

fn reopen(engine: &Arc<Engine>, descriptor: &TableDescriptor) -> Result<RecordTable> {
    let part = descriptor.parts.first().and_then(|part| Some((part, (*part.files.first()?)?)));
    let (part, stamp) = part.ok_or_else(|| Error::data("a table has no file"))?;
    let file = SourceFile::stat_as_planned(engine, descriptor.root.to_path(), stamp)?;
    Ok(RecordTable { parts: vec![part.to_part(vec![Some(Arc::clone(&file))])], ..open(&file)? })
}
