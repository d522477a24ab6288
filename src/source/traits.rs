//! What a kind of source provides.
//!
//! A [`Table`] has been listed, and can plan. A [`Scanner`] is a table under one projection. It cuts a split into
//! [`Piece`]s of about half a megabyte, which is the only step that runs on one thread. Any thread can then turn a
//! piece into rows, and a piece can be had again from its [`Span`] alone: spans are a mount's seek points.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::RawBytes;
use crate::codec::Position;
use crate::engine::Buffer;
use crate::error::{Error, ErrorKind, Result};
use crate::io::file::SourceFile;
use crate::plan::{Location, Plan, PlanRequest, Segment, Split};
use crate::scan::Entry;
use crate::value::{Column, Sink, Type};

/// Names and values, in the order in which they are shown.
pub(crate) type Facts = serde_json::Map<String, serde_json::Value>;

pub(crate) trait Table: Send + Sync {
    fn properties(&self) -> Properties;

    /// The same table for a view that shows a header, if that changes how it is read.
    fn headed(&self) -> Option<Result<Arc<dyn Table>>> {
        None
    }

    /// What `info` shows after the kind.
    fn describe(&self) -> Result<Facts>;

    fn plan(self: Arc<Self>, request: &PlanRequest) -> Result<Plan>;

    /// It reads nothing.
    fn home(&self, segment: &Segment) -> Home<'_>;

    fn locate(&self, segment: &Segment) -> Result<Location>;

    /// For a table without rows, which may name its splits. Names must rise through the plan.
    fn label(&self, _split: &Split) -> Option<Label> {
        None
    }

    fn count(&self, split: &Split) -> Result<Counted>;

    /// All that another process needs to read `split` without listing the source: a description of only the files
    /// that it uses, and its segments, numbered within that description.
    fn descriptor(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)>;

    fn scanner(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn Scanner>>;

    /// Reads everything, and reports each fault.
    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()>;
}

/// What is known of a table without reading its rows.
#[derive(Default)]
pub(crate) struct Properties {
    /// Empty if the columns have no names.
    pub(crate) columns: Vec<Column>,
    /// The names of those that only some of its files store.
    pub(crate) partly_stored: Vec<String>,
    pub(crate) rows: Rows,
    /// Whether `$N` is a row's field number N, even past the last column.
    pub(crate) has_positions: bool,
    /// Whether `source_table` numbers the tables of a union.
    pub(crate) has_table_numbers: bool,
    /// For a table whose rows are bytes already.
    pub(crate) raw: Option<RawForm>,
    /// The columns that `--keys` could seek by, and those that `--merge` could order by.
    pub(crate) first_sort_columns: Vec<usize>,
    pub(crate) sort_columns: Vec<usize>,
    /// Attributes of a mount's root that only this kind has.
    pub(crate) attributes: Vec<(&'static str, String)>,
    /// A hash of whatever rows depend on, other than options and the files that they are read from.
    pub(crate) context: u64,
}

/// The names of those `columns` that one of `schemas` lacks.
pub(crate) fn partly_stored<'a>(
    columns: &[Column],
    schemas: impl ExactSizeIterator<Item = &'a Vec<Column>>,
) -> Vec<String> {
    let (all, mut counts) = (schemas.len(), HashMap::<&str, usize>::new());
    for column in schemas.flatten() {
        *counts.entry(&column.name).or_default() += 1;
    }
    let names = columns.iter().map(|column| &column.name);
    names.filter(|name| counts.get(name.as_str()).copied().unwrap_or(0) < all).cloned().collect()
}

/// What a row's id is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Rows {
    /// Its number. Such rows can be counted without being read.
    Numbered { total: u64 },
    /// Its place in its file.
    Placed,
    /// The splits are only bytes.
    #[default]
    None,
}

impl Rows {
    pub(crate) fn id_type(self) -> Type {
        if self.are_numbered() { Type::Long } else { Type::String }
    }

    pub(crate) fn are_numbered(self) -> bool {
        matches!(self, Self::Numbered { .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RawForm {
    /// Of the files of its splits.
    pub(crate) suffix: &'static str,
    pub(crate) rows_may_hold_line_ends: bool,
}

/// Where a segment's rows are kept.
pub(crate) struct Home<'a> {
    /// The folder that holds their file, or that is their table. Partitions follow from it.
    pub(crate) folder: &'a Path,
    /// For [`Rows::Placed`]: the file's number in the sources end to end.
    pub(crate) file_number: Option<u64>,
}

pub(crate) struct Label {
    pub(crate) name: OsString,
    pub(crate) attributes: Vec<(&'static str, String)>,
}

/// A split's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counted {
    pub(crate) first_row: Option<u64>,
    pub(crate) rows: u64,
}

/// Something wrong with a source.
pub(crate) struct Fault {
    pub(crate) path: PathBuf,
    /// The number of a TFile's block.
    pub(crate) block: Option<usize>,
    /// The part of the file that is affected.
    pub(crate) bytes: Option<Range<u64>>,
    /// The rows that are affected, numbered across the table.
    pub(crate) rows: Option<Range<u64>>,
    pub(crate) error: Error,
}

impl Fault {
    pub(crate) fn new(path: impl Into<PathBuf>, error: Error) -> Self {
        Self { path: path.into(), block: None, bytes: None, rows: None, error }
    }
}

/// Decides what a fault found while opening a source leads to: return its error to stop, or `Ok` to go on without
/// whatever it spoils.
pub(crate) type OnFault<'a> = &'a mut dyn FnMut(Fault) -> Result<()>;

/// What a scanner is wanted for.
#[derive(Default)]
pub(crate) struct ScanRequest {
    /// `None` is every column.
    pub(crate) entries: Option<Vec<Entry>>,
    /// If there are any: the types that the stored columns will be coerced to. Text is best parsed as those.
    pub(crate) types: Vec<Type>,
    /// Rows are wanted as stored: each is one `bytes` datum, line end included.
    pub(crate) raw: bool,
    /// About how much text will be added to each row. If any is, raw rows too are wanted one by one.
    pub(crate) added_bytes: usize,
    pub(crate) header: bool,
    pub(crate) merge: bool,
    /// Pieces will be asked for again, so it pays to remember how to get back to them.
    pub(crate) revisited: bool,
}

impl ScanRequest {
    /// Whether the stored bytes are passed on with no look at their rows.
    pub(crate) fn is_verbatim(&self) -> bool {
        self.raw && self.added_bytes == 0
    }

    /// The most that names, nulls and added columns are likely to add to the text of a row, however short it is.
    pub(crate) fn row_overhead(&self, columns: &[Column]) -> usize {
        // In JSON, apart from its name.
        const NULL: usize = 8;
        let own = if self.raw { 0 } else { columns.iter().map(|column| column.name.len() + NULL).sum() };
        own + self.added_bytes
    }
}

pub(crate) trait Scanner: Send + Sync {
    /// The columns of its rows. Text rows may have more.
    fn columns(&self) -> &[Column];

    /// The files that `split` is read from, those of its segments first and in their order.
    fn files(&self, split: &Split) -> Vec<Arc<SourceFile>>;

    /// The files that every split depends on, such as a schema.
    fn shared_files(&self) -> Vec<Arc<SourceFile>> {
        Vec::new()
    }

    /// It reads nothing.
    fn cost(&self, split: &Split) -> Cost;

    /// All the pieces of `split`, or only those of some `spans` that follow one another. For speed the latter may
    /// skip the source's checksums, so their text must be compared with the first time's, unless
    /// [`RawBytes::parts`] gave the spans.
    fn pieces(self: Arc<Self>, split: &Split, spans: Option<Vec<Span>>) -> Pieces;

    /// For a table that has a [`RawForm`].
    fn raw(&self) -> Option<&dyn RawBytes> {
        None
    }
}

/// What a scan of one split takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) running_memory: usize,
    /// What it holds between pieces.
    pub(crate) paused_memory: usize,
    /// Whether its pieces come from a stream, so that two readers of it only slow each other.
    pub(crate) is_sequential: bool,
}

/// Which rows a piece holds, in its source's own terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Span {
    /// Which of the split's segments.
    pub(crate) segment: usize,
    pub(crate) range: Range<Position>,
}

/// Some rows, with whatever was found out or read while cutting them.
pub(crate) trait Piece: Send {
    fn span(&self) -> Span;

    fn scan(self: Box<Self>, sink: &mut dyn Sink) -> Result<()>;

    /// Only the pieces of a [verbatim](ScanRequest::is_verbatim) scanner are asked.
    fn into_bytes(self: Box<Self>) -> Result<Buffer> {
        Err(Error::new(ErrorKind::Internal, "this source has no raw form"))
    }
}

/// A scanner may load up to this many of the spans that it is given at once. Stopping between them wastes that work.
pub(crate) const PIECES_TOGETHER: usize = 8;

pub(crate) type Pieces = Box<dyn Iterator<Item = Result<Box<dyn Piece>>> + Send>;

/// The pieces, or the error in place of the first.
pub(crate) fn or_fail(pieces: Result<Pieces>) -> Pieces {
    pieces.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

/// The pieces that `next` gives, until it gives none.
pub(crate) fn pieces_from<P: Piece + 'static>(mut next: impl FnMut() -> Result<Option<P>> + Send + 'static) -> Pieces {
    Box::new(std::iter::from_fn(move || next().map(|piece| Some(Box::new(piece?) as _)).transpose()))
}

/// The spans of each segment in turn.
pub(crate) fn by_segment(spans: &[Span]) -> std::vec::IntoIter<Vec<Span>> {
    spans.chunk_by(|a, b| a.segment == b.segment).map(<[Span]>::to_vec).collect::<Vec<_>>().into_iter()
}
