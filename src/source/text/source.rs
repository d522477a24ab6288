//! A table of text as a [`Table`].

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use super::file::{RecordChunk, Settings, TextFile, Usage};
use super::scanner::TextScanner;
use super::signature::Compression;
use super::{Text, descriptor, plan};
use crate::codec::zstd_has_checksums;
use crate::error::{Context, Result};
use crate::plan::{Location, Plan, PlanRequest, Segment, Split};
use crate::source::{
    Counted, Facts, Fault, Home, Properties, RawForm, Rows, ScanRequest, Scanner, Table, partly_stored,
};
use crate::value::{Discard, schema_text};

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
        self.engine.ordered(file.chunks(segment, Usage::default())?, count, |rows| {
            total += rows;
            Ok(())
        })?;
        Ok(total)
    }
}

impl Table for Text {
    fn properties(&self) -> Properties {
        let Settings { options, dialect, .. } = &*self.settings;
        let mut context = Xxh3::new();
        (options.input_header, dialect).hash(&mut context);
        let rows_may_hold_line_ends =
            options.record_delimiter.is_some() || dialect.quote.is_some() || dialect.escape.is_some();
        Properties {
            columns: self.columns.clone(),
            partly_stored: partly_stored(&self.columns, self.variants.iter()),
            rows: Rows::Placed,
            has_positions: true,
            raw: Some(RawForm { suffix: self.suffix, rows_may_hold_line_ends }),
            context: context.finish(),
            ..Properties::default()
        }
    }

    fn headed(&self) -> Option<Result<Arc<dyn Table>>> {
        self.with_headers().map(|text| Ok(Arc::new(text?) as _))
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
        let describe = |file: &Arc<TextFile>| {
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

    fn plan(self: Arc<Self>, request: &PlanRequest) -> Result<Plan> {
        request.refuse_record_options("text")?;
        plan::plan(&self, request)
    }

    fn home(&self, segment: &Segment) -> Home<'_> {
        let file = &self.files[segment.file];
        Home { folder: file.input.path().parent().unwrap_or(file.input.path()), file_number: Some(file.number) }
    }

    fn locate(&self, segment: &Segment) -> Result<Location> {
        Ok(Location::new(self.files[segment.file].input.path(), &segment.bytes.clone().unwrap_or_default()))
    }

    fn count(&self, split: &Split) -> Result<Counted> {
        let rows = split.segments.iter().map(|segment| self.count_rows(segment)).sum::<Result<u64>>();
        Ok(Counted { first_row: None, rows: rows? })
    }

    fn descriptor(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
        descriptor::descriptor(self, split)
    }

    fn scanner(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn Scanner>> {
        self.check(request)?;
        Ok(Arc::new(TextScanner::new(self, request)?))
    }

    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
        let scanner = Arc::new(TextScanner::new(Arc::clone(&self), &ScanRequest::default())?);
        for (number, file) in self.files.iter().enumerate() {
            // Small splits let a bzip2 file be checked past its first damaged block.
            let is_cut = file.input.compression == Compression::Bzip2 && file.is_splittable();
            let mut last = String::new();
            for bytes in crate::plan::hadoop_pieces(file.input.len(), if is_cut { 4 << 20 } else { u64::MAX }) {
                let split = Split::from(Segment::of_bytes(number, 0, bytes.clone()));
                let pieces = Arc::clone(&scanner).pieces(&split, None);
                if let Err(error) = self.engine.ordered(pieces, |piece| piece.scan(&mut Discard), Ok)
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
