//! The instruction sets whose code can be read.

use object::Architecture;

use super::instruction::Instruction;
use super::{aarch64, riscv, x86};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    X86,
    Aarch64,
    Riscv,
}

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub family: Family,
    /// Bytes in an address.
    pub word: i64,
}

impl Machine {
    pub fn of(architecture: Architecture) -> Option<Self> {
        let (family, word) = match architecture {
            Architecture::X86_64 => (Family::X86, 8),
            Architecture::I386 => (Family::X86, 4),
            Architecture::Aarch64 => (Family::Aarch64, 8),
            Architecture::Riscv64 => (Family::Riscv, 8),
            Architecture::Riscv32 => (Family::Riscv, 4),
            _ => return None,
        };
        Some(Self { family, word })
    }

    pub fn decode(self, bytes: &[u8], address: u64) -> Option<Instruction> {
        match self.family {
            Family::X86 => x86::decode(bytes, address, self.word),
            Family::Aarch64 => aarch64::decode(bytes, address),
            Family::Riscv => riscv::decode(bytes, address, self.word),
        }
    }

    /// Instructions start at multiples of this.
    pub fn alignment(self) -> u64 {
        match self.family {
            Family::X86 => 1,
            Family::Riscv => 2,
            Family::Aarch64 => 4,
        }
    }

    pub fn call_lengths(self) -> &'static [u64] {
        match self.family {
            Family::X86 => x86::CALL_LENGTHS,
            Family::Aarch64 => aarch64::CALL_LENGTHS,
            Family::Riscv => riscv::CALL_LENGTHS,
        }
    }

    /// DWARF's numbers for the stack pointer and the frame pointer.
    pub fn dwarf_registers(self) -> (gimli::Register, gimli::Register) {
        match (self.family, self.word) {
            (Family::X86, 4) => (gimli::X86::ESP, gimli::X86::EBP),
            (Family::X86, _) => (gimli::X86_64::RSP, gimli::X86_64::RBP),
            (Family::Aarch64, _) => (gimli::AArch64::SP, gimli::AArch64::X29),
            (Family::Riscv, _) => (gimli::RiscV::SP, gimli::RiscV::S0),
        }
    }
}
