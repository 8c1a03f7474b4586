//! Where a key goes in a cache that has one place for it.

/// One of `1 << bits` slots, which depends on every bit of `key`.
#[inline(always)]
pub fn slot_of(key: u64, bits: u32) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}
