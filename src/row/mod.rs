//! Schemas and rows, whatever their source.
//!
//! Every source hands over its values in one encoding, Pig's binary [`datum`]s. Zebra stores rows that way, so its
//! values go from block to output without being copied or decoded in between, and every consumer is written once.

mod batch;
pub(crate) mod datum;
mod projection;
mod schema;
mod select;
pub(crate) mod syntax;
mod value;

pub(crate) use batch::{Batch, Origin, Sink};
pub(crate) use projection::{Entry, SOURCE_TABLE};
pub use schema::{Column, Type};
pub(crate) use schema::{parse_schema, schema_text};
pub(crate) use select::{Expr, MapPart, PackedPlace, Place, Selection, Tuples};
pub use value::{Entries, Items, Value};
