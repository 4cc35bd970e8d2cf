//! Cheap random numbers, for jitter and for choosing allocations. Every state is valid, zero too.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Random(pub(crate) u32);

impl Random {
    /// A number in `0..bound`.
    #[inline]
    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9);
        ((u64::from(scramble(self.0)) * u64::from(bound)) >> 32) as u32
    }
}

/// Spreads each bit of `value` over the whole result.
#[inline]
pub(crate) fn scramble(mut value: u32) -> u32 {
    value = (value ^ (value >> 16)).wrapping_mul(0x85eb_ca6b);
    value = (value ^ (value >> 13)).wrapping_mul(0xc2b2_ae35);
    value ^ (value >> 16)
}

/// Folds one more word into a hash.
#[inline]
pub(crate) fn fold(hash: u32, word: usize) -> u32 {
    let word = word as u64;
    (hash.rotate_left(5) ^ word as u32 ^ (word >> 32) as u32).wrapping_mul(0x9e37_79b9)
}
