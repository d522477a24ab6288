//! Values decoded from datums, borrowing their bytes.

use super::datum::{self, payload};
use crate::error::Result;

/// One value of a row. Its type is the stored one, which Zebra lets differ from the declared one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Null, of any type.
    Null,
    /// A `bool`.
    Bool(bool),
    /// An `int`, or one of Pig's bytes.
    Int(i32),
    /// A `long`.
    Long(i64),
    /// A `float`.
    Float(f32),
    /// A `double`.
    Double(f64),
    /// A `string`, as stored. Nothing guarantees that a file's strings are valid UTF-8.
    String(&'a [u8]),
    /// `bytes`.
    Bytes(&'a [u8]),
    /// An instant and its time zone.
    DateTime {
        /// Milliseconds since 1970 in UTC.
        millis: i64,
        /// Minutes east of UTC.
        offset_minutes: i16,
    },
    /// An integer of any size: two's complement, big-endian.
    BigInteger(&'a [u8]),
    /// A number of any size, as decimal text.
    BigDecimal(&'a [u8]),
    /// The fields of a record.
    Record(Items<'a>),
    /// The records of a collection.
    Collection(Items<'a>),
    /// The entries of a map, in stored order. If a key repeats, the last one counts.
    Map(Entries<'a>),
}

impl<'a> Value<'a> {
    /// The value at `at`, and the offset after it.
    pub(crate) fn read(data: &'a [u8], at: usize) -> Result<(Self, usize)> {
        let end = datum::skip(data, at)?;
        let items = |each: usize| {
            datum::members(data, at).map(|(count, start)| Items { data: &data[start..end], left: count * each })
        };
        let value = match data[at] {
            datum::NULL => Self::Null,
            datum::BOOL => Self::Bool(data[at + 1] != 0),
            datum::BYTE => Self::Int(i32::from(data[at + 1] as i8)),
            datum::INT => Self::Int(i32::from_be_bytes(payload(data, at)?)),
            datum::LONG => Self::Long(i64::from_be_bytes(payload(data, at)?)),
            datum::FLOAT => Self::Float(f32::from_be_bytes(payload(data, at)?)),
            datum::DOUBLE => Self::Double(f64::from_be_bytes(payload(data, at)?)),
            datum::DATETIME => Self::DateTime {
                millis: i64::from_be_bytes(payload(data, at)?),
                offset_minutes: i16::from_be_bytes(payload(data, at + 8)?),
            },
            datum::STRING | datum::LONG_STRING => Self::String(&data[datum::content(data, at)?]),
            datum::BYTES => Self::Bytes(&data[datum::content(data, at)?]),
            datum::BIG_INTEGER => Self::BigInteger(&data[datum::content(data, at + 1)?]),
            datum::BIG_DECIMAL => Self::BigDecimal(&data[datum::content(data, at + 1)?]),
            datum::TUPLE => Self::Record(items(1)?),
            datum::BAG => Self::Collection(items(1)?),
            datum::MAP | datum::INTERNAL_MAP => Self::Map(Entries(items(2)?)),
            other => return Err(datum::bad_tag(other)),
        };
        Ok((value, end))
    }
}

/// An iterator over the members of a record or collection.
#[derive(Clone, Debug, PartialEq)]
pub struct Items<'a> {
    /// Already found sound, by whoever measured the container.
    data: &'a [u8],
    left: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        self.left = self.left.checked_sub(1)?;
        let (value, end) = Value::read(self.data, 0).ok()?;
        self.data = &self.data[end..];
        Some(value)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Items<'_> {}

/// An iterator over the keys and values of a map.
#[derive(Clone, Debug, PartialEq)]
pub struct Entries<'a>(Items<'a>);

impl<'a> Iterator for Entries<'a> {
    type Item = (Value<'a>, Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.0.next()?))
    }
}
