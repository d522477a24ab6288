//! Judging a file by its first rows: which delimiter they agree on, and whether a title stands above them.
//! Where that is not clear, the answer is a message that names the option to give, never a guess.

use super::evidence::only_an_escape_explains;
use super::syntax::Syntax;
use crate::error::Error;

pub(super) const CSV_DELIMITERS: [u8; 4] = *b",;\t|";
pub(super) const HIVE_DELIMITER: u8 = 1;
pub(super) const ROWS: usize = 50;
const TITLE_ROWS: usize = 10;

pub(super) struct Sample<'a> {
    pub(super) bytes: &'a [u8],
    /// Whether that is all of the file.
    pub(super) whole: bool,
    pub(super) has_header: bool,
    /// Lines that have been skipped already.
    pub(super) lines_before: u64,
}

/// What the first rows of a CSV file say.
pub(super) struct Verdict {
    pub(super) delimiter: u8,
    /// Another delimiter that fits them as well.
    pub(super) rival: Option<u8>,
    pub(super) title: Option<Error>,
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
    /// Whether a delimiter follows some text, and so is more than indentation, in a line that is no comment or macro.
    is_divided: bool,
    tidy: bool,
}

/// The sample, under one syntax.
pub(super) struct Reading {
    delimiter: u8,
    rows: Vec<Row>,
}

impl Reading {
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// The number of fields in the first row.
    pub(super) fn width(&self) -> usize {
        self.rows.first().map_or(0, |row| row.width)
    }

    fn is_tidy(&self) -> bool {
        self.rows.iter().all(|row| row.tidy)
    }

    /// Whether the rows from this one on all have the same several fields.
    pub(super) fn agrees_from(&self, first: usize) -> bool {
        self.rows
            .get(first)
            .is_some_and(|head| head.width > 1 && self.rows[first..].iter().all(|row| row.width == head.width))
    }

    /// Whether three in four of the rows from this one on have several fields.
    fn is_wide_from(&self, first: usize) -> bool {
        4 * self.rows[first..].iter().filter(|row| row.width > 1).count() >= 3 * (self.rows.len() - first)
    }

    pub(super) fn has_quoted_fields(&self) -> bool {
        self.is_tidy() && self.rows.iter().any(|row| row.quoted > 0)
    }

    /// Whether there are rows from this one on, and each has one field.
    pub(super) fn has_one_field_from(&self, first: usize) -> bool {
        self.rows.len() > first && self.rows[first..].iter().all(|row| row.width == 1)
    }

    /// Whether the first row has several fields, and at least half of all do, unlike in a log, prose or code.
    pub(super) fn is_mostly_divided(&self) -> bool {
        let divided = self.rows.iter().filter(|row| row.is_divided).count();
        self.width() > 1 && divided > 0 && 2 * divided >= self.rows.len()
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
        (has_header && self.is_wide_from(first) || self.agrees_from(first)).then(|| &rows[first])
    }
}

/// The readings that pass `test`: the tidy ones, if there are any.
fn best(readings: &[Reading], test: impl Fn(&Reading) -> bool) -> Vec<&Reading> {
    let any_tidy = readings.iter().any(|reading| test(reading) && reading.is_tidy());
    readings.iter().filter(|reading| test(reading) && reading.is_tidy() == any_tidy).collect()
}

impl Sample<'_> {
    pub(super) fn read(&self, syntax: &Syntax) -> Reading {
        let mut records = syntax.records(self.bytes, self.whole);
        let (mut rows, mut after_blank) = (Vec::with_capacity(ROWS), false);
        while rows.len() < ROWS {
            let start = records.at;
            let mut row =
                Row { start, end: start, after_blank, width: 0, filled: 0, quoted: 0, is_divided: false, tidy: true };
            let record = records.next_fields(|field, form| {
                row.width += 1;
                row.is_divided |= row.filled > 0 && self.bytes[start] != b'#';
                row.filled += usize::from(!form.is_empty(field.len()));
                row.quoted += usize::from(form.is_quoted());
            });
            let Ok(Some(record)) = record else {
                // A first row longer than the sample is judged by its start.
                if rows.is_empty() && row.width > 0 {
                    rows.push(Row { width: row.width + 1, is_divided: row.filled > 0, ..row });
                }
                break;
            };
            after_blank = record.content.is_empty();
            if !after_blank {
                rows.push(Row { end: record.end, tidy: !record.is_untidy, ..row });
            }
        }
        Reading { delimiter: syntax.delimiter[0], rows }
    }

    /// Whether it has no rows, or only blank ones.
    pub(super) fn is_blank(&self, syntax: &Syntax) -> bool {
        let lines = syntax.lines();
        let mut records = lines.records(self.bytes, true);
        std::iter::from_fn(|| records.next_record().ok()?).all(|record| record.content.is_empty())
    }

    /// Whether each line is a JSON object or array.
    pub(super) fn is_json(&self) -> bool {
        let mut lines: Vec<_> = self.bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect();
        let unfinished = if self.whole { None } else { lines.pop() };
        let is_value = |line: &&[u8]| matches!(line, [] | [b'{', .., b'}'] | [b'[', .., b']']);
        lines.iter().all(is_value) && unfinished.is_none_or(|line| matches!(line, [] | [b'{' | b'[', ..]))
    }

    /// Whether the rows agree on several fields once line ends inside quotes, or after a backslash, are passed over.
    pub(super) fn has_hidden_fields(&self, syntax: &Syntax) -> bool {
        let agrees = |other: Syntax| {
            let reading = self.read(&other);
            reading.agrees_from(0) && reading.is_mostly_divided()
        };
        agrees(Syntax { quote: Some(b'"'), ..syntax.lines() })
            || agrees(Syntax { escape: Some(b'\\'), ..syntax.lines() })
    }

    /// Whether it has `\"` that only an escape explains, and nothing that an escape would spoil.
    pub(super) fn needs_escape(&self, syntax: &Syntax) -> bool {
        let Some(quote) = syntax.quote else { return false };
        if memchr::memmem::find(self.bytes, &[b'\\', quote]).is_none() {
            return false;
        }
        let escaped = Syntax { escape: Some(b'\\'), ..syntax.clone() };
        let len = if self.whole { self.bytes.len() } else { escaped.last_end(self.bytes) };
        only_an_escape_explains(syntax, self.bytes, len).is_some()
    }

    /// The line end of text with escapes and no quotes. Its writers escape only the one that they use, so any other
    /// is data.
    pub(super) fn line_end_of_dump(&self, syntax: &Syntax) -> &'static [u8] {
        if !self.bytes.contains(&b'\n') {
            return if self.bytes.contains(&b'\r') { b"\r" } else { b"\n" };
        }
        let ending_in = |end: &[u8]| Syntax { terminator: Some(end.to_vec()), ..syntax.clone() };
        let count = |end: &[u8]| {
            let syntax = ending_in(end);
            let mut records = syntax.records(self.bytes, false);
            std::iter::from_fn(|| records.next_record().ok()?).count()
        };
        let (all, crlf) = (count(b"\n"), count(b"\r\n"));
        let agrees = |end: &[u8]| self.read(&ending_in(end)).agrees_from(0);
        let is_crlf = crlf > 0 && (crlf == all || agrees(b"\r\n") && (2 * crlf > all || !agrees(b"\n")));
        if is_crlf { b"\r\n" } else { b"\n" }
    }

    /// The delimiter, other than that of `syntax`, on which the rows from `first` on agree, with or without quotes.
    /// With it comes the number of fields that it gives.
    pub(super) fn other_delimiter(&self, syntax: &Syntax, first: usize) -> Option<(u8, usize)> {
        let quoted = Syntax { quote: syntax.quote.or(Some(b'"')), ..syntax.clone() };
        let candidates = CSV_DELIMITERS.into_iter().chain([HIVE_DELIMITER]);
        candidates.filter(|other| syntax.delimiter != [*other] && quoted.quote != Some(*other)).find_map(|other| {
            let mut readings = [syntax, &quoted].into_iter().map(|syntax| self.read(&syntax.with_delimiter(other)));
            let agreeing = readings.find(|reading| reading.agrees_from(first))?;
            Some((other, agreeing.rows[first].width))
        })
    }

    /// Whether the fields seem to be quoted, though `syntax` has no quote.
    pub(super) fn seems_quoted(&self, syntax: &Syntax) -> bool {
        if syntax.delimiter.contains(&b'"') {
            return false;
        }
        // Quotes are common in values, so they count only around every name, or where they mend the rows' widths.
        let (plain, quoted) = (self.read(syntax), self.read(&Syntax { quote: Some(b'"'), ..syntax.clone() }));
        let has_all_rows = quoted.rows.last().zip(plain.rows.last()).is_some_and(|(a, b)| a.end >= b.end);
        let mends = quoted.agrees_from(0) && !plain.agrees_from(0) && has_all_rows;
        let wraps_names = self.has_header && quoted.rows.first().is_some_and(|names| names.quoted == names.width);
        quoted.is_tidy() && (mends || wraps_names)
    }

    /// The error for a table that starts below a title, under the one delimiter that it is known to have.
    pub(super) fn title(&self, syntax: &Syntax) -> Option<Error> {
        self.find_title(syntax, &[self.read(syntax)]).map(|(_, error)| error)
    }

    fn find_title(&self, syntax: &Syntax, readings: &[Reading]) -> Option<(u8, Error)> {
        let mut suspects = best(readings, |reading| reading.agrees_from(0));
        if suspects.is_empty() {
            suspects = best(readings, |_| true);
        }
        let below_title = |reading: &&'_ Reading| {
            // Excel's own way of naming the delimiter.
            if self.bytes.starts_with(b"sep=") && reading.agrees_from(1) {
                return Some(reading.rows[1].start);
            }
            reading.after_title(self.has_header).map(|row| row.start)
        };
        let (reading, start) = suspects.iter().find_map(|reading| Some((reading, below_title(reading)?)))?;
        // One delimiter that the first row has and no later row contradicts is no title, whatever the others make of it.
        let is_ragged = |other: &&Reading| other.rows.iter().all(|row| row.width > 1) && other.rows.len() > 1;
        if !is_ragged(reading) && suspects.iter().any(is_ragged) {
            return None;
        }
        let count = self.lines_before + syntax.count_lines(&self.bytes[..start]);
        let error = Error::data(format_args!(
            "the table seems to start at line {}, below a title; use --skip-lines {count}, or --skip-lines 0 to read every line",
            count + 1
        ));
        Some((reading.delimiter, error))
    }

    /// Chooses among the delimiters of CSV files. `may_have_title` is false if the user has said where the table starts.
    pub(super) fn judge_csv(&self, syntax: &Syntax, may_have_title: bool) -> Verdict {
        let usable = CSV_DELIMITERS.into_iter().filter(|delimiter| Some(*delimiter) != syntax.quote);
        let readings: Vec<Reading> = usable.map(|delimiter| self.read(&syntax.with_delimiter(delimiter))).collect();
        if may_have_title && let Some((delimiter, title)) = self.find_title(syntax, &readings) {
            return Verdict { delimiter, rival: None, title: Some(title) };
        }
        let mut likely = best(&readings, |reading| reading.agrees_from(0));
        if likely.is_empty() {
            likely = best(&readings, |reading| reading.rows.iter().all(|row| row.width > 1) && reading.width() > 1);
        }
        if likely.is_empty() {
            likely = best(&readings, |reading| reading.width() > 1 && (self.has_header || reading.is_mostly_divided()));
        }
        Verdict {
            delimiter: likely.first().map_or(readings[0].delimiter, |reading| reading.delimiter),
            rival: likely.get(1).map(|reading| reading.delimiter),
            title: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(text: &str) -> Sample<'_> {
        Sample { bytes: text.as_bytes(), whole: true, has_header: true, lines_before: 0 }
    }

    fn syntax(delimiter: u8, quote: Option<u8>, escape: Option<u8>) -> Syntax {
        Syntax { delimiter: vec![delimiter], quote, escape, terminator: None }
    }

    fn judge(text: &str) -> String {
        match sample(text).judge_csv(&syntax(b'\t', Some(b'"'), None), true) {
            Verdict { title: Some(error), .. } => error.to_string(),
            Verdict { delimiter, rival, .. } => [delimiter].into_iter().chain(rival).map(char::from).collect(),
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
            ("name\nTom\nx|y\nz|w\nJoe\n", ","),
            ("a,b;c\n1,2;3\n", ",;"),
        ] {
            assert_eq!(judge(text), wanted, "{text}");
        }
    }

    #[test]
    fn a_title_is_counted_in_lines() {
        for (text, wanted) in [
            ("Report; draft\n\na,b\n1,2\n", "--skip-lines 2,"),
            ("Sales,,\n,,\na,b,c\n1,2,3\n", "--skip-lines 2,"),
            ("Sales, 2024\na,b,c,d\n1,2,3,4\n", "--skip-lines 1,"),
            ("sep=;\na;b;c\n1;2;3\n", "--skip-lines 1,"),
        ] {
            assert!(judge(text).contains(wanted), "{text}: {}", judge(text));
        }
    }

    #[test]
    fn indentation_makes_no_fields() {
        let tsv = syntax(b'\t', None, None);
        let has_fields = |text| sample(text).read(&tsv).is_mostly_divided() || sample(text).has_hidden_fields(&tsv);
        assert!(["1\ta\n2\n", "\t1\t2\n", "a\\\nb\\\nc\t1\n", "\"a\nb\nc\"\t1\n"].into_iter().all(has_fields));
        assert!(
            ![
                "all:\n\tcc \\\n\t\t-o a\n",
                "\tat a.B\n\tat a.C\n",
                "one\ntwo\tthree\n",
                "#define\tA\t\\\n#define\tB\t1\n"
            ]
            .into_iter()
            .any(has_fields)
        );
    }

    #[test]
    fn a_dump_has_one_line_end() {
        for (text, wanted) in [
            ("1\ta\r\\\nb\n2\tc\rd\n", "\n"),
            ("1\ta\\\r\nb\r\n2\tc\r\n", "\r\n"),
            ("1\ta\nb\r\n2\tc\r\n", "\r\n"),
            ("1\ta\r2\tb\r", "\r"),
            ("1\ta\n2\tb\r\n3\tc\n", "\n"),
        ] {
            assert_eq!(sample(text).line_end_of_dump(&syntax(b'\t', None, Some(b'\\'))), wanted.as_bytes(), "{text:?}");
        }
    }
}
