//! Unwinding a copy of a stack.

mod frame_size;
mod search;
mod step;
mod without_tables;

use std::vec::Vec;

use self::search::{FrameSizes, Search};
use self::step::Stepper;
use super::code_map::CodeMap;
use super::frame::{Frame, Place, Rule, Stop};
use super::machine::WORD;
use crate::StackReader as _;
use crate::hosted::capture::{Capture, StackCopy};
use crate::hosted::internals::{Flags, Stack, Word};

/// How stacks are unwound.
#[derive(Clone, Copy, Debug)]
pub struct Unwinding {
    pub most_frames: usize,
    /// Whether to guess the callers of code that is in no library.
    pub scan_stacks: bool,
    /// Whether the runtime's walker gives frames to put among the native ones, not whole stacks.
    pub has_interpreter: bool,
}

pub(super) struct Unwinder {
    options: Unwinding,
    sizes: FrameSizes,
}

impl Unwinder {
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
        let copy = StackCopy::new(capture.copied, copy);
        let stepper = Stepper { code, is_generated, stack: copy, is_cut: capture.copied.is_cut };
        let mut walk = Walk { stepper, unwinder: self, callers: &mut stack.callers, certain: 0 };
        let (len, flags) = capture.walked.unwrap_or_default();
        let walked = walked.get(..len).unwrap_or_default();
        let ending = match capture.walked {
            Some(_) if !walk.unwinder.options.has_interpreter => {
                walked.iter().try_for_each(|caller| walk.push(caller.get())).err()
            }
            _ => walk.run(Frame::interrupted(&capture.registers), walked.as_chunks().0).err(),
        };
        stack.flags = ending.unwrap_or_default() | flags;
    }
}

struct Walk<'a> {
    stepper: Stepper<'a>,
    unwinder: &'a mut Unwinder,
    callers: &'a mut Vec<usize>,
    /// How many of the callers need no check that they are return addresses.
    certain: usize,
}

/// An error is how the stack is flagged.
impl Walk<'_> {
    fn push(&mut self, caller: usize) -> Result<(), Flags> {
        if self.callers.len() + 1 >= self.unwinder.options.most_frames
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
            if self.unwinder.options.scan_stacks && self.needs_scan(frame.place) {
                return Err(Flags::GUESSED | self.scan(frame.sp()).err().unwrap_or_default());
            }
            if !self.stepper.step_in_place(&mut frame) {
                frame = match self.caller_of(&frame) {
                    Ok(caller) => caller,
                    Err(stop) => break stop,
                };
            }
            while let [[address, position], rest @ ..] = interpreted
                && position.get() < frame.sp()
            {
                self.push(address.get())?;
                (interpreted, self.certain) = (rest, self.callers.len());
            }
            // The command takes one off each caller, to get into its instruction.
            self.push(frame.place.instruction().wrapping_add(1))?;
            if let Place::Before(_) = frame.place {
                self.certain = self.callers.len();
            }
        };
        if stop == Stop::Root && self.stepper.is_code(frame.place.instruction()) {
            return Ok(());
        }
        // A walk that has gone astray can take a step or two before it fails.
        let found = self.callers.len();
        while let Some(&last) = self.callers.get(self.certain..).and_then(<[usize]>::last)
            && !self.stepper.can_return_to(Place::Returning(last))
        {
            self.callers.pop();
        }
        let is_limit = self.stepper.is_limit(stop) && self.callers.len() == found;
        Err(if is_limit { Flags::TRUNCATED } else { Flags::BROKEN })
    }

    fn caller_of(&mut self, frame: &Frame) -> Result<Frame, Stop> {
        match self.stepper.caller_of(frame) {
            Err(Stop::Needs(register)) => {
                Search::new(&mut self.stepper, &mut self.unwinder.sizes).caller_of(frame, register)
            }
            step => step,
        }
    }

    fn needs_scan(&mut self, place: Place) -> bool {
        let code = &mut self.stepper.code;
        code.at(place.instruction()).is_none() && code.rule(place) != Rule::SignalReturn
    }

    /// Takes every word from `sp` up that points into known code.
    fn scan(&mut self, sp: usize) -> Result<(), Flags> {
        let stack = self.stepper.stack;
        for word in (sp..usize::MAX).step_by(WORD).map_while(|address| stack.read(address)) {
            if self.stepper.is_code(word.wrapping_sub(1)) {
                self.push(word)?;
            }
        }
        if self.stepper.is_cut { Err(Flags::TRUNCATED) } else { Ok(()) }
    }
}
