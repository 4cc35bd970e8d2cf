//! Programs that measure, from the inside, what is being done to them.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::floor;

const SECOND: Duration = Duration::from_secs(1);
/// Shorter gaps are a virtual machine's stutter, and longer ones are its host running something else.
const GAP: Range<Duration> = Duration::from_micros(3)..Duration::from_millis(1);

static OF_ENDED_THREADS: Mutex<f64> = Mutex::new(0.0);

pub fn named(name: &str) -> Option<fn()> {
    Some(match name {
        "one-busy" => one_busy,
        "all-busy" => all_busy,
        "sleeper" => sleeper,
        "eight-busy" => || _ = on_threads(8, || gaps(SECOND)),
        "no-idlers" => || beside_idlers(0),
        "idlers" => || beside_idlers(1000),
        "memory" => memory,
        _ => return None,
    })
}

/// Reads the clock for `time`, 32 calls and about 4 KiB deep, and returns every gap in the readings.
fn gaps(time: Duration) -> Vec<Duration> {
    #[inline(never)]
    fn descend(calls: u32, time: Duration, gaps: &mut Vec<Duration>) {
        // With the saved registers, a frame on x86_64 comes to 128 bytes.
        let locals = black_box([0_u8; 32]);
        if calls > 0 {
            descend(calls - 1, time, gaps);
        } else {
            let start = Instant::now();
            let mut last = start;
            while last - start < time {
                let now = Instant::now();
                if GAP.contains(&(now - last)) && gaps.len() < gaps.capacity() {
                    gaps.push(now - last);
                }
                last = now;
            }
        }
        black_box(&locals);
    }
    let mut gaps = vec![SECOND; 1 << 16];
    gaps.clear();
    descend(black_box(31), time, &mut gaps);
    gaps
}

fn cpu_seconds(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn one_busy() {
    let mut gaps = gaps(SECOND);
    gaps.sort();
    println!("pause={}", gaps.get(gaps.len() / 2).map_or(0.0, |gap| gap.as_secs_f64() * 1e6));
}

/// The user time of the threads that work, without that of any profiler's thread.
pub fn user_seconds() -> f64 {
    // SAFETY: zero is a valid `rusage`, and it is valid to write.
    let time = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_utime
    };
    time.tv_sec as f64
        + time.tv_usec as f64 / 1e6
        + *OF_ENDED_THREADS.lock().expect("no thread panics")
}

fn on_threads<T: Send>(count: usize, work: fn() -> T) -> Vec<T> {
    let run = || {
        floor::start_on_this_thread();
        let result = work();
        (result, user_seconds())
    };
    let ended: Vec<(T, f64)> = thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(run)).collect();
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).collect()
    });
    *OF_ENDED_THREADS.lock().expect("no thread panics") +=
        ended.iter().map(|ended| ended.1).sum::<f64>();
    ended.into_iter().map(|ended| ended.0).collect()
}

fn sleeper() {
    for _ in 0..1000 {
        let until = Instant::now() + Duration::from_millis(2);
        while Instant::now() < until {}
        thread::sleep(Duration::from_micros(200));
    }
}

/// With every core busy, whatever a profiler does on any thread is a gap in one of these.
fn all_busy() {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let stolen: Duration = on_threads(cores, || gaps(SECOND)).into_iter().flatten().sum();
    println!("stolen={}", stolen.as_secs_f64() * 1e6);
}

fn beside_idlers(count: usize) {
    for _ in 0..count {
        let idle = || thread::sleep(Duration::MAX);
        thread::Builder::new().stack_size(64 * 1024).spawn(idle).expect("a thread can be started");
    }
    gaps(SECOND);
    let others =
        || cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID) - cpu_seconds(libc::CLOCK_THREAD_CPUTIME_ID);
    let before = others();
    gaps(2 * SECOND);
    println!("own_cpu={}", 100.0 * (others() - before) / 2.0);
}

fn memory() {
    let resident_mib = || {
        let status = fs::read_to_string("/proc/self/status").expect("procfs is there");
        let kib = status.lines().find_map(|line| {
            line.strip_prefix("VmRSS:")?.strip_suffix("kB")?.trim().parse::<f64>().ok()
        });
        kib.expect("it gives the resident size") / 1024.0
    };
    for second in 1..=10 {
        gaps(SECOND);
        if second == 2 {
            println!("early={}", resident_mib());
        }
    }
    println!("late={}", resident_mib());
}
