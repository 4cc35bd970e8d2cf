//! A different job on each of four CPUs, and dumps while they go on sampling.

use core::hint::black_box;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use kernel_stub::profiling::{self, PROFILER, timer_config};
use kernel_stub::{MAX_CPUS, arch, options, println, timer, workload};

use crate::common::{MILLISECOND, counted_tick, sleep, spawn_on, ticks};

/// Samples that each CPU takes of its job between two dumps.
const BATCH: u64 = 200;

static JOB_TICKS: [AtomicU64; MAX_CPUS] = [const { AtomicU64::new(0) }; MAX_CPUS];
static STOP: AtomicBool = AtomicBool::new(false);
static STOPPED: [AtomicBool; MAX_CPUS] = [const { AtomicBool::new(false) }; MAX_CPUS];

pub fn run() {
    let jobs: [fn(); MAX_CPUS] = [job_rounds, job_queens, job_batches, job_counting];
    for (cpu, job) in jobs.into_iter().enumerate() {
        spawn_on(cpu, "job", job);
    }
    // Small rings, so that samples are overwritten while they are being dumped.
    PROFILER.init(timer_config()).and_then(|()| PROFILER.set_capacity_kib(40)).unwrap();
    timer::start_sampling(options::source().unwrap(), |frame| {
        // Each CPU says when it has taken its last sample, which makes the count exact.
        if STOP.load(SeqCst) {
            STOPPED[arch::cpu()].store(true, SeqCst);
            return MILLISECOND;
        }
        JOB_TICKS[arch::cpu()].fetch_add(u64::from(!frame.is_masked()), SeqCst);
        counted_tick(&PROFILER, frame)
    });

    let mut during_dumps = 0;
    for round in 1..=3 {
        while JOB_TICKS.iter().any(|ticks| ticks.load(SeqCst) < round * BATCH) {
            sleep(10 * MILLISECOND);
        }
        if round == 3 {
            STOP.store(true, SeqCst);
            while !STOPPED.iter().all(|stopped| stopped.load(SeqCst)) {
                sleep(MILLISECOND);
            }
        }
        let before = ticks();
        profiling::dump(&PROFILER);
        during_dumps += ticks() - before;
        JOB_TICKS.iter().for_each(|ticks| ticks.store(round * BATCH, SeqCst));
    }
    println!("ticks={} ticks_during_dumps={during_dumps}", ticks());
}

fn job_rounds() {
    loop {
        black_box(workload::round(black_box(1)));
    }
}

fn job_queens() {
    loop {
        black_box(workload::count_queens(black_box(8), 0, 0, 0));
    }
}

fn job_batches() {
    loop {
        black_box(workload::batch(black_box(1), 2));
    }
}

fn job_counting() {
    for count in 0u64.. {
        black_box(count);
    }
}
