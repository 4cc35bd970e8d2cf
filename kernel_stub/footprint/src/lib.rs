//! The profiler with no kernel around it. These programs are linked and inspected, never run.

#![no_std]

use core::fmt;
use core::hint::black_box;

use tickprof::{
    Config, FramePointers, PageReader, PageTables, Registers, Sample, StackRange, StaticProfiler,
    Walker,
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

/// The same through the page tables.
#[inline(always)]
pub fn paged_frame_pointers() -> FramePointers<PageReader> {
    // SAFETY: it never runs.
    let tables = unsafe { PageTables::new(any()..any(), any()) };
    tables.walk(registers())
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
    black_box(PROFILER.init(Config::new()).is_ok());
    PROFILER.record_stack(Sample::new(any()), walker());
    black_box(PROFILER.dump(&mut Serial).is_ok());
}
