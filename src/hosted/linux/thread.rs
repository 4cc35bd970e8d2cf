//! What Linux keeps for each thread.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use std::string::String;

use super::cpu_clock::Meter;
use super::procfs;
use super::stack::StackBounds;
use super::timer::CpuTimer;
use super::wall_clock::Watch;
use crate::ThreadId;
use crate::hosted::session::Session;
use crate::hosted::{Clock, unix};

#[derive(Default)]
pub(in crate::hosted) struct ThreadState {
    pub(super) stack: StackBounds,
    pub(super) timer: CpuTimer,
    pub(super) meter: Meter,
    pub(super) watch: Watch,
    pub(super) samples: AtomicUsize,
}

// The kinds of CPU clock, as the kernel numbers them.
const TICKS: libc::clockid_t = 0;
const EXACT: libc::clockid_t = 2;
const OF_A_THREAD: libc::clockid_t = 4;

fn clock(thread: ThreadId, kind: libc::clockid_t) -> libc::clockid_t {
    !(thread.0 as libc::clockid_t) << 3 | OF_A_THREAD | kind
}

pub(super) fn cpu_clock(thread: ThreadId) -> libc::clockid_t {
    clock(thread, EXACT)
}

/// A thread's CPU time, or `None` if it has ended.
#[inline]
pub(in crate::hosted) fn cpu_time(thread: ThreadId) -> Option<u64> {
    unix::read_clock(cpu_clock(thread))
}

/// A thread's CPU time as the kernel's tick counts it: one jiffy for each that found it running.
pub(super) fn ticked_time(thread: ThreadId) -> Option<u64> {
    unix::read_clock(clock(thread, TICKS))
}

impl ThreadState {
    /// Prepares for a thread that is new to slot `index`. Returns its CPU time, unless it has ended.
    pub(in crate::hosted) fn attach(
        &self,
        session: &Session,
        index: usize,
        thread: ThreadId,
    ) -> Option<u64> {
        let cpu = cpu_time(thread)?;
        self.stack.reset();
        self.meter.reset();
        self.watch.reset();
        self.samples.store(0, Relaxed);
        if session.settings.clock == Clock::Cpu {
            self.timer.create(session, index, thread);
        }
        Some(cpu)
    }

    /// The slot can now be found by the signal handler and the profiler thread.
    pub(in crate::hosted) fn enrolled(&self, session: &Session, thread: ThreadId) {
        self.set_timer(session, thread);
    }

    pub(in crate::hosted) fn detach(&self) {
        self.timer.delete();
    }

    pub(in crate::hosted) fn cpu_time(&self, thread: ThreadId) -> Option<u64> {
        cpu_time(thread)
    }

    pub(in crate::hosted) fn name(&self, thread: ThreadId) -> Option<String> {
        procfs::name(thread)
    }

    /// CPU time that has been seen and not yet given to a sample; negative if given too early.
    pub(in crate::hosted) fn take_debt(&self) -> i64 {
        self.meter.take_debt()
    }

    /// Runs the timer while sampling is on and the thread is not being signalled directly.
    pub(super) fn set_timer(&self, session: &Session, thread: ThreadId) {
        self.timer.set(session, || {
            let runs = session.is_awake() && !self.meter.is_steady();
            if runs {
                self.meter.start_counting_ticks(thread);
            }
            runs
        });
    }
}
