//! Records of text as rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Text;
use super::evidence::Checker;
use super::file::{Chunks, RecordChunk, TextFile, Usage};
use super::file_header::FileHeader;
use super::records::{Form, Records};
use super::signature::Compression;
use crate::engine::Buffer;
use crate::error::{Context, Error, Result};
use crate::io::file::SourceFile;
use crate::limits;
use crate::plan::{Segment, Split};
use crate::scan::{Entry, Expr, Selection, Tuples};
use crate::source::{
    Cost, Part, Piece, Pieces, RawBytes, RawDialect, ScanRequest, Scanner, Span, by_segment, or_fail, pieces_from,
};
use crate::value::{Batch, ByteRange, Column, Origin, Sink, Type, coerce, datum};

/// Rows are handed on when their datums fill about this much.
const BATCH_BYTES: usize = 32 << 10;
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

/// How the fields of a record become a row.
struct Fields {
    /// The record is one value, as it is stored.
    raw: bool,
    /// The type of each field, or `None` if it is not wanted. Rows are padded to this many.
    types: Vec<Option<Type>>,
    /// Without one, fields past `types` are kept as strings.
    selection: Option<Selection>,
    /// Fields past this many are dropped. The checker sees to it that they are empty.
    widest: usize,
}

struct TextPiece {
    scanner: Arc<TextScanner>,
    file: Arc<TextFile>,
    segment: usize,
    records: RecordChunk,
}

/// A chunk being turned into datums.
struct Parser<'a> {
    file_header: &'a FileHeader,
    text: &'a [u8],
    checker: Checker<'a>,
    /// Whether the checker needs the width of a raw row.
    needs_width: bool,
    /// The length of the null mark.
    null_len: usize,
    datums: Buffer,
    /// Each row's datums, their number, and its index in the chunk.
    rows: Vec<(Range<usize>, usize, usize)>,
    unquoted: Buffer,
    transcoded: Buffer,
    /// A failure inside a field, kept until its record ends.
    failure: Option<Error>,
}

impl Parser<'_> {
    #[inline(always)]
    fn field(&mut self, range: Range<usize>, form: Form, ty: &Type) {
        let plain = self.file_header.decoding.bytewise.is_none();
        let value = match form {
            Form::Bare if range.end - range.start == self.null_len && self.is_null(&range) => {
                return self.datums.push(datum::NULL);
            }
            Form::Bare if plain => range,
            Form::Quoted if plain => range.start + 1..range.end - 1,
            _ => return self.awkward_field(range, form, ty),
        };
        if matches!(ty, Type::String) {
            datum::put_string_header(&mut self.datums, value.end - value.start);
            self.datums.extend_from(self.text, value.start, value.end - value.start);
        } else {
            coerce::text::put(&mut self.datums, &self.text[value], ty);
        }
    }

    /// `range` is as long as the null mark.
    #[inline(always)]
    fn is_null(&self, range: &Range<usize>) -> bool {
        self.null_len == 0
            || self.text[range.start] == self.file_header.null[0] && self.text[range.clone()] == self.file_header.null
    }

    #[inline(never)]
    fn awkward_field(&mut self, range: Range<usize>, form: Form, ty: &Type) {
        let mut value = &self.text[range];
        // An escaped `N` is null whatever the mark, since no writer escapes a letter that it means.
        if form == Form::BareEscaped && (value == self.file_header.null || value.len() == 2 && value[1] == b'N') {
            return self.datums.push(datum::NULL);
        }
        if form != Form::Bare {
            self.unquoted.clear();
            self.file_header.syntax.decode_field(value, form, &mut self.unquoted);
            value = &self.unquoted;
        }
        if self.file_header.decoding.bytewise.is_some() && !value.is_ascii() {
            self.transcoded.clear();
            self.failure = self.file_header.decoding.append(value, &mut self.transcoded).err().or(self.failure.take());
            value = &self.transcoded;
        }
        coerce::text::put(&mut self.datums, value, ty);
    }

    /// Adds a record as stored, as one datum.
    fn whole_record(&mut self, record: Range<usize>) -> Result<()> {
        let start = self.datums.len();
        datum::put(&mut self.datums, datum::BYTES, [0; 4]);
        self.file_header.decoding.append(&self.text[record], &mut self.datums)?;
        let len = (self.datums.len() - start - datum::HEADER) as u32;
        self.datums[start + 1..start + datum::HEADER].copy_from_slice(&len.to_be_bytes());
        Ok(())
    }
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

impl Fields {
    /// `types` are those of the table's columns. `position` says which field holds one of those, if any does.
    fn selecting(
        entries: &[Entry],
        types: &[Type],
        position: impl Fn(usize) -> Option<usize>,
    ) -> (Vec<Option<Type>>, Selection) {
        let (mut wanted, mut exprs) = (Vec::new(), Vec::new());
        for entry in entries {
            let Some(field) = position(entry.path[0]) else {
                exprs.push(Expr::Null);
                continue;
            };
            wanted.resize(wanted.len().max(field + 1), None);
            wanted[field] = Some(types.get(entry.path[0]).cloned().unwrap_or(Type::String));
            exprs.push(Expr::of_entry(entry, field));
        }
        let selection = Selection::new(exprs, &[wanted.len()]);
        (wanted, selection)
    }

    /// Parses the next record, and says how many datums it has: none for a line that is not a row.
    #[inline(always)]
    fn parse_record(&self, records: &mut Records<'_>, parser: &mut Parser<'_>) -> Result<Option<usize>> {
        if self.raw {
            let record = if parser.needs_width { records.next_shape()? } else { records.next_record()? };
            let Some(record) = record else { return Ok(None) };
            parser.checker.check(&record).map_err(|evidence| evidence.error)?;
            if !parser.file_header.is_row(&record) {
                return Ok(Some(0));
            }
            return parser.whole_record(record.content.start..record.end).map(|()| Some(1));
        }
        let keeps_rest = self.selection.is_none();
        if !keeps_rest {
            datum::put(&mut parser.datums, datum::TUPLE, (self.types.len() as u32).to_be_bytes());
        }
        let mut count = 0;
        let record = records.next_fields(
            #[inline(always)]
            |range, form| {
                match self.types.get(count) {
                    Some(Some(ty)) => parser.field(range, form, ty),
                    Some(None) => parser.datums.push(datum::NULL),
                    None if count >= self.widest => return,
                    None if keeps_rest && count <= limits::COLUMNS => parser.field(range, form, &Type::String),
                    None => return,
                }
                count += 1;
            },
        )?;
        let Some(record) = record else { return Ok(None) };
        parser.checker.check(&record).map_err(|evidence| evidence.error)?;
        if let Some(failure) = parser.failure.take() {
            return Err(failure);
        }
        if count > limits::COLUMNS {
            return Err(Error::data(format_args!("the row is over the limit of {} columns", limits::COLUMNS)));
        }
        (count..self.types.len()).for_each(|_| parser.datums.push(datum::NULL));
        Ok(Some(if parser.file_header.is_row(&record) { count.max(self.types.len()) } else { 0 }))
    }

    fn deliver(
        &self,
        parser: &mut Parser<'_>,
        origin: impl Fn(usize) -> Origin,
        place: impl Fn(usize) -> String,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        parser.datums.pad();
        let mut batch = Batch::new([parser.datums.padded()]);
        if let Some(selection) = &self.selection {
            let ranges: Vec<_> = parser.rows.iter().map(|row| ByteRange::pack(&row.0)).collect();
            let pushed = selection.push_rows(&[Tuples { buffer: 1, ranges: &ranges }], ranges.len(), &mut batch);
            pushed.map_err(|(row, error)| error.within(place(parser.rows[row].2)))?;
            batch.origins.extend(parser.rows.iter().map(|row| origin(row.2)));
        } else {
            for (datums, count, index) in &parser.rows {
                batch.push_row(1, datums.clone(), *count, origin(*index));
            }
        }
        let index =
            |wanted: Origin| parser.rows.iter().map(|row| row.2).find(|index| origin(*index) == wanted).unwrap_or(0);
        batch.deliver(sink, |origin| place(index(origin)))?;
        drop(batch);
        parser.datums.clear();
        parser.rows.clear();
        Ok(())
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
        let chunk = &piece.chunk;
        let (file_header, first_rows) = (file.file_header()?, file.first_rows()?);
        let origin = |index| Origin { segment, at: chunk.position(index) };
        let place = |index| file.place_in(&file_header, &piece, index);
        let mut parser = Parser {
            file_header: &file_header,
            text: chunk.bytes.padded(),
            checker: piece.checker(&first_rows.checks),
            needs_width: first_rows.checks.need_width(),
            null_len: file_header.null.len(),
            datums: Buffer::with_capacity(2 * BATCH_BYTES),
            rows: Vec::new(),
            unquoted: Buffer::default(),
            transcoded: Buffer::default(),
            failure: None,
        };
        let mut records = file_header.syntax.records(&chunk.bytes, true);
        loop {
            let (index, start) = (records.at, parser.datums.len());
            match fields.parse_record(&mut records, &mut parser).within(|| place(index))? {
                None => return fields.deliver(&mut parser, origin, place, sink),
                Some(0) => parser.datums.truncate(start),
                Some(count) => parser.rows.push((start..parser.datums.len(), count, index)),
            }
            if parser.datums.len() >= BATCH_BYTES {
                fields.deliver(&mut parser, origin, place, sink)?;
            }
        }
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
