//! Getting a view's splits out, as bytes or as values.

use std::io::Write;
use std::sync::Arc;

use super::View;
use crate::engine::{Buffer, stats, workers};
use crate::error::{Context, Error, Result};
use crate::output::text::{Format, Prefix};
use crate::plan::{Segment, Split};
use crate::source::{Known, Piece};
use crate::value::{Batch, Sink, Value};

/// Most pieces render to less than this.
const PIECE_TEXT: usize = 768 << 10;

/// One split, ready to be rendered piece by piece on any thread.
pub(crate) struct Rendition<'a> {
    view: &'a View,
    split: &'a Split,
    /// By segment. Empty if no column is added.
    prefixes: Vec<Prefix>,
}

impl Rendition<'_> {
    pub(crate) fn render(&self, piece: Piece) -> Result<Buffer> {
        let View { reader, renderer, .. } = self.view;
        let text = if self.view.is_verbatim() {
            reader.bytes(self.split, piece)?
        } else {
            let mut text = Buffer::with_capacity(PIECE_TEXT);
            reader.scan(self.split, piece, &mut renderer.sink(&self.prefixes, &mut text))?;
            text
        };
        stats::BYTES_RENDERED.add(text.len());
        Ok(text)
    }
}

/// Decodes rows for a function of the caller's.
struct Visitor<F>(F);

impl<F: FnMut(&[Value<'_>])> Sink for Visitor<F> {
    fn rows(&mut self, batch: &Batch<'_>) -> Result<(), (usize, Error)> {
        let mut values = Vec::new();
        batch.for_each_row(|_, datums| {
            values.clear();
            for datum in datums {
                values.push(Value::read(datum, 0)?.0);
            }
            (self.0)(&values);
            Ok(())
        })
    }
}

impl View {
    /// Whether splits are the source's own bytes.
    fn is_verbatim(&self) -> bool {
        self.format == Format::Raw && !self.renderer.added().any()
    }

    /// A way to the split's size that needs no rendering, if there is one.
    pub(crate) fn known(&self, split: usize) -> Result<Option<Known>> {
        self.is_verbatim().then(|| self.reader.known(self.split(split))).flatten().transpose()
    }

    pub(crate) fn rendition(&self, number: usize) -> Result<Rendition<'_>> {
        let (split, added) = (self.split(number), self.renderer.added());
        let prefix = |segment: &Segment| {
            let location = added.has_tags().then(|| self.source.locate(segment)).transpose()?;
            let (file, dialect) = (self.source.file_number(segment), self.reader.raw_dialect(Some(segment))?);
            self.renderer.prefix(self.plan.first + number, location.as_ref(), file, &dialect)
        };
        let prefixes = split.segments.iter().filter(|_| added.any()).map(prefix).collect::<Result<_>>()?;
        Ok(Rendition { view: self, split, prefixes })
    }

    /// Writes splits end to end, using every core. They are the bytes of the mounted files, except that a header is
    /// written only once. If it fails, all that was written is right.
    pub fn write(
        &self,
        splits: impl IntoIterator<Item = usize, IntoIter: Send>,
        mut out: impl Write + Send,
    ) -> Result<()> {
        out.write_all(&self.header).within(|| "the output")?;
        self.write_rows(splits, out)
    }

    pub(crate) fn write_rows(
        &self,
        splits: impl IntoIterator<Item = usize, IntoIter: Send>,
        mut out: impl Write + Send,
    ) -> Result<()> {
        // One stream of pieces, so that the cores stay busy across small splits.
        let pieces = splits.into_iter().flat_map(|number| {
            let rendition = self.rendition(number).map(Arc::new);
            self.reader.pieces(self.split(number)).map(move |piece| Ok((rendition.clone()?, piece?)))
        });
        workers::ordered(
            pieces,
            |(rendition, piece)| rendition.render(piece),
            |text| out.write_all(&text).within(|| "the output"),
        )
    }

    /// Calls `visit` with each row of a split, in order, on this thread. A row has the table's own columns, without
    /// those that options add. In the `raw` format, which is the default for text, it is one value: the stored line.
    pub fn scan(&self, split: usize, visit: impl FnMut(&[Value<'_>])) -> Result<()> {
        let (split, mut visitor) = (self.split(split), Visitor(visit));
        self.reader.pieces(split).try_for_each(|piece| self.reader.scan(split, piece?, &mut visitor))
    }
}
