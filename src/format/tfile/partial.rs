//! A few records from the middle of a big block, for a read that does not want the rest.
//!
//! The block is decoded only up to them, through a buffer that stays in the CPU's cache. Each reader leaves a trail
//! of snapshots and record numbers, so later ones start close to their records.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::page::plain_value;
use super::varint::Fields;
use super::{Page, TFile};
use crate::codec::Stream;
use crate::engine::{Buffer, block_cache};
use crate::error::{Result, ensure};
use crate::limits;

/// A third of a millisecond of inflating.
pub(super) const STRIDE: u64 = 1 << 20;
const STEP: usize = 64 << 10;

struct Trail {
    stream: Arc<Stream>,
    /// The offset of some records: the first after each of the stream's snapshots.
    offsets: Mutex<BTreeMap<u64, u64>>,
}

impl block_cache::Item for Trail {
    fn weight(&self) -> usize {
        1 << 10
    }
}

/// Where the record at `at` ends, if all of it is in `data`.
#[inline(always)]
fn record_end(data: &[u8], at: usize) -> Option<usize> {
    if let Some(value) = plain_value(data, at) {
        return (value.end <= data.len()).then_some(value.end);
    }
    let mut fields = Fields(&data[at..]);
    fields.blob().ok()?;
    loop {
        let chunk = fields.vlong().ok()?;
        fields.bytes(chunk.unsigned_abs() as usize).ok()?;
        if chunk >= 0 {
            return Some(data.len() - fields.0.len());
        }
    }
}

/// `records` must lie in block `number`, whose size has been bounded.
pub(super) fn read(tfile: &TFile, number: usize, records: Range<u64>) -> Result<Page> {
    let block = &tfile.index.blocks[number];
    let new_trail = || Ok(Trail { stream: tfile.stream(number, STRIDE), offsets: Mutex::default() });
    let trail = tfile.file.engine.blocks.get([tfile.file.id(), number as u64, 0], 0, new_trail)?;
    let nearest = trail.offsets.lock().range(..=records.start).next_back().map(|(record, offset)| (*record, *offset));
    // `bytes` start at `offset`, and record `next` at `at` in them.
    let (mut next, mut offset) = nearest.unwrap_or((block.records.start, 0));
    let (mut decoder, mut bytes, mut at) = (trail.stream.visit(offset)?, Buffer::with_capacity(2 * STEP), 0);
    for (goal, wanted) in [(records.start, false), (records.end, true)] {
        loop {
            let (data, to_snapshot) = (&*bytes, (STRIDE - offset % STRIDE) as usize);
            while next < goal
                && let Some(end) = record_end(data, at)
            {
                if at < to_snapshot && to_snapshot <= end {
                    trail.offsets.lock().insert(next + 1, offset + end as u64);
                }
                (at, next) = (end, next + 1);
            }
            if !wanted {
                offset += at as u64;
                bytes.consume(std::mem::take(&mut at));
            }
            if next == goal {
                break;
            }
            ensure!(
                bytes.len() - at <= limits::ROW_BYTES + 2 * STEP,
                "a row is over the limit of {} MiB",
                limits::ROW_BYTES >> 20
            );
            let more = decoder.position().offset < block.raw as u64 && decoder.read_onto(&mut bytes, STEP)? > 0;
            ensure!(more, "it has fewer records than the index gives");
        }
    }
    bytes.truncate(at);
    Page::new(bytes, records)
}
