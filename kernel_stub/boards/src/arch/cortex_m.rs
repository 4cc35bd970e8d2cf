//! QEMU's MPS2 boards. The work runs on each stack in turn, and in a handler on top of each.

use core::arch::{asm, global_asm};
use core::hint::black_box;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32};

pub use crate::semihosting::exit;
pub(crate) use crate::semihosting::send;

type Step = extern "C" fn(u32) -> u32;

/// That of the AN505, and of the other boards.
const CPU_HZ: [u32; 2] = [20_000_000, 25_000_000];

global_asm!(
    r#"
    .pushsection .boot, "ax"
    .word stack_top, _start, {fault}, {fault}, 0, 0, 0, 0, 0, 0, 0, SVCall, 0, 0, {in_handler}, SysTick
    .weak SVCall
    .global _start
    .thumb_func
_start:
    movs r7, 0
    bl kernel_main

    .global on_process_stack
    .thumb_func
on_process_stack:
    ldr r1, =process_stack_top
    msr psp, r1
    movs r1, 2
    msr control, r1
    isb
    blx r0
    .ltorg
    .popsection
    "#,
    fault = sym fault,
    in_handler = sym in_handler,
);

extern "C" fn fault() {
    panic!("a fault");
}

fn register(address: usize) -> &'static AtomicU32 {
    // SAFETY: only the addresses of the CPU's own registers are given.
    unsafe { AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(address)) }
}

fn cpu_hz() -> u32 {
    // The compiler believes that no static lies at 0.
    CPU_HZ[usize::from(black_box(crate::code().start) == 0)]
}

/// From SysTick, which it starts. Good for the first two thirds of a second.
pub fn nanoseconds() -> u64 {
    const LONGEST: u32 = (1 << 24) - 1;
    if register(0xe000_e010).load(Relaxed) & 1 == 0 {
        register(0xe000_e014).store(LONGEST, Relaxed);
        register(0xe000_e010).store(5, Relaxed);
    }
    let cycles = register(0xe000_e018).load(Relaxed).wrapping_neg() & LONGEST;
    u64::from(cycles * (1_000_000_000 / cpu_hz()))
}

#[inline(always)]
fn raise(exception: u32) {
    register(0xe000_ed04).store(exception, Relaxed);
    // SAFETY: it only waits for the exception to be taken.
    unsafe { asm!("dsb", "isb") };
}

/// # Safety
///
/// SysTick's handler may run.
#[inline(always)]
pub unsafe fn raise_systick() {
    raise(1 << 26);
}

static STEP: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
static SEED: AtomicU32 = AtomicU32::new(1);

#[inline(never)]
fn take_step() {
    // SAFETY: `run_sampled` has stored a `Step`.
    let step = unsafe { core::mem::transmute::<*mut (), Step>(STEP.load(Relaxed)) };
    SEED.store(step(SEED.load(Relaxed)), Relaxed);
}

extern "C" fn in_handler() {
    // Where there is an FPU, exceptions now push its registers too.
    black_box(black_box(1.5_f32) * 3.0);
    (0..black_box(5)).for_each(|_| take_step());
}

#[inline(never)]
fn in_thread_and_handler() {
    const PEND_SV: u32 = 1 << 28;
    (0..black_box(15)).for_each(|_| take_step());
    raise(PEND_SV);
}

extern "C" fn task() -> ! {
    loop {
        black_box(black_box(1.5_f32) * 3.0);
        in_thread_and_handler();
    }
}

/// Calls `step` for ever, under the timer.
///
/// # Safety
///
/// The CPU is as it booted, and SysTick has a handler.
pub unsafe fn run_sampled(step: Step) -> ! {
    STEP.store(step as *mut (), Relaxed);
    // PendSV gets the lowest priority.
    register(0xe000_ed20).store(0xff << 16, Relaxed);
    if cfg!(target_abi = "eabihf") {
        register(0xe000_ed88).store(15 << 20, Relaxed);
    }
    // SAFETY: the caller vouches for SysTick, and nothing uses the process stack.
    unsafe {
        tickprof::start_systick(cpu_hz() / crate::RATE).unwrap();
        (0..black_box(4)).for_each(|_| in_thread_and_handler());
        // By a jump, as an RTOS starts a task: it is a root.
        asm!("ldr r1, =on_process_stack", "bx r1", ".ltorg", in("r0") task, options(noreturn))
    }
}
