//! What a file's first rows show: whether it is a table, and whether the table's dialect fits it.

use super::TextOptions;
use super::dialect::Dialect;
use super::evidence::{Checks, Evidence};
use super::file_header::FileHeader;
use super::input::Input;
use super::sniff::{Reading, Sample};
use super::syntax::Syntax;
use crate::error::{Error, Result};

/// In a table of one column, fewer rows than this may agree on a delimiter by chance.
const TELLING_ROWS: usize = 10;

/// Errors here name the line, but not the file.
pub(super) struct FirstRows {
    /// For the rows of the file.
    pub(super) checks: Checks,
    /// Those of them that bear on where rows end.
    pub(super) end_checks: Checks,
    /// Why the header may be no header, or may be misread.
    pub(super) header_doubt: Option<Error>,
    /// Why the fields may be misread.
    pub(super) field_doubt: Option<Error>,
    /// Why any cut may fall inside a row.
    pub(super) cut_doubt: Option<Error>,
    /// The first row's line, if each row has only one field.
    pub(super) one_field: Option<u64>,
}

/// A file to be judged.
pub(super) struct Subject<'a> {
    pub(super) input: &'a Input,
    pub(super) number: u64,
    pub(super) file_header: &'a FileHeader,
    pub(super) dialect: &'a Dialect,
    pub(super) options: &'a TextOptions,
    /// The number of columns in the table's schema, or 0 if it has none.
    pub(super) schema_width: usize,
    /// The most fields that a row may have, if a schema sets a limit.
    pub(super) strict_width: Option<usize>,
}

/// A delimiter as it is written in an option.
pub(super) fn quoted(delimiter: &[u8]) -> String {
    format!("'{}'", delimiter.escape_ascii())
}

impl Subject<'_> {
    pub(super) fn judge(&self) -> Result<FirstRows> {
        let Self { input, file_header, options, .. } = *self;
        let top = file_header.decoding.top(input, options)?;
        let (sample, syntax) = (top.sample(), &file_header.syntax);
        let mut found = FirstRows {
            checks: Checks::none(syntax),
            end_checks: Checks::none(syntax),
            header_doubt: None,
            field_doubt: None,
            cut_doubt: None,
            one_field: None,
        };
        let title = self.title(&sample);
        if sample.has_header {
            found.header_doubt.clone_from(&title);
        }
        if options.is_lenient {
            found.field_doubt = title;
            return Ok(found);
        }
        let first_line = sample.lines_before + 1;
        let reading = sample.read(syntax);
        found.one_field = reading.has_one_field_from(0).then_some(first_line);
        if !self.is_table(&sample, &reading) {
            return Ok(found);
        }
        let names = file_header.header.as_ref().map(|header| header.names.len()).or(self.strict_width);
        found.checks = Checks::of_table(syntax, &file_header.null, names, options);
        found.end_checks = found.checks.of_row_ends();

        let with_line = |evidence: &Evidence| {
            let line = first_line + syntax.count_lines(&sample.bytes[..evidence.at]);
            evidence.error.within(format_args!("line {line}"))
        };
        let false_end = found.end_checks.find_all(sample.bytes, &[], sample.whole).into_iter().next();
        let in_header = || found.checks.find_all(sample.bytes, &[], sample.whole).into_iter().find(|it| it.at == 0);
        // A row that is misread from its first byte makes nonsense of anything else.
        let at_top = false_end.as_ref().filter(|evidence| evidence.at == 0).map(with_line);
        let in_fields = self.rival().or_else(|| {
            let doubt = self.other_delimiter(&sample, &reading).or_else(|| self.unheeded_quotes(&sample));
            doubt.map(|error| error.within(format_args!("line {first_line}")))
        });
        if sample.has_header {
            found.header_doubt = at_top.clone().or(title.clone());
            found.field_doubt = in_fields.or_else(|| in_header().as_ref().map(with_line));
        } else {
            found.field_doubt = at_top.or(title).or(in_fields);
        }
        found.cut_doubt = false_end.as_ref().map(with_line).or_else(|| syntax.quote.and(self.rival()));
        Ok(found)
    }

    /// Logs, prose, code and JSON are only lines, so nothing in them is evidence.
    fn is_table(&self, sample: &Sample<'_>, reading: &Reading) -> bool {
        let syntax = &self.file_header.syntax;
        if sample.has_header || self.schema_width > 0 || syntax.quote.is_some() {
            return true;
        }
        if self.input.suffix == "jsonl" {
            return false;
        }
        reading.is_mostly_divided()
            || self.input.is_named_like_a_table() && !sample.is_json()
            || sample.has_hidden_fields(syntax)
    }

    /// Whether it is a `.csv` in a table whose first file is not.
    fn is_stray_csv(&self) -> bool {
        self.input.suffix == "csv" && !self.dialect.is_csv
    }

    fn title(&self, sample: &Sample<'_>) -> Option<Error> {
        let syntax = &self.file_header.syntax;
        if self.options.skip_lines.is_some() {
            None
        } else if self.dialect.is_csv && self.options.delimiter.is_none() {
            sample.judge_csv(syntax, true).title
        } else {
            sample.has_header.then(|| sample.title(syntax)).flatten()
        }
    }

    fn rival(&self) -> Option<Error> {
        let (first, second) = (quoted(&self.dialect.delimiter), quoted(&[self.dialect.rival?]));
        Some(Error::usage(format_args!(
            "its fields could be separated by {first} or by {second}; say which with --delimiter"
        )))
    }

    fn other_delimiter(&self, sample: &Sample<'_>, reading: &Reading) -> Option<Error> {
        let (dialect, syntax) = (self.dialect, &self.file_header.syntax);
        let below_header = usize::from(sample.has_header);
        let is_first = dialect.first_file == Some(self.number);
        let is_telling = is_first || dialect.width > 1 || reading.len() >= TELLING_ROWS || self.is_stray_csv();
        if self.options.delimiter.is_some() || !is_telling {
            return None;
        }
        // A schema of one column says that there is no delimiter to find.
        if self.schema_width == 1 && reading.has_one_field_from(0) {
            return None;
        }
        let (other, _) = if reading.has_one_field_from(0) || sample.has_header && reading.width() == 1 {
            sample.other_delimiter(syntax, 0)?
        } else if reading.has_one_field_from(below_header) {
            sample.other_delimiter(syntax, below_header).filter(|(_, width)| *width == dialect.width)?
        } else if reading.width() != dialect.width {
            sample.other_delimiter(syntax, 0).filter(|(_, width)| *width == dialect.width)?
        } else {
            return None;
        };
        let under_other = Syntax { quote: Some(b'"'), ..syntax.with_delimiter(other) };
        let is_quoted = syntax.quote.is_none() && sample.read(&under_other).has_quoted_fields();
        let (ours, other, quote) =
            (quoted(&dialect.delimiter), quoted(&[other]), if is_quoted { " --quote '\"'" } else { "" });
        Some(Error::data(if is_first {
            format!(
                "its rows agree on {other}, not on {ours}; use --delimiter {other}{quote}, or --delimiter {ours} to keep them whole"
            )
        } else {
            format!(
                "its rows agree on {other}, but the table's first file is read with {ours}; read them separately, or give --delimiter"
            )
        }))
    }

    fn unheeded_quotes(&self, sample: &Sample<'_>) -> Option<Error> {
        let syntax = &self.file_header.syntax;
        let is_open = self.options.quote.is_none() && syntax.quote.is_none();
        (is_open
            && (sample.has_header && sample.seems_quoted(syntax)
                || self.is_stray_csv() && sample.bytes.contains(&b'"')))
        .then(|| {
            Error::data(r#"its fields seem to be quoted; use --quote '"', or --quote none to keep the quotes as text"#)
        })
    }
}
