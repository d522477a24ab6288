//! The entries of `--columns`: `a,r.x,m#{k|j}`.

use crate::error::{Error, Result};
use crate::limits;
use crate::value::{Column, Type};

/// The column that numbers the tables of a union.
pub(crate) const SOURCE_TABLE: &str = "source_table";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
    Stored,
    /// [`SOURCE_TABLE`]
    TableNumber,
    Partition,
}

/// One output column, checked against a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) kind: EntryKind,
    /// The entry as it was written, and the type of what it selects.
    pub(crate) column: Column,
    /// The position of the column, then of each record field on the way down. Empty for [`SOURCE_TABLE`].
    pub(crate) path: Vec<usize>,
    /// The only keys wanted of a map, sorted.
    pub(crate) keys: Option<Vec<String>>,
}

impl Entry {
    /// All of column number `at`.
    pub(crate) fn whole(at: usize, column: Column) -> Self {
        Self { kind: EntryKind::Stored, column, path: vec![at], keys: None }
    }

    /// An entry for each of `columns`.
    pub(crate) fn all(columns: &[Column]) -> Vec<Self> {
        columns.iter().enumerate().map(|(at, column)| Self::whole(at, column.clone())).collect()
    }

    /// Parses a list. `special` is asked about an entry that is not a column's name, before it is read as a path.
    pub(crate) fn parse_list(
        list: &str,
        columns: &[Column],
        special: impl Fn(&str) -> Option<Self>,
    ) -> Result<Vec<Self>> {
        let texts: Vec<&str> = list.split(',').map(str::trim).collect();
        if texts.len() > limits::COLUMNS {
            return Err(Error::usage(format_args!("--columns is over the limit of {} columns", limits::COLUMNS)));
        }
        let parse = |text: &str| match (text, find(columns, text), special(text)) {
            ("", ..) => Err(Error::usage("--columns has an empty entry")),
            (_, Ok(at), _) => Ok(Self::whole(at, columns[at].clone())),
            (_, _, Some(entry)) => Ok(entry),
            _ => Self::parse_path(text, columns)
                .map_err(|cause| Error::usage(format_args!("--columns `{text}`: {cause}"))),
        };
        texts.into_iter().map(parse).collect()
    }

    pub(crate) fn parse_path(text: &str, columns: &[Column]) -> Result<Self, String> {
        let (dotted, keys) = match text.split_once("#{") {
            None => (text, None),
            Some((dotted, keys)) => {
                let keys = keys.strip_suffix('}').filter(|keys| !keys.contains(['{', '}']));
                let keys = keys.ok_or("a map takes one list of keys, written m#{a|b}")?;
                let mut keys: Vec<String> = keys.split('|').map(str::to_owned).collect();
                keys.sort_unstable();
                keys.dedup();
                (dotted, Some(keys))
            }
        };
        let (mut path, mut last): (_, Option<&Column>) = (Vec::new(), None);
        for name in dotted.split('.') {
            let fields = match last {
                None => columns,
                Some(Column { ty: Type::Record(fields), .. }) => fields,
                Some(Column { name, ty: Type::Collection { .. } }) => {
                    return Err(format!("`{name}` is a collection, which can only be selected whole"));
                }
                Some(Column { name: map, ty: Type::Map(_) }) => {
                    return Err(format!("`{map}` is a map: write {map}#{{{name}}}"));
                }
                Some(Column { name, ty }) => return Err(format!("`{name}` is of type {ty}, and has no fields")),
            };
            let at = find(fields, name)?;
            path.push(at);
            last = Some(&fields[at]);
        }
        match last {
            Some(Column { ty, .. }) if keys.is_none() || matches!(ty, Type::Map(_)) => {
                Ok(Self { kind: EntryKind::Stored, column: Column::new(text, ty.clone()), path, keys })
            }
            _ => Err(format!("`{dotted}` is not a map, so it has no keys")),
        }
    }

    /// Whether everything that `other` shows is also shown by this entry.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let keys_fit = match (&self.keys, &other.keys) {
            (None, _) => true,
            (Some(ours), Some(theirs)) => theirs.iter().all(|key| ours.contains(key)),
            (Some(_), None) => false,
        };
        self.kind == other.kind && other.path.starts_with(&self.path) && keys_fit
    }
}

fn find(columns: &[Column], name: &str) -> Result<usize, String> {
    const SHOWN: usize = 20;
    let mut matches = columns.iter().enumerate().filter(|(_, column)| column.name == name);
    match (matches.next(), matches.next()) {
        (Some((at, _)), None) => return Ok(at),
        (Some((first, _)), Some((second, _))) => {
            return Err(format!("two columns have this name; select by position, ${first} or ${second}"));
        }
        _ => {}
    }
    let lower = name.to_lowercase();
    let names = || columns.iter().map(|column| column.name.as_str());
    let near: Vec<_> =
        names().filter(|other| strsim::jaro_winkler(&lower, &other.to_lowercase()) > 0.8).take(3).collect();
    Err(match (near.is_empty(), columns.len()) {
        (false, _) => format!("there is no `{name}`; did you mean `{}`?", near.join("` or `")),
        (true, 0) => {
            format!("there is no `{name}`; the columns have no names, so write $0, $1, ... or use --input-header")
        }
        (true, count) => {
            let listed = names().take(SHOWN).collect::<Vec<_>>().join(", ");
            format!("there is no `{name}`; the names are {listed}{}", if count > SHOWN { ", ..." } else { "" })
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parse_schema;

    fn parse(list: &str) -> Result<Vec<Entry>> {
        let columns = parse_schema("status:int,r:record(x:int,m:map(int)),c:collection(record(y:int))").unwrap();
        Entry::parse_list(list, &columns, |_| None)
    }

    #[test]
    fn mistakes_are_named() {
        for (list, message) in [
            ("Status", "--columns `Status`: there is no `Status`; did you mean `status`?"),
            ("r.q", "--columns `r.q`: there is no `q`; the names are x, m"),
            ("c.y", "--columns `c.y`: `c` is a collection, which can only be selected whole"),
            ("r#{k}", "--columns `r#{k}`: `r` is not a map, so it has no keys"),
            ("status,", "--columns has an empty entry"),
        ] {
            assert_eq!(parse(list).unwrap_err().to_string(), message);
        }
    }

    #[test]
    fn an_entry_covers_only_what_it_shows() {
        let covers = |outer, inner| parse(outer).unwrap()[0].covers(&parse(inner).unwrap()[0]);
        assert!(covers("r", "r.m#{a}") && covers("r.m#{a|b}", "r.m#{b}"));
        assert!(!covers("r.x", "r") && !covers("r.m#{a}", "r.m") && !covers("r.m#{a}", "r.m#{a|b}"));
    }
}
