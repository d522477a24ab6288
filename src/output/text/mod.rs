//! Rows as text: `tsv`, `csv`, `jsonl`, `pig` and `raw`, with any added columns first.
//!
//! Datums go straight from their source's buffers into the output, with no allocation for a row or a value.

mod escape;
mod prefix;
mod rows;
mod shape;
mod simple;
mod style;
mod value;

use std::sync::Arc;

use self::prefix::Prefix;
use self::rows::Rendering;
use self::shape::{Shape, Snippet};
use self::style::{Csv, Json, Spelling, Style, Tsv};
use super::{BytesAs, Encoder, Format, OutputRequest, SplitEncoder};
use crate::engine::Buffer;
use crate::error::Result;
use crate::plan::{Segment, Split};
use crate::scan::{Added, AddedValues};
use crate::source::{Piece, RawDialect, Scanner};
use crate::value::Column;

/// Most pieces render to less than this.
const PIECE_TEXT: usize = 768 << 10;

pub(super) struct Renderer {
    format: Format,
    spelling: Spelling,
    added: Added,
    added_columns: Vec<Column>,
    keys: Vec<Snippet>,
    appended_keys: Vec<Snippet>,
    shape: Shape,
    header: Vec<u8>,
    /// It knows how raw rows are written.
    scanner: Arc<dyn Scanner>,
}

impl Renderer {
    pub(super) fn new(request: &OutputRequest<'_>) -> Result<Self> {
        let spelling = Spelling {
            null: request.null.into(),
            base64_in_json: request.bytes != Some(BytesAs::Text),
            base64_elsewhere: request.bytes == Some(BytesAs::Base64),
        };
        let mut this = Self {
            format: request.format,
            spelling,
            added: request.added.clone(),
            added_columns: request.added_columns.to_vec(),
            keys: Snippet::json_keys(request.columns),
            appended_keys: Snippet::json_keys(request.appended_columns),
            shape: Shape::record(request.columns),
            header: Vec::new(),
            scanner: Arc::clone(request.scanner),
        };
        if request.header {
            this.header = this.line_of_names(request)?;
        }
        Ok(this)
    }

    /// How the raw rows of a segment are written, or the header. Other formats have no use for it.
    fn raw_dialect(&self, segment: Option<&Segment>) -> Result<RawDialect> {
        match self.scanner.raw() {
            Some(raw) if self.format == Format::Raw => raw.dialect(segment),
            _ => Ok(RawDialect::default()),
        }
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

    fn line_of_names(&self, request: &OutputRequest<'_>) -> Result<Vec<u8>> {
        let (raw, mut line) = (self.raw_dialect(None)?, Buffer::default());
        let stored = match self.scanner.raw() {
            Some(raw) if self.format == Format::Raw => raw.header()?,
            _ => None,
        };
        let stored = if request.is_renamed { None } else { stored };
        let own = if stored.is_some() { &[] } else { request.columns };
        for column in self.added_columns.iter().chain(own).chain(request.appended_columns) {
            self.field(&mut line, column.name.as_bytes(), &raw)?;
        }
        if let Some(stored) = stored {
            line.extend(&stored);
        } else if !line.is_empty() {
            line.truncate(line.len() - self.delimiter(&raw).len());
            line.extend(raw.terminator.as_deref().unwrap_or(b"\n"));
        }
        Ok(line.to_vec())
    }
}

impl Encoder for Renderer {
    fn header(&self) -> &[u8] {
        &self.header
    }

    fn start(self: Arc<Self>, split: &Split, added: &[AddedValues]) -> Result<Arc<dyn SplitEncoder>> {
        let prefix = |(segment, values)| Prefix::new(&self, values, &self.raw_dialect(Some(segment))?);
        let prefixes = split.segments.iter().zip(added).map(prefix).collect::<Result<_>>()?;
        Ok(Arc::new(SplitRenderer { renderer: self, prefixes }))
    }
}

struct SplitRenderer {
    renderer: Arc<Renderer>,
    /// By segment. Empty if no column is added.
    prefixes: Vec<Prefix>,
}

impl SplitEncoder for SplitRenderer {
    fn encode(&self, piece: Box<dyn Piece>) -> Result<Buffer> {
        let mut text = Buffer::with_capacity(PIECE_TEXT);
        piece.scan(&mut Rendering::new(&self.renderer, &self.prefixes, &mut text))?;
        Ok(text)
    }
}
