//! The part of a union that one split needs, saved in its line of a plan.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Part, RecordTable, Union};
use crate::engine::Engine;
use crate::error::{Result, ensure};
use crate::io::file::{JsonPath, SourceFile, Stamp};
use crate::plan::{Segment, Split};
use crate::source::{Restoring, Table};
use crate::value::{parse_schema, schema_text};

#[derive(Serialize, Deserialize)]
struct UnionDescriptor {
    /// Left out where the one table below has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    schema: Option<String>,
    tables: Vec<TableDescriptor>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TableDescriptor {
    pub(crate) root: JsonPath,
    number: usize,
    pub(crate) schema_file: Option<Stamp>,
    /// By group.
    pub(crate) manifests: Vec<Option<Stamp>>,
    pub(crate) parts: Vec<PartDescriptor>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PartDescriptor {
    pub(crate) name: JsonPath,
    first_row: u64,
    rows: u64,
    /// By group.
    pub(crate) files: Vec<Option<Stamp>>,
}

impl PartDescriptor {
    pub(crate) fn to_part(&self, files: Vec<Option<Arc<SourceFile>>>) -> Part {
        Part {
            name: self.name.to_path().into(),
            rows: self.rows,
            first_row: self.first_row,
            last_key: Box::default(),
            files,
        }
    }
}

fn stamp(file: Option<&Arc<SourceFile>>) -> Option<Stamp> {
    file.map(|file| file.stamp())
}

pub(super) fn descriptor(union: &Union, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
    let mut tables: Vec<TableDescriptor> = Vec::new();
    for same_table in split.segments.chunk_by(|a, b| union.table_of(a.file) == union.table_of(b.file)) {
        let table = union.part(same_table[0].file).0;
        let parts = same_table.iter().map(|segment| union.part(segment.file).1).map(|part| PartDescriptor {
            name: JsonPath::new(&part.name),
            first_row: part.first_row,
            rows: part.rows,
            files: part.files.iter().map(|file| stamp(file.as_ref())).collect(),
        });
        tables.push(TableDescriptor {
            root: JsonPath::new(&table.root),
            number: table.number,
            schema_file: stamp(table.schema_file.as_ref()),
            manifests: table.groups.iter().map(|group| stamp(group.manifest.as_ref())).collect(),
            parts: parts.collect(),
        });
    }
    let schema = (union.tables.len() != 1 || tables.is_empty()).then(|| schema_text(&union.columns));
    let segments = split.segments.iter().enumerate().map(|(file, segment)| Segment { file, ..segment.clone() });
    Ok((serde_json::to_value(UnionDescriptor { schema, tables })?, segments.collect()))
}

/// The union that [`descriptor`] described. `reopen` opens one table without listing it.
pub(crate) fn restore(
    Restoring { engine, descriptor, segments, .. }: Restoring<'_>,
    reopen: fn(&Arc<Engine>, &TableDescriptor) -> Result<RecordTable>,
) -> Result<Arc<dyn Table>> {
    let descriptor: UnionDescriptor = serde_json::from_value(descriptor)?;
    let tables = descriptor
        .tables
        .iter()
        .map(|descriptor| Ok(RecordTable { number: descriptor.number, ..reopen(engine, descriptor)? }))
        .collect::<Result<Vec<_>>>()?;
    let columns = match (&descriptor.schema, tables.first()) {
        (Some(schema), None) if schema.is_empty() => Vec::new(),
        (Some(schema), _) => parse_schema(schema)?,
        (None, table) => table.map(|table| table.columns.clone()).unwrap_or_default(),
    };
    // A plan is a text file, so nothing in it is taken on trust.
    let agrees = |table: &RecordTable| table.columns.iter().all(|column| columns.contains(column));
    ensure!(
        descriptor.schema.is_none() && tables.len() == 1 || tables.iter().all(agrees),
        "its schema is not its tables'"
    );
    let union = Union::of_numbered(engine, tables, columns);
    for segment in segments {
        ensure!(segment.file < union.first_parts[union.tables.len()], "a segment has no part");
        let (table, part) = union.part(segment.file);
        let fits = segment
            .exact
            .as_ref()
            .is_none_or(|exact| exact.start.offset <= exact.end.offset && exact.end.offset <= part.rows);
        let counts = part.first_row.checked_add(part.rows).is_some() && part.files.len() == table.groups.len();
        ensure!(fits && counts && segment.group < table.groups.len(), "a segment does not fit its part");
    }
    Ok(union)
}
