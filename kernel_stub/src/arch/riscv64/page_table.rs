//! The form of Sv48's page table entries.

use riscv::asm::sfence_vma_all;
use riscv::register::satp::{self, Mode};

use crate::paging::Access;

const VALID: usize = 1;
const READ_WRITE_RUN: usize = 0b111 << 1;
const USER: usize = 1 << 4;
const ACCESSED_AND_DIRTY: usize = 0b11 << 6;

pub const fn gigabyte(physical: usize) -> usize {
    table(physical) | READ_WRITE_RUN | ACCESSED_AND_DIRTY
}

pub const fn table(physical: usize) -> usize {
    physical >> 2 | VALID
}

pub fn page(physical: usize, access: Access) -> usize {
    gigabyte(physical) | if access == Access::User { USER } else { 0 }
}

pub fn next_table(entry: usize) -> Option<usize> {
    (entry & (VALID | READ_WRITE_RUN) == VALID).then_some(entry >> 10 << 12)
}

pub fn user_frame(entry: usize) -> Option<usize> {
    (entry & (VALID | USER) == VALID | USER).then_some(entry >> 10 << 12)
}

pub fn active() -> usize {
    satp::read().ppn() << 12
}

/// # Safety
///
/// `root` maps the kernel as the active table does.
pub unsafe fn activate(root: usize) {
    // SAFETY: the caller's promise.
    unsafe { satp::set(Mode::Sv48, 0, root >> 12) };
    flush();
}

pub fn flush() {
    sfence_vma_all();
}
