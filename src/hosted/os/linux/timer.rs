//! A thread's own POSIX timer on its CPU clock. It fires only at a kernel tick that finds the thread
//! running, and its signal is raised on the way back to user mode, so it interrupts no system call.

use core::ffi::{CStr, c_int};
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

/// Whether this kernel raises a timer's signal inside a system call, which that can cut short.
pub fn cuts_calls_short() -> bool {
    // SAFETY: zero is a valid `utsname`, and the call leaves a terminated release in it.
    unsafe {
        let mut about: libc::utsname = core::mem::zeroed();
        libc::uname(&mut about);
        let release = CStr::from_ptr(about.release.as_ptr()).to_str().unwrap_or_default();
        is_before(release, if cfg!(target_arch = "aarch64") { [5, 16] } else { [5, 9] })
    }
}

fn is_before(release: &str, first_harmless: [u32; 2]) -> bool {
    let mut numbers =
        release.split(|of: char| !of.is_ascii_digit()).map_while(|of| of.parse().ok());
    numbers.next().zip(numbers.next()).is_some_and(|(major, minor)| [major, minor] < first_harmless)
}

#[test]
fn a_release_is_compared_by_its_numbers() {
    let releases = ["4.19.0-21-amd64", "5.4.0", "5.8-rc1", "5.9.0", "5.10.0-arm64", "6.1.0", "odd"];
    assert_eq!(
        releases.map(|of| is_before(of, [5, 9])),
        [true, true, true, false, false, false, false]
    );
}
