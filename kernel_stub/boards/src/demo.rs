//! The demo's workload, sampled with no frame pointers and drained as it runs.

use boards::{Console, RATE, arch, code, ram, workload};

static PROFILER: tickprof::StaticProfiler<{ crate::KIB }> = tickprof::StaticProfiler::new();

#[cfg(cortex_m)]
tickprof::cortex_m_handler!(SysTick, |interrupted| {
    // SAFETY: both ranges are the image's own.
    let walker = unsafe { interrupted.stack_words(code(), ram()) };
    PROFILER.record_stack(interrupted.sample(), walker);
    drain_if_least();
});

#[cfg(not(cortex_m))]
#[unsafe(no_mangle)]
extern "C" fn on_timer(pc: usize, sp: usize, fp: usize, link: usize) {
    let registers = tickprof::Registers::new(pc, sp, fp, link, false);
    // SAFETY: both ranges are the image's own.
    let walker = unsafe { registers.stack_words(tickprof::StackRange::new(ram()), code()) };
    PROFILER.record_stack(registers.sample(), walker);
    drain_if_least();
    arch::arm_timer();
}

/// 1 KiB holds fewer samples than a round has. The test's CPU is fast enough to write a line in a
/// period, as a real one need not be.
fn drain_if_least() {
    if crate::KIB == 1 {
        let _ = PROFILER.drain_some(&mut Console, 512);
    }
}

#[unsafe(no_mangle)]
extern "C" fn kernel_main() -> ! {
    PROFILER.init(tickprof::Config::new().rate(RATE).stop_after(4000)).unwrap();
    // SAFETY: this is the one call, straight from the boot code.
    unsafe { arch::run_sampled(step) }
}

extern "C" fn step(seed: u32) -> u32 {
    if !PROFILER.is_running() {
        arch::exit(PROFILER.finish(&mut Console).is_ok());
    }
    // Many samples at once fill their lines best.
    if crate::KIB > 1 && PROFILER.status().percent_full() > 50 {
        PROFILER.drain(&mut Console).unwrap();
    }
    workload::round(seed).wrapping_add(1)
}
