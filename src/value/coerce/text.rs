//! Fields of text as typed values, by Pig's rules. Where Pig would truncate a value or make it null, it stays text.

use std::str::FromStr;

use crate::engine::Buffer;
use crate::limits;
use crate::value::datum::{self, Container};
use crate::value::{Column, Type};

/// Appends `text` as a datum of type `ty` if it is one, and otherwise as a string.
#[inline]
pub(crate) fn put(out: &mut Buffer, text: &[u8], ty: &Type) {
    let start = out.len();
    if try_put(out, text, ty).is_none() {
        out.truncate(start);
        datum::put_string(out, text);
    }
}

#[inline(always)]
fn try_put(out: &mut Buffer, text: &[u8], ty: &Type) -> Option<()> {
    match ty {
        Type::String => datum::put_string(out, text),
        Type::Bytes => datum::put_bytes(out, text),
        Type::Int => datum::put(out, datum::INT, i32::try_from(integer(text.trim_ascii())?).ok()?.to_be_bytes()),
        Type::Long => datum::put(out, datum::LONG, integer(without_suffix(text, b"lL"))?.to_be_bytes()),
        Type::Float => datum::put(out, datum::FLOAT, real::<f32>(text)?.to_be_bytes()),
        Type::Double => datum::put(out, datum::DOUBLE, real::<f64>(text)?.to_be_bytes()),
        Type::Bool if text.eq_ignore_ascii_case(b"true") => datum::put(out, datum::BOOL, [1]),
        Type::Bool => datum::put(out, datum::BOOL, [text.eq_ignore_ascii_case(b"false").then_some(0)?]),
        Type::Decimal => {
            Decimal::parse(text)?;
            out.push(datum::BIG_DECIMAL);
            datum::put_string(out, text);
        }
        Type::Record(_) | Type::Map(_) | Type::Collection { .. } => {
            let mut parser = Nested { rest: text.trim_ascii(), out, retries: limits::NESTING };
            parser.value(ty)?;
            parser.rest.is_empty().then_some(())?;
        }
    }
    Some(())
}

#[inline(always)]
fn without_suffix<'a>(text: &'a [u8], suffixes: &[u8]) -> &'a [u8] {
    match text.trim_ascii() {
        [number @ .., suffix] if suffixes.contains(suffix) => number,
        trimmed => trimmed,
    }
}

/// `-12.50e3`, taken apart.
struct Decimal<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Decimal<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let digits = |text: &'a [u8]| text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (whole, rest) = digits(text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse::<i32>().ok()?.into(),
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self {
            negative: text.starts_with(b"-"),
            whole,
            fraction,
            exponent,
        })
    }

    /// Its value, if that is exactly an integer.
    fn to_integer(&self) -> Option<i64> {
        let point = self.whole.len() as i64 + self.exponent;
        let mut value = 0i128;
        for (place, digit) in (1..).zip(self.whole.iter().chain(self.fraction)).filter(|(_, digit)| **digit != b'0') {
            let power = u32::try_from(point - place).ok().filter(|power| *power < 20)?;
            value += i128::from(digit - b'0') * 10i128.pow(power);
        }
        i64::try_from(if self.negative { -value } else { value }).ok()
    }
}

#[inline(always)]
fn integer(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let append = |n: i64, digit: &u8| digit.is_ascii_digit().then(|| n * 10 + i64::from(digit - b'0'));
    match (1..=18).contains(&digits.len()).then(|| digits.iter().try_fold(0, append)).flatten() {
        Some(n) => Some(if digits.len() < text.len() { -n } else { n }),
        None => Decimal::parse(text)?.to_integer(),
    }
}

/// The digits of a number from its first that is not 0 to its last.
fn significant_digits(number: &str) -> impl Iterator<Item = char> {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.trim_matches(['+', '-', '0', '.']).chars().filter(char::is_ascii_digit)
}

/// Whether `value`, which is the nearest to `text`, is written with the same digits.
pub(crate) fn keeps_digits(text: &str, value: impl zmij::Float) -> bool {
    significant_digits(text).eq(significant_digits(zmij::Buffer::new().format(value)))
}

/// The nearest value, unless that is infinite, is zero for a number that is not, or changes an integer. Only Java's
/// spellings count: Rust would also take `inf` and `nan`.
#[inline]
fn real<F: FromStr + Into<f64> + zmij::Float>(text: &[u8]) -> Option<F> {
    // Every integer below this is a `float`.
    const EXACT: f64 = (1 << 24) as f64;
    let text = str::from_utf8(without_suffix(text, b"fFdD")).ok()?;
    let value: F = text.parse().ok()?;
    let (size, unsigned) = (value.into().abs(), || text.trim_start_matches(['+', '-']));
    let fits = if size == 0.0 {
        significant_digits(text).next().is_none()
    } else if size < EXACT {
        true
    } else if !size.is_finite() {
        ["NaN", "Infinity"].contains(&unsigned())
    } else {
        let is_integer = unsigned().bytes().all(|byte| byte.is_ascii_digit());
        !is_integer
            || keeps_digits(text, value)
            || significant_digits(text).eq(significant_digits(&format!("{size:.0}")))
    };
    fits.then_some(value)
}

/// `(a,b)`, `{(a),(b)}` and `[k#v]`.
struct Nested<'a, 'b> {
    rest: &'a [u8],
    out: &'b mut Buffer,
    /// Inner values that may still turn out to be text. Each costs a second look, so their number is bounded.
    retries: usize,
}

impl<'a> Nested<'a, '_> {
    fn eat(&mut self, byte: u8) -> Option<()> {
        self.rest = self.rest.strip_prefix(&[byte])?;
        Some(())
    }

    fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        self.rest.split_off(..memchr::memchr(end, self.rest)?)
    }

    /// Up to the next comma or `close` that is outside all brackets.
    fn balanced(&mut self, close: u8) -> Option<&'a [u8]> {
        let mut depth = 0usize;
        let ends = |byte: &u8| {
            let ends = depth == 0 && (*byte == b',' || *byte == close);
            depth = (depth + usize::from(b"([{".contains(byte))).saturating_sub(usize::from(b")]}".contains(byte)));
            ends
        };
        self.rest.split_off(..self.rest.iter().position(ends)?)
    }

    /// Members separated by commas, up to `close`.
    fn members(
        &mut self,
        tag: u8,
        [open, close]: [u8; 2],
        mut member: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.eat(open)?;
        let (container, mut count) = (Container::begin(self.out, tag), 0);
        while self.eat(close).is_none() {
            if count > 0 {
                self.eat(b',')?;
            }
            member(self)?;
            count += 1;
        }
        container.end(self.out, count);
        Some(())
    }

    fn or_null(&mut self, text: &[u8], ty: &Type) {
        if text.is_empty() { self.out.push(datum::NULL) } else { put(self.out, text, ty) }
    }

    fn value(&mut self, ty: &Type) -> Option<()> {
        match ty {
            Type::Record(fields) => self.tuple(fields),
            Type::Collection { fields, .. } => self.members(datum::BAG, *b"{}", |this| this.tuple(fields)),
            Type::Map(value) => self.members(datum::MAP, *b"[]", |this| {
                let key = this.until(b'#').filter(|key| !key.is_empty())?;
                datum::put_string(this.out, key);
                this.eat(b'#')?;
                let text = this.balanced(b']')?;
                this.or_null(text, value);
                Some(())
            }),
            _ => None,
        }
    }

    fn tuple(&mut self, fields: &[Column]) -> Option<()> {
        if fields.is_empty() {
            return self.members(datum::TUPLE, *b"()", |this| {
                this.balanced(b')').map(|text| this.or_null(text, &Type::Bytes))
            });
        }
        self.eat(b'(')?;
        datum::put(self.out, datum::TUPLE, (fields.len() as u32).to_be_bytes());
        for (number, Column { ty, .. }) in fields.iter().enumerate() {
            let end = if number + 1 == fields.len() { b')' } else { b',' };
            match ty {
                Type::Record(_) | Type::Map(_) | Type::Collection { .. } => self.inner(ty, end)?,
                Type::String => self.until(end).map(|text| datum::put_string(self.out, text))?,
                _ => self.until(end).map(|text| self.or_null(text, ty))?,
            }
            self.eat(end)?;
        }
        Some(())
    }

    /// A nested field of a tuple, which `end` must follow.
    fn inner(&mut self, ty: &Type, end: u8) -> Option<()> {
        let (rest, start) = (self.rest, self.out.len());
        if rest.first() == Some(&end) {
            self.out.push(datum::NULL);
        } else if self.value(ty).is_none() || self.rest.first() != Some(&end) {
            self.retries = self.retries.checked_sub(1)?;
            self.rest = rest;
            self.out.truncate(start);
            let text = self.balanced(b')')?;
            datum::put_string(self.out, text);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Value, parse_schema};

    fn show(value: Value<'_>) -> String {
        match value {
            Value::String(text) => format!("'{}'", text.escape_ascii()),
            Value::Record(items) | Value::Collection(items) => {
                format!("<{}>", items.map(show).collect::<Vec<_>>().join(" "))
            }
            Value::Map(entries) => {
                format!("<{}>", entries.map(|(k, v)| format!("{}={}", show(k), show(v))).collect::<Vec<_>>().join(" "))
            }
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn values_convert_or_stay_text() {
        for (ty, text, wanted) in [
            ("int", " -4 ", "Int(-4)"),
            ("int", "+12.50e1", "Int(125)"),
            ("int", "5.9", "'5.9'"),
            ("int", "2147483648", "'2147483648'"),
            ("long", "-9223372036854775808L", "Long(-9223372036854775808)"),
            ("long", "1e999999999", "'1e999999999'"),
            ("float", "1.5f", "Float(1.5)"),
            ("float", "1e39", "'1e39'"),
            ("float", "1e-46", "'1e-46'"),
            ("float", "16777217", "'16777217'"),
            ("float", "1073741824", "Float(1073741800.0)"),
            ("double", "1e-400", "'1e-400'"),
            ("double", "-0.0e-400", "Double(-0.0)"),
            ("double", "9007199254740993", "'9007199254740993'"),
            ("double", "123456789012345680000", "Double(1.2345678901234568e20)"),
            ("double", "-Infinity", "Double(-inf)"),
            ("double", "nan", "'nan'"),
            ("bool", "TRUE", "Bool(true)"),
            ("record(a:int,b:string)", "(1,a,b)", "<Int(1) 'a,b'>"),
            ("record(a:int,b:string)", "(,)", "<Null ''>"),
            ("record(a:int,b:string)", "(1,a)b", "'(1,a)b'"),
            ("record(m:map(int),n:int)", "([x],2)", "<'[x]' Int(2)>"),
            ("map(int)", "[a#1,b#,c#(1,2)]", "<'a'=Int(1) 'b'=Null 'c'='(1,2)'>"),
            ("collection(record(a:int))", "{(1),(x)}", "<<Int(1)> <'x'>>"),
        ] {
            let mut out = Buffer::default();
            put(&mut out, text.as_bytes(), &parse_schema(&format!("c:{ty}")).unwrap()[0].ty);
            assert_eq!(show(Value::read(&out, 0).unwrap().0), wanted, "{text} as {ty}");
        }
    }
}
