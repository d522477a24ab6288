//! What the targets in `fuzz/` need that [`View`] does not give.

use std::path::Path;

use crate::error::{Error, Result};
use crate::source::zebra::storage::Storage;
use crate::value::{self, Column};
use crate::view::saved::Line;
use crate::view::{Options, View, library_engine};

/// Parses a schema, and gives its columns and its canonical form.
pub fn schema(text: &str) -> Result<(Vec<Column>, String)> {
    let columns = value::parse_schema(text)?;
    let canonical = value::schema_text(&columns);
    Ok((columns, canonical))
}

/// The physical schema of each group that a storage hint gives.
pub fn groups(columns: &[Column], hint: &str) -> Result<Vec<Vec<Column>>> {
    let groups = Storage::new(columns, hint)?.groups.into_iter();
    Ok(groups.map(|group| group.columns.into_iter().map(|stored| stored.column).collect()).collect())
}

/// The total size of the splits in the payload of a saved index.
#[must_use]
pub fn saved_index(payload: &[u8]) -> Option<u128> {
    Some(crate::cache::saved::decode(payload)?.values().map(|layout| u128::from(layout.len())).sum())
}

/// The line of `splits --json` for a split.
pub fn plan_line(view: &View, split: usize) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    view.write_plan_line(split, false, &mut line).map(|()| line)
}

/// The view that `cat --plan` reads for a line.
pub fn open_plan_line(line: &str, options: &Options) -> Result<View> {
    Line::parse(line)?.open(library_engine(), options, &[])
}

/// The faults that `verify` finds.
pub fn verify(source: &Path, options: &Options) -> Result<Vec<Error>> {
    let mut faults = Vec::new();
    crate::view::verify::verify(library_engine(), &[source.to_owned()], &options.source, &mut |fault| {
        faults.push(fault.error)
    })?;
    Ok(faults)
}
