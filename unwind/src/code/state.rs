//! What a function has done to its stack frame so far.

use std::num::NonZeroI16;

use super::{Chain, Control, Effect, FrameState, Instruction, Target, Text};
use crate::{Arch, Memory, Offsets, Place};

/// How many instructions a function may borrow at once.
const MOST_BORROWED: usize = 64;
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
pub(crate) struct State {
    pub sp: i64,
    fp: FramePointer,
    saved_fp: Option<i64>,
    saved_link: Option<i64>,
    link_intact: bool,
    /// Where it has saved the others, in words and in the order of the architecture's `saved`.
    saved: [Option<NonZeroI16>; 13],
    has_switched: bool,
}

impl State {
    pub fn at_entry(arch: &Arch) -> Self {
        let saved_link = (!arch.has_link).then_some(0);
        Self {
            sp: 0,
            fp: FramePointer::Inherited,
            saved_fp: None,
            saved_link,
            link_intact: true,
            saved: [None; 13],
            has_switched: false,
        }
    }

    pub fn chain(&self, arch: &Arch) -> Chain {
        let fp = match self.fp {
            FramePointer::Inherited => return Chain::Inherited,
            FramePointer::Other => return Chain::Junk,
            FramePointer::At(fp) => fp,
        };
        let (record, word) = (fp + arch.record, arch.word as i64);
        if (self.saved_fp, self.saved_link) == (Some(record), Some(record + word)) {
            Chain::Own
        } else if (self.saved_fp, self.saved_link) == (Some(record), None) {
            Chain::Unfinished
        } else if arch.record < 0 && self.saved_fp == Some(record + word) {
            // GCC's leaf record, which the walk steps over.
            Chain::Inherited
        } else {
            Chain::Junk
        }
    }

    /// The frame state just before an instruction of which it is known whether it `only_returns`.
    pub fn frame_state(&self, arch: &Arch, only_returns: bool) -> FrameState {
        let link_is_caller = match arch.has_link {
            _ if only_returns => true,
            true => self.link_intact,
            // The target looks past the top word when that is the frame pointer.
            false if self.fp == FramePointer::Inherited && self.saved_fp == Some(self.sp) => {
                self.saved_link == Some(self.sp + arch.word as i64)
            }
            false => self.saved_link == Some(self.sp),
        };
        FrameState { chain: self.chain(arch), link_is_caller }
    }

    /// How to leave the function from here, by its frame pointer if that is set and `has_fp`. `None`
    /// once it has lost track of its entry's stack pointer, or of its return address.
    pub fn offsets(&self, arch: &Arch, place: Place, has_fp: bool) -> Option<Offsets> {
        let (is_known, top) = (|position: &i64| *position > -FAR / 2, arch.pushed_by_call());
        let mut offsets = match self.fp {
            FramePointer::At(fp) if is_known(&fp) && has_fp => Offsets::new(arch.fp, top - fp)?,
            _ => Offsets::new(arch.sp, top - self.sp)?,
        };
        if !(arch.has_link && self.link_intact) || place.is_calling() {
            offsets.save(arch, arch.return_address, self.saved_link? - top)?;
        }
        if let Some(slot) = self.saved_fp.filter(|_| self.fp != FramePointer::Inherited) {
            offsets.save(arch, arch.fp, slot - top)?;
        }
        for (&register, words) in arch.saved.iter().zip(self.saved) {
            if let Some(words) = words {
                offsets.save(arch, register, i64::from(words.get()) * arch.word as i64 - top)?;
            }
        }
        Some(offsets)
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

    pub fn has_lost_sp(&self) -> bool {
        self.sp < -FAR / 2
    }

    /// Whether it runs on another stack than it was called on, with no frame pointer into that.
    pub fn is_elsewhere(&self) -> bool {
        self.has_switched && !matches!(self.fp, FramePointer::At(fp) if fp > -FAR / 2)
    }

    pub fn losing_sp(self) -> Self {
        Self { sp: self.sp - FAR, ..self }
    }

    /// Whether the frame is gone, as it must be at a return.
    pub fn is_unwound(&self) -> bool {
        self.fp == FramePointer::Inherited && (self.sp == 0 || self.has_lost_sp())
    }

    pub fn after(mut self, instruction: &Instruction, text: &Text<impl Memory>) -> Self {
        instruction.effects().for_each(|effect| self.apply(effect, text.arch));
        match instruction.control {
            Control::Call(_) => self.link_intact = false,
            Control::Borrow(target) => match self.after_borrowing(target, text) {
                Some(state) => self = state,
                None => self.clobber(text.arch.sp, text.arch),
            },
            _ => {}
        }
        self
    }

    fn after_borrowing(mut self, target: Target, text: &Text<impl Memory>) -> Option<Self> {
        let Target::Address(mut address) = target else { return None };
        for _ in 0..MOST_BORROWED {
            let instruction = text.decode(address)?;
            instruction.effects().for_each(|effect| self.apply(effect, text.arch));
            address = match instruction.control {
                Control::Jump(Target::Address(target)) => target,
                Control::Jump(_) => return Some(self),
                _ => address.wrapping_add(instruction.length.into()),
            };
        }
        None
    }

    fn position(&self, base: u8, offset: i64, arch: &Arch) -> Option<i64> {
        match self.fp {
            _ if base == arch.sp => Some(self.sp + offset),
            FramePointer::At(fp) if base == arch.fp => Some(fp + offset),
            _ => None,
        }
    }

    fn apply(&mut self, effect: Effect, arch: &Arch) {
        match effect {
            Effect::Add { to, from, .. } if to == arch.sp && from != to => {
                self.has_switched = self.position(from, 0, arch).is_none();
            }
            Effect::Load { register, .. } | Effect::Set { register, .. } => {
                self.has_switched |= register == arch.sp;
            }
            _ => self.has_switched |= effect == Effect::SwitchStack,
        }
        match effect {
            Effect::Add { to, from, offset } => match self.position(from, offset, arch) {
                Some(position) if to == arch.sp => self.sp = position,
                Some(position) if to == arch.fp => self.fp = FramePointer::At(position),
                _ => self.clobber(to, arch),
            },
            Effect::Store { register, base, offset } => {
                let Some(slot) = self.position(base, offset, arch) else { return };
                if register == arch.fp && self.fp == FramePointer::Inherited {
                    self.saved_fp = Some(slot);
                } else if register == arch.return_address && self.link_intact {
                    self.saved_link = Some(slot);
                } else if let Some((saved @ None, here)) = self.other_saved(register, slot, arch) {
                    *saved = here;
                }
            }
            Effect::Load { register, base, offset } => self.load(register, base, offset, arch),
            Effect::Set { register, .. } | Effect::Clobber(register) => {
                self.clobber(register, arch)
            }
            Effect::Compare(_) | Effect::PushConstant(_) | Effect::SwitchStack => {}
        }
    }

    /// Where `register` is saved, if it is one that has no field of its own; and `slot` in that form.
    fn other_saved(
        &mut self,
        register: u8,
        slot: i64,
        arch: &Arch,
    ) -> Option<(&mut Option<NonZeroI16>, Option<NonZeroI16>)> {
        let is_other = ![arch.return_address, arch.fp, arch.sp].contains(&register);
        let index = arch.saved.iter().position(|&of| of == register).filter(|_| is_other)?;
        let words = i16::try_from(slot / arch.word as i64)
            .ok()
            .filter(|words| (-0x7000..0).contains(words));
        Some((&mut self.saved[index], words.and_then(NonZeroI16::new)))
    }

    fn load(&mut self, register: u8, base: u8, offset: i64, arch: &Arch) {
        if let Some(slot) = self.position(base, offset, arch)
            && let Some((saved, here)) = self.other_saved(register, slot, arch)
        {
            saved.take_if(|saved| Some(*saved) == here);
        }
        let is_link = register == arch.return_address;
        let saved =
            if is_link { self.saved_link } else { self.saved_fp.filter(|_| register == arch.fp) };
        let (Some(saved), Some(slot)) = (saved, self.position(base, offset, arch)) else {
            return self.clobber(register, arch);
        };
        // With a record in place only the epilogue loads the frame pointer, wherever the stack pointer
        // went. The link register may serve for anything meanwhile.
        let framed = self.chain(arch) == Chain::Own && !is_link;
        if !framed && slot != saved && (slot - saved).abs() < FAR / 2 {
            return self.clobber(register, arch);
        }
        if is_link {
            self.link_intact = true;
            return;
        }
        self.fp = FramePointer::Inherited;
        self.saved_fp = None;
        if base == arch.sp {
            self.sp = saved - offset;
        }
    }

    fn clobber(&mut self, register: u8, arch: &Arch) {
        if register == arch.fp {
            self.fp = FramePointer::Other;
        } else if register == arch.return_address {
            self.link_intact = false;
        } else if register == arch.sp {
            self.sp -= FAR;
            if !arch.has_link && self.saved_fp.is_none() {
                // GCC aligns the stack first, then pushes a copy of the return address.
                self.saved_link = Some(self.sp - arch.word as i64);
            }
        }
    }
}
