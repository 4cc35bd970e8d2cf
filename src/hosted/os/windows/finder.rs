//! Listing this process's threads, and hearing when one starts or ends.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::vec::Vec;

use windows_sys::Win32::Foundation::STATUS_NO_MORE_ENTRIES;
use windows_sys::Win32::System::SystemServices::{DLL_THREAD_ATTACH, DLL_THREAD_DETACH};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetThreadId};

use super::clocks;
use super::handle::owned;
use super::ntdll::{self, NtGetNextThread};
use super::thread::{TO_QUERY, Thread, has_ended, open_thread};
use crate::ThreadId;
use crate::hosted::accounting::PcKind;
use crate::hosted::os::suspend::Threads;
use crate::hosted::os::{HOOKS, PLATFORM};
use crate::hosted::platform::ThreadFinder;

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
    if reason == DLL_THREAD_DETACH && STARTER.load(SeqCst) == PLATFORM.current_thread().0 {
        HOOKS.get().inspect(|hooks| (hooks.starter_ended)());
    }
}

pub(super) fn notice_end_of_this_thread() {
    // SAFETY: reads a static. A linker leaves out a library's objects that nothing refers to.
    unsafe { ptr::read_volatile(&ON_THREAD) };
    STARTER.store(PLATFORM.current_thread().0, SeqCst);
}

#[derive(Default)]
pub struct Finder {
    changes: usize,
}

impl Threads for Finder {
    type Thread = Thread;

    fn clock_step() -> u64 {
        clocks::clock_step()
    }

    fn pc_kind(pc: usize) -> PcKind {
        ntdll::pc_kind(pc)
    }

    fn open(&mut self, thread: ThreadId) -> Option<Thread> {
        open_thread(thread)
    }
}

impl ThreadFinder for Finder {
    const SHORTEST_INTERVAL_NANOS: u64 = 10_000_000;

    fn may_have_changed(&mut self) -> bool {
        CHANGES.load(Relaxed) != self.changes
    }

    /// Not with Tool Help, whose snapshot holds every thread of the system.
    fn list(&mut self, threads: &mut Vec<ThreadId>) -> Option<()> {
        self.changes = CHANGES.load(Relaxed);
        let mut last = None::<OwnedHandle>;
        let began = clocks::date();
        let is_newer =
            |thread| clocks::thread_times(thread).is_some_and(|times| times.start > began);
        loop {
            let previous = last.as_ref().map_or(ptr::null_mut(), AsRawHandle::as_raw_handle);
            let mut next = ptr::null_mut();
            // SAFETY: `previous` is null or open, and on success `next` is a new handle.
            unsafe {
                match NtGetNextThread(GetCurrentProcess(), previous, TO_QUERY, 0, 0, &mut next) {
                    STATUS_NO_MORE_ENTRIES => return Some(()),
                    ..0 => return None,
                    _ => last = owned(next),
                }
                // New threads join the end of the list, and can do so faster than it is read.
                if self.may_have_changed() && is_newer(next) {
                    return Some(());
                }
                // One that has ended stays in the list while anybody has a handle to it.
                if !has_ended(next) {
                    threads.try_reserve(1).ok()?;
                    threads.push(ThreadId(GetThreadId(next) as usize));
                }
            }
        }
    }

    fn only_own_threads_run(&mut self, others: &[ThreadId]) -> bool {
        others.is_empty() && !self.may_have_changed()
    }
}
