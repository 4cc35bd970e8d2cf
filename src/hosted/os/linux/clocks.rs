//! A thread's CPU clocks. Each reading is `None` once the thread has ended.

use crate::ThreadId;
use crate::hosted::accounting::TickedTime;
use crate::hosted::os::unix::read_clock;

// The kinds of CPU clock, as the kernel numbers them.
const ALL_TICKS: libc::clockid_t = 0;
const USER_TICKS: libc::clockid_t = 1;
const EXACT: libc::clockid_t = 2;
const OF_A_THREAD: libc::clockid_t = 4;

fn clock(thread: ThreadId, kind: libc::clockid_t) -> libc::clockid_t {
    !(thread.0 as libc::clockid_t) << 3 | OF_A_THREAD | kind
}

pub fn cpu_clock(thread: ThreadId) -> libc::clockid_t {
    clock(thread, EXACT)
}

#[inline]
pub fn cpu_time(thread: ThreadId) -> Option<u64> {
    read_clock(cpu_clock(thread))
}

pub fn ticked_time(thread: ThreadId) -> Option<TickedTime> {
    let all = read_clock(clock(thread, ALL_TICKS))?;
    let system = all.saturating_sub(read_clock(clock(thread, USER_TICKS))?);
    Some(TickedTime { all, system, clock: cpu_time(thread)? })
}

/// The length of the kernel's tick, which is when CPU timers fire.
pub fn tick_nanos() -> u64 {
    let mut tick = timespec(0);
    // SAFETY: `tick` is valid to write.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut tick) };
    (tick.tv_nsec as u64).max(1_000_000)
}

pub fn timespec(nanos: u64) -> libc::timespec {
    libc::timespec { tv_sec: (nanos / 1_000_000_000) as _, tv_nsec: (nanos % 1_000_000_000) as _ }
}
