//! Which of a listing's files are a table of text.

use std::path::{Path, PathBuf};

use super::input::Recognition;
use super::{FileStart, Input, Text};
use crate::error::{Context, Error, Result, ensure};
use crate::io::walk;
use crate::source::{Listing, ReadOptions};
use crate::value::coerce::is_unnamed;

/// A `suffix` stands in for those of the files' names.
pub(crate) fn open_listing(listing: &Listing, options: &ReadOptions, suffix: Option<&'static str>) -> Result<Text> {
    let (mut inputs, recognition) = (Vec::with_capacity(listing.files.len()), Recognition::under(options));
    for (number, start) in (0..).zip(&listing.files) {
        if recognition == Recognition::ByContents && skips_manifest(listing, start)? {
            continue;
        }
        let mut input = Input::new(start, recognition)?;
        input.suffix = suffix.unwrap_or(input.suffix);
        inputs.push((number, input));
    }
    let text = Text::open(&listing.engine, &listing.roots, inputs, options.text.clone())?;
    for (root, hidden) in &listing.hidden {
        if hidden.iter().any(|path| !walk::is_marker(path)) && !text.has_rows_in(root) {
            refuse_hidden_data(root, hidden)?;
        }
    }
    if !options.text.declared_names.is_empty() && text.columns.iter().all(|column| is_unnamed(&column.name)) {
        refuse_declared_partition(listing, options, &text)?;
    }
    Ok(text)
}

/// Short rows are padded, so a partition that is named in `--schema` would pass for a stored column of nulls.
fn refuse_declared_partition(listing: &Listing, options: &ReadOptions, text: &Text) -> Result<()> {
    let (declared, partitions) = (&options.text.declared_names, listing.partitions(options)?.names);
    let Some(name) = declared.iter().find(|name| partitions.contains(name)) else { return Ok(()) };
    if (1..declared.len()).contains(&text.positional_columns()?.len()) {
        let cause = format!("--schema has more columns than the first row, and `{name}` is a partition; leave it out");
        return Err(Error::usage(cause)).in_file(&listing.roots[0]);
    }
    Ok(())
}

/// A manifest is passed over where that is sure to lose no rows, and is otherwise refused.
fn skips_manifest(listing: &Listing, start: &FileStart) -> Result<bool> {
    let path = start.file.path();
    if start.is_manifest() && listing.files.len() > 1 && !listing.roots.iter().any(|root| root == path) {
        return Ok(true);
    }
    ensure!(
        !start.is_manifest() && !start.may_be_manifest(),
        "{}: this is an exporter's manifest, not rows; name only the files that it lists, or use --kind text",
        path.display()
    );
    Ok(false)
}

/// For a source that has no rows: fails if that is because its data is under names that are skipped.
fn refuse_hidden_data(root: &Path, hidden: &[PathBuf]) -> Result<()> {
    let Some(data) = walk::first_hidden_data(hidden) else { return Ok(()) };
    Err(Error::data(format_args!(
        "it has no rows, but {} is skipped, as Hadoop skips every name that starts with `_` or `.`; name such files \
         themselves, or rename them",
        data.display()
    )))
    .in_file(root)
}
