//! What the C library needs of this crate beyond its public interface. It is not stable.

use core::fmt;
use core::time::Duration;

use super::{Builder, call};
use crate::Registers;
use crate::hosted::error::Error;
#[cfg(unix)]
pub use crate::hosted::os::file_of;
use crate::hosted::os::{Native, PLATFORM, Process, System, ThreadState, unsampled};
use crate::hosted::session;
pub use crate::hosted::session::Lineage;

/// Short, since the caller may be in a signal handler, and hold a lock that the collector needs.
const TIMEOUT: Duration = Duration::from_secs(3);

pub fn with_lineage(mut builder: Builder, lineage: Lineage) -> Builder {
    builder.lineage = lineage;
    builder
}

/// Whether this process runs under `tickprof record`, and if so whether it can still join.
pub fn can_join_recording() -> Option<bool> {
    session::Recording::get().map(session::Recording::is_open)
}

/// One line on standard error, if descriptor 2 still is that.
pub fn say(message: fmt::Arguments<'_>) {
    Native::say(message);
}

/// A snapshot for the profile alone. Safe in a signal handler.
#[inline(never)]
pub fn snapshot() -> Result<(), Error> {
    let registers = Registers::here();
    // SAFETY: the registers are this function's.
    call(|session| unsafe { super::snapshot::take(session, registers) })
}

/// Whether a thread that the caller starts is the program's, and will be sampled.
pub fn samples_new_threads() -> bool {
    session::with(|session| !session.is_closing()) == Some(true) && !ThreadState::get().is_own_work
}

pub fn sampling_signal() -> Option<i32> {
    Native::sampling_signal()
}

/// Has the calling thread armed now, and not when it is found. The wait for that is bounded, and on
/// a crowded machine it is what lets the profiler thread run.
pub fn thread_started() {
    /// Among dozens of busy threads, the profiler thread can wait a tenth of a second for a CPU.
    const TIMEOUT: Duration = Duration::from_millis(200);
    session::with(|session| {
        if session.core().is_running() {
            unsampled(|| session.recorder.slots.enroll(PLATFORM.current_thread()));
            let wake = || session.recorder.wake_profiler_thread();
            session.schedule.adopt.ask(PLATFORM, TIMEOUT, wake, || session.is_closing());
        }
    });
}

/// Completes the profile of a process that is about to end. Safe in a signal handler.
pub fn before_exit() {
    session::complete_within(TIMEOUT, false);
}

/// Ends the dump before `exec` is called. If that returns, sampling goes on in another.
pub fn around_exec<T>(exec: impl FnOnce() -> T) -> T {
    // A child of `vfork` shares this memory, so nothing in it may be left changed by a successful call.
    let was_started = session::with(|session| {
        let is_ours = session.can_be_waited_for() && !session.is_closing();
        let was_started =
            is_ours && (session.core().is_running() || session.core().status().is_paused());
        if is_ours {
            session.core().stop();
            let jobs = [&session.schedule.close_accounts, &session.collector.end_dump];
            let _ = jobs.into_iter().try_for_each(|job| session.ask_within(job, TIMEOUT));
        }
        was_started
    });
    let result = exec();
    if was_started == Some(true) {
        Native::keeping_errno(|| _ = super::start());
        // What the program does before its threads are armed again would be in no account.
        session::with(|session| _ = session.ask_within(&session.schedule.report, TIMEOUT));
    }
    result
}
