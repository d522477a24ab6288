//! The tokens that schemas and storage hints share.

use crate::error::{Error, Result, excerpt};

/// A cursor over text in which blanks and comments separate tokens.
pub(crate) struct Tokens<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// What follows the next blanks and comments.
    pub(crate) fn rest(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
            if let Some(comment) = self.rest.strip_prefix("--") {
                self.rest = comment.trim_start_matches(|c| c != '\r' && c != '\n');
            } else if let Some((_, after)) = self.rest.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
                self.rest = after;
            } else {
                return self.rest;
            }
        }
    }

    pub(crate) fn take(&mut self, len: usize) -> &'a str {
        let token;
        (token, self.rest) = self.rest().split_at(len);
        token
    }

    pub(crate) fn eat(&mut self, symbol: char) -> bool {
        self.rest().starts_with(symbol) && !self.take(symbol.len_utf8()).is_empty()
    }

    pub(crate) fn expect(&mut self, symbol: char) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub(crate) fn expect_end(&mut self, otherwise: &str) -> Result<()> {
        if self.rest().is_empty() { Ok(()) } else { Err(self.expected(otherwise)) }
    }

    /// The name that comes next, without taking it: words joined by `::`. A word is a letter, then letters, digits,
    /// `_` and any of `also`.
    pub(crate) fn peek_name(&mut self, also: &[char]) -> &'a str {
        let rest = self.rest();
        let (mut end, mut next) = (0, Some(rest));
        while let Some(word) = next.filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic())) {
            let after = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || also.contains(&c));
            end = rest.len() - after.len();
            next = after.strip_prefix("::");
        }
        &rest[..end]
    }

    pub(crate) fn expected(&mut self, what: &str) -> Error {
        let rest = self.rest();
        let found = if rest.is_empty() { "the end".to_owned() } else { excerpt(rest.as_bytes()) };
        Error::data(format_args!("expected {what} at character {}, found {found}", self.text.len() - rest.len() + 1))
    }
}
