//! Making a value the type that its column declares, where that loses nothing.
//!
//! Zebra stores whatever it is given and leaves the surprise to whoever reads it. `--schema` and an import check
//! every value.

mod columns;
pub(crate) mod json;
pub(crate) mod text;

pub(crate) use self::columns::{is_unnamed, match_up};
use crate::engine::Buffer;
use crate::error::{Context, Error, Result, ensure, excerpt};
use crate::value::datum::{self, Container};
use crate::value::{Column, Type, Value};

#[inline(always)]
fn is_utf8(text: &[u8]) -> bool {
    text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok()
}

/// Appends `value`, which is one whole datum, as a datum of type `ty`.
#[inline(always)]
pub(crate) fn put(out: &mut Buffer, value: &[u8], ty: &Type) -> Result<()> {
    match (value, ty) {
        ([datum::STRING, _, _, text @ ..], Type::String) if is_utf8(text) => out.extend(value),
        (&[datum::INT, a, b, c, d], Type::Int) | (&[datum::FLOAT, a, b, c, d], Type::Float) => {
            datum::put(out, value[0], [a, b, c, d]);
        }
        ([datum::LONG, ..], Type::Long) | ([datum::DOUBLE, ..], Type::Double) => {
            datum::put::<8>(out, value[0], datum::payload(value, 0)?);
        }
        ([datum::NULL], _) => out.push(datum::NULL),
        _ => return put_other(out, value, ty),
    }
    Ok(())
}

/// The members of a tuple, bag or map, each a whole datum. A map's keys and values take turns.
pub(crate) fn members(value: &[u8]) -> Result<impl ExactSizeIterator<Item = Result<&[u8]>>> {
    let (count, mut at) = datum::members(value, 0)?;
    let each = if matches!(value[0], datum::MAP | datum::INTERNAL_MAP) { 2 } else { 1 };
    Ok((0..count * each).map(move |_| {
        let end = datum::skip(value, at)?;
        Ok(&value[std::mem::replace(&mut at, end)..end])
    }))
}

/// Calls `visit` with the text of each key of a map, and its value.
pub(crate) fn for_each_entry<'a>(map: &'a [u8], mut visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<()>) -> Result<()> {
    let mut members = members(map)?;
    while let (Some(key), Some(value)) = (members.next().transpose()?, members.next()) {
        visit(&key[datum::content(key, 0)?], value?)?;
    }
    Ok(())
}

/// Appends one entry of a map whose values have the type `ty`.
pub(crate) fn put_entry(out: &mut Buffer, key: &[u8], value: &[u8], ty: &Type) -> Result<()> {
    ensure!(is_utf8(key), "the key {} is not UTF-8; give the file's --encoding", excerpt(key));
    datum::put_string(out, key);
    if matches!(ty, Type::Bytes) {
        // This is how Pig declares a map whose values may be of any type.
        out.extend(value);
        return Ok(());
    }
    put(out, value, ty).within(|| format!("key {}", excerpt(key)))
}

/// The values of `record`, which must be a tuple with one for each of `fields`.
pub(crate) fn fields_of<'a>(record: &'a [u8], fields: &[Column]) -> Result<impl Iterator<Item = Result<&'a [u8]>>> {
    if record[0] != datum::TUPLE {
        return Err(misfit(record, &Type::Record(fields.to_vec())));
    }
    let values = members(record)?;
    ensure!(values.len() == fields.len(), "a record has {} fields, but its type has {}", values.len(), fields.len());
    Ok(values)
}

fn put_record(out: &mut Buffer, record: &[u8], fields: &[Column]) -> Result<()> {
    datum::put(out, datum::TUPLE, (fields.len() as u32).to_be_bytes());
    for (value, Column { name, ty }) in fields_of(record, fields)?.zip(fields) {
        put(out, value?, ty).within(|| format!("field `{name}`"))?;
    }
    Ok(())
}

#[inline(never)]
fn put_other(out: &mut Buffer, value: &[u8], ty: &Type) -> Result<()> {
    match (value[0], ty) {
        (datum::BYTES, Type::Bytes) | (datum::BOOL, Type::Bool) => out.extend(value),
        (datum::TUPLE, Type::Record(fields)) => put_record(out, value, fields)?,
        (datum::BAG, Type::Collection { fields, .. }) => {
            let mut records = members(value)?;
            datum::put(out, datum::BAG, (records.len() as u64).to_be_bytes());
            records.try_for_each(|record| put_record(out, record?, fields))?;
        }
        (datum::MAP | datum::INTERNAL_MAP, Type::Map(ty)) => {
            let map = Container::begin(out, datum::MAP);
            for_each_entry(value, |key, value| put_entry(out, key, value, ty))?;
            map.end(out, datum::members(value, 0)?.0);
        }
        _ => match Value::read(value, 0)?.0 {
            Value::String(text) | Value::Bytes(text) | Value::BigDecimal(text) => put_text(out, text, ty)?,
            number => put_number(out, &number, ty).ok_or_else(|| misfit(value, ty))?,
        },
    }
    Ok(())
}

fn put_text(out: &mut Buffer, text: &[u8], ty: &Type) -> Result<()> {
    if matches!(ty, Type::String) {
        ensure!(is_utf8(text), "{} is not UTF-8; give the file's --encoding, or declare it as bytes", excerpt(text));
        datum::put_string(out, text);
        return Ok(());
    }
    // Some programs quote every field of a CSV, even a missing number.
    if text.is_empty() && *ty != Type::Bytes {
        out.push(datum::NULL);
        return Ok(());
    }
    let start = out.len();
    text::put(out, text, ty);
    match out[start] {
        datum::STRING if matches!(text, [b'"', .., b'"']) => {
            Err(misfit(&out[start..], ty).advise("if fields are quoted, give --quote '\"'"))
        }
        datum::STRING | datum::LONG_STRING => Err(misfit(&out[start..], ty)),
        // What is inside may have stayed text.
        datum::TUPLE | datum::BAG | datum::MAP => {
            let converted = out[start..].to_vec();
            out.truncate(start);
            put_other(out, &converted, ty)
        }
        _ => Ok(()),
    }
}

/// Appends a number as another type, if that type holds exactly the same number.
#[expect(clippy::float_cmp, reason = "exactness is the question")]
fn put_number(out: &mut Buffer, number: &Value<'_>, ty: &Type) -> Option<()> {
    let of_real = |x: f64| (i64::try_from(x as i128).ok().filter(|n| *n as f64 == x), Some(x));
    let (whole, real) = match *number {
        Value::Int(n) => of_real(n.into()),
        Value::Long(n) => (Some(n), Some(n as f64).filter(|x| *x as i128 == n.into())),
        Value::Float(x) => of_real(x.into()),
        Value::Double(x) => of_real(x),
        _ => return None,
    };
    match ty {
        Type::Int => datum::put(out, datum::INT, i32::try_from(whole?).ok()?.to_be_bytes()),
        Type::Long => datum::put(out, datum::LONG, whole?.to_be_bytes()),
        Type::Float => {
            let exact = real.filter(|x| x.is_nan() || f64::from(*x as f32) == *x)?;
            datum::put(out, datum::FLOAT, (exact as f32).to_be_bytes());
        }
        Type::Double => datum::put(out, datum::DOUBLE, real?.to_be_bytes()),
        _ => return None,
    }
    Some(())
}

#[cold]
fn misfit(value: &[u8], ty: &Type) -> Error {
    let found = match Value::read(value, 0).map(|(value, _)| value) {
        Err(error) => return error,
        Ok(Value::String(text) | Value::Bytes(text) | Value::BigDecimal(text)) => excerpt(text),
        Ok(Value::Null) => "null".to_owned(),
        Ok(Value::Bool(truth)) => format!("the bool {truth}"),
        Ok(Value::Int(n)) => format!("the int {n}"),
        Ok(Value::Long(n)) => format!("the long {n}"),
        Ok(Value::Float(x)) => format!("the float {x:?}"),
        Ok(Value::Double(x)) => format!("the double {x:?}"),
        Ok(Value::DateTime { .. }) => "a datetime".to_owned(),
        Ok(Value::BigInteger(_)) => "a big integer".to_owned(),
        Ok(Value::Record(_)) => "a record".to_owned(),
        Ok(Value::Collection(_)) => "a collection".to_owned(),
        Ok(Value::Map(_)) => "a map".to_owned(),
    };
    Error::data(format_args!("{found} does not fit the type {ty}"))
}
