//! What a kind of source provides.
//!
//! A [`Table`] has been listed, and can plan. A [`Scanner`] is a source under one projection. It cuts a split into
//! [`Piece`]s of about half a megabyte, which is the only step that runs on one thread. Any thread can then turn a
//! piece into rows, and a piece can be had again from its [`Span`] alone: spans are a mount's seek points.

use std::any::Any;
use std::ffi::OsString;
use std::hash::Hasher;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::RawDialect;
use crate::codec::Position;
use crate::engine::Buffer;
use crate::error::{Error, ErrorKind, Result};
use crate::io::file::SourceFile;
use crate::plan::{Location, PlanRequest, Segment, Split};
use crate::scan::Entry;
use crate::value::{Column, Sink};

/// Names and values, in the order in which they are shown.
pub(crate) type Facts = serde_json::Map<String, serde_json::Value>;

/// A split's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counted {
    pub(crate) first_row: Option<u64>,
    pub(crate) rows: u64,
}

/// What a reader is wanted for.
pub(crate) struct ScanRequest {
    /// `None` is every column.
    pub(crate) entries: Option<Vec<Entry>>,
    /// Rows are wanted as stored: each is one `bytes` datum, line end included.
    pub(crate) raw: bool,
    /// Rows are wanted one by one, for a column to be added to them.
    pub(crate) numbered: bool,
    pub(crate) header: bool,
    pub(crate) merge: bool,
    /// Pieces will be asked for again, so it pays to remember how to get back to them.
    pub(crate) revisited: bool,
}

impl ScanRequest {
    /// The most that names, nulls and added columns are likely to add to the text of a row, however short it is.
    pub(crate) fn row_overhead(&self, columns: &[Column]) -> usize {
        const ADDED_COLUMNS: usize = 128;
        // In JSON, apart from its name.
        const NULL: usize = 8;
        let nulls = columns.iter().filter(|_| !self.raw).map(|column| column.name.len() + NULL);
        nulls.sum::<usize>() + usize::from(self.numbered) * ADDED_COLUMNS
    }
}

pub(crate) trait Table: Send + Sync {
    /// `zebra`, `text`, `tfile`, ...
    fn kind(&self) -> &'static str;

    /// Empty if the columns have no names.
    fn columns(&self) -> &[Column];

    /// The entry for a name that means something to this kind of source, such as `$3`.
    fn special_column(&self, _name: &str) -> Option<Entry> {
        None
    }

    /// For a source whose rows are bytes already: the suffix of their files.
    fn raw_suffix(&self) -> Option<&'static str> {
        None
    }

    /// Whether a row as stored may hold line ends.
    fn is_quoted(&self) -> bool {
        false
    }

    /// The same source for a view that shows a header, if that changes how it is read.
    fn with_header(&self) -> Option<Result<Arc<dyn Table>>> {
        None
    }

    /// The columns that are among the `first` so many sort columns of any of its tables.
    fn sort_columns(&self, _first: usize) -> Vec<usize> {
        Vec::new()
    }

    /// Attributes of the mount's root that only this kind has. They cost no reading.
    fn attributes(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// What `info` shows after the kind.
    fn describe(&self) -> Result<Facts>;

    /// At least one split, unless the source names its splits.
    fn plan(&self, request: &PlanRequest) -> Result<Vec<Split>>;

    /// Feeds `hasher` whatever rows depend on, other than options and the files that they are read from.
    fn hash_context(&self, _hasher: &mut dyn Hasher) {}

    fn locate(&self, segment: &Segment) -> Result<Location>;

    /// Whether rows have numbers, and so can be counted without being read.
    fn numbers_rows(&self) -> bool {
        false
    }

    /// Whether its splits are made of rows at all.
    fn has_rows(&self) -> bool {
        true
    }

    fn count(&self, split: &Split) -> Result<Counted>;

    /// The rows of all of `splits`, which are its whole plan under `request`.
    fn count_all(&self, _request: &PlanRequest, splits: &[Split]) -> Result<u64> {
        splits.iter().map(|split| Ok(self.count(split)?.rows)).sum()
    }

    /// A split's file name, if the source chooses it. Names must rise through the plan.
    fn name(&self, _split: &Split) -> Option<OsString> {
        None
    }

    /// Attributes of a split that only this kind has.
    fn split_attributes(&self, _split: &Split) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// For rows whose id is a place in a file: that file's number in the sources end to end.
    fn file_number(&self, _segment: &Segment) -> Option<u64> {
        None
    }

    /// All that another process needs to read `split` without listing the source: a description of only the files
    /// that it uses, and its segments, numbered within that description.
    fn descriptor(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)>;

    fn reader(self: Arc<Self>, request: ScanRequest) -> Result<Box<dyn Scanner>>;

    /// Reads everything, and reports each fault.
    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()>;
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

/// Which rows a piece holds, in its source's own terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Span {
    /// Which of the split's segments.
    pub(crate) segment: usize,
    pub(crate) range: Range<Position>,
}

pub(crate) struct Piece {
    pub(crate) span: Span,
    /// Whatever the reader found out or read while cutting it.
    payload: Box<dyn Any + Send>,
}

impl Piece {
    pub(crate) fn new(span: Span, payload: impl Any + Send) -> Self {
        Self { span, payload: Box::new(payload) }
    }

    pub(crate) fn open<T: Any>(self) -> Result<(Span, T)> {
        let payload =
            self.payload.downcast().map_err(|_| Error::new(ErrorKind::Internal, "a piece of another reader"))?;
        Ok((self.span, *payload))
    }
}

pub(crate) type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece>> + Send + 'a>;

/// The pieces, or the error in place of the first.
pub(crate) fn or_fail(pieces: Result<Pieces<'_>>) -> Pieces<'_> {
    pieces.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

/// Bytes of a split that need no rendering.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Extent {
    /// Part of the file of one of the split's segments.
    Stored {
        segment: usize,
        bytes: Range<u64>,
    },
    Literal(Vec<u8>),
}

/// A way to a raw split's size that is cheaper than producing it.
pub(crate) enum Known {
    Extents(Vec<Extent>),
    /// Its pieces, and the length of each.
    Pieces(Vec<(Span, u64)>),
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

    fn pieces<'a>(&'a self, split: &'a Split) -> Pieces<'a>;

    /// The pieces of `spans`, which follow one another. For speed they may skip the source's checksums, so their
    /// text must be compared with the first time's, unless [`known`](Self::known) gave the spans.
    fn pieces_again<'a>(&'a self, split: &'a Split, spans: &'a [Span]) -> Pieces<'a>;

    /// Whether the pieces of `split` come from a stream, so that two readers of it only slow each other.
    fn is_sequential(&self, _split: &Split) -> bool {
        false
    }

    fn scan(&self, split: &Split, piece: Piece, sink: &mut dyn Sink) -> Result<()>;

    /// A piece as stored. Only a reader of raw rows that are not numbered is asked.
    fn bytes(&self, _split: &Split, _piece: Piece) -> Result<Buffer> {
        Err(Error::new(ErrorKind::Internal, "this source has no raw form"))
    }

    /// Asked of the same readers as [`bytes`](Self::bytes).
    fn known(&self, _split: &Split) -> Option<Result<Known>> {
        None
    }

    /// How the fields of a segment's raw rows are written, or those of the header.
    fn raw_dialect(&self, _segment: Option<&Segment>) -> Result<RawDialect> {
        Ok(RawDialect::default())
    }

    /// The raw header line, with its line end.
    fn raw_header(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}
