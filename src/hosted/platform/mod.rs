//! What a system must provide, and what a source of samples is.

mod pages;
mod process;
mod registers;
mod source;
mod sys;

use core::ffi::CStr;
use core::fmt::{self, Write as _};
use core::sync::atomic::AtomicU32;
use core::time::Duration;
use std::boxed::Box;
use std::io;
use std::vec::Vec;

pub use pages::Pages;
pub use process::Process;
pub use registers::{Copied, ThreadRegisters};
pub use source::{Clock, SampleSource, Source, ThreadFinder};
pub use sys::PlatformSys;

use super::error::Error;
use crate::{Nanos, ThreadId};

/// The name by which one copy of this crate knows another's profiler thread.
pub const PROFILER_THREAD: &CStr = c"tickprof";

/// What a system calls when something happens to the process. All are safe in a signal handler.
pub struct Hooks {
    /// Completes the profile of a process that is about to end, waiting at most this long.
    pub complete: fn(Duration),
    /// Comes before that where the process does not end by its own choice.
    pub interrupted: fn(),
    /// The thread that started the profiler has ended, so the profiler's own could become the last.
    pub starter_ended: fn(),
    /// In a forked child, which has none of the profiler's threads.
    #[cfg_attr(windows, allow(dead_code, reason = "Windows has no `fork`"))]
    pub forked: unsafe fn(),
}

/// The calls that the profiler makes for itself. Those down to `set_errno` are safe in a signal handler.
pub trait Platform: Process + Sync {
    fn now(&self) -> Nanos;
    fn current_thread(&self) -> ThreadId;
    /// As [`Sys::wait`](crate::Sys::wait). It is no point of cancellation.
    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>);
    fn wake(&self, word: &AtomicU32);
    /// Copies the calling thread's stack from `sp` up.
    ///
    /// # Safety
    /// `sp` is a stack pointer of the calling thread, in a frame that has not returned.
    unsafe fn copy_own_stack(&self, sp: usize, room: &mut [u8]) -> Copied;
    fn errno(&self) -> i32;
    fn set_errno(&self, errno: i32);

    /// Sets the hooks. They stay, and do nothing without a profiler.
    fn install(&self, hooks: &'static Hooks, flush_on_signals: bool) -> Result<(), Error>;
    /// Starts a thread that is given none of the program's signals, and keeps up with busy ones.
    fn spawn(&self, name: &'static CStr, work: Box<dyn FnOnce() + Send>) -> io::Result<()>;
    /// Of one of the profiler's threads, unless it has ended.
    fn own_cpu_time(&self, thread: ThreadId) -> Option<u64>;
}

impl dyn Platform {
    #[inline]
    pub fn keeping_errno<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.errno();
        let result = work();
        self.set_errno(before);
        result
    }

    pub fn after(&self, time: Duration) -> Nanos {
        Nanos(self.now().0 + time.as_nanos() as u64)
    }

    /// Sleeps for at most `time`. Unlike the system's own sleep, it is no point of cancellation.
    pub fn nap(&self, time: Duration) {
        self.wait(&AtomicU32::new(0), 0, Some(self.after(time)));
    }

    /// Tells the user something, in one line. It neither allocates nor locks.
    pub fn say(&self, message: fmt::Arguments<'_>) {
        let mut line = heapless::String::<2048>::new();
        if writeln!(line, "tickprof: {message}").is_err() {
            line.pop();
            let _ = line.push('\n');
        }
        self.write_to_stderr(line.as_bytes());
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
