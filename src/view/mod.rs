//! A view: some sources, cut by one plan and written in one format. `cat`, the mount and the library all read
//! through one.

mod nested;
pub(crate) mod open;
pub(crate) mod options;
mod output;
pub(crate) mod saved;
pub(crate) mod verify;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::open::Listing;
pub use self::options::Options;
use self::options::{Kind, RowOptions};
use crate::error::{Error, Result};
use crate::io::file::SourceFile;
use crate::output::text::{Format, Renderer};
use crate::plan::{Cut, Location, PlanRequest, Split};
use crate::scan::Entry;
use crate::source::{Counted, RawDialect, ScanRequest, Scanner, Table};
use crate::value::Column;

/// The splits of a view.
#[derive(Clone)]
struct Plan {
    request: PlanRequest,
    splits: Arc<[Split]>,
    /// The number of the first split. A line of a saved plan is a view of just that split.
    first: usize,
}

/// An open table under one set of [`Options`].
///
/// Opening lists the sources and plans the splits, but reads no rows. A view can be shared between threads.
/// Splits are numbered from 0, and methods that take a split's number panic if there is no such split.
pub struct View {
    roots: Arc<[PathBuf]>,
    kind: Kind,
    source: Arc<dyn Table>,
    options: Options,
    plan: Plan,
    /// What `--columns` selects.
    entries: Option<Vec<Entry>>,
    format: Format,
    reader: Box<dyn Scanner>,
    renderer: Renderer,
    /// The line that every split starts with, if any.
    header: Vec<u8>,
    /// Whether a mount reads it, and will come back to what it has read.
    revisited: bool,
}

/// The format that was asked for, or that the other options imply.
fn choose_format(source: &dyn Table, rows: &RowOptions) -> Result<Format> {
    let format = rows.format.unwrap_or(match source.raw_suffix() {
        None => Format::Tsv,
        // The shuffle is done by sorting lines.
        Some(_) if rows.shuffle_key.is_some() && source.is_quoted() => Format::Tsv,
        Some("csv") if rows.columns.is_some() => Format::Csv,
        Some(_) if rows.columns.is_some() => Format::Tsv,
        Some(_) => Format::Raw,
    });
    let (name, null) = (format.name(), rows.null.as_deref().unwrap_or_default());
    let complaint = match format {
        Format::Raw if source.raw_suffix().is_none() => {
            "--format raw is for text and logs; a table has no text of its own".to_owned()
        }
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
fn check_keys_differ(renderer: &Renderer, own: usize, selected: bool) -> Result<()> {
    let names: Vec<&str> = renderer.columns().map(|column| column.name.as_str()).collect();
    let (added, own) = names.split_at(names.len() - own);
    let mut seen = HashSet::new();
    match own.iter().find(|name| added.contains(name) || !seen.insert(**name) && !selected) {
        Some(name) => Err(Error::usage(format_args!(
            "--format jsonl: two columns are named `{name}`; leave one out with --columns, or select it by position"
        ))),
        None => Ok(()),
    }
}

/// What a view is made from.
struct Parts {
    roots: Arc<[PathBuf]>,
    kind: Kind,
    source: Arc<dyn Table>,
    options: Options,
    revisited: bool,
}

impl Parts {
    /// `plan` is called last, so that wrong options are refused before any slow planning.
    fn assemble(self, merge: bool, plan: impl FnOnce(&dyn Table) -> Result<Plan>) -> Result<View> {
        let Self { roots, kind, mut source, options, revisited } = self;
        let rows = &options.rows;
        let format = choose_format(&*source, rows)?;
        if let Some(headed) = rows.header.then(|| source.with_header()).flatten() {
            source = headed?;
        }
        let entries = rows
            .columns
            .as_ref()
            .map(|list| Entry::parse_list(list, source.columns(), |name| source.special_column(name)));
        let (entries, added, raw) = (entries.transpose()?, rows.added(), format == Format::Raw);
        let request =
            ScanRequest { entries: entries.clone(), raw, numbered: added.any(), header: rows.header, merge, revisited };
        let reader = Arc::clone(&source).reader(request)?;
        let null = rows.null.as_deref().unwrap_or_default();
        let renderer = Renderer::new(format, null, rows.bytes, added, reader.columns(), !source.numbers_rows());
        if format == Format::Jsonl {
            check_keys_differ(&renderer, reader.columns().len(), entries.is_some())?;
        }
        let header = match rows.header {
            true if raw => renderer.header(&reader.raw_dialect(None)?, &reader.raw_header()?)?,
            true => renderer.header(&RawDialect::default(), &[])?,
            false => Vec::new(),
        };
        let plan = plan(&*source)?;
        Ok(View { roots, kind, source, options, plan, entries, format, reader, renderer, header, revisited })
    }
}

impl View {
    /// Opens Zebra tables, TFiles, YARN logs or text. Several sources are read end to end.
    pub fn open(sources: &[impl AsRef<Path>], options: &Options) -> Result<Self> {
        Self::open_for(sources, options, false)
    }

    /// For writing all of it. Text that is passed on as it is stored is then not cut, so no cut can be in doubt.
    pub(crate) fn open_whole(sources: &[impl AsRef<Path>], options: &Options) -> Result<Self> {
        let listing = Listing::of(sources, options.source.kind)?;
        let (roots, kind) = (listing.roots.clone(), listing.kind);
        let (source, mut options) = (listing.open(&options.source)?, options.clone());
        if kind == Kind::Text && choose_format(&*source, &options.rows)? == Format::Raw && !options.rows.added().any() {
            options.plan.set_cut(Cut::Size(u64::MAX));
        }
        Self::of_source(roots, kind, source, &options, false)
    }

    /// `revisited` says that parts of it will be read more than once.
    pub(crate) fn open_for(sources: &[impl AsRef<Path>], options: &Options, revisited: bool) -> Result<Self> {
        let listing = Listing::of(sources, options.source.kind)?;
        let (roots, kind) = (listing.roots.clone(), listing.kind);
        Self::of_source(roots, kind, listing.open(&options.source)?, options, revisited)
    }

    pub(crate) fn of_source(
        roots: Vec<PathBuf>,
        kind: Kind,
        source: Arc<dyn Table>,
        options: &Options,
        revisited: bool,
    ) -> Result<Self> {
        let request = options.plan.request();
        let parts = Parts { roots: roots.into(), kind, source, options: options.clone(), revisited };
        parts.assemble(request.merge, |source| Ok(Plan { splits: source.plan(&request)?.into(), request, first: 0 }))
    }

    /// The columns of its rows: first any that options add, then the table's own. Text without a header or schema
    /// has none, and a row of text may have more fields than there are columns.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.renderer.columns()
    }

    /// The number of splits.
    #[must_use]
    pub fn split_count(&self) -> usize {
        self.plan.splits.len()
    }

    /// The name of a split's file in a mount.
    #[must_use]
    pub fn name(&self, split: usize) -> OsString {
        self.source.name(self.split(split)).unwrap_or_else(|| {
            let width = (self.split_count() - 1).to_string().len().max(5);
            let suffix = self.source.raw_suffix().filter(|_| self.format == Format::Raw).unwrap_or(self.format.name());
            format!("split-{split:0width$}.{suffix}").into()
        })
    }

    /// The bytes that a split was planned from: one range for each file that it spans.
    pub fn locations(&self, split: usize) -> Result<Vec<Location>> {
        self.split(split).segments.iter().map(|segment| self.source.locate(segment)).collect()
    }

    /// How many rows a split has, or `None` for a log. A table's are counted from its indexes; text has to be read.
    pub fn row_count(&self, split: usize) -> Result<Option<u64>> {
        Ok(self.count(split)?.map(|counted| counted.rows))
    }

    pub(crate) fn count(&self, split: usize) -> Result<Option<Counted>> {
        self.source.has_rows().then(|| self.source.count(self.split(split))).transpose()
    }

    /// The rows of all its splits.
    pub(crate) fn planned_rows(&self) -> Result<u64> {
        self.source.count_all(&self.plan.request, &self.plan.splits)
    }

    /// The split with this name.
    pub(crate) fn find(&self, name: &OsStr) -> Option<usize> {
        let (mut low, mut high) = (0, self.split_count());
        while low < high {
            let middle = low.midpoint(high);
            match self.name(middle).as_os_str().cmp(name) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => return Some(middle),
            }
        }
        None
    }

    pub(crate) fn split(&self, split: usize) -> &Split {
        &self.plan.splits[split]
    }

    pub(crate) fn shares_plan(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.plan.splits, &other.plan.splits)
    }

    pub(crate) fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    pub(crate) fn source(&self) -> &dyn Table {
        &*self.source
    }

    pub(crate) fn reader(&self) -> &dyn Scanner {
        &*self.reader
    }

    pub(crate) fn format(&self) -> Format {
        self.format
    }

    pub(crate) fn header(&self) -> &[u8] {
        &self.header
    }

    /// Every file that any split depends on, once.
    pub(crate) fn files(&self) -> Vec<Arc<SourceFile>> {
        let own = self.plan.splits.iter().flat_map(|split| self.reader.files(split));
        let mut seen = HashSet::new();
        own.chain(self.reader.shared_files()).filter(|file| seen.insert(file.id())).collect()
    }

    /// Feeds `hasher` everything that the splits' bytes depend on.
    pub(crate) fn hash_identity(&self, hasher: &mut impl Hasher) {
        let Self { roots, kind, options, plan, format, header, .. } = self;
        (roots, kind, &options.rows, &options.source, format, header, plan.request.merge, &plan.splits).hash(hasher);
        self.source.hash_context(hasher);
        self.files().iter().for_each(|file| file.hash_identity(hasher));
    }
}
