//! What Windows and macOS share: a thread is suspended, copied from outside, and resumed.
//!
//! The two clocks only decide, from what they are told of a thread, so their tests run anywhere.

mod cpu_clock;
#[cfg(not(target_os = "linux"))]
pub(super) mod images;
#[cfg(not(target_os = "linux"))]
pub(super) mod sampling;
mod wall_clock;

use std::string::String;
use std::vec::Vec;

use super::capture::Copied;
use crate::{Registers, SysError};

/// Whether a thread wants a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    /// On a CPU, or waiting for one.
    Runnable,
    #[default]
    Blocked,
    /// The system does not say, as Wine does not.
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "macOS always says"))]
    Unknown {
        /// The part of its CPU time that system calls have taken.
        kernel_nanos: u64,
    },
}

/// What can be learnt of a thread without stopping it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Look {
    pub(super) cpu_nanos: u64,
    pub(super) state: State,
}

/// Where a suspended thread's PC is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Program,
    /// In a system call that may be working or waiting.
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "its threads' states are known"))]
    SystemCall,
    /// In a system call whose whole purpose is to wait.
    Wait,
}

/// How finely time is seen.
#[derive(Clone, Copy, Debug)]
struct Scale {
    period: u64,
    /// The steps in which CPU clocks advance, or 0 if they are exact.
    quantum: u64,
}

/// A right to one thread of this process. Only `name` may allocate, or take a lock in user space.
pub(super) trait Thread {
    /// `None` once the thread has ended.
    fn look(&self) -> Option<Look>;
    fn name(&self) -> Option<String>;
    fn suspend(&self) -> Result<(), SysError>;
    fn resume(&self) -> Result<(), SysError>;
    /// Of a suspended thread. It has stopped for certain only once this has returned.
    fn registers(&self) -> Result<Registers, SysError>;
    /// Of a suspended thread. Never faults, whatever `sp` is.
    fn copy_stack(&self, sp: usize, room: &mut [u8]) -> Copied;
}

/// Resumes its thread when it is dropped.
struct Suspension<'a, T: Thread> {
    thread: &'a T,
    on_stuck: &'a dyn Fn(i32),
}

impl<T: Thread> Drop for Suspension<'_, T> {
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
pub(super) fn while_suspended<T>(
    thread: &impl Thread,
    on_stuck: &dyn Fn(i32),
    work: impl FnOnce(Registers) -> T,
) -> Result<T, SysError> {
    thread.suspend()?;
    let _suspension = Suspension { thread, on_stuck };
    thread.registers().map(work)
}

/// The few instructions around each of some system calls.
pub(super) struct Stubs {
    pub(super) starts: Vec<usize>,
    /// How far past its start a thread that is in the call can have its PC.
    pub(super) reach: usize,
}

impl Stubs {
    pub(super) fn contain(&self, pc: usize) -> bool {
        self.starts.iter().any(|&start| (1..=self.reach).contains(&pc.wrapping_sub(start)))
    }
}
