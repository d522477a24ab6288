//! An open source: a table of any kind, with its partitions and the schema that the user has declared.

use std::path::PathBuf;
use std::sync::Arc;

use super::text::TextOptions;
use super::{Kind, Partitions, Properties, Rows, Table};
use crate::engine::Engine;
use crate::error::{Context, Error, Result};
use crate::limits;
use crate::scan::{Entry, EntryKind, SOURCE_TABLE};
use crate::value::coerce::match_up;
use crate::value::{Column, Type};

/// How the user has said that a source is to be read.
#[derive(Clone, Default)]
pub(crate) struct ReadOptions {
    pub(crate) kind: Option<Kind>,
    pub(crate) schema: Option<Vec<Column>>,
    pub(crate) ignores_partitions: bool,
    pub(crate) text: TextOptions,
    /// One of the options for text that was given.
    pub(crate) text_option: Option<&'static str>,
    /// Opening also checks what reading does not need.
    pub(crate) is_thorough: bool,
}

pub(crate) struct Source {
    pub(crate) engine: Arc<Engine>,
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) kind: Kind,
    pub(crate) table: Arc<dyn Table>,
    pub(crate) properties: Properties,
    pub(crate) partitions: Partitions,
    /// Under `--schema`: for each of its columns, which stored one that is.
    pub(crate) declared: Option<Vec<usize>>,
    /// Its own, and then a column for each partition.
    pub(crate) columns: Vec<Column>,
    own: usize,
}

impl Source {
    pub(crate) fn new(
        engine: &Arc<Engine>,
        roots: Vec<PathBuf>,
        kind: Kind,
        table: Arc<dyn Table>,
        partitions: Partitions,
        schema: Option<Vec<Column>>,
    ) -> Result<Arc<Self>> {
        let properties = table.properties();
        let declare = |schema: &Vec<Column>| match properties.rows {
            Rows::None => Err(Error::usage(format_args!("--schema is for rows, and this is {}", kind.description))),
            // Text that has no header line has no rows either.
            _ if properties.columns.is_empty() => Ok((0..schema.len()).collect()),
            _ => match_up(schema, &properties.columns, "declare all that are stored, and no partition"),
        };
        let declared = match (schema.as_ref().map(declare).transpose(), roots.first()) {
            (outcome, Some(root)) => outcome.in_file(root)?,
            (outcome, None) => outcome?,
        };
        if let Some(name) = partitions.names.iter().find(|name| properties.partly_stored.contains(name)) {
            let root = roots.first().map_or(String::new(), |root| format!("{}: ", root.display()));
            return Err(Error::data(format_args!(
                "{root}only some partitions store the column `{name}`; read them apart, or use --no-partitions"
            )));
        }
        let mut columns = schema.unwrap_or_else(|| properties.columns.clone());
        let own = columns.len();
        for name in partitions.names.iter().filter(|_| properties.rows != Rows::None) {
            if !columns.iter().chain(&properties.columns).any(|column| column.name == *name) {
                columns.push(Column::new(name, Type::String));
            }
        }
        Ok(Arc::new(Self {
            engine: Arc::clone(engine),
            roots,
            kind,
            table,
            properties,
            partitions,
            declared,
            columns,
            own,
        }))
    }

    /// The same source for a view that shows a header, if that changes how it is read.
    pub(crate) fn headed(&self) -> Result<Option<Arc<Self>>> {
        let Some(table) = self.table.headed().transpose()? else { return Ok(None) };
        let schema = self.declared.is_some().then(|| self.own_columns().to_vec());
        Self::new(&self.engine, self.roots.clone(), self.kind, table, self.partitions.clone(), schema).map(Some)
    }

    pub(crate) fn own_columns(&self) -> &[Column] {
        &self.columns[..self.own]
    }

    pub(crate) fn partition_columns(&self) -> &[Column] {
        &self.columns[self.own..]
    }

    /// Which stored column one of its own is.
    pub(crate) fn stored_position(&self, own: usize) -> usize {
        self.declared.as_ref().and_then(|stored| stored.get(own).copied()).unwrap_or(own)
    }

    /// What a `--columns` list selects.
    pub(crate) fn entries(&self, list: &str) -> Result<Vec<Entry>> {
        let mut entries = Entry::parse_list(list, &self.columns, |name| self.special_entry(name))?;
        for entry in &mut entries {
            if self.partition_columns().contains(&entry.column) {
                entry.kind = EntryKind::Partition;
            }
        }
        Ok(entries)
    }

    fn special_entry(&self, name: &str) -> Option<Entry> {
        if self.properties.has_table_numbers && name.eq_ignore_ascii_case(SOURCE_TABLE) {
            let column = Column::new(name, Type::Int);
            return Some(Entry { kind: EntryKind::TableNumber, column, path: Vec::new(), keys: None });
        }
        let at: usize = name.strip_prefix('$')?.parse().ok()?;
        let ty = self.own_columns().get(at).map_or(Type::String, |column| column.ty.clone());
        (self.properties.has_positions && at < limits::COLUMNS).then(|| Entry::whole(at, Column::new(name, ty)))
    }

    /// The least that can be read to learn where the rows are.
    pub(crate) fn cheapest_entry(&self) -> Entry {
        let first = self.properties.columns.first().cloned().unwrap_or_else(|| Column::new("$0", Type::String));
        self.special_entry(SOURCE_TABLE).unwrap_or_else(|| Entry::whole(0, first))
    }
}
