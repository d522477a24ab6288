//! Storage hints: `[a, r.x, m#{k|j}] as Name compress by lzo secure by perm:750; [b]`.

use crate::error::{Result, ensure};
use crate::limits;
use crate::value::syntax::Tokens;

/// A column, record field or some keys of a map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    /// Names, from the column down.
    pub(crate) path: Vec<String>,
    pub(crate) keys: Option<Vec<String>>,
}

/// One column group. A clause with no items configures the default group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clause {
    pub(crate) items: Vec<Item>,
    pub(crate) name: Option<String>,
    /// As it was written.
    pub(crate) compressor: Option<String>,
    /// As it was written.
    pub(crate) serializer: Option<String>,
    pub(crate) uid: Option<String>,
    pub(crate) gid: Option<String>,
    pub(crate) perm: Option<u32>,
}

pub(crate) fn parse_hint(text: &str) -> Result<Vec<Clause>> {
    let mut parser = Parser(Tokens::new(text));
    let mut clauses = vec![parser.clause()?];
    while parser.0.eat(';') {
        clauses.push(parser.clause()?);
        ensure!(clauses.len() <= limits::COLUMNS, "it is over the limit of {} column groups", limits::COLUMNS);
    }
    parser.0.expect_end("`;`, `as`, `compress by`, `serialize by` or `secure by`")?;
    Ok(clauses)
}

struct Parser<'a>(Tokens<'a>);

impl Parser<'_> {
    /// Takes `keyword`, in any case, unless it is only the start of a longer word.
    fn eat(&mut self, keyword: &str) -> bool {
        let found = self.0.rest().split_at_checked(keyword.len()).is_some_and(|(word, after)| {
            word.eq_ignore_ascii_case(keyword) && !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        });
        found && !self.0.take(keyword.len()).is_empty()
    }

    fn name(&mut self, what: &str) -> Result<String> {
        match self.0.peek_name(&[]).len() {
            0 => Err(self.0.expected(what)),
            len => Ok(self.0.take(len).to_owned()),
        }
    }

    fn one_of(&mut self, words: [&str; 2]) -> Result<String> {
        let word = self.0.peek_name(&[]);
        if words.iter().any(|known| known.eq_ignore_ascii_case(word)) {
            return self.name("a word");
        }
        Err(self.0.expected(&words.join(" or ")))
    }

    fn key(&mut self) -> Result<String> {
        let rest = self.0.rest();
        if !rest.starts_with('_') {
            return self.name("a map key that starts with a letter or `_`");
        }
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == ':');
        Ok(self.0.take(rest.len() - after.len()).to_owned())
    }

    fn list<T>(&mut self, separator: char, mut one: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = vec![one(self)?];
        while self.0.eat(separator) {
            all.push(one(self)?);
            ensure!(all.len() <= limits::COLUMNS, "a list is over the limit of {} entries", limits::COLUMNS);
        }
        Ok(all)
    }

    fn item(&mut self) -> Result<Item> {
        let mut item = Item { path: self.list('.', |this| this.name("a column name"))?, keys: None };
        if self.0.eat('#') {
            self.0.expect('{')?;
            item.keys = Some(self.list('|', Self::key)?);
            self.0.expect('}')?;
        }
        Ok(item)
    }

    fn permissions(&mut self) -> Result<u32> {
        match self.0.rest().as_bytes() {
            [a @ b'0'..=b'7', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                self.0.take(3);
                Ok([a, b, c].iter().fold(0, |mode, digit| mode * 8 + u32::from(**digit - b'0')))
            }
            _ => Err(self.0.expected("three octal digits")),
        }
    }

    /// Takes one `uid:`, `gid:` or `perm:`, if one is next.
    fn access(&mut self, clause: &mut Clause) -> Result<bool> {
        let Some(word) = ["uid", "gid", "perm"].into_iter().find(|word| self.eat(word)) else { return Ok(false) };
        self.0.expect(':')?;
        match word {
            "uid" => once(&mut clause.uid, self.name("a user name")?, word)?,
            "gid" => once(&mut clause.gid, self.name("a group name")?, word)?,
            _ => once(&mut clause.perm, self.permissions()?, word)?,
        }
        Ok(true)
    }

    fn clause(&mut self) -> Result<Clause> {
        let (mut clause, mut secured) = (Clause::default(), None);
        if self.0.eat('[') && !self.0.eat(']') {
            clause.items = self.list(',', Self::item)?;
            self.0.expect(']')?;
        }
        if self.eat("as") {
            clause.name = Some(self.name("a group name")?);
        }
        loop {
            if self.eat("compress by") {
                once(&mut clause.compressor, self.one_of(["gz", "lzo"])?, "compress by")?;
            } else if self.eat("serialize by") {
                once(&mut clause.serializer, self.one_of(["pig", "avro"])?, "serialize by")?;
            } else if self.eat("secure by") {
                once(&mut secured, (), "secure by")?;
                if !self.access(&mut clause)? {
                    return Err(self.0.expected("uid, gid or perm"));
                }
                while self.access(&mut clause)? {}
            } else {
                return Ok(clause);
            }
        }
    }
}

fn once<T>(slot: &mut Option<T>, value: T, what: &str) -> Result<()> {
    ensure!(slot.replace(value).is_none(), "`{what}` is given twice for one group");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_a_clause() {
        let clauses = parse_hint("[r.y, m#{k|_j}] AS G /* c */ COMPRESS BY lzo secure by gid:g perm:750;").unwrap();
        let item = |path: &[&str], keys: Option<&[&str]>| Item {
            path: path.iter().map(ToString::to_string).collect(),
            keys: keys.map(|keys| keys.iter().map(ToString::to_string).collect()),
        };
        let first = Clause {
            items: vec![item(&["r", "y"], None), item(&["m"], Some(&["k", "_j"]))],
            name: Some("G".into()),
            compressor: Some("lzo".into()),
            gid: Some("g".into()),
            perm: Some(0o750),
            ..Clause::default()
        };
        assert_eq!(clauses, [first, Clause::default()]);
    }

    #[test]
    fn mistakes_say_where() {
        assert_eq!(
            parse_hint("[a] compress by none").unwrap_err().to_string(),
            "expected gz or lzo at character 17, found `none`"
        );
        assert_eq!(parse_hint("[a").unwrap_err().to_string(), "expected `]` at character 3, found the end");
    }
}
