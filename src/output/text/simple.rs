//! The inner loop.
//!
//! Nearly all values are numbers, nulls and short plain strings. This writes those, with one bounds check on each side
//! for a value and everything in registers. It stops at anything else, which the general writer then takes.

use super::shape::Snippet;
use super::style::{Nesting, Spelling, Style};
use crate::engine::Buffer;
use crate::value::{datum, number};

/// Strings are taken this much at a time. Most need one step, so their length costs no mispredicted branch.
const STEP: usize = 64;
const KEY: usize = 32;
/// The longest string that the tight loop takes.
const SHORT: usize = 2 * STEP;
type Source = [u8; 3 + SHORT];
/// Room for a key, a short string with its quotes, and a delimiter.
const ROOM: usize = KEY + SHORT + 16;

/// Writes the datum at the start of `source` if it is simple. Returns its stored and its written length.
#[inline(always)]
fn simple<S: Style>(source: &Source, out: &mut [u8; SHORT + 8], spelling: &Spelling) -> Option<(usize, usize)> {
    fn payload<const N: usize>(source: &Source) -> [u8; N] {
        std::array::from_fn(|at| source[1 + at])
    }
    let (tag, quotes) = (source[0], usize::from(S::NESTING == Nesting::Json));
    if tag == datum::STRING {
        let len = usize::from(u16::from_be_bytes(payload(source)));
        if len > SHORT || S::is_awkward_length(len, spelling) {
            return None;
        }
        for (at, block) in (0..).step_by(STEP).zip(source[3..].as_chunks::<STEP>().0) {
            out[quotes + at..][..STEP].copy_from_slice(block);
            let clean = S::specials(block).trailing_zeros() as usize;
            if at + clean >= len {
                if quotes > 0 {
                    (out[0], out[1 + len]) = (b'"', b'"');
                }
                return Some((3 + len, len + 2 * quotes));
            }
            if clean < STEP {
                break;
            }
        }
        return None;
    }
    let window = out.first_chunk_mut()?;
    match tag {
        datum::INT => Some((5, number::short_integer(window, i32::from_be_bytes(payload(source)).into()))),
        datum::LONG => Some((9, number::short_integer(window, i64::from_be_bytes(payload(source))))),
        datum::DOUBLE => Some((9, number::short_double(window, f64::from_be_bytes(payload(source)))?)),
        datum::FLOAT => Some((5, number::short_float(window, f32::from_be_bytes(payload(source)))?)),
        datum::NULL if quotes > 0 => {
            window[..4].copy_from_slice(b"null");
            Some((1, 4))
        }
        datum::NULL if spelling.null.is_empty() || S::NESTING == Nesting::Pig => Some((1, 0)),
        _ => None,
    }
}

/// Writes up to `count` simple values from `at` on, each followed by the delimiter and, in JSON, after its key.
/// Moves `at` past them, and says how many they were.
#[inline(always)]
pub(super) fn simple_values<S: Style>(
    out: &mut Buffer,
    data: &[u8],
    at: &mut usize,
    count: usize,
    keys: Option<&[Snippet]>,
    (delimiter, spelling): (u8, &Spelling),
) -> usize {
    let (mut source, room) = (data.get(*at..).unwrap_or_default(), out.spare(ROOM));
    let (mut len, mut done) = (0, 0);
    while done < count
        && let Some(stored) = source.first_chunk()
        && let Some(window) = room.get_mut(len..len + ROOM)
    {
        let mut key_len = 0;
        if let Some(keys) = keys {
            let Some((key, short)) = keys.get(done).and_then(Snippet::short) else { break };
            window[..KEY].copy_from_slice(key);
            key_len = short;
        }
        let Some(window) = window[key_len..].first_chunk_mut() else { break };
        let Some((read, written)) = simple::<S>(stored, window, spelling) else { break };
        window[written] = delimiter;
        (source, len, done) = (&source[read..], len + key_len + written + 1, done + 1);
    }
    *at += data.len().saturating_sub(*at) - source.len();
    out.advance(len);
    done
}
