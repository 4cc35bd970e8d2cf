//! Unwinding a copy of a stack.

use core::ops::Range;
use std::vec::Vec;

use tickprof_unwind::code::Text;
use tickprof_unwind::{
    Code, Entry, Frame, FrameSizes, Memory, Place, Region, Rule, Step, Stop, Unwinder,
};

use super::code_map::CodeMap;
use super::memory::{CachedReader, NATIVE};
use crate::hosted::capture::{Capture, StackCopy};
use crate::hosted::internals::{Flags, Stack, Word};

/// The bits of an address. Those above them may hold a pointer's signature.
pub(super) const ADDRESS_MASK: u64 = match (NATIVE.signs_addresses, cfg!(target_vendor = "apple")) {
    (false, _) => u64::MAX,
    (true, false) => (1 << 48) - 1,
    (true, true) => (1 << 47) - 1,
};

/// How stacks are unwound.
#[derive(Clone, Copy, Debug)]
pub struct Unwinding {
    pub most_frames: usize,
    /// Whether to guess the callers of code that is in no library.
    pub scan_stacks: bool,
    /// Whether the runtime's walker gives frames to put among the native ones, not whole stacks.
    pub has_interpreter: bool,
}

pub(super) struct CopyUnwinder {
    options: Unwinding,
    sizes: FrameSizes,
}

impl CopyUnwinder {
    pub(super) fn new(options: Unwinding) -> Self {
        Self { options, sizes: FrameSizes::default() }
    }

    pub(super) fn forget_code(&mut self) {
        self.sizes = FrameSizes::default();
    }

    /// Fills in `stack`. `walked` has what the runtime's own walker wrote.
    pub(super) fn unwind(
        &mut self,
        code: &mut CodeMap,
        is_generated: &dyn Fn(usize) -> bool,
        (capture, copy, walked): (&Capture, &[u8], &[Word]),
        stack: &mut Stack,
    ) {
        stack.pc = capture.registers.pc();
        stack.callers.clear();
        let StackCopy { start, bytes } = StackCopy::new(capture.copied, copy);
        let copy = (start as u64, bytes);
        let (code, cut_copy) =
            (Process { code, is_generated }, capture.copied.is_cut.then_some(copy.0));
        let unwinder = Unwinder { code, stack: &copy, cut_copy };
        let mut walk =
            Walk { unwinder, copy, shared: self, callers: &mut stack.callers, certain: 0 };
        let mut frame = Frame::new(NATIVE, Place::Before(stack.pc as u64));
        for register in 0..NATIVE.registers {
            frame.set(register, capture.registers.get(register.into()).map(|value| value as u64));
        }
        let (len, flags) = capture.walked.unwrap_or_default();
        let walked = walked.get(..len).unwrap_or_default();
        let ending = match capture.walked {
            Some(_) if !walk.shared.options.has_interpreter => {
                walked.iter().try_for_each(|caller| walk.push(caller.get())).err()
            }
            _ => walk.run(frame, walked.as_chunks().0).err(),
        };
        stack.flags = ending.unwrap_or_default() | flags;
    }
}

/// The libraries and the generated code of this process.
struct Process<'a> {
    code: &'a mut CodeMap,
    is_generated: &'a dyn Fn(usize) -> bool,
}

impl Code for Process<'_> {
    type Memory = CachedReader;

    fn text(&self) -> Text<CachedReader> {
        self.code.text()
    }

    fn holds(&mut self, address: u64) -> bool {
        self.file_at(address).is_some() || (self.is_generated)(address as usize)
    }

    fn file_at(&mut self, address: u64) -> Option<u64> {
        self.code.at(address as usize).map(|mapped| mapped.library.range.start as u64)
    }

    fn function(&mut self, address: u64) -> Option<Range<u64>> {
        self.code.function(address)
    }

    #[inline]
    fn rule(&mut self, place: Place) -> Rule {
        self.code.rule(place)
    }

    fn follow(&mut self, entry: Entry, frame: &Frame, stack: &dyn Memory) -> Step {
        self.code
            .tables_at(frame.place.instruction())
            .ok_or(Stop::Broken)?
            .follow(entry, frame, stack)
    }

    fn without_signature(&mut self, address: u64) -> u64 {
        address & ADDRESS_MASK
    }
}

struct Walk<'a> {
    unwinder: Unwinder<'a, Process<'a>>,
    copy: Region<'a>,
    shared: &'a mut CopyUnwinder,
    callers: &'a mut Vec<usize>,
    /// How many of the callers need no check that they are return addresses.
    certain: usize,
}

/// An error is how the stack is flagged.
impl Walk<'_> {
    fn push(&mut self, caller: usize) -> Result<(), Flags> {
        if self.callers.len() + 1 >= self.shared.options.most_frames
            || self.callers.try_reserve(1).is_err()
        {
            return Err(Flags::TRUNCATED);
        }
        self.callers.push(caller);
        Ok(())
    }

    /// `interpreted` has an interpreter's frames, each an address and a place on the stack.
    fn run(&mut self, mut frame: Frame, mut interpreted: &[[Word; 2]]) -> Result<(), Flags> {
        let stop = loop {
            if self.shared.options.scan_stacks && self.needs_scan(frame.place) {
                return Err(Flags::GUESSED | self.scan(frame.sp()).err().unwrap_or_default());
            }
            if let Rule::Offsets(rule) = self.unwinder.code.rule(frame.place)
                && rule.step_in_place(NATIVE, &mut frame, &self.copy)
            {
                frame.place = Place::Returning(frame.place.pc() & ADDRESS_MASK);
            } else {
                frame = match self.unwinder.search_caller_of(&frame, &mut self.shared.sizes) {
                    Ok(caller) => caller,
                    Err(stop) => break stop,
                };
            }
            while let [[address, position], rest @ ..] = interpreted
                && (position.get() as u64) < frame.sp()
            {
                self.push(address.get())?;
                (interpreted, self.certain) = (rest, self.callers.len());
            }
            // The command takes one off each caller, to get into its instruction.
            self.push(frame.place.instruction().wrapping_add(1) as usize)?;
            if let Place::Before(_) = frame.place {
                self.certain = self.callers.len();
            }
        };
        if stop == Stop::Root && self.unwinder.code.holds(frame.place.instruction()) {
            return Ok(());
        }
        // A walk that has gone astray can take a step or two before it fails.
        let found = self.callers.len();
        while let Some(&last) = self.callers.get(self.certain..).and_then(<[usize]>::last)
            && !self.unwinder.can_return_to(Place::Returning(last as u64))
        {
            self.callers.pop();
        }
        let is_limit = self.unwinder.is_limit(stop) && self.callers.len() == found;
        Err(if is_limit { Flags::TRUNCATED } else { Flags::BROKEN })
    }

    fn needs_scan(&mut self, place: Place) -> bool {
        let code = &mut self.unwinder.code;
        code.file_at(place.instruction()).is_none() && code.rule(place) != Rule::SignalReturn
    }

    /// Takes every word from `sp` up that points into known code.
    fn scan(&mut self, sp: u64) -> Result<(), Flags> {
        let (copy, slots) = (self.copy, (sp..u64::MAX).step_by(NATIVE.word as usize));
        for word in slots.map_while(|address| copy.word(address, NATIVE.word)) {
            if self.unwinder.code.holds(word.wrapping_sub(1)) {
                self.push(word as usize)?;
            }
        }
        if self.unwinder.cut_copy.is_some() { Err(Flags::TRUNCATED) } else { Ok(()) }
    }
}
