//! The one table of the architectures that the command knows.

use object::Architecture as InFile;
use tickprof::format::Architecture as InDump;
use tickprof_unwind::Arch;
use tickprof_unwind::arch::{CpuModel, aarch64, arm, loongarch, riscv, x86};

/// What the unwinder knows of each, and what dumps and binaries call it.
pub const ALL: [(&CpuModel, InDump, InFile); 8] = [
    (x86::X86_64_CPU, InDump::X86_64, InFile::X86_64),
    (x86::I386_CPU, InDump::I386, InFile::I386),
    (aarch64::AARCH64_CPU, InDump::Aarch64, InFile::Aarch64),
    (riscv::RISCV64_CPU, InDump::Riscv64, InFile::Riscv64),
    (riscv::RISCV32_CPU, InDump::Riscv32, InFile::Riscv32),
    (arm::ARM_CPU, InDump::Arm, InFile::Arm),
    (arm::CORTEX_M_CPU, InDump::CortexM, InFile::Arm),
    (loongarch::LOONGARCH64_CPU, InDump::LoongArch64, InFile::LoongArch64),
];

pub fn of_dump(architecture: InDump) -> Option<&'static Arch> {
    ALL.iter().find(|row| row.1 == architecture).map(|row| row.0.arch)
}

pub fn of_file(architecture: InFile) -> Option<&'static Arch> {
    ALL.iter().find(|row| row.2 == architecture).map(|row| row.0.arch)
}

pub fn in_dump(arch: &Arch) -> InDump {
    ALL.iter().find(|row| row.0.arch.name == arch.name).map_or(InDump::Other, |row| row.1)
}

/// That of the binaries of a dump.
pub fn in_file(architecture: InDump) -> Option<InFile> {
    ALL.iter().find(|row| row.1 == architecture).map(|row| row.2)
}
