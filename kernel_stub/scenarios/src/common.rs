//! What many scenarios do.

use core::hint::black_box;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel_stub::arch::{self, TrapFrame};
use kernel_stub::profiling::{self, PROFILER};
use kernel_stub::thread::{self, Job, Priority};
use kernel_stub::{options, workload};
use tickprof::Profiler;

pub const MILLISECOND: u64 = abi::CLOCK_HZ / 1000;

static TICKS: AtomicU64 = AtomicU64::new(0);

/// Samples as the kernel does, and keeps a count of its own.
pub fn counted_tick(profiler: &Profiler, frame: &TrapFrame) -> u64 {
    let is_running = profiler.is_running();
    let interval = profiling::on_timer(profiler, frame);
    TICKS.fetch_add(is_running.into(), Relaxed);
    interval
}

/// How often [`counted_tick`] has found its profiler running.
pub fn ticks() -> u64 {
    TICKS.load(Relaxed)
}

/// Runs the demo's workload for as long as `go_on` says.
pub fn rounds_while(mut go_on: impl FnMut() -> bool) {
    let mut seed = 1;
    while go_on() {
        seed = black_box(workload::round(seed));
    }
}

/// Starts the profiler as the command line asks, and repeats `step` until it has its samples.
pub fn profile(default_samples: usize, mut step: impl FnMut()) {
    options::start_profiler(default_samples);
    while PROFILER.is_running() {
        step();
    }
}

/// Keeps the CPU busy until `deadline`, seldom reading the clock, which is slow to emulate.
#[inline(never)]
pub fn work_until(deadline: u64) {
    while let Some(left @ 1..) = deadline.checked_sub(arch::now()) {
        // Under the tests' `-icount`, this takes about half of the time that is left.
        (0..4 * left).for_each(|step| _ = black_box(step));
    }
}

/// Defines functions that work until a deadline, each under its own name in a profile.
macro_rules! named_work {
    ($($name:ident),+) => {$(
        #[inline(never)]
        fn $name(deadline: u64) {
            $crate::common::work_until(deadline);
            // Keeps the call from becoming a jump, and the functions from being merged.
            core::hint::black_box(stringify!($name));
        }
    )+};
}
pub(crate) use named_work;

pub fn spawn_on(cpu: usize, name: &'static str, entry: fn()) {
    thread::spawn_on(cpu, Priority::Normal, name, Job::new(entry)).expect("the CPU has room");
}

pub fn sleep(time: u64) {
    thread::sleep_until(arch::now() + time);
}
