//! What a sample costs.

use kernel_stub::lock::without_interrupts;
use kernel_stub::profiling::{TABLES, code};
use kernel_stub::{arch, println};

pub fn run() {
    let kernel = costs::Kernel {
        nanoseconds: || arch::now() * (1_000_000_000 / abi::CLOCK_HZ),
        print_line: |line| println!("{line}"),
        tables: Some(TABLES),
        code: code(),
    };
    // SAFETY: a thread's stack has 64 KiB, and this workspace keeps frame pointers.
    without_interrupts(|| unsafe { costs::run(&kernel) });
}
