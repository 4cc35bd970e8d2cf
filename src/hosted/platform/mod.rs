//! What a system must provide, and what a source of samples is.

mod pages;
mod registers;
mod source;
mod sys;

use core::ffi::CStr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;
use std::vec::Vec;

pub use pages::Pages;
pub use registers::{Copied, ThreadRegisters};
pub use source::{Clock, SampleSource, Source, ThreadFinder};
pub use sys::PlatformSys;

use crate::{Nanos, ThreadId};

/// The name by which one copy of this crate knows another's profiler thread.
pub const PROFILER_THREAD: &CStr = c"tickprof";

/// The clocks and the waiting that the profiler thread's loop needs, which a test can simulate. Those
/// down to `wake` are safe in a signal handler.
pub trait Platform: Sync {
    fn now(&self) -> Nanos;
    fn current_thread(&self) -> ThreadId;
    /// As [`Sys::wait`](crate::Sys::wait). It is no point of cancellation.
    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>);
    fn wake(&self, word: &AtomicU32);

    fn process_cpu_time(&self) -> u64;
    /// Of one of the profiler's threads, unless it has ended.
    fn own_cpu_time(&self, thread: ThreadId) -> Option<u64>;
}

impl dyn Platform {
    pub fn after(&self, time: Duration) -> Nanos {
        Nanos(self.now().0 + time.as_nanos() as u64)
    }

    /// Waits until `is_over` says so of the word, or of something else: it is asked every 20 ms too.
    /// False if that takes too long.
    pub fn wait_until(
        &self,
        word: &AtomicU32,
        timeout: Duration,
        is_over: impl Fn(u32) -> bool,
    ) -> bool {
        let deadline = self.after(timeout);
        loop {
            match word.load(SeqCst) {
                value if is_over(value) => return true,
                _ if self.now() >= deadline => return false,
                value => self.wait(
                    word,
                    value,
                    Some(self.after(Duration::from_millis(20)).min(deadline)),
                ),
            }
        }
    }

    /// Sleeps for at most `time`. Unlike the system's own sleep, it is no point of cancellation.
    pub fn nap(&self, time: Duration) {
        self.wait(&AtomicU32::new(0), 0, Some(self.after(time)));
    }
}

/// Whether a few small allocations are likely to succeed. One that fails aborts the program, so
/// work that needs them is put off while the program has used up its memory.
pub fn has_spare_memory() -> bool {
    let mut probe = Vec::<u8>::new();
    let has_room = probe.try_reserve_exact(64 * 1024).is_ok();
    core::hint::black_box(&probe);
    has_room
}
