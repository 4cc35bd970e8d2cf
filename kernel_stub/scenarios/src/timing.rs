//! Time that a naive timer gets wrong.

use kernel_stub::lock::without_interrupts;
use kernel_stub::profiling::{self, PROFILER, SAMPLER, timer_config};
use kernel_stub::thread::{self, Job};
use kernel_stub::timer::{self, Source, TICK};
use kernel_stub::{arch, exit, options, println};
use tickprof::{Config, ThreadId};

use crate::common::{MILLISECOND, named_work, profile, sleep, work_until};

named_work!(with_interrupts_off, with_interrupts_on, first_part_of_tick, rest_of_tick);

/// Half of all time with interrupts masked, in stretches of several sampling intervals.
pub fn masked() {
    const STRETCH: u64 = 3300 * MILLISECOND / 1000;
    let start = arch::now();
    profile(10_000, || {
        without_interrupts(|| with_interrupts_off(arch::now() + STRETCH));
        with_interrupts_on(arch::now() + STRETCH);
    });
    println!("milliseconds={}", (arch::now() - start) / MILLISECOND);
}

/// Like [`masked`] under an ordinary timer, but starting paused, and paused for half of all time.
pub fn masked_after_pauses() {
    let config = timer_config().paused(true).stop_after(1500);
    profiling::start_from_timer(Source::Timer, config).unwrap();
    let mut running = 0;
    while !PROFILER.status().stopped_at_limit() {
        work_until(arch::now() + 200 * MILLISECOND);
        PROFILER.resume().unwrap();
        let start = arch::now();
        while arch::now() < start + 200 * MILLISECOND && PROFILER.is_running() {
            with_interrupts_on(arch::now() + 10 * MILLISECOND);
            without_interrupts(|| with_interrupts_off(arch::now() + 5 * MILLISECOND));
            with_interrupts_on(arch::now() + 5 * MILLISECOND);
        }
        running += arch::now() - start;
        PROFILER.pause();
    }
    println!("milliseconds={}", running / MILLISECOND);
}

/// Busy for a quarter of the time.
pub fn idle() {
    profiling::start_from_timer(Source::Timer, timer_config().stop_after(8000)).unwrap();
    while PROFILER.is_running() {
        work_until(arch::now() + 5 * MILLISECOND);
        sleep(15 * MILLISECOND);
    }
}

/// A task that runs for the first 30% of every scheduler tick, sampled at the tick's own rate.
pub fn in_step() {
    if options::text("way") == Some("periodic") {
        PROFILER.init(timer_config().stop_after(options::number("samples").unwrap())).unwrap();
        exit::at_exit(Job::new(|| profiling::dump(&PROFILER)));
        timer::start_sampling(Source::Timer, |frame| {
            profiling::on_timer(&PROFILER, frame);
            // The first sample falls on a tick. The others fall between two.
            if PROFILER.status().samples() == 1 { TICK / 2 } else { TICK }
        });
    } else {
        options::start_profiler(5000);
    }
    while PROFILER.is_running() {
        // The task gets the CPU once the tick's own trap is over.
        let start = arch::now();
        first_part_of_tick(start + TICK * 3 / 10);
        rest_of_tick((start + 1).next_multiple_of(TICK));
    }
}

/// The profiler thread's only target ends.
pub fn target_ends() {
    SAMPLER.init(Config::new()).unwrap();
    assert!(SAMPLER.init(Config::new()).is_err());
    SAMPLER.unwatch(ThreadId(thread::ThreadId::current().0 as usize));
    let target = thread::spawn("short-lived", || work_until(arch::now() + 100 * MILLISECOND));
    SAMPLER.watch(ThreadId(target.0 as usize)).unwrap();
    sleep(2000 * MILLISECOND);
    println!("signals={}", thread::signals_sent());
}
