//! Numbers as Java prints them.
//!
//! Digits are made eight at a time in one register, from a table of fours, with no branch on the length of the number: lengths vary
//! from row to row, and a mispredicted branch costs more than the arithmetic.

use std::io::Write;

use crate::engine::Buffer;

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The eight digits of `n`, one in each byte, the first in the lowest.
#[inline(always)]
fn spread(n: u64) -> u64 {
    static FOURS: [u32; 1 << 14] = {
        let (mut table, mut n) = ([0; 1 << 14], 0);
        while n < 10_000 {
            table[n as usize] = (n / 1000) | (n / 100 % 10) << 8 | (n / 10 % 10) << 16 | (n % 10) << 24;
            n += 1;
        }
        table
    };
    let high = (n * 109_951_163) >> 40;
    let four = |n: u64| u64::from(FOURS[n as usize % FOURS.len()]);
    four(high) | four(n - high * 10_000) << 32
}

/// Room for any number that the short cuts write.
pub(crate) type Window = [u8; 32];

#[inline(always)]
fn store(window: &mut Window, at: usize, digits: u64) {
    window[at..at + 8].copy_from_slice(&(digits | ZEROS).to_le_bytes());
}

/// Writes `n`, which has at most eight digits, at `at`. Returns where it ends.
#[inline(always)]
fn leading(window: &mut Window, at: usize, n: u64) -> usize {
    let digits = spread(n);
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    store(window, at, digits >> (8 * zeros));
    at + 8 - zeros as usize
}

/// Returns the length, as do the other functions that take a window.
#[inline(always)]
pub(crate) fn short_integer(window: &mut Window, n: i64) -> usize {
    window[0] = b'-';
    let (mut at, n) = (usize::from(n < 0), n.unsigned_abs());
    if n < EIGHT_DIGITS {
        return leading(window, at, n);
    }
    let high = n / EIGHT_DIGITS;
    if high < EIGHT_DIGITS {
        at = leading(window, at, high);
    } else {
        at = leading(window, at, high / EIGHT_DIGITS);
        store(window, at, spread(high % EIGHT_DIGITS));
        at += 8;
    }
    store(window, at, spread(n % EIGHT_DIGITS));
    at + 8
}

#[inline(always)]
pub(crate) fn integer(out: &mut Buffer, n: i64) {
    let len = short_integer(out.window(), n);
    out.advance(len);
}

/// The sixteen hexadecimal digits of `n`.
#[inline(always)]
pub(crate) fn hex(n: u64) -> [u8; 16] {
    let half = |n: u64| {
        let n = (n << 16 | n) & 0x0000_FFFF_0000_FFFF;
        let n = (n << 8 | n) & 0x00FF_00FF_00FF_00FF;
        let n = (n << 4 | n) & 0x0F0F_0F0F_0F0F_0F0F;
        let letters = ((n + 0x0606_0606_0606_0606) >> 4) & 0x0101_0101_0101_0101;
        u128::from(n + ZEROS + letters * u64::from(b'a' - b'9' - 1))
    };
    (half(n >> 32) << 64 | half(n & 0xFFFF_FFFF)).to_be_bytes()
}

/// Writes `whole.fraction`, where the fraction is in hundred-millionths and loses its trailing zeros.
#[inline(always)]
fn fixed(window: &mut Window, negative: bool, whole: u64, fraction: u64) -> usize {
    window[0] = b'-';
    let point = leading(window, usize::from(negative), whole);
    window[point] = b'.';
    let digits = spread(fraction);
    store(window, point + 1, digits);
    point + 9 - (digits | 1).leading_zeros() as usize / 8
}

/// Where Java prints without an exponent.
const PLAIN: std::ops::Range<f64> = 1e-3..1e7;
/// Adding this to a double in `0..2^52` rounds it, and leaves the integer in the low bits.
const ROUNDER: f64 = (1u64 << 52) as f64;

/// Writes a double, if it is a short decimal.
#[inline(always)]
#[expect(clippy::float_cmp, reason = "the question is whether the digits read back as exactly this value")]
pub(crate) fn short_double(window: &mut Window, x: f64) -> Option<usize> {
    // Prices, durations and coordinates are short decimals. A decimal of at most 15 digits that reads back as `x`
    // is the only one that does, so it is the shortest; and dividing two exact doubles is exactly reading it back.
    let size = x.abs();
    let rounded = size * 1e8 + ROUNDER;
    if PLAIN.contains(&size) && (rounded - ROUNDER) / 1e8 == size {
        let scaled = rounded.to_bits() - ROUNDER.to_bits();
        return Some(fixed(window, x < 0.0, scaled / EIGHT_DIGITS, scaled % EIGHT_DIGITS));
    }
    None
}

#[inline(always)]
#[expect(clippy::float_cmp, reason = "the question is whether the digits read back as exactly this value")]
pub(crate) fn short_float(window: &mut Window, x: f32) -> Option<usize> {
    // The same, with the 6 digits that a float is sure to tell apart. By binary exponent, from 2^-10 up to 2^19,
    // this is the most decimal places whose step is still wider than the float's.
    const PLACES: [(f64, u64); 30] = {
        let (mut table, mut exponent) = ([(0.0, 0); 30], 0);
        while exponent < table.len() {
            let (mut scale, mut rest) = (EIGHT_DIGITS, 1);
            while scale << exponent >= 1 << 32 {
                (scale, rest) = (scale / 10, rest * 10);
            }
            table[exponent] = (scale as f64, rest);
            exponent += 1;
        }
        table
    };
    let size = f64::from(x.abs());
    if let Some(&(scale, rest)) = PLACES.get(((size.to_bits() >> 52) as usize).wrapping_sub(1023 - 10)) {
        let rounded = size * scale + ROUNDER;
        if ((rounded - ROUNDER) / scale) as f32 == x.abs() && size >= PLAIN.start {
            let scaled = (rounded.to_bits() - ROUNDER.to_bits()) * rest;
            return Some(fixed(window, x < 0.0, scaled / EIGHT_DIGITS, scaled % EIGHT_DIGITS));
        }
    }
    None
}

/// Writes any double. `quote` goes around one that is not finite, if it is given.
#[inline(always)]
pub(crate) fn double(out: &mut Buffer, x: f64, quote: Option<u8>) {
    match short_double(out.window(), x) {
        Some(len) => out.advance(len),
        None => general(out, x, x, x.is_subnormal(), quote),
    }
}

#[inline(always)]
pub(crate) fn float(out: &mut Buffer, x: f32, quote: Option<u8>) {
    match short_float(out.window(), x) {
        Some(len) => out.advance(len),
        None => general(out, x, f64::from(x), x.is_subnormal(), quote),
    }
}

/// Any number `x`, whose exact value is `wide`.
#[inline(never)]
fn general<F: zmij::Float>(out: &mut Buffer, x: F, wide: f64, subnormal: bool, quote: Option<u8>) {
    if !wide.is_finite() {
        let name: &[u8] = match wide {
            f64::INFINITY => b"Infinity",
            f64::NEG_INFINITY => b"-Infinity",
            _ => b"NaN",
        };
        for part in [quote.as_slice(), name, quote.as_slice()] {
            out.extend(part);
        }
        return;
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(x).as_bytes();
    if PLAIN.contains(&wide.abs()) || wide == 0.0 {
        return out.extend(shortest);
    }
    let (mantissa, exponent) =
        shortest.split_at(shortest.iter().rposition(|byte| *byte == b'e').unwrap_or(shortest.len()));
    let (sign, mantissa) = mantissa.split_at(usize::from(wide < 0.0));
    if subnormal && mantissa.len() == 1 {
        // Java takes the closest of at least two digits. Only numbers this coarse have one that beats `d.0`.
        write!(out, "{wide:.1E}").expect("a buffer takes any write");
        return;
    }
    let significant = |byte: &u8| *byte > b'0';
    let first = mantissa.iter().position(significant).unwrap_or(0);
    let last = mantissa.iter().rposition(significant).unwrap_or(0);
    let point = mantissa.iter().position(|byte| *byte == b'.').unwrap_or(mantissa.len());
    let written =
        exponent.iter().filter(|byte| byte.is_ascii_digit()).fold(0, |n, digit| n * 10 + i64::from(digit - b'0'));
    let written = if exponent.contains(&b'-') { -written } else { written };
    out.extend(sign);
    out.extend(&[mantissa[first], b'.']);
    if first == last {
        out.push(b'0');
    } else if first < point && point < last {
        out.extend(&mantissa[first + 1..point]);
        out.extend(&mantissa[point + 1..=last]);
    } else {
        out.extend(&mantissa[first + 1..=last]);
    }
    out.push(b'E');
    integer(out, written + point as i64 - first as i64 - i64::from(first < point));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut Buffer)) -> String {
        let mut out = Buffer::default();
        write(&mut out);
        String::from_utf8(out.to_vec()).unwrap()
    }

    #[test]
    fn integers_match_std() {
        let mut dice = fastrand::Rng::with_seed(1);
        let edges = (0..19).flat_map(|power| [10i64.pow(power) - 1, 10i64.pow(power)]).chain([i64::MIN, i64::MAX]);
        for n in edges.chain((0..100_000).map(|_| dice.i64(..) >> dice.u32(..64))) {
            assert_eq!(text(|out| integer(out, n)), n.to_string());
            assert_eq!(hex(n as u64), format!("{n:016x}").as_bytes());
        }
    }

    #[test]
    fn floats_are_spelled_as_in_java() {
        for (x, wanted) in [
            (100.0, "100.0"),
            (0.001, "0.001"),
            (-0.0, "-0.0"),
            (9_999_999.5, "9999999.5"),
            (1e7, "1.0E7"),
            (12_345_678.9, "1.23456789E7"),
            (1.25e-4, "1.25E-4"),
            (-2e23, "-2.0E23"),
            (0.1 + 0.2, "0.30000000000000004"),
            (5e-324, "4.9E-324"),
            (1e-323, "9.9E-324"),
            (f64::MAX, "1.7976931348623157E308"),
            (f64::NEG_INFINITY, "-Infinity"),
        ] {
            assert_eq!(text(|out| double(out, x, None)), wanted);
        }
        for (x, wanted) in
            [(0.1, "0.1"), (0.001, "0.001"), (1e-45, "1.4E-45"), (f32::MAX, "3.4028235E38"), (f32::NAN, "'NaN'")]
        {
            assert_eq!(text(|out| float(out, x, Some(b'\''))), wanted);
        }
    }

    #[test]
    fn the_short_cuts_agree_with_the_general_way() {
        let mut dice = fastrand::Rng::with_seed(2);
        for _ in 0..200_000 {
            let decimal = (dice.i64(..) >> dice.u32(8..64)) as f64 / 10f64.powi(dice.i32(0..12));
            let x = f64::from_bits(decimal.to_bits() + dice.u64(0..4) / 3);
            assert_eq!(text(|out| double(out, x, None)), text(|out| general(out, x, x, x.is_subnormal(), None)));
            assert_eq!(text(|out| double(out, x, None)).parse::<f64>().unwrap().to_bits(), x.to_bits());
            let x = f32::from_bits((decimal as f32).to_bits() + dice.u32(0..4) / 3);
            assert_eq!(text(|out| float(out, x, None)), text(|out| general(out, x, x.into(), x.is_subnormal(), None)));
        }
    }

    #[test]
    #[ignore = "takes a minute: run it with --release after changing `float`"]
    fn the_float_short_cut_agrees_on_every_float() {
        let (mut quick, mut slow) = (Buffer::default(), Buffer::default());
        for x in (0.0009f32.to_bits()..2e6f32.to_bits()).map(f32::from_bits) {
            quick.clear();
            slow.clear();
            float(&mut quick, x, None);
            general(&mut slow, x, x.into(), false, None);
            assert_eq!(*quick, *slow, "{x}");
        }
    }
}
