//! Reading stack memory without faulting.

use core::ops::Range;

use crate::arch;

const WORD: usize = size_of::<usize>();
/// In a [`StackRange`]: its end may not be the stack's top.
const GUESS: usize = 1;

/// Knows which stack memory is safe to read. Walkers touch memory through nothing else.
///
/// [`PageTables`](crate::PageTables) serve any stack, and [`StackRange`] a kernel's whose bounds are
/// known. So does a closure around the kernel's own checked copy-in: every `Fn(usize) -> Option<usize>` is a reader.
pub trait StackReader {
    /// The word at `address`, or `None` if it is not safe to read. `address` can be anything.
    fn read(&self, address: usize) -> Option<usize>;

    /// The two words at `address`, if that is aligned. Worth overriding where one check can cover
    /// both.
    #[inline(always)]
    fn read_pair(&self, address: usize) -> Option<[usize; 2]> {
        if !address.is_multiple_of(WORD) {
            return None;
        }
        Some([self.read(address)?, self.read(address.checked_add(WORD)?)?])
    }

    /// The address just above the stack, if known. A walk that gets there has ended well.
    #[inline(always)]
    fn top(&self) -> Option<usize> {
        None
    }

    /// Whether [`top`](Self::top) is only as far as may be read, and the stack may go on above it.
    #[inline(always)]
    fn top_is_guess(&self) -> bool {
        false
    }
}

impl<F: Fn(usize) -> Option<usize>> StackReader for F {
    #[inline(always)]
    fn read(&self, address: usize) -> Option<usize> {
        self(address)
    }
}

/// A reader for one range of mapped memory.
#[derive(Clone, Copy, Debug)]
pub struct StackRange {
    /// The last word that starts below the range, or 0; and [`GUESS`]. A third word would cost each
    /// sample its copies.
    below: usize,
    end: usize,
}

impl StackRange {
    /// A stack whose bounds are known.
    ///
    /// # Safety
    /// All of `range` must be readable, without side effects, whenever the reader is used.
    #[inline(always)]
    pub const unsafe fn new(range: Range<usize>) -> Self {
        Self { below: range.start.saturating_sub(1) & !(WORD - 1), end: range.end }
    }

    /// The `bytes` above the stack pointer, for a kernel that does not know where its stacks end.
    /// A chain that goes on above them is flagged as cut.
    ///
    /// # Safety
    /// As for [`new`](Self::new): that much must be mapped above any stack pointer. Where stacks
    /// have an unmapped page above them, use [`to_boundary`](Self::to_boundary).
    #[inline(always)]
    pub const unsafe fn above(sp: usize, bytes: usize) -> Self {
        // SAFETY: the caller vouches for this range.
        let Self { below, end } = unsafe { Self::new(sp..sp.saturating_add(bytes)) };
        Self { below: below | GUESS, end }
    }

    /// From the stack pointer up to the next multiple of `alignment`, a power of two: the rest of a
    /// stack that is aligned to its size. Empty if `sp` is such a multiple, as the stack may be.
    /// The boundary need not be the stack's top: a chain that goes on above it is flagged as cut.
    ///
    /// # Safety
    /// As for [`new`](Self::new). With the page size, it holds for any valid stack pointer.
    #[inline(always)]
    pub const unsafe fn to_boundary(sp: usize, alignment: usize) -> Self {
        // SAFETY: the caller vouches for this range.
        unsafe { Self::above(sp, sp.wrapping_neg() & alignment.wrapping_sub(1)) }
    }

    #[inline(always)]
    fn read_words<const N: usize>(&self, address: usize) -> Option<[usize; N]> {
        // The first whole word lies above this. Nothing can be read at address zero, mapped or not.
        let below = self.below | (WORD - 1);
        let starts = self.end.saturating_sub(below).saturating_sub((N - 1) * WORD + 1) / WORD;
        if !is_one_of_words(address.wrapping_sub(below.wrapping_add(1)), starts) {
            return None;
        }
        let first = core::ptr::with_exposed_provenance::<usize>(address);
        // SAFETY: the words are aligned and inside the range that the constructor was promised.
        Some(core::array::from_fn(|nth| unsafe { first.wrapping_add(nth).read_volatile() }))
    }
}

/// Whether one of the first `count` words starts at `offset`.
#[inline(always)]
fn is_one_of_words(offset: usize, count: usize) -> bool {
    if arch::NATIVE.is_riscv() {
        offset < count.wrapping_mul(WORD) && offset.is_multiple_of(WORD)
    } else {
        // A rotation, which RISC-V lacks, makes a misaligned offset huge: one branch checks both.
        offset.rotate_right(WORD.ilog2()) < count
    }
}

impl StackReader for StackRange {
    #[inline(always)]
    fn read(&self, address: usize) -> Option<usize> {
        self.read_words(address).map(|[word]| word)
    }

    #[inline(always)]
    fn read_pair(&self, address: usize) -> Option<[usize; 2]> {
        self.read_words(address)
    }

    #[inline(always)]
    fn top(&self) -> Option<usize> {
        Some(self.end)
    }

    #[inline(always)]
    fn top_is_guess(&self) -> bool {
        self.below & GUESS != 0
    }
}
