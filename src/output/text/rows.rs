//! A batch of rows as text.

use super::prefix::Prefix;
use super::shape::Snippet;
use super::simple::simple_values;
use super::style::{Csv, Json, Nesting, Pig, Style, Tsv};
use super::value::Writer;
use super::{Format, Renderer};
use crate::engine::Buffer;
use crate::error::{Error, Result};
use crate::simd;
use crate::value::{Batch, Sink, datum, number};

/// A little more than a batch takes of one block.
const PREFETCH: usize = 12 << 10;

pub(super) struct Rendering<'a> {
    renderer: &'a Renderer,
    prefixes: &'a [Prefix],
    out: &'a mut Buffer,
    writer: Writer<'a>,
    /// The rows of the batch that have been written whole.
    done: usize,
}

impl<'a> Rendering<'a> {
    pub(super) fn new(renderer: &'a Renderer, prefixes: &'a [Prefix], out: &'a mut Buffer) -> Self {
        Self { renderer, prefixes, out, writer: Writer::new(&renderer.spelling), done: 0 }
    }

    #[inline(never)]
    fn prefix(&mut self, batch: &Batch<'_>) {
        let origin = batch.origins[self.done];
        self.prefixes[origin.segment].write(self.out, origin.at);
    }

    /// Any one value, with its key and delimiter.
    #[inline(never)]
    fn any_value<S: Style>(&mut self, data: &[u8], at: usize, column: usize, keys: &[Snippet]) -> Result<usize> {
        if S::NESTING == Nesting::Json {
            if let Some(key) = keys.get(column) {
                key.write(self.out);
            } else {
                // A field of text that has no name.
                self.out.extend(b"\"$");
                number::integer(self.out, column as i64);
                self.out.extend(b"\":");
            }
        }
        let end = self.writer.value::<S>(self.out, data, at, || self.renderer.shape.field(column), 0)?;
        self.out.push(S::DELIMITER);
        Ok(end)
    }

    #[inline(always)]
    fn write_rows<S: Style>(&mut self, batch: &Batch<'_>) -> Result<()> {
        let (json, Renderer { keys: own_keys, appended_keys, spelling, .. }) =
            (S::NESTING == Nesting::Json, self.renderer);
        let mut column = 0;
        for run in &batch.runs {
            if column == 0 {
                if !self.prefixes.is_empty() {
                    self.prefix(batch);
                } else if json {
                    self.out.push(b'{');
                }
            }
            let (mut keys, own_column) = (own_keys, column);
            if json && run.is_appended {
                (keys, column) = (appended_keys, 0);
            }
            let (data, mut at, end) = (batch.data(run), run.start(), column + run.count as usize);
            // A block is far bigger than the caches. The next batch's rows are fetched while this one's are written.
            simd::prefetch(data, at + PREFETCH);
            simd::prefetch(data, at + PREFETCH + 64);
            loop {
                let next_keys = json.then(|| keys.get(column..).unwrap_or_default());
                column +=
                    simple_values::<S>(self.out, data, &mut at, end - column, next_keys, (S::DELIMITER, spelling));
                if column == end {
                    break;
                }
                at = self.any_value::<S>(data, at, column, keys)?;
                column += 1;
            }
            run.check_end(at)?;
            if json && run.is_appended {
                column = own_column;
            }
            if run.ends_row {
                self.out.truncate(self.out.len() - 1);
                self.out.extend(if json { b"}\n" } else { b"\n" });
                (column, self.done) = (0, self.done + 1);
            }
        }
        Ok(())
    }

    /// The same code is compiled twice: the instructions of processors since 2013 make it about a tenth faster.
    #[inline(never)]
    #[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
    fn styled<S: Style>(&mut self, batch: &Batch<'_>) -> Result<()> {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
            fn modern<S: Style>(this: &mut Rendering<'_>, batch: &Batch<'_>) -> Result<()> {
                this.write_rows::<S>(batch)
            }
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("movbe") {
                // SAFETY: the processor has every feature that `modern` is compiled for.
                return unsafe { modern::<S>(self, batch) };
            }
        }
        self.write_rows::<S>(batch)
    }

    fn raw(&mut self, batch: &Batch<'_>) -> Result<()> {
        for run in &batch.runs {
            if !self.prefixes.is_empty() {
                self.prefix(batch);
            }
            let data = batch.data(run);
            self.out.extend(&data[datum::content(data, run.start())?]);
            self.done += 1;
        }
        Ok(())
    }
}

impl Sink for Rendering<'_> {
    fn rows(&mut self, batch: &Batch<'_>) -> Result<(), (usize, Error)> {
        self.done = 0;
        let outcome = match self.renderer.format {
            Format::Tsv => self.styled::<Tsv>(batch),
            Format::Csv => self.styled::<Csv>(batch),
            Format::Jsonl => self.styled::<Json>(batch),
            Format::Pig => self.styled::<Pig>(batch),
            Format::Raw => self.raw(batch),
        };
        outcome.map_err(|error| (self.done, error))
    }
}
