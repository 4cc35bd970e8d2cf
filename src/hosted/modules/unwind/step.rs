//! Going from one frame to its caller's, by the rule for its place.

use crate::hosted::capture::StackCopy;
use crate::hosted::modules::code_map::CodeMap;
use crate::hosted::modules::frame::{Frame, Place, Rule, Stop, read};
use crate::hosted::modules::machine::{self, WORD, arch};

/// A copy of a stack, and the code that it runs through.
pub(super) struct Stepper<'a> {
    pub(super) code: &'a mut CodeMap,
    pub(super) is_generated: &'a dyn Fn(usize) -> bool,
    pub(super) stack: StackCopy<'a>,
    /// Whether the stack goes on beyond the copy.
    pub(super) is_cut: bool,
}

impl Stepper<'_> {
    pub(super) fn is_code(&mut self, address: usize) -> bool {
        self.code.at(address).is_some() || (self.is_generated)(address)
    }

    /// Whether `place` follows a call in known code, or is where a signal handler returns to.
    pub(super) fn can_return_to(&mut self, place: Place) -> bool {
        self.is_code(place.instruction())
            && (matches!(place, Place::Before(_))
                || machine::call_before(&self.code.memory(), place.pc()).is_some()
                || self.code.rule(place) == Rule::SignalReturn)
    }

    /// Says less than `can_return_to`, but from the cache.
    pub(super) fn is_plausible(&mut self, place: Place) -> bool {
        self.code.rule(place) != Rule::NoCall || self.is_code(place.instruction())
    }

    /// Whether `stop` came only of the copy's limit.
    pub(super) fn is_limit(&self, stop: Stop) -> bool {
        self.is_cut && matches!(stop, Stop::Outside(address) if address > self.stack.start)
    }

    /// Makes `frame` its caller's, if its rule is of the usual kind and nothing is amiss.
    #[inline]
    pub(super) fn step_in_place(&mut self, frame: &mut Frame) -> bool {
        matches!(self.code.rule(frame.place), Rule::Offsets(rule) if rule.step_in_place(frame, &self.stack))
    }

    pub(super) fn caller_of(&mut self, frame: &Frame) -> Result<Frame, Stop> {
        let caller = match self.code.rule(frame.place) {
            Rule::Root => return Err(Stop::Root),
            Rule::SignalReturn => return self.interrupted_by_signal(frame),
            Rule::Offsets(offsets) => offsets.follow(frame, &self.stack)?,
            Rule::Complex(rule) => self.code.follow(rule, frame, &self.stack)?,
            Rule::NoCall if !self.is_plausible(frame.place) => return Err(Stop::Broken),
            Rule::Missing | Rule::NoCall => self.leave_without_tables(frame)?,
        };
        // Only a function that was interrupted can have nothing on the stack.
        let least = frame.sp().saturating_add(matches!(frame.place, Place::Returning(_)).into());
        let is_signal = matches!(caller.place, Place::Before(_));
        if caller.sp() >= least || is_signal { Ok(caller) } else { Err(Stop::Broken) }
    }

    fn interrupted_by_signal(&self, frame: &Frame) -> Result<Frame, Stop> {
        let mut slot = frame.sp().saturating_add(arch::SIGNAL_CONTEXT);
        let mut interrupted = *frame;
        for register in arch::SIGNAL_REGISTERS {
            interrupted.set(register, Some(read(&self.stack, slot)?));
            slot += WORD;
        }
        interrupted.place = Place::Before(read(&self.stack, slot)?);
        Ok(interrupted)
    }
}
