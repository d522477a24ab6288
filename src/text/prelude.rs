//! The top of a file: its encoding, its delimiter, any title and its header.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::cutter::Window;
use super::input::Input;
use super::sniff::Sample;
use super::syntax::Syntax;
use super::{Charset, TextOptions};
use crate::codec::{Position, Stream, Transcode, transcode};
use crate::error::{Error, Result, ensure, excerpt};
use crate::limits;
use crate::pool::Buffer;

/// Between snapshots of a compressed stream: a millisecond of inflating.
const STRIDE: u64 = 2 << 20;
/// The first rows, from which the delimiter is judged.
const SAMPLE: usize = 32 << 10;

pub(super) struct Header {
    pub(super) names: Vec<String>,
    /// As stored, but in UTF-8 and with a line end.
    pub(super) line: Vec<u8>,
}

/// How to get a file's bytes as text.
pub(super) struct Decoding {
    /// For text that can only be decoded from its start.
    pub(super) stream: Option<Arc<Stream>>,
    /// An encoding with one byte for each character. Such text is cut first, and transcoded afterwards.
    pub(super) bytewise: Option<&'static Encoding>,
}

pub(super) struct Prelude {
    pub(super) decoding: Decoding,
    pub(super) syntax: Syntax,
    /// The position of the first row.
    pub(super) start: Position,
    pub(super) header: Option<Header>,
    /// In a table with several columns that is a CSV or has a header, an empty line cannot be a row.
    pub(super) skips_blank_lines: bool,
    /// Why the fields might be misread. It matters only to those who parse them.
    pub(super) doubt: Option<Error>,
}

/// The encoding of text that starts with `head`, if it is not to be passed unchanged.
pub(super) fn encoding_of(head: &[u8], charset: Option<Charset>) -> Option<&'static Encoding> {
    let encoding = match charset {
        Some(Charset::Unchanged) => None,
        Some(Charset::Named(named)) => Some(Encoding::for_bom(head).map_or(named, |(marked, _)| marked)),
        None => Encoding::for_bom(head).map(|(marked, _)| marked),
    };
    encoding.filter(|encoding| *encoding != encoding_rs::UTF_8)
}

impl Decoding {
    fn of(input: &Input, charset: Option<Charset>) -> Result<Self> {
        let mut head = Buffer::copy_of(input.head.as_deref().unwrap_or_default());
        if input.head.is_none() {
            input.decoder(Position::START, Position::START)?.fill(&mut head, 4)?;
        }
        let encoding = encoding_of(&head, charset);
        ensure!(
            encoding.is_none() || !head.starts_with(b"\xFF\xFE\0\0"),
            "this is UTF-32, which is not supported; convert it to UTF-8"
        );
        let (bytewise, whole) = (encoding.filter(|it| it.is_single_byte()), encoding.filter(|it| !it.is_single_byte()));
        let own = input.clone();
        let start = move || {
            let decoder = own.decoder(Position::START, Position::END)?;
            Ok(match whole {
                Some(encoding) => Box::new(Transcode::new(decoder, encoding)),
                None => decoder,
            })
        };
        Ok(Self { stream: (whole.is_some() || !input.is_seekable()).then(|| Stream::new(STRIDE, start)), bytewise })
    }

    /// The text from `start` up to `limit`. `horizon` is about where reading will stop, if that is sooner.
    pub(super) fn window(
        &self,
        input: &Input,
        start: Position,
        limit: Position,
        horizon: Position,
        revisited: bool,
    ) -> Result<Window> {
        let decoder = match &self.stream {
            Some(stream) => stream.open(start.offset, revisited && input.file().is_some())?,
            None => input.decoder(start, horizon)?,
        };
        Window::new(decoder, start, limit)
    }

    /// Appends `bytes` as UTF-8.
    #[inline]
    pub(super) fn append(&self, bytes: &[u8], out: &mut Buffer) -> Result<()> {
        match self.bytewise {
            Some(encoding) if !bytes.is_ascii() => return transcode(encoding, bytes, out),
            _ => out.extend(bytes),
        }
        Ok(())
    }

    fn text(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut text = Buffer::default();
        self.append(bytes, &mut text).map(|()| text.to_vec())
    }
}

/// Drops leading records while `skip` says so, given each one's length.
fn skip_records(window: &mut Window, syntax: &Syntax, mut skip: impl FnMut(usize) -> bool) -> Result<()> {
    loop {
        let mut records = syntax.records(&window.text.bytes, window.ended);
        let (mut skipped, mut stopped) = (0, window.ended);
        while let Some(record) = records.next_record()? {
            if !skip(record.content.len()) {
                stopped = true;
                break;
            }
            skipped = record.end;
        }
        window.take(skipped);
        if stopped {
            return Ok(());
        }
        window.fill(window.text.bytes.len() + SAMPLE)?;
        window.grow()?;
    }
}

impl Prelude {
    pub(super) fn read(input: &Input, options: &TextOptions, has_header: bool) -> Result<Self> {
        let is_csv = input.suffix == "csv";
        let mut this = Self {
            decoding: Decoding::of(input, options.encoding)?,
            syntax: Syntax {
                delimiter: options.delimiter.unwrap_or(b'\t'),
                quote: options.quote.unwrap_or(is_csv.then_some(b'"')),
                terminator: options.record_delimiter.clone(),
            },
            start: Position::START,
            header: None,
            skips_blank_lines: false,
            doubt: None,
        };
        let is_table = is_csv || has_header || this.syntax.quote.is_some();
        let skip_lines = options.skip_lines.unwrap_or(0);
        if is_table || skip_lines > 0 {
            let mut window = this.decoding.window(input, Position::START, Position::END, Position::START, false)?;
            let mut lines = 0;
            skip_records(&mut window, &this.syntax.lines(), |len| {
                let skip = lines < skip_lines || has_header && len == 0;
                lines += u64::from(skip);
                skip
            })?;
            if is_table {
                window.fill(SAMPLE)?;
                let sample = Sample { bytes: &window.text.bytes, whole: window.ended, has_header, lines_before: lines };
                let verdict = sample.judge(&this.syntax, is_csv, options)?;
                (this.syntax.delimiter, this.doubt) = (verdict.delimiter, verdict.doubt);
                this.skips_blank_lines = verdict.width > 1;
            }
            if has_header {
                this.header = this.read_header(&mut window)?;
            }
            this.start = window.text.start;
        }
        input.stop_recording();
        Ok(this)
    }

    fn read_header(&self, window: &mut Window) -> Result<Option<Header>> {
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
        let mut line = self.decoding.text(&window.take(record.end).bytes)?;
        if record.content.end == record.end {
            line.extend(self.syntax.line_end());
        }
        Ok(Some(Header { names, line }))
    }
}
