//! Judging a file by its first rows: which delimiter they agree on, and whether a title stands above them.
//! Where that is not clear, the answer is a message that names the option to give, never a guess.

use super::TextOptions;
use super::syntax::{Quoting, Syntax};
use crate::error::{Error, Result};

const CANDIDATES: [u8; 4] = *b",;\t|";
const ROWS: usize = 50;
const TITLE_ROWS: usize = 10;

pub(super) struct Sample<'a> {
    pub(super) bytes: &'a [u8],
    /// Whether that is all of the file.
    pub(super) whole: bool,
    pub(super) has_header: bool,
    /// Lines that have been skipped already.
    pub(super) lines_before: u64,
}

pub(super) struct Verdict {
    pub(super) delimiter: u8,
    /// The number of fields in the first row of the table.
    pub(super) width: usize,
    pub(super) doubt: Option<Error>,
}

/// A row that is not blank.
struct Row {
    start: usize,
    end: usize,
    after_blank: bool,
    width: usize,
    /// Fields that are not empty.
    filled: usize,
    /// Fields that are in quotes.
    quoted: usize,
    tidy: bool,
}

/// The sample, under one delimiter.
struct Reading {
    delimiter: u8,
    rows: Vec<Row>,
}

impl Reading {
    fn width(&self) -> usize {
        self.rows.first().map_or(0, |row| row.width)
    }

    fn is_tidy(&self) -> bool {
        self.rows.iter().all(|row| row.tidy)
    }

    fn agrees_from(&self, first: usize) -> bool {
        self.rows
            .get(first)
            .is_some_and(|head| head.width > 1 && self.rows[first..].iter().all(|row| row.width == head.width))
    }

    /// The row that the table seems to start at, if that is not the first.
    fn after_title(&self, has_header: bool) -> Option<&Row> {
        let rows = &self.rows;
        // A spreadsheet pads its title with empty cells.
        if has_header && self.width() > 1 && rows[0].filled <= 1 {
            return rows.iter().take(TITLE_ROWS + 1).find(|row| row.filled > 1);
        }
        let is_title = |first: &usize| {
            let head = &rows[*first];
            let narrower = |row: &Row| {
                row.width == 1
                    || has_header && (row.width + 1 < head.width || head.after_blank && row.width != head.width)
            };
            rows[..*first].iter().all(narrower)
                && rows.get(first + 1).is_some_and(|next| next.width == head.width)
                && head.width > 1
        };
        let first = (1..rows.len().min(TITLE_ROWS + 1)).find(is_title)?;
        (has_header || self.agrees_from(first)).then(|| &rows[first])
    }
}

fn show(delimiter: u8) -> String {
    format!("'{}'", delimiter.escape_ascii())
}

impl Sample<'_> {
    fn read(&self, syntax: &Syntax, delimiter: u8) -> Reading {
        let syntax = Syntax { delimiter, ..syntax.clone() };
        let (mut records, mut rows, mut after_blank) = (syntax.records(self.bytes, self.whole), Vec::new(), false);
        while rows.len() < ROWS {
            let mut row =
                Row { start: records.at, end: records.at, after_blank, width: 0, filled: 0, quoted: 0, tidy: true };
            let record = records.next_fields(|field, quoting| {
                row.width += 1;
                row.filled += usize::from(field.len() > if quoting == Quoting::Bare { 0 } else { 2 });
                row.quoted += usize::from(quoting != Quoting::Bare);
                row.tidy &= quoting != Quoting::Untidy;
            });
            let Ok(Some(record)) = record else {
                // A first row longer than the sample is judged by its start.
                rows.extend((rows.is_empty() && row.width > 0).then_some(Row { width: row.width + 1, ..row }));
                break;
            };
            after_blank = record.content.is_empty();
            rows.extend((!after_blank).then_some(Row { end: record.end, ..row }));
        }
        Reading { delimiter, rows }
    }

    fn title(&self, syntax: &Syntax, reading: &Reading, start: usize) -> Verdict {
        let lines = syntax.lines();
        let mut records = lines.records(&self.bytes[..start], true);
        let count = self.lines_before + std::iter::from_fn(|| records.next_record().ok()?).count() as u64;
        let doubt = Error::data(format_args!(
            "the table seems to start at line {}, below a title; use --skip-lines {count}, or --skip-lines 0 to read every line",
            count + 1
        ));
        Verdict { delimiter: reading.delimiter, width: reading.width(), doubt: Some(doubt) }
    }

    /// Why a file with a header may not be the unquoted, tab-separated text that it is taken for by default.
    fn doubt_defaults(&self, syntax: &Syntax, reading: &Reading, options: &TextOptions) -> Option<Error> {
        let quoted = Syntax { quote: options.quote.unwrap_or(Some(b'"')), ..syntax.clone() };
        if options.delimiter.is_none() && reading.width() == 1 {
            let agrees = |delimiter: &u8| {
                let mut usable = [syntax, &quoted].into_iter().filter(|syntax| syntax.quote != Some(*delimiter));
                usable.any(|syntax| self.read(syntax, *delimiter).agrees_from(0))
            };
            if let Some(other) = CANDIDATES.into_iter().find(agrees).map(show) {
                return Some(Error::data(format_args!(
                    r"its header has no tab, but its rows agree on {other}; use --delimiter {other}, or '\t' for one column"
                )));
            }
        }
        if quoted.quote == syntax.quote || quoted.quote == Some(reading.delimiter) {
            return None;
        }
        // Quotes are common in values, so they count only around every name, or where they mend the rows' widths.
        let other = self.read(&quoted, reading.delimiter);
        let has_all_rows = other.rows.last().zip(reading.rows.last()).is_some_and(|(a, b)| a.end >= b.end);
        let mends = other.agrees_from(0) && !reading.agrees_from(0) && has_all_rows;
        let is_quoted = other.is_tidy() && (mends || other.rows.first()?.quoted == other.width());
        is_quoted.then(|| {
            Error::data(r#"its fields seem to be quoted; use --quote '"', or --quote none to keep the quotes as text"#)
        })
    }

    /// `syntax` has the delimiter that was given, or else tab.
    pub(super) fn judge(&self, syntax: &Syntax, is_csv: bool, options: &TextOptions) -> Result<Verdict> {
        let usable = |delimiter: &u8| Some(*delimiter) != syntax.quote;
        let candidates = || CANDIDATES.into_iter().filter(usable).map(|delimiter| self.read(syntax, delimiter));
        let choosing = is_csv && options.delimiter.is_none();
        let readings: Vec<Reading> =
            if choosing { candidates().collect() } else { vec![self.read(syntax, syntax.delimiter)] };
        let among = |test: &dyn Fn(&Reading) -> bool| {
            let any_tidy = readings.iter().any(|reading| test(reading) && reading.is_tidy());
            readings.iter().filter(|reading| test(reading) && reading.is_tidy() == any_tidy).collect::<Vec<_>>()
        };
        let mut likely = among(&|reading| reading.agrees_from(0));

        if options.skip_lines.is_none() && (self.has_header || choosing) {
            let suspects = if likely.is_empty() { among(&|_| true) } else { likely.clone() };
            // Excel's own way of naming the delimiter.
            let excel = self
                .bytes
                .starts_with(b"sep=")
                .then(|| suspects.iter().find(|reading| reading.agrees_from(1)))
                .flatten();
            let titled = excel.map(|reading| (*reading, &reading.rows[1]));
            let titled = titled.or_else(|| {
                suspects.iter().find_map(|reading| Some((*reading, reading.after_title(self.has_header)?)))
            });
            // One delimiter that the first row has and no later row contradicts is no title, whatever the others make of it.
            let ragged = |other: &&Reading| other.rows.iter().all(|row| row.width > 1) && other.rows.len() > 1;
            if let Some((reading, row)) = titled.filter(|(reading, _)| ragged(reading) || !suspects.iter().any(ragged))
            {
                return Ok(self.title(syntax, reading, row.start));
            }
        }
        if likely.is_empty() {
            likely = among(&|reading| reading.rows.iter().all(|row| row.width > 1) && reading.width() > 1);
        }
        if likely.is_empty() {
            likely = among(&|reading| reading.width() > 1);
        }
        if let [first, second, ..] = likely[..] {
            let (first, second) = (show(first.delimiter), show(second.delimiter));
            return Err(Error::usage(format_args!(
                "its fields could be separated by {first} or by {second}; say which with --delimiter"
            )));
        }
        let reading = likely.first().copied().unwrap_or(&readings[0]);
        let doubt = (self.has_header && !choosing).then(|| self.doubt_defaults(syntax, reading, options)).flatten();
        Ok(Verdict { delimiter: reading.delimiter, width: reading.width(), doubt })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(text: &str) -> String {
        let sample = Sample { bytes: text.as_bytes(), whole: true, has_header: true, lines_before: 0 };
        match sample.judge(
            &Syntax { delimiter: b'\t', quote: Some(b'"'), terminator: None },
            true,
            &TextOptions::default(),
        ) {
            Ok(Verdict { delimiter, doubt: None, .. }) => char::from(delimiter).to_string(),
            Ok(Verdict { doubt: Some(error), .. }) | Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_delimiter_is_the_one_that_the_rows_agree_on() {
        for (text, wanted) in [
            ("a;b\n1,5;2,5\n", ";"),
            ("\"a;b\",\"c;d\"\n", ","),
            ("a|b|c\n1\n2|3\n", "|"),
            ("a,b\n1,x;y,z\n2,x;y\n3,x;y\n", ","),
            ("a,b\n1,2,3\n4,5,6\n", ","),
            ("name\nx\n", ","),
        ] {
            assert_eq!(judge(text), wanted, "{text}");
        }
    }

    #[test]
    fn what_is_unclear_names_its_option() {
        for (text, wanted) in [
            ("a,b;c\n1,2;3\n", "',' or by ';'; say which with --delimiter"),
            ("Report; draft\n\na,b\n1,2\n", "--skip-lines 2,"),
            ("Sales,,\n,,\na,b,c\n1,2,3\n", "--skip-lines 2,"),
            ("Sales, 2024\na,b,c,d\n1,2,3,4\n", "--skip-lines 1,"),
            ("sep=;\na;b;c\n1;2;3\n", "--skip-lines 1,"),
        ] {
            assert!(judge(text).contains(wanted), "{text}: {}", judge(text));
        }
    }
}
