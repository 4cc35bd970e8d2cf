//! The least that sampling by signal can cost: a perf event for each thread, as tickprof has, and a
//! handler that does nothing but count.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Result;
use super::contenders::Finish;

static PERIOD_NANOS: AtomicU64 = AtomicU64::new(0);
static HANDLED: AtomicU64 = AtomicU64::new(0);

extern "C" fn handler(_: libc::c_int) {
    HANDLED.fetch_add(1, Relaxed);
}

pub fn start(rate: u32) -> Result<Finish> {
    // SAFETY: the handler only touches an atomic.
    unsafe { libc::signal(libc::SIGURG, handler as *const () as usize) };
    PERIOD_NANOS.store(1_000_000_000 / u64::from(rate), Relaxed);
    start_on_this_thread();
    Ok(Box::new(|| Ok(HANDLED.load(Relaxed))))
}

/// It does nothing unless the floor is the contender.
pub fn start_on_this_thread() {
    const SOFTWARE_EVENT_OF_64_BYTES: u64 = 64 << 32 | 1;
    const TASK_CLOCK: u64 = 1;
    const USER_MODE_ONLY: u64 = 0b11 << 5;
    const F_SETSIG: i32 = 10;
    const F_SETOWN_EX: i32 = 15;
    let period = PERIOD_NANOS.load(Relaxed);
    if period == 0 {
        return;
    }
    let attributes = [SOFTWARE_EVENT_OF_64_BYTES, TASK_CLOCK, period, 0, 0, USER_MODE_ONLY, 0, 0];
    // SAFETY: the arrays have the layouts of a `perf_event_attr` and an `f_owner_ex`.
    unsafe {
        let event =
            libc::syscall(libc::SYS_perf_event_open, &attributes, 0, -1, -1, 0_usize) as i32;
        assert!(event >= 0, "cannot open a perf event: {}", io::Error::last_os_error());
        libc::fcntl(event, F_SETOWN_EX, &[0, libc::gettid()]);
        libc::fcntl(event, F_SETSIG, libc::SIGURG);
        libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC);
    }
}
