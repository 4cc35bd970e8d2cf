//! A Mach-O image's compact unwind data and `__eh_frame`, which `framehop` follows.

use core::ops::{Deref, Range};
use std::string::String;
use std::vec::Vec;

pub use framehop::ExplicitModuleSectionInfo as Sections;
use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, Unwinder as _, UnwinderNative};
use tickprof_unwind::{Entry, Frame, Memory, Place, Rule, Step, Stop};

use super::Tables;
use crate::hosted::modules::memory::NATIVE;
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
        Rule::Complex(Entry::default())
    }

    fn follow(&mut self, _: Entry, frame: &Frame, stack: &dyn Memory) -> Step {
        if self.cache.is_none() && !has_spare_memory() {
            return Err(Stop::Broken);
        }
        let cache = self.cache.get_or_insert_with(CacheNative::new);
        let address = match frame.place {
            Place::Before(pc) => FrameAddress::from_instruction_pointer(pc),
            Place::Returning(pc) => FrameAddress::from_return_address(pc).ok_or(Stop::Root)?,
        };
        let (sp, fp) = (frame.sp(), frame.get(NATIVE.fp).unwrap_or(0));
        #[cfg(target_arch = "x86_64")]
        let mut registers = framehop::UnwindRegsNative::new(frame.place.pc(), sp, fp);
        #[cfg(target_arch = "aarch64")]
        let mut registers = {
            let mask = framehop::aarch64::PtrAuthMask(crate::hosted::modules::walk::ADDRESS_MASK);
            framehop::UnwindRegsNative::new_with_ptr_auth_mask(
                mask,
                frame.link().unwrap_or(0),
                sp,
                fp,
            )
        };
        let mut read = |at: u64| stack.word(at, NATIVE.word).ok_or(());
        match self.unwinder.unwind_frame(address, &mut registers, cache, &mut read) {
            Ok(Some(address)) => {
                let mut caller = Frame::new(NATIVE, frame.place);
                #[cfg(target_arch = "x86_64")]
                caller.set(NATIVE.fp, Some(registers.bp()));
                #[cfg(target_arch = "aarch64")]
                caller.set(NATIVE.fp, Some(registers.fp()));
                caller.returned_to(address, registers.sp())
            }
            Ok(None) => Err(Stop::Root),
            Err(framehop::Error::CouldNotReadStack(at)) => Err(Stop::Outside(at)),
            Err(_) => Err(Stop::Broken),
        }
    }
}
