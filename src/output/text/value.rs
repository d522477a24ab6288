//! Any datum as text, in any [`Style`].

use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;

use super::shape::Shape;
use super::simple::simple_values;
use super::style::{Json, Nesting, Pig, Spelling, Style};
use crate::engine::Buffer;
use crate::error::{Error, Result, ensure};
use crate::limits;
use crate::value::datum::{self, payload};
use crate::value::{Value, number};

struct MapEntry {
    /// The key's first bytes, which settle most comparisons.
    prefix: u64,
    key: Range<usize>,
    value: usize,
}

/// Writes datums. It keeps its working memory from one to the next.
pub(super) struct Writer<'a> {
    pub(super) spelling: &'a Spelling,
    /// The entries of the maps being written, the innermost last.
    entries: Vec<MapEntry>,
    spare: Vec<Buffer>,
}

/// Replaces the comma after the last member with `close`, or adds it if there were none.
#[inline(always)]
fn close(out: &mut Buffer, members: usize, close: u8) {
    out.truncate(out.len() - usize::from(members > 0));
    out.push(close);
}

impl<'a> Writer<'a> {
    pub(super) fn new(spelling: &'a Spelling) -> Self {
        Self { spelling, entries: Vec::new(), spare: Vec::new() }
    }

    /// Writes the datum at `at`, and returns the offset after it. `shape` is asked only for nested values.
    #[inline(always)]
    pub(super) fn value<'s, S: Style>(
        &mut self,
        out: &mut Buffer,
        data: &[u8],
        at: usize,
        shape: impl FnOnce() -> &'s Shape,
        depth: usize,
    ) -> Result<usize> {
        let quote = (S::NESTING == Nesting::Json).then_some(b'"');
        Ok(match datum::tag(data, at)? {
            datum::STRING => {
                let content = datum::content(data, at)?;
                S::text(out, data, content.clone(), self.spelling)?;
                content.end
            }
            datum::INT => {
                number::integer(out, i32::from_be_bytes(payload(data, at)?).into());
                at + 5
            }
            datum::LONG => {
                number::integer(out, i64::from_be_bytes(payload(data, at)?));
                at + 9
            }
            datum::DOUBLE => {
                number::double(out, f64::from_be_bytes(payload(data, at)?), quote);
                at + 9
            }
            datum::FLOAT => {
                number::float(out, f32::from_be_bytes(payload(data, at)?), quote);
                at + 5
            }
            datum::NULL => {
                match S::NESTING {
                    Nesting::Json => out.extend(b"null"),
                    Nesting::JsonAsText if !self.spelling.null.is_empty() => out.extend(&self.spelling.null),
                    _ => {}
                }
                at + 1
            }
            _ => self.other::<S>(out, data, at, shape(), depth)?,
        })
    }

    /// Lends `make` an empty buffer, and writes what it leaves there as text.
    fn as_text<S: Style, T>(
        &mut self,
        out: &mut Buffer,
        make: impl FnOnce(&mut Self, &mut Buffer) -> Result<T>,
    ) -> Result<T> {
        let mut text = self.spare.pop().unwrap_or_default();
        text.clear();
        let made = make(self, &mut text)?;
        text.pad();
        S::text(out, text.padded(), 0..text.len(), self.spelling)?;
        self.spare.push(text);
        Ok(made)
    }

    #[inline(never)]
    fn other<S: Style>(
        &mut self,
        out: &mut Buffer,
        data: &[u8],
        at: usize,
        shape: &Shape,
        depth: usize,
    ) -> Result<usize> {
        match data[at] {
            datum::TUPLE | datum::BAG | datum::MAP | datum::INTERNAL_MAP if S::NESTING == Nesting::JsonAsText => {
                self.as_text::<S, _>(out, |this, json| this.other::<Json>(json, data, at, shape, depth))
            }
            datum::TUPLE | datum::BAG => self.sequence::<S>(out, data, at, shape, datum::deeper(depth)?),
            datum::MAP | datum::INTERNAL_MAP => self.map::<S>(out, data, at, shape, datum::deeper(depth)?),
            datum::BOOL => {
                out.extend(if payload(data, at)? == [0] { b"false" } else { b"true" });
                Ok(at + 2)
            }
            datum::BYTES | datum::LONG_STRING => {
                let content = datum::content(data, at)?;
                let base64 = if S::NESTING == Nesting::Json {
                    self.spelling.base64_in_json
                } else {
                    self.spelling.base64_elsewhere
                };
                if base64 && data[at] == datum::BYTES {
                    self.as_text::<S, _>(out, |_, text| write_base64(text, &data[content.clone()]))?;
                } else {
                    S::text(out, data, content.clone(), self.spelling)?;
                }
                Ok(content.end)
            }
            _ => {
                let (value, end) = Value::read(data, at)?;
                self.rare::<S>(out, &value)?;
                Ok(end)
            }
        }
    }

    /// The types that no schema can declare.
    #[cold]
    fn rare<S: Style>(&mut self, out: &mut Buffer, value: &Value<'_>) -> Result<()> {
        match *value {
            Value::Int(byte) => number::integer(out, byte.into()),
            Value::BigInteger(bytes) => {
                ensure!(
                    bytes.len() <= limits::BIG_INTEGER_BYTES,
                    "a big integer is over the limit of {} bytes",
                    limits::BIG_INTEGER_BYTES
                );
                write!(out, "{}", num_bigint::BigInt::from_signed_bytes_be(bytes))?;
            }
            Value::BigDecimal(text) if is_json_number(text) => out.extend(text),
            Value::BigDecimal(text) => S::text(out, text, 0..text.len(), self.spelling)?,
            Value::DateTime { millis, offset_minutes } => {
                self.as_text::<S, _>(out, |_, text| write_datetime(text, millis, offset_minutes))?;
            }
            _ => unreachable!("`other` writes the rest"),
        }
        Ok(())
    }

    fn sequence<S: Style>(
        &mut self,
        out: &mut Buffer,
        data: &[u8],
        at: usize,
        shape: &Shape,
        depth: usize,
    ) -> Result<usize> {
        let (is_bag, (count, mut at)) = (data[at] == datum::BAG, datum::members(data, at)?);
        let names = shape.names(count).filter(|_| !is_bag && S::NESTING == Nesting::Json);
        let [open, end] = match (S::NESTING, is_bag) {
            (Nesting::Pig, true) => *b"{}",
            (Nesting::Pig, false) => *b"()",
            _ if names.is_some() => *b"{}",
            _ => *b"[]",
        };
        out.push(open);
        let mut member = 0;
        while member < count {
            if !is_bag {
                let keys = names.map(|names| &names[member..]);
                member += simple_values::<S>(out, data, &mut at, count - member, keys, (b',', self.spelling));
                if member == count {
                    break;
                }
            }
            if let Some(names) = names {
                names[member].write(out);
            }
            let shape = if is_bag { shape.element() } else { shape.field(member) };
            at = match datum::tag(data, at)? {
                datum::TUPLE => self.sequence::<S>(out, data, at, shape, datum::deeper(depth)?)?,
                _ => self.value::<S>(out, data, at, || shape, depth)?,
            };
            out.push(b',');
            member += 1;
        }
        close(out, count, end);
        ensure!(
            out.len() <= limits::RENDERED_BYTES,
            "its text is over the limit of {} MiB",
            limits::RENDERED_BYTES >> 20
        );
        Ok(at)
    }

    fn map<S: Style>(
        &mut self,
        out: &mut Buffer,
        data: &[u8],
        at: usize,
        shape: &Shape,
        depth: usize,
    ) -> Result<usize> {
        let (is_internal, (count, mut at)) = (data[at] == datum::INTERNAL_MAP, datum::members(data, at)?);
        // The keys of an internal map can be anything, so they are written out first, as Pig would.
        let mut written_keys = Buffer::default();
        let base = self.entries.len();
        for _ in 0..count {
            let (keys, key, value) = if is_internal {
                let start = written_keys.len();
                let value = self.other_key(&mut written_keys, data, at, depth)?;
                (&*written_keys, start..written_keys.len(), value)
            } else {
                let key = datum::content(data, at)?;
                (data, key.clone(), key.end)
            };
            self.entries.push(MapEntry { prefix: prefix(keys, &key), key, value });
            at = datum::skip(data, value)?;
        }
        let keys = if is_internal { &written_keys } else { data };
        let key = |entry: &MapEntry| &keys[entry.key.clone()];
        self.entries[base..]
            .sort_unstable_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| (key(a), a.value).cmp(&(key(b), b.value))));

        let [open, between, end] = if S::NESTING == Nesting::Pig { *b"[#]" } else { *b"{:}" };
        out.push(open);
        for number in base..base + count {
            let entry = &self.entries[number];
            // Where a key repeats, the last one stored counts.
            if self.entries.get(number + 1).is_some_and(|next| next.prefix == entry.prefix && key(next) == key(entry)) {
                continue;
            }
            S::text(out, keys, entry.key.clone(), self.spelling)?;
            out.push(between);
            self.value::<S>(out, data, entry.value, || shape.map_value(), depth)?;
            out.push(b',');
        }
        self.entries.truncate(base);
        close(out, count, end);
        Ok(at)
    }

    #[cold]
    #[inline(never)]
    fn other_key(&mut self, out: &mut Buffer, data: &[u8], at: usize, depth: usize) -> Result<usize> {
        self.value::<Pig>(out, data, at, || &Shape::Any, depth)
    }
}

/// The first eight bytes of a key as a number, padded with zeros.
#[inline(always)]
fn prefix(data: &[u8], key: &Range<usize>) -> u64 {
    let len = (key.end - key.start).min(8);
    let word = data[key.start..].first_chunk().copied().unwrap_or_else(|| {
        let mut word = [0; 8];
        word[..len].copy_from_slice(&data[key.start..key.start + len]);
        word
    });
    u64::from_be_bytes(word) & !u64::MAX.unbounded_shr(8 * len as u32)
}

fn write_base64(out: &mut Buffer, bytes: &[u8]) -> Result<()> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    static ENGINE: LazyLock<base64::engine::Simd> =
        LazyLock::new(|| base64::engine::Simd::standard(base64::engine::general_purpose::PAD));
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    static ENGINE: LazyLock<base64::engine::GeneralPurpose> =
        LazyLock::new(|| base64::engine::general_purpose::STANDARD);
    let len = ENGINE.encode_slice(bytes, out.room(bytes.len().div_ceil(3) * 4)).map_err(Error::data)?;
    out.advance(len);
    Ok(())
}

/// Local time at its offset, as Joda-Time prints it: `2013-10-14T09:30:00.000+02:00`.
fn write_datetime(out: &mut Buffer, millis: i64, offset_minutes: i16) -> Result<()> {
    // The calendar repeats every 400 years, which brings any instant into the range that `jiff` covers.
    const CYCLE_MILLIS: i128 = 146_097 * 86_400_000;
    let local = i128::from(millis) + i128::from(offset_minutes) * 60_000;
    let instant = jiff::Timestamp::from_millisecond(local.rem_euclid(CYCLE_MILLIS) as i64).map_err(Error::data)?;
    let time = jiff::tz::Offset::UTC.to_datetime(instant);
    let year = i128::from(time.year()) + 400 * local.div_euclid(CYCLE_MILLIS);
    write!(out, "{}{:04}{}", if year < 0 { "-" } else { "" }, year.abs(), time.strftime("-%m-%dT%H:%M:%S%.3f"))?;
    let minutes = offset_minutes.unsigned_abs();
    match offset_minutes {
        0 => out.push(b'Z'),
        _ => write!(out, "{}{:02}:{:02}", if offset_minutes < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)?,
    }
    Ok(())
}

fn is_json_number(text: &[u8]) -> bool {
    let bare =
        text.first().is_some_and(|first| b"-0123456789".contains(first)) && text.last().is_some_and(u8::is_ascii_digit);
    bare && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(data: &[u8]) -> String {
        let mut out = Buffer::default();
        let end = Writer::new(&Spelling::default()).value::<Json>(&mut out, data, 0, || &Shape::Any, 0).unwrap();
        assert_eq!(end, data.len());
        String::from_utf8(out.to_vec()).unwrap()
    }

    #[test]
    fn types_that_no_schema_declares() {
        assert_eq!(json(b"\x06\xfe"), "-2");
        assert_eq!(json(b"\x41\x32\0\0\0\x09\xff\0\0\0\0\0\0\0\0"), "-18446744073709551616");
        assert_eq!(json(b"\x46\x37\0\x061.5E+9"), "1.5E+9");
        assert_eq!(json(b"\x46\x37\0\x031,}"), r#""1,}""#);
        assert_eq!(json(b"\x1e\xff\xff\xff\xff\xff\xff\xff\xff\xfe\x20"), r#""1969-12-31T15:59:59.999-08:00""#);
        assert_eq!(json(b"\x1e\x7f\xff\xff\xff\xff\xff\xff\xff\0\0"), r#""292278994-08-17T07:12:55.807Z""#);
        assert_eq!(json(b"\x7f\0\0\0\x02\x0a\0\0\0\x09\x01\x0a\0\0\0\x0a\x05\x01"), r#"{"10":true,"9":null}"#);
    }

    #[test]
    fn the_last_of_a_repeated_key_counts() {
        assert_eq!(
            json(b"\x64\0\0\0\x03\x37\0\x01k\x06\x01\x37\0\x02k\0\x06\x02\x37\0\x01k\x06\x03"),
            r#"{"k":3,"k\u0000":2}"#
        );
    }
}
