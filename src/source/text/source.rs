//! A table of text as a [`Table`].

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::json;

use super::file::{Purpose, RecordChunk, TextFile};
use super::scanner::TextScanner;
use super::signature::Compression;
use super::{KIND, Text, descriptor, plan};
use crate::codec::zstd_has_checksums;
use crate::engine::workers;
use crate::error::{Context, Error, Result};
use crate::limits;
use crate::plan::{Location, PlanRequest, Segment, Split};
use crate::scan::Entry;
use crate::source::{Counted, Facts, Fault, ScanRequest, Scanner, Table};
use crate::value::{Batch, Column, Sink, Type, schema_text};

/// A sink for rows that are read only to see whether they can be.
struct Discard;

impl Sink for Discard {
    fn rows(&mut self, _batch: &Batch<'_>) -> Result<(), (usize, Error)> {
        Ok(())
    }
}

/// Whether damage to the file's first `frames` frames would be noticed. `None` if it is not compressed.
fn has_checksums(file: &TextFile, frames: u64) -> Result<Option<bool>> {
    match (file.input.compression, file.input.file()) {
        (Compression::Zstd, Some(source)) => zstd_has_checksums(source, frames).map(Some).in_file(source.path()),
        (compression, _) => Ok((compression != Compression::None).then_some(true)),
    }
}

impl Text {
    fn count_rows(&self, segment: &Segment) -> Result<u64> {
        let file = self.checked_file(segment, false)?;
        let (first_rows, mut total) = (file.first_rows()?, 0);
        let count = |records: RecordChunk| {
            let mut rows = 0;
            file.for_each_row(&records, &first_rows.end_checks, |_| {
                rows += 1;
                Ok(())
            })?;
            Ok(rows)
        };
        workers::ordered(file.chunks(segment, Purpose::default())?, count, |rows| {
            total += rows;
            Ok(())
        })?;
        Ok(total)
    }
}

impl Table for Text {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn special_column(&self, name: &str) -> Option<Entry> {
        let at: usize = name.strip_prefix('$')?.parse().ok().filter(|at| *at < limits::COLUMNS)?;
        let ty = self.columns.get(at).map_or(Type::String, |column| column.ty.clone());
        Some(Entry { column: Column::new(name, ty), path: vec![at], keys: None })
    }

    fn raw_suffix(&self) -> Option<&'static str> {
        Some(self.suffix)
    }

    fn is_quoted(&self) -> bool {
        let dialect = &self.settings.dialect;
        self.settings.options.record_delimiter.is_some() || dialect.quote.is_some() || dialect.escape.is_some()
    }

    fn with_header(&self) -> Option<Result<Arc<dyn Table>>> {
        self.headed().map(|text| Ok(Arc::new(text?) as _))
    }

    fn describe(&self) -> Result<Facts> {
        let (mut facts, dialect) = (Facts::new(), &self.settings.dialect);
        if let Some(first) = self.files.get(self.first_file()) {
            // Names are not shown if they may be wrong, nor is one delimiter of two.
            self.check_file(first, self.header.is_some() || dialect.rival.is_some())?;
        }
        if self.columns.is_empty() {
            facts.insert("schema".into(), schema_text(&self.positional_columns()?).into());
        }
        let show = |bytes: &[u8]| match str::from_utf8(bytes) {
            Ok(text) if !text.contains(char::is_control) => text.to_owned(),
            _ => bytes.escape_ascii().to_string(),
        };
        facts.insert("delimiter".into(), show(&dialect.delimiter).into());
        facts.insert("quote".into(), json!(dialect.quote.map(|quote| show(&[quote]))));
        facts.insert("escape".into(), json!(dialect.escape.map(|escape| show(&[escape]))));
        facts.insert("null".into(), show(&dialect.null).into());
        facts.insert("bytes".into(), self.files.iter().map(|file| file.input.len()).sum::<u64>().into());
        let describe = |file: &TextFile| {
            Ok(json!({
                "path": file.input.path().to_string_lossy(),
                "bytes": file.input.len(),
                "codec": file.input.compression.name(),
                "splittable": file.is_splittable(),
                "checksum": has_checksums(file, 1)?.unwrap_or(false),
            }))
        };
        facts.insert("files".into(), self.files.iter().map(describe).collect::<Result<_>>()?);
        Ok(facts)
    }

    fn plan(&self, request: &PlanRequest) -> Result<Vec<Split>> {
        request.refuse_record_options("text")?;
        plan::plan(self, request.cut)
    }

    fn hash_context(&self, mut hasher: &mut dyn Hasher) {
        (self.settings.options.input_header, &self.settings.dialect).hash(&mut hasher);
    }

    fn locate(&self, segment: &Segment) -> Result<Location> {
        Ok(Location::new(self.files[segment.file].input.path(), &segment.bytes.clone().unwrap_or_default()))
    }

    fn count(&self, split: &Split) -> Result<Counted> {
        let rows = split.segments.iter().map(|segment| self.count_rows(segment)).sum::<Result<u64>>();
        Ok(Counted { first_row: None, rows: rows? })
    }

    fn file_number(&self, segment: &Segment) -> Option<u64> {
        Some(self.files[segment.file].number)
    }

    fn descriptor(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
        descriptor::descriptor(self, split)
    }

    fn reader(self: Arc<Self>, request: ScanRequest) -> Result<Box<dyn Scanner>> {
        self.check(&request)?;
        Ok(Box::new(TextScanner::new(self, &request)?))
    }

    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
        let request =
            ScanRequest { entries: None, raw: false, numbered: false, header: false, merge: false, revisited: false };
        let reader = TextScanner::new(Arc::clone(&self), &request)?;
        for (number, file) in self.files.iter().enumerate() {
            // Small splits let a bzip2 file be checked past its first damaged block.
            let is_cut = file.input.compression == Compression::Bzip2 && file.is_splittable();
            let mut last = String::new();
            for bytes in crate::plan::hadoop_pieces(file.input.len(), if is_cut { 4 << 20 } else { u64::MAX }) {
                let split = Split::from(Segment::of_bytes(number, 0, bytes.clone()));
                let scan = |piece| reader.scan(&split, piece, &mut Discard);
                if let Err(error) = workers::ordered(reader.pieces(&split), scan, Ok)
                    && std::mem::replace(&mut last, error.to_string()) != last
                {
                    report(Fault { bytes: Some(bytes), ..Fault::new(file.input.path(), error) });
                }
            }
            if last.is_empty() && has_checksums(file, u64::MAX)? == Some(false) {
                log::warn!(
                    "{}: it was written with no checksum, so damage can pass unseen",
                    file.input.path().display()
                );
            }
        }
        Ok(())
    }
}
