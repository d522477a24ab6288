//! Getting a view's splits out, as bytes or as values.

use std::io::Write;
use std::sync::Arc;

use super::View;
use crate::engine::{Buffer, Engine, Step};
use crate::error::{Context, Error, Result};
use crate::output::SplitEncoder;
use crate::plan::{Segment, Split};
use crate::scan::{Added, AddedValues, Constants, Prepend};
use crate::source::{Part, Piece, Pieces, Span};
use crate::value::{Batch, Sink, Value};

/// A piece, with the encoder of its split.
type Job = (Arc<dyn SplitEncoder>, Box<dyn Piece>);

type Jobs<'a> = Box<dyn Iterator<Item = Result<Job>> + Send + 'a>;

/// What every encoding of one split needs.
#[derive(Clone)]
pub(crate) struct PreparedSplit {
    split: Split,
    constants: Arc<[Constants]>,
    encoder: Arc<dyn SplitEncoder>,
}

/// Pieces that are being encoded, on every core and in order. It can stop after any of them, and go on later.
pub(crate) struct Encoding<'a> {
    engine: Arc<Engine>,
    jobs: Jobs<'a>,
    /// How many have been taken.
    taken: usize,
}

pub(crate) struct Encoded {
    /// Among the pieces of its [`Encoding`].
    pub(crate) number: usize,
    pub(crate) span: Span,
    pub(crate) bytes: Buffer,
}

impl Encoding<'_> {
    pub(crate) fn taken(&self) -> usize {
        self.taken
    }

    /// Does one piece, and then more until `should_stop`, which is told how many.
    /// `prepare` runs on the thread that encoded a piece, and
    /// `deliver` gets what that returns.
    pub(crate) fn run<T: Send>(
        &mut self,
        should_stop: impl Fn(usize) -> bool + Sync,
        prepare: impl Fn(Encoded) -> T + Sync,
        deliver: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<Step> {
        let (Self { engine, jobs, taken }, mut step) = (self, Step::Done);
        let first = *taken;
        let next_job = || {
            if *taken > first && should_stop(*taken - first) {
                step = Step::Again;
                return None;
            }
            *taken += 1;
            Some(jobs.next()?.map(|job| (*taken - 1, job)))
        };
        let encode = |(number, (encoder, piece)): (usize, Job)| {
            let span = piece.span();
            let bytes = encoder.encode(piece)?;
            engine.stats.bytes_rendered.add(bytes.len());
            Ok(prepare(Encoded { number, span, bytes }))
        };
        engine.ordered(std::iter::from_fn(next_job), encode, deliver)?;
        Ok(step)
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

/// A piece whose rows get the added columns as values.
struct PieceWithAdded {
    piece: Box<dyn Piece>,
    added: Arc<(Added, Vec<AddedValues>)>,
}

impl Piece for PieceWithAdded {
    fn span(&self) -> Span {
        self.piece.span()
    }

    fn scan(self: Box<Self>, next: &mut dyn Sink) -> Result<()> {
        self.piece.scan(&mut Prepend { added: &self.added.0, values: &self.added.1, next })
    }
}

impl View {
    /// By segment. Empty if no column is added.
    fn added_values(&self, number: usize, split: &Split) -> Result<Vec<AddedValues>> {
        let table = &self.source.table;
        let values = |segment: &Segment| {
            let location = self.added.has_tags().then(|| table.locate(segment)).transpose()?;
            Ok(self.added.values(self.plan.first + number, location.as_ref(), table.home(segment).file_number))
        };
        if self.added.any() { split.segments.iter().map(values).collect() } else { Ok(Vec::new()) }
    }

    /// What follows a split's header, if that is known without encoding it.
    pub(crate) fn parts(&self, split: &Split) -> Result<Option<Vec<(Part, u64)>>> {
        self.encoder.parts(split)
    }

    /// It takes time for each segment of the split.
    pub(crate) fn prepare(&self, number: usize) -> Result<PreparedSplit> {
        let split = self.split(number);
        let encoder = Arc::clone(&self.encoder).start(&split, &self.added_values(number, &split)?)?;
        Ok(PreparedSplit { constants: self.rows.constants(&split), split, encoder })
    }

    fn jobs(&self, prepared: &PreparedSplit, spans: Option<Vec<Span>>) -> Jobs<'static> {
        let PreparedSplit { split, constants, encoder } = prepared.clone();
        Box::new(self.rows.pieces(&split, constants, spans).map(move |piece| Ok((Arc::clone(&encoder), piece?))))
    }

    /// Of all of a split, or of some `spans` of it that follow one another.
    pub(crate) fn encoding(&self, prepared: &PreparedSplit, spans: Option<Vec<Span>>) -> Encoding<'static> {
        Encoding { engine: Arc::clone(self.engine()), jobs: self.jobs(prepared, spans), taken: 0 }
    }

    /// Writes splits end to end, using every core. They are the bytes of the mounted files, except that a header is
    /// written only once. If it fails, all that was written is right.
    pub fn write(
        &self,
        splits: impl IntoIterator<Item = usize, IntoIter: Send>,
        mut out: impl Write + Send,
    ) -> Result<()> {
        out.write_all(self.header()).within(|| "the output")?;
        self.write_rows(splits, out)
    }

    pub(crate) fn write_rows(
        &self,
        splits: impl IntoIterator<Item = usize, IntoIter: Send>,
        mut out: impl Write + Send,
    ) -> Result<()> {
        // One stream of pieces, so that the cores stay busy across small splits.
        let jobs = splits.into_iter().flat_map(|number| match self.prepare(number) {
            Ok(prepared) => self.jobs(&prepared, None),
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        let mut encoding = Encoding { engine: Arc::clone(self.engine()), jobs: Box::new(jobs), taken: 0 };
        encoding.run(|_| false, |piece| piece.bytes, |bytes| out.write_all(&bytes).within(|| "the output")).map(drop)
    }

    /// The pieces of a split, whose rows have all of [`columns`](Self::columns).
    pub(crate) fn pieces(&self, number: usize) -> Pieces {
        let split = self.split(number);
        let pieces = self.rows.pieces(&split, self.rows.constants(&split), None);
        if !self.added.any() {
            return pieces;
        }
        let added = self.added_values(number, &split).map(|values| Arc::new((self.added.clone(), values)));
        Box::new(pieces.map(move |piece| Ok(Box::new(PieceWithAdded { added: added.clone()?, piece: piece? }) as _)))
    }

    /// Calls `visit` with each row of a split, in order, on this thread. A row has the view's
    /// [`columns`](Self::columns). But in the `raw` format, which is the default for text, the table's own columns are
    /// one value: the stored line.
    pub fn scan(&self, split: usize, visit: impl FnMut(&[Value<'_>])) -> Result<()> {
        let mut visitor = Visitor(visit);
        self.pieces(split).try_for_each(|piece| piece?.scan(&mut visitor))
    }
}
