//! Planning text: by bytes, as Hadoop does, or by rows, which takes a pass over it.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::Text;
use super::file::{TextFile, Usage};
use super::signature::Compression;
use crate::codec::Position;
use crate::error::Result;
use crate::plan::{Cut, Plan, PlanRequest, Segment, Split, Stretch, check_split_count};

pub(super) fn plan(text: &Text, request: &PlanRequest) -> Result<Plan> {
    match (request.cut, request.rows.clone()) {
        (Cut::Rows(count), rows) => by_rows(text, count, rows.unwrap_or(0..u64::MAX)),
        (cut, Some(rows)) => some_rows_by_bytes(text, cut, rows),
        (cut, None) => Plan::ruled((0..text.files.len()).map(|number| whole_file(text, number)).collect(), cut, None),
    }
}

fn whole_file(text: &Text, number: usize) -> Stretch {
    let file = &text.files[number];
    Stretch { segment: Segment::of_bytes(number, 0, 0..file.input.len()), is_splittable: file.is_splittable() }
}

/// Gives `visit` the position of each row of a file, until it breaks. Otherwise it returns where the rows end.
fn visit_rows(
    file: &Arc<TextFile>,
    mut visit: impl FnMut(Position) -> Result<ControlFlow<()>>,
) -> Result<Option<Position>> {
    let (first_rows, mut end) = (file.first_rows()?, file.file_header()?.start);
    file.refuse(first_rows.cut_doubt.as_ref())?;
    let whole = Segment::of_bytes(0, 0, 0..file.input.len());
    for chunk in file.chunks(&whole, Usage { revisited: true, verbatim: false })? {
        let (chunk, mut flow) = (chunk?, ControlFlow::Continue(()));
        let outcome = file.for_each_row(&chunk, &first_rows.end_checks, |record| {
            if flow.is_continue() {
                flow = visit(chunk.chunk.position(record.content.start))?;
            }
            Ok(())
        });
        // A fault in a later row is nothing to those who do not want it.
        if flow.is_break() {
            return Ok(None);
        }
        outcome?;
        end = chunk.end;
    }
    Ok(Some(end))
}

fn by_rows(text: &Text, count: u64, wanted: Range<u64>) -> Result<Plan> {
    let (mut splits, mut segments, mut row) = (Vec::new(), Vec::new(), 0);
    for (number, file) in text.files.iter().enumerate() {
        if row >= wanted.end {
            break;
        }
        // Where the open segment starts.
        let mut start = (row > wanted.start || wanted.start == 0).then_some(file.file_header()?.start);
        let end = visit_rows(file, |at| {
            let starts_split = row > wanted.start && row < wanted.end && (row - wanted.start).is_multiple_of(count);
            if starts_split || row == wanted.end {
                segments.extend(exact_segment(file, number, start.take().unwrap_or(at)..at)?);
            }
            if starts_split {
                splits.push(Split::new(segments.drain(..), None));
                check_split_count(splits.len() as u64 + 1)?;
            }
            if row == wanted.end {
                return Ok(ControlFlow::Break(()));
            }
            if row >= wanted.start {
                start.get_or_insert(at);
            }
            row += 1;
            Ok(ControlFlow::Continue(()))
        })?;
        if let Some((start, end)) = start.zip(end) {
            segments.extend(exact_segment(file, number, start..end)?);
        }
    }
    splits.push(Split::new(segments, None));
    Ok(Plan::listed(splits))
}

/// Its `bytes` are the stored ones that hold it, as nearly as they can be told. `None` if it is empty.
fn exact_segment(file: &TextFile, number: usize, exact: Range<Position>) -> Result<Option<Segment>> {
    if exact.is_empty() {
        return Ok(None);
    }
    let bytes = match file.input.compression {
        _ if file.file_header()?.decoding.stream.is_some() => 0..file.input.len(),
        Compression::Bzip2 => exact.start.block..exact.end.block.saturating_add(1).min(file.input.len()),
        _ => exact.start.offset..exact.end.offset,
    };
    Ok(Some(Segment { bytes: Some(bytes), ..Segment::of_rows(number, 0, exact) }))
}

/// A row, by its file and its position there.
type RowPlace = (usize, Position);

/// Where each of two rows is, or `None` if the text ends before it. Reading stops at the last that is looked for.
fn find_rows(text: &Text, wanted: &Range<u64>) -> Result<[Option<RowPlace>; 2]> {
    let last = if wanted.end == u64::MAX { wanted.start } else { wanted.end };
    let (mut start, mut end, mut row) = (None, None, 0);
    for (number, file) in text.files.iter().enumerate() {
        let look = |at| {
            if row == wanted.start {
                start = Some((number, at));
            }
            if row == wanted.end {
                end = Some((number, at));
            }
            row += 1;
            Ok(if row > last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        if visit_rows(file, look)?.is_none() {
            break;
        }
    }
    Ok([start, end])
}

/// The bytes from the first wanted row to the last are cut as usual, and the segments at the two ends are made exact.
fn some_rows_by_bytes(text: &Text, cut: Cut, wanted: Range<u64>) -> Result<Plan> {
    let [Some(start), end] = find_rows(text, &wanted)? else { return Plan::ruled(Vec::new(), cut, None) };
    if end == Some(start) {
        return Plan::ruled(Vec::new(), cut, None);
    }
    let rows_in = |number: usize| {
        let within = |place: &RowPlace| (place.0 == number).then_some(place.1);
        (within(&start), end.as_ref().and_then(within))
    };
    let mut stretches = Vec::new();
    for number in start.0..end.map_or(text.files.len(), |end| end.0 + 1) {
        let (file, (from, to), mut stretch) = (&text.files[number], rows_in(number), whole_file(text, number));
        if from.or(to).is_some() {
            stretch.is_splittable &= file.file_header()?.decoding.stream.is_none();
        }
        // A segment owns the rows that start after its first byte.
        let byte_before = |at: Position| {
            if file.input.compression == Compression::Bzip2 { at.block } else { at.offset.saturating_sub(1) }
        };
        if stretch.is_splittable && matches!(cut, Cut::Count(_)) {
            stretch.segment.bytes =
                Some(from.map_or(0, byte_before)..to.map_or(file.input.len(), |to| byte_before(to) + 1));
        }
        stretches.push(stretch);
    }
    let mut splits = Vec::new();
    for split in Plan::ruled(stretches, cut, None)?.splits() {
        let mut segments = Vec::new();
        for segment in split.segments.iter() {
            let (from, to) = rows_in(segment.file);
            segments.extend(clipped(&text.files[segment.file], segment, from, to)?);
        }
        if !segments.is_empty() || matches!(cut, Cut::Count(_)) {
            splits.push(Split::new(segments, None));
        }
    }
    Ok(Plan::listed(splits))
}

/// The segment without its rows before `from`, and those at or after `to`. `None` if that leaves none.
fn clipped(
    file: &TextFile,
    segment: &Segment,
    from: Option<Position>,
    to: Option<Position>,
) -> Result<Option<Segment>> {
    let bytes = segment.bytes.clone().unwrap_or_default();
    let (first, last) = (file.edge(bytes.start), file.edge(bytes.end));
    if from.is_none_or(|from| from <= first) && to.is_none_or(|to| to > last) {
        return Ok(Some(segment.clone()));
    }
    if from.is_some_and(|from| from > last) || to.is_some_and(|to| to <= first) {
        return Ok(None);
    }
    let file_header = file.file_header()?;
    let start = match from {
        Some(from) if from > first => from,
        _ => file.cut_at(&file_header, bytes.start)?,
    };
    let end = match to {
        Some(to) if to <= last => to,
        _ if file_header.decoding.stream.is_some() => Position::END,
        _ => file.cut_at(&file_header, bytes.end)?,
    };
    Ok((start < end).then(|| Segment { exact: Some(start..end), ..segment.clone() }))
}
