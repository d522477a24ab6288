//! Reading a split: cutting it into pieces, and joining the column groups' records into rows.
//!
//! Groups do not end their blocks at the same rows, and a block is many pieces long. So workers on neighbouring
//! pieces share pages through the shelf, and one that would wait for a page inflates a later one instead.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::merge::Merge;
use super::plan::exact;
use super::{Table, Union};
use crate::codec::Position;
use crate::error::{Error, Result};
use crate::file::SourceFile;
use crate::row::{Batch, Column, Entry, Expr, Origin, Selection, Sink, Tuples};
use crate::split::{Piece, Pieces, Reader, Request, Segment, Span, Split, or_fail};
use crate::tfile::{Page, PageRef, TFile};
use crate::{pool, workers};

/// A piece's text should stay in the second-level cache until it is written.
const PIECE_BYTES: u64 = 512 << 10;
pub(super) const SMALLEST_PAGE: usize = 256 << 10;

/// How one table gives the wanted columns.
struct Projection {
    /// The group in each slot.
    groups: Vec<usize>,
    selection: Selection,
}

impl Projection {
    fn new(union: &Union, table: &Table, entries: &[Entry]) -> Result<Self> {
        let own: HashMap<&str, usize> =
            table.columns.iter().enumerate().map(|(at, column)| (&*column.name, at)).collect();
        let placed = entries.iter().map(|entry| {
            let (first, rest) = entry.path.split_first()?;
            Some(Entry { path: [&[*own.get(&*union.columns[*first].name)?], rest].concat(), ..entry.clone() })
        });
        let mut exprs = table.layout.place(&placed.collect::<Vec<_>>());
        let (mut groups, mut slots) = (Vec::new(), HashMap::new());
        for (expr, entry) in exprs.iter_mut().zip(entries) {
            if entry.path.is_empty() {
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

pub(super) struct UnionReader {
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

/// What a piece carries.
enum Rows {
    /// The records in its span.
    Stored(Company),
    /// The segment and record of each row.
    Merged(Vec<(usize, u64)>),
}

/// What other workers are doing while a piece is loaded.
#[derive(Clone, Copy)]
enum Company {
    /// Nothing, so they can help: this is a random read. The mount knows the checksum of its text.
    Alone,
    /// The records up to this one.
    Until(u64),
}

/// Records for which every slot has one page.
struct Window {
    records: Range<u64>,
    pages: Vec<Arc<Page>>,
    /// The batch's number for the first page's bytes.
    buffer: u32,
}

/// The pages of some records of one segment.
struct Held<'a> {
    projection: &'a Projection,
    segment: usize,
    first_row: u64,
    windows: Vec<Window>,
}

impl<'a> Held<'a> {
    /// Adds `records`, which must lie in `window`. `slots` is only working memory.
    #[inline]
    fn push_rows(
        &self,
        window: &'a Window,
        records: Range<u64>,
        slots: &mut Vec<Tuples<'a>>,
        batch: &mut Batch<'_>,
    ) -> Result<(), (Origin, Error)> {
        let origin = |record| Origin { segment: self.segment, at: Position::at(self.first_row + record) };
        slots.clear();
        slots.extend(
            window
                .pages
                .iter()
                .zip(window.buffer..)
                .map(|(page, buffer)| Tuples { buffer, places: page.values_from(records.start) }),
        );
        batch.origins.extend(records.clone().map(origin));
        let pushed = self.projection.selection.push_rows(slots, (records.end - records.start) as usize, batch);
        pushed.map_err(|(row, error)| (origin(records.start + row as u64), error))
    }
}

impl UnionReader {
    pub(super) fn new(union: Arc<Union>, request: &Request) -> Result<Self> {
        let entries = request.entries.clone().unwrap_or_else(|| Entry::all(&union.columns));
        let projections =
            union.tables.iter().map(|table| Projection::new(&union, table, &entries)).collect::<Result<Vec<_>>>()?;
        let slots = projections.iter().map(|projection| projection.groups.len().max(1));
        let merge = request.merge && union.tables.len() > 1;
        let budget = pool::budget();
        let page_limit = if merge {
            budget.blocks / 2 / slots.sum::<usize>()
        } else {
            budget.blocks_per_scan() / slots.max().unwrap_or(1)
        };
        let columns: Vec<_> = entries.into_iter().map(|entry| entry.column).collect();
        let row_overhead = request.row_overhead(&columns) as u64 / 3 + 16;
        Ok(Self { union, columns, projections, merge, page_limit: page_limit.max(SMALLEST_PAGE), row_overhead })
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

    fn stored_pieces<'a>(&'a self, number: usize, segment: &Segment) -> Result<Pieces<'a>> {
        let mut rest = self.union.records(segment)?;
        let tfiles = if rest.is_empty() { Vec::new() } else { self.tfiles(segment)? };
        let mut next = move || {
            let (start, mut room) = (rest.start, PIECE_BYTES);
            while room > 0 && !rest.is_empty() {
                let (row_bytes, until) = self.density(&tfiles, rest.start)?;
                let rows = room.div_ceil(row_bytes).min(until.min(rest.end) - rest.start);
                room = room.saturating_sub(rows * row_bytes);
                rest.start += rows;
            }
            let span = Span { segment: number, range: exact(start..rest.start) };
            Ok((start < rest.start).then(|| Piece::new(span, Rows::Stored(Company::Until(rest.end)))))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// The merged rows: those of `spans`, or else all of them in pieces of a good size. A span is a range of ranks.
    fn merged_pieces<'a>(&'a self, split: &'a Split, spans: Option<&'a [Span]>) -> Result<Pieces<'a>> {
        let key_group = |segment: &Segment| self.projection(segment).groups.first().copied().unwrap_or(segment.group);
        let mut merge = Merge::new(&self.union, &split.segments, self.page_limit, key_group)?;
        merge.skip(spans.and_then(<[Span]>::first).map_or(0, |span| span.range.start.offset))?;
        if spans.is_none() {
            // With many tables, most blocks must be outlined. The first of each need not wait for the one before.
            let firsts = split.segments.chunk_by(|a, b| self.union.table_of(a.file) == self.union.table_of(b.file));
            let outline = |segments: &[Segment]| {
                let (first, records) = (&segments[0], self.union.records(&segments[0])?);
                if records.is_empty() { Ok(()) } else { self.density(&self.tfiles(first)?, records.start).map(drop) }
            };
            workers::ordered(firsts.map(Ok), outline, Ok)?;
        }
        let mut spans = spans.map(<[Span]>::iter);
        let mut densities = vec![(0, 0); split.segments.len()];
        let mut next = move || {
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
            Ok((!rows.is_empty()).then(|| Piece::new(span, Rows::Merged(rows))))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// Loads `wanted`, which has a page of each of `tfiles`.
    fn load(&self, tfiles: &[TFile], wanted: &[PageRef], horizon: u64) -> Result<Vec<Arc<Page>>> {
        let mut pages = wanted.iter().map(PageRef::try_load).collect::<Result<Vec<_>>>()?;
        let mut ends: Vec<u64> = wanted.iter().map(|page| page.records.end).collect();
        let mut room = pool::budget().blocks_per_scan().saturating_sub(wanted.iter().map(PageRef::weight).sum());
        // Going further ahead than the other workers can use would only touch more fresh memory.
        for _ in 0..wanted.len().max(pool::budget().threads - 1) {
            if pages.iter().all(Option::is_some) {
                break;
            }
            // A failure ahead is for the piece that needs that page to report.
            let soonest = (0..ends.len()).min_by_key(|slot| ends[*slot]).filter(|slot| ends[*slot] < horizon);
            let ahead = soonest.and_then(|slot| Some((slot, tfiles[slot].page_of(ends[slot], self.page_limit).ok()?)));
            let Some((slot, ahead)) = ahead.filter(|(_, ahead)| ahead.weight() <= room && ahead.try_load().is_ok())
            else {
                break;
            };
            (ends[slot], room) = (ahead.records.end, room - ahead.weight());
            for (page, wanted) in pages.iter_mut().zip(wanted).filter(|(page, _)| page.is_none()) {
                *page = wanted.try_load()?;
            }
        }
        pages.into_iter().zip(wanted).map(|(page, wanted)| page.map_or_else(|| wanted.load(), Ok)).collect()
    }

    /// `buffers` counts the pages that the batch has already.
    fn hold(
        &self,
        split: &Split,
        number: usize,
        mut records: Range<u64>,
        company: Company,
        buffers: &mut u32,
    ) -> Result<Held<'_>> {
        let segment = &split.segments[number];
        let ((table, part), tfiles) = (self.union.part(segment.file), self.tfiles(segment)?);
        let mut windows = Vec::new();
        while !records.is_empty() {
            let wanted =
                tfiles.iter().map(|tfile| tfile.page_of(records.start, self.page_limit)).collect::<Result<Vec<_>>>()?;
            let window = records.start..wanted.iter().map(|page| page.records.end).fold(records.end, u64::min);
            let mut pages = match company {
                Company::Alone => excerpts(&wanted, &window)?,
                Company::Until(horizon) => self.load(&tfiles, &wanted, horizon)?,
            };
            for (page, wanted) in pages.iter_mut().zip(&wanted) {
                wanted.used(page, window.end - window.start);
                if let Some(tuples) = table.layout.tuples(page, window.clone()) {
                    *page = Arc::new(tuples);
                }
            }
            records.start = window.end;
            windows.push(Window { records: window, pages, buffer: *buffers + 1 });
            *buffers += tfiles.len() as u32;
        }
        Ok(Held { projection: self.projection(segment), segment: number, first_row: part.first_row, windows })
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

/// Gets just `records` of each page, on all cores.
fn excerpts(wanted: &[PageRef], records: &Range<u64>) -> Result<Vec<Arc<Page>>> {
    if wanted.iter().map(PageRef::weight).sum::<usize>() < SMALLEST_PAGE {
        return wanted.iter().map(PageRef::load).collect();
    }
    let mut slowest_first: Vec<_> = wanted.iter().enumerate().collect();
    slowest_first.sort_by_key(|(_, page)| std::cmp::Reverse(page.bytes_before(records.start)));
    let mut pages = vec![None; wanted.len()];
    let excerpt = |(slot, page): (usize, &PageRef)| Ok((slot, page.excerpt(records.clone())?));
    workers::ordered(slowest_first.into_iter().map(Ok), excerpt, |(slot, page)| {
        pages[slot] = Some(page);
        Ok(())
    })?;
    Ok(pages.into_iter().flatten().collect())
}

fn batch_of<'a>(held: impl Iterator<Item = &'a Held<'a>>) -> Batch<'a> {
    Batch::new(held.flat_map(|held| &held.windows).flat_map(|window| &window.pages).map(|page| page.bytes()))
}

impl Reader for UnionReader {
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

    fn pieces<'a>(&'a self, split: &'a Split) -> Pieces<'a> {
        if self.merge {
            return or_fail(self.merged_pieces(split, None));
        }
        Box::new(
            split
                .segments
                .iter()
                .enumerate()
                .flat_map(|(number, segment)| or_fail(self.stored_pieces(number, segment))),
        )
    }

    fn pieces_again<'a>(&'a self, split: &'a Split, spans: &'a [Span]) -> Pieces<'a> {
        if self.merge {
            return or_fail(self.merged_pieces(split, Some(spans)));
        }
        let alone = spans.len() == 1;
        let pieces = spans.chunk_by(|a, b| a.segment == b.segment).flat_map(move |spans| {
            let company = if alone { Company::Alone } else { Company::Until(spans[spans.len() - 1].range.end.offset) };
            spans.iter().map(move |span| Ok(Piece::new(span.clone(), Rows::Stored(company))))
        });
        Box::new(pieces)
    }

    fn scan(&self, split: &Split, piece: Piece, sink: &mut dyn Sink) -> Result<()> {
        let place = |origin| self.place(split, origin);
        let placed = |(origin, error): (Origin, Error)| error.within(place(origin));
        let (span, rows) = piece.open()?;
        let mut buffers = 0;
        match rows {
            Rows::Stored(company) => {
                let records = span.range.start.offset..span.range.end.offset;
                let held = self.hold(split, span.segment, records, company, &mut buffers)?;
                let (mut batch, mut slots) = (batch_of([&held].into_iter()), Vec::new());
                let step = held.projection.selection.batch_rows();
                for window in &held.windows {
                    for start in window.records.clone().step_by(step) {
                        let records = start..(start + step as u64).min(window.records.end);
                        held.push_rows(window, records, &mut slots, &mut batch).map_err(placed)?;
                        batch.deliver(sink, place)?;
                    }
                }
                Ok(())
            }
            Rows::Merged(rows) => {
                let mut ranges: Vec<Option<Range<u64>>> = vec![None; split.segments.len()];
                for &(segment, record) in &rows {
                    ranges[segment].get_or_insert(record..record).end = record + 1;
                }
                let hold = |(number, records): (usize, Option<Range<u64>>)| {
                    records
                        .map(|records| self.hold(split, number, records, Company::Until(0), &mut buffers))
                        .transpose()
                };
                let held = ranges.into_iter().enumerate().map(hold).collect::<Result<Vec<_>>>()?;
                let (mut batch, mut slots) = (batch_of(held.iter().flatten()), Vec::new());
                // Each segment's rows are gathered together, and then dealt out in key order.
                let mut next = Vec::with_capacity(held.len());
                for held in &held {
                    next.push(batch.origins.len());
                    for (held, window) in
                        held.iter().flat_map(|held| held.windows.iter().map(move |window| (held, window)))
                    {
                        held.push_rows(window, window.records.clone(), &mut slots, &mut batch).map_err(placed)?;
                    }
                }
                batch.reorder(rows.iter().map(|(segment, _)| {
                    next[*segment] += 1;
                    next[*segment] - 1
                }));
                batch.deliver(sink, place)
            }
        }
    }
}
