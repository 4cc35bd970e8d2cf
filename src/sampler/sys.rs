//! All that the profiler thread knows of the system.

use crate::word::AtomicU32;
use crate::{Nanos, ThreadId};

/// The system calls that the profiler thread is built on.
///
/// The profiler thread must run as soon as its deadline passes, ahead of its targets: a timer
/// interrupt has to preempt into it. [`Sampler`](crate::Sampler) shows a whole port.
pub trait Sys: Sync {
    /// Reads a monotonic clock. Also called from the signal handler.
    fn now(&self) -> Nanos;

    /// The thread that is running. Also called from the signal handler.
    fn current_thread(&self) -> ThreadId;

    /// Sleeps until `word` is woken or `deadline` has passed, unless `word` is not `expected`. The
    /// check and going to sleep are one step, as with a futex. It may return early.
    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>);

    /// Wakes whoever waits on `word`. Also called from the signal handler, and from wherever the
    /// profiler is started, stopped, paused or resumed.
    fn wake(&self, word: &AtomicU32);

    /// Makes `thread` call [`Sampler::post`](crate::Sampler::post) with its interrupted registers,
    /// before it runs any more of its own code. It does not wait for that. Where there are no
    /// signals, suspend the thread, post on its behalf and resume it.
    fn signal(&self, thread: ThreadId) -> Result<(), SysError>;

    /// Runs `task` on a new thread, which ends when the task returns.
    fn spawn(&self, task: Task) -> Result<(), SysError>;

    /// Runs `task` when the program or kernel exits. The default, for one that never does, is to
    /// do nothing.
    fn at_exit(&self, task: Task) -> Result<(), SysError> {
        let _ = task;
        Ok(())
    }
}

/// Why a call into [`Sys`] failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SysError {
    /// The thread has ended. It will not be signalled again.
    ThreadGone,
    /// Anything else, with the system's own error number.
    Other(i32),
}

impl SysError {
    pub(crate) fn during(self, operation: &'static str) -> crate::Error {
        let code = if let Self::Other(code) = self { code } else { 0 };
        crate::Error::System { operation, code }
    }
}

/// Work that the profiler hands to the system: a function and one word.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    entry: unsafe extern "C" fn(usize),
    argument: usize,
}

/// What a [`Task`] does with its subject.
pub(crate) trait Job<T> {
    fn run(subject: &'static T);
}

impl Task {
    pub(crate) fn new<T: Sync, J: Job<T>>(subject: &'static T) -> Self {
        unsafe extern "C" fn entry<T: 'static, J: Job<T>>(argument: usize) {
            // SAFETY: the argument that goes with this entry is a `&'static T`, and `T` is `Sync`.
            J::run(unsafe { &*core::ptr::with_exposed_provenance(argument) });
        }
        Self { entry: entry::<T, J>, argument: core::ptr::from_ref(subject).expose_provenance() }
    }

    /// Does the work.
    pub fn run(self) {
        // SAFETY: `new` made the two for each other.
        unsafe { (self.entry)(self.argument) }
    }

    /// The function and its argument, for a system whose threads start that way. It is safe to
    /// call the one with the other, on any thread.
    pub fn into_raw(self) -> (unsafe extern "C" fn(usize), usize) {
        (self.entry, self.argument)
    }
}
