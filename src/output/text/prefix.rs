//! The added columns as text. Most of it is the same for all the rows of a segment, and is made once.

use super::shape::Snippet;
use super::{Format, Renderer};
use crate::codec::Position;
use crate::engine::Buffer;
use crate::error::Result;
use crate::scan::{AddedValues, RowIds};
use crate::source::RawDialect;

/// What goes before each row of one segment: fixed text, around the values that change.
pub(super) struct Prefix {
    before_key: Option<Snippet>,
    before_id: Option<Snippet>,
    /// It has the tags, whose paths are seldom short.
    rest: Snippet<96>,
    ids: RowIds,
}

/// The fixed text since the last value that changes.
struct FixedText<'a> {
    text: Buffer,
    /// Of the added columns that are still to come. There are none unless it is JSON.
    keys: std::vec::IntoIter<Snippet>,
    delimiter: &'a [u8],
}

impl FixedText<'_> {
    fn write_key(&mut self) {
        if let Some(key) = self.keys.next() {
            key.write(&mut self.text);
        }
    }

    /// Ends the text before a value that goes between `quotes`, and starts that after it.
    fn before_value(&mut self, quote: &[u8]) -> Snippet {
        self.write_key();
        self.text.extend(quote);
        let before = Snippet::new(&self.text);
        self.text = Buffer::copy_of(&[quote, self.delimiter].concat());
        before
    }
}

impl Prefix {
    pub(super) fn new(renderer: &Renderer, values: &AddedValues, raw: &RawDialect) -> Result<Self> {
        let is_json = renderer.format == Format::Jsonl;
        let (open, quote): (&[u8], &[u8]) = if is_json { (b"{", b"\"") } else { (b"", b"") };
        let keys = if is_json { Snippet::json_keys(&renderer.added_columns) } else { Vec::new() };
        let mut fixed =
            FixedText { text: Buffer::copy_of(open), keys: keys.into_iter(), delimiter: renderer.delimiter(raw) };
        let before_key = renderer.added.shuffle_key.is_some().then(|| fixed.before_value(quote));
        let before_id =
            renderer.added.row_id.then(|| fixed.before_value(if values.ids.are_numbers() { b"" } else { quote }));
        for tag in &values.tags {
            fixed.write_key();
            renderer.field(&mut fixed.text, tag, raw)?;
        }
        Ok(Self { before_key, before_id, rest: Snippet::new(&fixed.text), ids: values.ids.clone() })
    }

    #[inline(always)]
    pub(super) fn write(&self, out: &mut Buffer, at: Position) {
        if let Some(before) = &self.before_key {
            before.write(out);
            self.ids.write_shuffle_key(out, at);
        }
        if let Some(before) = &self.before_id {
            before.write(out);
            self.ids.write_id(out, at);
        }
        self.rest.write(out);
    }
}
