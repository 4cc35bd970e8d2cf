//! Completing the profile when a signal ends the program. Only on request.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use super::signals::{self, Delivery};
use crate::hosted::error::Error;
use crate::hosted::os::HOOKS;

const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
const REQUESTS: [c_int; 5] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGABRT];

/// Short, since the dying thread may hold a lock that the collector needs.
const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) fn install() -> Result<(), Error> {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    let is_first = !IS_INSTALLED.swap(true, SeqCst);
    for signal in FAULTS.into_iter().chain(REQUESTS) {
        let action = signals::current(signal);
        // A program that handles a request ends in its own way. But a handler for faults may just
        // look and give up, as Rust's does.
        if action.sa_sigaction == libc::SIG_DFL
            || (is_first && signals::has_handler(&action) && FAULTS.contains(&signal))
        {
            // On the signal stack where there is one, since the thread's own may have overflowed.
            let flags = |old: &libc::sigaction| libc::SA_ONSTACK | old.sa_flags & libc::SA_RESTART;
            signals::take_over(signal, on_signal, flags)?;
        }
    }
    Ok(())
}

fn on_signal(delivery: &Delivery) {
    let was_handled = delivery.pass_on();
    let now = signals::current(delivery.signal);
    // A handler that was installed later may call this one, and goes on when it returns.
    if now.sa_sigaction == libc::SIG_DFL || (!was_handled && signals::is_ours(&now)) {
        HOOKS.get().inspect(|hooks| (hooks.complete)(TIMEOUT, true));
        // SAFETY: both are safe in a signal handler. The signal is blocked until this returns.
        unsafe {
            libc::signal(delivery.signal, libc::SIG_DFL);
            libc::raise(delivery.signal);
        }
    }
}
