//! One frame of a stack, and the rules that lead from it to its caller's.

use super::machine::{WORD, arch};
use crate::StackReader as _;
use crate::hosted::capture::StackCopy;
use crate::hosted::platform::ThreadRegisters;

/// A function's registers, as far as they are known.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub(super) place: Place,
    values: [usize; arch::REGISTERS],
    /// A bit for each of `values`.
    known: u32,
}

/// Where a function has got to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// It was interrupted before this instruction.
    Before(usize),
    /// It is in a call that will return here.
    Returning(usize),
}

impl Place {
    pub(super) fn pc(self) -> usize {
        let (Self::Before(pc) | Self::Returning(pc)) = self;
        pc
    }

    /// An address in the instruction itself. A call can be the last of its function.
    pub(super) fn instruction(self) -> usize {
        match self {
            Self::Before(pc) => pc,
            Self::Returning(pc) => pc.wrapping_sub(1),
        }
    }
}

/// Why there is no next frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Root,
    /// The value of this register is not known.
    Needs(u8),
    /// This address is outside the copy of the stack.
    Outside(usize),
    Broken,
}

pub(super) fn read(stack: &StackCopy<'_>, address: usize) -> Result<usize, Stop> {
    stack.read(address).ok_or(Stop::Outside(address))
}

impl Frame {
    pub(super) fn new(place: Place, sp: usize) -> Self {
        let mut frame = Self { place, values: [0; arch::REGISTERS], known: 0 };
        frame.set(arch::SP, Some(sp));
        frame
    }

    pub(super) fn interrupted(registers: &ThreadRegisters) -> Self {
        let mut frame = Self::new(Place::Before(registers.pc()), registers.sp());
        for register in (0..arch::REGISTERS as u8).filter(|&register| register != arch::SP) {
            frame.set(register, registers.get(register.into()));
        }
        frame
    }

    pub(super) fn sp(&self) -> usize {
        self.values[usize::from(arch::SP)]
    }

    pub(super) fn get(&self, register: u8) -> Result<usize, Stop> {
        let value = *self.values.get(usize::from(register)).ok_or(Stop::Broken)?;
        if self.known >> register & 1 == 1 { Ok(value) } else { Err(Stop::Needs(register)) }
    }

    /// Registers that are not general ones are ignored.
    pub(super) fn set(&mut self, register: u8, value: Option<usize>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }

    /// What `register` held in the caller, given that this function saved it at `address`.
    pub(super) fn saved(
        &self,
        register: u8,
        address: usize,
        stack: &StackCopy<'_>,
    ) -> Result<usize, Stop> {
        match read(stack, address) {
            // Unwind tables seldom bother to say that an epilogue has popped a register.
            Err(_) if address < self.sp() && register != arch::RETURN_ADDRESS => self.get(register),
            read => read,
        }
    }

    /// Makes this the frame that `address` returns to.
    pub(super) fn returned_to(mut self, address: usize, sp: usize) -> Result<Self, Stop> {
        self.return_to(address, sp);
        if address == 0 { Err(Stop::Root) } else { Ok(self) }
    }

    fn return_to(&mut self, address: usize, sp: usize) {
        self.place = Place::Returning(arch::without_signature(address));
        self.set(arch::SP, Some(sp));
        self.set(arch::RETURN_ADDRESS, None);
    }
}

/// How to leave the function at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// No table covers the place.
    Missing,
    /// The place is in no library, and follows no call.
    NoCall,
    Root,
    /// The place is where a signal handler returns to.
    SignalReturn,
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "`framehop` keeps its rules"))]
    Offsets(Offsets),
    /// Only the tables themselves can follow it, given this number back.
    Complex(u32),
}

/// The usual kind of rule: the caller's stack pointer lies at a fixed distance from a register, and
/// the saved registers at fixed distances from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    pub(super) base: u8,
    pub(super) distance: i32,
    /// In words, in the order of `arch::SAVED`.
    saved: [i16; arch::SAVED.len()],
}

#[cfg_attr(target_os = "macos", allow(dead_code, reason = "`framehop` keeps its rules"))]
impl Offsets {
    const NOT_SAVED: i16 = i16::MIN;

    pub(super) fn new(base: u8, distance: i64) -> Option<Self> {
        let saved = [Self::NOT_SAVED; arch::SAVED.len()];
        Some(Self { base, distance: distance.try_into().ok()?, saved })
    }

    /// Says that `register` is saved this far from the caller's stack pointer, if that can be said.
    pub(super) fn save(&mut self, register: u8, bytes: i64) -> Option<()> {
        let index = arch::SAVED.iter().position(|&saved| saved == register)?;
        let words = i16::try_from(bytes / WORD as i64).ok().filter(|_| bytes % WORD as i64 == 0)?;
        self.saved[index] = words;
        (words != Self::NOT_SAVED).then_some(())
    }

    fn slots(&self) -> impl Iterator<Item = (u8, isize)> {
        let slots = arch::SAVED.into_iter().zip(self.saved);
        slots
            .filter(|&(_, words)| words != Self::NOT_SAVED)
            .map(|(register, words)| (register, isize::from(words) * WORD as isize))
    }

    /// How far from the caller's stack pointer `register` is saved.
    pub(super) fn slot_of(&self, register: u8) -> Option<isize> {
        self.slots().find(|slot| slot.0 == register).map(|slot| slot.1)
    }

    /// The usual step, without a copy of the frame. It changes nothing and gives false unless the
    /// return address is on the stack, and the caller further up.
    #[inline]
    pub(super) fn step_in_place(&self, frame: &mut Frame, stack: &StackCopy<'_>) -> bool {
        let Ok(base) = frame.get(self.base) else { return false };
        let sp = base.wrapping_add_signed(self.distance as isize);
        let slot = self.slot_of(arch::RETURN_ADDRESS).filter(|_| sp > frame.sp());
        let address = slot.and_then(|offset| stack.read(sp.wrapping_add_signed(offset)));
        let Some(address) = address.filter(|&address| address != 0) else { return false };
        for (register, words) in arch::SAVED.into_iter().zip(self.saved) {
            if words != Self::NOT_SAVED {
                let slot = sp.wrapping_add_signed(isize::from(words) * WORD as isize);
                frame.set(register, frame.saved(register, slot, stack).ok());
            }
        }
        frame.return_to(address, sp);
        true
    }

    pub(super) fn follow(&self, frame: &Frame, stack: &StackCopy<'_>) -> Result<Frame, Stop> {
        let sp = frame.get(self.base)?.wrapping_add_signed(self.distance as isize);
        let mut caller = *frame;
        for (register, offset) in self.slots() {
            match frame.saved(register, sp.wrapping_add_signed(offset), stack) {
                Err(stop) if register == arch::RETURN_ADDRESS => return Err(stop),
                value => caller.set(register, value.ok()),
            }
        }
        caller.returned_to(caller.get(arch::RETURN_ADDRESS)?, sp)
    }
}
