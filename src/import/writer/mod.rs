//! Writing a Zebra table into an empty directory.
//!
//! The caller's rows are cut into blocks on the caller's threads. Other threads compress the blocks and append them in
//! order, so the bytes do not depend on timing or on the number of cores.

mod blocks;
mod design;
pub(crate) mod rows;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use self::blocks::Step;
pub(crate) use self::blocks::{BlockSize, Blocks, Sizes};
pub(crate) use self::design::{Design, check_schema, fault_in_name};
use crate::engine::{Buffer, Engine};
use crate::error::{Context, Result, ensure};
use crate::format::tfile::Codec;
use crate::format::tfile::writer::{Level, RawBlock, StoredBlock, Summary, Writer, put_blob, put_size};
use crate::io::output_file::OutputFile;
use crate::limits;
use crate::source::zebra::description::{GROUP_META, GROUP_SCHEMA, PART_INDEX, TABLE_SCHEMA};

/// Of a part's number, unless there are too many parts for that.
const DIGITS: usize = 5;
/// So many groups keep their part open. A table may have more groups than a process has files.
pub(crate) const OPEN_GROUPS: usize = 256;

fn part_name(number: usize, digits: usize) -> String {
    format!("part-{number:0digits$}")
}

/// The content of a group's `ColumnGroup.index`.
fn part_index(parts: &[Summary], digits: usize) -> Result<Buffer> {
    let mut out = Buffer::default();
    put_size(&mut out, parts.len() as u64);
    for (number, part) in parts.iter().enumerate() {
        put_blob(&mut out, part_name(number, digits).as_bytes());
        put_size(&mut out, part.records);
        put_blob(&mut out, &part.first_key);
        put_blob(&mut out, &part.last_key);
    }
    put_size(&mut out, parts.iter().map(|part| part.len).sum());
    put_size(&mut out, parts.iter().map(|part| part.records).sum());
    for key in parts.first().map(|part| &part.first_key).into_iter().chain(parts.last().map(|part| &part.last_key)) {
        out.extend(&(key.len() as u32).to_be_bytes());
        out.extend(key);
    }
    ensure!(
        out.len() <= limits::META_BYTES,
        "the list of parts is over the limit of {} MiB; raise --part-rows",
        limits::META_BYTES >> 20
    );
    Ok(out)
}

fn finish(writer: Writer<OutputFile>, comparator: &str, meta_blocks: &[(&str, &[u8])]) -> Result<Summary> {
    let (summary, file) = writer.finish(comparator, meta_blocks)?;
    file.close()?;
    Ok(summary)
}

struct GroupFiles {
    directory: PathBuf,
    codec: Codec,
    stays_open: bool,
    open: Option<Writer<OutputFile>>,
    closed: Vec<Summary>,
}

impl GroupFiles {
    fn start_part(&self) -> Result<Writer<OutputFile>> {
        let create = if self.stays_open { OutputFile::create } else { OutputFile::create_closed };
        Writer::new(create(self.directory.join(part_name(self.closed.len(), DIGITS)))?, self.codec)
    }

    fn append(&mut self, block: StoredBlock) -> Result<()> {
        let writer = self.open.take().map_or_else(|| self.start_part(), Ok)?;
        self.open.insert(writer).append(block)
    }

    fn end_part(&mut self, comparator: &str) -> Result<()> {
        self.closed.extend(self.open.take().map(|writer| finish(writer, comparator, &[])).transpose()?);
        Ok(())
    }

    fn close(&self, comparator: &str) -> Result<()> {
        // Zebra loses rows in a union with a table that has no parts. An empty one gets no entry in the index.
        if self.closed.is_empty() {
            finish(self.start_part()?, comparator, &[])?;
        }
        // Parts are read in the order of their names, so all numbers must be equally long.
        let digits = self.closed.len().saturating_sub(1).to_string().len().max(DIGITS);
        for number in (0..self.closed.len()).filter(|_| digits > DIGITS) {
            fs::rename(self.directory.join(part_name(number, DIGITS)), self.directory.join(part_name(number, digits)))?;
        }
        let meta = Writer::new(OutputFile::create(self.directory.join(GROUP_META))?, Codec::Gz)?;
        finish(meta, "", &[(PART_INDEX, &part_index(&self.closed, digits)?)]).map(drop)
    }
}

/// Writes the rows that `fill` pushes. Nothing opens `root` as a table before all else is in it. Errors in writing
/// name `shown` in its place.
pub(crate) fn write_table(
    engine: &Engine,
    root: &Path,
    shown: &Path,
    design: &Design,
    sizes: Sizes,
    fill: impl FnOnce(&mut Blocks) -> Result<()>,
) -> Result<()> {
    let mut groups = Vec::new();
    for group in &design.groups {
        let directory = root.join(&group.name);
        fs::create_dir(&directory).in_file(&shown.join(&group.name))?;
        OutputFile::write_whole(&directory.join(GROUP_SCHEMA), &design.group_schema(group)).in_file(shown)?;
        let stays_open = groups.len() < OPEN_GROUPS;
        groups.push(GroupFiles { directory, codec: design::codec(group), stays_open, open: None, closed: Vec::new() });
    }
    let (sender, receiver) = mpsc::sync_channel(1);
    let compress = |step: Step<(RawBlock, Level)>| match step {
        Step::Block(group, (block, level)) => {
            Ok(Step::Block(group, block.compress(design::codec(&design.groups[group]), level)?))
        }
        Step::EndPart => Ok(Step::EndPart),
    };
    let append = |step| match step {
        Step::Block(group, block) => GroupFiles::append(&mut groups[group], block),
        Step::EndPart => groups.iter_mut().try_for_each(|group| group.end_part(design.comparator())),
    };
    thread::scope(|scope| {
        let store = || engine.ordered(receiver.into_iter().map(Ok), compress, append).in_file(shown);
        let storing = thread::Builder::new().spawn_scoped(scope, store).within(|| "cannot start a thread")?;
        let mut blocks = Blocks::new(&engine.budget, design, sizes, sender);
        let filled = fill(&mut blocks).and_then(move |()| blocks.finish());
        storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(filled)
    })?;
    groups.iter().try_for_each(|group| group.close(design.comparator())).in_file(shown)?;
    OutputFile::write_whole(&root.join(TABLE_SCHEMA), &design.table_schema()).in_file(shown)
}
