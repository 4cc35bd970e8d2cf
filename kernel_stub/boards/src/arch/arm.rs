//! QEMU's `virt` with a Cortex-A15, sampled from the virtual timer.

use core::arch::{asm, global_asm};
use core::ptr;

pub use crate::semihosting::exit;
pub(crate) use crate::semihosting::send;

const TIMER_HZ: u32 = 62_500_000;
const TIMER_INTERRUPT: u32 = 27;

global_asm!(include_str!("arm.s"), options(raw));

pub fn nanoseconds() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: only reads the counter.
    unsafe { asm!("mrrc p15, 1, {}, {}, c14", out(reg) low, out(reg) high) };
    (u64::from(high) << 32 | u64::from(low)) * u64::from(1_000_000_000 / TIMER_HZ)
}

/// It also ends the interrupt, which is never acknowledged.
pub fn arm_timer() {
    // SAFETY: nothing else uses the timer.
    unsafe {
        asm!(
            "mcr p15, 0, {}, c14, c3, 0", "mcr p15, 0, {}, c14, c3, 1",
            in(reg) TIMER_HZ / crate::RATE, in(reg) 1,
        );
    }
}

/// Calls `step` for ever, under the timer.
///
/// # Safety
///
/// The CPU is as it booted, and there is an `on_timer`.
pub unsafe fn run_sampled(step: extern "C" fn(u32) -> u32) -> ! {
    arm_timer();
    for (address, value) in
        [(0x800_0000, 1), (0x800_0100, 1 << TIMER_INTERRUPT), (0x801_0004, 0xff), (0x801_0000, 1)]
    {
        // SAFETY: these are the interrupt controller's registers.
        unsafe { ptr::with_exposed_provenance_mut::<u32>(address).write_volatile(value) };
    }
    // SAFETY: the caller vouches for the handler.
    unsafe { asm!("cpsie i") };
    crate::repeat(step)
}
