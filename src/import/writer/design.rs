//! A schema, hint and sort order that Zebra can open, and the files that describe them.
//!
//! The reader takes whatever any release wrote. A writer must keep to what the releases read back without loss.

use std::collections::{HashMap, HashSet};

use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::Codec;
use crate::scan::{Entry, SOURCE_TABLE};
use crate::source::zebra::hint::{Clause, parse_hint};
use crate::source::zebra::storage::{GroupPlan, Storage};
use crate::value::syntax::Tokens;
use crate::value::{Column, Type, parse_schema, schema_text};

/// Version 1.1 of `.btschema` and `.schema`.
const VERSION: [u8; 4] = [0, 1, 0, 1];
/// The last two are keywords only in Zebra 0.12.
const SCHEMA_KEYWORDS: [&str; 12] =
    ["bool", "int", "long", "float", "double", "string", "bytes", "record", "map", "collection", "boolean", "datetime"];
const HINT_KEYWORDS: [&str; 10] = ["as", "asc", "desc", "gz", "lzo", "pig", "avro", "uid", "gid", "perm"];

pub(crate) struct Design {
    pub(crate) columns: Vec<Column>,
    hint: String,
    pub(crate) groups: Vec<GroupPlan>,
    /// The positions of the sort columns. Empty for an unsorted table.
    pub(crate) sort: Vec<usize>,
}

fn is_among(name: &str, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(name))
}

/// Why `name` cannot be that of a column or, if it is not `top_level`, a field.
pub(crate) fn fault_in_name(name: &str, top_level: bool) -> Option<&'static str> {
    if name.is_empty() || Tokens::new(name).peek_name(&[]) != name {
        Some("a name is an ASCII letter, then letters, digits and `_`")
    } else if is_among(name, &SCHEMA_KEYWORDS) {
        Some("it is a keyword")
    } else {
        (top_level && name.eq_ignore_ascii_case(SOURCE_TABLE)).then_some("it is reserved for unions")
    }
}

fn check_names(columns: &[Column], top_level: bool) -> Result<()> {
    let check = |name: &str, top_level| {
        fault_in_name(name, top_level)
            .map_or(Ok(()), |fault| Err(Error::data(format_args!("Zebra cannot read the name `{name}`: {fault}"))))
    };
    for Column { name, ty } in columns {
        check(name, top_level)?;
        let mut ty = ty;
        while let Type::Map(value) = ty {
            ty = value;
        }
        if let Type::Collection { element: Some(name), .. } = ty {
            check(name, false)?;
        }
        if let Type::Record(fields) | Type::Collection { fields, .. } = ty {
            check_names(fields, false)?;
        }
    }
    Ok(())
}

/// Fails unless Zebra parses the text of `columns`.
pub(crate) fn check_schema(columns: &[Column]) -> Result<()> {
    check_names(columns, true)?;
    parse_schema(&schema_text(columns)).map(drop)
}

fn check_words(clause: &Clause) -> Result<()> {
    let in_items = clause.items.iter().flat_map(|item| item.path.iter().chain(item.keys.iter().flatten()));
    for word in in_items.chain(&clause.name).chain(&clause.uid).chain(&clause.gid) {
        ensure!(!is_among(word, &HINT_KEYWORDS), "`{word}` is a keyword in Zebra's hints, so a hint cannot name it");
    }
    if let Some(name) = &clause.name {
        ensure!(!name.contains("::"), "Zebra cannot open a group whose name has `::`, as `{name}` does");
        ensure!(!name.starts_with("ttt"), "Zebra cannot split a group whose name starts with `ttt`, as `{name}` does");
    }
    if let Some(codec) = clause.compressor.as_ref().filter(|codec| codec.contains(char::is_uppercase)) {
        return Err(Error::data(format_args!("Zebra knows `{codec}` only in lower case")));
    }
    Ok(())
}

/// Zebra's parser keeps a set of field names for each record, and trips over it for some orders of items.
fn check_order(clauses: &[Clause]) -> Result<()> {
    let mut descended: HashMap<&[String], HashSet<&String>> = HashMap::new();
    for item in clauses.iter().flat_map(|clause| &clause.items) {
        for (depth, field) in item.path.iter().enumerate().skip(1) {
            let (record, name) = (&item.path[..depth], || item.path.join("."));
            let is_first = !descended.contains_key(record);
            let fields = descended.entry(record).or_default();
            if depth + 1 < item.path.len() {
                ensure!(
                    is_first || !fields.is_empty(),
                    "Zebra refuses `{}` after a plain field of `{}`; put the deeper item first",
                    name(),
                    record.join(".")
                );
                fields.insert(field);
            } else if item.keys.is_none() {
                ensure!(
                    !fields.contains(field),
                    "Zebra refuses `{}` after an item that takes a part of it; put it first, or leave it to the \
                     default group",
                    name()
                );
            } else if is_first {
                fields.insert(field);
            }
        }
    }
    Ok(())
}

fn plan_groups(columns: &[Column], hint: &str) -> Result<Vec<GroupPlan>> {
    let (storage, clauses) = (Storage::new(columns, hint)?, parse_hint(hint)?);
    ensure!(
        clauses.iter().rev().skip(1).all(|clause| !clause.items.is_empty()),
        "the clause without columns must come last, or Zebra loses data"
    );
    for stored in storage.groups.iter().flat_map(|group| &group.columns) {
        ensure!(
            !storage.is_split_record(&stored.path),
            "`{}` is stored both whole and by field, and Zebra then loses data",
            stored.column.name
        );
    }
    clauses.iter().try_for_each(check_words)?;
    check_order(&clauses)?;
    Ok(storage.groups)
}

/// An `i32` length, then UTF-8.
fn put_string(out: &mut Vec<u8>, text: Option<&str>) {
    out.extend(text.map_or(-1, |text| text.len() as i32).to_be_bytes());
    out.extend(text.unwrap_or_default().bytes());
}

/// Hadoop's vint, of -1 or more.
fn put_vint(out: &mut Vec<u8>, value: i64) {
    if value < 128 {
        return out.push(value as u8);
    }
    let len = value.ilog2() as usize / 8 + 1;
    out.push((-112 - len as i8) as u8);
    out.extend(&value.to_be_bytes()[8 - len..]);
}

fn physical_schema(group: &GroupPlan) -> String {
    schema_text(&group.columns.iter().map(|stored| stored.column.clone()).collect::<Vec<_>>())
}

pub(super) fn codec(group: &GroupPlan) -> Codec {
    if group.clause.compressor.as_deref() == Some(Codec::Lzo.name()) { Codec::Lzo } else { Codec::Gz }
}

impl Design {
    /// An unsorted table. `columns` must have passed [`check_schema`].
    pub(crate) fn new(columns: Vec<Column>, hint: &str) -> Result<Self> {
        let groups = plan_groups(&columns, hint)?;
        // Only a comment can hold anything but ASCII, and there some of it makes the table unopenable for Zebra.
        Ok(Self { groups, columns, hint: hint.replace(|c: char| !c.is_ascii(), "?"), sort: Vec::new() })
    }

    /// `list` is names with commas between them.
    pub(crate) fn sort_by(&mut self, list: &str) -> Result<()> {
        for entry in list.split(',').map(str::trim) {
            let entry = Entry::parse_path(entry, &self.columns).map_err(Error::data).within(|| "--sort-by")?;
            let Column { name, ty } = &entry.column;
            let check = || {
                let nested = matches!(ty, Type::Record(_) | Type::Map(_) | Type::Collection { .. });
                ensure!(entry.path.len() == 1 && !nested, "Zebra sorts only by top-level columns of simple types");
                ensure!(!self.sort.contains(&entry.path[0]), "it is given twice");
                Ok(())
            };
            check().within(|| format!("--sort-by `{name}`"))?;
            self.sort.push(entry.path[0]);
        }
        Ok(())
    }

    pub(super) fn comparator(&self) -> &'static str {
        if self.sort.is_empty() { "" } else { "memcmp" }
    }

    /// `.btschema`
    pub(super) fn table_schema(&self) -> Vec<u8> {
        let mut out = VERSION.to_vec();
        for text in [self.comparator(), &schema_text(&self.columns), &self.hint] {
            put_string(&mut out, Some(text));
        }
        put_vint(&mut out, self.groups.len() as i64);
        for group in &self.groups {
            put_string(&mut out, Some(&physical_schema(group)));
        }
        put_vint(&mut out, (!self.sort.is_empty()).into());
        put_vint(&mut out, self.sort.len() as i64);
        for &column in &self.sort {
            put_string(&mut out, Some(&self.columns[column].name));
        }
        out
    }

    /// A group's `.schema`
    pub(super) fn group_schema(&self, group: &GroupPlan) -> Vec<u8> {
        let (mut out, clause) = (VERSION.to_vec(), &group.clause);
        put_string(&mut out, Some(&physical_schema(group)));
        put_vint(&mut out, (!self.sort.is_empty()).into());
        for text in [self.comparator(), codec(group).name(), clause.serializer.as_deref().unwrap_or("pig")] {
            put_string(&mut out, Some(text));
        }
        put_string(&mut out, clause.gid.as_deref());
        put_vint(&mut out, clause.perm.map_or(-1, i64::from));
        put_string(&mut out, Some(&group.name));
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptions_have_the_bytes_that_zebra_writes() {
        let design = Design::new(parse_schema("a:int").unwrap(), "").unwrap();
        assert_eq!(design.table_schema(), b"\0\x01\0\x01\0\0\0\0\0\0\0\x05a:int\0\0\0\0\x01\0\0\0\x05a:int\0\0");
        assert_eq!(
            design.group_schema(&design.groups[0]),
            b"\0\x01\0\x01\0\0\0\x05a:int\0\0\0\0\0\0\0\0\x02gz\0\0\0\x03pig\xff\xff\xff\xff\xff\0\0\0\x03CG0"
        );
    }

    #[test]
    fn orders_of_items() {
        for (hint, accepted) in [
            ("[r.s.x];[r.a]", true),
            ("[r.a];[r.s.x]", false),
            ("[r.m#{k}];[r.m]", false),
            ("[r.m];[r.m#{k}]", true),
            ("[r.a,r.m#{k}];[r.m]", true),
            ("[r.m#{k}];[r.a];[r.s.x]", true),
        ] {
            assert_eq!(check_order(&parse_hint(hint).unwrap()).is_ok(), accepted, "{hint}");
        }
    }
}
