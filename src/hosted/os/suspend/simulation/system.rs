//! A system that runs scripts. Time passes only while the profiler thread waits or calls into it.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};
use std::boxed::Box;
use std::string::String;
use std::vec::Vec;

use super::program::{Activity, Script};
use super::{MICRO, MILLI};
use crate::hosted::accounting::{PcKind, RunState, ThreadStatus};
use crate::hosted::os::suspend::{Thread, Threads};
use crate::hosted::platform::{Copied, Platform, ThreadFinder, ThreadRegisters};
use crate::{Nanos, SysError, ThreadId};

/// The profiler thread and the collector. A script's id is its index plus one.
pub const OWN_THREADS: [ThreadId; 2] = [ThreadId(usize::MAX), ThreadId(usize::MAX - 1)];

/// How one kind of system differs from another.
pub trait Model: Copy + Sync + 'static {
    /// Where CPU clocks advance in steps, a thread's state is unknown too.
    const CLOCK_STEP: u64;
    const READING_NANOS: u64;
    const SUSPENSION_NANOS: u64;
}

/// Exact clocks, known states and quick calls, as on Windows.
#[derive(Clone, Copy)]
pub struct Exact;

impl Model for Exact {
    const CLOCK_STEP: u64 = 0;
    const READING_NANOS: u64 = MICRO;
    const SUSPENSION_NANOS: u64 = 10 * MICRO;
}

/// Coarse clocks, unknown states and slow calls, as under Wine.
#[derive(Clone, Copy)]
pub struct Coarse;

impl Model for Coarse {
    const CLOCK_STEP: u64 = 10 * MILLI;
    const READING_NANOS: u64 = 40 * MICRO;
    const SUSPENSION_NANOS: u64 = 170 * MICRO;
}

pub struct SimulatedSystem {
    scripts: Vec<Script>,
    now: AtomicU64,
    suspensions: AtomicU64,
}

impl SimulatedSystem {
    pub fn new(scripts: Vec<Script>) -> &'static Self {
        Box::leak(Box::new(Self { scripts, now: 0.into(), suspensions: 0.into() }))
    }

    pub fn suspensions(&self) -> u64 {
        self.suspensions.load(Relaxed)
    }

    /// Returns the time afterwards.
    fn spend(&self, nanos: u64) -> u64 {
        self.now.fetch_add(nanos, Relaxed) + nanos
    }
}

pub struct Finder<M>(pub &'static SimulatedSystem, pub M);

impl<M: Model> ThreadFinder for Finder<M> {
    const SHORTEST_INTERVAL_NANOS: u64 = 10 * MILLI;

    fn may_have_changed(&mut self) -> bool {
        true
    }

    fn list(&mut self, threads: &mut Vec<ThreadId>) -> Option<()> {
        let now = self.0.now().0;
        let living = self.0.scripts.iter().zip(1..).filter(|(it, _)| it.doing_at(now).is_some());
        threads.extend(living.map(|(_, id)| ThreadId(id)));
        Some(())
    }

    fn only_own_threads_run(&mut self, others: &[ThreadId]) -> bool {
        others.is_empty()
    }
}

impl<M: Model> Threads for Finder<M> {
    type Thread = Handle<M>;

    fn clock_step() -> u64 {
        M::CLOCK_STEP
    }

    fn pc_kind(pc: usize) -> PcKind {
        if pc == Activity::BLOCKED_PC { PcKind::Wait } else { PcKind::Program }
    }

    fn open(&mut self, thread: ThreadId) -> Option<Handle<M>> {
        Some(Handle { system: self.0, script: &self.0.scripts[thread.0 - 1], _model: self.1 })
    }
}

pub struct Handle<M> {
    system: &'static SimulatedSystem,
    script: &'static Script,
    _model: M,
}

impl<M: Model> Thread for Handle<M> {
    fn status(&self) -> Option<ThreadStatus> {
        let now = self.system.spend(M::READING_NANOS);
        let state = match self.script.doing_at(now)? {
            _ if M::CLOCK_STEP > 0 => RunState::Unknown { kernel_nanos: 0 },
            Activity::Blocked => RunState::Blocked,
            _ => RunState::Runnable,
        };
        let exact = self.script.cpu_at(now);
        Some(ThreadStatus { cpu_nanos: exact - exact % M::CLOCK_STEP.max(1), state })
    }

    fn name(&self) -> Option<String> {
        None
    }

    fn suspend(&self) -> Result<(), SysError> {
        self.system.suspensions.fetch_add(1, Relaxed);
        self.system.spend(M::SUSPENSION_NANOS);
        Ok(())
    }

    fn resume(&self) -> Result<(), SysError> {
        Ok(())
    }

    fn registers(&self) -> Result<ThreadRegisters, SysError> {
        let activity = self.script.doing_at(self.system.now().0).ok_or(SysError::ThreadGone)?;
        Ok(ThreadRegisters::at(activity.pc(), 0x1000))
    }

    unsafe fn copy_stack(&self, _: usize, _: &mut [u8]) -> Copied {
        Copied::default()
    }
}

impl Platform for SimulatedSystem {
    fn now(&self) -> Nanos {
        Nanos(self.now.load(Relaxed))
    }

    fn current_thread(&self) -> ThreadId {
        OWN_THREADS[0]
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        if word.load(Relaxed) == expected {
            self.now.fetch_max(deadline.expect("nobody else could wake it").0, Relaxed);
        }
    }

    fn wake(&self, _: &AtomicU32) {}

    fn own_cpu_time(&self, _: ThreadId) -> Option<u64> {
        Some(0)
    }

    fn process_cpu_time(&self) -> u64 {
        self.scripts.iter().map(|script| script.cpu_at(self.now().0)).sum()
    }
}
