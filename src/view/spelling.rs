//! How the values of options are written. An error says what would be right.

use std::ops::Range;

use super::options::OptionalByte;
use crate::source::text::Charset;

pub(super) fn parse_count(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "it must be a whole number".to_owned())
}

pub(super) fn parse_positive(text: &str) -> Result<u64, String> {
    text.parse().ok().filter(|count| *count > 0).ok_or_else(|| "it must be a whole number, 1 or more".to_owned())
}

/// Bytes, or with `K`, `M`, `G` or `T` as powers of 1024.
pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len()));
    let unit = unit.trim_start();
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| unit.strip_prefix(prefix).is_some_and(|rest| ["", "b", "ib"].contains(&rest)));
    let scale = 1u64 << (10 * power.ok_or("a size is a number of bytes, or ends in K, M, G or T")?);
    let size = match number.parse::<u64>() {
        Ok(whole) => whole.checked_mul(scale),
        Err(_) => number.parse::<f64>().ok().map(|fraction| (fraction * scale as f64) as u64).filter(|_| scale > 1),
    };
    size.filter(|size| *size > 0).ok_or_else(|| "a size is at least 1 byte, as in 4096 or 64M".to_owned())
}

pub(super) fn parse_ends(text: &str) -> Result<(Option<String>, Option<String>), String> {
    let (low, high) = text.split_once("..").ok_or("a range is written with two dots, as in 10..20, 10.. or ..20")?;
    let end = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Ok((end(low), end(high)))
}

pub(super) fn parse_rows(text: &str) -> Result<Range<u64>, String> {
    let (first, end) = parse_ends(text)?;
    let number = |text: Option<String>, open| {
        text.map_or(Ok(open), |text| text.parse().map_err(|_| format!("`{text}` is not a row number")))
    };
    Some(number(first, 0)?..number(end, u64::MAX)?)
        .filter(|rows| rows.start <= rows.end)
        .ok_or_else(|| "A is above B".to_owned())
}

/// Undoes `\t`, `\n`, `\r`, `\\`, `\xHH`, Hive's octal `\001` and, as in Pig, `\uNNN` in decimal.
fn unescape(text: &str) -> Result<Vec<u8>, String> {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((before, escape)) = rest.split_once('\\').filter(|_| text != "\\") {
        let is_octal = |byte: &u8| (b'0'..=b'7').contains(byte);
        let letter_len = usize::from(!escape.as_bytes().first().is_some_and(is_octal));
        let (letter, after) = escape.split_at_checked(letter_len).unwrap_or(("?", escape));
        let len = match letter {
            "" => after.bytes().take(3).take_while(is_octal).count(),
            "x" => after.len().min(2),
            "u" => after.bytes().take_while(u8::is_ascii_digit).count(),
            _ => 0,
        };
        let number = |radix| after.get(..len).and_then(|digits| u8::from_str_radix(digits, radix).ok());
        let byte = match letter {
            "" => number(8),
            "x" => number(16),
            "u" => number(10),
            _ => ["t", "n", "r", "\\"].iter().position(|known| *known == letter).map(|at| b"\t\n\r\\"[at]),
        };
        bytes.extend(before.bytes().chain([byte.ok_or(r"the escapes are \t, \n, \r, \\, \001, \xHH and \uNNN")?]));
        rest = &after[len..];
    }
    Ok([&bytes, rest.as_bytes()].concat())
}

pub(super) fn parse_delimiter(text: &str) -> Result<Box<[u8]>, String> {
    let bytes = unescape(if text.eq_ignore_ascii_case("tab") { r"\t" } else { text })?;
    if bytes.is_empty() || bytes.iter().any(|byte| b"\n\r".contains(byte)) {
        return Err("it cannot be empty, or hold a line end".to_owned());
    }
    Ok(bytes.into())
}

pub(super) fn parse_optional_byte(text: &str) -> Result<OptionalByte, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(OptionalByte::None);
    }
    match *parse_delimiter(text)? {
        [byte] => Ok(OptionalByte::Byte(byte)),
        _ => Err(r"it must be none, or one byte, such as '\' or '\xfe'".to_owned()),
    }
}

pub(super) fn parse_terminator(text: &str) -> Result<Box<[u8]>, String> {
    Some(unescape(text)?)
        .filter(|bytes| (1..=256).contains(&bytes.len()))
        .map(Into::into)
        .ok_or_else(|| "it must be 1 to 256 bytes".to_owned())
}

pub(super) fn charset(label: &str) -> Option<Charset> {
    let named = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Charset::Named);
    if label.eq_ignore_ascii_case("none") {
        Some(Charset::Unchanged)
    } else {
        named(label).or_else(|| named(&label.replace('-', "")))
    }
}

pub(super) fn parse_encoding(label: &str) -> Result<String, String> {
    charset(label)
        .map(|_| label.to_owned())
        .ok_or_else(|| "try a label such as latin1, windows-1251, utf-16le or shift_jis".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for text in ["64M", "64m", "64MB", "64MiB", "65536k", "67108864", "0.0625G"] {
            assert_eq!(parse_size(text), Ok(64 << 20), "{text}");
        }
        assert!(["0", "", "M", "-1", "1.5", "64X", "99999999999T"].iter().all(|text| parse_size(text).is_err()));
    }

    #[test]
    fn bytes_are_written_as_in_pig_and_hive() {
        let spellings = [";", r"\t", "tab", r"\x1f", r"\001", r"\0", r"\1760", "\\", "::"];
        let bytes: [&[u8]; 9] = [b";", b"\t", b"\t", b"\x1f", b"\x01", b"\0", b"~0", b"\\", b"::"];
        assert_eq!(spellings.map(|text| parse_delimiter(text).unwrap()), bytes.map(Box::from));
        assert!([r"\u010", r"\400", r"a\", r"\é", ""].iter().all(|text| parse_delimiter(text).is_err()));
        assert_eq!(*parse_terminator(r"|\r\n\u0001").unwrap(), *b"|\r\n\x01");
    }
}
