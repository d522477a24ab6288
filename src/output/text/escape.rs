//! Writing text into each format.
//!
//! Most values need no escaping, so each is copied and tested in the same pass, 32 bytes at a time and past its
//! end. Only if the test finds something is the copy thrown away and made again with care.

use std::ops::Range;

use crate::engine::Buffer;
use crate::error::{Error, Result, excerpt};
use crate::simd::{self, Lanes, Matches};

#[inline(always)]
pub(super) fn special_in_tsv(lanes: Lanes) -> Matches {
    lanes.at_most(b'\r') | lanes.equal(b'\\')
}

#[inline(always)]
pub(super) fn special_in_csv(lanes: Lanes) -> Matches {
    lanes.equal(b',') | lanes.equal(b'"') | lanes.equal(b'\n') | lanes.equal(b'\r')
}

/// Includes all that is not ASCII, which has to be checked.
#[inline(always)]
pub(super) fn special_in_json(lanes: Lanes) -> Matches {
    lanes.not_plain_ascii() | lanes.equal(b'"') | lanes.equal(b'\\')
}

/// Appends `data[range]` if it has no `special` byte, and says whether it did. It may refuse near the end of `data`.
#[inline(always)]
fn copy_if_clean(out: &mut Buffer, data: &[u8], range: Range<usize>, special: impl Fn(Lanes) -> Matches) -> bool {
    const STEP: usize = 32;
    let (start, mut at) = (out.len(), range.start);
    while let Some(block) = data.get(at..).and_then(<[u8]>::first_chunk::<STEP>) {
        *out.window() = *block;
        let (clean, left) = ((simd::mask(block, &special) | 1 << STEP).trailing_zeros() as usize, range.end - at);
        if clean >= left {
            out.advance(left);
            return true;
        }
        if clean < STEP {
            break;
        }
        out.advance(STEP);
        at += STEP;
    }
    out.truncate(start);
    false
}

/// What each byte becomes: up to seven bytes, and their count in the last.
type Table = [[u8; 8]; 256];

const fn table(escapes: &[(u8, [u8; 2])], unicode_controls: bool) -> Table {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = if unicode_controls && byte < 0x20 {
            [b'\\', b'u', b'0', b'0', b'0' + (byte >> 4) as u8, b"0123456789abcdef"[byte & 15], 0, 6]
        } else {
            [byte as u8, 0, 0, 0, 0, 0, 0, 1]
        };
        byte += 1;
    }
    let mut at = 0;
    while at < escapes.len() {
        let (byte, [first, second]) = escapes[at];
        table[byte as usize] = [first, second, 0, 0, 0, 0, 0, 2];
        at += 1;
    }
    table
}

static TSV: Table = table(&[(b'\t', *br"\t"), (b'\n', *br"\n"), (b'\r', *br"\r"), (b'\\', *br"\\")], false);
static CSV: Table = table(&[(b'"', *b"\"\"")], false);
static JSON: Table = table(
    &[
        (b'\t', *br"\t"),
        (b'\n', *br"\n"),
        (b'\r', *br"\r"),
        (8, *br"\b"),
        (12, *br"\f"),
        (b'\\', *br"\\"),
        (b'"', *b"\\\""),
    ],
    true,
);

/// Appends `data[range]` through `table`. `special` must match every byte that the table changes.
#[inline(always)]
fn translate(out: &mut Buffer, data: &[u8], range: Range<usize>, table: &Table, special: impl Fn(Lanes) -> Matches) {
    const STEP: usize = 32;
    for at in range.clone().step_by(STEP) {
        let len = (range.end - at).min(STEP);
        // The stretches between special bytes are copied whole, which needs another step's worth to read past.
        let block = data[at..].first_chunk::<{ 2 * STEP }>().copied().unwrap_or_else(|| {
            let mut block = [0; 2 * STEP];
            block[..len].copy_from_slice(&data[at..at + len]);
            block
        });
        let mut specials = simd::mask(&block.as_chunks::<STEP>().0[0], &special) & ((1 << len) - 1);
        let window = out.window::<{ 256 + STEP }>();
        let (mut from, mut to) = (0, 0u8);
        loop {
            window[usize::from(to)..][..STEP].copy_from_slice(&block[from..from + STEP]);
            if specials == 0 {
                break;
            }
            let found = specials.trailing_zeros() as usize % STEP;
            let escape = &table[usize::from(block[found])];
            to += (found - from) as u8;
            window[usize::from(to)..][..8].copy_from_slice(escape);
            (from, to) = (found + 1, to + escape[7]);
            specials &= specials - 1;
        }
        out.advance(usize::from(to) + len - from);
    }
}

#[inline(always)]
pub(super) fn verbatim(out: &mut Buffer, data: &[u8], range: Range<usize>) {
    out.extend_from(data, range.start, range.end - range.start);
}

#[inline(always)]
pub(super) fn tsv(out: &mut Buffer, data: &[u8], range: Range<usize>) {
    #[inline(never)]
    fn carefully(out: &mut Buffer, data: &[u8], range: Range<usize>) {
        translate(out, data, range, &TSV, special_in_tsv);
    }
    if !copy_if_clean(out, data, range.clone(), special_in_tsv) {
        carefully(out, data, range);
    }
}

/// A field that is quoted only if it must be: if it is empty, or reads like `null`, or holds a special byte.
#[inline(always)]
pub(super) fn csv(out: &mut Buffer, data: &[u8], range: Range<usize>, null: &[u8]) {
    #[inline(never)]
    fn carefully(out: &mut Buffer, data: &[u8], range: Range<usize>, null: &[u8]) {
        let text = &data[range.clone()];
        let unpadded = data.len() - range.end < 32;
        if unpadded
            && !text.is_empty()
            && text != null
            && text.chunks(64).all(|part| simd::leading_mask(part, special_in_csv) == 0)
        {
            return out.extend(text);
        }
        out.push(b'"');
        translate(out, data, range, &CSV, |lanes| lanes.equal(b'"'));
        out.push(b'"');
    }
    let len = range.end - range.start;
    let like_null = len == 0 || len == null.len() && data[range.clone()] == *null;
    if like_null || !copy_if_clean(out, data, range.clone(), special_in_csv) {
        carefully(out, data, range, null);
    }
}

/// A JSON string, with its quotes.
#[inline(always)]
pub(super) fn json(out: &mut Buffer, data: &[u8], range: Range<usize>) -> Result<()> {
    #[inline(never)]
    fn carefully(out: &mut Buffer, data: &[u8], range: Range<usize>) -> Result<()> {
        let text = &data[range.clone()];
        if simdutf8::basic::from_utf8(text).is_err() {
            return Err(Error::data(format_args!(
                "{} is not UTF-8, which JSON needs; give text its --encoding, use --bytes base64 if its type is bytes, or use another --format",
                excerpt(text)
            )));
        }
        translate(out, data, range, &JSON, |lanes| lanes.at_most(0x1F) | lanes.equal(b'"') | lanes.equal(b'\\'));
        Ok(())
    }
    out.push(b'"');
    if !copy_if_clean(out, data, range.clone(), special_in_json) {
        carefully(out, data, range)?;
    }
    out.push(b'"');
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_and_padding_matches_the_simple_way() {
        let mut dice = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let rarity = dice.usize(1..60);
            let odd = ['\t', '\n', '\r', '\\', '"', ',', '\0', '\x0b', '\x1f', '\x7f', 'é'];
            let text: String = (0..dice.usize(..100))
                .map(|_| if dice.usize(..rarity) == 0 { odd[dice.usize(..odd.len())] } else { 'x' })
                .collect();
            let data = format!("\"{text}{}", "\\\"".repeat(dice.usize(..40))).into_bytes();
            let written = |write: fn(&mut Buffer, &[u8], Range<usize>)| {
                let mut out = Buffer::default();
                write(&mut out, &data, 1..1 + text.len());
                String::from_utf8(out.to_vec()).unwrap()
            };
            assert_eq!(
                written(tsv),
                text.replace('\\', r"\\").replace('\t', r"\t").replace('\n', r"\n").replace('\r', r"\r")
            );
            assert_eq!(
                written(|out, data, range| json(out, data, range).unwrap()),
                serde_json::to_string(&text).unwrap()
            );
            let plain = !text.is_empty() && text != "x" && !text.contains([',', '"', '\n', '\r']);
            let field = if plain { text.clone() } else { format!("\"{}\"", text.replace('"', "\"\"")) };
            assert_eq!(written(|out, data, range| csv(out, data, range, b"x")), field);
        }
    }
}
