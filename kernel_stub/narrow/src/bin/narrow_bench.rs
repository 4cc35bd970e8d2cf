//! What a sample costs.

#![no_std]
#![no_main]

use narrow::{TABLES, arch, print_line};

#[unsafe(no_mangle)]
extern "C" fn kernel_main() -> ! {
    costs::run(&costs::Kernel { nanoseconds: arch::nanoseconds, print_line, tables: TABLES });
    arch::exit(true)
}
