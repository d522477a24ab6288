//! An open split. Reads never block on rendering: their answer is sent by whichever thread finishes it.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::CachedView;
use super::chunks::Waiter;
use super::layout::{Layout, Parts, checksum};
use crate::engine::{Buffer, Frames, workers};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::io::file::SourceFile;
use crate::source::{Extent, Piece, Span};

/// The kernel sends a sequential reader's requests ahead and a little out of order.
const NEARBY: u64 = 4 << 20;
/// A reader that has come this far is not just `head`.
const COMMITTED: u64 = 2 << 20;

type Text = Result<Arc<Frames>>;
/// Takes the bytes of a read.
pub(crate) type Reply = Box<dyn FnOnce(Result<&[IoSlice<'_>]>) + Send>;

#[derive(Default)]
struct Progress {
    /// Where the furthest of the recent reads ended.
    end: u64,
    /// Bytes read since the last jump.
    streak: u64,
    prepared_next: bool,
}

pub(crate) struct Handle {
    view: Arc<CachedView>,
    split: usize,
    layout: Arc<Layout>,
    files: Vec<Arc<SourceFile>>,
    progress: Mutex<Progress>,
}

/// A read that is gathering its pieces. It answers when the last of them lets go of it.
struct Gathering {
    header: Vec<u8>,
    first: usize,
    /// What is wanted of each piece, and the piece once it has come.
    pieces: Mutex<Vec<(Range<usize>, Option<Text>)>>,
    reply: Mutex<Option<Reply>>,
}

impl Waiter for Gathering {
    fn receive(&self, piece: usize, text: Result<Arc<Frames>>) {
        self.pieces.lock()[piece - self.first].1 = Some(text);
    }
}

impl Drop for Gathering {
    fn drop(&mut self) {
        let Some(reply) = self.reply.get_mut().take() else { return };
        let mut slices = vec![IoSlice::new(&self.header)];
        for (wanted, text) in self.pieces.get_mut().iter() {
            match text {
                Some(Ok(text)) => slices.extend(text.slices(wanted.clone())),
                Some(Err(error)) => return reply(Err(error.clone())),
                None => return reply(Err(abandoned())),
            }
        }
        reply(Ok(&slices));
    }
}

fn abandoned() -> Error {
    Error::new(ErrorKind::Internal, "the rendering was abandoned")
}

/// The duty to render some pieces. Whatever is left of it when it is dropped fails, so no read waits for ever.
struct Refill {
    view: Arc<CachedView>,
    split: usize,
    layout: Arc<Layout>,
    pieces: Range<usize>,
    failure: Option<Error>,
}

impl Refill {
    fn run(mut self) {
        self.failure = workers::guarded(|| self.render()).err();
        if let Some(error) = &self.failure {
            log::error!("{} cannot be read: {error}", self.view.view.name(self.split).display());
        }
    }

    fn render(&mut self) -> Result<()> {
        let Self { view: cached, split, layout, pieces: left, .. } = self;
        let Parts::Pieces(spans) = &layout.parts else { return Err(abandoned()) };
        let (view, slot) = (&cached.view, cached.slot(*split));
        // Two readers of one stream would each decode it from the last snapshot, where one carries straight on.
        let _alone = view.reader().is_sequential(view.split(*split)).then(|| slot.busy.lock());
        let _turn = cached.cache.turns.wait();
        let (rendition, spans): (_, &[Span]) = (view.rendition(*split)?, &spans[left.clone()]);
        workers::ordered(
            view.reader().pieces_again(view.split(*split), spans),
            |piece: Piece| rendition.render(piece).map(|text| (checksum(&text), text)),
            |(checksum, text)| {
                if !layout.matches(left.start, text.len(), checksum) {
                    let paths: Vec<_> = view
                        .reader()
                        .files(view.split(*split))
                        .iter()
                        .map(|file| file.path().display().to_string())
                        .collect();
                    return Err(Error::data("it no longer gives the text that it gave at first; run `splitfs verify`")
                        .within(paths.join(" or ")));
                }
                cached.cache.chunks.fulfil(cached.key(*split, left.start), Ok(&text));
                left.start += 1;
                Ok(())
            },
        )
    }
}

impl Drop for Refill {
    fn drop(&mut self) {
        for piece in self.pieces.clone() {
            let error = self.failure.clone().unwrap_or_else(abandoned);
            self.view.cache.chunks.fulfil(self.view.key(self.split, piece), Err(error));
        }
    }
}

impl Handle {
    /// Fails if the split cannot be read, or if any file behind it has changed. A read that fails later can only
    /// kill a reader that has mapped the file.
    pub(crate) fn open(view: &Arc<CachedView>, split: usize) -> Result<Self> {
        let layout = view.slot(split).outcome().unwrap_or_else(|| Err(abandoned()))?;
        let files = view.view.reader().files(view.view.split(split));
        files.iter().try_for_each(|file| file.check())?;
        Ok(Self { view: Arc::clone(view), split, layout, files, progress: Mutex::default() })
    }

    /// Gives `reply` the `len` bytes at `offset`, or fewer only at the end of the split.
    pub(crate) fn read(&self, offset: u64, len: usize, reply: Reply) {
        let header = self.view.view.header();
        let (header_len, end) = (header.len() as u64, offset.saturating_add(len as u64));
        let header = &header[offset.min(header_len) as usize..end.min(header_len) as usize];
        let in_body = |offset: u64| offset.saturating_sub(header_len).min(self.layout.len());
        let bytes = in_body(offset)..in_body(end);
        let streak = self.note(&bytes);
        match &self.layout.parts {
            Parts::Extents(extents) => match self.read_extents(extents, &bytes) {
                Ok(text) => reply(Ok(&[IoSlice::new(header), IoSlice::new(&text)])),
                Err(error) => {
                    log::error!("{} cannot be read: {error}", self.view.view.name(self.split).display());
                    reply(Err(error));
                }
            },
            Parts::Pieces(_) => self.read_pieces(header, &bytes, streak, reply),
        }
    }

    /// Returns how far the reader had come sequentially before this read.
    fn note(&self, bytes: &Range<u64>) -> u64 {
        let mut progress = self.progress.lock();
        if bytes.start.abs_diff(progress.end) > progress.streak.min(NEARBY) {
            (progress.end, progress.streak) = (0, 0);
        }
        let before = progress.streak;
        (progress.end, progress.streak) = (progress.end.max(bytes.end), before + (bytes.end - bytes.start));
        if progress.streak >= COMMITTED.min(self.layout.len()) && !std::mem::replace(&mut progress.prepared_next, true)
        {
            self.view.prepare_after(self.split);
        }
        before
    }

    fn read_extents(&self, extents: &[Extent], bytes: &Range<u64>) -> Result<Buffer> {
        let mut text = Buffer::with_capacity((bytes.end - bytes.start) as usize);
        for part in self.layout.parts_of(bytes) {
            let share = self.layout.share(part, bytes);
            let len = (share.end - share.start) as usize;
            match &extents[part] {
                Extent::Literal(literal) => text.extend(&literal[share.start as usize..][..len]),
                Extent::Stored { segment, bytes: stored } => {
                    let file = &self.files[*segment];
                    file.read_at(stored.start + share.start, text.room(len)).in_file(file.path())?;
                    text.advance(len);
                }
            }
        }
        Ok(text)
    }

    fn read_pieces(&self, header: &[u8], bytes: &Range<u64>, streak: u64, reply: Reply) {
        let (chunks, key) = (&self.view.cache.chunks, |piece| self.view.key(self.split, piece));
        let needed = self.layout.parts_of(bytes);
        let shares: Vec<_> = needed
            .clone()
            .map(|piece| self.layout.share(piece, bytes))
            .map(|share| share.start as usize..share.end as usize)
            .collect();
        let gathering: Arc<dyn Waiter> = Arc::new(Gathering {
            header: header.to_vec(),
            first: needed.start,
            pieces: Mutex::new(shares.iter().map(|share| (share.clone(), None)).collect()),
            reply: Mutex::new(Some(reply)),
        });
        let mut claimed: Vec<usize> = needed
            .clone()
            .zip(shares)
            .filter(|(piece, share)| chunks.request(key(*piece), share.len(), &gathering))
            .map(|(piece, _)| piece)
            .collect();

        // Starting to render costs a block of every group, so it is done seldom and for a long stretch.
        let reach = (4 * streak).min((chunks.capacity() as u64 / 6).min(32 << 20));
        let ahead = |len: u64| needed.end..self.layout.parts_of(&(bytes.start..bytes.end + len)).end;
        if streak > 0 && !ahead(reach / 2).all(|piece| chunks.expects(key(piece))) {
            claimed.extend(ahead(reach).filter(|piece| chunks.claim(key(*piece))));
        }
        for run in claimed.chunk_by(|a, b| a + 1 == *b) {
            let (view, layout) = (Arc::clone(&self.view), Arc::clone(&self.layout));
            let refill = Refill { view, split: self.split, layout, pieces: run[0]..run[0] + run.len(), failure: None };
            workers::spawn(move || refill.run());
        }
    }
}
