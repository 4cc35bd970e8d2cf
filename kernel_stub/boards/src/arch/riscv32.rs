//! QEMU's `virt` with machine mode alone and no atomics, sampled from the CLINT.

use core::arch::{asm, global_asm};
use core::ptr;

#[path = "../../../narrow/src/arch/virt.rs"]
mod virt;

pub(crate) use virt::send;
pub use virt::{exit, nanoseconds};

global_asm!(include_str!("riscv32.s"), options(raw));

pub fn arm_timer() {
    let deadline = nanoseconds() / 100 + u64::from(10_000_000 / crate::RATE);
    // SAFETY: this is the CLINT's `mtimecmp`, which nothing else uses.
    unsafe { ptr::with_exposed_provenance_mut::<u64>(0x200_4000).write_volatile(deadline) };
}

/// Calls `step` for ever, under the timer.
///
/// # Safety
///
/// The CPU is as it booted, and there is an `on_timer`.
pub unsafe fn run_sampled(step: extern "C" fn(u32) -> u32) -> ! {
    arm_timer();
    // SAFETY: the caller vouches for the handler.
    unsafe { asm!("csrs mie, {}", "csrsi mstatus, 8", in(reg) 1 << 7) };
    crate::repeat(step)
}
