//! A thread's own POSIX timer on its CPU clock. It fires only at a kernel tick that finds the thread
//! running, and its signal is raised on the way back to user mode, so it interrupts no system call.

use core::ffi::c_int;
use core::ptr;

use super::clocks::{cpu_clock, timespec};
use crate::ThreadId;

/// It fires at every such tick until it is dropped.
pub struct CpuTimer(c_int);

impl CpuTimer {
    /// The kernel may refuse, for there is a limit on timers.
    pub fn start(thread: ThreadId, signal: c_int, token: usize) -> Option<Self> {
        let (mut id, soon) = (0, timespec(1000));
        let time = libc::itimerspec { it_value: soon, it_interval: soon };
        // SAFETY: zero is a valid `sigevent`, and it, `id` and `time` outlive the calls.
        unsafe {
            let mut event: libc::sigevent = core::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = thread.0 as c_int;
            event.sigev_signo = signal;
            event.sigev_value.sival_ptr = ptr::without_provenance_mut(token);
            (libc::syscall(libc::SYS_timer_create, cpu_clock(thread), &event, &mut id) == 0).then(
                || {
                    libc::syscall(libc::SYS_timer_settime, id, 0, &time, 0_usize);
                    Self(id)
                },
            )
        }
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is this one's own.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}
