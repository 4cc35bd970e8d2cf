//! Going from one frame to its caller's.
//!
//! A caller is found by the unwind tables, else by the function's instructions, else by the frame
//! pointer. Where the functions have been read, it counts only if it is in a call that could have
//! led here, so no frame is invented.

mod search;
mod without_tables;

use std::ops::Range;

pub use self::search::FrameSizes;
use crate::code::{Chain, Facts, Text};
use crate::{Entry, Frame, Memory, Place, Rule, Step, Stop};

/// What is known of the code in an address space. Addresses are those at run time.
pub trait Code {
    type Memory: Memory;

    fn text(&self) -> Text<Self::Memory>;

    /// Whether `address` is in known code. It is asked of many words of a stack, so it is quick.
    fn holds(&mut self, address: u64) -> bool;

    /// A number for the file that has code at `address`.
    fn file_at(&mut self, address: u64) -> Option<u64>;

    /// The extent of the function at `address`. Only a search and a trap need it.
    fn function(&mut self, _address: u64) -> Option<Range<u64>> {
        None
    }

    /// What the tables say.
    fn rule(&mut self, place: Place) -> Rule;

    /// Follows a [`Rule::Complex`].
    fn follow(&mut self, entry: Entry, frame: &Frame, stack: &dyn Memory) -> Step;

    /// Takes off what pointer authentication has put in a return address.
    fn without_signature(&mut self, address: u64) -> u64;

    /// What the function's instructions say, for a caller that has the time and the memory to read them.
    fn reading(&mut self, _place: Place) -> Option<Reading> {
        None
    }

    /// Whether a call returns to `address` that a kernel has patched, so that its file has another there.
    fn has_patched_call(&mut self, _address: u64) -> bool {
        false
    }

    /// Whether its file has a direct call of the function at `address`. Needed only with readings.
    fn is_called(&mut self, _address: u64) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub facts: Facts,
    /// What has been added to the addresses in `facts`.
    pub bias: u64,
    pub rule: Rule,
}

/// A stack, and the code that it runs through.
pub struct Unwinder<'a, C> {
    pub code: C,
    pub stack: &'a dyn Memory,
    /// Where `stack` starts, if it is a copy that leaves off before the true one does.
    pub cut_copy: Option<u64>,
}

impl<C: Code> Unwinder<'_, C> {
    pub fn caller_of(&mut self, frame: &Frame) -> Step {
        let rule = self.code.rule(frame.place);
        if let Some(reading) = self.code.reading(frame.place).filter(|_| rule != Rule::Root) {
            return self.confirmed_caller_of(frame, rule, reading);
        }
        let caller = self.follow(rule, frame)?;
        // Only a function that was interrupted can have nothing on the stack.
        let least = frame.sp().saturating_add(frame.place.is_calling().into());
        if caller.sp() >= least || !caller.place.is_calling() {
            Ok(caller)
        } else {
            Err(Stop::Broken)
        }
    }

    /// Whether `place` follows a call in known code, or is where a signal handler returns to.
    pub fn can_return_to(&mut self, place: Place) -> bool {
        self.code.holds(place.instruction())
            && (!place.is_calling()
                || self.code.text().call_before(place.pc()).is_some()
                || self.code.rule(place) == Rule::SignalReturn)
    }

    /// Says less than `can_return_to`, but from the rule alone.
    fn is_plausible(&mut self, place: Place) -> bool {
        self.code.rule(place) != Rule::NoCall || self.code.holds(place.instruction())
    }

    /// Whether `stop` came only of the copy's limit.
    pub fn is_limit(&self, stop: Stop) -> bool {
        matches!((stop, self.cut_copy), (Stop::Outside(address), Some(start)) if address > start)
    }

    fn follow(&mut self, rule: Rule, frame: &Frame) -> Step {
        let caller = match rule {
            Rule::Root => Err(Stop::Root),
            Rule::SignalReturn => self.interrupted_by_signal(frame),
            Rule::Offsets(offsets) => offsets.follow(frame, self.stack),
            Rule::Complex(entry) => self.code.follow(entry, frame, self.stack),
            Rule::NoCall if !self.is_plausible(frame.place) => Err(Stop::Broken),
            Rule::Missing | Rule::NoCall => self.leave_without_tables(frame),
        };
        let caller = caller?;
        let interrupted =
            frame.arch.hardware_frame.and_then(|of| (of.interrupted)(&caller, self.stack));
        interrupted.unwrap_or_else(|| Ok(self.without_signature(caller)))
    }

    pub(crate) fn without_signature(&mut self, mut frame: Frame) -> Frame {
        let pc = frame.place.pc();
        let bare = self.code.without_signature(pc) & !frame.arch.mode_bits;
        frame.place = frame.place.less(pc.wrapping_sub(bare));
        frame
    }

    fn interrupted_by_signal(&self, frame: &Frame) -> Step {
        let saved = frame.arch.signal_frame.as_ref().ok_or(Stop::Broken)?;
        let (mut interrupted, mut offset) = (*frame, saved.offset);
        for &register in saved.registers {
            interrupted.set(register, Some(frame.load(self.stack, frame.sp(), offset)?));
            offset += frame.arch.word as i64;
        }
        interrupted.place = Place::Before(frame.load(self.stack, frame.sp(), offset)?);
        Ok(interrupted)
    }

    fn confirmed_caller_of(&mut self, frame: &Frame, by_tables: Rule, reading: Reading) -> Step {
        let (facts, here) = (reading.facts, frame.place.instruction());
        if facts.handles_traps && !by_tables.is_trap() && !self.code.is_called(here) {
            return Err(Stop::Root);
        }
        let rules = match (by_tables, reading.rule) {
            (Rule::Missing, Rule::Missing) if facts.chain().is_none_or(|of| of == Chain::Own) => {
                [Some(Rule::Missing), None]
            }
            (Rule::Missing, only) | (only, Rule::Missing) => {
                [Some(only).filter(|&only| only != Rule::Missing), None]
            }
            // Tables often leave the epilogue out, and a trap writes over what that has popped.
            (_, by_code) if !frame.place.is_calling() && !by_tables.is_trap() => {
                [Some(by_code), Some(by_tables)]
            }
            (_, by_code) => [Some(by_tables), Some(by_code)],
        };
        // Among what a trap's entry has pushed, a small number can pass for a program's address.
        let may_leave_file = by_tables != Rule::Missing || facts.has_caller;
        let mut return_address = None;
        for rule in rules.into_iter().flatten() {
            match self.follow(rule, frame) {
                Ok(caller) if self.has_called(&caller, frame, may_leave_file) => return Ok(caller),
                Ok(caller) => _ = return_address.get_or_insert(caller.place.pc()),
                Err(Stop::Root) => _ = return_address.get_or_insert(0),
                // The hardware has pushed a frame, on a stack that is not known.
                Err(Stop::Needs(register)) if register >= frame.arch.registers => {
                    return Err(Stop::Needs(register));
                }
                Err(_) => {}
            }
        }

        // A root's return address is junk, or was made up by whoever started its thread.
        let has_caller = match return_address {
            Some(address) if self.code.holds(address) => {
                let start = self
                    .code
                    .reading(Place::Before(address))
                    .and_then(|of| of.facts.function_start);
                let follows_call = |code: &mut C| code.text().call_before(address).is_some();
                start != Some(address.wrapping_sub(reading.bias))
                    && (self.code.is_called(here)
                        || facts.has_caller && follows_call(&mut self.code))
            }
            // It may be called through a pointer, by code whose file was not given.
            Some(address) => {
                let may_return = facts.has_caller && address != 0;
                self.code.is_called(here) || (may_return && self.stack.read(address, &mut [0]) == 1)
            }
            None => facts.has_caller || self.code.is_called(here),
        };
        // Of code that is in no known function, nothing says that it has no caller.
        let has_caller = has_caller || facts.function_start.is_none();
        Err(if has_caller { Stop::Broken } else { Stop::Root })
    }

    pub(crate) fn has_called(
        &mut self,
        caller: &Frame,
        callee: &Frame,
        may_leave_file: bool,
    ) -> bool {
        let (from, to) = (caller.place, callee.place);
        if from.is_calling() && to.is_calling() && caller.sp() == callee.sp() {
            return false;
        }
        let Some(Reading { facts, bias, .. }) = self.code.reading(from) else { return false };
        (!from.is_calling()
            || facts.may_lead_to(Some(to.instruction().wrapping_sub(bias)))
            || self.code.has_patched_call(from.pc()))
            && (may_leave_file
                || self.code.file_at(from.instruction()) == self.code.file_at(to.instruction()))
    }
}
