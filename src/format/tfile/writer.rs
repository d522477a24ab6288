//! Writing a TFile. Blocks are filled, compressed and appended in three separate steps, so that the slow one can run
//! on any thread.

use std::cell::RefCell;
use std::io::Write;

use flate2::{Compress, Compression, FlushCompress, Status};

use super::index::{Codec, MAGIC};
use crate::engine::Buffer;
use crate::error::{Error, ErrorKind, Result};

/// Version 1.0, of both the container and `TFile.meta`.
const VERSION: [u8; 4] = [0, 1, 0, 0];
/// Lower levels are hardly faster, and their blocks are a twentieth larger or more.
const FASTEST: Level = Level(3);
/// How much larger than at [`Level::THOROUGH`] a block may be, for speed. That level is itself up to about as much
/// above Zebra's own sizes.
const LEEWAY: f64 = 1.05;
/// Zebra 0.6 to 0.8 decode an LZO piece in a fixed buffer.
const LZO_PIECE: usize = 32 << 10;

/// Appends a VLong that is not negative, in its shortest form.
#[inline(always)]
pub(crate) fn put_size(out: &mut Buffer, size: u64) {
    let (first, rest) = match size {
        0..0x80 => return out.push(size as u8),
        0x80..0x1400 => (0xCC + (size >> 8) as u8, 1),
        0x1400..0x10_0000 => (0xA8 + (size >> 16) as u8, 2),
        0x10_0000..0x800_0000 => (0x90 + (size >> 24) as u8, 3),
        _ => {
            let len = (size.ilog2() as usize + 1) / 8 + 1;
            (0x7F + len as u8, len)
        }
    };
    out.push(first);
    out.extend(&size.to_be_bytes()[8 - rest..]);
}

#[inline(always)]
pub(crate) fn put_blob(out: &mut Buffer, bytes: &[u8]) {
    put_size(out, bytes.len() as u64);
    if !bytes.is_empty() {
        out.extend(bytes);
    }
}

/// A deflate level. The other codecs have none.
#[derive(Clone, Copy)]
pub(crate) struct Level(usize);

impl Level {
    pub(crate) const THOROUGH: Self = Self(6);
}

fn deflate(raw: &[u8], Level(level): Level, out: &mut Buffer) -> Result<()> {
    thread_local! {
        static STATES: RefCell<[Option<Compress>; Level::THOROUGH.0 + 1]> = RefCell::default();
    }
    STATES.with_borrow_mut(|states| {
        let state = states[level].get_or_insert_with(|| Compress::new(Compression::new(level as u32), true));
        state.reset();
        loop {
            let (rest, before) = (&raw[state.total_in() as usize..], state.total_out());
            let status = state.compress(rest, out.room(rest.len() / 2 + 1024), FlushCompress::Finish);
            out.advance((state.total_out() - before) as usize);
            if status.map_err(|error| Error::new(ErrorKind::Internal, error))? == Status::StreamEnd {
                return Ok(());
            }
        }
    })
}

/// One frame for each piece, as Hadoop's own codec writes small buffers.
fn lzo(raw: &[u8], out: &mut Buffer) -> Result<()> {
    let mut dictionary = lzokay::compress::Dict::new();
    for piece in raw.chunks(LZO_PIECE) {
        let (lengths, room) = out.room(8 + lzokay::compress::compress_worst_size(piece.len())).split_at_mut(8);
        let len = lzokay::compress::compress_no_alloc(piece, room, &mut dictionary)
            .map_err(|error| Error::new(ErrorKind::Internal, error))?;
        lengths[..4].copy_from_slice(&(piece.len() as u32).to_be_bytes());
        lengths[4..].copy_from_slice(&(len as u32).to_be_bytes());
        out.advance(8 + len);
    }
    Ok(())
}

impl Codec {
    pub(crate) fn encode(self, raw: &[u8], level: Level) -> Result<Buffer> {
        let mut stored = Buffer::default();
        match self {
            Self::None => stored.extend(raw),
            Self::Gz => deflate(raw, level, &mut stored)?,
            Self::Lzo => lzo(raw, &mut stored)?,
        }
        Ok(stored)
    }

    /// The fastest level that is good enough for data like `sample`. A deeper search takes up to twice as long, and
    /// saves a quarter on repetitive text but next to nothing on numbers.
    pub(crate) fn level_for(self, sample: &[u8]) -> Result<Level> {
        let mut chosen = Level::THOROUGH;
        if self == Self::Gz {
            let most = self.encode(sample, chosen)?.len() as f64 * LEEWAY;
            while chosen.0 > FASTEST.0 && self.encode(sample, Level(chosen.0 - 1))?.len() as f64 <= most {
                chosen.0 -= 1;
            }
        }
        Ok(chosen)
    }
}

/// A data block that is being filled.
#[derive(Default)]
pub(crate) struct RawBlock {
    bytes: Buffer,
    records: u64,
    /// Where the last record starts.
    last: usize,
}

/// A data block that is ready to be appended.
pub(crate) struct StoredBlock {
    bytes: Buffer,
    raw_len: usize,
    records: u64,
    first_key: Box<[u8]>,
    last_key: Box<[u8]>,
}

impl RawBlock {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { bytes: Buffer::with_capacity(capacity), records: 0, last: 0 }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, key: &[u8], value: &[u8]) {
        self.last = self.bytes.len();
        self.records += 1;
        put_blob(&mut self.bytes, key);
        put_blob(&mut self.bytes, value);
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// It must have a record.
    pub(crate) fn compress(self, codec: Codec, level: Level) -> Result<StoredBlock> {
        let key = |at: usize| super::varint::Fields(&self.bytes[at..]).blob().map(Box::from);
        Ok(StoredBlock {
            bytes: codec.encode(&self.bytes, level)?,
            raw_len: self.bytes.len(),
            records: self.records,
            first_key: key(0)?,
            last_key: key(self.last)?,
        })
    }
}

/// What a finished file holds.
#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) len: u64,
    pub(crate) records: u64,
    pub(crate) first_key: Box<[u8]>,
    pub(crate) last_key: Box<[u8]>,
}

pub(crate) struct Writer<W> {
    out: W,
    codec: Codec,
    so_far: Summary,
    blocks: u64,
    /// The entries of `BCFile.index`, and of `TFile.index`.
    regions: Buffer,
    keys: Buffer,
}

fn put_entry(index: &mut Buffer, key: &[u8], records: Option<u64>) {
    let mut entry = Buffer::default();
    put_blob(&mut entry, key);
    if let Some(records) = records {
        put_size(&mut entry, records);
    }
    put_blob(index, &entry);
}

fn put_region(out: &mut Buffer, offset: u64, stored: usize, raw: usize) {
    for size in [offset, stored as u64, raw as u64] {
        put_size(out, size);
    }
}

impl<W: Write> Writer<W> {
    /// Blocks must be compressed with `codec`.
    pub(crate) fn new(mut out: W, codec: Codec) -> Result<Self> {
        out.write_all(&MAGIC)?;
        let so_far = Summary { len: MAGIC.len() as u64, ..Summary::default() };
        Ok(Self { out, codec, so_far, blocks: 0, regions: Buffer::default(), keys: Buffer::default() })
    }

    pub(crate) fn append(&mut self, block: StoredBlock) -> Result<()> {
        self.out.write_all(&block.bytes)?;
        if self.blocks == 0 {
            put_entry(&mut self.keys, &block.first_key, None);
            self.so_far.first_key = block.first_key;
        }
        put_entry(&mut self.keys, &block.last_key, Some(block.records));
        put_region(&mut self.regions, self.so_far.len, block.bytes.len(), block.raw_len);
        self.blocks += 1;
        self.so_far.len += block.bytes.len() as u64;
        self.so_far.records += block.records;
        self.so_far.last_key = block.last_key;
        Ok(())
    }

    /// Writes the application's own meta blocks and the indexes. `comparator` is empty for an unsorted file.
    pub(crate) fn finish(mut self, comparator: &str, own: &[(&str, &[u8])]) -> Result<(Summary, W)> {
        let (mut meta, mut regions) = (Buffer::copy_of(&VERSION), Buffer::default());
        put_size(&mut meta, self.so_far.records);
        put_blob(&mut meta, comparator.as_bytes());
        put_blob(&mut regions, self.codec.name().as_bytes());
        put_size(&mut regions, self.blocks);
        regions.extend(&self.regions);
        if self.blocks == 0 {
            self.keys.push(0);
        }
        let standard: [(&str, Codec, &[u8]); 3] = [
            ("TFile.meta", Codec::None, &meta),
            ("TFile.index", self.codec, &self.keys),
            ("BCFile.index", self.codec, &regions),
        ];
        let (mut end, mut entries) = (Buffer::default(), Vec::new());
        for (name, codec, raw) in own.iter().map(|(name, raw)| (*name, self.codec, *raw)).chain(standard) {
            let stored = codec.encode(raw, Level::THOROUGH)?;
            entries.push((name, codec, self.so_far.len + end.len() as u64, stored.len(), raw.len()));
            end.extend(&stored);
        }
        let index_offset = self.so_far.len + end.len() as u64;
        entries.sort_unstable_by_key(|entry| entry.0);
        put_size(&mut end, entries.len() as u64);
        for (name, codec, offset, stored, raw) in entries {
            put_blob(&mut end, format!("data:{name}").as_bytes());
            put_blob(&mut end, codec.name().as_bytes());
            put_region(&mut end, offset, stored, raw);
        }
        end.extend(&[&index_offset.to_be_bytes()[..], &VERSION, &MAGIC].concat());
        self.out.write_all(&end)?;
        self.so_far.len += end.len() as u64;
        Ok((self.so_far, self.out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::tfile::varint::Fields;

    #[test]
    fn sizes_take_their_shortest_form() {
        let lengths =
            [(127, 1), (5119, 2), ((1 << 20) - 1, 3), ((1 << 27) - 1, 4), ((1 << 31) - 1, 5), ((1 << 39) - 1, 6)];
        for (size, len) in lengths.into_iter().flat_map(|(most, len)| [(most, len), (most + 1, len + 1)]) {
            let mut out = Buffer::default();
            put_size(&mut out, size);
            assert_eq!((Fields(&out).size().unwrap(), out.len()), (size, len));
        }
    }

    #[test]
    fn a_small_file_has_the_bytes_that_hadoop_writes() {
        let (mut file, mut block) = (Vec::new(), RawBlock::default());
        block.push(b"a", b"1");
        block.push(b"b", b"22");
        let mut writer = Writer::new(&mut file, Codec::None).unwrap();
        writer.append(block.compress(Codec::None, FASTEST).unwrap()).unwrap();
        assert_eq!(writer.finish("memcmp", &[]).unwrap().0.len, 157);
        let middle = b"\x01a\x011\x01b\x0222\0\x01\0\0\x02\x06memcmp\x02\x01a\x03\x01b\x02\x04none\x01\x10\x09\x09\x03\
            \x11data:BCFile.index\x04none\x2c\x09\x09\x10data:TFile.index\x04none\x25\x07\x07\
            \x0fdata:TFile.meta\x04none\x19\x0c\x0c\0\0\0\0\0\0\0\x35\0\x01\0\0";
        assert_eq!(file, [&MAGIC[..], middle, &MAGIC].concat());
    }
}
