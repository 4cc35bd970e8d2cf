//! A Mach-O image's compact unwind data and `__eh_frame`, which `framehop` follows.

use core::ops::{Deref, Range};
use std::string::String;
use std::vec::Vec;

pub use framehop::ExplicitModuleSectionInfo as Sections;
use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, Unwinder as _, UnwinderNative};

use super::Tables;
use crate::hosted::capture::StackCopy;
use crate::hosted::modules::frame::{self, Frame, Place, Rule, Stop};
use crate::hosted::modules::machine::arch;
use crate::hosted::platform::has_spare_memory;

/// A section's bytes, in a form that unloading cannot take away.
pub enum Section {
    /// In a library that is never unloaded.
    Borrowed(&'static [u8]),
    Copied(Vec<u8>),
}

impl Default for Section {
    fn default() -> Self {
        Self::Borrowed(&[])
    }
}

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Copied(bytes) => bytes,
        }
    }
}

pub struct MachOTables {
    unwinder: UnwinderNative<Section, MayAllocateDuringUnwind>,
    /// Most libraries never have a sample, and so need none.
    cache: Option<CacheNative<MayAllocateDuringUnwind>>,
}

impl MachOTables {
    pub fn new(range: Range<usize>, sections: Sections<Section>) -> Self {
        let (start, end) = (range.start as u64, range.end as u64);
        let mut unwinder = UnwinderNative::new();
        unwinder.add_module(framehop::Module::new(String::new(), start..end, start, sections));
        Self { unwinder, cache: None }
    }
}

impl Tables for MachOTables {
    fn rule(&mut self, _: Place) -> Rule {
        Rule::Complex(0)
    }

    fn follow(&mut self, _: u32, frame: &Frame, stack: &StackCopy<'_>) -> Result<Frame, Stop> {
        if self.cache.is_none() && !has_spare_memory() {
            return Err(Stop::Broken);
        }
        let cache = self.cache.get_or_insert_with(CacheNative::new);
        let address = match frame.place {
            Place::Before(pc) => FrameAddress::from_instruction_pointer(pc as u64),
            Place::Returning(pc) => {
                FrameAddress::from_return_address(pc as u64).ok_or(Stop::Root)?
            }
        };
        let mut registers = registers::of(frame);
        let mut read =
            |at: u64| frame::read(stack, at as usize).map(|word| word as u64).or(Err(()));
        match self.unwinder.unwind_frame(address, &mut registers, cache, &mut read) {
            Ok(Some(address)) => {
                let mut caller = Frame::new(frame.place, 0);
                caller.set(arch::FP, Some(registers::fp(&registers) as usize));
                caller.returned_to(address as usize, registers.sp() as usize)
            }
            Ok(None) => Err(Stop::Root),
            Err(framehop::Error::CouldNotReadStack(at)) => Err(Stop::Outside(at as usize)),
            Err(_) => Err(Stop::Broken),
        }
    }
}

fn value(frame: &Frame, register: u8) -> u64 {
    frame.get(register).unwrap_or(0) as u64
}

#[cfg(target_arch = "x86_64")]
mod registers {
    use framehop::x86_64::UnwindRegsX86_64;

    use super::{Frame, arch, value};

    pub fn of(frame: &Frame) -> UnwindRegsX86_64 {
        UnwindRegsX86_64::new(frame.place.pc() as u64, frame.sp() as u64, value(frame, arch::FP))
    }

    pub fn fp(registers: &UnwindRegsX86_64) -> u64 {
        registers.bp()
    }
}

#[cfg(target_arch = "aarch64")]
mod registers {
    use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};

    use super::{Frame, arch, value};

    pub fn of(frame: &Frame) -> UnwindRegsAarch64 {
        let mask = PtrAuthMask(arch::without_signature(usize::MAX) as u64);
        let (link, fp) = (value(frame, arch::RETURN_ADDRESS), value(frame, arch::FP));
        UnwindRegsAarch64::new_with_ptr_auth_mask(mask, link, frame.sp() as u64, fp)
    }

    pub fn fp(registers: &UnwindRegsAarch64) -> u64 {
        registers.fp()
    }
}
