//! Choosing the columns of rows.

mod projection;
mod select;

pub(crate) use projection::{Entry, SOURCE_TABLE};
pub(crate) use select::{Expr, MapPart, Selection, Tuples};
