//! Reading stack memory without faulting.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;

use super::chain::Chain;
use crate::Frames;
use crate::footprint::opaque;

const WORD: usize = size_of::<usize>();

/// Knows which stack memory is safe to read. Walkers touch memory through nothing else.
///
/// [`PageTables`](crate::PageTables) read any stack, and a [`StackRange`] reads one whose bounds are
/// known. Every `Fn(usize) -> Option<usize>` is a reader too, such as a closure around the kernel's
/// own checked copy from user memory.
pub trait StackReader {
    /// The word at `address`, or `None` if it is not safe to read. `address` can be anything.
    fn read(&self, address: usize) -> Option<usize>;

    /// The two words at `address`, if that is aligned. Worth overriding where one check can cover
    /// both.
    #[inline]
    fn read_pair(&self, address: usize) -> Option<[usize; 2]> {
        if !address.is_multiple_of(WORD) {
            return None;
        }
        Some([self.read(address)?, self.read(address.checked_add(WORD)?)?])
    }

    /// The address just above the stack, if known. A walk that gets there has ended well.
    #[inline]
    fn top(&self) -> Option<usize> {
        None
    }

    /// Whether [`top`](Self::top) is only as far as may be read, and the stack may go on above it.
    #[inline]
    fn top_is_guess(&self) -> bool {
        false
    }

    /// The range that this reads, if it is just that. A walk over one takes fewer instructions.
    #[doc(hidden)]
    #[inline]
    fn as_range(&self) -> Option<StackRange> {
        None
    }

    /// As many words from `address` on as can be read in place, which may be none.
    #[doc(hidden)]
    #[inline]
    fn words_from(&self, _address: usize) -> &[AtomicUsize] {
        &[]
    }

    /// Narrows what may be read to what the owner of the registers may see. `is_user` is `None` if
    /// the port has not said who that is.
    #[doc(hidden)]
    #[inline]
    fn begin_walk(&mut self, _is_user: Option<bool>, _frames: &Frames<'_>) {}

    /// Whether `word`, from a frame record of a sample at `pc`, can be a return address at all.
    #[doc(hidden)]
    #[inline]
    fn can_return_to(&self, _word: usize, _pc: usize) -> bool {
        true
    }

    /// Now and then adds a checksum of the code that was sampled, if it can read that.
    #[doc(hidden)]
    #[inline]
    fn end_walk(&self, _frames: &mut Frames<'_>) {}
}

impl<F: Fn(usize) -> Option<usize>> StackReader for F {
    #[inline]
    fn read(&self, address: usize) -> Option<usize> {
        self(address)
    }
}

/// A reader for one range of mapped memory.
///
/// It cannot tell a user's memory from the kernel's. So it reads nothing for the
/// [`Registers`](crate::Registers) of user mode, whose stack pointer can be anything.
#[derive(Clone, Copy, Debug)]
pub struct StackRange {
    start: usize,
    end: usize,
    /// Whether the stack may go on above `end`.
    is_guess: bool,
}

impl StackRange {
    /// A stack whose bounds are known.
    ///
    /// # Safety
    /// All of `range` must be readable, without side effects, whenever the reader is used.
    #[inline]
    pub const unsafe fn new(range: Range<usize>) -> Self {
        Self { start: range.start, end: range.end, is_guess: false }
    }

    /// The `bytes` above the stack pointer, for a kernel that does not know where its stacks end.
    /// A chain that goes on above them is flagged as cut.
    ///
    /// # Safety
    /// As for [`new`](Self::new): that much must be mapped above any stack pointer. Where stacks
    /// have an unmapped page above them, use [`to_boundary`](Self::to_boundary).
    #[inline]
    pub const unsafe fn above(sp: usize, bytes: usize) -> Self {
        // SAFETY: the caller vouches for this range.
        Self { is_guess: true, ..unsafe { Self::new(sp..sp.saturating_add(bytes)) } }
    }

    /// From the stack pointer up to the next multiple of `alignment`, a power of two: the rest of a
    /// stack that is aligned to its size. Empty if `sp` is such a multiple, as the stack may be.
    /// The boundary need not be the stack's top: a chain that goes on above it is flagged as cut.
    ///
    /// # Safety
    /// As for [`new`](Self::new). With the page size, it holds for any valid stack pointer.
    #[inline]
    pub const unsafe fn to_boundary(sp: usize, alignment: usize) -> Self {
        // SAFETY: the caller vouches for this range.
        unsafe { Self::above(sp, sp.wrapping_neg() & alignment.wrapping_sub(1)) }
    }

    /// The part that a walk from `sp` may read.
    #[inline]
    pub(super) fn for_walk(self, sp: usize, is_user: bool) -> Self {
        let start = self.start.max(sp);
        if is_user { Self { start, end: start, is_guess: true } } else { Self { start, ..self } }
    }

    #[inline]
    #[allow(dead_code, reason = "a Cortex-M's usual walk is another")]
    pub(super) fn opaque(self) -> Self {
        Self { start: opaque(self.start), end: opaque(self.end), ..self }
    }

    /// A reader of its frame records, if there is room for one.
    #[inline(always)]
    pub(super) fn chain(&self) -> Option<Chain> {
        // SAFETY: that is the range that the constructor was promised, or a part of it.
        unsafe { Chain::new(self.start..self.end) }
    }

    #[inline]
    fn read_words<const N: usize>(&self, address: usize) -> Option<[usize; N]> {
        // Rust may not read at address zero, mapped or not.
        let is_inside =
            address >= self.start.max(1) && address <= self.end.saturating_sub(N * WORD);
        if !is_inside || !address.is_multiple_of(WORD) {
            return None;
        }
        let first = core::ptr::with_exposed_provenance::<usize>(address);
        // SAFETY: the words are aligned and inside the range that the constructor was promised.
        Some(core::array::from_fn(|nth| unsafe { first.wrapping_add(nth).read_volatile() }))
    }
}

impl StackReader for StackRange {
    #[inline]
    fn read(&self, address: usize) -> Option<usize> {
        self.read_words(address).map(|[word]| word)
    }

    #[inline]
    fn read_pair(&self, address: usize) -> Option<[usize; 2]> {
        self.read_words(address)
    }

    #[inline]
    fn top(&self) -> Option<usize> {
        Some(self.end)
    }

    #[inline]
    fn top_is_guess(&self) -> bool {
        self.is_guess
    }

    #[inline]
    fn as_range(&self) -> Option<StackRange> {
        Some(*self)
    }

    #[inline]
    fn words_from(&self, address: usize) -> &[AtomicUsize] {
        if self.read(address).is_none() {
            return &[];
        }
        let first = core::ptr::with_exposed_provenance(address);
        // SAFETY: the words are aligned and inside the range that the constructor was promised.
        unsafe { core::slice::from_raw_parts(first, self.end.wrapping_sub(address) / WORD) }
    }
}
