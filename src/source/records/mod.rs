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

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

pub(crate) use descriptor::{TableDescriptor, restore};
pub(crate) use table::{Group, GroupState, Part, RecordLayout, RecordTable, Sort};

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::format::tfile::TFile;
use crate::plan::{Location, Plan, PlanRequest, Segment, Split};
use crate::source::{Counted, Facts, Fault, Home, Properties, Rows, ScanRequest, Scanner, Table, partly_stored};
use crate::value::Column;

/// One or more tables, as a source. A segment's `file` counts the parts of all of them.
pub(crate) struct Union {
    engine: Arc<Engine>,
    tables: Vec<RecordTable>,
    /// The first table's columns, then each later table's new ones.
    columns: Vec<Column>,
    /// The number of each table's first part, and then the count of parts.
    first_parts: Vec<usize>,
}

impl Union {
    /// Numbers the tables and their rows end to end.
    pub(crate) fn new(engine: &Arc<Engine>, mut tables: Vec<RecordTable>) -> Result<Arc<Self>> {
        let mut columns: Vec<Column> = Vec::new();
        let mut seen = HashMap::new();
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
        Ok(Self::of_numbered(engine, tables, columns))
    }

    fn of_numbered(engine: &Arc<Engine>, tables: Vec<RecordTable>, columns: Vec<Column>) -> Arc<Self> {
        let mut first_parts = vec![0];
        for table in &tables {
            first_parts.push(first_parts[first_parts.len() - 1] + table.parts.len());
        }
        Arc::new(Self { engine: Arc::clone(engine), tables, columns, first_parts })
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

    /// The columns that are among the `first` so many sort columns of any of its tables.
    fn sort_columns(&self, first: usize) -> Vec<usize> {
        let sorts = || self.tables.iter().filter_map(|table| table.sort.as_ref());
        // A table that does not say which columns it is sorted by could be sorted by any.
        let is_unknown = sorts().any(|sort| sort.columns.is_empty());
        let names: HashSet<_> = sorts().flat_map(|sort| sort.columns.iter().take(first)).collect();
        (0..self.columns.len()).filter(|at| is_unknown || names.contains(&self.columns[*at].name)).collect()
    }
}

impl Table for Union {
    fn properties(&self) -> Properties {
        let mut attributes = Vec::new();
        if let [table] = self.tables.as_slice() {
            attributes.extend(table.storage.clone().map(|hint| ("storage", hint)));
        }
        attributes.extend(self.common_sort().map(|sort| ("sort", sort.columns.join(","))));
        let mut context = Xxh3::new();
        for table in &self.tables {
            table.groups.iter().for_each(|group| std::mem::discriminant(&group.state).hash(&mut context));
            table.parts.iter().for_each(|part| part.rows.hash(&mut context));
        }
        Properties {
            columns: self.columns.clone(),
            partly_stored: partly_stored(&self.columns, self.tables.iter().map(|table| &table.columns)),
            rows: Rows::Numbered { total: self.rows() },
            has_table_numbers: true,
            first_sort_columns: self.sort_columns(1),
            sort_columns: self.sort_columns(usize::MAX),
            attributes,
            context: context.finish(),
            ..Properties::default()
        }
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

    fn plan(self: Arc<Self>, request: &PlanRequest) -> Result<Plan> {
        plan::plan(&self, request)
    }

    fn home(&self, segment: &Segment) -> Home<'_> {
        Home { folder: self.part(segment.file).0.folder(), file_number: None }
    }

    fn locate(&self, segment: &Segment) -> Result<Location> {
        let (table, part) = self.part(segment.file);
        let bytes = match &segment.bytes {
            Some(bytes) => bytes.clone(),
            None => self.open(segment.file, segment.group)?.bytes_of(&self.records(segment)?),
        };
        Ok(Location::new(table.file(part, segment.group)?.path(), &bytes))
    }

    fn count(&self, split: &Split) -> Result<Counted> {
        let add = |sum: Counted, segment: &Segment| {
            let records = self.records(segment)?;
            let first_row = sum.first_row.or(Some(self.part(segment.file).1.first_row + records.start));
            Ok(Counted { first_row, rows: sum.rows + (records.end - records.start) })
        };
        split.segments.iter().try_fold(Counted { first_row: split.first_row, rows: 0 }, add)
    }

    fn descriptor(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
        descriptor::descriptor(self, split)
    }

    fn scanner(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn Scanner>> {
        Ok(Arc::new(scanner::UnionScanner::new(self, request)?))
    }

    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
        self.tables.iter().try_for_each(|table| verify::table(table, report))
    }
}
