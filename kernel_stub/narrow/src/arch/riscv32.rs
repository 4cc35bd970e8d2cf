//! QEMU's `virt` without firmware, sampled in supervisor mode from tickprof's machine-mode timer.

use core::arch::{asm, global_asm};
use core::mem::MaybeUninit;

use tickprof::MachineTimer;

#[path = "virt.rs"]
mod virt;

pub(crate) use virt::send;
pub use virt::{exit, nanoseconds};

pub const RAM: usize = 0x8000_0000;

pub(crate) const fn large_page(physical: usize) -> usize {
    physical >> 2 | 0xcf
}

global_asm!(
    r#"
    .pushsection .text.boot, "ax"
    .global _start
_start:
    li t0, -1                           # supervisor mode may reach all memory
    csrw pmpaddr0, t0
    csrwi pmpcfg0, 0xf
    lla t0, {root}
    srli t0, t0, 12
    li t1, 1 << 31                      # Sv32
    or t0, t0, t1
    csrw satp, t0
    sfence.vma
    lla sp, __stack_top
    li fp, 0
    call kernel_main
    .popsection
    "#,
    root = sym crate::ROOT,
);

/// Runs `work` under a timer of 1,000 Hz.
///
/// # Safety
///
/// The CPU is in the mode that it booted in, and no timer runs yet.
pub unsafe fn run_sampled(work: extern "C" fn() -> !) -> ! {
    const TO_SUPERVISOR: usize = 1 << 11;
    const SUPERVISOR_INTERRUPTS: usize = 1 << 1;
    let mut stack = [MaybeUninit::uninit(); MachineTimer::MIN_STACK_BYTES];
    let timer = MachineTimer::new(|tick| crate::on_timer(tick.registers()));
    // SAFETY: this is machine mode. `stack` lasts, since `work` runs below it and never returns.
    unsafe {
        timer.start(&raw mut stack).expect("the stack is large enough");
        asm!(
            "csrw mstatus, a0", "csrw mepc, a1", "li ra, 0", "mret",
            in("a0") TO_SUPERVISOR | SUPERVISOR_INTERRUPTS, in("a1") work,
            options(noreturn),
        )
    }
}
