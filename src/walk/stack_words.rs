//! The walk that needs no frame pointers: it keeps the words that unwind rules read.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::calls::CodeRange;
use crate::footprint::opaque;
use crate::format::{Architecture, Flags, MAX_GAP, REGISTER_SLOTS, WordKind, code_start_entry};
use crate::word::Word;
use crate::{Frames, Registers, StackReader, Walker, arch};

const MOST_WORDS: usize = 1 << 20;
/// A Cortex-M's own registers lie here.
const NO_STACK: usize = 0xe000_0000;
/// How far above its stack pointer an interrupted task's frame pointer is looked for.
const LARGEST_TASK_FRAME: usize = 8 << 10;

/// A walker for code that has no frame pointers. The command unwinds what it keeps with the
/// binary's unwind tables, or by reading its code.
///
/// It looks at each word of the stack, and keeps those that follow a call or point further up the
/// stack. Each takes one frame of [`Config::depth`](crate::Config::depth). Data that looks like such a
/// word is kept too, and so leaves the machine. For a user's registers it finds no callers.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct StackWords<R> {
    sp: usize,
    fp: usize,
    link: usize,
    is_user: bool,
    stack: R,
    code: CodeRange,
    max_words: u32,
}

impl Registers {
    /// A walk from these registers that needs no frame pointers. `code` is where the kernel's lies;
    /// with 32 bits, only its first 16 MiB count.
    ///
    /// # Safety
    /// All of `code` must be readable, without side effects, whenever the walker is used.
    #[inline]
    pub const unsafe fn stack_words<R: StackReader>(
        &self,
        stack: R,
        code: Range<usize>,
    ) -> StackWords<R> {
        // SAFETY: the caller vouches for the range.
        let code = unsafe { CodeRange::new(code, arch::NATIVE) };
        let Self { sp, fp, link, .. } = *self;
        StackWords { sp, fp, link, is_user: self.is_user(), stack, code, max_words: 2048 }
    }
}

impl<R: StackReader> StackWords<R> {
    /// The most words to look at, 2048 by default. A stack that goes on past them is shown as cut.
    #[inline]
    pub const fn max_words(mut self, max_words: usize) -> Self {
        self.max_words = if max_words < MOST_WORDS { max_words } else { MOST_WORDS } as u32;
        self
    }

    /// Walks a stack of another architecture, on a host. The reader gives that one's words, and
    /// `code` is what lies at `start`. Both are aligned to four bytes.
    #[cfg(feature = "decode")]
    #[doc(hidden)]
    pub fn of_architecture(
        mut self,
        architecture: Architecture,
        start: usize,
        code: &[u8],
    ) -> impl Walker {
        let bias = code.as_ptr().expose_provenance().wrapping_sub(start);
        assert!(bias.is_multiple_of(4), "the code is not aligned");
        // SAFETY: with the bias, the range is that of `code`, which the walker borrows.
        let range = unsafe { CodeRange::new(start..start + code.len(), architecture) };
        self.code = CodeRange { bias, ..range };
        move |frames: &mut Frames<'_>| {
            let _borrowed = &code;
            self.walk_as(architecture, frames);
        }
    }

    #[inline(always)]
    fn walk_as(&mut self, architecture: Architecture, frames: &mut Frames<'_>) {
        if self.is_user || frames.is_user {
            return frames.mark_broken();
        }
        self.stack.begin_walk(Some(false), frames);
        let mut keeper = Keeper::new(architecture, self.code, frames);
        frames.link = keeper.link(self.link);
        keeper.keep_if_just_below(self.sp, self.fp);
        let mut sp = self.sp;
        let misalignment = sp.wrapping_neg() % architecture.word_bytes();
        if architecture.is_x86() && misalignment != 0 {
            let _ = keeper.push(WordKind::Below.entry(0, misalignment));
            sp = sp.wrapping_add(misalignment);
        }
        let ending = keeper.scan(&self.stack, sp, self.fp, self.max_words as usize);
        // Before there are entries, which it would take for callers.
        self.stack.end_walk(frames);
        keeper.finish(frames, ending);
    }
}

impl<R: StackReader> Walker for StackWords<R> {
    #[inline]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self.walk_as(arch::NATIVE, frames);
    }
}

/// Picks words, and writes their entries into a sample. On 32-bit Arm its steps are calls, to save flash.
pub(crate) struct Keeper<'a> {
    #[cfg(feature = "decode")]
    architecture: Architecture,
    code: CodeRange,
    /// Those that are left. The last is for the code's start.
    slots: &'a [Word],
    /// The place after the last word that was kept, in words from the link register's.
    next: usize,
    /// Whether a Cortex-M was in a handler, so that its stacks hold the frames of exceptions.
    pub(crate) has_exceptions: bool,
    /// While its main stack is looked at then, where the interrupted task's starts. Else far from it.
    pub(crate) process_sp: usize,
}

impl<'a> Keeper<'a> {
    #[inline(always)]
    pub(crate) fn new(_architecture: Architecture, code: CodeRange, frames: &Frames<'a>) -> Self {
        Self {
            #[cfg(feature = "decode")]
            architecture: _architecture,
            code,
            slots: frames.free_slots(None),
            next: 0,
            has_exceptions: false,
            process_sp: NO_STACK,
        }
    }

    /// A constant in a kernel.
    #[inline(always)]
    fn architecture(&self) -> Architecture {
        #[cfg(feature = "decode")]
        return self.architecture;
        #[cfg(not(feature = "decode"))]
        arch::NATIVE
    }

    #[inline(always)]
    fn sees_exceptions(&self) -> bool {
        self.architecture() == Architecture::CortexM && self.has_exceptions
    }

    /// GCC's tables for a Cortex-M0 go by the frame pointer even after the frame has been left.
    #[inline(always)]
    pub(crate) fn keep_if_just_below(&mut self, sp: usize, fp: usize) {
        let below = sp.wrapping_sub(fp);
        if self.architecture() == Architecture::CortexM && below & !0xffc == 0 && below != 0 {
            let _ = self.push(WordKind::Below.entry(0, below));
        }
    }

    /// What a sample's link is to be.
    #[inline(always)]
    pub(crate) fn link(&mut self, link: usize) -> usize {
        if self.sees_exceptions() && is_exception_return(link) {
            let _ = self.keep(0, WordKind::ExceptionReturn, link & 0xff);
        }
        if self.follows_call(link) { link } else { 0 }
    }

    #[cfg_attr(target_arch = "arm", inline(never))]
    #[cfg_attr(not(target_arch = "arm"), inline)]
    fn follows_call(&self, address: usize) -> bool {
        self.code.follows_call(address, self.architecture())
    }

    /// `None` if there is no room.
    #[inline(always)]
    fn push(&mut self, entry: usize) -> Option<()> {
        let [slot, rest @ ..] = self.slots else { return None };
        rest.first()?;
        slot.set(entry);
        self.slots = rest;
        Some(())
    }

    #[cfg_attr(target_arch = "arm", inline(never))]
    #[cfg_attr(not(target_arch = "arm"), inline)]
    fn keep(&mut self, place: usize, kind: WordKind, value: usize) -> Option<()> {
        let mut gap = place.wrapping_sub(self.next);
        if gap > MAX_GAP {
            self.push(WordKind::Dropped.entry(0, core::mem::take(&mut gap)))?;
        }
        self.next = place.wrapping_add(1);
        self.push(kind.entry(gap, value))
    }

    /// Has the next [`scan`](Self::scan) be of a Cortex-M's process stack.
    #[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
    #[inline(always)]
    pub(crate) fn turn_to_process_stack(&mut self) {
        let _ = self.push(WordKind::ProcessStack.entry(0, 0));
        (self.next, self.process_sp) = (REGISTER_SLOTS, NO_STACK);
    }

    /// Keeps the frame pointer and the words from `sp` up. Returns why it left off before the top.
    #[inline(always)]
    pub(crate) fn scan(
        &mut self,
        stack: &impl StackReader,
        sp: usize,
        fp: usize,
        max_words: usize,
    ) -> Flags {
        let word = self.architecture().word_bytes();
        let to_top = stack.top().map_or(usize::MAX, |top| top.wrapping_sub(sp) / word);
        let words = to_top.min(max_words);
        let mut span = Span { sp, bytes: words.wrapping_mul(word), at: REGISTER_SLOTS - 1 };
        if self.keep_if_in_stack(&span, fp).is_none() {
            return Flags::TRUNCATED;
        }
        let mut done = 0;
        while done < words {
            let (address, one) = (sp.wrapping_add(done.wrapping_mul(word)), AtomicUsize::new(0));
            let run = match stack.words_from(address) {
                run @ [_, ..] => run.get(..words - done).unwrap_or(run),
                [] if stack.as_range().is_some() => break,
                [] => {
                    let Some(value) = stack.read(address) else { break };
                    one.store(value, Relaxed);
                    core::slice::from_ref(&one)
                }
            };
            done += run.len();
            if self.keep_among(run, &mut span, done).is_none() {
                return Flags::TRUNCATED;
            } else if stack.as_range().is_some() {
                // It is one run, and without a loop the handler needs less stack.
                break;
            }
        }
        let is_at_top = done == to_top && !stack.top_is_guess();
        if is_at_top { Flags::empty() } else { Flags::OUT_OF_BOUNDS }
    }

    /// `run` ends `end` words above the stack pointer.
    #[inline(always)]
    fn keep_among(&mut self, mut run: &[AtomicUsize], span: &mut Span, end: usize) -> Option<()> {
        // An `EXC_RETURN` lies above both stacks.
        let lowest = if self.sees_exceptions() { span.sp.min(self.process_sp) } else { span.sp };
        let sieve = Sieve {
            to_code: opaque(self.code.first.wrapping_neg()),
            code: self.code.len,
            to_stack: opaque(self.code.first.wrapping_sub(lowest).wrapping_sub(1)),
            stack: if self.sees_exceptions() { !lowest } else { span.bytes },
        };
        while let [found, rest @ ..] = sieve.skip(run) {
            (run, span.at) = (rest, end.wrapping_sub(rest.len()).wrapping_add(REGISTER_SLOTS - 1));
            let value = found.load(Relaxed);
            let offset = value.wrapping_sub(self.code.start);
            if self.follows_call(value) {
                self.keep(span.at, WordKind::Code, offset)?;
            } else if self.sees_exceptions() && is_exception_return(value) {
                self.keep(span.at, WordKind::ExceptionReturn, value & 0xff)?;
            } else if let (true, [status, rest @ ..]) = (self.sees_exceptions(), run)
                && self.code.holds(value)
                && value & 1 == 0
                && status.load(Relaxed) & 0x01d0_0000 == 0x0100_0000
            {
                // An interrupted PC, and the status with its Thumb bit.
                self.keep(span.at, WordKind::Code, offset)?;
                self.keep(self.next, WordKind::Status, status.load(Relaxed) & 0x3ff)?;
                run = rest;
            } else {
                self.keep_if_in_stack(span, value)?;
            }
        }
        Some(())
    }

    /// A frame pointer is aligned, and points above the place where it is saved.
    #[cfg_attr(target_arch = "arm", inline(never))]
    #[cfg_attr(not(target_arch = "arm"), inline)]
    fn keep_if_in_stack(&mut self, span: &Span, value: usize) -> Option<()> {
        let (word, offset) = (self.architecture().word_bytes(), value.wrapping_sub(span.sp));
        let place = offset / word + REGISTER_SLOTS;
        let above_process_sp = value.wrapping_sub(self.process_sp);
        if !offset.is_multiple_of(word) {
            Some(())
        } else if offset <= span.bytes && place > span.at {
            self.keep(span.at, WordKind::Stack, place - span.at)
        } else if self.sees_exceptions() && above_process_sp < LARGEST_TASK_FRAME {
            self.keep(span.at, WordKind::ProcessPointer, above_process_sp / word + 1)
        } else {
            Some(())
        }
    }

    #[inline(always)]
    pub(crate) fn finish(self, frames: &mut Frames<'_>, ending: Flags) {
        let Some((last, unused)) = self.slots.split_first() else {
            return frames.flags |= Flags::TRUNCATED;
        };
        last.set(code_start_entry(self.code.start));
        frames.advance(frames.free_slots(None).len().wrapping_sub(unused.len()));
        frames.flags |= Flags::STACK_WORDS | ending;
    }
}

/// The stack that is being looked at, and the place of the word in hand.
struct Span {
    sp: usize,
    bytes: usize,
    at: usize,
}

#[inline(always)]
fn is_exception_return(word: usize) -> bool {
    word & !0x7d == 0xffff_ff80
}

/// Two ranges of addresses: for each, what takes the word on to its offset there, and its length.
struct Sieve {
    to_code: usize,
    code: usize,
    to_stack: usize,
    stack: usize,
}

impl Sieve {
    /// `words` from the first that lies in either range. Most of a walk's time is spent here, so
    /// where registers are few it has them to itself.
    #[cfg_attr(
        any(target_arch = "arm", target_arch = "x86", target_arch = "x86_64"),
        inline(never)
    )]
    #[cfg_attr(
        not(any(target_arch = "arm", target_arch = "x86", target_arch = "x86_64")),
        inline(always)
    )]
    fn skip<'a>(&self, mut words: &'a [AtomicUsize]) -> &'a [AtomicUsize] {
        macro_rules! return_if_any {
            ($chunk:ident: $($index:literal)*) => {$(
                // With the barrier each test is a branch, which is shorter than joining them.
                let offset = $chunk[$index].load(Relaxed).wrapping_add(self.to_code);
                if offset < self.code || opaque(offset).wrapping_add(self.to_stack) < self.stack {
                    return words.get($index..).unwrap_or_default();
                }
            )*};
        }
        while let Some((chunk, rest)) = words.split_first_chunk::<8>() {
            return_if_any!(chunk: 0 1 2 3 4 5 6 7);
            words = rest;
        }
        while let Some((chunk, rest)) = words.split_first_chunk::<1>() {
            return_if_any!(chunk: 0);
            words = rest;
        }
        words
    }
}
