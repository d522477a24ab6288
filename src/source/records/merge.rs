//! Merging sorted tables: by key, and ties in the order of the tables.
//!
//! A place in the merged order is a position in each table. [`Merge::skip`] finds one without visiting the rows
//! before it, which serves both the plan and a mount's seek points; [`Merge::walk`] then goes row by row.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use super::Union;
use super::plan::exact;
use crate::engine;
use crate::error::{Result, ensure};
use crate::format::tfile::Page;
use crate::plan::{Cut, Segment, Split, rank_cuts};

/// A segment, as a stretch of its table's lane.
struct Stretch {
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
    stretches: Vec<Stretch>,
    len: u64,
    next: u64,
    held: Option<Held>,
}

/// The page that a lane is looking at.
struct Held {
    page: Arc<Page>,
    positions: Range<u64>,
    segment: usize,
    /// The record at the first of those positions.
    record: u64,
}

impl Lane {
    fn stretch(&self, position: u64) -> (&Stretch, u64) {
        let stretch = &self.stretches[self.stretches.partition_point(|stretch| stretch.start <= position) - 1];
        (stretch, stretch.records.start + position - stretch.start)
    }

    /// Makes sure that [`row`](Self::row) can be asked about `position`.
    #[inline]
    fn visit(&mut self, union: &Union, position: u64, limit: usize) -> Result<()> {
        if !self.held.as_ref().is_some_and(|held| held.positions.contains(&position)) {
            self.held = None;
            let (stretch, record) = self.stretch(position);
            let page = union.open(stretch.file, self.group)?.page_of(record, limit)?.load()?;
            let records = page.records.start.max(stretch.records.start)..page.records.end.min(stretch.records.end);
            let positions = position - (record - records.start)..position + (records.end - record);
            self.held = Some(Held { page, positions, segment: stretch.segment, record: records.start });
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

pub(super) struct Merge<'a> {
    union: &'a Union,
    lanes: Vec<Lane>,
    /// The memory that one page may take.
    limit: usize,
}

impl<'a> Merge<'a> {
    /// `key_group` chooses the group to read each table's keys from, given the table's first segment.
    pub(super) fn new(
        union: &'a Union,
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
            lane.stretches.push(Stretch { segment: number, file: segment.file, records, start });
        }
        Ok(Self { union, lanes: lanes.into_iter().map(|(_, lane)| lane).collect(), limit })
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
    pub(super) fn skip(&mut self, mut count: u64) -> Result<()> {
        count = count.min(self.len() - self.rank());
        let mut ends = self.lanes.iter().map(|lane| lane.block_end(self.union)).collect::<Result<Vec<_>>>()?;
        loop {
            let open =
                || ends.iter().enumerate().filter_map(|(lane, end)| Some((&end.as_ref()?.0, lane, end.as_ref()?.1)));
            let stepped: u64 = open().map(|(_, lane, end)| end - self.lanes[lane].next).sum();
            let Some((_, number, end)) = open().min().filter(|_| stepped <= count) else { break };
            count -= end - std::mem::replace(&mut self.lanes[number].next, end);
            ends[number] = self.lanes[number].block_end(self.union)?;
        }
        while count > 0 {
            let is_open = |lane: &Lane| lane.next < lane.len;
            let step = (count / self.lanes.iter().filter(|lane| is_open(lane)).count() as u64).max(1);
            let last = |lane: &Lane| (lane.next + step).min(lane.len) - 1;
            for lane in self.lanes.iter_mut().filter(|lane| is_open(lane)) {
                lane.visit(self.union, last(lane), self.limit)?;
            }
            let open = self.lanes.iter().enumerate().filter(|(_, lane)| is_open(lane));
            let Some((_, number)) = open.map(|(number, lane)| (lane.row(last(lane)).0, number)).min() else { break };
            let lane = &mut self.lanes[number];
            let end = last(lane) + 1;
            count -= end - std::mem::replace(&mut lane.next, end);
        }
        Ok(())
    }

    /// Moves past every row whose key equals the last one passed.
    fn finish_key(&mut self) -> Result<()> {
        let mut greatest = None;
        for lane in self.lanes.iter_mut().filter(|lane| lane.next > 0) {
            lane.visit(self.union, lane.next - 1, self.limit)?;
            greatest = greatest.max(Some(lane.row(lane.next - 1).0.to_vec()));
        }
        let Some(key) = greatest else { return Ok(()) };
        for lane in &mut self.lanes {
            // Gallop, since most runs of equal keys are short.
            let (mut step, mut end) = (1, lane.len);
            while lane.next < end {
                let probe = (lane.next + step - 1).min(lane.next.midpoint(end));
                lane.visit(self.union, probe, self.limit)?;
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
        let mut heap = Vec::with_capacity(self.lanes.len());
        for (number, lane) in self.lanes.iter_mut().enumerate().filter(|(_, lane)| lane.next < lane.len) {
            lane.visit(self.union, lane.next, self.limit)?;
            heap.push(Head::of(number, lane));
        }
        heap.sort_by(|a, b| a.order(b, &self.lanes));
        let mut last_key = Vec::new();
        while let Some(&head) = heap.first() {
            let lane = &mut self.lanes[head.lane];
            let (key, segment, record) = lane.row(lane.next);
            if head.is_long() {
                key.clone_into(&mut last_key);
            }
            let more = take(segment, record)?;
            lane.next += 1;
            if lane.next == lane.len {
                heap.swap_remove(0);
            } else {
                lane.visit(self.union, lane.next, self.limit)?;
                heap[0] = Head::of(head.lane, lane);
                let falls = heap[0].prefix < head.prefix
                    || heap[0].prefix == head.prefix && head.is_long() && *lane.row(lane.next).0 < *last_key;
                let root = &self.union.part(lane.stretches[0].file).0.root;
                ensure!(!falls, "{}: it says that it is sorted, but its keys are not in order", root.display());
            }
            if !more {
                break;
            }
            sift_down(&mut heap, &self.lanes);
        }
        Ok(())
    }
}

/// A lane's next row.
#[derive(Clone, Copy)]
struct Head {
    /// The key's first 15 bytes, padded with zeros, and its length up to 16. That settles most comparisons.
    prefix: u128,
    lane: usize,
}

impl Head {
    #[inline]
    fn of(number: usize, lane: &Lane) -> Self {
        let key = lane.row(lane.next).0;
        let bytes = key
            .iter()
            .take(15)
            .zip((1..16).rev())
            .fold(0, |prefix, (byte, place)| prefix | u128::from(*byte) << (8 * place));
        Self { prefix: bytes | key.len().min(16) as u128, lane: number }
    }

    fn is_long(self) -> bool {
        self.prefix as u8 == 16
    }

    #[inline]
    fn order(&self, other: &Self, lanes: &[Lane]) -> Ordering {
        let key = |head: &Self| lanes[head.lane].row(lanes[head.lane].next).0;
        let by_key = self
            .prefix
            .cmp(&other.prefix)
            .then_with(|| if self.is_long() { key(self).cmp(key(other)) } else { Ordering::Equal });
        by_key.then(self.lane.cmp(&other.lane))
    }
}

/// Restores a min-heap whose first element has changed.
#[inline]
fn sift_down(heap: &mut [Head], lanes: &[Lane]) {
    let mut at = 0;
    while 2 * at + 1 < heap.len() {
        let left = 2 * at + 1;
        let child = left + usize::from(heap.get(left + 1).is_some_and(|right| right.order(&heap[left], lanes).is_lt()));
        if heap[at].order(&heap[child], lanes).is_lt() {
            break;
        }
        heap.swap(at, child);
        at = child;
    }
}

/// Cuts the merged order of `wanted` into key ranges.
pub(super) fn plan(union: &Union, wanted: &[Segment], cut: Cut) -> Result<Vec<Split>> {
    let limit = (engine::budget().blocks / 2 / union.tables.len().max(1)).max(super::scanner::SMALLEST_PAGE);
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
    Ok(splits)
}
