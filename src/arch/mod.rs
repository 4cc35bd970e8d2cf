//! The little that differs between architectures: their name, and reading their registers.

#[cfg_attr(any(target_arch = "x86_64", target_arch = "x86"), path = "x86.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(any(target_arch = "riscv64", target_arch = "riscv32"), path = "riscv.rs")]
#[cfg_attr(target_arch = "arm", path = "arm.rs")]
#[cfg_attr(target_arch = "loongarch64", path = "loongarch.rs")]
mod other;

#[cfg(not(target_has_atomic = "ptr"))]
pub(crate) use other::without_interrupts;
pub(crate) use other::{NATIVE, paging_registers};

use crate::format::Flags;
use crate::word::Word;
use crate::{FramePointers, Sample, StackReader};

/// A recent value of `word`, of which the low 32 bits count. It orders nothing.
///
/// The compiler moves no load past an atomic one, but does past this. So a handler that tests this
/// first loads its arguments and saves its registers only once it knows that they are needed.
#[inline]
pub(crate) fn peek(word: &Word) -> usize {
    if cfg!(any(miri, loom)) { word.get() } else { other::peek(word) }
}

/// The registers that a sample and a walk start from, and whose they are: from a trap frame, from
/// [`here`](Self::here), or from `interrupted_registers!`.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub(crate) pc: usize,
    pub(crate) sp: usize,
    pub(crate) fp: usize,
    pub(crate) link: usize,
    pub(crate) flags: Flags,
}

impl Registers {
    /// The registers that a trap has interrupted. `fp` is `rbp`, `ebp`, `x29`, `s0` or `$fp`, and on
    /// Arm `r11`, or `r7` in Thumb code. `link` is `x30`, `ra` or `lr`, or on x86 anything.
    /// `is_user` says that the CPU was in user mode: a program
    /// chooses its own registers, and must not have the kernel's memory read for it.
    #[inline]
    pub const fn new(pc: usize, sp: usize, fp: usize, link: usize, is_user: bool) -> Self {
        Self { pc, sp, fp, link, flags: if is_user { Flags::USER } else { Flags::empty() } }
    }

    /// The caller's own registers. They are good until the calling function returns.
    #[inline(always)]
    pub fn here() -> Self {
        let [pc, sp, fp, link] = other::pc_sp_fp_link();
        Self::new(pc, sp, fp, link, false)
    }

    /// The program counter.
    #[inline]
    pub const fn pc(&self) -> usize {
        self.pc
    }

    /// The stack pointer.
    #[inline]
    pub const fn sp(&self) -> usize {
        self.sp
    }

    /// The frame pointer.
    #[inline]
    pub const fn fp(&self) -> usize {
        self.fp
    }

    /// The link register, `x30` or `ra`. On x86 it is 0.
    #[inline]
    pub const fn link(&self) -> usize {
        self.link
    }

    /// Whether these are the registers of user mode, whose stack pointer cannot be trusted.
    #[inline]
    pub const fn is_user(&self) -> bool {
        self.flags.contains(Flags::USER)
    }

    /// Whether the interrupted code had interrupts off.
    #[inline]
    pub const fn is_masked(&self) -> bool {
        self.flags.contains(Flags::MASKED)
    }

    /// A sample at the program counter, flagged as user mode or as masked if it was.
    #[inline]
    pub const fn sample(&self) -> Sample {
        Sample::new(self.pc).flag(self.flags, true)
    }

    /// A walk along frame pointers from these registers. If they are a user's, the page tables give
    /// it only what that user may read, and a [`StackRange`](crate::StackRange) gives it nothing.
    #[inline]
    pub const fn frame_pointers<R: StackReader>(&self, stack: R) -> FramePointers<R> {
        let mut walker = FramePointers::new(self.sp, self.fp, stack).link(self.link);
        walker.is_user = Some(self.is_user());
        walker
    }
}
