//! The page tables of a machine other than the one that this runs on.

use super::tree::Entries;
use super::{aarch64, arm, loongarch, riscv, x86};
use crate::Remote;
use crate::format::Architecture;

impl<F: FnMut(u64, usize) -> Option<u64>> Entries for F {
    fn read_entry(&mut self, physical: u64, bytes: usize) -> Option<u64> {
        self(physical, bytes)
    }
}

impl Remote<'_> {
    /// Where `address` physically lies. `read` gives the entry of so many bytes at a physical address.
    ///
    /// The `registers` are `cr0`, `cr3` and `cr4`; or `SCTLR`, `TCR`, `TTBR0` and `TTBR1`; or `satp`.
    /// Those of 32-bit Arm and LoongArch are named by their walkers.
    pub fn translate(
        architecture: Architecture,
        registers: [u64; 4],
        address: u64,
        read: &mut dyn FnMut(u64, usize) -> Option<u64>,
    ) -> Option<u64> {
        let wide = (registers, address);
        let (registers, address) = (registers.map(|value| value as usize), address as usize);
        let word_bytes = architecture.word_bytes();
        let page = match architecture {
            Architecture::X86_64 | Architecture::I386 => {
                x86::translate(word_bytes, registers, None, read, address)
            }
            Architecture::Aarch64 => aarch64::translate(registers, None, read, address),
            Architecture::Riscv64 | Architecture::Riscv32 => {
                riscv::translate(word_bytes, registers, None, read, address)
            }
            Architecture::Arm => return arm::translate(wide.0, read, wide.1.try_into().ok()?),
            Architecture::LoongArch64 => return loongarch::translate(wide.0, read, wide.1),
            Architecture::CortexM => return Some(wide.1),
            Architecture::Other => None,
        };
        page.map(|page| page.physical)
    }
}
