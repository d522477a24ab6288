//! Rows that have been divided among a table's groups, and have their keys.
//!
//! ```text
//! row   = cell holding (a cell for the key, then a cell for each group's tuple)
//! cell  = u32 length, little-endian, then that many bytes
//! ```
//!
//! This form lives only in memory and in the files of a sort.

use crate::engine::Buffer;

/// The size of a cell's length.
pub(crate) const PREFIX: usize = 4;

/// The contents of the whole cells at the start of some bytes.
#[derive(Clone)]
pub(crate) struct Cells<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for Cells<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (len, rest) = self.0.split_first_chunk::<PREFIX>()?;
        let cell;
        (cell, self.0) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some(cell)
    }
}

#[inline(always)]
pub(crate) fn key_of(row: &[u8]) -> &[u8] {
    Cells(row).next().unwrap_or_default()
}

/// A cell that is being appended, whose length is filled in at its end.
#[must_use]
pub(crate) struct Cell(usize);

impl Cell {
    #[inline(always)]
    pub(crate) fn begin(out: &mut Buffer) -> Self {
        out.window::<PREFIX>();
        out.advance(PREFIX);
        Self(out.len())
    }

    /// Returns the length.
    #[inline(always)]
    pub(crate) fn end(self, out: &mut Buffer) -> usize {
        let len = out.len() - self.0;
        out[self.0 - PREFIX..self.0].copy_from_slice(&(len as u32).to_le_bytes());
        len
    }

    #[inline(always)]
    pub(crate) fn put(out: &mut Buffer, content: &[u8]) {
        out.extend(&(content.len() as u32).to_le_bytes());
        if !content.is_empty() {
            out.extend(content);
        }
    }
}
