//! Reading the records and fields of some text, one after another.

use std::ops::Range;

use super::syntax::Syntax;
use crate::engine::Buffer;
use crate::error::{Error, Result};
use crate::limits;
use crate::simd::{self, Lanes};

/// How a field is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// It is its value.
    Bare,
    /// It has escapes, and no quotes.
    BareEscaped,
    /// Its value is what lies between its first and last byte.
    Quoted,
    /// It has doubled quotes or escapes.
    QuotedEscaped,
    /// Something follows its closing quote.
    Untidy,
}

impl Form {
    pub(super) fn is_quoted(self) -> bool {
        !matches!(self, Self::Bare | Self::BareEscaped)
    }

    /// Whether a field of this form and length has an empty value.
    pub(super) fn is_empty(self, len: usize) -> bool {
        len == if self.is_quoted() { 2 } else { 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) content: Range<usize>,
    /// After its terminator.
    pub(super) end: usize,
    /// The number of its fields, if they were asked for.
    pub(super) width: usize,
    /// Whether text follows a closing quote in it.
    pub(super) is_untidy: bool,
}

/// One reader must be asked always for fields, or never.
pub(super) struct Records<'a> {
    syntax: &'a Syntax,
    bytes: &'a [u8],
    whole: bool,
    /// The delimiter's first byte.
    delimiter: u8,
    /// Whether that byte, outside quotes, always ends a field.
    is_simple: bool,
    /// The bytes that end a line, the quote and the delimiter. One that is not in use repeats the first.
    specials: [u8; 4],
    /// Where the next record starts.
    pub(super) at: usize,
    /// The bytes that may matter, among those from `base` up to `loaded` that have not been looked at.
    mask: u64,
    base: usize,
    loaded: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(syntax: &'a Syntax, bytes: &'a [u8], whole: bool) -> Self {
        let is_simple = syntax.delimiter.len() == 1 && !syntax.line_end().contains(&syntax.delimiter[0]);
        let [end, other_end] = syntax.terminator.as_ref().map_or(*b"\n\r", |terminator| [terminator[0]; 2]);
        let (delimiter, quote) = (syntax.delimiter[0], syntax.quote.unwrap_or(end));
        let specials = [end, other_end, quote, delimiter];
        Self { syntax, bytes, whole, delimiter, is_simple, specials, at: 0, base: 0, loaded: 0, mask: 0 }
    }

    #[inline(always)]
    fn next_special<const FIELDS: bool>(&mut self) -> Option<usize> {
        while self.mask == 0 {
            let block = self.bytes.get(self.loaded..).filter(|block| !block.is_empty())?;
            let [end, other_end, quote, delimiter] = self.specials;
            let delimiter = if FIELDS { delimiter } else { end };
            let special =
                |lanes: Lanes| lanes.equal(end) | lanes.equal(other_end) | lanes.equal(quote) | lanes.equal(delimiter);
            self.mask = simd::leading_mask(block, special);
            if let Some(escape) = self.syntax.escape {
                self.mask |= simd::leading_mask(block, |lanes| lanes.equal(escape));
            }
            (self.base, self.loaded) = (self.loaded, self.loaded + 64);
        }
        let at = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(at)
    }

    /// Goes on from `to`, which is after the last byte that was looked at.
    #[inline(always)]
    fn skip_to(&mut self, to: usize) {
        if to < self.loaded {
            self.mask &= u64::MAX << (to - self.base);
        } else {
            (self.mask, self.loaded) = (0, to);
        }
    }

    /// Goes to the quote that closes a field, and says how the field is written.
    #[inline(always)]
    fn quoted_field<const FIELDS: bool>(&mut self, quote: u8) -> Option<Form> {
        let mut form = Form::Quoted;
        loop {
            let at = self.next_special::<FIELDS>()?;
            let byte = self.bytes[at];
            if byte != quote && Some(byte) != self.syntax.escape {
                continue;
            }
            match self.bytes.get(at + 1) {
                Some(&next) if next == quote || next == byte => {
                    form = Form::QuotedEscaped;
                    self.skip_to(at + 2);
                }
                _ if byte != quote => {}
                Some(&next) if next == self.delimiter && self.is_simple => return Some(form),
                _ if self.syntax.is_field_end(&self.bytes[at + 1..]) => return Some(form),
                _ => return Some(Form::Untidy),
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

    /// Whether a delimiter is at `at`. Records end where they do without a look at fields, so no terminator is in it.
    fn is_delimiter_at(&self, at: usize) -> bool {
        let Syntax { delimiter, terminator, .. } = self.syntax;
        let holds_terminator = || (1..delimiter.len()).any(|inside| self.terminator_at(at + inside) != Some(0));
        self.bytes[at..].starts_with(delimiter) && !(terminator.is_some() && holds_terminator())
    }

    #[inline(always)]
    fn read<const FIELDS: bool>(&mut self, mut field: impl FnMut(Range<usize>, Form)) -> Result<Option<Record>> {
        let start = self.at;
        let (mut field_start, mut form, mut width, mut is_untidy) = (start, Form::Bare, 1, false);
        let (content_end, end) = loop {
            let Some(at) = self.next_special::<FIELDS>() else {
                if !self.whole || start == self.bytes.len() {
                    return Ok(None);
                }
                break (self.bytes.len(), self.bytes.len());
            };
            let byte = self.bytes[at];
            let delimiter_len = if FIELDS && byte == self.delimiter && self.is_simple {
                1
            } else if Some(byte) == self.syntax.quote {
                if at == field_start || !FIELDS && self.bytes[at - 1] == self.delimiter {
                    let Some(quoted) = self.quoted_field::<FIELDS>(byte) else { return self.unfinished(OPEN_QUOTE) };
                    form = quoted;
                    is_untidy |= form == Form::Untidy;
                }
                continue;
            } else if Some(byte) == self.syntax.bare_escape() {
                if at + 1 == self.bytes.len() {
                    return self.unfinished(OPEN_ESCAPE);
                }
                form = Form::BareEscaped;
                self.skip_to(at + 2);
                continue;
            } else {
                match self.terminator_at(at) {
                    None => return Ok(None),
                    Some(0) if FIELDS && self.is_delimiter_at(at) => self.skip_to(at + self.syntax.delimiter.len()),
                    Some(0) => continue,
                    Some(len) => break (at, at + len),
                }
                self.syntax.delimiter.len()
            };
            field(field_start..at, form);
            (field_start, form, width) = (at + delimiter_len, Form::Bare, width + 1);
        };
        field(field_start..content_end, form);
        if end > content_end + 1 {
            self.skip_to(end);
        }
        self.at = end;
        Ok(Some(Record { content: start..content_end, end, width, is_untidy }))
    }

    /// The outcome for a record that the bytes end inside of.
    #[cold]
    fn unfinished(&self, cause: &str) -> Result<Option<Record>> {
        if self.whole { Err(Error::data(cause)) } else { Ok(None) }
    }

    /// `None` at the end, or if the next record is not complete.
    #[inline(always)]
    pub(super) fn next_record(&mut self) -> Result<Option<Record>> {
        // Only counting from the left tells whether a quote follows a whole delimiter, as in `a:::"`.
        if self.syntax.quote.is_some() && !self.is_simple {
            return self.next_shape();
        }
        self.read::<false>(|_, _| {})
    }

    /// The same, with the record's width.
    #[inline(never)]
    pub(super) fn next_shape(&mut self) -> Result<Option<Record>> {
        self.read::<true>(|_, _| {})
    }

    /// The same, calling `field` for each field, quotes included.
    #[inline(always)]
    pub(super) fn next_fields(&mut self, field: impl FnMut(Range<usize>, Form)) -> Result<Option<Record>> {
        self.read::<true>(field)
    }

    /// The next record's values.
    pub(super) fn next_values(&mut self) -> Result<Option<(Record, Vec<Vec<u8>>)>> {
        let (bytes, syntax, mut values) = (self.bytes, self.syntax, Vec::new());
        let record = self.next_fields(|range, form| {
            if values.len() <= limits::COLUMNS {
                let mut value = Buffer::default();
                syntax.decode_field(&bytes[range], form, &mut value);
                values.push(value.to_vec());
            }
        })?;
        Ok(record.map(|record| (record, values)))
    }
}

const OPEN_QUOTE: &str = "a quote is opened and never closed; if quotes are ordinary text in this file, use --quote none, \
                          and if a backslash hides them, --escape '\\'";
const OPEN_ESCAPE: &str = "it ends in an escape that hides nothing; if it is not cut short, use --escape none";
