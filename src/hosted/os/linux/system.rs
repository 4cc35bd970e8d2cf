//! The platform's calls on Linux.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;
use std::boxed::Box;
use std::io;
use std::sync::{Arc, OnceLock};

use super::libraries::ElfFinder;
use super::privileges::OWN_THREADS;
use super::procfs::is_under_seccomp;
use super::source::LinuxSource;
use super::{clocks, handler, memory, signal};
use crate::hosted::capture::Recorder;
use crate::hosted::error::Error;
use crate::hosted::internals::SystemKind;
use crate::hosted::modules::LibraryFinder;
use crate::hosted::os::system::{SourceSettings, System};
use crate::hosted::os::unix;
use crate::hosted::platform::{Copied, Platform};
use crate::{Nanos, ThreadId};

pub struct Linux;

impl System for Linux {
    const KIND: SystemKind = SystemKind::Linux;

    type Source = LinuxSource;

    fn install(flush_on_signals: bool) -> Result<(), Error> {
        memory::prepare();
        unix::install(flush_on_signals, forget_in_child)
    }

    fn spawn(name: &'static CStr, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let run = move || {
            // SAFETY: the name ends in a zero.
            unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
            ask_for_prompt_wakeups();
            work();
            OWN_THREADS.fetch_sub(1, SeqCst);
        };
        OWN_THREADS.fetch_add(1, SeqCst);
        unix::spawn(Box::new(run), thread_local_bytes)
            .inspect_err(|_| _ = OWN_THREADS.fetch_sub(1, SeqCst))
    }

    unsafe fn copy_own_stack(sp: usize, room: &mut [u8]) -> Copied {
        // SAFETY: the caller vouches for `sp`.
        unsafe { memory::copy_own_stack(memory::current_thread(), sp, room) }
    }

    fn open_source(
        recorder: Arc<Recorder>,
        settings: SourceSettings,
    ) -> Result<LinuxSource, Error> {
        LinuxSource::open(recorder, settings)
    }

    fn library_finder() -> Box<dyn LibraryFinder> {
        Box::new(ElfFinder::new())
    }

    fn parse_signal(setting: &'static str, text: &str) -> Result<i32, Error> {
        signal::parse(setting, text)
    }

    fn sampling_signal() -> Option<i32> {
        handler::current_signal()
    }
}

impl Platform for Linux {
    fn now(&self) -> Nanos {
        Nanos(unix::read_clock(libc::CLOCK_MONOTONIC).unwrap_or(0))
    }

    fn current_thread(&self) -> ThreadId {
        memory::current_thread()
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        let deadline = deadline.map(|deadline| clocks::timespec(deadline.0));
        let deadline = deadline.as_ref().map_or(ptr::null(), ptr::from_ref);
        let (word, operation) = (word.as_ptr(), libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG);
        // SAFETY: the word and the deadline outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, word, operation, expected, deadline, 0, u32::MAX) };
    }

    fn wake(&self, word: &AtomicU32) {
        let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, i32::MAX) };
    }

    fn process_cpu_time(&self) -> u64 {
        unix::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
    }

    fn own_cpu_time(&self, thread: ThreadId) -> Option<u64> {
        clocks::cpu_time(thread)
    }
}

/// # Safety
/// This is a forked child that has one thread.
unsafe fn forget_in_child() {
    OWN_THREADS.store(0, SeqCst);
    // SAFETY: the caller vouches for that.
    unsafe { handler::SHARED.forget() };
}

/// glibc takes the program's thread-locals out of the size that a stack is given.
fn thread_local_bytes(attributes: &libc::pthread_attr_t) -> usize {
    type LeastStack = unsafe extern "C" fn(*const libc::pthread_attr_t) -> usize;
    static ADDRESS: OnceLock<usize> = OnceLock::new();
    let address = *ADDRESS.get_or_init(|| unix::symbol(c"__pthread_get_minstack"));
    // SAFETY: that is the function's type, and the attributes are valid.
    unsafe {
        core::mem::transmute::<usize, Option<LeastStack>>(address).map_or(0, |get| get(attributes))
    }
}

/// Asks for no timer slack, and for a time slice so short that waking up preempts a busy thread.
/// Neither needs a privilege, and a kernel that does not know them ignores them.
fn ask_for_prompt_wakeups() {
    const SHORTEST_SLICE_NANOS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: zero is a valid `sched_attr`, and the calls are told its size.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1_usize);
        let mut attributes: libc::sched_attr = core::mem::zeroed();
        if !is_under_seccomp()
            && libc::syscall(libc::SYS_sched_getattr, 0, &mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SHORTEST_SLICE_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
        }
    }
}
