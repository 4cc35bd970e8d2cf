//! GCC and its binutils, for each architecture that kernels are run on.

use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::setup::{Package, system_packages};

/// Installs the toolchain for `arch`. Those for x86_64 and riscv64 also build 32-bit code.
pub fn install(arch: Arch) -> Result<()> {
    system_packages(&[match arch {
        Arch::X86_64 | Arch::I386 => Package::program("x86_64-linux-gnu-g++", "g++"),
        Arch::Aarch64 => Package::program("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
        Arch::Riscv64 | Arch::Riscv32 => {
            Package::program("riscv64-unknown-elf-gcc", "gcc-riscv64-unknown-elf")
        }
    }])
}

/// A program of the toolchain, such as `gcc` or `objcopy`.
pub fn tool(arch: Arch, name: &str) -> Command {
    let arch = arch.wide();
    let system = if arch == Arch::Riscv64 { "unknown-elf" } else { "linux-gnu" };
    Command::new(format!("{arch}-{system}-{name}"))
}
