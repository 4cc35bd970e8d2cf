//! The platform's calls on macOS.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::AtomicU32;
use std::boxed::Box;
use std::io;
use std::sync::Arc;

use super::image;
use super::kernel::{self, Kernel};
use super::threads::Finder;
use super::{libraries, threads};
use crate::hosted::capture::Recorder;
use crate::hosted::error::Error;
use crate::hosted::internals::SystemKind;
use crate::hosted::modules::{LibraryFinder, Reader};
use crate::hosted::os::mach;
use crate::hosted::os::mach::Mach as _;
use crate::hosted::os::suspend::images::{self, ImageFinder};
use crate::hosted::os::suspend::{Suspension, Thread as _};
use crate::hosted::os::system::{SourceSettings, System};
use crate::hosted::os::unix;
use crate::hosted::platform::{Copied, Platform};
use crate::{Nanos, ThreadId};

// The futex under libc++'s atomic waits. Its public form needs macOS 14.4.
unsafe extern "C" {
    fn __ulock_wait(operation: u32, word: *mut c_void, expected: u64, micros: u32) -> c_int;
    fn __ulock_wake(operation: u32, word: *mut c_void, value: u64) -> c_int;
}
const COMPARE_AND_WAIT: u32 = 1;
const WAKE_ALL: u32 = 0x100;
const LEAVE_ERRNO: u32 = 0x100_0000;
const FOREVER: u32 = 0;

pub struct MacOs;

impl System for MacOs {
    const KIND: SystemKind = SystemKind::MacOs;

    type Source = Suspension<Finder>;

    fn install(flush_on_signals: bool) -> Result<(), Error> {
        unix::install(flush_on_signals, images::unlock_in_child)?;
        kernel::bind_now();
        threads::prepare();
        libraries::install();
        Ok(())
    }

    fn spawn(name: &'static CStr, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let run = move || {
            // SAFETY: the name ends in a zero.
            unsafe { libc::pthread_setname_np(name.as_ptr()) };
            work();
        };
        unix::spawn(Box::new(run), |_| 0)
    }

    unsafe fn copy_own_stack(sp: usize, room: &mut [u8]) -> Copied {
        // SAFETY: asks about the calling thread.
        let top = unsafe { libc::pthread_get_stackaddr_np(libc::pthread_self()) };
        mach::copy_memory(Kernel, sp, top.addr(), room)
    }

    fn open_source(recorder: Arc<Recorder>, _: SourceSettings) -> Result<Self::Source, Error> {
        // SAFETY: takes plain numbers. It is the highest class that needs no privilege, and its
        // timers are the least coalesced.
        unsafe {
            libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_USER_INTERACTIVE, 0)
        };
        Ok(Suspension::new(recorder, Finder::new()))
    }

    fn library_finder() -> Box<dyn LibraryFinder> {
        Box::new(ImageFinder::new(
            image::describe,
            Reader::new(|address, buffer| Kernel.read(address, buffer).is_ok()),
        ))
    }
}

impl Platform for MacOs {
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

    fn process_cpu_time(&self) -> u64 {
        unix::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
    }

    fn own_cpu_time(&self, id: ThreadId) -> Option<u64> {
        if id == self.current_thread() {
            return unix::read_clock(libc::CLOCK_THREAD_CPUTIME_ID);
        }
        Some(mach::threads(Kernel)?.find(|thread| thread.id() == id)?.status()?.cpu_nanos)
    }
}
