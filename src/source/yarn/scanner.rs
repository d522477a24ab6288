//! The bytes of one log.

use std::sync::Arc;

use super::{Yarn, not_rows};
use crate::engine::Buffer;
use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::Records;
use crate::io::file::SourceFile;
use crate::plan::Split;
use crate::source::{Cost, Part, Piece, Pieces, RawBytes, Scanner, Span, or_fail, pieces_from};
use crate::value::{Column, Sink};

pub(super) struct LogScanner(pub(super) Arc<Yarn>);

struct LogPiece {
    span: Span,
    bytes: Buffer,
}

impl Piece for LogPiece {
    fn span(&self) -> Span {
        self.span.clone()
    }

    fn scan(self: Box<Self>, _sink: &mut dyn Sink) -> Result<()> {
        Err(not_rows())
    }

    fn into_bytes(self: Box<Self>) -> Result<Buffer> {
        Ok(self.bytes)
    }
}

impl LogScanner {
    fn read(&self, split: &Split, spans: Option<&[Span]>) -> Result<Pieces> {
        let log = &self.0.named(split).log;
        let mut wanted = log.pieces.as_deref().map_err(Error::clone)?;
        if let Some(spans @ [first, ..]) = spans {
            wanted = &wanted[wanted.partition_point(|(range, _)| range.start.offset < first.range.start.offset)..];
            wanted = &wanted[..spans.len().min(wanted.len())];
        }
        let Some((first, _)) = wanted.first() else { return Ok(Box::new(std::iter::empty())) };
        let file = Arc::clone(&log.block.file);
        let decoder = log.block.stream.open(first.start.offset, true).in_file(file.path())?;
        let (mut records, mut rest) = (Records::new(decoder, first.start.into()), Vec::from(wanted).into_iter());
        Ok(pieces_from(move || {
            let Some((range, len)) = rest.next() else { return Ok(None) };
            let mut bytes = Buffer::with_capacity(len as usize);
            let found = records.value(len, Some(&mut bytes)).in_file(file.path())?;
            ensure!(found == len, "{}: a log ends early", file.path().display());
            Ok(Some(LogPiece { span: Span { segment: 0, range }, bytes }))
        }))
    }
}

impl Scanner for LogScanner {
    fn columns(&self) -> &[Column] {
        &[]
    }

    fn files(&self, split: &Split) -> Vec<Arc<SourceFile>> {
        split.segments.iter().map(|segment| Arc::clone(&self.0.logs[segment.file].log.block.file)).collect()
    }

    fn cost(&self, _split: &Split) -> Cost {
        Cost { running_memory: 2 << 20, paused_memory: 1 << 20, is_sequential: true }
    }

    fn pieces(self: Arc<Self>, split: &Split, spans: Option<Vec<Span>>) -> Pieces {
        or_fail(self.read(split, spans.as_deref()))
    }

    fn raw(&self) -> Option<&dyn RawBytes> {
        Some(self)
    }
}

impl RawBytes for LogScanner {
    fn parts(&self, split: &Split) -> Result<Option<Vec<(Part, u64)>>> {
        let pieces = self.0.named(split).log.pieces.clone()?.into_iter();
        Ok(Some(pieces.map(|(range, len)| (Part::Encoded(Span { segment: 0, range }), len)).collect()))
    }
}
