//! Pig's binary encoding of values: a tag byte, then a big-endian payload.
//!
//! ```text
//! 01 null    05 bool u8     06 byte i8      0A int i32      0F long i64     14 float     19 double
//! 32 bytes   i32 length     37 string u16 length            3C string i32 length
//! 64 map     i32 count, then a key and a value each         7F the same, with keys of any type
//! 6E tuple   i32 count, then the fields                     78 bag i64 count, then tuples
//! 1E datetime i64 ms, i16 minutes    41 big integer: a bytes datum    46 big decimal: a string datum
//! ```
//!
//! Readers take the data and an offset into it, and return the offset after what they read.

use std::ops::Range;

use crate::engine::Buffer;
use crate::error::{Error, Result, ensure};
use crate::limits;

pub(crate) const NULL: u8 = 0x01;
pub(crate) const BOOL: u8 = 0x05;
pub(crate) const BYTE: u8 = 0x06;
pub(crate) const INT: u8 = 0x0A;
pub(crate) const LONG: u8 = 0x0F;
pub(crate) const FLOAT: u8 = 0x14;
pub(crate) const DOUBLE: u8 = 0x19;
pub(crate) const DATETIME: u8 = 0x1E;
pub(crate) const BYTES: u8 = 0x32;
pub(crate) const STRING: u8 = 0x37;
pub(crate) const LONG_STRING: u8 = 0x3C;
pub(crate) const BIG_INTEGER: u8 = 0x41;
pub(crate) const BIG_DECIMAL: u8 = 0x46;
pub(crate) const MAP: u8 = 0x64;
pub(crate) const TUPLE: u8 = 0x6E;
pub(crate) const BAG: u8 = 0x78;
const JAVA_OBJECT: u8 = 0x7B;
pub(crate) const INTERNAL_MAP: u8 = 0x7F;

/// A tuple's or map's tag and count.
pub(crate) const HEADER: usize = 5;

#[cold]
pub(crate) fn cut_short() -> Error {
    Error::data("a value runs past the end of its row")
}

#[cold]
pub(crate) fn bad_tag(tag: u8) -> Error {
    match tag {
        JAVA_OBJECT => Error::data("a value is a serialized Java object, which only Java can read"),
        _ => Error::data(format_args!("a value has the unknown type tag {tag:#04x}")),
    }
}

#[inline(always)]
pub(crate) fn tag(data: &[u8], at: usize) -> Result<u8> {
    data.get(at).copied().ok_or_else(cut_short)
}

/// The `N` bytes after the tag at `at`.
#[inline(always)]
pub(crate) fn payload<const N: usize>(data: &[u8], at: usize) -> Result<[u8; N]> {
    data.get(at + 1..at + 1 + N).and_then(|bytes| bytes.try_into().ok()).ok_or_else(cut_short)
}

/// Where the content of the string or bytes at `at` lies.
#[inline(always)]
pub(crate) fn content(data: &[u8], at: usize) -> Result<Range<usize>> {
    let (start, len) = match tag(data, at)? {
        STRING => (at + 3, usize::from(u16::from_be_bytes(payload(data, at)?))),
        LONG_STRING | BYTES => (at + 5, u32::from_be_bytes(payload(data, at)?) as usize),
        other => return Err(Error::data(format_args!("expected a string, found the type tag {other:#04x}"))),
    };
    if len > data.len() - start { Err(cut_short()) } else { Ok(start..start + len) }
}

/// The count of the tuple, bag or map at `at`, and where its first member starts.
#[inline(always)]
pub(crate) fn members(data: &[u8], at: usize) -> Result<(usize, usize)> {
    let (start, count) = match tag(data, at)? {
        BAG => (at + 9, u64::from_be_bytes(payload(data, at)?)),
        _ => (at + HEADER, u64::from(u32::from_be_bytes(payload(data, at)?))),
    };
    if count > (data.len() - start) as u64 { Err(cut_short()) } else { Ok((count as usize, start)) }
}

/// The depth inside one more container.
#[inline(always)]
pub(crate) fn deeper(depth: usize) -> Result<usize> {
    ensure!(depth < limits::NESTING, "a value is nested deeper than the limit of {} levels", limits::NESTING);
    Ok(depth + 1)
}

/// The whole size of each datum whose tag decides it; 0 for the others.
const SIZES: [u8; 256] = {
    let mut sizes = [0; 256];
    sizes[NULL as usize] = 1;
    sizes[BOOL as usize] = 2;
    sizes[BYTE as usize] = 2;
    sizes[INT as usize] = 5;
    sizes[FLOAT as usize] = 5;
    sizes[LONG as usize] = 9;
    sizes[DOUBLE as usize] = 9;
    sizes[DATETIME as usize] = 11;
    sizes
};

/// The offset after the datum at `at`.
#[inline(always)]
pub(crate) fn skip(data: &[u8], at: usize) -> Result<usize> {
    skip_at_depth(data, at, 0)
}

#[inline(always)]
fn skip_at_depth(data: &[u8], at: usize, depth: usize) -> Result<usize> {
    let end = match tag(data, at)? {
        STRING => at + 3 + usize::from(u16::from_be_bytes(payload(data, at)?)),
        tag => match SIZES[usize::from(tag)] {
            0 => skip_rare(data, at, depth)?,
            size => at + usize::from(size),
        },
    };
    if end > data.len() { Err(cut_short()) } else { Ok(end) }
}

fn skip_rare(data: &[u8], at: usize, depth: usize) -> Result<usize> {
    let each = match tag(data, at)? {
        LONG_STRING | BYTES => return Ok(content(data, at)?.end),
        BIG_INTEGER | BIG_DECIMAL => return Ok(content(data, at + 1)?.end),
        TUPLE | BAG | MAP => 1,
        INTERNAL_MAP => 2,
        other => return Err(bad_tag(other)),
    };
    let ((count, start), depth, keyed) = (members(data, at)?, deeper(depth)?, data[at] == MAP);
    (0..count * each)
        .try_fold(start, |at, _| skip_at_depth(data, if keyed { content(data, at)?.end } else { at }, depth))
}

/// Appends a tag and a fixed payload.
#[inline(always)]
pub(crate) fn put<const N: usize>(out: &mut Buffer, tag: u8, payload: [u8; N]) {
    let window = out.window::<16>();
    window[0] = tag;
    window[1..=N].copy_from_slice(&payload);
    out.advance(1 + N);
}

/// Appends the tag and length of a string. Its bytes must follow.
#[inline(always)]
pub(crate) fn put_string_header(out: &mut Buffer, len: usize) {
    // Pig itself switches forms one short of what 16 bits hold.
    if len < usize::from(u16::MAX) {
        put(out, STRING, (len as u16).to_be_bytes());
    } else {
        put(out, LONG_STRING, (len as u32).to_be_bytes());
    }
}

#[inline(always)]
pub(crate) fn put_string(out: &mut Buffer, text: &[u8]) {
    put_string_header(out, text.len());
    out.extend(text);
}

pub(crate) fn put_bytes(out: &mut Buffer, bytes: &[u8]) {
    put(out, BYTES, (bytes.len() as u32).to_be_bytes());
    out.extend(bytes);
}

/// A tuple, bag or map that is being appended, whose count is filled in at its end.
#[must_use]
pub(crate) struct Container {
    count_at: usize,
}

impl Container {
    #[inline(always)]
    pub(crate) fn begin(out: &mut Buffer, tag: u8) -> Self {
        if tag == BAG {
            put(out, tag, [0; 8]);
        } else {
            put(out, tag, [0; 4]);
        }
        Self { count_at: out.len() - 4 }
    }

    #[inline(always)]
    pub(crate) fn end(self, out: &mut Buffer, count: usize) {
        out[self.count_at..self.count_at + 4].copy_from_slice(&(count as u32).to_be_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_prefix_of_a_value_is_a_value() {
        let row = b"\x6e\0\0\0\x05\x0a\0\0\0\x07\x37\0\x03h\xc3\xa9\x01\x64\0\0\0\x01\x37\0\x01k\x0f\0\0\0\0\0\0\0\x01\
            \x78\0\0\0\0\0\0\0\x01\x6e\0\0\0\x01\x05\x01";
        assert_eq!(skip(row, 0).unwrap(), row.len());
        assert!((0..row.len()).all(|len| skip(&row[..len], 0).is_err()));
    }

    #[test]
    fn huge_counts_and_depths_are_refused() {
        assert!(skip(b"\x78\x7f\xff\xff\xff\xff\xff\xff\xff\x01", 0).is_err());
        assert!(skip(&b"\x6e\0\0\0\x01".repeat(10_000), 0).unwrap_err().to_string().contains("100 levels"));
    }
}
