//! One input of a text source: what its name and first bytes say about it, and how to decode it.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::codec::{Bzip2, Decode, Inflate, Members, Plain, Position, Zstd};
use crate::error::{Context, Error, Result};
use crate::file::SourceFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Gzip,
    Deflate,
    Zstd,
    Bzip2,
}

/// As in Hadoop, the suffix decides, in any letter case.
const SUFFIXES: [(&str, Compression); 4] = [
    (".gz", Compression::Gzip),
    (".deflate", Compression::Deflate),
    (".zst", Compression::Zstd),
    (".bz2", Compression::Bzip2),
];

impl Compression {
    pub(super) fn name(self) -> &'static str {
        SUFFIXES.iter().find(|(_, compression)| *compression == self).map_or("none", |(suffix, _)| &suffix[1..])
    }
}

/// The first bytes of a file: enough to know any format's signature.
pub(crate) struct Head {
    pub(crate) file: Arc<SourceFile>,
    pub(crate) bytes: Vec<u8>,
}

impl Head {
    pub(crate) fn read(file: Arc<SourceFile>) -> Result<Self> {
        let bytes = file.read(0..file.len().min(32)).in_file(file.path())?.to_vec();
        Ok(Self { file, bytes })
    }

    /// As many bytes from the file's end.
    pub(crate) fn tail(&self) -> Result<Vec<u8>> {
        let len = self.file.len();
        Ok(self.file.read(len - self.bytes.len() as u64..len).in_file(self.file.path())?.to_vec())
    }

    pub(crate) fn is_compressed(&self) -> bool {
        let name = lower_name(self.file.path());
        SUFFIXES.iter().any(|(suffix, _)| name.ends_with(suffix))
    }

    /// Fails for files that would come out as garbage if they were read as lines.
    pub(crate) fn refuse_binary(&self) -> Result<()> {
        let name = lower_name(self.file.path());
        let unsupported = |codec: &str| {
            format!("{codec} compression is not supported; decompress it, or recompress it as .gz, .zst or .bz2")
        };
        let other_format = |format: &str| format!("this is {format}, which splitfs does not read");
        let misnamed = |codec: &str, suffix: &str| format!("this is {codec} data, so its name must end in {suffix}");
        let by_name =
            [".snappy", ".lz4", ".lzo", ".lzo_deflate", ".br"].into_iter().find(|suffix| name.ends_with(suffix));
        let cause = match self.bytes.as_slice() {
            [b'P', b'A', b'R', b'1', ..] if has_extension(&name, "parquet") || self.tail()?.ends_with(b"PAR1") => {
                other_format("Parquet")
            }
            [b'O', b'R', b'C', ..]
                if has_extension(&name, "orc") || matches!(self.tail()?[..], [.., b'O', b'R', b'C', 14..=255]) =>
            {
                other_format("ORC")
            }
            [b'O', b'b', b'j', 1, ..] => other_format("Avro"),
            [b'S', b'E', b'Q', 1..=6, ..] => other_format("a Hadoop SequenceFile"),
            [b'R', b'C', b'F', 1, ..] => other_format("an RCFile"),
            _ if self.is_compressed() => return Ok(()),
            _ if by_name.is_some() => unsupported(&by_name.unwrap_or_default()[1..]),
            [b'P', b'K', 3, 4, ..] => other_format("a ZIP archive, or a spreadsheet that has not been saved as CSV"),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => unsupported("xz"),
            [0x04, 0x22, 0x4D, 0x18, ..] => unsupported("lz4"),
            [0x89, b'L', b'Z', b'O', ..] => unsupported("lzo"),
            [0xFF, 6, 0, 0, b's', b'N', b'a', b'P', ..] => unsupported("snappy"),
            [0x1F, 0x8B, 8, ..] => misnamed("gzip", ".gz"),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => misnamed("zstd", ".zst"),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => misnamed("bzip2", ".bz2"),
            _ => return Ok(()),
        };
        Err(Error::data(cause)).in_file(self.file.path())
    }
}

fn has_extension(name: &str, extension: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, found)| found == extension)
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// The suffix that raw splits take for a file with this name, compression aside.
pub(super) fn format_suffix(name: &str) -> &'static str {
    match name.rsplit_once('.') {
        Some((_, "csv")) => "csv",
        Some((_, "tsv")) => "tsv",
        Some((_, "jsonl" | "ndjson")) => "jsonl",
        _ => "txt",
    }
}

#[derive(Clone)]
enum Origin {
    File(Arc<SourceFile>),
    Stdin(Arc<Mutex<Replay>>),
}

#[derive(Clone)]
pub(crate) struct Input {
    origin: Origin,
    pub(super) compression: Compression,
    /// `csv`, `tsv`, `jsonl` or `txt`.
    pub(crate) suffix: &'static str,
    /// The first bytes, where they are known without decoding.
    pub(super) head: Option<Vec<u8>>,
}

impl Input {
    pub(crate) fn new(Head { file, bytes }: Head) -> Self {
        let name = lower_name(file.path());
        let found = SUFFIXES.iter().find_map(|(suffix, compression)| Some((name.strip_suffix(suffix)?, *compression)));
        let (stem, compression) = found.unwrap_or((&name, Compression::None));
        Self {
            origin: Origin::File(file),
            compression,
            suffix: format_suffix(stem),
            head: found.is_none().then_some(bytes),
        }
    }

    /// Standard input, read as a file whose name ends in `suffix` would be. It can be read through only once.
    pub(crate) fn stdin(suffix: &str) -> Self {
        let replay = Replay { start: Vec::new(), consumed: 0, recording: true };
        let suffix = format_suffix(&format!(".{suffix}"));
        Self { origin: Origin::Stdin(Arc::new(Mutex::new(replay))), compression: Compression::None, suffix, head: None }
    }

    pub(super) fn file(&self) -> Option<&Arc<SourceFile>> {
        match &self.origin {
            Origin::File(file) => Some(file),
            Origin::Stdin(_) => None,
        }
    }

    pub(super) fn path(&self) -> &Path {
        self.file().map_or(Path::new("standard input"), |file| file.path())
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
            Origin::Stdin(replay) => return Ok(Box::new(Stdin { replay: Arc::clone(replay), position: 0 })),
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
        if let Origin::Stdin(replay) = &self.origin {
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
