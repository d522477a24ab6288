//! The new table's columns and hint, from the user's or else the source's.

use std::collections::HashSet;

use crate::error::{Error, Result};
use crate::import::writer::{check_schema, fault_in_name};
use crate::source::zebra::hint::{Clause, Item, parse_hint};
use crate::value::coerce::is_unnamed;
use crate::value::{Column, Type, parse_schema, schema_text};

/// `columns` under the names that `rename` gives, with a string for each type that Zebra cannot declare.
fn declarable(columns: &[Column], top_level: bool, rename: fn(&str, bool) -> String) -> Vec<Column> {
    fn declare(ty: &Type, rename: fn(&str, bool) -> String) -> Type {
        match ty {
            Type::Decimal => Type::String,
            Type::Record(fields) | Type::Collection { fields, .. } if fields.is_empty() => Type::String,
            Type::Record(fields) => Type::Record(declarable(fields, false, rename)),
            Type::Collection { element, fields } => Type::Collection {
                element: element.as_ref().map(|name| rename(name, false)),
                fields: declarable(fields, false, rename),
            },
            Type::Map(value) => Type::Map(Box::new(declare(value, rename))),
            simple => simple.clone(),
        }
    }
    let column = |(at, Column { name, ty }): (usize, &Column)| {
        Column::new(if is_unnamed(name) { format!("c{at}") } else { rename(name, top_level) }, declare(ty, rename))
    };
    columns.iter().enumerate().map(column).collect()
}

/// A name like `name` that Zebra reads.
fn near_name(name: &str, top_level: bool) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let joined = words.join("_");
    let mut candidates = [name.to_owned(), joined.clone(), format!("{joined}_")].into_iter();
    candidates.find(|name| fault_in_name(name, top_level).is_none()).unwrap_or_else(|| format!("c{joined}"))
}

/// `--schema`
pub(super) fn given(text: &str) -> Result<Vec<Column>> {
    let parse = || {
        let columns = declarable(&parse_schema(text)?, true, |name, _| name.to_owned());
        check_schema(&columns).map(|()| columns)
    };
    parse().map_err(|error| Error::usage(error).within("--schema"))
}

/// The schema for a source with these columns. Those that have no names become `c0`, `c1`, ...
pub(super) fn of_source(own: &[Column]) -> Result<Vec<Column>> {
    if own.is_empty() {
        return Err(Error::usage("it has no columns to take a schema from; give --schema"));
    }
    let columns = declarable(own, true, |name, _| name.to_owned());
    check_schema(&columns).map_err(|error| {
        let (mut near, mut taken) = (declarable(own, true, near_name), HashSet::new());
        for (at, column) in near.iter_mut().enumerate() {
            while !taken.insert(column.name.clone()) {
                column.name = format!("{}_{at}", column.name);
            }
        }
        Error::usage(error).advise(format_args!("name the columns with --schema '{}'", schema_text(&near)))
    })?;
    Ok(columns)
}

pub(super) fn has_bool(columns: &[Column]) -> bool {
    fn has(ty: &Type) -> bool {
        match ty {
            Type::Record(fields) | Type::Collection { fields, .. } => has_bool(fields),
            Type::Map(value) => has(value),
            simple => *simple == Type::Bool,
        }
    }
    columns.iter().any(|column| has(&column.ty))
}

fn clause_text(clause: &Clause) -> String {
    let item = |Item { path, keys }: &Item| {
        path.join(".") + &keys.as_ref().map(|keys| format!("#{{{}}}", keys.join("|"))).unwrap_or_default()
    };
    let perm = clause.perm.map(|perm| format!("{perm:03o}"));
    let options = |options: &[(&str, &Option<String>)]| -> String {
        options.iter().filter_map(|(start, value)| value.as_ref().map(|value| format!(" {start}{value}"))).collect()
    };
    let access = options(&[("uid:", &clause.uid), ("gid:", &clause.gid), ("perm:", &perm)]);
    let rest = options(&[
        ("as ", &clause.name),
        ("compress by ", &clause.compressor),
        ("serialize by ", &clause.serializer),
        ("secure by", &Some(access).filter(|access| !access.is_empty())),
    ]);
    format!("[{}]{rest}", clause.items.iter().map(item).collect::<Vec<_>>().join(","))
}

/// A source's `hint`, without the items of columns that the new table lacks.
pub(super) fn inherited_hint(hint: &str, columns: &[Column]) -> Result<String> {
    let names: HashSet<_> = columns.iter().map(|column| &column.name).collect();
    let mut clauses = parse_hint(hint)?;
    if clauses.iter().flat_map(|clause| &clause.items).all(|item| names.contains(&item.path[0])) {
        return Ok(hint.to_owned());
    }
    clauses.retain_mut(|clause| {
        let is_default = clause.items.is_empty();
        clause.items.retain(|item| names.contains(&item.path[0]));
        is_default || !clause.items.is_empty()
    });
    Ok(clauses.iter().map(clause_text).collect::<Vec<_>>().join("; "))
}
