//! What interrupts a thread, and on which clock.

use std::string::String;
use std::vec::Vec;

use crate::hosted::accounting::Resolution;
use crate::hosted::error::Error;
use crate::hosted::internals::{Fallback, SourceKind, Tick};
use crate::{Nanos, ThreadId};

/// What samples are spread evenly over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// CPU time, that in system calls included.
    #[default]
    Cpu,
    /// Real time. A blocked thread shows where it waits.
    Wall,
}

/// What interrupts a thread on Linux. Windows and macOS always suspend it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// `Events` where the kernel allows them and no seccomp filter is in force, else `Timers`.
    #[default]
    Auto,
    /// A perf event for each busy thread's user time, and its CPU timer for its system time.
    Events,
    /// CPU timers alone. The rate is at most that of the kernel's tick, commonly 250 Hz.
    Timers,
    /// The profiler thread signals a running thread. That can cut its system calls short.
    Signals,
}

/// Lists the threads of the process.
pub trait ThreadFinder {
    /// The least time between two checks for new threads.
    const SHORTEST_INTERVAL_NANOS: u64;

    /// A cheap check, which may miss one thread ending while another starts.
    fn may_have_changed(&mut self) -> bool;

    /// Adds every thread to `threads`, or fails.
    fn list(&mut self, threads: &mut Vec<ThreadId>) -> Option<()>;

    /// `others` is the last listing without the profiler's two threads.
    fn only_own_threads_run(&mut self, others: &[ThreadId]) -> bool;
}

/// Gets samples of threads into the pool. It lives on the profiler thread.
pub trait SampleSource {
    /// What is kept for each thread.
    type Thread;
    type Finder: ThreadFinder;

    fn kind(&self) -> (SourceKind, Fallback);

    fn resolution(&self) -> Resolution;

    /// Whether [`tick`](Self::tick) has anything to do.
    fn needs_ticks(&self) -> bool;

    fn finder(&mut self) -> &mut Self::Finder;

    /// Takes on the thread that has `slot`, unless it has ended.
    fn attach(&mut self, thread: ThreadId, slot: usize) -> Option<Self::Thread>;

    /// `None` once the thread has ended.
    fn cpu_time(&mut self, thread: &Self::Thread) -> Option<u64>;

    fn name(&mut self, thread: &mut Self::Thread) -> Option<String>;

    /// Begins to sample a thread whose CPU clock reads `clock`, of which `behind` is still to be
    /// sampled. Returns how much of that it will make up for.
    fn arm(&mut self, thread: &mut Self::Thread, clock: u64, behind: u64) -> u64;

    fn disarm(&mut self, _thread: &mut Self::Thread) {}

    /// Samples the thread if it is due. Returns whether it is dormant, and can wait for its turn.
    fn tick(&mut self, thread: &mut Self::Thread, tick: Tick) -> bool;

    /// Tries to get the snapshot that the thread's slot asks for, whether or not it is armed.
    fn take_snapshot(&mut self, thread: &mut Self::Thread);

    /// Called for each armed thread in turn, with a reading of its CPU clock.
    fn check(&mut self, _thread: &mut Self::Thread, _clock: u64) {}

    /// Called whenever the profiler thread wakes. Returns whether all threads must be armed afresh.
    /// An error ends the profiling.
    fn maintain(&mut self, now: Nanos) -> Result<bool, Error>;
}
