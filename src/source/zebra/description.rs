//! The three files that describe a table: `.btschema`, and each group's `.schema` and `.meta`.
//!
//! The first two use Hadoop's `Writable` primitives, not TFile's. `docs/formats.md` has the layouts.

use std::ffi::OsString;

use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::varint::Fields;
use crate::limits;
use crate::source::records::Sort;
use crate::value::{Column, parse_schema};

pub(crate) const TABLE_SCHEMA: &str = ".btschema";
pub(crate) const GROUP_SCHEMA: &str = ".schema";
pub(crate) const GROUP_META: &str = ".meta";
/// The meta block of `.meta` that lists the parts.
pub(crate) const PART_INDEX: &str = "ColumnGroup.index";

/// An `i32` length, then UTF-8.
fn string<'a>(fields: &mut Fields<'a>) -> Result<&'a str> {
    let len = i32::from_be_bytes(fields.array()?);
    fields.text(len.into())
}

/// Hadoop's vint: small values stand for themselves, and other first bytes give the sign and length.
fn vint(fields: &mut Fields<'_>) -> Result<i64> {
    let first = i64::from(i8::from_be_bytes(fields.array()?));
    let (len, negative) = match first {
        -112.. => return Ok(first),
        -120.. => (-112 - first, false),
        _ => (-120 - first, true),
    };
    let value = fields.bytes(len as usize)?.iter().fold(0, |value, byte| value << 8 | i64::from(*byte));
    Ok(if negative { !value } else { value })
}

fn list<T>(fields: &mut Fields<'_>, mut one: impl FnMut(&mut Fields<'_>) -> Result<T>) -> Result<Vec<T>> {
    let count = vint(fields)?;
    ensure!(
        (0..=limits::COLUMNS as i64).contains(&count),
        "a count of {count} is outside the limit of {}",
        limits::COLUMNS
    );
    (0..count).map(|_| one(fields)).collect()
}

fn physical_schema(fields: &mut Fields<'_>) -> Result<Vec<Column>> {
    parse_schema(string(fields)?).within(|| "a group's schema")
}

/// `.btschema`
pub(crate) struct TableSchema {
    pub(crate) columns: Vec<Column>,
    pub(crate) hint: String,
    /// Each group's physical schema.
    pub(crate) groups: Vec<Vec<Column>>,
    pub(crate) sort: Option<Sort>,
}

impl TableSchema {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let fields = &mut Fields(bytes);
        let version = fields.version()?;
        let comparator = string(fields)?.to_owned();
        let columns = parse_schema(string(fields)?).within(|| "the schema")?;
        let hint = string(fields)?.to_owned();
        let groups = list(fields, physical_schema)?;
        let sorted = vint(fields)? != 0;
        // Pig 0.5 did not record which columns a table is sorted by.
        let sort_columns =
            if version == (1, 0) { Vec::new() } else { list(fields, |fields| Ok(string(fields)?.to_owned()))? };
        Ok(Self { columns, hint, groups, sort: sorted.then_some(Sort { comparator, columns: sort_columns }) })
    }
}

/// The start of a group's `.schema`. The rest only repeats the hint.
pub(crate) struct GroupSchema {
    pub(crate) columns: Vec<Column>,
    pub(crate) sorted: bool,
}

impl GroupSchema {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let fields = &mut Fields(bytes);
        fields.version()?;
        Ok(Self { columns: physical_schema(fields)?, sorted: vint(fields)? != 0 })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PartEntry {
    pub(crate) name: OsString,
    pub(crate) rows: u64,
    pub(crate) last_key: Box<[u8]>,
}

/// The index in a group's `.meta`. Parts with no rows are not in it.
pub(crate) struct PartIndex {
    pub(crate) entries: Vec<PartEntry>,
    /// The length of the listed parts together.
    pub(crate) bytes: u64,
}

impl PartIndex {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut fields = Fields(bytes);
        let (mut entries, count) = (Vec::new(), fields.size()?);
        ensure!(count <= limits::PARTS, "it is over the limit of {} parts", limits::PARTS);
        for _ in 0..count {
            let (name, rows) = (fields.string()?, fields.size()?);
            ensure!(
                !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0']),
                "`{name}` cannot be a part's name"
            );
            if rows > 0 {
                let (_first_key, last_key) = (fields.blob()?, fields.blob()?);
                entries.push(PartEntry { name: name.into(), rows, last_key: last_key.into() });
            }
        }
        let (bytes, rows) = (fields.size()?, fields.size()?);
        match entries.iter().try_fold(0u64, |sum, entry| sum.checked_add(entry.rows)) {
            Some(sum) if sum == rows => Ok(Self { entries, bytes }),
            _ => Err(Error::data(format_args!("its parts do not add up to the {rows} rows that it claims"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hadoop_vints() {
        let cases: [(&[u8], i64); 5] =
            [(b"\xff", -1), (b"\x7f", 127), (b"\x8f\x80", 128), (b"\x8e\x01\xe8", 488), (b"\x87\x70", -113)];
        for (bytes, value) in cases {
            assert_eq!(vint(&mut Fields(bytes)).unwrap(), value);
        }
    }

    #[test]
    fn a_part_name_is_never_a_path() {
        let error = PartIndex::parse(b"\x01\x04../x\x01\0\0\x10\x01").err().unwrap();
        assert_eq!(error.to_string(), "`../x` cannot be a part's name");
    }
}
