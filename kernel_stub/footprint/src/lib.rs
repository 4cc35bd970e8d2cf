//! The profiler with no kernel around it. These programs are linked and inspected, never run.

#![no_std]

use core::hint::black_box;

use tickprof::{FramePointers, StackRange, StaticProfiler};

pub static PROFILER: StaticProfiler<256> = StaticProfiler::new();

/// A value that the compiler knows nothing about.
#[inline(always)]
pub fn any<T: Default>() -> T {
    black_box(T::default())
}

/// The walk that most kernels use.
#[inline(always)]
pub fn frame_pointers() -> FramePointers<StackRange> {
    // SAFETY: it never runs.
    let stack = unsafe { StackRange::new(any()..any()) };
    FramePointers::new(any(), any(), stack).link(any())
}
