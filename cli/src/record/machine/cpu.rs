//! One CPU at one stop, in terms that hold for every architecture.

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
