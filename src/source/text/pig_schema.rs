//! `.pig_schema`, the JSON that `PigStorage('-schema')` leaves beside its files.

use serde::Deserialize;

use crate::error::{Error, Result, ensure};
use crate::limits;
use crate::value::{Column, Type};

pub(super) const NAME: &str = ".pig_schema";

#[derive(Deserialize)]
struct Schema {
    fields: Vec<Field>,
}

#[derive(Deserialize)]
struct Field {
    name: Option<String>,
    #[serde(rename = "type")]
    code: u8,
    schema: Option<Schema>,
}

/// Nesting is bounded by the JSON parser, at about 40 levels.
pub(crate) fn parse(json: &[u8]) -> Result<Vec<Column>> {
    let columns = columns(serde_json::from_slice(json.strip_prefix(super::cutter::BOM).unwrap_or(json))?)?;
    ensure!(!columns.is_empty(), "it has no fields");
    Ok(columns)
}

fn columns(schema: Schema) -> Result<Vec<Column>> {
    ensure!(schema.fields.len() <= limits::COLUMNS, "it is over the limit of {} columns", limits::COLUMNS);
    let column = |(position, Field { name, code, schema }): (usize, Field)| {
        let mut inner = schema.map_or(Ok(Vec::new()), columns)?;
        let ty = match code {
            5 => Type::Bool,
            10 => Type::Int,
            15 => Type::Long,
            20 => Type::Float,
            25 => Type::Double,
            // A datetime's text is already what it would be written as.
            30 | 55 => Type::String,
            0 | 1 | 50 => Type::Bytes,
            65 | 70 => Type::Decimal,
            100 => Type::Map(Box::new(inner.pop().map_or(Type::Bytes, |value| value.ty))),
            110 => Type::Record(inner),
            120 => match &mut inner[..] {
                [Column { ty: Type::Record(fields), .. }] => {
                    Type::Collection { element: None, fields: std::mem::take(fields) }
                }
                _ => Type::Collection { element: None, fields: inner },
            },
            _ => return Err(Error::data(format_args!("field {position} has the unknown type {code}"))),
        };
        Ok(Column::new(name.filter(|name| !name.is_empty()).unwrap_or_else(|| format!("${position}")), ty))
    };
    schema.fields.into_iter().enumerate().map(column).collect()
}
