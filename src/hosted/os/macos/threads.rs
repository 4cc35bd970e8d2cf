//! Finding this task's threads, and telling from a PC that one is waiting.

use core::ffi::CStr;
use core::mem::MaybeUninit;
use std::sync::OnceLock;
use std::vec::Vec;

use super::kernel::Kernel;
use crate::ThreadId;
use crate::hosted::accounting::PcKind;
use crate::hosted::os::mach::{self, ThreadPorts};
use crate::hosted::os::suspend::{Stubs, Threads};
use crate::hosted::os::unix;
use crate::hosted::platform::ThreadFinder;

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

pub(super) fn prepare() {
    STUBS.get_or_init(|| {
        // Not every system has every one.
        let starts = WAITS.into_iter().map(unix::symbol).filter(|&start| start != 0);
        Stubs { starts: starts.collect(), reach: STUB_REACH }
    });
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

pub struct Finder {
    directory: ThreadPorts<Kernel>,
    count: Option<usize>,
}

impl Finder {
    pub(super) fn new() -> Self {
        Self { directory: ThreadPorts::new(Kernel), count: None }
    }
}

impl Threads for Finder {
    type Thread = mach::Thread<Kernel>;

    fn clock_step() -> u64 {
        mach::CLOCK_STEP_NANOS
    }

    fn pc_kind(pc: usize) -> PcKind {
        if STUBS.get().is_some_and(|waits| waits.contain(pc)) {
            PcKind::Wait
        } else {
            PcKind::Program
        }
    }

    fn open(&mut self, thread: ThreadId) -> Option<Self::Thread> {
        self.directory.open(thread)
    }
}

impl ThreadFinder for Finder {
    const SHORTEST_INTERVAL_NANOS: u64 = 10_000_000;

    fn may_have_changed(&mut self) -> bool {
        count_threads() != self.count
    }

    fn list(&mut self, threads: &mut Vec<ThreadId>) -> Option<()> {
        self.count = count_threads();
        for thread in mach::threads(Kernel)? {
            threads.try_reserve(1).ok()?;
            threads.push(thread.id());
        }
        Some(())
    }

    fn only_own_threads_run(&mut self, others: &[ThreadId]) -> bool {
        others.is_empty() && count_threads().is_none_or(|count| count <= 2)
    }
}
