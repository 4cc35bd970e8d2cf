//! Leaving a function that no unwind table covers: by its frame record, or by reading its code.

use super::{Code, Unwinder};
use crate::code::{Chain, Control, Effect, Target, state_at};
use crate::{Frame, Place, Rule, Step, Stop};

/// How far up the stack, and how far back in the code, a frameless function is followed.
const MOST_FRAMELESS_BYTES: u64 = 128;
const MOST_SEARCHED_BYTES: u64 = 2048;
const MOST_FRAMELESS_CODE: u64 = 4096;
const STUB_BYTES: u64 = 16;

impl<'a, C: Code> Unwinder<'a, C> {
    pub(super) fn leave_without_tables(&mut self, frame: &Frame) -> Step {
        if let Some(caller) = self.leave_frameless(frame) {
            return Ok(caller);
        }
        match self.follow_frame_pointer(frame) {
            Err(Stop::Root) => Err(Stop::Root),
            Ok(caller) if self.is_plausible(caller.place) => Ok(caller),
            // Where functions are read, this is most likely a root, and what lies above is no stack.
            step if self.code.reading(frame.place).is_some() => step,
            step => self.find_return_address(frame).map_or(step, Ok),
        }
    }

    fn follow_frame_pointer(&mut self, frame: &Frame) -> Step {
        let arch = frame.arch;
        if frame.get(arch.fp) == Ok(0) && frame.place.is_calling() {
            // In code that keeps no frame pointer, a zero is chance. One from a frame record is the end.
            let below = || frame.load(self.stack, frame.sp(), -2 * arch.word as i64);
            return Err(if arch.has_link || below() == Ok(0) { Stop::Root } else { Stop::Broken });
        }
        let mut caller = self.without_signature(frame.by_frame_pointer(self.stack)?);
        // On aarch64 a record can lie anywhere in its frame, so the caller's own has to place it.
        if arch.has_link
            && let Rule::Offsets(offsets) = self.code.rule(caller.place)
            && let Some(slot) = offsets.slot_of(arch, arch.fp).filter(|_| offsets.base == arch.sp)
            && arch.record == 0
        {
            let above_sp = slot + i64::from(offsets.distance);
            caller.set(arch.sp, Some(arch.add(caller.get(arch.fp)?, -above_sp)));
        }
        Ok(caller)
    }

    /// Steps out of interrupted code that has no frame record: not yet, no longer, or never.
    ///
    /// What looks like its return address may be left over from an earlier call. So it is taken only
    /// if the code shows that no record has been made. That can skip a caller, but invents none.
    fn leave_frameless(&mut self, frame: &Frame) -> Option<Frame> {
        let (Place::Before(pc), arch) = (frame.place, frame.arch) else { return None };
        let text = self.code.text();
        let here = text.decode(pc);
        let control = here.map(|instruction| instruction.control);
        if arch.has_link && here.is_some_and(|of| of.only_returns()) {
            return frame.returned_to(frame.link()?, frame.sp()).ok();
        } else if arch.has_link {
            return self.called_from(frame, frame.link()?, None, false);
        }
        let set_fp = Effect::Add { to: arch.fp, from: arch.sp, offset: 0 };
        let sets_fp = |at: u64| text.decode(at).is_some_and(|of| of.effects().eq([set_fp]));
        let push_fp = Effect::Store { register: arch.fp, base: arch.sp, offset: 0 };
        let known_depth = match control {
            Some(Control::Return | Control::LandingPad) => 0,
            _ if sets_fp(pc) => arch.word,
            // A function's first push, if the next instruction completes the record.
            _ if here.is_some_and(|of| of.effects().last() == Some(push_fp)) && sets_fp(pc + 1) => {
                0
            }
            _ => {
                let mut words = self.words(frame, MOST_FRAMELESS_BYTES);
                return words
                    .find_map(|(end, word)| self.called_from(frame, word, Some(end), false));
            }
        };
        let (end, address) =
            self.words(frame, known_depth + 1).nth((known_depth / arch.word) as usize)?;
        frame.returned_to(address, end).ok().filter(|_| self.code.holds(address - 1))
    }

    /// The last resort, for a file without tables whose frame pointer is not kept, or not known.
    fn find_return_address(&mut self, frame: &Frame) -> Option<Frame> {
        if frame.arch.has_link || self.code.file_at(frame.place.instruction()).is_none() {
            return None;
        }
        let mut is_first = true;
        self.words(frame, MOST_SEARCHED_BYTES).find_map(|(end, word)| {
            let place = Some(Place::Returning(word)).filter(|&place| self.can_return_to(place))?;
            // No earlier call can have left an address in the root, whose one call never returns.
            match std::mem::take(&mut is_first) && self.code.rule(place) == Rule::Root {
                true => frame.returned_to(word, end).ok(),
                false => self.called_from(frame, word, Some(end), true),
            }
        })
    }

    /// The words in the first `bytes` of the stack, each after the address that follows it.
    fn words(&self, frame: &Frame, bytes: u64) -> impl Iterator<Item = (u64, u64)> + use<'a, C> {
        let (stack, word, sp) = (self.stack, frame.arch.word, frame.sp());
        let slots = (sp..sp.saturating_add(bytes)).step_by(word as usize);
        slots.map_while(move |slot| Some((slot.wrapping_add(word), stack.word(slot, word)?)))
    }

    /// The caller, if `address` follows a call that leads straight to `frame`, and the code on that way
    /// agrees that it is the return address and that the caller's stack pointer is `sp`.
    fn called_from(
        &mut self,
        frame: &Frame,
        address: u64,
        sp: Option<u64>,
        may_have_record: bool,
    ) -> Option<Frame> {
        let address = self.code.without_signature(address) & !frame.arch.mode_bits;
        if !self.code.holds(address.wrapping_sub(1)) {
            return None;
        }
        let (text, arch, pc) = (self.code.text(), frame.arch, frame.place.pc());
        let start = match text.call_before(address)? {
            // In a stub, which only jumps on.
            Target::Address(stub) if pc.wrapping_sub(stub) < STUB_BYTES => stub,
            target => text.destination(target)?,
        };
        if pc.checked_sub(start)? > MOST_FRAMELESS_CODE {
            return None;
        }
        let arch = text.arch_at(start).unwrap_or(arch);
        let state = state_at(&text, start, pc)
            .filter(|of| may_have_record || of.chain(arch) != Chain::Own)?;
        let caller = state.offsets(arch, frame.place, false)?.follow(frame, self.stack).ok()?;
        let caller = self.without_signature(caller);
        (caller.place.pc() == address && sp.is_none_or(|sp| sp == caller.sp())).then_some(caller)
    }
}
