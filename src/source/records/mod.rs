//! Tables whose rows are TFile records, alone, end to end or merged.
//!
//! A [`RecordTable`] is a list of parts, each stored once in every column group. A Zebra table is one, and so is a bare
//! TFile. What the records *mean* is left to a [`RecordLayout`]; this module plans splits, and finds and joins records.

mod descriptor;
pub(crate) mod key;
mod loader;
mod merge;
mod plan;
mod scanner;
mod table;
mod verify;

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use serde_json::json;

pub(crate) use descriptor::{TableDescriptor, restore};
pub(crate) use table::{Group, GroupState, Part, RecordLayout, RecordTable, Sort};

use crate::error::{Error, Result};
use crate::format::tfile::TFile;
use crate::plan::{Location, PlanRequest, Segment, Split};
use crate::scan::{Entry, SOURCE_TABLE};
use crate::source::{Counted, Facts, Fault, ScanRequest, Scanner, Table};
use crate::value::{Column, Type};

/// One or more tables, as a source. A segment's `file` counts the parts of all of them.
pub(crate) struct Union {
    kind: &'static str,
    tables: Vec<RecordTable>,
    /// The first table's columns, then each later table's new ones.
    columns: Vec<Column>,
    /// The number of each table's first part, and then the count of parts.
    first_parts: Vec<usize>,
}

impl Union {
    /// Numbers the tables and their rows end to end.
    pub(crate) fn new(kind: &'static str, mut tables: Vec<RecordTable>) -> Result<Arc<Self>> {
        let mut columns: Vec<Column> = Vec::new();
        let mut seen = std::collections::HashMap::new();
        for (number, table) in tables.iter().enumerate() {
            for column in &table.columns {
                let (first, at) = *seen.entry(&column.name).or_insert((number, columns.len()));
                match columns.get(at) {
                    None => columns.push(column.clone()),
                    Some(known) if known.ty == column.ty => {}
                    Some(known) => {
                        let (ours, theirs) = (table.root.display(), tables[first].root.display());
                        return Err(Error::data(format_args!(
                            "{ours} has the column {column}, but {theirs} has {known}"
                        )));
                    }
                }
            }
        }
        let mut next_row = 0u64;
        for (number, table) in tables.iter_mut().enumerate() {
            table.number = number;
            for part in &mut table.parts {
                part.first_row = next_row;
                let sum = next_row.checked_add(part.rows).filter(|sum| i64::try_from(*sum).is_ok());
                next_row = sum.ok_or_else(|| {
                    Error::data(format_args!("{}: it claims more rows than can be counted", table.root.display()))
                })?;
            }
        }
        Ok(Self::of_numbered(kind, tables, columns))
    }

    fn of_numbered(kind: &'static str, tables: Vec<RecordTable>, columns: Vec<Column>) -> Arc<Self> {
        let mut first_parts = vec![0];
        for table in &tables {
            first_parts.push(first_parts[first_parts.len() - 1] + table.parts.len());
        }
        Arc::new(Self { kind, tables, columns, first_parts })
    }

    /// Which table has part number `file`.
    fn table_of(&self, file: usize) -> usize {
        self.first_parts.partition_point(|first| *first <= file) - 1
    }

    fn part(&self, file: usize) -> (&RecordTable, &Part) {
        let table = self.table_of(file);
        (&self.tables[table], &self.tables[table].parts[file - self.first_parts[table]])
    }

    fn open(&self, file: usize, group: usize) -> Result<TFile> {
        let (table, part) = self.part(file);
        TFile::open_expecting(table.file(part, group)?, part.rows)
    }

    /// PIG-1077: a segment's bytes become record numbers only now, and only through the index of the file that was cut.
    fn records(&self, segment: &Segment) -> Result<Range<u64>> {
        if let Some(exact) = &segment.exact {
            return Ok(exact.start.offset..exact.end.offset);
        }
        let (index, bytes) = (self.open(segment.file, segment.group)?.index, segment.bytes.clone().unwrap_or_default());
        Ok(index.record_near(bytes.start)..index.record_near(bytes.end))
    }

    fn rows(&self) -> u64 {
        self.tables.iter().map(RecordTable::rows).sum()
    }

    /// The order that every table has, if they have the same.
    fn common_sort(&self) -> Option<&Sort> {
        let first = self.tables.first()?.sort.as_ref();
        first.filter(|_| self.tables.iter().all(|table| table.sort.as_ref() == first))
    }
}

impl Table for Union {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn special_column(&self, name: &str) -> Option<Entry> {
        let entry = || Entry { column: Column::new(name, Type::Int), path: Vec::new(), keys: None };
        name.eq_ignore_ascii_case(SOURCE_TABLE).then(entry)
    }

    fn sort_columns(&self, first: usize) -> Vec<usize> {
        let sorts = || self.tables.iter().filter_map(|table| table.sort.as_ref());
        // A table that does not say which columns it is sorted by could be sorted by any.
        let is_among = |name: &String| {
            sorts().any(|sort| sort.columns.is_empty() || sort.columns.iter().take(first).any(|it| it == name))
        };
        (0..self.columns.len()).filter(|at| first > 0 && is_among(&self.columns[*at].name)).collect()
    }

    fn attributes(&self) -> Vec<(&'static str, String)> {
        let mut attributes = Vec::new();
        if let [table] = self.tables.as_slice() {
            attributes.extend(table.storage.clone().map(|hint| ("storage", hint)));
        }
        attributes.extend(self.common_sort().map(|sort| ("sort", sort.columns.join(","))));
        attributes
    }

    fn describe(&self) -> Result<Facts> {
        let mut facts = Facts::new();
        facts.insert("rows".into(), self.rows().into());
        facts.insert("bytes".into(), self.tables.iter().map(RecordTable::bytes).sum::<u64>().into());
        facts.insert("sort".into(), json!(self.common_sort().map(|sort| &sort.columns)));
        if let [RecordTable { storage: Some(hint), .. }] = self.tables.as_slice() {
            facts.insert("storage".into(), hint.as_str().into());
        }
        let (mut groups, mut parts) = (Vec::new(), Vec::new());
        for table in &self.tables {
            groups.extend(
                (0..table.groups.len()).filter(|_| table.storage.is_some()).map(|group| table.describe_group(group)),
            );
            parts.extend(table.parts.iter().map(|part| table.describe_part(part)));
        }
        if !groups.is_empty() {
            facts.insert("groups".into(), groups.into());
        }
        facts.insert("parts".into(), parts.into());
        Ok(facts)
    }

    fn plan(&self, request: &PlanRequest) -> Result<Vec<Split>> {
        plan::plan(self, request)
    }

    fn hash_context(&self, mut hasher: &mut dyn Hasher) {
        for table in &self.tables {
            table.groups.iter().for_each(|group| std::mem::discriminant(&group.state).hash(&mut hasher));
            table.parts.iter().for_each(|part| part.rows.hash(&mut hasher));
        }
    }

    fn locate(&self, segment: &Segment) -> Result<Location> {
        let (table, part) = self.part(segment.file);
        let bytes = match &segment.bytes {
            Some(bytes) => bytes.clone(),
            None => self.open(segment.file, segment.group)?.bytes_of(&self.records(segment)?),
        };
        Ok(Location::new(table.file(part, segment.group)?.path(), &bytes))
    }

    fn numbers_rows(&self) -> bool {
        true
    }

    fn count(&self, split: &Split) -> Result<Counted> {
        let add = |sum: Counted, segment: &Segment| {
            let records = self.records(segment)?;
            let first_row = sum.first_row.or(Some(self.part(segment.file).1.first_row + records.start));
            Ok(Counted { first_row, rows: sum.rows + (records.end - records.start) })
        };
        split.segments.iter().try_fold(Counted { first_row: split.first_row, rows: 0 }, add)
    }

    fn count_all(&self, request: &PlanRequest, splits: &[Split]) -> Result<u64> {
        if request.rows.is_none() && request.keys.is_empty() {
            return Ok(self.rows());
        }
        splits.iter().map(|split| Ok(self.count(split)?.rows)).sum()
    }

    fn descriptor(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
        descriptor::descriptor(self, split)
    }

    fn reader(self: Arc<Self>, request: ScanRequest) -> Result<Box<dyn Scanner>> {
        Ok(Box::new(scanner::UnionScanner::new(self, &request)?))
    }

    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
        self.tables.iter().try_for_each(|table| verify::table(table, report))
    }
}
