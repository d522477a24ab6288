//! Hadoop's TFile: key/value records in compressed blocks, with the indexes at the end.
//!
//! `docs/formats.md` has the layout. Every length that is read is bounded before anything is allocated for it.

mod index;
mod outline;
mod page;
mod partial;
mod records;
pub(crate) mod varint;
pub(crate) mod writer;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use index::{Block, Codec, Index, MAGIC};
pub(crate) use page::{Page, PageRef};
pub(crate) use records::{Records, ValueCursor};

use crate::codec::Stream;
use crate::engine::Buffer;
use crate::error::{Context, Result, ensure};
use crate::io::file::SourceFile;

/// An open TFile. Opening reads the indexes and no data block.
#[derive(Clone)]
pub(crate) struct TFile {
    pub(crate) file: Arc<SourceFile>,
    pub(crate) index: Arc<Index>,
}

impl TFile {
    pub(crate) fn open(file: &Arc<SourceFile>) -> Result<Self> {
        let index = file.engine.blocks.get([file.id(), 0, 0], 0, || Index::read(file)).in_file(file.path())?;
        Ok(Self { file: Arc::clone(file), index })
    }

    /// Opens a file that other evidence says has `records` records.
    pub(crate) fn open_expecting(file: &Arc<SourceFile>, records: u64) -> Result<Self> {
        let this = Self::open(file)?;
        let found = this.index.records();
        ensure!(
            found == records,
            "{}: it has {found} rows, but the table's .meta gives it {records}",
            file.path().display()
        );
        Ok(this)
    }

    /// The content of one of the application's meta blocks.
    pub(crate) fn meta_block(&self, name: &str) -> Result<Buffer> {
        self.index.meta_block(&self.file, name).in_file(self.file.path())
    }

    /// The file's bytes that hold `records`: whole blocks.
    pub(crate) fn bytes_of(&self, records: &Range<u64>) -> Range<u64> {
        let blocks = &self.index.blocks;
        match blocks.get(self.index.block_of(records.start)) {
            Some(first) if !records.is_empty() => {
                first.stored.start..blocks[self.index.block_of(records.end - 1)].stored.end
            }
            Some(first) => first.stored.start..first.stored.start,
            None => blocks.last().map_or(0..0, |last| last.stored.end..last.stored.end),
        }
    }

    /// A block's decoded bytes, with a snapshot every `stride` of them.
    pub(crate) fn stream(&self, block: usize, stride: u64) -> Arc<Stream> {
        let (codec, file, stored) = (self.index.codec, Arc::clone(&self.file), self.index.blocks[block].stored.clone());
        Stream::new(&self.file.engine, stride, move || Ok(codec.decoder(&file, stored.clone())))
    }

    /// Names a block in a message.
    pub(crate) fn place(&self, block: usize) -> String {
        let Block { stored, records, .. } = &self.index.blocks[block];
        let path = self.file.path().display();
        format!("{path}: block {block} at byte {} (rows {}..{} of the file)", stored.start, records.start, records.end)
    }
}
