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
use super::first_rows::{FirstRows, Subject};
use super::input::Input;
use super::prelude::Prelude;
use super::records::Record;
use super::syntax::Syntax;
use crate::codec::Position;
use crate::error::{Context, Error, Result};
use crate::split::{Segment, Span};

/// A stream's checksum comes at its end. One this short is decoded whole before any of it is given out.
const HELD: usize = 16 << 20;

/// What the files of a table have in common.
pub(super) struct Settings {
    pub(super) options: TextOptions,
    pub(super) dialect: Dialect,
    pub(super) has_schema: bool,
}

pub(super) struct TextFile {
    pub(super) input: Input,
    /// In the sources end to end.
    pub(super) number: u64,
    pub(super) settings: Arc<Settings>,
    prelude: Mutex<Option<Arc<Prelude>>>,
    first_rows: Mutex<Option<Arc<FirstRows>>>,
    pub(super) cuts: KnownCuts,
    /// The number of lines before some records. They are counted only for messages.
    lines_before: Mutex<BTreeMap<Position, u64>>,
}

/// What a segment is read for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Purpose {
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

pub(super) type Chunks<'a> = Box<dyn Iterator<Item = Result<RecordChunk>> + Send + 'a>;

/// A failure is not kept, since it may pass.
fn once<T>(cell: &Mutex<Option<Arc<T>>>, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut cell = cell.lock();
    if let Some(known) = &*cell {
        return Ok(Arc::clone(known));
    }
    Ok(Arc::clone(cell.insert(Arc::new(make()?))))
}

impl TextFile {
    pub(super) fn new(number: u64, input: Input, settings: &Arc<Settings>) -> Self {
        Self {
            input,
            number,
            settings: Arc::clone(settings),
            prelude: Mutex::default(),
            first_rows: Mutex::default(),
            cuts: KnownCuts::default(),
            lines_before: Mutex::default(),
        }
    }

    pub(super) fn prelude(&self) -> Result<Arc<Prelude>> {
        let Settings { options, dialect, .. } = &*self.settings;
        once(&self.prelude, || Prelude::read(&self.input, options, dialect).in_file(self.input.path()))
    }

    pub(super) fn first_rows(&self) -> Result<Arc<FirstRows>> {
        once(&self.first_rows, || {
            let (Settings { options, dialect, has_schema }, prelude) = (&*self.settings, &self.prelude()?);
            let subject =
                Subject { input: &self.input, number: self.number, prelude, dialect, options, has_schema: *has_schema };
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

    /// The number of fields in its first row, or 0 if it has none.
    pub(super) fn first_width(&self) -> Result<usize> {
        let (prelude, path) = (self.prelude()?, self.input.path());
        let window = prelude.decoding.window(&self.input, prelude.start, Position::END, prelude.start, false);
        let mut window = window.in_file(path)?;
        loop {
            match prelude.syntax.records(&window.text.bytes, window.ended).next_shape().in_file(path)? {
                Some(record) if prelude.is_row(&record) => return Ok(record.width),
                Some(blank) => drop(window.take(blank.end)),
                None if window.ended => return Ok(0),
                None => window.grow().in_file(path)?,
            }
        }
    }

    /// `FILE: line N`, for the record at `index` in a chunk.
    pub(super) fn place_in(&self, prelude: &Prelude, records: &RecordChunk, index: usize) -> String {
        let Some(lines) = records.lines_before else { return self.place(prelude, records.chunk.position(index)) };
        let line = lines + prelude.syntax.count_lines(&records.chunk.bytes[..index]) + 1;
        format!("{}: line {line}", self.input.path().display())
    }

    /// `FILE: line N`, for the line that starts at `at`.
    pub(super) fn place(&self, prelude: &Prelude, at: Position) -> String {
        let path = self.input.path().display();
        match self.count_lines_before(prelude, at) {
            Ok(lines) => format!("{path}: line {}", lines + 1),
            Err(_) => format!("{path}: offset {}", at.offset),
        }
    }

    /// Counts on from the nearest earlier count, so that a fault in every split costs one pass in all.
    fn count_lines_before(&self, prelude: &Prelude, at: Position) -> Result<u64> {
        let mut known = self.lines_before.lock();
        let (from, mut lines) =
            known.range(..=at).next_back().map_or((Position::START, 0), |(at, lines)| (*at, *lines));
        let window = prelude.decoding.window(&self.input, from, at, at, false)?;
        let mut cutter = Cutter::new(window, prelude.syntax.lines(), Position::END);
        while let Some(chunk) = cutter.next()? {
            lines += prelude.syntax.count_lines(&chunk.bytes);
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
        let prelude = self.prelude()?;
        let (mut reader, mut checker) = (prelude.syntax.records(&records.chunk.bytes, true), records.checker(checks));
        let needs_width = checks.need_width();
        loop {
            let index = reader.at;
            let place = || self.place_in(&prelude, records, index);
            let record = if needs_width { reader.next_shape() } else { reader.next_record() };
            let Some(record) = record.within(place)? else { return Ok(()) };
            checker.check(&record).map_err(|evidence| evidence.error).within(place)?;
            if prelude.is_row(&record) {
                visit(&record)?;
            }
        }
    }

    /// The records of a segment.
    pub(super) fn chunks(&self, segment: &Segment, purpose: Purpose) -> Result<Chunks<'_>> {
        let Some(mut reader) = SegmentReader::open(self, segment, purpose)? else {
            return Ok(Box::new(std::iter::empty()));
        };
        let mut held = VecDeque::new();
        if reader.prelude.decoding.stream.is_some() && !purpose.revisited && self.input.file().is_some() {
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
    pub(super) fn short_chunks(&self, segment: &Segment, purpose: Purpose, count: usize) -> Result<Chunks<'_>> {
        if purpose.verbatim {
            return self.chunks(segment, purpose);
        }
        let (prelude, first_rows) = (self.prelude()?, self.first_rows()?);
        let (mut chunks, mut rest) = (self.chunks(segment, purpose)?, None);
        let mut next = move || {
            if rest.is_none() {
                rest = chunks.next().transpose()?;
            }
            let first = rest.as_mut().and_then(|rest| rest.take(&prelude.syntax, &first_rows.checks, count));
            Ok(first.or_else(|| rest.take()))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// The chunks that [`chunks`](Self::chunks) gave as `spans`, which follow one another.
    pub(super) fn chunks_again<'a>(&'a self, spans: &'a [Span]) -> Result<Chunks<'a>> {
        let (prelude, start, end) = (self.prelude()?, spans[0].range.start, spans[spans.len() - 1].range.end);
        let mut window = prelude.decoding.window(&self.input, start, end, end, true).in_file(self.input.path())?;
        Ok(Box::new(spans.iter().map(move |span| {
            let chunk = window.take_to(span.range.end).in_file(self.input.path())?;
            Ok(RecordChunk::new(&prelude.syntax, chunk, span.range.end))
        })))
    }
}

/// Reads one segment, a chunk at a time.
struct SegmentReader<'a> {
    file: &'a TextFile,
    prelude: Arc<Prelude>,
    cutter: Cutter,
    /// `None` if the rows will not be checked.
    first_rows: Option<Arc<FirstRows>>,
    /// The planned edge that the segment ends after, if its last cut is still to be checked.
    unchecked_end: Option<Position>,
    /// Whether the chunks end where records do, and so are worth noting.
    finds_records: bool,
    lines_before: Option<u64>,
}

impl<'a> SegmentReader<'a> {
    /// `None` if the segment has no records.
    fn open(file: &'a TextFile, segment: &Segment, purpose: Purpose) -> Result<Option<Self>> {
        let (prelude, input) = (file.prelude()?, &file.input);
        let Some(bounds) = file.bounds(&prelude, segment)? else { return Ok(None) };
        let first_rows = if purpose.verbatim { None } else { Some(file.first_rows()?) };
        let mut lines_before = None;
        if input.file().is_none() {
            let mut top = prelude.decoding.window(input, Position::START, bounds.start, bounds.start, false)?;
            lines_before = Some(prelude.syntax.count_lines(&top.take_to(bounds.start)?.bytes));
            input.stop_recording();
        }
        // The end of the file is no cut, so bytes that run to it need no look at their quotes.
        let finds_records = !(purpose.verbatim && bounds.stop == Position::END && prelude.syntax.quote.is_some());
        let syntax = if finds_records { prelude.syntax.clone() } else { prelude.syntax.lines() };
        let revisited = purpose.revisited || segment.exact.is_some();
        let window =
            prelude.decoding.window(input, bounds.start, bounds.limit, bounds.limit.min(bounds.stop), revisited);
        let cutter = Cutter::new(window.in_file(input.path())?, syntax, bounds.stop);
        let unchecked_end = (purpose.verbatim && segment.exact.is_none()).then_some(bounds.stop);
        Ok(Some(Self { file, prelude, cutter, first_rows, unchecked_end, finds_records, lines_before }))
    }

    fn next(&mut self) -> Result<Option<RecordChunk>> {
        let Self { file, prelude, cutter, .. } = self;
        let Some(chunk) = file.next_chunk(prelude, cutter)? else { return Ok(None) };
        if self.finds_records {
            file.note_record(prelude, cutter);
        }
        if self.unchecked_end.is_some_and(|edge| cutter.position() > edge) {
            file.check_cut(prelude, cutter.position())?;
        }
        let lines_before = self.lines_before;
        self.lines_before = lines_before.map(|lines| lines + prelude.syntax.count_lines(&chunk.bytes));
        let mut records = RecordChunk { lines_before, ..RecordChunk::new(&prelude.syntax, chunk, cutter.position()) };
        if self.first_rows.as_ref().is_some_and(|first| first.checks.need_lookahead(&records.chunk.bytes)) {
            records.after = cutter.peek(LOOKAHEAD).in_file(file.input.path())?.to_vec();
        }
        Ok(Some(records))
    }
}
