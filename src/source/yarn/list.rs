//! Finding the logs in one node's file.
//!
//! ```text
//! key   = UTF: VERSION, APPLICATION_ACL, APPLICATION_OWNER or a container's id
//! value = for a container, any number of: UTF name, UTF length in decimal digits, that many bytes
//! UTF   = u16 length, Java's modified UTF-8
//! ```
//!
//! Names and sizes are inside the values, so listing decodes everything once. That also checks every checksum, and
//! finds where each piece of each log starts.

use std::ops::Range;
use std::sync::Arc;

use crate::codec::{Position, Stream};
use crate::engine::Buffer;
use crate::error::{Context, Error, Result, ensure, excerpt};
use crate::format::tfile::{Records, TFile, ValueCursor};
use crate::io::file::SourceFile;
use crate::limits;

const PIECE: u64 = 1 << 20;
const STRIDE: u64 = 2 << 20;
pub(super) const VERSION_KEY: &[u8] = b"\0\x07VERSION";

/// A data block of a node's file.
pub(super) struct LogBlock {
    pub(super) file: Arc<SourceFile>,
    pub(super) stored: Range<u64>,
    pub(super) stream: Arc<Stream>,
}

pub(super) struct Log {
    pub(super) block: Arc<LogBlock>,
    pub(super) container: Arc<str>,
    pub(super) name: String,
    /// Where each piece starts and ends, and its length; or why the log cannot be trusted.
    pub(super) pieces: Result<Vec<(Range<Position>, u64)>>,
}

/// What one block holds.
#[derive(Default)]
pub(super) struct BlockLogs {
    pub(super) owner: Option<String>,
    pub(super) logs: Vec<Log>,
}

fn block(tfile: &TFile, number: usize) -> Arc<LogBlock> {
    let (file, stored) = (Arc::clone(&tfile.file), tfile.index.blocks[number].stored.clone());
    Arc::new(LogBlock { file, stored, stream: tfile.stream(number, STRIDE) })
}

fn decode(utf: &[u8]) -> Result<String> {
    ensure!(utf.len() <= limits::LOG_NAME_BYTES, "a name is over the limit of {} bytes", limits::LOG_NAME_BYTES);
    Ok(cesu8::from_java_cesu8(utf).unwrap_or_else(|_| String::from_utf8_lossy(utf)).into_owned())
}

/// The next string of the value. Inside is an error if the value ends in it, and `None` if it ends before it.
fn utf(records: &mut Records) -> Result<Result<Option<String>>> {
    let mut bytes = Buffer::default();
    let whole = match records.value(2, Some(&mut bytes))? {
        0 => return Ok(Ok(None)),
        2 => {
            let len = u64::from(u16::from_be_bytes([bytes[0], bytes[1]]));
            records.value(len, Some(&mut bytes))? == len
        }
        _ => false,
    };
    Ok(if whole { decode(&bytes[2..]).map(Some) } else { Err(Error::data("it ends in the middle of a log's header")) })
}

impl BlockLogs {
    /// Damage never hides a log silently: the logs that it may affect are listed as failures, with one more that
    /// stands for any whose names are lost.
    pub(super) fn of(tfile: &TFile, number: usize) -> Result<Self> {
        let (block, mut this) = (block(tfile, number), Self::default());
        tfile.file.engine.stats.blocks_inflated.add(1);
        match this.read(tfile, number, &block).within(|| tfile.place(number)) {
            Err(error) if error.kind() == crate::error::ErrorKind::Data => {
                let node = tfile.file.path().file_name().unwrap_or_default().to_string_lossy().into();
                this.spoil(0, &block, node, &error);
            }
            outcome => outcome?,
        }
        Ok(this)
    }

    fn spoil(&mut self, first: usize, block: &Arc<LogBlock>, container: Arc<str>, error: &Error) {
        self.logs[first..].iter_mut().for_each(|log| log.pieces = Err(error.clone()));
        self.logs.push(Log {
            block: Arc::clone(block),
            container,
            name: "unreadable".to_owned(),
            pieces: Err(error.clone()),
        });
    }

    fn read(&mut self, tfile: &TFile, number: usize, block: &Arc<LogBlock>) -> Result<()> {
        let large = block.stored.end - block.stored.start > STRIDE / 16;
        let mut records = Records::new(block.stream.open(0, large)?, ValueCursor::default());
        let mut found = 0;
        while let Some(key) = records.next_key()? {
            let key =
                key.split_first_chunk().filter(|(len, name)| usize::from(u16::from_be_bytes(**len)) == name.len());
            let key: Arc<str> = decode(key.ok_or_else(|| Error::data("a key is not a Java string"))?.1)?.into();
            match &*key {
                "VERSION" => {
                    let mut version = Buffer::default();
                    records.value(4, Some(&mut version))?;
                    ensure!(*version == 1i32.to_be_bytes(), "its version is not 1, the only one known");
                }
                "APPLICATION_ACL" => {}
                "APPLICATION_OWNER" => self.owner = utf(&mut records)??,
                _ => {
                    let first = self.logs.len();
                    if let Err(error) = self.read_container(&mut records, block, &key)? {
                        let error = error.within(format_args!("{}: {key}", tfile.file.path().display()));
                        self.spoil(first, block, key, &error);
                    }
                }
            }
            records.value(u64::MAX, None)?;
            found += 1;
        }
        let indexed = &tfile.index.blocks[number].records;
        ensure!(found == indexed.end - indexed.start, "it does not hold as many records as the index gives");
        Ok(())
    }

    /// The outer error spoils the block. The inner one spoils only this container: a log that shrank while it was
    /// uploaded has the wrong length, but the next record is intact.
    fn read_container(
        &mut self,
        records: &mut Records,
        block: &Arc<LogBlock>,
        container: &Arc<str>,
    ) -> Result<Result<()>> {
        loop {
            ensure!((self.logs.len() as u64) < limits::SPLITS, "it is over the limit of {} logs", limits::SPLITS);
            let name = match utf(records)? {
                Ok(Some(name)) => name,
                end => return Ok(end.map(drop)),
            };
            let digits = utf(records)?.ok().flatten().unwrap_or_default();
            let Ok(mut left) = digits.parse::<u64>() else {
                return Ok(Err(Error::data(format_args!(
                    "a log's length is {}, so the one before may be wrong",
                    excerpt(digits.as_bytes())
                ))));
            };
            self.logs.push(Log {
                block: Arc::clone(block),
                container: Arc::clone(container),
                name,
                pieces: Ok(Vec::new()),
            });
            let last = self.logs.len() - 1;
            while left > 0 {
                let (start, len) = (records.cursor(), left.min(PIECE));
                if records.value(len, None)? < len {
                    return Ok(Err(Error::data(format_args!(
                        "{} is shorter than its stated {digits} bytes",
                        self.logs[last].name
                    ))));
                }
                if let Ok(pieces) = &mut self.logs[last].pieces {
                    pieces.push((start.into()..records.cursor().into(), len));
                }
                left -= len;
            }
        }
    }
}
