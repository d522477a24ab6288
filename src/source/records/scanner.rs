//! Reading a split: cutting it into pieces, and joining the column groups' records into rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::loader::{Loader, Window};
use super::merge::Merge;
use super::plan::exact;
use super::{RecordTable, Union};
use crate::codec::Position;
use crate::error::Result;
use crate::format::tfile::{Page, TFile};
use crate::io::file::SourceFile;
use crate::plan::{Segment, Split};
use crate::scan::{Entry, EntryKind, Expr, Selection, Tuples};
use crate::source::{
    Cost, PIECES_TOGETHER, Piece, Pieces, ScanRequest, Scanner, Span, by_segment, or_fail, pieces_from,
};
use crate::value::{Batch, Column, Origin, Sink};

/// A piece's text should stay in the second-level cache until it is written.
const PIECE_BYTES: u64 = 512 << 10;
/// Only a merge has smaller pages: nothing else is worth keeping blocks on disk for.
const SMALLEST_PAGE: usize = 256 << 10;

/// How one table gives the wanted columns.
struct Projection {
    /// The group in each slot.
    groups: Vec<usize>,
    selection: Selection,
}

impl Projection {
    fn new(union: &Union, table: &RecordTable, entries: &[Entry]) -> Result<Self> {
        let own: HashMap<&str, usize> =
            table.columns.iter().enumerate().map(|(at, column)| (&*column.name, at)).collect();
        let placed = entries.iter().map(|entry| {
            let (first, rest) = entry.path.split_first()?;
            Some(Entry { path: [&[*own.get(&*union.columns[*first].name)?], rest].concat(), ..entry.clone() })
        });
        let mut exprs = table.layout.place(&placed.collect::<Vec<_>>());
        let (mut groups, mut slots) = (Vec::new(), HashMap::new());
        for (expr, entry) in exprs.iter_mut().zip(entries) {
            if entry.kind == EntryKind::TableNumber {
                *expr = Expr::Int(table.number as i32);
            }
            expr.visit_stored(&mut |group, _| {
                *group = *slots.entry(*group).or_insert_with(|| {
                    groups.push(*group);
                    groups.len() - 1
                });
            });
        }
        for &group in &groups {
            let advice = || format!("select --columns that are not in the group {}", table.groups[group].name);
            table.probe(group).map_err(|error| if table.groups.len() > 1 { error.advise(advice()) } else { error })?;
        }
        let widths: Vec<usize> = groups.iter().map(|group| table.groups[*group].columns.len()).collect();
        Ok(Self { groups, selection: Selection::new(exprs, &widths) })
    }
}

pub(super) struct UnionScanner {
    union: Arc<Union>,
    columns: Vec<Column>,
    /// By table.
    projections: Vec<Projection>,
    merge: bool,
    /// The memory that one page may take.
    page_limit: usize,
    /// Counted for each row of a piece, since its text can be far longer than what is stored.
    row_overhead: u64,
}

struct RecordPiece {
    scanner: Arc<UnionScanner>,
    split: Split,
    span: Span,
    rows: Rows,
}

impl Piece for RecordPiece {
    fn span(&self) -> Span {
        self.span.clone()
    }

    fn scan(self: Box<Self>, sink: &mut dyn Sink) -> Result<()> {
        let Self { scanner, split, span, rows } = *self;
        match rows {
            Rows::Stored { horizon } => {
                let records = span.range.start.offset..span.range.end.offset;
                let windows = scanner.loader(&split.segments[span.segment])?.pages(records, horizon)?;
                scanner.scan_stored(&split, &span, &windows, sink)
            }
            Rows::Loaded(windows) => scanner.scan_stored(&split, &span, &windows, sink),
            Rows::Merged(rows) => scanner.scan_merged(&split, &rows, sink),
        }
    }
}

enum Rows {
    /// The records in its span. Those up to this one will be wanted soon.
    Stored { horizon: u64 },
    /// The same, loaded together with its neighbours'.
    Loaded(Arc<Vec<Window>>),
    /// The segment and record of each row.
    Merged(Vec<(usize, u64)>),
}

impl UnionScanner {
    pub(super) fn new(union: Arc<Union>, request: &ScanRequest) -> Result<Self> {
        let entries = request.entries.clone().unwrap_or_else(|| Entry::all(&union.columns));
        let projections =
            union.tables.iter().map(|table| Projection::new(&union, table, &entries)).collect::<Result<Vec<_>>>()?;
        let slots = projections.iter().map(|projection| projection.groups.len().max(1));
        let merge = request.merge && union.tables.len() > 1;
        let budget = union.engine.budget;
        let page_limit = if merge {
            budget.merged_pages() / slots.sum::<usize>()
        } else {
            (budget.blocks_per_scan() / slots.max().unwrap_or(1)).max(SMALLEST_PAGE)
        };
        let columns: Vec<_> = entries.into_iter().map(|entry| entry.column).collect();
        let row_overhead = request.row_overhead(&columns) as u64 / 3 + 16;
        Ok(Self { union, columns, projections, merge, page_limit, row_overhead })
    }

    fn projection(&self, segment: &Segment) -> &Projection {
        &self.projections[self.union.table_of(segment.file)]
    }

    /// The segment's file in each slot.
    fn tfiles(&self, segment: &Segment) -> Result<Vec<TFile>> {
        self.projection(segment).groups.iter().map(|group| self.union.open(segment.file, *group)).collect()
    }

    /// About how many bytes a row takes at `record`, and up to which record that holds.
    fn density(&self, tfiles: &[TFile], record: u64) -> Result<(u64, u64)> {
        tfiles.iter().try_fold((self.row_overhead, u64::MAX), |(bytes, until), tfile| {
            let page = tfile.page_of(record, self.page_limit)?;
            Ok((bytes + page.raw_len() / (page.records.end - page.records.start), until.min(page.records.end)))
        })
    }

    fn piece(self: &Arc<Self>, split: &Split, span: Span, rows: Rows) -> RecordPiece {
        RecordPiece { scanner: Arc::clone(self), split: split.clone(), span, rows }
    }

    /// The pieces of segment `number`.
    fn stored_pieces(self: Arc<Self>, split: Split, number: usize) -> Result<Pieces> {
        let segment = &split.segments[number];
        let mut rest = self.union.records(segment)?;
        let tfiles = if rest.is_empty() { Vec::new() } else { self.tfiles(segment)? };
        let next = move || {
            let (start, mut room) = (rest.start, PIECE_BYTES);
            while room > 0 && !rest.is_empty() {
                let (row_bytes, until) = self.density(&tfiles, rest.start)?;
                let rows = room.div_ceil(row_bytes).min(until.min(rest.end) - rest.start);
                room = room.saturating_sub(rows * row_bytes);
                rest.start += rows;
            }
            let span = Span { segment: number, range: exact(start..rest.start) };
            Ok((start < rest.start).then(|| self.piece(&split, span, Rows::Stored { horizon: rest.end })))
        };
        Ok(pieces_from(next))
    }

    /// The merged rows: those of `spans`, or else all of them in pieces of a good size. A span is a range of ranks.
    fn merged_pieces(self: Arc<Self>, split: Split, spans: Option<Vec<Span>>) -> Result<Pieces> {
        let key_group = |segment: &Segment| self.projection(segment).groups.first().copied().unwrap_or(segment.group);
        let mut merge = Merge::new(&self.union, &split.segments, self.page_limit, key_group)?;
        merge.skip(spans.iter().flatten().next().map_or(0, |span| span.range.start.offset))?;
        if spans.is_none() {
            // With many tables, most blocks must be outlined. The first of each need not wait for the one before.
            let firsts = split.segments.chunk_by(|a, b| self.union.table_of(a.file) == self.union.table_of(b.file));
            let outline = |segments: &[Segment]| {
                let (first, records) = (&segments[0], self.union.records(&segments[0])?);
                if records.is_empty() { Ok(()) } else { self.density(&self.tfiles(first)?, records.start).map(drop) }
            };
            self.union.engine.ordered(firsts.map(Ok), outline, Ok)?;
        }
        let mut spans = spans.map(Vec::into_iter);
        let mut densities = vec![(0, 0); split.segments.len()];
        let next = move || {
            let (start, mut rows, mut room) = (merge.rank(), Vec::new(), PIECE_BYTES);
            let count = match spans.as_mut().map(Iterator::next) {
                Some(None) => return Ok(None),
                span => span.flatten().map(|span| span.range.end.offset - start),
            };
            merge.walk(|segment, record| {
                rows.push((segment, record));
                if let Some(count) = count {
                    return Ok((rows.len() as u64) < count);
                }
                if record >= densities[segment].1 {
                    densities[segment] = self.density(&self.tfiles(&split.segments[segment])?, record)?;
                }
                room = room.saturating_sub(densities[segment].0);
                Ok(room > 0)
            })?;
            let span = Span { segment: 0, range: exact(start..merge.rank()) };
            Ok((!rows.is_empty()).then(|| self.piece(&split, span, Rows::Merged(rows))))
        };
        Ok(pieces_from(next))
    }

    /// The pieces of `spans`, which are of one segment.
    fn pieces_again(self: Arc<Self>, split: Split, spans: Vec<Span>) -> Pieces {
        let (start, horizon) = (spans[0].range.start.offset, spans[spans.len() - 1].range.end.offset);
        // A segment that is wanted whole is small, and the rest of its blocks is likely to be wanted next.
        let is_whole = self.union.records(&split.segments[spans[0].segment]).is_ok_and(|all| all == (start..horizon));
        if !is_whole && (spans.len() == 1 || self.is_oversized(&split, &spans[0])) {
            let groups: Vec<_> = spans.chunks(PIECES_TOGETHER).map(<[Span]>::to_vec).collect();
            return Box::new(groups.into_iter().flat_map(move |spans| or_fail(self.partial_pieces(&split, spans))));
        }
        let mut spans = spans.into_iter();
        pieces_from(move || Ok(spans.next().map(|span| self.piece(&split, span, Rows::Stored { horizon }))))
    }

    /// The same, from [`Loader::partial_pages`].
    fn partial_pieces(self: &Arc<Self>, split: &Split, spans: Vec<Span>) -> Result<Pieces> {
        let records = spans[0].range.start.offset..spans[spans.len() - 1].range.end.offset;
        let windows = Arc::new(self.loader(&split.segments[spans[0].segment])?.partial_pages(records)?);
        let (this, split, mut spans) = (Arc::clone(self), split.clone(), spans.into_iter());
        Ok(pieces_from(move || {
            Ok(spans.next().map(|span| this.piece(&split, span, Rows::Loaded(Arc::clone(&windows)))))
        }))
    }

    /// Whether the blocks at the start of `span` are too big to be held whole.
    fn is_oversized(&self, split: &Split, span: &Span) -> bool {
        let oversized =
            |tfile: &TFile| tfile.block_of(span.range.start.offset).is_ok_and(|block| block.weight() > self.page_limit);
        self.tfiles(&split.segments[span.segment]).is_ok_and(|tfiles| tfiles.iter().any(oversized))
    }

    fn loader(&self, segment: &Segment) -> Result<Loader<'_>> {
        let layout = &*self.union.part(segment.file).0.layout;
        Ok(Loader { engine: &self.union.engine, tfiles: self.tfiles(segment)?, layout, page_limit: self.page_limit })
    }

    /// Adds `records` of a segment to `batch`, where the pages of `window` have the numbers from `buffer` on.
    #[inline]
    fn push_rows(
        &self,
        split: &Split,
        segment: usize,
        (window, buffer): (&Window, u32),
        records: Range<u64>,
        batch: &mut Batch<'_>,
    ) -> Result<()> {
        let first_row = self.union.part(split.segments[segment].file).1.first_row;
        let origin = |record| Origin { segment, at: Position::at(first_row + record) };
        let tuples = |(page, buffer): (_, u32)| Tuples { buffer, ranges: Page::values_from(page, records.start) };
        let slots: Vec<_> = window.pages.iter().map(|page| &**page).zip(buffer..).map(tuples).collect();
        batch.origins.extend(records.clone().map(origin));
        let pushed = self.projection(&split.segments[segment]).selection.push_rows(
            &slots,
            (records.end - records.start) as usize,
            batch,
        );
        pushed.map_err(|(row, error)| error.within(self.place(split, origin(records.start + row as u64))))
    }

    fn scan_stored(&self, split: &Split, span: &Span, windows: &[Window], sink: &mut dyn Sink) -> Result<()> {
        let step = self.projection(&split.segments[span.segment]).selection.batch_rows() as u64;
        for window in windows {
            let mut batch = Batch::new(window.pages.iter().map(|page| page.bytes()));
            let end = window.records.end.min(span.range.end.offset);
            for start in (window.records.start.max(span.range.start.offset)..end).step_by(step as usize) {
                self.push_rows(split, span.segment, (window, 1), start..end.min(start + step), &mut batch)?;
                batch.deliver(sink, |origin| self.place(split, origin))?;
            }
        }
        Ok(())
    }

    /// Each segment's rows are gathered together, and then dealt out in key order.
    fn scan_merged(&self, split: &Split, rows: &[(usize, u64)], sink: &mut dyn Sink) -> Result<()> {
        let mut ranges: Vec<Option<Range<u64>>> = vec![None; split.segments.len()];
        for &(segment, record) in rows {
            ranges[segment].get_or_insert(record..record).end = record + 1;
        }
        let load = |(segment, records): (_, Option<_>)| {
            records.map_or(Ok(Vec::new()), |records| self.loader(segment)?.pages(records, 0))
        };
        let windows = split.segments.iter().zip(ranges).map(load).collect::<Result<Vec<_>>>()?;
        let mut batch = Batch::new(windows.iter().flatten().flat_map(|window| &window.pages).map(|page| page.bytes()));
        let (mut next, mut buffer) = (Vec::with_capacity(windows.len()), 1);
        for (segment, windows) in windows.iter().enumerate() {
            next.push(batch.origins.len());
            for window in windows {
                self.push_rows(split, segment, (window, buffer), window.records.clone(), &mut batch)?;
                buffer += window.pages.len() as u32;
            }
        }
        batch.reorder(rows.iter().map(|(segment, _)| {
            next[*segment] += 1;
            next[*segment] - 1
        }));
        batch.deliver(sink, |origin| self.place(split, origin))
    }

    fn place(&self, split: &Split, origin: Origin) -> String {
        let (table, part) = self.union.part(split.segments[origin.segment].file);
        let (root, row) = (table.root.display(), origin.at.offset);
        match table.storage {
            Some(_) => format!("{root}: row {row} (row {} of {})", row - part.first_row, part.name.display()),
            None => format!("{root}: record {}", row - part.first_row),
        }
    }
}

impl Scanner for UnionScanner {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn files(&self, split: &Split) -> Vec<Arc<SourceFile>> {
        let file = |segment: &Segment, group: usize| self.union.part(segment.file).1.files[group].clone();
        let cut = split.segments.iter().filter_map(|segment| file(segment, segment.group));
        let needed = split.segments.iter().flat_map(|segment| {
            let others = self.projection(segment).groups.iter().filter(|group| **group != segment.group);
            others.filter_map(|group| file(segment, *group))
        });
        cut.chain(needed).collect()
    }

    fn shared_files(&self) -> Vec<Arc<SourceFile>> {
        let tables = self.union.tables.iter().zip(&self.projections);
        let files = tables.flat_map(|(table, projection)| {
            let manifests = projection.groups.iter().map(|group| &table.groups[*group].manifest);
            std::iter::once(&table.schema_file).chain(manifests)
        });
        files.flatten().cloned().collect()
    }

    fn cost(&self, split: &Split) -> Cost {
        /// Few tables inflate to more than this many times their size.
        const RATIO: u64 = 16;
        let budget = &self.union.engine.budget;
        let inflated = self.files(split).iter().map(|file| file.len()).sum::<u64>().saturating_mul(RATIO);
        let running_memory = inflated.min(budget.blocks_per_scan() as u64) as usize;
        // Only a merge holds on to pages between pieces.
        Cost { running_memory, paused_memory: if self.merge { running_memory / 2 } else { 0 }, is_sequential: false }
    }

    fn pieces(self: Arc<Self>, split: &Split, spans: Option<Vec<Span>>) -> Pieces {
        let split = split.clone();
        match spans {
            spans if self.merge => or_fail(self.merged_pieces(split, spans)),
            Some(spans) => {
                Box::new(by_segment(&spans).flat_map(move |spans| Arc::clone(&self).pieces_again(split.clone(), spans)))
            }
            None => Box::new(
                (0..split.segments.len())
                    .flat_map(move |number| or_fail(Arc::clone(&self).stored_pieces(split.clone(), number))),
            ),
        }
    }
}
