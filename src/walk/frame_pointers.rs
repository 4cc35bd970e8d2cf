//! The walk along saved frame pointers.

use super::chain::{Chain, Stop};
use crate::arch;
use crate::format::{Architecture, Flags};
use crate::{Frames, StackRange, StackReader, Walker};

/// A chain that ends this close to the stack's true top has reached the root, whatever it points at.
const NEAR_TOP: usize = 128;
/// A frame pointer that leads further past the bound than this is taken to have left the stack.
const LARGEST_FRAME: usize = 1 << 16;

/// Walks a chain of frame pointers. It cannot fault or loop, whatever the registers hold.
///
/// A function in its prologue or epilogue, or a leaf, has no frame record of its own. So the link
/// register, or on x86 the top of the stack, is kept too, and the command decides from the binary
/// whether it is the caller.
///
/// It knows the frames of x86, aarch64, RISC-V and LoongArch, and those that LLVM makes for 32-bit
/// Arm. Elsewhere it finds no callers, and says so.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FramePointers<R> {
    start: Start<R>,
    /// `None` if the port has not said.
    pub(crate) is_user: Option<bool>,
}

/// Where a walk starts, with a reader that gives only what the owner of the registers may see.
#[derive(Clone, Copy, Debug)]
pub struct Start<R> {
    sp: usize,
    fp: usize,
    link: usize,
    stack: R,
}

impl<R: StackReader> FramePointers<R> {
    /// Starts from a stack pointer and a frame pointer (`rbp`, `x29` or `s0`) that can be trusted.
    /// For those of a trap, which may be a user's, start from [`Registers`](crate::Registers).
    #[inline]
    pub const fn new(sp: usize, fp: usize, stack: R) -> Self {
        Self { start: Start { sp, fp, link: 0, stack }, is_user: None }
    }

    /// The interrupted link register, `x30` or `ra`. Ignored on x86.
    #[inline]
    pub const fn link(mut self, link: usize) -> Self {
        self.start.link = link;
        self
    }

    /// Walks a stack of another architecture, on a host. `read` gives that one's words.
    #[cfg(feature = "decode")]
    #[doc(hidden)]
    pub fn of_architecture(self, architecture: Architecture) -> impl Walker {
        move |frames: &mut Frames<'_>| match self.in_range() {
            Some(start) => start.walk_as(architecture, frames),
            None => self.start.walk_as(architecture, frames),
        }
    }

    #[inline(always)]
    fn in_range(&self) -> Option<Start<StackRange>> {
        let Start { sp, fp, link, ref stack } = self.start;
        let stack = stack.as_range()?.for_walk(sp, self.is_user == Some(true));
        Some(Start { sp, fp, link, stack })
    }
}

impl<R: StackReader> Start<R> {
    #[inline(always)]
    fn walk_as(&self, architecture: Architecture, frames: &mut Frames<'_>) {
        let word = architecture.word_bytes();
        // A record is the caller's frame pointer, then the return address.
        let record_below_fp = match architecture {
            Architecture::X86_64 | Architecture::I386 | Architecture::Aarch64 => 0,
            Architecture::Arm | Architecture::CortexM => 0,
            Architecture::Riscv64 | Architecture::Riscv32 | Architecture::LoongArch64 => 2 * word,
            Architecture::Other => return frames.mark_broken(),
        };
        frames.flags |= Flags::FRAME_POINTERS;
        let range = self.stack.as_range().filter(|_| word == size_of::<usize>());
        let chain = range.map(|range| range.chain());
        frames.link = match (architecture.is_x86(), &chain) {
            (false, _) => architecture.without_mode(self.link),
            (true, None) => self.top_of_stack(word).unwrap_or(0),
            (true, Some(chain)) => self.top_of_chain(chain.as_ref()).unwrap_or(0),
        };
        let fp = match record_below_fp != 0 {
            true => self.past_gcc_leaf(word).unwrap_or(self.fp),
            false => self.fp,
        };
        let end = match chain {
            None => self.follow(fp, record_below_fp, architecture, frames),
            Some(Some(chain)) => follow_chain(chain, fp, record_below_fp, frames),
            Some(None) => Some(DeadEnd { fp, last_record: self.sp.saturating_sub(1) }),
        };
        if let Some(end @ DeadEnd { fp: 1.., .. }) = end {
            frames.flags |= self.ending(end);
        }
    }

    /// Pushes the callers. `None` if it ended at a return address of zero, or for want of room.
    #[inline(always)]
    fn follow(
        &self,
        mut fp: usize,
        record_below_fp: usize,
        architecture: Architecture,
        frames: &mut Frames<'_>,
    ) -> Option<DeadEnd> {
        let word = architecture.word_bytes();
        // Each record lies above the last, so the walk cannot go round in a circle.
        let mut last_record = self.sp.saturating_sub(1);
        loop {
            let record = fp.wrapping_sub(record_below_fp);
            if record <= last_record {
                break;
            }
            let Some([caller_fp, return_address]) = self.read_record(record, word) else { break };
            let return_address = architecture.without_mode(return_address);
            if return_address == 0 {
                return None;
            } else if !self.stack.can_return_to(return_address, frames.pc) {
                break;
            } else if !frames.push(return_address) {
                return None;
            }
            (last_record, fp) = (record, caller_fp);
        }
        Some(DeadEnd { fp, last_record })
    }

    /// What it means that a walk ends at a frame pointer other than zero.
    #[inline(always)]
    fn ending(&self, DeadEnd { fp, last_record }: DeadEnd) -> Flags {
        let top = self.stack.top();
        let is_true_top = top.is_some() && !self.stack.top_is_guess();
        let past_top = top.map_or(usize::MAX, |top| fp.wrapping_sub(top));
        let below_top = top.map_or(usize::MAX, |top| top.wrapping_sub(last_record));
        if is_true_top && (below_top <= NEAR_TOP || past_top == 0) {
            Flags::empty()
        } else if past_top.wrapping_sub(1) < LARGEST_FRAME {
            Flags::OUT_OF_BOUNDS
        } else if is_true_top || last_record < self.sp {
            // No root is found before the first record.
            Flags::BROKEN
        } else {
            Flags::LOOSE_END
        }
    }

    #[inline]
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
    #[inline]
    fn top_of_stack(&self, word: usize) -> Option<usize> {
        let top = self.stack.read(self.sp)?;
        let link = if top == self.fp { self.stack.read(self.sp.wrapping_add(word))? } else { top };
        self.unless_local(link)
    }

    /// The same with one check. It gives up on a range of one word, which has no record either.
    #[inline(always)]
    fn top_of_chain(&self, chain: Option<&Chain>) -> Option<usize> {
        let [top, next] = chain?.peek(self.sp)?;
        self.unless_local(if top == self.fp { next } else { top })
    }

    /// The address of a local is no return address, and would cost a dump its digits.
    #[inline(always)]
    fn unless_local(&self, link: usize) -> Option<usize> {
        Some(link).filter(|&link| link < self.sp || self.stack.top().is_none_or(|end| link >= end))
    }

    /// GCC's leaves for RISC-V and LoongArch save only the caller's frame pointer, where the return address belongs.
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
        if let Some(mut start) = self.in_range() {
            return start.walk(frames);
        }
        self.start.stack.begin_walk(self.is_user, frames);
        self.start.walk_as(arch::NATIVE, frames);
        self.start.stack.end_walk(frames);
    }

    #[cfg(not(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64"))))]
    #[inline(always)]
    fn as_usual_walk(&self) -> Option<Start<StackRange>> {
        use crate::footprint::opaque;
        let Start { sp, fp, link, stack } = self.in_range()?;
        let link = if arch::NATIVE.is_x86() { 0 } else { opaque(link) };
        Some(Start { sp: opaque(sp), fp: opaque(fp), link, stack: stack.opaque() })
    }
}

impl Walker for Start<StackRange> {
    #[inline(always)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self.walk_as(arch::NATIVE, frames);
    }
}

/// A frame pointer that leads to no record. If none came before, `last_record` is below `sp`.
#[derive(Clone, Copy)]
struct DeadEnd {
    fp: usize,
    last_record: usize,
}

/// [`FramePointers::follow`] for a range, in two thirds of the instructions.
#[inline(always)]
fn follow_chain(
    mut chain: Chain,
    mut fp: usize,
    record_below_fp: usize,
    frames: &mut Frames<'_>,
) -> Option<DeadEnd> {
    match chain.push_callers(&mut fp, record_below_fp, frames) {
        Stop::NoRecord => {}
        Stop::NoCaller => return None,
        Stop::Early => {
            while let Some([caller_fp, return_address]) =
                chain.read(fp.wrapping_sub(record_below_fp))
            {
                if return_address == 0 || !frames.push(return_address) {
                    return None;
                }
                fp = caller_fp;
            }
        }
    }
    Some(DeadEnd { fp, last_record: chain.last() })
}
