//! YARN's aggregated logs: a TFile from each node, shown as one file for each log of each container.

mod list;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::list::{BlockLogs, Log};
use crate::codec::Position;
use crate::engine::{Buffer, workers};
use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::{Records, TFile};
use crate::io::file::{JsonPath, SourceFile, Stamp};
use crate::plan::{Location, PlanRequest, Segment, Split, check_split_count};
use crate::source::{Counted, Facts, Fault, Known, OnFault, Piece, Pieces, ScanRequest, Scanner, Span, Table, or_fail};
use crate::value::{Column, Sink};

pub(crate) const KIND: &str = "yarn";

pub(crate) fn is_node_file(tfile: &TFile) -> bool {
    *tfile.index.first_key == *list::VERSION_KEY
}

/// An upload that has not finished.
pub(crate) fn is_unfinished(file: &SourceFile) -> bool {
    file.path().extension().is_some_and(|extension| extension == "tmp")
}

/// IFile, the other aggregation format, starts and ends with the same SHA-256. One that is still being appended to
/// has only a companion file to show for it.
pub(crate) fn refuse_ifile(file: &SourceFile, head: &[u8], tail: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
    let distinct = head.iter().collect::<HashSet<_>>().len();
    if file.len() >= 64 && distinct >= 20 && str::from_utf8(head).is_err_and(|error| error.error_len().is_some()) {
        let mut companion = file.path().as_os_str().to_owned();
        companion.push("-checksum");
        ensure!(
            tail()? != head && !std::path::Path::new(&companion).exists(),
            "{}: these logs are in YARN's IFile format, which splitfs does not read; use `yarn logs`",
            file.path().display()
        );
    }
    Ok(())
}

struct Named {
    file_name: String,
    owner: Option<Arc<str>>,
    log: Log,
}

/// A segment's `file` is the number of a log.
pub(crate) struct Yarn {
    /// In the order of their file names.
    logs: Vec<Named>,
}

/// Makes text from a file safe as part of a name: never a path, hidden or too long.
fn sanitize(text: &str) -> String {
    const LONGEST: usize = 110;
    let mut safe = String::new();
    for (at, c) in text.char_indices() {
        if c.is_ascii_control() || matches!(c, '/' | '%' | '~') || at == 0 && matches!(c, '.' | '@') {
            write!(safe, "%{:02X}", c as u8).expect("a string takes any write");
        } else {
            safe.push(c);
        }
    }
    // The end is kept, because that is what a glob looks at.
    let start = (safe.len().saturating_sub(LONGEST)..=safe.len()).find(|at| safe.is_char_boundary(*at)).unwrap_or(0);
    match start {
        0 if !safe.is_empty() => safe,
        _ => format!("%{}", &safe[start..]),
    }
}

impl Yarn {
    pub(crate) fn open(files: &[Arc<SourceFile>], on_fault: OnFault<'_>) -> Result<Self> {
        let mut tfiles = Vec::new();
        for file in files {
            match TFile::open(file) {
                Ok(tfile) => tfiles.push(tfile),
                Err(error) => on_fault(Fault::new(file.path(), error))?,
            }
        }
        let blocks = tfiles.iter().flat_map(|tfile| (0..tfile.index.blocks.len()).map(move |block| Ok((tfile, block))));
        let (mut logs, mut owner, mut repeats) = (Vec::new(), None, HashMap::new());
        workers::ordered(
            blocks,
            |(tfile, block)| Ok((block, BlockLogs::of(tfile, block)?)),
            |(block, listing)| {
                if block == 0 || listing.owner.is_some() {
                    owner = listing.owner.map(Arc::from);
                }
                for log in listing.logs {
                    // Without a dot in the container, no two logs can have one name.
                    let (container, name) = (sanitize(&log.container.replace('.', "_")), sanitize(&log.name));
                    let count: &mut u64 = repeats.entry(format!("{container}.{name}")).or_default();
                    *count += 1;
                    let repeat = if *count > 1 { format!("~{count}") } else { String::new() };
                    logs.push(Named { file_name: format!("{container}{repeat}.{name}"), owner: owner.clone(), log });
                }
                check_split_count(logs.len() as u64)
            },
        )?;
        logs.sort_by(|a, b| a.file_name.cmp(&b.file_name));
        let this = Self { logs };
        this.faults().for_each(|fault| log::warn!("{}", fault.error));
        Ok(this)
    }

    fn named(&self, split: &Split) -> &Named {
        &self.logs[split.segments[0].file]
    }

    fn faults(&self) -> impl Iterator<Item = Fault> {
        let mut seen = HashSet::new();
        self.logs.iter().filter_map(move |Named { log, .. }| {
            let error = log.pieces.as_ref().err().filter(|error| seen.insert(error.to_string()))?;
            Some(Fault { bytes: Some(log.block.stored.clone()), ..Fault::new(log.block.file.path(), error.clone()) })
        })
    }

    /// The log that [`Table::descriptor`] described. Only its block is decoded.
    pub(crate) fn restore(descriptor: serde_json::Value, segments: &[Segment]) -> Result<Self> {
        let descriptor: LogDescriptor = serde_json::from_value(descriptor)?;
        let tfile = TFile::open(&SourceFile::stat_as_planned(descriptor.path.to_path(), descriptor.stamp)?)?;
        let block = tfile.index.blocks.iter().position(|block| block.stored.start == descriptor.block);
        let logs = block.map(|block| BlockLogs::of(&tfile, block)).transpose()?.unwrap_or_default().logs;
        let mut same = logs.into_iter().filter(|log| {
            *log.container == descriptor.container
                && log.name == descriptor.log
                && first_offset(log) == descriptor.offset
        });
        let log = same.next().filter(|_| matches!(segments, [Segment { file: 0, .. }]));
        let log = log.ok_or_else(|| Error::data("it does not hold the planned log")).in_file(tfile.file.path())?;
        Ok(Self { logs: vec![Named { file_name: String::new(), owner: None, log }] })
    }
}

fn first_offset(log: &Log) -> Option<u64> {
    Some(log.pieces.as_ref().ok()?.first()?.0.start.offset)
}

#[derive(Serialize, Deserialize)]
struct LogDescriptor {
    path: JsonPath,
    stamp: Stamp,
    block: u64,
    container: String,
    log: String,
    offset: Option<u64>,
}

/// `HOST_PORT`, without the time that a rolling upload adds.
fn node_name(file: &SourceFile) -> String {
    let name = file.path().file_name().unwrap_or_default().to_string_lossy();
    let is_time = |text: &str| text.len() > 5 && text.bytes().all(|byte| byte.is_ascii_digit());
    name.rsplit_once('_').filter(|(_, last)| is_time(last)).map_or(&*name, |(node, _)| node).to_owned()
}

fn not_rows() -> Error {
    Error::usage("YARN logs are files of bytes, not rows")
}

fn log_len(log: &Log) -> Option<u64> {
    Some(log.pieces.as_ref().ok()?.iter().map(|piece| piece.1).sum())
}

impl Table for Yarn {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn columns(&self) -> &[Column] {
        &[]
    }

    fn raw_suffix(&self) -> Option<&'static str> {
        Some("txt")
    }

    fn describe(&self) -> Result<Facts> {
        let describe = |Named { file_name, owner, log }: &Named| json!({"name": file_name, "bytes": log_len(log), "node": node_name(&log.block.file), "owner": owner});
        let mut facts = Facts::new();
        facts.insert("bytes".into(), self.logs.iter().filter_map(|named| log_len(&named.log)).sum::<u64>().into());
        facts.insert("logs".into(), self.logs.iter().map(describe).collect());
        Ok(facts)
    }

    fn plan(&self, request: &PlanRequest) -> Result<Vec<Split>> {
        request.refuse_record_options("YARN logs")?;
        if !matches!(request.cut, crate::plan::Cut::Size(_)) {
            return Err(Error::usage(
                "--splits and --split-rows are not for YARN logs, which have one split for each log",
            ));
        }
        Ok(self
            .logs
            .iter()
            .enumerate()
            .map(|(number, named)| Segment::of_bytes(number, 0, named.log.block.stored.clone()).into())
            .collect())
    }

    fn locate(&self, segment: &Segment) -> Result<Location> {
        let block = &self.logs[segment.file].log.block;
        Ok(Location::new(block.file.path(), &block.stored))
    }

    fn has_rows(&self) -> bool {
        false
    }

    fn count(&self, _split: &Split) -> Result<Counted> {
        Err(not_rows())
    }

    fn name(&self, split: &Split) -> Option<OsString> {
        Some(self.named(split).file_name.clone().into())
    }

    fn split_attributes(&self, split: &Split) -> Vec<(&'static str, String)> {
        let Named { owner, log, .. } = self.named(split);
        let always =
            [("node", node_name(&log.block.file)), ("container", log.container.to_string()), ("log", log.name.clone())];
        always.into_iter().chain(owner.as_ref().map(|owner| ("owner", owner.to_string()))).collect()
    }

    fn descriptor(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
        let log = &self.named(split).log;
        let descriptor = LogDescriptor {
            path: JsonPath::new(log.block.file.path()),
            stamp: log.block.file.stamp(),
            block: log.block.stored.start,
            container: log.container.to_string(),
            log: log.name.clone(),
            offset: first_offset(log),
        };
        Ok((serde_json::to_value(descriptor)?, vec![Segment { file: 0, ..split.segments[0].clone() }]))
    }

    fn reader(self: Arc<Self>, request: ScanRequest) -> Result<Box<dyn Scanner>> {
        if !request.raw || request.numbered || request.header {
            return Err(not_rows().advise("they take no --format, --columns, --header, id or tag"));
        }
        Ok(Box::new(LogScanner(self)))
    }

    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
        self.faults().for_each(report);
        Ok(())
    }
}

struct LogScanner(Arc<Yarn>);

impl LogScanner {
    /// The log's pieces from the one that starts at `from`, at most `count` of them.
    fn read(&self, split: &Split, from: Option<Position>, count: usize) -> Result<Pieces<'_>> {
        let log = &self.0.named(split).log;
        let all = log.pieces.as_ref().map_err(Error::clone)?;
        let pieces = &all[from.map_or(0, |from| all.partition_point(|piece| piece.0.start.offset < from.offset))..];
        let Some((first, _)) = pieces.first() else { return Ok(Box::new(std::iter::empty())) };
        let path = log.block.file.path();
        let mut records =
            Records::new(log.block.stream.open(first.start.offset, true).in_file(path)?, first.start.into());
        Ok(Box::new(pieces.iter().take(count).map(move |(range, len): &(Range<Position>, u64)| {
            let mut bytes = Buffer::with_capacity(*len as usize);
            ensure!(
                records.value(*len, Some(&mut bytes)).in_file(path)? == *len,
                "{}: a log ends early",
                path.display()
            );
            Ok(Piece::new(Span { segment: 0, range: range.clone() }, bytes))
        })))
    }
}

impl Scanner for LogScanner {
    fn columns(&self) -> &[Column] {
        &[]
    }

    fn files(&self, split: &Split) -> Vec<Arc<SourceFile>> {
        vec![Arc::clone(&self.0.named(split).log.block.file)]
    }

    fn pieces<'a>(&'a self, split: &'a Split) -> Pieces<'a> {
        or_fail(self.read(split, None, usize::MAX))
    }

    fn pieces_again<'a>(&'a self, split: &'a Split, spans: &'a [Span]) -> Pieces<'a> {
        or_fail(self.read(split, spans.first().map(|span| span.range.start), spans.len()))
    }

    fn is_sequential(&self, _split: &Split) -> bool {
        true
    }

    fn scan(&self, _split: &Split, _piece: Piece, _sink: &mut dyn Sink) -> Result<()> {
        Err(not_rows())
    }

    fn bytes(&self, _split: &Split, piece: Piece) -> Result<Buffer> {
        Ok(piece.open()?.1)
    }

    fn known(&self, split: &Split) -> Option<Result<Known>> {
        let pieces = self.0.named(split).log.pieces.clone();
        Some(pieces.map(|pieces| {
            Known::Pieces(pieces.into_iter().map(|(range, len)| (Span { segment: 0, range }, len)).collect())
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_the_file_is_never_a_path() {
        assert_eq!(
            ["../../etc/passwd", "a\nb\0", "", "@x~2", "stderr"].map(sanitize),
            ["%2E.%2F..%2Fetc%2Fpasswd", "a%0Ab%00", "%", "%40x%7E2", "stderr"]
        );
        let long = sanitize(&format!("{}.log", "é".repeat(200)));
        assert!(long.len() <= 111 && long.starts_with('%') && long.ends_with("é.log"));
    }
}
