//! Finding this task's threads, and telling from a PC that one is waiting.

use core::ffi::CStr;
use core::mem::MaybeUninit;
use std::collections::HashSet;
use std::sync::{Mutex, OnceLock};

use super::System;
use super::kernel::Kernel;
use crate::hosted::capture::Copied;
use crate::hosted::mach::{self, Directory};
use crate::hosted::session::{Session, lock};
use crate::hosted::suspend::{Place, Stubs, Thread as _};
use crate::hosted::{Error, unix};
use crate::{Sys, ThreadId};

const WAITS: [&CStr; 17] = [
    c"__psynch_cvwait",
    c"__psynch_mutexwait",
    c"__select",
    c"__semwait_signal",
    c"__semwait_signal_nocancel",
    c"__ulock_wait",
    c"__ulock_wait2",
    c"__workq_kernreturn",
    c"kevent",
    c"kevent64",
    c"mach_msg2_trap",
    c"mach_msg_trap",
    c"mach_wait_until",
    c"poll",
    c"select$DARWIN_EXTSN",
    c"semaphore_timedwait_trap",
    c"semaphore_wait_trap",
];
/// A stub's call into the kernel ends 8 bytes in on arm64, and 10 on x86_64.
const STUB_REACH: usize = 10;

static STUBS: OnceLock<Stubs> = OnceLock::new();

pub(in crate::hosted) type Thread = mach::Thread<Kernel>;

pub(in crate::hosted) struct SessionState {
    directory: Mutex<Directory<Kernel>>,
}

impl SessionState {
    pub(in crate::hosted) fn new() -> Result<Self, Error> {
        Ok(Self { directory: Mutex::new(Directory::new(Kernel)) })
    }
}

pub(super) fn prepare() {
    STUBS.get_or_init(|| {
        // SAFETY: the names end in a zero. Not every system has every one, and the program must not
        // find that error later.
        let starts = WAITS.map(|name| unsafe {
            let start = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            libc::dlerror();
            start.addr()
        });
        Stubs {
            starts: starts.into_iter().filter(|&start| start != 0).collect(),
            reach: STUB_REACH,
        }
    });
}

pub(in crate::hosted) fn place(pc: usize) -> Place {
    if STUBS.get().is_some_and(|waits| waits.contain(pc)) { Place::Wait } else { Place::Program }
}

/// CPU clocks are exact.
pub(in crate::hosted) fn clock_quantum() -> u64 {
    0
}

pub(in crate::hosted) fn open_thread(session: &Session, thread: ThreadId) -> Option<Thread> {
    lock(&session.os.directory).open(thread)
}

/// The CPU time of one of the profiler's own threads.
pub(in crate::hosted) fn own_cpu_time(id: ThreadId) -> Option<u64> {
    if id == System.current_thread() {
        return unix::read_clock(libc::CLOCK_THREAD_CPUTIME_ID);
    }
    Some(mach::threads(Kernel)?.find(|thread| thread.id() == id)?.look()?.cpu_nanos)
}

pub(in crate::hosted) fn copy_own_stack(sp: usize, room: &mut [u8]) -> Copied {
    // SAFETY: asks about the calling thread.
    let top = unsafe { libc::pthread_get_stackaddr_np(libc::pthread_self()) };
    mach::copy_memory(Kernel, sp, top.addr(), room)
}

fn count_threads() -> Option<usize> {
    let mut info = MaybeUninit::<libc::proc_taskinfo>::zeroed();
    let (process, size) = (std::process::id() as i32, size_of_val(&info) as i32);
    // SAFETY: `info` is valid to write for its size, and zero is a valid value of it.
    unsafe {
        let room = info.as_mut_ptr().cast();
        let written = libc::proc_pidinfo(process, libc::PROC_PIDTASKINFO, 0, room, size);
        (written == size).then(|| info.assume_init().pti_threadnum as usize)
    }
}

pub(in crate::hosted) struct ThreadFinder {
    count: Option<usize>,
}

impl ThreadFinder {
    pub(in crate::hosted) fn new() -> Result<Self, Error> {
        Ok(Self { count: None })
    }

    /// A cheap look, which misses one thread ending while another starts.
    pub(in crate::hosted) fn may_have_changed(&self) -> bool {
        count_threads() != self.count
    }

    pub(in crate::hosted) fn list(&mut self) -> Option<HashSet<ThreadId>> {
        self.count = count_threads();
        Some(mach::threads(Kernel)?.map(|thread| thread.id()).collect())
    }

    /// `others` is the last listing without the profiler's two threads.
    pub(in crate::hosted) fn only_own_threads_run(&self, others: &HashSet<ThreadId>) -> bool {
        others.is_empty() && count_threads().is_none_or(|count| count <= 2)
    }
}
