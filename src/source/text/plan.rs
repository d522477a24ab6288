//! Planning text: by bytes, as Hadoop does, or by rows, which takes a pass over it.

use super::Text;
use super::file::{Purpose, TextFile};
use super::signature::Compression;
use crate::codec::Position;
use crate::error::Result;
use crate::plan::{Cut, Segment, Split, check_split_count, hadoop_pieces, rank_cuts, share_out};

pub(super) fn plan(text: &Text, cut: Cut) -> Result<Vec<Split>> {
    let mut splits = match cut {
        Cut::Size(size) => by_size(text, size)?,
        Cut::Count(_) => by_count(text, cut)?,
        Cut::Rows(rows) => by_rows(text, rows)?,
    };
    if splits.is_empty() {
        splits.push(Split::default());
    }
    Ok(splits)
}

fn by_size(text: &Text, size: u64) -> Result<Vec<Split>> {
    let mut splits = Vec::new();
    for (number, file) in text.files.iter().enumerate() {
        let (len, size) = (file.input.len(), if file.is_splittable() { size } else { u64::MAX });
        check_split_count(splits.len() as u64 + (len / size).max(1))?;
        splits.extend(hadoop_pieces(len, size).map(|bytes| Segment::of_bytes(number, 0, bytes).into()));
    }
    Ok(splits)
}

fn by_count(text: &Text, cut: Cut) -> Result<Vec<Split>> {
    // An empty file weighs one byte, so that it is in some split: an empty `.gz` is an error to be found.
    let weights: Vec<_> = text.files.iter().map(|file| 0..file.input.len().max(1)).collect();
    let mut ends = rank_cuts(cut, weights.iter().map(|weight| weight.end).sum(), 0)?;
    let (mut start, mut cuts) = (0, ends.iter_mut().peekable());
    for (file, weight) in text.files.iter().zip(&weights) {
        let end = start + weight.end;
        while let Some(cut) = cuts.next_if(|cut| **cut < end) {
            if !file.is_splittable() {
                *cut = if start > 0 && *cut - start < end - *cut { start } else { end };
            }
        }
        start = end;
    }
    let segment = |(file, bytes): (usize, std::ops::Range<u64>)| {
        Segment::of_bytes(file, 0, bytes.start..bytes.end.min(text.files[file].input.len()))
    };
    let split = |pieces: Vec<_>| Split::new(pieces.into_iter().map(segment), None);
    Ok(share_out(&weights, &ends).into_iter().map(split).collect())
}

fn by_rows(text: &Text, rows: u64) -> Result<Vec<Split>> {
    let (mut splits, mut split, mut room) = (Vec::new(), Split::default(), rows);
    for (number, file) in text.files.iter().enumerate() {
        let (file_header, first_rows) = (file.file_header()?, file.first_rows()?);
        file.refuse(first_rows.cut_doubt.as_ref())?;
        let (mut start, mut end) = (file_header.start, file_header.start);
        let mut close = |split: &mut Split, at: Position| {
            let from = std::mem::replace(&mut start, at);
            split.segments.extend(
                (from < at).then(|| exact_segment(file, number, file_header.decoding.stream.is_some(), from..at)),
            );
        };
        let whole = Segment::of_bytes(number, 0, 0..file.input.len());
        for chunk in file.chunks(&whole, Purpose { revisited: true, verbatim: false })? {
            let chunk = chunk?;
            file.for_each_row(&chunk, &first_rows.end_checks, |record| {
                if room == 0 {
                    close(&mut split, chunk.chunk.position(record.content.start));
                    splits.push(Split::new(split.segments.drain(..), None));
                    check_split_count(splits.len() as u64 + 1)?;
                    room = rows;
                }
                room -= 1;
                Ok(())
            })?;
            end = chunk.end;
        }
        close(&mut split, end);
    }
    splits.push(split);
    Ok(splits)
}

/// Its `bytes` are the stored ones that hold it, as nearly as they can be told.
fn exact_segment(file: &TextFile, number: usize, is_stream: bool, exact: std::ops::Range<Position>) -> Segment {
    let bytes = match file.input.compression {
        _ if is_stream => 0..file.input.len(),
        Compression::Bzip2 => exact.start.block..exact.end.block + 1,
        _ => exact.start.offset..exact.end.offset,
    };
    Segment { bytes: Some(bytes), ..Segment::of_rows(number, 0, exact) }
}
