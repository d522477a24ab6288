//! A stable sort of divided rows, of any size.
//!
//! Each piece of the source is sorted by the worker that read it. Pieces are merged into a file whenever they fill
//! their share of memory, and files into longer files whenever there are too many to read at once. Only neighbours
//! are merged, and the earlier one wins a tie.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use crate::engine::Buffer;
use crate::error::{Context, Error, Result};
use crate::import::writer::rows::{Cell, Cells, key_of};
use crate::scan::{KeyHeap, key_prefix};

/// The most files of one length that are kept.
const FAN_IN: usize = 32;

pub(super) fn sorted(rows: &[u8]) -> Buffer {
    let mut order: Vec<_> = Cells(rows).map(|row| (key_prefix(key_of(row)), row)).collect();
    order.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key_of(a.1).cmp(key_of(b.1))));
    let mut out = Buffer::with_capacity(rows.len());
    for (_, row) in order {
        Cell::put(&mut out, row);
    }
    out
}

/// Sorted rows: those in `bytes` from `at`, and then any in `file`.
struct SortedRows {
    bytes: Buffer,
    at: usize,
    file: Option<File>,
    /// How many merges its rows have been through.
    level: u32,
}

impl SortedRows {
    /// The key of the next row, which is then whole in memory.
    #[inline]
    fn load(&mut self, read_size: usize) -> io::Result<Option<&[u8]>> {
        while Cells(&self.bytes[self.at..]).next().is_none() {
            self.bytes.consume(std::mem::take(&mut self.at));
            let wanted = if self.bytes.len() < read_size { read_size - self.bytes.len() } else { self.bytes.len() };
            match self.file.as_mut().map_or(Ok(0), |file| file.read(self.bytes.room(wanted)))? {
                0 if self.bytes.is_empty() => {
                    (self.bytes, self.file) = (Buffer::default(), None);
                    return Ok(None);
                }
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                read => self.bytes.advance(read),
            }
        }
        Ok(Cells(&self.bytes[self.at..]).next().map(key_of))
    }

    #[inline]
    fn take(&mut self) -> &[u8] {
        let mut cells = Cells(&self.bytes[self.at..]);
        let row = cells.next().unwrap_or_default();
        self.at = self.bytes.len() - cells.0.len();
        row
    }
}

pub(super) struct Sorter<'a> {
    /// Where its files go. They have no names, so nothing can leave them behind.
    directory: &'a Path,
    /// What messages name.
    table: &'a Path,
    /// In the order of the source, which is also that of falling levels.
    runs: Vec<SortedRows>,
    held: usize,
    /// The memory that it may hold.
    share: usize,
}

impl<'a> Sorter<'a> {
    pub(super) fn new(directory: &'a Path, table: &'a Path, share: usize) -> Self {
        Self { directory, table, runs: Vec::new(), held: 0, share }
    }

    fn blame(&self, error: io::Error) -> Error {
        Error::from(error).within("a file for sorting").within(self.table.display())
    }

    fn io_size(&self) -> usize {
        (self.share / 4 / FAN_IN).min(256 << 10)
    }

    /// `rows` must be [`sorted`].
    pub(super) fn add(&mut self, rows: Buffer) -> Result<()> {
        self.held += rows.capacity() + size_of::<SortedRows>();
        self.runs.push(SortedRows { bytes: rows, at: 0, file: None, level: 0 });
        if self.held >= self.share { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        self.held = 0;
        for level in 0.. {
            let first = self.runs.partition_point(|run| run.level > level);
            if level > 0 && self.runs.len() - first < FAN_IN {
                break;
            }
            let runs = self.runs.split_off(first);
            let mut file = tempfile::tempfile_in(self.directory).in_file(self.table)?;
            let (mut out, size) = (Buffer::default(), self.io_size());
            self.merge(runs, |row| {
                Cell::put(&mut out, row);
                if out.len() >= size {
                    file.write_all(&out).map_err(|error| self.blame(error))?;
                    out.clear();
                }
                Ok(())
            })?;
            file.write_all(&out).and_then(|()| file.rewind()).map_err(|error| self.blame(error))?;
            self.runs.push(SortedRows { bytes: Buffer::default(), at: 0, file: Some(file), level: level + 1 });
        }
        Ok(())
    }

    fn merge(&self, mut runs: Vec<SortedRows>, mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (mut heap, size) = (KeyHeap::default(), self.io_size());
        for (number, run) in runs.iter_mut().enumerate() {
            if let Some(key) = run.load(size).map_err(|error| self.blame(error))? {
                heap.push(number, key);
            }
        }
        while let Some(number) = heap.first() {
            emit(runs[number].take())?;
            if let Some(key) = runs[number].load(size).map_err(|error| self.blame(error))? {
                heap.advance(key);
            } else {
                heap.pop();
            }
        }
        Ok(())
    }

    /// Calls `emit` with every row, in order.
    pub(super) fn finish(mut self, emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        // The files' buffers and the writer's blocks will need the memory.
        if self.runs.first().is_some_and(|run| run.level > 0) {
            self.spill()?;
        }
        let runs = std::mem::take(&mut self.runs);
        self.merge(runs, emit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_of_several_levels_keep_equal_keys_in_order() {
        let (directory, mut dice) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
        let mut sorter = Sorter::new(directory.path(), Path::new("t"), 1500);
        let mut wanted = Vec::new();
        for _ in 0..1000 {
            let mut piece = Buffer::default();
            for _ in 0..dice.usize(..8) {
                let mut key = vec![0; dice.usize(13..18)];
                key.extend((0..dice.usize(..3)).map(|_| dice.u8(..2)));
                let mut row = Buffer::default();
                Cell::put(&mut row, &key);
                Cell::put(&mut row, &wanted.len().to_le_bytes());
                Cell::put(&mut piece, &row);
                wanted.push(row.to_vec());
            }
            sorter.add(sorted(&piece)).unwrap();
        }
        assert_eq!(sorter.runs[0].level, 2);
        let mut found = Vec::new();
        let collect = |row: &[u8]| {
            found.push(row.to_vec());
            Ok(())
        };
        sorter.finish(collect).unwrap();
        wanted.sort_by(|a, b| key_of(a).cmp(key_of(b)));
        assert_eq!(found, wanted);
    }
}
