//! A line of JSON as datums of known types: the reverse of the `jsonl` format.
//!
//! Numbers are converted from their text, so that a `long` or `float` never passes through a `double`.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use base64::Engine;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::engine::Buffer;
use crate::error::{Error, Result, excerpt};
use crate::limits;
use crate::value::coerce::text;
use crate::value::datum::{self, Container};
use crate::value::{Column, Type};

/// A type, prepared for reading.
enum Shape {
    Simple(Type),
    Record(Fields),
    Map(Box<Shape>),
    Collection(Box<Shape>),
    /// A value of an untyped map, whose JSON decides its type.
    Any,
    /// A tuple of such values.
    AnyTuple,
}

struct Fields {
    shapes: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
    /// Whether a key that is not a field is passed over.
    ignores_others: bool,
}

impl Shape {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::Record(fields) => Self::record(fields, false),
            Type::Map(value) => Self::Map(Box::new(if **value == Type::Bytes { Self::Any } else { Self::of(value) })),
            Type::Collection { fields, .. } => Self::Collection(Box::new(Self::record(fields, false))),
            simple => Self::Simple(simple.clone()),
        }
    }

    fn record(fields: &[Column], ignores_others: bool) -> Self {
        Self::Record(Fields {
            shapes: fields.iter().map(|field| (field.name.clone(), Self::of(&field.ty))).collect(),
            positions: fields.iter().enumerate().map(|(at, field)| (field.name.clone(), at)).collect(),
            ignores_others,
        })
    }
}

/// How to read the lines of one source.
pub(crate) struct Format {
    row: Shape,
    base64: bool,
}

/// Reads lines. It keeps its working memory from one to the next.
#[derive(Default)]
pub(crate) struct Parser {
    out: Buffer,
    base64: bool,
    /// Where the fields of the records being read are in `out`, the innermost last.
    fields: Vec<Range<usize>>,
    spare: Buffer,
    depth: usize,
    /// After a failure, the names on the way to it, the innermost first.
    path: Vec<String>,
}

impl Format {
    /// `ignores_others` lets a row have keys that are not columns. `base64` says how `bytes` are written.
    pub(crate) fn new(columns: &[Column], ignores_others: bool, base64: bool) -> Self {
        Self { row: Shape::record(columns, ignores_others), base64 }
    }

    /// The line as one tuple, or `None` if it is blank.
    pub(crate) fn parse<'p>(&self, line: &[u8], parser: &'p mut Parser) -> Result<Option<&'p [u8]>> {
        let line = line.trim_ascii_end();
        match line.trim_ascii_start().first() {
            None => return Ok(None),
            Some(b'{') => {}
            Some(_) => {
                return Err(Error::data(format_args!("expected one JSON object a line, found {}", excerpt(line))));
            }
        }
        let text =
            simdutf8::basic::from_utf8(line).map_err(|_| Error::data("it is not UTF-8; give the file's --encoding"))?;
        parser.out.clear();
        parser.fields.clear();
        (parser.base64, parser.depth) = (self.base64, 0);
        let mut json = serde_json::Deserializer::from_str(text);
        let Err(error) = Seed(parser, &self.row).deserialize(&mut json).and_then(|()| json.end()) else {
            return Ok(Some(&parser.out));
        };
        let mut cause = Error::data(without_place(&error));
        if !error.is_data() {
            cause = cause.within(format_args!("invalid JSON at byte {}", error.column()));
        }
        let path: Vec<_> = parser.path.drain(..).rev().collect();
        Err(if path.is_empty() { cause } else { cause.within(format_args!("column `{}`", path.join("."))) })
    }
}

/// The JSON parser counts lines from the start of what it is given, which is not the file's.
fn without_place(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

/// Appends a number of an untyped map, as the narrowest type that keeps it.
fn put_any_number(out: &mut Buffer, text: &str) {
    let is_double = |x: &f64| x.is_finite() && text.contains(['.', 'e', 'E']) && text::keeps_digits(text, *x);
    if let Ok(n) = text.parse::<i32>() {
        datum::put(out, datum::INT, n.to_be_bytes());
    } else if let Ok(n) = text.parse::<i64>() {
        datum::put(out, datum::LONG, n.to_be_bytes());
    } else if let Some(x) = text.parse().ok().filter(is_double) {
        datum::put(out, datum::DOUBLE, x.to_be_bytes());
    } else {
        text::put(out, text.as_bytes(), &Type::Decimal);
    }
}

/// Appends the next value, as one datum of this shape.
struct Seed<'a>(&'a mut Parser, &'a Shape);

impl Seed<'_> {
    fn scalar<E: de::Error>(self, text: &str, ty: &Type) -> Result<(), E> {
        let (start, out) = (self.0.out.len(), &mut self.0.out);
        match text {
            "null" => out.push(datum::NULL),
            "\"NaN\"" | "\"Infinity\"" | "\"-Infinity\"" => text::put(out, text.trim_matches('"').as_bytes(), ty),
            _ => text::put(out, text.as_bytes(), ty),
        }
        if matches!(self.0.out[start], datum::STRING | datum::LONG_STRING) {
            return Err(E::custom(format_args!("{} does not fit the type {ty}", excerpt(text.as_bytes()))));
        }
        Ok(())
    }

    fn any<E: de::Error>(self, text: &str) -> Result<(), E> {
        let shape = match text.as_bytes()[0] {
            b'"' => Shape::Simple(Type::String),
            b'{' => Shape::Map(Box::new(Shape::Any)),
            b'[' => Shape::AnyTuple,
            b't' | b'f' | b'n' => return self.scalar(text, &Type::Bool),
            _ => {
                put_any_number(&mut self.0.out, text);
                return Ok(());
            }
        };
        let json = &mut serde_json::Deserializer::from_str(text);
        Seed(self.0, &shape).deserialize(json).map_err(|error| E::custom(without_place(&error)))
    }

    fn record<'de, A: MapAccess<'de>>(self, fields: &Fields, mut object: A) -> Result<(), A::Error> {
        let (parser, count) = (self.0, fields.shapes.len());
        datum::put(&mut parser.out, datum::TUPLE, (count as u32).to_be_bytes());
        let (start, base, mut next, mut in_order) = (parser.out.len(), parser.fields.len(), 0, true);
        parser.fields.resize(base + count, 0..0);
        while let Some(found) = object.next_key_seed(FieldName(fields, next))? {
            let Some(at) = found else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            let ((name, shape), from) = (&fields.shapes[at], parser.out.len());
            if !parser.fields[base + at].is_empty() {
                return Err(de::Error::custom(format_args!("the key `{name}` is there twice")));
            }
            object.next_value_seed(Seed(parser, shape)).inspect_err(|_| parser.path.push(name.clone()))?;
            parser.fields[base + at] = from..parser.out.len();
            (in_order, next) = (in_order && at == next, at + 1);
        }
        if !in_order || next < count {
            parser.spare.clear();
            for field in &parser.fields[base..] {
                parser.spare.extend(if field.is_empty() { &[datum::NULL] } else { &parser.out[field.clone()] });
            }
            parser.out.truncate(start);
            parser.out.extend(&parser.spare);
        }
        parser.fields.truncate(base);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        match self.1 {
            Shape::Simple(Type::String | Type::Bytes) => json.deserialize_any(self),
            Shape::Simple(ty) => self.scalar(<&RawValue>::deserialize(json)?.get(), ty),
            Shape::Any => self.any(<&RawValue>::deserialize(json)?.get()),
            shape => {
                if self.0.depth >= limits::NESTING {
                    let limit = limits::NESTING;
                    return Err(de::Error::custom(format_args!(
                        "it is nested deeper than the limit of {limit} levels"
                    )));
                }
                self.0.depth += 1;
                json.deserialize_any(Seed(self.0, shape))?;
                self.0.depth -= 1;
                Ok(())
            }
        }
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Shape::Record(fields) => write!(f, "an object, for a record of {} fields", fields.shapes.len()),
            Shape::Map(_) => f.write_str("an object, for a map"),
            Shape::Collection(_) => f.write_str("an array of objects, for a collection"),
            _ => f.write_str("a string"),
        }
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.0.out.push(datum::NULL);
        Ok(())
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let out = &mut self.0.out;
        match self.1 {
            Shape::Simple(Type::String) => datum::put_string(out, text.as_bytes()),
            Shape::Simple(_) if !self.0.base64 => datum::put_bytes(out, text.as_bytes()),
            Shape::Simple(_) => {
                let room = self.0.spare.room(text.len());
                let len = base64::engine::general_purpose::STANDARD.decode_slice(text, room).map_err(|_| {
                    let shown = excerpt(text.as_bytes());
                    E::custom(format_args!("{shown} is not base64; declare it as a string, or give --bytes text"))
                })?;
                datum::put_bytes(out, &room[..len]);
            }
            _ => return Err(E::invalid_type(de::Unexpected::Other("string"), &self)),
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let values = match self.1 {
            Shape::Record(fields) => return self.record(fields, object),
            Shape::Map(values) => values,
            _ => return Err(de::Error::invalid_type(de::Unexpected::Other("object"), &self)),
        };
        let (map, mut count) = (Container::begin(&mut self.0.out, datum::MAP), 0);
        while object.next_key_seed(Seed(self.0, &Shape::Simple(Type::String)))?.is_some() {
            object.next_value_seed(Seed(self.0, values))?;
            count += 1;
        }
        map.end(&mut self.0.out, count);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let tag = match self.1 {
            Shape::Collection(_) => datum::BAG,
            Shape::Record(_) | Shape::AnyTuple => datum::TUPLE,
            _ => return Err(de::Error::invalid_type(de::Unexpected::Other("array"), &self)),
        };
        let shape = |at: usize| match self.1 {
            Shape::Collection(record) => record,
            Shape::Record(fields) if at < fields.shapes.len() => &fields.shapes[at].1,
            _ => &Shape::Any,
        };
        let (container, mut count) = (Container::begin(&mut self.0.out, tag), 0);
        while array.next_element_seed(Seed(self.0, shape(count)))?.is_some() {
            count += 1;
        }
        container.end(&mut self.0.out, count);
        Ok(())
    }
}

/// Finds the position of the field that the next key names. It is most likely the one given.
struct FieldName<'a>(&'a Fields, usize);

impl<'de> DeserializeSeed<'de> for FieldName<'_> {
    type Value = Option<usize>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for FieldName<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        let Self(fields, likely) = self;
        if fields.shapes.get(likely).is_some_and(|(name, _)| name == key) {
            return Ok(Some(likely));
        }
        match fields.positions.get(key) {
            None if !fields.ignores_others => {
                Err(E::custom(format_args!("the key {} is not in the schema", excerpt(key.as_bytes()))))
            }
            found => Ok(found.copied()),
        }
    }
}
