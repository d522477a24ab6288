//! One input of a text source, a file or standard input, and how to decode it.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::signature::{self, Compression, FileStart, SIGNATURE_BYTES};
use crate::codec::{Bzip2, Decode, Inflate, Members, Plain, Position, Zstd};
use crate::engine::{Buffer, Engine};
use crate::error::{Error, Result};
use crate::io::file::SourceFile;
use crate::source::ReadOptions;

/// How to tell what a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recognition {
    ByContents,
    /// As in Hadoop: the suffix chooses the codec, and whatever comes out is text.
    ByName,
}

impl Recognition {
    /// `--kind text` takes a file's word, and not that of its contents, for what it is.
    pub(super) fn under(options: &ReadOptions) -> Self {
        if options.kind.is_some() { Self::ByName } else { Self::ByContents }
    }
}

#[derive(Clone)]
enum Origin {
    File(Arc<SourceFile>),
    Stdin(Arc<Engine>, Arc<Mutex<Replay>>),
}

#[derive(Clone)]
pub(crate) struct Input {
    origin: Origin,
    pub(super) compression: Compression,
    /// `csv`, `tsv`, `jsonl` or `txt`.
    pub(crate) suffix: &'static str,
    /// The first bytes, where they are known without decoding: enough for a byte order mark.
    pub(super) head: Option<Vec<u8>>,
    recognition: Recognition,
}

impl Input {
    pub(super) fn new(head: &FileStart, recognition: Recognition) -> Result<Self> {
        let compression = match recognition {
            Recognition::ByContents => head.compression()?,
            Recognition::ByName => Compression::by_name(head.file.path()),
        };
        Ok(Self {
            origin: Origin::File(Arc::clone(&head.file)),
            compression,
            suffix: signature::format_suffix_of(head.file.path()),
            head: (compression == Compression::None).then(|| head.bytes.iter().copied().take(4).collect()),
            recognition,
        })
    }

    /// Standard input, read as a file whose name ends in `suffix` would be. It can be read through only once.
    pub(crate) fn stdin(engine: &Arc<Engine>, suffix: &str) -> Self {
        let replay = Replay { start: Vec::new(), consumed: 0, recording: true };
        Self {
            origin: Origin::Stdin(Arc::clone(engine), Arc::new(Mutex::new(replay))),
            compression: Compression::None,
            suffix: signature::format_suffix(suffix),
            head: None,
            recognition: Recognition::ByContents,
        }
    }

    /// The first decoded bytes. Fails if they show that this is not text.
    pub(super) fn start(&self) -> Result<Buffer> {
        if let Some(head) = &self.head {
            return Ok(Buffer::copy_of(head));
        }
        let mut start = Buffer::default();
        self.decoder(Position::START, Position::START)?.fill(&mut start, SIGNATURE_BYTES)?;
        if self.recognition == Recognition::ByContents {
            signature::refuse_contents(&start)?;
        }
        Ok(start)
    }

    pub(super) fn file(&self) -> Option<&Arc<SourceFile>> {
        match &self.origin {
            Origin::File(file) => Some(file),
            Origin::Stdin(..) => None,
        }
    }

    pub(super) fn engine(&self) -> &Arc<Engine> {
        match &self.origin {
            Origin::File(file) => &file.engine,
            Origin::Stdin(engine, _) => engine,
        }
    }

    pub(super) fn path(&self) -> &Path {
        self.file().map_or(Path::new("standard input"), |file| file.path())
    }

    pub(super) fn is_named_like_a_table(&self) -> bool {
        matches!(self.suffix, "csv" | "tsv") || signature::is_named_like_a_table(self.path())
    }

    pub(super) fn len(&self) -> u64 {
        self.file().map_or(0, |file| file.len())
    }

    /// Whether [`decoder`](Self::decoder) can start anywhere.
    pub(super) fn is_seekable(&self) -> bool {
        self.file().is_some() && matches!(self.compression, Compression::None | Compression::Bzip2)
    }

    /// `from` must be the start unless the input is seekable. `horizon` is about where reading will stop.
    pub(super) fn decoder(&self, from: Position, horizon: Position) -> Result<Box<dyn Decode>> {
        let file = match &self.origin {
            Origin::File(file) => file,
            Origin::Stdin(_, replay) => return Ok(Box::new(Stdin { replay: Arc::clone(replay), position: 0 })),
        };
        let mut stored = Plain::whole(file);
        Ok(match self.compression {
            Compression::None => {
                stored.skip(from.offset)?;
                Box::new(stored)
            }
            Compression::Gzip => Box::new(Inflate::new(stored, Members::ManyGzip)),
            Compression::Deflate => Box::new(Inflate::new(stored, Members::ManyZlib)),
            Compression::Zstd => Box::new(Zstd::new(stored)),
            Compression::Bzip2 => Box::new(Bzip2::open(file, from, horizon)?),
        })
    }

    /// Says that nothing read from now on will be wanted again.
    pub(super) fn stop_recording(&self) {
        if let Origin::Stdin(_, replay) = &self.origin {
            replay.lock().recording = false;
        }
    }
}

/// The start of standard input, kept because the header is read before the rows are.
struct Replay {
    start: Vec<u8>,
    consumed: u64,
    recording: bool,
}

struct Stdin {
    replay: Arc<Mutex<Replay>>,
    position: u64,
}

impl Decode for Stdin {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        let mut replay = self.replay.lock();
        let len = if self.position < replay.start.len() as u64 {
            (&replay.start[self.position as usize..]).read(out)?
        } else if self.position == replay.consumed {
            let len = io::stdin().read(out)?;
            replay.consumed += len as u64;
            if replay.recording {
                replay.start.extend(&out[..len]);
            }
            len
        } else {
            return Err(Error::usage("it cannot be read twice"));
        };
        self.position += len as u64;
        Ok(len)
    }

    fn position(&self) -> Position {
        Position::at(self.position)
    }
}
