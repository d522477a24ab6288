//! Rows that are passed on as they are stored, and writing one more field into them.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::Span;
use crate::engine::Buffer;
use crate::error::{Error, Result, excerpt};
use crate::plan::{Segment, Split};

/// What a scanner of raw rows knows about their bytes.
pub(crate) trait RawBytes {
    /// What a split consists of, and the length of each part, if that is cheaper to find than to produce it.
    fn parts(&self, split: &Split) -> Result<Option<Vec<(Part, u64)>>>;

    /// How the fields of a segment's rows are written, or those of the header.
    fn dialect(&self, _segment: Option<&Segment>) -> Result<RawDialect> {
        Ok(RawDialect::default())
    }

    /// The stored line of names, with its line end, if there is one.
    fn header(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }
}

/// Where some of a split's bytes come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Part {
    Literal(Vec<u8>),
    /// The file of one of the split's segments, from this offset on.
    Stored {
        segment: usize,
        offset: u64,
    },
    /// A piece, as the view encodes it.
    Encoded(Span),
}

/// How a raw row's fields are written. All of it is in UTF-8, as the row is by then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RawDialect {
    pub(crate) delimiter: Vec<u8>,
    pub(crate) quote: Option<Vec<u8>>,
    pub(crate) escape: Option<Vec<u8>>,
    /// What ends a row, apart from CR and LF.
    pub(crate) terminator: Option<Vec<u8>>,
}

impl Default for RawDialect {
    fn default() -> Self {
        Self { delimiter: vec![b'\t'], quote: None, escape: None, terminator: None }
    }
}

impl RawDialect {
    /// Appends `text` so that it reads back as one field.
    pub(crate) fn write_field(&self, out: &mut Buffer, text: &[u8]) -> Result<()> {
        let separators = || [&self.delimiter[..], b"\n", b"\r"].into_iter().chain(self.terminator.as_deref());
        // Its end could also make a separator together with the delimiter that follows.
        let followed = [text, &self.delimiter].concat();
        let holds = |part: &[u8]| memmem::find(&followed, part).is_some_and(|at| at < text.len());
        match (self.quote.as_deref(), self.escape.as_deref()) {
            (Some(quote), escape) if separators().any(holds) || holds(quote) => {
                out.extend(quote);
                write_escaped(out, text, escape.unwrap_or(quote), &[quote]);
                out.extend(quote);
            }
            (None, Some(escape)) => {
                let first_bytes: Vec<_> = separators().map(|separator| &separator[..1]).collect();
                write_escaped(out, text, escape, &first_bytes);
            }
            (None, None) if separators().any(holds) => {
                return Err(Error::data(format_args!(
                    "{} holds the delimiter or a line end, which this format cannot escape; use --format tsv, csv or jsonl",
                    excerpt(text)
                )));
            }
            _ => out.extend(text),
        }
        Ok(())
    }
}

/// Puts `escape` before itself and before each of `hidden`.
fn write_escaped(out: &mut Buffer, text: &[u8], escape: &[u8], hidden: &[&[u8]]) {
    for (at, byte) in text.iter().enumerate() {
        if hidden.iter().chain([&escape]).any(|part| text[at..].starts_with(part)) {
            out.extend(escape);
        }
        out.push(*byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str, quote: Option<&str>, escape: Option<&str>) -> Option<String> {
        let (quote, escape) = (quote.map(Into::into), escape.map(Into::into));
        let mut out = Buffer::default();
        RawDialect { delimiter: "::".into(), quote, escape, terminator: None }
            .write_field(&mut out, text.as_bytes())
            .ok()?;
        String::from_utf8(out.to_vec()).ok()
    }

    #[test]
    fn a_field_is_written_in_the_dialect_of_its_row() {
        assert_eq!(written("a:b", None, None).unwrap(), "a:b");
        assert_eq!(written("a:", None, None), None);
        assert_eq!(written("a\"\\", Some("\""), None).unwrap(), r#""a""\""#);
        assert_eq!(written("a\"\\", Some("\""), Some("\\")).unwrap(), r#""a\"\\""#);
        assert_eq!(written("a:\\\n", None, Some("\\")).unwrap(), "a\\:\\\\\\\n");
    }
}
