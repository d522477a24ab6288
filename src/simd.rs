//! Finding bytes sixteen at a time, as bit masks.

use wide::{i8x16, u8x16};

/// Sixteen bytes to be compared at once.
#[derive(Clone, Copy)]
pub(crate) struct Lanes(u8x16);

/// The lanes that matched.
#[derive(Clone, Copy)]
pub(crate) struct Matches(u8x16);

impl Lanes {
    #[inline(always)]
    pub(crate) fn new(bytes: &[u8; 16]) -> Self {
        Self(u8x16::from_array(*bytes))
    }

    #[inline(always)]
    pub(crate) fn equal(self, byte: u8) -> Matches {
        Matches(self.0.simd_eq(u8x16::splat(byte)))
    }

    #[inline(always)]
    pub(crate) fn at_most(self, byte: u8) -> Matches {
        Matches(self.0.min(u8x16::splat(byte)).simd_eq(self.0))
    }

    /// Control characters, and everything that is not ASCII.
    #[inline(always)]
    pub(crate) fn not_plain_ascii(self) -> Matches {
        Matches(wide::bytemuck::cast(wide::bytemuck::cast::<_, i8x16>(self.0).simd_lt(i8x16::splat(0x20))))
    }
}

impl Matches {
    /// Bit `n` is set if lane `n` matched.
    #[inline(always)]
    pub(crate) fn bits(self) -> u32 {
        self.0.to_bitmask()
    }
}

impl std::ops::BitOr for Matches {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Bit `n` is set if `test` matches `bytes[n]`.
#[inline(always)]
pub(crate) fn mask<const N: usize>(bytes: &[u8; N], test: impl Fn(Lanes) -> Matches) -> u64 {
    let mut bits = 0;
    for (number, lanes) in bytes.as_chunks().0.iter().enumerate() {
        bits |= u64::from(test(Lanes::new(lanes)).bits()) << (16 * number);
    }
    bits
}

/// Like [`mask`], for the first 64 of any number of bytes.
#[inline(always)]
pub(crate) fn leading_mask(bytes: &[u8], test: impl Fn(Lanes) -> Matches) -> u64 {
    if let Some(block) = bytes.first_chunk::<64>() {
        return mask(block, test);
    }
    let mut block = [0; 64];
    block[..bytes.len()].copy_from_slice(bytes);
    mask(&block, test) & ((1 << bytes.len()) - 1)
}

/// Asks for `data[at]` to be brought into the cache. `at` may be past the end.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
pub(crate) fn prefetch(data: &[u8], at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, and never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(data.as_ptr().wrapping_add(at).cast());
    }
}
