//! The least that sampling by signal can cost: a thread that wakes on time and signals the calling
//! thread, as the profiler thread does, and a handler that does nothing but count.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::contenders::Finish;

static HANDLED: AtomicU64 = AtomicU64::new(0);

extern "C" fn handler(_: libc::c_int) {
    HANDLED.fetch_add(1, Relaxed);
}

pub fn start(rate: u32) -> Finish {
    // SAFETY: the handler only touches an atomic.
    let (process, target) = unsafe {
        libc::signal(libc::SIGURG, handler as *const () as usize);
        (libc::getpid(), libc::gettid())
    };
    thread::spawn(move || {
        // SAFETY: takes plain numbers.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1_usize) };
        let mut deadline = Instant::now();
        loop {
            deadline = (deadline + Duration::from_secs(1) / rate).max(Instant::now());
            thread::sleep(deadline.saturating_duration_since(Instant::now()));
            // SAFETY: takes plain numbers.
            unsafe { libc::syscall(libc::SYS_tgkill, process, target, libc::SIGURG) };
        }
    });
    Box::new(|| Ok(HANDLED.load(Relaxed)))
}
