//! QEMU's `virt` without paging, sampled from the CPU's own timer.

use core::arch::{asm, global_asm};
use core::ptr;

const TIMER_HZ: u32 = 100_000_000;

global_asm!(include_str!("loongarch.s"), options(raw));

pub(crate) fn send(byte: u8) {
    // SAFETY: this is the serial port's data register.
    unsafe { ptr::with_exposed_provenance_mut::<u8>(0x1fe0_01e0).write_volatile(byte) };
}

/// QEMU gives no other status than 0, so a failure shows only in the log.
pub fn exit(_success: bool) -> ! {
    loop {
        // SAFETY: this is the power switch.
        unsafe { ptr::with_exposed_provenance_mut::<u8>(0x100e_001c).write_volatile(0x34) };
    }
}

pub fn nanoseconds() -> u64 {
    let count: u64;
    // SAFETY: only reads the counter.
    unsafe { asm!("rdtime.d {}, $zero", out(reg) count) };
    count * u64::from(1_000_000_000 / TIMER_HZ)
}

/// It also ends the interrupt.
pub fn arm_timer() {
    let once = u64::from(TIMER_HZ / crate::RATE) & !3 | 1;
    // SAFETY: nothing else uses the timer.
    unsafe { asm!("csrwr {}, 0x44", "csrwr {}, 0x41", inout(reg) 1 => _, inout(reg) once => _) };
}

/// Calls `step` for ever, under the timer.
///
/// # Safety
///
/// The CPU is as it booted, and there is an `on_timer`.
pub unsafe fn run_sampled(step: extern "C" fn(u32) -> u32) -> ! {
    arm_timer();
    // SAFETY: the caller vouches for the handler.
    unsafe {
        asm!("csrwr {}, 4", "csrxchg {}, $t0, 0", inout(reg) 1 << 11 => _, inout(reg) 4 => _, in("$t0") 4)
    };
    crate::repeat(step)
}
