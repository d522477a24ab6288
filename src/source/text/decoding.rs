//! Getting a file's bytes as text, from its top or from any row.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::cutter::Window;
use super::input::Input;
use super::sniff::{self, Sample};
use super::syntax::Syntax;
use super::{Charset, TextOptions};
use crate::codec::{Position, Stream, Transcode, transcode};
use crate::engine::Buffer;
use crate::error::{Result, ensure};

/// Between snapshots of a compressed stream: a millisecond of inflating.
const STRIDE: u64 = 2 << 20;
/// The most that is read for the sake of a file's first rows.
const SAMPLE: usize = 32 << 10;

pub(super) struct Decoding {
    /// For text that can only be decoded from its start.
    pub(super) stream: Option<Arc<Stream>>,
    /// An encoding with one byte for each character. Such text is cut first, and transcoded afterwards.
    pub(super) bytewise: Option<&'static Encoding>,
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
    pub(super) fn of(input: &Input, charset: Option<Charset>) -> Result<Self> {
        let head = input.start()?;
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
        Ok(Self {
            stream: (whole.is_some() || !input.is_seekable()).then(|| Stream::new(input.engine(), STRIDE, start)),
            bytewise,
        })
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

    /// The first rows, below any lines that are to be skipped and any blank ones above a header.
    pub(super) fn top(&self, input: &Input, options: &TextOptions) -> Result<Top> {
        let mut window = self.window(input, Position::START, Position::END, Position::START, false)?;
        let (has_header, skip_lines) = (options.has_header(), options.skip_lines.unwrap_or(0));
        let terminator = options.record_delimiter.clone();
        let syntax = Syntax { delimiter: vec![b'\t'], quote: None, escape: None, terminator };
        let mut lines_before = 0;
        if has_header || skip_lines > 0 {
            skip_lines_while(&mut window, &syntax, |len| {
                let skip = lines_before < skip_lines || has_header && len == 0;
                lines_before += u64::from(skip);
                skip
            })?;
        }
        window.fill(SAMPLE / 4)?;
        if memchr::memchr_iter(b'\n', &window.text.bytes).count() < sniff::ROWS {
            window.fill(SAMPLE)?;
        }
        Ok(Top { window, has_header, lines_before })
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

    pub(super) fn text(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut text = Buffer::default();
        self.append(bytes, &mut text).map(|()| text.to_vec())
    }

    /// How the file stores what a user typed. What is not UTF-8, such as `\xfe`, is taken to be stored bytes already.
    pub(super) fn stored(&self, typed: &[u8]) -> Vec<u8> {
        match self.bytewise.zip(str::from_utf8(typed).ok()).map(|(encoding, text)| encoding.encode(text)) {
            Some((bytes, _, false)) => bytes.into_owned(),
            _ => typed.to_vec(),
        }
    }
}

/// The start of a file's table.
pub(super) struct Top {
    pub(super) window: Window,
    has_header: bool,
    lines_before: u64,
}

impl Top {
    pub(super) fn sample(&self) -> Sample<'_> {
        let Self { window, has_header, lines_before } = self;
        Sample { bytes: &window.text.bytes, whole: window.ended, has_header: *has_header, lines_before: *lines_before }
    }
}

/// Drops leading lines while `skip` says so, given each one's length.
fn skip_lines_while(window: &mut Window, syntax: &Syntax, mut skip: impl FnMut(usize) -> bool) -> Result<()> {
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
        window.grow()?;
    }
}
