//! The least of a firmware: one CPU, a console and a timer. Each program in `bin/` gives it a
//! `kernel_main`.

#![no_std]

#[cfg_attr(cortex_m, path = "arch/cortex_m.rs")]
#[cfg_attr(all(target_arch = "arm", not(cortex_m)), path = "arch/arm.rs")]
#[cfg_attr(target_arch = "riscv32", path = "arch/riscv32.rs")]
#[cfg_attr(target_arch = "loongarch64", path = "arch/loongarch.rs")]
pub mod arch;
#[cfg(target_arch = "arm")]
#[path = "arch/semihosting.rs"]
mod semihosting;
#[path = "../../src/workload.rs"]
pub mod workload;

use core::fmt::{self, Write};
use core::ops::Range;

/// Samples a second. A prime keeps the timer out of step with other work.
pub const RATE: u32 = 997;

unsafe extern "C" {
    safe static code_start: [u8; 0];
    safe static code_end: [u8; 0];
    safe static ram_start: [u8; 0];
    safe static stack_top: [u8; 0];
}

#[inline]
pub fn code() -> Range<usize> {
    (&raw const code_start).addr()..(&raw const code_end).addr()
}

/// It ends with the first stack.
#[inline]
pub fn ram() -> Range<usize> {
    (&raw const ram_start).addr()..(&raw const stack_top).addr()
}

#[cfg(not(cortex_m))]
fn repeat(step: extern "C" fn(u32) -> u32) -> ! {
    let mut seed = 1;
    loop {
        seed = step(seed);
    }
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
