//! The walk along saved frame pointers.

use crate::arch;
use crate::format::{Architecture, Flags};
use crate::{Frames, StackReader, Walker};

/// A chain that ends this close to the stack's top has reached the root, whatever it points at.
const NEAR_TOP: usize = 128;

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
        let at_top = |top: usize| fp == top || top.wrapping_sub(floor) <= NEAR_TOP;
        if fp != 0 && !self.stack.top().is_some_and(at_top) {
            frames.mark_broken();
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
        let within_stack = || self.stack.read(saved.wrapping_sub(word)).is_some();
        // A reader that knows no bounds can read code too, but no frame is this large.
        (points_up && saved - self.fp < 1 << 20 && within_stack()).then_some(saved)
    }
}

impl<R: StackReader> Walker for FramePointers<R> {
    #[inline(always)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self.walk_as(arch::NATIVE, frames);
    }
}
