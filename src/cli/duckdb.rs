//! A view's columns in DuckDB's SQL, so that DuckDB need not guess their types.

use crate::output::{BytesAs, Format};
use crate::value::{Column, Type};
use crate::view::options::RowOptions;

/// The `columns=` argument of `read_json` or `read_csv`.
pub(super) fn columns(columns: &[Column], rows: &RowOptions) -> String {
    let entry = |Column { name, ty }: &Column| {
        // DuckDB would read JSON in a CSV field by the rules of its own literals, which have other escapes.
        let ty = if is_json_in_text(ty, rows) { "JSON".to_owned() } else { sql_type(ty) };
        format!("{}: {}", literal(name), literal(&ty))
    };
    format!("{{{}}}", list(columns, entry))
}

/// A select list over [`columns`] that gives each value its final type: bytes become `BLOB`, at any depth.
pub(super) fn select(columns: &[Column], rows: &RowOptions) -> String {
    list(columns, |Column { name, ty }| {
        let name = identifier(name);
        let in_json = is_nested(ty) || !is_delimited(rows);
        let is_base64 = rows.bytes.map_or(in_json, |bytes| bytes == BytesAs::Base64);
        let value = match sql_type(ty) {
            // DuckDB would move a CAST into the CSV reader, which does not read JSON.
            sql if is_json_in_text(ty, rows) && sql != "JSON" => {
                format!("from_json_strict({name}, {})", literal(&serde_json::Value::from(sql).to_string()))
            }
            _ => name.clone(),
        };
        let value = with_blobs(&value, ty, if is_base64 { "from_base64" } else { "encode" }).unwrap_or(value);
        if value == name { name } else { format!("{value} AS {name}") }
    })
}

fn is_delimited(rows: &RowOptions) -> bool {
    matches!(rows.format, Some(Format::Csv | Format::Tsv))
}

fn is_nested(ty: &Type) -> bool {
    matches!(ty, Type::Record(_) | Type::Map(_) | Type::Collection { .. })
}

fn is_json_in_text(ty: &Type, rows: &RowOptions) -> bool {
    is_nested(ty) && is_delimited(rows)
}

/// Only such a record is written as a JSON object.
fn is_named(fields: &[Column]) -> bool {
    !fields.is_empty() && fields.iter().all(|field| !field.name.is_empty())
}

fn sql_type(ty: &Type) -> String {
    match ty {
        Type::Bool => "BOOLEAN".to_owned(),
        Type::Int => "INTEGER".to_owned(),
        Type::Long => "BIGINT".to_owned(),
        Type::Float => "FLOAT".to_owned(),
        Type::Double => "DOUBLE".to_owned(),
        // DuckDB's DECIMAL has a fixed scale, and its BLOB would take base64 for the bytes themselves.
        Type::String | Type::Bytes | Type::Decimal => "VARCHAR".to_owned(),
        Type::Record(fields) => struct_type(fields),
        Type::Map(value) if **value == Type::Bytes => "JSON".to_owned(),
        Type::Map(value) => format!("MAP(VARCHAR, {})", sql_type(value)),
        Type::Collection { fields, .. } => struct_type(fields) + "[]",
    }
}

fn struct_type(fields: &[Column]) -> String {
    if !is_named(fields) {
        return "JSON".to_owned();
    }
    format!("STRUCT({})", list(fields, |field| format!("{} {}", identifier(&field.name), sql_type(&field.ty))))
}

/// `value` with the function `decode` applied to all the bytes in it, or `None` if it has none.
fn with_blobs(value: &str, ty: &Type, decode: &str) -> Option<String> {
    match ty {
        Type::Bytes => Some(format!("{decode}({value})")),
        Type::Record(fields) => struct_with_blobs(value, fields, decode),
        Type::Map(inner) if **inner != Type::Bytes => {
            let entry = format!("{{'key': it['key'], 'value': {}}}", with_blobs("it['value']", inner, decode)?);
            Some(format!("map_from_entries(list_transform(map_entries({value}), lambda it: {entry}))"))
        }
        Type::Collection { fields, .. } => {
            Some(format!("list_transform({value}, lambda it: {})", struct_with_blobs("it", fields, decode)?))
        }
        _ => None,
    }
}

fn struct_with_blobs(value: &str, fields: &[Column], decode: &str) -> Option<String> {
    let mut changed = false;
    let members = list(fields, |Column { name, ty }| {
        let field = format!("{value}[{}]", literal(name));
        let decoded = with_blobs(&field, ty, decode);
        changed |= decoded.is_some();
        format!("{}: {}", literal(name), decoded.unwrap_or(field))
    });
    (changed && is_named(fields)).then(|| format!("CASE WHEN {value} IS NOT NULL THEN {{{members}}} END"))
}

fn list(columns: &[Column], item: impl FnMut(&Column) -> String) -> String {
    columns.iter().map(item).collect::<Vec<_>>().join(", ")
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parse_schema;

    #[test]
    fn names_stay_text() {
        let table = [Column::new("it's", Type::Record(vec![Column::new("a\"'b", Type::Int)]))];
        assert_eq!(columns(&table, &RowOptions::default()), r#"{'it''s': 'STRUCT("a""''b" INTEGER)'}"#);
        assert_eq!(select(&[Column::new("a\"b", Type::Int)], &RowOptions::default()), r#""a""b""#);
    }

    #[test]
    fn csv_holds_nested_values_as_json_and_bytes_as_text() {
        let table = parse_schema("b:bytes,m:map(int)").unwrap();
        let csv = RowOptions { format: Some(Format::Csv), ..RowOptions::default() };
        assert_eq!(columns(&table, &csv), "{'b': 'VARCHAR', 'm': 'JSON'}");
        assert_eq!(
            select(&table, &csv),
            r#"encode("b") AS "b", from_json_strict("m", '"MAP(VARCHAR, INTEGER)"') AS "m""#
        );
        assert_eq!(select(&table, &RowOptions::default()), r#"from_base64("b") AS "b", "m""#);
    }

    #[test]
    fn values_without_names_or_types_are_json() {
        let table = parse_schema("m:map,c:collection(int,bytes)").unwrap();
        assert_eq!(columns(&table, &RowOptions::default()), "{'m': 'JSON', 'c': 'JSON[]'}");
        assert_eq!(select(&table, &RowOptions::default()), r#""m", "c""#);
    }
}
