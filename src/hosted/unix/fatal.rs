//! Completing the profile when a signal ends the program. Only on request.

use core::ffi::{c_int, c_void};
use core::time::Duration;

use super::signals;
use crate::hosted::{Error, lifecycle, os};

const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
const REQUESTS: [c_int; 5] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGABRT];

/// Short, since the dying thread may hold a lock that the collector needs.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn install() -> Result<(), Error> {
    for signal in FAULTS.into_iter().chain(REQUESTS) {
        let action = signals::current(signal);
        // A program that handles a request ends in its own way. But a handler for faults may just
        // look and give up, as Rust's does.
        if action.sa_sigaction == libc::SIG_DFL
            || (signals::has_handler(&action)
                && FAULTS.contains(&signal)
                && !signals::was_taken(signal))
        {
            signals::take_over(signal, on_signal, action.sa_flags & libc::SA_RESTART)?;
        }
    }
    Ok(())
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: these are the system's arguments.
    let was_handled = unsafe { signals::pass_on(signal, info, context) };
    let now = signals::current(signal).sa_sigaction;
    // A handler that was installed later may call this one, and goes on when it returns.
    let is_fatal = now == libc::SIG_DFL || (!was_handled && now == on_signal as *const () as usize);
    if is_fatal {
        os::keeping_errno(|| lifecycle::complete_within(PATIENCE));
        // SAFETY: both are safe in a signal handler. The signal is blocked until this returns.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
