//! A CPU that a debugger stub has stopped, in terms that hold for every architecture.

use super::{Arch, Opcodes};
use crate::trap::System;
use crate::{Frame, Memory, Place};

/// How a stub shows a CPU. It is apart from [`Arch`], so that a profiled program links none of it.
pub struct CpuModel {
    /// The widest that it can run, and another that its kernel may be for.
    pub arch: &'static Arch,
    pub narrower: Option<&'static Arch>,
    pub stub_name: &'static str,
    /// A register that tells it from another CPU of that name.
    pub own_register: &'static str,
    /// The names of those that are needed beside the general ones. A CPU may lack some.
    pub other_registers: &'static str,
    /// Whether some are only in what QEMU's monitor prints.
    pub needs_monitor: bool,
    /// Whether its machines have a PC's holes in their memory.
    pub is_pc: bool,
    pub opcodes: &'static Opcodes,
    pub read: fn(&Registers<'_>) -> Option<(Cpu, Paging)>,
}

pub struct Registers<'a> {
    pub model: &'static CpuModel,
    pub is_halted: bool,
    /// The general ones come first, in the stub's order.
    pub general: &'a [u8],
    pub named: &'a dyn Fn(&str) -> Option<u64>,
}

impl Registers<'_> {
    pub(super) fn get(&self, name: &str) -> Option<u64> {
        (self.named)(name)
    }

    /// A CPU that runs code of `arch`, whose general registers have these `numbers`.
    pub(super) fn cpu(
        &self,
        arch: Option<&'static Arch>,
        numbers: impl IntoIterator<Item = u8>,
        pc: u64,
        privilege: Privilege,
        is_masked: bool,
    ) -> Cpu {
        let word = self.model.arch.word;
        let frame = arch.map(|arch| {
            let mut frame = Frame::new(arch, Place::Before(pc));
            for (index, number) in (0..).zip(numbers) {
                frame.set(number, (0, self.general).word(index * word, arch.word));
            }
            frame
        });
        let is_masked = is_masked && privilege != Privilege::User;
        Cpu {
            pc,
            frame,
            privilege,
            is_halted: self.is_halted,
            is_masked,
            is_above_kernel: false,
            x86: None,
            system: None,
        }
    }
}

pub(super) fn bit(value: u64, number: u32) -> bool {
    value >> number & 1 == 1
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Privilege {
    User,
    Kernel,
    /// Above a kernel's usual level: RISC-V's machine mode, or Arm's EL3.
    Machine,
}

#[derive(Clone)]
pub struct Cpu {
    pub pc: u64,
    /// `None` in a mode whose code cannot be read, such as AArch32 under a 64-bit kernel.
    pub frame: Option<Frame>,
    pub privilege: Privilege,
    pub is_halted: bool,
    /// Interrupts are off.
    pub is_masked: bool,
    /// It is in machine mode, on its way from or to a kernel below that.
    pub is_above_kernel: bool,
    pub x86: Option<X86State>,
    /// `None` where no way through its traps is known.
    pub system: Option<System>,
}

/// A PC's modes and segments.
#[derive(Clone, Copy, Debug)]
pub struct X86State {
    pub is_real_mode: bool,
    pub is_paging: bool,
    /// It has been given page tables since its reset, whether or not it uses them now.
    pub has_page_tables: bool,
    pub is_16_bit: bool,
    /// Of the code's segment and the stack's. The PC and the stack pointer are offsets from these bases.
    pub selectors: [u64; 2],
    pub bases: [u64; 2],
}

impl X86State {
    pub fn is_segmented(&self) -> bool {
        self.is_16_bit || self.bases != [0, 0]
    }
}

impl Cpu {
    /// Whether it runs in the part of a PC's first megabyte that holds the BIOS and option ROMs.
    pub fn is_in_bios(&self) -> bool {
        let address = |x86: X86State| self.pc.wrapping_add(x86.bases[0]);
        self.x86.is_some_and(|x86| !x86.is_paging && (0xc_0000..0x10_0000).contains(&address(x86)))
    }
}

/// How a CPU translates addresses now.
#[derive(Clone, Copy)]
pub struct Paging {
    pub arch: &'static Arch,
    /// As the core's walkers of page tables take them.
    pub registers: [u64; 4],
    pub hypervisor: Option<SecondStage>,
}

/// A hypervisor's tables. The top one may be several in a row, each of which makes an ordinary tree.
#[derive(Clone, Copy)]
pub struct SecondStage {
    pub registers: [u64; 2],
    /// From those and an address: the registers of the tree that holds it, and the address in that.
    pub tree: fn([u64; 2], u64) -> ([u64; 4], u64),
}
