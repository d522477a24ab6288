//! What a view is to be: the VIEW options, typed. [`option_table`](super::option_table) has their names and help.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::option_table::{Scope, VIEW_OPTIONS};
use super::spelling::charset;
use crate::error::{Error, Result};
use crate::output::{BytesAs, Format};
use crate::plan::{Cut, PlanRequest};
use crate::scan::Added;
use crate::source::text::TextOptions;
use crate::source::{Kind, ReadOptions};
use crate::value::parse_schema;

const DEFAULT_SPLIT_SIZE: u64 = 64 << 20;

/// How to read, cut and write a table: the VIEW options of the command line.
///
/// [`parse`](Self::parse) takes any of them, and the common ones have methods.
///
/// ```
/// use splitfs::{Format, Options};
///
/// let options = Options::default().columns("url,status").splits(8).format(Format::Csv);
/// assert_eq!(options, Options::parse(["--columns", "url,status", "--splits=8", "--format", "csv"])?);
/// # Ok::<(), splitfs::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub(crate) plan: PlanOptions,
    pub(crate) rows: RowOptions,
    pub(crate) source: SourceOptions,
}

/// Saved plans have these by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PlanOptions {
    pub(crate) split_size: Option<u64>,
    pub(crate) splits: Option<u64>,
    pub(crate) split_rows: Option<u64>,
    pub(crate) rows: Option<Range<u64>>,
    pub(crate) keys: Option<(Option<String>, Option<String>)>,
    pub(crate) merge: bool,
    pub(crate) cut_group: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RowOptions {
    pub(crate) columns: Option<String>,
    pub(crate) format: Option<Format>,
    pub(crate) header: bool,
    pub(crate) null: Option<String>,
    pub(crate) bytes: Option<BytesAs>,
    pub(crate) shuffle_key: Option<String>,
    pub(crate) row_id: bool,
    pub(crate) tag_split: bool,
    pub(crate) tag_path: bool,
    pub(crate) tag_file: bool,
}

/// A `--quote` or an `--escape`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OptionalByte {
    None,
    Byte(u8),
}

impl OptionalByte {
    fn get(self) -> Option<u8> {
        if let Self::Byte(byte) = self { Some(byte) } else { None }
    }
}

/// Saved plans have these by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceOptions {
    pub(crate) kind: Option<Kind>,
    pub(crate) schema: Option<String>,
    pub(crate) no_partitions: bool,
    pub(crate) delimiter: Option<Box<[u8]>>,
    pub(crate) quote: Option<OptionalByte>,
    pub(crate) escape: Option<OptionalByte>,
    pub(crate) input_null: Option<String>,
    pub(crate) ragged: bool,
    pub(crate) input_header: bool,
    pub(crate) no_input_header: bool,
    pub(crate) skip_lines: Option<u64>,
    pub(crate) record_delimiter: Option<Box<[u8]>>,
    pub(crate) encoding: Option<String>,
}

impl Options {
    fn cut_by(mut self, cut: Cut) -> Self {
        self.plan.set_cut(cut);
        self
    }

    /// `--split-size`, in place of any other cut. 0 counts as 1.
    #[must_use]
    pub fn split_size(self, bytes: u64) -> Self {
        self.cut_by(Cut::Size(bytes))
    }

    /// `--splits`, likewise.
    #[must_use]
    pub fn splits(self, count: u64) -> Self {
        self.cut_by(Cut::Count(count))
    }

    /// `--split-rows`, likewise.
    #[must_use]
    pub fn split_rows(self, rows: u64) -> Self {
        self.cut_by(Cut::Rows(rows))
    }

    /// `--rows`
    #[must_use]
    pub fn rows(mut self, rows: Range<u64>) -> Self {
        self.plan.rows = Some(rows.start..rows.end.max(rows.start));
        self
    }

    /// `--columns`
    #[must_use]
    pub fn columns(mut self, list: &str) -> Self {
        self.rows.columns = Some(list.to_owned());
        self
    }

    /// `--schema`
    #[must_use]
    pub fn schema(mut self, schema: &str) -> Self {
        self.source.schema = Some(schema.to_owned());
        self
    }

    /// `--format`
    #[must_use]
    pub fn format(mut self, format: Format) -> Self {
        self.rows.format = Some(format);
        self
    }

    /// `--bytes`
    #[must_use]
    pub fn bytes(mut self, how: BytesAs) -> Self {
        self.rows.bytes = Some(how);
        self
    }

    /// `--header`
    #[must_use]
    pub fn header(mut self, is_shown: bool) -> Self {
        self.rows.header = is_shown;
        self
    }

    /// `--input-header`, or else `--no-input-header`.
    #[must_use]
    pub fn input_header(mut self, has_one: bool) -> Self {
        (self.source.input_header, self.source.no_input_header) = (has_one, !has_one);
        self
    }

    /// `--row-id`
    #[must_use]
    pub fn row_id(mut self, is_added: bool) -> Self {
        self.rows.row_id = is_added;
        self
    }

    /// The name of the first option that is given and has one of these scopes.
    pub(crate) fn first_given(&self, scopes: &[Scope]) -> Option<&'static str> {
        VIEW_OPTIONS
            .iter()
            .find(|option| scopes.contains(&option.scope) && (option.is_given)(self))
            .map(|option| option.name)
    }
}

impl PlanOptions {
    pub(super) fn cut(&self) -> Option<Cut> {
        let [size, count, rows] = [self.split_size, self.splits, self.split_rows].map(|given| given.map(|n| n.max(1)));
        size.map(Cut::Size).or(count.map(Cut::Count)).or(rows.map(Cut::Rows))
    }

    pub(super) fn set_cut(&mut self, cut: Cut) {
        (self.split_size, self.splits, self.split_rows) = match cut {
            Cut::Size(size) => (Some(size), None, None),
            Cut::Count(count) => (None, Some(count), None),
            Cut::Rows(rows) => (None, None, Some(rows)),
        };
    }

    /// The options that a saved plan should record for `request`. Its segments have the effect of any outer `keys`.
    pub(super) fn of(request: &PlanRequest, cut_is_given: bool) -> Self {
        let PlanRequest { cut, rows, mut keys, merge, cut_group } = request.clone();
        let mut this = Self { rows, keys: keys.pop(), merge, cut_group, ..Self::default() };
        if cut_is_given {
            this.set_cut(cut);
        }
        this
    }

    pub(super) fn request(&self) -> PlanRequest {
        PlanRequest {
            cut: self.cut().unwrap_or(Cut::Size(DEFAULT_SPLIT_SIZE)),
            rows: self.rows.clone(),
            keys: self.keys.iter().cloned().collect(),
            merge: self.merge,
            cut_group: self.cut_group.clone(),
        }
    }
}

impl RowOptions {
    pub(crate) fn added(&self) -> Added {
        let Self { row_id, tag_split, tag_path, tag_file, .. } = *self;
        Added { shuffle_key: self.shuffle_key.clone(), row_id, tag_split, tag_path, tag_file }
    }
}

impl SourceOptions {
    pub(crate) fn reading(&self) -> Result<ReadOptions> {
        let schema = self.schema.as_deref().map(parse_schema).transpose();
        let schema = schema.map_err(|error| Error::usage(error).within("--schema"))?;
        let declared_names = schema.iter().flatten().map(|column| column.name.clone()).collect();
        let all = Options { source: self.clone(), ..Options::default() };
        Ok(ReadOptions {
            kind: self.kind,
            schema,
            ignores_partitions: self.no_partitions,
            text: TextOptions { declared_names, ..self.text()? },
            text_option: all.first_given(&[Scope::Delimited, Scope::Text]),
            is_thorough: false,
        })
    }

    fn text(&self) -> Result<TextOptions> {
        let (quote, escape) = (self.quote.map(OptionalByte::get), self.escape.map(OptionalByte::get));
        let (delimiter, terminator) = (self.delimiter.as_deref(), self.record_delimiter.as_deref());
        for (name, byte) in [("--quote", quote), ("--escape", escape)] {
            let Some(Some(byte)) = byte else { continue };
            if delimiter.unwrap_or(b"\t").contains(&byte) || terminator.is_some_and(|end| end.contains(&byte)) {
                return Err(Error::usage(format_args!("{name} must differ from --delimiter and --record-delimiter")));
            }
        }
        if terminator
            .is_some_and(|end| end.is_empty() || delimiter.is_some_and(|it| memchr::memmem::find(it, end).is_some()))
        {
            return Err(Error::usage("--record-delimiter must differ from --delimiter"));
        }
        Ok(TextOptions {
            delimiter: delimiter.filter(|delimiter| !delimiter.is_empty()).map(<[u8]>::to_vec),
            quote,
            escape,
            null: self.input_null.clone().map(String::into_bytes),
            ragged: self.ragged,
            declared_names: Vec::new(),
            is_lenient: false,
            input_header: (self.input_header || self.no_input_header).then_some(self.input_header),
            skip_lines: self.skip_lines,
            record_delimiter: terminator.map(<[u8]>::to_vec),
            encoding: self.encoding.as_deref().and_then(charset),
        })
    }
}
