//! One CPU at one stop, in terms that hold for every architecture.

use gimli::{AArch64, Register, RiscV, X86, X86_64};
use tickprof::format::Architecture;

/// The general registers by their DWARF numbers, as far as they are known.
pub type Registers = [Option<u64>; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    User,
    Kernel,
    /// Above a kernel's usual level: RISC-V's machine mode, or Arm's EL3.
    Machine,
}

#[derive(Clone, Debug)]
pub struct Cpu {
    /// The instruction set that it runs now. `Other` for 16-bit x86 and for 32-bit Arm.
    pub architecture: Architecture,
    pub pc: u64,
    pub registers: Registers,
    pub privilege: Privilege,
    pub is_halted: bool,
    /// Interrupts are off.
    pub is_masked: bool,
    pub x86: Option<X86State>,
}

/// What tells a PC's BIOS from the kernel.
#[derive(Clone, Copy, Debug)]
pub struct X86State {
    pub is_real_mode: bool,
    pub is_paging: bool,
    /// It has been given page tables since its reset, whether or not it uses them now.
    pub has_page_tables: bool,
}

impl Cpu {
    /// Whether it runs in the part of a PC's first megabyte that holds the BIOS and option ROMs.
    pub fn is_in_bios(&self) -> bool {
        self.x86.is_some_and(|x86| !x86.is_paging) && (0xc_0000..0x10_0000).contains(&self.pc)
    }
}

/// The registers that make a stack frame.
#[derive(Clone, Copy)]
pub struct Abi {
    pub word: u64,
    pub sp: Register,
    pub fp: Register,
    pub link: Option<Register>,
    /// Where a frame record starts, from the frame pointer. It holds the caller's, then the link.
    pub record: i64,
}

impl Abi {
    pub fn of(architecture: Architecture) -> Option<Self> {
        let word = architecture.word_bytes() as u64;
        let (sp, fp, link, record) = match architecture {
            Architecture::X86_64 => (X86_64::RSP, X86_64::RBP, None, 0),
            Architecture::I386 => (X86::ESP, X86::EBP, None, 0),
            Architecture::Aarch64 => (AArch64::SP, AArch64::X29, Some(AArch64::X30), 0),
            Architecture::Riscv64 | Architecture::Riscv32 => {
                (RiscV::SP, RiscV::S0, Some(RiscV::RA), -2 * word as i64)
            }
            Architecture::Other => return None,
        };
        Some(Self { word, sp, fp, link, record })
    }

    /// `address + offset`, wrapping as the machine's words do.
    pub fn add(self, address: u64, offset: i64) -> u64 {
        address.wrapping_add_signed(offset) & u64::MAX >> (64 - 8 * self.word)
    }
}

/// That of a binary.
pub fn architecture_of(file: Option<object::Architecture>) -> Architecture {
    match file {
        Some(object::Architecture::X86_64) => Architecture::X86_64,
        Some(object::Architecture::I386) => Architecture::I386,
        Some(object::Architecture::Aarch64) => Architecture::Aarch64,
        Some(object::Architecture::Riscv64) => Architecture::Riscv64,
        Some(object::Architecture::Riscv32) => Architecture::Riscv32,
        _ => Architecture::Other,
    }
}
