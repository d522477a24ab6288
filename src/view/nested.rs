//! A view inside a view: what a mount shows under `@option+value`.
//!
//! Whoever mounts a table decides what it shows. So a nested view can narrow, cut and format, but never widen.

use std::ffi::OsStr;
use std::sync::Arc;

use super::options::{Options, PlanOptions, RowOptions, SourceOptions};
use super::{Parts, Plan, View};
use crate::error::{Error, Result};
use crate::output::text::Format;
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
    /// Fails if `inner` would show, or let someone probe, what this view's `--columns` leaves out.
    fn check_hides(&self, inner: &Options) -> Result<()> {
        let Some(shown) = &self.entries else { return Ok(()) };
        let is_shown = |entry: &Entry| shown.iter().any(|outer| outer.covers(entry));
        if let Some(list) = &inner.rows.columns {
            let wanted = Entry::parse_list(list, self.source.columns(), |name| self.source.special_column(name))?;
            if let Some(hidden) = wanted.iter().find(|entry| !is_shown(entry)) {
                return Err(Error::usage(format_args!(
                    "--columns: `{}` is left out by the view above",
                    hidden.column.name
                )));
            }
        }
        // Seeking reveals the first sort column, and merging all of them.
        let revealed = if inner.plan.merge { usize::MAX } else { usize::from(inner.plan.keys.is_some()) };
        let columns = Entry::all(self.source.columns());
        if !self.source.sort_columns(revealed).into_iter().all(|at| is_shown(&columns[at])) {
            return Err(Error::usage("--keys and --merge would reveal a sort column that the view above leaves out"));
        }
        if inner.rows.header && self.source.with_header().is_some() {
            return Err(Error::usage(
                "--header would show all of the first row as names; mount with --input-header or --no-input-header",
            ));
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
        self.check_hides(&inner)?;
        let request = narrowed(&self.plan.request, &inner);
        let options = Options {
            plan: PlanOptions::of(&request, self.options.plan.cut().or(inner.plan.cut()).is_some()),
            rows: overlaid(&self.options.rows, inner.rows),
            source: self.options.source.clone(),
        };
        let (roots, source) = (Arc::clone(&self.roots), Arc::clone(&self.source));
        Parts { roots, kind: self.kind, source, options, revisited: self.revisited }.assemble(request.merge, |source| {
            let same = request == self.plan.request && std::ptr::addr_eq(source, Arc::as_ptr(&self.source));
            Ok(if same { self.plan.clone() } else { Plan { splits: source.plan(&request)?.into(), request, first: 0 } })
        })
    }
}
