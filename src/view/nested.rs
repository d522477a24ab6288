//! A view inside a view: what a mount shows under `@option+value`.
//!
//! Whoever mounts a table decides what it shows. So a nested view can narrow, cut and format, but never widen.

use std::ffi::OsStr;
use std::sync::Arc;

use super::options::{Options, PlanOptions, RowOptions, SourceOptions};
use super::{View, ViewPlan};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::output::Format;
use crate::plan::PlanRequest;
use crate::scan::Entry;

/// The option that a directory's name stands for, without its `@`.
fn parse(name: &OsStr) -> Result<Options> {
    let name = name.to_str().filter(|name| !name.is_empty()).ok_or_else(|| Error::usage("this is not an option"))?;
    if name.split('+').next().is_some_and(|option| option.contains('=')) {
        return Err(Error::usage("a value follows its option after `+`, as in @format+csv"));
    }
    Options::parse([format!("--{}", name.replacen('+', "=", 1))])
}

fn narrowed(outer: &PlanRequest, inner: &Options) -> PlanRequest {
    let rows = match (outer.rows.clone(), inner.plan.rows.clone()) {
        (Some(a), Some(b)) => Some(a.start.max(b.start)..a.end.min(b.end).max(a.start.max(b.start))),
        (a, b) => a.or(b),
    };
    PlanRequest {
        cut: inner.plan.cut().unwrap_or(outer.cut),
        rows,
        keys: outer.keys.iter().chain(&inner.plan.keys).cloned().collect(),
        merge: outer.merge || inner.plan.merge,
        cut_group: inner.plan.cut_group.clone().or_else(|| outer.cut_group.clone()),
    }
}

/// An outer `--header`, `--null` or `--bytes` lapses under a format that has no use for it.
fn overlaid(outer: &RowOptions, inner: RowOptions) -> RowOptions {
    let (outer, format) = (outer.clone(), inner.format);
    RowOptions {
        format: format.or(outer.format.filter(|format| *format != Format::Raw || inner.columns.is_none())),
        columns: inner.columns.or(outer.columns),
        header: inner.header || outer.header && format != Some(Format::Jsonl),
        null: inner.null.or(outer.null.filter(|_| matches!(format, None | Some(Format::Tsv | Format::Csv)))),
        bytes: inner.bytes.or(outer.bytes.filter(|_| format != Some(Format::Raw))),
        shuffle_key: inner.shuffle_key.or(outer.shuffle_key),
        row_id: inner.row_id || outer.row_id,
        tag_split: inner.tag_split || outer.tag_split,
        tag_path: inner.tag_path || outer.tag_path,
        tag_file: inner.tag_file || outer.tag_file,
    }
}

impl View {
    /// Fails if `inner` would show, or let someone probe, what this view's `--columns` or `--rows` leaves out.
    fn check_hides(&self, inner: &Options) -> Result<()> {
        let hides_something = self.entries.is_some() || self.plan.request.rows.is_some();
        if hides_something && inner.rows.header && self.source.table.headed().is_some() {
            return Err(Error::usage(
                "--header would show all of the first row as names; mount with --input-header or --no-input-header",
            ));
        }
        let (Some(shown), source) = (&self.entries, &self.source) else { return Ok(()) };
        let is_shown = |entry: &Entry| shown.iter().any(|outer| outer.covers(entry));
        let wanted = inner.rows.columns.as_deref().map(|list| source.entries(list)).transpose()?;
        if let Some(hidden) = wanted.iter().flatten().find(|entry| !is_shown(entry)) {
            return Err(Error::usage(format_args!(
                "--columns: `{}` is left out by the view above",
                hidden.column.name
            )));
        }
        // Seeking reveals the first sort column, and merging all of them.
        let revealed: &[usize] = match inner.plan {
            PlanOptions { merge: true, .. } => &source.properties.sort_columns,
            PlanOptions { keys: Some(_), .. } => &source.properties.first_sort_columns,
            _ => &[],
        };
        let is_revealed = |entry: &&Entry| revealed.contains(&source.stored_position(entry.path[0]));
        if !Entry::all(source.own_columns()).iter().filter(is_revealed).all(is_shown) {
            return Err(Error::usage("--keys and --merge would reveal a sort column that the view above leaves out"));
        }
        match &inner.plan.cut_group {
            Some(_) => Err(Error::usage("--cut-group could reveal a group that the view above leaves out")),
            None => Ok(()),
        }
    }

    /// This view under one more option. `name` is `OPTION+VALUE` or `FLAG`.
    pub(crate) fn nested(&self, name: &OsStr) -> Result<Self> {
        let inner = parse(name)?;
        if inner.source != SourceOptions::default() {
            return Err(Error::usage("how the source is read is settled when it is mounted"));
        }
        if self.depth >= limits::NESTED_VIEWS {
            return Err(Error::usage(format_args!("it is over the limit of {} nested views", limits::NESTED_VIEWS)));
        }
        self.check_hides(&inner)?;
        let request = narrowed(&self.plan.request, &inner);
        let options = Options {
            plan: PlanOptions::of(&request, self.options.plan.cut().or(inner.plan.cut()).is_some()),
            rows: overlaid(&self.options.rows, inner.rows),
            source: self.options.source.clone(),
        };
        let view = Self::build(Arc::clone(&self.source), options, self.purpose, |source| {
            if request == self.plan.request && Arc::ptr_eq(source, &self.source) {
                return Ok(self.plan.clone());
            }
            let plan = ViewPlan::new(source, request)?;
            let memory = source.engine.reserve_plan(plan.splits.weight()).ok_or_else(|| {
                let cause =
                    "its plan does not fit beside those of the other views; make fewer splits, or raise --memory";
                Error::new(ErrorKind::Io(std::io::ErrorKind::OutOfMemory), cause)
            })?;
            Ok(ViewPlan { memory: Some(Arc::new(memory)), ..plan })
        })?;
        Ok(Self { depth: self.depth + 1, ..view })
    }
}
