//! The architectures that kernels are run on.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Arch {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
    Riscv64,
    I386,
    Riscv32,
}

impl Arch {
    /// All that `kernel_stub` itself runs on.
    pub const ALL: [Self; 3] = [Self::X86_64, Self::Aarch64, Self::Riscv64];
    /// Those with 32 bits, where only the C test kernel and `kernel_stub/narrow` run.
    pub const NARROW: [Self; 2] = [Self::I386, Self::Riscv32];

    /// The bare-metal Rust target, without floating point.
    pub const fn triple(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-unknown-none",
            Self::Aarch64 => "aarch64-unknown-none-softfloat",
            Self::Riscv64 => "riscv64imac-unknown-none-elf",
            Self::I386 => "i686-unknown-none",
            Self::Riscv32 => "riscv32imac-unknown-none-elf",
        }
    }

    /// Its 64-bit form, whose tools serve both.
    pub const fn wide(self) -> Self {
        match self {
            Self::I386 => Self::X86_64,
            Self::Riscv32 => Self::Riscv64,
            wide => wide,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::Riscv64 => "riscv64",
            Self::I386 => "i386",
            Self::Riscv32 => "riscv32",
        })
    }
}
