//! What a session's two threads share with the program's, and reaching it from any of those.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;
use std::io;
use std::string::ToString;
use std::sync::{Arc, Mutex, OnceLock};
use std::vec::Vec;

use super::settings::Settings;
use super::stage::{Lifecycle, Stage};
use super::thread_stacks::ThreadStack;
use crate::ThreadId;
use crate::hosted::capture::{Published, Recorder};
use crate::hosted::error::Error;
use crate::hosted::internals::Core;
use crate::hosted::modules::GeneratedCode;
use crate::hosted::os::{Native, PLATFORM, Process};
use crate::hosted::threads::{Job, ScheduleControl};

/// How long a call waits for one of the profiler's threads.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Every lock of a session is behind this, so a forked child is rid of them by forgetting it.
pub(super) static CURRENT: Published<Session> = Published::new();

/// Runs `work` on the session, if there is one. Safe in a signal handler.
#[inline]
pub fn with<T>(work: impl FnOnce(&Session) -> T) -> Option<T> {
    CURRENT.with(work)
}

/// What the collector can be asked to do. Each first stores all that has been posted.
#[derive(Default)]
pub struct CollectorJobs {
    pub collect: Job,
    pub flush: Job,
    pub clear: Job,
    /// Puts the stacks that have come into `snapshot`.
    pub finish_snapshot: Job,
    /// Ends the dump. What is sampled later goes into one that continues it.
    pub end_dump: Job,
}

pub struct Session {
    /// Tells it from earlier ones.
    pub serial: usize,
    pub settings: Settings,
    pub recorder: Arc<Recorder>,
    pub generated: Mutex<GeneratedCode>,
    pub schedule: ScheduleControl,
    pub collector: CollectorJobs,
    pub snapshot: Mutex<Option<Vec<ThreadStack>>>,
    pub(super) lifecycle: Lifecycle,
    /// The ids of the profiler thread and the collector, once they run.
    pub(super) own_threads: [AtomicUsize; 2],
    /// Why it could not start, until that has been told.
    pub(super) failure_to_start: OnceLock<Mutex<Option<Error>>>,
    /// Why the profiler thread has stopped. It has no standard error, so the collector says it.
    pub(super) failure_to_sample: OnceLock<Error>,
    pub(super) failure_to_write: OnceLock<Error>,
}

impl Session {
    #[inline]
    pub fn core(&self) -> Core<'_> {
        self.recorder.core()
    }

    pub fn is_closing(&self) -> bool {
        self.lifecycle.has_reached(Stage::Closing)
    }

    /// Whether the caller can wait for the profiler's threads: it is not one of them, nor in a child
    /// that was made without `fork`'s hooks, and so without those threads.
    pub fn can_be_waited_for(&self) -> bool {
        let caller = PLATFORM.current_thread().0;
        self.settings.process == std::process::id()
            && self.own_threads.iter().all(|thread| thread.load(SeqCst) != caller)
    }

    pub fn own_threads(&self) -> [ThreadId; 2] {
        self.own_threads.each_ref().map(|thread| ThreadId(thread.load(SeqCst)))
    }

    pub fn wake_threads(&self) {
        self.recorder.wake_profiler_thread();
        self.recorder.wake_collector();
    }

    /// Stops sampling for good, and has the collector complete the profile.
    pub(super) fn close(&self) {
        self.lifecycle.advance(Stage::Closing);
        self.wake_threads();
    }

    /// Has one of the two threads do a job, and waits for it. Safe in a signal handler.
    pub fn ask(&self, job: &Job) -> Result<(), Error> {
        self.ask_within(job, TIMEOUT)
    }

    pub fn ask_within(&self, job: &Job, timeout: Duration) -> Result<(), Error> {
        let is_over = || self.lifecycle.has_reached(Stage::Written);
        let ask = || job.ask(PLATFORM, timeout, || self.wake_threads(), is_over);
        if (self.can_be_waited_for() && Native::keeping_errno(ask)) || is_over() {
            return Ok(());
        }
        let source = io::ErrorKind::TimedOut.into();
        Err(Error::System { operation: "get an answer from the profiler's threads", source })
    }

    /// The first failure to write, if there has been one. Safe in a signal handler unless it is
    /// wanted `in_detail`, which takes an allocation.
    pub fn written(&self, in_detail: bool) -> Result<(), Error> {
        let Some(Error::Output { path, source }) = self.failure_to_write.get() else {
            return Ok(());
        };
        Err(match in_detail {
            true => Error::Output {
                path: path.clone(),
                source: io::Error::new(source.kind(), source.to_string()),
            },
            false => Error::Output { path: None, source: source.kind().into() },
        })
    }
}
