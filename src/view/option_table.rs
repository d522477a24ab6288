//! The one list of the VIEW options. The command line, `-o` lists, `@option+value` directories, the man pages and
//! [`Options::parse`] all follow from it.

use std::ffi::OsString;

use super::Options;
use super::spelling::{
    parse_count, parse_delimiter, parse_encoding, parse_ends, parse_optional_byte, parse_positive, parse_rows,
    parse_size, parse_terminator,
};
use crate::error::{Error, Result};
use crate::output::{BytesAs, Format};
use crate::source::Kind;

/// Where an option applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// How many splits there are. Only one of these can be given.
    Cut,
    /// Which rows they have, and in what order.
    Plan,
    /// What a row has.
    Rows,
    /// How it is written as text.
    Output,
    /// How any source is read. This and those below are settled when a source is mounted or a plan is saved.
    Source,
    /// How any text is read.
    Text,
    /// How text with delimited fields is read.
    Delimited,
}

/// A value that an option can have, and its help.
pub(crate) type Choice = (&'static str, &'static str);

pub(crate) struct ViewOption {
    pub(crate) name: &'static str,
    /// As in Pig.
    pub(crate) alias: Option<&'static str>,
    /// `None` for a flag.
    pub(crate) value_name: Option<&'static str>,
    /// Whether its value is likely to start with a hyphen.
    pub(crate) allows_hyphen: bool,
    pub(crate) choices: fn() -> Vec<Choice>,
    pub(crate) scope: Scope,
    pub(crate) help: &'static str,
    set: fn(&mut Options, &str) -> Result<(), String>,
    pub(super) is_given: fn(&Options) -> bool,
}

macro_rules! flag {
    ($name:literal, $scope:ident, $group:ident.$field:ident, $help:literal) => {
        ViewOption {
            name: $name,
            alias: None,
            value_name: None,
            allows_hyphen: false,
            choices: Vec::new,
            scope: Scope::$scope,
            help: $help,
            set: |options, _| {
                options.$group.$field = true;
                Ok(())
            },
            is_given: |options| options.$group.$field,
        }
    };
}

macro_rules! option {
    ($name:literal, $value:literal, $scope:ident, $group:ident.$field:ident, $parse:ident, $help:literal) => {
        ViewOption {
            name: $name,
            alias: None,
            value_name: Some($value),
            allows_hyphen: false,
            choices: Vec::new,
            scope: Scope::$scope,
            help: $help,
            set: |options, text| $parse(text).map(|value| options.$group.$field = Some(value)),
            is_given: |options| options.$group.$field.is_some(),
        }
    };
}

#[rustfmt::skip]
pub(crate) const VIEW_OPTIONS: &[ViewOption] = &[
    option!("split-size", "SIZE", Cut, plan.split_size, parse_size,
        "Cut each file into splits of this many stored bytes [default: 64M]"),
    option!("splits", "N", Cut, plan.splits, parse_positive,
        "Make exactly N splits: even in rows for a table, in bytes for text"),
    option!("split-rows", "N", Cut, plan.split_rows, parse_positive,
        "Make splits of N rows each"),
    option!("rows", "A..B", Plan, plan.rows, parse_rows,
        "Only rows A to B-1, counting from 0; either end may be left out"),
    option!("keys", "LOW..HIGH", Plan, plan.keys, parse_ends,
        "Only rows of a sorted table with LOW <= first sort column < HIGH").allowing_hyphen(),
    flag!("merge", Plan, plan.merge,
        "Merge sorted tables into one stream in key order"),
    option!("cut-group", "NAME", Plan, plan.cut_group, any_text,
        "Cut this column group instead of the biggest"),
    option!("columns", "LIST", Rows, rows.columns, any_text,
        "Only these columns, record fields and map keys: a,r.x,m#{k|j}; in text also $0"),
    option!("format", "FORMAT", Output, rows.format, parse_format,
        "How to write rows [default: tsv for tables, raw for text]").among(formats),
    flag!("header", Rows, rows.header,
        "Start every split with the column names"),
    option!("null", "TEXT", Output, rows.null, any_text,
        "What to write for null in tsv and csv [default: nothing]").allowing_hyphen(),
    option!("bytes", "HOW", Rows, rows.bytes, parse_bytes_as,
        "How to write bytes values [default: base64 inside JSON, else text]").among(ways_of_bytes),
    option!("shuffle-key", "SEED", Rows, rows.shuffle_key, any_text,
        "Add shuffle_key, a hash of SEED and the row id; sort on it to shuffle"),
    flag!("row-id", Rows, rows.row_id,
        "Add row_id: unique, rising, and the same under every plan"),
    flag!("tag-split", Rows, rows.tag_split,
        "Add split_info: file:PATH#INDEX#OFFSET#LENGTH").or("tagSplit"),
    flag!("tag-path", Rows, rows.tag_path,
        "Add INPUT_FILE_PATH").or("tagPath"),
    flag!("tag-file", Rows, rows.tag_file,
        "Add INPUT_FILE_NAME").or("tagFile"),
    option!("kind", "KIND", Source, source.kind, parse_kind,
        "What the sources are [default: found from their contents]").among(kinds),
    option!("schema", "SCHEMA", Source, source.schema, any_text,
        "Names and types of the stored columns, as in a:int,b:string; a value that does not fit is an error"),
    flag!("no-partitions", Source, source.no_partitions,
        "Make no columns of NAME=VALUE folders"),
    option!("delimiter", "TEXT", Delimited, source.delimiter, parse_delimiter,
        "What stands between fields of text [default: what the first rows leave no doubt about; else tab]").allowing_hyphen(),
    option!("quote", "C", Delimited, source.quote, parse_optional_byte,
        "The byte that quotes a field, or none [default: \" for .csv, else none]"),
    option!("escape", "C", Delimited, source.escape, parse_optional_byte,
        "The byte that hides a quote inside quotes or, with no quote, any byte; or none [default: \\ if the first rows need it]"),
    option!("input-null", "TEXT", Delimited, source.input_null, any_text,
        "The unquoted field that is null [default: \\N for Hive and database dumps, else an empty one]").allowing_hyphen(),
    flag!("ragged", Delimited, source.ragged,
        "Keep fields past the header's last name, as $N"),
    flag!("input-header", Delimited, source.input_header,
        "The first line of each file names the columns, and is not a row"),
    flag!("no-input-header", Text, source.no_input_header,
        "The first line of each file is a row"),
    option!("skip-lines", "N", Text, source.skip_lines, parse_count,
        "Pass over N title lines at the top of each file"),
    option!("record-delimiter", "TEXT", Delimited, source.record_delimiter, parse_terminator,
        "What ends a row [default: LF, CRLF or a lone CR]").allowing_hyphen(),
    option!("encoding", "LABEL", Text, source.encoding, parse_encoding,
        "Turn text in this encoding into UTF-8, or none [default: only where a UTF-16 BOM says so]"),
];

#[expect(clippy::unnecessary_wraps, reason = "it is one of the parsers")]
fn any_text(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}

fn formats() -> Vec<Choice> {
    let help = |format| match format {
        Format::Tsv => "One line a row; tab, LF, CR and backslash are escaped",
        Format::Csv => "RFC 4180, with LF",
        Format::Jsonl => "One JSON object a row",
        Format::Pig => "As PigStorage writes it, with nothing escaped",
        Format::Raw => "Text as it is stored",
    };
    Format::ALL.map(|format| (format.name(), help(format))).into()
}

fn ways_of_bytes() -> Vec<Choice> {
    vec![("text", "As they are"), ("base64", "In base64")]
}

fn kinds() -> Vec<Choice> {
    Kind::ALL.iter().map(|kind| (kind.name, "")).collect()
}

/// Which of `choices` it is, in any letter case.
fn choose(text: &str, choices: &[Choice]) -> Result<usize, String> {
    let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
    names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(text))
        .ok_or_else(|| format!("it must be one of {}", names.join(", ")))
}

fn parse_format(text: &str) -> Result<Format, String> {
    Ok(Format::ALL[choose(text, &formats())?])
}

fn parse_bytes_as(text: &str) -> Result<BytesAs, String> {
    Ok([BytesAs::Text, BytesAs::Base64][choose(text, &ways_of_bytes())?])
}

fn parse_kind(text: &str) -> Result<Kind, String> {
    Ok(Kind::ALL[choose(text, &kinds())?])
}

impl ViewOption {
    const fn or(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    const fn among(self, choices: fn() -> Vec<Choice>) -> Self {
        Self { choices, ..self }
    }

    const fn allowing_hyphen(self) -> Self {
        Self { allows_hyphen: true, ..self }
    }

    fn named(name: &str) -> Result<&'static Self> {
        let found = VIEW_OPTIONS.iter().find(|option| option.name == name || option.alias == Some(name));
        found.ok_or_else(|| {
            let likeness = |option: &&Self| strsim::jaro(name, option.name);
            let nearest =
                VIEW_OPTIONS.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|it| likeness(it) > 0.7);
            let advice = nearest.map(|near| format!("; did you mean '--{}'?", near.name)).unwrap_or_default();
            Error::usage(format_args!("unexpected argument '--{name}'{advice}"))
        })
    }

    fn shown(&self) -> String {
        self.value_name.map_or_else(|| format!("'--{}'", self.name), |value| format!("'--{} <{value}>'", self.name))
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let are_headers = [self, other].iter().all(|option| option.name.ends_with("input-header"));
        self.scope == Scope::Cut && other.scope == Scope::Cut || are_headers
    }

    /// A flag's `value` is ignored.
    pub(crate) fn apply(&self, options: &mut Options, value: &str) -> Result<()> {
        let shown = self.shown();
        if (self.is_given)(options) {
            return Err(Error::usage(format_args!("the argument {shown} cannot be used multiple times")));
        }
        if let Some(other) = VIEW_OPTIONS.iter().find(|other| self.conflicts_with(other) && (other.is_given)(options)) {
            return Err(Error::usage(format_args!("the argument {} cannot be used with {shown}", other.shown())));
        }
        (self.set)(options, value)
            .map_err(|cause| Error::usage(format_args!("invalid value '{value}' for {shown}: {cause}")))
    }
}

impl Options {
    /// Parses VIEW options as the command line writes them.
    ///
    /// ```
    /// let options = splitfs::Options::parse(["--columns", "url,status", "--splits=8"])?;
    /// assert!(splitfs::Options::parse(["--format", "xml"]).is_err());
    /// # Ok::<(), splitfs::Error>(())
    /// ```
    pub fn parse(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Self> {
        let (mut parser, mut options) = (lexopt::Parser::from_args(arguments), Self::default());
        while let Some(argument) = parser.next().map_err(Error::usage)? {
            let lexopt::Arg::Long(name) = argument else { return Err(Error::usage(argument.unexpected())) };
            let option = ViewOption::named(name)?;
            let value =
                if option.value_name.is_some() { parser.value().map_err(Error::usage)? } else { OsString::new() };
            let text = value
                .to_str()
                .ok_or_else(|| Error::usage(format_args!("the value of {} is not UTF-8", option.shown())))?;
            option.apply(&mut options, text)?;
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named() {
        for (arguments, message) in [
            ("--splits=2 --split-rows=3", "the argument '--splits <N>' cannot be used with '--split-rows <N>'"),
            (
                "--no-input-header --input-header",
                "the argument '--no-input-header' cannot be used with '--input-header'",
            ),
            ("--tagFile --tag-file", "the argument '--tag-file' cannot be used multiple times"),
            ("--splits 0", "invalid value '0' for '--splits <N>': it must be a whole number, 1 or more"),
            ("--colums a", "unexpected argument '--colums'; did you mean '--columns'?"),
            ("--header=yes", "unexpected argument for option '--header': \"yes\""),
        ] {
            assert_eq!(Options::parse(arguments.split(' ')).unwrap_err().to_string(), message);
        }
    }
}
