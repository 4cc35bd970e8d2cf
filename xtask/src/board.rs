//! The targets on which a profiler is linked into a small firmware, and the boards that run them.

use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::gcc;
use crate::qemu::{self, Machine};
use crate::setup::system_packages;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Board {
    pub triple: &'static str,
    /// The emulator's architecture, and its options.
    qemu: (&'static str, &'static str),
    /// What makes C code for it.
    c_flags: &'static str,
    /// Where the code and the data lie.
    pub memory: [u64; 2],
}

impl Board {
    /// A Cortex-M3 runs the code of an M0, and has more RAM than QEMU's only M0.
    pub const CORTEX_M0: Self =
        Self { triple: "thumbv6m-none-eabi", c_flags: "-mcpu=cortex-m0", ..Self::CORTEX_M3 };
    pub const CORTEX_M3: Self = Self {
        triple: "thumbv7m-none-eabi",
        qemu: ("arm", "-machine mps2-an385"),
        c_flags: "-mcpu=cortex-m3",
        memory: [0, 0x2000_0000],
    };
    pub const CORTEX_M4F: Self = Self {
        triple: "thumbv7em-none-eabihf",
        qemu: ("arm", "-machine mps2-an386"),
        c_flags: "-mcpu=cortex-m4 -mfloat-abi=hard",
        ..Self::CORTEX_M3
    };
    pub const CORTEX_M33: Self = Self {
        triple: "thumbv8m.main-none-eabi",
        qemu: ("arm", "-machine mps2-an505"),
        c_flags: "-mcpu=cortex-m33",
        memory: [0x1000_0000, 0x3800_0000],
    };
    pub const ARMV7A: Self = Self {
        triple: "armv7a-none-eabi",
        qemu: ("arm", "-machine virt -cpu cortex-a15"),
        c_flags: "-mcpu=cortex-a15 -mno-unaligned-access",
        memory: [0x4020_0000, 0x4040_0000],
    };
    pub const RISCV32IMC: Self = Self {
        triple: "riscv32imc-unknown-none-elf",
        qemu: ("riscv32", "-machine virt -bios none -cpu rv32,a=false"),
        c_flags: "-march=rv32imc_zicsr -mabi=ilp32",
        memory: [0x8000_0000, 0x8020_0000],
    };
    pub const LOONGARCH64: Self = Self {
        triple: "loongarch64-unknown-none-softfloat",
        qemu: ("loongarch64", "-machine virt -m 1G"),
        c_flags: "-target loongarch64-freestanding-muslsf -mcpu=loongarch64-f-d-lsx -fno-pic -rtlib=none",
        memory: [0x20_0000, 0x40_0000],
    };
    pub const ALL: [Self; 7] = [
        Self::CORTEX_M0,
        Self::CORTEX_M3,
        Self::CORTEX_M4F,
        Self::CORTEX_M33,
        Self::ARMV7A,
        Self::RISCV32IMC,
        Self::LOONGARCH64,
    ];

    pub fn is_cortex_m(self) -> bool {
        self.triple.starts_with("thumb")
    }

    /// A machine that boots `elf`, with its console in `log`.
    pub fn machine(self, elf: &Path, log: &Path) -> Result<Machine> {
        let (arch, options) = self.qemu;
        let mut command = Command::new(format!("qemu-system-{arch}"));
        match arch {
            "arm" => qemu::install(Arch::Aarch64)?,
            "riscv32" => qemu::install(Arch::Riscv32)?,
            // QEMU 7.2 cannot switch this machine off.
            #[cfg(unix)]
            _ => _ = command.env("PATH", crate::setup::NewerQemu::V10.path()?),
            #[cfg(not(unix))]
            _ => {}
        }
        command.args(options.split(' '));
        Ok(Machine::of_board(command, arch == "arm", elf, log))
    }

    /// A C compiler for it, which is installed first.
    pub fn compiler(self) -> Result<Command> {
        let mut compiler = match self.qemu.0 {
            "arm" => system_packages(&[gcc::ARM]).map(|()| gcc::arm_tool("gcc"))?,
            "riscv32" => gcc::install(Arch::Riscv32).map(|()| gcc::tool(Arch::Riscv32, "gcc"))?,
            _ => gcc::loongarch_compiler()?,
        };
        compiler.args(self.c_flags.split(' '));
        Ok(compiler)
    }
}

/// The first part of its triple.
impl fmt::Display for Board {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.triple.split('-').next().unwrap_or_default())
    }
}
