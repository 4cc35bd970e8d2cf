//! What Windows and macOS share: a thread is suspended, copied from outside, and resumed.

#[cfg(not(target_os = "linux"))]
pub mod images;
#[cfg(test)]
mod simulation;
mod source;

use std::string::String;
use std::vec::Vec;

#[cfg(not(target_os = "linux"))]
pub use source::Suspension;

use crate::hosted::accounting::{PcKind, ThreadStatus};
use crate::hosted::platform::{Copied, ThreadFinder, ThreadRegisters};
use crate::{SysError, ThreadId};

/// A system's threads.
pub trait Threads: ThreadFinder {
    type Thread: Thread + Sync;

    /// The steps in which another thread's CPU clock advances, or 0 if it is exact.
    fn clock_step() -> u64;
    fn pc_kind(pc: usize) -> PcKind;
    fn open(&mut self, thread: ThreadId) -> Option<Self::Thread>;
}

/// A right to one thread of this process. Only `name` may allocate, or take a lock in user space.
pub trait Thread {
    /// `None` once the thread has ended.
    fn status(&self) -> Option<ThreadStatus>;
    fn name(&self) -> Option<String>;
    fn suspend(&self) -> Result<(), SysError>;
    fn resume(&self) -> Result<(), SysError>;
    /// Of a suspended thread. It has stopped for certain only once this has returned.
    fn registers(&self) -> Result<ThreadRegisters, SysError>;
    /// Never faults, whatever `sp` is.
    ///
    /// # Safety
    /// The thread is suspended, so that it cannot free its stack meanwhile.
    unsafe fn copy_stack(&self, sp: usize, room: &mut [u8]) -> Copied;
}

/// Resumes its thread when it is dropped.
struct Suspended<'a, T: Thread> {
    thread: &'a T,
    on_stuck: &'a dyn Fn(i32),
}

impl<T: Thread> Drop for Suspended<'_, T> {
    fn drop(&mut self) {
        const ATTEMPTS: usize = 3;
        for attempt in 1..=ATTEMPTS {
            match self.thread.resume() {
                Err(SysError::Other(code)) if attempt == ATTEMPTS => (self.on_stuck)(code),
                Err(SysError::Other(_)) => {}
                _ => return,
            }
        }
    }
}

/// Runs `work` while `thread` is suspended. The thread may hold any lock, so `work` must not
/// allocate, lock or wake. `on_stuck` gets the system's error if the thread cannot be resumed.
pub fn while_suspended<T>(
    thread: &impl Thread,
    on_stuck: &dyn Fn(i32),
    work: impl FnOnce(ThreadRegisters) -> T,
) -> Result<T, SysError> {
    thread.suspend()?;
    let _suspended = Suspended { thread, on_stuck };
    thread.registers().map(work)
}

/// The few instructions around each of some system calls.
pub struct Stubs {
    pub starts: Vec<usize>,
    /// How far past its start a thread that is in the call can have its PC.
    pub reach: usize,
}

impl Stubs {
    pub fn contain(&self, pc: usize) -> bool {
        self.starts.iter().any(|&start| (1..=self.reach).contains(&pc.wrapping_sub(start)))
    }
}
