//! The profiler with no kernel around it. These programs are linked and inspected, never run.

#![no_std]

use core::fmt;
use core::hint::black_box;

use tickprof::{
    Config, FramePointers, PageReader, PageTables, Registers, Sample, StackRange, StackReader,
    StackWords, StaticProfiler, Walker,
};

pub static PROFILER: StaticProfiler<256> = StaticProfiler::new();

/// A value that the compiler knows nothing about.
#[inline(always)]
pub fn any<T: Default>() -> T {
    black_box(T::default())
}

#[inline(always)]
fn registers() -> Registers {
    Registers::new(any(), any(), any(), any(), any())
}

/// The walk that most kernels use.
#[inline(always)]
pub fn frame_pointers() -> FramePointers<StackRange> {
    // SAFETY: it never runs.
    let stack = unsafe { StackRange::new(any()..any()) };
    registers().frame_pointers(stack)
}

/// The walk that needs no frame pointers.
#[inline(always)]
pub fn stack_words<R: StackReader>(stack: R) -> StackWords<R> {
    // SAFETY: it never runs.
    unsafe { registers().stack_words(stack, any()..any()) }
}

/// Frame pointers through the page tables.
#[inline(always)]
pub fn paged_frame_pointers() -> FramePointers<PageReader> {
    // SAFETY: it never runs.
    let tables = unsafe { PageTables::new(any()..any(), any()) };
    tables.walk(registers())
}

/// The handler's entry and walk, which take the place of any other in a Cortex-M's port.
#[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
#[macro_export]
macro_rules! handler {
    () => {
        tickprof::cortex_m_handler!(SysTick, |interrupted| {
            // SAFETY: it never runs.
            let walker =
                unsafe { interrupted.stack_words(0..256 << 10, 1 << 29..(1 << 29) + 8192) };
            $crate::PROFILER.record_stack(interrupted.sample(), walker);
        });
        core::hint::black_box(SysTick as *const ());
    };
}

struct Serial;

impl fmt::Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        black_box(text);
        Ok(())
    }
}

/// All that a kernel needs to record stacks and dump them.
#[inline(always)]
pub fn port<W: Walker>(walker: impl FnOnce() -> W) {
    around(|| PROFILER.record_stack(Sample::new(any()), walker()));
}

/// `init` and `dump`.
#[inline(always)]
pub fn around(record: impl FnOnce()) {
    black_box(PROFILER.init(Config::new()).is_ok());
    record();
    black_box(PROFILER.dump(&mut Serial).is_ok());
}
