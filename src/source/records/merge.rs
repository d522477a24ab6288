//! Merging sorted tables: by key, and ties in the order of the tables.
//!
//! A place in the merged order is a position in each table. [`Merge::skip`] finds one without visiting the rows
//! before it, which serves both the plan and a mount's seek points; [`Merge::walk`] then goes row by row.

use std::ops::Range;
use std::sync::Arc;

use super::Union;
use super::plan::exact;
use crate::error::{Result, ensure};
use crate::format::tfile::{Page, PageRef};
use crate::plan::{Cut, Plan, Segment, Split, rank_cuts};
use crate::scan::KeyHeap;

/// A segment, as a stretch of its table's lane.
struct LaneSegment {
    /// Its number among the segments that are merged.
    segment: usize,
    file: usize,
    records: Range<u64>,
    /// The position of its first record.
    start: u64,
}

/// The wanted rows of one table, numbered from 0.
struct Lane {
    /// The group that keys are read from.
    group: usize,
    stretches: Vec<LaneSegment>,
    len: u64,
    next: u64,
    held: Option<HeldPage>,
}

/// The page that a lane is looking at.
struct HeldPage {
    page: Arc<Page>,
    /// It keeps the outline of the page's block in the block cache.
    _reference: PageRef,
    positions: Range<u64>,
    segment: usize,
    /// The record at the first of those positions.
    record: u64,
}

impl Lane {
    fn stretch(&self, position: u64) -> (&LaneSegment, u64) {
        let stretch = &self.stretches[self.stretches.partition_point(|stretch| stretch.start <= position) - 1];
        (stretch, stretch.records.start + position - stretch.start)
    }

    /// Makes sure that [`row`](Self::row) can be asked about `position`.
    #[inline]
    fn visit(&mut self, union: &Union, position: u64, limit: usize) -> Result<()> {
        if !self.held.as_ref().is_some_and(|held| held.positions.contains(&position)) {
            self.held = None;
            let (stretch, record) = self.stretch(position);
            let reference = union.open(stretch.file, self.group)?.page_of(record, limit)?;
            let page = reference.load()?;
            let records = page.records.start.max(stretch.records.start)..page.records.end.min(stretch.records.end);
            let positions = position - (record - records.start)..position + (records.end - record);
            self.held = Some(HeldPage {
                page,
                _reference: reference,
                positions,
                segment: stretch.segment,
                record: records.start,
            });
        }
        Ok(())
    }

    /// The key, segment and record at `position`.
    #[inline]
    fn row(&self, position: u64) -> (&[u8], usize, u64) {
        let held = self.held.as_ref().expect("the position was visited");
        let record = held.record + position - held.positions.start;
        (held.page.key(record), held.segment, record)
    }

    /// From the index alone: where the current block ends, and a key that none before that exceeds.
    fn block_end(&self, union: &Union) -> Result<Option<(Box<[u8]>, u64)>> {
        if self.next == self.len {
            return Ok(None);
        }
        let (stretch, record) = self.stretch(self.next);
        let index = union.open(stretch.file, self.group)?.index;
        let block = &index.blocks[index.block_of(record)];
        Ok(Some((block.last_key.clone(), self.next + block.records.end.min(stretch.records.end) - record)))
    }
}

pub(super) struct Merge {
    union: Arc<Union>,
    lanes: Vec<Lane>,
    /// The memory that one page may take.
    limit: usize,
}

impl Merge {
    /// `key_group` chooses the group to read each table's keys from, given the table's first segment.
    pub(super) fn new(
        union: &Arc<Union>,
        segments: &[Segment],
        limit: usize,
        key_group: impl Fn(&Segment) -> usize,
    ) -> Result<Self> {
        let mut lanes: Vec<(usize, Lane)> = Vec::new();
        for (number, segment) in segments.iter().enumerate() {
            let (table, records) = (union.table_of(segment.file), union.records(segment)?);
            if records.is_empty() {
                continue;
            }
            if lanes.last().is_none_or(|(last, _)| *last != table) {
                lanes.push((
                    table,
                    Lane { group: key_group(segment), stretches: Vec::new(), len: 0, next: 0, held: None },
                ));
            }
            let last = lanes.len() - 1;
            let lane = &mut lanes[last].1;
            let start = lane.len;
            lane.len += records.end - records.start;
            lane.stretches.push(LaneSegment { segment: number, file: segment.file, records, start });
        }
        Ok(Self { union: Arc::clone(union), lanes: lanes.into_iter().map(|(_, lane)| lane).collect(), limit })
    }

    /// How many rows are behind.
    pub(super) fn rank(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.next).sum()
    }

    pub(super) fn len(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.len).sum()
    }

    /// Moves on by `count` rows.
    ///
    /// Give each lane a step, with the steps adding up to at most `count`. The lane whose step ends at the least key
    /// cannot have been overtaken by more rows than the other steps hold, so its step is safe to take. Steps are
    /// whole blocks while those fit, which needs only the indexes.
    pub(super) fn skip(&mut self, count: u64) -> Result<()> {
        if count >= self.len() - self.rank() {
            self.lanes.iter_mut().for_each(|lane| lane.next = lane.len);
            return Ok(());
        }
        let mut count = if count > 0 { self.skip_blocks(count)? } else { 0 };
        while count > 0 {
            count = self.skip_steps(count)?;
        }
        Ok(())
    }

    /// Returns what is left of `count`.
    fn skip_blocks(&mut self, mut count: u64) -> Result<u64> {
        let (mut heap, mut ends, mut all_steps) = (KeyHeap::default(), vec![0; self.lanes.len()], 0);
        for (number, lane) in self.lanes.iter().enumerate() {
            if let Some((key, end)) = lane.block_end(&self.union)? {
                heap.push(number, &key);
                (ends[number], all_steps) = (end, all_steps + end - lane.next);
            }
        }
        while all_steps <= count
            && let Some(number) = heap.first()
        {
            let lane = &mut self.lanes[number];
            let step = ends[number] - lane.next;
            (lane.next, count, all_steps) = (ends[number], count - step, all_steps - step);
            if let Some((key, end)) = lane.block_end(&self.union)? {
                heap.advance(&key);
                (ends[number], all_steps) = (end, all_steps + end - lane.next);
            } else {
                heap.pop();
            }
        }
        Ok(count)
    }

    /// Takes equal steps for about half of `count`, and returns what is left. A step of one row is always safe.
    fn skip_steps(&mut self, mut count: u64) -> Result<u64> {
        let open = self.lanes.iter().filter(|lane| lane.next < lane.len).count() as u64;
        let (step, mut heap) = ((count / (2 * open)).max(1), KeyHeap::default());
        let last = |lane: &Lane| (lane.next + step).min(lane.len) - 1;
        for (number, lane) in self.lanes.iter_mut().enumerate().filter(|(_, lane)| lane.next < lane.len) {
            lane.visit(&self.union, last(lane), self.limit)?;
            heap.push(number, lane.row(last(lane)).0);
        }
        while count > 0
            && (step == 1 || step * heap.len() as u64 <= count)
            && let Some(number) = heap.first()
        {
            let lane = &mut self.lanes[number];
            let end = last(lane) + 1;
            (count, lane.next) = (count - (end - lane.next), end);
            if lane.next == lane.len {
                heap.pop();
            } else {
                lane.visit(&self.union, last(lane), self.limit)?;
                heap.advance(lane.row(last(lane)).0);
            }
        }
        Ok(count)
    }

    /// Moves past every row whose key equals the last one passed.
    fn finish_key(&mut self) -> Result<()> {
        let mut greatest = None;
        for lane in self.lanes.iter_mut().filter(|lane| lane.next > 0) {
            lane.visit(&self.union, lane.next - 1, self.limit)?;
            greatest = greatest.max(Some(lane.row(lane.next - 1).0.to_vec()));
        }
        let Some(key) = greatest else { return Ok(()) };
        for lane in &mut self.lanes {
            // Gallop, since most runs of equal keys are short.
            let (mut step, mut end) = (1, lane.len);
            while lane.next < end {
                let probe = (lane.next + step - 1).min(lane.next.midpoint(end));
                lane.visit(&self.union, probe, self.limit)?;
                if *lane.row(probe).0 <= *key {
                    (lane.next, step) = (probe + 1, step.saturating_mul(2).min(lane.len));
                } else {
                    end = probe;
                }
            }
        }
        Ok(())
    }

    /// Gives `take` the segment and record of each next row, until it returns false or the rows end.
    pub(super) fn walk(&mut self, mut take: impl FnMut(usize, u64) -> Result<bool>) -> Result<()> {
        let mut heap = KeyHeap::default();
        for (number, lane) in self.lanes.iter_mut().enumerate().filter(|(_, lane)| lane.next < lane.len) {
            lane.visit(&self.union, lane.next, self.limit)?;
            heap.push(number, lane.row(lane.next).0);
        }
        while let Some(number) = heap.first() {
            let lane = &mut self.lanes[number];
            let (_, segment, record) = lane.row(lane.next);
            let wants_more = take(segment, record)?;
            lane.next += 1;
            if lane.next == lane.len {
                heap.pop();
            } else {
                lane.visit(&self.union, lane.next, self.limit)?;
                ensure!(
                    heap.advance(lane.row(lane.next).0),
                    "{}: it says that it is sorted, but its keys are not in order",
                    self.union.part(lane.stretches[0].file).0.root.display()
                );
            }
            if !wants_more {
                break;
            }
        }
        Ok(())
    }
}

/// Cuts the merged order of `wanted` into key ranges.
pub(super) fn plan(union: &Arc<Union>, wanted: &[Segment], cut: Cut) -> Result<Plan> {
    let limit = union.engine.budget.merged_pages() / union.tables.len().max(1);
    let key_group = |segment: &Segment| union.part(segment.file).0.key_group().unwrap_or(segment.group);
    let mut merge = Merge::new(union, wanted, limit, key_group)?;
    let (total, mut bytes) = (merge.len(), 0);
    for segment in wanted {
        let ((table, part), records) = (union.part(segment.file), union.records(segment)?);
        if !records.is_empty() {
            let len = u128::from(table.file(part, segment.group)?.len());
            bytes += (len * u128::from(records.end - records.start) / u128::from(part.rows)) as u64;
        }
    }
    let mut splits = Vec::new();
    for end in rank_cuts(cut, total, bytes)? {
        let (rank, starts): (_, Vec<u64>) = (merge.rank(), merge.lanes.iter().map(|lane| lane.next).collect());
        let count = if let Cut::Rows(rows) = cut { rows } else { end.saturating_sub(rank) };
        if (count == 0 || rank == total) && !matches!(cut, Cut::Count(_)) {
            continue;
        }
        merge.skip(count)?;
        if count > 0 && merge.rank() < total {
            merge.finish_key()?;
        }
        let mut segments = Vec::new();
        for (lane, start) in merge.lanes.iter().zip(starts) {
            let mut position = start;
            while position < lane.next {
                let (stretch, record) = lane.stretch(position);
                let len = (stretch.records.end - record).min(lane.next - position);
                segments.push(Segment { exact: Some(exact(record..record + len)), ..wanted[stretch.segment].clone() });
                position += len;
            }
        }
        splits.push(Split::new(segments, Some(rank)));
    }
    if splits.is_empty() {
        splits.push(Split::new([], Some(0)));
    }
    Ok(Plan::listed(splits))
}
