//! The form of x86_64's page table entries.

use x86_64::PhysAddr;
use x86_64::instructions::tlb;
use x86_64::registers::control::{Cr3, Cr3Flags};
use x86_64::structures::paging::PhysFrame;

use crate::paging::Access;

const PRESENT: usize = 1;
const WRITABLE: usize = 1 << 1;
const USER: usize = 1 << 2;
const HUGE: usize = 1 << 7;
const ADDRESS: usize = 0x000f_ffff_ffff_f000;

pub const fn gigabyte(physical: usize) -> usize {
    physical | PRESENT | WRITABLE | HUGE
}

pub fn table(physical: usize) -> usize {
    page(physical, Access::User)
}

pub fn page(physical: usize, access: Access) -> usize {
    physical | PRESENT | WRITABLE | if access == Access::User { USER } else { 0 }
}

pub fn next_table(entry: usize) -> Option<usize> {
    (entry & (PRESENT | HUGE) == PRESENT).then_some(entry & ADDRESS)
}

pub fn user_frame(entry: usize) -> Option<usize> {
    (entry & (PRESENT | USER) == PRESENT | USER).then_some(entry & ADDRESS)
}

pub fn active() -> usize {
    Cr3::read_raw().0.start_address().as_u64() as usize
}

/// # Safety
///
/// `root` maps the kernel as the active table does.
pub unsafe fn activate(root: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        Cr3::write(PhysFrame::containing_address(PhysAddr::new(root as u64)), Cr3Flags::empty())
    }
}

pub fn flush() {
    tlb::flush_all();
}
