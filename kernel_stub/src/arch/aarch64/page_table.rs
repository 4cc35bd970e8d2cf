//! The form of aarch64's page table entries.

use core::arch::asm;

use aarch64_cpu::registers::{Readable, TTBR0_EL1, Writeable};

use super::RAM;
use crate::paging::Access;

const BLOCK: usize = 0b01;
const TABLE_OR_PAGE: usize = 0b11;
const SHARED_MEMORY: usize = 1 << 2 | 0b11 << 8;
const USER: usize = 1 << 6;
const ACCESSED: usize = 1 << 10;
const ADDRESS: usize = 0x0000_ffff_ffff_f000;

pub const fn gigabyte(physical: usize) -> usize {
    physical | BLOCK | ACCESSED | if physical >= RAM { SHARED_MEMORY } else { 0 }
}

pub fn table(physical: usize) -> usize {
    physical | TABLE_OR_PAGE
}

pub fn page(physical: usize, access: Access) -> usize {
    table(physical) | ACCESSED | SHARED_MEMORY | if access == Access::User { USER } else { 0 }
}

pub fn next_table(entry: usize) -> Option<usize> {
    (entry & TABLE_OR_PAGE == TABLE_OR_PAGE).then_some(entry & ADDRESS)
}

pub fn user_frame(entry: usize) -> Option<usize> {
    next_table(entry).filter(|_| entry & USER != 0)
}

pub fn active() -> usize {
    TTBR0_EL1.get() as usize
}

/// # Safety
///
/// `root` is a page table. It replaces the lower half only.
pub unsafe fn activate(root: usize) {
    TTBR0_EL1.set(root as u64);
    flush();
}

pub fn flush() {
    // SAFETY: it only drops cached translations.
    unsafe { asm!("isb", "dsb ishst", "tlbi vmalle1", "dsb ish", "isb", options(nostack)) };
}
