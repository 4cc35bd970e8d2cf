//! A user program's stack below the kernel's.

use crate::{Frames, Walker};

/// A walker for a sample inside a system call or a fault: the kernel's callers, and below them the
/// stack of the program that it is working for.
///
/// ```
/// # use tickprof::{Config, FramePointers, Sample, StaticProfiler, WithUserStack};
/// # static PROFILER: StaticProfiler<64> = StaticProfiler::new();
/// # struct TrapFrame { pc: usize, sp: usize, fp: usize, link: usize }
/// # let [now, entry] = [(); 2].map(|()| TrapFrame { pc: 0x1000, sp: 0, fp: 0, link: 0 });
/// # let (kernel_memory, user_memory) = (|_| None, |_| None);
/// // `now` is what the timer interrupted, and `entry` what the system call saved.
/// let kernel = FramePointers::new(now.sp, now.fp, kernel_memory).link(now.link);
/// let user = FramePointers::new(entry.sp, entry.fp, user_memory).link(entry.link);
/// let sample = Sample::new(now.pc).program(PROFILER.program("init"));
/// PROFILER.record_stack(sample, WithUserStack::new(kernel, entry.pc, user));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct WithUserStack<K, U> {
    kernel: K,
    user_pc: usize,
    user: U,
}

impl<K: Walker, U: Walker> WithUserStack<K, U> {
    /// `user_pc` and `user` are of the registers that were saved on entry to the kernel.
    #[inline]
    pub const fn new(kernel: K, user_pc: usize, user: U) -> Self {
        Self { kernel, user_pc, user }
    }
}

impl<K: Walker, U: Walker> Walker for WithUserStack<K, U> {
    #[inline]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self.kernel.walk(frames);
        frames.add_user_stack(self.user_pc, |frames| self.user.walk(frames));
    }
}
