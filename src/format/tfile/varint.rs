//! TFile's variable-length integers, and the strings and blobs that they prefix.
//!
//! | First byte `b`, signed | Size | Value |
//! |---|---|---|
//! | -32..=127 | 1 | `b` |
//! | -72..=-33 | 2 | `(b + 52) << 8`, plus the rest |
//! | -104..=-73 | 3 | `(b + 88) << 16`, plus the rest |
//! | -120..=-105 | 4 | `(b + 112) << 24`, plus the rest |
//! | -125..=-121 | 5 to 9 | the next `b + 129` bytes, two's complement |

use crate::error::{Error, Result};

/// The most bytes that a VLong takes.
pub(crate) const LONGEST: usize = 9;

/// Reads big-endian fields from the front of a slice.
#[derive(Clone)]
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

#[cold]
fn ends_early() -> Error {
    Error::data("it ends in the middle of a field")
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub(crate) fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(ends_early)
    }

    #[inline(always)]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let array;
        (array, self.0) = self.0.split_first_chunk().ok_or_else(ends_early)?;
        Ok(*array)
    }

    #[inline(always)]
    pub(crate) fn vlong(&mut self) -> Result<i64> {
        let first = i64::from(i8::from_be_bytes(self.array()?));
        let (high, more) = match first {
            -32.. => return Ok(first),
            -72.. => return Ok((first + 52) << 8 | i64::from(self.array::<1>()?[0])),
            -104.. => (first + 88, 2),
            -120.. => (first + 112, 3),
            -125.. => (i64::from(i8::from_be_bytes(self.array()?)), first + 128),
            _ => return Err(Error::data("a number has an invalid first byte")),
        };
        Ok(self.bytes(more as usize)?.iter().fold(high, |value, byte| value << 8 | i64::from(*byte)))
    }

    /// A VLong that is a count, length or offset.
    #[inline(always)]
    pub(crate) fn size(&mut self) -> Result<u64> {
        u64::try_from(self.vlong()?).map_err(|_| Error::data("a length or count is negative"))
    }

    #[inline(always)]
    pub(crate) fn blob(&mut self) -> Result<&'a [u8]> {
        let len = self.size()?;
        self.bytes(len as usize)
    }

    /// A blob of UTF-8. Null reads as empty.
    pub(crate) fn string(&mut self) -> Result<&'a str> {
        let len = self.vlong()?;
        self.text(len)
    }

    /// `len` bytes of UTF-8, or none if `len` is -1.
    pub(crate) fn text(&mut self, len: i64) -> Result<&'a str> {
        let bytes = if len == -1 { &[] } else { self.bytes(len as usize)? };
        str::from_utf8(bytes).map_err(|_| Error::data("a name is not UTF-8"))
    }

    /// A major and a minor version.
    pub(crate) fn version(&mut self) -> Result<(u16, u16)> {
        Ok((u16::from_be_bytes(self.array()?), u16::from_be_bytes(self.array()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form() {
        let cases: [(&[u8], i64); 10] = [
            (b"\x7f", 127),
            (b"\xe0", -32),
            (b"\xcc\x80", 128),
            (b"\xcb\xdf", -33),
            (b"\xa8\x14\x00", 5120),
            (b"\x98\x00\x00", -(1 << 20)),
            (b"\x90\x10\x00\x00", 1 << 20),
            (b"\x83\x08\x00\x00\x00", 1 << 27),
            (b"\x87\x00\x00\x00\x00\x00\x00\x00\x05", 5),
            (b"\x87\x80\x00\x00\x00\x00\x00\x00\x00", i64::MIN),
        ];
        for (bytes, value) in cases {
            let mut fields = Fields(bytes);
            assert_eq!((fields.vlong().unwrap(), fields.0.len()), (value, 0));
            assert!(Fields(&bytes[..bytes.len() - 1]).vlong().is_err());
        }
        assert!(Fields(b"\x82\0\0\0").vlong().is_err());
    }
}
