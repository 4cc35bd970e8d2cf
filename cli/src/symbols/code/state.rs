//! What a function has done to its stack frame so far.

use super::instruction::{Control, Effect, Instruction, Register};
use super::machine::{Family, Machine};

/// What a frame-pointer walk that starts at some instruction finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Chain {
    /// The function's own frame record, so its caller comes first.
    Own,
    /// An older record: the function's caller is passed over.
    Inherited,
    /// The function's own record, before the return address has been stored in it.
    Unfinished,
    /// Nothing to trust: the frame pointer holds other data.
    Junk,
}

/// Where the caller of a function is to be found, at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameState {
    pub chain: Chain,
    /// Whether a sample's link is the return address.
    pub link_is_caller: bool,
}

impl FrameState {
    pub const FRAMED: Self = Self { chain: Chain::Own, link_is_caller: false };
    pub const AT_ENTRY: Self = Self { chain: Chain::Inherited, link_is_caller: true };
    pub const CALLER_UNKNOWN: Self = Self { chain: Chain::Inherited, link_is_caller: false };
}

/// Where a function keeps what its caller needs back, at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Saved {
    /// Where the stack pointer was at the function's entry. The slots are relative to that.
    pub entry: Base,
    pub link_slot: Option<i64>,
    /// Whether the link register holds the return address.
    pub link_intact: bool,
    /// `None` while the frame pointer is still the caller's.
    pub fp_slot: Option<i64>,
}

/// A register, and what to add to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Sp(i64),
    Fp(i64),
}

/// Moving the stack pointer by an unknown amount counts as moving it this far. Slots saved
/// afterwards are still found, and none is mistaken for one saved before.
const FAR: i64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FramePointer {
    Inherited,
    At(i64),
    Other,
}

/// Stack positions are offsets from the stack pointer at the function's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    sp: i64,
    fp: FramePointer,
    saved_fp: Option<i64>,
    saved_link: Option<i64>,
    link_intact: bool,
}

impl State {
    pub fn at_entry(machine: Machine) -> Self {
        let saved_link = (machine.family == Family::X86).then_some(0);
        Self { sp: 0, fp: FramePointer::Inherited, saved_fp: None, saved_link, link_intact: true }
    }

    pub fn chain(&self, machine: Machine) -> Chain {
        let fp = match self.fp {
            FramePointer::Inherited => return Chain::Inherited,
            FramePointer::Other => return Chain::Junk,
            FramePointer::At(fp) => fp,
        };
        let below = machine.family == Family::Riscv;
        let record = if below { fp - 2 * machine.word } else { fp };
        if (self.saved_fp, self.saved_link) == (Some(record), Some(record + machine.word)) {
            Chain::Own
        } else if (self.saved_fp, self.saved_link) == (Some(record), None) {
            Chain::Unfinished
        } else if below && self.saved_fp == Some(record + machine.word) {
            // GCC's leaf record, which the walk steps over.
            Chain::Inherited
        } else {
            Chain::Junk
        }
    }

    /// The frame state just before an instruction that goes on by `control`.
    pub fn frame_state(&self, machine: Machine, control: Control) -> FrameState {
        let link_is_caller = match machine.family {
            _ if control == Control::Return => true,
            // The target looks past the top word when that is the frame pointer.
            Family::X86 if self.fp == FramePointer::Inherited && self.saved_fp == Some(self.sp) => {
                self.saved_link == Some(self.sp + machine.word)
            }
            Family::X86 => self.saved_link == Some(self.sp),
            _ => self.link_intact,
        };
        FrameState { chain: self.chain(machine), link_is_caller }
    }

    /// `None` once the function has lost track of its entry's stack pointer.
    pub fn saved(&self, machine: Machine) -> Option<Saved> {
        let is_known = |position: &i64| *position > -FAR / 2;
        let entry = match self.fp {
            FramePointer::At(fp) if is_known(&fp) => Base::Fp(-fp),
            _ => Base::Sp(-Some(self.sp).filter(is_known)?),
        };
        Some(Saved {
            entry,
            link_slot: self.saved_link.filter(is_known),
            link_intact: self.link_intact && machine.family != Family::X86,
            fp_slot: self.saved_fp.filter(|at| is_known(at) && self.fp != FramePointer::Inherited),
        })
    }

    /// Whether two paths that meet with these states have built the same frame.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self.fp, other.fp) {
            (FramePointer::At(one), FramePointer::At(two)) if one == two => true,
            _ => self.sp == other.sp,
        }
    }

    /// Keeps what holds on both paths. Returns whether that changed anything.
    pub fn meet(&mut self, other: &Self) -> bool {
        let before = *self;
        self.link_intact &= other.link_intact;
        if self.fp != other.fp {
            self.fp = FramePointer::Other;
        }
        *self != before
    }

    /// Whether the frame is gone, as it must be at a return.
    pub fn is_unwound(&self) -> bool {
        self.fp == FramePointer::Inherited && (self.sp == 0 || self.sp < -FAR / 2)
    }

    pub fn after(mut self, instruction: &Instruction, machine: Machine) -> Self {
        for &effect in &instruction.effects {
            self.apply(effect, machine);
        }
        self.link_intact &= !matches!(instruction.control, Control::Call(_));
        self
    }

    fn position(&self, base: Register, offset: i64) -> Option<i64> {
        match (base, self.fp) {
            (Register::Sp, _) => Some(self.sp + offset),
            (Register::Fp, FramePointer::At(fp)) => Some(fp + offset),
            _ => None,
        }
    }

    fn apply(&mut self, effect: Effect, machine: Machine) {
        match effect {
            Effect::Add { to, from, offset } => match (to, self.position(from, offset)) {
                (Register::Sp, Some(position)) => self.sp = position,
                (Register::Fp, Some(position)) => self.fp = FramePointer::At(position),
                _ => self.clobber(to, machine),
            },
            Effect::Store { register, base, offset } => {
                let Some(slot) = self.position(base, offset) else { return };
                match register {
                    Register::Fp if self.fp == FramePointer::Inherited => {
                        self.saved_fp = Some(slot)
                    }
                    Register::Link if self.link_intact => self.saved_link = Some(slot),
                    _ => {}
                }
            }
            Effect::Load { register, base, offset } => self.load(register, base, offset, machine),
            Effect::Clobber(register) => self.clobber(register, machine),
        }
    }

    fn load(&mut self, register: Register, base: Register, offset: i64, machine: Machine) {
        let saved = match register {
            Register::Fp => self.saved_fp,
            Register::Link => self.saved_link,
            Register::Sp => None,
        };
        let (Some(saved), Some(slot)) = (saved, self.position(base, offset)) else {
            return self.clobber(register, machine);
        };
        // With a record in place only the epilogue loads these, wherever the stack pointer went.
        let framed = self.chain(machine) == Chain::Own;
        if !framed && slot != saved && (slot - saved).abs() < FAR / 2 {
            return self.clobber(register, machine);
        }
        if register == Register::Link {
            self.link_intact = true;
            return;
        }
        self.fp = FramePointer::Inherited;
        self.saved_fp = None;
        if base == Register::Sp {
            self.sp = saved - offset;
        }
    }

    fn clobber(&mut self, register: Register, machine: Machine) {
        match register {
            Register::Fp => self.fp = FramePointer::Other,
            Register::Link => self.link_intact = false,
            Register::Sp => {
                self.sp -= FAR;
                if machine.family == Family::X86 && self.saved_fp.is_none() {
                    // GCC aligns the stack first, then pushes a copy of the return address.
                    self.saved_link = Some(self.sp - machine.word);
                }
            }
        }
    }
}
