//! From a source and some options to a view.

use std::collections::HashSet;
use std::sync::Arc;

use super::options::RowOptions;
use super::rows::RowPipeline;
use super::{Options, View, ViewPlan};
use crate::error::{Error, Result};
use crate::output::{self, Format, OutputRequest};
use crate::source::{RawForm, ScanRequest, Source};
use crate::value::Column;

/// About what an added column, or a partition, adds to the text of a row.
const ADDED_BYTES: usize = 64;

/// Who reads a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Once through.
    Stream,
    /// It will come back to what it has read.
    Mount,
    /// Even raw rows get their partitions.
    Import,
}

/// The format that was asked for, or that the other options imply.
pub(super) fn choose_format(source: &Source, rows: &RowOptions) -> Result<Format> {
    let (raw, has_fields) = (source.properties.raw, rows.columns.is_some() || source.declared.is_some());
    let format = rows.format.unwrap_or(match raw {
        None => Format::Tsv,
        // The shuffle is done by sorting lines.
        Some(raw) if rows.shuffle_key.is_some() && raw.rows_may_hold_line_ends => Format::Tsv,
        Some(RawForm { suffix: "csv", .. }) if has_fields => Format::Csv,
        Some(_) if has_fields => Format::Tsv,
        Some(_) => Format::Raw,
    });
    let (name, null) = (format.name(), rows.null.as_deref().unwrap_or_default());
    let complaint = match format {
        Format::Raw if raw.is_none() => "--format raw is for text and logs; a table has no text of its own".to_owned(),
        Format::Raw if rows.columns.is_some() => "--columns cannot be used with --format raw".to_owned(),
        Format::Raw if rows.bytes.is_some() => "--bytes cannot be used with --format raw".to_owned(),
        Format::Jsonl if rows.header => {
            "--header cannot be used with --format jsonl, which names every value".to_owned()
        }
        Format::Jsonl | Format::Pig | Format::Raw if rows.null.is_some() => {
            format!("--null is for --format tsv and csv, not {name}")
        }
        Format::Tsv if null.contains(['\t', '\n', '\r']) => "--null cannot hold a tab or a line end".to_owned(),
        Format::Csv if null.contains([',', '"', '\n', '\r']) => {
            "--null cannot hold a comma, a quote or a line end in csv".to_owned()
        }
        _ => return Ok(format),
    };
    Err(Error::usage(complaint))
}

/// A JSON reader keeps only one value of a key. That loses nothing only if `--columns` repeats a column.
fn check_keys_differ(added: &[Column], rows: &RowPipeline, options: &RowOptions) -> Result<()> {
    let mut seen = HashSet::new();
    for Column { name, .. } in rows.columns.iter().chain(&rows.appended) {
        let is_repeated = !seen.insert(name) && options.columns.is_none();
        if is_repeated || added.iter().any(|column| column.name == *name) {
            return Err(Error::usage(format_args!(
                "--format jsonl: two columns are named `{name}`; leave one out with --columns, or select it by position"
            )));
        }
    }
    Ok(())
}

impl View {
    pub(crate) fn of_source(source: Arc<Source>, options: &Options, purpose: Purpose) -> Result<Self> {
        Self::build(source, options.clone(), purpose, |source| ViewPlan::new(source, options.plan.request()))
    }

    /// `plan` is called last, so that wrong options are refused before any slow planning.
    pub(super) fn build(
        mut source: Arc<Source>,
        options: Options,
        purpose: Purpose,
        plan: impl FnOnce(&Arc<Source>) -> Result<ViewPlan>,
    ) -> Result<Self> {
        let wanted = &options.rows;
        let (format, added) = (choose_format(&source, wanted)?, wanted.added());
        if wanted.header {
            source = source.headed()?.unwrap_or(source);
        }
        let entries = wanted.columns.as_deref().map(|list| source.entries(list)).transpose()?;
        let added_columns = added.columns(source.properties.rows.id_type());
        let partitions =
            if format != Format::Raw || purpose == Purpose::Import { source.partition_columns() } else { &[] };
        let request = ScanRequest {
            entries: entries.clone(),
            types: Vec::new(),
            raw: format == Format::Raw,
            added_bytes: ADDED_BYTES * (2 * usize::from(added.any()) + partitions.len()),
            header: wanted.header,
            merge: options.plan.merge,
            revisited: purpose == Purpose::Mount,
        };
        let rows = RowPipeline::new(&source, request, partitions)?;
        if format == Format::Jsonl {
            check_keys_differ(&added_columns, &rows, wanted)?;
        }
        let encoder = output::encoder(&OutputRequest {
            format,
            null: wanted.null.as_deref().unwrap_or_default(),
            bytes: wanted.bytes,
            header: wanted.header,
            added: &added,
            added_columns: &added_columns,
            columns: &rows.columns,
            appended_columns: &rows.appended,
            is_renamed: source.declared.is_some(),
            scanner: &rows.scanner,
        })?;
        let plan = plan(&source)?;
        Ok(Self { source, options, purpose, depth: 0, plan, entries, format, added, added_columns, rows, encoder })
    }
}
