//! What a sample costs.

#![no_std]
#![no_main]

use narrow::{TABLES, arch, print_line};

unsafe extern "C" {
    safe static code_start: [u8; 0];
    safe static code_end: [u8; 0];
}

#[unsafe(no_mangle)]
extern "C" fn kernel_main() -> ! {
    let code = (&raw const code_start).addr()..(&raw const code_end).addr();
    let kernel =
        costs::Kernel { nanoseconds: arch::nanoseconds, print_line, tables: Some(TABLES), code };
    // SAFETY: no timer runs, the stack is nearly empty, and this workspace keeps frame pointers.
    unsafe { costs::run(&kernel) };
    arch::exit(true)
}
