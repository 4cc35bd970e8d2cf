//! One frame of a guest's stack, and the steps to its caller that need no tables.

use gimli::Register;

use crate::record::machine::connection::Fault;
use crate::record::machine::cpu::{Abi, Registers};
use crate::record::machine::memory::Memory;
use crate::symbols::{Base, Saved};

#[derive(Clone, Copy)]
pub struct Frame {
    pub abi: Abi,
    pub pc: u64,
    /// It is in a call that returns to `pc`, and was not interrupted there.
    pub is_calling: bool,
    pub registers: Registers,
}

impl Frame {
    /// An address in the instruction itself. A call can be the last of its function.
    pub fn instruction(&self) -> u64 {
        self.pc.wrapping_sub(self.is_calling.into())
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        *self.registers.get(usize::from(register.0))?
    }

    /// Registers that are not general ones are ignored.
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.registers.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }

    pub fn link(&self) -> Option<u64> {
        self.get(self.abi.link?)
    }

    /// The word at `offset` from `base`.
    pub fn load(
        &self,
        memory: &mut impl Memory,
        base: u64,
        offset: i64,
    ) -> Result<Option<u64>, Fault> {
        memory.word(self.abi.add(base, offset), self.abi.word)
    }

    /// Makes this the frame that is returned to.
    pub fn returned(mut self, pc: u64, sp: u64) -> Self {
        (self.pc, self.is_calling) = (pc, true);
        self.set(self.abi.sp, Some(sp));
        self.abi.link.into_iter().for_each(|link| self.set(link, None));
        self
    }

    /// The caller, by what the function's instructions have done to the stack.
    pub fn by_code(&self, memory: &mut impl Memory, saved: Saved) -> Result<Option<Self>, Fault> {
        let (register, offset) = match saved.entry {
            Base::Sp(offset) => (self.abi.sp, offset),
            Base::Fp(offset) => (self.abi.fp, offset),
        };
        let Some(entry) = self.get(register).map(|base| self.abi.add(base, offset)) else {
            return Ok(None);
        };
        let pc = match (self.link().filter(|_| saved.link_intact), saved.link_slot) {
            (None, Some(slot)) => self.load(memory, entry, slot)?,
            (link, _) => link,
        };
        let mut caller = *self;
        if let Some(slot) = saved.fp_slot {
            caller.set(self.abi.fp, self.load(memory, entry, slot)?);
        }
        let pushed_by_call = if self.abi.link.is_none() { self.abi.word as i64 } else { 0 };
        Ok(pc.map(|pc| caller.returned(pc, self.abi.add(entry, pushed_by_call))))
    }

    /// The caller, by the record that the frame pointer points at.
    pub fn by_frame_pointer(&self, memory: &mut impl Memory) -> Result<Option<Self>, Fault> {
        let (abi, word) = (self.abi, self.abi.word as i64);
        let is_sound = |&fp: &u64| fp.is_multiple_of(abi.word) && Some(fp) >= self.get(abi.sp);
        let Some(fp) = self.get(abi.fp).filter(is_sound) else { return Ok(None) };
        let record = abi.add(fp, abi.record);
        let Some(pc) = self.load(memory, record, word)? else { return Ok(None) };
        let mut caller = *self;
        caller.set(abi.fp, self.load(memory, record, 0)?);
        Ok(Some(caller.returned(pc, abi.add(record, 2 * word))))
    }
}
