//! One table, as its kind of source describes it.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use crate::error::{Error, Result};
use crate::format::tfile::{Page, TFile};
use crate::io::file::SourceFile;
use crate::scan::{Entry, Expr};
use crate::value::{Column, schema_text};

/// What a table's records mean.
pub(crate) trait RecordLayout: Send + Sync {
    /// How to get each of some entries, whose paths are in the table's own schema. `None` stands for a column that
    /// the table lacks. A slot is the number of a group.
    fn place(&self, entries: &[Option<Entry>]) -> Vec<Expr>;

    /// A page whose values are the tuples of `records`, if those of `page` are not tuples already.
    fn tuples(&self, _page: &Page, _records: Range<u64>) -> Option<Page> {
        None
    }
}

#[derive(Clone, Debug)]
pub(crate) enum GroupState {
    Live,
    Dropped,
    /// That is an error only for those who need it.
    Unreadable(Error),
}

pub(crate) struct Group {
    pub(crate) name: String,
    /// Its physical schema.
    pub(crate) columns: Vec<Column>,
    pub(crate) state: GroupState,
    /// The file that lists its parts.
    pub(crate) manifest: Option<Arc<SourceFile>>,
    /// The length of its parts together.
    pub(crate) bytes: u64,
}

pub(crate) struct Part {
    pub(crate) name: OsString,
    pub(crate) rows: u64,
    /// In the union.
    pub(crate) first_row: u64,
    /// In a sorted table.
    pub(crate) last_key: Box<[u8]>,
    /// By group.
    pub(crate) files: Vec<Option<Arc<SourceFile>>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sort {
    pub(crate) comparator: String,
    /// Empty in Pig 0.5's tables, which do not say.
    pub(crate) columns: Vec<String>,
}

pub(crate) struct RecordTable {
    pub(crate) root: PathBuf,
    /// In the union.
    pub(crate) number: usize,
    pub(crate) columns: Vec<Column>,
    /// The storage hint, if this kind of table has one.
    pub(crate) storage: Option<String>,
    pub(crate) sort: Option<Sort>,
    pub(crate) groups: Vec<Group>,
    pub(crate) parts: Vec<Part>,
    pub(crate) schema_file: Option<Arc<SourceFile>>,
    pub(crate) layout: Arc<dyn RecordLayout>,
}

impl Group {
    pub(crate) fn is_live(&self) -> bool {
        matches!(self.state, GroupState::Live)
    }
}

impl RecordTable {
    /// The directory that it is, or that its one file is in.
    pub(super) fn folder(&self) -> &Path {
        if self.schema_file.is_some() { &self.root } else { self.root.parent().unwrap_or(&self.root) }
    }

    pub(crate) fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).sum()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.groups.iter().map(|group| group.bytes).sum()
    }

    pub(crate) fn file<'a>(&self, part: &'a Part, group: usize) -> Result<&'a Arc<SourceFile>> {
        part.files[group].as_ref().ok_or_else(|| match &self.groups[group].state {
            GroupState::Unreadable(error) => error.clone(),
            _ => Error::data(format_args!(
                "{}: the part is missing",
                self.root.join(&self.groups[group].name).join(&part.name).display()
            )),
        })
    }

    /// Fails if this user may not read `group`. Its first part stands for the others.
    pub(crate) fn probe(&self, group: usize) -> Result<()> {
        if let GroupState::Unreadable(error) = &self.groups[group].state {
            return Err(error.clone());
        }
        self.parts.iter().find_map(|part| part.files[group].as_ref()).map_or(Ok(()), |file| file.probe())
    }

    /// The group that is cheapest to read keys from. Every group has the same.
    pub(crate) fn key_group(&self) -> Option<usize> {
        let readable =
            (0..self.groups.len()).filter(|group| self.groups[*group].is_live() && self.probe(*group).is_ok());
        readable.min_by_key(|group| self.groups[*group].bytes)
    }

    /// Each TFile names its own codec, whatever the hint said. One stands for its group.
    fn codec(file: Option<&Arc<SourceFile>>) -> Option<&'static str> {
        Some(TFile::open(file?).ok()?.index.codec.name())
    }

    pub(super) fn describe_group(&self, number: usize) -> serde_json::Value {
        let group = &self.groups[number];
        json!({
            "name": group.name,
            "state": match group.state {
                GroupState::Dropped => "dropped",
                _ if self.probe(number).is_err() => "unreadable",
                _ => "live",
            },
            "codec": Self::codec(self.parts.iter().find_map(|part| part.files[number].as_ref())),
            "bytes": group.bytes,
            "columns": schema_text(&group.columns),
        })
    }

    pub(super) fn describe_part(&self, part: &Part) -> serde_json::Value {
        let bytes: u64 = part.files.iter().flatten().map(|file| file.len()).sum();
        let mut facts = json!({"name": part.name.to_string_lossy(), "rows": part.rows, "bytes": bytes});
        if self.storage.is_none() {
            facts["codec"] = json!(Self::codec(part.files[0].as_ref()));
        }
        facts
    }
}
