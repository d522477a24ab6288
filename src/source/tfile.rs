//! A bare TFile as the table `key:bytes,value:bytes`.

use std::ops::Range;
use std::sync::Arc;

use crate::engine::Buffer;
use crate::error::{Error, Result};
use crate::format::tfile::{Page, TFile};
use crate::io::file::SourceFile;
use crate::scan::{Entry, Expr};
use crate::source::records::{Group, GroupState, Part, RecordLayout, RecordTable, Sort, TableDescriptor};
use crate::value::{Column, Type, datum};

pub(crate) const KIND: &str = "tfile";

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
pub(crate) fn open(file: &Arc<SourceFile>) -> Result<RecordTable> {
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

pub(crate) fn reopen(descriptor: &TableDescriptor) -> Result<RecordTable> {
    let part = descriptor.parts.first().and_then(|part| Some((part, (*part.files.first()?)?)));
    let (part, stamp) = part.ok_or_else(|| Error::data("a table has no file"))?;
    let file = SourceFile::stat_as_planned(descriptor.root.to_path(), stamp)?;
    Ok(RecordTable { parts: vec![part.to_part(vec![Some(Arc::clone(&file))])], ..open(&file)? })
}
