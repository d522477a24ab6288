//! A view: some sources, cut by one plan and written in one format. `cat`, the mount and the library all read
//! through one.

mod build;
mod encoding;
mod nested;
pub(crate) mod option_table;
pub(crate) mod options;
mod rows;
pub(crate) mod saved;
pub(crate) mod spelling;
pub(crate) mod verify;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub(crate) use self::build::Purpose;
pub(crate) use self::encoding::{Encoded, Encoding, PreparedSplit};
pub use self::options::Options;
use self::rows::RowPipeline;
use crate::engine::{Budget, Engine, PlanMemory};
use crate::error::Result;
use crate::io::file::SourceFile;
use crate::output::{Encoder, Format};
use crate::plan::{Cut, Location, Plan, PlanRequest, Split};
use crate::scan::{Added, Entry};
use crate::source::{Counted, Listing, Rows, Scanner, Source};
use crate::value::Column;

/// What the views of a program that uses the library share.
static LIBRARY_ENGINE: OnceLock<Arc<Engine>> = OnceLock::new();

pub(crate) fn library_engine() -> &'static Arc<Engine> {
    LIBRARY_ENGINE.get_or_init(|| Engine::new(Budget::new(None, None)))
}

/// Sets how much memory all views together may hold for blocks and buffers: at least 16 MiB, and by default the
/// lesser of 1 GiB and a quarter of the machine's.
///
/// Returns false, and changes nothing, once a view has been opened.
#[must_use]
pub fn set_memory_budget(bytes: usize) -> bool {
    LIBRARY_ENGINE.get().is_none() && LIBRARY_ENGINE.set(Engine::new(Budget::new(Some(bytes), None))).is_ok()
}

/// The splits of a view.
#[derive(Clone)]
struct ViewPlan {
    request: PlanRequest,
    splits: Arc<Plan>,
    /// The number of the first split. A line of a saved plan is a view of just that split.
    first: usize,
    /// What it holds against the budget, if a nested view made it.
    memory: Option<Arc<PlanMemory>>,
}

impl ViewPlan {
    fn new(source: &Source, request: PlanRequest) -> Result<Self> {
        Ok(Self { splits: Arc::new(Arc::clone(&source.table).plan(&request)?), request, first: 0, memory: None })
    }
}

/// An open table under one set of [`Options`].
///
/// Opening lists the sources and plans the splits, but reads no rows. A view can be shared between threads.
/// Splits are numbered from 0, and methods that take a split's number panic if there is no such split.
pub struct View {
    source: Arc<Source>,
    options: Options,
    purpose: Purpose,
    /// How many views it is nested in.
    depth: usize,
    plan: ViewPlan,
    /// What `--columns` selects.
    entries: Option<Vec<Entry>>,
    format: Format,
    added: Added,
    added_columns: Vec<Column>,
    rows: RowPipeline,
    encoder: Arc<dyn Encoder>,
}

/// Lists and opens some paths as one source.
pub(crate) fn open_source(engine: &Arc<Engine>, paths: &[impl AsRef<Path>], options: &Options) -> Result<Arc<Source>> {
    let reading = options.source.reading()?;
    Listing::of(engine, paths, reading.kind)?.open(&reading)
}

impl View {
    /// Opens Zebra tables, TFiles, YARN logs or text. Several sources are read end to end.
    pub fn open(sources: &[impl AsRef<Path>], options: &Options) -> Result<Self> {
        Self::open_in(library_engine(), sources, options, Purpose::Stream)
    }

    pub(crate) fn open_in(
        engine: &Arc<Engine>,
        sources: &[impl AsRef<Path>],
        options: &Options,
        purpose: Purpose,
    ) -> Result<Self> {
        Self::of_source(open_source(engine, sources, options)?, options, purpose)
    }

    /// For writing all of it. Text that is passed on as it is stored is then not cut, so no cut can be in doubt.
    pub(crate) fn open_whole(engine: &Arc<Engine>, sources: &[impl AsRef<Path>], options: &Options) -> Result<Self> {
        let (source, mut options) = (open_source(engine, sources, options)?, options.clone());
        let is_verbatim = build::choose_format(&source, &options.rows)? == Format::Raw && !options.rows.added().any();
        if is_verbatim && source.properties.rows == Rows::Placed {
            options.plan.set_cut(Cut::Size(u64::MAX));
        }
        Self::of_source(source, &options, Purpose::Stream)
    }

    /// The columns of its rows: first any that options add, then the table's own, then any partitions. Text without a
    /// header or schema has none of its own, and its fields then come before the partitions. Other text may
    /// have more fields after all the columns.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.added_columns.iter().chain(&self.rows.columns).chain(&self.rows.appended)
    }

    /// The number of splits.
    #[must_use]
    pub fn split_count(&self) -> usize {
        self.plan.splits.len()
    }

    /// The name of a split's file in a mount.
    ///
    /// # Panics
    ///
    /// If there is no such split.
    #[must_use]
    pub fn name(&self, split: usize) -> OsString {
        assert!(split < self.split_count(), "there is no split {split}");
        if self.source.properties.rows == Rows::None
            && let Some(label) = self.source.table.label(&self.split(split))
        {
            return label.name;
        }
        let width = (self.split_count() - 1).to_string().len().max(5);
        let suffix = match self.source.properties.raw {
            Some(raw) if self.format == Format::Raw => raw.suffix,
            _ => self.format.name(),
        };
        format!("split-{split:0width$}.{suffix}").into()
    }

    /// The bytes that a split was planned from: one range for each file that it spans.
    pub fn locations(&self, split: usize) -> Result<Vec<Location>> {
        self.split(split).segments.iter().map(|segment| self.source.table.locate(segment)).collect()
    }

    /// How many rows a split has, or `None` for a log. A table's are counted from its indexes; text has to be read.
    pub fn row_count(&self, split: usize) -> Result<Option<u64>> {
        Ok(self.count(split)?.map(|counted| counted.rows))
    }

    pub(crate) fn count(&self, split: usize) -> Result<Option<Counted>> {
        (self.source.properties.rows != Rows::None).then(|| self.source.table.count(&self.split(split))).transpose()
    }

    /// The rows of all its splits.
    pub(crate) fn planned_rows(&self) -> Result<u64> {
        match (self.source.properties.rows, &self.plan.request) {
            (Rows::Numbered { total }, PlanRequest { rows: None, keys, .. }) if keys.is_empty() => Ok(total),
            _ => self.plan.splits.splits().map(|split| Ok(self.source.table.count(&split)?.rows)).sum(),
        }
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

    pub(crate) fn split(&self, split: usize) -> Split {
        self.plan.splits.split(split)
    }

    /// What its plan holds against the budget.
    pub(crate) fn plan_memory(&self) -> usize {
        self.plan.memory.as_ref().map_or(0, |memory| memory.bytes / Arc::strong_count(memory))
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.source.engine
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    pub(crate) fn scanner(&self) -> &dyn Scanner {
        &*self.rows.scanner
    }

    pub(crate) fn format(&self) -> Format {
        self.format
    }

    /// What every split starts with.
    pub(crate) fn header(&self) -> &[u8] {
        self.encoder.header()
    }

    /// The file of a split's first segment, at a cost that does not depend on how many it has.
    pub(crate) fn first_file(&self, split: &Split) -> Option<Arc<SourceFile>> {
        self.scanner().files(&split.segments.first()?.clone().into()).into_iter().next()
    }

    /// Every file that any split depends on, once.
    pub(crate) fn files(&self) -> Vec<Arc<SourceFile>> {
        let (own, mut seen) = (self.scanner().files(&self.plan.splits.whole()), HashSet::new());
        own.into_iter().chain(self.scanner().shared_files()).filter(|file| seen.insert(file.id())).collect()
    }

    /// Feeds `hasher` everything that the splits' bytes depend on.
    pub(crate) fn hash_identity(&self, hasher: &mut impl Hasher) {
        let Self { source, options, plan, format, .. } = self;
        (&source.roots, source.kind, &source.columns, source.properties.context).hash(hasher);
        (&options.rows, &options.source, format, self.header(), plan.request.merge, &plan.splits).hash(hasher);
        self.files().iter().for_each(|file| file.hash_identity(hasher));
    }
}
