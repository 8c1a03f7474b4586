//! A hash of a few words, the same on every rank and in every run.

/// Scrambles its inputs into 64 bits, by SplitMix64's finaliser.
#[inline]
pub fn scramble(inputs: &[u64]) -> u64 {
    inputs.iter().fold(0, |state: u64, &input| {
        let mut bits = state.wrapping_add(input).wrapping_add(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    })
}
