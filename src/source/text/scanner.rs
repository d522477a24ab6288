//! Cutting a split of text into pieces, and its bytes as they are stored.

use std::collections::HashMap;
use std::sync::Arc;

use super::Text;
use super::fields::Fields;
use super::file::{Chunks, RecordChunk, TextFile, Usage};
use super::signature::Compression;
use crate::engine::Buffer;
use crate::error::{Context, Error, Result};
use crate::io::file::SourceFile;
use crate::plan::{Segment, Split};
use crate::scan::Entry;
use crate::source::{
    Cost, Part, Piece, Pieces, RawBytes, RawDialect, ScanRequest, Scanner, Span, by_segment, or_fail, pieces_from,
};
use crate::value::{Column, Sink};

/// The most that names, nulls and added columns should add to a piece's text. They do not depend on a row's length, so
/// they can turn a chunk of very short rows into gigabytes.
const PIECE_OVERHEAD: usize = 4 << 20;
/// About what a scan holds of the text, and with a decoder for it.
const WINDOW_BYTES: usize = 1 << 20;
const DECODER_BYTES: usize = 6 << 20;

pub(super) struct TextScanner {
    text: Arc<Text>,
    columns: Vec<Column>,
    /// For the files that store just the table's columns.
    fields: Fields,
    /// By [variant](Text::variants).
    other_fields: Vec<Fields>,
    usage: Usage,
    /// The most rows in a piece.
    piece_rows: usize,
}

struct TextPiece {
    scanner: Arc<TextScanner>,
    file: Arc<TextFile>,
    segment: usize,
    records: RecordChunk,
}

impl TextScanner {
    pub(super) fn new(text: Arc<Text>, request: &ScanRequest) -> Result<Self> {
        let mut columns = text.columns.clone();
        if columns.is_empty() && request.header && request.entries.is_none() {
            columns = text.positional_columns()?;
        }
        let own_types: Vec<_> = columns.iter().map(|column| column.ty.clone()).collect();
        let types = if request.types.is_empty() { &own_types } else { &request.types };
        let named = text.header.as_ref().map(|header| header.names.len()).or(text.settings.strict_width());
        let widest = named.filter(|_| !text.settings.options.ragged).unwrap_or(usize::MAX);
        let mut fields =
            Fields { raw: request.raw, types: types.iter().cloned().map(Some).collect(), selection: None, widest };
        if let Some(entries) = &request.entries {
            let (types, selection) = Fields::selecting(entries, types, Some);
            (fields.types, fields.selection) = (types, Some(selection));
        }
        let entries = request.entries.clone().unwrap_or_else(|| Entry::all(&columns));
        let by_name = |variant: &Vec<Column>| {
            let positions: HashMap<_, _> = variant.iter().enumerate().map(|(at, field)| (&field.name, at)).collect();
            let position = |column: usize| positions.get(&text.columns.get(column)?.name).copied();
            let (types, selection) = Fields::selecting(&entries, types, position);
            Fields { raw: request.raw, types, selection: (!request.raw).then_some(selection), widest: variant.len() }
        };
        let other_fields = text.variants.iter().map(by_name).collect();
        let columns: Vec<_> = entries.into_iter().map(|entry| entry.column).collect();
        let piece_rows =
            PIECE_OVERHEAD.checked_div(request.row_overhead(&columns)).map_or(usize::MAX, |rows| rows.max(1));
        let usage = Usage { verbatim: request.is_verbatim(), revisited: request.revisited };
        Ok(Self { text, columns, fields, other_fields, usage, piece_rows })
    }

    fn file(&self, segment: &Segment) -> &Arc<TextFile> {
        &self.text.files[segment.file]
    }

    /// `chunks` are of segment `number`.
    fn as_pieces(self: &Arc<Self>, split: &Split, number: usize, chunks: Result<Chunks>) -> Pieces {
        let (scanner, file) = (Arc::clone(self), Arc::clone(self.file(&split.segments[number])));
        let piece = move |records| TextPiece {
            scanner: Arc::clone(&scanner),
            file: Arc::clone(&file),
            segment: number,
            records,
        };
        or_fail(chunks.map(|mut chunks| pieces_from(move || Ok(chunks.next().transpose()?.map(&piece)))))
    }
}

impl Scanner for TextScanner {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn files(&self, split: &Split) -> Vec<Arc<SourceFile>> {
        let files = || split.segments.iter().map(|segment| self.file(segment));
        let schemas = files().filter_map(|file| file.settings.schema_file.as_ref());
        files().filter_map(|file| file.input.file()).chain(schemas).cloned().collect()
    }

    fn shared_files(&self) -> Vec<Arc<SourceFile>> {
        self.text.schema_files.clone()
    }

    fn cost(&self, split: &Split) -> Cost {
        let files = || split.segments.iter().map(|segment| self.file(segment));
        let is_compressed = files().any(|file| file.input.compression != Compression::None);
        let paused_memory = if is_compressed { DECODER_BYTES } else { WINDOW_BYTES };
        let is_sequential = files().any(|file| !file.is_splittable());
        Cost { running_memory: paused_memory + WINDOW_BYTES, paused_memory, is_sequential }
    }

    fn pieces(self: Arc<Self>, split: &Split, spans: Option<Vec<Span>>) -> Pieces {
        let split = split.clone();
        if let Some(spans) = spans {
            return Box::new(by_segment(&spans).flat_map(move |spans| {
                let number = spans[0].segment;
                self.as_pieces(&split, number, Arc::clone(self.file(&split.segments[number])).chunks_again(spans))
            }));
        }
        Box::new((0..split.segments.len()).flat_map(move |number| {
            let segment = &split.segments[number];
            let file = self.text.checked_file(segment, !self.usage.verbatim);
            self.as_pieces(
                &split,
                number,
                file.and_then(|file| file.short_chunks(segment, self.usage, self.piece_rows)),
            )
        }))
    }

    fn raw(&self) -> Option<&dyn RawBytes> {
        Some(self)
    }
}

impl Piece for TextPiece {
    fn span(&self) -> Span {
        Span { segment: self.segment, range: self.records.chunk.start..self.records.end }
    }

    fn scan(self: Box<Self>, sink: &mut dyn Sink) -> Result<()> {
        let Self { scanner, file, segment, records: piece } = *self;
        let fields = file.settings.variant.map_or(&scanner.fields, |variant| &scanner.other_fields[variant]);
        fields.scan(&file, segment, &piece, sink)
    }

    fn into_bytes(self: Box<Self>) -> Result<Buffer> {
        let Self { file, records: RecordChunk { chunk, .. }, .. } = *self;
        let decoding = &file.file_header()?.decoding;
        if decoding.bytewise.is_none() {
            return Ok(chunk.bytes);
        }
        let mut text = Buffer::with_capacity(chunk.bytes.len() * 5 / 4);
        decoding.append(&chunk.bytes, &mut text).in_file(file.input.path())?;
        Ok(text)
    }
}

impl RawBytes for TextScanner {
    fn parts(&self, split: &Split) -> Result<Option<Vec<(Part, u64)>>> {
        if !split.segments.iter().all(|segment| self.file(segment).input.head.is_some()) {
            return Ok(None);
        }
        let mut all = Vec::new();
        for (number, segment) in split.segments.iter().enumerate() {
            let Some(parts) = self.text.checked_file(segment, false)?.parts(number, segment)? else { return Ok(None) };
            all.extend(parts);
        }
        Ok(Some(all))
    }

    fn dialect(&self, segment: Option<&Segment>) -> Result<RawDialect> {
        let file = self.text.files.get(segment.map_or_else(|| self.text.first_file(), |segment| segment.file));
        let Some(file_header) = file.map(|file| file.file_header()).transpose()? else {
            return Ok(RawDialect::default());
        };
        let (syntax, text) = (&file_header.syntax, |bytes: &[u8]| file_header.decoding.text(bytes));
        Ok(RawDialect {
            delimiter: text(&syntax.delimiter)?,
            quote: syntax.quote.map(|quote| text(&[quote])).transpose()?,
            escape: syntax.escape.map(|escape| text(&[escape])).transpose()?,
            terminator: syntax.terminator.as_deref().map(text).transpose()?,
        })
    }

    fn header(&self) -> Result<Option<Vec<u8>>> {
        if !self.text.variants.is_empty() {
            return Err(Error::usage(
                "its partitions store different columns, so no one --header fits; use --format tsv or csv",
            ));
        }
        Ok(self.text.header.as_ref().map(|header| header.line.clone()))
    }
}
