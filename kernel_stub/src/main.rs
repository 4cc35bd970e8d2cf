//! The demo: a workload with known shares, profiled among ordinary console output.

#![no_std]
#![no_main]

use kernel_stub::profiling::PROFILER;
use kernel_stub::{arch, options, println, workload};

kernel_stub::entry!(main);

fn main() {
    options::start_profiler(12_000);
    let mut result = 1;
    for round in (1..).take_while(|_| PROFILER.is_running()) {
        result = workload::round(result);
        if round % 100 == 0 {
            println!("[{:6} ms] round {round}: {result:08x}", arch::now() * 1000 / abi::CLOCK_HZ);
        }
    }
}
