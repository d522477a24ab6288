//! Where records and fields end. Nothing here does I/O.
//!
//! Quoting is the `csv` crate's: a quote opens a field only as its first byte, two quotes inside it stand for one,
//! and any other quote is an ordinary byte.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::pool::Buffer;
use crate::simd::{self, Lanes};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Syntax {
    pub(crate) delimiter: u8,
    pub(crate) quote: Option<u8>,
    /// `None` is LF, CRLF or a lone CR.
    pub(crate) terminator: Option<Vec<u8>>,
}

/// How a field is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Bare,
    /// Its value is what lies between its first and last byte.
    Wrapped,
    /// It has doubled quotes.
    Escaped,
    /// Something follows its closing quote.
    Untidy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) content: Range<usize>,
    /// After its terminator.
    pub(super) end: usize,
}

impl Syntax {
    /// The same, with every quote an ordinary byte.
    pub(super) fn lines(&self) -> Self {
        Self { quote: None, ..self.clone() }
    }

    /// What is added to a last record that has no terminator.
    pub(super) fn line_end(&self) -> &[u8] {
        self.terminator.as_deref().unwrap_or(b"\n")
    }

    /// Whether two terminators can overlap, as in `~~~`, so that one cannot be recognised out of context.
    pub(super) fn terminator_overlaps(&self) -> bool {
        let end = self.line_end();
        (1..end.len()).any(|len| end[..len] == end[end.len() - len..])
    }

    pub(super) fn ends_record(&self, bytes: &[u8]) -> bool {
        bytes.ends_with(self.line_end()) || self.terminator.is_none() && bytes.ends_with(b"\r")
    }

    /// The records in `bytes`, which start with one. `whole` says that nothing follows them.
    pub(super) fn records<'a>(&'a self, bytes: &'a [u8], whole: bool) -> Records<'a> {
        Records { syntax: self, bytes, whole, at: 0, base: 0, loaded: 0, mask: 0 }
    }

    /// Where the last record that is sure to be complete ends, or 0. `bytes` start with a record.
    pub(super) fn last_end(&self, bytes: &[u8]) -> usize {
        if self.terminator.is_some() {
            let mut records = self.records(bytes, false);
            while let Ok(Some(_)) = records.next_record() {}
            return records.at;
        }
        // A final CR may yet be followed by an LF.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        match self.quote.filter(|quote| memchr::memchr(*quote, bytes).is_some()) {
            Some(quote) => last_end_outside_quotes(bytes, self.delimiter, quote),
            None => memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |at| at + 1),
        }
    }

    /// Where the first `count` records end, if `bytes`, which are whole records, hold more than that.
    pub(super) fn end_of_first(&self, count: usize, bytes: &[u8]) -> Option<usize> {
        // Counting the bytes that could end a record is far quicker than reading the records.
        let ends = self.terminator.as_ref().map_or(&b"\n\r"[..], |terminator| &terminator[..1]);
        let most = || ends.iter().map(|end| memchr::memchr_iter(*end, bytes).count()).sum::<usize>();
        if bytes.len() <= count || most() <= count {
            return None;
        }
        let mut records = self.records(bytes, true);
        let last = std::iter::from_fn(|| records.next_record().ok()?).nth(count - 1)?;
        (last.end < bytes.len()).then_some(last.end)
    }

    /// Appends the value of a field that is not [bare](Quoting::Bare).
    pub(super) fn unquote(&self, field: &[u8], out: &mut Buffer) {
        let (quote, mut rest) = (field[0], &field[1..]);
        debug_assert_eq!(Some(quote), self.quote);
        while let Some(at) = memchr::memchr(quote, rest) {
            let doubled = rest.get(at + 1) == Some(&quote);
            out.extend(&rest[..at + usize::from(doubled)]);
            rest = &rest[at + 1 + usize::from(doubled)..];
            if !doubled {
                break;
            }
        }
        out.extend(rest);
    }
}

/// Tracks quotes 64 bytes at a time. Counting them gives what is inside a field, as long as every quote that would
/// open one stands where it may. The first that does not is an ordinary byte, and is dropped from the count.
fn last_end_outside_quotes(bytes: &[u8], delimiter: u8, quote: u8) -> usize {
    let (mut last, mut was_inside, mut may_open) = (0, 0u64, 1);
    for start in (0..bytes.len()).step_by(64) {
        let block = &bytes[start..];
        let mut quotes = simd::leading_mask(block, |lanes| lanes.equal(quote));
        let line_ends = simd::leading_mask(block, |lanes| lanes.equal(b'\n') | lanes.equal(b'\r'));
        let separators = line_ends | simd::leading_mask(block, |lanes| lanes.equal(delimiter));
        let inside = loop {
            let inside =
                [1, 2, 4, 8, 16, 32].iter().fold(quotes, |parity, shift| parity ^ parity << shift) ^ was_inside;
            match quotes & inside & !((separators | quotes) << 1 | may_open) {
                0 => break inside,
                misplaced => quotes ^= misplaced & misplaced.wrapping_neg(),
            }
        };
        if line_ends & !inside != 0 {
            last = start + 64 - (line_ends & !inside).leading_zeros() as usize;
        }
        (was_inside, may_open) = ((inside >> 63).wrapping_neg(), (separators | quotes) >> 63);
    }
    last
}

/// Reads one record after another. One reader must be asked always for fields, or never.
pub(super) struct Records<'a> {
    syntax: &'a Syntax,
    bytes: &'a [u8],
    whole: bool,
    /// Where the next record starts.
    pub(super) at: usize,
    /// The bytes that may matter, among those from `base` up to `loaded` that have not been looked at.
    mask: u64,
    base: usize,
    loaded: usize,
}

impl Records<'_> {
    #[inline(always)]
    fn next_special<const FIELDS: bool>(&mut self) -> Option<usize> {
        while self.mask == 0 {
            let block = self.bytes.get(self.loaded..).filter(|block| !block.is_empty())?;
            let Syntax { delimiter, quote, terminator } = self.syntax;
            let [end, other_end] = terminator.as_ref().map_or(*b"\n\r", |terminator| [terminator[0]; 2]);
            let (quote, delimiter) = (quote.unwrap_or(end), if FIELDS { *delimiter } else { end });
            let special =
                |lanes: Lanes| lanes.equal(end) | lanes.equal(other_end) | lanes.equal(quote) | lanes.equal(delimiter);
            self.mask = simd::leading_mask(block, special);
            (self.base, self.loaded) = (self.loaded, self.loaded + 64);
        }
        let at = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(at)
    }

    /// Goes to the quote that closes the field. Returns where that is, and whether doubled quotes came before it.
    #[inline(always)]
    fn closing_quote<const FIELDS: bool>(&mut self, quote: u8) -> Option<(usize, bool)> {
        let mut escaped = false;
        loop {
            let at = self.next_special::<FIELDS>()?;
            if self.bytes[at] == quote {
                if self.bytes.get(at + 1) != Some(&quote) {
                    return Some((at, escaped));
                }
                escaped = true;
                self.next_special::<FIELDS>();
            }
        }
    }

    /// The length of the terminator at `at`: 0 if there is none, and `None` if it is too soon to tell.
    #[inline(always)]
    fn terminator_at(&self, at: usize) -> Option<usize> {
        match (&self.syntax.terminator, &self.bytes[at..]) {
            (None, [b'\r', b'\n', ..]) => Some(2),
            (None, [b'\r']) => self.whole.then_some(1),
            (None, [b'\n' | b'\r', ..]) => Some(1),
            (Some(terminator), rest) if rest.starts_with(terminator) => Some(terminator.len()),
            _ => Some(0),
        }
    }

    #[inline(always)]
    fn read<const FIELDS: bool>(&mut self, mut field: impl FnMut(Range<usize>, Quoting)) -> Result<Option<Record>> {
        let start = self.at;
        let (mut field_start, mut closed) = (start, None);
        let mut finish = |range: Range<usize>, closed: Option<(usize, bool)>| {
            let quoting = match closed {
                None => Quoting::Bare,
                Some((at, _)) if at + 1 != range.end => Quoting::Untidy,
                Some((_, true)) => Quoting::Escaped,
                Some(_) => Quoting::Wrapped,
            };
            field(range, quoting);
        };
        let (content_end, end) = loop {
            let Some(at) = self.next_special::<FIELDS>() else {
                if !self.whole || start == self.bytes.len() {
                    return Ok(None);
                }
                break (self.bytes.len(), self.bytes.len());
            };
            let byte = self.bytes[at];
            if FIELDS && byte == self.syntax.delimiter && self.syntax.terminator.is_none() {
                finish(field_start..at, closed.take());
                field_start = at + 1;
                continue;
            }
            // The rest of the terminator before.
            if at < start {
                continue;
            }
            if Some(byte) == self.syntax.quote && (at == start || self.bytes[at - 1] == self.syntax.delimiter) {
                closed = self.closing_quote::<FIELDS>(byte);
                match closed {
                    Some(_) => continue,
                    None if self.whole => return Err(open_quote()),
                    None => return Ok(None),
                }
            }
            match self.terminator_at(at) {
                None => return Ok(None),
                Some(0) if FIELDS && byte == self.syntax.delimiter => {
                    finish(field_start..at, closed.take());
                    field_start = at + 1;
                }
                Some(0) => {}
                Some(len) => break (at, at + len),
            }
        };
        finish(field_start..content_end, closed);
        self.at = end;
        Ok(Some(Record { content: start..content_end, end }))
    }

    /// `None` at the end, or if the next record is not complete.
    #[inline]
    pub(super) fn next_record(&mut self) -> Result<Option<Record>> {
        self.read::<false>(|_, _| {})
    }

    /// The same, calling `field` for each field, quotes included.
    #[inline(always)]
    pub(super) fn next_fields(&mut self, field: impl FnMut(Range<usize>, Quoting)) -> Result<Option<Record>> {
        self.read::<true>(field)
    }

    /// The next record's values.
    pub(super) fn next_values(&mut self) -> Result<Option<(Record, Vec<Vec<u8>>)>> {
        let (bytes, syntax, mut values) = (self.bytes, self.syntax, Vec::new());
        let record = self.next_fields(|range, quoting| {
            let mut value = Buffer::default();
            match quoting {
                _ if values.len() > crate::limits::COLUMNS => return,
                Quoting::Bare => value.extend(&bytes[range]),
                _ => syntax.unquote(&bytes[range], &mut value),
            }
            values.push(value.to_vec());
        })?;
        Ok(record.map(|record| (record, values)))
    }
}

#[cold]
fn open_quote() -> Error {
    Error::data("a quote is opened and never closed; if quotes are ordinary text in this file, use --quote none")
}

#[cfg(test)]
mod tests {
    use super::*;

    const CSV: Syntax = Syntax { delimiter: b',', quote: Some(b'"'), terminator: None };

    fn parse(syntax: &Syntax, text: &str) -> Vec<Vec<String>> {
        let mut records = syntax.records(text.as_bytes(), true);
        let strings =
            |values: Vec<Vec<u8>>| values.into_iter().map(|value| String::from_utf8(value).unwrap()).collect();
        std::iter::from_fn(|| records.next_values().unwrap().map(|(_, values)| strings(values))).collect()
    }

    #[test]
    fn quotes_count_only_at_the_start_of_a_field() {
        assert_eq!(
            parse(&CSV, "\"a\"\"\n,\",5\" pipe,\"x\"y\"\r\n\r,"),
            [vec!["a\"\n,", "5\" pipe", "xy\""], vec![""], vec!["", ""]]
        );
    }

    #[test]
    fn a_terminator_may_start_with_the_delimiter() {
        let syntax = Syntax { delimiter: b'|', quote: None, terminator: Some(b"||\n".to_vec()) };
        assert_eq!(parse(&syntax, "a|b||\n|c\n||\n"), [["a", "b"], ["", "c\n"]]);
    }

    #[test]
    fn the_fast_search_agrees_with_reading_every_record() {
        let mut dice = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..dice.usize(..300)).map(|_| b"\"\",\n\raaaaaa"[dice.usize(..11)]).collect();
            let mut records = CSV.records(&bytes, false);
            while records.next_record().unwrap().is_some() {}
            assert_eq!(CSV.last_end(&bytes), records.at, "{}", bytes.escape_ascii());
        }
    }
}
