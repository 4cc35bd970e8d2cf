//! What a sample costs.

#![no_std]
#![no_main]

use narrow::{TABLES, arch, print_line};

#[unsafe(no_mangle)]
extern "C" fn kernel_main() -> ! {
    let kernel = costs::Kernel { nanoseconds: arch::nanoseconds, print_line, tables: TABLES };
    // SAFETY: no timer runs, the stack is nearly empty, and this workspace keeps frame pointers.
    unsafe { costs::run(&kernel) };
    arch::exit(true)
}
