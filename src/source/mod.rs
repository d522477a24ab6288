//! The kinds of source.

mod raw;
pub(crate) mod records;
pub(crate) mod text;
pub(crate) mod tfile;
mod traits;
pub(crate) mod yarn;
pub(crate) mod zebra;

pub(crate) use raw::RawDialect;
pub(crate) use traits::{
    Counted, Extent, Facts, Fault, Known, OnFault, Piece, Pieces, ScanRequest, Scanner, Span, Table, or_fail,
};
