//! Parsing the fields of records into datums.

use std::ops::Range;

use super::evidence::Checker;
use super::file::{RecordChunk, TextFile};
use super::file_header::FileHeader;
use super::records::{Form, Records};
use crate::engine::Buffer;
use crate::error::{Context, Error, Result};
use crate::limits;
use crate::scan::{Entry, Expr, Selection, Tuples};
use crate::value::{Batch, ByteRange, Origin, Sink, Type, coerce, datum};

/// Rows are handed on when their datums fill about this much.
const BATCH_BYTES: usize = 32 << 10;

/// How the fields of a record become a row.
pub(super) struct Fields {
    /// The record is one value, as it is stored.
    pub(super) raw: bool,
    /// The type of each field, or `None` if it is not wanted. Rows are padded to this many.
    pub(super) types: Vec<Option<Type>>,
    /// Without one, fields past `types` are kept as strings.
    pub(super) selection: Option<Selection>,
    /// Fields past this many are dropped. The checker sees to it that they are empty.
    pub(super) widest: usize,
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

impl Fields {
    /// `types` are those of the table's columns. `position` says which field holds one of those, if any does.
    pub(super) fn selecting(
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

    /// Gives `sink` the rows of `piece`, which is of segment number `segment`.
    pub(super) fn scan(&self, file: &TextFile, segment: usize, piece: &RecordChunk, sink: &mut dyn Sink) -> Result<()> {
        let chunk = &piece.chunk;
        let (file_header, first_rows) = (file.file_header()?, file.first_rows()?);
        let origin = |index| Origin { segment, at: chunk.position(index) };
        let place = |index| file.place_in(&file_header, piece, index);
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
            match self.parse_record(&mut records, &mut parser).within(|| place(index))? {
                None => return self.deliver(&mut parser, origin, place, sink),
                Some(0) => parser.datums.truncate(start),
                Some(count) => parser.rows.push((start..parser.datums.len(), count, index)),
            }
            if parser.datums.len() >= BATCH_BYTES {
                self.deliver(&mut parser, origin, place, sink)?;
            }
        }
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
