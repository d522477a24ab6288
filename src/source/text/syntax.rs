//! The bytes that separate, quote and escape fields, and where records end. Nothing here does I/O.
//!
//! A quote opens a field only as its first byte, two quotes inside it stand for one, and any other quote is an
//! ordinary byte. An escape has one of two meanings. With a quote it is Spark's, and hides a quote or itself inside
//! quotes. Without one it is MySQL's, and hides whatever byte follows it.

use super::records::{Form, Records};
use crate::engine::Buffer;
use crate::simd;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Syntax {
    /// Not empty.
    pub(super) delimiter: Vec<u8>,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
    /// `None` is LF, CRLF or a lone CR.
    pub(super) terminator: Option<Vec<u8>>,
}

impl Syntax {
    /// The same, with every quote and escape an ordinary byte.
    pub(super) fn lines(&self) -> Self {
        Self { quote: None, escape: None, ..self.clone() }
    }

    pub(super) fn with_delimiter(&self, delimiter: u8) -> Self {
        Self { delimiter: vec![delimiter], ..self.clone() }
    }

    /// The escape, if it is the kind that works outside quotes.
    #[inline]
    pub(super) fn bare_escape(&self) -> Option<u8> {
        if self.quote.is_none() { self.escape } else { None }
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

    /// Whether `rest` starts with what ends a field, or is empty.
    pub(super) fn is_field_end(&self, rest: &[u8]) -> bool {
        let is_line_end = match &self.terminator {
            Some(terminator) => rest.starts_with(terminator),
            None => matches!(rest, [b'\n' | b'\r', ..]),
        };
        is_line_end || rest.is_empty() || rest.starts_with(&self.delimiter)
    }

    /// Whether the last of `records` has its terminator.
    pub(super) fn is_terminated(&self, records: &[u8]) -> bool {
        if self.terminator_overlaps() {
            return self.last_end(records) == records.len();
        }
        let ends_with_cr = self.terminator.is_none() && records.ends_with(b"\r");
        (ends_with_cr || records.ends_with(self.line_end()))
            && !self.is_hidden(records, records.len() - self.line_end().len())
    }

    /// Whether an escape hides `bytes[at]`. Before it, they pair off from the start of their run.
    fn is_hidden(&self, bytes: &[u8], at: usize) -> bool {
        self.bare_escape().is_some_and(|escape| trailing_run(&bytes[..at], escape) % 2 == 1)
    }

    /// The records in `bytes`, which start with one. `whole` says that nothing follows them.
    pub(super) fn records<'a>(&'a self, bytes: &'a [u8], whole: bool) -> Records<'a> {
        Records::new(self, bytes, whole)
    }

    /// Where the last record that is sure to be complete ends, or 0. `bytes` start with a record.
    pub(super) fn last_end(&self, bytes: &[u8]) -> usize {
        let quote = self.quote.filter(|quote| memchr::memchr(*quote, bytes).is_some());
        // A final CR may yet be followed by an LF.
        let settled = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        match (&self.terminator, quote, &self.delimiter[..]) {
            (None, None, _) => {
                let mut ends = memchr::memchr2_iter(b'\n', b'\r', settled);
                ends.rfind(|at| !self.is_hidden(bytes, *at)).map_or(0, |at| at + 1)
            }
            (None, Some(quote), &[delimiter]) => last_end_outside_quotes(settled, delimiter, quote, self.escape),
            (Some(terminator), None, _) if !self.terminator_overlaps() => {
                let mut ends = memchr::memmem::rfind_iter(bytes, terminator);
                ends.find(|at| !self.is_hidden(bytes, *at)).map_or(0, |at| at + terminator.len())
            }
            _ => {
                let mut records = self.records(bytes, false);
                while let Ok(Some(_)) = records.next_record() {}
                records.at
            }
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

    /// The lines in `bytes`, whatever quotes or escapes make of them.
    pub(super) fn count_lines(&self, bytes: &[u8]) -> u64 {
        let syntax = self.lines();
        let mut lines = syntax.records(bytes, true);
        std::iter::from_fn(|| lines.next_record().ok()?).count() as u64
    }

    /// Appends the value of a field.
    pub(super) fn decode_field(&self, field: &[u8], form: Form, out: &mut Buffer) {
        match (form, self.quote, self.escape) {
            (Form::Bare, ..) | (_, None, None) => out.extend(field),
            (_, Some(quote), escape) => unquote(&field[1..], quote, escape.unwrap_or(quote), out),
            (_, None, Some(escape)) => unescape(field, escape, out),
        }
    }
}

/// How many times `byte` ends `bytes`.
pub(super) fn trailing_run(bytes: &[u8], byte: u8) -> usize {
    bytes.iter().rev().take_while(|found| **found == byte).count()
}

/// `rest` follows the opening quote. Anything after the closing one is kept as it is.
fn unquote(mut rest: &[u8], quote: u8, escape: u8, out: &mut Buffer) {
    while let Some(at) = memchr::memchr2(quote, escape, rest) {
        out.extend(&rest[..at]);
        let (special, next) = (rest[at], rest.get(at + 1).copied());
        rest = &rest[at + 1..];
        match next {
            Some(hidden) if hidden == quote || hidden == special => {
                out.push(hidden);
                rest = &rest[1..];
            }
            _ if special == quote => break,
            _ => out.push(escape),
        }
    }
    out.extend(rest);
}

/// The letters are those that MySQL and Postgres write. Neither writes octal, so `\012` is a NUL and two digits.
fn unescape(mut rest: &[u8], escape: u8, out: &mut Buffer) {
    while let Some(at) = memchr::memchr(escape, rest)
        && let Some(&hidden) = rest.get(at + 1)
    {
        out.extend(&rest[..at]);
        out.push(match hidden {
            _ if hidden == escape => escape,
            b'0' => 0,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0B,
            b'f' => 0x0C,
            b'r' => b'\r',
            b'Z' => 0x1A,
            other => other,
        });
        rest = &rest[at + 2..];
    }
    out.extend(rest);
}

/// Tracks quotes 64 bytes at a time. Counting them gives what is inside a field, as long as every quote that would
/// open one stands where it may. The first that does not is an ordinary byte, and is dropped from the count. So is one
/// after an escape: inside a field it is hidden, and outside it cannot be the first byte of one.
fn last_end_outside_quotes(bytes: &[u8], delimiter: u8, quote: u8, escape: Option<u8>) -> usize {
    let (mut last, mut was_inside, mut may_open, mut first_is_hidden) = (0, 0u64, 1, 0);
    for start in (0..bytes.len()).step_by(64) {
        let block = &bytes[start..];
        let mut quotes = simd::leading_mask(block, |lanes| lanes.equal(quote));
        if let Some(escape) = escape {
            let acting = acting_escapes(simd::leading_mask(block, |lanes| lanes.equal(escape)) & !first_is_hidden);
            quotes &= !(acting << 1 | first_is_hidden);
            first_is_hidden = acting >> 63;
        }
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

/// The escapes in a mask that are not themselves hidden.
fn acting_escapes(mut escapes: u64) -> u64 {
    let mut acting = 0;
    while escapes != 0 {
        let first = escapes & escapes.wrapping_neg();
        acting |= first;
        escapes &= !(first | first << 1);
    }
    acting
}

#[cfg(test)]
mod tests {
    use super::*;

    fn syntax(delimiter: &str, quote: Option<u8>, escape: Option<u8>, terminator: Option<&str>) -> Syntax {
        Syntax { delimiter: delimiter.into(), quote, escape, terminator: terminator.map(Into::into) }
    }

    fn parse(syntax: &Syntax, text: &str) -> Vec<Vec<String>> {
        let mut records = syntax.records(text.as_bytes(), true);
        let strings =
            |values: Vec<Vec<u8>>| values.into_iter().map(|value| String::from_utf8(value).unwrap()).collect();
        std::iter::from_fn(|| records.next_values().unwrap().map(|(_, values)| strings(values))).collect()
    }

    #[test]
    fn quotes_count_only_at_the_start_of_a_field() {
        assert_eq!(
            parse(&syntax(",", Some(b'"'), None, None), "\"a\"\"\n,\",5\" pipe,\"x\"y\"\r\n\r,"),
            [vec!["a\"\n,", "5\" pipe", "xy\""], vec![""], vec!["", ""]]
        );
    }

    #[test]
    fn an_escape_with_a_quote_works_only_inside_quotes() {
        let spark = syntax(",", Some(b'"'), Some(b'\\'), None);
        assert_eq!(parse(&spark, r#""5\"","a\\","b\c""d",e\,\\"#), [[r#"5""#, r"a\", r#"b\c"d"#, r"e\", r"\\"]]);
    }

    #[test]
    fn an_escape_without_a_quote_hides_any_byte() {
        let mysql = syntax("\t", None, Some(b'\\'), Some("\n"));
        assert_eq!(
            parse(&mysql, "a\r\\\nb\\\t\t\\\\\n\\t\\012\\Z\\q"),
            [vec!["a\r\nb\t", "\\"], vec!["\t\x0012\x1aq"]]
        );
    }

    #[test]
    fn a_long_delimiter_is_found_from_the_left() {
        assert_eq!(parse(&syntax("::", Some(b'"'), None, None), "a:::\"b::\"c\n\"\n"), [["a", ":\"b", "c\n"]]);
    }

    #[test]
    fn a_terminator_comes_before_a_delimiter() {
        assert_eq!(parse(&syntax("|", None, None, Some("||\n")), "a|b||\n|c\n||\n"), [["a", "b"], ["", "c\n"]]);
        assert_eq!(parse(&syntax("||", None, None, Some("|\n")), "a||\nb|||\n"), [vec!["a|"], vec!["b", ""]]);
    }

    #[test]
    fn the_fast_search_agrees_with_reading_every_record() {
        let mut dice = fastrand::Rng::with_seed(4);
        for _ in 0..60_000 {
            let (quote, escape) = (dice.bool().then_some(b'"'), dice.bool().then_some(b'\\'));
            let terminator = [None, None, None, Some("\n"), Some("\r\n"), Some("\n\n")][dice.usize(..6)];
            let syntax = syntax([",", ",", ",,"][dice.usize(..3)], quote, escape, terminator);
            let bytes: Vec<u8> = (0..dice.usize(..300)).map(|_| b"\"\",,\\\\\n\raaaa"[dice.usize(..12)]).collect();
            let (mut records, mut fields) = (syntax.records(&bytes, false), syntax.records(&bytes, false));
            while records.next_record().unwrap().is_some() {}
            while fields.next_fields(|_, _| {}).unwrap().is_some() {}
            assert_eq!([syntax.last_end(&bytes), fields.at], [records.at; 2], "{syntax:?} {}", bytes.escape_ascii());
        }
    }
}
