//! A quick search for the places in a table's text that could be evidence of a misreading. It errs towards finding one.

use super::syntax::Syntax;
use crate::simd::{self, Lanes};

/// What separates the fields of a table that seems to have only one.
pub(super) const OTHER_DELIMITERS: [u8; 3] = *b",;|";

#[derive(Clone, Copy, Debug)]
pub(super) struct Suspects {
    /// A backslash before `N`, a quote or a line end.
    pub(super) backslashes: bool,
    /// A `"` that starts a field or, in a row that has had no delimiter, follows another delimiter.
    pub(super) quotes: bool,
    pub(super) nuls: bool,
}

impl Suspects {
    /// The first in `text`, which starts with a row.
    pub(super) fn find(self, syntax: &Syntax, text: &[u8]) -> Option<usize> {
        let wanted = [(self.backslashes, b'\\'), (self.quotes, b'"'), (self.nuls, 0)];
        let (_, any) = *wanted.iter().find(|(is_wanted, _)| *is_wanted)?;
        let [a, b, c] = wanted.map(|(is_wanted, byte)| if is_wanted { byte } else { any });
        // Most tables have none of these bytes at all.
        memchr::memchr3(a, b, c, text)?;
        self.find_in_context(syntax, text)
    }

    fn find_in_context(self, syntax: &Syntax, text: &[u8]) -> Option<usize> {
        let (delimiter, terminator) = (&syntax.delimiter, syntax.terminator.as_deref().unwrap_or(b"\r\n"));
        let (last_of_delimiter, quote) = (delimiter[delimiter.len() - 1], syntax.quote.unwrap_or(b'N'));
        let is_line_end = |lanes: Lanes| lanes.equal(terminator[0]) | lanes.equal(terminator[terminator.len() - 1]);
        let [comma, semicolon, bar] = OTHER_DELIMITERS;
        let is_other_delimiter = |lanes: Lanes| lanes.equal(comma) | lanes.equal(semicolon) | lanes.equal(bar);
        // Each is a bit about the last byte of the block before.
        let (mut was_backslash, mut was_opening, mut had_delimiter) = (0, 1, false);
        for start in (0..text.len()).step_by(64) {
            let block = &text[start..];
            let line_ends = simd::leading_mask(block, is_line_end);
            let mut found = if self.nuls { simd::leading_mask(block, |lanes| lanes.equal(0)) } else { 0 };
            if self.backslashes {
                let backslashes = simd::leading_mask(block, |lanes| lanes.equal(b'\\'));
                let telling = line_ends | simd::leading_mask(block, |lanes| lanes.equal(b'N') | lanes.equal(quote));
                found |= (backslashes << 1 | was_backslash) & telling;
                was_backslash = backslashes >> 63;
            }
            if self.quotes {
                let delimiters = simd::leading_mask(block, |lanes| lanes.equal(last_of_delimiter));
                // Adding a delimiter to the run of bytes in its line clears that run from there to its end.
                let (in_line, sure) = (!line_ends, if delimiter.len() == 1 { delimiters & !line_ends } else { 0 });
                let undivided;
                (undivided, had_delimiter) = in_line.carrying_add(sure, had_delimiter);
                let openings = line_ends | delimiters | simd::leading_mask(block, is_other_delimiter) & undivided;
                found |= (openings << 1 | was_opening) & simd::leading_mask(block, |lanes| lanes.equal(b'"'));
                was_opening = openings >> 63;
            }
            if found != 0 {
                return Some(start + found.trailing_zeros() as usize);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_agrees_with_a_plain_one() {
        let syntax = Syntax { delimiter: vec![b'\t'], quote: None, escape: None, terminator: None };
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let byte = |_| if dice.u8(..3) == 0 { b"\t\t\n\",,\\N"[dice.usize(..8)] } else { b'a' };
            let text: Vec<u8> = (0..300).map(byte).collect();
            let is_suspect = |at: &usize| {
                let line = text[..*at].rsplit(|byte| *byte == b'\n').next().unwrap();
                match (line.last(), text[*at]) {
                    (Some(b'\\'), b'N' | b'\n') | (None | Some(b'\t'), b'"') => true,
                    (Some(b','), b'"') => !line.contains(&b'\t'),
                    _ => false,
                }
            };
            let found = Suspects { backslashes: true, quotes: true, nuls: true }.find(&syntax, &text);
            assert_eq!(found, (0..text.len()).find(is_suspect), "{}", text.escape_ascii());
        }
    }
}
