//! One frame of a stack.

use crate::{Arch, Memory};

/// A function's general registers by their DWARF numbers, as far as they are known.
#[derive(Clone, Copy)]
pub struct Frame {
    pub arch: &'static Arch,
    pub place: Place,
    values: [u64; 32],
    /// A bit for each of `values`.
    known: u32,
}

/// Where a function has got to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// It was interrupted before this instruction: by the sample, or by a trap or a signal.
    Before(u64),
    /// It is in a call that will return here.
    Returning(u64),
}

impl Place {
    #[inline]
    pub fn pc(self) -> u64 {
        let (Self::Before(pc) | Self::Returning(pc)) = self;
        pc
    }

    #[inline]
    pub fn is_calling(self) -> bool {
        matches!(self, Self::Returning(_))
    }

    /// An address in the instruction itself. A call can be the last of its function.
    #[inline]
    pub fn instruction(self) -> u64 {
        self.pc().wrapping_sub(self.is_calling().into())
    }

    /// The same place, `distance` lower.
    pub fn less(self, distance: u64) -> Self {
        let pc = self.pc().wrapping_sub(distance);
        if self.is_calling() { Self::Returning(pc) } else { Self::Before(pc) }
    }
}

/// The next frame up. If its place is [`Place::Before`], a trap lies between the two.
pub type Step = Result<Frame, Stop>;

/// Why there is no next frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Root,
    /// The value of this register is not known.
    Needs(u8),
    /// This address of the stack cannot be read.
    Outside(u64),
    Broken,
}

impl Frame {
    /// One with no register known.
    #[inline]
    pub fn new(arch: &'static Arch, place: Place) -> Self {
        Self { arch, place, values: [0; 32], known: 0 }
    }

    #[inline]
    pub fn get(&self, register: u8) -> Result<u64, Stop> {
        let value = *self.values.get(usize::from(register)).ok_or(Stop::Broken)?;
        if self.known >> register & 1 == 1 { Ok(value) } else { Err(Stop::Needs(register)) }
    }

    #[inline]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }

    #[inline]
    pub fn sp(&self) -> u64 {
        self.get(self.arch.sp).unwrap_or(0)
    }

    pub fn link(&self) -> Option<u64> {
        self.get(self.arch.return_address).ok().filter(|_| self.arch.has_link)
    }

    /// The word at `offset` from `base`.
    pub fn load(&self, stack: &dyn Memory, base: u64, offset: i64) -> Result<u64, Stop> {
        let address = self.arch.add(base, offset);
        stack.word(address, self.arch.word).ok_or(Stop::Outside(address))
    }

    /// What `register` held in the caller, given that this function saved it at `address`.
    pub(crate) fn saved(
        &self,
        register: u8,
        address: u64,
        stack: &dyn Memory,
    ) -> Result<u64, Stop> {
        match self.load(stack, address, 0) {
            // Unwind tables seldom bother to say that an epilogue has popped a register.
            Err(_) if address < self.sp() && register != self.arch.return_address => {
                self.get(register)
            }
            loaded => loaded,
        }
    }

    /// Makes this the frame that `address` returns to.
    pub fn returned_to(mut self, address: u64, sp: u64) -> Step {
        self.place = Place::Returning(address);
        self.set(self.arch.sp, Some(sp));
        self.set(self.arch.return_address, None);
        if address == 0 { Err(Stop::Root) } else { Ok(self) }
    }

    /// The caller, by the record that the frame pointer points at.
    pub fn by_frame_pointer(&self, stack: &dyn Memory) -> Step {
        let (arch, word) = (self.arch, self.arch.word as i64);
        let fp = self.get(arch.fp)?;
        if fp < self.sp() || !fp.is_multiple_of(arch.word) {
            return Err(Stop::Broken);
        }
        let record = arch.add(fp, arch.record);
        let (callers_fp, address) = (self.load(stack, record, 0)?, self.load(stack, record, word)?);
        // Where the other registers were saved is not known.
        let mut caller = Self::new(arch, self.place);
        caller.set(arch.fp, Some(callers_fp));
        let caller = caller.returned_to(address, arch.add(record, 2 * word));
        caller.map_err(|root| if callers_fp == 0 { root } else { Stop::Broken })
    }
}
