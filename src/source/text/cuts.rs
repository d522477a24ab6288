//! Which of a file's records a segment owns, and whether its cuts can be trusted.
//!
//! Unquoted text can be cut after a glance at each edge. With quotes, whether a line end ends a record depends on
//! everything before it, so the file is scanned from its start, once, and the places found are remembered.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use parking_lot::Mutex;

use super::cutter::{BOM, Chunk, Cutter};
use super::evidence::LOOKAHEAD;
use super::file::TextFile;
use super::file_header::FileHeader;
use super::signature::Compression;
use super::syntax::trailing_run;
use crate::codec::Position;
use crate::error::{Context, Result};
use crate::plan::Segment;
use crate::source::Part;

/// How much of the text before a cut is searched for a row that runs over it.
const LOOKBEHIND: usize = 32 << 10;
/// A scan this short is not worth waiting for another thread's.
const SHORT_SCAN: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct KnownCuts {
    /// Some positions of records.
    records: Mutex<BTreeSet<Position>>,
    /// For a segment's edge, the first record after it.
    edges: Mutex<BTreeMap<Position, Position>>,
    /// The cut that was last found sound. Most often the next segment starts there.
    last_checked: Mutex<Position>,
    /// Held for a long scan, so that others wait for its findings instead of repeating it.
    scanning: Mutex<()>,
}

impl KnownCuts {
    fn record_at_or_before(&self, at: Position) -> Option<Position> {
        self.records.lock().range(..=at).next_back().copied()
    }

    fn record_after(&self, edge: Position) -> Option<Position> {
        self.edges.lock().get(&edge).copied()
    }
}

/// A segment has the records from `start` whose position is at most `stop`. Nothing is read past `limit`.
pub(super) struct Bounds {
    pub(super) start: Position,
    pub(super) stop: Position,
    pub(super) limit: Position,
}

impl TextFile {
    /// The position that stands for a byte offset of the file.
    pub(super) fn edge(&self, offset: u64) -> Position {
        match self.input.compression {
            _ if offset >= self.input.len() => Position::END,
            Compression::Bzip2 => Position { block: offset, offset: 0 },
            _ => Position::at(offset),
        }
    }

    /// Whether a record's start can be recognised without reading all that comes before it.
    fn can_probe(&self, file_header: &FileHeader) -> bool {
        let syntax = &file_header.syntax;
        let steps_back = syntax.line_end().len() > 1 || syntax.escape.is_some();
        syntax.quote.is_none()
            && !syntax.terminator_overlaps()
            && !(steps_back && self.input.compression == Compression::Bzip2)
    }

    /// `None` if the segment has no records. Fails if its first cut is in doubt.
    pub(super) fn bounds(&self, file_header: &FileHeader, segment: &Segment) -> Result<Option<Bounds>> {
        let (bytes, is_stream) = (segment.bytes.clone().unwrap_or_default(), file_header.decoding.stream.is_some());
        let mut bounds = Bounds { start: file_header.start, stop: Position::END, limit: Position::END };
        match &segment.exact {
            Some(exact) if exact.end <= exact.start.max(file_header.start) => return Ok(None),
            Some(exact) => {
                bounds.start = exact.start.max(file_header.start);
                if is_stream {
                    // The decoder is left just where the next segment needs it.
                    bounds.limit = exact.end;
                } else {
                    bounds.stop = Position { offset: exact.end.offset.saturating_sub(1), ..exact.end };
                }
            }
            // A bzip2 file is planned before anyone knows that it holds UTF-16. Its first split then has it all.
            None if is_stream && bytes.start > 0 => return Ok(None),
            None if is_stream || bytes == (0..0) => {}
            None => {
                bounds.start = self.record_after(file_header, self.edge(bytes.start))?;
                bounds.stop = self.edge(bytes.end);
                if bounds.start > bounds.stop {
                    return Ok(None);
                }
                self.check_cut(file_header, bounds.start)?;
            }
        }
        Ok(Some(bounds))
    }

    /// Names the file in an error and, for a fault in the text itself, the line.
    pub(super) fn next_chunk(&self, file_header: &FileHeader, cutter: &mut Cutter) -> Result<Option<Chunk>> {
        cutter.next().map_err(|error| {
            if cutter.failed_in_text() && self.input.file().is_some() {
                error.within(self.place(file_header, cutter.position()))
            } else {
                error.within(self.input.path().display())
            }
        })
    }

    /// Remembers where `cutter` has got to, if finding that again would take a scan.
    pub(super) fn note_record(&self, file_header: &FileHeader, cutter: &Cutter) {
        if self.can_probe(file_header) || file_header.decoding.stream.is_some() {
            return;
        }
        self.findings().cuts.records.lock().insert(cutter.position());
        if cutter.position() > cutter.stop() {
            self.findings().cuts.edges.lock().insert(cutter.stop(), cutter.position());
        }
    }

    /// The first record after `edge`: the first that a segment starting there owns.
    fn record_after(&self, file_header: &FileHeader, edge: Position) -> Result<Position> {
        if edge == Position::START || edge < file_header.start {
            return Ok(file_header.start);
        }
        if self.can_probe(file_header) {
            return self.scan_past(file_header, self.probe_start(file_header, edge)?, edge);
        }
        let cuts = &self.findings().cuts;
        let nearest = || cuts.record_at_or_before(edge).unwrap_or(file_header.start);
        let from = nearest();
        let is_short = from.block == edge.block && edge.offset - from.offset < SHORT_SCAN;
        let _long_scan = (!is_short && cuts.record_after(edge).is_none()).then(|| cuts.scanning.lock());
        match cuts.record_after(edge) {
            Some(known) => Ok(known),
            None => self.scan_past(file_header, nearest(), edge),
        }
    }

    /// A place from which the terminator that holds `edge`, or the next, is sure to be seen for what it is.
    fn probe_start(&self, file_header: &FileHeader, edge: Position) -> Result<Position> {
        let mut offset = edge.offset.saturating_sub(file_header.syntax.line_end().len() as u64 - 1);
        if let Some((escape, file)) = file_header.syntax.escape.zip(self.input.file()) {
            // Escapes pair off from the start of their run.
            let mut step = 16;
            loop {
                let before = file.read(offset.saturating_sub(step)..offset).in_file(file.path())?;
                let run = trailing_run(&before, escape) as u64;
                offset -= run;
                if run < step {
                    break;
                }
                step *= 2;
            }
        }
        Ok(Position { offset, ..edge })
    }

    fn scan_past(&self, file_header: &FileHeader, from: Position, edge: Position) -> Result<Position> {
        let window = file_header.decoding.window(&self.input, from, Position::END, edge, false);
        let mut cutter = Cutter::new(window.in_file(self.input.path())?, file_header.syntax.clone(), edge);
        while self.next_chunk(file_header, &mut cutter)?.is_some() {
            self.note_record(file_header, &cutter);
        }
        Ok(cutter.position())
    }

    /// Fails if the first rows, or the text around `cut`, show that it may lie inside a row.
    pub(super) fn check_cut(&self, file_header: &FileHeader, cut: Position) -> Result<()> {
        let is_end = self.input.compression == Compression::None && cut.offset >= self.input.len();
        if cut <= file_header.start || is_end || cut == *self.findings().cuts.last_checked.lock() {
            return Ok(());
        }
        let first_rows = self.first_rows()?;
        let checks = &first_rows.end_checks;
        let path = self.input.path();
        let text_after = |len: usize| {
            let mut window = file_header.decoding.window(&self.input, cut, Position::END, cut, false)?;
            window.fill(len).map(|()| window.text.bytes)
        };
        if first_rows.cut_doubt.is_some() && !text_after(1).in_file(path)?.is_empty() {
            return self.refuse(first_rows.cut_doubt.as_ref());
        }
        if checks.have_suspects() {
            let mut before = self.text_before(file_header, cut).in_file(path)?;
            if checks.first_suspect(&before.bytes).is_some() {
                before = self.records_before(file_header, before, cut).in_file(path)?;
                let after =
                    text_after(if checks.need_lookahead(&before.bytes) { LOOKAHEAD } else { 4 }).in_file(path)?;
                let mut found = checks.find_all(&before.bytes, &after, true).into_iter();
                if let Some(evidence) = found.find(|it| it.until > before.bytes.len() && !after.is_empty()) {
                    return Err(evidence.error.within(self.place(file_header, before.position(evidence.at))));
                }
            }
        }
        *self.findings().cuts.last_checked.lock() = cut;
        Ok(())
    }

    /// The last [`LOOKBEHIND`] bytes of the rows before `cut`.
    fn text_before(&self, file_header: &FileHeader, cut: Position) -> Result<Chunk> {
        let is_bzip2 = self.input.compression == Compression::Bzip2;
        let mut reach = LOOKBEHIND as u64;
        loop {
            let from =
                self.edge(if is_bzip2 { cut.block } else { cut.offset }.saturating_sub(reach)).max(file_header.start);
            let text = file_header.decoding.window(&self.input, from, cut, cut, false)?.take_last(LOOKBEHIND)?;
            if text.bytes.len() >= LOOKBEHIND || from == file_header.start || !is_bzip2 {
                return Ok(text);
            }
            reach *= 4;
        }
    }

    /// About the same text as `before`, but starting with a record.
    fn records_before(&self, file_header: &FileHeader, mut before: Chunk, cut: Position) -> Result<Chunk> {
        if before.start == file_header.start {
            return Ok(before);
        }
        if file_header.syntax.quote.is_some() {
            let from = self.findings().cuts.record_at_or_before(before.start).unwrap_or(file_header.start);
            return file_header.decoding.window(&self.input, from, cut, cut, false)?.take_to(cut);
        }
        if let Some(partial) = file_header.syntax.lines().end_of_first(1, &before.bytes) {
            before.take(partial);
        }
        Ok(before)
    }

    /// Where a segment's records start and end, if finding that out takes a scan that a saved plan should spare.
    pub(super) fn scanned_bounds(&self, segment: &Segment) -> Result<Option<Range<Position>>> {
        let bytes = segment.bytes.clone().unwrap_or_default();
        if segment.exact.is_some() || bytes.start == 0 || !self.is_splittable() {
            return Ok(segment.exact.clone());
        }
        let file_header = self.file_header()?;
        if self.can_probe(&file_header) || file_header.decoding.stream.is_some() {
            return Ok(None);
        }
        Ok(Some(self.cut_at(&file_header, bytes.start)?..self.cut_at(&file_header, bytes.end)?))
    }

    /// The cut that a plan's edge leads to, once it has been checked.
    pub(super) fn cut_at(&self, file_header: &FileHeader, offset: u64) -> Result<Position> {
        let cut = match self.edge(offset) {
            Position::END if self.input.compression == Compression::None => Position::at(self.input.len()),
            Position::END => return Ok(Position::END),
            edge => self.record_after(file_header, edge)?,
        };
        self.check_cut(file_header, cut).map(|()| cut)
    }

    /// The segment's bytes, if they are the file's own.
    pub(super) fn parts(&self, number: usize, segment: &Segment) -> Result<Option<Vec<(Part, u64)>>> {
        let (Some(file), Some(head)) = (self.input.file(), &self.input.head) else { return Ok(None) };
        let (file_header, bytes) = (self.file_header()?, segment.bytes.clone().unwrap_or_default());
        let (decoding, syntax) = (&file_header.decoding, &file_header.syntax);
        if decoding.stream.is_some() || decoding.bytewise.is_some() || syntax.terminator_overlaps() {
            return Ok(None);
        }
        let mut owned = match &segment.exact {
            Some(exact) => exact.start.offset..exact.end.offset,
            None => self.cut_at(&file_header, bytes.start)?.offset..self.cut_at(&file_header, bytes.end)?.offset,
        };
        if head.starts_with(BOM) {
            owned.start = owned.start.max(BOM.len() as u64);
        }
        if owned.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let mut parts = vec![(Part::Stored { segment: number, offset: owned.start }, owned.end - owned.start)];
        if owned.end == file.len() {
            let tail = owned.end.saturating_sub(syntax.line_end().len() as u64 + 1).max(owned.start)..owned.end;
            let tail = file.read(tail).in_file(file.path())?;
            if syntax.bare_escape().is_some_and(|escape| tail.contains(&escape)) {
                return Ok(None);
            }
            if !syntax.is_terminated(&tail) {
                parts.push((Part::Literal(syntax.line_end().to_vec()), syntax.line_end().len() as u64));
            }
        }
        Ok(Some(parts))
    }
}
