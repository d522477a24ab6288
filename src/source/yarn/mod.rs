//! YARN's aggregated logs: a TFile from each node, shown as one file for each log of each container.

mod list;
mod scanner;

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::list::{BlockLogs, Log};
use self::scanner::LogScanner;
use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::{MAGIC, TFile};
use crate::io::file::{JsonPath, SourceFile, Stamp};
use crate::plan::{Cut, Location, Plan, PlanRequest, Segment, Split, check_split_count};
use crate::source::kinds::SourceKind;
use crate::source::text::FileStart;
use crate::source::{
    Counted, Facts, Fault, Home, Label, Listing, OnFault, Properties, RawForm, Restoring, ScanRequest, Scanner, Table,
};

pub(super) const KIND: SourceKind = SourceKind {
    name: "yarn",
    description: "YARN logs",
    recognises: is_node_file,
    open: |listing, _, on_fault| Ok(Arc::new(Yarn::open(listing, on_fault)?)),
    restore: |line| Ok(Arc::new(Yarn::restore(line)?)),
};

fn is_node_file(start: &FileStart) -> Result<bool> {
    if start.bytes.starts_with(&MAGIC) {
        return Ok(TFile::open(&start.file).is_ok_and(|tfile| *tfile.index.first_key == *list::VERSION_KEY));
    }
    if !start.is_compressed()? {
        refuse_ifile(start)?;
    }
    Ok(false)
}

/// An upload that has not finished.
pub(super) fn is_unfinished(file: &SourceFile) -> bool {
    file.path().extension().is_some_and(|extension| extension == "tmp")
}

/// IFile, the other aggregation format, starts and ends with the same SHA-256. One that is still being appended to
/// has only a companion file to show for it.
fn refuse_ifile(start: &FileStart) -> Result<()> {
    let (file, head) = (&start.file, &start.bytes[..start.bytes.len().min(32)]);
    let is_binary = str::from_utf8(head).is_err_and(|error| error.error_len().is_some());
    if file.len() >= 64 && is_binary && head.iter().collect::<HashSet<_>>().len() >= 20 {
        let mut companion = file.path().as_os_str().to_owned();
        companion.push("-checksum");
        ensure!(
            start.tail()? != head && !std::path::Path::new(&companion).exists(),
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
struct Yarn {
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
    fn open(listing: &Listing, on_fault: OnFault<'_>) -> Result<Self> {
        let mut tfiles = Vec::new();
        for FileStart { file, .. } in &listing.files {
            match TFile::open(file) {
                Ok(tfile) => tfiles.push(tfile),
                Err(error) => on_fault(Fault::new(file.path(), error))?,
            }
        }
        let blocks = tfiles.iter().flat_map(|tfile| (0..tfile.index.blocks.len()).map(move |block| Ok((tfile, block))));
        let (mut logs, mut owner, mut repeats) = (Vec::new(), None, HashMap::new());
        listing.engine.ordered(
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
    fn restore(Restoring { engine, descriptor, segments, .. }: Restoring<'_>) -> Result<Self> {
        let descriptor: LogDescriptor = serde_json::from_value(descriptor)?;
        let tfile = TFile::open(&SourceFile::stat_as_planned(engine, descriptor.path.to_path(), descriptor.stamp)?)?;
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
    fn properties(&self) -> Properties {
        Properties { raw: Some(RawForm { suffix: "txt", rows_may_hold_line_ends: false }), ..Properties::default() }
    }

    fn describe(&self) -> Result<Facts> {
        let describe = |Named { file_name, owner, log }: &Named| json!({"name": file_name, "bytes": log_len(log), "node": node_name(&log.block.file), "owner": owner});
        let mut facts = Facts::new();
        facts.insert("bytes".into(), self.logs.iter().filter_map(|named| log_len(&named.log)).sum::<u64>().into());
        facts.insert("logs".into(), self.logs.iter().map(describe).collect());
        Ok(facts)
    }

    fn plan(self: Arc<Self>, request: &PlanRequest) -> Result<Plan> {
        request.refuse_record_options("YARN logs")?;
        if request.rows.is_some() || !matches!(request.cut, Cut::Size(_)) {
            return Err(Error::usage(
                "--splits, --split-rows and --rows are not for YARN logs, which have one split for each log",
            ));
        }
        let split =
            |(number, named): (usize, &Named)| Segment::of_bytes(number, 0, named.log.block.stored.clone()).into();
        Ok(Plan::listed(self.logs.iter().enumerate().map(split).collect()))
    }

    fn home(&self, segment: &Segment) -> Home<'_> {
        let path = self.logs[segment.file].log.block.file.path();
        Home { folder: path.parent().unwrap_or(path), file_number: None }
    }

    fn locate(&self, segment: &Segment) -> Result<Location> {
        let block = &self.logs[segment.file].log.block;
        Ok(Location::new(block.file.path(), &block.stored))
    }

    fn count(&self, _split: &Split) -> Result<Counted> {
        Err(not_rows())
    }

    fn label(&self, split: &Split) -> Option<Label> {
        let Named { file_name, owner, log } = self.named(split);
        let mut attributes = vec![
            ("node", node_name(&log.block.file)),
            ("container", log.container.to_string()),
            ("log", log.name.clone()),
        ];
        attributes.extend(owner.as_ref().map(|owner| ("owner", owner.to_string())));
        Some(Label { name: file_name.into(), attributes })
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

    fn scanner(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn Scanner>> {
        if !request.is_verbatim() || request.header {
            return Err(not_rows().advise("they take no --format, --columns, --header, id or tag"));
        }
        Ok(Arc::new(LogScanner(self)))
    }

    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
        self.faults().for_each(report);
        Ok(())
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
