//! Listing this process's threads, and hearing when one starts or ends.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::collections::HashSet;
use std::os::windows::io::{AsRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::STATUS_NO_MORE_ENTRIES;
use windows_sys::Win32::System::SystemServices::{DLL_THREAD_ATTACH, DLL_THREAD_DETACH};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetThreadId};

use super::clocks;
use super::ntdll::NtGetNextThread;
use super::system::{System, owned};
use super::thread::{TO_QUERY, has_ended};
use crate::hosted::{Error, session};
use crate::{Sys, ThreadId};

/// How many times a thread has started or ended.
static CHANGES: AtomicUsize = AtomicUsize::new(0);
/// The thread that started the profiler.
static STARTER: AtomicUsize = AtomicUsize::new(0);

/// The loader calls every function in these sections on each thread that starts or ends.
#[used]
#[unsafe(link_section = ".CRT$XLT")]
static ON_THREAD: extern "system" fn(*mut c_void, u32, *mut c_void) = on_thread;

extern "system" fn on_thread(_: *mut c_void, reason: u32, _: *mut c_void) {
    if reason == DLL_THREAD_ATTACH || reason == DLL_THREAD_DETACH {
        CHANGES.fetch_add(1, Relaxed);
    }
    if reason == DLL_THREAD_DETACH && STARTER.load(SeqCst) == System.current_thread().0 {
        session::with(|session| {
            session.orphaned.store(true, SeqCst);
            session.collector_bell.ring(&System);
        });
    }
}

/// While the calling thread lives, so does the program. After that the collector has to watch for
/// the end of the last thread, or the profiler's own would keep the process alive.
pub(super) fn notice_end_of_this_thread() {
    // SAFETY: reads a static. A linker leaves out a library's objects that nothing refers to.
    unsafe { ptr::read_volatile(&ON_THREAD) };
    STARTER.store(System.current_thread().0, SeqCst);
}

pub(in crate::hosted) struct ThreadFinder {
    changes: usize,
}

impl ThreadFinder {
    pub(in crate::hosted) fn new() -> Result<Self, Error> {
        Ok(Self { changes: 0 })
    }

    pub(in crate::hosted) fn may_have_changed(&self) -> bool {
        CHANGES.load(Relaxed) != self.changes
    }

    /// Not with Tool Help, whose snapshot holds every thread of the system.
    pub(in crate::hosted) fn list(&mut self) -> Option<HashSet<ThreadId>> {
        self.changes = CHANGES.load(Relaxed);
        let (mut threads, mut last) = (HashSet::new(), None::<OwnedHandle>);
        let began = clocks::date();
        let is_newer =
            |thread| clocks::thread_times(thread).is_some_and(|times| times.start > began);
        loop {
            let previous = last.as_ref().map_or(ptr::null_mut(), AsRawHandle::as_raw_handle);
            let mut next = ptr::null_mut();
            // SAFETY: `previous` is null or open, and on success `next` is a new handle.
            unsafe {
                match NtGetNextThread(GetCurrentProcess(), previous, TO_QUERY, 0, 0, &mut next) {
                    STATUS_NO_MORE_ENTRIES => return Some(threads),
                    ..0 => return None,
                    _ => last = owned(next),
                }
                // New threads join the end of the list, and can do so faster than it is read.
                if self.may_have_changed() && is_newer(next) {
                    return Some(threads);
                }
                // One that has ended stays in the list while anybody has a handle to it.
                if !has_ended(next) {
                    threads.insert(ThreadId(GetThreadId(next) as usize));
                }
            }
        }
    }

    /// `others` is the last listing without the profiler's two threads.
    pub(in crate::hosted) fn only_own_threads_run(&self, others: &HashSet<ThreadId>) -> bool {
        others.is_empty() && !self.may_have_changed()
    }
}
