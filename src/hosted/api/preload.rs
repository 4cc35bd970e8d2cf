//! What the C library needs of this crate beyond its public interface. It is not stable.

use core::fmt;
use core::sync::atomic::Ordering::SeqCst;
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

/// Says that every thread will call [`thread_started`].
pub fn expect_threads() {
    session::with(|session| session.schedule.may_doze.store(true, SeqCst));
}

/// The program has a use of its own for the sampling signal. Safe in a signal handler.
#[cfg(target_os = "linux")]
pub fn leave_signal() {
    if crate::hosted::os::leave_signal() {
        session::with(|session| session.recorder.wake_profiler_thread());
    }
}

#[cfg(target_os = "linux")]
pub use crate::hosted::os::{BLANKET, may_stay_unblocked};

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

/// Ends the profiler if the caller is the program's only thread, and waits until the kernel knows of
/// no other. Returns the lineage with which a new one goes on in the same file.
#[cfg(target_os = "linux")]
pub fn end_for_single_thread() -> Option<Lineage> {
    use crate::hosted::os::threads_of_program;
    let lineage =
        session::with(|session| session.can_be_waited_for().then_some(session.settings.lineage))??;
    threads_of_program().is_none_or(|threads| threads == 1).then_some(())?;
    let own = session::with(|session| session.own_threads())?;
    let _ = session::end(None);
    for _ in
        (0..2000).take_while(|_| own.iter().any(|&thread| PLATFORM.own_cpu_time(thread).is_some()))
    {
        std::thread::sleep(Duration::from_micros(500));
    }
    Some(if matches!(lineage, Lineage::First | Lineage::Successor) {
        Lineage::Successor
    } else {
        Lineage::Descendant
    })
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
