//! The VIEW options. The command line, `-o` lists, `@option+value` directories and the library all go through this
//! one parser.

use std::ffi::OsString;
use std::ops::Range;

use clap::{Args, Parser, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::output::text::{Added, BytesAs, Format};
use crate::plan::{Cut, PlanRequest};
use crate::source::text::{Charset, Recognition, TextOptions};

const DEFAULT_SPLIT_SIZE: u64 = 64 << 20;

/// How to read, cut and write a table: the VIEW options of the command line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    #[command(flatten)]
    pub(crate) plan: PlanOptions,
    #[command(flatten)]
    pub(crate) rows: RowOptions,
    #[command(flatten)]
    pub(crate) source: SourceOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Args, Serialize, Deserialize)]
#[command(next_help_heading = "The plan")]
#[serde(default)]
pub(crate) struct PlanOptions {
    /// Cut each file into splits of this many stored bytes [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, group = "cut")]
    pub(crate) split_size: Option<u64>,
    /// Make exactly N splits: even in rows for a table, in bytes for text
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), group = "cut")]
    pub(crate) splits: Option<u64>,
    /// Make splits of N rows each
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), group = "cut")]
    pub(crate) split_rows: Option<u64>,
    /// Only rows A to B-1, counting from 0; either end may be left out
    #[arg(long, value_name = "A..B", value_parser = parse_rows)]
    pub(crate) rows: Option<Range<u64>>,
    /// Only rows of a sorted table with LOW <= first sort column < HIGH
    #[arg(long, value_name = "LOW..HIGH", value_parser = parse_ends, allow_hyphen_values = true)]
    pub(crate) keys: Option<(Option<String>, Option<String>)>,
    /// Merge sorted tables into one stream in key order
    #[arg(long)]
    pub(crate) merge: bool,
    /// Cut this column group instead of the biggest
    #[arg(long, value_name = "NAME")]
    pub(crate) cut_group: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Args)]
#[command(next_help_heading = "The rows")]
pub(crate) struct RowOptions {
    #[arg(
        long,
        value_name = "LIST",
        help = "Only these columns, record fields and map keys: a,r.x,m#{k|j}; in text also $0"
    )]
    pub(crate) columns: Option<String>,
    /// How to write rows [default: tsv for tables, raw for text]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub(crate) format: Option<Format>,
    /// Start every split with the column names
    #[arg(long)]
    pub(crate) header: bool,
    /// What to write for null in tsv and csv [default: nothing]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) null: Option<String>,
    /// How to write bytes values [default: base64 inside JSON, else text]
    #[arg(long, value_name = "HOW", ignore_case = true)]
    pub(crate) bytes: Option<BytesAs>,
    #[arg(long, value_name = "SEED", help = "Add shuffle_key, a hash of SEED and the row id; sort on it to shuffle")]
    pub(crate) shuffle_key: Option<String>,
    #[arg(long, help = "Add row_id: unique, rising, and the same under every plan")]
    pub(crate) row_id: bool,
    #[arg(long, alias = "tagSplit", help = "Add split_info: file:PATH#INDEX#OFFSET#LENGTH")]
    pub(crate) tag_split: bool,
    #[arg(long, alias = "tagPath", help = "Add INPUT_FILE_PATH")]
    pub(crate) tag_path: bool,
    #[arg(long, alias = "tagFile", help = "Add INPUT_FILE_NAME")]
    pub(crate) tag_file: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Zebra,
    Yarn,
    Tfile,
    Text,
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Args, Serialize, Deserialize)]
#[command(next_help_heading = "Reading the source")]
#[serde(default)]
pub(crate) struct SourceOptions {
    /// What the sources are [default: found from their contents]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    pub(crate) kind: Option<Kind>,
    /// What stands between fields of text [default: what the first rows leave no doubt about; else tab]
    #[arg(long, value_name = "TEXT", value_parser = parse_delimiter, allow_hyphen_values = true)]
    pub(crate) delimiter: Option<Box<[u8]>>,
    /// The byte that quotes a field, or none [default: " for .csv, else none]
    #[arg(long, value_name = "C", value_parser = parse_optional_byte)]
    pub(crate) quote: Option<OptionalByte>,
    /// The byte that hides a quote inside quotes or, with no quote, any byte; or none [default: \ if the first rows need it]
    #[arg(long, value_name = "C", value_parser = parse_optional_byte)]
    pub(crate) escape: Option<OptionalByte>,
    /// The unquoted field that is null [default: \N for Hive and database dumps, else an empty one]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) input_null: Option<String>,
    /// Keep fields past the header's last name, as $N
    #[arg(long)]
    pub(crate) ragged: bool,
    /// The first line of each file names the columns, and is not a row
    #[arg(long, conflicts_with = "no_input_header")]
    pub(crate) input_header: bool,
    /// The first line of each file is a row
    #[arg(long)]
    pub(crate) no_input_header: bool,
    /// Pass over N title lines at the top of each file
    #[arg(long, value_name = "N")]
    pub(crate) skip_lines: Option<u64>,
    /// What ends a row [default: LF, CRLF or a lone CR]
    #[arg(long, value_name = "TEXT", value_parser = parse_terminator, allow_hyphen_values = true)]
    pub(crate) record_delimiter: Option<Box<[u8]>>,
    /// Turn text in this encoding into UTF-8, or none [default: only where a UTF-16 BOM says so]
    #[arg(long, value_name = "LABEL", value_parser = parse_encoding)]
    pub(crate) encoding: Option<String>,
}

/// Bytes, or with `K`, `M`, `G` or `T` as powers of 1024.
pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len()));
    let unit = unit.trim_start();
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| unit.strip_prefix(prefix).is_some_and(|rest| ["", "b", "ib"].contains(&rest)));
    let scale = 1u64 << (10 * power.ok_or("a size is a number of bytes, or ends in K, M, G or T")?);
    let size = match number.parse::<u64>() {
        Ok(whole) => whole.checked_mul(scale),
        Err(_) => number.parse::<f64>().ok().map(|fraction| (fraction * scale as f64) as u64).filter(|_| scale > 1),
    };
    size.filter(|size| *size > 0).ok_or_else(|| "a size is at least 1 byte, as in 4096 or 64M".to_owned())
}

fn parse_ends(text: &str) -> Result<(Option<String>, Option<String>), String> {
    let (low, high) = text.split_once("..").ok_or("a range is written with two dots, as in 10..20, 10.. or ..20")?;
    let end = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Ok((end(low), end(high)))
}

fn parse_rows(text: &str) -> Result<Range<u64>, String> {
    let (first, end) = parse_ends(text)?;
    let number = |text: Option<String>, open| {
        text.map_or(Ok(open), |text| text.parse().map_err(|_| format!("`{text}` is not a row number")))
    };
    Some(number(first, 0)?..number(end, u64::MAX)?)
        .filter(|rows| rows.start <= rows.end)
        .ok_or_else(|| "A is above B".to_owned())
}

/// Undoes `\t`, `\n`, `\r`, `\\`, `\xHH`, Hive's octal `\001` and, as in Pig, `\uNNN` in decimal.
fn unescape(text: &str) -> Result<Vec<u8>, String> {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((before, escape)) = rest.split_once('\\').filter(|_| text != "\\") {
        let is_octal = |byte: &u8| (b'0'..=b'7').contains(byte);
        let letter_len = usize::from(!escape.as_bytes().first().is_some_and(is_octal));
        let (letter, after) = escape.split_at_checked(letter_len).unwrap_or(("?", escape));
        let len = match letter {
            "" => after.bytes().take(3).take_while(is_octal).count(),
            "x" => after.len().min(2),
            "u" => after.bytes().take_while(u8::is_ascii_digit).count(),
            _ => 0,
        };
        let number = |radix| after.get(..len).and_then(|digits| u8::from_str_radix(digits, radix).ok());
        let byte = match letter {
            "" => number(8),
            "x" => number(16),
            "u" => number(10),
            _ => ["t", "n", "r", "\\"].iter().position(|known| *known == letter).map(|at| b"\t\n\r\\"[at]),
        };
        bytes.extend(before.bytes().chain([byte.ok_or(r"the escapes are \t, \n, \r, \\, \001, \xHH and \uNNN")?]));
        rest = &after[len..];
    }
    Ok([&bytes, rest.as_bytes()].concat())
}

fn parse_delimiter(text: &str) -> Result<Box<[u8]>, String> {
    let bytes = unescape(if text.eq_ignore_ascii_case("tab") { r"\t" } else { text })?;
    if bytes.is_empty() || bytes.iter().any(|byte| b"\n\r".contains(byte)) {
        return Err("it cannot be empty, or hold a line end".to_owned());
    }
    Ok(bytes.into())
}

fn parse_optional_byte(text: &str) -> Result<OptionalByte, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(OptionalByte::None);
    }
    match *parse_delimiter(text)? {
        [byte] => Ok(OptionalByte::Byte(byte)),
        _ => Err(r"it must be none, or one byte, such as '\' or '\xfe'".to_owned()),
    }
}

fn parse_terminator(text: &str) -> Result<Box<[u8]>, String> {
    Some(unescape(text)?)
        .filter(|bytes| (1..=256).contains(&bytes.len()))
        .map(Into::into)
        .ok_or_else(|| "it must be 1 to 256 bytes".to_owned())
}

fn charset(label: &str) -> Option<Charset> {
    let named = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Charset::Named);
    if label.eq_ignore_ascii_case("none") {
        Some(Charset::Unchanged)
    } else {
        named(label).or_else(|| named(&label.replace('-', "")))
    }
}

fn parse_encoding(label: &str) -> Result<String, String> {
    charset(label)
        .map(|_| label.to_owned())
        .ok_or_else(|| "try a label such as latin1, windows-1251, utf-16le or shift_jis".to_owned())
}

#[derive(Parser)]
#[command(name = "VIEW", no_binary_name = true, disable_help_flag = true)]
struct Alone {
    #[command(flatten)]
    options: Options,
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
        Alone::try_parse_from(arguments).map(|alone| alone.options).map_err(|error| {
            let text = error.to_string();
            let lines = text.lines().map(str::trim).take_while(|line| !line.starts_with("Usage:"));
            let said: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("For more")).collect();
            Error::usage(said.join(" ").trim_start_matches("error: "))
        })
    }
}

impl PlanOptions {
    pub(super) fn cut(&self) -> Option<Cut> {
        self.split_size.map(Cut::Size).or(self.splits.map(Cut::Count)).or(self.split_rows.map(Cut::Rows))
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
    pub(super) fn added(&self) -> Added {
        let Self { row_id, tag_split, tag_path, tag_file, .. } = *self;
        Added { shuffle_key: self.shuffle_key.clone(), row_id, tag_split, tag_path, tag_file }
    }
}

impl SourceOptions {
    /// The first of the options for text that was given.
    pub(crate) fn text_option(&self) -> Option<&'static str> {
        let given = [
            ("--delimiter", self.delimiter.is_some()),
            ("--quote", self.quote.is_some()),
            ("--escape", self.escape.is_some()),
            ("--input-null", self.input_null.is_some()),
            ("--ragged", self.ragged),
            ("--input-header", self.input_header),
            ("--no-input-header", self.no_input_header),
            ("--skip-lines", self.skip_lines.is_some()),
            ("--record-delimiter", self.record_delimiter.is_some()),
            ("--encoding", self.encoding.is_some()),
        ];
        given.into_iter().find_map(|(name, given)| given.then_some(name))
    }

    /// `--kind text` takes a file's word, and not that of its contents, for what it is.
    pub(crate) fn recognition(&self) -> Recognition {
        if self.kind.is_some() { Recognition::ByName } else { Recognition::ByContents }
    }

    pub(crate) fn text(&self) -> Result<TextOptions> {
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
            is_lenient: false,
            input_header: (self.input_header || self.no_input_header).then_some(self.input_header),
            skip_lines: self.skip_lines,
            record_delimiter: terminator.map(<[u8]>::to_vec),
            encoding: self.encoding.as_deref().and_then(charset),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for text in ["64M", "64m", "64MB", "64MiB", "65536k", "67108864", "0.0625G"] {
            assert_eq!(parse_size(text), Ok(64 << 20), "{text}");
        }
        assert!(["0", "", "M", "-1", "1.5", "64X", "99999999999T"].iter().all(|text| parse_size(text).is_err()));
    }

    #[test]
    fn bytes_are_written_as_in_pig_and_hive() {
        let spellings = [";", r"\t", "tab", r"\x1f", r"\001", r"\0", r"\1760", "\\", "::"];
        let bytes: [&[u8]; 9] = [b";", b"\t", b"\t", b"\x1f", b"\x01", b"\0", b"~0", b"\\", b"::"];
        assert_eq!(spellings.map(|text| parse_delimiter(text).unwrap()), bytes.map(Box::from));
        assert!([r"\u010", r"\400", r"a\", r"\é", ""].iter().all(|text| parse_delimiter(text).is_err()));
        assert_eq!(*parse_terminator(r"|\r\n\u0001").unwrap(), *b"|\r\n\x01");
    }

    #[test]
    fn a_wrong_pair_names_both() {
        let message = Options::parse(["--splits=2", "--split-rows=3"]).unwrap_err().to_string();
        assert_eq!(message, "the argument '--splits <N>' cannot be used with '--split-rows <N>'");
    }
}
