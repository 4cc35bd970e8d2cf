//! Asking one of the profiler's threads to do something, and waiting for it.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use crate::hosted::platform::Platform;

/// Asking takes no lock and allocates nothing, so it is safe in a signal handler. Several callers
/// may be served at once.
#[derive(Default)]
pub struct Job {
    asked: AtomicU32,
    done: AtomicU32,
}

impl Job {
    /// Calls `wake`, and waits until the job is done. False if it `is_futile` or takes too long:
    /// the caller may hold a lock that the work needs.
    pub fn ask(
        &self,
        platform: &'static dyn Platform,
        timeout: Duration,
        wake: impl FnOnce(),
        is_futile: impl Fn() -> bool,
    ) -> bool {
        let ticket = self.asked.fetch_add(1, SeqCst);
        wake();
        let is_done = |done: u32| done.wrapping_sub(ticket) as i32 > 0;
        platform.wait_until(&self.done, timeout, |done| is_done(done) || is_futile());
        is_done(self.done.load(SeqCst))
    }

    /// Does `work` if it has been asked for.
    pub fn serve(&self, platform: &'static dyn Platform, work: impl FnOnce()) {
        let asked = self.asked.load(SeqCst);
        if asked != self.done.load(SeqCst) {
            work();
            self.done.store(asked, SeqCst);
            platform.wake(&self.done);
        }
    }
}
