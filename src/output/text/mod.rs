//! Rows as text: `tsv`, `csv`, `jsonl`, `pig` and `raw`, with any added columns first.
//!
//! Datums go straight from their source's buffers into the output, with no allocation for a row or a value.

mod added;
mod escape;
mod number;
mod rows;
mod shape;
mod simple;
mod style;
mod value;

pub(crate) use added::{Added, Prefix};
use shape::{Shape, Snippet};
use style::{Csv, Json, Spelling, Style, Tsv};

use crate::engine::Buffer;
use crate::error::Result;
use crate::plan::Location;
use crate::source::RawDialect;
use crate::value::{Column, Sink};

/// How rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(crate) enum Format {
    /// One line a row; tab, LF, CR and backslash are escaped
    Tsv,
    /// RFC 4180, with LF
    Csv,
    /// One JSON object a row
    Jsonl,
    /// As PigStorage writes it, with nothing escaped
    Pig,
    /// Text as it is stored
    Raw,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tsv => "tsv",
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
            Self::Pig => "pig",
            Self::Raw => "raw",
        }
    }
}

/// How `bytes` values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(crate) enum BytesAs {
    /// As they are
    Text,
    /// In base64
    Base64,
}

pub(crate) struct Renderer {
    format: Format,
    spelling: Spelling,
    added: Added,
    added_columns: Vec<Column>,
    columns: Vec<Column>,
    keys: Vec<Snippet>,
    shape: Shape,
}

impl Renderer {
    /// `text_ids` says that row ids are places in text, not numbers.
    pub(crate) fn new(
        format: Format,
        null: &str,
        bytes: Option<BytesAs>,
        added: Added,
        columns: &[Column],
        text_ids: bool,
    ) -> Self {
        let spelling = Spelling {
            null: null.into(),
            base64_in_json: bytes != Some(BytesAs::Text),
            base64_elsewhere: bytes == Some(BytesAs::Base64),
        };
        Self {
            format,
            spelling,
            added_columns: added.columns(text_ids),
            added,
            columns: columns.to_vec(),
            keys: columns.iter().map(|column| Snippet::json_key(&column.name)).collect(),
            shape: Shape::record(columns),
        }
    }

    pub(crate) fn added(&self) -> &Added {
        &self.added
    }

    /// The added columns, then the rows' own.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Column> {
        self.added_columns.iter().chain(&self.columns)
    }

    fn delimiter<'a>(&self, raw: &'a RawDialect) -> &'a [u8] {
        match self.format {
            Format::Raw => &raw.delimiter,
            Format::Tsv | Format::Pig => b"\t",
            Format::Csv | Format::Jsonl => b",",
        }
    }

    /// Writes `text` as one field, and the delimiter after it.
    fn field(&self, out: &mut Buffer, text: &[u8], raw: &RawDialect) -> Result<()> {
        match self.format {
            Format::Tsv => Tsv::text(out, text, 0..text.len(), &self.spelling)?,
            Format::Csv => Csv::text(out, text, 0..text.len(), &self.spelling)?,
            Format::Jsonl => Json::text(out, text, 0..text.len(), &self.spelling)?,
            Format::Pig => RawDialect::default().write_field(out, text)?,
            Format::Raw => raw.write_field(out, text)?,
        }
        out.extend(self.delimiter(raw));
        Ok(())
    }

    /// The line of column names. `stored` is the one that raw text came with, line end included.
    pub(crate) fn header(&self, raw: &RawDialect, stored: &[u8]) -> Result<Vec<u8>> {
        let mut out = Buffer::default();
        let own = if self.format == Format::Raw { &[] } else { self.columns.as_slice() };
        for column in self.added_columns.iter().chain(own) {
            self.field(&mut out, column.name.as_bytes(), raw)?;
        }
        if self.format == Format::Raw && !stored.is_empty() {
            out.extend(stored);
        } else if !out.is_empty() {
            out.truncate(out.len() - self.delimiter(raw).len());
            out.push(b'\n');
        }
        Ok(out.to_vec())
    }

    /// What goes before each row of a segment. Only tags need its `location`.
    pub(crate) fn prefix(
        &self,
        split: usize,
        location: Option<&Location>,
        file: Option<u64>,
        raw: &RawDialect,
    ) -> Result<Prefix> {
        let json = self.format == Format::Jsonl;
        let delimiter = self.delimiter(raw);
        let mut text = Buffer::copy_of(if json { b"{" } else { b"" });
        let mut names = self.added_columns.iter();
        let mut name = |text: &mut Buffer| {
            if let Some(column) = names.next().filter(|_| json) {
                Snippet::json_key(&column.name).write(text);
            }
        };
        let mut before_value = |is_string: bool| {
            let quote: &[u8] = if json && is_string { b"\"" } else { b"" };
            name(&mut text);
            text.extend(quote);
            Snippet::new(&std::mem::replace(&mut text, Buffer::copy_of(&[quote, delimiter].concat())))
        };
        let seed = self.added.shuffle_key.as_ref().map(|seed| Snippet::new(format!("{seed}#").as_bytes()));
        let before_key = seed.map(|seed| (before_value(true), seed));
        let before_id = self.added.row_id.then(|| before_value(file.is_some()));
        for tag in location.map(|location| self.added.tags(location, split)).unwrap_or_default() {
            name(&mut text);
            self.field(&mut text, &tag, raw)?;
        }
        Ok(Prefix { before_key, before_id, rest: Snippet::new(&text), file })
    }

    /// A sink that appends rows to `out`. `prefixes` has one for each segment, or none if no column is added.
    pub(crate) fn sink<'a>(&'a self, prefixes: &'a [Prefix], out: &'a mut Buffer) -> impl Sink + 'a {
        rows::Rendering::new(self, prefixes, out)
    }
}
