//! Any other architecture. PCs and walkers of your own work; `Registers::here` gives zeros.

use crate::format::Architecture;
use crate::word::Word;

pub(crate) const NATIVE: Architecture = Architecture::Other;

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    [0; 4]
}

#[inline]
pub(super) fn peek(word: &Word) -> usize {
    word.get()
}

/// # Safety
/// As on the architectures that have any.
#[inline]
pub(crate) unsafe fn paging_registers() -> [usize; 4] {
    [0; 4]
}
