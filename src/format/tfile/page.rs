//! Records in memory, by number.
//!
//! A *page* is a run of whole records, decoded, checked and indexed, and shared through the block cache. Usually it is a
//! whole block. But a block of 1 MiB can inflate to a gigabyte, so one that is over the caller's limit is first
//! streamed once, to check it and to *outline* it into smaller pages. Either way, no record is loaded before its
//! block's checksum has been seen. Only [`PageRef::load_partly`] does without.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::index::checked_raw;
use super::outline::Outline;
use super::varint::Fields;
use super::{TFile, partial};
use crate::engine::{Buffer, block_cache};
use crate::error::{Context, Error, Result, ensure};
use crate::limits;
use crate::value::{ByteRange, PackedRange};

/// Two offsets index each record.
const INDEX_ENTRY: usize = size_of::<PackedRange>();
/// No limit on the memory of a page is taken to be less than this.
const SMALLEST_PAGE: usize = 2 << 10;

pub(crate) struct Page {
    bytes: Buffer,
    /// Where each record's value starts and ends. The next record starts at that end.
    values: Buffer,
    /// Numbered within the file.
    pub(crate) records: Range<u64>,
    unread: AtomicU64,
}

impl block_cache::Item for Page {
    fn weight(&self) -> usize {
        self.bytes.capacity() + self.values.capacity()
    }
}

pub(super) fn row_too_big() -> Error {
    Error::data(format_args!("a row is over the limit of {} MiB", limits::ROW_BYTES >> 20))
}

impl Page {
    /// Indexes `bytes`, which must be exactly `records`.
    pub(crate) fn new(mut bytes: Buffer, records: Range<u64>) -> Result<Self> {
        let count = records.end - records.start;
        let miscounted = || Error::data(format_args!("it does not hold the {count} records that the index gives"));
        if count > bytes.len() as u64 {
            return Err(miscounted());
        }
        let mut values = Buffer::with_capacity(count as usize * INDEX_ENTRY);
        let (data, mut at) = (&mut *bytes, 0);
        for entry in values.room(count as usize * INDEX_ENTRY).as_chunks_mut::<INDEX_ENTRY>().0 {
            let value = match plain_value(data, at) {
                Some(value) => value,
                None if at >= data.len() => return Err(miscounted()),
                None => join_value(data, at)?,
            };
            at = value.end;
            *entry = ByteRange::pack(&value);
        }
        if at != data.len() {
            return Err(miscounted());
        }
        values.advance(count as usize * INDEX_ENTRY);
        bytes.pad();
        Ok(Self { bytes, values, records, unread: AtomicU64::new(count) })
    }

    /// A page of values that lie end to end, from record `first` on. It has no keys.
    pub(crate) fn of_values(mut bytes: Buffer, ends: &[u32], first: u64) -> Self {
        let mut values = Buffer::with_capacity(ends.len() * INDEX_ENTRY);
        for (start, end) in std::iter::once(&0).chain(ends).zip(ends) {
            values.extend(&ByteRange::pack(&(*start as usize..*end as usize)));
        }
        bytes.pad();
        Self { bytes, values, records: first..first + ends.len() as u64, unread: AtomicU64::new(0) }
    }

    /// The records, [padded](Buffer::padded).
    pub(crate) fn bytes(&self) -> &[u8] {
        self.bytes.padded()
    }

    /// Where the value of `record` lies in [`bytes`](Self::bytes).
    #[inline(always)]
    pub(crate) fn value(&self, record: u64) -> Range<u32> {
        let ByteRange { start, end } = ByteRange::from(&self.values_from(record)[0]);
        start..end
    }

    /// The same, for `record` and those after it.
    #[inline(always)]
    pub(crate) fn values_from(&self, record: u64) -> &[PackedRange] {
        &self.values.as_chunks().0[(record - self.records.start) as usize..]
    }

    #[inline]
    pub(crate) fn key(&self, record: u64) -> &[u8] {
        let start = if record == self.records.start { 0 } else { self.value(record - 1).end };
        // `new` has read this key already.
        Fields(&self.bytes[start as usize..]).blob().unwrap_or_default()
    }
}

/// The value of the record at `at`, if that is as Pig writes nearly all: no key, and a length of one or two bytes.
/// It may run past the end of `data`.
#[inline(always)]
pub(super) fn plain_value(data: &[u8], at: usize) -> Option<Range<usize>> {
    match *data.get(at..)?.first_chunk()? {
        [0, len @ ..0x80, _] => Some(at + 2..at + 2 + usize::from(len)),
        [0, high @ 0xCC..0xE0, low] => Some(at + 3..at + 3 + usize::from(u16::from_be_bytes([high - 0xCC, low]))),
        _ => None,
    }
}

/// Finds the value of the record at `at`. A value in chunks is made whole, ending where the record ends.
fn join_value(data: &mut [u8], at: usize) -> Result<Range<usize>> {
    let overrun = |_| Error::data("a record runs past the end of the block");
    let mut fields = Fields(&data[at..]);
    let key = fields.blob().map_err(overrun)?;
    ensure!(key.len() <= limits::KEY_BYTES, "a key is over the limit of {} bytes", limits::KEY_BYTES);
    let (mut value, mut at): (Option<Range<usize>>, _) = (None, data.len() - fields.0.len());
    loop {
        let mut fields = Fields(&data[at..]);
        let chunk = fields.vlong().map_err(overrun)?;
        let len = fields.bytes(chunk.unsigned_abs() as usize).map_err(overrun)?.len();
        at = data.len() - fields.0.len();
        let joined = value.get_or_insert(at - len..at - len);
        if joined.end != at - len {
            data.copy_within(at - len..at, joined.end);
        }
        joined.end += len;
        if joined.len() > limits::ROW_BYTES {
            return Err(row_too_big());
        }
        if chunk >= 0 {
            if joined.end != at {
                data.copy_within(joined.clone(), at - joined.len());
            }
            return Ok(at - joined.len()..at);
        }
    }
}

/// A page that can be loaded.
#[derive(Clone)]
pub(crate) struct PageRef {
    tfile: TFile,
    block: usize,
    pub(crate) records: Range<u64>,
    /// In the decoded block.
    bytes: Range<u64>,
    outline: Option<Arc<Outline>>,
}

impl TFile {
    /// The whole block that holds `record`, which must exist.
    pub(crate) fn block_of(&self, record: u64) -> Result<PageRef> {
        let number = self.index.block_of(record);
        let (block, place) = (&self.index.blocks[number], || self.place(number));
        let raw = checked_raw(self.index.codec, &block.stored, block.raw).within(place)?;
        ensure!(raw <= limits::BLOCK_BYTES, "{}: it is over the limit of {} GiB", place(), limits::BLOCK_BYTES >> 30);
        Ok(PageRef { tfile: self.clone(), block: number, records: block.records.clone(), bytes: 0..raw, outline: None })
    }

    /// The page that holds `record`. A block that needs more memory than `limit` is outlined.
    pub(crate) fn page_of(&self, record: u64, limit: usize) -> Result<PageRef> {
        let mut page = self.block_of(record)?;
        let (number, raw) = (page.block, page.raw_len());
        let limit = limit.max(SMALLEST_PAGE);
        if page.weight() > limit {
            let stride = (limit as u64 / 2).min(4 << 20);
            let key = [self.file.id(), number as u64, stride];
            let outline = self
                .file
                .engine
                .blocks
                .get(key, 0, || Outline::make(self, number, raw, stride))
                .within(|| self.place(number))?;
            let at = outline.starts.partition_point(|start| start.0 <= record);
            let (first, end) = (outline.starts[at - 1], outline.starts[at]);
            (page.records, page.bytes, page.outline) = (first.0..end.0, first.1..end.1, Some(outline));
        }
        Ok(page)
    }

    /// The first record whose key is at least `key`. The file must be sorted by `memcmp`.
    pub(crate) fn seek(&self, key: &[u8], limit: usize) -> Result<u64> {
        let precedes = |other: &[u8]| other < key;
        let blocks = &self.index.blocks;
        let Some(block) = blocks.get(blocks.partition_point(|block| precedes(&block.last_key))) else {
            return Ok(self.index.records());
        };
        if !precedes(&self.index.first_key) {
            return Ok(0);
        }
        let mut range = block.records.clone();
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            if precedes(self.page_of(middle, limit)?.load()?.key(middle)) {
                range.start = middle + 1;
            } else {
                range.end = middle;
            }
        }
        Ok(range.start)
    }
}

impl PageRef {
    fn key(&self) -> block_cache::Key {
        [self.tfile.file.id(), self.records.start, self.records.end]
    }

    pub(crate) fn raw_len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub(crate) fn weight(&self) -> usize {
        (self.raw_len() + (self.records.end - self.records.start) * INDEX_ENTRY as u64) as usize
    }

    fn decode(&self) -> Result<Page> {
        let TFile { file, index } = &self.tfile;
        let (block, len) = (&index.blocks[self.block], self.raw_len() as usize);
        let page = if let Some(outline) = &self.outline {
            let mut bytes = Buffer::with_capacity(len);
            outline.open(self.bytes.start)?.fill(&mut bytes, len)?;
            Page::new(bytes, self.records.clone())?
        } else {
            file.engine.stats.blocks_inflated.add(1);
            Page::new(index.codec.decode(file, block.stored.clone(), len)?, self.records.clone())?
        };
        let ends_right = self.records.end < block.records.end || *page.key(self.records.end - 1) == *block.last_key;
        ensure!(ends_right, "its last key is not the indexed one");
        Ok(page)
    }

    pub(crate) fn load(&self) -> Result<Arc<Page>> {
        self.tfile
            .file
            .engine
            .blocks
            .get(self.key(), self.weight(), || self.decode())
            .within(|| self.tfile.place(self.block))
    }

    /// Like [`load`](Self::load), but gives `None` instead of waiting for another thread that is loading it.
    pub(crate) fn try_load(&self) -> Result<Option<Arc<Page>>> {
        Ok(match self.tfile.file.engine.blocks.lookup(self.key(), self.weight()) {
            block_cache::Lookup::Ready(page) => Some(page),
            block_cache::Lookup::Busy => None,
            block_cache::Lookup::Missing(claim) => {
                Some(claim.fulfil(self.decode().within(|| self.tfile.place(self.block))?))
            }
        })
    }

    /// About how many bytes come before `record` in this page.
    pub(crate) fn bytes_before(&self, record: u64) -> u64 {
        self.raw_len() / (self.records.end - self.records.start) * (record - self.records.start)
    }

    /// A page with at least `records` of this whole block, for the least work. **The block's checksum may not have been seen**, so the
    /// caller must have another way to know that they are right.
    pub(crate) fn load_partly(&self, records: Range<u64>) -> Result<Arc<Page>> {
        if self.raw_len() <= partial::STRIDE || self.tfile.file.engine.blocks.find::<Page>(self.key()).is_some() {
            return self.load();
        }
        partial::read(&self.tfile, self.block, records).map(Arc::new).within(|| self.tfile.place(self.block))
    }

    /// Notes that `count` of the page's records have been used. Once all have, it leaves the block cache, so that a scan
    /// keeps reusing the same few buffers.
    pub(crate) fn used(&self, page: &Page, count: u64) {
        if page.records == self.records && page.unread.fetch_sub(count, Relaxed) <= count {
            let TFile { file, index } = &self.tfile;
            file.engine.blocks.remove::<Page>(self.key());
            if let Some(outline) = &self.outline
                && outline.is_on_disk()
                && self.records.end == index.blocks[self.block].records.end
            {
                self.tfile.file.engine.blocks.remove::<Outline>([file.id(), self.block as u64, outline.stride]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunked_values_are_joined_and_keys_kept() {
        let page = Page::new(Buffer::copy_of(b"\x01k\xfdabc\xffd\x01e\x01j\xfexy\x00\x00\x00"), 4..7).unwrap();
        let record = |n| (page.key(n), &page.bytes()[page.value(n).start as usize..page.value(n).end as usize]);
        assert_eq!([4, 5, 6].map(record), [(&b"k"[..], &b"abcde"[..]), (b"j", b"xy"), (b"", b"")]);
    }

    #[test]
    fn the_count_must_be_exact() {
        for count in [1, 3, 1 << 40] {
            assert!(Page::new(Buffer::copy_of(b"\0\x01a\0\x01b"), 0..count).is_err());
        }
    }
}
