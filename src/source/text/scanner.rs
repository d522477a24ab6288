//! Records of text as rows.

use std::ops::Range;
use std::sync::Arc;

use super::Text;
use super::evidence::Checker;
use super::file::{Chunks, Purpose, RecordChunk, TextFile};
use super::file_header::FileHeader;
use super::records::{Form, Records};
use crate::engine::Buffer;
use crate::error::{Context, Error, Result};
use crate::io::file::SourceFile;
use crate::limits;
use crate::plan::{Segment, Split};
use crate::scan::{Entry, Expr, Selection, Tuples};
use crate::source::{Known, Piece, Pieces, RawDialect, ScanRequest, Scanner, Span, or_fail};
use crate::value::{Batch, ByteRange, Column, Origin, Sink, Type, coerce, datum};

/// Rows are handed on when their datums fill about this much.
const BATCH_BYTES: usize = 32 << 10;
/// The most that names, nulls and added columns should add to a piece's text. They do not depend on a row's length, so
/// they can turn a chunk of very short rows into gigabytes.
const PIECE_OVERHEAD: usize = 4 << 20;

pub(super) struct TextScanner {
    text: Arc<Text>,
    columns: Vec<Column>,
    /// The type of each field, or `None` if it is not wanted. Rows are padded to this many.
    types: Vec<Option<Type>>,
    /// Without one, fields past `types` are kept as strings.
    selection: Option<Selection>,
    raw: bool,
    purpose: Purpose,
    /// Fields past this many are dropped. The checker sees to it that they are empty.
    widest: usize,
    /// The most rows in a piece.
    piece_rows: usize,
}

/// A chunk being turned into datums.
struct Encoder<'a> {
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

impl Encoder<'_> {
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
        let mut types: Vec<_> = columns.iter().map(|column| Some(column.ty.clone())).collect();
        let selection = request.entries.clone().map(|entries| {
            types = vec![None; entries.iter().map(|entry| entry.path[0] + 1).max().unwrap_or(0)];
            for &field in entries.iter().map(|entry| &entry.path[0]) {
                types[field] = Some(text.columns.get(field).map_or(Type::String, |column| column.ty.clone()));
            }
            let expr = |entry: &Entry| {
                Expr::Stored { slot: 0, column: entry.path[0], fields: entry.path[1..].to_vec() }
                    .with_keys(entry.keys.as_ref())
            };
            let selection = Selection::new(entries.iter().map(expr).collect(), &[types.len()]);
            columns = entries.into_iter().map(|entry| entry.column).collect();
            selection
        });
        let piece_rows =
            PIECE_OVERHEAD.checked_div(request.row_overhead(&columns)).map_or(usize::MAX, |rows| rows.max(1));
        let purpose = Purpose { verbatim: request.raw && !request.numbered, revisited: request.revisited };
        let widest = match &text.header {
            Some(header) if !text.settings.options.ragged => header.names.len(),
            _ => usize::MAX,
        };
        Ok(Self { text, piece_rows, columns, types, selection, raw: request.raw, purpose, widest })
    }

    fn file(&self, segment: &Segment) -> &TextFile {
        &self.text.files[segment.file]
    }

    /// Encodes the next record, and says how many datums it has: none for a line that is not a row.
    #[inline(always)]
    fn encode(&self, records: &mut Records<'_>, encoder: &mut Encoder<'_>) -> Result<Option<usize>> {
        if self.raw {
            let record = if encoder.needs_width { records.next_shape()? } else { records.next_record()? };
            let Some(record) = record else { return Ok(None) };
            encoder.checker.check(&record).map_err(|evidence| evidence.error)?;
            if !encoder.file_header.is_row(&record) {
                return Ok(Some(0));
            }
            return encoder.whole_record(record.content.start..record.end).map(|()| Some(1));
        }
        let keeps_rest = self.selection.is_none();
        if !keeps_rest {
            datum::put(&mut encoder.datums, datum::TUPLE, (self.types.len() as u32).to_be_bytes());
        }
        let mut count = 0;
        let record = records.next_fields(
            #[inline(always)]
            |range, form| {
                match self.types.get(count) {
                    Some(Some(ty)) => encoder.field(range, form, ty),
                    Some(None) => encoder.datums.push(datum::NULL),
                    None if count >= self.widest => return,
                    None if keeps_rest && count <= limits::COLUMNS => encoder.field(range, form, &Type::String),
                    None => return,
                }
                count += 1;
            },
        )?;
        let Some(record) = record else { return Ok(None) };
        encoder.checker.check(&record).map_err(|evidence| evidence.error)?;
        if let Some(failure) = encoder.failure.take() {
            return Err(failure);
        }
        if count > limits::COLUMNS {
            return Err(Error::data(format_args!("the row is over the limit of {} columns", limits::COLUMNS)));
        }
        (count..self.types.len()).for_each(|_| encoder.datums.push(datum::NULL));
        Ok(Some(if encoder.file_header.is_row(&record) { count.max(self.types.len()) } else { 0 }))
    }

    fn deliver(
        &self,
        encoder: &mut Encoder<'_>,
        origin: impl Fn(usize) -> Origin,
        place: impl Fn(usize) -> String,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        encoder.datums.pad();
        let mut batch = Batch::new([encoder.datums.padded()]);
        if let Some(selection) = &self.selection {
            let ranges: Vec<_> = encoder.rows.iter().map(|row| ByteRange::pack(&row.0)).collect();
            let pushed = selection.push_rows(&[Tuples { buffer: 1, ranges: &ranges }], ranges.len(), &mut batch);
            pushed.map_err(|(row, error)| error.within(place(encoder.rows[row].2)))?;
            batch.origins.extend(encoder.rows.iter().map(|row| origin(row.2)));
        } else {
            for (datums, count, index) in &encoder.rows {
                batch.push_row(1, datums.clone(), *count, origin(*index));
            }
        }
        let index =
            |wanted: Origin| encoder.rows.iter().map(|row| row.2).find(|index| origin(*index) == wanted).unwrap_or(0);
        batch.deliver(sink, |origin| place(index(origin)))?;
        drop(batch);
        encoder.datums.clear();
        encoder.rows.clear();
        Ok(())
    }
}

fn as_pieces(segment: usize, chunks: Result<Chunks<'_>>) -> Pieces<'_> {
    let piece =
        move |records: RecordChunk| Piece::new(Span { segment, range: records.chunk.start..records.end }, records);
    or_fail(chunks.map(|chunks| Box::new(chunks.map(move |records| records.map(piece))) as _))
}

impl Scanner for TextScanner {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn files(&self, split: &Split) -> Vec<Arc<SourceFile>> {
        split.segments.iter().filter_map(|segment| self.file(segment).input.file().cloned()).collect()
    }

    fn shared_files(&self) -> Vec<Arc<SourceFile>> {
        self.text.schema_files.clone()
    }

    fn pieces<'a>(&'a self, split: &'a Split) -> Pieces<'a> {
        let pieces = |(number, segment)| {
            let file = self.text.checked_file(segment, !self.purpose.verbatim);
            as_pieces(number, file.and_then(|file| file.short_chunks(segment, self.purpose, self.piece_rows)))
        };
        Box::new(split.segments.iter().enumerate().flat_map(pieces))
    }

    fn pieces_again<'a>(&'a self, split: &'a Split, spans: &'a [Span]) -> Pieces<'a> {
        let pieces = |spans: &'a [Span]| {
            as_pieces(spans[0].segment, self.file(&split.segments[spans[0].segment]).chunks_again(spans))
        };
        Box::new(spans.chunk_by(|a, b| a.segment == b.segment).flat_map(pieces))
    }

    fn is_sequential(&self, split: &Split) -> bool {
        split.segments.iter().any(|segment| !self.file(segment).is_splittable())
    }

    fn scan(&self, split: &Split, piece: Piece, sink: &mut dyn Sink) -> Result<()> {
        let (span, piece): (_, RecordChunk) = piece.open()?;
        let (file, chunk) = (self.file(&split.segments[span.segment]), &piece.chunk);
        let (file_header, first_rows) = (file.file_header()?, file.first_rows()?);
        let origin = |index| Origin { segment: span.segment, at: chunk.position(index) };
        let place = |index| file.place_in(&file_header, &piece, index);
        let mut encoder = Encoder {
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
            let (index, start) = (records.at, encoder.datums.len());
            match self.encode(&mut records, &mut encoder).within(|| place(index))? {
                None => return self.deliver(&mut encoder, origin, place, sink),
                Some(0) => encoder.datums.truncate(start),
                Some(count) => encoder.rows.push((start..encoder.datums.len(), count, index)),
            }
            if encoder.datums.len() >= BATCH_BYTES {
                self.deliver(&mut encoder, origin, place, sink)?;
            }
        }
    }

    fn bytes(&self, split: &Split, piece: Piece) -> Result<Buffer> {
        let (span, RecordChunk { chunk, .. }) = piece.open()?;
        let file = self.file(&split.segments[span.segment]);
        let decoding = &file.file_header()?.decoding;
        if decoding.bytewise.is_none() {
            return Ok(chunk.bytes);
        }
        let mut text = Buffer::with_capacity(chunk.bytes.len() * 5 / 4);
        decoding.append(&chunk.bytes, &mut text).in_file(file.input.path())?;
        Ok(text)
    }

    fn known(&self, split: &Split) -> Option<Result<Known>> {
        if !split.segments.iter().all(|segment| self.file(segment).input.head.is_some()) {
            return None;
        }
        let extents = |(number, segment)| self.text.checked_file(segment, false)?.extents(number, segment);
        let all = split
            .segments
            .iter()
            .enumerate()
            .map(|segment| extents(segment).transpose())
            .collect::<Option<Result<Vec<_>>>>()?;
        Some(all.map(|extents| Known::Extents(extents.concat())))
    }

    fn raw_dialect(&self, segment: Option<&Segment>) -> Result<RawDialect> {
        let file = self.text.files.get(segment.map_or_else(|| self.text.first_file(), |segment| segment.file));
        let Some(file_header) = file.map(TextFile::file_header).transpose()? else { return Ok(RawDialect::default()) };
        let (syntax, text) = (&file_header.syntax, |bytes: &[u8]| file_header.decoding.text(bytes));
        Ok(RawDialect {
            delimiter: text(&syntax.delimiter)?,
            quote: syntax.quote.map(|quote| text(&[quote])).transpose()?,
            escape: syntax.escape.map(|escape| text(&[escape])).transpose()?,
            terminator: syntax.terminator.as_deref().map(text).transpose()?,
        })
    }

    fn raw_header(&self) -> Result<Vec<u8>> {
        if let Some(header) = &self.text.header {
            return Ok(header.line.clone());
        }
        let (dialect, mut line) = (self.raw_dialect(None)?, Buffer::default());
        for (number, column) in (1..).zip(&self.columns) {
            dialect.write_field(&mut line, column.name.as_bytes())?;
            let is_last = number == self.columns.len();
            line.extend(if is_last { dialect.terminator.as_deref().unwrap_or(b"\n") } else { &dialect.delimiter });
        }
        Ok(line.to_vec())
    }
}
