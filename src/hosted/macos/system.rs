//! `Sys` on macOS, and the few other calls that the profiler makes for itself.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::AtomicU32;

use crate::hosted::suspend::sampling;
use crate::hosted::unix;
use crate::{Nanos, Sys, SysError, Task, ThreadId};

// The futex under libc++'s atomic waits. Its public form needs macOS 14.4.
unsafe extern "C" {
    fn __ulock_wait(operation: u32, word: *mut c_void, expected: u64, micros: u32) -> c_int;
    fn __ulock_wake(operation: u32, word: *mut c_void, value: u64) -> c_int;
}
const COMPARE_AND_WAIT: u32 = 1;
const WAKE_ALL: u32 = 0x100;
const LEAVE_ERRNO: u32 = 0x100_0000;
const FOREVER: u32 = 0;

pub(in crate::hosted) struct System;

impl Sys for System {
    fn now(&self) -> Nanos {
        // `CLOCK_MONOTONIC` counts whole microseconds, and goes on while the machine sleeps.
        Nanos(unix::read_clock(libc::CLOCK_UPTIME_RAW).unwrap_or(0))
    }

    fn current_thread(&self) -> ThreadId {
        let mut id = 0;
        // SAFETY: `id` is valid to write, and zero means the calling thread.
        unsafe { libc::pthread_threadid_np(0, &mut id) };
        ThreadId(id as usize)
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        let micros = match deadline.map(|deadline| deadline.0.saturating_sub(self.now().0)) {
            None => FOREVER,
            Some(0) => return,
            Some(nanos) => u32::try_from(nanos.div_ceil(1000)).unwrap_or(u32::MAX),
        };
        let operation = COMPARE_AND_WAIT | LEAVE_ERRNO;
        // SAFETY: the word outlives the call.
        unsafe { __ulock_wait(operation, word.as_ptr().cast(), expected.into(), micros) };
    }

    fn wake(&self, word: &AtomicU32) {
        // SAFETY: the word outlives the call.
        unsafe { __ulock_wake(COMPARE_AND_WAIT | WAKE_ALL | LEAVE_ERRNO, word.as_ptr().cast(), 0) };
    }

    fn signal(&self, ThreadId(slot): ThreadId) -> Result<(), SysError> {
        sampling::answer_for(slot)
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        unix::spawn(task)
    }

    fn at_exit(&self, task: Task) -> Result<(), SysError> {
        unix::at_exit(task)
    }
}

/// The highest class that needs no privilege. Its timers are also the least coalesced.
pub(in crate::hosted) fn become_profiler_thread() {
    // SAFETY: takes plain numbers.
    unsafe {
        libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_USER_INTERACTIVE, 0)
    };
}

pub(in crate::hosted) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the location is the calling thread's own.
    let (errno, before) = unsafe { (libc::__error(), *libc::__error()) };
    let result = work();
    // SAFETY: as above.
    unsafe { *errno = before };
    result
}

pub(in crate::hosted) fn name_own_thread(name: &CStr) {
    // SAFETY: the name ends in a zero.
    unsafe { libc::pthread_setname_np(name.as_ptr()) };
}

/// No mapping gets huge pages without asking for them.
pub(in crate::hosted) fn keep_pages_small(_: &unix::Pages) {}
