//! The formats differ in little, so each is a [`Style`] over the same code.

use std::ops::Range;

use super::escape;
use crate::engine::Buffer;
use crate::error::Result;
use crate::simd;

/// How a format writes values that hold other values.
#[derive(PartialEq, Eq)]
pub(super) enum Nesting {
    Json,
    /// As JSON, which is then written like any other text.
    JsonAsText,
    Pig,
}

pub(super) trait Style {
    const NESTING: Nesting;
    const DELIMITER: u8;

    /// Bit `n` is set if `bytes[n]` keeps a text from being copied as it is.
    fn specials(bytes: &[u8; 64]) -> u64;

    /// Whether a text of this length needs care whatever its bytes are.
    #[inline(always)]
    fn is_awkward_length(_len: usize, _spelling: &Spelling) -> bool {
        false
    }

    fn text(out: &mut Buffer, data: &[u8], range: Range<usize>, spelling: &Spelling) -> Result<()>;
}

pub(super) struct Tsv;
pub(super) struct Csv;
pub(super) struct Json;
pub(super) struct Pig;

impl Style for Tsv {
    const NESTING: Nesting = Nesting::JsonAsText;
    const DELIMITER: u8 = b'\t';

    #[inline(always)]
    fn specials(bytes: &[u8; 64]) -> u64 {
        simd::mask(bytes, escape::special_in_tsv)
    }

    #[inline(always)]
    fn text(out: &mut Buffer, data: &[u8], range: Range<usize>, _: &Spelling) -> Result<()> {
        escape::tsv(out, data, range);
        Ok(())
    }
}

impl Style for Csv {
    const NESTING: Nesting = Nesting::JsonAsText;
    const DELIMITER: u8 = b',';

    #[inline(always)]
    fn specials(bytes: &[u8; 64]) -> u64 {
        simd::mask(bytes, escape::special_in_csv)
    }

    #[inline(always)]
    fn is_awkward_length(len: usize, spelling: &Spelling) -> bool {
        len == 0 || len == spelling.null.len()
    }

    #[inline(always)]
    fn text(out: &mut Buffer, data: &[u8], range: Range<usize>, spelling: &Spelling) -> Result<()> {
        escape::csv(out, data, range, &spelling.null);
        Ok(())
    }
}

impl Style for Json {
    const NESTING: Nesting = Nesting::Json;
    const DELIMITER: u8 = b',';

    #[inline(always)]
    fn specials(bytes: &[u8; 64]) -> u64 {
        simd::mask(bytes, escape::special_in_json)
    }

    #[inline(always)]
    fn text(out: &mut Buffer, data: &[u8], range: Range<usize>, _: &Spelling) -> Result<()> {
        escape::json(out, data, range)
    }
}

impl Style for Pig {
    const NESTING: Nesting = Nesting::Pig;
    const DELIMITER: u8 = b'\t';

    #[inline(always)]
    fn specials(_: &[u8; 64]) -> u64 {
        0
    }

    #[inline(always)]
    fn text(out: &mut Buffer, data: &[u8], range: Range<usize>, _: &Spelling) -> Result<()> {
        escape::verbatim(out, data, range);
        Ok(())
    }
}

/// The user's choices.
#[derive(Default)]
pub(super) struct Spelling {
    pub(super) null: Vec<u8>,
    pub(super) base64_in_json: bool,
    pub(super) base64_elsewhere: bool,
}
