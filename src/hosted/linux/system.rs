//! `Sys` on Linux, and the few other calls that the profiler makes for itself.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::AtomicU32;

use super::handler;
use crate::hosted::{session, unix};
use crate::{Nanos, Sys, SysError, Task, ThreadId};

pub(in crate::hosted) struct System;

impl Sys for System {
    #[inline]
    fn now(&self) -> Nanos {
        Nanos(unix::read_clock(libc::CLOCK_MONOTONIC).unwrap_or(0))
    }

    fn current_thread(&self) -> ThreadId {
        // SAFETY: takes no arguments.
        ThreadId(unsafe { libc::syscall(libc::SYS_gettid) } as usize)
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        let deadline = deadline.map(|deadline| unix::timespec(deadline.0));
        let deadline = deadline.as_ref().map_or(ptr::null(), ptr::from_ref);
        let operation = libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the deadline outlive the call.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                word.as_ptr(),
                operation,
                expected,
                deadline,
                0,
                u32::MAX,
            )
        };
    }

    fn wake(&self, word: &AtomicU32) {
        // SAFETY: the word outlives the call.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                word.as_ptr(),
                libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG,
                i32::MAX,
            )
        };
    }

    fn signal(&self, ThreadId(slot): ThreadId) -> Result<(), SysError> {
        session::with(|session| handler::send(session, slot)).unwrap_or(Err(SysError::ThreadGone))
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        unix::spawn(task)
    }

    fn at_exit(&self, task: Task) -> Result<(), SysError> {
        unix::at_exit(task)
    }
}

#[inline]
pub(super) fn errno() -> i32 {
    // SAFETY: the location is the calling thread's own.
    unsafe { *libc::__errno_location() }
}

#[inline]
pub(in crate::hosted) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let before = errno();
    let result = work();
    // SAFETY: the location is the calling thread's own.
    unsafe { *libc::__errno_location() = before };
    result
}

pub(in crate::hosted) fn name_own_thread(name: &CStr) {
    // SAFETY: the name ends in a zero.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

pub(super) fn own_thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: a name has 16 bytes at most.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

/// A huge page would make 2 MiB resident for one byte that is touched.
pub(in crate::hosted) fn keep_pages_small(pages: &unix::Pages) {
    // SAFETY: advice about the pages' own range.
    unsafe { libc::madvise(pages.start().cast(), pages.len(), libc::MADV_NOHUGEPAGE) };
}

/// Asks for no timer slack, and for a time slice so short that waking up preempts a busy thread.
/// Neither needs a privilege, and a kernel that does not know them ignores them.
pub(super) fn ask_for_prompt_wakeups() {
    const SHORTEST_SLICE_NANOS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: zero is a valid `sched_attr`, and the calls are told its size.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1_usize);
        let mut attributes: libc::sched_attr = core::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SHORTEST_SLICE_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
        }
    }
}

/// The CPU that the caller is on. Safe in a signal handler.
#[inline]
pub(super) fn current_cpu() -> usize {
    // SAFETY: takes no arguments.
    unsafe { libc::sched_getcpu() }.max(0) as usize
}
