//! The inner loop: a batch of rows as text.
//!
//! Nearly all values are numbers, nulls and short plain strings. A tight loop writes those, with one bounds check on
//! each side for a value and everything in registers. It stops at anything else, which [`Writer`] then takes.

use super::added::Prefix;
use super::number;
use super::shape::Snippet;
use super::style::{Csv, Json, Nesting, Pig, Spelling, Style, Tsv};
use super::value::Writer;
use super::{Format, Renderer};
use crate::error::{Error, Result};
use crate::pool::Buffer;
use crate::row::{Batch, Sink, datum};
use crate::simd;

/// Strings are taken this much at a time. Most need one step, so their length costs no mispredicted branch.
const STEP: usize = 64;
const KEY: usize = 32;
const PREFETCH: usize = 12 << 10;
/// The longest string that the tight loop takes.
const SHORT: usize = 2 * STEP;
type Source = [u8; 3 + SHORT];
/// Room for a key, a short string with its quotes, and a delimiter.
const ROOM: usize = KEY + SHORT + 16;

/// Writes the datum at the start of `source` if it is simple. Returns its stored and its written length.
#[inline(always)]
fn simple<S: Style>(source: &Source, out: &mut [u8; SHORT + 8], spelling: &Spelling) -> Option<(usize, usize)> {
    fn payload<const N: usize>(source: &Source) -> [u8; N] {
        std::array::from_fn(|at| source[1 + at])
    }
    let (tag, quotes) = (source[0], usize::from(S::NESTING == Nesting::Json));
    if tag == datum::STRING {
        let len = usize::from(u16::from_be_bytes(payload(source)));
        if len > SHORT || S::is_awkward_length(len, spelling) {
            return None;
        }
        for (at, block) in (0..).step_by(STEP).zip(source[3..].as_chunks::<STEP>().0) {
            out[quotes + at..][..STEP].copy_from_slice(block);
            let clean = S::specials(block).trailing_zeros() as usize;
            if at + clean >= len {
                if quotes > 0 {
                    (out[0], out[1 + len]) = (b'"', b'"');
                }
                return Some((3 + len, len + 2 * quotes));
            }
            if clean < STEP {
                break;
            }
        }
        return None;
    }
    let window = out.first_chunk_mut()?;
    match tag {
        datum::INT => Some((5, number::short_integer(window, i32::from_be_bytes(payload(source)).into()))),
        datum::LONG => Some((9, number::short_integer(window, i64::from_be_bytes(payload(source))))),
        datum::DOUBLE => Some((9, number::short_double(window, f64::from_be_bytes(payload(source)))?)),
        datum::FLOAT => Some((5, number::short_float(window, f32::from_be_bytes(payload(source)))?)),
        datum::NULL if quotes > 0 => {
            window[..4].copy_from_slice(b"null");
            Some((1, 4))
        }
        datum::NULL if spelling.null.is_empty() => Some((1, 0)),
        _ => None,
    }
}

/// Writes up to `count` simple values from `at` on, each followed by the delimiter and, in JSON, after its key.
/// Moves `at` past them, and says how many they were.
#[inline(always)]
pub(super) fn simple_values<S: Style>(
    out: &mut Buffer,
    data: &[u8],
    at: &mut usize,
    count: usize,
    keys: Option<&[Snippet]>,
    (delimiter, spelling): (u8, &Spelling),
) -> usize {
    let (mut source, room) = (data.get(*at..).unwrap_or_default(), out.spare(ROOM));
    let (mut len, mut done) = (0, 0);
    while done < count
        && let Some(stored) = source.first_chunk()
        && let Some(window) = room.get_mut(len..len + ROOM)
    {
        let mut key_len = 0;
        if let Some(keys) = keys {
            let Some((key, short)) = keys.get(done).and_then(Snippet::short) else { break };
            window[..KEY].copy_from_slice(key);
            key_len = short;
        }
        let Some(window) = window[key_len..].first_chunk_mut() else { break };
        let Some((read, written)) = simple::<S>(stored, window, spelling) else { break };
        window[written] = delimiter;
        (source, len, done) = (&source[read..], len + key_len + written + 1, done + 1);
    }
    *at += data.len().saturating_sub(*at) - source.len();
    out.advance(len);
    done
}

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
    fn any_value<S: Style>(&mut self, data: &[u8], at: usize, column: usize) -> Result<usize> {
        if S::NESTING == Nesting::Json {
            if let Some(key) = self.renderer.keys.get(column) {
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
        let (json, Renderer { keys, spelling, .. }) = (S::NESTING == Nesting::Json, self.renderer);
        let mut column = 0;
        for run in &batch.runs {
            if column == 0 {
                if !self.prefixes.is_empty() {
                    self.prefix(batch);
                } else if json {
                    self.out.push(b'{');
                }
            }
            let (data, mut at, end) = (batch.data(run), run.start(), column + run.count as usize);
            // A block is far bigger than the caches. The next batch's rows are fetched while this one's are written.
            simd::prefetch(data, at + PREFETCH);
            simd::prefetch(data, at + PREFETCH + 64);
            loop {
                let keys = json.then(|| keys.get(column..).unwrap_or_default());
                column += simple_values::<S>(self.out, data, &mut at, end - column, keys, (S::DELIMITER, spelling));
                if column == end {
                    break;
                }
                at = self.any_value::<S>(data, at, column)?;
                column += 1;
            }
            run.check_end(at)?;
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
