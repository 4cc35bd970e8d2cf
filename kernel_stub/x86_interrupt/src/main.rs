//! A young kernel's timer handler: an `extern "x86-interrupt"` function, with no clock, no threads
//! and no known stack bounds. It borrows kernel_stub's boot code and then takes the timer over.

#![no_std]
#![no_main]
#![feature(abi_x86_interrupt)]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kernel_stub::console::Console;
use kernel_stub::memory::direct_map;
use kernel_stub::profiling::TABLES;
use kernel_stub::{arch, options, println, timer, workload};
use tickprof::{Config, Divider, StaticProfiler, interrupted_registers};
use x86_64::VirtAddr;
use x86_64::instructions::port::Port;
use x86_64::structures::idt::{InterruptDescriptorTable, InterruptStackFrame};

static PROFILER: StaticProfiler<1024> = StaticProfiler::new();

/// The timer runs ten times as fast as this kernel's own tick.
static OWN_TICK: Divider = Divider::new(10);
static OWN_TICKS: AtomicU32 = AtomicU32::new(0);
static INTERRUPTS: AtomicU32 = AtomicU32::new(0);

extern "x86-interrupt" fn on_timer(_frame: InterruptStackFrame) {
    // SAFETY: this is the handler's own body, and the timer pushes no error code.
    PROFILER.record_trap(unsafe { interrupted_registers!() }, TABLES);

    INTERRUPTS.fetch_add(1, Relaxed);
    if OWN_TICK.tick() {
        OWN_TICKS.fetch_add(1, Relaxed);
    }
    arch::set_timer(arch::now() + timer::TICK);
    arch::end_of_interrupt();
}

extern "x86-interrupt" fn on_nmi(_frame: InterruptStackFrame) {
    // SAFETY: this is the handler's own body, and the NMI pushes no error code.
    PROFILER.record_trap(unsafe { interrupted_registers!() }, TABLES);
}

/// Runs it at 1,000 Hz.
fn start_pit() {
    let [low, high] = 1193_u16.to_le_bytes();
    for (port, byte) in [(0x43, 0x34), (0x40, low), (0x40, high)] {
        // SAFETY: these are the PIT's ports, which nothing else is using.
        unsafe { Port::new(port).write(byte) };
    }
}

const AS_NMI: u32 = 4 << 8;
const NOWHERE: u32 = 1 << 16;

fn route_pit(route: u32) {
    let ioapic = direct_map::<u32>(0xfec0_0000);
    // SAFETY: these are the I/O APIC's registers, which nothing else is using.
    unsafe {
        ioapic.write_volatile(0x10 + 2 * 2);
        ioapic.add(4).write_volatile(route);
    }
}

kernel_stub::entry!(main);

fn main() {
    let mut table = InterruptDescriptorTable::new();
    // SAFETY: the handlers have the right convention, and both are masked before `table` goes.
    unsafe {
        table[arch::TIMER_VECTOR].set_handler_addr(VirtAddr::from_ptr(on_timer as *const ()));
        table.non_maskable_interrupt.set_handler_addr(VirtAddr::from_ptr(on_nmi as *const ()));
        table.load_unsafe();
    }
    if options::text("way") == Some("unmaskable") {
        arch::mask_interrupts();
        start_pit();
        route_pit(AS_NMI);
    }
    PROFILER.init(Config::new().stop_after(4000)).unwrap();
    let mut seed = 1;
    while PROFILER.is_running() {
        seed = black_box(workload::round(seed));
    }
    arch::mask_interrupts();
    route_pit(NOWHERE);
    PROFILER.dump(&mut Console).unwrap();
    println!("interrupts={} own_ticks={}", INTERRUPTS.load(Relaxed), OWN_TICKS.load(Relaxed));
}
