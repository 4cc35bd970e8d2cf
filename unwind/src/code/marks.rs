//! Which instruction set a binary has where, for an architecture that mixes them.

use crate::Arch;

/// From an address on, code of this set, or with `None` data among the code.
pub type Mark = (u64, Option<&'static Arch>);

#[derive(Clone, Copy, Default)]
pub struct Marks {
    /// In the order of their addresses.
    pub sorted: &'static [Mark],
    /// What has been added to those.
    pub bias: u64,
}

impl Marks {
    /// The mark that holds at `address`, if any does.
    pub(super) fn at(&self, address: u64) -> Option<Option<&'static Arch>> {
        let after = self.sorted.partition_point(|mark| mark.0 <= address.wrapping_sub(self.bias));
        Some(self.sorted[..after].last()?.1)
    }
}
