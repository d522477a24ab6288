//! Writing the rows of any source as a new Zebra table.
//!
//! Every core takes pieces of the source, checks their values and divides them among the column groups. The rows
//! then go to the writer in order, through a sort if one is asked for. The table appears whole or not at all.

mod groups;
mod permissions;
mod schema;
mod sort;
mod source;
mod staging;
pub(crate) mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use self::groups::{GroupSplitter, GroupedRows};
use self::permissions::Permissions;
use self::sort::Sorter;
use self::source::{ImportSource, JsonLines};
use self::staging::Staging;
pub(crate) use self::staging::clean_up_on_signals;
use crate::engine::{Buffer, Engine};
use crate::error::{Context, Error, Result};
use crate::import::writer::rows::Cells;
use crate::import::writer::{Design, OPEN_GROUPS, Sizes, write_table};
use crate::source::Piece;
use crate::value::coerce::{self, json};
use crate::value::{Batch, Sink, datum};
use crate::view::Options;

/// Most pieces are less than this when they are grouped.
const PIECE_BYTES: usize = 768 << 10;
/// Sorted rows are reported this many at a time.
const PROGRESS_ROWS: u64 = 4096;

pub(crate) struct Request {
    pub(crate) sources: Vec<PathBuf>,
    pub(crate) table: PathBuf,
    /// `tsv`, `csv` or `jsonl`, in place of the suffixes of the files' names.
    pub(crate) input_suffix: Option<&'static str>,
    pub(crate) schema: Option<String>,
    pub(crate) storage: Option<String>,
    pub(crate) sort_by: Option<String>,
    pub(crate) sizes: Sizes,
    pub(crate) view: Options,
}

/// How far an import has come.
#[derive(Clone, Copy)]
pub(crate) enum Progress {
    /// A pass starts: its name, and how many rows it has if that is known.
    Pass(&'static str, Option<u64>),
    /// It has done this many more.
    Rows(u64),
}

/// Divides the rows of one piece.
struct GroupingSink<'a> {
    splitter: &'a GroupSplitter<'a>,
    json: Option<(&'a JsonLines, json::Parser)>,
    grouped: GroupedRows,
}

impl Sink for GroupingSink<'_> {
    fn rows(&mut self, batch: &Batch<'_>) -> Result<(), (usize, Error)> {
        let Some((JsonLines { format, added }, parser)) = &mut self.json else {
            return batch.for_each_row(|_, values| self.splitter.push(values, &mut self.grouped));
        };
        batch.for_each_row(|_, row| {
            let Some(object) = format.parse(&row[*added][datum::HEADER..], parser)? else { return Ok(()) };
            let members = coerce::members(object)?;
            let mut values = Vec::with_capacity(row.len() + members.len());
            values.extend(&row[..*added]);
            for value in members {
                values.push(value?);
            }
            values.extend(&row[added + 1..]);
            self.splitter.push(&values, &mut self.grouped)
        })
    }
}

fn design(request: &Request, source: &ImportSource) -> Result<Design> {
    let columns = source.columns.clone();
    let mut design = match (&request.storage, source.hint()) {
        (Some(hint), _) => Design::new(columns, hint).map_err(|error| Error::usage(error).within("--storage"))?,
        (None, Some(hint)) => schema::inherited_hint(&hint, &columns)
            .and_then(|hint| Design::new(columns, &hint))
            .map_err(|error| Error::usage(error).within("its storage hint").advise("give another with --storage"))
            .in_file(&source.view.source().roots[0])?,
        (None, None) => Design::new(columns, "")?,
    };
    if let Some(list) = &request.sort_by {
        design.sort_by(list).map_err(Error::usage)?;
    }
    Ok(design)
}

/// Calls `deliver` with the divided rows of each piece, in order. In a sorted table each piece comes sorted.
fn read(
    source: &ImportSource,
    design: &Design,
    mut deliver: impl FnMut(Buffer, u64) -> Result<()> + Send,
) -> Result<()> {
    let (view, splitter) = (&source.view, GroupSplitter::new(design, &source.order));
    let pieces = (0..view.split_count()).flat_map(|number| view.pieces(number));
    let divide = |piece: Box<dyn Piece>| {
        let json = source.json.as_ref().map(|format| (format, json::Parser::default()));
        let mut sink = GroupingSink { splitter: &splitter, json, grouped: GroupedRows::with_capacity(PIECE_BYTES) };
        piece.scan(&mut sink)?;
        let GroupedRows { rows, count, .. } = sink.grouped;
        Ok((if design.sort.is_empty() { rows } else { sort::sorted(&rows) }, count))
    };
    view.engine().ordered(pieces, divide, |(rows, count)| deliver(rows, count))
}

/// Returns the number of rows.
pub(crate) fn import(engine: &Arc<Engine>, request: &Request, report: &(dyn Fn(Progress) + Sync)) -> Result<u64> {
    let table = staging::destination(&request.table)?;
    let source = ImportSource::open(engine, request)?;
    let holds_table = |root: &&PathBuf| root.canonicalize().is_ok_and(|root| table.starts_with(root));
    if let Some(root) = source.view.source().roots.iter().find(holds_table) {
        return Err(Error::usage(format_args!("it would be inside the source {}", root.display()))).in_file(&table);
    }
    let design = design(request, &source)?;
    if schema::has_bool(&design.columns) {
        log::warn!("{}: only Zebra 0.6 to 0.8 can read a table with a bool column", table.display());
    }
    let staging = Staging::beside(&table)?;
    staging.rehearse(design.groups.len() > OPEN_GROUPS)?;
    let permissions = Permissions::plan(&source.guards(), &design, request.storage.is_some(), &staging)?;
    let known = source.view.source().properties.rows.are_numbered().then(|| source.view.planned_rows()).transpose()?;
    let (scratch, mut total) = (staging.scratch_directory(), 0);
    report(Progress::Pass(if design.sort.is_empty() { "writing" } else { "sorting" }, known));
    write_table(engine, &staging.root, &table, &design, request.sizes, |blocks| {
        let mut sorter = Sorter::new(&scratch, &table, engine.budget.sorting());
        read(&source, &design, |rows, count| {
            total += count;
            report(Progress::Rows(count));
            if design.sort.is_empty() { Cells(&rows).try_for_each(|row| blocks.push(row)) } else { sorter.add(rows) }
        })?;
        if design.sort.is_empty() {
            return Ok(());
        }
        report(Progress::Pass("writing", Some(total)));
        let mut done = 0;
        sorter.finish(|row| {
            done += 1;
            if done % PROGRESS_ROWS == 0 {
                report(Progress::Rows(PROGRESS_ROWS));
            }
            blocks.push(row)
        })
    })?;
    permissions.seal(&staging.root).in_file(&table)?;
    staging.publish().map(|()| total)
}
