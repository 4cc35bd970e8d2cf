//! A system that runs scripts. Time passes only while the profiler thread waits or calls into it.

use core::ffi::CStr;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};
use std::alloc::{self, Layout};
use std::boxed::Box;
use std::fs::File;
use std::io;
use std::path::Path;
use std::string::String;
use std::vec::Vec;

use super::program::{Activity, Script};
use super::{MICRO, MILLI};
use crate::hosted::accounting::{PcKind, RunState, ThreadStatus};
use crate::hosted::error::Error;
use crate::hosted::os::suspend::{Thread, Threads};
use crate::hosted::platform::{Copied, Hooks, Platform, Process, ThreadFinder, ThreadRegisters};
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

pub struct Machine {
    scripts: Vec<Script>,
    now: AtomicU64,
    suspensions: AtomicU64,
}

impl Machine {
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

pub struct Finder<M>(pub &'static Machine, pub M);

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
        Some(Handle { machine: self.0, script: &self.0.scripts[thread.0 - 1], _model: self.1 })
    }
}

pub struct Handle<M> {
    machine: &'static Machine,
    script: &'static Script,
    _model: M,
}

impl<M: Model> Thread for Handle<M> {
    fn status(&self) -> Option<ThreadStatus> {
        let now = self.machine.spend(M::READING_NANOS);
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
        self.machine.suspensions.fetch_add(1, Relaxed);
        self.machine.spend(M::SUSPENSION_NANOS);
        Ok(())
    }

    fn resume(&self) -> Result<(), SysError> {
        Ok(())
    }

    fn registers(&self) -> Result<ThreadRegisters, SysError> {
        let activity = self.script.doing_at(self.machine.now().0).ok_or(SysError::ThreadGone)?;
        Ok(ThreadRegisters::at(activity.pc(), 0x1000))
    }

    unsafe fn copy_stack(&self, _: usize, _: &mut [u8]) -> Copied {
        Copied::default()
    }
}

impl Platform for Machine {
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

    unsafe fn copy_own_stack(&self, _: usize, _: &mut [u8]) -> Copied {
        unreachable!("no simulated thread calls the profiler")
    }

    fn errno(&self) -> i32 {
        0
    }

    fn set_errno(&self, _: i32) {}

    fn install(&self, _: &'static Hooks, _: bool) -> Result<(), Error> {
        unreachable!("there is no session")
    }

    fn spawn(&self, _: &'static CStr, _: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        unreachable!("there is no session")
    }
}

fn pages(len: usize) -> Layout {
    Layout::from_size_align(len.max(1), 4096).expect("the tests ask for little")
}

// SAFETY: `map` gives zeroed memory from the allocator, aligned to a page.
unsafe impl Process for Machine {
    fn process_cpu_time(&self) -> u64 {
        self.scripts.iter().map(|script| script.cpu_at(self.now().0)).sum()
    }

    fn map(&self, len: usize) -> Option<NonNull<u8>> {
        // SAFETY: the size is not zero.
        NonNull::new(unsafe { alloc::alloc_zeroed(pages(len)) })
    }

    unsafe fn unmap(&self, start: NonNull<u8>, len: usize) {
        // SAFETY: the caller vouches that `map` gave it, so it has this layout.
        unsafe { alloc::dealloc(start.as_ptr(), pages(len)) };
    }

    fn write_to_stderr(&self, bytes: &[u8]) {
        panic!("the profiler said {}", String::from_utf8_lossy(bytes))
    }

    fn claim_file(&self, _: &File) -> bool {
        unreachable!("there is no output")
    }

    fn keep_file(&self, _: File, _: &Path) -> Box<dyn io::Write + Send> {
        unreachable!("there is no output")
    }

    fn open_stream(&self, _: &Path) -> io::Result<Box<dyn io::Write + Send>> {
        unreachable!("there is no output")
    }
}
