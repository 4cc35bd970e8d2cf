//! Any other architecture. PCs and walkers of your own work; `Registers::here` gives zeros.

use crate::format::Architecture;

pub(crate) const NATIVE: Architecture = Architecture::Other;

#[inline(always)]
pub(super) fn pc_sp_fp_link() -> [usize; 4] {
    [0; 4]
}

/// # Safety
/// As on the architectures that have any.
#[inline(always)]
pub(crate) unsafe fn paging_registers() -> [usize; 4] {
    [0; 4]
}
