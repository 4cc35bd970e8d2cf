//! Reading frame records in a range, with one comparison for each.
//!
//! A record must be aligned, below the range's end and above the last one. Each address has a
//! rank that grows with it, and that is low for one past the end or out of line. So a record is good
//! if its rank is above the last one's.

#[cfg_attr(all(target_arch = "x86", not(miri), not(loom)), path = "i386.rs")]
mod portable;

use core::ops::Range;

use crate::arch;
use crate::footprint::opaque;

const WORD: usize = size_of::<usize>();
/// RISC-V has no instruction that rotates, and checks the alignment apart.
const ROTATION: u32 = if arch::NATIVE.is_riscv() { 0 } else { WORD.ilog2() };

/// Where [`Chain::push_callers`] has stopped.
#[allow(dead_code, reason = "the loop for the i386 always stops early")]
pub(super) enum Stop {
    /// The next record is still to be read.
    Early,
    NoRecord,
    /// At a return address of zero.
    NoCaller,
}

pub(super) struct Chain {
    /// Added to the highest address that a record may have, it gives `usize::MAX`.
    bias: usize,
    last_rank: usize,
}

impl Chain {
    /// `None` if no record fits in `range`, or it starts at address zero, where Rust may not read.
    ///
    /// # Safety
    /// All of `range` can be read.
    #[inline(always)]
    pub(super) unsafe fn new(range: Range<usize>) -> Option<Self> {
        let highest = range.end.checked_sub(2 * WORD)? & !(WORD - 1);
        let floor = range.start.wrapping_sub(1) & !(WORD - 1);
        // Without the barrier the compiler subtracts, which takes x86 one more move for each record.
        let bias = opaque(!highest);
        (floor < highest).then(|| Self { bias, last_rank: rank(floor, bias) })
    }

    /// The two words at `address`, if that is a good place for the next record.
    #[inline(always)]
    pub(super) fn peek(&self, address: usize) -> Option<[usize; 2]> {
        let is_aligned = ROTATION != 0 || address.is_multiple_of(WORD);
        if rank(address, self.bias) <= self.last_rank || !is_aligned {
            return None;
        }
        let record = core::ptr::with_exposed_provenance::<usize>(address);
        // SAFETY: only aligned addresses above `floor` and up to `highest` have a rank this high.
        let second = unsafe { record.wrapping_add(1).read_volatile() };
        let second = arch::NATIVE.without_mode(second);
        // SAFETY: as above.
        Some([unsafe { record.read_volatile() }, second])
    }

    /// The same, and makes that record the last.
    #[inline(always)]
    pub(super) fn read(&mut self, address: usize) -> Option<[usize; 2]> {
        let words = self.peek(address)?;
        self.last_rank = rank(address, self.bias);
        Some(words)
    }

    /// The address of the last record. Before the first, it lies below the range.
    #[inline(always)]
    pub(super) fn last(&self) -> usize {
        self.last_rank.rotate_left(ROTATION).wrapping_sub(self.bias)
    }
}

/// Past the highest address the sum wraps. The rotation brings its low bits to the top, and they are
/// all set only for an aligned address.
#[inline(always)]
fn rank(address: usize, bias: usize) -> usize {
    address.wrapping_add(bias).rotate_right(ROTATION)
}
