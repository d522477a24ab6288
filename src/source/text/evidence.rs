//! Evidence, in a row of a table, that the table is being misread. Nothing here does I/O.
//!
//! Nearly every row is passed on its width and on one search of its chunk for [`Suspects`].

use std::borrow::Cow;

use memchr::memmem;

use super::TextOptions;
use super::records::{Form, Record};
use super::suspects::{OTHER_DELIMITERS, Suspects};
use super::syntax::{Syntax, trailing_run};
use crate::error::{Error, Result};

/// How far past its line's end a quoted field is followed. A spreadsheet's longest cell is half of this.
pub(super) const LOOKAHEAD: usize = 256 << 10;

/// What a row shows.
#[derive(Clone, Debug)]
pub(super) struct Evidence {
    /// Where the row starts.
    pub(super) at: usize,
    /// The line ends after that and before this may be inside a row. It is `at` if only fields are in doubt.
    pub(super) until: usize,
    /// It names neither the file nor the line.
    pub(super) error: Error,
}

/// What to look for. An option that settles a question turns off the check that would ask it.
#[derive(Clone, Debug)]
pub(super) struct Checks {
    syntax: Syntax,
    utf16: bool,
    /// `\"` that only an escape explains.
    escaped_quote: bool,
    text_after_quote: bool,
    /// A quoted field that runs over a line end, where it is not taken for one.
    open_quote: bool,
    backslash_at_end: bool,
    null_mark: bool,
    /// The most fields that a row may fill.
    names: Option<usize>,
    /// Whether to pass what leaves the ends of rows sure.
    only_row_ends: bool,
    options: TextOptions,
}

impl Checks {
    /// For text that is not a table.
    pub(super) fn none(syntax: &Syntax) -> Self {
        Self {
            syntax: syntax.clone(),
            utf16: false,
            escaped_quote: false,
            text_after_quote: false,
            open_quote: false,
            backslash_at_end: false,
            null_mark: false,
            names: None,
            only_row_ends: false,
            options: TextOptions::default(),
        }
    }

    /// `null` is the null mark in force, and `names` the most fields that a row may have.
    pub(super) fn of_table(syntax: &Syntax, null: &[u8], names: Option<usize>, options: &TextOptions) -> Self {
        let may_be_escaped = options.escape.is_none() && syntax.escape.is_none();
        let is_quoted = syntax.quote.is_some();
        Self {
            syntax: syntax.clone(),
            utf16: options.encoding.is_none(),
            escaped_quote: may_be_escaped && is_quoted,
            text_after_quote: options.escape != Some(None),
            open_quote: if is_quoted { options.delimiter.is_none() } else { options.quote.is_none() },
            backslash_at_end: may_be_escaped,
            null_mark: options.escape.is_none() && options.null.is_none() && null.is_empty(),
            names: if options.ragged { None } else { names },
            only_row_ends: false,
            options: options.clone(),
        }
    }

    /// Only those that matter to someone who cuts or counts rows, and does not look inside them.
    pub(super) fn of_row_ends(&self) -> Self {
        Self { null_mark: false, names: None, only_row_ends: true, ..self.clone() }
    }

    /// Whether [`Checker::check`] must be given records that were read with their fields.
    pub(super) fn need_width(&self) -> bool {
        self.names.is_some() || self.syntax.quote.is_some() && self.open_quote
    }

    /// What could be evidence, other than a row's width and text after a quote.
    fn suspects(&self) -> Suspects {
        Suspects {
            backslashes: self.escaped_quote || self.backslash_at_end || self.null_mark,
            quotes: self.open_quote && self.syntax.quote.is_none(),
            nuls: self.utf16,
        }
    }

    pub(super) fn have_suspects(&self) -> bool {
        let Suspects { backslashes, quotes, nuls } = self.suspects();
        backslashes || quotes || nuls
    }

    pub(super) fn first_suspect(&self, text: &[u8]) -> Option<usize> {
        self.suspects().find(&self.syntax, text)
    }

    /// Whether the last of `records` can be judged only with the text after them.
    pub(super) fn need_lookahead(&self, records: &[u8]) -> bool {
        let quote = self.syntax.quote.unwrap_or(b'"');
        let ends_in_escaped_quote = || {
            let last = memchr::memrchr(quote, records).map_or(0, |at| at + 1);
            records[..last - trailing_run(&records[..last], quote)].ends_with(b"\\")
        };
        let ends_in_open_quote = || {
            last_lone_quote(records, quote).is_some_and(|at| {
                self.starts_field(records, at) && self.syntax.quote.is_none() || follows_other_delimiter(records, at)
            })
        };
        self.escaped_quote && ends_in_escaped_quote() || self.open_quote && ends_in_open_quote()
    }

    fn starts_field(&self, records: &[u8], at: usize) -> bool {
        let before = &records[..at];
        before.is_empty() || before.ends_with(&self.syntax.delimiter) || self.syntax.is_terminated(before)
    }

    /// For the rows in `records`. `after` is the text that follows, if [`need_lookahead`](Self::need_lookahead).
    pub(super) fn checker<'a>(&'a self, records: &'a [u8], after: &[u8]) -> Checker<'a> {
        let text = if after.is_empty() { Cow::Borrowed(records) } else { Cow::Owned([records, after].concat()) };
        let next_suspect = self.first_suspect(&text).unwrap_or(usize::MAX);
        let odd_width = usize::from(self.open_quote && self.syntax.quote.is_some());
        Checker { checks: self, text, next_suspect, widest: self.names.unwrap_or(usize::MAX), odd_width }
    }

    /// The evidence in the complete rows of `records`.
    pub(super) fn find_all(&self, records: &[u8], after: &[u8], whole: bool) -> Vec<Evidence> {
        let (mut checker, mut rows) = (self.checker(records, after), self.syntax.records(records, whole));
        let mut found = Vec::new();
        if checker.next_suspect == usize::MAX && self.names.is_none() && self.syntax.quote.is_none() {
            return found;
        }
        loop {
            match rows.next_shape() {
                Ok(Some(record)) => found.extend(checker.check(&record).err()),
                Ok(None) => return found,
                Err(error) => {
                    found.push(Evidence { at: rows.at, until: usize::MAX, error });
                    return found;
                }
            }
        }
    }
}

/// Checks the rows of one chunk, in order.
pub(super) struct Checker<'a> {
    checks: &'a Checks,
    text: Cow<'a, [u8]>,
    next_suspect: usize,
    widest: usize,
    /// 1 if rows of one field are to be looked at, and otherwise 0.
    odd_width: usize,
}

impl Checker<'_> {
    #[inline(always)]
    pub(super) fn check(&mut self, record: &Record) -> Result<(), Evidence> {
        let is_odd = record.is_untidy || record.width > self.widest || record.width == self.odd_width;
        if is_odd || record.end > self.next_suspect { self.examine(&record.clone()) } else { Ok(()) }
    }

    #[inline(never)]
    fn examine(&mut self, record: &Record) -> Result<(), Evidence> {
        let has_suspect = record.end > self.next_suspect;
        if has_suspect {
            let next = self.checks.first_suspect(&self.text[record.end..]);
            self.next_suspect = next.map_or(usize::MAX, |at| record.end + at);
        }
        let text = &self.text[..self.text.len().min(record.end + LOOKAHEAD)];
        let row = Row { checks: self.checks, text, record, content: &text[record.content.clone()] };
        if has_suspect {
            row.utf16()?;
            row.escaped_quote()?;
            row.backslash_at_end()?;
        }
        row.text_after_quote()?;
        row.open_quote()?;
        if has_suspect {
            row.spreadsheet_quotes()?;
            row.null_mark()?;
        }
        row.extra_fields()
    }
}

struct Row<'a> {
    checks: &'a Checks,
    /// What the row is in, and what follows it.
    text: &'a [u8],
    record: &'a Record,
    content: &'a [u8],
}

impl Row<'_> {
    fn found(&self, until: usize, message: impl std::fmt::Display) -> Result<(), Evidence> {
        Err(Evidence { at: self.record.content.start, until, error: Error::data(message) })
    }

    fn found_in_fields(&self, message: impl std::fmt::Display) -> Result<(), Evidence> {
        if self.checks.only_row_ends { Ok(()) } else { self.found(self.record.content.start, message) }
    }

    fn for_each_field(&self, mut visit: impl FnMut(&[u8], Form)) {
        let mut records = self.checks.syntax.records(self.content, true);
        records.next_fields(|range, form| visit(&self.content[range], form)).ok();
    }

    /// In UTF-16, every byte of ASCII has a NUL beside it: the line end, the delimiters, and most often the text.
    fn utf16(&self) -> Result<(), Evidence> {
        let (text, content) = (self.text, self.record.content.clone());
        if !self.checks.utf16 || memchr::memchr(0, self.content).is_none() {
            return Ok(());
        }
        let is_nul = |at: usize| text.get(at) == Some(&0);
        let has_nul = |at: usize| is_nul(at + 1) || is_nul(at.wrapping_sub(1));
        let separators: Vec<usize> = content.clone().filter(|at| b"\t,;|".contains(&text[*at])).collect();
        let nuls = memchr::memchr_iter(0, self.content).count() + usize::from(is_nul(content.end + 1));
        let is_last = content.end == self.record.end;
        let is_spaced = if separators.is_empty() { 3 * nuls > content.len() } else { nuls > separators.len() };
        let has_run = memmem::find(self.content, &[0; 3]).is_some();
        if nuls < 2
            || has_run
            || !is_spaced
            || !(is_last || has_nul(content.end))
            || !separators.into_iter().all(has_nul)
        {
            return Ok(());
        }
        self.found(
            self.record.end + 1,
            "it has the NULs of UTF-16; use --encoding utf-16le, as for Windows, or utf-16be, or --encoding none to \
             keep the bytes",
        )
    }

    fn escaped_quote(&self) -> Result<(), Evidence> {
        let start = self.record.content.start;
        let Some(quote) = self.checks.syntax.quote.filter(|_| self.checks.escaped_quote) else { return Ok(()) };
        if !memchr::memchr_iter(b'\\', self.content).any(|at| self.content.get(at + 1) == Some(&quote)) {
            return Ok(());
        }
        match only_an_escape_explains(&self.checks.syntax, &self.text[start..], self.record.end - start) {
            Some(len) => self.found(
                start + len,
                r"a backslash seems to hide a quote, as in Spark's CSV; use --escape '\', or --escape none to read it as text",
            ),
            None => Ok(()),
        }
    }

    fn backslash_at_end(&self) -> Result<(), Evidence> {
        if !self.checks.backslash_at_end || !self.content.ends_with(b"\\") {
            return Ok(());
        }
        let dump = self.options_for_a_dump();
        self.found(
            self.record.end + 1,
            format_args!(
                "a backslash stands before the line end; for a database dump use {dump}, and otherwise --escape none"
            ),
        )
    }

    fn options_for_a_dump(&self) -> &'static str {
        if self.checks.syntax.quote.is_some() { r"--quote none --escape '\'" } else { r"--escape '\'" }
    }

    fn text_after_quote(&self) -> Result<(), Evidence> {
        let Checks { syntax, options, .. } = self.checks;
        let Some(quote) = syntax.quote.filter(|_| self.checks.text_after_quote && self.record.is_untidy) else {
            return Ok(());
        };
        let mut advice = vec!["--quote none if quotes are ordinary text"];
        if options.delimiter.is_none() {
            advice.push("--delimiter if another one separates the fields");
        }
        if syntax.escape.is_none() {
            advice.push(r"--escape '\' if a backslash hides quotes");
        }
        let advice = advice.join(", ");
        let message = format!("text follows a closing quote; use {advice}, or --escape none to add it to the field");
        let is_balanced = memchr::memchr_iter(quote, self.content).count().is_multiple_of(2);
        if is_balanced { self.found_in_fields(message) } else { self.found(self.record.end + 1, message) }
    }

    fn open_quote(&self) -> Result<(), Evidence> {
        let syntax = &self.checks.syntax;
        let quote = syntax.quote.unwrap_or(b'"');
        let Some(opening) = last_lone_quote(self.content, quote).filter(|_| self.checks.open_quote) else {
            return Ok(());
        };
        let is_own_field = syntax.quote.is_none() && self.checks.starts_field(self.content, opening);
        let is_one_field = || memmem::find(&self.content[..opening], &syntax.delimiter).is_none();
        let is_field = is_own_field || follows_other_delimiter(self.content, opening) && is_one_field();
        if !is_field {
            return Ok(());
        }
        // The end of a field that is known to be quoted opens nothing.
        if syntax.quote.is_some() && self.content[0] == quote {
            return Ok(());
        }
        let Some(closing) = first_lone_quote(self.text, self.record.end, quote) else { return Ok(()) };
        let rest = &self.text[closing + 1..];
        let other = match (is_own_field, rest.first()) {
            (false, next) if syntax.is_field_end(rest) || next == Some(&self.content[opening - 1]) => {
                Some(self.content[opening - 1])
            }
            (true, _) if syntax.is_field_end(rest) => None,
            (true, Some(next)) if opening == 0 && OTHER_DELIMITERS.contains(next) => Some(*next),
            _ => return Ok(()),
        };
        let delimiter = other.map(|other| format!(" --delimiter '{}'", char::from(other))).unwrap_or_default();
        self.found(
            closing + 1,
            format_args!(
                "a quoted field seems to run over the line end; use --quote '{}'{delimiter}, or --quote none if quotes \
                 are ordinary text",
                char::from(quote)
            ),
        )
    }

    /// Where no quote is in force, quotes around a field are most often text. They are not if those inside are doubled,
    /// if they guard a comma or semicolon that is the delimiter, or a comma or tab in a line that a spreadsheet ended.
    fn spreadsheet_quotes(&self) -> Result<(), Evidence> {
        let Checks { syntax, open_quote, only_row_ends, .. } = self.checks;
        let &[delimiter @ (b'\t' | b',' | b';')] = &syntax.delimiter[..] else { return Ok(()) };
        if !open_quote || *only_row_ends || syntax.quote.is_some() {
            return Ok(());
        }
        let mut starts = memchr::memchr_iter(delimiter, self.content).map(|at| at + 1).chain([0]);
        if !starts.any(|at| self.content.get(at) == Some(&b'"')) {
            return Ok(());
        }
        let has_cr = self.text.get(self.record.content.end) == Some(&b'\r');
        let (quoted, mut is_needed) = (Syntax { quote: Some(b'"'), ..syntax.lines() }, false);
        let outcome = quoted.records(self.content, true).next_fields(|range, form| {
            let field = &self.content[range];
            is_needed |= match form {
                Form::QuotedEscaped => field.iter().any(|byte| *byte != b'"') && !field.contains(&delimiter),
                Form::Quoted if delimiter != b'\t' => field.contains(&delimiter),
                Form::Quoted => has_cr && memchr::memchr2(b',', b'\t', field).is_some(),
                _ => false,
            };
        });
        if !is_needed || outcome.is_err() || clean_rows(&quoted, self.content, self.content.len()).is_none() {
            return Ok(());
        }
        self.found_in_fields(
            r#"a field is quoted as spreadsheets quote it; use --quote '"', or --quote none to keep the quotes"#,
        )
    }

    fn null_mark(&self) -> Result<(), Evidence> {
        let is_mark = |at: usize| self.content.get(at + 1) == Some(&b'N');
        if !self.checks.null_mark || !memchr::memchr_iter(b'\\', self.content).any(is_mark) {
            return Ok(());
        }
        let mut has_mark = false;
        self.for_each_field(|field, _| has_mark |= field == br"\N");
        if !has_mark {
            return Ok(());
        }
        let dump = self.options_for_a_dump();
        self.found_in_fields(format_args!(
            r"a field is \N; to read it as null use --input-null '\N', for a database dump with no quotes {dump}, and to keep it as text --escape none"
        ))
    }

    fn extra_fields(&self) -> Result<(), Evidence> {
        let Some(names) = self.checks.names.filter(|names| self.record.width > *names) else { return Ok(()) };
        let (mut count, mut filled) = (0, 0);
        self.for_each_field(|field, form| {
            count += 1;
            if !form.is_empty(field.len()) {
                filled = count;
            }
        });
        if filled <= names {
            return Ok(());
        }
        let options = &self.checks.options;
        let open = [
            ("--delimiter", options.delimiter.is_none()),
            ("--quote", options.quote.is_none()),
            ("--escape", options.escape.is_none()),
            ("--skip-lines", options.skip_lines.is_none()),
        ];
        let open: Vec<_> = open.iter().filter(|(_, is_open)| *is_open).map(|(name, _)| *name).collect();
        let check = if open.is_empty() { String::new() } else { format!("check {}, or ", open.join(", ")) };
        let namer = if options.has_header() { "header" } else { "schema" };
        self.found_in_fields(format_args!(
            "it has {filled} fields, but the {namer} names {names}; {check}use --ragged to keep the rest as $N"
        ))
    }
}

fn follows_other_delimiter(text: &[u8], at: usize) -> bool {
    at > 0 && OTHER_DELIMITERS.contains(&text[at - 1])
}

/// The start of the last run of quotes that is odd in length. If a field is left open, this opens it.
fn last_lone_quote(mut text: &[u8], quote: u8) -> Option<usize> {
    loop {
        let end = memchr::memrchr(quote, text)? + 1;
        let run = trailing_run(&text[..end], quote);
        if run % 2 == 1 {
            return Some(end - run);
        }
        text = &text[..end - run];
    }
}

/// The first quote, at or after `from`, that is not doubled.
fn first_lone_quote(text: &[u8], mut from: usize, quote: u8) -> Option<usize> {
    loop {
        let at = from + memchr::memchr(quote, &text[from..])?;
        if text.get(at + 1) != Some(&quote) {
            return Some(at);
        }
        from = at + 2;
    }
}

/// How many bytes of `text` are rows whose quotes all stand where they should: the fewest that cover `len`.
fn clean_rows(syntax: &Syntax, text: &[u8], len: usize) -> Option<usize> {
    let (quote, mut records) = (syntax.quote?, syntax.records(text, true));
    while records.at < len {
        let mut has_stray_quote = false;
        let record = records.next_fields(|field, form| {
            has_stray_quote |= form == Form::Bare && text[field].contains(&quote);
        });
        if record.ok()??.is_untidy || has_stray_quote {
            return None;
        }
    }
    Some(records.at)
}

/// Whether the rows in the first `len` bytes of `text` are sound if a backslash hides quotes, and only then. If so,
/// where they end.
pub(super) fn only_an_escape_explains(syntax: &Syntax, text: &[u8], len: usize) -> Option<usize> {
    let end = clean_rows(&Syntax { escape: Some(b'\\'), ..syntax.clone() }, text, len)?;
    clean_rows(syntax, text, end).is_none().then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_in(text: &[u8], delimiter: &str, quote: Option<u8>) -> String {
        let syntax = Syntax { delimiter: delimiter.into(), quote, escape: None, terminator: None };
        let found = Checks::of_table(&syntax, b"", Some(3), &TextOptions::default()).find_all(text, &[], true);
        found.first().map_or_else(String::new, |evidence| evidence.error.to_string())
    }

    #[test]
    fn each_kind_of_evidence_names_its_option() {
        let tsv: [(&[u8], &str); 11] = [
            (b"1\t\"say \"\"hi\"\"\"\n", "as spreadsheets quote it"),
            (b"\"Lee, Jo\"\t1\r\n", "as spreadsheets quote it"),
            (b"1\t\"a\nb\"\t2\n", r#"--quote '"', or"#),
            (b"\"a \"\"\nb\"\n", r#"--quote '"', or"#),
            (b"1;\"a\nb\";2\n", r#"--quote '"' --delimiter ';'"#),
            (b"1\ta\\\nb\n", r"use --escape '\'"),
            (b"1\t\\N\n", "--input-null"),
            (b"1\t2\t3\t\t5\n", "5 fields, but the schema names 3"),
            (b"a\0\t\0b\0\n\0", "--encoding utf-16le"),
            (b"\0a\0\t\0b\0\n", "utf-16be"),
            (b"\x0e\x54\t\0\x4d\x52\n\0", "--encoding utf-16le"),
        ];
        for (text, wanted) in tsv {
            assert!(first_in(text, "\t", None).contains(wanted), "{}", text.escape_ascii());
        }
        for (text, wanted) in [
            ("1,\"5\\\"\",7\n2,\"x\",8\n", "a backslash seems to hide"),
            ("\"a\\\",b\",2\n", "a backslash seems to hide"),
            ("\"a\\\"\nb\",2\n", "a backslash seems to hide"),
            ("1,\"a\" ,2\n", "text follows a closing quote"),
            ("1;\"a\nb\";2\n", "--delimiter ';'"),
            ("1,\\N\n", "--quote none --escape"),
        ] {
            assert!(first_in(text.as_bytes(), ",", Some(b'"')).contains(wanted), "{text}");
        }
    }

    #[test]
    fn what_only_looks_like_evidence_passes() {
        for text in [
            "1\t\"open\n2\t\"also\n",
            "1\t\"a\" b\n",
            "\"Yes, do\"\t\"\"\n",
            "C:\\New\t\\Nx\n",
            "1\t2\t3\t\t\n",
            "a\t\0\n",
            "\0\n",
        ] {
            assert_eq!(first_in(text.as_bytes(), "\t", None), "", "{text:?}");
        }
        for text in ["\"C:\\dir\\\",5\n\"x\",6\n", "\"x\\\"\"\nmore\"\n", "\"\\N\",5\" pipe\n", "\"a;\"\n\"\nb\"\n"] {
            assert_eq!(first_in(text.as_bytes(), ",", Some(b'"')), "", "{text:?}");
        }
    }
}
