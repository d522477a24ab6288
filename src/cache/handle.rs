//! An open split. Reads never block on encoding or on a network: their answer is sent by whichever thread finishes it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::layout::Layout;
use super::read::{Read, Reply, Wanted};
use super::refill::Refill;
use super::texts::{PieceId, Request};
use super::{CachedView, abandoned};
use crate::engine::{Buffer, KeptText, Needs, Priority};
use crate::error::{Context, Result};
use crate::io::file::SourceFile;
use crate::source::{Part, Span};
use crate::view::{Encoding, PreparedSplit};

/// The kernel sends a sequential reader's requests ahead and a little out of order.
const NEARBY: u64 = 4 << 20;
/// A reader that has come this far is not just `head`.
const COMMITTED: u64 = 2 << 20;

/// What reading a split takes.
pub(super) struct OpenSplit {
    pub(super) view: Arc<CachedView>,
    pub(super) number: usize,
    prepared: OnceLock<PreparedSplit>,
    pub(super) layout: Arc<Layout>,
    pub(super) files: Vec<Arc<SourceFile>>,
    pub(super) needs: Needs,
    pub(super) is_sequential: bool,
}

impl OpenSplit {
    pub(super) fn piece_id(&self, piece: usize) -> PieceId {
        self.view.piece_id(self.number, piece)
    }

    pub(super) fn encoding(&self, spans: Vec<Span>) -> Result<Encoding<'static>> {
        let prepared = match self.prepared.get() {
            Some(prepared) => prepared,
            None => &self.view.view.prepare(self.number)?,
        };
        Ok(self.view.view.encoding(self.prepared.get_or_init(|| prepared.clone()), Some(spans)))
    }

    /// Gives `read` the `len` bytes at `offset` of a segment's file, as its part number `part`.
    fn read_stored(self: &Arc<Self>, read: &Arc<Read>, part: usize, segment: usize, offset: u64, len: usize) {
        let (file, this, read) = (&self.files[segment], Arc::clone(self), Arc::clone(read));
        let fetch = move || {
            let file = &this.files[segment];
            let bytes = file.read(offset..offset + len as u64).in_file(file.path());
            let bytes = bytes.inspect_err(|error| this.view.log_failure(this.number, error));
            read.receive(part, bytes.map(|bytes| Arc::new(KeptText::passing(bytes))));
        };
        if file.may_stall {
            let needs = Needs { source: Some(file.source_id()), ..Needs::default() };
            file.engine.waiters.spawn(Priority::Read, needs, fetch);
        } else {
            fetch();
        }
    }
}

#[derive(Default)]
struct Progress {
    /// Where the furthest of the recent reads ended.
    end: u64,
    /// Bytes read since the last jump.
    streak: u64,
    has_prefetched_next: bool,
}

pub(crate) struct Handle {
    open: Arc<OpenSplit>,
    progress: Mutex<Progress>,
    /// Its refills stop when this goes.
    alive: Arc<()>,
}

impl Handle {
    /// Fails if the split has not been sized, or if any file behind it has changed. A read that fails later can only
    /// kill a reader that has mapped the file.
    pub(crate) fn open(view: &Arc<CachedView>, number: usize) -> Result<Self> {
        let layout = view.known_layout(number).unwrap_or_else(|| Err(abandoned()))?;
        let split = view.view.split(number);
        let (files, cost) = (view.view.scanner().files(&split), view.view.scanner().cost(&split));
        files.iter().try_for_each(|file| file.check())?;
        let (needs, is_sequential) = (view.needs_at(&split, cost), cost.is_sequential);
        let open = OpenSplit {
            view: Arc::clone(view),
            number,
            prepared: OnceLock::new(),
            layout,
            files,
            needs,
            is_sequential,
        };
        Ok(Self { open: Arc::new(open), progress: Mutex::default(), alive: Arc::default() })
    }

    /// Gives `reply` the `len` bytes at `offset`, or fewer only at the end of the split.
    pub(crate) fn read(&self, offset: u64, len: usize, reply: Reply) {
        let OpenSplit { view, layout, .. } = &*self.open;
        let (header_len, end) = (view.view.header().len() as u64, offset.saturating_add(len as u64));
        let in_body = |offset: u64| offset.saturating_sub(header_len).min(layout.len());
        let bytes = in_body(offset)..in_body(end);
        let (parts, streak) = (layout.parts_of(&bytes), self.note(&bytes));
        let wanted = |part| {
            let share = layout.share(part, &bytes);
            let (start, len) = (share.start as usize, (share.end - share.start) as usize);
            // Only what is wanted of a stored part is read.
            let start = if matches!(layout.part(part), Part::Stored { .. }) { 0 } else { start };
            Wanted { bytes: start..start + len, text: None }
        };
        let read = Arc::new(Read {
            view: Arc::clone(view),
            header: offset.min(header_len) as usize..end.min(header_len) as usize,
            first: parts.start,
            parts: Mutex::new(parts.clone().map(wanted).collect()),
            reply: Mutex::new(Some(reply)),
        });
        let mut claimed: Vec<usize> = Vec::new();
        for part in parts {
            if self.fetch(&read, part, &layout.share(part, &bytes)) {
                claimed.push(part);
            }
        }
        if streak > 0 {
            claimed.extend(self.claim_ahead(&bytes, streak));
        }
        for run in claimed.chunk_by(|a, b| a + 1 == *b) {
            Refill::start(&self.open, &self.alive, run[0]..run[0] + run.len());
        }
    }

    /// Sees to it that `read` gets `share` of a part. Returns true if that takes a new refill.
    fn fetch(&self, read: &Arc<Read>, part: usize, share: &Range<u64>) -> bool {
        let (view, len) = (&self.open.view, (share.end - share.start) as usize);
        let stats = &view.view.engine().stats;
        match self.open.layout.part(part) {
            Part::Literal(bytes) => read.receive(part, Ok(Arc::new(KeptText::passing(Buffer::copy_of(bytes))))),
            Part::Stored { segment, offset } => self.open.read_stored(read, part, *segment, offset + share.start, len),
            Part::Encoded(_) => match view.cache.texts.request(self.open.piece_id(part), len, read) {
                Request::Ready(text) => {
                    stats.cache_hits.add(1);
                    read.receive(part, Ok(text));
                }
                request => {
                    stats.cache_misses.add(1);
                    return matches!(request, Request::Claimed);
                }
            },
        }
        false
    }

    /// Returns how far the reader had come sequentially before this read.
    fn note(&self, bytes: &Range<u64>) -> u64 {
        let mut progress = self.progress.lock();
        if bytes.start.abs_diff(progress.end) > progress.streak.min(NEARBY) {
            (progress.end, progress.streak) = (0, 0);
        }
        let before = progress.streak;
        (progress.end, progress.streak) = (progress.end.max(bytes.end), before + (bytes.end - bytes.start));
        if progress.streak >= COMMITTED.min(self.open.layout.len()) && !progress.has_prefetched_next {
            progress.has_prefetched_next = true;
            self.open.view.prefetch_after(self.open.number);
        }
        before
    }

    /// Starting to encode costs a block of every group, so it is done seldom and for a long stretch.
    fn claim_ahead(&self, bytes: &Range<u64>, streak: u64) -> Vec<usize> {
        let OpenSplit { view, layout, .. } = &*self.open;
        let (texts, reach) = (&view.cache.texts, (4 * streak).min(view.cache.read_ahead as u64));
        let ahead = |len: u64| {
            let parts = layout.parts_of(bytes).end..layout.parts_of(&(bytes.start..bytes.end + len)).end;
            parts.filter(|part| matches!(layout.part(*part), Part::Encoded(_)))
        };
        if ahead(reach / 2).all(|piece| texts.expects(self.open.piece_id(piece))) {
            return Vec::new();
        }
        ahead(reach).filter(|piece| texts.claim(self.open.piece_id(*piece))).collect()
    }
}
