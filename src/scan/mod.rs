//! The stages between a table's stored rows and whatever takes them: choosing columns, coercing and adding some.

mod added;
mod heap;
mod projection;
mod select;
mod stages;

pub(crate) use added::{Added, AddedValues, RowIds};
pub(crate) use heap::{KeyHeap, key_prefix};
pub(crate) use projection::{Entry, EntryKind, SOURCE_TABLE};
pub(crate) use select::{Expr, MapPart, Selection, Tuples};
pub(crate) use stages::{Append, Constants, Prepend, Reshape};
