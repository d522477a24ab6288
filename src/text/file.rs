//! One text file: which of its records a segment owns, and reading them.
//!
//! Unquoted text can be cut after a glance at each boundary. With quotes, whether a line end ends a record depends on
//! everything before it, so the file is scanned from its start, once, and the places found are remembered.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::TextOptions;
use super::cutter::{BOM, Chunk, Cutter};
use super::input::{Compression, Input};
use super::prelude::{Prelude, encoding_of};
use crate::codec::Position;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::split::{Extent, Segment, Span};

/// A stream's checksum comes at its end. One this short is decoded whole before any of it is given out.
const HELD: usize = 16 << 20;

#[derive(Default)]
struct Found {
    /// Some positions of records.
    records: BTreeSet<Position>,
    /// For a segment's edge, the first record after it.
    edges: BTreeMap<Position, Position>,
}

pub(super) struct TextFile {
    pub(super) input: Input,
    /// In the sources end to end.
    pub(super) number: u64,
    options: Arc<TextOptions>,
    has_header: bool,
    prelude: Mutex<Option<Arc<Prelude>>>,
    found: Mutex<Found>,
    /// Held for a long scan, so that others wait for its findings instead of repeating it.
    scanning: Mutex<()>,
}

/// Whole records, the last with its terminator.
pub(super) struct Records {
    pub(super) chunk: Chunk,
    pub(super) end: Position,
    /// How many lines come before, if the input cannot be read again to find out.
    pub(super) lines_before: Option<u64>,
}

impl Records {
    /// Removes and returns the first `count` records, if there are more than that.
    fn take(&mut self, prelude: &Prelude, count: usize) -> Option<Self> {
        let mut chunk = self.chunk.take(prelude.syntax.end_of_first(count, &self.chunk.bytes)?);
        chunk.bytes.pad();
        self.chunk.bytes.pad();
        let lines_before = self.lines_before;
        self.lines_before = lines_before.map(|lines| lines + count_lines(prelude, &chunk.bytes));
        Some(Self { chunk, end: self.chunk.start, lines_before })
    }
}

pub(super) type Chunks<'a> = Box<dyn Iterator<Item = Result<Records>> + Send + 'a>;

impl TextFile {
    pub(super) fn new(input: Input, number: u64, options: &Arc<TextOptions>, has_header: bool) -> Self {
        let options = Arc::clone(options);
        Self {
            input,
            number,
            options,
            has_header,
            prelude: Mutex::default(),
            found: Mutex::default(),
            scanning: Mutex::default(),
        }
    }

    pub(super) fn prelude(&self) -> Result<Arc<Prelude>> {
        let mut prelude = self.prelude.lock();
        if let Some(known) = &*prelude {
            return Ok(Arc::clone(known));
        }
        let read = Prelude::read(&self.input, &self.options, self.has_header).in_file(self.input.path())?;
        Ok(Arc::clone(prelude.insert(Arc::new(read))))
    }

    pub(super) fn is_splittable(&self) -> bool {
        let encoding = encoding_of(self.input.head.as_deref().unwrap_or_default(), self.options.encoding);
        self.input.is_seekable() && encoding.is_none_or(encoding_rs::Encoding::is_single_byte)
    }

    /// The position that stands for a byte offset of the file.
    fn edge(&self, offset: u64) -> Position {
        match self.input.compression {
            _ if offset >= self.input.len() => Position::END,
            Compression::Bzip2 => Position { block: offset, offset: 0 },
            _ => Position::at(offset),
        }
    }

    /// Whether a record's start can be recognised without reading what comes before it.
    fn can_probe(&self, prelude: &Prelude) -> bool {
        let syntax = &prelude.syntax;
        let steps_back = syntax.line_end().len() > 1;
        syntax.quote.is_none()
            && !syntax.terminator_overlaps()
            && !(steps_back && self.input.compression == Compression::Bzip2)
    }

    fn cutter(
        &self,
        prelude: &Prelude,
        start: Position,
        limit: Position,
        stop: Position,
        revisited: bool,
    ) -> Result<Cutter> {
        let window = prelude.decoding.window(&self.input, start, limit, limit.min(stop), revisited);
        Ok(Cutter::new(window.in_file(self.input.path())?, prelude.syntax.clone(), stop))
    }

    /// The next chunk, noting what it shows about where records are.
    fn cut(&self, prelude: &Prelude, cutter: &mut Cutter, stop: Position) -> Result<Option<Chunk>> {
        let chunk = cutter.next().map_err(|error| self.blame(prelude, &error, cutter.position()))?;
        if !self.can_probe(prelude) && prelude.decoding.stream.is_none() {
            let mut found = self.found.lock();
            match chunk {
                Some(_) => drop(found.records.insert(cutter.position())),
                None => drop(found.edges.insert(stop, cutter.position())),
            }
        }
        Ok(chunk)
    }

    /// Names the file and, for a fault in the text itself, the line.
    fn blame(&self, prelude: &Prelude, error: &Error, at: Position) -> Error {
        let in_text = error.kind() == ErrorKind::Data
            && self.input.compression == Compression::None
            && self.input.file().is_some();
        if in_text { error.within(self.place(prelude, at)) } else { error.within(self.input.path().display()) }
    }

    /// `FILE: line N`. Lines are counted only now, from the start.
    pub(super) fn place(&self, prelude: &Prelude, at: Position) -> String {
        let count = || {
            let window = prelude.decoding.window(&self.input, Position::START, at, at, false)?;
            let mut cutter = Cutter::new(window, prelude.syntax.lines(), Position::END);
            let mut lines = 0;
            while let Some(chunk) = cutter.next()? {
                lines += count_lines(prelude, &chunk.bytes);
            }
            Ok::<_, Error>(lines)
        };
        let path = self.input.path().display();
        count().map_or_else(|_| format!("{path}: offset {}", at.offset), |lines| format!("{path}: line {}", lines + 1))
    }

    /// The first record after `edge`: the first that a segment starting there owns.
    fn record_after(&self, prelude: &Prelude, edge: Position) -> Result<Position> {
        if edge == Position::START || edge < prelude.start {
            return Ok(prelude.start);
        }
        let nearest = || {
            let found = self.found.lock();
            let before = found.records.range(..=edge).next_back().copied().unwrap_or(prelude.start);
            found.edges.get(&edge).copied().ok_or(before)
        };
        let mut _long_scan = None;
        let from = match nearest() {
            Ok(known) => return Ok(known),
            Err(_) if self.can_probe(prelude) => {
                Position { offset: edge.offset.saturating_sub(prelude.syntax.line_end().len() as u64 - 1), ..edge }
            }
            Err(before) if before.block == edge.block && edge.offset - before.offset < 1 << 20 => before,
            Err(_) => {
                _long_scan = Some(self.scanning.lock());
                match nearest() {
                    Ok(known) => return Ok(known),
                    Err(before) => before,
                }
            }
        };
        let mut cutter = self.cutter(prelude, from, Position::END, edge, false)?;
        while self.cut(prelude, &mut cutter, edge)?.is_some() {}
        Ok(cutter.position())
    }

    /// Where a segment's records start and end, if finding that out takes a scan that a saved plan should spare.
    pub(super) fn scanned_bounds(&self, segment: &Segment) -> Result<Option<Range<Position>>> {
        let bytes = segment.bytes.clone().unwrap_or_default();
        if segment.exact.is_some() || bytes.start == 0 || !self.is_splittable() {
            return Ok(segment.exact.clone());
        }
        let prelude = self.prelude()?;
        if self.can_probe(&prelude) || prelude.decoding.stream.is_some() {
            return Ok(None);
        }
        Ok(Some(
            self.record_after(&prelude, self.edge(bytes.start))?..self.record_after(&prelude, self.edge(bytes.end))?,
        ))
    }

    /// The segment's records. `revisited` says that they will be asked for again.
    pub(super) fn chunks(&self, segment: &Segment, revisited: bool) -> Result<Chunks<'_>> {
        let (prelude, bytes) = (self.prelude()?, segment.bytes.clone().unwrap_or_default());
        let is_stream = prelude.decoding.stream.is_some();
        let (start, limit, stop) = match &segment.exact {
            Some(exact) => (exact.start.max(prelude.start), exact.end, Position::END),
            // A bzip2 file is planned before anyone knows that it holds UTF-16. Its first split then has it all.
            None if is_stream && bytes.start > 0 => return Ok(Box::new(std::iter::empty())),
            None if is_stream || bytes == (0..0) => (prelude.start, Position::END, Position::END),
            None => (self.record_after(&prelude, self.edge(bytes.start))?, Position::END, self.edge(bytes.end)),
        };
        if start > stop || start >= limit {
            return Ok(Box::new(std::iter::empty()));
        }
        let mut cutter = self.cutter(&prelude, start, limit, stop, revisited || segment.exact.is_some())?;
        let mut lines = None;
        if self.input.file().is_none() {
            let top = prelude.decoding.window(&self.input, Position::START, start, start, false)?.take_to(start)?;
            lines = Some(count_lines(&prelude, &top.bytes));
        }
        let noted_stop = if limit == Position::END { stop } else { Position::START };
        let mut next = move || {
            let Some(chunk) = self.cut(&prelude, &mut cutter, noted_stop)? else { return Ok(None) };
            let lines_before = lines;
            lines = lines.map(|lines| lines + count_lines(&prelude, &chunk.bytes));
            Ok(Some(Records { lines_before, ..terminated(&prelude, chunk, cutter.position()) }))
        };
        let (mut held, mut room) =
            (VecDeque::new(), if is_stream && !revisited && self.input.file().is_some() { HELD } else { 0 });
        while room > 0 {
            let Some(records) = next()? else { return Ok(Box::new(held.into_iter().map(Ok))) };
            room = room.saturating_sub(records.chunk.bytes.len());
            held.push_back(records);
        }
        Ok(Box::new(held.into_iter().map(Ok).chain(std::iter::from_fn(move || next().transpose()))))
    }

    /// The same as [`chunks`](Self::chunks), with at most `count` records in each.
    pub(super) fn short_chunks(&self, segment: &Segment, revisited: bool, count: usize) -> Result<Chunks<'_>> {
        let (prelude, mut chunks, mut rest) = (self.prelude()?, self.chunks(segment, revisited)?, None);
        let mut next = move || {
            let Some(records) = rest.take().map(Ok).or_else(|| chunks.next()).transpose()? else { return Ok(None) };
            Ok(rest.insert(records).take(&prelude, count).or_else(|| rest.take()))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// The chunks that [`chunks`](Self::chunks) gave as `spans`, which follow one another.
    pub(super) fn chunks_again<'a>(&'a self, spans: &'a [Span]) -> Result<Chunks<'a>> {
        let (prelude, start, end) = (self.prelude()?, spans[0].range.start, spans[spans.len() - 1].range.end);
        let mut window = prelude.decoding.window(&self.input, start, end, end, true).in_file(self.input.path())?;
        Ok(Box::new(spans.iter().map(move |span| {
            Ok(terminated(&prelude, window.take_to(span.range.end).in_file(self.input.path())?, span.range.end))
        })))
    }

    /// The segment's bytes, if they are the file's own.
    pub(super) fn extents(&self, number: usize, segment: &Segment) -> Result<Option<Vec<Extent>>> {
        let (Some(file), Some(head)) = (self.input.file(), &self.input.head) else { return Ok(None) };
        let (prelude, bytes) = (self.prelude()?, segment.bytes.clone().unwrap_or_default());
        let (decoding, syntax) = (&prelude.decoding, &prelude.syntax);
        if decoding.stream.is_some() || decoding.bytewise.is_some() || syntax.terminator_overlaps() {
            return Ok(None);
        }
        let offset = |offset: u64| match self.edge(offset) {
            Position::END if self.can_probe(&prelude) => Ok(file.len()),
            edge => self.record_after(&prelude, edge).map(|record| record.offset),
        };
        let mut owned = match &segment.exact {
            Some(exact) => exact.start.offset..exact.end.offset,
            None => offset(bytes.start)?..offset(bytes.end)?,
        };
        if head.starts_with(BOM) {
            owned.start = owned.start.max(BOM.len() as u64);
        }
        let mut extents = Vec::new();
        if !owned.is_empty() {
            let last = owned.end.saturating_sub(syntax.line_end().len() as u64).max(owned.start)..owned.end;
            let unterminated = owned.end == file.len() && !syntax.ends_record(&file.read(last).in_file(file.path())?);
            extents.push(Extent::Stored { segment: number, bytes: owned });
            extents.extend(unterminated.then(|| Extent::Literal(syntax.line_end().to_vec())));
        }
        Ok(Some(extents))
    }
}

pub(super) fn count_lines(prelude: &Prelude, bytes: &[u8]) -> u64 {
    let syntax = prelude.syntax.lines();
    let mut lines = syntax.records(bytes, true);
    std::iter::from_fn(|| lines.next_record().ok()?).count() as u64
}

/// Gives a file's last record the terminator that it may lack.
fn terminated(prelude: &Prelude, mut chunk: Chunk, end: Position) -> Records {
    let syntax = &prelude.syntax;
    let ends = if syntax.terminator_overlaps() {
        syntax.last_end(&chunk.bytes) == chunk.bytes.len()
    } else {
        syntax.ends_record(&chunk.bytes)
    };
    if !ends {
        chunk.bytes.extend(syntax.line_end());
    }
    chunk.bytes.pad();
    Records { chunk, end, lines_before: None }
}
