//! One text file of a table: what is known about it, and reading the records of a segment in chunks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::TextOptions;
use super::cuts::KnownCuts;
use super::cutter::{Chunk, Cutter};
use super::decoding::encoding_of;
use super::dialect::Dialect;
use super::evidence::{Checker, Checks, LOOKAHEAD};
use super::file_header::FileHeader;
use super::first_rows::{FirstRows, Subject};
use super::input::Input;
use super::records::Record;
use super::syntax::Syntax;
use crate::codec::Position;
use crate::engine::block_cache;
use crate::error::{Context, Error, Result};
use crate::io::file::{SourceFile, unique_id};
use crate::plan::Segment;
use crate::source::Span;

/// A stream's checksum comes at its end. One this short is decoded whole before any of it is given out.
const HELD: usize = 16 << 20;
/// The length below which a file counts as small.
const SMALL_FILE: u64 = 1 << 20;

/// What the files of a table, or of one of its partitions, have in common.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) options: TextOptions,
    pub(super) dialect: Dialect,
    /// The number of columns in their schema, or 0 if they have none.
    pub(super) schema_width: usize,
    /// The partition's own `.pig_schema`.
    pub(super) schema_file: Option<Arc<SourceFile>>,
    /// Which of the table's [variants](super::Text::variants) that gives, if its columns are not just the table's.
    pub(super) variant: Option<usize>,
}

impl Settings {
    pub(super) fn new(options: TextOptions, dialect: Dialect, schema_width: usize) -> Arc<Self> {
        Arc::new(Self { options, dialect, schema_width, schema_file: None, variant: None })
    }

    /// Pig lets a row be longer than its schema. `--schema` does not, nor can such a row be matched by name.
    pub(super) fn strict_width(&self) -> Option<usize> {
        (self.schema_width > 0 && (self.variant.is_some() || !self.options.declared_names.is_empty()))
            .then_some(self.schema_width)
    }
}

pub(super) struct TextFile {
    pub(super) input: Input,
    /// In the sources end to end.
    pub(super) number: u64,
    pub(super) settings: Arc<Settings>,
    findings: Keeping,
}

/// What has been found out by reading a file.
#[derive(Default)]
pub(super) struct Findings {
    file_header: Mutex<Option<Arc<FileHeader>>>,
    first_rows: Mutex<Option<Arc<FirstRows>>>,
    pub(super) cuts: KnownCuts,
    /// The number of lines before some records. They are counted only for messages.
    lines_before: Mutex<BTreeMap<Position, u64>>,
}

impl block_cache::Item for Findings {
    fn weight(&self) -> usize {
        4 << 10
    }
}

enum Keeping {
    Own(Arc<Findings>),
    /// A table may have very many small files, and their findings are quickly made again.
    InBlockCache(u64),
}

/// What a segment is read for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    /// Its bytes are passed on as they are, with no look at its rows.
    pub(super) verbatim: bool,
    /// Its chunks will be asked for again.
    pub(super) revisited: bool,
}

/// Whole records, the last with its terminator.
pub(super) struct RecordChunk {
    pub(super) chunk: Chunk,
    pub(super) end: Position,
    /// The text that follows, if checking the last record takes it.
    after: Vec<u8>,
    /// How many lines come before, if the input cannot be read again to find out.
    lines_before: Option<u64>,
}

impl RecordChunk {
    /// Gives a file's last record the terminator that it may lack.
    fn new(syntax: &Syntax, mut chunk: Chunk, end: Position) -> Self {
        if !syntax.is_terminated(&chunk.bytes) {
            chunk.bytes.extend(syntax.line_end());
        }
        chunk.bytes.pad();
        Self { chunk, end, after: Vec::new(), lines_before: None }
    }

    pub(super) fn checker<'a>(&'a self, checks: &'a Checks) -> Checker<'a> {
        checks.checker(&self.chunk.bytes, &self.after)
    }

    /// Removes and returns the first `count` records, if there are more than that.
    fn take(&mut self, syntax: &Syntax, checks: &Checks, count: usize) -> Option<Self> {
        let mut chunk = self.chunk.take(syntax.end_of_first(count, &self.chunk.bytes)?);
        chunk.bytes.pad();
        self.chunk.bytes.pad();
        let lines_before = self.lines_before;
        self.lines_before = lines_before.map(|lines| lines + syntax.count_lines(&chunk.bytes));
        let mut after = Vec::new();
        if checks.need_lookahead(&chunk.bytes) {
            after.extend(self.chunk.bytes.iter().chain(&self.after).take(LOOKAHEAD));
        }
        Some(Self { chunk, end: self.chunk.start, after, lines_before })
    }
}

pub(super) type Chunks = Box<dyn Iterator<Item = Result<RecordChunk>> + Send>;

/// A failure is not kept, since it may pass.
fn once<T>(cell: &Mutex<Option<Arc<T>>>, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut cell = cell.lock();
    if let Some(known) = &*cell {
        return Ok(Arc::clone(known));
    }
    Ok(Arc::clone(cell.insert(Arc::new(make()?))))
}

impl TextFile {
    pub(super) fn new(number: u64, input: Input, settings: &Arc<Settings>) -> Arc<Self> {
        let is_small = input.file().is_some_and(|file| file.len() < SMALL_FILE);
        let findings = if is_small { Keeping::InBlockCache(unique_id()) } else { Keeping::Own(Arc::default()) };
        Arc::new(Self { input, number, settings: Arc::clone(settings), findings })
    }

    pub(super) fn findings(&self) -> Arc<Findings> {
        match &self.findings {
            Keeping::Own(findings) => Arc::clone(findings),
            Keeping::InBlockCache(id) => {
                self.input.engine().blocks.get([*id, 0, 0], 0, || Ok(Findings::default())).unwrap_or_default()
            }
        }
    }

    pub(super) fn file_header(&self) -> Result<Arc<FileHeader>> {
        let Settings { options, dialect, .. } = &*self.settings;
        once(&self.findings().file_header, || {
            FileHeader::read(&self.input, options, dialect).in_file(self.input.path())
        })
    }

    pub(super) fn first_rows(&self) -> Result<Arc<FirstRows>> {
        once(&self.findings().first_rows, || {
            let subject = Subject {
                input: &self.input,
                number: self.number,
                file_header: &*self.file_header()?,
                dialect: &self.settings.dialect,
                options: &self.settings.options,
                schema_width: self.settings.schema_width,
                strict_width: self.settings.strict_width(),
            };
            subject.judge().in_file(self.input.path())
        })
    }

    /// Fails with one of the doubts in [`FirstRows`], if it is there.
    pub(super) fn refuse(&self, doubt: Option<&Error>) -> Result<()> {
        doubt.cloned().map_or(Ok(()), Err).in_file(self.input.path())
    }

    pub(super) fn is_splittable(&self) -> bool {
        let encoding = encoding_of(self.input.head.as_deref().unwrap_or_default(), self.settings.options.encoding);
        self.input.is_seekable() && encoding.is_none_or(encoding_rs::Encoding::is_single_byte)
    }

    /// The fields of its first row, as stored. There are none if it has no rows.
    pub(super) fn first_row(&self) -> Result<Vec<Vec<u8>>> {
        let (file_header, path) = (self.file_header()?, self.input.path());
        let window =
            file_header.decoding.window(&self.input, file_header.start, Position::END, file_header.start, false);
        let mut window = window.in_file(path)?;
        loop {
            match file_header.syntax.records(&window.text.bytes, window.ended).next_values().in_file(path)? {
                Some((record, values)) if file_header.is_row(&record) => return Ok(values),
                Some((blank, _)) => drop(window.take(blank.end)),
                None if window.ended => return Ok(Vec::new()),
                None => window.grow().in_file(path)?,
            }
        }
    }

    /// `FILE: line N`, for the record at `index` in a chunk.
    pub(super) fn place_in(&self, file_header: &FileHeader, records: &RecordChunk, index: usize) -> String {
        let Some(lines) = records.lines_before else { return self.place(file_header, records.chunk.position(index)) };
        let line = lines + file_header.syntax.count_lines(&records.chunk.bytes[..index]) + 1;
        format!("{}: line {line}", self.input.path().display())
    }

    /// `FILE: line N`, for the line that starts at `at`.
    pub(super) fn place(&self, file_header: &FileHeader, at: Position) -> String {
        let path = self.input.path().display();
        match self.count_lines_before(file_header, at) {
            Ok(lines) => format!("{path}: line {}", lines + 1),
            Err(_) => format!("{path}: offset {}", at.offset),
        }
    }

    /// Counts on from the nearest earlier count, so that a fault in every split costs one pass in all.
    fn count_lines_before(&self, file_header: &FileHeader, at: Position) -> Result<u64> {
        let findings = self.findings();
        let mut known = findings.lines_before.lock();
        let (from, mut lines) =
            known.range(..=at).next_back().map_or((Position::START, 0), |(at, lines)| (*at, *lines));
        let window = file_header.decoding.window(&self.input, from, at, at, false)?;
        let mut cutter = Cutter::new(window, file_header.syntax.lines(), Position::END);
        while let Some(chunk) = cutter.next()? {
            lines += file_header.syntax.count_lines(&chunk.bytes);
            known.insert(cutter.position(), lines);
        }
        Ok(lines)
    }

    /// Calls `visit` with each row of a chunk that passes `checks`, and fails at the first that does not.
    pub(super) fn for_each_row(
        &self,
        records: &RecordChunk,
        checks: &Checks,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let file_header = self.file_header()?;
        let (mut reader, mut checker) =
            (file_header.syntax.records(&records.chunk.bytes, true), records.checker(checks));
        let needs_width = checks.need_width();
        loop {
            let index = reader.at;
            let place = || self.place_in(&file_header, records, index);
            let record = if needs_width { reader.next_shape() } else { reader.next_record() };
            let Some(record) = record.within(place)? else { return Ok(()) };
            checker.check(&record).map_err(|evidence| evidence.error).within(place)?;
            if file_header.is_row(&record) {
                visit(&record)?;
            }
        }
    }

    /// The records of a segment.
    pub(super) fn chunks(self: &Arc<Self>, segment: &Segment, usage: Usage) -> Result<Chunks> {
        let Some(mut reader) = SegmentReader::open(self, segment, usage)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let mut held = VecDeque::new();
        if reader.file_header.decoding.stream.is_some() && !usage.revisited && self.input.file().is_some() {
            let mut room = HELD;
            while room > 0 {
                let Some(records) = reader.next()? else { return Ok(Box::new(held.into_iter().map(Ok))) };
                room = room.saturating_sub(records.chunk.bytes.len());
                held.push_back(records);
            }
        }
        Ok(Box::new(held.into_iter().map(Ok).chain(std::iter::from_fn(move || reader.next().transpose()))))
    }

    /// The same as [`chunks`](Self::chunks), with at most `count` records in each.
    pub(super) fn short_chunks(self: &Arc<Self>, segment: &Segment, usage: Usage, count: usize) -> Result<Chunks> {
        if usage.verbatim {
            return self.chunks(segment, usage);
        }
        let (file_header, first_rows) = (self.file_header()?, self.first_rows()?);
        let (mut chunks, mut rest) = (self.chunks(segment, usage)?, None);
        let mut next = move || {
            if rest.is_none() {
                rest = chunks.next().transpose()?;
            }
            let first = rest.as_mut().and_then(|rest| rest.take(&file_header.syntax, &first_rows.checks, count));
            Ok(first.or_else(|| rest.take()))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// The chunks that [`chunks`](Self::chunks) gave as `spans`, which follow one another.
    pub(super) fn chunks_again(self: Arc<Self>, spans: Vec<Span>) -> Result<Chunks> {
        let (file_header, start, end) = (self.file_header()?, spans[0].range.start, spans[spans.len() - 1].range.end);
        let mut window = file_header.decoding.window(&self.input, start, end, end, true).in_file(self.input.path())?;
        Ok(Box::new(spans.into_iter().map(move |span| {
            let chunk = window.take_to(span.range.end).in_file(self.input.path())?;
            Ok(RecordChunk::new(&file_header.syntax, chunk, span.range.end))
        })))
    }
}

/// Reads one segment, a chunk at a time.
struct SegmentReader {
    file: Arc<TextFile>,
    file_header: Arc<FileHeader>,
    cutter: Cutter,
    /// `None` if the rows will not be checked.
    first_rows: Option<Arc<FirstRows>>,
    /// The planned edge that the segment ends after, if its last cut is still to be checked.
    unchecked_end: Option<Position>,
    /// Whether the chunks end where records do, and so are worth noting.
    finds_records: bool,
    lines_before: Option<u64>,
}

impl SegmentReader {
    /// `None` if the segment has no records.
    fn open(file: &Arc<TextFile>, segment: &Segment, usage: Usage) -> Result<Option<Self>> {
        let (file_header, input) = (file.file_header()?, &file.input);
        let Some(bounds) = file.bounds(&file_header, segment)? else { return Ok(None) };
        let first_rows = if usage.verbatim { None } else { Some(file.first_rows()?) };
        let mut lines_before = None;
        if input.file().is_none() {
            let mut top = file_header.decoding.window(input, Position::START, bounds.start, bounds.start, false)?;
            lines_before = Some(file_header.syntax.count_lines(&top.take_to(bounds.start)?.bytes));
            input.stop_recording();
        }
        // The end of the file is no cut, so bytes that run to it need no look at their quotes.
        let finds_records = !(usage.verbatim && bounds.stop == Position::END && file_header.syntax.quote.is_some());
        let syntax = if finds_records { file_header.syntax.clone() } else { file_header.syntax.lines() };
        let revisited = usage.revisited || segment.exact.is_some();
        let window =
            file_header.decoding.window(input, bounds.start, bounds.limit, bounds.limit.min(bounds.stop), revisited);
        let cutter = Cutter::new(window.in_file(input.path())?, syntax, bounds.stop);
        let unchecked_end = (usage.verbatim && segment.exact.is_none()).then_some(bounds.stop);
        Ok(Some(Self {
            file: Arc::clone(file),
            file_header,
            cutter,
            first_rows,
            unchecked_end,
            finds_records,
            lines_before,
        }))
    }

    fn next(&mut self) -> Result<Option<RecordChunk>> {
        let Self { file, file_header, cutter, .. } = self;
        let Some(chunk) = file.next_chunk(file_header, cutter)? else { return Ok(None) };
        if self.finds_records {
            file.note_record(file_header, cutter);
        }
        if self.unchecked_end.is_some_and(|edge| cutter.position() > edge) {
            file.check_cut(file_header, cutter.position())?;
        }
        let lines_before = self.lines_before;
        self.lines_before = lines_before.map(|lines| lines + file_header.syntax.count_lines(&chunk.bytes));
        let mut records =
            RecordChunk { lines_before, ..RecordChunk::new(&file_header.syntax, chunk, cutter.position()) };
        if self.first_rows.as_ref().is_some_and(|first| first.checks.need_lookahead(&records.chunk.bytes)) {
            records.after = cutter.peek(LOOKAHEAD).in_file(file.input.path())?.to_vec();
        }
        Ok(Some(records))
    }
}
