//! GCC and its binutils, for each architecture that kernels are run on.

use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::setup::{Package, python_packages, system_packages};
use crate::shell::target_dir;

pub const ARM: Package = Package::program("arm-none-eabi-gcc", "gcc-arm-none-eabi");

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

/// The same for 32-bit Arm.
pub fn arm_tool(name: &str) -> Command {
    Command::new(format!("arm-none-eabi-{name}"))
}

/// Clang and LLD, for every system. They are installed if need be.
pub fn zig() -> Result<Command> {
    let (programs, cache) = (python_packages(&["ziglang==0.15.2"])?, target_dir("zig-cache")?);
    let mut zig = Command::new(programs.join("python"));
    zig.args(["-m", "ziglang"])
        .env("ZIG_GLOBAL_CACHE_DIR", &cache)
        .env("ZIG_LOCAL_CACHE_DIR", cache);
    Ok(zig)
}

/// It takes GCC's options. Debian has no GCC for LoongArch.
pub fn loongarch_compiler() -> Result<Command> {
    let mut compiler = zig()?;
    compiler.args(
        "cc -target loongarch64-freestanding -mcpu=loongarch64-lsx -fno-sanitize=all".split(' '),
    );
    Ok(compiler)
}
