//! Programs of the kinds that have made profilers hang or crash.

use std::backtrace::Backtrace;
use std::hint::black_box;
use std::process::{self, Command};
use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use tickprof::hosted::{self, Builder};

use super::stacks::run_plugin;
use super::{Outcome, scenarios};
use crate::work::{burn, join, named, spinners, until_stopped};

scenarios!(
    backtraces_and_panics,
    allocate,
    churn,
    nothing,
    exit_while_threads_start,
    starts_and_stops,
    many_profilers
);
spinners!(busy);

const SAMPLES: usize = 3000;

/// Runs each of `jobs` over and over on a thread of its own, while `work` runs.
pub fn beside<T>(jobs: &[&(dyn Fn() + Sync)], work: impl FnOnce() -> T) -> T {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (is_done, started) = (AtomicBool::new(false), Barrier::new(jobs.len() + 1));
    thread::scope(|scope| {
        let _done = Done(&is_done);
        for job in jobs {
            scope.spawn(|| {
                started.wait();
                while !is_done.load(Relaxed) {
                    job();
                }
            });
        }
        // A starting thread holds a lock of std's, which a child that `work` forks needs to exit.
        started.wait();
        work()
    })
}

fn wait_until_stopped() {
    until_stopped(|| thread::sleep(Duration::from_millis(20)));
}

/// Waits for the profiler's limit, but for two seconds at most. Sampling must then still work, since
/// this returns only after 300 more.
fn endure() -> Outcome {
    let started = Instant::now();
    while hosted::is_running() && started.elapsed() < Duration::from_secs(2) {
        thread::sleep(Duration::from_millis(20));
    }
    hosted::stop()?;
    hosted::stop_after(Some(300))?;
    hosted::start()?;
    wait_until_stopped();
    Ok(())
}

fn backtraces_and_panics(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).stop_after(SAMPLES).init()?;
    let trace = || _ = black_box(Backtrace::force_capture());
    let catch = || assert!(panic::catch_unwind(|| panic::resume_unwind(Box::new(()))).is_err());
    beside(&[&trace, &catch, &catch], endure)
}

fn allocate(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).allocation_interval(1 << 20).stop_after(SAMPLES).init()?;
    let allocate = || (0..1000).for_each(|size| _ = black_box(vec![0_u8; size]));
    beside(&[&allocate, &allocate], endure)
}

/// The arguments are the two plugins, then whatever runs this program.
fn churn(arguments: &[String]) -> Outcome {
    Builder::new().rate(10_000).stop_after(SAMPLES).init()?;
    let program = env::current_exe()?;
    let subprocess = || {
        let mut words = arguments[2..]
            .iter()
            .map(AsRef::as_ref)
            .chain([program.as_os_str(), "nothing".as_ref()]);
        let status = Command::new(words.next().expect("there are two")).args(words).status();
        assert!(status.expect("it starts").success());
    };
    let threads = || join(named("brief", || busy(20_000)));
    let libraries = || arguments[..2].iter().for_each(|plugin| _ = run_plugin(plugin, 1000));
    beside(&[&subprocess, &threads, &libraries, &libraries, &|| busy(100_000)], endure)
}

fn nothing(_: &[String]) -> Outcome {
    Ok(())
}

fn exit_while_threads_start(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).init()?;
    for _ in 0..3 {
        thread::spawn(|| {
            // Starting one can fail once the exit is under way.
            while let Ok(thread) = thread::Builder::new().spawn(|| busy(20_000)) {
                let _ = thread.join();
            }
        });
    }
    burn(30, busy);
    process::exit(7);
}

fn starts_and_stops(_: &[String]) -> Outcome {
    Builder::new().rate(10_000).init()?;
    beside(&[&|| busy(100_000), &|| busy(100_000)], || {
        for _ in 0..10_000 {
            hosted::stop()?;
            assert!(!hosted::is_running());
            hosted::start()?;
            busy(20_000);
        }
        hosted::stop_after(Some(200))?;
        wait_until_stopped();
        Ok(())
    })
}

fn many_profilers(_: &[String]) -> Outcome {
    beside(&[&|| busy(100_000), &|| hosted::mark("meanwhile")], || {
        // Wine takes far longer to start a thread.
        for _ in 0..if cfg!(windows) { 50 } else { 200 } {
            let guard = Builder::new().rate(10_000).writer(std::io::sink()).guard()?;
            busy(500_000);
            guard.finish()?;
        }
        Builder::new().stop_after(100).profile(wait_until_stopped)?;
        Ok(())
    })
}
