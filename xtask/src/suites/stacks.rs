//! Stacks at every instruction, and names from every kind of binary.

use anyhow::Result;

use crate::arch::Arch;
use crate::setup::{MINGW, Package, rust_targets, system_packages};
use crate::shell::{Run, cargo};
use crate::{gcc, qemu};

pub fn run() -> Result<()> {
    Arch::ALL.into_iter().try_for_each(|arch| qemu::install(arch).and(gcc::install(arch)))?;
    system_packages(&[
        Package::program("qemu-riscv32", "qemu-user"),
        MINGW,
        gcc::ARM,
        Package::program("dsymutil", "llvm"),
        Package::program("nasm", "nasm"),
        Package::program("g++", "g++"),
        Package::program("clang", "clang"),
        Package::program("ld.lld", "lld"),
        Package::program("mold", "mold"),
        Package::program("dwz", "dwz"),
        Package::program("xz", "xz-utils"),
        Package::program("curl", "curl"),
    ])?;
    rust_targets(&Arch::ALL.map(Arch::triple))?;
    rust_targets(&["riscv32imac-unknown-none-elf", "aarch64-apple-darwin"])?;
    rust_targets(&["armv7a-none-eabi", "thumbv6m-none-eabi", "thumbv7m-none-eabi"])?;
    gcc::zig()?;
    cargo("test --package stacks").run()
}
