//! Programs whose time is known to divide in a certain way.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tickprof::WhenFull;
use tickprof::hosted::{self, Builder, Clock};

use super::{Outcome, scenarios};
use crate::work::{
    burn, join, make_this_thread_known, named, print_micros, spinners, thread_cpu_time, timed,
    until_stopped,
};

scenarios!(
    three_shares,
    two_threads,
    serial_and_parallel,
    crowd,
    sleeper,
    bursts,
    idle_threads,
    short_threads,
    waits,
    counted_stops
);
spinners!(
    work_60,
    work_30,
    work_10,
    left,
    right,
    in_series,
    in_parallel,
    awake,
    first_part,
    second_part,
    busy
);

fn three_shares(_: &[String]) -> Outcome {
    const STEPS: u64 = 4_000_000;
    Builder::new().stop_after(5000).init()?;
    let mut times = [Duration::ZERO; 3];
    until_stopped(|| {
        timed(&mut times[0], || work_60(6 * STEPS));
        timed(&mut times[1], || work_30(3 * STEPS));
        timed(&mut times[2], || work_10(STEPS));
    });
    ["work_60", "work_30", "work_10"]
        .into_iter()
        .zip(times)
        .for_each(|(name, time)| print_micros(name, time));
    Ok(())
}

fn two_threads(_: &[String]) -> Outcome {
    Builder::new().stop_after(3000).init()?;
    let turn = Arc::new(Barrier::new(2));
    let (report, is_running) =
        (mpsc::channel(), Arc::new(std::sync::atomic::AtomicBool::new(true)));
    let threads = [("left", left as fn(u64)), ("right", right)].map(|(name, spinner)| {
        let (turn, is_running, report) = (turn.clone(), is_running.clone(), report.0.clone());
        named(name, move || {
            // In step, so that the two do equal work however the system shares out its CPUs.
            while is_running.load(std::sync::atomic::Ordering::SeqCst) {
                spinner(40_000_000);
                if turn.wait().is_leader() {
                    is_running.store(hosted::is_running(), std::sync::atomic::Ordering::SeqCst);
                }
                turn.wait();
            }
            report.send((name, thread_cpu_time())).expect("main is listening");
        })
    });
    threads.into_iter().for_each(join);
    report.1.try_iter().for_each(|(name, time)| print_micros(name, time));
    Ok(())
}

fn serial_and_parallel(arguments: &[String]) -> Outcome {
    const STEPS: u64 = 400_000_000;
    let threads: u64 = arguments[0].parse()?;
    tickprof::init()?;
    let (mut alone, mut together) = (Duration::ZERO, Duration::ZERO);
    while hosted::status()?.drained() + hosted::status()?.samples() < 3000 {
        timed(&mut alone, || in_series(STEPS));
        let start = Arc::new(Barrier::new(threads as usize));
        let spawn = |_| {
            let start = start.clone();
            named("parallel", move || {
                make_this_thread_known();
                start.wait();
                let mut time = Duration::ZERO;
                timed(&mut time, || in_parallel(STEPS / threads));
                time
            })
        };
        together +=
            (0..threads).map(spawn).collect::<Vec<_>>().into_iter().map(join).sum::<Duration>();
    }
    print_micros("in_series", alone);
    print_micros("in_parallel", together);
    Ok(())
}

fn crowd(_: &[String]) -> Outcome {
    tickprof::init()?;
    let work = || {
        burn(500, busy);
        thread_cpu_time()
    };
    let threads: Vec<_> = (0..8).map(|_| named("crowded", work)).collect();
    print_micros("threads", threads.into_iter().map(join).sum());
    Ok(())
}

#[inline(never)]
fn asleep(time: Duration) {
    thread::sleep(time);
    std::hint::black_box(());
}

/// Spins for this much real time, which needs no system call.
#[inline(never)]
fn spin_for(time: Duration, spinner: fn(u64)) {
    let until = Instant::now() + time;
    while Instant::now() < until {
        spinner(5000);
    }
}

pub fn sleeper(_: &[String]) -> Outcome {
    Builder::new().stop_after(400).init()?;
    let mut in_sleep = Duration::ZERO;
    until_stopped(|| {
        spin_for(Duration::from_micros(300), awake);
        timed(&mut in_sleep, || asleep(Duration::from_micros(1500)));
    });
    print_micros("asleep", in_sleep);
    print_micros("all", thread_cpu_time());
    Ok(())
}

/// Runs long enough to be signalled directly, and then sleeps.
fn bursts(_: &[String]) -> Outcome {
    const STEPS: u64 = 1_500_000;
    Builder::new().stop_after(4000).init()?;
    let mut times = [Duration::ZERO; 2];
    until_stopped(|| {
        timed(&mut times[0], || first_part(STEPS));
        timed(&mut times[1], || second_part(4 * STEPS));
        asleep(Duration::from_millis(3));
    });
    print_micros("first_part", times[0]);
    print_micros("second_part", times[1]);
    Ok(())
}

/// Takes their number. With a second argument, it also takes a snapshot of them.
fn idle_threads(arguments: &[String]) -> Outcome {
    let count: usize = arguments[0].parse()?;
    tickprof::init()?;
    let at_start = thread_cpu_time();
    let (started, released) =
        (Arc::new(Barrier::new(count + 1)), Arc::new(Barrier::new(count + 1)));
    let spawn = |index| {
        let (started, released) = (started.clone(), released.clone());
        named(&format!("idler-{index}"), move || {
            started.wait();
            released.wait();
        })
    };
    let threads: Vec<_> = (0..count).map(spawn).collect();
    started.wait();
    burn(1500, busy);
    if arguments.len() > 1 {
        let answered = hosted::snapshot()?
            .iter()
            .filter(|stack| stack.name().starts_with("idler-") && stack.frames().len() > 2)
            .count();
        println!("answered={answered}");
    }
    released.wait();
    threads.into_iter().for_each(join);
    burn(200, busy);
    print_micros("main", thread_cpu_time() - at_start);
    Ok(())
}

fn short_threads(_: &[String]) -> Outcome {
    tickprof::init()?;
    let run = |_| {
        join(named("short", || {
            busy(400_000);
            thread_cpu_time()
        }))
    };
    let used: Duration = (0..1500).map(run).sum();
    print_micros("threads", used);
    Ok(())
}

#[inline(never)]
fn wait_in_first_place() {
    asleep(Duration::from_millis(600));
    std::hint::black_box(1);
}

#[inline(never)]
fn wait_in_second_place() {
    asleep(Duration::from_millis(300));
    std::hint::black_box(2);
}

fn waits(_: &[String]) -> Outcome {
    Builder::new().clock(Clock::Wall).init()?;
    let places: [fn(); 3] =
        [wait_in_first_place, wait_in_second_place, || spin_for(Duration::from_millis(100), busy)];
    let mut times = [Duration::ZERO; 3];
    for _ in 0..4 {
        for (place, time) in places.iter().zip(&mut times) {
            let before = Instant::now();
            place();
            *time += before.elapsed();
        }
    }
    ["wait_in_first_place", "wait_in_second_place", "spin_for"]
        .into_iter()
        .zip(times)
        .for_each(|(name, time)| print_micros(name, time));
    Ok(())
}

/// Counts for itself how often a thread is stopped for a sample. With an argument, it keeps the
/// samples in a ring that is too small for them.
fn counted_stops(arguments: &[String]) -> Outcome {
    static STOPS: AtomicU64 = AtomicU64::new(0);
    let builder = Builder::new().rate(10_000).paused(true);
    // SAFETY: the callback neither allocates, locks nor faults.
    let mut builder = unsafe { builder.interpreter(|_, _| _ = STOPS.fetch_add(1, Relaxed)) };
    if !arguments.is_empty() {
        builder = builder.in_memory_kib(256).when_full(WhenFull::Overwrite);
    }
    builder.init()?;
    if !arguments.is_empty() {
        hosted::set_capacity_kib(64)?;
    }
    // The others have ended before the count is read.
    hosted::hide_thread(hosted::current_thread(), true)?;
    hosted::resume()?;
    let work = || {
        while STOPS.load(Relaxed) < 1500 {
            busy(100_000);
        }
    };
    [named("first", work), named("second", work)].into_iter().for_each(join);
    hosted::finish()?;
    println!("stops={}", STOPS.load(Relaxed));
    Ok(())
}
