//! The demo's workload, for as many samples.

#![no_std]
#![no_main]

use core::hint::black_box;

use narrow::{Console, PROFILER, arch, workload};
use tickprof::Config;

#[unsafe(no_mangle)]
extern "C" fn kernel_main() -> ! {
    PROFILER.init(Config::new().rate(1000).clock_hz(1_000_000_000).stop_after(12_000)).unwrap();
    // SAFETY: this is the one call, straight from the boot code.
    unsafe { arch::run_sampled(work) }
}

extern "C" fn work() -> ! {
    let mut seed = 1;
    while PROFILER.is_running() {
        seed = black_box(workload::round(seed));
    }
    PROFILER.dump(&mut Console).unwrap();
    arch::exit(true)
}
