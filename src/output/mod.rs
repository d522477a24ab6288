//! Rows as the bytes of a file: one [`Encoder`] for each family of formats.

mod raw;
mod text;

use std::sync::Arc;

use crate::engine::Buffer;
use crate::error::Result;
use crate::plan::Split;
use crate::scan::{Added, AddedValues};
use crate::source::{Part, Piece, Scanner};
use crate::value::Column;

/// How rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// One line a row; tab, LF, CR and backslash are escaped.
    Tsv,
    /// RFC 4180, with LF.
    Csv,
    /// One JSON object a row.
    Jsonl,
    /// As Pig's `PigStorage` writes it, with nothing escaped.
    Pig,
    /// Text as it is stored.
    Raw,
}

impl Format {
    pub(crate) const ALL: [Self; 5] = [Self::Tsv, Self::Csv, Self::Jsonl, Self::Pig, Self::Raw];

    pub(crate) const fn name(self) -> &'static str {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BytesAs {
    /// As they are.
    Text,
    /// In base64.
    Base64,
}

/// What an encoder is wanted for.
pub(crate) struct OutputRequest<'a> {
    pub(crate) format: Format,
    pub(crate) null: &'a str,
    pub(crate) bytes: Option<BytesAs>,
    pub(crate) header: bool,
    pub(crate) added: &'a Added,
    /// The columns that the encoder adds, those that rows start with, and those that are appended to them.
    pub(crate) added_columns: &'a [Column],
    pub(crate) columns: &'a [Column],
    pub(crate) appended_columns: &'a [Column],
    /// Whether `--schema` names the columns, so that a stored header does not.
    pub(crate) is_renamed: bool,
    pub(crate) scanner: &'a Arc<dyn Scanner>,
}

/// A file is a header, and then the bytes of each piece.
pub(crate) trait Encoder: Send + Sync {
    fn header(&self) -> &[u8];

    /// What follows the header, with the length of each part, if that is known without encoding it.
    fn parts(&self, _split: &Split) -> Result<Option<Vec<(Part, u64)>>> {
        Ok(None)
    }

    /// `added` has an entry for each segment, or none if no column is added.
    fn start(self: Arc<Self>, split: &Split, added: &[AddedValues]) -> Result<Arc<dyn SplitEncoder>>;
}

/// It gives the same bytes for a piece every time, on any thread.
pub(crate) trait SplitEncoder: Send + Sync {
    fn encode(&self, piece: Box<dyn Piece>) -> Result<Buffer>;
}

pub(crate) fn encoder(request: &OutputRequest<'_>) -> Result<Arc<dyn Encoder>> {
    let text = text::Renderer::new(request)?;
    if request.format == Format::Raw && !request.added.any() {
        return Ok(Arc::new(raw::Verbatim { header: text.header().to_vec(), scanner: Arc::clone(request.scanner) }));
    }
    Ok(Arc::new(text))
}
