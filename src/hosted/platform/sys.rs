//! A platform as the core's profiler thread and mailboxes see it.

use core::sync::atomic::AtomicU32;

use super::Platform;
use crate::{Nanos, Sys, SysError, Task, ThreadId};

/// How a thread is signalled depends on the source and on what that keeps for the thread, so each
/// of these is made for one request.
pub struct PlatformSys<'a> {
    platform: &'static dyn Platform,
    signal: &'a (dyn Fn() -> Result<(), SysError> + Sync),
}

impl<'a> PlatformSys<'a> {
    /// For waiting and waking: it has no thread to signal.
    pub fn new(platform: &'static dyn Platform) -> Self {
        Self::signalling(platform, &|| Err(SysError::ThreadGone))
    }

    pub fn signalling(
        platform: &'static dyn Platform,
        signal: &'a (dyn Fn() -> Result<(), SysError> + Sync),
    ) -> Self {
        Self { platform, signal }
    }
}

impl Sys for PlatformSys<'_> {
    fn now(&self) -> Nanos {
        self.platform.now()
    }

    fn current_thread(&self) -> ThreadId {
        self.platform.current_thread()
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        self.platform.wait(word, expected, deadline);
    }

    fn wake(&self, word: &AtomicU32) {
        self.platform.wake(word);
    }

    fn signal(&self, _: ThreadId) -> Result<(), SysError> {
        (self.signal)()
    }

    /// The session starts the profiler thread, and runs the core's loop on it.
    fn spawn(&self, _: Task) -> Result<(), SysError> {
        Err(SysError::Other(0))
    }
}
