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
        const BETWEEN_CHECKS: Duration = Duration::from_millis(20);
        let (ticket, deadline) = (self.asked.fetch_add(1, SeqCst), platform.after(timeout));
        wake();
        loop {
            let done = self.done.load(SeqCst);
            if done.wrapping_sub(ticket) as i32 > 0 {
                return true;
            }
            if is_futile() || platform.now() >= deadline {
                return false;
            }
            platform.wait(&self.done, done, Some(platform.after(BETWEEN_CHECKS).min(deadline)));
        }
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
