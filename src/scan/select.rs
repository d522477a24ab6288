//! Making output rows from stored tuples.
//!
//! A row is stored as one tuple in each of some *slots* (Zebra's column groups). Columns that are wanted as stored
//! are passed on by reference, neighbours together and without even being measured. Only records and maps that
//! were split, or narrowed to some keys, are copied.

use std::ops::Range;

use super::Entry;
use crate::engine::Buffer;
use crate::error::{Error, Result};
use crate::limits;
use crate::value::datum::{self, Container};
use crate::value::{Batch, ByteRange, PackedRange, Run};

/// How to get one output value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Expr {
    Null,
    Int(i32),
    /// Field `column` of a slot's tuple, then down `fields` by position. Null if a record on the way is.
    Stored {
        slot: usize,
        column: usize,
        fields: Vec<usize>,
    },
    Record(Vec<Expr>),
    /// The entries of several maps. Null if they all are.
    Map(Vec<MapPart>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MapPart {
    pub(crate) map: Expr,
    /// If given, sorted: only these keys, and only where their value is not null.
    pub(crate) keys: Option<Vec<String>>,
}

impl Expr {
    /// What `entry` selects, where its column is number `column` of the only slot.
    pub(crate) fn of_entry(entry: &Entry, column: usize) -> Self {
        Self::Stored { slot: 0, column, fields: entry.path[1..].to_vec() }.with_keys(entry.keys.as_ref())
    }

    /// `self`, narrowed to `keys` if there are any.
    pub(crate) fn with_keys(self, keys: Option<&Vec<String>>) -> Self {
        match keys {
            Some(keys) if self != Self::Null => Self::Map(vec![MapPart { map: self, keys: Some(keys.clone()) }]),
            _ => self,
        }
    }

    /// Calls `visit` with the slot and column of everything stored that this needs.
    pub(crate) fn visit_stored(&mut self, visit: &mut impl FnMut(&mut usize, usize)) {
        match self {
            Self::Null | Self::Int(_) => {}
            Self::Stored { slot, column, .. } => visit(slot, *column),
            Self::Record(fields) => fields.iter_mut().for_each(|field| field.visit_stored(visit)),
            Self::Map(parts) => parts.iter_mut().for_each(|part| part.map.visit_stored(visit)),
        }
    }
}

/// One slot's tuples for some rows, headers included.
#[derive(Clone, Copy)]
pub(crate) struct Tuples<'a> {
    /// The batch's number for the buffer that they are in.
    pub(crate) buffer: u32,
    pub(crate) ranges: &'a [PackedRange],
}

#[derive(Debug)]
enum Step {
    /// Neighbouring columns of one slot.
    Stored {
        slot: usize,
        columns: Range<usize>,
    },
    Built(Vec<Expr>),
}

#[derive(Debug)]
struct Slot {
    /// The bytes that a tuple of the right width starts with.
    header: [u8; datum::HEADER],
    width: usize,
    /// The last column whose start must be found.
    reach: usize,
    /// The first of this slot's columns in `Batch::offsets`.
    base: usize,
}

/// A compiled projection.
#[derive(Debug)]
pub(crate) struct Selection {
    slots: Vec<Slot>,
    steps: Vec<Step>,
    offsets: usize,
}

impl Selection {
    /// `widths` has the number of columns in each slot.
    pub(crate) fn new(exprs: Vec<Expr>, widths: &[usize]) -> Self {
        let mut reach = vec![0; widths.len()];
        let mut steps = Vec::new();
        for mut expr in exprs {
            match (&expr, steps.last_mut()) {
                (Expr::Stored { slot, column, fields }, Some(Step::Stored { slot: same, columns }))
                    if fields.is_empty() && slot == same && *column == columns.end =>
                {
                    columns.end += 1;
                    continue;
                }
                _ => expr.visit_stored(&mut |slot, column| reach[*slot] = column.max(reach[*slot])),
            }
            match (expr, steps.last_mut()) {
                (Expr::Stored { slot, column, fields }, _) if fields.is_empty() => {
                    steps.push(Step::Stored { slot, columns: column..column + 1 });
                }
                (expr, Some(Step::Built(exprs))) => exprs.push(expr),
                (expr, _) => steps.push(Step::Built(vec![expr])),
            }
        }
        let mut offsets = 0;
        let slot = |(&width, reach): (&usize, usize)| {
            let [a, b, c, d] = (width as u32).to_be_bytes();
            offsets += reach + 1;
            Slot { header: [datum::TUPLE, a, b, c, d], width, reach, base: offsets - reach - 1 }
        };
        let slots: Vec<Slot> = widths.iter().zip(reach).map(slot).collect();
        Self { slots, steps, offsets }
    }

    /// How many rows make a batch.
    pub(crate) fn batch_rows(&self) -> usize {
        (Batch::RUNS / self.steps.len().max(self.offsets)).max(4)
    }

    /// Adds rows to `batch`, whose stored tuples are in `slots`. An error comes with its row's number among them.
    ///
    /// It works on one column of all the rows at a time: those loops are short, and no row waits for another.
    #[inline]
    pub(crate) fn push_rows(
        &self,
        slots: &[Tuples<'_>],
        count: usize,
        batch: &mut Batch<'_>,
    ) -> Result<(), (usize, Error)> {
        let Batch { buffers, scratch, runs, offsets, .. } = batch;
        if offsets.len() < self.offsets * count {
            offsets.resize(self.offsets * count, 0);
        }
        for (slot, tuples) in self.slots.iter().zip(slots) {
            let data = buffers[tuples.buffer as usize];
            let (mut column, mut later) = offsets[slot.base * count..][..(slot.reach + 1) * count].split_at_mut(count);
            for (row, (offset, range)) in column.iter_mut().zip(tuples.ranges).enumerate() {
                *offset = slot.first_column(data, ByteRange::from(range)).map_err(|error| (row, error))?;
            }
            while let Some(next) = later.split_off_mut(..count).filter(|next| !next.is_empty()) {
                for (row, (end, start)) in next.iter_mut().zip(&*column).enumerate() {
                    *end = datum::skip(data, *start as usize).map_err(|error| (row, error))? as u32;
                }
                column = next;
            }
        }
        let (first, width) = (runs.len(), self.steps.len());
        runs.resize(first + count * width, Run::default());
        for (number, step) in self.steps.iter().enumerate() {
            let (ends_row, runs) =
                (number + 1 == width, runs[first..].chunks_exact_mut(width).map(|row| &mut row[number]));
            match step {
                Step::Stored { slot, columns } => {
                    let (Tuples { buffer, ranges }, Slot { base, width, .. }) = (slots[*slot], &self.slots[*slot]);
                    let (starts, exact) = (&offsets[(base + columns.start) * count..], columns.end == *width);
                    for ((run, &start), range) in runs.zip(starts).zip(ranges) {
                        *run = Run {
                            buffer,
                            start,
                            end: ByteRange::from(range).end,
                            count: columns.len() as u32,
                            exact,
                            ends_row,
                            is_appended: false,
                        };
                    }
                }
                Step::Built(exprs) => {
                    for (row, run) in runs.enumerate() {
                        let stored = |slot: usize, column: usize| {
                            let (Tuples { buffer, ranges }, base) = (slots[slot], self.slots[slot].base);
                            let data = &buffers[buffer as usize][..ByteRange::from(&ranges[row]).end as usize];
                            (data, offsets[(base + column) * count + row] as usize)
                        };
                        let start = scratch.len() as u32;
                        exprs
                            .iter()
                            .try_for_each(|expr| build(expr, &stored, scratch))
                            .map_err(|error| (row, error))?;
                        if scratch.len() > limits::RENDERED_BYTES {
                            return Err((row, Error::data("the selected columns are over the limit on a row's size")));
                        }
                        let (end, count) = (scratch.len() as u32, exprs.len() as u32);
                        *run = Run { buffer: 0, start, end, count, exact: true, ends_row, is_appended: false };
                    }
                }
            }
        }
        Ok(())
    }
}

impl Slot {
    #[inline(always)]
    fn first_column(&self, data: &[u8], tuple: ByteRange) -> Result<u32> {
        let first = tuple.start as usize + datum::HEADER;
        if first <= tuple.end as usize && data.get(tuple.start as usize..first) == Some(&self.header) {
            return Ok(first as u32);
        }
        Err(Error::data(format_args!(
            "a row is not a tuple of the {} values that its column group declares",
            self.width
        )))
    }
}

/// The data and offset of a stored value, or `None` if it is null or there is none.
#[inline]
fn locate<'a>(expr: &Expr, stored: &impl Fn(usize, usize) -> (&'a [u8], usize)) -> Result<Option<(&'a [u8], usize)>> {
    let Expr::Stored { slot, column, fields } = expr else { return Ok(None) };
    let (data, mut at) = stored(*slot, *column);
    for &field in fields {
        match datum::tag(data, at)? {
            datum::NULL => return Ok(None),
            datum::TUPLE => {}
            _ => return Err(Error::data("a value that should be a record is not one, so it has no fields to select")),
        }
        let (count, first) = datum::members(data, at)?;
        if field >= count {
            return Ok(None);
        }
        at = (0..field).try_fold(first, |at, _| datum::skip(data, at))?;
    }
    Ok((datum::tag(data, at)? != datum::NULL).then_some((data, at)))
}

fn build<'a>(expr: &Expr, stored: &impl Fn(usize, usize) -> (&'a [u8], usize), out: &mut Buffer) -> Result<()> {
    match expr {
        Expr::Int(number) => datum::put(out, datum::INT, number.to_be_bytes()),
        Expr::Null | Expr::Stored { .. } => match locate(expr, stored)? {
            Some((data, at)) => out.extend_from(data, at, datum::skip(data, at)? - at),
            None => out.push(datum::NULL),
        },
        Expr::Record(fields) => {
            datum::put(out, datum::TUPLE, (fields.len() as u32).to_be_bytes());
            fields.iter().try_for_each(|field| build(field, stored, out))?;
        }
        Expr::Map(parts) => {
            let start = out.len();
            let (map, mut count) = (Container::begin(out, datum::MAP), None);
            for part in parts {
                if let Some((data, at)) = locate(&part.map, stored)? {
                    *count.get_or_insert(0) += copy_entries(data, at, part.keys.as_deref(), out)?;
                }
            }
            if let Some(count) = count {
                map.end(out, count);
            } else {
                out.truncate(start);
                out.push(datum::NULL);
            }
        }
    }
    Ok(())
}

/// Copies the wanted entries of the map at `at`, and counts them.
fn copy_entries(data: &[u8], at: usize, keys: Option<&[String]>, out: &mut Buffer) -> Result<usize> {
    if !matches!(datum::tag(data, at)?, datum::MAP | datum::INTERNAL_MAP) {
        return Err(Error::data("a value that should be a map is not one, so it has no keys to select"));
    }
    let (count, mut at) = datum::members(data, at)?;
    let Some(keys) = keys else {
        let end = (0..2 * count).try_fold(at, |at, _| datum::skip(data, at))?;
        out.extend(&data[at..end]);
        return Ok(count);
    };
    let mut copied = 0;
    for _ in 0..count {
        let key = datum::content(data, at)?;
        let end = datum::skip(data, key.end)?;
        if data[key.end] != datum::NULL
            && keys.binary_search_by(|wanted| wanted.as_bytes().cmp(&data[key.clone()])).is_ok()
        {
            out.extend(&data[at..end]);
            copied += 1;
        }
        at = end;
    }
    Ok(copied)
}
