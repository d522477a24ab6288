//! Text in another encoding, as UTF-8. A byte that is not valid in that encoding is an error, never U+FFFD.

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::{Decode, Position, hand_over};
use crate::engine::Buffer;
use crate::error::{Error, Result};

const STEP: usize = 64 << 10;

/// Appends `input` to `out`. `last` says that nothing follows, so that half a character is an error.
fn convert(decoder: &mut Decoder, mut input: &[u8], last: bool, out: &mut Buffer) -> Result<()> {
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(input, out.room(input.len() + 16), last);
        out.advance(written);
        input = &input[read..];
        match result {
            DecoderResult::InputEmpty => return Ok(()),
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => {
                return Err(Error::data(format_args!(
                    "the text is not {}; check --encoding",
                    decoder.encoding().name()
                )));
            }
        }
    }
}

/// Appends whole characters of `encoding` to `out`.
pub(crate) fn transcode(encoding: &'static Encoding, input: &[u8], out: &mut Buffer) -> Result<()> {
    convert(&mut encoding.new_decoder_without_bom_handling(), input, true, out)
}

/// Transcodes a whole stream, for encodings in which a line end cannot be found without doing so.
pub(crate) struct Transcode {
    inner: Box<dyn Decode>,
    decoder: Decoder,
    text: Buffer,
    given: usize,
    ended: bool,
    position: u64,
}

impl Transcode {
    pub(crate) fn new(inner: Box<dyn Decode>, encoding: &'static Encoding) -> Self {
        let decoder = encoding.new_decoder_without_bom_handling();
        Self { inner, decoder, text: Buffer::default(), given: 0, ended: false, position: 0 }
    }

    /// Whether the decoder is sure to hold no part of a character and no shift state.
    fn is_neutral(&self) -> bool {
        let fresh = self.decoder.encoding().new_decoder_without_bom_handling();
        let utf16 = [encoding_rs::UTF_16LE, encoding_rs::UTF_16BE].contains(&self.decoder.encoding());
        // The worst case for the next bytes grows by whatever is pending.
        utf16 && (0..2).all(|len| self.decoder.max_utf16_buffer_length(len) == fresh.max_utf16_buffer_length(len))
    }
}

impl Decode for Transcode {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        while self.given == self.text.len() && !self.ended {
            let mut input = Buffer::with_capacity(STEP);
            self.ended = self.inner.fill(&mut input, STEP)? < STEP;
            self.text.clear();
            self.given = 0;
            convert(&mut self.decoder, &input, self.ended, &mut self.text)?;
        }
        let len = hand_over(&self.text[self.given..], out);
        self.given += len;
        self.position += len as u64;
        Ok(len)
    }

    fn position(&self) -> Position {
        Position::at(self.position)
    }

    fn fork(&self) -> Option<Box<dyn Decode>> {
        if self.ended || !self.is_neutral() {
            return None;
        }
        let text = Buffer::copy_of(&self.text[self.given..]);
        Some(Box::new(Self { text, position: self.position, ..Self::new(self.inner.fork()?, self.decoder.encoding()) }))
    }

    fn weight(&self) -> usize {
        self.inner.weight() + self.text.capacity()
    }
}
