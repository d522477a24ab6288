//! The end of a TFile: where its blocks are, and how many records each holds.

use std::ops::Range;
use std::sync::Arc;

use super::varint::Fields;
use crate::codec::{Decode, Inflate, Lzo, Members, Plain, inflate_whole};
use crate::engine::{Buffer, block_cache};
use crate::error::{Context, Error, Result, ensure, excerpt};
use crate::io::file::SourceFile;
use crate::limits;

/// A TFile starts and ends with this.
pub(crate) const MAGIC: [u8; 16] = *b"\xD1\x11\xD3\x68\x91\xB5\xD7\xB6\x39\xDF\x41\x40\x92\xBA\xE1\x50";
/// The meta index's offset, a version and the magic.
const TAIL: usize = 8 + 4 + MAGIC.len();
/// One read of this much usually covers all the indexes.
const FIRST_READ: u64 = 16 << 10;
/// A record is at least two lengths.
const SMALLEST_RECORD: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    None,
    Gz,
    Lzo,
}

impl Codec {
    fn parse(name: &str) -> Result<Self> {
        let known = [Self::None, Self::Gz, Self::Lzo].into_iter().find(|codec| codec.name() == name);
        known.ok_or_else(|| Error::data(format_args!("the codec {} is not none, gz or lzo", excerpt(name.as_bytes()))))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gz => "gz",
            Self::Lzo => "lzo",
        }
    }

    /// The most that `stored` bytes can decode to.
    fn most_raw(self, stored: u64) -> u64 {
        stored.saturating_mul(match self {
            Self::None => 1,
            Self::Gz => 1032,
            Self::Lzo => 256,
        })
    }

    pub(crate) fn decoder(self, file: &Arc<SourceFile>, stored: Range<u64>) -> Box<dyn Decode> {
        let stored = Plain::new(file, stored);
        match self {
            Self::None => Box::new(stored),
            Self::Gz => Box::new(Inflate::new(stored, Members::OneZlib)),
            Self::Lzo => Box::new(Lzo::new(stored)),
        }
    }

    /// All of a block, checked against its size and any checksum. The caller has bounded `raw`.
    pub(super) fn decode(self, file: &Arc<SourceFile>, stored: Range<u64>, raw: usize) -> Result<Buffer> {
        let mut bytes = Buffer::with_capacity(raw + 1);
        if self == Self::Gz && stored.end - stored.start <= 2 * raw as u64 + 1024 {
            inflate_whole(&file.read(stored)?, bytes.room(raw))?;
            bytes.advance(raw);
            file.engine.stats.bytes_inflated.add(raw);
        } else {
            let found = self.decoder(file, stored).fill(&mut bytes, raw + 1)?;
            ensure!(found == raw, "it does not hold the {raw} bytes that the index gives");
        }
        Ok(bytes)
    }
}

#[derive(Debug)]
pub(crate) struct Block {
    pub(crate) stored: Range<u64>,
    /// Its size when decoded. Hadoop counts this in 32 bits, so it is wrong for a block of over 2 GiB.
    pub(crate) raw: i64,
    pub(crate) records: Range<u64>,
    pub(crate) last_key: Box<[u8]>,
}

struct MetaBlock {
    name: String,
    codec: Codec,
    stored: Range<u64>,
    raw: i64,
}

pub(crate) struct Index {
    pub(crate) codec: Codec,
    /// Empty if the file is unsorted.
    pub(crate) comparator: String,
    pub(crate) first_key: Box<[u8]>,
    pub(crate) blocks: Vec<Block>,
    meta: Vec<MetaBlock>,
}

impl block_cache::Item for Index {
    fn weight(&self) -> usize {
        let blocks: usize = self.blocks.iter().map(|block| size_of::<Block>() + block.last_key.len()).sum();
        size_of::<Self>() + blocks + self.meta.len() * 2 * size_of::<MetaBlock>()
    }
}

/// The last bytes of a file, which serve the reads that fall in them.
struct End<'a> {
    file: &'a Arc<SourceFile>,
    start: u64,
    bytes: Buffer,
}

impl End<'_> {
    fn read(&self, codec: Codec, stored: Range<u64>, raw: i64) -> Result<Buffer> {
        let raw = checked_raw(codec, &stored, raw)?;
        ensure!(raw <= limits::META_BYTES as u64, "it is over the limit of {} MiB", limits::META_BYTES >> 20);
        let held =
            stored.start.checked_sub(self.start).map(|at| &self.bytes[at as usize..(stored.end - self.start) as usize]);
        match (codec, held) {
            (Codec::None, Some(held)) if held.len() as u64 == raw => Ok(Buffer::copy_of(held)),
            (Codec::Gz, Some(held)) => {
                let mut bytes = Buffer::with_capacity(raw as usize);
                inflate_whole(held, bytes.room(raw as usize))?;
                bytes.advance(raw as usize);
                Ok(bytes)
            }
            _ => codec.decode(self.file, stored, raw as usize),
        }
    }

    fn meta_block<T>(&self, meta: &[MetaBlock], name: &str, parse: impl FnOnce(Buffer) -> Result<T>) -> Result<T> {
        let block = meta.iter().find(|block| block.name == name).ok_or_else(|| Error::data("it is missing"));
        block
            .and_then(|block| parse(self.read(block.codec, block.stored.clone(), block.raw)?))
            .within(|| format!("the meta block {name}"))
    }
}

/// A raw size that the stored bytes could really decode to.
pub(super) fn checked_raw(codec: Codec, stored: &Range<u64>, raw: i64) -> Result<u64> {
    let len = stored.end - stored.start;
    let possible = u64::try_from(raw).ok().filter(|raw| *raw <= codec.most_raw(len));
    possible
        .ok_or_else(|| Error::data(format_args!("the index says that its {len} bytes hold {raw}, which they cannot")))
}

/// Reads a Region that must lie in `bounds`.
fn region(fields: &mut Fields<'_>, bounds: Range<u64>) -> Result<(Range<u64>, i64)> {
    let (start, len, raw) = (fields.size()?, fields.size()?, fields.vlong()?);
    ensure!(
        bounds.start <= start && start + len <= bounds.end,
        "a block of {len} bytes at byte {start} is out of place"
    );
    Ok((start..start + len, raw))
}

fn check_version(fields: &mut Fields<'_>) -> Result<()> {
    let (major, minor) = fields.version()?;
    ensure!(major == 1, "its version is {major}.{minor}, and only 1 is known");
    Ok(())
}

impl Index {
    pub(super) fn read(file: &Arc<SourceFile>) -> Result<Self> {
        let start = file.len().saturating_sub(FIRST_READ);
        let end = End { file, start, bytes: file.read(start..file.len())? };
        let sound = end.bytes.len() >= MAGIC.len() + TAIL && end.bytes.ends_with(&MAGIC);
        ensure!(sound, "it does not end as a TFile does: it is cut short, still being written, or not a TFile");
        let mut tail = Fields(&end.bytes[end.bytes.len() - TAIL..]);
        let (meta_start, meta_end) = (u64::from_be_bytes(tail.array()?), file.len() - TAIL as u64);
        check_version(&mut tail)?;
        let body = MAGIC.len() as u64..meta_start;
        ensure!((body.start..meta_end).contains(&meta_start), "the offset of its meta index is out of range");
        let meta = end.read(Codec::None, meta_start..meta_end, (meta_end - meta_start) as i64);
        let meta = meta.and_then(|bytes| parse_meta_index(Fields(&bytes), &body)).within(|| "the meta index")?;

        let (records, comparator) = end.meta_block(&meta, "TFile.meta", |bytes| {
            let mut fields = Fields(&bytes);
            check_version(&mut fields)?;
            Ok((fields.size()?, fields.string()?.to_owned()))
        })?;
        let known = ["", "memcmp"].contains(&comparator.as_str()) || comparator.starts_with("jclass:");
        ensure!(known, "its comparator {} is unknown", excerpt(comparator.as_bytes()));
        let (codec, mut blocks) = end.meta_block(&meta, "BCFile.index", |bytes| parse_regions(Fields(&bytes), body))?;
        let first_key = end.meta_block(&meta, "TFile.index", |bytes| parse_keys(Fields(&bytes), codec, &mut blocks))?;
        let index = Self { codec, comparator, first_key, blocks, meta };
        ensure!(index.records() == records, "its blocks hold {} records, but it claims {records}", index.records());
        Ok(index)
    }

    pub(super) fn meta_block(&self, file: &Arc<SourceFile>, name: &str) -> Result<Buffer> {
        End { file, start: file.len(), bytes: Buffer::default() }.meta_block(&self.meta, name, Ok)
    }

    pub(crate) fn records(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.records.end)
    }

    /// Hadoop's `getRecordNumNear`: the first record of the first block that starts at or after `offset`.
    pub(crate) fn record_near(&self, offset: u64) -> u64 {
        let block = self.blocks.partition_point(|block| block.stored.start < offset);
        self.blocks.get(block).map_or(self.records(), |block| block.records.start)
    }

    /// The number of the block that holds `record`, or the count of blocks.
    pub(crate) fn block_of(&self, record: u64) -> usize {
        self.blocks.partition_point(|block| block.records.end <= record)
    }
}

fn parse_meta_index(mut fields: Fields<'_>, body: &Range<u64>) -> Result<Vec<MetaBlock>> {
    let entry = |fields: &mut Fields<'_>| {
        let name = fields.string()?.strip_prefix("data:").ok_or_else(|| Error::data("a name lacks `data:`"))?;
        let (codec, (stored, raw)) = (Codec::parse(fields.string()?)?, region(fields, body.clone())?);
        Ok(MetaBlock { name: name.to_owned(), codec, stored, raw })
    };
    (0..fields.size()?).map(|_| entry(&mut fields)).collect()
}

fn parse_regions(mut fields: Fields<'_>, mut free: Range<u64>) -> Result<(Codec, Vec<Block>)> {
    let codec = Codec::parse(fields.string()?)?;
    let mut blocks = Vec::new();
    for _ in 0..fields.size()? {
        let (stored, raw) = region(&mut fields, free.clone())?;
        ensure!(!stored.is_empty(), "the block at byte {} is empty", stored.start);
        free.start = stored.end;
        blocks.push(Block { stored, raw, records: 0..0, last_key: Box::default() });
    }
    Ok((codec, blocks))
}

/// Fills in the blocks' records and last keys, and returns the file's first key.
fn parse_keys(mut fields: Fields<'_>, codec: Codec, blocks: &mut [Block]) -> Result<Box<[u8]>> {
    if blocks.is_empty() {
        return Ok(Box::default());
    }
    let first_key = Fields(fields.blob()?).blob()?.into();
    let mut next = 0;
    for block in blocks {
        let mut entry = Fields(fields.blob()?);
        block.last_key = entry.blob()?.into();
        let count = entry.size()?;
        let most = codec.most_raw(block.stored.end - block.stored.start) / SMALLEST_RECORD;
        ensure!((1..=most).contains(&count), "the block at byte {} cannot hold {count} records", block.stored.start);
        block.records = next..next + count;
        next += count;
    }
    Ok(first_key)
}
