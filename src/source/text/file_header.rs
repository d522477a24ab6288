//! What must be known about a file before any row of it is read: its encoding, its syntax and its header.

use super::TextOptions;
use super::cutter::Window;
use super::decoding::Decoding;
use super::dialect::Dialect;
use super::input::Input;
use super::records::Record;
use super::syntax::Syntax;
use crate::codec::Position;
use crate::error::{Error, Result, ensure, excerpt};
use crate::limits;

pub(super) struct NameLine {
    pub(super) names: Vec<String>,
    /// As stored, but in UTF-8 and with a line end.
    pub(super) line: Vec<u8>,
}

pub(super) struct FileHeader {
    pub(super) decoding: Decoding,
    pub(super) syntax: Syntax,
    /// The unquoted field that is null, as it is stored.
    pub(super) null: Vec<u8>,
    /// The position of the first row.
    pub(super) start: Position,
    pub(super) header: Option<NameLine>,
    /// In a table with several columns that is quoted or has a header, an empty line cannot be a row.
    skips_blank_lines: bool,
}

impl FileHeader {
    pub(super) fn read(input: &Input, options: &TextOptions, dialect: &Dialect) -> Result<Self> {
        let decoding = Decoding::of(input, options.encoding)?;
        let has_header = options.has_header();
        let mut this = Self {
            syntax: dialect.syntax(&decoding, options),
            null: decoding.stored(&dialect.null),
            decoding,
            start: Position::START,
            header: None,
            skips_blank_lines: dialect.width > 1 && (dialect.is_csv || has_header || dialect.quote.is_some()),
        };
        let is_dump = this.syntax.bare_escape().is_some() && this.syntax.terminator.is_none();
        if has_header || is_dump || options.skip_lines.is_some_and(|lines| lines > 0) {
            let mut top = this.decoding.top(input, options)?;
            if is_dump {
                this.syntax.terminator = Some(top.sample().line_end_of_dump(&this.syntax).to_vec());
            }
            if has_header {
                this.header = this.read_header(&mut top.window)?;
            }
            this.start = top.window.text.start;
        }
        Ok(this)
    }

    #[inline(always)]
    pub(super) fn is_row(&self, record: &Record) -> bool {
        !(self.skips_blank_lines && record.content.is_empty())
    }

    fn read_header(&self, window: &mut Window) -> Result<Option<NameLine>> {
        let (record, values) = loop {
            match self.syntax.records(&window.text.bytes, window.ended).next_values()? {
                Some(header) => break header,
                None if window.ended => return Ok(None),
                None => window.grow()?,
            }
        };
        ensure!(values.len() <= limits::COLUMNS, "its header is over the limit of {} columns", limits::COLUMNS);
        let name = |(position, bytes): (usize, &Vec<u8>)| match String::from_utf8(self.decoding.text(bytes)?) {
            Ok(name) if name.is_empty() => Ok(format!("${position}")),
            Ok(name) => Ok(name),
            Err(_) => Err(Error::data(format_args!(
                "the column name {} is not UTF-8; give the file's --encoding",
                excerpt(bytes)
            ))),
        };
        let names = values.iter().enumerate().map(name).collect::<Result<_>>()?;
        let mut line = window.take(record.end).bytes;
        if record.content.end == record.end {
            line.extend(self.syntax.line_end());
        }
        Ok(Some(NameLine { names, line: self.decoding.text(&line)? }))
    }
}
