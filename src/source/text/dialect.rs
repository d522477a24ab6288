//! The one way in which all the files of a table are read: what the options say, and for the rest what its first rows
//! leave no doubt about.

use serde::{Deserialize, Serialize};

use super::TextOptions;
use super::decoding::{Decoding, Top};
use super::input::Input;
use super::sniff::{CSV_DELIMITERS, HIVE_DELIMITER, Sample};
use super::syntax::Syntax;
use crate::error::{Context, ErrorKind, Result};

/// A writer escapes only where it must, so `\"` is looked for in this much text, from up to so many files.
const ESCAPE_SAMPLE: usize = 256 << 10;
const ESCAPE_FILES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Dialect {
    /// As it was typed, or as it is stored if it was found.
    pub(super) delimiter: Vec<u8>,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
    /// The unquoted field that is null.
    pub(super) null: Vec<u8>,
    /// Whether the file that it was found in is a `.csv`.
    pub(super) is_csv: bool,
    /// The number of fields in the first row.
    pub(super) width: usize,
    /// Another delimiter that fits the first rows as well. Then fields cannot be read.
    pub(super) rival: Option<u8>,
    /// The number of the first file that has rows.
    pub(super) first_file: Option<u64>,
}

/// What Pig has left beside a table's files.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PigHints {
    pub(super) has_schema: bool,
    pub(super) delimiter: Option<u8>,
}

/// A file that has rows.
struct Sampled<'a> {
    number: u64,
    input: &'a Input,
    decoding: Decoding,
    top: Top,
}

impl Dialect {
    /// `inputs` are the table's files, with their numbers.
    pub(super) fn find(inputs: &[(u64, Input)], options: &TextOptions, pig: PigHints) -> Result<Self> {
        let mut sampled = inputs.iter().filter_map(|(number, input)| sample(*number, input, options).transpose());
        let mut first = sampled.next().transpose()?;
        let input = first.as_ref().map(|first| first.input).or(inputs.first().map(|(_, input)| input));
        let is_csv = input.is_some_and(|input| input.suffix == "csv");
        let known_delimiter = options.delimiter.clone().or(pig.delimiter.map(|delimiter| vec![delimiter]));
        let is_taken = |byte: u8| known_delimiter.iter().chain(&options.record_delimiter).any(|it| it.contains(&byte));
        let quote = options.quote.unwrap_or((is_csv && !is_taken(b'"')).then_some(b'"'));
        let mut this = Self {
            delimiter: known_delimiter.clone().unwrap_or(vec![if is_csv { b',' } else { b'\t' }]),
            quote,
            // A quote that escapes itself is the usual doubling.
            escape: options.escape.flatten().filter(|escape| Some(*escape) != quote),
            null: Vec::new(),
            is_csv,
            width: 0,
            rival: None,
            first_file: first.as_ref().map(|first| first.number),
        };
        let is_open = known_delimiter.is_none();
        if let Some(first) = &mut first {
            if options.escape.is_none() && quote.is_some() && !is_taken(b'\\') {
                this.escape = this.needs_escape(first, sampled, options, is_open && is_csv)?.then_some(b'\\');
            }
            if is_open {
                this.choose_delimiter(first, options, pig);
            }
            this.width = first.top.sample().read(&this.syntax(&first.decoding, options)).width();
        }
        let is_dump = this.escape.is_some() && quote.is_none();
        let is_hive = this.delimiter == [HIVE_DELIMITER] && !pig.has_schema;
        this.null = options.null.clone().unwrap_or(if is_dump || is_hive { br"\N".to_vec() } else { Vec::new() });
        Ok(this)
    }

    /// The syntax of a file that is decoded in this way.
    pub(super) fn syntax(&self, decoding: &Decoding, options: &TextOptions) -> Syntax {
        let terminator = options.record_delimiter.clone();
        Syntax { delimiter: decoding.stored(&self.delimiter), quote: self.quote, escape: self.escape, terminator }
    }

    fn needs_escape<'a>(
        &self,
        first: &mut Sampled<'a>,
        others: impl Iterator<Item = Result<Sampled<'a>>>,
        options: &TextOptions,
        any_delimiter: bool,
    ) -> Result<bool> {
        let mut room = ESCAPE_SAMPLE;
        let mut shows_escape = |file: &mut Sampled<'_>| {
            // Damage further on is for the reader of the file to report.
            unless_damaged(file.top.window.fill(room)).in_file(file.input.path())?;
            let (sample, syntax) = (file.top.sample(), self.syntax(&file.decoding, options));
            room = room.saturating_sub(sample.bytes.len());
            let under = |delimiter: &u8| sample.needs_escape(&syntax.with_delimiter(*delimiter));
            let is_shown = if any_delimiter { CSV_DELIMITERS.iter().any(under) } else { sample.needs_escape(&syntax) };
            Ok((is_shown || room == 0).then_some(is_shown))
        };
        let mut answer: Result<Option<bool>> = shows_escape(first);
        let mut others = others.take(ESCAPE_FILES - 1);
        while matches!(answer, Ok(None))
            && let Some(file) = others.next()
        {
            answer = shows_escape(&mut file?);
        }
        Ok(answer?.unwrap_or(false))
    }

    fn choose_delimiter(&mut self, first: &Sampled<'_>, options: &TextOptions, pig: PigHints) {
        let (sample, syntax) = (first.top.sample(), self.syntax(&first.decoding, options));
        if self.is_csv {
            let verdict = sample.judge_csv(&syntax, options.skip_lines.is_none());
            (self.delimiter, self.rival) = (vec![verdict.delimiter], verdict.rival);
        }
        if options.is_lenient || !is_hive_text(&sample, &syntax, first.input) {
            return;
        }
        let usual = self.delimiter[0];
        if !sample.read(&syntax.with_delimiter(usual)).agrees_from(0) {
            (self.delimiter, self.rival) = (vec![HIVE_DELIMITER], None);
        } else if first.input.suffix == "txt" && !pig.has_schema {
            self.rival = Some(HIVE_DELIMITER);
        }
    }
}

/// Whether `\x01` stands between the fields. Hive does not escape line ends, so a part may have some short rows.
fn is_hive_text(sample: &Sample<'_>, syntax: &Syntax, input: &Input) -> bool {
    let reading = sample.read(&syntax.with_delimiter(HIVE_DELIMITER));
    reading.agrees_from(0) || reading.is_mostly_divided() && input.is_named_like_a_table()
}

/// `None` if the file has no rows. A damaged file counts as having none, because it fails only its own splits.
fn sample<'a>(number: u64, input: &'a Input, options: &TextOptions) -> Result<Option<Sampled<'a>>> {
    let read = || {
        let decoding = Decoding::of(input, options.encoding)?;
        Ok(Sampled { number, input, top: decoding.top(input, options)?, decoding })
    };
    let terminator = options.record_delimiter.clone();
    let lines = Syntax { delimiter: vec![b'\t'], quote: None, escape: None, terminator };
    Ok(unless_damaged(read()).in_file(input.path())?.filter(|file| !file.top.sample().is_blank(&lines)))
}

fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Data => Ok(None),
        outcome => outcome.map(Some),
    }
}
