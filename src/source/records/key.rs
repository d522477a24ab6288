//! Pig's sort keys: values encoded so that comparing their bytes orders them.

use crate::error::{Error, Result};
use crate::value::{Type, Value};

/// Appends one sort column's share of a key. `ty` is the column's type, and `last` says that no column follows.
/// Returns false for a value that cannot be sorted on.
pub(crate) fn encode(out: &mut Vec<u8>, value: &Value<'_>, ty: &Type, last: bool) -> bool {
    // Flipping the sign bit orders two's complement. Negative floats also need their other bits reversed.
    let ordered = |bits: u64| if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
    match *value {
        Value::Null if !last && matches!(ty, Type::String | Type::Bytes) => out.extend([1, 2, 0]),
        Value::Null => out.push(0),
        Value::Bool(truth) => out.push(2 + u8::from(truth)),
        Value::Int(n) => out.extend((n ^ i32::MIN).to_be_bytes()),
        Value::Long(n) => out.extend((n ^ i64::MIN).to_be_bytes()),
        Value::Float(x) => {
            let bits = if x.is_nan() { 0x7FC0_0000 } else { x.to_bits() };
            out.extend(&ordered(u64::from(bits) << 32).to_be_bytes()[..4]);
        }
        Value::Double(x) => out.extend(ordered(if x.is_nan() { 0x7FF8 << 48 } else { x.to_bits() }).to_be_bytes()),
        Value::String(bytes) | Value::Bytes(bytes) if last => out.extend(bytes),
        Value::String(bytes) | Value::Bytes(bytes) => {
            for &byte in bytes {
                match byte {
                    0 => out.extend([1, 2]),
                    1 => out.extend([1, 0xFD]),
                    _ => out.push(byte),
                }
            }
            out.push(0);
        }
        _ => return false,
    }
    true
}

/// The least key of any row whose first sort column is at least `text`.
pub(super) fn bound(text: &str, ty: &Type, last: bool) -> Result<Vec<u8>> {
    // Of the two zeros, which are equal as numbers, the negative one has the lesser key.
    let value = match ty {
        Type::Bool => text.parse().ok().map(Value::Bool),
        Type::Int => text.parse().ok().map(Value::Int),
        Type::Long => text.parse().ok().map(Value::Long),
        Type::Float => text.parse().ok().map(|x: f32| Value::Float(if x == 0.0 { -0.0 } else { x })),
        Type::Double => text.parse().ok().map(|x: f64| Value::Double(if x == 0.0 { -0.0 } else { x })),
        _ => Some(Value::Bytes(text.as_bytes())),
    };
    let value =
        value.ok_or_else(|| Error::usage(format_args!("--keys: `{text}` is not of the sort column's type, {ty}")))?;
    let mut key = Vec::new();
    encode(&mut key, &value, ty, last);
    if !last && key.first() == Some(&0) {
        return Err(Error::usage(format_args!(
            "--keys: Pig sorts numbers as low as {text} among the nulls; leave that end of the range out"
        )));
    }
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodings() {
        let cases: [(Value<'_>, Type, bool, &[u8]); 8] = [
            (Value::Int(-1), Type::Int, true, b"\x7f\xff\xff\xff"),
            (Value::Float(1.0), Type::Float, true, b"\xbf\x80\0\0"),
            (Value::Float(-1.0), Type::Float, true, b"\x40\x7f\xff\xff"),
            (Value::Double(-f64::NAN), Type::Double, true, b"\xff\xf8\0\0\0\0\0\0"),
            (Value::String(b"a\0\x01"), Type::String, false, b"a\x01\x02\x01\xfd\0"),
            (Value::String(b"a\0"), Type::String, true, b"a\0"),
            (Value::Null, Type::Bytes, false, b"\x01\x02\0"),
            (Value::Null, Type::Long, false, b"\0"),
        ];
        for (value, ty, last, wanted) in cases {
            let mut key = Vec::new();
            assert!(encode(&mut key, &value, &ty, last));
            assert_eq!(key, wanted, "{value:?}");
        }
    }
}
