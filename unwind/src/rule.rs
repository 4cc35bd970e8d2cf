//! The rules that lead from a frame to its caller's, whatever they were read from.

use crate::{Arch, Frame, Memory, Place, Step};

/// How to leave the function at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Nothing describes the place.
    Missing,
    /// The place is in no file, and follows no call.
    NoCall,
    Root,
    /// The place is where a Linux signal handler returns to.
    SignalReturn,
    Offsets(Offsets),
    /// Only the tables themselves can follow it.
    Complex(Entry),
}

impl Rule {
    /// Whether it leads to code that was interrupted, and is not in a call.
    pub(crate) fn is_trap(self) -> bool {
        match self {
            Self::Offsets(Offsets { is_trap, .. }) | Self::Complex(Entry { is_trap, .. }) => {
                is_trap
            }
            rule => rule == Self::SignalReturn,
        }
    }
}

/// Where tables keep a rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub(crate) table: u8,
    pub(crate) offset: u32,
    pub(crate) is_trap: bool,
}

/// The usual kind of rule: the caller's stack pointer lies at a fixed distance from a register, and
/// the saved registers at fixed distances from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    pub(crate) base: u8,
    pub(crate) distance: i32,
    pub(crate) is_trap: bool,
    /// In words, in the order of the architecture's `saved`.
    saved: [i16; 13],
}

const NOT_SAVED: i16 = i16::MIN;

impl Offsets {
    pub(crate) fn new(base: u8, distance: i64) -> Option<Self> {
        let distance = distance.try_into().ok()?;
        Some(Self { base, distance, is_trap: false, saved: [NOT_SAVED; 13] })
    }

    /// Says that `register` is saved this far from the caller's stack pointer, if that can be said.
    pub(crate) fn save(&mut self, arch: &Arch, register: u8, bytes: i64) -> Option<()> {
        let (index, word) = (arch.saved.iter().position(|&of| of == register)?, arch.word as i64);
        let words = i16::try_from(bytes / word).ok().filter(|_| bytes % word == 0)?;
        self.saved[index] = words;
        (words != NOT_SAVED).then_some(())
    }

    #[inline(always)]
    fn slots(&self, arch: &Arch) -> impl Iterator<Item = (u8, i64)> {
        let slots = arch.saved.iter().zip(&self.saved).filter(|slot| *slot.1 != NOT_SAVED);
        slots.map(|(&register, &words)| (register, i64::from(words) * arch.word as i64))
    }

    /// How far from the caller's stack pointer `register` is saved.
    #[inline(always)]
    pub(crate) fn slot_of(&self, arch: &Arch, register: u8) -> Option<i64> {
        self.slots(arch).find(|slot| slot.0 == register).map(|slot| slot.1)
    }

    pub(crate) fn follow(&self, frame: &Frame, stack: &dyn Memory) -> Step {
        let (arch, mut caller) = (frame.arch, *frame);
        let sp = arch.add(frame.get(self.base)?, self.distance.into());
        caller.set(arch.sp, Some(sp));
        for (register, offset) in self.slots(arch) {
            match frame.saved(register, arch.add(sp, offset), stack) {
                Err(stop) if register == arch.return_address => return Err(stop),
                value => caller.set(register, value.ok()),
            }
        }
        let pc = caller.get(arch.return_address)?;
        let mut caller = caller.returned_to(pc, caller.get(arch.sp)?)?;
        if self.is_trap {
            caller.place = Place::Before(pc);
        }
        Ok(caller)
    }

    /// The usual step, without a copy of the frame, and fastest if `arch` is a constant. It changes
    /// nothing and gives false unless the return address is on the stack, and the caller further up.
    #[inline(always)]
    pub fn step_in_place(&self, arch: &Arch, frame: &mut Frame, stack: &impl Memory) -> bool {
        let (Ok(base), Ok(bottom)) = (frame.get(self.base), frame.get(arch.sp)) else {
            return false;
        };
        let sp = arch.add(base, self.distance.into());
        let slot = self.slot_of(arch, arch.return_address).filter(|_| sp > bottom && !self.is_trap);
        let address = slot.and_then(|offset| stack.word(arch.add(sp, offset), arch.word));
        let Some(address @ 1..) = address else { return false };
        for (&register, &words) in arch.saved.iter().zip(&self.saved).skip(1) {
            if words != NOT_SAVED {
                let slot = arch.add(sp, i64::from(words) * arch.word as i64);
                match stack.word(slot, arch.word) {
                    None if slot < bottom => {}
                    value => frame.set(register, value),
                }
            }
        }
        frame.place = Place::Returning(address);
        frame.set(arch.sp, Some(sp));
        frame.set(arch.return_address, None);
        true
    }
}
