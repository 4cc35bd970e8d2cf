//! The walk along saved frame pointers.

use crate::arch;
use crate::format::{Architecture, Flags};
use crate::{Frames, StackReader, Walker};

/// A chain that ends this close to the stack's true top has reached the root, whatever it points at.
const NEAR_TOP: usize = 128;
/// A frame pointer that leads further past the bound than this is taken to have left the stack.
const LARGEST_FRAME: usize = 1 << 16;

/// Walks a chain of frame pointers. It cannot fault or loop, whatever the registers hold.
///
/// A function in its prologue or epilogue, or a leaf, has no frame record of its own. So the link
/// register, or on x86 the top of the stack, is kept too, and the command decides from the binary
/// whether it is the caller.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FramePointers<R> {
    sp: usize,
    fp: usize,
    link: usize,
    stack: R,
}

impl<R: StackReader> FramePointers<R> {
    /// Starts from the interrupted stack pointer and frame pointer (`rbp`, `x29` or `s0`).
    #[inline(always)]
    pub const fn new(sp: usize, fp: usize, stack: R) -> Self {
        Self { sp, fp, link: 0, stack }
    }

    /// The interrupted link register, `x30` or `ra`. Ignored on x86.
    #[inline(always)]
    pub const fn link(mut self, link: usize) -> Self {
        self.link = link;
        self
    }

    /// Walks a stack of another architecture, for tests on a host. `read` gives that one's words.
    #[cfg(feature = "decode")]
    #[doc(hidden)]
    pub fn of_architecture(self, architecture: Architecture) -> impl Walker {
        move |frames: &mut Frames<'_>| self.walk_as(architecture, frames)
    }

    #[inline(always)]
    fn walk_as(&self, architecture: Architecture, frames: &mut Frames<'_>) {
        let word = architecture.word_bytes();
        let is_riscv = architecture.is_riscv();
        // A record is the caller's frame pointer, then the return address.
        let record_below_fp = if is_riscv { 2 * word } else { 0 };

        frames.flags |= Flags::FRAME_POINTERS;
        frames.link = match architecture {
            Architecture::X86_64 | Architecture::I386 => self.top_of_stack(word).unwrap_or(0),
            _ => self.link,
        };
        let mut fp = if is_riscv { self.past_gcc_leaf(word).unwrap_or(self.fp) } else { self.fp };
        // Each record lies above the last, so the walk cannot go round in a circle.
        let mut floor = self.sp.saturating_sub(1);
        loop {
            let record = fp.wrapping_sub(record_below_fp);
            if record <= floor {
                break;
            }
            let Some([caller_fp, return_address]) = self.read_record(record, word) else { break };
            if return_address == 0 || !frames.push(return_address) {
                return;
            }
            (floor, fp) = (record, caller_fp);
        }
        frames.flags |= self.ending(fp, floor);
    }

    /// What it means that `fp` leads to no record, after the one at `floor`.
    #[inline(always)]
    fn ending(&self, fp: usize, floor: usize) -> Flags {
        let (top, is_guess) = (self.stack.top(), self.stack.top_is_guess());
        let is_true_top = top.is_some() & !is_guess;
        let past_top = top.map_or(usize::MAX, |top| fp.wrapping_sub(top));
        let below_top = top.map_or(usize::MAX, |top| top.wrapping_sub(floor));
        // Records are aligned, so an odd floor is still the first: no root is found so soon.
        let has_no_record = floor % 2 == 1;
        if (fp == 0) | is_true_top & ((past_top == 0) | (below_top <= NEAR_TOP)) {
            Flags::empty()
        } else if past_top.wrapping_sub(1) < LARGEST_FRAME {
            Flags::OUT_OF_BOUNDS
        } else if is_true_top | has_no_record {
            Flags::BROKEN
        } else {
            Flags::LOOSE_END
        }
    }

    #[inline(always)]
    fn read_record(&self, address: usize, word: usize) -> Option<[usize; 2]> {
        if word == size_of::<usize>() {
            self.stack.read_pair(address)
        } else if address.is_multiple_of(word) {
            Some([self.stack.read(address)?, self.stack.read(address.checked_add(word)?)?])
        } else {
            None
        }
    }

    /// Where x86 has the return address until the frame pointer is set: on top of the stack, or
    /// under the caller's frame pointer once that has been pushed.
    #[inline(always)]
    fn top_of_stack(&self, word: usize) -> Option<usize> {
        let top = self.stack.read(self.sp)?;
        let link = if top == self.fp { self.stack.read(self.sp.wrapping_add(word))? } else { top };
        // The address of a local is no return address, and would cost a dump its digits.
        Some(link).filter(|&link| link < self.sp || self.stack.top().is_none_or(|end| link >= end))
    }

    /// GCC's RISC-V leaves save only the caller's frame pointer, where the return address belongs.
    #[inline(always)]
    fn past_gcc_leaf(&self, word: usize) -> Option<usize> {
        let saved = self.stack.read(self.fp.wrapping_sub(word))?;
        let points_up = saved > self.fp && saved != self.link && saved.is_multiple_of(word);
        if !points_up || saved - self.fp >= 1 << 20 {
            return None;
        }
        // Where code lies above the stack, this may be a return address after all. Then the reader
        // cannot read it, or else finds a frame pointer beside it.
        let is_record = || match self.stack.top() {
            Some(top) => saved > top,
            None => {
                let beside = self.stack.read(self.fp.wrapping_sub(2 * word));
                beside.is_some_and(|caller_fp| self.fp < caller_fp && caller_fp < saved)
                    || self.stack.read(saved.wrapping_sub(word)).is_none()
            }
        };
        let code_is_below = (1..self.fp).contains(&self.link);
        (code_is_below || !is_record()).then_some(saved)
    }
}

impl<R: StackReader> Walker for FramePointers<R> {
    #[inline(always)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self.walk_as(arch::NATIVE, frames);
    }
}
