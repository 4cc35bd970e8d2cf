//! What a sample costs.

#![no_std]
#![no_main]

use boards::{arch, code, print_line};

#[unsafe(no_mangle)]
extern "C" fn kernel_main() -> ! {
    let kernel =
        costs::Kernel { nanoseconds: arch::nanoseconds, print_line, tables: None, code: code() };
    // SAFETY: no timer runs, the stack is nearly empty, and this workspace keeps frame pointers.
    unsafe { costs::run(&kernel) };
    #[cfg(cortex_m)]
    handlers::measure();
    arch::exit(true)
}

/// The boot code names it, but no timer runs.
#[cfg(not(cortex_m))]
#[unsafe(no_mangle)]
extern "C" fn on_timer() {}

/// Whole handlers, from their first instruction to their last.
#[cfg(cortex_m)]
mod handlers {
    use core::arch::asm;
    use core::hint::black_box;

    use boards::{arch, code, print_line, ram};
    use tickprof::{Config, StaticProfiler};

    static PROFILER: StaticProfiler<4> = StaticProfiler::new();
    const CALLS: u64 = 10_000;

    tickprof::cortex_m_handler!(SVCall, |interrupted| PROFILER.record(interrupted.sample()));

    tickprof::cortex_m_handler!(SysTick, |interrupted| {
        // SAFETY: both ranges are the image's own.
        let walker = unsafe { interrupted.stack_words(code(), ram()) };
        PROFILER.record_stack(interrupted.sample(), walker);
    });

    pub fn measure() {
        PROFILER.init(Config::new()).unwrap();
        // SAFETY: the handler changes no register.
        let with = instructions(|| unsafe { asm!("svc 0") });
        // SAFETY: it does nothing.
        let without = instructions(|| unsafe { asm!("nop") });
        let instructions = (with - without + CALLS / 2) / CALLS;
        // SAFETY: interrupts are on, nothing lives below the stack pointer, and SysTick has a handler.
        let stack = unsafe { costs::stack_bytes(|| arch::raise_systick(), 1000) };
        assert_eq!(PROFILER.status().taken(), CALLS + 1000);
        // Without what the CPU pushes.
        print_line(format_args!(
            "handler_instructions={instructions} handler_stack={}",
            stack - 32
        ));
    }

    #[inline(never)]
    fn instructions(call: impl Fn()) -> u64 {
        let start = arch::nanoseconds();
        (0..black_box(CALLS as u32)).for_each(|_| {
            call();
            black_box(());
        });
        arch::nanoseconds() - start
    }
}
