//! A thread's own POSIX timer on its CPU clock. It fires only at a kernel tick that finds the thread
//! running, and its signal arrives on the way back to user mode, so it interrupts no system call.

use core::ffi::c_int;
use core::ptr;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::{System, handler, thread};
use crate::hosted::session::Session;
use crate::hosted::unix::timespec;
use crate::random::{Random, fold};
use crate::{Sys, ThreadId};

/// The kernel's id of the timer. The lock keeps a deleted id, which the program may get next,
/// from being set.
#[derive(Default)]
pub(super) struct CpuTimer(SpinMutex<Option<c_int>>);

impl CpuTimer {
    fn lock(&self) -> SpinMutexGuard<'_, Option<c_int>> {
        loop {
            match self.0.try_lock() {
                Some(timer) => return timer,
                None => std::thread::yield_now(),
            }
        }
    }

    /// The kernel may refuse, for there is a limit on timers. `exists` then says so.
    pub(super) fn create(&self, session: &Session, index: usize, thread: ThreadId) {
        let mut id: c_int = 0;
        // SAFETY: zero is a valid `sigevent`, and both it and `id` outlive the call.
        let created = unsafe {
            let mut event: libc::sigevent = core::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = thread.0 as c_int;
            event.sigev_signo = session.settings.signal;
            event.sigev_value.sival_ptr =
                ptr::without_provenance_mut(handler::token(session, index));
            libc::syscall(libc::SYS_timer_create, thread::cpu_clock(thread), &event, &mut id) == 0
        };
        *self.lock() = created.then_some(id);
    }

    pub(super) fn exists(&self) -> bool {
        self.lock().is_some()
    }

    pub(super) fn delete(&self) {
        if let Some(id) = self.lock().take() {
            // SAFETY: the timer is this one's own.
            unsafe { libc::syscall(libc::SYS_timer_delete, id) };
        }
    }

    /// Starts or stops the timer. `should_run` is asked under the lock, so the last answer holds.
    pub(super) fn set(&self, session: &Session, should_run: impl FnOnce() -> bool) {
        if let Some(id) = *self.lock() {
            match should_run() {
                true => arm(session, id, 0),
                false => set_time(id, 0, 0),
            }
        }
    }

    /// From the signal handler: makes the next interval a random one, where it is longer than a tick.
    pub(super) fn jitter(&self, session: &Session) {
        let period = session.period_nanos();
        if period > session.os.jiffy_nanos
            && let Some(timer) = self.0.try_lock()
            && let Some(id) = timer.filter(|_| session.is_awake())
        {
            arm(session, id, period / 2);
        }
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        self.delete();
    }
}

/// Sets the timer to fire at every tick, or at a lower rate after `least` and up to a period more.
fn arm(session: &Session, id: c_int, least: u64) {
    const EVERY_TICK_NANOS: u64 = 50_000;
    let (period, jiffy) = (session.period_nanos(), session.os.jiffy_nanos);
    if period <= jiffy {
        return set_time(id, EVERY_TICK_NANOS, EVERY_TICK_NANOS);
    }
    let random = Random(fold(id as u32, System.now().0 as usize)).below(period as u32);
    // It fires at the first tick after that, which is half a jiffy later on average.
    set_time(
        id,
        (least + u64::from(random)).saturating_sub(jiffy / 2).max(EVERY_TICK_NANOS),
        period,
    );
}

fn set_time(id: c_int, first: u64, interval: u64) {
    let time = libc::itimerspec { it_value: timespec(first), it_interval: timespec(interval) };
    // SAFETY: `time` outlives the call, and the caller holds the timer's lock.
    unsafe {
        libc::syscall(libc::SYS_timer_settime, id, 0, &time, ptr::null_mut::<libc::itimerspec>())
    };
}
