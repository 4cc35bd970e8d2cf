//! Ways to use CPU time, and to know how much was used.

use std::hint::black_box;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tickprof::hosted;

/// A leaf with no frame. A thousand steps take about a microsecond or two.
#[inline(never)]
pub fn spin(steps: u64) -> u64 {
    (0..steps)
        .fold(steps, |state, step| (state ^ step ^ state >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Declares functions that spin under a name of their own, and that the compiler cannot merge.
macro_rules! spinners {
    ($($name:ident),*) => {$(
        #[inline(never)]
        fn $name(steps: u64) {
            std::hint::black_box((stringify!($name), $crate::work::spin(std::hint::black_box(steps))));
        }
    )*};
}
pub(crate) use spinners;

/// Runs `work`, and adds the CPU time that it took to `total`.
pub fn timed(total: &mut Duration, work: impl FnOnce()) {
    let before = thread_cpu_time();
    work();
    *total += thread_cpu_time() - before;
}

/// Spins until the calling thread has used this much more CPU time.
#[inline(always)]
pub fn burn(millis: u64, spinner: fn(u64)) {
    let until = thread_cpu_time() + Duration::from_millis(millis);
    // The CPU clock takes a system call to read, and never runs ahead of real time.
    while let Some(left) = until.checked_sub(thread_cpu_time()).filter(|left| !left.is_zero()) {
        let started = Instant::now();
        while started.elapsed() < left {
            black_box(spinner)(200_000);
        }
    }
}

/// Repeats `work` until the profiler has stopped at its limit.
#[inline(always)]
pub fn until_stopped(mut work: impl FnMut()) {
    while hosted::is_running() {
        work();
    }
}

pub fn named<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let builder = thread::Builder::new().name(name.into()).stack_size(512 * 1024);
    builder.spawn(work).expect("a thread can be started")
}

/// Spares the wait for the profiler's next listing, in scenarios that are not about finding threads.
pub fn make_this_thread_known() {
    hosted::set_label(None);
}

pub fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().expect("the thread does not panic")
}

pub fn print_micros(name: &str, time: Duration) {
    println!("{name}={}", time.as_micros());
}

#[cfg(unix)]
pub fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(windows)]
pub fn thread_cpu_time() -> Duration {
    unsafe extern "system" {
        fn GetCurrentThread() -> isize;
        fn GetThreadTimes(
            thread: isize,
            start: &mut u64,
            end: &mut u64,
            kernel: &mut u64,
            user: &mut u64,
        ) -> i32;
    }
    let [mut start, mut end, mut kernel, mut user] = [0; 4];
    // SAFETY: each of the four is the size of a `FILETIME`.
    unsafe { GetThreadTimes(GetCurrentThread(), &mut start, &mut end, &mut kernel, &mut user) };
    Duration::from_nanos(100 * (kernel + user))
}
