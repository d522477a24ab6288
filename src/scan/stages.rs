//! Sinks that change rows and pass them on. Each keeps a batch's rows in order, so errors keep their row numbers.

use super::{Added, AddedValues, RowIds, Selection, Tuples};
use crate::engine::Buffer;
use crate::error::{Context, Error, Result};
use crate::value::{Batch, ByteRange, Column, Run, Sink, coerce, datum};

/// Values that all the rows of a segment have.
pub(crate) struct Constants {
    datums: Vec<u8>,
    count: usize,
}

impl Constants {
    /// `None` is null.
    pub(crate) fn of_strings(values: &[Option<Vec<u8>>]) -> Self {
        let mut datums = Buffer::default();
        for value in values {
            match value {
                Some(text) => datum::put_string(&mut datums, text),
                None => datums.push(datum::NULL),
            }
        }
        Self { datums: datums.to_vec(), count: values.len() }
    }
}

/// The datums in `scratch` from `start` on.
fn run_from(scratch: &Buffer, start: usize, count: usize) -> Run {
    Run {
        buffer: 0,
        start: start as u32,
        end: scratch.len() as u32,
        count: count as u32,
        exact: true,
        ..Run::default()
    }
}

/// Puts the added columns before each row. Text output does without it, and writes them from ready-made text.
pub(crate) struct Prepend<'a> {
    pub(crate) added: &'a Added,
    /// By segment.
    pub(crate) values: &'a [AddedValues],
    pub(crate) next: &'a mut dyn Sink,
}

impl Sink for Prepend<'_> {
    fn rows(&mut self, batch: &Batch<'_>) -> Result<(), (usize, Error)> {
        let mut longer = batch.successor();
        for (runs, origin) in batch.runs.split_inclusive(|run| run.ends_row).zip(&batch.origins) {
            let (AddedValues { ids, tags }, out) = (&self.values[origin.segment], &mut longer.scratch);
            let start = out.len();
            if self.added.shuffle_key.is_some() {
                datum::put_string_header(out, RowIds::KEY_LEN);
                ids.write_shuffle_key(out, origin.at);
            }
            if self.added.row_id && ids.are_numbers() {
                datum::put(out, datum::LONG, origin.at.offset.to_be_bytes());
            } else if self.added.row_id {
                datum::put_string_header(out, RowIds::PLACE_LEN);
                ids.write_id(out, origin.at);
            }
            for tag in tags {
                datum::put_string(out, tag);
            }
            let count = usize::from(self.added.shuffle_key.is_some()) + usize::from(self.added.row_id) + tags.len();
            longer.runs.push(run_from(out, start, count));
            longer.runs.extend(runs.iter().map(|run| batch.inherited(run)));
        }
        longer.pass_to(self.next)
    }
}

/// Puts constants after each row's own columns.
pub(crate) struct Append<'a> {
    /// By segment.
    pub(crate) constants: &'a [Constants],
    /// How many of those have names. Any further fields of text move after the constants, unless this is 0.
    pub(crate) named: usize,
    pub(crate) next: &'a mut dyn Sink,
}

impl Sink for Append<'_> {
    fn rows(&mut self, batch: &Batch<'_>) -> Result<(), (usize, Error)> {
        let (mut longer, mut segment, mut appended) = (batch.successor(), None, Run::default());
        for (row, (runs, origin)) in batch.runs.split_inclusive(|run| run.ends_row).zip(&batch.origins).enumerate() {
            if segment.replace(origin.segment) != Some(origin.segment) {
                let (Constants { datums, count }, start) = (&self.constants[origin.segment], longer.scratch.len());
                longer.scratch.extend(datums);
                appended = Run { ends_row: true, is_appended: true, ..run_from(&longer.scratch, start, *count) };
            }
            if let [run] = runs
                && (1..run.count as usize).contains(&self.named)
            {
                let end = (0..self.named).try_fold(run.start(), |at, _| datum::skip(batch.data(run), at));
                let (run, end, named) =
                    (batch.inherited(run), end.map_err(|error| (row, error))? as u32, self.named as u32);
                longer.runs.push(Run { end, count: named, ends_row: false, ..run });
                longer.runs.push(Run { ends_row: false, ..appended });
                longer.runs.push(Run { start: end, count: run.count - named, ..run });
                continue;
            }
            longer.runs.extend(runs.iter().map(|run| Run { ends_row: false, ..batch.inherited(run) }));
            longer.runs.push(appended);
        }
        longer.pass_to(self.next)
    }
}

/// Copies each row, to coerce its values or to mix them with constants.
pub(crate) struct Reshape<'a> {
    /// What each value is coerced to. `None`, and the end of the list, leave it as it is.
    pub(crate) declared: &'a [Option<Column>],
    /// It chooses from a tuple of the values and then their segment's constants. Without it, there are just the values.
    pub(crate) selection: Option<(&'a Selection, &'a [Constants])>,
    pub(crate) next: &'a mut dyn Sink,
}

impl Sink for Reshape<'_> {
    fn rows(&mut self, batch: &Batch<'_>) -> Result<(), (usize, Error)> {
        let (mut tuples, mut rows) = (Buffer::with_capacity(64 << 10), Vec::with_capacity(batch.origins.len()));
        batch.for_each_row(|row, values| {
            let constants = self.selection.map(|(_, constants)| &constants[batch.origins[row].segment]);
            let (start, count) = (tuples.len(), values.len() + constants.map_or(0, |constants| constants.count));
            datum::put(&mut tuples, datum::TUPLE, (count as u32).to_be_bytes());
            for (at, value) in values.iter().enumerate() {
                match self.declared.get(at) {
                    Some(Some(Column { name, ty })) => {
                        coerce::put(&mut tuples, value, ty).within(|| format!("column `{name}`"))?;
                    }
                    _ => tuples.extend(value),
                }
            }
            tuples.extend(constants.map_or(&[], |constants| &constants.datums));
            rows.push((start..tuples.len(), count));
            Ok(())
        })?;
        tuples.pad();
        let mut reshaped = Batch::new([tuples.padded()]);
        if let Some((selection, _)) = self.selection {
            let ranges: Vec<_> = rows.iter().map(|(range, _)| ByteRange::pack(range)).collect();
            selection.push_rows(&[Tuples { buffer: 1, ranges: &ranges }], ranges.len(), &mut reshaped)?;
            reshaped.origins.clone_from(&batch.origins);
        } else {
            for ((range, count), origin) in rows.into_iter().zip(&batch.origins) {
                reshaped.push_row(1, range.start + datum::HEADER..range.end, count, *origin);
            }
        }
        reshaped.pass_to(self.next)
    }
}
