//! A schema as JSON needs it: the names of record fields, ready to be copied.

use crate::engine::Buffer;
use crate::value::{Column, Type};

/// Bytes that are written often. Up to `N` of them take one fixed-size copy.
pub(super) struct Snippet<const N: usize = 32> {
    head: [u8; N],
    bytes: Vec<u8>,
    len: usize,
}

impl Snippet {
    /// `"name":`
    fn json_key(name: &str) -> Self {
        Self::new(format!("{}:", serde_json::Value::from(name)).as_bytes())
    }

    pub(super) fn json_keys(columns: &[Column]) -> Vec<Self> {
        columns.iter().map(|column| Self::json_key(&column.name)).collect()
    }
}

impl<const N: usize> Snippet<N> {
    pub(super) fn new(bytes: &[u8]) -> Self {
        let head = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        Self { head, bytes: bytes.to_vec(), len: bytes.len() }
    }

    /// The bytes and their length, if they fit one fixed-size copy.
    #[inline(always)]
    pub(super) fn short(&self) -> Option<(&[u8; N], usize)> {
        (self.len <= self.head.len()).then_some((&self.head, self.len))
    }

    #[inline(always)]
    pub(super) fn write(&self, out: &mut Buffer) {
        match self.short() {
            Some((head, len)) => {
                *out.window() = *head;
                out.advance(len);
            }
            None => out.extend(&self.bytes),
        }
    }
}

/// What the schema says a value holds. The value may disagree, and is then written without names.
pub(super) enum Shape {
    Any,
    Record { names: Option<Vec<Snippet>>, fields: Vec<Shape> },
    Collection(Box<Shape>),
    Map(Box<Shape>),
}

impl Shape {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::Record(fields) => Self::record(fields),
            Type::Collection { fields, .. } => Self::Collection(Box::new(Self::record(fields))),
            Type::Map(value) => Self::Map(Box::new(Self::of(value))),
            _ => Self::Any,
        }
    }

    pub(super) fn record(fields: &[Column]) -> Self {
        let named = !fields.is_empty() && fields.iter().all(|field| !field.name.is_empty());
        Self::Record {
            names: named.then(|| Snippet::json_keys(fields)),
            fields: fields.iter().map(|field| Self::of(&field.ty)).collect(),
        }
    }

    /// The names for a tuple of `count` fields.
    #[inline(always)]
    pub(super) fn names(&self, count: usize) -> Option<&[Snippet]> {
        match self {
            Self::Record { names: Some(names), .. } if names.len() == count => Some(names),
            _ => None,
        }
    }

    pub(super) fn field(&self, number: usize) -> &Self {
        match self {
            Self::Record { fields, .. } => fields.get(number).unwrap_or(&Self::Any),
            _ => &Self::Any,
        }
    }

    pub(super) fn element(&self) -> &Self {
        if let Self::Collection(element) = self { element } else { &Self::Any }
    }

    pub(super) fn map_value(&self) -> &Self {
        if let Self::Map(value) = self { value } else { &Self::Any }
    }
}
