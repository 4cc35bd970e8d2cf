//! The architectures that the command knows, and what dumps and binaries call them.

use tickprof::format::Architecture as InDump;
use tickprof_unwind::Arch;
use tickprof_unwind::arch::{aarch64, riscv, x86};

use object::Architecture as InFile;

const ALL: [(&Arch, InDump, InFile); 5] = [
    (x86::X86_64, InDump::X86_64, InFile::X86_64),
    (x86::I386, InDump::I386, InFile::I386),
    (aarch64::AARCH64, InDump::Aarch64, InFile::Aarch64),
    (riscv::RISCV64, InDump::Riscv64, InFile::Riscv64),
    (riscv::RISCV32, InDump::Riscv32, InFile::Riscv32),
];

pub fn of_dump(architecture: InDump) -> Option<&'static Arch> {
    ALL.iter().find(|row| row.1 == architecture).map(|row| row.0)
}

pub fn of_file(architecture: InFile) -> Option<&'static Arch> {
    ALL.iter().find(|row| row.2 == architecture).map(|row| row.0)
}
