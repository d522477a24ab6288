//! Schemas and rows, whatever their source.
//!
//! Every source hands over its values in one encoding, Pig's binary [`datum`]s. Zebra stores rows that way, so its
//! values go from block to output without being copied or decoded in between, and every consumer is written once.

mod batch;
pub(crate) mod coerce;
pub(crate) mod datum;
mod decoded;
pub(crate) mod number;
mod schema;
pub(crate) mod syntax;

pub(crate) use batch::{Batch, ByteRange, Discard, Origin, PackedRange, Run, Sink};
pub use decoded::{Entries, Items, Value};
pub use schema::{Column, Type};
pub(crate) use schema::{parse_schema, schema_text};
