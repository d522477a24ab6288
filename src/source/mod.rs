//! Sources: what some paths are, and a folder for each kind.
//!
//! A kind gives a [`Table`]. A [`Source`] is a table with what every kind shares: partitions and a declared schema.

mod kinds;
mod listing;
mod opened;
mod partitions;
mod raw;
pub(crate) mod records;
pub(crate) mod text;
mod tfile;
mod traits;
mod yarn;
pub(crate) mod zebra;

pub(crate) use kinds::{Kind, Restoring};
pub(crate) use listing::Listing;
pub(crate) use opened::{ReadOptions, Source};
pub(crate) use partitions::Partitions;
pub(crate) use raw::{Part, RawBytes, RawDialect};
pub(crate) use traits::{
    Cost, Counted, Facts, Fault, Home, Label, OnFault, PIECES_TOGETHER, Piece, Pieces, Properties, RawForm, Rows,
    ScanRequest, Scanner, Span, Table, by_segment, or_fail, partly_stored, pieces_from,
};
