//! Column types, and Zebra's way of writing them: `a:int,r:record(x:long),m:map(string)`.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::syntax::Tokens;
use crate::error::{Result, ensure};
use crate::limits;

/// A column of a table, or a field of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// Empty only for the field of a Pig 0.6 collection that was declared by type alone.
    pub name: String,
    /// The declared type. A value carries its own type, which may differ.
    pub ty: Type,
}

/// The declared type of a column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    /// `bool`
    Bool,
    /// `int`: 32 bits.
    Int,
    /// `long`: 64 bits.
    Long,
    /// `float`: 32 bits.
    Float,
    /// `double`: 64 bits.
    Double,
    /// `string`: UTF-8.
    String,
    /// `bytes`
    Bytes,
    /// A number of any size: Pig's `biginteger` or `bigdecimal`. Zebra cannot declare one.
    Decimal,
    /// `record(...)`
    Record(Vec<Column>),
    /// `map(...)`: string keys, and values of this type. A `map(bytes)` holds values of any type.
    Map(Box<Type>),
    /// `collection(...)`: any number of records.
    Collection {
        /// The name that the schema gives the element record, if any.
        element: Option<String>,
        /// The element record's fields.
        fields: Vec<Column>,
    },
}

const SIMPLE: [(&str, Type); 7] = [
    ("bool", Type::Bool),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Double),
    ("string", Type::String),
    ("bytes", Type::Bytes),
];

impl Column {
    pub(crate) fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { self.ty.fmt(f) } else { write!(f, "{}:{}", self.name, self.ty) }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record(fields) => write!(f, "record({})", schema_text(fields)),
            Self::Map(value) => write!(f, "map({value})"),
            Self::Collection { element: Some(name), fields } => {
                write!(f, "collection({name}:record({}))", schema_text(fields))
            }
            // A record's fields must have names, so only Pig 0.6's own spelling can be parsed again.
            Self::Collection { fields, .. } if fields.iter().any(|field| field.name.is_empty()) => {
                write!(f, "collection({})", schema_text(fields))
            }
            Self::Collection { fields, .. } => write!(f, "collection(record({}))", schema_text(fields)),
            simple => f.write_str(SIMPLE.iter().find(|(_, ty)| ty == simple).map_or("decimal", |(name, _)| name)),
        }
    }
}

/// Zebra's canonical form.
pub(crate) fn schema_text(columns: &[Column]) -> String {
    columns.iter().map(Column::to_string).collect::<Vec<_>>().join(",")
}

/// Parses a schema as any release of Zebra stores it.
pub(crate) fn parse_schema(text: &str) -> Result<Vec<Column>> {
    let mut parser = Parser { tokens: Tokens::new(text), depth: 0 };
    let columns = parser.columns(false)?;
    parser.tokens.expect_end("`,`")?;
    Ok(columns)
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// Physical schemas name their columns by dotted path.
    fn peek(&mut self) -> &'a str {
        self.tokens.peek_name(&['.', '#'])
    }

    fn at_keyword(&mut self) -> bool {
        let word = self.peek();
        let mut keywords = SIMPLE.iter().map(|(name, _)| name).chain(&["record", "map", "collection"]);
        keywords.any(|keyword| keyword.eq_ignore_ascii_case(word))
    }

    fn columns(&mut self, may_be_unnamed: bool) -> Result<Vec<Column>> {
        let (mut columns, mut seen) = (Vec::new(), HashSet::new());
        loop {
            let name = self.peek();
            // To Pig 0.12, `bool` is an ordinary name.
            let is_bool = name.eq_ignore_ascii_case("bool") && self.tokens.rest()[name.len()..].starts_with(':');
            let is_type = self.at_keyword() && !is_bool;
            if may_be_unnamed && is_type {
                columns.push(Column::new("", self.ty()?));
            } else if name.is_empty() || is_type {
                return Err(self.tokens.expected("a column name that starts with a letter and is not a type"));
            } else {
                ensure!(seen.insert(self.tokens.take(name.len())), "the name `{name}` is used twice");
                columns.push(Column::new(name, if self.tokens.eat(':') { self.ty()? } else { Type::Bytes }));
            }
            ensure!(columns.len() <= limits::COLUMNS, "it is over the limit of {} columns", limits::COLUMNS);
            if !self.tokens.eat(',') {
                return Ok(columns);
            }
        }
    }

    fn ty(&mut self) -> Result<Type> {
        if !self.at_keyword() {
            return Err(self
                .tokens
                .expected("bool, int, long, float, double, string, bytes, record, map or collection"));
        }
        let len = self.peek().len();
        let keyword = self.tokens.take(len).to_ascii_lowercase();
        if let Some((_, simple)) = SIMPLE.iter().find(|(name, _)| *name == keyword) {
            return Ok(simple.clone());
        }
        if keyword == "map" && !self.tokens.rest().starts_with('(') {
            return Ok(Type::Map(Box::new(Type::Bytes)));
        }
        self.tokens.expect('(')?;
        self.depth += 1;
        ensure!(self.depth <= limits::NESTING, "it is nested deeper than the limit of {} levels", limits::NESTING);
        let ty = match keyword.as_str() {
            "record" => Type::Record(self.columns(false)?),
            "map" if self.tokens.rest().starts_with(')') => Type::Map(Box::new(Type::Bytes)),
            "map" => Type::Map(Box::new(undouble(self.ty()?))),
            _ => collection(self.columns(true)?),
        };
        self.depth -= 1;
        self.tokens.expect(')')?;
        Ok(ty)
    }
}

/// A lone record is the element. Anything else is Pig 0.6's bare list of the element's fields.
fn collection(mut fields: Vec<Column>) -> Type {
    if let [Column { name, ty: Type::Record(inner) }] = fields.as_mut_slice() {
        return Type::Collection { element: (!name.is_empty()).then(|| name.clone()), fields: std::mem::take(inner) };
    }
    Type::Collection { element: None, fields }
}

/// Zebra prints a map's collection values with the word `collection` repeated. The data has one level.
fn undouble(mut ty: Type) -> Type {
    while let Type::Collection { fields, .. } = &mut ty
        && let [Column { name, ty: inner @ Type::Collection { .. } }] = fields.as_mut_slice()
        && name.is_empty()
    {
        ty = std::mem::replace(inner, Type::Bytes);
    }
    ty
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(text: &str) -> String {
        parse_schema(text).map_or_else(|error| error.to_string(), |columns| schema_text(&columns))
    }

    #[test]
    fn spellings() {
        for (text, wanted) in [
            ("a, M:Map, c:collection(r:record(x:INT))", "a:bytes,M:map(bytes),c:collection(r:record(x:int))"),
            ("t::x:int -- note\n, /* b */ r.y : map()", "t::x:int,r.y:map(bytes)"),
            ("c:collection(int)", "c:collection(int)"),
            ("c:collection(a:int,b:long)", "c:collection(record(a:int,b:long))"),
            ("m:map(collection(collection(record(x:int))))", "m:map(collection(record(x:int)))"),
            ("bool:bool", "bool:bool"),
            ("a,a", "the name `a` is used twice"),
            ("a:record(b:int", "expected `)` at character 15, found the end"),
            ("a b", "expected `,` at character 3, found `b`"),
        ] {
            assert_eq!(canonical(text), wanted);
        }
    }

    #[test]
    fn nesting_is_limited() {
        assert!(canonical(&format!("a:{}", "map(".repeat(100_000))).contains("limit of 100 levels"));
    }
}
