//! The least of a kernel with 32 bits: one CPU, paging with RAM at its own addresses, and a timer.
//! Each program in `bin/` gives it a `kernel_main`.

#![no_std]
#![cfg_attr(target_arch = "x86", feature(abi_x86_interrupt))]

#[cfg_attr(target_arch = "x86", path = "arch/i386.rs")]
#[cfg_attr(target_arch = "riscv32", path = "arch/riscv32.rs")]
pub mod arch;
#[path = "../../src/workload.rs"]
pub mod workload;

use core::fmt::{self, Write};

use tickprof::{PageTables, Registers, StaticProfiler};

pub static PROFILER: StaticProfiler<2048> = StaticProfiler::new();

// SAFETY: all of RAM is mapped at its own addresses, and there is no user mode.
pub const TABLES: PageTables = unsafe { PageTables::new(arch::RAM..arch::RAM + (128 << 20), 0) };

/// The top table, whose every entry maps 4 MiB to themselves.
#[repr(C, align(4096))]
struct Root([usize; 1024]);

static mut ROOT: Root = {
    let (mut entries, mut index) = ([0; 1024], 0);
    while index < entries.len() {
        entries[index] = arch::large_page(index << 22);
        index += 1;
    }
    Root(entries)
};

/// The time is nanoseconds in 32 bits, so it wraps every 4.3 seconds.
fn on_timer(registers: Registers) {
    let sample = registers.sample().time((arch::nanoseconds() as u32).into()).thread(1);
    PROFILER.record_stack(sample, TABLES.walk(registers));
}

pub struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(arch::send);
        Ok(())
    }
}

pub fn print_line(line: fmt::Arguments) {
    writeln!(Console, "{line}").expect("the console accepts all text");
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    print_line(format_args!("{info}"));
    arch::exit(false)
}
