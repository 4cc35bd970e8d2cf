//! A young kernel's timer handler: an `extern "x86-interrupt"` function, with no clock, no threads
//! and no known stack bounds. It borrows kernel_stub's boot code and then takes the timer over.

#![no_std]
#![no_main]
#![feature(abi_x86_interrupt)]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kernel_stub::console::Console;
use kernel_stub::{arch, println, timer, workload};
use tickprof::{Config, Divider, StackRange, StaticProfiler, interrupted_registers};
use x86_64::VirtAddr;
use x86_64::structures::idt::{InterruptDescriptorTable, InterruptStackFrame};

static PROFILER: StaticProfiler<1024> = StaticProfiler::new();

/// The timer runs ten times as fast as this kernel's own tick.
static OWN_TICK: Divider = Divider::new(10);
static OWN_TICKS: AtomicU32 = AtomicU32::new(0);
static INTERRUPTS: AtomicU32 = AtomicU32::new(0);

extern "x86-interrupt" fn on_timer(_frame: InterruptStackFrame) {
    // SAFETY: this is the handler's own body, and the timer pushes no error code.
    let registers = unsafe { interrupted_registers!() };
    // SAFETY: all of the first 4 GiB is mapped, so there is memory above any stack.
    let stack = unsafe { StackRange::above(registers.sp(), 16 << 10) };
    PROFILER.record_stack(registers.sample(), registers.frame_pointers(stack));

    INTERRUPTS.fetch_add(1, Relaxed);
    if OWN_TICK.tick() {
        OWN_TICKS.fetch_add(1, Relaxed);
    }
    arch::set_timer(arch::now() + timer::TICK);
    arch::end_of_interrupt();
}

kernel_stub::entry!(main);

fn main() {
    let mut table = InterruptDescriptorTable::new();
    // SAFETY: the handler has the right convention, and interrupts are masked before `table` goes.
    unsafe {
        table[arch::TIMER_VECTOR].set_handler_addr(VirtAddr::from_ptr(on_timer as *const ()));
        table.load_unsafe();
    }
    PROFILER.init(Config::new().stop_after(4000)).unwrap();
    let mut seed = 1;
    while PROFILER.is_running() {
        seed = black_box(workload::round(seed));
    }
    arch::mask_interrupts();
    PROFILER.dump(&mut Console).unwrap();
    println!("interrupts={} own_ticks={}", INTERRUPTS.load(Relaxed), OWN_TICKS.load(Relaxed));
}
